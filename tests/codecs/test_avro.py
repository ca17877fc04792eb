"""The Avro codec, judged by fastavro."""

import io
import random
import zlib
from pathlib import Path
from typing import Any

import fastavro
import pytest

from tests.codecs.avro_tool import CORRUPT, TOO_LARGE, UNSUPPORTED, RefusedError, printed, run
from tests.support.handmade_parquet import varint

CODECS = ["null", "deflate", "snappy", "zstandard"]


def fields(**types: Any) -> list[dict[str, Any]]:
    return [{"name": name, "type": type_} for name, type_ in types.items()]


SCHEMA = {
    "type": "record",
    "name": "Node",
    "namespace": "shop.orders",
    "fields": fields(
        nothing="null",
        flag="boolean",
        small="int",
        large={"type": "long"},
        ratio="float",
        real="double",
        text="string",
        blob=["bytes", "null"],
        code={"type": "fixed", "name": "Code", "namespace": "other", "size": 3},
        codes={"type": "array", "items": "other.Code"},
        colour={"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]},
        tags={"type": "map", "values": ["null", "long", "shop.orders.Colour"]},
        nulls={"type": "array", "items": "null"},
        next=["null", "Node"],
    ),
}


def node(rng: random.Random) -> dict[str, Any]:
    return {
        "nothing": None,
        "flag": rng.random() < 0.5,
        "small": rng.choice([-(2**31), 2**31 - 1, -64, 64, 0]),
        "large": rng.choice([-(2**63), 2**63 - 1, rng.getrandbits(40)]),
        "ratio": rng.choice([0.5, -0.0, float("inf")]),
        "real": rng.random(),
        "text": "한글" * rng.randrange(30),
        "blob": rng.choice([None, b"", rng.randbytes(9)]),
        "code": rng.randbytes(3),
        "codes": [rng.randbytes(3) for _ in range(rng.randrange(3))],
        "colour": rng.choice(["RED", "GREEN"]),
        "tags": {f"k{i}": rng.choice([None, i, "RED"]) for i in range(rng.randrange(4))},
        "nulls": [None] * rng.randrange(3),
        "next": node(rng) if rng.random() < 0.3 else None,
    }


def flatten(value: Any) -> Any:
    if isinstance(value, dict) and "next" in value:
        return [flatten(part) for part in value.values()]
    if isinstance(value, dict):
        return [printed(part) for pair in value.items() for part in pair]
    return [flatten(part) for part in value] if isinstance(value, list) else printed(value)


def write(path: Path, count: int, codec: str, block_size: int = 16000) -> list[dict[str, Any]]:
    rng = random.Random(7)
    records = [node(rng) for _ in range(count)]
    with path.open("wb") as file:
        fastavro.writer(file, SCHEMA, records, codec=codec, sync_interval=block_size)
    return records


@pytest.mark.parametrize("count", [0, 900])
@pytest.mark.parametrize("codec", CODECS)
def test_both_directions(tmp_path: Path, codec: str, count: int) -> None:
    theirs, ours = tmp_path / "theirs.avro", tmp_path / "ours.avro"
    records = write(theirs, count, codec)
    assert run(tmp_path, "dump", theirs) == flatten(records)
    run(tmp_path, "recode", theirs, ours, codec)
    with ours.open("rb") as file:
        reader = fastavro.reader(file)
        assert (reader.codec, reader.metadata["note"]) == (codec, "recoded")
        assert list(reader) == records


@pytest.mark.full
def test_a_block_cannot_inflate_past_the_limit(tmp_path: Path) -> None:
    header, marker = io.BytesIO(), bytes(16)
    fastavro.writer(header, SCHEMA, [], codec="deflate", sync_marker=marker)
    block = zlib.compress(bytes(513 << 20), 1, wbits=-15)
    path = tmp_path / "bomb.avro"
    path.write_bytes(header.getvalue() + varint(2) + varint(2 * len(block)) + block + marker)
    with pytest.raises(RefusedError, match=f"limit of {512 << 20} bytes") as caught:
        run(tmp_path, "dump", path)
    assert caught.value.status == TOO_LARGE


@pytest.mark.parametrize("codec", CODECS)
def test_damage_is_refused_or_harmless(tmp_path: Path, codec: str) -> None:
    path = tmp_path / "file.avro"
    write(path, 6, codec, block_size=300)
    cut, altered, whole = run(tmp_path, "damage", path, 3, "dump", path)
    assert whole[0] == 0 and whole not in cut
    assert {status for status, _ in cut + altered} <= {0, CORRUPT, UNSUPPORTED, TOO_LARGE}
    with path.open("rb") as file:
        assert sum(status == 0 for status, _ in cut) <= len(list(fastavro.block_reader(file)))


def test_another_codec_is_named(tmp_path: Path) -> None:
    write(tmp_path / "file.avro", 1, "bzip2")
    with pytest.raises(RefusedError, match="bzip2") as refusal:
        run(tmp_path, "dump", tmp_path / "file.avro")
    assert refusal.value.status == UNSUPPORTED
