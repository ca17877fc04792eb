"""Seeded random Iceberg schemas, and Arrow tables that fit them and carry their field ids."""

import itertools
import math
import random
import struct
from collections.abc import Callable, Iterator
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import types as t
from pyiceberg.schema import Schema

DAY_MICROS = 86_400_000_000
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # Years 1 to 9999, which Python can show.
NAMES = ["a", "name", "with space", "Größe", "한글", "list", "element", "key", "array"]
ALPHABET = 'ab z\0"\\\n\x7fé한\U0001f9ca\U0010ffff'

SIMPLE_TYPES: dict[t.IcebergType, pa.DataType] = {
    t.BooleanType(): pa.bool_(),
    t.IntegerType(): pa.int32(),
    t.LongType(): pa.int64(),
    t.FloatType(): pa.float32(),
    t.DoubleType(): pa.float64(),
    t.DateType(): pa.date32(),
    t.TimeType(): pa.time64("us"),
    t.TimestampType(): pa.timestamp("us"),
    t.TimestamptzType(): pa.timestamp("us", "UTC"),
    t.StringType(): pa.string(),
    t.BinaryType(): pa.binary(),
    t.UUIDType(): pa.uuid(),
}
V3_TYPES: dict[t.IcebergType, pa.DataType] = {
    t.TimestampNanoType(): pa.timestamp("ns"),
    t.TimestamptzNanoType(): pa.timestamp("ns", "UTC"),
}

CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


def random_schema(rng: random.Random, *, depth: int = 3, format_version: int = 2) -> Schema:
    """A schema of a few columns that nest up to `depth` deep, with ids from 1 in no set order."""
    primitives = [*SIMPLE_TYPES, *(V3_TYPES if format_version >= 3 else [])]
    return Schema(*_fields(rng, rng.randint(2, 8), depth, itertools.count(1), primitives))


def arrow_schema(schema: Schema) -> pa.Schema:
    return pa.schema([_arrow_field(field) for field in schema.fields])


def random_table(rng: random.Random, schema: Schema, rows: int) -> pa.Table:
    """Each column draws its own share of nulls and of repeats, and extreme values are common."""
    arrays = [_array(rng, field, rows) for field in schema.fields]
    return pa.Table.from_arrays(arrays, schema=arrow_schema(schema))


def random_write_options(rng: random.Random, table: pa.Table, seed: int) -> dict[str, Any]:
    """For pyarrow's writer. Any 12 seeds in a row cover each codec in each page version."""
    options: dict[str, Any] = {
        "compression": CODECS[seed % len(CODECS)],
        "data_page_version": ["1.0", "2.0"][seed // len(CODECS) % 2],
        "data_page_size": rng.choice([1, 200, 5000]),
        "write_batch_size": rng.choice([3, 17, 1024]),
        "row_group_size": rng.choice([37, 150, 10_000]),
        "write_page_index": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
        "store_decimal_as_integer": rng.random() < 0.5,
    }
    if rng.random() < 0.4:
        return options | {"dictionary_pagesize_limit": rng.choice([100, 1 << 20])}
    sink = pa.BufferOutputStream()
    pq.write_table(table.slice(0, 1), sink, **options)
    leaves = pq.ParquetFile(sink.getvalue()).schema
    encodings = {leaf.path: rng.choice(ENCODINGS[leaf.physical_type]) for leaf in leaves}
    return options | {"use_dictionary": False, "column_encoding": encodings}


def _fields(
    rng: random.Random, count: int, depth: int, ids: Iterator[int], primitives: list[t.IcebergType]
) -> list[t.NestedField]:
    return [
        t.NestedField(next(ids), name, _type(rng, depth, ids, primitives), rng.random() < 0.3)
        for name in rng.sample(NAMES, count)
    ]


def _type(
    rng: random.Random, depth: int, ids: Iterator[int], primitives: list[t.IcebergType]
) -> t.IcebergType:
    def inner() -> t.IcebergType:
        return _type(rng, depth - 1, ids, primitives)

    kind = rng.random() if depth > 0 else 1
    required = rng.random() < 0.3
    if kind < 0.18:
        return t.StructType(*_fields(rng, rng.randint(1, 3), depth - 1, ids, primitives))
    if kind < 0.36:
        return t.ListType(next(ids), inner(), required)
    if kind < 0.48:
        key = rng.choice([t.StringType(), t.IntegerType(), t.LongType(), t.DateType()])
        return t.MapType(next(ids), key, next(ids), inner(), required)
    precision = rng.choice([1, 5, 9, 10, 18, 19, 30, 38])
    sized = [t.DecimalType(precision, rng.randint(0, precision)), t.FixedType(rng.randint(1, 20))]
    return rng.choice([*primitives, *sized, sized[0], t.StringType()])


def _arrow_field(field: t.NestedField) -> pa.Field:
    metadata = {"PARQUET:field_id": str(field.field_id)}
    return pa.field(field.name, _arrow_type(field.field_type), not field.required, metadata)


def _arrow_type(kind: t.IcebergType) -> pa.DataType:
    if isinstance(kind, t.StructType):
        return pa.struct([_arrow_field(field) for field in kind.fields])
    if isinstance(kind, t.ListType):
        return pa.list_(_arrow_field(kind.element_field))
    if isinstance(kind, t.MapType):
        return pa.map_(_arrow_field(kind.key_field), _arrow_field(kind.value_field))
    if isinstance(kind, t.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, t.FixedType):
        return pa.binary(len(kind))
    return (SIMPLE_TYPES | V3_TYPES)[kind]


def _array(rng: random.Random, field: t.NestedField, count: int) -> pa.Array:
    share = 0 if field.required else rng.choice([0, 0.05, 0.05, 0.3, 0.3, 0.3, 0.9, 1])
    nulls = [rng.random() < share for _ in range(count)]
    kind, arrow_type = field.field_type, _arrow_type(field.field_type)
    mask = pa.array(nulls, pa.bool_())
    if isinstance(kind, t.StructType):
        children = [_array(rng, child, count) for child in kind.fields]
        return pa.StructArray.from_arrays(children, fields=list(arrow_type), mask=mask)
    if isinstance(kind, t.ListType | t.MapType):
        lengths = [0 if null else rng.choice([0, 1, 1, 2, 2, 3, 7]) for null in nulls]
        offsets = pa.array([0, *itertools.accumulate(lengths)], pa.int32())
        if isinstance(kind, t.ListType):
            elements = _array(rng, kind.element_field, sum(lengths))
            return pa.ListArray.from_arrays(offsets, elements, arrow_type, mask=mask)
        keys = _keys(rng, kind.key_type, lengths)
        items = _array(rng, kind.value_field, sum(lengths))
        return pa.MapArray.from_arrays(offsets, keys, items, arrow_type, mask=mask)

    draw = _drawer(rng, kind)
    pool = [draw() for _ in range(rng.choice([0, 0, 1, 3, 40]))]
    values = [None if null else rng.choice(pool) if pool else draw() for null in nulls]
    if isinstance(kind, t.UUIDType):
        return pa.ExtensionArray.from_storage(arrow_type, pa.array(values, pa.binary(16)))
    return pa.array(values, arrow_type)


def _keys(rng: random.Random, kind: t.IcebergType, lengths: list[int]) -> pa.Array:
    """Distinct within each map."""
    draw = _drawer(rng, kind)
    keys: list[Any] = []
    for length in lengths:
        distinct: dict[Any, None] = {}
        while len(distinct) < length:
            distinct[draw()] = None
        keys.extend(distinct)
    return pa.array(keys, _arrow_type(kind))


def _drawer(rng: random.Random, kind: t.IcebergType) -> Callable[[], Any]:
    def integer(low: int, high: int) -> int:
        near = min(high, max(low, rng.randint(-100, 100)))
        return rng.choice([low, high, near, near, *(rng.randint(low, high) for _ in range(3))])

    def real(form: str) -> float:
        special = rng.choice([0.0, -0.0, math.nan, math.inf, -math.inf, 1.5])
        any_bits: float = struct.unpack(form, rng.randbytes(struct.calcsize(form)))[0]
        return special if rng.random() < 0.2 or math.isnan(any_bits) else any_bits

    def length() -> int:
        return rng.choice([0, 1, 2, 3, 5, 8, 15, 16, 17, 33, 70])

    if isinstance(kind, t.DecimalType):
        most, scale = 10**kind.precision - 1, kind.scale
        return lambda: Decimal(integer(-most, most)).scaleb(-scale, Context(prec=38))
    if isinstance(kind, t.FixedType | t.UUIDType):
        size = len(kind) if isinstance(kind, t.FixedType) else 16
        return lambda: rng.randbytes(size)
    if isinstance(kind, t.TimestampType | t.TimestamptzType):
        return lambda: integer(FIRST_DAY * DAY_MICROS, (LAST_DAY + 1) * DAY_MICROS - 1)
    drawers: dict[t.IcebergType, Callable[[], Any]] = {
        t.BooleanType(): lambda: rng.random() < 0.5,
        t.IntegerType(): lambda: integer(-(2**31), 2**31 - 1),
        t.FloatType(): lambda: real("f"),
        t.DoubleType(): lambda: real("d"),
        t.DateType(): lambda: integer(FIRST_DAY, LAST_DAY),
        t.TimeType(): lambda: integer(0, DAY_MICROS - 1),
        t.StringType(): lambda: "".join(rng.choices(ALPHABET, k=length())),
        t.BinaryType(): lambda: rng.randbytes(length()),
    }
    return drawers.get(kind, lambda: integer(-(2**63), 2**63 - 1))
