"""One local Spark, with frazil as its default catalog."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support import jvm
from tests.support.arrow_json import json_rows
from tests.support.server import Server

ARTIFACTS = [
    f"org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:{jvm.ICEBERG_VERSION}",
    f"org.apache.iceberg:iceberg-aws-bundle:{jvm.ICEBERG_VERSION}",
]
DELTA_VERSION = "4.4.1"
# Without their dependencies, which would hide Spark's own versions of Jackson and Parquet.
DELTA_ARTIFACTS = [
    f"io.delta:delta-spark_4.1_2.13:{DELTA_VERSION}",
    f"io.delta:delta-storage:{DELTA_VERSION}",
    f"io.delta:delta-kernel-api:{DELTA_VERSION}",
    f"io.delta:delta-kernel-defaults:{DELTA_VERSION}",
    f"io.delta:delta-kernel-unitycatalog:{DELTA_VERSION}",
    "io.unitycatalog:unitycatalog-client:0.6.0",
    "io.unitycatalog:unitycatalog-hadoop:0.6.0",
]
DELTA_SETTINGS = {
    "spark.sql.defaultCatalog": "spark_catalog",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
}
SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.defaultCatalog": "frazil",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    # Tables are tiny, so compiling and replanning a query would cost more than running it.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
}


class Spark:
    def __init__(self, session: Any) -> None:
        self.session = session

    def add_catalog(self, name: str, server: Server, **options: str) -> None:
        prefix = f"spark.sql.catalog.{name}"
        self.session.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
        for key, value in {"type": "rest", "uri": server.url, "cache-enabled": "false"}.items():
            self.session.conf.set(f"{prefix}.{key}", value)
        for key, value in options.items():
            self.session.conf.set(f"{prefix}.{key}", value)

    def with_delta(self) -> "Spark":
        """Another session in the same JVM, so that Delta's extension changes no other test."""
        context = self.session.sparkContext
        builder = context._jvm.org.apache.spark.sql.classic.SparkSession.builder()
        builder.withExtensions(context._jvm.io.delta.sql.DeltaSparkSessionExtension())
        session = type(self.session)(context, builder.create())
        for key, value in DELTA_SETTINGS.items():
            session.conf.set(key, value)
        return Spark(session)

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.session.sql(statement)

    def rows(self, query: str) -> list[dict[str, Any]]:
        """In the JSON forms that frazil gives rows."""
        return json_rows(self.session.sql(query).toArrow())

    def tuples(self, query: str) -> list[tuple[Any, ...]]:
        return sorted(tuple(row) for row in self.session.sql(query).collect())

    def call(self, procedure: str) -> list[Any]:
        return self.session.sql(f"call system.{procedure}").collect()


@contextmanager
def start_spark(folder: Path) -> Iterator[Spark]:
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    options = [option for option in jvm.JAVA_OPTIONS if not option.startswith("-Xmx")]
    classes = [jvm.class_path(*ARTIFACTS), jvm.class_path(*DELTA_ARTIFACTS, exclude=["*:*"])]
    session = SparkSession.builder.config(
        map={
            **SETTINGS,
            "spark.driver.extraClassPath": os.pathsep.join(classes),
            "spark.driver.extraJavaOptions": " ".join(options),
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
            "spark.local.dir": str(folder / "scratch"),
        }
    ).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    process = session.sparkContext._gateway.proc
    try:
        yield Spark(session)
    finally:
        session.stop()
        process.stdin.close()  # The JVM ends when its input does.
        process.wait()
