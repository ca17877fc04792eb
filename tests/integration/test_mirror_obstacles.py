"""What Delta cannot express stops the mirror, so that readers fail; and the mirror then resumes."""

import json

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.support.avro_files import avro_bytes
from tests.support.handmade_tables import keyed_rows, new_table, parquet_bytes
from tests.support.imports import imported, importing_server  # noqa: F401
from tests.support.judges import stored_files
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.rest import field, local_path, set_ref, struct, update
from tests.support.tables import eventually

# ruff: noqa: F811 (the fixture is imported)

ID, V = field(1, "id", "long", True), field(2, "v", "string")
MAPPING = [{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["v", "w"]}]


def begun(server, version=2, partition=(), **options):
    engine = new_table(server, version, MIRRORED, **options)
    engine.append(keyed_rows(1), partition)
    mirror = Mirror(engine.subject)
    mirror.assert_current()
    return engine, mirror


def set_columns(engine, *fields):
    schema = update("add-schema", schema=struct(*fields))
    engine.subject.commit(schema, update("set-current-schema", schema_id=-1))
    engine.refresh()


def assert_compaction_mends(mirror):
    mirror.subject.run("compact", full=True)
    mirror.assert_current()


def without_ids(**columns):
    return parquet_bytes(pa.table(columns))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (field(3, "c", "time"), "column c is of type time"),
        (field(3, "c", struct(field(4, "u", "uuid"))), "column c.u is of type uuid"),
        (field(3, "c", "timestamptz_ns"), "timestamptz_ns"),
        (field(3, "c", "variant"), "variant"),
        (field(3, "V", "int"), "cannot tell the columns v and V apart"),
    ],
)
def test_columns(server, column, words):
    engine, mirror = begun(server, 3)
    set_columns(engine, ID, V, column)
    mirror.assert_stopped(words)
    assert mirror.rows(0) == keyed_rows(1)
    set_columns(engine, ID, V)
    assert mirror.run()["version"] == 2
    assert mirror.rows() == keyed_rows(1)


@pytest.mark.parametrize("names", [["a b", "A B"], ["a b", "a_b", "A_B"], ["é", "É"]])
def test_only_case_makes_names_alike(server, names):
    engine, mirror = begun(server, schema=struct(ID, V))
    set_columns(engine, ID, V, *(field(n, name, "int") for n, name in enumerate(names, 3)))
    mirror.assert_stopped(f"cannot tell the columns {names[-2]} and {names[-1]} apart")
    apart = ["a b", "a_b", "a\xa0b", "a_b\t"]
    set_columns(engine, ID, V, *(field(n, name, "int") for n, name in enumerate(apart, 10)))
    assert "stopped" not in mirror.run()
    assert mirror.rows() == [{"id": 1, "v": "x"} | dict.fromkeys(apart)]


def test_the_status_says_why_and_no_log_is_begun(server):
    schema = struct(ID, field(2, "at", "time"))
    on = {"frazil.mirror": "delta", "frazil.services.enabled": "true"}
    mirror = Mirror(new_table(server, 2, on, schema).subject)
    expected = "the table is not mirrored: column at is of type time, which Delta lacks"
    eventually(lambda: mirror.reason() == expected)
    assert not mirror.folder.exists()
    assert server.log.count(f"{mirror.subject.identifier[0]}.t is not mirrored: column at") == 1


def test_a_default_that_files_lack(server):
    engine, mirror = begun(server, 3)
    set_columns(engine, ID, V, field(3, "n", "int", initial_default=7))
    mirror.assert_stopped("column n is absent and has a default", ".parquet")
    assert_compaction_mends(mirror)
    assert mirror.rows() == [{"id": 1, "v": "x", "n": 7}]


def test_a_promotion(server):
    engine, mirror = begun(server, schema=struct(field(1, "id", "int", True), V))
    set_columns(engine, ID, V)
    mirror.assert_stopped("column id is stored as int, and not as long")
    engine.append(keyed_rows(2))
    mirror.assert_stopped("stored as int")
    assert mirror.numbers() == [0, 1]
    assert_compaction_mends(mirror)


def test_a_struct_whose_fields_have_all_changed(server):
    engine, mirror = begun(
        server, schema=struct(ID, V, field(3, "s", struct(field(4, "a", "int"))))
    )
    engine.append([{"id": 2, "v": "x", "s": {"a": 1}}])
    set_columns(engine, ID, V, field(3, "s", struct(field(5, "b", "int"))))
    mirror.assert_stopped("column s has none of its present fields")
    assert_compaction_mends(mirror)


def test_a_partition_value_that_the_file_lacks(server):
    engine, mirror = begun(server, partition=["x"], partition_by=[(2, "identity")])
    engine.append([{"id": 2}], [None])
    mirror.assert_current()
    engine.append([{"id": 3}], ["only here"])
    mirror.assert_stopped("column v has its value only in the manifest's partition")
    assert_compaction_mends(mirror)


@pytest.mark.parametrize("kind", ["AVRO", "ORC"])
def test_other_file_formats(server, kind):
    engine, mirror = begun(server)
    rows = pa.Table.from_pylist(keyed_rows(2), engine.schema.as_arrow())
    file = engine.file(avro_bytes(engine.schema, rows), 1, file_format=kind)
    engine.commit(file)
    engine.append(keyed_rows(3))
    engine.commit(remove=[file])
    engine.append(keyed_rows(4))
    mirror.assert_current()
    snapshots = [one["snapshot-id"] for one in engine.metadata["snapshots"]]
    assert list(mirror.snapshots().values()) == [snapshots[0], None, *snapshots[3:]]
    assert (
        "not a Parquet file" in mirror.actions(1, "commitInfo")[0]["operationParameters"]["stopped"]
    )
    mirror.assert_history()


def test_compaction_mends_an_avro_file(server):
    engine, mirror = begun(server)
    rows = pa.Table.from_pylist(keyed_rows(2), engine.schema.as_arrow())
    engine.commit(engine.file(avro_bytes(engine.schema, rows), 1, file_format="AVRO"))
    mirror.assert_stopped(".avro: it is not a Parquet file")
    assert_compaction_mends(mirror)


def test_a_snapshot_that_has_lost_a_file_is_passed_over_unless_it_is_the_head(server):
    engine, mirror = begun(server)
    file = engine.append(keyed_rows(2))
    local_path(file["file_path"]).unlink()
    assert file["file_path"][-20:] in engine.subject.run("mirror", "failed")["error"]
    with pytest.raises(Exception, match="frazilMirrorStopped"):
        mirror.rows()
    engine.commit(engine.data_file(keyed_rows(3)), remove=[file])
    assert mirror.assert_current()["version"] == 2


@pytest.mark.parametrize("mended", ["file", "rollback"])
def test_a_head_that_cannot_be_read_leaves_no_stale_rows(start_server, tmp_path, mended):
    server = start_server()
    engine, mirror = begun(server)
    table, first = engine.subject, engine.head
    listed = local_path(engine.commit(engine.data_file(keyed_rows(2)))["manifest-list"])
    outside = tmp_path / "outside.avro"  # The server may not read there.
    outside.write_bytes(listed.read_bytes())
    listed.unlink()
    listed.symlink_to(outside)
    server.restart()
    for _ in range(2):
        assert listed.name in table.run("mirror", "failed")["error"]
        with pytest.raises(Exception, match="frazilMirrorStopped"):
            mirror.rows()
    if mended == "file":
        listed.unlink()
        listed.write_bytes(outside.read_bytes())
    else:
        table.commit(set_ref("main", first))
    assert mirror.assert_current()["version"] == 2


def test_a_log_that_has_the_head_stays_readable_when_a_manifest_list_is_lost(start_server):
    server = start_server()
    engine, mirror = begun(server)
    local_path(engine.head["manifest-list"]).unlink()
    server.restart()
    engine.subject.run("mirror", "failed")
    assert mirror.rows() == keyed_rows(1)


def test_files_without_ids_fit_until_a_rename(server):
    engine, mirror = begun(server, schema=struct(ID, V))
    engine.commit(engine.file(without_ids(id=[2], v=["y"]), 1))
    mirror.assert_stopped("no field ids")
    engine.subject.set_properties({"schema.name-mapping.default": json.dumps(MAPPING)})
    mirror.run()
    assert mirror.rows() == keyed_rows(1) + keyed_rows(2, v="y")
    set_columns(engine, ID, field(2, "w", "string"))
    mirror.assert_stopped("has no field id, which Delta's column mapping needs")
    assert_compaction_mends(mirror)


def test_a_file_that_is_listed_twice_or_miscounted(server):
    engine, mirror = begun(server, schema=struct(ID, V))
    (file,) = engine.files()
    engine.commit(file)
    mirror.assert_stopped("the snapshot has it twice")
    mirror.assert_stopped("the snapshot has it twice")
    engine.commit(engine.data_file(keyed_rows(2)) | {"record_count": 5}, remove=[file])
    mirror.assert_stopped("it has 1 rows, and its manifest says 5")


def test_an_imported_table_is_mirrored_once_its_files_are_its_own(imported):
    (imported.folder / "a.parquet").write_bytes(without_ids(id=[1], v=["x"]))
    imported.take("hive", properties=MIRRORED)
    mirror = Mirror(imported)
    mirror.assert_stopped("a.parquet: it lies outside the table's location")
    assert_compaction_mends(mirror)
    assert [file.name for file in imported.folder.iterdir()] == ["a.parquet"]


def test_another_log_at_the_location_is_left_alone(server):
    engine = new_table(server, 2, MIRRORED)
    mirror = Mirror(engine.subject)
    write_deltalake(mirror.location, pa.table({"id": [9]}))
    engine.append(keyed_rows(1))
    before = stored_files(mirror.location + "/_delta_log")
    assert "has another Delta log" in mirror.run()["stopped"]
    engine.subject.set_properties({"frazil.mirror": "none"})
    mirror.run()
    assert stored_files(mirror.location + "/_delta_log") == before
    assert mirror.rows() == [{"id": 9}]

    mirror.commit_file(0).unlink()
    engine.subject.set_properties(MIRRORED)
    mirror.assert_current()


@pytest.mark.parametrize("setting", ["delta", "none"])
def test_the_log_at_a_former_location_is_stopped(server, namespace, setting):
    engine, old = begun(server)
    table = engine.subject
    table.commit(update("set-location", location=f"file://{server.warehouse}/moved-{namespace}"))
    table.set_properties({"frazil.mirror": setting})
    table.write(keyed_rows(2))
    table.run("compact", full=True)
    new = Mirror(table)
    assert ("version" in new.run()) == (setting == "delta")
    with pytest.raises(Exception, match="frazilMirrorStopped"):
        old.rows()
    assert old.rows(0) == keyed_rows(1)

    table.set_properties(MIRRORED)
    new.assert_current()
    table.commit(update("set-location", location=old.location))
    assert_compaction_mends(old)
    with pytest.raises(Exception, match="frazilMirrorStopped"):
        new.rows()


@pytest.mark.parametrize("damage", ["gap", "commit", "checkpoint"])
def test_a_damaged_log_starts_afresh(server, damage):
    engine, mirror = begun(server)
    engine.subject.set_properties({"frazil.mirror.checkpoint-interval": "2"})
    for key in (2, 3, 4):
        engine.append(keyed_rows(key))
    mirror.run()
    checkpoint = mirror.folder / f"{2:020}.checkpoint.parquet"
    if damage == "gap":
        checkpoint.unlink()
        mirror.commit_file(1).unlink()
    else:
        file = checkpoint if damage == "checkpoint" else mirror.commit_file(3)
        file.write_bytes(file.read_bytes()[:-9])
    assert mirror.run(full=True)["oldest-version"] == 4
    mirror.assert_current()
    assert mirror.numbers() == [4, 5]
