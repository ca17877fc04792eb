"""Every requirement and table update of the REST specification."""

import gzip
import json
import time
import uuid

import pytest
from pyiceberg.table.metadata import TableMetadataUtil

from tests.support.rest import (
    SCHEMA,
    RawTable,
    add_to,
    assert_ref,
    field,
    local_path,
    ok,
    refused,
    set_ref,
    snapshot,
    struct,
    update,
)

WIDER = struct(*SCHEMA["fields"], field(3, "at", "timestamp"), key=(1,))
BY_V = {"source-id": 2, "name": "v", "transform": "identity"}
BY_SHARD = {"source-id": 1, "name": "shard", "transform": "bucket[4]"}
V_DESC = {"source-id": 2, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}
MARK = update("set-properties", updates={"mark": "set"})
NO_REBASE = {"frazil.commit.rebase": "off"}


@pytest.fixture
def new_table(server, namespace):
    def create(version=2, **properties):
        properties |= NO_REBASE | {"format-version": str(version)}
        return RawTable(server.http, namespace).create(properties=properties)

    return create


@pytest.fixture
def table(new_table):
    """Whatever a test leaves behind, PyIceberg must be able to load."""
    created = new_table()
    yield created
    TableMetadataUtil.parse_obj(created.metadata)


def logged(metadata):
    return [entry["snapshot-id"] for entry in metadata["snapshot-log"]]


def statistics_of(described):
    blob = {"type": "apache-datasketches-theta-v1", "sequence-number": 1, "fields": [1]}
    identity = {"snapshot-id": described["snapshot-id"]}
    common = identity | {"statistics-path": "file:///s", "file-size-in-bytes": 9}
    return common | {"file-footer-size-in-bytes": 4, "blob-metadata": [blob | identity]}, common


@pytest.mark.parametrize(
    ("key", "holds", "noun"),
    [
        ("last-assigned-field-id", 2, "last assigned field id"),
        ("last-assigned-partition-id", 999, "last assigned partition id"),
        ("current-schema-id", 0, "current schema"),
        ("default-spec-id", 0, "default partition spec"),
        ("default-sort-order-id", 0, "default sort order"),
    ],
)
def test_id_requirements(table, key, holds, noun):
    reply = table.try_commit(MARK, requires=[{"type": f"assert-{key}", key: 7}])
    words = f"Requirement failed: {noun} changed: expected id 7 != {holds}"
    refused(reply, 409, words, "CommitFailedException")
    refused(table.try_commit(MARK, requires=[{"type": f"assert-{key}"}]), 400, key)
    assert "mark" not in table.metadata["properties"]
    assert (
        "mark" in table.commit(MARK, requires=[{"type": f"assert-{key}", key: holds}])["properties"]
    )


def test_uuid_requirement_and_update(table):
    own, other = table.metadata["table-uuid"].upper(), str(uuid.uuid4())
    table.commit(
        update("assign-uuid", uuid=own), requires=[{"type": "assert-table-uuid", "uuid": own}]
    )
    reply = table.try_commit(MARK, requires=[{"type": "assert-table-uuid", "uuid": other}])
    refused(reply, 409, "Requirement failed: UUID does not match")
    refused(table.try_commit(update("assign-uuid", uuid=other)), 400, "Cannot reassign")


def test_ref_requirement(table):
    head = table.append()["snapshot-id"]
    absent = {"type": "assert-ref-snapshot-id", "ref": "b"}
    table.commit(MARK, requires=[assert_ref("main", head), assert_ref("b", None), absent])
    for requirement, words in [
        (assert_ref("main", None), "branch main was created concurrently"),
        (
            assert_ref("main", head - 1),
            f"branch main has changed: expected id {head - 1} != {head}",
        ),
        (assert_ref("b", 4), "branch or tag b is missing, expected 4"),
    ]:
        refused(table.try_commit(requires=[requirement]), 409, f"Requirement failed: {words}")


def test_a_commit_that_changes_nothing_keeps_the_file(table):
    head = table.append()
    table.commit(MARK)
    before = table.load()
    for nothing in [
        MARK,
        update("remove-properties", removals=["none"]),
        update("upgrade-format-version", format_version=2),
        update("set-location", location=before["metadata"]["location"] + "/"),
        update("add-schema", schema=SCHEMA),
        update("set-current-schema", schema_id=0),
        update("add-spec", spec={"fields": []}),
        update("add-sort-order", sort_order={"order-id": 5, "fields": []}),
        set_ref("main", head),
        update("remove-snapshots", snapshot_ids=[1]),
        update("remove-snapshot-ref", ref_name="none"),
        update("remove-statistics", snapshot_id=1),
        update("remove-encryption-key", key_id="none"),
    ]:
        assert ok(table.try_commit(nothing)) == before


def test_schemas(table):
    current = update("set-current-schema", schema_id=-1)
    metadata = table.commit(update("add-schema", schema=WIDER | {"schema-id": 9}), current)
    assert (metadata["current-schema-id"], metadata["last-column-id"]) == (1, 3)
    metadata = table.commit(update("add-schema", schema=SCHEMA, last_column_id=8), current)
    assert (metadata["current-schema-id"], metadata["last-column-id"]) == (0, 8)
    assert len(metadata["schemas"]) == 2

    documented = struct(SCHEMA["fields"][0], field(2, "v", "string", doc="value"), key=(1,))
    metadata = table.commit(
        update("add-schema", schema=documented), update("remove-schemas", schema_ids=[1])
    )
    assert [schema["schema-id"] for schema in metadata["schemas"]] == [0, 2]


def test_partition_specs(table):
    def evolve(*fields):
        add = update("add-spec", spec={"fields": fields})
        metadata = table.commit(add, update("set-default-spec", spec_id=-1))
        (spec,) = (
            s for s in metadata["partition-specs"] if s["spec-id"] == metadata["default-spec-id"]
        )
        return (
            spec["spec-id"],
            [f["field-id"] for f in spec["fields"]],
            metadata["last-partition-id"],
        )

    assert evolve(BY_V | {"field-id": 1005}) == (1, [1005], 1005)
    assert evolve(BY_SHARD, BY_V) == (2, [1006, 1005], 1006)
    assert evolve(BY_V) == (1, [1005], 1006)
    metadata = table.commit(update("remove-partition-specs", spec_ids=[0, 2]))
    assert [spec["spec-id"] for spec in metadata["partition-specs"]] == [1]

    without_v = update("add-schema", schema=struct(SCHEMA["fields"][0]))
    reply = table.try_commit(without_v, update("set-current-schema", schema_id=-1))
    refused(reply, 400, "Cannot find source column for partition field")


def test_sort_orders(table):
    def evolve(*fields):
        add = update("add-sort-order", sort_order={"order-id": 7, "fields": fields})
        metadata = table.commit(add, update("set-default-sort-order", sort_order_id=-1))
        return metadata["default-sort-order-id"]

    ascending = V_DESC | {"direction": "asc"}
    assert [evolve(V_DESC), evolve(ascending), evolve(), evolve(V_DESC)] == [1, 2, 0, 1]


def test_refs_and_the_snapshot_log(table):
    first, second = table.append(), table.append()
    retention = {"min-snapshots-to-keep": 2, "max-snapshot-age-ms": 3, "max-ref-age-ms": 4}
    metadata = table.commit(set_ref("b", first, **retention), set_ref("tag", second, "tag"))
    assert (
        metadata["refs"]["b"] == {"snapshot-id": first["snapshot-id"], "type": "branch"} | retention
    )
    assert metadata["refs"]["tag"] == {"snapshot-id": second["snapshot-id"], "type": "tag"}

    passing = snapshot(3, second)
    last = snapshot(4, passing)
    table.commit(*add_to("main", passing), *add_to("main", last))
    metadata = table.commit(set_ref("main", first))
    assert logged(metadata) == [s["snapshot-id"] for s in (first, second, last, first)]
    assert metadata["snapshots"] == [first, second, passing, last]

    metadata = table.commit(update("remove-snapshot-ref", ref_name="main"))
    assert (metadata["current-snapshot-id"], list(metadata["refs"])) == (-1, ["b", "tag"])


def test_removing_a_snapshot_takes_what_names_it(table):
    first, second, third = table.append(), table.append(), table.append()
    for described in (second, third):
        of_columns, of_partitions = statistics_of(described)
        table.commit(
            update("set-statistics", statistics=of_columns),
            update("set-partition-statistics", partition_statistics=of_partitions),
            set_ref(f"tag{described['sequence-number']}", described, "tag"),
        )
    metadata = table.commit(update("remove-snapshots", snapshot_ids=[second["snapshot-id"]]))
    assert metadata["snapshots"] == [first, third]
    assert list(metadata["refs"]) == ["main", "tag3"]
    assert logged(metadata) == [third["snapshot-id"]]
    assert metadata["statistics"] == [of_columns]
    assert metadata["partition-statistics"] == [of_partitions]


def test_statistics(table):
    head = table.append()
    for kind, file in zip(("statistics", "partition-statistics"), statistics_of(head), strict=True):
        newer = file | {"statistics-path": "file:///newer"}
        table.commit(update(f"set-{kind}", **{kind: file}))
        assert table.commit(update(f"set-{kind}", **{kind: newer}))[kind] == [newer]
        assert table.commit(update(f"remove-{kind}", snapshot_id=head["snapshot-id"]))[kind] == []


def test_encryption_keys(new_table):
    table = new_table(3)
    keys = [{"key-id": name, "encrypted-key-metadata": "AAEC"} for name in ("a", "b", "a")]
    added = table.commit(*(update("add-encryption-key", encryption_key=key) for key in keys))
    assert added["encryption-keys"] == keys[:2]
    assert table.commit(update("remove-encryption-key", key_id="a"))["encryption-keys"] == [keys[1]]


def test_properties(table):
    metadata = table.commit(
        update("set-properties", updates={"a": "1", "b": '"\\\né'}),
        update("remove-properties", removals=["a", "write.parquet.compression-codec"]),
    )
    assert metadata["properties"] == NO_REBASE | {"b": '"\\\né'}


def test_logs_never_step_back_whatever_the_writers_clocks(table):
    now = int(time.time() * 1000)
    parent = None
    for number, timestamp in enumerate([now, now - 3_600_000, now + 3_600_000, now], 1):
        parent = snapshot(number, parent, timestamp_ms=timestamp)
        metadata = table.commit(*add_to("main", parent))
    for log in ("snapshot-log", "metadata-log"):
        times = [entry["timestamp-ms"] for entry in metadata[log]] + [metadata["last-updated-ms"]]
        assert times == sorted(times)
    assert metadata["last-updated-ms"] < now + 3_000_000


def test_null_members_are_left_out(table):
    sent = snapshot(1, parent_snapshot_id=None, schema_id=None)
    stored = table.commit(*add_to("main", sent))["snapshots"]
    assert stored == [{key: value for key, value in sent.items() if value is not None}]


def test_a_replace_may_reuse_a_sequence_number(table):
    first, second, third = table.append(), table.append(), table.append()
    replacement = snapshot(2)
    clear = update("remove-snapshot-ref", ref_name="main")
    metadata = table.commit(clear, *add_to("main", replacement))
    assert metadata["snapshots"] == [first, second, third, replacement]
    assert metadata["current-snapshot-id"] == replacement["snapshot-id"]
    assert metadata["last-sequence-number"] == 3


def test_a_replace_is_a_full_reset_for_the_index(new_table):
    table = new_table()
    rows = f"/frazil{table.path}/rows"
    for key in (1, 2):
        ok(table.http.post(rows, json=[{"id": key, "v": "old"}]))
    assert ok(table.http.get(rows + "/2"))["v"] == "old"
    replace = snapshot(2, manifest_list=table.metadata["snapshots"][0]["manifest-list"])
    table.commit(update("remove-snapshot-ref", ref_name="main"), *add_to("main", replace))
    assert [table.http.get(f"{rows}/{key}").status_code for key in (1, 2)] == [200, 404]
    assert ok(table.http.post(rows, json=[{"id": 2, "v": "new"}]))["inserted"] == 1


def test_a_stale_sequence_number_on_another_branch_is_a_conflict(table):
    base = table.append()
    table.commit(*add_to("a", snapshot(2, base)), requires=[assert_ref("a", None)])
    reply = table.try_commit(*add_to("b", snapshot(2, base)), requires=[assert_ref("b", None)])
    refused(reply, 409, "sequence number 2 older than last", "CommitFailedException")


def test_from_version_1_to_3(new_table):
    table = new_table(1)
    gap = update("add-spec", spec={"fields": [BY_V | {"field-id": 1001}]})
    refused(table.try_commit(gap), 400, "sequential IDs")
    old = snapshot(1)
    assert "sequence-number" not in table.commit(*add_to("main", old))["snapshots"][0]
    metadata = table.commit(update("upgrade-format-version", format_version=3))
    assert (metadata["last-sequence-number"], metadata["next-row-id"]) == (0, 0)

    refused(table.try_commit(*add_to("main", snapshot(1, old))), 400, "first-row-id is null")
    head = snapshot(1, old, first_row_id=5, added_rows=10)
    assert table.commit(*add_to("b", head))["next-row-id"] == 15
    stale = snapshot(2, old, first_row_id=14, added_rows=1)
    refused(table.try_commit(*add_to("main", stale)), 409, "behind table next-row-id: 14 < 15")


@pytest.mark.parametrize(
    "column",
    [
        field(3, "c", "variant"),
        field(3, "c", "unknown"),
        field(3, "c", "geometry(srid:4326)"),
        field(3, "c", "geography(srid:4269, karney)"),
        field(3, "c", "timestamptz_ns", write_default="2024-02-29T01:02:03.123456789+00:00"),
        field(3, "c", struct(field(4, "at", "timestamp_ns"))),
        field(3, "c", "decimal(5, 2)", initial_default="1.50", write_default="2.00"),
    ],
)
def test_what_needs_version_3(new_table, column):
    table = new_table()
    add = update("add-schema", schema=struct(*SCHEMA["fields"], column))
    refused(table.try_commit(add), 400, "is not supported until v3")
    metadata = table.commit(update("upgrade-format-version", format_version=3), add)
    assert metadata["schemas"][1]["fields"][2] == column


def test_what_version_3_still_refuses(new_table):
    table = new_table(3)
    for words, column in [
        ("required field with unknown type", field(3, "c", "unknown", True)),
        ("must default to null", field(3, "c", "variant", initial_default="x")),
        ("must default to null", field(3, "c", "geometry", write_default="POINT (1 2)")),
        ("initial-default of c", field(3, "c", "timestamp_ns", initial_default="soon")),
    ]:
        add = update("add-schema", schema=struct(*SCHEMA["fields"], column))
        refused(table.try_commit(add), 400, words)
    for kind in ("variant", "geometry", "geography"):
        schema = struct(field(1, "id", "long"), field(2, "v", kind))
        reply = RawTable(table.http, table.namespace, kind).try_create(
            schema=schema, partition_spec={"fields": [BY_V]}, properties={"format-version": "3"}
        )
        refused(reply, 400, kind)
    reply = table.try_commit(update("upgrade-format-version", format_version=4))
    refused(reply, 400, "unsupported format version: v4 (supported: v3)")


def test_every_branch_advances_the_row_ids(new_table):
    table = new_table(3)
    assert table.metadata["next-row-id"] == 0
    first = snapshot(1, first_row_id=0, added_rows=3)
    second = snapshot(2, first, first_row_id=3, added_rows=4)
    metadata = table.commit(*add_to("main", first), *add_to("side", second))
    assert (metadata["next-row-id"], metadata["snapshots"]) == (7, [first, second])
    removal = update("remove-snapshots", snapshot_ids=[second["snapshot-id"]])
    assert table.commit(removal)["next-row-id"] == 7  # Ids are never given twice.
    for bad in ({"first_row_id": 7}, {"first_row_id": 7, "added_rows": -1}):
        refused(table.try_commit(*add_to("main", snapshot(3, first, **bad))), 400, "added-rows")


def test_metadata_file_properties(server, namespace, new_table):
    table = new_table(**{"write.metadata.previous-versions-max": "2"})
    files = []
    for _ in range(4):
        files.append(table.load()["metadata-location"])
        table.append()
    assert [entry["metadata-file"] for entry in table.metadata["metadata-log"]] == files[-2:]

    folder = server.warehouse / namespace
    settings = {"write.metadata.path": f"{folder}/", "write.metadata.compression-codec": "gzip"}
    metadata = table.commit(update("set-properties", updates=settings))
    file = local_path(table.load()["metadata-location"])
    assert file.match(f"{folder}/00005-*.gz.metadata.json")
    assert json.loads(gzip.decompress(file.read_bytes())) == metadata


def add_schema(*fields, key=()):
    return update("add-schema", schema=struct(*fields, key=key))


def add_spec(*fields):
    return update("add-spec", spec={"fields": fields})


def test_impossible_updates_change_nothing(table):
    head = table.append()
    before = table.load()
    for bad, words in [
        (update("frobnicate"), "Unrecognized update action for a table: frobnicate"),
        (update("add-view-version"), "Unrecognized update action"),
        ({"no": "action"}, "action"),
        (7, "action"),
        (update("upgrade-format-version", format_version=1), "Cannot downgrade v2 table to v1"),
        (update("upgrade-format-version", format_version=4), "unsupported format version: v4"),
        (update("assign-uuid", uuid="x"), "not a UUID"),
        (update("set-location", location=""), "cannot be empty"),
        (update("set-properties", updates={"k": 1}), "must be a string"),
        (update("set-properties", updates={"frazil.nonsense": "1"}), "frazil.nonsense"),
        (update("remove-properties", removals=[1]), "only strings"),
        (update("set-current-schema", schema_id=-1), "no schema has been added"),
        (update("set-current-schema", schema_id=5), "unknown schema: 5"),
        (update("remove-schemas", schema_ids=[0]), "Cannot remove the current schema"),
        (add_schema(field(1, "a", "int"), field(1, "b", "int")), "multiple fields with id 1"),
        (add_schema(field(1, "a", "int"), field(2, "a", "int")), "multiple fields for name a"),
        (add_schema(field(1, "a", "integer")), "integer"),
        (add_schema(field(2**31 - 1, "a", "int")), "reserved"),
        (add_schema(field(1, "a", "int"), key=(1,)), "not a required field"),
        (add_schema(field(1, "a", "float", True), key=(1,)), "float or double"),
        (add_schema(field(1, "a", "int", True), key=(2,)), "field does not exist"),
        (add_schema(field(1, "a", struct(field(2, "b", "int", True))), key=(2,)), "nested"),
        (add_schema(field(1, "a", "int", write_default="one")), "write-default of a"),
        (update("set-default-spec", spec_id=-1), "no spec has been added"),
        (update("set-default-spec", spec_id=5), "unknown spec: 5"),
        (update("remove-partition-specs", spec_ids=[0]), "Cannot remove the default"),
        (add_spec(BY_SHARD | {"source-id": 9}), "Cannot find source column"),
        (add_spec(BY_SHARD | {"transform": "day"}), "Invalid source type long"),
        (add_spec(BY_SHARD | {"name": "v"}), "exists in schema"),
        (add_spec(BY_V, BY_V), "more than once"),
        (update("set-default-sort-order", sort_order_id=-1), "no sort order has been added"),
        (update("set-default-sort-order", sort_order_id=5), "unknown order: 5"),
        (update("add-sort-order", sort_order={"fields": [V_DESC | {"direction": "up"}]}), "asc"),
        (update("add-snapshot", snapshot=head | {"manifest-list": "x"}), "already exists"),
        (update("add-snapshot", snapshot=snapshot(2, manifest_list=None)), "manifest-list"),
        (update("add-snapshot", snapshot=snapshot(2, summary={"n": 1})), "must be a string"),
        (update("add-snapshot", snapshot=snapshot(2, snapshot_id=1.5)), "snapshot-id"),
        (update("add-snapshot", snapshot=snapshot(2, added_rows=-1)), "cannot be negative"),
        (set_ref("main", snapshot(2)), "Cannot set main to unknown snapshot"),
        (set_ref("main", head, "tag"), "it must be a branch"),
        (set_ref("tag", head, "tag", min_snapshots_to_keep=1), "Tags do not support"),
        (set_ref("b", head, max_ref_age_ms=0), "max-ref-age-ms"),
        (update("remove-snapshots", snapshot_ids=["1"]), "only integers"),
        (update("set-statistics", statistics={"snapshot-id": 1}), "statistics-path"),
        (update("add-encryption-key", encryption_key={"key-id": "k"}), "encrypted-key-metadata"),
    ]:
        refused(table.try_commit(MARK, bad), 400, words, "BadRequestException")
    assert table.load() == before


def test_what_can_never_work_is_not_called_a_conflict(table):
    unmet = assert_ref("main", 1)
    refused(table.try_commit(requires=[unmet, {"type": "assert-nothing"}]), 400, "assert-nothing")
    refused(table.try_commit(update("frobnicate"), requires=[unmet]), 400, "frobnicate")
