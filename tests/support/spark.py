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
    session = SparkSession.builder.config(
        map={
            **SETTINGS,
            "spark.driver.extraClassPath": jvm.class_path(*ARTIFACTS),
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
