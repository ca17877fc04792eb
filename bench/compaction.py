"""Full compaction of a table of orders, with scheduled services off.

frazil's time includes planning, fsync and the commit; DuckDB's COPY does none of those.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg import types
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from bench import report
from bench.measure import expect_equal, timed, watch_memory
from bench.report import GB, Row
from bench.workspace import (
    SERVICES_OFF,
    Checksum,
    Workspace,
    add_files,
    compact_fully,
    create_table,
    read_parquet,
    total_size,
)
from tests.support.server import Server

ROWS = 5_000_000
RUNS = 3
ZSTD_LEVEL = 3
# On either side of COPY_ROWS_MIN in storage/write/rewrite.c. Each file is one row group.
ENCODED_FILE_ROWS = 10_000
COPIED_FILE_ROWS = 100_000

# Each column's name, type, and value in row i.
COLUMNS: list[tuple[str, types.IcebergType, str]] = [
    ("id", types.LongType(), "i"),
    ("customer_id", types.LongType(), "draw(i, 'customer') % 1000000"),
    (
        "created",
        types.TimestampType(),
        "make_timestamp(1767225600000000 + i * 2000000 + draw(i, 'time') % 2000000)",
    ),
    ("due", types.DateType(), "date '2026-01-01' + (i // 43200 + draw(i, 'due') % 30)::int"),
    (
        "status",
        types.StringType(),
        "['new', 'paid', 'shipped', 'delivered', 'returned'][1 + draw(i, 'status') % 5]",
    ),
    ("sku", types.StringType(), "'SKU-' || draw(i, 'sku') % 5000"),
    ("quantity", types.IntegerType(), "1 + draw(i, 'quantity') % 20"),
    ("price", types.DecimalType(12, 2), "(draw(i, 'price') % 100000)::int * 0.01"),
    ("score", types.DoubleType(), "draw(i, 'score') / 2 ** 63"),
    ("is_gift", types.BooleanType(), "draw(i, 'gift') % 10 = 0"),
    ("email", types.StringType(), "'user' || draw(i, 'customer') % 1000000 || '@example.com'"),
    ("note", types.StringType(), "if(draw(i, 'note') % 5 = 0, 'Ref. ' || md5(i::text), null)"),
]
SCHEMA = Schema(*(types.NestedField(i, name, kind) for i, (name, kind, _) in enumerate(COLUMNS, 1)))


def order_files(space: Workspace, file_rows: int) -> list[Path]:
    values = ", ".join(f"{value} as {name}" for name, _, value in COLUMNS)

    def write(folder: Path) -> None:
        rows = space.arrow(f"select {values} from range({space.scaled(ROWS)}) t(i)", SCHEMA)
        for first in range(0, len(rows), file_rows):
            pq.write_table(
                rows.slice(first, file_rows),
                folder / f"{first:09}.parquet",
                compression="zstd",
                compression_level=ZSTD_LEVEL,
                store_decimal_as_integer=True,
            )

    return space.files(f"orders-{file_rows}", write)


def order_table(server: Server, files: Sequence[Path]) -> Table:
    properties = SERVICES_OFF | {"write.parquet.compression-level": str(ZSTD_LEVEL)}
    return add_files(create_table(server, "orders", SCHEMA, properties), files)


def race_duckdb(space: Workspace, file_rows: int, manner: str) -> Row:
    files = order_files(space, file_rows)
    source, output = read_parquet(files), space.folder / "duckdb.parquet"
    copy = f"copy ({source}) to '{output}' (compression zstd, compression_level {ZSTD_LEVEL})"
    ours: list[float] = []
    theirs: list[float] = []
    expected = space.checksum(source)
    with space.server() as server:
        table = order_table(server, files)
        loaded = table.snapshots()[0].snapshot_id
        for run in range(RUNS):
            if run:
                table.refresh().manage_snapshots().rollback_to_snapshot(loaded).commit()
            with timed(ours):
                counts = compact_fully(server, table)
            expect_equal("files rewritten", counts["rewritten-data-files"], len(files))
            with timed(theirs):
                space.duckdb.execute(copy)
            their_size = total_size([output])
            if not run:
                space.check_table(table, expected)
                expect_equal("DuckDB's copy", space.checksum(read_parquet([output])), expected)
            output.unlink()  # Before the kernel writes it out during frazil's next turn.
    subject = (
        f"Compact {expected.rows:,} rows in {len(files)} files of "
        f"{report.size(total_size(files))} in all, {manner}"
    )
    row = report.race(subject, ours, "DuckDB `COPY`", theirs, goal=1)
    return replace(
        row,
        frazil=f"{row.frazil}, writes {report.size(counts['added-bytes'])}",
        yardstick=f"{row.yardstick}, writes {report.size(their_size)}",
    )


def speed(space: Workspace) -> Iterator[Row]:
    """a full compaction against DuckDB's COPY"""
    yield race_duckdb(space, ENCODED_FILE_ROWS, "re-encoded")
    yield race_duckdb(space, min(COPIED_FILE_ROWS, space.scaled(ROWS) // 2), "row groups copied")


def memory(space: Workspace) -> Iterator[Row]:
    """peak memory while 2 GB are re-encoded"""
    # Repeats of the same rows, too far apart for a dictionary or a compressor to gain by them.
    distinct = order_files(space, ENCODED_FILE_ROWS)
    repeats = math.ceil(space.scaled(2 * GB) / total_size(distinct))
    files = distinct * repeats
    once = space.checksum(read_parquet(distinct))
    seconds: list[float] = []
    with space.server() as server:
        table = order_table(server, files)
        server.restart()
        with watch_memory(server) as peak, timed(seconds):
            counts = compact_fully(server, table)
        expect_equal("files rewritten", counts["rewritten-data-files"], len(files))
        space.check_table(table, Checksum(once.rows * repeats, once.hash_sum * repeats))
    subject = f"Peak memory to re-encode {report.size(total_size(files))} in {len(files):,} files"
    yield report.heap(subject, peak, seconds[0])
