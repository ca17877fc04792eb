"""Makes each fuzzer's first inputs, the same on every run: python -m tests.fuzz.seeds FROM TO.

FROM holds what write_files wrote. pyarrow and fastavro add what only other writers produce.
"""

import io
import itertools
import json
import random
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from tests.fuzz import text_seeds
from tests.fuzz.import_seeds import imports
from tests.fuzz.text_seeds import Parts
from tests.support import rest
from tests.support.avro_files import avro_bytes, write_avro
from tests.support.handmade_parquet import REPEATED, Node, Page, write_file
from tests.support.parquet_anatomy import DICTIONARY_PAGE, Anatomy, Struct
from tests.support.random_tables import CODECS, random_schema, random_table, random_write_options

PART_BREAK = b"\n--8<--\n"
SYNC = bytes(range(16))


def unzstd(frame: bytes) -> bytes:
    return pa.CompressedInputStream(pa.BufferReader(frame), "zstd").read()


def add_foreign_parquet(folder: Path) -> None:
    for seed in range(72):
        rng = random.Random(seed)
        schema = random_schema(rng, depth=seed % 3)
        schema = schema.select(*(field.name for field in schema.fields[:2]))
        table = random_table(rng, schema, 40)
        options = random_write_options(rng, table, seed) | {"store_schema": False}
        if seed >= 12:
            options |= {"compression": "none", "write_page_checksum": False}
        options["use_deprecated_int96_timestamps"] = seed % 5 == 0
        options["write_batch_size"] = 17
        pq.write_table(table, folder / f"foreign-{seed}.parquet", **options)
        (folder / f"foreign-{seed}.schema").write_text(schema.model_dump_json())


def parquet_parts(path: Path) -> Parts:
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    return data[:footer], data[footer:-8]


def odd_parquet(path: Path) -> Iterator[Parts]:
    """What Iceberg's writers do not write, read as its own type and as another."""

    def hadoop(plain: bytes) -> bytes:
        block = pa.compress(plain, "lz4_raw", asbytes=True)
        return struct.pack(">II", len(plain), len(block)) + block

    numbers = [1, None, 100, 1]
    texts = [None if n is None else f"{n:03}" for n in numbers]
    absent = rest.field(2, "more", "string", initial_default="a")
    mapping = [{"names": ["small"], "field-id": 1}]
    for array, kind in [
        (pa.array(numbers, pa.uint32()), "long"),
        (pa.array(numbers, pa.uint64()), "decimal(20,0)"),
        (pa.array(numbers, pa.int8()), "int"),
        (pa.array(numbers, pa.float32()).cast(pa.float16()), "double"),
        (pa.array(numbers, pa.timestamp("ns")), "timestamp_ns"),
        (pa.array(numbers, pa.time32("ms")), "time"),
        (pa.array(numbers, pa.decimal128(9, 2)), "decimal(20,4)"),
        (pa.array(texts, pa.binary(3)), "binary"),
        (pa.array(texts, pa.binary()), "fixed[3]"),
        (pa.array([None] * 4, pa.binary(3)), "fixed[3]"),
        (pa.array([None] * 4), "int"),
        (pa.array([{"a": 1}, None]), rest.struct(absent | {"id": 3})),
    ]:
        options = {"compression": "none", "use_deprecated_int96_timestamps": True}
        pq.write_table(pa.table({"small": array}), path, store_schema=False, **options)
        yield parquet_parts(path)
        yield *parquet_parts(path), rest.struct(rest.field(1, "v", kind), absent), mapping
    # With a second page, the first one's header can grow and still lie within its chunk.
    options = {"data_page_size": 1, "write_batch_size": 2, "write_statistics": False}
    for codec, version in itertools.product(CODECS, ("1.0", "2.0")):
        options |= {"compression": codec, "data_page_version": version}
        pq.write_table(pa.table({"a": numbers}), path, store_schema=False, **options)
        yield parquet_parts(path)
    page = Page([1, 2, 3], [1, 1, 0, 1], [0, 1, 0, 0], level_encoding=4)
    yield parquet_parts(write_file(path, 3, [Node(REPEATED, "c", [page])]))
    yield parquet_parts(write_file(path, 3, [Node(REPEATED, "c", [page])], 5, hadoop))
    for kind in (pa.int64(), pa.float32(), pa.timestamp("ms"), pa.string()):
        for name in ("small", "wide", "dec9", "wall", "word"):
            table = pa.table({"id": range(4), name: pa.array(numbers).cast(kind)})
            pq.write_table(table, path, store_schema=False, compression="none")
            yield parquet_parts(path)


def parquet_file(folder: Path) -> Iterator[Parts]:
    fields = text_seeds.SAMPLE_SCHEMA["fields"]
    for number, path in enumerate(sorted(folder.glob("*.parquet"))):
        if path.stem.isdigit():
            schema: Any = {"type": "struct", "fields": fields[int(path.stem) :][:2]}
        else:
            schema = path.with_suffix(".schema").read_text()
        yield *parquet_parts(path), schema
        if number % 3 == 0:
            yield parquet_parts(path)
    yield (path.read_bytes(),)
    yield from odd_parquet(folder / "odd")


def leaves(elements: Iterator[Struct], repeated: int, defined: int) -> Iterator[bytes]:
    """The start of each leaf's Shape."""
    element = next(elements)
    repeated += element.get(3) == 2
    defined += element.get(3, 0) > 0
    if 1 in element:
        yield bytes([element[1], min(element.get(2, 0), 255), repeated, defined])
    for _ in range(element.get(5, 0)):
        yield from leaves(elements, repeated, defined)


def parquet_pages(folder: Path) -> Iterator[Parts]:
    # Long pages too, for the decoders' paths that take many values at once.
    for width in (1, 3, 7, 8, 13, 17, 31, 33, 57, 64):
        rng = random.Random(width)
        numbers = [rng.getrandbits(width) >> (width == 64) for _ in range(300)]
        columns = {"few": [n % 199 for n in numbers], "delta": numbers}
        columns["small"] = pa.array([n % 2**31 if n % 9 else None for n in numbers], pa.int32())
        encodings = dict.fromkeys(["delta", "small"], "DELTA_BINARY_PACKED")
        options = {"use_dictionary": ["few"], "column_encoding": encodings, "compression": "none"}
        pq.write_table(pa.table(columns), folder / f"long-{width}.pages", **options)
    for path in sorted([*folder.glob("*.parquet"), *folder.glob("*.pages")]):
        anatomy, data = Anatomy(path), path.read_bytes()
        shapes = leaves(iter([anatomy.footer[2][0] | {3: 0}, *anatomy.footer[2][1:]]), 0, 0)
        for shape, chunk in zip(shapes, anatomy.groups[0], strict=True):
            if chunk.meta[4] or not chunk.data_pages:
                continue
            first, page = chunk.pages[0], chunk.data_pages[0]
            is_dictionary = first.header[1] == DICTIONARY_PAGE
            shape += bytes([min(first.details[1], 255) * is_dictionary, page.size % 64])
            header = data[page.offset :][: page.size - len(page.body)]
            yield shape, header, first.body * is_dictionary, page.body


def avro_parts(data: bytes) -> Parts:
    """The schema and the blocks of avro_file_of()."""
    reader = fastavro.block_reader(io.BytesIO(data))
    blocks = [bytes([block.num_records]) + block.bytes_.getvalue() for block in reader]
    return reader.metadata["avro.schema"], *blocks


def avro(_: Path) -> Iterator[Parts]:
    for seed in range(40):
        rng = random.Random(seed)
        schema = random_schema(rng, depth=seed % 3, format_version=3)
        schema = schema.select(*(field.name for field in schema.fields[:3]))
        table = random_table(rng, schema, 6)
        codec = ["null", "deflate", "snappy", "zstandard"][seed % 4]
        data = avro_bytes(schema, table, codec=codec, sync_marker=SYNC, sync_interval=200)
        yield schema.model_dump_json(), *((data,) if seed < 8 else avro_parts(data))
        if seed % 3 == 0:
            yield "", *avro_parts(data)
    for kind, value, iceberg in text_seeds.AVRO_VALUES:
        fields = [{"name": "v", "field-id": 1, "type": kind}]
        parts = avro_parts(
            write_avro({"type": "record", "name": "r", "fields": fields}, [{"v": value}])
        )
        yield "", *parts
        field = {"id": 1, "name": "v", "required": False, "type": iceberg}
        yield {"type": "struct", "fields": [field]}, *parts


def manifests(folder: Path) -> Iterator[Parts]:
    def without_prose(data: bytes) -> Parts:
        def strip(members: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in members.items() if key not in ("doc", "default")}

        schema, block = avro_parts(data)
        return json.loads(schema, object_hook=strip), block

    for path in sorted(folder.glob("*.list")):
        listed, manifest = path.read_bytes(), path.with_suffix(".manifest").read_bytes()
        yield *without_prose(listed), *without_prose(manifest)
    yield listed, "", manifest, ""
    yield "", "", (folder / "1-0-0.manifest").read_bytes(), ""

    # Live entries with numbers of their own, a deleted one, and counts in an Avro map.
    reader = fastavro.reader(io.BytesIO((folder / "3-0-0.manifest").read_bytes()))
    schema, entries = json.loads(reader.metadata["avro.schema"]), list(reader)
    fields = next(f for f in schema["fields"] if f["name"] == "data_file")["type"]["fields"]
    counts = next(f for f in fields if f["name"] == "value_counts")
    counts["type"] = ["null", {"type": "map", "values": "long"}]
    for entry, status in zip(entries, (0, 2), strict=True):
        entry |= {"status": status, "sequence_number": 1, "file_sequence_number": 1}
        entry["data_file"] |= {"value_counts": {"1": 1}, "first_row_id": 5}
    listed = (folder / "3-0-0.list").read_bytes()
    yield *without_prose(listed), *without_prose(write_avro(schema, entries))


def puffin(folder: Path) -> Iterator[Parts]:
    for path in sorted(folder.glob("*.puffin")):
        data = path.read_bytes()
        size = int.from_bytes(data[4:8], "big")
        yield "vector", data[12 : 8 + size]
        if size < 100:
            yield "puffin", data, struct.pack("<qq", 4, size + 8)
    data = (folder / "map.rows").read_bytes()
    directory = len(data) - 8 - int.from_bytes(data[-8:], "little")
    yield "row map", unzstd(data[directory:-16]), unzstd(data[8 : directory - 8])
    yield "row map file", data


def state(folder: Path) -> Iterator[Parts]:
    yield "segment", (folder / "narrow.seg").read_bytes()
    yield "segment", (folder / "narrow.seg").read_bytes(), ""
    yield "wide segment", (folder / "wide.seg").read_bytes()
    yield "tombstones", unzstd((folder / "tombstones").read_bytes()[8:-8])
    yield "tombstones file", (folder / "tombstones").read_bytes()
    yield "offsets", (folder / "offsets").read_bytes()
    for path in sorted(folder.glob("*.marker")):
        yield "marker", path.read_bytes(), f"mem://w/_frazil/markers/{path.stem}"


def as_bytes(part: Any) -> bytes:
    if isinstance(part, bytes):
        return part
    return (part if isinstance(part, str) else json.dumps(part, separators=(",", ":"))).encode()


def main(written: Path, out: Path) -> None:
    add_foreign_parquet(written)
    makers = (parquet_file, parquet_pages, avro, manifests, puffin, state, imports)
    for maker in (*makers, *text_seeds.MAKERS):
        folder = out / maker.__name__.removesuffix("_rows")
        folder.mkdir(parents=True)
        for number, parts in enumerate(maker(written)):
            (folder / f"{number:03}").write_bytes(PART_BREAK.join(map(as_bytes, parts)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
