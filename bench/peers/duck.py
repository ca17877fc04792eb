"""DuckDB's COPY, scan, lookup and DELETE."""

from typing import Any

from pyiceberg.table import Table

from bench import tpch
from bench.workspace import Workspace
from tests.support.server import Server


def copy(space: Workspace, query: str, url: str) -> None:
    options = f"compression zstd, compression_level {tpch.ZSTD_LEVEL}"
    space.duckdb.execute(f"copy ({query}) to '{url.removeprefix('file://')}' ({options})")


def scan(space: Workspace, query: str) -> None:
    """Decodes every value, and does as little else as it can."""
    space.duckdb.sql(f"select last(columns(*)) from ({query})").fetchall()


def look_up(space: Workspace, query: str, key: int) -> Any:
    return space.duckdb.sql(f"{query} where {tpch.KEY} = {key}").to_arrow_table()


def delete(space: Workspace, server: Server, table: Table, condition: str) -> None:
    """Leaves position deletes."""
    space.duckdb.execute(
        f"attach '' as frazil (type iceberg, endpoint '{server.url}',"
        " authorization_type 'none', access_delegation_mode 'none')"
    )
    space.duckdb.execute(f"delete from frazil.{'.'.join(table.name())} where {condition}")
    space.duckdb.execute("detach frazil")
