"""Builds small Parquet files byte by byte, in the shapes that today's writers no longer produce."""

import itertools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REQUIRED, OPTIONAL, REPEATED = range(3)
MAP, MAP_KEY_VALUE, LIST = 1, 2, 3
INT32, RLE, BIT_PACKED = 1, 3, 4


class Long(int):
    """Thrift's i64; a plain int is an i32."""


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value: Any) -> tuple[int, bytes]:
    """A value's compact type and bytes. A dict by field id is a struct, without its Nones."""
    if isinstance(value, int):
        return 6 if isinstance(value, Long) else 5, varint(value << 1 ^ value >> 63)
    if isinstance(value, str):
        return 8, varint(len(value.encode())) + value.encode()
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        header = bytes([0xF0 | items[0][0]]) + varint(len(items))
        return 9, header + b"".join(body for _, body in items)
    fields = [(id_, *thrift(item)) for id_, item in value.items() if item is not None]
    return 12, b"".join(
        bytes([kind]) + varint(id_ * 2) + body for id_, kind, body in fields
    ) + b"\0"


@dataclass
class Page:
    """A version 1 page of 32-bit integers. `header` overrides fields of its PageHeader."""

    values: list[int]
    definitions: list[int]
    repetitions: list[int] = field(default_factory=list)
    level_encoding: int = RLE
    header: dict[int, Any] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.definitions or self.values)

    def levels(self, levels: list[int], most: int) -> bytes:
        if most == 0:
            return b""
        if self.level_encoding == RLE:
            runs = b"".join(
                varint(len(list(run)) * 2) + bytes([level])
                for level, run in itertools.groupby(levels)
            )
            return struct.pack("<I", len(runs)) + runs
        bits = "".join(f"{level:0{most.bit_length()}b}" for level in levels)
        return bytes(int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8))


@dataclass
class Node:
    """A group of nodes, or a leaf with its pages. `element` adds fields to its SchemaElement."""

    repetition: int
    name: str
    content: list[Any]
    converted: int | None = None
    element: dict[int, Any] = field(default_factory=dict)

    @property
    def children(self) -> list["Node"]:
        return [item for item in self.content if isinstance(item, Node)]

    def elements(self) -> Iterator[dict[int, Any]]:
        shape = {5: len(self.children)} if self.children else {1: INT32}
        yield {**shape, 3: self.repetition, 4: self.name, 6: self.converted, **self.element}
        for child in self.children:
            yield from child.elements()

    def leaves(self, above: tuple["Node", ...] = ()) -> Iterator[tuple["Node", ...]]:
        if not self.children:
            yield (*above, self)
        for child in self.children:
            yield from child.leaves((*above, self))


def write_file(
    path: Path,
    rows: int,
    columns: list[Node],
    codec: int = 0,
    compress: Callable[[bytes], bytes] = bytes,
    footer: dict[int, Any] | None = None,
) -> Path:
    """Writes one row group. `footer` overrides fields of the FileMetaData."""
    data = b"PAR1"
    chunks = []
    for nodes in (leaf for column in columns for leaf in column.leaves()):
        pages = b"".join(_page(nodes, page, compress) for page in nodes[-1].content)
        count = sum(page.count for page in nodes[-1].content)
        sizes = {5: Long(count), 6: Long(len(pages)), 7: Long(len(pages)), 9: Long(len(data))}
        metadata = {1: INT32, 2: [0], 3: [node.name for node in nodes], 4: codec, **sizes}
        chunks.append({2: Long(0), 3: metadata})
        data += pages
    schema = list(Node(REQUIRED, "schema", columns).elements())
    group = {1: chunks, 2: Long(len(data)), 3: Long(rows)}
    _, encoded = thrift({1: 1, 2: schema, 3: Long(rows), 4: [group], **(footer or {})})
    path.write_bytes(data + encoded + struct.pack("<I", len(encoded)) + b"PAR1")
    return path


def _page(nodes: tuple[Node, ...], page: Page, compress: Callable[[bytes], bytes]) -> bytes:
    plain = (
        page.levels(page.repetitions, sum(node.repetition == REPEATED for node in nodes))
        + page.levels(page.definitions, sum(node.repetition != REQUIRED for node in nodes))
        + struct.pack(f"<{len(page.values)}i", *page.values)
    )
    body = compress(plain)
    details = {1: page.count, 2: 0, 3: page.level_encoding, 4: page.level_encoding}
    return thrift({1: 0, 2: len(plain), 3: len(body), 5: details, **page.header})[1] + body
