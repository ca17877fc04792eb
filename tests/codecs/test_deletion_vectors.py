"""Deletion vectors, judged by pyroaring and PyIceberg."""

import json
import random
import struct
import zlib
from pathlib import Path

import pytest
from pyiceberg.table.puffin import PuffinFile
from pyroaring import BitMap, BitMap64

from tests.codecs.avro_tool import CORRUPT, RefusedError, run

MAGIC = bytes.fromhex("d1d33964")
SETS = {
    "empty": [],
    "array": [0, 7, 65535, 65536],
    "bitset": sorted(random.Random(1).sample(range(65536), 4097)),
    "runs": [*range(10, 70000), *range(300000, 300010), 400000, 500000],
    "wide": [5, 2**32 - 1, 2**32, 2**40 + 3, 2**63 - 1],
}


def frame(bitmap: bytes) -> bytes:
    body = MAGIC + bitmap
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def read(folder: Path, blob: bytes) -> list[int]:
    (folder / "vector.bin").write_bytes(b"\x01" + blob)  # As Delta stores them: no Puffin around.
    return list(run(folder, "read-vector", folder / "vector.bin", 1, len(blob)))


@pytest.mark.parametrize("name", SETS)
def test_reads_what_pyroaring_wrote(tmp_path: Path, name: str) -> None:
    bitmap = BitMap64(SETS[name])
    bitmap.run_optimize()
    assert read(tmp_path, frame(bitmap.serialize())) == SETS[name]


def test_reads_the_empty_bitmaps_that_java_leaves(tmp_path: Path) -> None:
    chunks = [
        struct.pack("<I", key) + BitMap(lows).serialize() for key, lows in [(0, []), (1, [4])]
    ]
    assert read(tmp_path, frame(struct.pack("<Q", 2) + b"".join(chunks))) == [2**32 + 4]


@pytest.mark.parametrize("name", SETS)
def test_others_read_what_we_wrote(tmp_path: Path, name: str) -> None:
    path, data_file = tmp_path / "v.puffin", 's3://b/한글 "x".parquet'
    positions = " ".join(map(str, reversed(SETS[name])))
    file_size, offset, size = run(tmp_path, "write-vector", path, data_file, stdin=positions)
    contents = path.read_bytes()
    blob = contents[offset : offset + size]
    assert file_size == len(contents) and blob == frame(blob[8:-4])
    assert list(BitMap64.deserialize(blob[8:-4])) == SETS[name]

    (described,) = PuffinFile(contents).footer.blobs
    assert (described.type, described.offset, described.length) == (
        "deletion-vector-v1",
        offset,
        size,
    )
    assert described.properties == {
        "referenced-data-file": data_file,
        "cardinality": str(len(SETS[name])),
    }
    assert contents[:4] == contents[offset + size :][:4] == contents[-4:] == b"PFA1"
    assert json.loads(contents[offset + size + 4 : -12])["blobs"][0]["snapshot-id"] == -1


def test_any_damage_is_refused(tmp_path: Path) -> None:
    path = tmp_path / "v.puffin"
    blob = frame(BitMap64(SETS["wide"]).serialize())
    path.write_bytes(blob)
    cut, altered, whole = run(tmp_path, "damage", path, 1, "read-vector", path, 0, len(blob))
    assert whole[0] == 0
    assert all(status == CORRUPT and path.name in message for status, message in cut + altered)


@pytest.mark.parametrize(("offset", "size"), [(-1, 20), (0, 3), (0, 2**62), (2**63 - 1, 20)])
def test_an_impossible_range_is_refused(tmp_path: Path, offset: int, size: int) -> None:
    with pytest.raises(RefusedError, match="no deletion vector has"):
        run(tmp_path, "read-vector", tmp_path / "v.puffin", offset, size)
