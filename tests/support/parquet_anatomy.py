"""Takes a Parquet file apart, for the structures that pyarrow does not show.

A Thrift struct becomes a dict keyed by the field ids of parquet.thrift.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Struct = dict[int, Any]

PLAIN, RLE_DICTIONARY = 0, 8
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2 = 0, 2, 3
UNORDERED, ASCENDING, DESCENDING = 0, 1, 2


class Thrift:
    def __init__(self, data: bytes, offset: int) -> None:
        self.data, self.offset = data, offset

    def take(self, size: int) -> bytes:
        self.offset += size
        return self.data[self.offset - size : self.offset]

    def varint(self) -> int:
        value = shift = 0
        while True:
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def value(self, kind: int) -> Any:
        if kind in (1, 2):
            return self.take(1) == b"\x01"
        if kind == 3:
            return self.take(1)[0]
        if kind in (4, 5, 6):
            zigzag = self.varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == 8:
            return self.take(self.varint())
        if kind == 9:
            count, item_kind = divmod(self.take(1)[0], 16)
            return [self.value(item_kind) for _ in range(self.varint() if count == 15 else count)]
        assert kind == 12
        return self.struct()

    def struct(self) -> Struct:
        fields: Struct = {}
        field_id = 0
        while header := self.take(1)[0]:
            delta, kind = divmod(header, 16)
            field_id = field_id + delta if delta else self.value(4)
            fields[field_id] = kind == 1 if kind in (1, 2) else self.value(kind)
        return fields


@dataclass
class Page:
    offset: int
    size: int  # With its header.
    header: Struct
    body: bytes

    @property
    def details(self) -> Struct:
        details: Struct = self.header.get(5) or self.header.get(7) or self.header[8]
        return details

    @property
    def encoding(self) -> int:
        return int(self.details[4 if self.header[1] == DATA_PAGE_V2 else 2])


class Chunk:
    def __init__(self, data: bytes, chunk: Struct, row_count: int) -> None:
        self.chunk, self.meta, self.row_count = chunk, chunk[3], row_count
        self.start = self.meta.get(11) or self.meta[9]
        self.bytes = data[self.start : self.start + self.meta[7]]
        self.statistics = self.meta.get(12, {})
        self.offset_index = Thrift(data, chunk[4]).struct()[1] if 4 in chunk else None
        self.column_index = Thrift(data, chunk[6]).struct() if 6 in chunk else None
        self.bloom = data[self.meta[14] :][: self.meta[15]] if 14 in self.meta else None
        self.pages: list[Page] = []
        reader = Thrift(data, self.start)
        while (offset := reader.offset) < self.start + len(self.bytes):
            header = reader.struct()
            body = reader.take(header[3])
            self.pages.append(Page(offset, reader.offset - offset, header, body))
        self.data_pages = [page for page in self.pages if page.header[1] != DICTIONARY_PAGE]

    def page_rows(self) -> list[range]:
        assert self.offset_index
        starts = [location[3] for location in self.offset_index]
        return [range(*pair) for pair in zip(starts, [*starts[1:], self.row_count], strict=True)]

    def check(self) -> None:
        """The footer and the offset index say what the pages do."""
        assert sum(page.size for page in self.pages) == self.meta[7]
        assert sum(p.size - p.header[3] + p.header[2] for p in self.pages) == self.meta[6]
        assert sum(page.details[1] for page in self.data_pages) == self.meta[5]
        assert self.data_pages[0].offset == self.meta[9]
        kinds = [(page.header[1], page.encoding) for page in self.pages]
        assert {(c[1], c[2]): c[3] for c in self.meta[13]} == {k: kinds.count(k) for k in kinds}
        assert {page.encoding for page in self.pages} <= set(self.meta[2])
        for page in self.pages:
            assert 4 not in page.header or page.header[4] % 2**32 == zlib.crc32(page.body)
        if self.offset_index:
            located = [(location[1], location[2]) for location in self.offset_index]
            assert located == [(page.offset, page.size) for page in self.data_pages]
            assert self.page_rows()[0].start == 0
            assert all(self.page_rows())


class Anatomy:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        self.footer = Thrift(data, len(data) - 8 - int.from_bytes(data[-8:-4], "little")).struct()
        self.groups = [
            [Chunk(data, chunk, group[3]) for chunk in group[1]] for group in self.footer[4]
        ]
