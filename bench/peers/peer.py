"""What the benchmarks ask of a peer, and what they say of one that fails."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bench.report import Row
from bench.workspace import Workspace


class PeerError(Exception):
    """A peer would not install or run. The other peers are still measured."""

    def row(self, subject: str, peer: str) -> Row:
        reason = " ".join(str(self).replace("|", "/").split())[:400]
        return Row(subject, "", "the peer runs", is_met=False, yardstick=f"{peer} failed: {reason}")


class Orders(Protocol):
    """A table that was loaded with TPC-H's orders."""

    def upsert(self, batch: Path, seconds: list[float]) -> None:
        """Appends the time until a new reader would see the rows of a Parquet file."""

    def settle(self) -> float:
        """The seconds that the table's services still need for what the upserts so far call for."""

    def query(self) -> str:
        """How DuckDB reads the rows that the table holds now."""


@dataclass(frozen=True)
class Writer:
    name: str
    load: Callable[[Workspace], AbstractContextManager[Orders]]
    warm_ups: Mapping[str, int]  # For each skew, the batches that come first and do not count.
    runs: int
    has_services: bool = False
