"""Shapes that only older writers produce, built by hand and confirmed by pyarrow."""

import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.arrow_json import json_rows
from tests.support.handmade_parquet import (
    BIT_PACKED,
    LIST,
    MAP,
    MAP_KEY_VALUE,
    OPTIONAL,
    REPEATED,
    REQUIRED,
    Node,
    Page,
    write_file,
)
from tests.support.parquet_dump import assert_refused, dump, write_parquet

# Under an optional and a repeated level: two entries, null, empty, one entry.
PAGE = Page([1, 2, 3], [2, 2, 0, 1, 2], [0, 1, 0, 0, 0])
X, Y = Node(REQUIRED, "x", [PAGE]), Node(REQUIRED, "y", [PAGE])


def rows_of(entry):
    return [[entry(1), entry(2)], None, [], [entry(3)]]


def annotated(converted, repetition, name, content, inner=None):
    return Node(OPTIONAL, "c", [Node(repetition, name, content, inner)], converted)


PAIRS = [None if keys is None else {"keys": keys, "values": keys} for keys in rows_of(int)]
DEEP_PAGE = Page([1, 2, 3], [3, 3, 0, 1, 2, 3], [0, 2, 0, 0, 0, 1])
BARE_PAGE = Page([1, 2, 3], [1, 1, 0, 0, 1], [0, 1, 0, 0, 0])
SHAPES = {
    "repeated leaf": (annotated(LIST, REPEATED, "item", [PAGE]), rows_of(int)),
    "two fields": (annotated(LIST, REPEATED, "item", [X, Y]), rows_of(lambda n: {"x": n, "y": n})),
    "named array": (annotated(LIST, REPEATED, "array", [X]), rows_of(lambda n: {"x": n})),
    "named tuple": (annotated(LIST, REPEATED, "c_tuple", [X]), rows_of(lambda n: {"x": n})),
    "other names": (annotated(LIST, REPEATED, "bag", [X]), rows_of(int)),
    "list of lists": (
        annotated(LIST, REPEATED, "array", [Node(REPEATED, "array", [DEEP_PAGE])], LIST),
        [[[1, 2]], None, [], [[], [3]]],
    ),
    "repeated field inside": (
        annotated(LIST, REPEATED, "item", [Node(REPEATED, "x", [DEEP_PAGE])]),
        [[{"x": [1, 2]}], None, [], [{"x": []}, {"x": [3]}]],
    ),
    "bare leaf": (Node(REPEATED, "c", [BARE_PAGE]), [[1, 2], [], [], [3]]),
    "bare group": (
        Node(REPEATED, "c", [Node(REQUIRED, "x", [BARE_PAGE])]),
        [[{"x": 1}, {"x": 2}], [], [], [{"x": 3}]],
    ),
    "misnamed map": (annotated(MAP, REPEATED, "map", [X, Y], MAP_KEY_VALUE), PAIRS),
    "key-value as map": (annotated(MAP_KEY_VALUE, REPEATED, "map", [X, Y]), PAIRS),
    "keys alone": (annotated(MAP, REPEATED, "key_value", [X]), rows_of(int)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_lists_and_maps(tmp_path, shape):
    column, values = SHAPES[shape]
    path = write_file(tmp_path / "old.parquet", 4, [column])
    assert dump(path) == [{"c": value} for value in values] == json_rows(pq.read_table(path))


def test_a_list_with_no_repeated_field_is_refused(tmp_path):
    column = annotated(LIST, REQUIRED, "x", [Page([1], [1])])
    assert_refused(write_file(tmp_path / "odd.parquet", 1, [column]), "unsupported", "column c")


def test_a_row_may_span_pages(tmp_path):
    pages = [
        Page([1, 2], [1, 1], [0, 0]),
        Page([3], [1], [1]),
        Page([], [], []),
        Page([4, 5], [1, 1, 0], [1, 0, 0]),
    ]
    path = write_file(tmp_path / "split.parquet", 4, [Node(REPEATED, "c", pages)])
    rows = [{"c": value} for value in ([1], [2, 3, 4], [5], [])]
    assert dump(path) == dump(path, "--batch=1") == rows
    assert dump(path, "--range=2:1", "--range=1:1", "--range=3:1") == [rows[2], rows[1], rows[3]]


def test_bit_packed_levels_start_at_the_high_bit(tmp_path):
    page = Page(PAGE.values, PAGE.definitions, PAGE.repetitions, BIT_PACKED)
    path = write_file(tmp_path / "old.parquet", 4, [annotated(LIST, REPEATED, "item", [page])])
    assert dump(path) == [{"c": value} for value in rows_of(int)]


def test_hadoop_lz4_with_several_frames_and_blocks(tmp_path):
    def frame(*parts: bytes) -> bytes:
        blocks = [pa.compress(part, "lz4_raw", asbytes=True) for part in parts]
        sized = b"".join(struct.pack(">I", len(block)) + block for block in blocks)
        return struct.pack(">I", sum(map(len, parts))) + sized

    def compress(plain: bytes) -> bytes:
        return frame(plain[:50]) + frame(plain[50:130], plain[130:])

    column = Node(REQUIRED, "c", [Page(list(range(100)), [])])
    path = write_file(tmp_path / "hadoop.parquet", 100, [column], 5, compress)
    assert dump(path) == [{"c": number} for number in range(100)]


def test_converted_types_alone_give_the_meaning(tmp_path):
    page = Page([-1], [])
    columns = [
        Node(REQUIRED, "decimal", [page], 5, {7: 2, 8: 4}),
        Node(REQUIRED, "date", [page], 6),
        Node(REQUIRED, "millis", [Page([1500], [])], 7),
        Node(REQUIRED, "unsigned", [page], 13),
        Node(REQUIRED, "byte", [page], 15),
    ]
    path = write_file(tmp_path / "old.parquet", 1, columns)
    assert list(dump(path)[0].values()) == ["-0.01", "1969-12-31", "00:00:01.500000", 2**32 - 1, -1]


def test_nulls_cannot_claim_gigabytes(tmp_path):
    def nulls(length: int):
        schema = pa.schema([(name, pa.binary(length)) for name in "abcd"])
        return write_parquet(tmp_path, schema.empty_table())

    assert dump(nulls(2**18)) == []
    assert_refused(nulls(2**27), "too large", "fixed come to more than 1 MB")


def test_a_long_page_header_is_read_whole(tmp_path):
    column = Node(REQUIRED, "c", [Page([7], [], header={30: "x" * 40_000})] * 2)
    assert dump(write_file(tmp_path / "long.parquet", 2, [column])) == [{"c": 7}] * 2
