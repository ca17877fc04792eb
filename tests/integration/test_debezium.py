"""POST rows with format=debezium."""

import hashlib
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import (
    BinaryType,
    DateType,
    DecimalType,
    LongType,
    NestedField,
    TimestampType,
    TimeType,
)

from tests.support.events import (
    POSITION,
    UNAVAILABLE,
    b64,
    column,
    decimal_column,
    event,
    mirrored,
    with_schema,
)
from tests.support.judges import pyiceberg_rows
from tests.support.paths import ROOT
from tests.support.rest import refused
from tests.support.tables import MANUAL, Subject

ID = column("id", "int64")
NEW = {"create": "true", "key": "id"}


def send(table, *events, **options):
    return table.write(list(events), format="debezium", **options)


def row(key, v):
    return {"id": key, "v": v}


@pytest.fixture
def table(server):
    return Subject.create(server)


@pytest.fixture
def missing(server, namespace):
    return Subject(server, namespace)


@pytest.mark.parametrize("lsns", [(1, 2, 3), (7, 7, 7), (None, None, None)])
def test_c1_events_apply_by_log_position_and_then_by_arrival(table, lsns):
    for key, cuts in enumerate([(3,), (1, 3), (2, 3), (1, 2, 3)]):
        steps = zip("cdc", [row(key, "a"), {"id": key}, row(key, "b")], lsns, strict=True)
        events = [event(*step) for step in steps]
        for start, end in zip((0, *cuts), cuts, strict=False):
            send(table, *events[start:end])
    assert mirrored(table) == [row(key, "b") for key in range(4)]


def mysql(file, pos, number):
    return {"server_id": 1, "file": f"mysql-bin.{file:06}", "pos": pos, "row": number}


def sql_server(commit, change, serial):
    return {"commit_lsn": commit, "change_lsn": change, "event_serial_no": serial}


ASCENDING = {
    "postgresql": [{"lsn": 9}, {"lsn": 10}, {"lsn": 1 << 40}],
    "respelled": [{"lsn": 9.0}, {"lsn": "10"}, {"lsn": 1e16}],
    "mysql": [mysql(999999, 900, 9), mysql(999999, 900, 10), mysql(1000000, 4, 0)],
    "sqlserver": [
        sql_server("00000025:00000d98:00a2", "00000025:00000d98:0009", 1),
        sql_server("00000025:00000d98:00a2", "00000025:00000d98:0009", 2),
        sql_server("00000026:00000001:0001", "00000025:00000001:0001", 1),
    ],
    "oracle": [
        {"scn": "98", "commit_scn": "99"},
        {"scn": "97", "commit_scn": "100"},
        {"scn": "99", "commit_scn": "100"},
    ],
    "mongodb": [{"ts_ms": 1000, "ord": 9}, {"ts_ms": 1000, "ord": 10}, {"ts_ms": 2000, "ord": 1}],
}


@pytest.mark.parametrize("connector", ASCENDING)
def test_a_late_event_is_skipped_across_batches_and_after_a_delete(table, connector):
    first, second, third = ASCENDING[connector]
    assert send(table, event("u", row(1, "new"), **second)) == {"inserted": 1}
    assert send(table, event("c", row(1, "old"), **first)) == {"skipped": 1}
    assert send(table, event("d", {"id": 1}, **first)) == {"skipped": 1}
    assert mirrored(table) == [row(1, "new")]
    assert send(table, event("d", {"id": 1}, **third)) == {"deleted": 1}
    assert send(table, event("u", row(1, "new"), **second)) == {"skipped": 1}
    assert mirrored(table) == []


def test_snapshot_reads_failovers_and_corrections(table):
    send(table, *(event("r", row(key, "read"), 100) for key in (1, 2, 3, 4)))
    send(table, event("u", row(1, "later"), 101), event("u", row(2, "earlier"), 99))
    # Its transaction was open when the snapshot was taken.
    send(table, event("u", row(3, "straddles"), 99, sequence='[null,"99"]'))
    assert send(table, event("r", row(1, "read"), 100)) == {"skipped": 1}
    send(table, event("u", row(4, "x"), 200), event("r", row(4, "y"), 1, snapshot="incremental"))
    send(table, event("c", row(5, "old server"), **mysql(70, 4, 0)))
    send(table, event("u", row(5, "new server"), **mysql(1, 4, 0) | {"server_id": 2}))
    send(table, event("c", row(6, "a"), 50), event("c", row(7, "a"), 50))
    table.write([row(6, "by hand")])
    send(table, event("u", row(7, "arrival"), 1), order="arrival")
    expected = ["later", "read", "straddles", "y", "new server", "by hand", "arrival"]
    assert [found["v"] for found in mirrored(table)] == expected


def test_a_table_gains_the_position_column_only_when_it_is_needed(table):
    send(table, event("c", row(1, "a")))
    send(table, event("c", row(2, "a"), 5), order="arrival")
    assert table.load().schema().column_names == ["id", "v"]
    extra = [event("c", {"id": 3, "w": 1}, 5)]
    refused(table.post(extra, format="debezium"), 400, "line 1, column w: the table has no such")
    send(table, event("c", row(3, "a"), 255))
    assert table.get(3)[POSITION] == "00000000000000ffs"


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_gives_the_sources_rows(server, seed):
    rng, source, events = random.Random(seed), {}, []
    mode = ["merge-on-read", "copy-on-write"][seed % 2]
    properties = MANUAL | {"frazil.write.mode": mode, "format-version": str(2 + seed // 2)}
    table = Subject.create(server, properties=properties)
    for lsn in range(1, 150):
        key = rng.randrange(25)
        if lsn % 60 == 0:
            source.clear()
            events.append(event("t", None, lsn))
        elif key in source and rng.random() < 0.4:
            events.append(event("d", source.pop(key), lsn))
        else:
            source[key] = row(key, str(lsn))
            events.append(event("u", source[key], lsn))
    events += rng.sample(events, 50)
    rng.shuffle(events)
    for start in range(0, len(events), 15):
        send(table, *events[start : start + 15])
    assert mirrored(table) == [source[key] for key in sorted(source)]


def test_c3_an_event_moves_a_row_between_partitions_and_deletes_it_by_key(server):
    spec = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "v"))
    table = Subject.create(server, partition_spec=spec)
    for lsn, v in enumerate("abc"):
        send(table, event("u" if lsn else "c", row(1, v), lsn))
        assert mirrored(table) == [row(1, v)]
    assert send(table, event("d", {"id": 1, "v": None}, 9)) == {"deleted": 1}
    assert mirrored(table) == []


def test_a_key_changes_in_one_event_or_in_two(table):
    send(table, event("c", row(1, "a"), 1), event("c", row(5, "b"), 2))
    moved = event("u", row(2, "a"), 3) | {"before": row(1, "a")}
    stayed = event("u", row(2, "c"), 4) | {"before": row(2, "a")}
    counts = send(table, moved, stayed, event("d", {"id": 5}, 5), None, event("c", row(6, "b"), 5))
    assert counts == {"inserted": 2, "updated": 1, "deleted": 2, "skipped": 1}
    assert mirrored(table) == [row(2, "c"), row(6, "b")]


@pytest.mark.parametrize("lsn", [10, None])
def test_c5_tombstones_and_truncate(table, lsn):
    def at(step):
        return lsn and lsn + step

    send(table, *(event("c", row(key, "x"), at(0)) for key in (1, 2, 4)))
    assert send(table, event("d", {"id": 1}, at(1)), None) == {"deleted": 1, "skipped": 1}
    assert send(table, None) == {"skipped": 1}
    assert send(table, {"key": {"id": 2}, "value": None}) == {"deleted": 1}
    assert send(table, event("t", None, at(2)), truncate="ignore") == {"skipped": 1}
    assert mirrored(table) == [row(4, "x")]
    events = [event("c", row(5, "x"), at(2)), event("t", None, at(3))]
    events.append(event("c", row(3, "x"), at(4)))
    counts = table.write(json.dumps(events), format="debezium")  # All on one line.
    assert counts == {"inserted": 1, "deleted": 1, "skipped": 1}
    assert mirrored(table) == [row(3, "x")]


def test_c5_a_tombstone_repeats_only_a_delete_of_its_own_key(table):
    def record(key, value):
        return {"key": {"id": key}, "value": value}

    send(table, *(event("c", row(key, "x"), 5) for key in (1, 2, 3, 4)))
    late, timely = event("d", {"id": 1}, 4), event("d", {"id": 2}, 6)
    send(table, record(1, late), record(1, None), record(2, timely), record(3, None))
    send(table, late, None, late, record(4, None))
    assert mirrored(table) == [row(1, "x")]


def test_a_records_key_that_is_another_column_deletes_nothing(missing):
    send(missing, event("c", {"id": 1, "code": 2}, 1), create="true", key="code")
    refused(missing.post([{"key": {"id": 2}, "value": None}], format="debezium"), 400, "key")
    assert mirrored(missing) == [{"id": 1, "code": 2}]


def test_flattened_records(missing):
    def flat(key, v, lsn, op="u", deleted="false"):
        return row(key, v) | {"__op": op, "__lsn": lsn, "__table": "t", "__deleted": deleted}

    send(missing, flat(1, "a", 5), flat(2, "b", 5), flat(3, "c", 5), **NEW)
    counts = send(missing, flat(1, "late", 4), flat(2, None, 6, "d", "true"), None, row(4, "d"))
    assert counts == {"inserted": 1, "deleted": 1, "skipped": 2}
    printed = {"topic": "t", "partition": 0, "offset": 9, "key": '{"id": 3}', "payload": None}
    assert send(missing, printed) == {"deleted": 1}
    assert mirrored(missing) == [row(1, "a"), row(4, "d")]
    refused(missing.post([row(5, "e"), None], format="debezium"), 400, "line 2: a tombstone")


def test_the_key_comes_from_the_records_and_a_document_stays_whole(missing):
    def record(op, document, order):
        return {"key": {"id": "1004"}, "value": event(op, document, ord=order)}

    send(missing, record("c", '{"_id": 1004, "a": 1}', 1), create="true")
    assert mirrored(missing) == [{"id": "1004", "document": '{"_id": 1004, "a": 1}'}]
    assert missing.load().schema().identifier_field_names() == {"id"}
    assert send(missing, record("d", None, 2)) == {"deleted": 1}


def test_the_example(missing):
    missing.write((ROOT / "examples/orders.debezium.ndjson").read_bytes(), format="debezium", **NEW)
    assert [tuple(found.values()) for found in mirrored(missing)] == [
        (1, "Café Süd", Decimal("123.45"), date(2026, 3, 14)),
        (3, "Contoso", Decimal("20.00"), date(2026, 3, 16)),
    ]


def test_notices_change_no_row(table):
    notices = [
        {"ts_ms": 1700000000000},
        {"status": "BEGIN", "id": "571:53", "event_count": None, "data_collections": None},
        {"source": {"lsn": 1}, "databaseName": "shop", "ddl": "DROP TABLE x", "tableChanges": []},
        {"op": "m", "source": {"lsn": 1}, "message": {"prefix": "p", "content": ""}},
    ]
    assert send(table, *notices, evolve="true") == {"skipped": 4}
    assert table.load().schema().column_names == ["id", "v"]


RAW = UNAVAILABLE.encode()
AS_UUID = str(uuid.UUID(bytes=hashlib.md5(RAW).digest(), version=3))
TOASTED = {  # The column, its value as sent and as stored, and the placeholder.
    "text": (column("big", "string"), "X", "X", UNAVAILABLE),
    "bytes": (column("big", "bytes"), b64(b"X"), b"X", b64(RAW)),
    "texts": (column("big", "array", items={"type": "string"}), ["X"], ["X"], [UNAVAILABLE]),
    "ints": (column("big", "array", items={"type": "int32"}), [1], [1], list(RAW)),
    "uuids": (column("big", "array", items={"type": "string"}), ["X"], ["X"], [AS_UUID]),
    "hstore": (
        column("big", "map", keys={"type": "string"}, values={"type": "string"}),
        {"k": "X"},
        [("k", "X")],
        {UNAVAILABLE: UNAVAILABLE},
    ),
}


@pytest.mark.parametrize("kind", TOASTED)
def test_c6_an_unchanged_toast_value_is_taken_from_the_old_row(missing, kind):
    declared, sent, stored, placeholder = TOASTED[kind]

    def change(op, key, big, n):
        envelope = event(op, {"id": key, "big": big, "n": n}, n or 9)
        return with_schema(envelope, ID, declared, column("n", "int32"))

    within = [change("c", 1, sent, 1), change("u", 1, placeholder, 2)]
    send(missing, *within, change("c", 2, sent, 1), change("c", 3, sent, 1), **NEW)
    send(missing, change("u", 2, placeholder, 2)["payload"], change("u", 2, placeholder, None))
    send(missing, change("u", 3, None, 2), change("u", 3, placeholder, 3))
    expected = [(1, stored, 2), (2, stored, None), (3, None, 3)]
    assert [tuple(found.values()) for found in mirrored(missing)] == expected
    reply = missing.post([within[0], change("u", 4, placeholder, 2)], format="debezium")
    refused(reply, 400, "line 2: column big: the event leaves out an unchanged value")


def test_c8_decimals_and_times(missing):
    moment = datetime(2023, 11, 14, 22, 13, 20, 123000)
    huge = -(10**45) - 7
    cases = [
        (decimal_column("a", 2, 10), "Jw8=", Decimal("99.99")),
        (decimal_column("b", 2), "gA==", Decimal("-1.28")),
        (decimal_column("c", 2), "AIA=", Decimal("1.28")),
        (decimal_column("d", 4, 6), "BQ==", Decimal("0.0005")),
        (decimal_column("e", -2, 3), "BQ==", Decimal("500")),
        (decimal_column("f", 0, 50), b64(huge.to_bytes(20, "big", signed=True)), str(huge)),
        (decimal_column("g", 2, 5), 1.5, Decimal("1.50")),
        (("struct", "data.VariableScaleDecimal"), {"scale": 3, "value": "Jw8="}, "9.999"),
        (("int64", "time.Timestamp"), 1700000000123, moment),
        (("int64", "time.MicroTimestamp"), 1700000000123000, moment),
        (("int64", "time.NanoTimestamp"), 1700000000123000100, "2023-11-14T22:13:20.123000100"),
        (("string", "time.ZonedTimestamp"), "2023-11-14T22:13:20.123Z", moment.replace(tzinfo=UTC)),
        (("string", "time.IsoTimestamp"), "2023-11-14T22:13:20.123Z", moment),
        (("int32", "time.Date"), -1.0, date(1969, 12, 31)),
        (("string", "time.IsoDate"), "2017-09-15Z", date(2017, 9, 15)),
        (("int32", "time.Time"), 3723004, time(1, 2, 3, 4000)),
        (("int64", "time.MicroTime"), 3723000004, time(1, 2, 3, 4)),
        (("int64", "time.NanoTime"), 3723000000400, "01:02:03.000000400"),
        (("string", "data.Json"), '{"a": 1}', '{"a": 1}'),
        (("string", "data.Enum"), "2023-01-01", "2023-01-01"),
        (column("k", "int64", "org.apache.kafka.connect.data.Timestamp"), 1700000000123, moment),
    ]
    columns = [
        kind if isinstance(kind, dict) else column(f"c{i}", kind[0], f"io.debezium.{kind[1]}")
        for i, (kind, _, _) in enumerate(cases)
    ]
    after = {"id": 1} | {c["field"]: case[1] for c, case in zip(columns, cases, strict=True)}
    send(missing, with_schema(event("c", after, 1), ID, *columns), **NEW)
    (found,) = pyiceberg_rows(missing)
    assert [found[c["field"]] for c in columns] == [case[2] for case in cases]
    assert missing.load().schema().find_type("a") == DecimalType(10, 2)


def test_c8_without_a_schema_the_columns_decide_and_a_unit_must_be_given(server):
    kinds = {"p": DecimalType(12, 2), "d": DateType(), "at": TimestampType(), "t": TimeType()}
    fields = [
        NestedField(i, *pair) for i, pair in enumerate({**kinds, "b": BinaryType()}.items(), 2)
    ]
    table = Subject.create(
        server, Schema(NestedField(1, "id", LongType(), True), *fields, identifier_field_ids=[1])
    )
    after = {"id": 1, "p": "Jw8=", "d": 19675, "at": 1700000000123, "t": 1000, "b": "AP8="}
    refused(table.post([event("c", after)], format="debezium"), 400, "set epoch-unit")
    send(table, event("c", after), event("c", {"id": 2, "p": "12.50"}), epoch_unit="ms")
    assert list(table.get(1).values())[1:] == [
        "99.99",
        "2023-11-14",
        "2023-11-14T22:13:20.123000",
        "00:00:01",
        "00ff",
    ]
    assert table.get(2)["p"] == "12.50"
    either = event("c", {"id": 3, "p": "1234"})
    refused(table.post([either], format="debezium"), 400, "set decimal-handling")
    for mode, value in {"string": "1234.00", "precise": "-26588.24"}.items():
        send(table, either, decimal_handling=mode)
        assert table.get(3)["p"] == value


def test_the_table_follows_the_events_schema(missing):
    def change(after, *columns):
        return with_schema(event("c", after, 1), ID, *columns)

    send(missing, change({"id": 1, "n": 1}, column("n", "int32")), **NEW)
    born = column("born", "int32", "io.debezium.time.Date")
    wider = change({"id": 2, "n": 1 << 40, "born": None}, column("n", "int64"), born)
    refused(missing.post([wider], format="debezium"), 400, "line 1, column born")
    send(missing, wider, change({"id": 3}), evolve="true")
    types = {field.name: str(field.field_type) for field in missing.load().schema().fields}
    assert types == {"id": "long", "n": "long", POSITION: "string", "born": "date"}
    assert [found["n"] for found in mirrored(missing)] == [1, 1 << 40, None]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (event("x", row(1, "a")), 'op is "x"'),
        (event("c", None), 'there is no "after"'),
        (event("d", None), "neither"),
        (event("c", {"v": "a"}), "column id: the key is missing"),
        ({"after": row(1, "a"), "source": {}}, "has no op"),
        (row(1, "a"), "are mixed"),
        (event("c", row(1, "a"), "0/16B3748"), 'lsn is "0/16B3748"'),
        (7, "must be an object"),
        (with_schema(event("c", row(1, "?")), ID, column("v", "bytes")), 'v: "?" is not base64'),
        (with_schema(event("c", row(1, "a")), ID, column("v", "text")), '"text" is no type'),
    ],
)
def test_a_bad_event_names_its_line_and_nothing_lands(table, bad, words):
    reply = table.post([event("c", row(9, "a")), bad], format="debezium")
    refused(reply, 400, words)
    assert reply.json()["error"]["message"].startswith("line 2")
    assert table.rows() == []


def test_events_need_a_key_unless_they_are_appended(missing):
    events = [event("c", row(1, "a"))]
    refused(missing.post(events, format="debezium", create="true"), 400, "need a table with a key")
    assert send(missing, *events, *events, create="true", op="append") == {"inserted": 2}
    refused(missing.post(events, order="arrival"), 400, "only with format=debezium")
