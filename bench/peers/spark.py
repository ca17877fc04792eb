"""Spark on all cores, and its MERGE and rewrite_data_files on tables in frazil's catalog."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.table import Table

from bench import tpch
from bench.measure import timed
from bench.peers.java import Java, jars, run_java
from bench.peers.peer import Writer
from bench.workspace import SERVICES_OFF, Workspace, iceberg_scan
from tests.support.jvm import SPARK_SQL
from tests.support.server import Server
from tests.support.spark import ARTIFACTS

VERSION = "4.1.4"
NAME = f"Spark {VERSION}"
CORES = len(os.sched_getaffinity(0))
SETTINGS = {
    "spark.master": f"local[{CORES}]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(CORES),
}


def run_spark(
    space: Workspace, classes: Sequence[Path], settings: Mapping[str, str]
) -> AbstractContextManager[Java]:
    return run_java(space, SPARK_SQL, classes, {**SETTINGS, **settings})


def stage(spark: Java, batch: Path) -> None:
    """Holds the rows in memory as the view `batch`, so that reading them is not timed."""
    spark.ask("uncache table if exists batch")
    spark.ask(f"create or replace temporary view batch using parquet options (path '{batch}')")
    spark.ask("cache table batch")


def run_on_iceberg(space: Workspace, server: Server) -> AbstractContextManager[Java]:
    catalog = {"type": "rest", "uri": server.url, "cache-enabled": "false"}
    catalog |= server.client_properties
    settings = {
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.frazil": "org.apache.iceberg.spark.SparkCatalog",
        **{f"spark.sql.catalog.frazil.{key}": value for key, value in catalog.items()},
    }
    classes = jars(f"org.apache.spark:spark-sql_2.13:{VERSION}") + jars(*ARTIFACTS)
    return run_spark(space, classes, settings)


def rewrite_data_files(spark: Java, table: Table, size: int) -> None:
    """Makes a group of files for each core, since one small group would be one task."""
    group_size = int(size / CORES * 1.1)
    spark.ask(
        f"call frazil.system.rewrite_data_files(table => '{'.'.join(table.name())}', options =>"
        f" map('rewrite-all', 'true', 'max-file-group-size-bytes', '{group_size}'))"
    )


@dataclass
class SparkOrders:
    spark: Java
    table: Table

    def upsert(self, batch: Path, seconds: list[float]) -> None:
        stage(self.spark, batch)
        with timed(seconds):
            self.spark.ask(
                f"merge into frazil.{'.'.join(self.table.name())} t using batch s"
                f" on t.{tpch.KEY} = s.{tpch.KEY}"
                " when matched then update set * when not matched then insert *"
            )

    def settle(self) -> float:
        return 0

    def query(self) -> str:
        return iceberg_scan(self.table)


@contextmanager
def load(space: Workspace) -> Iterator[SparkOrders]:
    properties = SERVICES_OFF | {"write.merge.mode": "merge-on-read"}
    with space.server_on_store() as server, run_on_iceberg(space, server) as spark:
        yield SparkOrders(spark, tpch.table_of(space, server, tpch.orders(space), properties))


WRITER = Writer(f"{NAME} `MERGE`", load, warm_ups={"recent-heavy": 3}, runs=3)
