"""zstd alone on a rewrite's pages: the least that re-encoding them could cost."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import zstandard

from bench import tpch
from bench.measure import expect_equal
from bench.peers.spark import CORES
from bench.workspace import Workspace
from tests.support.parquet_anatomy import DATA_PAGE_V2, Anatomy

ZSTD = 6
Frame = tuple[bytes, int]  # With its size when decompressed.


def _frames(space: Workspace, urls: Sequence[str]) -> Iterator[Frame]:
    copy = space.folder / "pages.parquet"
    for url in urls:
        copy.write_bytes(space.store.get(url))
        for chunk in (chunk for group in Anatomy(copy).groups for chunk in group):
            expect_equal(f"a codec in {url}", chunk.meta[4], ZSTD)
            for page in chunk.pages:
                if page.header[1] != DATA_PAGE_V2:
                    yield page.body, page.header[2]
                elif page.details.get(7, True):  # It is compressed, apart from its levels.
                    levels = page.details[5] + page.details[6]
                    yield page.body[levels:], page.header[2] - levels
    copy.unlink()


class Pages:
    """The pages of the files that a rewrite read and of those that it wrote, in memory."""

    def __init__(self, space: Workspace, read: Sequence[str], written: Sequence[str]) -> None:
        decoder = zstandard.ZstdDecompressor()
        self.read = list(_frames(space, read))
        self.written = [decoder.decompress(*frame) for frame in _frames(space, written)]

    def recompress(self) -> None:
        """Decompresses those read and compresses those written, on all cores."""
        with ThreadPoolExecutor(CORES) as threads:
            list(threads.map(self._recompress_share, range(CORES)))

    def _recompress_share(self, first: int) -> None:
        decoder, encoder = zstandard.ZstdDecompressor(), zstandard.ZstdCompressor(tpch.ZSTD_LEVEL)
        for frame in self.read[first::CORES]:
            decoder.decompress(*frame)
        for page in self.written[first::CORES]:
            encoder.compress(page)
