"""Spark's commits against compactions and other writers, and Java's expiry after a rebase."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_rows, by_id, stored_files
from tests.support.meddler import Meddler
from tests.support.rest import local_path, set_ref, update
from tests.support.tables import eventually

pytestmark = pytest.mark.engines

MERGE_ON_READ = {f"write.{op}.mode": "merge-on-read" for op in ("delete", "update", "merge")}
NO_RETRY = {"commit.retry.num-retries": "0"}


@pytest.fixture(scope="module")
def meddler(spark, shared_server):
    with Meddler(shared_server) as proxy:
        spark.add_catalog("meddled", shared_server, uri=proxy.url)
        yield proxy


def two_files(server, version, properties):
    engine = new_table(server, version, NO_RETRY | properties)
    engine.append(keyed_rows(1, 2, 3))
    engine.append(keyed_rows(4, 5, 6))
    return engine, f"{engine.subject.identifier[0]}.t"


def expire_with_java(spark, engine, table, rows):
    """Java's own expiry, which follows DELETED entries, one snapshot at a time."""
    before = stored_files(engine.metadata["location"])
    loader = spark.session._jvm.org.apache.iceberg.spark.Spark3Util
    java_table = loader.loadIcebergTable(spark.session._jsparkSession, f"frazil.{table}")
    later = int((datetime.now(UTC) + timedelta(hours=1)).timestamp() * 1000)
    for kept in range(len(engine.refresh().metadata["snapshots"]) - 1, 0, -1):
        java_table.expireSnapshots().expireOlderThan(later).retainLast(kept).commit()
    assert len(engine.refresh().metadata["snapshots"]) == 1
    assert before - stored_files(engine.metadata["location"])
    for file in [*engine.files(), *engine.delete_files()]:
        assert local_path(file["file_path"]).exists()
    assert by_id(spark.rows(f"select * from {table}")) == by_id(rows)
    assert_rows(engine, rows)


UPDATED = keyed_rows(1, 3, 4, 5, 6) + keyed_rows(2, v="new")
MERGING = {"commit.manifest.min-count-to-merge": "2"}
REBASES = {
    "a merged append": (2, MERGING, "insert into {} values (7, 'x')", keyed_rows(*range(1, 8))),
    "position deletes": (2, MERGE_ON_READ, "update {} set v = 'new' where id = 2", UPDATED),
    "a vector": (3, MERGE_ON_READ, "update {} set v = 'new' where id = 2", UPDATED),
    "part of a group": (2, {}, "update {} set v = 'new' where id = 2", UPDATED),
    "part of a group, v3": (3, {}, "update {} set v = 'new' where id = 2", UPDATED),
    "a whole group": (2, {}, "insert overwrite {} values (7, 'x')", keyed_rows(7)),
}


@pytest.mark.parametrize("case", REBASES)
def test_java_expiry_after_a_rebase_whose_reply_was_lost(spark, server, meddler, case):
    version, properties, statement, rows = REBASES[case]
    engine, table = two_files(server, version, properties)
    meddler.statuses.clear()
    meddler.actions.append(lambda: engine.subject.run("compact") and "drop")
    spark.run(statement.format(f"meddled.{table}"))
    assert meddler.statuses == [200, 200]
    operations = [s["summary"]["operation"] for s in engine.refresh().metadata["snapshots"]]
    assert (len(operations), operations[2]) == (4, "replace")
    if version == 3:
        lineage = spark.tuples(f"select id, _row_id from {table}")
        assert lineage == [(key, key - 1) for key in range(1, 7)]
    spark.run(f"insert into {table} values (9, 'x')")
    expire_with_java(spark, engine, table, rows + keyed_rows(9))


def test_java_expiry_after_a_rebase_over_another_writer(spark, server, meddler):
    engine, table = two_files(server, 2, MERGING | {"frazil.commit.rebase": "appends"})
    meddler.actions.append(lambda: Engine(engine.subject).commit(remove=engine.files()[:1]))
    rows = keyed_rows(1, 2, 3, 7)
    spark.run(f"insert into meddled.{table} values (7, 'x')")
    expire_with_java(spark, engine, table, rows)


@pytest.mark.parametrize("version", [2, 3])
def test_java_expiry_after_a_rebase_that_only_renumbers(spark, server, meddler, version):
    engine, table = two_files(server, version, MERGE_ON_READ)
    engine.subject.commit(set_ref("other", engine.head))
    meddler.statuses.clear()
    meddler.actions.append(lambda: Engine(engine.subject, "other").append(keyed_rows(9)))
    spark.run(f"update meddled.{table} set v = 'new' where id = 2")
    assert meddler.statuses == [200] and engine.refresh().head["sequence-number"] == 4
    engine.subject.commit(update("remove-snapshot-ref", ref_name="other"))
    expire_with_java(spark, engine, table, UPDATED)


def test_java_expiry_after_a_rebase_of_equality_deletes(spark, server):
    engine, table = two_files(server, 2, {})
    engine.stage(engine.equality_deletes([{"id": 2}]), engine.data_file(keyed_rows(2, v="new")))
    engine.subject.run("compact")
    engine.land()
    assert engine.head["sequence-number"] == 4
    expire_with_java(spark, engine, table, UPDATED)


@contextmanager
def merging(spark, table, folder):
    """Within the block, a MERGE that updates row 2 has read the table and not yet committed."""

    def pause(key):
        (folder / "reached").touch()
        while not (folder / "released").exists():
            time.sleep(0.02)
        return key

    spark.session.udf.register("pause", pause, "long")
    statement = (
        f"merge into {table} t using (select pause(id) id from range(2, 3)) s on t.id = s.id"
        " when matched then update set v = 'new'"
    )
    with ThreadPoolExecutor(1) as pool:
        merge = pool.submit(spark.run, statement)
        try:
            eventually(lambda: (folder / "reached").exists() or merge.done())
            yield
        finally:
            (folder / "released").touch()
        merge.result()


def test_a_merge_fails_on_its_own_side_if_its_files_are_compacted(spark, server, tmp_path):
    engine, table = two_files(server, 2, {})
    with pytest.raises(Exception, match="ValidationException"), merging(spark, table, tmp_path):
        engine.subject.run("compact")
    assert_rows(engine, keyed_rows(*range(1, 7)))


def test_a_scheduled_compaction_waits_for_a_merge_and_rides_on_it(spark, server, tmp_path):
    eager = {"frazil.compact.quiet-ms": "0", "frazil.compact.min-files": "2"}
    engine, table = two_files(server, 2, MERGE_ON_READ | eager)
    spark.run(f"update {table} set v = 'x' where id = 6")

    def compaction():
        return engine.subject.status()["services"]["compact"].get("current-job", {})

    with merging(spark, table, tmp_path):
        engine.subject.set_properties({"frazil.services.enabled": "true"})
        eventually(lambda: compaction().get("state") == "waiting")
    snapshots = engine.refresh().metadata["snapshots"]
    assert [s["summary"]["operation"] for s in snapshots[-2:]] == ["overwrite", "replace"]
    assert_rows(engine, UPDATED)
