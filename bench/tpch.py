"""TPC-H's orders and lineitem, from tpchgen-cli, and batches that update the orders."""

import random
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import pyarrow_to_schema
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from bench.workspace import Checksum, Workspace, create_table, read_parquet
from tests.support.server import Server

ORDERS = 10_000_000
ORDERS_A_SCALE_FACTOR = 1_500_000
FILES = 10
ZSTD_LEVEL = 3
KEY = "o_orderkey"
VERSION = "o_shippriority"  # TPC-H leaves it 0, and each batch sets it to its own number.
BATCH_ROWS = 10_000
RECENT_SHARE = 0.02

# Each draws the position of a row from so many, which are in the order of their keys.
SKEWS: dict[str, Callable[[random.Random, int], int]] = {
    "recent-heavy": lambda draws, rows: ~int(draws.expovariate(1 / (RECENT_SHARE * rows))) % rows,
    "uniform": lambda draws, rows: int(draws.random() * rows),
}


def _generate(space: Workspace, table: str, scale_factor: float) -> list[Path]:
    def write(folder: Path) -> None:
        command = [str(Path(sys.executable).with_name("tpchgen-cli")), "parquet", "--quiet"]
        command += [f"--tables={table}", f"--scale-factor={scale_factor}", f"--parts={FILES}"]
        command += [f"--compression=ZSTD({ZSTD_LEVEL})", f"--output-dir={folder}"]
        subprocess.run(command, check=True)
        for part in range(FILES):
            (folder / table / f"{table}.{part + 1}.parquet").rename(folder / f"{part:02}.parquet")
        (folder / table).rmdir()

    return space.files(f"tpch-{table}", write)


def orders(space: Workspace) -> list[Path]:
    # The half keeps the generator, which rounds down, from making a row too few.
    return _generate(space, "orders", (space.scaled(ORDERS) + 0.5) / ORDERS_A_SCALE_FACTOR)


def lineitem(space: Workspace) -> list[Path]:
    return _generate(space, "lineitem", space.scaled(100) / 100)


def write_parquet(rows: pa.Table, file: Path) -> None:
    pq.write_table(
        rows, file, compression="zstd", compression_level=ZSTD_LEVEL, store_decimal_as_integer=True
    )


def schema_of(files: Sequence[Path], *key: str) -> Schema:
    schema = pyarrow_to_schema(pq.read_schema(files[0]))
    ids = [schema.find_field(name).field_id for name in key]
    return Schema(*schema.fields, identifier_field_ids=ids)


def table_of(
    space: Workspace, server: Server, files: Sequence[Path], properties: dict[str, str]
) -> Table:
    """A table with no key, over copies of the files."""
    level = {"write.parquet.compression-level": str(ZSTD_LEVEL)}
    table = create_table(server, "tpch", schema_of(files), level | properties)
    table.add_files(space.store.put(files, f"{table.location()}/data"))
    return table


def order_batches(space: Workspace, count: int) -> dict[str, list[Path]]:
    """So many Parquet files for each skew. They are numbered in the order of the result."""

    def write(folder: Path) -> None:
        files = orders(space)
        rows = pq.read_table(files, schema=schema_of(files).as_arrow()).combine_chunks()
        size, column = space.scaled(BATCH_ROWS), rows.schema.get_field_index(VERSION)
        draws, total = random.Random(0), len(rows)
        for number, draw in enumerate((draw for draw in SKEWS.values() for _ in range(count)), 1):
            positions: dict[int, None] = {}  # A set that keeps them shuffled.
            while len(positions) < size:
                positions[draw(draws, total)] = None
            version = pa.repeat(pa.scalar(number, pa.int32()), size)
            batch = rows.take(list(positions)).set_column(column, rows.field(column), version)
            write_parquet(batch, folder / f"{number:05}.parquet")

    files = space.files(f"tpch-batches-{count}", write)
    return {skew: files[i * count : (i + 1) * count] for i, skew in enumerate(SKEWS)}


def orders_after(space: Workspace, batches: Sequence[Path]) -> Checksum:
    """What a table should hold, worked out by DuckDB alone."""
    newest = f"select {KEY}, max({VERSION}) as newest {read_parquet(batches)} group by {KEY}"
    return space.checksum(
        f"select * exclude (newest) replace (coalesce(newest, {VERSION}) as {VERSION})"
        f" {read_parquet(orders(space))} left join ({newest}) using ({KEY})"
    )
