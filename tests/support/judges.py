"""What other engines make of a table, and which files it has."""

from collections.abc import Iterable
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
from tests.support.rest import Json, ok, refused
from tests.support.server import Server
from tests.support.tables import Subject


@cache
def _duckdb() -> duckdb.DuckDBPyConnection:
    connection = duck.connect("avro", "httpfs", "iceberg")
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def attach_duckdb(server: Server) -> duckdb.DuckDBPyConnection:
    """A connection in which the server's catalog is `c`."""
    connection = duck.connect("avro", "httpfs", "iceberg")
    connection.execute(
        f"ATTACH '' AS c (TYPE iceberg, ENDPOINT '{server.url}', AUTHORIZATION_TYPE 'none')"
    )
    return connection


def _subject_and_branch(table: Engine | Subject) -> tuple[Subject, str]:
    return (table.subject, table.branch) if isinstance(table, Engine) else (table, "main")


def duckdb_scan(table: Engine | Subject, columns: str = "*", where: str = "true") -> pa.Table:
    """An engine's branch, or a subject's main one, in the order of the first column."""
    subject, branch = _subject_and_branch(table)
    loaded = ok(subject.server.http.get(subject.iceberg_path))
    if loaded["metadata-location"].startswith("s3:"):
        endpoint = loaded["config"]["s3.endpoint"]
        keys = subject.server.client_properties
        _duckdb().execute(
            "CREATE OR REPLACE SECRET lake (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?,"
            " URL_STYLE 'path', USE_SSL false)",
            [keys["s3.access-key-id"], keys["s3.secret-access-key"], urlparse(endpoint).netloc],
        )
    refs = loaded["metadata"]["refs"]
    at = "" if branch == "main" else f", snapshot_from_id = {refs[branch]['snapshot-id']}"
    source = f"iceberg_scan('{loaded['metadata-location']}'{at})"
    return (
        _duckdb().sql(f"FROM {source} SELECT {columns} WHERE {where} ORDER BY 1").arrow().read_all()
    )


def by_id(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: row["id"])


def in_order(rows: Iterable[Json]) -> list[Json]:
    """By the first two columns, whatever they are called."""
    return sorted(rows, key=lambda row: [(v is None, str(type(v)), v) for v in row.values()][:2])


def duckdb_rows(subject: Subject, where: str = "true", columns: str = "*") -> list[Json]:
    return in_order(duckdb_scan(subject, columns, where).to_pylist())


def pyiceberg_rows(subject: Subject, where: str = "true", **options: Any) -> list[Json]:
    return in_order(subject.load().scan(where, **options).to_arrow().to_pylist())


def assert_rows(table: Engine | Subject, expected: Iterable[Json]) -> None:
    """DuckDB, frazil and, if it can, PyIceberg find these rows of plain JSON values."""
    subject, branch = _subject_and_branch(table)
    expected = by_id(list(expected))
    assert by_id(duckdb_scan(table).to_pylist()) == expected
    assert by_id(subject.rows(branch=branch)) == expected
    if not (isinstance(table, Engine) and table.files(EQUALITY_DELETES)):
        scan = subject.load().scan()
        scan = scan if branch == "main" else scan.use_ref(branch)
        assert by_id(scan.to_arrow().to_pylist()) == expected


def assert_conflict(engine: Engine, *words: object) -> None:
    """What the engine has staged gets a 409 with all these words, and changes nothing."""
    before = engine.subject.metadata()
    reply = engine.send()
    for word in ("", *words):
        refused(reply, 409, str(word), "CommitFailedException")
    assert engine.subject.metadata() == before


def lineage(engine: Engine) -> dict[Any, tuple[int, int]]:
    """Each id's row id and the sequence number of its last update."""
    table = duckdb_scan(engine, "id, _row_id, _last_updated_sequence_number")
    return {key: tuple(rest) for key, *rest in (row.values() for row in table.to_pylist())}


def stored_files(location: str, minio: S3Server | None = None) -> set[str]:
    """All but the markers, which follow a commit in their own time."""
    return {file for file in listed_files(location, minio) if "/_frazil/markers/" not in file}


def listed_files(location: str, minio: S3Server | None = None) -> set[str]:
    url = urlparse(location)
    if url.scheme != "s3":
        return {f"file://{path}" for path in Path(url.path).rglob("*") if path.is_file()}
    assert minio
    paginator = minio.client().get_paginator("list_objects_v2")
    pages = paginator.paginate(Bucket=url.netloc, Prefix=url.path[1:] + "/")
    return {f"s3://{url.netloc}/{o['Key']}" for page in pages for o in page.get("Contents", [])}


def reachable_files(table: Table) -> set[str]:
    files = {table.metadata_location, *(e.metadata_file for e in table.metadata.metadata_log)}
    files.update(file.statistics_path for file in table.metadata.partition_statistics)
    for snapshot in table.snapshots():
        files.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            files.add(manifest.manifest_path)
            files.update(e.data_file.file_path for e in manifest.fetch_manifest_entry(table.io))
    return files
