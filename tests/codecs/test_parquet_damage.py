"""Damaged Parquet files get an error that names them, and never a crash or a huge allocation."""

import random
import struct
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.handmade_parquet import (
    OPTIONAL,
    REPEATED,
    REQUIRED,
    Long,
    Node,
    Page,
    write_file,
)
from tests.support.parquet_dump import (
    CORPUS_FILES,
    assert_refused,
    dump,
    is_failure,
    run_dump,
    write_parquet,
)
from tests.support.random_tables import random_schema, random_table, random_write_options

BUDGET = f"--budget={32 << 20}"


def read_all(folder: Path, contents: list[bytes], *options: str) -> list[list[str]]:
    """Reads each as a file, and returns the failures."""
    paths = [folder / f"damaged-{index}.parquet" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    failures = run_dump("--print=nothing", BUDGET, *options, *paths)
    for failure in failures:
        assert is_failure(failure) and failure[1] != "other", failure
        assert f"{folder}/damaged-" in failure[2], failure
    return failures


def mutate(rng: random.Random, content: bytes) -> bytes:
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(content) - 8)
        one = rng.choice([0, 0x7F, 0xFF, content[at] ^ 1 << rng.randrange(8), rng.randrange(256)])
        huge_varint = b"\xfe\xff\xff\xff\x07"
        new = huge_varint if rng.random() < 0.1 else bytes([one])
        changed[at : at + len(new)] = new
    return bytes(changed)


def check_mutations(folder: Path, rng: random.Random, originals: list[bytes], count: int) -> None:
    mutants = [mutate(rng, rng.choice(originals)) for _ in range(count)]
    assert len(read_all(folder, mutants, "--batch=7")) > count // 10
    read_all(folder, mutants, "--range=3:2", "--range=0:1", "--range=19:1", "--range=11:2000")


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(s, marks=pytest.mark.full) for s in range(4, 40))]
)
def test_mutated_random_files(tmp_path, seed):
    rng = random.Random(seed)
    originals = []
    for index in range(6):
        table = random_table(rng, random_schema(rng, depth=2), 30)
        # Bare pages, so that most changes reach a decoder.
        bare = {"compression": "none", "write_page_checksum": False, "write_statistics": False}
        options = random_write_options(rng, table, seed * 6 + index) | (
            bare if index != seed % 6 else {}
        )
        originals.append(write_parquet(tmp_path, table, store_schema=False, **options).read_bytes())
    check_mutations(tmp_path, rng, originals, 400)


@pytest.mark.skipif(not CORPUS_FILES, reason="the public Parquet files are not here")
def test_mutated_public_files(tmp_path):
    originals = [path.read_bytes() for path in CORPUS_FILES if path.stat().st_size < 5000]
    check_mutations(tmp_path, random.Random(0), originals, 800)


def test_truncated_files(tmp_path):
    table = pa.table({"a": [[1, None], [3]], "b": ["x", "y"]})
    content = write_parquet(tmp_path, table, store_schema=False).read_bytes()
    footer_start = len(content) - 8 - struct.unpack("<I", content[-8:-4])[0]
    cut_ends = [content[:size] for size in range(len(content))]
    cut_footers = [
        content[:end] + struct.pack("<I", end - footer_start) + b"PAR1"
        for end in range(footer_start, len(content) - 8)
    ]
    failures = read_all(tmp_path, cut_ends + cut_footers)
    assert [status for _, status, _ in failures] == ["corrupt"] * len(cut_ends + cut_footers)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_checksums_catch_a_changed_value(tmp_path, version, dictionary):
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    table = pa.table({"a": ["needle"]})
    path = write_parquet(
        tmp_path, table, data_page_version=version, use_dictionary=dictionary, **options
    )
    path.write_bytes(path.read_bytes().replace(b"needle", b"noodle"))
    assert_refused(path, "corrupt", "checksum")


@pytest.mark.parametrize("index", [False, True])
def test_a_lookup_decompresses_only_its_own_page(tmp_path, index):
    """Shown by damaging the others. Version 2 levels are not compressed, so lists qualify too."""
    words = [f"word {number:04}" for number in range(1000)]
    table = pa.table({"flat": words, "list": [[word, None] for word in words]})
    pages = {"data_page_size": 1, "write_batch_size": 100, "data_page_version": "2.0"}
    plain = {"use_dictionary": False, "write_statistics": False, "compression": "zstd"}
    path = write_parquet(tmp_path, table, write_page_index=index, **pages, **plain)

    content, magic = path.read_bytes(), b"\x28\xb5\x2f\xfd"
    chunks = map(pq.read_metadata(path).row_group(0).column, range(2))
    for start, size in ((chunk.data_page_offset, chunk.total_compressed_size) for chunk in chunks):
        last_page = content.rindex(magic, start, start + size)
        damaged = content[start:last_page].replace(magic, b"oops")
        content = content[:start] + damaged + content[last_page:]
    path.write_bytes(content)

    assert dump(path, "--range=999:1") == [{"flat": "word 0999", "list": ["word 0999", None]}]
    assert_refused(path, "corrupt", "zstd", "--range=0:1")


def column(*pages: Page, repetition: int = REQUIRED) -> list[Node]:
    return [Node(repetition, "c", list(pages))]


def nest(depth: int) -> list[Node]:
    return [Node(REQUIRED, "n", nest(depth - 1))] if depth else column(Page([1], []))


def pair(repetition: int, first: Page, second: Page) -> list[Node]:
    return [Node(repetition, "s", [Node(REQUIRED, "x", [first]), Node(REQUIRED, "y", [second])])]


ONE = column(Page([1], []))
DICTIONARY_PAGE = {5: {1: 1, 2: 8, 3: 3, 4: 3}}
CONTRADICTIONS = {
    "2 values for 1 rows": column(Page([1, 2], [])),
    "more rows than": column(Page([1, 2], [1, 1], [0, 0]), repetition=REPEATED),
    "middle of a row": column(Page([1], [1], [1]), repetition=REPEATED),
    "above its maximum": column(Page([1], [2]), repetition=OPTIONAL),
    "too short": column(Page([], [1]), repetition=OPTIONAL),
    "past the end": column(Page([1], [], header={3: 2**31 - 1})),
    "negative": column(Page([1], [], header={2: -1})),
    "dictionary: the column chunk has none": column(Page([1], [], header=DICTIONARY_PAGE)),
    "column c: its levels": column(Page([1], [0, 1], [0, 1]), repetition=REPEATED),
    "column s.y: its levels": pair(OPTIONAL, Page([], [0]), Page([1], [1])),
    "element.y: its levels": pair(REPEATED, Page([1], [1], [0]), Page([1, 2], [1, 1], [0, 1])),
}


@pytest.mark.parametrize("words", CONTRADICTIONS)
def test_contradictions_are_named(tmp_path, words):
    assert_refused(write_file(tmp_path / "bad", 1, CONTRADICTIONS[words]), "corrupt", words)


def test_claims_are_checked_before_they_cost_memory(tmp_path):
    huge = column(Page([1], [], header={2: 2**31 - 1}))
    assert_refused(write_file(tmp_path / "page", 1, huge, codec=6), "corrupt", "a page claims")
    rows = write_file(tmp_path / "rows", 1, ONE, footer={3: Long(2)})
    assert_refused(rows, "corrupt", "claims 2 rows")

    long_list = pa.ListArray.from_arrays([0, 2_000_000], pa.nulls(2_000_000, pa.int64()))
    path = write_parquet(tmp_path, pa.table({"c": long_list}))
    assert_refused(path, "too large", "a row takes more", f"--budget={4 << 20}")


def test_a_page_cannot_inflate_past_the_limit(tmp_path):
    path = write_parquet(tmp_path, pa.table({"c": ["x" * (8 << 20)]}), compression="zstd")
    assert_refused(path, "too large", "a page takes", f"--budget={4 << 20}")


def test_nesting_has_a_limit(tmp_path):
    assert len(dump(write_file(tmp_path / "deep", 1, nest(60)))) == 1
    assert_refused(write_file(tmp_path / "deeper", 1, nest(70)), "unsupported", "64 deep")
    assert_refused(write_file(tmp_path / "deepest", 1, nest(200)), "unsupported", "128 deep")

    unknown: dict = {}
    for _ in range(100):
        unknown = {1: unknown}
    assert_refused(write_file(tmp_path / "thrift", 1, ONE, footer={40: unknown}), "corrupt", "nest")


def test_encryption_and_lzo_are_unsupported(tmp_path):
    path = write_file(tmp_path / "plain-footer", 1, ONE, footer={8: {1: {}}})
    assert_refused(path, "unsupported", "encrypted")
    path.write_bytes(path.read_bytes()[:-4] + b"PARE")
    assert_refused(path, "unsupported", "encrypted")
    assert_refused(write_file(tmp_path / "lzo", 1, ONE, codec=3), "unsupported", "LZO")


def test_a_seek_past_the_end_is_refused(tmp_path):
    assert_refused(write_file(tmp_path / "one", 1, ONE), "invalid", "no row 2", "--range=2:1")
