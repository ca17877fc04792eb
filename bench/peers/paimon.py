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
from tests.support.other_formats import PAIMON, PAIMON_LIBRARIES, PAIMON_VERSION

SOURCE = Path(__file__).with_name("PaimonTable.java")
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
    classes = jars(PAIMON, is_bundle=True) + jars(*PAIMON_LIBRARIES) + hadoop_jars(space)
    options = OPTIONS | hadoop_settings(space, "hadoop.")
    with space.store.place() as url, run_java(space, SOURCE, classes, options) as java:
        java.ask(f"create\t{hadoop_url(url)}")
        java.ask("\t".join(["write", *map(str, tpch.orders(space))]))
        yield PaimonOrders(java)


# The first batch to touch a file also builds the local copy in which its keys are looked up.
WRITER = Writer(
    f"Paimon {PAIMON_VERSION}",
    load,
    warm_ups={"recent-heavy": 20, "uniform": 3},
    runs=40,
    has_services=True,
)
