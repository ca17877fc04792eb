"""Arrow data in the JSON forms that frazil gives rows, so that the two can be compared."""

import datetime
import json
import math
import struct
import uuid
from collections.abc import Callable
from typing import Any

import pyarrow as pa

TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def json_rows(table: pa.Table) -> list[dict[str, Any]]:
    columns = [[v for chunk in column.chunks for v in _values(chunk)] for column in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def assert_same_rows(actual: list[Any], expected: list[Any]) -> None:
    """Compares as text, which tells -0.0 from 0.0 and true from 1."""
    assert len(actual) == len(expected), f"{len(actual)} rows instead of {len(expected)}"
    for index, rows in enumerate(zip(actual, expected, strict=True)):
        got, wanted = (json.dumps(row) for row in rows)
        assert got == wanted, f"row {index} is\n{got}\ninstead of\n{wanted}"


def _values(array: pa.Array) -> list[Any]:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind == pa.uuid():
            return _each(array.storage, lambda value: str(uuid.UUID(bytes=value)))
        return _values(array.storage)
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if pa.types.is_nested(kind):
        nested = zip(_nested(array), array.is_valid().to_pylist(), strict=True)
        return [value if valid else None for value, valid in nested]
    if pa.types.is_temporal(kind):
        ticks = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        return _each(ticks, lambda value: _temporal(value, kind))
    if pa.types.is_floating(kind):
        return _each(array.cast(pa.float64()), lambda value: _real(value, kind.bit_width <= 32))
    if pa.types.is_decimal(kind):
        return _each(array, lambda value: f"{value:f}")
    return _each(array, lambda value: value.hex() if isinstance(value, bytes) else value)


def _each(array: pa.Array, form: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else form(value) for value in array.to_pylist()]


def _nested(array: pa.Array) -> list[Any]:
    if pa.types.is_struct(array.type):
        names = [field.name for field in array.type]
        children = [_values(array.field(index)) for index in range(len(names))]
        return [dict(zip(names, row, strict=True)) for row in zip(*children, strict=True)]
    offsets = array.offsets.to_pylist()
    spans = list(map(slice, offsets, offsets[1:]))
    if pa.types.is_map(array.type):
        keys, values = (_values(array.values.field(index)) for index in range(2))
        return [{"keys": keys[span], "values": values[span]} for span in spans]
    elements = _values(array.values)
    return [elements[span] for span in spans]


def _real(value: float, is_single: bool) -> float | str:
    if not math.isfinite(value):
        return json.dumps(value)
    if not is_single:
        return value
    # A float is shown with the fewest digits that read back as the same float.
    candidates = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next(c for c in candidates if struct.pack("f", c) == struct.pack("f", value))


def _temporal(ticks: int, kind: pa.DataType) -> str:
    epoch = datetime.datetime(1970, 1, 1)
    if pa.types.is_date(kind):
        return (epoch + datetime.timedelta(days=ticks)).date().isoformat()
    seconds, fraction = divmod(ticks, TICKS[kind.unit])
    moment = epoch + datetime.timedelta(seconds=seconds)
    is_time = pa.types.is_time(kind)
    digits = 9 if kind.unit == "ns" and not is_time else 6
    text = (moment.time() if is_time else moment).isoformat()
    if fraction:
        text += f".{fraction * 10**digits // TICKS[kind.unit]:0{digits}}"
    return text if is_time or not kind.tz else text + "+00:00"
