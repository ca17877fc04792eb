"""Avro data and delete files as fastavro writes them, laid out as Iceberg's specification says."""

import io
from itertools import pairwise
from typing import Any

import fastavro
import pyarrow as pa
from pyiceberg import types as t
from pyiceberg.schema import Schema
from pyiceberg.utils.decimal import decimal_required_bytes

from tests.support.rest import Json

PLAIN = {"boolean", "int", "long", "float", "double", "string"}
TIMES = {
    "date": ("int", "date"),
    "time": ("long", "time-micros"),
    "timestamp": ("long", "timestamp-micros"),
    "timestamptz": ("long", "timestamp-micros"),
    "timestamp_ns": ("long", "timestamp-nanos"),
    "timestamptz_ns": ("long", "timestamp-nanos"),
}


def _type(field: t.NestedField) -> Any:
    kind, name = field.field_type, f"t{field.field_id}"
    written: Any
    if isinstance(kind, t.StructType):
        written = _record(kind.fields, name)
    elif isinstance(kind, t.ListType):
        written = {"type": "array", "items": _type(kind.element_field)}
        written["element-id"] = kind.element_id
    elif isinstance(kind, t.MapType):
        entry = _record((kind.key_field, kind.value_field), name)
        written = {"type": "array", "logicalType": "map", "items": entry}
    elif isinstance(kind, t.DecimalType):
        written = {"type": "fixed", "name": name, "size": decimal_required_bytes(kind.precision)}
        written |= {"logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    elif isinstance(kind, t.FixedType):
        written = {"type": "fixed", "name": name, "size": len(kind)}
    elif isinstance(kind, t.UUIDType):
        written = {"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}
    elif str(kind) in TIMES:
        written = dict(zip(("type", "logicalType"), TIMES[str(kind)], strict=True))
    else:
        written = str(kind) if str(kind) in PLAIN else "bytes"
    return written if field.required else ["null", written]


def _record(fields: tuple[t.NestedField, ...], name: str) -> Json:
    members = [{"name": f"f{f.field_id}", "field-id": f.field_id, "type": _type(f)} for f in fields]
    return {"type": "record", "name": name, "fields": members}


def _records(fields: tuple[t.NestedField, ...], arrays: list[pa.Array]) -> list[Json]:
    columns = [_values(field, array) for field, array in zip(fields, arrays, strict=True)]
    names = [f"f{field.field_id}" for field in fields]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values(field: t.NestedField, array: pa.Array) -> list[Any]:
    kind = field.field_type
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if kind.is_primitive:
        if pa.types.is_temporal(array.type):
            array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
        return list(array.to_pylist())
    if isinstance(kind, t.StructType):
        values: list[Any] = _records(kind.fields, array.flatten())
    else:
        if isinstance(kind, t.ListType):
            items = _values(kind.element_field, array.values)
        else:
            items = _records((kind.key_field, kind.value_field), [array.keys, array.items])
        ends = array.offsets.to_pylist()
        values = [items[start:end] for start, end in pairwise(ends)]
    return [
        v if valid else None for v, valid in zip(values, array.is_valid().to_pylist(), strict=True)
    ]


def write_avro(schema: Json, records: list[Json], **options: Any) -> bytes:
    sink = io.BytesIO()
    fastavro.writer(sink, schema, records, **options)
    return sink.getvalue()


def avro_bytes(schema: Schema, table: pa.Table, **options: Any) -> bytes:
    """Of the schema's columns that the table has, under names that match none of them."""
    fields = tuple(schema.find_field(name) for name in table.column_names)
    records = _records(fields, [column.combine_chunks() for column in table.columns])
    return write_avro(_record(fields, "row"), records, **options)
