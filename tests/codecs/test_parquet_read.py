"""The Parquet reader gives the values that other implementations wrote or read."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import duck
from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.parquet_dump import CORPUS_FILES, dump, range_options, write_parquet
from tests.support.random_tables import random_schema, random_table, random_write_options

BATCH_BYTES = 8 << 20


def check_seeks(rng: random.Random, path: Path, expected: list, *options: object) -> None:
    """Single rows in ascending order, as lookups read them, and then ranges in any order."""
    count = len(expected)
    ranges = [(row, 1) for row in sorted(rng.choices(range(count + 1), k=25))]
    ranges += [(rng.randint(0, count), rng.choice([1, 2, 30, 1500])) for _ in range(6)]
    wanted = [row for first, size in ranges for row in expected[first : first + size]]
    assert_same_rows(dump(path, *options, *range_options(ranges)), wanted)


def read_with_pyarrow(path: Path) -> pa.Table:
    """INT96 is an instant to Iceberg, and a local time to pyarrow."""
    file = pq.ParquetFile(path)
    table = file.read()
    for column in file.schema:
        if column.physical_type == "INT96":
            instants = table[column.name].cast(pa.timestamp("us", "UTC"))
            table = table.set_column(table.column_names.index(column.name), column.name, instants)
    return table


@pytest.mark.parametrize("path", CORPUS_FILES, ids=lambda path: path.stem)
def test_public_files(path):
    expected = json_rows(read_with_pyarrow(path))
    assert_same_rows(dump(path), expected)
    check_seeks(random.Random(0), path, expected)


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(s, marks=pytest.mark.full) for s in range(24, 200))]
)
def test_random_nested_tables(tmp_path, seed):
    rng = random.Random(seed)
    schema = random_schema(rng, format_version=3)
    table = random_table(rng, schema, 2500 if seed % 11 == 0 else 200)
    path = write_parquet(tmp_path, table, **random_write_options(rng, table, seed))
    expected = json_rows(table)

    batching = rng.choice([[], ["--batch=1"], ["--batch=23"], ["--batch=23", "--append"]])
    assert_same_rows(dump(path, "--schema", schema.model_dump_json(), *batching), expected)
    check_seeks(rng, path, expected)


DUCKDB_ROWS = """
    SELECT i, (i % 7)::TINYINT AS tiny, (i * 20)::USMALLINT AS small,
           (hash(i) >> 32)::UINTEGER AS unsigned, hash(i) >> 1 AS large,
           (hash(i) >> 33)::INT * (1 - i % 2 * 2)::INT AS jumps, i % 3 = 0 AS flag,
           (i / 7)::FLOAT AS single, i / 3 AS wide, (i / 8)::DECIMAL(6, 3) AS d4,
           (-i / 8)::DECIMAL(15, 3) AS d8, (i * -1e20)::DECIMAL(30, 2) AS d16,
           DATE '1969-12-01' + i::INT AS day, TIME '01:02:03.5' AS clock,
           make_timestamp(i * 1000)::TIMESTAMP_MS AS millis,
           make_timestamp_ns(i * 12345) AS nanos, md5(i::TEXT)::UUID AS id,
           CASE WHEN i % 5 > 0 THEN md5(i::TEXT) END AS text, ('x' || i % 3)::BLOB AS raw,
           (['a', 'b'][i % 2 + 1])::ENUM('a', 'b') AS choice, to_json([i]) AS document,
           CASE WHEN i % 4 > 0
           THEN {'list': range(i % 5), 'map': MAP {'k': [i, NULL]}} END AS nested
    FROM range(2100) AS numbers(i)
"""


def test_files_from_duckdb(tmp_path):
    """Its version 2 files have 33-bit deltas, which pyarrow refuses, so it reads the first only."""
    first, second = tmp_path / "first.parquet", tmp_path / "second.parquet"
    engine = duck.connect()
    engine.execute(f"COPY ({DUCKDB_ROWS}) TO '{first}' (COMPRESSION lz4_raw)")
    engine.execute(f"COPY ({DUCKDB_ROWS}) TO '{second}' (PARQUET_VERSION V2, ROW_GROUP_SIZE 2048)")
    expected = json_rows(pq.read_table(first))
    assert_same_rows(dump(first), expected)
    assert_same_rows(dump(second), expected)
    check_seeks(random.Random(0), second, expected)


def test_files_with_no_rows(tmp_path):
    table = pa.table({"a": pa.array([1], pa.int32())})
    assert dump(write_parquet(tmp_path, table.slice(0, 0))) == []

    path = tmp_path / "gaps.parquet"
    with pq.ParquetWriter(path, table.schema) as writer:
        for rows in [0, 1, 0, 0, 1, 0]:
            writer.write_table(table.slice(0, rows))
    assert dump(path) == [{"a": 1}] * 2
    assert dump(path, "--range=1:5", "--range=2:1") == [{"a": 1}]


def test_a_read_stops_at_the_end_of_a_row_group(tmp_path):
    path = write_parquet(tmp_path, pa.table({"a": range(250)}), row_group_size=100)
    assert [rows for rows, _ in dump(path, "--print=batches", "--batch=60")] == [60, 40, 60, 40, 50]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("encoding", ["dictionary", "PLAIN", "DELTA_BYTE_ARRAY"])
def test_batches_stay_bounded_when_a_few_rows_are_huge(tmp_path, encoding, nested):
    """Nothing in the footer warns of these rows: on average they are small."""
    rows = 50_000
    blobs = pa.array([b"x" * 200_000 if 100 <= i < 300 else b"" for i in range(rows)])
    if nested:
        blobs = pa.ListArray.from_arrays(pa.array(range(rows + 1), pa.int32()), blobs)
    options = {"compression": "zstd", "write_batch_size": 16}
    if encoding != "dictionary":
        options |= {"use_dictionary": False, "column_encoding": encoding}
    path = write_parquet(tmp_path, pa.table({"blob": blobs}), **options)

    batches = dump(path, "--print=batches")
    assert sum(count for count, _ in batches) == rows
    assert max(size for _, size in batches) < 2.5 * BATCH_BYTES
    assert len(batches) < 15


def test_columns_stay_in_step_when_one_fills_its_share_first(tmp_path):
    rows = range(3000)
    table = pa.table(
        {
            "id": rows,
            "list": [[i] * (i % 3) if i < 1400 else [] for i in rows],
            "pair": [{"n": i, "text": "y" * (4000 + i % 2)} if i % 50 else None for i in rows],
        }
    )
    path = write_parquet(tmp_path, table)
    expected = json_rows(table)
    assert len(dump(path, "--print=batches")) > 1
    assert_same_rows(dump(path), expected)
    check_seeks(random.Random(1), path, expected)
