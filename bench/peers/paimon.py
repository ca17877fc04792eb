"""Paimon's primary-key table with deletion vectors, through its Java API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import tpch
from bench.measure import timed
from bench.peers.java import Java, hadoop_jars, hadoop_settings, hadoop_url, jars, run_java
from bench.peers.peer import Writer
from bench.peers.spark import CORES
from bench.workspace import Workspace, read_parquet

VERSION = "1.2.0"
BUNDLE = f"org.apache.paimon:paimon-bundle:{VERSION}"
LIBRARIES = (
    "org.apache.hadoop:hadoop-client-runtime:3.3.4",
    "org.apache.commons:commons-lang3:3.12.0",
)
OPTIONS = {"bucket": str(CORES), "deletion-vectors.enabled": "true"}


@dataclass
class PaimonOrders:
    java: Java

    def upsert(self, batch: Path, seconds: list[float]) -> None:
        with timed(seconds):
            self.java.ask(f"write\t{batch}")

    def settle(self) -> float:
        """Each commit has waited for its compaction, and has expired old snapshots."""
        return 0

    def query(self) -> str:
        file = self.java.folder / "export.parquet"
        self.java.ask(f"export\t{file}")
        return read_parquet([file])


@contextmanager
def load(space: Workspace) -> Iterator[PaimonOrders]:
    classes = jars(BUNDLE, is_bundle=True) + jars(*LIBRARIES) + hadoop_jars(space)
    options = OPTIONS | hadoop_settings(space, "hadoop.")
    with space.store.place() as url, run_java(space, "PaimonTable.java", classes, options) as java:
        java.ask(f"create\t{hadoop_url(url)}")
        java.ask("\t".join(["write", *map(str, tpch.orders(space))]))
        yield PaimonOrders(java)


# The first batch to touch a file also builds the local copy in which its keys are looked up.
WRITER = Writer(
    f"Paimon {VERSION}",
    load,
    warm_ups={"recent-heavy": 20, "uniform": 3},
    runs=40,
    has_services=True,
)
