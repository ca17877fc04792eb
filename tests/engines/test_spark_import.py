"""Delta tables and folders that Spark wrote become tables, equal to what it reads."""

import json
import re

import pyarrow.parquet as pq
import pytest

from tests.support.arrow_json import json_rows
from tests.support.imports import Imported, imported, importing_server, in_order  # noqa: F401

# ruff: noqa: F811 (the fixture is imported)

pytestmark = pytest.mark.engines

PARTITIONED = """
    select /*+ coalesce(1) */ * from values
        (1, timestamp '2024-01-01 01:02:03.000004', 'a b/50%=é:+', timestamp '2024-05-06 07:08:09'),
        (2, timestamp '1969-12-31 23:59:59.999999', 'a%2Fb', timestamp '1969-12-31 23:59:59.5'),
        (3, null, null, null)
    as t(id, seen, p, at)
"""
# A column's value in the first row and in a later one.
NESTED = {
    "struct": ("named_struct('x', 1)", "named_struct('x', null)"),
    "array": ("array(1, null)", "array()"),
    "map": ("map('k', 1)", "map('n', null)"),
}
MAPPING = "tblproperties ('delta.columnMapping.mode' = 'name')"


@pytest.fixture(scope="module")
def delta(spark, importing_server):
    """The catalog `imports` is read by Iceberg."""
    running = spark.with_delta()
    running.add_catalog("imports", importing_server[0])
    return running


def source(subject):
    return f"delta.`{subject.folder}`"


def actions(subject, version, kind):
    lines = (subject.folder / f"_delta_log/{version:020}.json").read_text().splitlines()
    return [line[kind] for line in map(json.loads, lines) if kind in line]


def physical_types(subject):
    schemas = (pq.read_metadata(file).schema for file in subject.folder.rglob("part-*.parquet"))
    return {column.physical_type for schema in schemas for column in schema}


def differences(delta, subject, query, version=None):
    """What frazil, PyIceberg and Spark with Iceberg give or raise, if not the rows of `query`."""
    past = {} if version is None else {"snapshot_id": subject.history()[version]["snapshot-id"]}
    name = ".".join(["imports", *subject.identifier])
    as_of = f"version as of {past['snapshot_id']}" if past else ""
    readers = {
        "frazil": lambda: subject.rows(**past),
        "PyIceberg": lambda: json_rows(subject.load().scan(**past).to_arrow()),
        "Spark": lambda: delta.rows(f"select * from {name} {as_of}"),
    }
    wanted = in_order(delta.rows(query))
    for reader, read in readers.items():
        try:
            found = in_order(read())
        except Exception as error:
            found = re.sub(r"\n\s*at .*", "", str(error))  # Without Java's stack.
        if found != wanted:
            yield f"{query} gives\n{wanted}\nbut {reader} gives\n{found}"


def assert_equal(delta, subject, versions, spark_fails=()):
    assert list(subject.history()) == list(versions)
    query = f"select * from {source(subject)}"
    for version in versions:
        past = (
            (query,) if version == versions[-1] else (f"{query} version as of {version}", version)
        )
        wrong = list(differences(delta, subject, *past))
        if version in spark_fails:
            (complaint,) = wrong
            assert re.search("(?s)but Spark gives\n.*is not in the store", complaint), complaint
        else:
            assert not wrong, "\n\n".join(wrong)


def assert_mapped(delta, subject, kind, versions, first_with_ids):
    """Iceberg's Java reader fails on a file that has ids, but none in its lists and maps."""
    assert_equal(delta, subject, versions, () if kind == "struct" else versions[first_with_ids:])
    subject.run("compact", full="true")
    assert list(differences(delta, subject, f"select * from {source(subject)}")) == []


def create_nested(delta, subject, kind, properties=""):
    delta.run(
        f"""create table {source(subject)} using delta partitioned by (p) {properties} as
            select /*+ coalesce(1) */ * from values
                (1, 'a', 10, 'x y', {NESTED[kind][0]}), (2, null, 20, null, null)
            as t(id, old, gone, p, nested)"""
    )


def rename_drop_and_insert(delta, subject, kind):
    delta.run(
        f"alter table {source(subject)} rename column old to new",
        f"alter table {source(subject)} drop column gone",
        f"insert into {source(subject)} values (3, 'c', 'z', {NESTED[kind][1]})",
    )


def test_partitions_and_int96(delta, imported):
    table = source(imported)
    delta.run(f"create table {table} using delta partitioned by (p, at) as {PARTITIONED}")
    assert "INT96" in physical_types(imported)
    imported.take("delta", key=["id"])
    assert_equal(delta, imported, [0])
    assert [imported.get(2)] == delta.rows(f"select * from {table} where id = 2")


def test_deletion_vectors_optimize_and_a_v2_checkpoint(delta, imported):
    table = source(imported)
    delta.run(
        f"""create table {table} using delta tblproperties (
            'delta.enableDeletionVectors' = 'true',
            'delta.checkpointPolicy' = 'v2', 'delta.checkpointInterval' = '3'
        ) as select id, 'first' as v from range(0, 8, 1, 1)""",
        f"delete from {table} where id = 1",
        f"update {table} set v = 'updated' where id = 2",
        f"""merge into {table} t using (values (3, 'merged'), (4, null), (9, 'new') as s(id, v)) s
            on t.id = s.id when matched and s.v is null then delete
            when matched then update set * when not matched then insert *""",
        f"optimize {table}",
    )
    for version in (1, 2, 3):
        assert any("deletionVector" in add for add in actions(imported, version, "add"))
    imported.take("delta", key=["id"])
    assert_equal(delta, imported, range(5))
    assert imported.history()[4]["summary"]["operation"] == "replace"
    assert imported.lookup([{"id": 1}, {"id": 3}]) == [None, {"id": 3, "v": "merged"}]

    # Once the log has been cleaned, only the checkpoint's sidecar has the files and their vectors.
    log = imported.folder / "_delta_log"
    assert list(log.glob(f"{3:020}.checkpoint.*.*")) and list(log.glob("_sidecars/*.parquet"))
    for version in range(3):
        (log / f"{version:020}.json").unlink()
    late = Imported(imported.server, imported.folder)
    late.take("delta")
    assert_equal(delta, late, [3, 4])


@pytest.mark.parametrize("kind", ["struct", "array"])
def test_column_mapping(delta, imported, kind):
    create_nested(delta, imported, kind, MAPPING)
    rename_drop_and_insert(delta, imported, kind)
    imported.take("delta")
    assert_mapped(delta, imported, kind, range(4), 0)


@pytest.mark.parametrize("kind", ["struct", "map"])
def test_column_mapping_after_the_first_import(delta, imported, kind):
    create_nested(delta, imported, kind)
    imported.take("delta")
    assert_equal(delta, imported, [0])
    delta.run(f"alter table {source(imported)} set {MAPPING}")
    rename_drop_and_insert(delta, imported, kind)
    imported.take("delta")
    assert_mapped(delta, imported, kind, range(5), 4)


def test_a_folder_of_plain_parquet(delta, imported):
    folder = str(imported.folder)
    delta.session.sql(PARTITIONED).write.parquet(folder, "append", partitionBy=["p", "at"])
    assert "INT96" in physical_types(imported)
    imported.take("hive", partition_types={"at": "timestamptz"})
    query = f"select id, seen, p, cast(at as timestamp) as at from parquet.`{folder}`"
    assert list(differences(delta, imported, query)) == []
