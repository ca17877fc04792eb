"""Debezium's change events, as its JSON converter writes them."""

import base64
from typing import Any

from tests.support.judges import by_id, duckdb_scan
from tests.support.rest import Json
from tests.support.tables import Subject

POSITION = "_log_position"
UNAVAILABLE = "__debezium_unavailable_value"


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def event(op: str, row: Json | None, /, lsn: int | None = None, **source: Any) -> Json:
    """An envelope with no schema. `row` is a delete's `before`, and otherwise `after`."""
    source = {"version": "3.2.0.Final", "ts_ms": 1700000000000, **source}
    if lsn is not None:
        source |= {"connector": "postgresql", "lsn": lsn}
    before, after = (row, None) if op == "d" else (None, row)
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1700000000001}


def column(name: str, kind: str, logical: str | None = None, **more: Any) -> Json:
    return {"field": name, "type": kind, "optional": True, **more} | (
        {"name": logical} if logical else {}
    )


def decimal_column(name: str, scale: int, precision: int | None = None) -> Json:
    parameters = {"scale": str(scale)}
    if precision:
        parameters["connect.decimal.precision"] = str(precision)
    return column(name, "bytes", "org.apache.kafka.connect.data.Decimal", parameters=parameters)


def with_schema(envelope: Json, *columns: Json) -> Json:
    fields = [
        column("before", "struct", "shop.public.t.Value", fields=list(columns)),
        column("after", "struct", "shop.public.t.Value", fields=list(columns)),
        column("source", "struct", fields=[column("lsn", "int64")]),
        column("op", "string"),
    ]
    return {"schema": {"type": "struct", "fields": fields}, "payload": envelope}


def mirrored(table: Subject) -> list[Json]:
    """The rows that DuckDB finds, without their log positions."""
    rows = duckdb_scan(table).to_pylist()
    return by_id([{k: v for k, v in row.items() if k != POSITION} for row in rows])
