"""Hudi's merge-on-read table with its record index, written by Spark SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import tpch
from bench.measure import expect_equal, timed
from bench.peers.java import Java, hadoop_jars, hadoop_settings, hadoop_url, jars
from bench.peers.peer import Writer
from bench.peers.spark import run_spark, stage
from bench.store import Store
from bench.workspace import Workspace
from tests.support.other_formats import HUDI, HUDI_SETTINGS, HUDI_VERSION, SPARK

CYCLE = 5  # By default, Hudi compacts after so many commits.
SPARK_SETTINGS = HUDI_SETTINGS | {
    "spark.kryo.registrator": "org.apache.spark.HoodieSparkKryoRegistrar",
    "spark.kryoserializer.buffer.max": "512m",
    "spark.driver.maxResultSize": "2g",
    # A task, and so a file group, for each input file, which keeps recent keys together.
    "spark.sql.files.openCostInBytes": "128m",
}
SETTINGS = {
    "hoodie.compact.inline": "true",
    "hoodie.parquet.compression.codec": "zstd",
    # The timeline server would listen on every interface.
    "hoodie.embed.timeline.server": "false",
    "hoodie.write.markers.type": "DIRECT",
    "hoodie.spark.sql.insert.into.operation": "bulk_insert",
}
# The first warm-up then builds the index from the loaded files, and leaves it compacted.
AFTER_LOAD = {
    "hoodie.index.type": "GLOBAL_RECORD_LEVEL_INDEX",
    "hoodie.metadata.global.record.level.index.enable": "true",
    "hoodie.spark.sql.insert.into.operation": "upsert",
}


@dataclass
class HudiOrders:
    spark: Java
    store: Store
    url: str
    columns: list[str]  # Without those that Hudi adds.
    commits: int = 1

    def upsert(self, batch: Path, seconds: list[float]) -> None:
        stage(self.spark, batch)
        with timed(seconds):
            self.spark.ask("insert into orders select * from batch")
        self.commits += 1

    def settle(self) -> float:
        """The services are inline, so this only checks that they ran."""
        instants = self.store.names(f"{self.url}/.hoodie/timeline")
        compactions = sum(name.endswith(".commit") for name in instants)
        expect_equal("Hudi's compactions", compactions, self.commits // CYCLE)
        indexes = self.store.names(f"{self.url}/.hoodie/metadata")
        expect_equal("Hudi has a record index", "record_index" in indexes, True)
        return 0

    def query(self) -> str:
        folder = self.spark.folder / "export"
        self.spark.ask(
            f"insert overwrite directory 'file://{folder}' using parquet"
            f" select {', '.join(self.columns)} from orders"
        )
        return f"from read_parquet('{folder}/*.parquet')"


@contextmanager
def load(space: Workspace) -> Iterator[HudiOrders]:
    classes = jars(*SPARK) + jars(HUDI, is_bundle=True) + hadoop_jars(space)
    settings = SPARK_SETTINGS | hadoop_settings(space, "spark.hadoop.")
    files = tpch.orders(space)
    schema = tpch.schema_of(files)
    columns = ", ".join(f"{field.name} {field.field_type}" for field in schema.fields)
    with space.store.place() as url, run_spark(space, classes, settings) as spark:
        for key, value in SETTINGS.items():
            spark.ask(f"set {key}={value}")
        spark.ask(
            f"create table orders ({columns}) using hudi location '{hadoop_url(url)}'"
            f" tblproperties (type = 'mor', primaryKey = '{tpch.KEY}')"
        )
        spark.ask(f"insert into orders select * from parquet.`{files[0].parent}`")
        for key, value in AFTER_LOAD.items():
            spark.ask(f"set {key}={value}")
        yield HudiOrders(spark, space.store, url, schema.column_names)


# The load and the warm-ups are one cycle, so each skew's runs end with their own compaction.
WRITER = Writer(
    f"Hudi {HUDI_VERSION}",
    load,
    warm_ups={"recent-heavy": CYCLE - 1},
    runs=CYCLE,
    has_services=True,
)
