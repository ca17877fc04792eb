"""POST rows: every operation, and what a caller is told."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import NullOrder, SortDirection, SortField, SortOrder
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField, StringType

from tests.support import duck
from tests.support.judges import assert_rows, duckdb_rows, pyiceberg_rows, stored_files
from tests.support.paths import ROOT
from tests.support.rest import refused
from tests.support.tables import KEYED, MANUAL, Subject, ndjson

BY_V = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "v"))
WIDER = Schema(
    *KEYED.fields,
    NestedField(3, "w", StringType()),
    NestedField(4, "must", LongType(), required=True),
    identifier_field_ids=[1],
)
MODES = {
    "v1": {"format-version": "1"},
    "v2": {"format-version": "2"},
    "v3": {"format-version": "3"},
    "v2 copy-on-write": {"format-version": "2", "frazil.write.mode": "copy-on-write"},
    "v3 copy-on-write": {"format-version": "3", "frazil.write.mode": "copy-on-write"},
}


def rows(**values):
    return [{"id": int(key[1:]), "v": v} for key, v in values.items()]


def refusal(reply, code):
    assert reply.status_code == code, reply.text
    return reply.json()["error"]["message"]


def data_files(subject):
    return [task.file for task in subject.load().scan().plan_files()]


def stored(subject):
    return stored_files(subject.metadata()["location"])


@pytest.mark.parametrize("mode", MODES)
def test_upsert_and_delete(server, mode):
    subject = Subject.create(server, properties=MANUAL | MODES[mode])
    assert subject.write(rows(k1="a", k2="b", k3="c")) == {"inserted": 3}
    assert subject.write(rows(k2="B", k4="d")) == {"inserted": 1, "updated": 1}
    assert subject.write([{"id": 1}, {"id": 9}], op="delete") == {"deleted": 1, "skipped": 1}
    assert_rows(subject, rows(k2="B", k3="c", k4="d"))
    assert (subject.status()["delete-files"] > 0) == (mode in ("v2", "v3"))
    operations = [s["summary"]["operation"] for s in subject.metadata()["snapshots"]]
    assert operations[:2] == ["append", "overwrite"]


def test_the_reply_names_the_snapshot_that_holds_the_batch(server):
    subject = Subject.create(server)
    assert subject.post([]).json()["snapshot-id"] is None
    reply = subject.post(rows(k1="a")).json()
    assert reply["snapshot-id"] == str(subject.metadata()["current-snapshot-id"])
    assert subject.post([{"id": 2}], op="delete").json() == reply | {"inserted": 0, "skipped": 1}
    assert len(subject.metadata()["snapshots"]) == 1


def test_c1_events_of_one_key_apply_in_order_at_every_split(server):
    events = [{"_op": "+I", "v": "a"}, {"_op": "-D"}, {"_op": "+I", "v": "b"}]
    subject = Subject.create(server)
    for key, cuts in enumerate([(), (1,), (2,), (1, 2)]):
        for start, end in zip((0, *cuts), (*cuts, 3), strict=True):
            subject.write([event | {"id": key} for event in events[start:end]])
    assert_rows(subject, rows(k0="b", k1="b", k2="b", k3="b"))


@pytest.mark.parametrize("mode", MODES)
def test_c3_a_row_moves_between_partitions_and_goes_by_its_key_alone(server, mode):
    subject = Subject.create(server, properties=MANUAL | MODES[mode], partition_spec=BY_V)
    subject.write(rows(k2="a"))
    for value in "abc":
        subject.write(rows(k1=value))
        assert_rows(subject, rows(k1=value, k2="a"))
    subject.write([{"id": 1}], op="delete")
    assert_rows(subject, rows(k2="a"))


@pytest.mark.parametrize("outside", ["overwrite", "compact", "rollback", "duplicate"])
def test_c10_the_index_follows_whatever_others_do(server, outside):
    subject = Subject.create(server)
    first = subject.post(rows(k1="a")).json()["snapshot-id"]
    subject.write(rows(k1="b", k2="x"))
    theirs = pa.Table.from_pylist(rows(k1="theirs"), KEYED.as_arrow())
    if outside == "overwrite":
        subject.load().overwrite(theirs)
    elif outside == "compact":
        subject.run("compact", full=True)
    elif outside == "rollback":
        subject.load().manage_snapshots().rollback_to_snapshot(int(first)).commit()
    else:
        subject.load().append(theirs)
    assert subject.write(rows(k1="last")) == {"updated": 1}
    assert pyiceberg_rows(subject, "id = 1") == duckdb_rows(subject, "id = 1") == rows(k1="last")


def test_m13_one_vector_a_file_and_row_ids_that_last(server):
    subject = Subject.create(server, properties=MANUAL | MODES["v3"])
    subject.write(rows(k1="a", k2="b", k3="c", k4="d", k5="e"))

    def lineage():
        found = duckdb_rows(subject, columns="id, _row_id as r, _last_updated_sequence_number as s")
        return {row["id"]: (row["r"], row["s"]) for row in found}

    before = lineage()
    assert len({row_id for row_id, _ in before.values()}) == 5
    subject.write([{"id": 2}], op="delete")
    subject.write([{"id": 4}], op="delete")
    subject.write(rows(k5="E"))
    vectors = {d for task in subject.load().scan().plan_files() for d in task.delete_files}
    assert [(d.file_format.name, d.record_count) for d in vectors] == [("PUFFIN", 3)]
    assert subject.status()["delete-files"] == 1

    expected = {1: before[1], 3: before[3], 5: (before[5][0], 4)}
    assert lineage() == expected
    subject.run("compact", full=True)
    assert lineage() == expected
    subject.set_properties({"frazil.write.mode": "copy-on-write"})
    subject.write([*rows(k3="C"), {"_op": "-D", "id": 1}, *rows(k1="anew")])
    after = lineage()
    assert (after[3], after[5]) == ((before[3][0], 6), expected[5])
    assert after[1][0] not in {row_id for row_id, _ in before.values()}


def test_position_delete_files_of_one_data_file_stay_few(server):
    subject = Subject.create(server)
    subject.write([{"id": i, "v": "x"} for i in range(40_000)])
    for first in range(0, 32_000, 2000):
        subject.write([{"id": i} for i in range(first, first + 2000)], op="delete")
    assert subject.status()["delete-files"] <= 4
    assert [row["id"] for row in duckdb_rows(subject)] == list(range(32_000, 40_000))


def test_insert_refuses_a_key_that_has_a_row(server):
    subject = Subject.create(server)
    subject.write(rows(k1="a"), op="insert")
    before = subject.metadata()
    message = refusal(subject.post(rows(k2="b", k1="c"), op="insert"), 409)
    assert "line 2" in message and "id = 1" in message
    assert "id = 7" in refusal(subject.post(rows(k7="a") + rows(k7="b"), op="insert"), 409)
    assert subject.metadata() == before
    subject.write([{"id": 1}], op="delete")
    assert subject.write(rows(k1="again"), op="insert") == {"inserted": 1}


def test_an_update_may_come_as_a_pair_and_may_change_the_key(server):
    subject = Subject.create(server)
    subject.write(rows(k1="a", k2="b"))
    pair = [{"_op": "-U", "id": 1, "v": "a"}, {"_op": "+U", "id": 1, "v": "A"}]
    assert subject.write(pair) == {"updated": 1}
    move = [{"_op": "-U", "id": 2}, {"_op": "+U", "id": 3, "v": "b"}]
    assert subject.write(move) == {"deleted": 1, "inserted": 1}
    assert_rows(subject, rows(k1="A", k3="b"))
    assert "op=append" in refusal(subject.post(pair, op="append"), 400)
    assert "op=delete" in refusal(subject.post(pair, op="delete"), 400)


def test_soft_delete_keeps_the_key_the_partition_and_required_columns(server):
    subject = Subject.create(server, WIDER, partition_spec=BY_V)
    row = {"id": 1, "v": "p", "w": "secret", "must": 5}
    subject.write([row, row | {"id": 2}])
    assert subject.write([{"id": 1}, {"id": 3}], op="soft-delete") == {"deleted": 1, "skipped": 1}
    assert_rows(subject, [row | {"w": None}, row | {"id": 2}])


def test_append_checks_no_key_and_sorts_by_the_sort_order(server):
    order = SortOrder(
        SortField(2, IdentityTransform(), SortDirection.DESC, NullOrder.NULLS_LAST),
        SortField(1, IdentityTransform(), SortDirection.ASC, NullOrder.NULLS_FIRST),
    )
    subject = Subject.create(server, sort_order=order)
    pairs = [(3, "b"), (-1, "b"), (2, None), (3, "ab"), (4, "a"), (5, "a\0"), (6, "")]
    assert subject.write([{"id": i, "v": v} for i, v in pairs], op="append") == {"inserted": 7}
    (file,) = data_files(subject)
    written = pq.read_table(file.file_path.removeprefix("file://")).to_pylist()
    assert [row["id"] for row in written] == [-1, 3, 3, 5, 4, 6, 2]
    assert file.sort_order_id == subject.metadata()["default-sort-order-id"]
    assert subject.write(rows(k3="one")) == {"updated": 1}
    assert pyiceberg_rows(subject, "id = 3") == rows(k3="one")


def test_a_table_with_no_key_takes_appends_and_overwrites(server):
    subject = Subject.create(server, Schema(*KEYED.fields), partition_spec=BY_V)
    assert subject.write(rows(k1="a") * 2 + rows(k2="b")) == {"inserted": 3}
    assert "needs a key" in refusal(subject.post(rows(k1="a"), op="upsert"), 400)
    assert subject.write(rows(k7="a"), op="overwrite-partitions") == {"inserted": 1, "deleted": 2}
    assert_rows(subject, rows(k2="b", k7="a"))
    assert subject.write([], op="overwrite-partitions") == {}
    assert subject.write([], op="overwrite-table") == {"deleted": 2}
    assert_rows(subject, [])


def test_overwriting_partitions_reaches_files_of_an_older_spec(server):
    subject = Subject.create(server)
    subject.write(rows(k1="a", k2="b", k3="a", k4="c"))
    with subject.load().update_spec() as spec:
        spec.add_identity("v")
    subject.write(rows(k5="a", k6="b"))
    counts = subject.write(rows(k4="a", k9="a"), op="overwrite-partitions")
    assert counts == {"inserted": 2, "deleted": 4}
    assert_rows(subject, rows(k2="b", k4="a", k6="b", k9="a"))


def test_branches_are_written_and_read_apart(server):
    subject = Subject.create(server)
    first = int(subject.post(rows(k1="a", k2="b")).json()["snapshot-id"])
    ref = {"action": "set-snapshot-ref", "snapshot-id": first}
    subject.commit(
        ref | {"ref-name": "audit", "type": "branch", "min-snapshots-to-keep": 7},
        ref | {"ref-name": "v1", "type": "tag"},
    )
    subject.write([*rows(k1="audit"), {"_op": "-D", "id": 2}], branch="audit")
    subject.write(rows(k2="main"))
    assert_rows(subject, rows(k1="a", k2="main"))
    audit = subject.metadata()["refs"]["audit"]
    assert audit["min-snapshots-to-keep"] == 7
    assert pyiceberg_rows(subject, snapshot_id=audit["snapshot-id"]) == rows(k1="audit")
    assert subject.rows(branch="audit") == rows(k1="audit")
    assert subject.rows(branch="v1", limit=1) == rows(k1="a")
    assert "tag" in refusal(subject.post(rows(k1="x"), branch="v1"), 400)
    assert "audti" in refusal(subject.post(rows(k1="x"), branch="audti"), 404)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"id": None, "v": "x"}, ["id", "null"]),
        ({"id": "seven"}, ["id", "seven"]),
        ({"id": 2**63}, ["id", str(2**63)]),
        ({"id": 3, "colour": "red"}, ["colour"]),
        ({"id": 3, "_op": "?"}, ["_op", "?"]),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(server, bad, words):
    subject = Subject.create(server)
    subject.write(rows(k1="a"))
    before = stored(subject)
    message = refusal(subject.post([*rows(k1="b", k2="c"), bad]), 400)
    assert all(word in message for word in ["line 3", *words]), message
    assert stored(subject) == before


def test_unknown_parameters_and_operations_are_refused(server):
    subject = Subject.create(server)
    assert "overwrite-table" in refusal(subject.post([], op="merge"), 400)
    assert '"opp"' in refusal(subject.post(rows(k1="a"), opp="delete"), 400)
    assert "key is id" in refusal(subject.post(rows(k1="a"), create=True, key="v"), 400)
    missing = Subject(server, subject.identifier[0], "missing")
    assert "create=true" in refusal(missing.post(rows(k1="a")), 404)


def test_create_makes_the_namespace_and_the_table_from_a_csv_file(server):
    subject = Subject(server, server.new_namespace() + "_new", "orders")
    body = (ROOT / "examples/orders.csv").read_bytes()
    assert subject.write(body, create=True, key="id") == {"inserted": 10}
    assert subject.write(body, create=True, key="id") == {"updated": 10}
    schema = subject.load().schema()
    assert schema.identifier_field_names() == {"id"}
    assert [str(field.field_type) for field in schema.fields[:2]] == ["long", "date"]
    assert subject.get(42)["amount"] == "119.99"
    assert len(pyiceberg_rows(subject)) == len(duckdb_rows(subject)) == 10


def test_the_key_that_made_a_table_agrees_with_it(server, namespace):
    subject, body = Subject(server, namespace), "Order ID,Café,v\n1,a,b\n".encode()
    assert subject.write(body, create=True, key="order_id,CAFÉ") == {"inserted": 1}
    assert subject.write(body, create=True, key="order_id,CAFÉ") == {"updated": 1}
    for key in ["order_id", "order_id,order_id", "order_id,café,v"]:
        assert "Order ID,Café" in refusal(subject.post(body, create=True, key=key), 400)


@pytest.mark.parametrize(
    ("body", "options", "code"),
    [
        (b"id,v\n1,a\n,b\n", {}, 400),
        (b"id,v\n1,a\n1,b\n", {"op": "insert"}, 409),
        (b"other\n1\n", {}, 400),
        (b"", {}, 400),
    ],
)
def test_a_bad_body_creates_no_table(server, namespace, body, options, code):
    subject = Subject(server, namespace)
    refusal(subject.post(body, create=True, key="id", **options), code)
    assert server.http.head(subject.iceberg_path).status_code == 404


def test_text_that_only_passes_for_a_header_changes_nothing(server, namespace):
    whole = (ROOT / "examples/orders.csv").read_bytes()
    subject, missing = Subject(server, namespace), Subject(server, namespace, "missing")
    subject.write(whole, create=True, key="id")
    before = subject.metadata()
    for body in [b"orders.csv", whole.replace(b"\n", b"")]:  # What curl's -d sends.
        for evolve in [False, True]:
            reply = subject.post(body, op="overwrite-table", evolve=evolve)
            assert "--data-binary" in refusal(reply, 400)
        assert "--data-binary" in refusal(missing.post(body, create=True), 400)
    assert "Not Found" in refusal(subject.post(b"Not Found\n", op="overwrite-table"), 400)
    assert subject.metadata() == before
    assert subject.write(b"id,item", op="overwrite-table", evolve=True) == {"deleted": 10}


def test_evolve_adds_and_widens_in_the_same_commit_as_the_rows(server):
    narrow = Schema(
        NestedField(1, "id", "int", required=True), KEYED.fields[1], identifier_field_ids=[1]
    )
    subject = Subject.create(server, narrow)
    subject.write(rows(k1="a", k2="b"))
    wider = [{"id": 1, "v": "A", "extra": 5}, {"id": 2**40, "v": "far", "extra": None}]
    refusal(subject.post(wider), 400)
    refusal(subject.post(wider, op="insert", evolve=True), 409)
    assert len(subject.metadata()["schemas"]) == 1
    assert subject.write(wider, evolve=True) == {"inserted": 1, "updated": 1}
    assert_rows(subject, [*wider, {"id": 2, "v": "b", "extra": None}])
    subject.write(wider, evolve=True)
    assert len(subject.metadata()["schemas"]) == 2


def test_every_body_format_and_encoding_gives_the_same_rows(server):
    expected = rows(k1="a", k2=None)
    parquet = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(expected), parquet)
    zstd = pa.compress(ndjson(expected), "zstd", asbytes=True)
    subject = Subject.create(server)
    for body, headers in [
        (json.dumps(expected).encode(), {"Content-Type": "application/json"}),
        (b"ID; V\r\n1;a\r\n2;\r\n", {"Content-Type": "text/csv"}),
        (parquet.getvalue(), {"Content-Type": "application/vnd.apache.parquet"}),
        (gzip.compress(ndjson(expected)), {"Content-Encoding": "gzip"}),
        (zstd, {"Content-Encoding": "zstd"}),
        (iter([ndjson(expected)[:7], ndjson(expected)[7:]]), {}),
    ]:
        subject.write(body, headers=headers, op="overwrite-table")
        assert subject.rows() == expected


def test_a_resend_with_its_key_changes_nothing_even_after_a_crash(start_server):
    server = start_server()
    subject = Subject(server, "shop")
    options = {"headers": {"Idempotency-Key": "k1"}, "create": True, "key": "id"}
    first = subject.post(rows(k1="a"), **options)
    subject.write(rows(k1="newer"))
    server.kill()
    server.start()
    assert subject.post(rows(k1="a"), **options).json() == first.json()
    assert "different request" in refusal(subject.post(rows(k1="other"), **options), 400)
    assert_rows(subject, rows(k1="newer"))


def test_files_carry_a_bloom_filter_on_the_key(server):
    subject = Subject.create(server)
    subject.write([{"id": 2 * i, "v": "x"} for i in range(2000)])
    (file,) = data_files(subject)
    probe = "select bloom_filter_excludes from parquet_bloom_probe(?, 'id', ?::bigint)"
    with duck.connect() as engine:
        excluded = [
            engine.execute(probe, [file.file_path, key]).fetchone()[0] for key in range(100)
        ]
    assert not any(excluded[::2]) and sum(excluded[1::2]) >= 45


def test_manifests_are_merged_as_they_accumulate(server):
    subject = Subject.create(
        server, properties=MANUAL | {"commit.manifest.min-count-to-merge": "4"}
    )
    for i in range(14):
        subject.write([{"id": i, "v": "x"}, {"id": i // 2, "v": "x"}])
        assert subject.status()["manifests"] <= 6
    assert_rows(subject, [{"id": i, "v": "x"} for i in range(14)])


def test_an_upsert_on_s3_does_not_fetch_what_the_last_ones_wrote(start_fake_s3_server, fake_s3):
    subject = Subject.create(start_fake_s3_server(), properties=MANUAL)
    subject.write([{"id": i, "v": "first"} for i in range(9)])
    before = len(fake_s3.requests)
    for i in range(4):
        assert subject.write([{"id": i, "v": "x"}, {"id": 8, "v": f"{i}"}])["updated"] == 2
    fetched = [each.path for each in fake_s3.requests[before:] if each.method == "GET"]
    assert not [path for path in fetched if path.endswith((".avro", ".parquet"))]
    assert [row["v"] for row in subject.lookup([{"id": i} for i in (3, 4, 8)])] == [
        "x",
        "first",
        "3",
    ]


def test_one_write_merges_one_manifests_worth(server):
    subject = Subject.create(server, properties=MANUAL)
    for i in range(12):
        subject.write([{"id": i, "v": "x"}])
    table = subject.load()
    size = max(each.manifest_length for each in table.current_snapshot().manifests(table.io))
    subject.set_properties(
        {
            "commit.manifest.min-count-to-merge": "4",
            "commit.manifest.target-size-bytes": str(size * 4 + size // 2),
        }
    )
    subject.write([{"id": 12, "v": "x"}])
    assert subject.status()["manifests"] == 9
    assert_rows(subject, [{"id": i, "v": "x"} for i in range(13)])


def test_rows_add_no_column_with_the_name_of_a_metadata_column(server, namespace):
    missing, there = Subject(server, namespace), Subject.create(server)
    names = "_file _pos _deleted _spec_id _partition _row_id _last_updated_sequence_number"
    for name in names.split():
        rows = [{"id": 1, name: "a"}]
        refused(missing.post(rows, create=True), 400, f'"{name}" is reserved')
        refused(there.post(rows, evolve=True), 400, f'"{name}" is reserved')
    allowed = [{"_FILE": "a", "inner": {"_file": "b"}}]
    missing.write(allowed, create=True)
    assert missing.rows() == allowed
