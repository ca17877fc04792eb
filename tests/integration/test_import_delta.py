"""Delta tables that delta-rs wrote become tables, equal to what it reads."""

import datetime as dt
import json
import uuid
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from tests.support.delta_logs import VECTORS, actions, commit, log_file, vector
from tests.support.imports import imported, importing_server  # noqa: F401
from tests.support.tables import eventually

# ruff: noqa: F811 (the fixture is imported)


def append(subject, mode="append", options=None, **columns):
    write_deltalake(subject.folder, pa.table(columns), mode=mode, **options or {})


def as_delta_reads(subject, version=None):
    query = QueryBuilder().register("t", DeltaTable(subject.folder, version=version))
    return pa.table(query.execute("select * from t").read_all())


def assert_equal(subject, versions):
    assert list(subject.history()) == list(versions)
    subject.assert_holds(as_delta_reads(subject))
    for version in versions[:-1]:
        subject.assert_holds(as_delta_reads(subject, version), version)


def with_fields(metadata, change):
    schema = json.loads(metadata["schemaString"])
    change(schema["fields"])
    return {"metaData": metadata | {"schemaString": json.dumps(schema)}}


def test_each_version_becomes_a_snapshot(imported):
    by = {"partition_by": ["p"]}
    append(imported, options=by, id=[1, 2, 3], p=["a b", "50%/é", None])
    append(imported, id=[4, 5], p=["a b", "a b"])
    append(imported, options={"schema_mode": "merge"}, id=[6], p=["c"], v=[1.5])
    table = DeltaTable(imported.folder)
    table.delete("id = 2")
    table.update({"v": "9.0"}, predicate="id = 4")
    table.optimize.compact()
    before = imported.source_files()
    assert imported.take("delta", key=["id"])["source-version"] == "5"
    assert_equal(imported, range(6))
    operations = [snapshot["summary"]["operation"] for snapshot in imported.history().values()]
    assert operations == ["append"] * 3 + ["delete", "overwrite", "replace"]
    assert imported.get(4) == {"id": 4, "p": "a b", "v": 9.0}
    assert imported.source_files() == before

    assert imported.take("delta")["added-snapshots"] == 0
    table.restore(2)
    append(imported, options={"schema_mode": "merge"}, id=[7], p=["c"], w=[[1, 2]])
    assert imported.take("delta")["added-snapshots"] == 2
    assert_equal(imported, range(8))
    assert [row["v"] for row in imported.lookup([{"id": 2}, {"id": 4}])] == [None, None]


def test_types_as_columns_and_as_partitions(imported):
    flat = {
        "flag": [True, None],
        "tiny": pa.array([-3, None], pa.int8()),
        "big": [2**40, None],
        "price": pa.array([Decimal("12.50"), None], pa.decimal128(9, 2)),
        "day": [dt.date(1969, 12, 31), None],
        "at": [dt.datetime(2024, 1, 1, 1, 2, 3, 4, dt.UTC), None],
        "local": [dt.datetime(2024, 1, 1), None],
    }
    nested = {
        "octets": [b"\0\xff", None],
        "real": pa.array([1.5, None], pa.float32()),
        "point": [{"x": 1, "tags": [{"k": "a"}]}, None],
    }
    parts = {f"by_{name}": values for name, values in flat.items()}
    append(imported, options={"partition_by": list(parts)}, id=[1, 2], **flat, **nested, **parts)
    imported.take("delta")
    assert_equal(imported, [0])


def test_maps(imported):
    """DuckDB finds a map by name only if its entries are `key_value`, which these are not."""
    append(imported, id=[1, 2], m=pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())))
    imported.take("delta")
    imported.assert_holds(as_delta_reads(imported), 0)


def test_following_on_a_schedule(imported):
    eager = {"frazil.compact.min-files": "2", "frazil.compact.quiet-ms": "0"}
    append(imported, id=[0])
    imported.take("delta", key=["id"], properties=eager)
    append(imported, id=[1])
    assert imported.run("import", dry_run="true")["result"] == {"added-snapshots": 1}
    assert imported.get(1) is None
    assert imported.run("import")["result"] == {"added-snapshots": 1}
    imported.set_properties({"frazil.services.enabled": "true", "frazil.import.interval-ms": "100"})
    for number in range(2, 5):
        append(imported, id=[number])
        eventually(partial(imported.get, number))
    assert_equal(imported, range(5))
    assert "the table follows its source" in str(imported.status()["services"])

    imported.commit({"action": "remove-properties", "removals": ["frazil.import.interval-ms"]})
    imported.write([{"id": 9}])
    append(imported, id=[5])
    assert "written to since" in imported.run("import", "failed")["error"]
    assert imported.lookup([{"id": 9}, {"id": 5}]) == [{"id": 9}, None]


def test_checkpoints_and_gaps(imported):
    for number in range(5):
        append(imported, options={"partition_by": ["p"]}, id=[number], p=[str(number % 2)])
        if number == 0:
            imported.take("delta", name="early")
        if number == 2:
            DeltaTable(imported.folder).create_checkpoint()
    third = log_file(imported, 3).read_bytes()
    log_file(imported, 3).unlink()
    imported.assert_refused("delta", "version 3 is missing")
    log_file(imported, 3).write_bytes(third[:-20])
    imported.assert_refused("delta", "00003.json, line")
    log_file(imported, 3).write_bytes(third)
    log_file(imported, 0).unlink(), log_file(imported, 1).unlink()
    imported.take("delta")
    assert_equal(imported, [2, 3, 4])

    assert imported.take("delta", name="early")["added-snapshots"] == 3
    early = imported.server.catalog().load_table((imported.identifier[0], "early"))
    assert sorted(early.scan().to_arrow()["id"].to_pylist()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("form", ["parts", "sidecar"])
def test_other_forms_of_checkpoint(imported, form):
    append(imported, id=[1]), append(imported, id=[2])
    DeltaTable(imported.folder).create_checkpoint()
    classic = log_file(imported, 1, "checkpoint.parquet")
    rows, definition = pq.read_table(classic), log_file(imported, 0).read_text().splitlines()
    for file in classic.parent.iterdir():
        file.unlink()
    if form == "parts":
        pq.write_table(rows[:2], log_file(imported, 1, f"checkpoint.{1:010}.{2:010}.parquet"))
        imported.assert_refused("delta", "is no Delta table")
        pq.write_table(rows[2:], log_file(imported, 1, f"checkpoint.{2:010}.{2:010}.parquet"))
    else:
        side = classic.parent / "_sidecars/s.parquet"
        side.parent.mkdir()
        pq.write_table(rows.filter(pc.is_valid(rows["add"])).select(["add", "remove"]), side)
        lines = [line for line in definition if "add" not in json.loads(line)]
        lines += [json.dumps({"sidecar": {"path": side.name, "sizeInBytes": side.stat().st_size}})]
        log_file(imported, 1, f"checkpoint.{uuid.uuid4()}.json").write_text("\n".join(lines))
    imported.take("delta")
    imported.assert_holds(pa.table({"id": [1, 2]}))


@pytest.mark.parametrize("format_version", ["2", "3"])
def test_deletion_vectors(imported, format_version):
    append(imported, id=list(range(10)))
    (add,) = actions(imported, 0, "add")
    commit(imported, 1, {"protocol": VECTORS})
    last = add
    for version, (kind, rows) in enumerate([("u", [0]), ("i", [0, 3, 9]), ("p", [3])], 2):
        new = add | {"deletionVector": vector(imported, kind, rows)}
        commit(imported, version, *[{"add": new}, {"remove": last}][:: (-1) ** version])
        last = new
        if version != 3:
            imported.take("delta", key=["id"], properties={"format-version": format_version})
            assert [row is None for row in imported.lookup([{"id": 0}, {"id": 3}])] == [
                0 in rows,
                3 in rows,
            ]
    assert as_delta_reads(imported).num_rows == 9
    assert_equal(imported, range(5))
    beyond = add | {"deletionVector": vector(imported, "u", [10])}
    commit(imported, 5, {"remove": last}, {"add": beyond})
    imported.assert_refused("delta", "does not have 1 of its rows")


def test_column_mapping_through_a_rename_and_a_drop(imported):
    append(imported, options={"partition_by": ["p"]}, id=[1], s=[{"a": 1}], v=["old"], p=[5])
    imported.take("delta")
    (metadata,) = actions(imported, 0, "metaData")
    metadata["configuration"] = {"delta.columnMapping.mode": "name"}

    def mapped(fields):
        for number, field in enumerate([*fields[:2], *fields[1]["type"]["fields"], *fields[2:]], 1):
            field["metadata"] = {"delta.columnMapping.id": number}
            field["metadata"] |= {"delta.columnMapping.physicalName": field["name"]}

    def changed(fields):
        mapped(fields)
        fields[1]["type"]["fields"][0]["name"], fields[3]["name"] = "b", "q"
        fields[2]["metadata"] = {"delta.columnMapping.id": 6}  # Dropped, and added again.
        fields[2]["metadata"] |= {"delta.columnMapping.physicalName": "col-6"}

    protocol = {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}
    commit(imported, 1, protocol, with_fields(metadata, mapped))
    ids = {"id": (pa.int64(), "1"), "col-6": (pa.string(), "6")}
    schema = pa.schema(
        pa.field(n, t, metadata={"PARQUET:field_id": i}) for n, (t, i) in ids.items()
    )
    pq.write_table(pa.table([[2], ["new"]], schema=schema), file := imported.folder / "f.parquet")
    add = {"path": file.name, "size": file.stat().st_size, "partitionValues": {"p": "6"}}
    add |= {"modificationTime": 0, "dataChange": True}
    commit(imported, 2, with_fields(metadata | {"partitionColumns": ["q"]}, changed), {"add": add})
    imported.take("delta")
    assert {row["id"]: row["v"] for row in imported.rows()} == {1: None, 2: "new"}
    assert_equal(imported, range(3))

    def with_the_old_name(fields):
        changed(fields)
        notes = {"delta.columnMapping.id": 7, "delta.columnMapping.physicalName": "col-7"}
        fields.append({"name": "p", "type": "long", "nullable": True, "metadata": notes})

    commit(imported, 3, with_fields(metadata | {"partitionColumns": ["q"]}, with_the_old_name))
    imported.take("delta")
    assert_equal(imported, range(4))


def test_a_file_that_outlives_its_partitioning_and_a_vacuum(imported):
    append(imported, id=[1], p=[1]), append(imported, id=[2], p=[2])
    (metadata,), (gone,) = actions(imported, 0, "metaData"), actions(imported, 0, "add")
    commit(imported, 2, {"remove": gone}, {"metaData": metadata | {"partitionColumns": ["p"]}})
    (imported.folder / gone["path"]).unlink()
    imported.assert_refused("delta", "column p has other values than its partition")


def test_history_starts_after_what_cannot_be_had(imported):
    anew = {"schema_mode": "overwrite"}
    append(imported, id=[1], v=[1])
    imported.take("delta", name="early")
    append(imported, "overwrite", anew, id=[2], v=["text"])
    append(imported, "overwrite", anew | {"partition_by": ["v"]}, id=[3], v=["a"])
    imported.assert_refused("delta", "column v has changed its type", name="early")
    imported.take("delta")
    assert_equal(imported, [1, 2])
    append(imported, "overwrite", id=[4], v=["b"]), append(imported, "overwrite", id=[5], v=["c"])
    DeltaTable(imported.folder).vacuum(0, dry_run=False, enforce_retention_duration=False)
    imported.take("delta")
    assert 3 not in imported.history()
    imported.assert_holds(as_delta_reads(imported))


def test_at_most_a_hundred_versions(imported):
    append(imported, id=[1])
    for version in range(1, 130):
        commit(imported, version, {"commitInfo": {}})
    imported.take("delta")
    assert list(imported.history()) == list(range(30, 130))
    imported.assert_holds(pa.table({"id": [1]}), 30)


def test_what_cannot_be_honoured_is_refused_by_name(imported):
    append(imported, id=[1], v=[2])
    (metadata,), (add,) = actions(imported, 0, "metaData"), actions(imported, 0, "add")
    widened = {"delta.typeChanges": [{"fromType": "integer", "toType": "double"}]}
    for line, words, code in [
        ({"protocol": VECTORS | {"readerFeatures": ["catalogManaged"]}}, '"catalogManaged"', 400),
        ({"protocol": {"minReaderVersion": 4}}, "reader version 4", 400),
        (
            with_fields(metadata, lambda f: f[1].update(type="variant")),
            'v: the type "variant"',
            400,
        ),
        (with_fields(metadata, lambda f: f[1].update(metadata=widened)), "int to double", 400),
        (with_fields(metadata, lambda f: f[1].update(type="date")), "column v", 400),
        (with_fields(metadata, lambda f: f[1].update(name="V")), "column v in another case", 400),
        ({"add": add | {"path": "gone.parquet"}}, "gone.parquet", 400),
        ({"add": add | {"path": "%zz"}}, "is not a URI", 400),
        ({"add": add | {"path": f"{imported.folder}2/f.parquet"}}, "outside", 403),
        ({"add": add | {"path": "../f.parquet"}}, "f.parquet", 403),
        ([], "not a JSON object", 400),
    ]:
        commit(imported, 1, line)
        imported.assert_refused("delta", words, code)


@pytest.mark.parametrize("is_following", [False, True])
def test_a_required_column_must_have_values_in_every_file(imported, is_following):
    append(imported, id=[1, 2], v=["a", None], s=[{"a": 1}, {"a": None}])
    (protocol,), (metadata,), (add,) = (
        actions(imported, 0, kind) for kind in ("protocol", "metaData", "add")
    )
    file = imported.folder / add["path"]
    pq.write_table(pq.read_table(file), file)  # Whose counts of a member's nulls are trusted.
    add["size"] = file.stat().st_size
    commit(imported, 0, {"protocol": protocol}, {"metaData": metadata}, {"add": add})
    if is_following:
        imported.take("delta")
    added = {"name": "n", "type": "long", "nullable": False, "metadata": {}}

    def require(*fields):
        for field in fields:
            field["nullable"] = False

    for name, change in {
        "v": lambda fields: require(fields[1]),
        "a": lambda fields: require(fields[2], *fields[2]["type"]["fields"]),
        "n": lambda fields: fields.append(added),
    }.items():
        commit(imported, 1, with_fields(metadata, change))
        imported.assert_refused("delta", f"column {name} is required, and has nulls")
    commit(imported, 1, with_fields(metadata, lambda fields: require(fields[0], fields[2])))
    imported.take("delta")
    imported.assert_holds(as_delta_reads(imported))


def test_it_follows_only_the_table_that_it_came_from(imported):
    append(imported, id=[1]), append(imported, id=[2])
    imported.take("delta")
    log_file(imported, 1).unlink()
    imported.assert_refused("delta", "ends at version 0, and the table has 1", 409)
    log_file(imported, 0).unlink()
    append(imported, id=[3]), append(imported, id=[4]), append(imported, id=[5])
    imported.assert_refused("delta", "another table has taken the source's place", 409)
