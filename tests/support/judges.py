"""What other engines make of a table, and which files it has."""

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import duckdb
import pyarrow as pa
from pyiceberg.table import Table

from tests.support import duck
from tests.support.handmade_tables import EQUALITY_DELETES, Engine
from tests.support.minio import S3Server
from tests.support.rest import Json, ok
from tests.support.server import Server


@cache
def _duckdb() -> duckdb.DuckDBPyConnection:
    return duck.connect("avro", "httpfs", "iceberg")


def attach_duckdb(server: Server) -> duckdb.DuckDBPyConnection:
    """A connection in which the server's catalog is `c`."""
    connection = duck.connect("avro", "httpfs", "iceberg")
    connection.execute(
        f"ATTACH '' AS c (TYPE iceberg, ENDPOINT '{server.url}', AUTHORIZATION_TYPE 'none')"
    )
    return connection


def duckdb_scan(engine: Engine, columns: str = "*", where: str = "true") -> pa.Table:
    """The engine's branch of a table on local disk, in the order of the first column."""
    loaded = ok(engine.subject.server.http.get(engine.subject.iceberg_path))
    head = loaded["metadata"]["refs"][engine.branch]["snapshot-id"]
    at = "" if engine.branch == "main" else f", snapshot_from_id = {head}"
    source = f"iceberg_scan('{loaded['metadata-location']}'{at})"
    return (
        _duckdb().sql(f"FROM {source} SELECT {columns} WHERE {where} ORDER BY 1").arrow().read_all()
    )


def by_id(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: row["id"])


def assert_rows(engine: Engine, expected: list[Json]) -> None:
    """DuckDB, frazil and, if it can, PyIceberg find these rows of plain JSON values."""
    expected = by_id(expected)
    assert duckdb_scan(engine).to_pylist() == expected
    assert by_id(engine.subject.rows(branch=engine.branch)) == expected
    if not engine.files(EQUALITY_DELETES):
        scan = engine.subject.load().scan()
        scan = scan if engine.branch == "main" else scan.use_ref(engine.branch)
        assert by_id(scan.to_arrow().to_pylist()) == expected


def lineage(engine: Engine) -> dict[Any, tuple[int, int]]:
    """Each id's row id and the sequence number of its last update."""
    table = duckdb_scan(engine, "id, _row_id, _last_updated_sequence_number")
    return {key: tuple(rest) for key, *rest in (row.values() for row in table.to_pylist())}


def stored_files(location: str, minio: S3Server | None = None) -> set[str]:
    url = urlparse(location)
    if url.scheme != "s3":
        return {f"file://{path}" for path in Path(url.path).rglob("*") if path.is_file()}
    assert minio
    paginator = minio.client().get_paginator("list_objects_v2")
    pages = paginator.paginate(Bucket=url.netloc, Prefix=url.path[1:] + "/")
    return {f"s3://{url.netloc}/{o['Key']}" for page in pages for o in page.get("Contents", [])}


def reachable_files(table: Table) -> set[str]:
    files = {table.metadata_location, *(e.metadata_file for e in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        files.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            files.add(manifest.manifest_path)
            files.update(e.data_file.file_path for e in manifest.fetch_manifest_entry(table.io))
    return files
