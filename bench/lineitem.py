"""Full compactions of TPC-H's lineitem against other engines, with scheduled services off.

frazil's time includes planning, fsync and the commit. After each run the table is rolled back.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.table import Table

from bench import report, tpch
from bench.measure import expect_equal, timed
from bench.peers import duck, spark, zstd
from bench.peers.java import Java
from bench.peers.peer import PeerError
from bench.report import Row
from bench.workspace import (
    SERVICES_OFF,
    Checksum,
    Workspace,
    compact_fully,
    iceberg_scan,
    read_parquet,
)
from tests.support.server import Server

RUNS = 3
SPARK_RUNS = 2
SCANS = 5
SMALL_FILE_ROWS = 25_000
SIZE_GOAL = 1.1
ENCODE_SAVING = "frazil.compact.encode-saving"  # At 1, small row groups are always copied.


def data_urls(table: Table) -> list[str]:
    return [task.file.file_path for task in table.refresh().scan().plan_files()]


@dataclass
class Outcome:
    seconds: list[float]
    urls: list[str]  # What the last run wrote.


class Race:
    """Rewrites of the table as it is now, each of which should leave the expected rows."""

    def __init__(self, space: Workspace, server: Server, table: Table, expected: Checksum) -> None:
        self.space, self.server, self.table, self.expected = space, server, table, expected
        self.inputs = data_urls(table)
        self.query = iceberg_scan(table)
        self.snapshot_id = table.snapshots()[-1].snapshot_id

    def size(self, urls: Sequence[str]) -> int:
        return sum(map(self.space.store.size, urls))

    def checked(self, who: str, outcome: Outcome) -> Outcome:
        """Reads the data files alone, so the deleted rows must be gone from them."""
        found = self.space.checksum(read_parquet(outcome.urls))
        expect_equal(f"the rows that {who} wrote", found, self.expected)
        return outcome

    def rewrite(self, who: str, runs: int, action: Callable[[], object]) -> Outcome:
        seconds: list[float] = []
        for _ in range(runs):
            with timed(seconds):
                action()
            urls = data_urls(self.table)
            expect_equal(f"files that {who} kept", set(urls) & set(self.inputs), set())
            self.table.manage_snapshots().rollback_to_snapshot(self.snapshot_id).commit()
        return self.checked(who, Outcome(seconds, urls))

    def frazil(self) -> Outcome:
        return self.rewrite("frazil", RUNS, lambda: compact_fully(self.server, self.table))

    def spark(self, engine: Java, warm_ups: int) -> list[float]:
        size = self.size(self.inputs)
        return self.rewrite(
            "Spark",
            warm_ups + SPARK_RUNS,
            lambda: spark.rewrite_data_files(engine, self.table, size),
        ).seconds[warm_ups:]

    def duckdb(self) -> Outcome:
        seconds: list[float] = []
        for run in range(RUNS):
            url = f"{self.table.location()}/duckdb-{run}.parquet"
            with timed(seconds):
                duck.copy(self.space, self.query, url)
        return self.checked("DuckDB", Outcome(seconds, [url]))

    def zstd(self, ours: Outcome) -> list[float]:
        pages = zstd.Pages(self.space, self.inputs, ours.urls)
        seconds: list[float] = []
        for _ in range(RUNS):
            with timed(seconds):
                pages.recompress()
        return seconds

    def subject(self, manner: str) -> str:
        return (
            f"Compact {self.expected.rows:,} line items in {len(self.inputs)} files of "
            f"{report.size(self.size(self.inputs))} in all on {self.space.store.name}, {manner}"
        )

    def size_row(self, ours: Outcome, theirs: Outcome) -> Row:
        size, their_size = self.size(ours.urls), self.size(theirs.urls)
        return Row(
            "The size of that output",
            report.size(size),
            yardstick=f"DuckDB `COPY`: {report.size(their_size)}",
            ratio=f"{report.number(size / their_size)} times the size",
            goal=f"at most {SIZE_GOAL} times the size",
            is_met=size <= their_size * SIZE_GOAL,
        )


def deleted_rows(space: Workspace, files: Sequence[Path]) -> dict[str, str]:
    """For each skew, a condition that a twentieth of the rows meet."""
    last = space.duckdb.sql(f"select max(l_orderkey) {read_parquet(files)}").fetchall()[0][0]
    chance = "(hash(hash(l_orderkey, l_linenumber)) % 1000000) / 1000000"
    return {
        "uniform": f"{chance} < 0.05",
        "recent-heavy": f"{chance} < exp((l_orderkey / {last} - 1) / 0.05)",
    }


def with_deletes(space: Workspace) -> Iterator[Row]:
    """TPC-H: compaction with 5% deleted against DuckDB, Spark and zstd alone"""
    files = tpch.lineitem(space)
    with space.server_on_store() as server, ExitStack() as stack:
        races = {}
        for skew, condition in deleted_rows(space, files).items():
            table = tpch.table_of(space, server, files, SERVICES_OFF)
            duck.delete(space, server, table, condition)
            expected = space.checksum(f"{read_parquet(files)} where not ({condition})")
            race = Race(space, server, table, expected)
            subject = race.subject(f"after 5% were deleted, {skew}")
            ours, theirs = race.frazil(), race.duckdb()
            yield report.race(subject, ours.seconds, "DuckDB `COPY`", theirs.seconds, goal=1.3)
            yield report.growth(subject, ours.seconds, "zstd alone", race.zstd(ours), goal=1.25)
            yield race.size_row(ours, theirs)
            races[subject] = race, ours
        peer = f"{spark.NAME} `rewrite_data_files`"
        try:  # Last, so that no JVM compiles or collects during another's turn.
            engine = stack.enter_context(spark.run_on_iceberg(space, server))
            for i, (subject, (race, ours)) in enumerate(races.items()):
                seconds = race.spark(engine, warm_ups=0 if i else 1)
                yield report.race(subject, ours.seconds, peer, seconds, goal=5)
        except PeerError as failure:
            yield failure.row("Compact with 5% deleted", peer)


def small_files(space: Workspace) -> Iterator[Row]:
    """TPC-H: compaction of files of 25,000 rows against DuckDB, and scans of the output"""

    def write(folder: Path) -> None:
        rows = pq.read_table(tpch.lineitem(space))
        for first in range(0, len(rows), SMALL_FILE_ROWS):
            tpch.write_parquet(rows.slice(first, SMALL_FILE_ROWS), folder / f"{first:09}.parquet")

    files = space.files("tpch-small-files", write)
    with space.server_on_store() as server:
        table = tpch.table_of(space, server, files, SERVICES_OFF)
        race = Race(space, server, table, space.checksum(read_parquet(files)))
        theirs = race.duckdb()
        subject = race.subject(f"of {SMALL_FILE_ROWS:,} rows each and with no deletes")
        yield from _small_file_rows(race, subject, theirs)
        table.transaction().set_properties({ENCODE_SAVING: "1"}).commit_transaction()
        yield from _small_file_rows(race, f"The same with `{ENCODE_SAVING}=1`", theirs)


def _small_file_rows(race: Race, subject: str, theirs: Outcome) -> Iterator[Row]:
    ours = race.frazil()
    yield report.race(subject, ours.seconds, "DuckDB `COPY`", theirs.seconds, goal=20)
    yield race.size_row(ours, theirs)
    our_scans: list[float] = []
    their_scans: list[float] = []
    for outcome, seconds in ((ours, our_scans), (theirs, their_scans)) * SCANS:
        with timed(seconds):
            duck.scan(race.space, read_parquet(outcome.urls))
    rewrite = "DuckDB's full rewrite"
    yield report.growth("DuckDB's scan of that output", our_scans, rewrite, their_scans, 1.2)
