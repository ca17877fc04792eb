"""The memory that a full compaction takes, with scheduled services off."""

import math
from collections.abc import Iterator, Sequence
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
ZSTD_LEVEL = 3
FILE_ROWS = 10_000  # Under COPY_ROWS_MIN in storage/write/rewrite.c, so they are re-encoded.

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


def order_files(space: Workspace) -> list[Path]:
    values = ", ".join(f"{value} as {name}" for name, _, value in COLUMNS)

    def write(folder: Path) -> None:
        rows = space.arrow(f"select {values} from range({space.scaled(ROWS)}) t(i)", SCHEMA)
        for first in range(0, len(rows), FILE_ROWS):
            pq.write_table(
                rows.slice(first, FILE_ROWS),
                folder / f"{first:09}.parquet",
                compression="zstd",
                compression_level=ZSTD_LEVEL,
                store_decimal_as_integer=True,
            )

    return space.files("orders", write)


def order_table(server: Server, files: Sequence[Path]) -> Table:
    properties = SERVICES_OFF | {"write.parquet.compression-level": str(ZSTD_LEVEL)}
    return add_files(create_table(server, "orders", SCHEMA, properties), files)


def memory(space: Workspace) -> Iterator[Row]:
    """peak memory while 2 GB are re-encoded"""
    # Repeats of the same rows, too far apart for a dictionary or a compressor to gain by them.
    distinct = order_files(space)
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
