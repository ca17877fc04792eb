"""Reading a file under another schema: Column Projection, promotions and conversions."""

import datetime
import json
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import prune_columns
from pyiceberg.table.name_mapping import create_mapping_from_schema
from pyiceberg.types import ListType, MapType, StructType

from tests.support import duck
from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.handmade_parquet import OPTIONAL, REQUIRED, Node, Page, write_file
from tests.support.parquet_dump import assert_refused, dump, write_parquet
from tests.support.random_tables import random_schema, random_table


def field(field_id, name, kind, required=False, default=None):
    defaults = {} if default is None else {"initial-default": default}
    return {"id": field_id, "name": name, "type": kind, "required": required, **defaults}


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


def list_of(element_id, kind, required=False):
    return {"type": "list", "element-id": element_id, "element": kind, "element-required": required}


def schema(*fields):
    return "--schema=" + json.dumps({"schema-id": 0, **struct(*fields)})


def mapping(*fields):
    return "--mapping=" + json.dumps(fields)


def mapped(field_id, *names, fields=()):
    return {"field-id": field_id, "names": names, "fields": fields}


def stored(field_id, name, kind):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(field_id)})


def write_columns(folder, *columns, **options):
    """Each column is a field and its values."""
    arrays = [pa.array(values, column.type) for column, values in columns]
    table = pa.Table.from_arrays(arrays, schema=pa.schema([column for column, _ in columns]))
    return write_parquet(folder, table, **options)


def test_ids_outrank_names_and_order(tmp_path):
    path = write_columns(
        tmp_path,
        (stored(1, "a", pa.int32()), [1]),
        (stored(2, "b", pa.string()), ["two"]),
        (stored(3, "c", pa.float64()), [3.0]),
    )
    wanted = schema(field(3, "size", "double"), field(2, "c", "string"), field(4, "a", "int"))
    expected = [{"size": 3.0, "c": "two", "a": None}]
    assert_same_rows(dump(path, wanted), expected)
    # The mapping names the new "a", which the file's dropped "a" must not fill.
    assert_same_rows(dump(path, wanted, mapping(mapped(4, "a"))), expected)
    assert dump(path, schema(field(3, "a", "int")), "--by-name") == [{"a": 1}]
    assert dump(path, schema()) == [{}]


def test_the_order_of_sources(tmp_path):
    path = write_columns(
        tmp_path,
        (stored(1, "by_id", pa.int32()), [10]),
        (pa.field("constant", pa.int32()), [20]),
        (pa.field("null_constant", pa.int32()), [30]),
        (pa.field("old_name", pa.int32()), [40]),
    )
    names = ["by_id", "constant", "null_constant", "mapped", "default"]
    fields = [field(i + 1, name, "int", default=-1) for i, name in enumerate(names)]
    rows = dump(
        path,
        schema(*fields, field(6, "none", "int")),
        mapping(mapped(2, "constant"), mapped(3, "null_constant"), mapped(4, "mapped", "old_name")),
        *["--constant=1=7", "--constant=2=8", "--constant=3"],
    )
    assert list(rows[0].values()) == [10, 8, None, 40, -1, None]


def test_columns_with_no_ids_need_a_mapping(tmp_path):
    path = write_parquet(tmp_path, pa.table({"a": [1]}))
    assert_refused(path, "unsupported", "no field ids", schema(field(1, "a", "long")))

    path = write_columns(tmp_path, (stored(1, "s", pa.struct([("x", pa.int32())])), [{"x": 1}]))
    wanted = schema(field(1, "s", struct(field(2, "x", "int"))))
    assert_refused(path, "unsupported", "column s.x: it has no field id", wanted)
    names = mapping(mapped(1, "s", fields=[mapped(2, "x")]))
    assert dump(path, wanted, names) == [{"s": {"x": 1}}]


def test_two_columns_for_one_field_are_refused(tmp_path):
    path = write_parquet(tmp_path, pa.table({"old": [1], "new": [2]}))
    options = [schema(field(1, "new", "long")), mapping(mapped(1, "old", "new"))]
    assert_refused(path, "unsupported", "more than one", *options)


def without_ids(column: pa.Field) -> pa.Field:
    kind = column.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(without_ids, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(without_ids(kind.key_field), without_ids(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(without_ids(kind.value_field))
    return pa.field(column.name, kind, column.nullable)


def cut(value, kind):
    """The part of a JSON value that a pruned type keeps."""
    if value is not None and isinstance(kind, StructType):
        return {child.name: cut(value[child.name], child.field_type) for child in kind.fields}
    if value is not None and isinstance(kind, ListType):
        return [cut(element, kind.element_type) for element in value]
    if value is not None and isinstance(kind, MapType):
        return value | {"values": [cut(item, kind.value_type) for item in value["values"]]}
    return value


@pytest.mark.parametrize("seed", range(10))
def test_random_projections_by_name_mapping(tmp_path, seed):
    rng = random.Random(seed)
    full = random_schema(rng)
    table = random_table(rng, full, 100)
    unnumbered = table.cast(pa.schema(map(without_ids, table.schema)))
    path = write_parquet(tmp_path, unnumbered, use_compliant_nested_type=False, store_schema=False)
    assert "field_id=1 " not in str(pq.read_metadata(path).schema)

    leaves = [i for i in sorted(full.field_ids) if full.find_type(i).is_primitive]
    part = prune_columns(full, set(rng.sample(leaves, len(leaves) // 2 + 1)), False)
    names = create_mapping_from_schema(full).model_dump_json()
    rows = dump(path, "--schema", part.model_dump_json(), "--mapping", names)
    assert_same_rows(rows, [cut(row, part.as_struct()) for row in json_rows(table)])


def test_a_struct_keeps_its_shape_when_all_its_fields_are_new(tmp_path):
    point = pa.struct([stored(3, "old", pa.list_(stored(4, "element", pa.int32())))])
    values = [[{"old": [1, 2]}, None, {"old": None}], None, [], [{"old": []}]]
    path = write_columns(tmp_path, (stored(1, "points", pa.list_(stored(2, "e", point))), values))

    fresh = struct(field(5, "a", "string", True, "x"), field(6, "b", list_of(7, "int")))
    item = {"a": "x", "b": None}
    rows = dump(path, schema(field(1, "points", list_of(2, fresh))))
    assert [row["points"] for row in rows] == [[item, None, item], None, [], [item]]


def test_constants_and_defaults_inside_structs(tmp_path):
    column = stored(1, "s", pa.struct([stored(2, "x", pa.int32())]))
    path = write_columns(tmp_path, (column, [{"x": 1}, None]))
    wanted = schema(
        field(1, "s", struct(field(2, "x", "int"), field(3, "region", "string"))),
        field(4, "added", struct(field(5, "n", "int", default=5)), default={}),
        field(6, "absent", struct(field(7, "n", "int", default=7))),
        field(8, "partition", struct(field(9, "day", "date"), field(10, "other", "int"))),
    )
    rest = {"added": {"n": 5}, "absent": None, "partition": {"day": "2024-02-29", "other": None}}
    rows = dump(path, wanted, "--constant=3=eu", "--constant=9=2024-02-29")
    assert rows == [{"s": {"x": 1, "region": "eu"}, **rest}, {"s": None, **rest}]


def test_only_an_actual_null_fails_a_required_field(tmp_path):
    inner = pa.struct([stored(2, "x", pa.int32())])
    path = write_columns(tmp_path, (stored(1, "s", inner), [{"x": 1}, None, {"x": None}]))
    wanted = schema(field(1, "s", struct(field(2, "x", "int", True))))
    assert dump(path, wanted, "--range=0:2") == [{"s": {"x": 1}}, {"s": None}]
    assert_refused(path, "unsupported", "column s.x: it is required", wanted)
    assert_refused(path, "unsupported", "no values for it", schema(field(3, "new", "int", True)))


def test_null_columns_become_any_type_and_take_no_default(tmp_path):
    path = write_columns(
        tmp_path,
        (stored(1, "a", pa.null()), [None, None]),
        (stored(2, "b", pa.null()), [None, None]),
        (stored(3, "c", pa.list_(stored(4, "element", pa.null()))), [[None, None], []]),
    )
    expected = [{"a": None, "b": None, "c": [None, None]}, {"a": None, "b": None, "c": []}]
    wanted = schema(
        field(1, "a", "string", default="x"),
        field(2, "b", struct(field(5, "x", "int"))),
        field(3, "c", list_of(4, "uuid")),
    )
    assert dump(path, wanted) == dump(path) == expected


ID = uuid.UUID(int=7)
MOMENT = datetime.datetime(1969, 12, 31, 23, 59, 58, 250_000)
INT96 = {"use_deprecated_int96_timestamps": True}
CONVERSIONS = [
    (pa.int32(), -(2**31), "long", -(2**31)),
    (pa.int8(), -128, "int", -128),
    (pa.uint16(), 65535, "int", 65535),
    (pa.uint32(), 2**32 - 1, "long", 2**32 - 1),
    (pa.uint64(), 2**63 - 1, "long", 2**63 - 1),
    (pa.int64(), -5, "int", -5),
    (pa.float32(), 0.1, "double", 0.10000000149011612),
    (pa.float16(), 2.0**-24, "double", 2.0**-24),
    (pa.float16(), -65504.0, "float", -65504.0),
    (pa.decimal128(5, 2), Decimal("-1.28"), "decimal(38, 2)", "-1.28"),
    (pa.decimal128(5, 2), Decimal("1.50"), "decimal(9, 4)", "1.5000"),
    (pa.decimal256(60, 2), Decimal("-1.50"), "decimal(3, 1)", "-1.5"),
    (pa.date32(), -1, "timestamp", "1969-12-31T00:00:00"),
    (pa.date32(), 1, "timestamp_ns", "1970-01-02T00:00:00"),
    (pa.time32("ms"), 1001, "time", "00:00:01.001000"),
    (pa.time64("ns"), 1000, "time", "00:00:00.000001"),
    (pa.timestamp("ms"), MOMENT, "timestamp", "1969-12-31T23:59:58.250000"),
    (pa.timestamp("ns"), MOMENT, "timestamp", "1969-12-31T23:59:58.250000"),
    (pa.timestamp("us", "UTC"), 1, "timestamptz_ns", "1970-01-01T00:00:00.000001000+00:00"),
    (pa.uuid(), ID.bytes, "fixed[16]", ID.hex),
    (pa.binary(16), ID.bytes, "uuid", str(ID)),
    (pa.binary(), b"ab", "fixed[2]", "6162"),
    (pa.binary(2), b"ab", "binary", "6162"),
    (pa.binary(), "é".encode(), "string", "é"),
    (pa.string(), "é", "binary", "c3a9"),
    (pa.json_(), "[1]", "string", "[1]"),
]
REFUSALS = [
    (pa.uint64(), 2**63, "long", "out of the range of long"),
    (pa.uint32(), 2**31, "int", "out of the range of int"),
    (pa.int64(), -(2**31) - 1, "int", "out of the range of int"),
    (pa.decimal128(5, 2), Decimal("100.00"), "decimal(4, 2)", "out of the range"),
    (pa.decimal128(5, 2), Decimal("1.01"), "decimal(9, 1)", "more precise"),
    (pa.decimal256(60, 0), Decimal(2**130), "decimal(38, 0)", "beyond 128 bits"),
    (pa.date32(), 200_000, "timestamp_ns", "out of the range"),
    (pa.timestamp("ms"), 2**62, "timestamp", "out of the range"),
    (pa.timestamp("ns"), -1001, "timestamp", "more precise"),
    (pa.time64("ns"), 1, "time", "more precise"),
    (pa.binary(), b"\xff", "string", "not UTF-8"),
    (pa.binary(), b"abc", "fixed[2]", "3 bytes"),
    (pa.binary(3), b"abc", "uuid", "cannot be read as uuid"),
    (pa.uuid(), ID.bytes, "string", "uuid cannot be read as string"),
    (pa.date32(), 0, "timestamptz", "date cannot be read as timestamptz"),
    (pa.float64(), 1.0, "float", "double cannot be read as float"),
    (pa.int64(), 1, "timestamp", "long cannot be read as timestamp"),
    (pa.int32(), 1, "unknown", "int cannot be read as unknown"),
    (pa.int32(), 1, list_of(2, "int"), "int cannot be read as list"),
    (pa.list_(pa.int32()), [1], "int", "list cannot be read as int"),
    (pa.binary(), b"", "variant", "variant is not supported"),
    (pa.binary(), b"", "geometry", "is not supported"),
]


def write_value(folder, kind, value, **options):
    return write_columns(folder, (stored(1, "c", kind), [None, value, value]), **options)


@pytest.mark.parametrize(("kind", "value", "wanted", "expected"), CONVERSIONS, ids=str)
def test_exact_conversions(tmp_path, kind, value, wanted, expected):
    rows = dump(write_value(tmp_path, kind, value), schema(field(1, "c", wanted)))
    assert_same_rows(rows, [{"c": None}, {"c": expected}, {"c": expected}])


@pytest.mark.parametrize(("kind", "value", "wanted", "words"), REFUSALS, ids=str)
def test_lossy_conversions_are_refused(tmp_path, kind, value, wanted, words):
    path = write_value(tmp_path, kind, value)
    assert_refused(path, "unsupported", words, schema(field(1, "c", wanted)))


def test_int96_keeps_nanoseconds_or_distant_years(tmp_path):
    micros, nanos = (schema(field(1, "c", kind)) for kind in ("timestamp", "timestamp_ns"))
    fine = write_value(tmp_path, pa.timestamp("ns"), -1, **INT96)
    assert dump(fine, nanos)[1] == {"c": "1969-12-31T23:59:59.999999999"}
    assert_refused(fine, "unsupported", "more precise", micros)

    distant = write_value(tmp_path, pa.timestamp("us"), datetime.datetime.max, **INT96)
    assert dump(distant, micros)[1] == {"c": "9999-12-31T23:59:59.999999"}
    assert_refused(distant, "unsupported", "out of the range", nanos)


def test_the_schema_that_fits_a_file(tmp_path):
    columns = [
        stored(9, "m", pa.map_(pa.string(), pa.list_(pa.uint32()))),
        pa.field("n", pa.int16(), nullable=False),
        pa.field("t", pa.timestamp("ns", "UTC")),
    ]
    values = [5, "value", False, {"list": [[6, "element", False, "long"]]}]
    assert dump(write_parquet(tmp_path, pa.schema(columns).empty_table()), "--print=schema") == [
        {
            "struct": [
                [1, "m", False, {"map": [[4, "key", True, "string"], values]}],
                [2, "n", True, "int"],
                [3, "t", False, "timestamptz_ns"],
            ]
        }
    ]


def test_columns_that_have_no_iceberg_type(tmp_path):
    path = tmp_path / "interval.parquet"
    duck.connect().execute(f"COPY (SELECT 1 AS n, {{'span': INTERVAL 1 DAY}} AS s) TO '{path}'")
    assert_refused(path, "unsupported", "column s.span: Iceberg has no type")
    assert dump(path, schema(field(1, "n", "int")), "--by-name") == [{"n": 1}]

    wide = write_value(tmp_path, pa.decimal256(39, 0), 1)
    assert_refused(wide, "unsupported", "column c: Iceberg has no type for decimal(39, 0)")
    twins = write_parquet(tmp_path, pa.table([[1], [2]], names=["a", "a"]))
    assert_refused(twins, "unsupported", "two columns")

    leaf = Node(REQUIRED, "value", [Page([1], [1])])
    variant = write_file(tmp_path / "v", 1, [Node(OPTIONAL, "v", [leaf], element={10: {16: {}}})])
    assert_refused(variant, "unsupported", "column v: variant")
    shape = Node(OPTIONAL, "g", leaf.content, element={10: {17: {}}})
    assert_refused(write_file(tmp_path / "g", 1, [shape]), "unsupported", "column g: geometry")
