"""Upserts, lookups and the record index, on format v2.

Both sides get their input prepared and their connection open. PyIceberg has its table loaded too,
and writes to a copy of its own, through the same catalog.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from pyiceberg.expressions import EqualTo, Reference
from pyiceberg.expressions.literals import literal
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table import Table
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import StringType

from bench import accounts, report
from bench.accounts import SCHEMA, SERVICES_ON, Batch
from bench.measure import Connection, expect_equal, timed, watch_memory
from bench.report import GB, Row
from bench.workspace import (
    Checksum,
    Workspace,
    create_table,
    flush_files,
    read_parquet,
    route,
    total_size,
)
from tests.support.server import Server

SMALL_ROWS = 1_000_000
LARGE_ROWS = 10_000_000
RUNS = 9
LOOKUPS = 101
NDJSON = {"Content-Type": "application/x-ndjson"}


def checksum_after(
    space: Workspace, rows: int, batches: Sequence[Batch], is_upsert: bool = True
) -> Checksum:
    """What the table should hold, worked out by DuckDB alone."""
    old = read_parquet(accounts.account_files(space, rows))
    new = " union all ".join(batch.query for batch in batches)
    kept = f"{old} anti join ({new}) using (id)" if is_upsert else old
    return space.checksum(f"{kept} union all {new}")


def time_frazil_upserts(space: Workspace, rows: int, batches: Sequence[Batch]) -> list[float]:
    seconds: list[float] = []
    with space.server() as server:
        table = accounts.frazil_table(space, server, rows)
        path = route(table, "rows?op=upsert")
        with Connection(server.port) as connection:
            for batch in batches:
                with timed(seconds):
                    reply = connection.call("POST", path, batch.ndjson, NDJSON)
                expect_equal("rows that frazil updated", reply["updated"], len(batch.arrow))
        space.check_table(table, checksum_after(space, rows, batches))
    return seconds


def time_pyiceberg_writes(
    space: Workspace, rows: int, batches: Sequence[Batch], is_upsert: bool
) -> list[float]:
    seconds: list[float] = []
    with space.server() as server:
        table = accounts.pyiceberg_table(space, server, rows)
        write = table.upsert if is_upsert else table.append
        for batch in batches:
            with timed(seconds):
                write(batch.arrow)
        space.check_table(table, checksum_after(space, rows, batches, is_upsert))
    return seconds


def upsert(space: Workspace) -> Iterator[Row]:
    """1,000 random keys against PyIceberg's upsert"""
    size = space.scaled(1000)
    for full_rows, their_runs, goal in ((SMALL_ROWS, 3, 100), (LARGE_ROWS, 2, 300)):
        rows = space.scaled(full_rows)
        batches = accounts.update_batches(space, rows, size, RUNS)
        ours = time_frazil_upserts(space, rows, batches)
        theirs = time_pyiceberg_writes(space, rows, batches[:their_runs], is_upsert=True)
        subject = f"Upsert {size:,} random keys into {rows:,} rows"
        yield report.race(subject, ours, "PyIceberg `upsert`", theirs, goal)


def upsert_against_append(space: Workspace) -> Iterator[Row]:
    """10,000 random keys against PyIceberg's append of the same rows"""
    rows, size = space.scaled(LARGE_ROWS), space.scaled(10_000)
    batches = accounts.update_batches(space, rows, size, RUNS)
    ours = time_frazil_upserts(space, rows, batches)
    theirs = time_pyiceberg_writes(space, rows, batches, is_upsert=False)
    subject = f"Upsert {size:,} random keys into {rows:,} rows"
    yield report.race(subject, ours, "PyIceberg `append`", theirs, goal=1)


def upsert_scaling(space: Workspace) -> Iterator[Row]:
    """10,000 random keys into a table, and into one of ten times the rows"""
    size, small_rows, large_rows = map(space.scaled, (10_000, SMALL_ROWS, LARGE_ROWS))
    small, large = (
        time_frazil_upserts(space, rows, accounts.update_batches(space, rows, size, RUNS))
        for rows in (small_rows, large_rows)
    )
    subject = f"Upsert {size:,} random keys into {large_rows:,} rows in {accounts.FILES} files"
    smaller = f"frazil, {small_rows:,} rows in {accounts.FILES} files"
    yield report.growth(subject, large, smaller, small, goal=1.5)


def write_shuffled_body(space: Workspace, size: int, file: Path) -> tuple[int, Checksum]:
    """Writes at least `size` bytes of NDJSON. Returns how many keys, from 0, and the checksum."""
    sample = accounts.rows_query("range(1000)", 1)  # Short keys, so lines are underestimated.
    line_size = space.duckdb.sql(f"select avg(strlen(to_json(t))) from ({sample}) t").fetchall()
    rows = math.ceil(size / line_size[0][0])
    query = accounts.rows_query(f"(from range({rows}) order by hash(range))", 1)
    space.duckdb.execute(f"copy ({query}) to '{file}' (format json)")
    flush_files([file])
    return rows, space.checksum(accounts.rows_query(f"range({rows})", 1))


def upsert_memory(space: Workspace) -> Iterator[Row]:
    """peak memory while a body of 1 GB is upserted"""
    file = space.folder / "body.ndjson"
    rows, expected = write_shuffled_body(space, space.scaled(GB), file)
    size, old_rows = total_size([file]), rows // 2
    by_region = PartitionSpec(PartitionField(3, 1000, IdentityTransform(), "region"))
    seconds: list[float] = []
    with space.server() as server, file.open("rb") as body:
        table = create_table(server, "accounts", SCHEMA, SERVICES_ON, by_region)
        table.append(space.arrow(accounts.rows_query(f"range({old_rows})", 0), SCHEMA))
        accounts.wait_for_index(server, table)
        server.restart()  # Leaves the memory that indexing took out of the peak.
        headers = NDJSON | {"Content-Length": str(size)}
        with Connection(server.port) as connection, watch_memory(server) as peak, timed(seconds):
            reply = connection.call("POST", route(table, "rows?op=upsert"), body, headers)
        counts = reply["updated"], reply["inserted"]
        expect_equal("rows updated and inserted", counts, (old_rows, rows - old_rows))
        space.check_table(table, expected)
    file.unlink()
    subject = (
        f"Peak memory to upsert {report.size(size)} of NDJSON into a partitioned table: "
        f"{rows:,} shuffled keys, half of them new"
    )
    yield report.heap(subject, peak, seconds[0])


def index_row(server: Server, table: Table, rows: int, kind: str) -> Row:
    index = accounts.wait_for_index(server, table)
    expect_equal("keys in the index", index["keys"], rows)
    key_size = index["bytes"] / rows
    return Row(
        f"Index size for {rows:,} {kind}",
        f"{report.number(key_size)} bytes a key",
        goal="at most 24 bytes a key",
        is_met=key_size <= 24,
    )


def index_size(space: Workspace) -> Iterator[Row]:
    """index bytes a key, for long and string keys"""
    rows = space.scaled(SMALL_ROWS)
    with space.server() as server:
        yield index_row(server, accounts.frazil_table(space, server, rows), rows, "long keys")
        schema = accounts.schema_with_key(StringType())
        table = create_table(server, "by_string", schema, SERVICES_ON)
        keys = f"(select md5(range::text) from range({rows}))"
        table.append(space.arrow(accounts.rows_query(keys, 0), schema))
        yield index_row(server, table, rows, "string keys of 32 characters")


def race_lookups(space: Workspace, server: Server, table: Table, rows: int) -> Row:
    keys = accounts.random_keys(rows, LOOKUPS)
    expected = space.arrow(accounts.keys_query(keys, 0), SCHEMA).to_pylist()
    ours: list[float] = []
    theirs: list[float] = []
    with Connection(server.port) as connection:
        for row in expected:
            path = route(table, f"rows/{row['id']}")
            with timed(ours):
                found = connection.call("GET", path)
            found["updated"] = datetime.fromisoformat(found["updated"])
            expect_equal("frazil's row", found, row)
    for row in expected[:RUNS]:
        has_key = EqualTo(term=Reference("id"), value=literal(row["id"]))
        with timed(theirs):
            found = table.scan(has_key).to_arrow()
        expect_equal("PyIceberg's rows", found.to_pylist(), [row])
    subject = f"Look up one key among {rows:,} rows, in PyIceberg's files"
    return report.race(subject, ours, "PyIceberg `scan`", theirs, goal=100)


def lookup(space: Workspace) -> Iterator[Row]:
    """one row by its key, in files that PyIceberg wrote, against its scan"""
    rows = space.scaled(LARGE_ROWS)
    with space.server() as server:
        table = accounts.frazil_table(space, server, rows)
        yield race_lookups(space, server, table, rows)
