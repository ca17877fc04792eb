"""The changes of one commit, which updates random keys of a table that PyIceberg wrote.

Each commit is read once, as NDJSON, just after it was made.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow.json
from pyiceberg.table import Table

from bench import accounts, report
from bench.measure import Connection, expect_equal, timed, watch_memory
from bench.report import Row
from bench.workspace import Workspace, read_parquet, route

SMALL_ROWS = 1_000_000
LARGE_ROWS = 10_000_000
RUNS = 9
COMPARISONS = 3
COLUMNS = ", ".join(column.name for column in accounts.SCHEMA.fields)


@dataclass
class Times:
    feed: list[float] = field(default_factory=list)
    scans: list[float] = field(default_factory=list)


def compare_scans(space: Workspace, table: Table, before: str, after: str) -> int:
    """The usual way without a feed. Returns how many rows only one of the snapshots has."""
    file = table.refresh().metadata_location
    old, new = (f"iceberg_scan('{file}', snapshot_from_id = {id})" for id in (before, after))
    query = f"from {old} a full join {new} b using (id) where a is distinct from b"
    return 2 * len(space.duckdb.sql(query).to_arrow_table())


def check_changes(space: Workspace, rows: int, batch: accounts.Batch, text: bytes) -> None:
    found = pyarrow.json.read_json(io.BytesIO(text))
    space.duckdb.register("found", found)
    old = f"{read_parquet(accounts.account_files(space, rows))} semi join found using (id)"
    typed = "id, name, region, balance::double, visits::int, updated::timestamp"
    for op, expected in (("-U", old), ("+U", batch.query)):
        ours = space.checksum(f"select {typed} from found where _op = '{op}'")
        expect_equal(f"the {op} rows", ours, space.checksum(expected))
    expect_equal("changes", found.num_rows, 2 * len(batch.arrow))


def time_commits(space: Workspace, rows: int, keys: list[list[int]], comparisons: int = 0) -> Times:
    times = Times()
    with space.server() as server, Connection(server.port) as connection:
        table = accounts.frazil_table(space, server, rows)
        start = str(table.metadata.current_snapshot_id)
        for number, some in enumerate(keys):
            batch = accounts.update_batch(space, some)
            end = connection.call("POST", route(table, "rows"), batch.ndjson)["snapshot-id"]
            with timed(times.feed):
                text = connection.fetch("GET", route(table, f"changes?from={start}"))
            check_changes(space, rows, batch, text)
            if number < comparisons:
                with timed(times.scans):
                    differing = compare_scans(space, table, start, end)
                expect_equal("rows that differ between the scans", differing, 2 * len(some))
            start = end
    return times


def scattered(rows: int, size: int) -> list[list[int]]:
    keys = accounts.random_keys(rows, size * RUNS)
    return [keys[run::RUNS] for run in range(RUNS)]


def recent(rows: int, size: int) -> list[list[int]]:
    """Random keys among the newest, as a database's changes mostly are."""
    return [[rows - 1 - key for key in keys] for keys in scattered(size * 50, size)]


def changes(space: Workspace) -> Iterator[Row]:
    """one commit's changes, at two sizes of table and against comparing two scans"""
    small_rows, large_rows = space.scaled(SMALL_ROWS), space.scaled(LARGE_ROWS)
    many = space.scaled(1000)
    # The last case touches nearly every page of both tables, and so shows where the goals end.
    cases = [(recent, many, "recent"), (scattered, 10, "random"), (scattered, many, "random")]
    for choose, size, what in cases:
        small = time_commits(space, small_rows, choose(small_rows, size))
        large = time_commits(space, large_rows, choose(large_rows, size), COMPARISONS)
        subject = f"Changes of {size:,} {what} keys in {large_rows:,} rows"
        rival = f"frazil, {small_rows:,} rows"
        yield report.growth(subject, large.feed, rival, small.feed, goal=2)
        yield report.race(subject, large.feed, "DuckDB joins two scans", large.scans, goal=50)


def memory(space: Workspace) -> Iterator[Row]:
    """peak memory while reading a commit that rewrote a whole table"""
    rows, seconds = space.scaled(LARGE_ROWS), list[float]()
    with space.server() as server:
        table = accounts.pyiceberg_table(space, server, rows)
        start = table.metadata.current_snapshot_id
        body = space.folder / "overwrite.parquet"
        space.duckdb.execute(f"copy ({accounts.rows_query(f'range({rows})', 1)}) to '{body}'")
        with Connection(server.port) as connection:
            connection.call("POST", route(table, "rows?op=overwrite-table"), body.read_bytes())
        server.restart()
        with Connection(server.port) as connection, watch_memory(server) as peak, timed(seconds):
            body.write_bytes(
                connection.fetch("GET", route(table, f"changes?from={start}&format=parquet"))
            )
    for op, version in (("-U", 0), ("+U", 1)):
        found = space.checksum(f"select {COLUMNS} {read_parquet([body])} where _op = '{op}'")
        expect_equal(
            f"the {op} rows", found, space.checksum(accounts.rows_query(f"range({rows})", version))
        )
    body.unlink()
    yield report.heap(f"Changes of all {rows:,} rows, as Parquet", peak, seconds[0])
