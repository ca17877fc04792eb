"""Edits to the log of the Delta table in a subject's `folder`, for what delta-rs does not write."""

import json
import struct
import uuid
import zlib
from collections.abc import Iterable

from pyroaring import BitMap64

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
VECTORS = {"minReaderVersion": 3, "minWriterVersion": 7}
VECTORS |= {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}


def z85(data: bytes) -> str:
    data += bytes(-len(data) % 4)
    words = struct.unpack(f">{len(data) // 4}I", data)
    return "".join(Z85[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def vector_data(positions: Iterable[int]) -> bytes:
    return struct.pack("<I", 1681511377) + BitMap64(positions).serialize()


def vector_frame(data: bytes) -> bytes:
    """As a file holds it."""
    return struct.pack(">I", len(data)) + data + zlib.crc32(data).to_bytes(4)


def log_file(subject, version, kind="json"):
    return subject.folder / f"_delta_log/{version:020}.{kind}"


def actions(subject, version, kind):
    lines = map(json.loads, log_file(subject, version).read_text().splitlines())
    return [line[kind] for line in lines if kind in line]


def commit(subject, version, *lines):
    log_file(subject, version).write_text("".join(json.dumps(line) + "\n" for line in lines))


def vector(subject, kind, positions):
    """delta-rs reads these, but writes none."""
    data = vector_data(positions)
    described = {"storageType": kind, "sizeInBytes": len(data), "cardinality": len(positions)}
    if kind == "i":
        return described | {"pathOrInlineDv": z85(data)}
    name = uuid.uuid4()
    file = subject.folder / f"ab/deletion_vector_{name}.bin"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(b"\1" + vector_frame(data))
    where = "ab" + z85(name.bytes) if kind == "u" else file.as_uri()
    return described | {"pathOrInlineDv": where, "offset": 1}
