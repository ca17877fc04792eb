"""Which rewrites go to Spark, what it is told, and what comes of its ending."""

import os
from pathlib import Path

import pytest

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import duckdb_rows
from tests.support.rest import RawTable, ok, rename
from tests.support.stand_in_spark import StandInSpark
from tests.support.tables import Subject, eventually

ALL_TO_SPARK = {"frazil.spark.min-bytes": "1", "frazil.spark.quiet-ms": "0"}


@pytest.fixture
def spark(tmp_path):
    return StandInSpark(tmp_path)


@pytest.fixture
def server(start_server, spark):
    flags = [*spark.flags, "--spark-argument=--name", "--spark-argument", "a b; c"]
    return start_server(*flags, env={"FRAZIL_WAREHOUSE_NAME": "unseen", "PGPASSWORD": "unseen"})


def start(table, service="compact"):
    return "/frazil/v1/jobs/" + str(
        table.server.http.post(f"{table.path}/services/{service}").json()["id"]
    )


def ended(server, job):
    return ok(server.http.get(job, params={"wait": "true"}))


def two_files(server, properties=None):
    engine = new_table(server, properties=ALL_TO_SPARK | (properties or {}))
    return engine, [engine.append(keyed_rows(key)) for key in (2, 1)]


def test_only_large_partitions_that_are_at_rest_go(server, spark):
    engine = new_table(server, partition_by=[(2, "identity")])
    files = {}
    for v, count, age_ms in [("large", 3, 2 * 3600_000), ("small", 2, 2 * 3600_000), ("hot", 3, 0)]:
        keys = range(len(files) * 10, len(files) * 10 + count)
        files[v] = [engine.data_file(keyed_rows(key, v=v), [v]) for key in keys]
        engine.commit(*files[v], age_ms=age_ms)
    size = sum(file["file_size_in_bytes"] for file in files["small"])
    table, rows = engine.subject, duckdb_rows(engine.subject)
    table.set_properties({"frazil.spark.min-bytes": str(size + 1)})
    assert table.run("compact", dry_run=True)["result"]["delegated-partitions"] == 1

    job = start(table)
    *arguments, sql = spark.await_call()
    assert arguments[-3:] == ["--name", "a b; c", "-e"]
    assert r"where => '`v` = \u0027large\u0027'" in sql and "binpack" in sql
    assert "unseen" not in (spark.folder / "variables").read_text()
    assert ok(server.http.get(job))["state"] == "running"
    whole = engine.data_file(keyed_rows(0, 1, 2, v="large"), ["large"])
    engine.commit(whole, remove=files["large"], operation="replace")
    spark.end(output="all done")
    result = ended(server, job)["result"]
    assert (result["delegated-partitions"], result["rewritten-data-files"]) == (1, 8)
    assert len(engine.files()) == 3 and duckdb_rows(table) == rows
    assert "Spark: all done" in server.log


def test_names_stay_names(server, spark):
    engine, _ = two_files(server)
    namespace, name = engine.subject.identifier[0], "a`'); DROP $(x) ${y} --é😀\\"
    assert rename(RawTable(server.http, namespace), RawTable(server.http, namespace, name)).ok
    start(Subject(server, namespace, name))
    quoted = (
        r"`a``\u0027)\u003b DROP \u0024(x) \u0024\u007by\u007d -\u002d\u00e9\ud83d\ude00\u005c`"
    )
    assert f"(table => '`frazil`.`{namespace}`.{quoted}', strategy" in spark.await_call()[-1]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (1, "ended with code 1: ValidationException: it lost"),
        (0, "does its catalog frazil lead here"),
    ],
)
def test_a_failure_fails_the_job_and_is_tried_later(server, spark, code, words):
    engine, files = two_files(server, {"frazil.compact.min-files": "2"})
    table = engine.subject
    table.set_properties({"frazil.services.enabled": "true"})
    spark.await_call()
    spark.end(code, "WARN a line\nValidationException: it lost\n\tat a.frame\nlast words")
    spark.await_call()
    job = table.status()["services"]["compact"]["last-job"]
    assert job["state"] == "failed" and words in job["error"]
    engine.commit(engine.data_file(keyed_rows(1, 2)), remove=files, operation="replace")
    spark.end()
    eventually(lambda: table.status()["services"]["compact"]["last-job"]["state"] == "completed")


def test_each_partition_is_judged_in_its_turn_and_fails_alone(server, spark):
    engine = new_table(
        server, partition_by=[(2, "identity")], properties={"frazil.spark.min-bytes": "1"}
    )
    for at, v in enumerate("abcd"):
        files = [engine.data_file(keyed_rows(at * 2 + i, v=v), [v]) for i in range(2)]
        engine.commit(*files, age_ms=0 if v == "d" else 2 * 3600_000)
    job, namespace = start(engine.subject), engine.subject.identifier[0]
    assert r"\u0027a\u0027" in spark.await_call()[-1]
    engine.append(keyed_rows(99, v="b"), ["b"])
    assert rename(RawTable(server.http, namespace), RawTable(server.http, namespace, "u")).ok
    spark.end(1)
    sql = spark.await_call()[-1]
    assert r"\u0027c\u0027" in sql and ".`u`" in sql
    spark.end(1)
    job = ended(server, job)
    assert (job["state"], job["result"]["rewritten-data-files"]) == ("failed", 2)


def test_cancelling_ends_the_program(server, spark):
    job = start(two_files(server)[0].subject)
    spark.await_call()
    process = Path(f"/proc/{spark.pid}")
    assert set(os.listdir(process / "fd")) <= {"0", "1", "2", "10"}  # The last is its script.
    assert server.http.delete(job).ok
    eventually(lambda: not process.exists())
    assert ended(server, job)["state"] == "cancelled"


def test_what_spark_has_sorted_is_not_sorted_again(server, spark):
    engine, files = two_files(server, {"frazil.cluster.by": "zorder(id, v)"})
    job = start(engine.subject, "cluster")
    assert "sort_order => 'zorder(`id`, `v`)', strategy => 'sort'" in spark.await_call()[-1]
    halves = [engine.data_file(keyed_rows(key)) for key in (1, 2)]
    engine.commit(*halves, remove=files, operation="replace")
    spark.end()
    assert ended(server, job)["state"] == "completed"
    assert engine.subject.run("cluster")["result"]["rewritten-data-files"] == 0
    engine.subject.set_properties({"frazil.cluster.by": "v desc"})
    start(engine.subject, "cluster")
    assert "sort_order => '`v` DESC NULLS LAST'" in spark.await_call()[-1]


def test_a_missing_program_is_named(start_server, tmp_path):
    table = two_files(start_server("--spark-sql", str(tmp_path / "absent")))[0].subject
    assert "absent: No such file" in table.run("compact", "failed")["error"]
