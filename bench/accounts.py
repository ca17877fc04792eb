"""A keyed table of six columns, as PyIceberg writes it, and batches that update it."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg import types
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from bench.measure import BenchmarkError, Connection, expect_equal
from bench.workspace import (
    SERVICES_OFF,
    Workspace,
    add_files,
    create_table,
    data_files,
    link_files,
    route,
)
from tests.support.server import Server

FILES = 10  # Whatever the number of rows, so that random keys touch as many files in every table.
INDEX_WAIT_SECONDS = 120
# Services run, but no compaction replaces PyIceberg's files during a pause between measurements.
SERVICES_ON = {"frazil.compact.quiet-ms": "3600000"}


def schema_with_key(kind: types.IcebergType) -> Schema:
    return Schema(
        types.NestedField(1, "id", kind, required=True),
        types.NestedField(2, "name", types.StringType()),
        types.NestedField(3, "region", types.StringType()),
        types.NestedField(4, "balance", types.DoubleType()),
        types.NestedField(5, "visits", types.IntegerType()),
        types.NestedField(6, "updated", types.TimestampType()),
        identifier_field_ids=[1],
    )


SCHEMA = schema_with_key(types.LongType())


def rows_query(keys: str, version: int) -> str:
    """A row for each value of the table expression `keys`; each version has other values."""

    def draw(column: str, count: int) -> str:
        return f"(draw(id, '{column}{version}') % {count})"

    return f"""
        select id,
            'customer-' || {draw("name", 10**9)} as name,
            'region-' || {draw("region", 16)} as region,
            {draw("balance", 10**8)} / 100 as balance,
            {draw("visits", 1000)}::int as visits,
            make_timestamp(1767225600000000 + {draw("updated", 10**13)}) as updated
        from {keys} keys(id)"""


def account_files(space: Workspace, rows: int) -> list[Path]:
    """Keys from 0, in order, so that PyIceberg can skip files by their bounds."""

    def write(folder: Path) -> None:
        with space.server() as server:
            table = create_table(server, "accounts", SCHEMA, SERVICES_OFF)
            for first in range(0, rows, rows // FILES):
                keys = f"range({first}, {first + rows // FILES})"
                table.append(space.arrow(rows_query(keys, 0), SCHEMA))
            link_files(data_files(table)[::-1], folder)

    files = space.files(f"accounts-{rows}", write)
    expect_equal("files that PyIceberg wrote", len(files), FILES)
    return files


def wait_for_services(server: Server, table: Table, *names: str) -> Any:
    """Returns the table's status, once these services have no work left, nor any in view."""
    deadline = time.monotonic() + INDEX_WAIT_SECONDS
    with Connection(server.port) as connection:
        while time.monotonic() < deadline:
            time.sleep(0.1)
            # A status counts the keys, which would take a core from the services.
            if connection.call("GET", "/frazil/v1/jobs?state=running")["jobs"]:
                continue
            status = connection.call("GET", route(table, "status"))
            if not status["index"]["unindexed-files"] and not any(
                status["services"][name].keys() & {"current-job", "next-run-ms"} for name in names
            ):
                return status
    raise BenchmarkError(f"{' or '.join(names)} is still at work after {INDEX_WAIT_SECONDS} s")


def wait_for_index(server: Server, table: Table) -> dict[str, int]:
    """Returns the index's counts, once it covers every file and has stopped merging."""
    return dict(wait_for_services(server, table, "index")["index"])


def frazil_table(space: Workspace, server: Server, rows: int) -> Table:
    table = create_table(server, "for_frazil", SCHEMA, SERVICES_ON)
    add_files(table, account_files(space, rows))
    wait_for_index(server, table)
    return table


def pyiceberg_table(space: Workspace, server: Server, rows: int) -> Table:
    table = create_table(server, "for_pyiceberg", SCHEMA, SERVICES_OFF)
    return add_files(table, account_files(space, rows))


def random_keys(rows: int, count: int) -> list[int]:
    return random.Random(0).sample(range(rows), count)


def keys_query(keys: Sequence[int], version: int) -> str:
    return rows_query(f"unnest(string_split('{' '.join(map(str, keys))}', ' ')::bigint[])", version)


@dataclass(frozen=True)
class Batch:
    """The same rows, ready for DuckDB, for PyIceberg and for frazil."""

    query: str
    arrow: pa.Table
    ndjson: bytes


def update_batch(space: Workspace, keys: Sequence[int]) -> Batch:
    query = keys_query(keys, 1)
    lines = space.duckdb.sql(f"select to_json(t) from ({query}) t").fetchall()
    ndjson = "".join(f"{line}\n" for (line,) in lines).encode()
    return Batch(query, space.arrow(query, SCHEMA), ndjson)


def update_batches(space: Workspace, rows: int, size: int, count: int) -> list[Batch]:
    """New values for random keys of a table of `rows` rows. No key comes twice."""
    keys = random_keys(rows, size * count)
    return [update_batch(space, keys[first : first + size]) for first in range(0, len(keys), size)]
