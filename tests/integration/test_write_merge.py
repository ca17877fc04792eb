"""Merge engines, the order of events, and tombstones."""

import random
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import DecimalType, IntegerType, LongType, NestedField, StringType

from tests.support.judges import assert_rows, duckdb_rows
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually

SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "ts", LongType()),
    NestedField(3, "n", IntegerType()),
    NestedField(4, "v", StringType()),
    identifier_field_ids=[1],
)
ORDERED = {"frazil.merge.order-by": "ts"}
AGGREGATE = {
    "frazil.merge.engine": "aggregate",
    "frazil.merge.aggregate.n": "sum",
    "frazil.merge.aggregate.ts": "max",
}


def table(server, properties, schema=SCHEMA):
    return Subject.create(server, schema, MANUAL | properties)


def row(key, ts=None, n=None, v=None):
    return {"id": key, "ts": ts, "n": n, "v": v}


def gone(key, ts=None):
    return {"_op": "-D", "id": key, "ts": ts}


def state_files(subject):
    return list(Path(subject.metadata()["location"][7:]).glob("_frazil/state/*"))


def test_first_row_keeps_what_came_first_until_it_is_deleted(server):
    subject = table(server, {"frazil.merge.engine": "first-row"})
    assert subject.write([row(1, v="a"), row(1, v="b")]) == {"inserted": 1, "skipped": 1}
    assert subject.write([row(1, v="c")]) == {"skipped": 1}
    assert len(subject.metadata()["snapshots"]) == 1
    subject.write([gone(1), row(1, v="d"), row(1, v="e")])
    assert_rows(subject, [row(1, v="d")])


def test_partial_update_keeps_what_a_row_leaves_out(server):
    schema = Schema(
        *SCHEMA.fields[:3],
        NestedField(4, "v", StringType(), required=True),
        identifier_field_ids=[1],
    )
    subject = table(server, {"frazil.merge.engine": "partial-update"}, schema)
    subject.write([{"id": 1, "v": "a"}, {"id": 1, "n": 1}])
    assert subject.write(b"id,ts\n1,5\n") == {"updated": 1}
    subject.write([{"id": 1, "n": None, "v": "b"}])
    assert_rows(subject, [row(1, 5, 1, "b")])
    reply = subject.post([{"id": 1, "n": 9}, {"id": 2, "n": 9}])
    assert reply.status_code == 400 and "line 2: column v" in reply.text
    assert_rows(subject, [row(1, 5, 1, "b")])


def test_aggregates_are_exact_and_an_overflow_is_refused(server):
    schema = Schema(
        *SCHEMA.fields,
        NestedField(5, "money", DecimalType(20, 2)),
        NestedField(6, "least", StringType()),
        identifier_field_ids=[1],
    )
    more = {"frazil.merge.aggregate.money": "sum", "frazil.merge.aggregate.least": "min"}
    subject = table(server, AGGREGATE | more, schema)
    subject.write([row(1, 7, 2, "a") | {"money": "0.10", "least": "m"}, {"id": 1, "n": 3}])
    subject.write([row(1, 4, -1) | {"money": "123456789012345678.20", "least": "b"}])
    subject.write([{"id": 1, "least": "c", "v": "z"}])
    expected = row(1, 7, 4, "z") | {"money": "123456789012345678.30", "least": "b"}
    assert subject.get(1) == expected
    for column, value in [("n", 2**31 - 1), ("money", "900000000000000000")]:
        reply = subject.post([{"id": 2}, {"id": 1, column: value}])
        assert reply.status_code == 400 and f"line 2: column {column}" in reply.text
    assert subject.rows() == [expected]


def test_one_key_with_more_rows_than_a_chunk_holds(server):
    subject = table(server, AGGREGATE)
    subject.write([row(1, n=5, v="kept")])
    body = "id,n,ts\n0,1,0\n" + "".join(f"1,1,{i}\n" for i in range(150_000)) + "2,1,0\n"
    assert subject.write(body.encode()) == {"inserted": 2, "updated": 150_000}
    assert_rows(subject, [row(0, 0, 1), row(1, 149_999, 150_005, "kept"), row(2, 0, 1)])


def test_a_small_body_updates_and_finds_more_old_rows_than_are_held_at_once(server):
    subject = table(server, AGGREGATE | {"format-version": "3"})
    old = {key: row(key, 0, key, str(key).ljust(6000, "x")) for key in range(0, 6000, 2)}
    subject.write(list(old.values()))
    keys = [key for key in range(6000) if key % 6 != 4]
    counts = subject.write([{"id": key, "n": 1} for key in keys])
    assert counts == {"inserted": 3000, "updated": 2000}
    new = old | {key: old.get(key, row(key)) | {"n": key * (key in old) + 1} for key in keys}
    asked = range(6001, -1, -1)
    assert subject.lookup([{"id": key} for key in asked]) == [new.get(key) for key in asked]
    ids = duckdb_rows(subject, "id % 2 = 0", "id, _row_id")
    assert [found["_row_id"] for found in ids] == list(range(3000))


@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ({"frazil.merge.engine": "newest"}, "partial-update"),
        ({"frazil.merge.order-by": "ts,when"}, "when"),
        ({"frazil.merge.aggregate.n": "median"}, "sum"),
        ({"frazil.merge.aggregate.v": "sum"}, "string"),
        ({"frazil.merge.aggregate.id": "max"}, "key"),
        ({"frazil.merge.tombstone-ms": "-1"}, "at least 0"),
    ],
)
def test_rules_that_cannot_work_are_refused_when_set(server, properties, words):
    subject = table(server, {})
    update = {"action": "set-properties", "updates": properties}
    reply = server.http.post(subject.iceberg_path, json={"updates": [update]})
    assert reply.status_code == 400 and words in reply.text
    with pytest.raises(Exception, match=words):
        table(server, properties)


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_late_event_neither_overwrites_nor_revives(start_server, version):
    server = start_server()
    subject = table(server, ORDERED | NO_HISTORY | {"format-version": version})
    subject.write([row(1, 10, v="new"), row(2, 10), row(3, 10), row(4, 10)])
    counts = subject.write([gone(2, 20), gone(3), gone(4, 9), gone(5, 20)])
    assert counts == {"deleted": 2, "skipped": 2}

    if version == "2":  # Another engine's snapshot is then the only one left.
        subject.run("compact", full=True)
        subject.load().append(pa.Table.from_pylist([row(9, 1)], SCHEMA.as_arrow()))
    else:
        subject.write([row(9, 1)])
        subject.run("compact", full=True)
    subject.run("clean")
    assert len(subject.metadata()["snapshots"]) == 1
    server.kill()
    server.start()

    late = [row(1, 9, v="old"), row(1, None), row(2, 19), row(3, 9), row(5, 19)]
    assert subject.write(late) == {"skipped": 5}
    assert_rows(subject, [row(1, 10, v="new"), row(4, 10), row(9, 1)])
    ties = [row(1, 10, v="tie"), row(2, 20), row(3, 10)]
    assert subject.write(ties) == {"updated": 1, "inserted": 2}


def test_a_partial_update_with_no_order_applies_but_revives_nothing(server):
    subject = table(server, ORDERED | {"frazil.merge.engine": "partial-update"})
    subject.write([row(1, 10, 1), gone(2, 10)])
    counts = subject.write([{"id": 1, "v": "a"}, row(1, 9, 2), {"id": 2, "v": "b"}])
    assert counts == {"updated": 1, "skipped": 2}
    assert_rows(subject, [row(1, 10, 1, "a")])


def test_tombstones_roll_back_with_the_rows_and_expire(server):
    subject = table(server, ORDERED)
    before = int(subject.post([row(1, 1)]).json()["snapshot-id"])
    subject.write([gone(2, 50), gone(3, 50)])
    assert subject.write([row(2, 5)]) == {"skipped": 1}
    subject.load().manage_snapshots().rollback_to_snapshot(before).commit()
    assert subject.write([row(2, 5)]) == {"inserted": 1}

    subject.write([gone(3, 50)])
    subject.set_properties({"frazil.merge.tombstone-ms": "1"} | NO_HISTORY)
    eventually(lambda: subject.write([row(3, 5)]) == {"inserted": 1})
    assert state_files(subject)
    eventually(lambda: subject.run("clean") and not state_files(subject))


def test_a_damaged_tombstone_file_stops_writes_and_is_named(start_server):
    server = start_server()
    subject = table(server, ORDERED)
    subject.write([gone(1, 5)])
    (file,) = state_files(subject)
    file.write_bytes(file.read_bytes()[:-1] + b"?!")
    server.restart()
    reply = subject.post([row(1, 1)])
    assert reply.status_code == 422 and file.name in reply.text
    subject.set_properties({"frazil.merge.tombstone-ms": "0"})
    assert subject.write([row(1, 1)]) == {"inserted": 1}


def test_many_tombstones_stay_in_few_files(server):
    subject = table(server, ORDERED | NO_HISTORY)
    for first in range(12):
        subject.write([gone(key, first + 1) for key in range(first, 48_000, 12)])
    subject.run("clean")
    assert 1 <= len(state_files(subject)) <= 4
    counts = subject.write([row(key, 6) for key in range(0, 48_000, 7)])
    revived = [key for key in range(0, 48_000, 7) if key % 12 + 1 <= 6]
    assert counts["inserted"] == len(revived)
    assert [found["id"] for found in duckdb_rows(subject)] == revived


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_events_end_as_ordered_ones_would(server, seed):
    rng = random.Random(seed)
    schema = Schema(*SCHEMA.fields, identifier_field_ids=[1])
    subject = table(server, {"frazil.merge.order-by": "ts, v", "format-version": "3"}, schema)
    orders = sorted(rng.sample([(t, v) for t in range(-40, 40) for v in ("", "a", "ab")], 200))
    events = [
        row(rng.randrange(15), ts, rng.randrange(99), v) | {"_op": rng.choice(["+U", "+U", "-D"])}
        for ts, v in orders
    ]
    newest = {event["id"]: event for event in events}
    rng.shuffle(events)
    while events:
        size = rng.randint(1, 40)
        subject.write(events[:size])
        events = events[size:]
        if rng.random() < 0.2:
            subject.run("compact")
    live = [event for event in newest.values() if event.pop("_op") == "+U"]
    assert_rows(subject, live)
