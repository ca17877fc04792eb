"""Java reads and maintains the files that frazil writes, and frazil those that Java writes."""

import datetime
import os
import re
import time

import pyarrow.parquet as pq
import pytest

from tests.support.arrow_json import assert_same_rows
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, reachable_files, stored_files
from tests.support.readers import SparkReader, assert_reads
from tests.support.rest import local_path
from tests.support.samples import KINDS, NESTED, Sample
from tests.support.tables import NO_HISTORY

pytestmark = pytest.mark.engines

VECTORIZED = "read.parquet.vectorization.enabled"
MERGE_ON_READ = {f"write.{verb}.mode": "merge-on-read" for verb in ("merge", "update", "delete")}


def name(subject):
    return ".".join(subject.identifier)


def waste(subject):
    """The folder of each file that nothing needs."""
    # Hadoop spells paths `file:/`, and puts a hidden checksum beside each file that it writes.
    stored = {file for file in stored_files(subject.metadata()["location"]) if ".crc" not in file}
    needed = {re.sub("file:/+", "file:///", file) for file in reachable_files(subject.load())}
    assert needed <= stored
    return [local_path(file).parent.name for file in stored - needed]


def assert_java_has_cleaned(subject):
    """Its expiry leaves just the row map, of which it knows nothing, and `clean` takes that."""
    assert waste(subject) == ["row-maps"]
    subject.set_properties({"frazil.clean.grace-ms": "0"})
    subject.run("clean")
    assert waste(subject) == []


@pytest.mark.parametrize("version", [2, 3])
def test_the_vectorized_reader(spark, server, version):
    """A nested column would make Spark read row by row."""
    sample = Sample(server, version, "flat", [*SparkReader.unreadable, *NESTED])
    sample.subject.set_properties({VECTORIZED: "true"})
    scan = spark.session.sql(f"select * from {name(sample.subject)}")
    assert "ColumnarToRow" in scan._jdf.queryExecution().executedPlan().toString()
    assert_same_rows(spark.rows(f"select * from {name(sample.subject)} order by id"), sample.rows())


@pytest.mark.parametrize(
    ("version", "layout", "pages"), [(2, "identity", "v1"), (3, "transforms", "v2")]
)
def test_frazil_works_on_every_type_as_java_writes_it(spark, server, version, layout, pages):
    sample = SparkReader(spark).sample(server, version, layout)
    subject, table = sample.subject, name(sample.subject)
    subject.set_properties(MERGE_ON_READ | {"write.parquet.page-version": pages})
    spark.run(f"insert overwrite {table} select * from {table}")
    spark.run(f"update {table} set small = small where id in (1, 3)")
    rows = sample.rows()
    assert_same_rows(subject.lookup([{"id": row["id"]} for row in rows]), rows)

    assert subject.write(rows[::2]) == {"updated": len(rows[::2])}
    subject.set_properties(NO_HISTORY)
    subject.run("compact", full=True)
    assert subject.status()["data-files"] == KINDS  # Both put a row in the same partition.
    subject.run("clean")
    assert waste(subject) == []
    assert_reads(SparkReader(spark), sample)


@pytest.mark.parametrize("writer", ["frazil", "pyarrow", "java"])
def test_row_groups_that_compaction_copies(spark, server, writer):
    """parquet-java's own reader, unlike Iceberg's, also skips pages by their index."""
    count, properties = 30_000, {"write.parquet.bloom-filter-enabled.column.v": "true"}
    properties |= {"write.parquet.page-row-limit": "1000", "frazil.compact.encode-saving": "1"}
    engine = new_table(server, 2, properties)
    subject, table = engine.subject, name(engine.subject)
    for first in (0, count):
        rows = [{"id": key, "v": f"v{key}"} for key in range(first, first + count)]
        if writer == "frazil":
            subject.write(rows)
        elif writer == "pyarrow":
            engine.append(rows, write_page_index=True, data_page_size=4000, compression="zstd")
        else:
            # Spark would store a value that cannot be null as required, unlike the table's.
            keys = f"range({first}, {first + count}, 1, 1)"
            spark.run(f"insert into {table} select id, nullif('v' || id, '') from {keys}")
    subject.run("compact", full=True)
    (file,) = engine.refresh().files()
    assert pq.read_metadata(local_path(file["file_path"])).num_row_groups == 2

    spark.session.read.parquet(file["file_path"]).createOrReplaceTempView("bare_file")
    scans = [
        f"select count(*), sum(id) from {source} where {condition}"
        for source in (table, "bare_file")
        for condition in ("v in ('v999', 'v1000', 'v45000')", "id between 29999 and 31000")
    ]
    for vectorized in ("true", "false"):
        subject.set_properties({VECTORIZED: vectorized})
        spark.run(f"set spark.sql.parquet.enableVectorizedReader = {vectorized}")
        found = spark.tuples(" union all ".join(scans))
        assert found == [(3, 46_999)] * 2 + [(1002, sum(range(29_999, 31_001)))] * 2


def test_row_lineage_survives_each_others_rewrites(spark, server):
    subject = new_table(server, 3, MERGE_ON_READ).subject
    table = name(subject)

    def lineage():
        return spark.tuples(f"select id, _row_id, _last_updated_sequence_number from {table}")

    subject.write(keyed_rows(0, 1, 2, 3))
    assert lineage() == [(0, 0, 1), (1, 1, 1), (2, 2, 1), (3, 3, 1)]
    subject.write(keyed_rows(1, v="frazil"))
    spark.run(f"update {table} set v = 'spark' where id = 2")
    expected = [(0, 0, 1), (1, 1, 2), (2, 2, 3), (3, 3, 1)]
    assert lineage() == expected
    subject.run("compact", full=True)
    assert lineage() == expected
    spark.call(f"rewrite_data_files('{table}', options => map('rewrite-all', 'true'))")
    subject.write(keyed_rows(3, 4, v="frazil"))
    *kept, (_, new_row_id, _) = lineage()
    assert kept == [*expected[:3], (3, 3, 6)] and new_row_id > 3


@pytest.mark.parametrize("version", [2, 3])
def test_javas_maintenance_of_frazils_table(spark, server, version):
    subject = new_table(server, version, partition_by=[(1, "bucket[2]")]).subject
    table = name(subject)
    subject.write(keyed_rows(*range(8)))
    subject.write(keyed_rows(0, 1, v="y"))
    subject.run("compact", full=True)
    subject.write(keyed_rows(2, 3, v="y"))
    subject.write(keyed_rows(4, 5, v="y"))
    expected = keyed_rows(*range(6), v="y") + keyed_rows(6, 7)

    stray = local_path(subject.metadata()["location"]) / "data" / "stray.parquet"
    stray.touch()
    for file in stray.parents[1].rglob("*"):
        if file.parent.name != "markers":  # One may be replaced just now.
            os.utime(file, (time.time() - 5 * 86_400,) * 2)
    orphans = spark.call(f"remove_orphan_files('{table}')")
    assert [os.path.basename(path) for (path,) in orphans] == [stray.name]

    now = datetime.datetime.now(datetime.UTC)
    (expired,) = spark.call(f"expire_snapshots('{table}', timestamp '{now}')")
    assert expired.deleted_data_files_count >= 3
    assert_java_has_cleaned(subject)
    assert_rows(subject, expected)

    everything = "options => map('rewrite-all', 'true')"
    for procedure in (
        f"rewrite_position_delete_files('{table}', {everything})",
        f"rewrite_manifests('{table}')",
        f"rewrite_data_files('{table}', 'sort', 'id desc', {everything})",
        f"compute_table_stats('{table}')",
        f"compute_partition_stats('{table}')",
    ):
        spark.call(procedure)
        assert subject.lookup([{"id": key} for key in range(8)]) == expected, procedure

    subject.set_properties(NO_HISTORY)
    subject.run("clean")
    metadata = subject.metadata()
    for (statistics,) in (metadata["statistics"], metadata["partition-statistics"]):
        assert local_path(statistics["statistics-path"]).exists()
    assert_rows(subject, expected)


def test_javas_incremental_expiry_trusts_our_manifests(spark, server):
    """Outside Spark's procedure, Java deletes whatever an expired snapshot marks as deleted."""
    subject = new_table(server, 3).subject
    for key in range(3):
        subject.write(keyed_rows(0, 1, 2, 3) if key == 0 else keyed_rows(key, v="y"))
    subject.run("compact", full=True)
    subject.write(keyed_rows(3, v="y"))
    subject.write(keyed_rows(0, v="y"))
    subject.write(keyed_rows(4, v="y"))
    session = spark.session
    util = session._jvm.org.apache.iceberg.spark.Spark3Util
    table = util.loadIcebergTable(session._jsparkSession, name(subject))
    table.expireSnapshots().expireOlderThan(int(time.time() * 1000) + 1).commit()
    assert len(subject.metadata()["snapshots"]) == 1
    assert_java_has_cleaned(subject)
    assert_rows(subject, keyed_rows(*range(5), v="y"))


def test_metadata_tables_agree_with_our_summaries(spark, server):
    subject = new_table(server, 2, partition_by=[(2, "identity")]).subject
    table = name(subject)
    subject.write(keyed_rows(1, 2, 3))
    subject.write(keyed_rows(1, v="y"))
    summary = subject.load().current_snapshot().summary
    totals = "count(*), sum(record_count), sum(file_size_in_bytes)"
    assert spark.tuples(f"select {totals} from {table}.files") == [
        (3, 5, int(summary["total-files-size"]))
    ]
    counts = "partition.part0, record_count, position_delete_record_count"
    assert spark.tuples(f"select {counts} from {table}.partitions") == [("x", 3, 1), ("y", 1, 0)]
    assert spark.tuples(f"select pos from {table}.position_deletes") == [(0,)]
    assert spark.tuples(f"select operation from {table}.snapshots") == [("append",), ("overwrite",)]
    assert spark.tuples(f"select count(*), min(id), max(id) from {table}") == [(3, 1, 3)]


@pytest.mark.parametrize(("version", "layout"), [(2, "identity"), (3, "transforms")])
def test_javas_avro_files_of_every_type_become_parquet(spark, server, version, layout):
    sample = SparkReader(spark).sample(server, version, layout)
    subject, table = sample.subject, name(sample.subject)
    subject.set_properties(MERGE_ON_READ | {"write.format.default": "avro"})
    spark.run(f"insert overwrite {table} select * from {table}")
    spark.run(f"update {table} set small = small where id in (1, 3)")
    formats = f"select distinct file_format from {table}.files"
    assert spark.tuples(formats) == [("AVRO",), ("PUFFIN",)][: version - 1]
    rows = sample.rows()
    assert_same_rows(subject.lookup([{"id": row["id"]} for row in rows]), rows)

    subject.run("compact", full=True)
    assert spark.tuples(formats) == [("PARQUET",)]
    assert_same_rows(spark.rows(f"select * from {table} order by id"), rows)


@pytest.mark.parametrize("version", [2, 3])
def test_javas_compaction_cannot_revive_rows_over_a_conversion(spark, server, version):
    engine = new_table(server, version)
    subject, session = engine.subject, spark.session
    engine.append(keyed_rows(1, 2))
    iceberg = session._jvm.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, name(subject))
    read = table.currentSnapshot()
    old = table.newScan().planFiles().iterator().next().file()
    copy = engine.data_file(keyed_rows(1, 2))["file_path"]
    new = iceberg.DataFiles.builder(table.spec()).copy(old).withPath(copy).build()
    rewrite = table.newRewrite().validateFromSnapshot(read.snapshotId())
    rewrite.dataSequenceNumber(read.sequenceNumber()).deleteFile(old).addFile(new)

    engine.commit(engine.equality_deletes([{"id": 1}]))
    subject.run("deletes")
    with pytest.raises(Exception, match="found new position delete"):
        rewrite.commit()
    assert spark.tuples(f"select id from {name(subject)}") == [(2,)]


@pytest.mark.parametrize("version", [2, 3])
def test_java_builds_on_our_partition_statistics(spark, server, version):
    engine = new_table(server, version, partition_by=[(2, "identity")])
    engine.subject.write([{"id": key, "v": "ab"[key % 2]} for key in range(10)])
    engine.subject.write([{"id": 0}], op="delete")
    engine.subject.run("statistics")
    table = f"{engine.subject.identifier[0]}.t"
    spark.run(f"insert into {table} values (20, 'a')")
    ((path,),) = spark.call(f"compute_partition_stats('{table}')")
    rows = pq.read_table(local_path(path)).to_pylist()
    counts = [(row["data_record_count"], row["position_delete_record_count"]) for row in rows]
    assert counts == [(6, 1), (5, 0)]
    first = engine.refresh().metadata["snapshots"][0]
    assert rows[1]["last_updated_snapshot_id"] == first["snapshot-id"]
