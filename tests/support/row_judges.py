"""The rows that other engines read from a table under test, on disk or on S3."""

from collections.abc import Iterable
from functools import cache
from typing import Any
from urllib.parse import urlparse

import duckdb

from tests.support import duck
from tests.support.tables import Subject


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    engine = duck.connect("httpfs", "avro", "iceberg")
    engine.execute("set TimeZone = 'UTC'")
    return engine


def in_order(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: [(v is None, str(type(v)), v) for v in row.values()][:2])


def duckdb_rows(subject: Subject, where: str = "true", columns: str = "*") -> list[dict[str, Any]]:
    loaded = subject.server.http.get(subject.iceberg_path).json()
    engine = _engine()
    if endpoint := loaded["config"].get("s3.endpoint"):
        keys = subject.server.client_properties
        engine.execute(
            "create or replace secret lake (type s3, key_id ?, secret ?, endpoint ?,"
            " url_style 'path', use_ssl false)",
            [keys["s3.access-key-id"], keys["s3.secret-access-key"], urlparse(endpoint).netloc],
        )
    location = loaded["metadata-location"]
    result = engine.execute(f"select {columns} from iceberg_scan('{location}') where {where}")
    return in_order(result.to_arrow_table().to_pylist())


def pyiceberg_rows(subject: Subject, where: str = "true", **options: Any) -> list[dict[str, Any]]:
    return in_order(subject.load().scan(where, **options).to_arrow().to_pylist())


def assert_rows(subject: Subject, expected: Iterable[dict[str, Any]]) -> None:
    """For columns whose values look the same in JSON and in Python."""
    expected = in_order(expected)
    assert pyiceberg_rows(subject) == expected
    assert duckdb_rows(subject) == expected
    assert in_order(subject.rows()) == expected
