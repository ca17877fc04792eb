"""Creating, staging and registering tables, and where they may live."""

import gzip
import json
import uuid

import pytest
from pyiceberg.table.metadata import TableMetadataUtil

from tests.support.rest import (
    SCHEMA,
    RawTable,
    field,
    local_path,
    ok,
    refused,
    snapshot,
    struct,
    update,
)

ASSERT_CREATE = [{"type": "assert-create"}]


@pytest.fixture
def table(server, namespace):
    return RawTable(server.http, namespace)


@pytest.fixture
def folder(server, namespace):
    """A folder of this test's own in the warehouse."""
    return server.warehouse / namespace


def updates_that_create(staged):
    return [
        update("assign-uuid", uuid=staged["table-uuid"]),
        update("upgrade-format-version", format_version=staged["format-version"]),
        update("add-schema", schema=staged["schemas"][0]),
        update("set-current-schema", schema_id=-1),
        update("add-spec", spec=staged["partition-specs"][0]),
        update("set-default-spec", spec_id=-1),
        update("add-sort-order", sort_order=staged["sort-orders"][0]),
        update("set-default-sort-order", sort_order_id=-1),
        update("set-location", location=staged["location"]),
    ]


def foreign_metadata(location, **more):
    """Version 1 metadata as the first Iceberg releases wrote it."""
    old_snapshot = {"snapshot-id": 5, "timestamp-ms": 1000, "manifests": ["file:///nowhere.avro"]}
    return {
        "format-version": 1,
        "location": str(location),
        "last-updated-ms": 1000,
        "last-column-id": 2,
        "schema": SCHEMA,
        "partition-spec": [{"name": "v", "transform": "identity", "source-id": 2}],
        "current-snapshot-id": 5,
        "snapshots": [old_snapshot],
    } | more


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
    return path


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_new_table(server, table, version):
    reply = ok(table.try_create(properties={"format-version": str(version), "k": "v"}))
    metadata = reply["metadata"]
    assert metadata["location"] == f"file://{server.warehouse}/{metadata['table-uuid']}"
    assert reply["metadata-location"].startswith(metadata["location"] + "/metadata/00000-")
    assert metadata["properties"] == {"k": "v", "write.parquet.compression-codec": "zstd"}
    assert metadata.get("current-snapshot-id", "absent") == ("absent" if version == 3 else -1)
    assert ("schema" in metadata) == (version == 1)
    assert ("next-row-id" in metadata) == (version == 3)
    stored = local_path(reply["metadata-location"]).read_text()
    assert TableMetadataUtil.parse_raw(stored).format_version == version


@pytest.mark.parametrize("version", ["0", "4", "two"])
def test_other_format_versions_are_refused(table, version):
    reply = table.try_create(properties={"format-version": version})
    refused(reply, 400, "Unsupported format version")


def test_fresh_ids_keep_naming_the_same_columns(table):
    sort = {"source-id": 7, "transform": "identity", "direction": "asc", "null-order": "nulls-last"}
    part = {"source-id": 7, "field-id": 1234, "name": "b", "transform": "identity"}
    metadata = table.create(
        schema=struct(field(0, "a", "long", True), field(7, "b", "string"), key=(0,)),
        partition_spec={"spec-id": 9, "fields": [part]},
        write_order={"order-id": 9, "fields": [sort]},
    ).metadata
    fresh = struct(field(1, "a", "long", True), field(2, "b", "string"), key=(1,))
    assert metadata["schemas"] == [fresh | {"schema-id": 0}]
    fresh_part = part | {"source-id": 2, "field-id": 1000}
    assert metadata["partition-specs"] == [{"spec-id": 0, "fields": [fresh_part]}]
    assert metadata["sort-orders"] == [{"order-id": 1, "fields": [sort | {"source-id": 2}]}]

    fresh["fields"].append(field(20, "c", "int"))
    metadata = table.commit(update("add-schema", schema=fresh))
    assert metadata["schemas"][1]["fields"][2]["id"] == metadata["last-column-id"] == 20


def test_nested_fields_are_numbered_level_by_level(table):
    def nested(point, tags, last, x, key, value, element, y):
        items = {"type": "list", "element-id": element, "element-required": True}
        items["element"] = struct(field(y, "y", "int"))
        entries = {"type": "map", "key-id": key, "key": "string", "value-id": value}
        entries |= {"value": items, "value-required": False}
        default = {"keys": ["k"], "values": [[{str(y): 3}]]}
        return struct(
            field(point, "point", struct(field(x, "x", "int", doc="across"))),
            field(tags, "tags", entries, write_default=default),
            field(last, "last", "int"),
        )

    metadata = table.create(schema=nested(80, 70, 60, 50, 40, 30, 20, 10)).metadata
    assert metadata["schemas"] == [nested(1, 2, 3, 4, 5, 6, 7, 8) | {"schema-id": 0}]


def test_staging_writes_no_file_and_keeps_the_version(server, table):
    staged = ok(table.try_create(stage_create=True, properties={"format-version": "1"}))
    assert "metadata-location" not in staged
    folder = local_path(staged["metadata"]["location"])
    assert list(folder.rglob("*")) == [folder / "metadata"]  # DuckDB does not make it.
    assert server.http.get(table.path).status_code == 404
    rival = ok(table.try_create(stage_create=True))

    metadata = table.commit(*updates_that_create(staged["metadata"]), requires=ASSERT_CREATE)
    assert metadata["format-version"] == 1
    for key in ("table-uuid", "location", "schemas"):
        assert metadata[key] == staged["metadata"][key]
    reply = table.try_commit(*updates_that_create(rival["metadata"]), requires=ASSERT_CREATE)
    refused(reply, 409, "Requirement failed: table already exists", "CommitFailedException")


def test_a_commit_that_creates_keeps_its_ids(table, folder):
    schema = update("add-schema", schema=struct(field(7, "a", "int")))
    location = update("set-location", location=str(folder))
    refused(table.try_commit(location, requires=ASSERT_CREATE), 400, "add-schema")
    refused(table.try_commit(schema, requires=ASSERT_CREATE), 400, "set-location")
    metadata = table.commit(schema, location, requires=ASSERT_CREATE)
    assert metadata["schemas"][0]["fields"][0]["id"] == metadata["last-column-id"] == 7


@pytest.mark.parametrize(
    ("name", "successor"),
    [("00001-x.gz.metadata.json", "00002-"), ("v1.metadata.json.gz", "00002-"), ("m", "00000-")],
)
def test_register_reads_gzip_by_content(table, folder, name, successor):
    packed = gzip.compress(json.dumps(foreign_metadata(folder)).encode())
    refused(table.register(write(folder / f"cut-{name}", packed[:-20])), 400, f"cut-{name}")
    assert not table.exists()

    file = write(folder / name, packed)
    assert ok(table.register(file))["metadata-location"] == str(file)
    metadata = table.commit(update("set-properties", updates={"k": "v"}))
    assert metadata["metadata-log"] == [{"timestamp-ms": 1000, "metadata-file": str(file)}]
    assert table.load()["metadata-location"].startswith(f"{folder}/metadata/{successor}")


def test_old_metadata_is_completed_and_unknown_fields_survive(start_server):
    server = start_server()
    table = RawTable(server.http, server.new_namespace())
    old = foreign_metadata(server.warehouse / "old", future={"big": 2**63 - 1, "none": None})
    old["snapshots"][0]["future"] = [1]
    first = ok(table.register(write(server.warehouse / "old/m.json", old)))["metadata"]
    assert first["refs"] == {"main": {"snapshot-id": 5, "type": "branch"}}
    assert first["partition-specs"][0]["fields"][0]["field-id"] == 1000
    server.restart()
    assert table.metadata == first  # With the same UUID, though the file has none.

    metadata = table.commit(update("upgrade-format-version", format_version=2))
    assert (metadata["future"], metadata["snapshots"]) == (old["future"], old["snapshots"])
    assert "schema" not in metadata


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format-version": 4}, "unsupported version 4"),
        ({"format-version": 2}, "last-sequence-number"),
        ({"current-snapshot-id": 6}, "missing snapshot 6"),
        ({"table-uuid": "x"}, "not a UUID"),
        ({"snapshots": [snapshot(3)]}, "above last-sequence-number"),
    ],
)
def test_register_refuses_bad_metadata(table, folder, change, words):
    refused(table.register(write(folder / "m.json", foreign_metadata(folder) | change)), 400, words)
    refused(table.register(folder / "none.json"), 400, "none.json")
    assert not table.exists()


def test_a_live_uuid_cannot_be_registered_again(server, namespace, table, folder):
    loaded = table.create().load()
    twin = RawTable(server.http, namespace, "twin")
    moved = write(folder / "m.json", loaded["metadata"] | {"location": str(folder)})
    refused(twin.register(moved), 409, f"UUID {loaded['metadata']['table-uuid']}")
    refused(table.register(loaded["metadata-location"]), 409, "Table already exists")
    table.drop()
    assert ok(twin.register(loaded["metadata-location"])) == loaded


def test_register_with_overwrite(server, namespace, table, folder, tmp_path):
    first = table.create().load()
    table.append()
    assert ok(table.register(first["metadata-location"], overwrite=True)) == first
    assert table.load() == first

    stray = write(folder / "stray.json", foreign_metadata(tmp_path))
    refused(table.register(stray, overwrite=True), 403, str(tmp_path))
    assert table.load() == first  # The drop was undone with the create.

    other = foreign_metadata(folder, **{"table-uuid": str(uuid.uuid4())})
    ok(table.register(write(folder / "m.json", other), overwrite=True))
    assert table.metadata["table-uuid"] == other["table-uuid"]
    ok(RawTable(server.http, namespace, "old").register(first["metadata-location"]))


def test_locations_may_not_nest(server, namespace, folder):
    first = RawTable(server.http, namespace, "t").create(location=f"{folder}/t/")
    RawTable(server.http, namespace, "t2").create(location=f"{folder}/t2")
    third = RawTable(server.http, namespace, "t3")
    for location in (f"{folder}/t/sub", f"file:{folder}//./t", f"file://{folder}"):
        refused(third.try_create(location=location), 400, f"of table {namespace}.t")
        refused(third.try_create(location=location, stage_create=True), 400, "overlaps")
    assert not (folder / "t/sub").exists()

    first.commit(update("set-location", location=f"{folder}/moved"))
    third.create(location=f"{folder}/t3")
    for location in (f"{folder}/t", f"{folder}/moved/sub"):  # Its old files are still in t.
        refused(third.try_commit(update("set-location", location=location)), 400, "overlaps")
    first.commit(update("set-location", location=f"{folder}/t/own"))
    first.drop()
    third.commit(update("set-location", location=f"{folder}/t"))


def test_write_paths_may_be_shared_but_lie_in_no_other_table(server, namespace, folder):
    shared = {"write.data.path": f"{folder}/shared/data"}
    first = RawTable(server.http, namespace, "a").create(properties=shared)
    second = RawTable(server.http, namespace, "b").create(properties=shared)
    refused(RawTable(server.http, namespace).try_create(location=f"{folder}/shared"), 400, "overl")
    intruding = {"write.data.path": first.metadata["location"] + "/data"}
    refused(second.try_commit(update("set-properties", updates=intruding)), 400, "overlaps")


def test_locations_stay_below_the_roots(start_server, tmp_path):
    extra, outside = tmp_path / "extra", tmp_path / "outside"
    outside.mkdir()
    roots = ["--allow-location", str(extra), "--allow-location", str(extra / "a/inner")]
    server = start_server(*roots, data_dir=extra / "data")
    table = RawTable(server.http, server.new_namespace())
    (extra / "link").symlink_to(outside)
    for location in (outside, f"{extra}/../outside", extra / "link/t", "relative", "s3://b/t"):
        refused(table.try_create(location=str(location)), 403, "")
    refused(table.register(write(outside / "m.json", foreign_metadata(extra / "t"))), 403, "m.json")
    for location in (server.warehouse, extra, extra / "a", extra / "data"):
        refused(table.try_create(location=str(location)), 400, "a folder of its own")
    refused(table.try_create(location=str(extra / "data/cache/t")), 400, "the server's own")
    assert [path.name for path in outside.iterdir()] == ["m.json"]
    table.create(location=str(extra / "t"))


@pytest.mark.parametrize(("contents", "code"), [(None, 404), (b'{"format-ver', 422)])
def test_a_table_with_unreadable_metadata_can_be_dropped(start_server, contents, code):
    server = start_server()
    table = RawTable(server.http, server.new_namespace()).create()
    file = local_path(table.load()["metadata-location"])
    server.stop()
    if contents:
        file.write_bytes(contents)
    else:
        file.unlink()
    server.start()
    refused(server.http.get(table.path), code, file.name)
    table.drop()
    assert not table.exists()
