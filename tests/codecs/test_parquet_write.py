"""pyarrow, DuckDB and plain Python judge the files that the Parquet writer encodes."""

import math
import random
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.parquet_anatomy import ASCENDING, DESCENDING, PLAIN, RLE_DICTIONARY, UNORDERED
from tests.support.parquet_rewrite import (
    Json,
    Rewritten,
    assert_same_values,
    flat_schema,
    rewrite,
    run_rewrite,
    table_of,
    write_source,
)
from tests.support.random_tables import random_schema, random_table

INTS = [-(2**31), 2**31 - 1, 0, -1]
LONGS = [-(2**63), 2**63 - 1, 0, -1]
MICROS = [-62135596800 * 10**6, 253402300800 * 10**6 - 1, 0, -1]


def decimals(precision: int, scale: int) -> list[Decimal]:
    return [Decimal(f"{n}e-{scale}") for n in (1 - 10**precision, 10**precision - 1, 0, -1, 128)]


# Each type's values, then its physical, logical and converted types as pyarrow names them.
TYPES: dict[str, tuple[list[Any], str, str, str]] = {
    "boolean": ([True, False], "BOOLEAN", "NONE", "NONE"),
    "int": (INTS, "INT32", "NONE", "NONE"),
    "long": (LONGS, "INT64", "NONE", "NONE"),
    "float": ([-math.inf, math.inf, 1e-45, 3.4e38, -0.0, 0.0], "FLOAT", "NONE", "NONE"),
    "double": ([-math.inf, math.inf, 5e-324, 1.7e308, -0.0, 0.0], "DOUBLE", "NONE", "NONE"),
    "decimal(9, 2)": (decimals(9, 2), "INT32", "DECIMAL", "DECIMAL"),
    "decimal(10, 0)": (decimals(10, 0), "INT64", "DECIMAL", "DECIMAL"),
    "decimal(18, 18)": (decimals(18, 18), "INT64", "DECIMAL", "DECIMAL"),
    "decimal(19, 4)": (decimals(19, 4), "FIXED_LEN_BYTE_ARRAY 9", "DECIMAL", "DECIMAL"),
    "decimal(38, 10)": (decimals(38, 10), "FIXED_LEN_BYTE_ARRAY 16", "DECIMAL", "DECIMAL"),
    "date": ([-719162, 2932896, 0, -1], "INT32", "DATE", "DATE"),
    "time": ([0, 86400 * 10**6 - 1], "INT64", "TIME", "TIME_MICROS"),
    "timestamp": (MICROS, "INT64", "TIMESTAMP", "TIMESTAMP_MICROS"),
    "timestamptz": (MICROS, "INT64", "TIMESTAMP", "TIMESTAMP_MICROS"),
    "timestamp_ns": (LONGS, "INT64", "TIMESTAMP", ""),
    "timestamptz_ns": (LONGS, "INT64", "TIMESTAMP", ""),
    "string": (["", "\0", "z", "é" * 300, "a" + "\U0010ffff" * 99], "BYTE_ARRAY", "STRING", "UTF8"),
    "uuid": ([bytes(16), b"\xff" * 16, b"\x7f" * 16], "FIXED_LEN_BYTE_ARRAY 16", "UUID", "NONE"),
    "fixed[3]": ([bytes(3), b"\xff" * 3, b"\x7fab"], "FIXED_LEN_BYTE_ARRAY 3", "NONE", "NONE"),
    "binary": ([b"", bytes(9), b"\xff" * 300, b"\x80" * 70_000], "BYTE_ARRAY", "NONE", "NONE"),
}


def written(folder: Path, schema: Json, columns: dict[str, Any], **options: Any) -> Rewritten:
    table = table_of(schema, columns)
    result = rewrite(schema, write_source(folder / "source.parquet", table), **options)
    result.check(table)
    return result


def page_encodings(result: Rewritten, column: int = 0) -> list[int]:
    return [page.encoding for page in result.anatomy.groups[0][column].data_pages]


@pytest.mark.parametrize("kind", TYPES)
def test_a_type_at_its_extremes(tmp_path: Path, kind: str) -> None:
    values, physical, logical, converted = TYPES[kind]
    schema = flat_schema(needed=f"{kind}!", spare=kind, empty=kind)
    needed = [value for value in values for _ in range(6)]
    spare = [None if i % 3 == 0 or i < 5 else value for i, value in enumerate(needed)]
    columns = {"needed": needed, "spare": spare, "empty": [None] * len(needed)}
    written(tmp_path, schema, columns, page_rows=1)
    result = written(tmp_path, schema, columns, page_rows=5)

    file = pq.ParquetFile(result.path)
    column = file.schema.column(0)
    assert f"{column.physical_type} {column.length or ''}".strip() == physical
    assert column.logical_type.type == logical
    source = pq.ParquetFile(tmp_path / "source.parquet").schema.column(0)
    assert str(column.logical_type) == str(source.logical_type)
    assert [field.nullable for field in file.schema_arrow] == [False, True, True]
    stated = result.query("SELECT field_id, converted_type FROM parquet_schema(FILE)")[1:]
    assert stated == [(i, None if converted in ("", "NONE") else converted) for i in (1, 2, 3)]
    text = "SELECT COLUMNS(*)::VARCHAR FROM"
    if kind != "timestamp_ns":  # DuckDB cannot print the least of them.
        assert result.query(f"{text} FILE") == result.query(f"{text} '{tmp_path}/source.parquet'")


@pytest.mark.parametrize("seed", range(24))
def test_a_random_nested_table(tmp_path: Path, seed: int) -> None:
    rng = random.Random(seed)
    schema = random_schema(rng, format_version=3)
    table = random_table(rng, schema, rng.choice([1, 30, 400]))
    source = write_source(
        tmp_path / "source.parquet",
        table,
        row_group_size=150,
        max_rows_per_page=40,
        write_page_index=rng.random() < 0.5,
        data_page_version=rng.choice(["1.0", "2.0"]),
    )
    options = {
        "page_rows": rng.choice([0, 7, 100]),
        "page_size": rng.choice([0, 1, 300]),
        "group_size": rng.choice([0, 10_000]),
        "dictionary_size": rng.choice([0, 100]),
        "batch_rows": rng.choice([3, 64, 1000]),
        "bloom": rng.sample(range(1, 20), 5),
    }
    for copy in (0, rng.randint(1, len(schema.fields))):
        result = rewrite(schema.model_dump(), source, copy=copy, **options)
        result.check(table)
        assert bool(result.summary["copied-groups"]) == bool(copy)
        digest = "SELECT hash(COLUMNS(*)) FROM"
        assert result.query(f"{digest} FILE") == result.query(f"{digest} '{source}'")


def test_nested_layout_and_field_ids(tmp_path: Path) -> None:
    point = {"type": "struct", "fields": [{"id": 9, "name": "x", "type": "int", "required": True}]}
    points = {"type": "list", "element-id": 7, "element": point, "element-required": False}
    by_name = {"type": "map", "key-id": 4, "key": "string", "value-id": 5, "value": points}
    schema = flat_schema(nothing="unknown", a="int")
    schema["fields"][1] |= {"name": "a b.c", "type": by_name | {"value-required": True}}
    stored = schema | {"fields": schema["fields"][1:]}
    table = table_of(stored, {"a b.c": [None, [], [("k", []), ("l", [None, {"x": 1}])]]})

    result = rewrite(schema, write_source(tmp_path / "source.parquet", table))
    assert_same_values(pq.ParquetFile(result.path).read(), table)
    sql = "SELECT name, repetition_type, converted_type, field_id FROM parquet_schema(FILE)"
    assert result.query(sql)[1:] == [
        ("a b.c", "OPTIONAL", "MAP", 2),
        ("key_value", "REPEATED", None, None),
        ("key", "REQUIRED", "UTF8", 4),
        ("value", "REQUIRED", "LIST", 5),
        ("list", "REPEATED", None, None),
        ("element", "OPTIONAL", None, 7),
        ("x", "REQUIRED", None, 9),
    ]
    metadata = pq.read_metadata(result.path)
    assert re.fullmatch(r"frazil version \d+\.\d+\.\d+ \(build [^)]+\)", metadata.created_by)
    assert result.anatomy.footer[7] == [{1: {}}] * 2


def test_no_rows(tmp_path: Path) -> None:
    result = written(tmp_path, flat_schema(n="long!"), {"n": []})
    assert result.summary["group-offsets"] == []
    assert result.query("SELECT count(n) FROM FILE") == [(0,)]


@pytest.mark.parametrize(
    ("codec", "name"),
    [
        ("none", "UNCOMPRESSED"),
        ("snappy", "SNAPPY"),
        ("gzip", "GZIP"),
        ("zstd", "ZSTD"),
        ("lz4", "LZ4_RAW"),
        ("brotli", "BROTLI"),
    ],
)
def test_a_codec(tmp_path: Path, codec: str, name: str) -> None:
    columns = {"n": range(3000), "text": [f"row {i % 7}" for i in range(3000)], "no": [None] * 3000}
    schema = flat_schema(n="long!", text="string", no="string")
    result = written(tmp_path, schema, columns, codec=codec, page_rows=1000)
    assert result.query("SELECT DISTINCT compression FROM parquet_metadata(FILE)") == [(name,)]
    assert result.query("SELECT sum(n), max(text), count(no) FROM FILE") == [(4498500, "row 6", 0)]


def test_a_codec_that_parquet_lacks_leaves_no_file(tmp_path: Path) -> None:
    result = run_rewrite(flat_schema(n="int"), [], tmp_path / "out.parquet", codec="deflate")
    assert "no such codec" in result.stderr
    assert not list(tmp_path.iterdir())


def test_pyarrow_notices_a_flipped_bit_by_the_checksum(tmp_path: Path) -> None:
    result = written(tmp_path, flat_schema(n="long!"), {"n": range(100)}, codec="none")
    page = result.anatomy.groups[0][0].pages[0]
    data = bytearray(result.path.read_bytes())
    data[page.offset + page.size - 1] ^= 1
    result.path.write_bytes(data)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(result.path, page_checksum_verification=True)


@pytest.mark.parametrize("kind", ["float", "double"])
def test_nans_and_zeros(tmp_path: Path, kind: str) -> None:
    nan = math.nan
    columns = {
        "some": [1.0, nan, -2.0, None] * 50,
        "only": [nan, -nan, None, nan] * 50,
        "plus": [0.0, 1.0] * 100,
        "minus": [-0.0, -1.0] * 100,
    }
    result = written(tmp_path, flat_schema(**dict.fromkeys(columns, kind)), columns, page_rows=64)
    assert result.query('SELECT count(*) FROM FILE WHERE "some" > 5') == [(50,)]


def test_boundary_order(tmp_path: Path) -> None:
    columns = {
        "up": [None] * 20 + list(range(-40, 40)),
        "down": [f"{99 - i:02}" for i in range(100)],
        "mixed": [i % 25 for i in range(100)],
    }
    schema = flat_schema(up="int", down="string", mixed="long")
    (chunks,) = written(tmp_path, schema, columns, page_rows=10).anatomy.groups
    orders = [(chunk.column_index or {})[4] for chunk in chunks]
    assert orders == [ASCENDING, DESCENDING, UNORDERED]


def test_a_fixed_value_is_never_cut(tmp_path: Path) -> None:
    schema = flat_schema(wide="fixed[100]", wider="fixed[300]")
    table = table_of(schema, {"wide": [b"a" * 100], "wider": [b"b" * 300]})
    result = rewrite(schema, write_source(tmp_path / "source.parquet", table))
    wide, wider = result.anatomy.groups[0]
    assert wide.column_index and wide.column_index[3] == [wide.statistics[5]] == [b"a" * 100]
    assert (wider.statistics, wider.column_index) == ({3: 0}, None)
    assert result.summary["leaves"][1]["upper"] == "62" * 300


def test_a_dictionary_is_kept_only_where_it_pays(tmp_path: Path) -> None:
    rng = random.Random(1)
    pool = [rng.getrandbits(63) for _ in range(1000)]
    columns = {
        "few": [f"kind {rng.randrange(5)}" for _ in range(12_000)],
        "some": rng.choices(pool, k=12_000),
        "unique": [rng.getrandbits(63) for _ in range(12_000)],
        "late": [None] * 4000 + [7] * 8000,
        "uuid": [bytes(16)] * 12_000,
    }
    schema = flat_schema(few="string", some="long", unique="long", late="int", uuid="uuid")
    result = written(tmp_path, schema, columns, page_rows=4000)
    expected = [RLE_DICTIONARY, RLE_DICTIONARY, PLAIN, RLE_DICTIONARY, PLAIN]
    assert [page_encodings(result, i) for i in range(5)] == [[kind] * 3 for kind in expected]
    assert 11 not in result.anatomy.groups[0][2].meta


def test_a_full_dictionary_falls_back_to_plain(tmp_path: Path) -> None:
    values = [f"value {i // 100:04}" for i in range(10_000)]
    options = {"page_rows": 1000, "dictionary_size": 500, "bloom": [1]}
    result = written(tmp_path, flat_schema(text="string!"), {"text": values}, **options)
    assert page_encodings(result) == [RLE_DICTIONARY] * 3 + [PLAIN] * 7
    assert result.anatomy.groups[0][0].pages[0].details[1] == 30
    for value in ("value 0000", "value 0030", "value 0099"):
        assert result.query(f"SELECT count(*) FROM FILE WHERE text = '{value}'") == [(100,)]


def test_one_large_batch_is_cut_into_pages_and_groups(tmp_path: Path) -> None:
    rng = random.Random(2)
    schema = flat_schema(blob="binary", items="int")
    items = {"type": "list", "element-id": 3, "element": "long", "element-required": True}
    schema["fields"][1]["type"] = items
    columns: dict[str, Any] = {
        "blob": [rng.randbytes(9000 if i == 77 else rng.randrange(200)) for i in range(10_000)],
        "items": [[i] * rng.randrange(12) for i in range(10_000)],
    }
    limits = {"page_size": 4096, "page_rows": 70, "group_size": 200_000}
    result = written(tmp_path, schema, columns, batch_rows=10_000, **limits)

    groups = result.anatomy.groups
    assert len(groups) > 4
    assert all(0.85 < sum(len(c.bytes) for c in group) / 200_000 < 1.15 for group in groups[:-1])
    assert 0.95 < result.summary["estimated-size"] / result.summary["size"] < 1.05
    lists = iter(columns["items"])
    for group in groups:
        for chunk in group:
            for page, rows in zip(chunk.data_pages, chunk.page_rows(), strict=True):
                assert len(rows) <= 70
                assert page.header[2] <= 4096 or len(rows) == 1
        levels = [sum(len(next(lists)) or 1 for _ in rows) for rows in group[1].page_rows()]
        assert levels == [page.details[1] for page in group[1].data_pages]


def excluded(result: Rewritten, column: str, value: str) -> bool:
    (answer,) = result.query(
        f"SELECT bloom_filter_excludes FROM parquet_bloom_probe(FILE, '{column}', {value})"
    )
    return bool(answer[0])


def test_bloom_filters_hold_every_value_and_few_others(tmp_path: Path) -> None:
    evens = range(0, 6000, 2)
    columns = {
        "n": evens,
        "text": [f"key {n}" for n in evens],
        "few": [n % 20 for n in evens],
        "real": [n + 0.5 for n in evens],
        "flag": [True] * 3000,
        "other": evens,
    }
    schema = flat_schema(
        n="long!", text="string", few="int", real="double", flag="boolean", other="int"
    )
    result = written(tmp_path, schema, columns, bloom=[1, 2, 3, 4, 5], page_rows=1000)
    sizes = [len(chunk.bloom or b"") // 32 * 32 for chunk in result.anatomy.groups[0]]
    assert sizes == [4096, 4096, 32, 4096, 0, 0]
    for column, form in (("n", "{}"), ("text", "'key {}'"), ("real", "{}.5::DOUBLE")):
        assert not any(excluded(result, column, form.format(n)) for n in evens[::60])
        assert sum(excluded(result, column, form.format(n + 1)) for n in evens[::60]) >= 47
    assert [excluded(result, "few", str(n)) for n in range(20)] == [False, True] * 10

    small = rewrite(schema, result.path, bloom=[1], bloom_size=1024, page_rows=100)
    assert len(small.anatomy.groups[0][0].bloom or b"") // 32 * 32 == 1024
    assert not any(excluded(small, "n", str(n)) for n in evens[::60])


def test_pushed_down_filters_give_the_right_rows(tmp_path: Path) -> None:
    numbers = range(-2000, 2000)
    columns: dict[str, Any] = {
        "n": numbers,
        "real": [n / 4 for n in numbers],
        "small": [Decimal(n) / 100 for n in numbers],
        "big": [Decimal(n) * 10**18 for n in numbers],
        "text": [chr(2100 + n) + "é" * 200 for n in numbers],
    }
    schema = flat_schema(
        n="int", real="double", small="decimal(9, 2)", big="decimal(25, 0)", text="string"
    )
    result = written(tmp_path, schema, columns, group_size=8000, bloom=[1, 2, 3, 4, 5])
    assert len(result.anatomy.groups) > 3
    edge = result.anatomy.groups[0][0].row_count
    for name, values in columns.items():
        kind = pq.read_schema(result.path).field(name).type
        for row in (0, edge - 1, edge, 2000, 3999):
            for operator, expected in (("=", 1), ("<=", row + 1), (">=", 4000 - row)):
                sql = f"SELECT count(*) FROM '{result.path}' WHERE {name} {operator} ?"
                assert duckdb.execute(sql, [values[row]]).fetchall() == [(expected,)]
                test = (name, operator, pa.scalar(values[row], kind))
                assert (
                    pq.read_table(result.path, columns=["n"], filters=[test]).num_rows == expected
                )
