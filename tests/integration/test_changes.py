"""The change feed, for each way of writing a table."""

import io
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from pyiceberg.schema import Schema
from pyiceberg.types import BinaryType, LongType, NestedField

from tests.support.feeds import ask, bag, bare, brief, changes, end_of, head, replay_cdc
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.paths import ROOT
from tests.support.random_tables import arrow_schema
from tests.support.rest import (
    field,
    local_path,
    ok,
    refused,
    set_ref,
    struct,
    update,
)
from tests.support.tables import NO_HISTORY, Subject, lines

KEYLESS = struct(field(1, "id", "long"), field(2, "v", "string"))


@pytest.fixture
def subject(server):
    return Subject.create(server)


def roll_back(subject, snapshot_id, branch="main"):
    subject.commit(set_ref(branch, {"snapshot-id": int(snapshot_id)}))


def evolve(subject, schema):
    subject.commit(update("add-schema", schema=schema), update("set-current-schema", schema_id=-1))


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
@pytest.mark.parametrize("version", [2, 3])
def test_upserts_and_deletes(server, version, mode):
    subject = new_table(server, version, {"frazil.write.mode": mode}).subject
    ids = []
    for rows in (
        keyed_rows(1, 2, 3),
        keyed_rows(2, 4, v="y") + keyed_rows(3),
        [{"_op": "-D", "id": 1}, {"_op": "-D", "id": 4}, {"id": 2, "v": "z"}],
    ):
        ids.append(ok(subject.post(rows))["snapshot-id"])

    reply = ask(subject, "earliest")
    assert reply.headers["Content-Type"] == "application/x-ndjson" and end_of(reply) == ids[2]
    assert [(ids.index(c["_snapshot_id"]), *brief([c])[0]) for c in lines(reply)] == [
        *[(0, "+I", 1, "x"), (0, "+I", 2, "x"), (0, "+I", 3, "x")],
        *[(1, "-U", 2, "x"), (1, "+U", 2, "y"), (1, "+I", 4, "y")],
        *[(2, "-D", 1, "x"), (2, "-U", 2, "y"), (2, "+U", 2, "z"), (2, "-D", 4, "y")],
    ]
    assert lines(ask(subject)) == lines(reply)
    assert changes(subject, ids[0], to=ids[1]) == brief(lines(reply)[3:6])
    assert changes(subject, ids[0], snapshot_id=ids[1]) == brief(lines(reply)[3:6])
    assert changes(subject, ids[0], mode="latest") == [("-D", 1, "x"), ("+U", 2, "z")]
    assert sorted(changes(subject, mode="latest")) == [("+U", 2, "z"), ("+U", 3, "x")]
    assert {c["_snapshot_id"] for c in lines(ask(subject, ids[0], mode="latest"))} == {ids[2]}
    for start in (ids[2], "current"):
        assert changes(subject, start) == [] and end_of(ask(subject, start)) == ids[2]
    limited = ask(subject, max_commits=2)
    assert lines(limited) == lines(reply)[:6] and end_of(limited) == ids[1]


def test_a_table_with_no_snapshot_resumes_from_earliest(subject):
    for start in ("earliest", "current", "2020-01-01T00:00:00Z"):
        assert changes(subject, start) == [] and end_of(ask(subject, start)) == "earliest"
    assert pq.read_table(io.BytesIO(ask(subject, format="parquet").content)).num_rows == 0


def test_c11_copied_rows_and_compactions_yield_nothing(server):
    schema = Schema(
        NestedField(1, "id", LongType(), required=True),
        NestedField(2, "blob", BinaryType()),
        identifier_field_ids=[1],
    )
    subject = Subject.create(server, schema)
    table = subject.load()

    def rows(*values):
        return pa.Table.from_pylist([{"id": i, "blob": b} for i, b in values], schema.as_arrow())

    table.append(rows((1, b"\x00\xff"), (2, b"\x01")))
    first = head(subject)
    engine = Engine(subject)
    engine.commit(
        engine.data_file([{"id": 1, "blob": b"\x00\xff"}, {"id": 2, "blob": b"\x02"}]),
        remove=engine.files(),
    )
    updated = head(subject)
    subject.run("compact", full=True)
    assert head(subject) != updated

    for mode, expected in [
        ("cdc", [("-U", 2, "01"), ("+U", 2, "02")]),
        ("latest", [("+U", 2, "02")]),
    ]:
        assert changes(subject, first, mode=mode) == expected
        assert changes(subject, updated, mode=mode) == []
    assert replay_cdc([], lines(ask(subject)), ["id"]) == bag(subject.rows())


def test_our_compactions_are_not_read(server):
    engine = new_table(server)
    subject = engine.subject
    subject.write(keyed_rows(1, 2))
    start = head(subject)
    subject.write(keyed_rows(3))
    subject.run("compact", full=True)
    (compacted,) = engine.files()
    subject.write(keyed_rows(4))
    local_path(compacted["file_path"]).unlink()
    assert changes(subject, start) == [("+I", 3, "x"), ("+I", 4, "x")]
    assert changes(subject, start, mode="latest") == [("+U", 3, "x"), ("+U", 4, "x")]

    # Nor are they when they are undone.
    end = head(subject)
    roll_back(subject, start)
    assert changes(subject, end) == [("-D", 3, "x"), ("-D", 4, "x")]


def test_clustering_is_on_the_timeline_and_yields_nothing(server):
    subject = new_table(server, properties={"frazil.cluster.by": "zorder(id,v)"}).subject
    for ids in ((1, 9), (2, 8)):
        subject.write(keyed_rows(*ids))
    start = head(subject)
    subject.run("cluster")
    reply = ask(subject, start)
    assert lines(reply) == [] and end_of(reply) == head(subject) != start
    (event,) = ok(server.http.get(f"{subject.path}/timeline?action=cluster"))["events"]
    assert event["state"] == "completed"


def test_an_engines_replace_is_not_taken_on_trust(server):
    engine = new_table(server)
    file = engine.append(keyed_rows(1, 2))
    start = head(engine.subject)
    copy = engine.data_file(keyed_rows(2, 1))
    engine.commit(copy, remove=[file], operation="replace", merge=True)
    assert changes(engine.subject, start) == []
    engine.commit(engine.data_file(keyed_rows(2)), remove=[copy], operation="replace")
    assert changes(engine.subject, start) == [("-D", 1, "x")]


@pytest.mark.parametrize("version", [2, 3])
def test_position_deletes_and_vectors_yield_only_what_is_new(server, version):
    engine = new_table(server, version)
    file = engine.append(keyed_rows(*range(5000)), row_group_size=1000)
    engine.delete(file, [0, 7])
    start = head(engine.subject)
    engine.delete(file, [7, 8, 30, 999, 1000, 4999, 5000, 10**10])
    assert changes(engine.subject, start) == [("-D", i, "x") for i in (8, 30, 999, 1000, 4999)]

    # A delete file that is withdrawn brings its rows back.
    start = head(engine.subject)
    engine.commit(remove=engine.delete_files())
    assert changes(engine.subject, start) == [
        ("+I", i, "x") for i in (0, 7, 8, 30, 999, 1000, 4999)
    ]


def test_position_deletes_that_name_no_file_and_that_come_with_their_rows(server):
    engine = new_table(server)
    one, two = engine.append(keyed_rows(1, 2)), engine.append(keyed_rows(3, 4))
    start = head(engine.subject)
    three = engine.data_file(keyed_rows(5, 6))
    engine.commit(
        three, engine.position_deletes((one, [0]), (two, [1]), (three, [0]), bounds=False)
    )
    assert changes(engine.subject, start) == [("-D", 1, "x"), ("-D", 4, "x"), ("+I", 6, "x")]


def test_equality_deletes_carry_the_whole_old_row(server):
    engine = new_table(server)
    engine.append(keyed_rows(1, 2, 3))
    start = head(engine.subject)
    deletes = engine.equality_deletes([{"id": i} for i in (1, 2, 9)])
    engine.commit(engine.data_file(keyed_rows(2, 9, v="y")), deletes)
    engine.commit(engine.equality_deletes([{"id": 1}]))
    engine.commit(engine.equality_deletes([{"v": "x"}]))
    assert changes(engine.subject, start) == [
        *[("-D", 1, "x"), ("-U", 2, "x"), ("+U", 2, "y"), ("+I", 9, "y")],
        ("-D", 3, "x"),
    ]


def test_an_equality_delete_keeps_to_its_partition(server):
    engine = new_table(server, schema=KEYLESS, partition_by=[(2, "identity")])
    for v in "ab":
        engine.append(keyed_rows(1, v=v), [v])
    start = head(engine.subject)
    engine.commit(engine.equality_deletes([{"id": 1}], ["b"]))
    assert changes(engine.subject, start) == [("-D", 1, "b")]


def test_an_equality_delete_reads_no_file_that_its_bounds_rule_out(server):
    engine = new_table(server)
    engine.subject.write(keyed_rows(1, 2))
    (far,) = engine.files()
    engine.subject.write(keyed_rows(8, 9))
    start = head(engine.subject)
    bounds = [{"key": 1, "value": (8).to_bytes(8, "little")}]
    engine.commit(engine.equality_deletes([{"id": 8}], lower_bounds=bounds, upper_bounds=bounds))
    local_path(far["file_path"]).unlink()
    assert changes(engine.subject, start) == [("-D", 8, "x")]


def test_without_a_key_rows_are_counted_and_deletes_come_first(server):
    engine = new_table(server, schema=KEYLESS)
    file = engine.append(keyed_rows(1, 1, 1, 2) + keyed_rows(*range(10, 30)))
    start = head(engine.subject)
    engine.commit(
        engine.data_file(keyed_rows(1, 2, 2) + keyed_rows(*range(10, 30), v="y")), remove=[file]
    )
    removed = [("-D", i, "x") for i in (1, 1, *range(10, 30))]
    for mode, op in [("cdc", "+I"), ("latest", "+U")]:
        found = changes(engine.subject, start, mode=mode)
        assert sorted(found[:22]) == removed
        assert sorted(found[22:]) == [(op, 2, "x")] + [(op, i, "y") for i in range(10, 30)]


def test_a_file_that_is_added_twice_counts_twice(server):
    engine = new_table(server, schema=KEYLESS)
    file = engine.append(keyed_rows(1, 2))
    start = head(engine.subject)
    engine.commit(file, merge=True)
    engine.delete(file, [0])
    assert brief(lines(ask(engine.subject, start))) == [
        *[("+I", 1, "x"), ("+I", 2, "x")],
        *[("-D", 1, "x"), ("-D", 1, "x")],
    ]
    assert engine.subject.rows() == keyed_rows(2, 2)


def test_a_key_that_was_left_twice_is_not_deleted_with_one_of_its_rows(server):
    engine = new_table(server)
    subject = engine.subject
    first = engine.append(keyed_rows(1, 2, 3, v="a"))
    engine.append(keyed_rows(1, 3, v="b"))
    start = head(subject)
    engine.delete(first, [0, 1])
    assert changes(subject, start) == [("-D", 1, "a"), ("-D", 2, "a")]
    assert changes(subject, start, mode="latest") == [("+U", 1, "b"), ("-D", 2, "a")]
    start = head(subject)
    subject.write(keyed_rows(3, v="c"))
    assert [op for op, *_ in changes(subject, start)] == ["-D", "-U", "+U"]
    assert changes(subject, start, mode="latest") == [("+U", 3, "c")]


def test_a_start_that_a_rollback_left_behind_is_undone(subject):
    subject.write(keyed_rows(1, 2))
    good = head(subject)
    subject.write(keyed_rows(2, 3, v="bad"))
    subject.write([{"id": 1}], op="delete")
    bad = head(subject)
    roll_back(subject, good)
    undone = [("+I", 1, "x"), ("-U", 2, "bad"), ("+U", 2, "x"), ("-D", 3, "bad")]
    assert changes(subject, bad) == changes(subject, bad, to=good) == undone

    subject.write(keyed_rows(3, v="new"))
    feed = lines(ask(subject, bad))
    assert brief(feed) == [*undone, ("+I", 3, "new")]
    assert [c["_snapshot_id"] for c in feed] == [good] * 4 + [head(subject)]
    assert changes(subject, bad, mode="latest") == [
        ("+U", 1, "x"),
        ("+U", 2, "x"),
        ("+U", 3, "new"),
    ]
    assert changes(subject, good) == [("+I", 3, "new")]
    refused(ask(subject, head(subject), to=good), 400, "comes after the end")


def replace(engine, rows, schema=None):
    """As Java does it: a parentless snapshot, with the sequence number of when it began."""
    engine.head = None
    engine.request["requirements"] = []
    if schema:
        schema = schema | {"schema-id": len(engine.metadata["schemas"])}
        engine.metadata["schemas"].append(schema)
        engine.metadata["current-schema-id"] = schema["schema-id"]
        engine.request["updates"] += [
            update("add-schema", schema=schema),
            update("set-current-schema", schema_id=-1),
        ]
    engine.stage(engine.data_file(rows))
    return engine


def test_r10_a_replace_is_a_full_reset(server):
    engine = new_table(server)
    subject = engine.subject
    engine.append(keyed_rows(1, 2))
    replace(engine, keyed_rows(2) + keyed_rows(3, 9, v="y"))
    subject.write(keyed_rows(3, 4))
    appended = head(subject)
    ok(engine.send())

    assert changes(subject, appended) == [
        *[("-D", 1, "x"), ("-U", 3, "x"), ("+U", 3, "y"), ("-D", 4, "x"), ("+I", 9, "y")]
    ]
    assert changes(subject) == [("+I", 2, "x"), ("+I", 3, "y"), ("+I", 9, "y")]
    assert subject.get(4) is None

    replaced = head(subject)
    subject.commit(update("remove-snapshot-ref", ref_name="main"))
    reply = ask(subject, replaced)
    assert [(c["_op"], c["_snapshot_id"]) for c in lines(reply)] == [("-D", None)] * 3
    assert end_of(reply) == "earliest"


@pytest.mark.parametrize("name", ["id", "code"])
def test_rows_that_a_replace_leaves_no_place_for_come_in_their_old_schema(server, name):
    engine = new_table(server)
    engine.append(keyed_rows(1))
    start = head(engine.subject)
    column = field(1 if name == "id" else 3, name, "string", True)
    ok(replace(engine, [{name: "a"}], struct(column, key=(column["id"],))).send())
    for mode, op in [("cdc", "+I"), ("latest", "+U")]:
        feed = lines(ask(engine.subject, start, mode=mode))
        assert [(c["_op"], bare(c)) for c in feed] == [
            ("-D", {"id": 1, "v": "x"}),
            (op, {name: "a"}),
        ]
    refused(ask(engine.subject, start, format="parquet"), 406, "was replaced")
    assert changes(engine.subject, to=start) == [("+I", 1, "x")]


def test_undoing_a_replace_does_not_repeat_the_history_before_it(server):
    engine = new_table(server)
    subject = engine.subject
    subject.write(keyed_rows(1, 2))
    for v in "ab":
        subject.write(keyed_rows(2, 3, v=v))
    good = head(subject)
    ok(replace(engine.refresh(), keyed_rows(1) + keyed_rows(3, 9, v="b")).send())
    replaced = head(subject)
    roll_back(subject, good)
    subject.write(keyed_rows(4))
    assert [(c["_snapshot_id"], *brief([c])[0]) for c in lines(ask(subject, replaced))] == [
        *[(good, "+I", 2, "b"), (good, "-D", 9, "b")],
        (head(subject), "+I", 4, "x"),
    ]


def test_a_rollback_whose_undone_commits_have_expired_deletes_no_good_row(subject):
    ids = [ok(subject.post(keyed_rows(i)))["snapshot-id"] for i in range(5)]
    roll_back(subject, ids[2])
    subject.commit(update("remove-snapshots", snapshot_ids=[int(ids[3])]))
    assert sorted(changes(subject, ids[4])) == [("-D", 3, "x"), ("-D", 4, "x")]


@pytest.mark.parametrize("is_undone", [False, True])
def test_old_rows_keep_their_schema_when_expiry_hides_a_replace(server, is_undone):
    engine = new_table(server)
    subject = engine.subject
    first = engine.commit(engine.data_file(keyed_rows(1)))["snapshot-id"]
    before = engine.commit(engine.data_file(keyed_rows(2)))["snapshot-id"]
    ok(replace(engine, [{"code": "a"}], struct(field(3, "code", "string", True), key=(3,))).send())
    replaced = int(head(subject))
    subject.write([{"code": "b"}])
    after = head(subject)
    subject.commit(update("remove-snapshots", snapshot_ids=[first, replaced]))
    old, new = keyed_rows(1, 2), [{"code": "a"}, {"code": "b"}]
    if is_undone:
        subject.commit(update("set-current-schema", schema_id=0))
        roll_back(subject, before)
        old, new = new, old
    feed = lines(ask(subject, after if is_undone else before))
    assert replay_cdc(old, feed, ()) == bag(new)


def test_an_archived_snapshot_that_an_engines_cleaner_took_is_gone(server):
    archiving = {"frazil.archive.max-snapshots": "2", "frazil.archive.min-age-ms": "0"}
    engine = new_table(server, properties=archiving)
    made = [engine.commit(engine.data_file(keyed_rows(i))) for i in range(5)]
    subject, start = engine.subject, made[0]["snapshot-id"]
    subject.run("clean")
    local_path(made[0]["manifest-list"]).unlink()
    refused(ask(subject, start), 410, "Run the clean service", "SnapshotExpiredException")
    subject.run("clean")
    refused(ask(subject, start), 410, f"earliest snapshot is {made[1]['snapshot-id']}")


def test_rows_come_in_the_schema_of_the_end(server):
    before = struct(field(1, "id", "int", True), field(2, "v", "string"), field(3, "old", "int"))
    subject = new_table(server, 3, schema=before).subject
    subject.write([{"id": 1, "v": "a", "old": 5}, {"id": 2, "v": "b", "old": 6}])
    start = head(subject)
    added = field(4, "n", "int", True, initial_default=7, write_default=7)
    evolve(subject, struct(field(1, "id", "long", True), field(2, "w", "string"), added, key=(1,)))
    subject.write([{"id": 1, "w": "a", "n": 8}, {"id": 2, "w": "b"}, {"id": 2**40, "w": "c"}])

    assert [(c["_op"], bare(c)) for c in lines(ask(subject, start))] == [
        ("-U", {"id": 1, "w": "a", "n": 7}),
        ("+U", {"id": 1, "w": "a", "n": 8}),
        ("+I", {"id": 2**40, "w": "c", "n": 7}),
    ]
    assert changes(subject, to=start) == [("+I", 1, "a", 5), ("+I", 2, "b", 6)]


def test_branches(subject):
    subject.write(keyed_rows(1))
    fork = head(subject)
    roll_back(subject, fork, "audit")
    subject.write(keyed_rows(2), branch="audit")
    subject.write(keyed_rows(3))
    assert changes(subject, fork) == [("+I", 3, "x")]
    assert changes(subject, fork, branch="audit") == [("+I", 2, "x")]
    assert changes(subject, head(subject), branch="audit") == [("-D", 3, "x"), ("+I", 2, "x")]
    refused(ask(subject, branch="adit"), 404, "adit")


def test_from_a_time(subject):
    times = []
    for i in (1, 2, 3):
        time.sleep(0.003)
        times.append(time.time_ns() // 10**6)
        time.sleep(0.003)
        subject.write(keyed_rows(i))
    roll_back(subject, head(subject), "copy")
    iso = [datetime.fromtimestamp(ms / 1000, UTC).isoformat() for ms in times]
    for branch in ("main", "copy"):
        for i in range(3):
            expected = [("+I", n, "x") for n in range(i + 1, 4)]
            assert changes(subject, iso[i], branch=branch) == expected
            assert changes(subject, since=times[i], branch=branch) == expected
    assert changes(subject, iso[1], to=iso[2]) == [("+I", 2, "x")]
    assert changes(subject, as_of=times[1]) == [("+I", 1, "x")]


def test_m9_an_expired_start_is_gone_and_names_the_earliest(subject):
    subject.write(keyed_rows(1, 2))
    expired, then = head(subject), time.time_ns() // 10**6
    subject.write(keyed_rows(2, v="y"))
    subject.run("compact", full=True)
    subject.set_properties(NO_HISTORY)
    subject.run("clean")
    assert len(subject.metadata()["snapshots"]) == 1

    for reply in (ask(subject, expired), ask(subject, since=then), ask(subject, since=0)):
        refused(reply, 410, f"earliest snapshot is {head(subject)}", "SnapshotExpiredException")
    assert sorted(changes(subject, "earliest")) == [("+I", 1, "x"), ("+I", 2, "y")]


def test_a_gap_in_history_is_crossed_with_the_net_change(subject):
    subject.write(keyed_rows(1))
    start = head(subject)
    subject.commit(set_ref("kept", {"snapshot-id": int(start)}, "tag"))
    for v in "abc":
        subject.write(keyed_rows(1, v=v))
    subject.set_properties(NO_HISTORY)
    subject.run("clean")
    assert changes(subject, start) == [("-U", 1, "x"), ("+U", 1, "c")]


def test_parquet_holds_the_same_changes(server):
    nested = {"type": "list", "element-id": 4, "element": "double", "element-required": True}
    columns = [field(2, "_op", "string"), field(3, "xs", nested), field(5, "__op", "int")]
    engine = new_table(server, schema=struct(field(1, "id", "long", True), *columns, key=(1,)))
    subject = engine.subject
    row = {"id": 1, "_op": "mine", "xs": [0.5], "__op": 3}
    file = engine.append([row, row | {"id": 2}])
    engine.commit(engine.data_file([row | {"xs": []}]), remove=[file])

    expected = lines(ask(subject))
    assert expected[3] == {
        **{"_op": "+U", "_snapshot_id": head(subject)},
        **{"id": 1, "___op": "mine", "xs": [], "__op": 3},
    }
    accept = {"Accept": "application/vnd.apache.parquet"}
    for reply in (
        ask(subject, format="parquet"),
        server.http.get(f"{subject.path}/changes", headers=accept),
    ):
        assert reply.headers["Content-Type"] == accept["Accept"] and end_of(reply) == head(subject)
        assert pq.read_table(io.BytesIO(reply.content)).to_pylist() == [
            change | {"_snapshot_id": int(change["_snapshot_id"])} for change in expected
        ]


def test_a_commit_that_is_too_large_to_sort_in_memory(server):
    engine = new_table(server)
    schema, count = arrow_schema(engine.schema), 40_000

    def rows(ids, changed):
        values = [f"{i}{'!' * changed(i)}".ljust(700) for i in ids]
        return pa.table([list(ids), values], schema=schema)

    file = engine.append(rows(range(count), lambda i: False))
    start = head(engine.subject)
    engine.commit(engine.data_file(rows(range(count, 0, -1), lambda i: i % 2)), remove=[file])
    found = pq.read_table(io.BytesIO(ask(engine.subject, start, format="parquet").content))
    assert list(zip(found["_op"].to_pylist(), found["id"].to_pylist(), strict=True)) == [
        ("-D", 0),
        *[(op, i) for i in range(1, count, 2) for op in ("-U", "+U")],
        ("+I", count),
    ]
    assert [v.strip() for v in found["v"][-3:].to_pylist()] == ["39999", "39999!", "40000"]


def test_a_damaged_file_fails_the_reply_or_cuts_it_short(server):
    engine = new_table(server)
    engine.append(keyed_rows(1))
    start = head(engine.subject)
    path = engine.append(keyed_rows(2))["file_path"]
    local_path(path).write_bytes(b"x" * local_path(path).stat().st_size)
    refused(ask(engine.subject, start), 422, path)
    with pytest.raises(requests.RequestException):
        ask(engine.subject)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"start": "soon"}, 400, "from must be a snapshot id, earliest"),
        ({"start": "12"}, 410, "the table never had it"),
        ({"start": "earliest", "since": 0}, 400, "only one of"),
        ({"since": "x"}, 400, "since must be"),
        ({"to": "x"}, 400, "to must be"),
        ({"to": "12"}, 404, "no snapshot 12"),
        ({"to": "12", "as_of": 0}, 400, "only one of"),
        ({"mode": "all"}, 400, "cdc or latest"),
        ({"format": "csv"}, 400, "ndjson or parquet"),
        ({"wait_ms": -1}, 400, "wait-ms"),
        ({"max_commits": 0}, 400, "max-commits"),
        ({"form": "earliest"}, 400, '"form"'),
    ],
)
def test_bad_requests(subject, options, code, words):
    refused(ask(subject, **options), code, words)


def poll(server, subject, start, wait_ms=50_000):
    """Starts a long poll, and returns its future."""
    parameters = {"from": start, "wait-ms": wait_ms}
    pool = ThreadPoolExecutor(1)
    future = pool.submit(server.session().get, f"{subject.path}/changes", params=parameters)
    pool.shutdown(wait=False)
    time.sleep(0.3)
    return future


def test_a_long_poll_outlasts_a_compaction_and_ends_with_a_change(server, subject):
    subject.write(keyed_rows(1))
    start, began = head(subject), time.monotonic()
    assert changes(subject, start, wait_ms=300) == [] and time.monotonic() - began >= 0.3

    waiting = poll(server, subject, start)
    subject.run("compact", full=True)
    subject.set_properties({"a": "b"})
    assert not waiting.done()
    subject.write(keyed_rows(2))
    assert brief(lines(waiting.result(30))) == [("+I", 2, "x")]

    waiting = poll(server, subject, head(subject))
    server.http.delete(subject.iceberg_path).raise_for_status()
    assert waiting.result(30).status_code == 404


def test_a_long_poll_sees_a_second_server_and_holds_up_no_stop(start_server):
    first = start_server()
    second = start_server(*first.shared_flags())
    subject = Subject.create(first)
    waiting = poll(second, subject, "earliest")
    subject.write(keyed_rows(1))
    assert brief(lines(waiting.result(30))) == [("+I", 1, "x")]

    waiting, began = poll(second, subject, head(subject)), time.monotonic()
    second.stop()
    assert time.monotonic() - began < 20
    assert lines(waiting.result()) == [] and end_of(waiting.result()) == head(subject)


def test_the_manuals_examples_work(start_server, tmp_path):
    server = start_server()
    subject = Subject(server, "shop", "orders")
    subject.write((ROOT / "examples/orders.csv").read_bytes(), create=True, key="id")
    text = (ROOT / "docs/changes.md").read_text().replace(":8181", f":{server.port}")
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    printed = subprocess.check_output(
        ["bash", "-ec", script], cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, text=True
    )
    assert re.search(r'"_op":"-D","_snapshot_id":"\d+","id":42', printed)
    assert len((tmp_path / "changes.ndjson").read_text().splitlines()) == 11
    assert changes(subject, consumer="billing") == [] and len(subject.rows()) == 9


@pytest.mark.parametrize("in_one_file", [False, True])
def test_latest_gives_a_duplicated_key_once_as_a_lookup_does(server, in_one_file):
    engine = new_table(server)
    subject = engine.subject
    other = engine.append(keyed_rows(2))
    start = head(subject)
    rows = [{"id": 1, "v": v} for v in "abcdef"]
    for some in [rows] if in_one_file else [[row] for row in rows]:
        engine.append(some)
    assert subject.get(1) == rows[-1]
    assert changes(subject, start, mode="latest") == [("+U", 1, "f")]
    assert changes(subject, mode="latest") == [("+U", 1, "f"), ("+U", 2, "x")]
    engine.commit(remove=[other])
    assert changes(subject, start, mode="latest") == [("+U", 1, "f"), ("-D", 2, "x")]


def test_latest_does_not_put_a_revived_row_before_a_newer_one(server):
    engine = new_table(server)
    file = engine.append(keyed_rows(1, v="old"))
    engine.append(keyed_rows(1, v="new"))
    both = head(engine.subject)
    engine.delete(file, [0])
    start = head(engine.subject)
    roll_back(engine.subject, both)
    assert changes(engine.subject, start, mode="latest") == [("+U", 1, "new")]


@pytest.mark.parametrize("key", [(1,), (1, 2)])
def test_rows_from_before_the_key_may_have_nulls_in_it(server, key):
    engine = new_table(server, schema=KEYLESS)
    subject = engine.subject
    old = engine.append([{"id": None, "v": v} for v in "abc"] + keyed_rows(0, 1, 2))
    engine.append([{"v": "d"}])
    engine.delete(old, [0])
    evolve(subject, struct(field(1, "id", "long", True), field(2, "v", "string", True), key=key))
    nulls = [("+U", None, v) for v in "bcd"]
    assert sorted(changes(subject, mode="latest")[:3]) == nulls
    start = head(subject)
    engine.refresh().delete(old, [1, 2, 3])
    gone = [("-D", None, "b"), ("-D", None, "c"), ("-D", 0, "x")]
    assert sorted(changes(subject, start, mode="latest"), key=lambda change: change[2]) == gone

    subject.set_properties({"frazil.key.enforce": "true"})
    roll_back(subject, start)
    for n in range(2, 7):  # Enough segments for a merge.
        subject.write(keyed_rows(n))
    subject.run("index")
    wanted = keyed_rows(*range(8)) if len(key) > 1 else [{"id": n} for n in range(8)]
    assert subject.lookup(wanted) == [*keyed_rows(*range(7)), None]
    assert changes(subject, start, mode="latest") == [("+U", n, "x") for n in range(3, 7)]
