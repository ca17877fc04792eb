"""A real spark-sql does the rewrites that frazil hands to it."""

import sys
from pathlib import Path

import pytest

from tests.support import jvm
from tests.support.handmade_tables import new_table
from tests.support.judges import by_id
from tests.support.rest import RawTable, field, rename, struct
from tests.support.server import Worker
from tests.support.spark import ARTIFACTS, SETTINGS
from tests.support.tables import Subject, eventually

pytestmark = pytest.mark.engines

SCHEMA = struct(
    field(1, "id", "long", True),
    field(2, "ki`nd", "string"),
    field(3, "at", "timestamptz"),
    field(4, "n", "int"),
    field(5, "price", "decimal(9, 2)"),
    key=(1,),
)
ODD = "it's; ${x} --é\\"
USUAL = {"ki`nd": ODD, "at": "2026-02-03T04:05:06+00:00", "n": 7, "price": "1.50"}


@pytest.fixture
def server(start_server, tmp_path):
    import pyspark

    replica = start_server("--no-services")
    settings = SETTINGS | {
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "rest",
        "spark.sql.catalog.lake.uri": replica.url,
        "spark.sql.defaultCatalog": "spark_catalog",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.driver.extraClassPath": jvm.class_path(*ARTIFACTS),
        "spark.driver.extraJavaOptions": f"-XX:TieredStopAtLevel=1 -Dderby.system.home={tmp_path}",
        "spark.sql.warehouse.dir": tmp_path / "warehouse",
        "spark.local.dir": tmp_path / "scratch",
    }
    home = Path(pyspark.__file__).parent
    flags = ["--spark-sql", str(home / "bin/spark-sql"), "--spark-catalog", "lake"]
    flags += [f"--spark-argument=--conf={key}={value}" for key, value in settings.items()]
    env = {"SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    worker = Worker(tmp_path, [*replica.shared_flags(), *flags], env).start()
    yield replica
    worker.stop()


def paths(table):
    return {task.file.file_path for task in table.load().scan().plan_files()}


@pytest.mark.parametrize(
    ("service", "order"),
    [
        ("compact", {}),
        pytest.param("cluster", {"frazil.cluster.by": "zorder(id, n)"}, marks=pytest.mark.full),
    ],
)
def test_spark_rewrites_one_partition(server, service, order):
    by = [(2, "identity"), (3, "month"), (4, "bucket[4]"), (5, "identity")]
    made = new_table(server, schema=SCHEMA, partition_by=by, properties=order).subject
    namespace, name = made.identifier[0], "o'; `${y}` é"
    assert rename(RawTable(server.http, namespace), RawTable(server.http, namespace, name)).ok
    table = Subject(server, namespace, name)
    others = [{"ki`nd": None}, {"at": "2026-03-01T00:00:00+00:00"}, {"n": 1}, {"price": "1.51"}]
    table.write([USUAL | {"id": 100 + i} | other for i, other in enumerate(others)])
    table.run(service)
    neighbours = paths(table)
    for key in (0, 2, 4, 1):
        table.write([USUAL | {"id": key}, USUAL | {"id": key + 1}])
    rows = by_id(table.rows())
    table.set_properties({"frazil.spark.min-bytes": "1", "frazil.spark.quiet-ms": "0"})

    job = server.http.post(f"{table.path}/services/{service}").json()
    path = f"/frazil/v1/jobs/{job['id']}"
    eventually(lambda: server.http.get(path).json()["state"] not in ("queued", "running"), 300)
    job = server.http.get(path).json()
    assert job["state"] == "completed", job
    assert (job["result"]["delegated-partitions"], job["result"]["rewritten-data-files"]) == (1, 4)
    assert (
        len(neighbours) == 4 and len(paths(table) - neighbours) == 1 and neighbours < paths(table)
    )
    assert any(s["summary"].get("engine-name") == "spark" for s in table.metadata()["snapshots"])
    assert sorted(table.load().scan().to_arrow()["id"].to_pylist()) == [row["id"] for row in rows]
    assert by_id(table.rows()) == rows and table.get(2)["ki`nd"] == ODD
    assert table.run(service)["result"]["rewritten-data-files"] == 0
