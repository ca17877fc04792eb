"""delta-rs reads a mirrored table as PyIceberg does, at every version."""

import datetime
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.types import LongType, StringType

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import stored_files
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.rest import RawTable, field, ok, refused, set_ref, struct, update
from tests.support.tables import Subject, eventually


def mirrored(server, version=2, **options):
    engine = new_table(server, version, MIRRORED, **options)
    return engine, engine.subject, Mirror(engine.subject)


def ids_of(*snapshots):
    return [snapshot["snapshot-id"] for snapshot in snapshots]


def append(engine, *ids, **options):
    return engine.commit(engine.refresh().data_file(keyed_rows(*ids)), **options)


@pytest.mark.parametrize("version", [2, 3])
def test_upserts_and_compaction_give_a_version_for_each_snapshot(server, version):
    _, table, mirror = mirrored(server, version)
    assert mirror.assert_current()["version"] == 0
    table.write(keyed_rows(*range(3000)))
    mirror.assert_current()
    assert mirror.open().protocol().min_reader_version == 1

    table.write(keyed_rows(1, 2, v="small"))
    table.write(keyed_rows(*range(0, 3000, 7), v="large"))
    table.write([{"id": 1, "_op": "-D"}])
    assert mirror.run(dry_run=True)["pending-snapshots"] == 3
    assert mirror.assert_current()["added-versions"] == 3
    kinds = [
        add["deletionVector"]["storageType"]
        for number in (2, 3)
        for add in mirror.actions(number, "add")
        if "deletionVector" in add
    ]
    assert kinds == ["i", "u"]
    assert mirror.open().protocol().reader_features == ["deletionVectors"]

    table.run("compact", full=True)
    last = mirror.assert_current()["version"]
    files = mirror.actions(last, "add") + mirror.actions(last, "remove")
    assert {file["dataChange"] for file in files} == {False}
    assert list(mirror.snapshots().values()) == [None, *ids_of(*table.metadata()["snapshots"])]
    mirror.assert_history()
    assert mirror.run()["added-versions"] == 0
    assert mirror.open(4).to_pyarrow_table(engine="datafusion").num_rows == 2999


def test_commits_wake_the_service_and_turning_it_off_removes_the_log(server):
    table = Subject.create(server, properties={"frazil.mirror": "delta"})
    mirror = Mirror(table)
    table.write(keyed_rows(*range(2000)))
    table.write(keyed_rows(*range(0, 2000, 9), v="y"))
    eventually(lambda: "is the table as it is" in mirror.reason())
    assert mirror.rows() == mirror.expected()
    assert mirror.vector_files()
    assert f"mirror {table.identifier[0]}" not in server.log

    table.commit(update("remove-properties", removals=["frazil.mirror"]))
    table.set_properties({"frazil.clean.grace-ms": "0"})
    eventually(lambda: not mirror.folder.exists() and not mirror.vector_files())
    eventually(lambda: mirror.reason() == "frazil.mirror is not set")
    table.set_properties({"frazil.mirror": "delta"})
    eventually(lambda: "is the table as it is" in mirror.reason())
    mirror.assert_history()


def test_only_delta_is_offered(server):
    table = Subject.create(server)
    body = {
        "requirements": [],
        "updates": [update("set-properties", updates={"frazil.mirror": "hudi"})],
    }
    refused(server.http.post(table.iceberg_path, json=body), 400, "must be delta or none")


def test_other_engines_deletes_become_vectors(server):
    engine, table, mirror = mirrored(server)
    first, second = engine.append(keyed_rows(1, 2, 3)), engine.append(keyed_rows(4, 5, 6))
    engine.commit(engine.position_deletes((first, [0, 99]), (second, [1]), bounds=False))
    mirror.assert_current()
    assert mirror.query("select count(*) as n from t")["n"].to_pylist() == [4]
    equality = engine.equality_deletes([{"id": 2}, {"id": 6}])
    engine.commit(equality, engine.data_file(keyed_rows(2, v="y")))
    mirror.run()
    expected = keyed_rows(2, v="y") + keyed_rows(3, 4)
    assert mirror.rows() == expected
    table.run("deletes")
    mirror.assert_current()
    assert mirror.rows() == expected


def test_time_travel_lines_up_through_rollbacks_and_fast_forwards(server):
    engine, table, mirror = mirrored(server)
    a, b = append(engine, 1, age_ms=50_000), append(engine, 2, age_ms=40_000)
    mirror.run()
    unseen = append(engine, 3, age_ms=30_000)
    table.commit(set_ref("main", a))
    rolled_back_ms = table.metadata()["snapshot-log"][-1]["timestamp-ms"]
    table.commit(set_ref("side", a))
    engine.branch = "side"
    c, d = append(engine, 4), append(engine, 5)
    mirror.assert_current()
    table.commit(set_ref("main", d))
    mirror.assert_current()
    assert list(mirror.snapshots().values()) == ids_of(a, b, unseen, a, c, d)
    mirror.assert_history()

    delta, iceberg = mirror.open(), table.load()
    last_ms = table.metadata()["snapshot-log"][-1]["timestamp-ms"]
    for time_ms in (
        a["timestamp-ms"],
        b["timestamp-ms"] - 1,
        b["timestamp-ms"],
        rolled_back_ms,
        last_ms,
    ):
        delta.load_as_version(datetime.datetime.fromtimestamp(time_ms / 1000, datetime.UTC))
        found = mirror.snapshots()[delta.version()]
        assert found == iceberg.snapshot_as_of_timestamp(time_ms).snapshot_id


def test_a_replaced_table_goes_on_in_the_same_log(server):
    engine, table, mirror = mirrored(server)
    engine.append(keyed_rows(1, 2))
    mirror.run()
    other = struct(field(3, "id", "long", True), field(4, "v", "double"))
    table.commit(
        update("remove-snapshot-ref", ref_name="main"),
        update("add-schema", schema=other),
        update("set-current-schema", schema_id=-1),
    )
    mirror.assert_current()
    assert mirror.rows() == []
    engine.append([{"id": 7, "v": 0.5}])
    mirror.assert_current()
    mirror.assert_history()
    assert mirror.open().protocol().min_reader_version == 1


def test_column_mapping_starts_only_when_names_would_mislead(server):
    _, table, mirror = mirrored(server)
    table.write(keyed_rows(1, 2))
    table.load().update_schema().add_column("w", StringType()).add_column("n", LongType()).commit()
    table.write([{"id": 3, "v": "v3", "w": "w3", "n": 3}])
    table.load().update_schema().delete_column("n").commit()
    last = mirror.assert_current()["version"]
    assert not mirror.actions(last, "remove")
    assert "delta.columnMapping.mode" not in mirror.open().metadata().configuration

    table.load().update_schema().rename_column("v", "spare").commit()
    table.load().update_schema().rename_column("w", "v").commit()
    table.load().update_schema().rename_column("spare", "w").commit()
    table.write([{"id": 4, "v": "new v", "w": "new w"}])
    mirror.assert_current()
    assert mirror.open().metadata().configuration["delta.columnMapping.mode"] == "id"
    for where in ("v = 'w3'", "w = 'v3'", "v = 'new v'", "v is null", "w > 'v'"):
        assert mirror.rows(where=where) == mirror.expected(where=where) != []
    mirror.assert_history()


@pytest.mark.parametrize(("old", "new"), [("v", "v"), ("v", "V"), ("é", "É")])
def test_a_dropped_column_does_not_come_back_under_its_name(server, old, new):
    schema = struct(field(1, "id", "long", True), field(2, old, "string"))
    engine, table, mirror = mirrored(server, schema=schema)
    engine.append([{"id": 1, old: "secret"}])
    mirror.run()
    table.load().update_schema().delete_column(old).commit()
    table.load().update_schema().add_column(new, StringType()).commit()
    engine.append([{"id": 2, new: "fresh"}])
    mirror.assert_current()
    assert mirror.rows() == [{"id": 1, new: None}, {"id": 2, new: "fresh"}]
    assert mirror.open().protocol().reader_features == ["columnMapping"]


def test_nested_columns_and_awkward_paths(server):
    point = lambda first: struct(field(first, "x", "int"), field(first + 1, "y", "int"))  # noqa: E731
    points = {"type": "list", "element-id": 8, "element": point(9), "element-required": False}
    named = {"type": "map", "key-id": 11, "key": "string", "value-id": 12, "value": point(13)}
    schema = struct(
        field(1, "id", "long", True),
        field(2, "p", "string"),
        field(3, "s", point(6)),
        field(4, "l", points),
        field(5, "m", named | {"value-required": True}),
    )
    _, table, mirror = mirrored(server, schema=schema, partition_by=[(2, "identity")])

    def write(key, name):
        xy = {name: key, "y": None}
        rows = [{"id": key, "p": "a b/50%=é:+", "s": xy, "l": [xy, None], "m": [("k", xy)]}]
        loaded = table.load()
        loaded.append(pa.Table.from_pylist([*rows, {"id": -key}], loaded.schema().as_arrow()))

    write(1, "x")
    mirror.assert_current()
    with table.load().update_schema() as change:
        for parent in ("s", "l", "m"):
            change.rename_column(
                (parent, *{"l": ["element"], "m": ["value"]}.get(parent, []), "x"), "z"
            )
    write(2, "z")
    mirror.assert_current()
    assert [row["id"] for row in mirror.rows(where="s.z = 1")] == [1]


TYPED = {
    "int": (-5, 7),
    "float": (0.1, 0.7),
    "double": (-1e300, 0.1),
    "decimal(38,2)": (Decimal("-0.01"), Decimal("123456789012345678901234567890123456.78")),
    "date": ("0001-01-01", "2024-02-29"),
    "timestamp": ("1969-12-31T23:59:59.999999", "2024-01-01T00:00:00.000001"),
    "timestamptz": ("1969-12-31T23:59:59.999999Z", "2024-01-01T00:00:00.000999Z"),
    "string": ('"a\\', "z" * 40),
    "boolean": (False, True),
    "binary": ("00", "ff"),
    "fixed[2]": ("0001", "fffe"),
}


def test_statistics_never_hide_a_row(server):
    columns = {f"c{n}": kind for n, kind in enumerate(TYPED, 2)}
    fields = [field(int(name[1:]), name, kind) for name, kind in columns.items()]
    _, table, mirror = mirrored(server, schema=struct(field(1, "id", "long", True), *fields))
    for key in (0, 1):
        row = {"id": key} | {name: TYPED[kind][key] for name, kind in columns.items()}
        table.write(json.dumps(row, default=str) + "\n")
    table.write([{"id": 2, "c4": "NaN"}, {"id": 3, "c4": 0}])
    mirror.assert_current()

    stats = [
        json.loads(mirror.actions(n, "add")[0]["stats"], parse_float=Decimal) for n in range(3)
    ]
    assert set(stats[1]["minValues"]) == {"id", *list(columns)[:8]}
    assert stats[1]["maxValues"]["c5"] == TYPED["decimal(38,2)"][1]
    assert (stats[2]["maxValues"], stats[2]["nullCount"]["c2"]) == ({"id": 3}, 2)
    for name, kind in list(columns.items())[:8]:
        for key, value in enumerate(TYPED[kind]):
            literal = f"cast('{value}' as {kind})" if kind[0] in "fd" else f"'{value}'"
            assert [row["id"] for row in mirror.rows(where=f"{name} = {literal}")] == [key], kind
    assert mirror.query("select max(c9) as top from t")["top"].to_pylist() == ["z" * 40]
    with pytest.warns(DeprecationWarning):
        pruned = mirror.open().to_pyarrow_table(filters=[("id", "=", 1)])
    assert pruned["c9"].to_pylist() == ["z" * 40]


@pytest.mark.parametrize("kind", ["float", "double"])
def test_bounds_admit_both_zeros(server, kind):
    _, table, mirror = mirrored(server, schema=struct(field(1, "id", "long"), field(2, "c", kind)))
    for key, value in enumerate([-0.0, 0.0]):
        table.write([{"id": key, "c": value}])
    mirror.run()
    for zero in ("-0.0", "0.0"):
        assert len(mirror.rows(where=f"c = cast('{zero}' as {kind})")) == 2


@pytest.mark.parametrize("counts", [{"value_counts": 1, "null_value_counts": 0}, {}])
def test_statistics_that_may_overlook_nulls_are_left_out(server, counts):
    """This writer counts only the rows where the struct is there, or none."""
    schema = struct(field(1, "id", "long"), field(2, "s", struct(field(3, "f", "double"))))
    engine, _, mirror = mirrored(server, schema=schema)
    one = bytes.fromhex("000000000000f03f")
    metrics = counts | {"nan_value_counts": 0, "lower_bounds": one, "upper_bounds": one}
    file = engine.data_file([{"id": 1, "s": {"f": 1.0}}, {"id": 2, "s": None}])
    engine.commit(file | {name: [{"key": 3, "value": value}] for name, value in metrics.items()})
    mirror.run()
    assert [row["id"] for row in mirror.rows(where="s.f is null")] == [2]
    stats = json.loads(mirror.actions(0, "add")[0]["stats"])
    assert stats["nullCount"] == stats["minValues"] == stats["maxValues"] == {}


def test_a_checkpoint_every_ten_versions_stands_for_all_before_it(start_server):
    server = start_server()
    _, table, mirror = mirrored(server, 3)
    table.write(keyed_rows(*range(2000)))
    for step in range(22):
        table.write(keyed_rows(*range(step, 2000, 23 if step % 2 else 1500), v=str(step)))
        if step == 13:
            mirror.run()
            server.restart()
    mirror.assert_current()
    assert mirror.numbers(".checkpoint.parquet") == [10, 20]
    assert json.loads((mirror.folder / "_last_checkpoint").read_text())["version"] == 20
    for version in range(20):
        mirror.commit_file(version).unlink()
    assert mirror.rows() == mirror.expected()


def test_delta_writers_are_kept_out(server):
    _, table, mirror = mirrored(server)
    for key in range(3):
        table.write(keyed_rows(key))
    table.run("compact", full=True)
    mirror.run()
    before = stored_files(mirror.location)
    rows = pa.Table.from_pylist(keyed_rows(9))
    at_once = {"retention_hours": 0, "enforce_retention_duration": False, "dry_run": False}
    for attempt in (
        lambda: write_deltalake(mirror.location, rows, mode="append"),
        lambda: write_deltalake(mirror.location, rows, mode="overwrite"),
        lambda: mirror.open().delete("id = 1"),
        lambda: mirror.open(2).optimize.compact(),
        lambda: mirror.open().restore(0),
        lambda: mirror.open().vacuum(**at_once),
        lambda: mirror.open().vacuum(**at_once, full=True),
    ):
        with pytest.raises(Exception, match="frazilReadOnlyMirror"):
            attempt()
    assert before <= stored_files(mirror.location)
    assert mirror.numbers() == [0, 1, 2, 3]

    mirror.open().create_checkpoint()  # These two ask for no feature.
    mirror.open().cleanup_metadata()
    table.write(keyed_rows(1, v="y"))
    mirror.run(full=True)
    assert mirror.numbers() == [0, 1, 2, 3, 4]
    mirror.assert_history()


def twin_of(table, start_server):
    """The same table in another catalog, so that no lease keeps the two servers apart."""
    server = table.server
    other = start_server("--allow-location", str(server.warehouse))
    twin = Subject(other, other.new_namespace())
    file = ok(server.http.get(table.iceberg_path))["metadata-location"]
    ok(RawTable(other.http, twin.identifier[0]).register(file))
    return twin


def test_two_servers_that_race_write_one_log(server, start_server):
    _, table, mirror = mirrored(server)
    for step in range(30):
        table.write(keyed_rows(*range(step, 900, 7 if step else 1), v=str(step)))
    twin = twin_of(table, start_server)

    def insist(subject):
        path = f"{subject.path}/services/mirror?wait=true"
        while (job := ok(subject.server.http.post(path)))["state"] != "completed":
            assert "Delta log" in job["error"], job

    with ThreadPoolExecutor() as pool:
        list(pool.map(insist, (table, twin)))
    assert list(mirror.snapshots().values()) == ids_of(*table.metadata()["snapshots"])
    assert mirror.rows() == mirror.expected()


def test_a_server_catches_up_with_what_another_has_written(server, start_server):
    _, table, mirror = mirrored(server)
    table.write(keyed_rows(*range(900)))
    mirror.run()
    table.write(keyed_rows(*range(0, 900, 7), v="y"))
    twin = twin_of(table, start_server)
    assert twin.run("mirror")["result"]["added-versions"] == 1
    table.write(keyed_rows(1, v="z"))
    assert mirror.assert_current()["added-versions"] == 1


def test_a_step_reads_neither_the_log_nor_old_files(start_fake_s3_server, fake_s3):
    table = new_table(start_fake_s3_server(), 2, MIRRORED, partition_by=[(1, "identity")]).subject
    for first in range(0, 60, 10):
        table.write(keyed_rows(*range(first, first + 10)))
    table.run("mirror")
    table.write(keyed_rows(5, v="y"))
    fake_s3.requests.clear()
    assert table.run("mirror")["result"]["added-versions"] == 1
    assert not any("list-type" in request.query for request in fake_s3.requests)
    paths = {request.path for request in fake_s3.requests}
    assert {path[-6:] for path in paths if "_delta_log" in path} == {"5.json", "6.json"}
    assert len([path for path in paths if path.endswith(".parquet")]) <= 2  # Rows, and deletes.


def test_on_s3(start_s3_server, minio):
    server = start_s3_server()
    table = new_table(server, 2, MIRRORED | {"frazil.mirror.checkpoint-interval": "2"}).subject
    mirror = Mirror(
        table, minio.env | {"AWS_ENDPOINT_URL": minio.endpoint, "AWS_ALLOW_HTTP": "true"}
    )
    table.write(keyed_rows(*range(2000)))
    for step in range(4):
        table.write(keyed_rows(*range(step, 2000, 11), v=str(step)))
    mirror.assert_current()
    mirror.assert_history()
    table.set_properties({"history.expire.max-snapshot-age-ms": "1", "frazil.clean.grace-ms": "0"})
    for service in ("clean", "mirror", "mirror", "clean"):
        table.run(service)
    assert mirror.assert_current()["oldest-version"] == 4
    own = [file for file in stored_files(mirror.location, minio) if "/_" in file]
    assert len([file for file in own if "/_frazil/index/" not in file]) == 4, own
    ok(server.http.post(f"{table.path}/doctor"))
