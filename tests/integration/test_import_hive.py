"""Folders of Parquet files become tables."""

import datetime as dt
import json
import os
import shutil
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import S3FileSystem

from tests.support import duck
from tests.support.accounts import WITH_AUTH, User
from tests.support.imports import Imported, imported, importing_server  # noqa: F401
from tests.support.rest import RawTable, local_path, ok, refused, update
from tests.support.tables import NO_HISTORY, eventually

# ruff: noqa: F811 (the fixture is imported)


def put(subject, name, table=None, **columns):
    path = subject.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns) if table is None else table, path, row_group_size=2)
    return path


def as_pyarrow_reads(subject):
    return ds.dataset(subject.folder, partitioning="hive").to_table()


def types_of(subject):
    return {field.name: str(field.field_type) for field in subject.load().schema().fields}


def with_ids(table, **ids):
    fields = [f.with_metadata({"PARQUET:field_id": str(ids[f.name])}) for f in table.schema]
    return pa.table(table.columns, schema=pa.schema(fields))


def test_engines_see_their_cleaners_turned_off_until_the_source_is_forgotten(imported):
    put(imported, "a.parquet", id=[1])
    imported.take("hive")
    loaded = imported.load()
    assert loaded.properties["gc.enabled"] == "false"
    assert b"gc.enabled" not in local_path(loaded.metadata_location).read_bytes()
    imported.commit(update("remove-properties", removals=["frazil.import.source"]))
    assert "gc.enabled" not in imported.load().properties


def test_partitions_come_from_paths_with_escapes_and_nulls(imported):
    cities = ["Zürich", "a/b=c", "50% & up", None, "x y+z", "#?"]
    rows = pa.table({"id": range(6), "city": cities, "year": [2024, -1, None, 2024, 7, 7]})
    pq.write_to_dataset(rows, imported.folder, partition_cols=["city", "year"])
    for litter in ("_SUCCESS", ".part.crc", "_temporary/0/part", "year=7/.hidden/x"):
        (imported.folder / litter).parent.mkdir(parents=True, exist_ok=True)
        (imported.folder / litter).write_text("no Parquet")
    reply = imported.take("hive")
    assert (reply["created"], reply["added-snapshots"]) == (True, 1)
    assert types_of(imported) == {"id": "long", "city": "string", "year": "int"}
    imported.assert_holds(as_pyarrow_reads(imported))
    assert len(list(imported.load().scan(row_filter="year = 7").plan_files())) == 2


def test_types_and_their_bounds(imported):
    def rows(first):
        ids = range(first, first + 5)
        day, moment = dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
        return pa.table(
            {
                "id": ids,
                "small": pa.array(ids, pa.int8()),
                "wide": pa.array([4_000_000_000 + n for n in ids], pa.uint32()),
                "real": [n - 0.5 for n in ids],
                "text": [f"{n:03}é" if n % 5 else None for n in ids],
                "price": pa.array([Decimal(n - 3) / 4 for n in ids], pa.decimal128(20, 2)),
                "day": [day + dt.timedelta(n) for n in ids],
                "at": pa.array([moment + dt.timedelta(n) for n in ids], pa.timestamp("ms", "UTC")),
                "point": [{"x": n, "tags": ["a", None]} for n in ids],
                "flag": [first > 0] * 5,
            }
        )

    put(imported, "a.parquet", rows(0)), put(imported, "deep/er/000000_0", rows(10))
    imported.take("hive")
    table = imported.load()
    tests = ["id = 12", "small > 4", "wide > 4000000004", "real > 3.6", "text >= '010'"]
    tests += ["price > 0.25", "day > '2024-01-05'", "at > '2024-01-05T00:00:00+00:00'"]
    for test in [*tests, "point.x >= 10", "flag = true"]:
        tasks = table.scan(row_filter=test).plan_files()
        assert [task.file.file_path[-8:] for task in tasks] == ["000000_0"], test
    for test in ["id = 4", "real < -0.4", "price < -0.50", "at = '2024-01-05T00:00:00+00:00'"]:
        assert len(list(table.scan(row_filter=test).plan_files())) == 1, test
    assert len(list(table.scan(row_filter="text is null").plan_files())) == 2
    imported.assert_holds(as_pyarrow_reads(imported))


def test_files_of_different_schemas_are_joined_by_name(imported):
    put(imported, "1.parquet", id=pa.array([1], pa.int32()), a=["x"])
    put(imported, "2.parquet", b=[2.5], id=[2**40])
    imported.take("hive")
    imported.assert_holds(pa.table({"id": [1, 2**40], "a": ["x", None], "b": [None, 2.5]}))


def test_a_partition_column_has_the_type_that_is_asked_for_or_that_loses_nothing(imported):
    put(imported, "day=2024-02-29/code=007/n=3000000000/at=2024-01-01 10%3A00%3A00/f", id=[1])
    imported.assert_refused("hive", "may name only", partition_types={"id": "int"})
    imported.assert_refused("hive", "partition column day", partition_types={"day": "int"})
    imported.take("hive", partition_types={"day": "date", "at": "timestamptz"})
    assert imported.rows() == [
        {"id": 1, "day": "2024-02-29", "code": "007", "n": 3_000_000_000}
        | {"at": "2024-01-01T10:00:00+00:00"}
    ]
    put(imported, "day=2024-03-01/code=8/n=1/at=2024-01-01 11%3A00%3A00/f", id=[2])
    imported.take("hive")
    assert list(types_of(imported).values()) == ["long", "date", "string", "long", "timestamptz"]


def test_what_duckdb_wrote_with_its_partition_columns_in_the_files(imported):
    rows = "select range as id, date '2024-01-01' + (range % 3)::int as day from range(9)"
    engine, options = duck.connect(), "partition_by day, write_partition_columns"
    engine.execute(f"copy ({rows}) to '{imported.folder}' (format parquet, {options})")
    imported.take("hive", key=["id"])
    imported.assert_holds(engine.execute(rows).to_arrow_table())
    shutil.move(imported.folder / "day=2024-01-02", imported.folder / "day=2024-01-09")
    imported.assert_refused("hive", "column day has other values than its partition")


def test_nanoseconds_make_a_table_of_version_3(imported):
    put(imported, "f", id=[1], at=pa.array([1_000_000_001], pa.timestamp("ns")))
    imported.take("hive")
    assert imported.metadata()["format-version"] == 3
    assert imported.load().scan().to_arrow()["at"].cast(pa.int64()).to_pylist() == [1_000_000_001]


def test_field_ids_in_the_files_are_kept_or_refused(imported):
    put(imported, "p=1/a", with_ids(pa.table({"id": [1], "v": [10]}), id=2, v=1))
    put(imported, "p=2/b", id=[2], v=[20])
    imported.take("hive")
    imported.assert_holds(as_pyarrow_reads(imported))
    put(imported, "p=3/c", with_ids(pa.table({"id": [3], "v": [30]}), id=1, v=2))
    imported.assert_refused("hive", "p=3/c has field ids or names by which column id")


def test_it_follows_the_folder(imported):
    first = put(imported, "p=1/a", id=[1])
    put(imported, "p=2/b", id=[2])
    imported.take("hive", key=["id"])
    before = imported.metadata()
    assert imported.take("hive")["added-snapshots"] == 0 and imported.metadata() == before
    first.unlink()
    put(imported, "p=3000000000/c", id=[3], v=["new"])
    assert imported.take("hive")["added-snapshots"] == 1
    imported.assert_holds(pa.table({"id": [2, 3], "v": [None, "new"], "p": [2, 3_000_000_000]}))
    assert imported.lookup([{"id": 1}, {"id": 3}]) == [None, {"id": 3, "v": "new", "p": 3e9}]

    imported.set_properties(NO_HISTORY | {"frazil.services.enabled": "true"})
    imported.run("clean")
    assert len(imported.history()) == 1
    put(imported, "p=1/a", id=[9])
    imported.assert_refused("hive", "p=1/a has been written again", 409)
    first.unlink()
    again = put(imported, "p=2/b", id=[7])  # Of the same size.
    os.utime(again, (again.stat().st_mtime + 5,) * 2)
    imported.assert_refused("hive", "p=2/b has been written again", 409)
    os.utime(again, (1, 1))
    imported.assert_refused("hive", "the time of a file has changed", 409)


def test_what_another_import_does_not_change(imported):
    put(imported, "a", id=[1], v=[1])
    first = imported.take("hive", key=["id"], properties={"owner": "me"})
    imported.assert_refused("hive", "its key", key=["v"])
    imported.assert_refused("hive", "its property owner", properties={"owner": "you"})
    put(imported, "b", id=[2], v=[2])
    imported.take("hive", key=["id"], properties={"owner": "me"})
    ok(imported.server.http.post(f"{imported.path}/rollback?snapshot-id={first['snapshot-id']}"))
    imported.assert_refused("hive", "after a rollback", 409)


def test_columns_that_narrow_or_have_only_nulls(imported):
    wide = put(imported, "a", id=[1], v=["x"])
    imported.take("hive")
    wide.unlink()
    put(imported, "b", id=pa.array([2], pa.int32()), v=[None], empty=[None])
    imported.take("hive")
    assert types_of(imported) == {"id": "long", "v": "string"}
    assert imported.rows() == [{"id": 2, "v": None}]

    put(imported, "c", id=[3], v=["y"], empty=[1.5])
    fresh = Imported(imported.server, imported.folder)
    fresh.take("hive")
    fresh.assert_holds(pa.table({"id": [2, 3], "v": [None, "y"], "empty": [None, 1.5]}))


def test_the_source_outlasts_upserts_services_and_a_purge(imported):
    put(imported, "p=1/a", id=[1, 2], v=["a", "b"]), put(imported, "p=2/b", id=[3], v=["c"])
    put(imported, "_stray", id=[0])
    before = imported.source_files()
    imported.take("hive", key=["id"])
    assert "registered or imported" in str(imported.status()["services"])
    imported.run("index")
    assert imported.get(3) == {"id": 3, "v": "c", "p": 2}
    imported.write([{"id": 2, "v": "moved", "p": 2}, {"id": 4, "v": "d", "p": 1}])
    imported.assert_refused("hive", "written to since its last import", 409)
    eager = {"frazil.services.enabled": "true", "frazil.clean.orphan-age-ms": "0"}
    imported.set_properties(NO_HISTORY | eager)
    for service, options in [("compact", {"full": "true"}), ("clean", {}), ("orphans", {})]:
        imported.run(service, **options)
    table = imported.load()
    assert all(t.file.file_path.startswith(table.location()) for t in table.scan().plan_files())
    imported.assert_holds(
        pa.table({"id": [1, 2, 3, 4], "v": ["a", "moved", "c", "d"], "p": [1, 2, 2, 1]})
    )
    imported.server.catalog().purge_table(imported.identifier)
    own = imported.server.warehouse / table.location().rsplit("/", 1)[1]
    eventually(lambda: not any(own.rglob("*.parquet")))
    assert imported.source_files() == before


def test_no_table_may_own_a_source(imported):
    put(imported, "inner/a", id=[1])
    owner = RawTable(imported.server.http, imported.identifier[0], "owner")
    owner.create(location=f"{imported.folder}/owned")
    put(imported, "owned/data/a", id=[1])
    imported.assert_refused("hive", "owned")
    root, imported.folder = imported.folder, imported.folder / "owned/data"
    imported.assert_refused("hive", "owned")
    imported.folder = root / "inner"
    imported.take("hive")
    late = RawTable(imported.server.http, imported.identifier[0], "late")
    itself = RawTable(imported.server.http, imported.identifier[0])
    itself.commit(update("remove-properties", removals=["frazil.import.source"]))
    for place in (str(imported.folder), f"{imported.folder}/p=1"):
        refused(late.try_create(location=place), 400, "inner")
        refused(itself.try_commit(update("set-location", location=place)), 400, "inner")
        writing_there = update("set-properties", updates={"write.data.path": place})
        refused(itself.try_commit(writing_there), 400, "inner")
    owner.drop()
    refused(itself.try_commit(update("set-location", location=str(root))), 400, "inner")


@pytest.mark.parametrize(
    ("name", "columns", "words"),
    [
        ("b", {"id": ["one"]}, "column id: it is string here, and long in another file"),
        ("b", {"id": [1], "d": pa.array([1], pa.decimal256(50))}, "column d"),
        ("b", {"id": [None, 2]}, "key column id has nulls"),
        ("b", {"other": [2]}, "key column id has nulls"),
        ("p=m/b", {"id": [2, 3], "p": ["a", "z"]}, "other values than its partition"),
        ("p=1/p=2/b", {"id": [2]}, "give p twice"),
        ("p=%FF/b", {"id": [2]}, "UTF-8"),
        ("_delta_log/00000000000000000000.json", {"id": [2]}, "a Delta table"),
        (".hoodie/hoodie.properties", {"id": [2]}, "a Hudi table"),
        ("snapshot/snapshot-1", {"id": [2]}, "a Paimon table"),
        ("metadata/v1.metadata.json", {"id": [2]}, "an Iceberg table"),
    ],
)
def test_what_would_be_read_wrongly_is_refused(imported, name, columns, words):
    put(imported, "a", id=[1]), put(imported, name, **columns)
    imported.assert_refused("hive", words, key=["id"])


def test_bad_requests(imported):
    imported.assert_refused("hive", "no folder with data files")
    cut = put(imported, "a", id=[1])
    imported.assert_refused("orc", "format must be")
    imported.assert_refused("delta", "is no Delta table")
    imported.assert_refused("hive", 'the key "nope" is not a column', key=["nope"])
    imported.assert_refused("hive", "array of column names", key=[1])
    imported.assert_refused("hive", "frazil.nope", properties={"frazil.nope": "1"})
    imported.assert_refused("hive", "/etc", 403, location="/etc")
    imported.assert_refused("hive", "comma", location=f"{imported.folder}/a,b")
    cut.write_bytes(cut.read_bytes()[:-3])
    imported.assert_refused("hive", str(cut))
    RawTable(imported.server.http, imported.identifier[0]).create()
    imported.assert_refused("hive", "is no hive import", 409)


def test_an_overwritten_metadata_file_leads_no_write_into_the_source(start_server, tmp_path):
    subject = Imported(start_server(*WITH_AUTH, "--allow-location", str(tmp_path)), tmp_path / "a")
    put(subject, "f", id=[1])
    before = subject.source_files()
    above = {"write.data.path": str(tmp_path)}
    subject.assert_refused("hive", "overlaps", key=["id"], properties=above)
    file = local_path(subject.take("hive", key=["id"])["metadata-location"])
    metadata = json.loads(file.read_text())
    metadata["properties"]["write.data.path"] = str(subject.folder)
    file.write_text(json.dumps(metadata))
    subject.server.restart()
    assert "has been overwritten" in subject.post([{"id": 2}]).text
    assert subject.source_files() == before


def test_on_s3_and_only_for_a_manager(start_s3_server, minio):
    source = f"{minio.new_bucket()}/old"
    keys = {"access_key": minio.access_key, "secret_key": minio.secret_key}
    s3 = S3FileSystem(endpoint_override=minio.endpoint, region=minio.region, **keys)
    rows = pa.table({"id": [1, 2, 3], "p": ["a b", "a/b", None]})
    pq.write_to_dataset(rows, source, partition_cols=["p"], filesystem=s3)
    server = start_s3_server(*WITH_AUTH, "--allow-location", f"s3://{source}")
    subject = Imported(server, f"s3a://{source}/")
    subject.take("hive", key=["id"])
    assert subject.take("hive")["added-snapshots"] == 0
    subject.assert_holds(rows)
    user = User(server).may("manage", subject.identifier[0])
    assert ok(user.http.get(f"{subject.path}/rows/2")) == {"id": 2, "p": "a/b"}
    claim = {"frazil.import.source": f"s3://{source}"}
    squatter = RawTable(user.http, subject.identifier[0], "u")
    refused(squatter.try_create(properties=claim), 403, "frazil.import.source")
