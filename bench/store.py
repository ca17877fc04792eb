"""Where frazil and its peers keep their tables: a local folder, or a bucket of MinIO."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyarrow import fs

from bench.measure import BenchmarkError
from tests.support.minio import S3Server, running_s3


class Store:
    def __init__(self, root: str, s3: S3Server | None = None) -> None:
        self.root, self.s3 = root, s3
        self.name = "MinIO" if s3 else "disk"
        self._files = fs.LocalFileSystem()
        if s3:
            self._files = fs.S3FileSystem(
                access_key=s3.access_key,
                secret_key=s3.secret_key,
                region=s3.region,
                endpoint_override=s3.endpoint,
            )

    @contextmanager
    def place(self) -> Iterator[str]:
        """The URL of a new folder, which is deleted afterwards."""
        url = f"{self.root}/{secrets.token_hex(6)}"
        self._files.create_dir(_path(url))
        try:
            yield url
        finally:
            self._files.delete_dir(_path(url))

    def put(self, files: Sequence[Path], folder: str) -> list[str]:
        """Returns the URLs of the copies."""
        self._files.create_dir(_path(folder))
        urls = [f"{folder}/{file.name}" for file in files]
        for file, url in zip(files, urls, strict=True):
            with self._files.open_output_stream(_path(url)) as copy:
                copy.write(file.read_bytes())
        return urls

    def get(self, url: str) -> bytes:
        with self._files.open_input_stream(_path(url)) as file:
            return bytes(file.read())

    def size(self, url: str) -> int:
        return int(self._files.get_file_info(_path(url)).size)

    def names(self, folder: str) -> list[str]:
        return [
            entry.base_name for entry in self._files.get_file_info(fs.FileSelector(_path(folder)))
        ]


def _path(url: str) -> str:
    return url.partition("://")[2]


@contextmanager
def open_store(kind: str, folder: Path) -> Iterator[Store]:
    folder.mkdir()
    if kind == "disk":
        yield Store(f"file://{folder}")
        return
    with running_s3(folder) as s3:
        if not s3.is_minio:
            raise BenchmarkError("MinIO was not found: put minio or micromamba on PATH")
        os.environ.update(s3.env)  # So that no peer looks elsewhere for an endpoint or for keys.
        yield Store(f"s3://{s3.new_bucket()}", s3)
