"""What reading a Parquet file costs on S3, in requests and in bytes."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.fake_s3 import FakeS3
from tests.support.parquet_dump import dump, write_parquet

MB = 1 << 20


@pytest.fixture
def read_remotely(tmp_path):
    """Reads a file from a fake S3, and returns the output and the size of each ranged read."""

    def read(path, *options):
        with FakeS3() as s3:
            s3.objects["data/file.parquet"] = path.read_bytes()
            lines = dump("s3://b/data/file.parquet", *options, env=s3.env | {"HOME": str(tmp_path)})
        ranges = [request.headers["Range"] for request in s3.requests if request.method == "GET"]
        bounds = (text.removeprefix("bytes=").split("-") for text in ranges)
        return lines, [int(last) - int(first) + 1 for first, last in bounds]

    return read


def noise(rows: int, seed: int = 0) -> pa.Array:
    data = pa.py_buffer(random.Random(seed).randbytes(rows * 8))
    return pa.Array.from_buffers(pa.int64(), rows, [None, data])


def test_a_small_file_takes_two_requests(tmp_path, read_remotely):
    table = pa.table({f"c{index}": noise(300, index) for index in range(40)})
    path = write_parquet(tmp_path, table, row_group_size=50, write_page_index=True)

    rows, sizes = read_remotely(path)
    assert rows == table.to_pylist() and len(sizes) == 2
    rows, sizes = read_remotely(path, "--range=77:1", "--range=299:1")
    assert rows == table.take([77, 299]).to_pylist() and len(sizes) == 2


def test_a_large_row_group_streams_through_windows(tmp_path, read_remotely):
    rows = 2_500_000
    zeros = pa.repeat(0, rows)
    table = pa.table({"large": noise(rows), **{f"small{index}": zeros for index in range(3)}})
    small = table.column_names[1:]
    path = write_parquet(tmp_path, table, row_group_size=rows, use_dictionary=small)

    batches, sizes = read_remotely(path, "--print=batches", "--trust")
    assert sum(count for count, _ in batches) == rows
    assert len(sizes) == 5  # The footer, the small chunks together, and three windows.
    assert max(sizes) <= 8 * MB and sum(sizes) < path.stat().st_size + MB

    schema = {"type": "struct", "schema-id": 0}
    schema["fields"] = [{"id": 1, "name": "small1", "type": "long", "required": False}]
    _, sizes = read_remotely(path, "--print=nothing", "--by-name", "--schema", json.dumps(schema))
    assert sum(sizes) < MB


def test_a_lookup_fetches_only_dictionaries_and_its_pages(tmp_path, read_remotely):
    rows = 400_000
    table = pa.table({"plain": noise(rows), "coded": pa.array(range(1000)).take([7, 9] * 200_000)})
    options = {"use_dictionary": ["coded"], "data_page_size": 16_000, "write_page_index": True}
    path = write_parquet(tmp_path, table, **options)
    assert pq.read_metadata(path).num_row_groups == 1

    found, sizes = read_remotely(path, "--range=300001:1", "--range=300004:1")
    assert found == table.take([300_001, 300_004]).to_pylist()
    assert len(sizes) == 5  # The footer, both offset indexes, one dictionary and two pages.
    assert sum(sizes[1:]) < 40_000
