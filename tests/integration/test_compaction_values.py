"""Values of every type survive a compaction, and its metrics describe them exactly."""

import datetime
import math
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import types as t
from pyiceberg.conversions import to_bytes
from pyiceberg.expressions import EqualTo
from pyiceberg.io.pyarrow import _pyarrow_to_schema_without_ids
from pyiceberg.schema import assign_fresh_schema_ids
from pyiceberg.table.name_mapping import create_mapping_from_schema
from pyiceberg.transforms import parse_transform

from tests.codecs.test_parquet_read import read_with_pyarrow
from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.handmade_tables import new_table
from tests.support.judges import duckdb_scan
from tests.support.parquet_dump import CORPUS_FILES
from tests.support.random_tables import random_schema, random_table, random_write_options
from tests.support.rest import field, local_path, struct


def only_output(engine):
    (file,) = engine.files()
    return file, pq.ParquetFile(local_path(file["file_path"])).read()


def metric(file, name):
    return {pair["key"]: pair["value"] for pair in file[name] or []}


def fitting_type(kind):
    """The narrowest type of Iceberg's that holds an Arrow type's values, where Arrow has none."""
    if pa.types.is_struct(kind):
        return pa.struct([f.with_type(fitting_type(f.type)).remove_metadata() for f in kind])
    if pa.types.is_map(kind):
        return pa.map_(fitting_type(kind.key_type), fitting_type(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(fitting_type(kind.value_type))
    wider = {pa.float16(): pa.float32(), pa.null(): pa.int32()}
    return pa.int64() if pa.types.is_unsigned_integer(kind) else wider.get(kind, kind)


@pytest.mark.parametrize("path", CORPUS_FILES, ids=lambda path: path.stem)
def test_public_files(server, path):
    """None is refused."""
    original = read_with_pyarrow(path)
    fitting = pa.schema(fitting_type(pa.struct(original.schema)))
    schema = assign_fresh_schema_ids(_pyarrow_to_schema_without_ids(fitting))
    mapping = {"schema.name-mapping.default": create_mapping_from_schema(schema).model_dump_json()}
    engine = new_table(server, 2, mapping, schema.model_dump(mode="json"))
    engine.commit(*(engine.file(path.read_bytes(), len(original)) for _ in range(2)))
    engine.subject.run("compact")
    if not len(original):
        assert engine.files() == []
        return
    assert_same_rows(json_rows(only_output(engine)[1]), json_rows(original) * 2)


def stored_values(array):
    """As `to_bytes` takes them."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return array.to_pylist()


def leaves(fields, arrays):
    """Those outside lists and maps, each with a value for every row."""
    for column, array in zip(fields, arrays, strict=True):
        if isinstance(column.field_type, t.StructType):
            yield from leaves(column.field_type.fields, array.flatten())
        elif column.field_type.is_primitive:
            yield column, stored_values(array)


def assert_exact_metrics(file, schema, table):
    names = ["value_counts", "null_value_counts", "nan_value_counts"]
    expected = {name: {} for name in [*names, "lower_bounds", "upper_bounds"]}
    for column, values in leaves(schema.fields, table.to_struct_array().combine_chunks().flatten()):
        key, kind = column.field_id, column.field_type
        expected["value_counts"][key] = len(values)
        expected["null_value_counts"][key] = values.count(None)
        present = [value for value in values if value is not None]
        ordered = sorted(value for value in present if value == value)
        if isinstance(kind, t.FloatType | t.DoubleType):
            expected["nan_value_counts"][key] = len(present) - len(ordered)
            ordered.sort(key=lambda value: (value, math.copysign(1, value)))
        if ordered:
            expected["lower_bounds"][key] = bound(kind, ordered[0])
            expected["upper_bounds"][key] = bound(kind, ordered[-1])
    for name, wanted in expected.items():
        assert {k: v for k, v in metric(file, name).items() if k < 2**30} == wanted, name


def bound(kind, value):
    if not isinstance(kind, t.DecimalType):
        return to_bytes(kind, value)
    unscaled = int(f"{value:f}".replace(".", ""))
    return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(s, marks=pytest.mark.full) for s in range(16, 200))]
)
def test_random_nested_tables(server, seed):
    rng, version = random.Random(seed), 2 + seed % 2
    properties = {"write.metadata.metrics.default": "full"}
    properties["frazil.compact.verify"] = rng.choice(["true", "false"])
    schema = random_schema(rng, format_version=version)
    engine = new_table(server, version, properties, schema.model_dump(mode="json"))
    tables = [random_table(rng, engine.schema, rows) for rows in (60, 25)]
    files = [engine.append(table, **random_write_options(rng, table, seed)) for table in tables]
    deleted = rng.sample(range(60), 12)
    engine.delete(files[0], deleted)
    engine.subject.run("compact")

    file, written = only_output(engine)
    written = written.select(tables[0].column_names)
    rows = json_rows(pa.concat_tables(tables))
    assert_same_rows(json_rows(written), [r for i, r in enumerate(rows) if i not in deleted])
    assert_exact_metrics(file, engine.schema, written)
    assert file["file_size_in_bytes"] == local_path(file["file_path"]).stat().st_size


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(s, marks=pytest.mark.full) for s in range(3, 40))]
)
def test_copied_row_groups_get_exact_metrics_too(server, seed):
    rng, version = random.Random(seed), 2 + seed % 2
    schema = random_schema(rng, depth=1, format_version=version).model_dump(mode="json")
    properties = {"write.metadata.metrics.default": "full", "frazil.compact.encode-saving": "1"}
    engine = new_table(server, version, properties, schema)
    some = random_table(rng, engine.schema, 50)
    table = pa.concat_tables([some] * 400).combine_chunks()
    engine.append(table, write_page_index=bool(seed & 2), write_statistics=seed % 5 > 0)
    engine.subject.run("compact", full=True)
    file, written = only_output(engine)
    written = written.select(table.column_names)
    assert_same_rows(json_rows(written.take(list(range(19_950, 20_000)))), json_rows(some))
    assert_exact_metrics(file, engine.schema, written)


def test_metrics_follow_the_tables_modes(server):
    top = "\U0010ffff"
    cases = {  # A column's mode, its value, and its bounds.
        "usual": (None, "a" * 15 + "한z", "a" * 15 + "한", "a" * 15 + "핝"),
        "full": ("full", "b" * 40, "b" * 40, "b" * 40),
        "fits": ("truncate(2)", "éé", "éé", "éé"),
        "carries": ("truncate(2)", f"a{top}z", f"a{top}", "b"),
        "surrogates": ("truncate(1)", "\ud7ffz", "\ud7ff", "\ue000"),
        "unbounded": ("truncate(1)", top * 2, top, None),
        "counts": ("counts", "c", None, None),
        "none": ("none", "n", None, None),
    }
    modes = {name: mode for name, (mode, *_) in cases.items() if mode} | {"raw": "truncate(2)"}
    columns = [field(i + 1, name, "string") for i, name in enumerate(cases)]
    engine = new_table(
        server,
        properties={f"write.metadata.metrics.column.{name}": mode for name, mode in modes.items()},
        schema=struct(*columns, field(9, "raw", "binary")),
    )
    engine.append([{name: case[1] for name, case in cases.items()} | {"raw": b"\x01\xff\x00"}])
    engine.subject.run("compact", full=True)
    (file,) = engine.files()
    for name, at, raw in [("lower_bounds", 2, b"\x01\xff"), ("upper_bounds", 3, b"\x02")]:
        texts = {i + 1: case[at].encode() for i, case in enumerate(cases.values()) if case[at]}
        assert metric(file, name) == texts | {9: raw}
    assert set(metric(file, "value_counts")) == set(range(1, 10)) - {8}
    table = engine.subject.load()
    for name, (_, value, *_) in cases.items():
        assert len(table.scan(EqualTo(name, value)).plan_files()) == 1
    assert not table.scan(EqualTo("full", "b" * 39)).plan_files()


MOMENT = datetime.datetime(1969, 12, 31, 23, 59, 59)
PARTITIONINGS = [
    ("a key", t.StringType(), "a/b c", ["identity", "bucket[4]", "truncate[2]"]),
    ("1st", t.LongType(), -11, ["identity", "bucket[4]", "truncate[10]"]),
    ("한글", t.DecimalType(5, 2), Decimal("-1.28"), ["identity", "bucket[16]"]),
    ("day", t.DateType(), MOMENT.date(), ["identity", "year"]),
    ("month", t.DateType(), MOMENT.date(), ["month"]),
    ("at", t.TimestampType(), MOMENT, ["identity", "day"]),
    ("hour", t.TimestampType(), MOMENT, ["hour"]),
    ("id", t.UUIDType(), uuid.UUID(int=2**127), ["bucket[4]", "void"]),
]


def test_partitions_of_every_transform_and_odd_names_survive(server):
    columns = [field(i + 1, name, str(kind)) for i, (name, kind, *_) in enumerate(PARTITIONINGS)]
    spec = [(i + 1, name) for i, (*_, names) in enumerate(PARTITIONINGS) for name in names]
    fields = [
        {"source-id": source, "field-id": 1000 + i, "transform": transform}
        | {"name": PARTITIONINGS[source - 1][0] + ("" if transform == "identity" else f" {i}")}
        for i, (source, transform) in enumerate(spec)
    ]
    engine = new_table(server, schema=struct(*columns), partition_spec={"fields": fields})
    partition = [
        parse_transform(name).transform(kind)(value)
        for _, kind, value, names in PARTITIONINGS
        for name in names
    ]
    row = {name: value for name, _, value, _ in PARTITIONINGS}
    for _ in range(2):
        engine.append([row | {"id": row["id"].bytes}], partition)
    before, scanned = engine.files()[0]["partition"], duckdb_scan(engine)
    engine.subject.run("compact")

    (file,) = engine.files()
    assert file["partition"] == before
    assert (file["partition"]["p1007"], metric(file, "lower_bounds")[3]) == (13, b"\x80")
    assert duckdb_scan(engine) == scanned
    assert duckdb_scan(engine, where='"1st" = -11 AND "한글" < 0').num_rows == 2
    table = engine.subject.load()
    assert table.scan().to_arrow().to_pylist() == [row, row]
    for name, value in row.items():
        assert len(table.scan(EqualTo(name, value)).plan_files()) == 1, name
    assert not table.scan(EqualTo("1st", -12)).plan_files()
