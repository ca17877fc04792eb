"""Row groups that the Parquet writer copies undecoded: which qualify, and what they keep."""

import copy
import math
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.io.pyarrow import PyArrowFileIO, _dataframe_to_data_files
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from tests.support.parquet_anatomy import Anatomy
from tests.support.parquet_rewrite import (
    Json,
    Rewritten,
    flat_schema,
    rewrite,
    run_rewrite,
    table_of,
    write_source,
)

ROWS = 600
COLUMNS: dict[str, tuple[Any, Any]] = {
    "id": ("long!", lambda i: i),
    "text": ("string", lambda i: f"text {i % 9}" if i % 5 else None),
    "real": ("double", lambda i: math.nan if i == 400 else i / 2),
    "zero": ("float", lambda i: -0.0),
    "price": ("decimal(9, 2)", lambda i: Decimal(i - 300) / 100),
    "wide": ("decimal(38, 0)", lambda i: Decimal(i - 300) * 10**20),
    "day": ("date", lambda i: i),
    "clock": ("time", lambda i: i),
    "local": ("timestamp", lambda i: i),
    "instant": ("timestamptz", lambda i: -i),
    "uuid": ("uuid", lambda i: i.to_bytes(2, "little") * 8),
    "flag": ("boolean", lambda i: i % 3 == 0),
    "never": ("int", lambda i: None),
    "point": (
        {"type": "struct", "fields": [{"id": 17, "name": "x", "type": "int", "required": False}]},
        lambda i: {"x": i if i % 3 else None} if i % 4 else None,
    ),
    "tags": (
        {"type": "list", "element-id": 18, "element": "string", "element-required": False},
        lambda i: [f"tag {i}"] * (i % 4),
    ),
    "counts": (
        {"type": "map", "key-id": 19, "key": "int", "value-id": 20, "value": "long"}
        | {"value-required": False},
        lambda i: [(i, None), (-1, i)] if i % 2 else None,
    ),
}
SCHEMA = flat_schema(**{n: k if isinstance(k, str) else "" for n, (k, _) in COLUMNS.items()})
for _field in SCHEMA["fields"]:
    _field["type"] = _field["type"] or COLUMNS[_field["name"]][0]
TABLE = table_of(SCHEMA, {name: map(make, range(ROWS)) for name, (_, make) in COLUMNS.items()})
ALL = len(COLUMNS)
TAGS = ALL - 2
PAGED = {"row_group_size": 300, "max_rows_per_page": 100, "write_batch_size": 100}


def copied(source: Path, schema: Json = SCHEMA, **options: Any) -> Rewritten:
    """Copies every row group, and expects the same bytes."""
    result = rewrite(schema, source, copy=len(schema["fields"]), **options)
    chunks = [[chunk.bytes for chunk in group] for group in Anatomy(source).groups]
    assert result.summary["copied-groups"] == len(chunks)
    assert [[chunk.bytes for chunk in group] for group in result.anatomy.groups] == chunks
    return result


def test_pyicebergs_files_qualify(tmp_path: Path) -> None:
    metadata = new_table_metadata(
        Schema.model_validate(SCHEMA),
        UNPARTITIONED_PARTITION_SPEC,
        UNSORTED_SORT_ORDER,
        str(tmp_path),
    )
    (file,) = _dataframe_to_data_files(metadata, TABLE, PyArrowFileIO())
    copied(Path(file.file_path), metadata.schema().model_dump()).check(TABLE)


def test_duckdbs_files_qualify(tmp_path: Path) -> None:
    schema = copy.deepcopy(SCHEMA)
    schema["fields"][0]["required"] = False
    ids: Json = {field["name"]: field["id"] for field in schema["fields"]}
    for name, inner in (("point", {"x": 17}), ("tags", {"element": 18})):
        ids[name] = {"__duckdb_field_id": ids[name], **inner}
    ids["counts"] = {"__duckdb_field_id": ids["counts"], "key": 19, "value": 20}
    original, source = write_source(tmp_path / "arrow.parquet", TABLE), tmp_path / "duck.parquet"
    duckdb.sql(f"COPY (FROM '{original}') TO '{source}' (COMPRESSION zstd, FIELD_IDS {ids})")

    result = copied(source, schema)
    result.check(TABLE)
    filters = [chunk.bloom for chunk in Anatomy(source).groups[0]]
    assert any(filters)
    assert [chunk.bloom for chunk in result.anatomy.groups[0]] == filters


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("statistics", [True, False])
def test_an_offset_index_is_built_where_headers_tell_the_rows(
    tmp_path: Path, version: str, statistics: bool
) -> None:
    options = {"data_page_version": version, "write_statistics": statistics}
    result = copied(write_source(tmp_path / "source.parquet", TABLE, **PAGED, **options))
    result.check(TABLE)
    for group in result.anatomy.groups:
        assert group[0].page_rows() == [range(100), range(100, 200), range(200, 300)]
        assert (group[TAGS].offset_index is not None) == (version == "2.0")
    assert_reads_back(result)


def assert_reads_back(result: Rewritten) -> None:
    """DuckDB prunes by the statistics, and our reader goes by the offset index."""
    assert result.query("SELECT id FROM FILE WHERE price = 0.5 AND text IS NULL") == [(350,)]
    assert result.query("SELECT id FROM FILE WHERE real > 1000") == [(400,)]
    rewrite(result.schema, result.path).check(TABLE)


def test_the_page_index_is_carried_over(tmp_path: Path) -> None:
    options = {"write_page_index": True, "write_page_checksum": True}
    source = write_source(tmp_path / "source.parquet", TABLE, **PAGED, **options)
    result = copied(source, bloom=[1, 18])
    result.check(TABLE)
    before, after = Anatomy(source).groups[1], result.anatomy.groups[1]
    assert after[2].column_index is None  # It holds a NaN.
    for place in (0, 1, 3, 5, TAGS):
        assert after[place].column_index == before[place].column_index is not None
        assert after[place].page_rows() == before[place].page_rows()
    assert after[TAGS].bloom
    probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(FILE, 'id', 350)"
    assert result.query(probe) == [(True,), (False,)]
    assert_reads_back(result)


def test_our_own_files_copy_to_the_same_chunks_and_indexes(tmp_path: Path) -> None:
    source = write_source(tmp_path / "source.parquet", TABLE)
    first = rewrite(SCHEMA, source, group_size=8000, page_rows=50, bloom=[1, 2])
    assert len(first.anatomy.groups) > 1
    assert copied(first.path).path.read_bytes() == first.path.read_bytes()


def test_copied_groups_mix_with_encoded_ones(tmp_path: Path) -> None:
    inputs = [
        write_source(tmp_path / f"{i}.parquet", TABLE.slice(i * 120, 120), compression=codec)
        for i, codec in enumerate(["snappy", "gzip", "zstd", "zstd", "none"])
    ]
    for field_count in (ALL, 3):
        result = rewrite(SCHEMA, *inputs, copy=field_count, page_rows=50, bloom=[1, 5])
        result.check(TABLE)
        assert result.summary["copied-groups"] == 2
        assert [group[0].row_count for group in result.anatomy.groups] == [240, 120, 120, 120]
        assert_reads_back(result)


def test_renamed_reordered_dropped_and_added_fields(tmp_path: Path) -> None:
    fields = [SCHEMA["fields"][TAGS] | {"name": "labels"}, SCHEMA["fields"][0]]
    added = {"id": 30, "name": "added", "type": "int", "required": False}
    schema = SCHEMA | {"fields": [*fields, added]}
    source = write_source(tmp_path / "source.parquet", TABLE)
    assert rewrite(schema, source, copy=3).summary["copied-groups"] == 0
    result = rewrite(schema, source, copy=2)
    assert result.summary["copied-groups"] == 1
    nulls = pa.nulls(ROWS, pa.int32())
    result.check(pa.table({"labels": TABLE["tags"], "id": TABLE["id"], "added": nulls}))


@pytest.mark.parametrize(
    ("stored", "wanted", "options"),
    [
        ("int", "long", {}),
        ("int!", "int", {}),
        ("int", "int!", {}),
        ("decimal(5, 0)", "decimal(6, 0)", {}),
        ("decimal(5, 0)", "decimal(5, 0)", {"store_decimal_as_integer": False}),
        ("timestamp", "timestamp", {"coerce_timestamps": "ms"}),
        ("timestamp", "timestamp", {"use_deprecated_int96_timestamps": True}),
        ("int", "int", {"compression": "snappy"}),
        ("int", "int", {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}),
    ],
)
def test_a_chunk_stored_differently_is_rewritten(
    tmp_path: Path, stored: str, wanted: str, options: Json
) -> None:
    columns = {"n": [1000, 2000]}
    table = table_of(flat_schema(n=stored), columns)
    source = write_source(tmp_path / "source.parquet", table, **options)
    result = rewrite(flat_schema(n=wanted), source, copy=1)
    assert result.summary["copied-groups"] == 0
    result.check(table_of(result.schema, columns))


def test_a_file_without_ids_is_rewritten(tmp_path: Path) -> None:
    table = pa.table({"n": [1, 2]})
    source = write_source(tmp_path / "source.parquet", table)
    result = rewrite(flat_schema(n="long"), source, copy=1, by_name=True)
    assert result.summary["copied-groups"] == 0
    result.check(table)


def test_a_two_level_list_is_not_copied(tmp_path: Path) -> None:
    """A repeated group named `array` is the element itself, whatever its shape and ids."""
    schema = SCHEMA | {"fields": [SCHEMA["fields"][TAGS]]}
    source = write_source(tmp_path / "source.parquet", TABLE.select(["tags"]), store_schema=False)
    data = source.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:-8].replace(b"\x04list", b"\x05array")
    source.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert pa.types.is_struct(pq.read_schema(source).field(0).type.value_type)
    result = run_rewrite(schema, [source], tmp_path / "out.parquet", copy=1)
    assert '"copied-groups": 1' not in result.stdout


def patched(path: Path, offset: int, data: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ((250).to_bytes(8, "little"), b"\xfb", "checksum does not match"),
        (b"\x15\x00", b"\xff" * 8, "page at"),
        (b"\x15\x00", b"\x15\x02", "type 1"),
        (b"\xc0\x0c\x15\xc0\x0c", b"\xc2\x0c\x15\xc2\x0c", "runs past the end"),  # Both sizes.
        (b"\x1c\x15\xc8\x01", b"\x1c\x15\xc6", "hold 299 values, not 300"),
        (b"\xc8\x01\x15\x00", b"\xc8\x01\x15\x10", "needs a dictionary"),
    ],
)
def test_a_damaged_chunk_is_refused(
    tmp_path: Path, before: bytes, after: bytes, words: str
) -> None:
    schema = flat_schema(n="long!")
    options = {"use_dictionary": False, "write_page_checksum": True, "data_page_version": "1.0"}
    table = table_of(schema, {"n": range(300)})
    source = write_source(
        tmp_path / "source.parquet", table, compression="none", **PAGED, **options
    )
    page = Anatomy(source).groups[0][0].pages[-1]
    patched(source, source.read_bytes().index(before, page.offset, page.offset + page.size), after)

    result = run_rewrite(schema, [source], tmp_path / "out.parquet", copy=1, codec="none")
    assert result.returncode == 2
    assert words in result.stderr and str(source) in result.stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("part", ["offset index", "column index", "bloom filter"])
def test_a_damaged_index_is_left_behind(tmp_path: Path, part: str) -> None:
    schema = flat_schema(n="long!")
    table = table_of(schema, {"n": range(300)})
    first = rewrite(
        schema, write_source(tmp_path / "source.parquet", table), page_rows=99, bloom=[1]
    )
    before = first.anatomy.groups[0][0]
    offsets = {"offset index": before.chunk[4], "column index": before.chunk[6]}
    patched(first.path, offsets.get(part, before.meta[14]), b"\xff" * 4)

    result = rewrite(schema, first.path, copy=1, bloom=[1])
    result.check(table)
    after = result.anatomy.groups[0][0]
    assert (after.bytes, after.bloom) == (before.bytes, before.bloom)
    assert after.offset_index == before.offset_index
    assert after.column_index == (before.column_index if part == "bloom filter" else None)


def test_pages_larger_than_the_window(tmp_path: Path) -> None:
    schema = flat_schema(blob="binary!")
    table = table_of(schema, {"blob": [bytes([i]) * 700_001 for i in range(5)]})
    options = {"compression": "none", "write_page_checksum": True, "use_dictionary": False}
    source = write_source(tmp_path / "source.parquet", table, max_rows_per_page=2, **options)
    copied(source, schema, codec="none").check(table)
    assert pq.read_metadata(source).row_group(0).total_byte_size > 3 << 20
