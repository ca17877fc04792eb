"""What the benchmarks of one run share: a folder, DuckDB, and data files that are made once."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from bench.measure import Connection, expect_equal
from bench.store import Store
from tests.support import duck
from tests.support.minio import S3Server
from tests.support.server import Server, table_path

SERVICES_OFF = {"frazil.services.enabled": "false"}


class Checksum(NamedTuple):
    rows: int
    hash_sum: int


class Workspace:
    def __init__(self, folder: Path, store: Store, is_quick: bool, stream_seconds: float) -> None:
        self.folder = folder
        self.store = store
        self.is_quick = is_quick
        self.stream_seconds = stream_seconds
        self.duckdb = duck.connect("httpfs", "avro", "iceberg")
        if s3 := store.s3:
            self.duckdb.execute(
                f"create secret (type s3, key_id '{s3.access_key}', secret '{s3.secret_key}',"
                f" endpoint '{s3.endpoint.removeprefix('http://')}', region '{s3.region}',"
                " url_style 'path', use_ssl false)"
            )
        self.duckdb.execute(f"set temp_directory = '{folder / 'spill'}'")
        self.duckdb.execute("set enable_progress_bar = false")
        # Repeatable random numbers. With one hash alone, a row's draws would be correlated.
        self.duckdb.execute("create macro draw(key, salt) as (hash(hash(key, salt)) >> 1)::bigint")

    def scaled(self, count: int) -> int:
        return count // 100 if self.is_quick else count

    @contextmanager
    def server(
        self, *flags: str, s3: S3Server | None = None, binary: Path | None = None
    ) -> Iterator[Server]:
        """A new server, whose data is deleted afterwards."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        server = Server(folder, flags)
        server.binary = binary or server.binary
        if s3:
            server.env |= s3.env
            server.client_properties["s3.access-key-id"] = s3.access_key
            server.client_properties["s3.secret-access-key"] = s3.secret_key
        server.start()
        try:
            yield server
        finally:
            server.stop()
            shutil.rmtree(folder)

    @contextmanager
    def server_on_store(self) -> Iterator[Server]:
        """The same, with its warehouse where `--store` says."""
        with self.store.place() as url, self.server("--warehouse", url, s3=self.store.s3) as server:
            yield server

    def files(self, name: str, write: Callable[[Path], None]) -> list[Path]:
        """The files that `write` puts into the folder it is given, the first time only."""
        folder = self.folder / name
        if not folder.exists():
            folder.mkdir()
            write(folder)
        return sorted(folder.iterdir())

    def arrow(self, query: str, schema: Schema) -> pa.Table:
        """The result, with the types and field ids of `schema`."""
        return self.duckdb.sql(query).to_arrow_table().cast(schema.as_arrow())

    def checksum(self, query: str) -> Checksum:
        """Covers every value, and ignores the order of the rows."""
        total = f"select count(*), sum(hash(*columns(*))) from ({query})"
        return Checksum(*self.duckdb.sql(total).fetchall()[0])

    def check_table(self, table: Table, expected: Checksum) -> None:
        found = self.checksum(iceberg_scan(table))
        expect_equal(f"DuckDB's scan of {table.name()[-1]}", found, expected)


def iceberg_scan(table: Table) -> str:
    return f"from iceberg_scan('{table.refresh().metadata_location}')"


def read_parquet(files: Iterable[Path | str]) -> str:
    return f"from read_parquet({[str(file) for file in files]})"


def total_size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def data_files(table: Table) -> list[Path]:
    tasks = table.refresh().scan().plan_files()
    return [Path(task.file.file_path.removeprefix("file://")) for task in tasks]


def create_table(
    server: Server,
    name: str,
    schema: Schema,
    properties: dict[str, str],
    spec: PartitionSpec = UNPARTITIONED_PARTITION_SPEC,
) -> Table:
    table: Table = server.catalog().create_table(
        (server.new_namespace(), name),
        schema,
        partition_spec=spec,
        properties={"format-version": "2", **properties},
    )
    return table


def link_files(files: Sequence[Path], folder: Path) -> list[Path]:
    """Hard links, which cost neither time nor space. A file may be given more than once."""
    folder.mkdir(parents=True, exist_ok=True)
    links = [folder / f"{i:05}.parquet" for i in range(len(files))]
    for file, link in zip(files, links, strict=True):
        link.hardlink_to(file)
    return links


def add_files(table: Table, files: Sequence[Path]) -> Table:
    links = link_files(files, Path(table.location().removeprefix("file://"), "data"))
    table.add_files([f"file://{link}" for link in links], check_duplicate_files=False)
    flush_files(links)
    return table


def flush_files(files: Iterable[Path]) -> None:
    """Writes the files out now, or a timed fsync might have to wait for them."""
    for file in files:
        with file.open("rb") as opened:
            os.fsync(opened.fileno())


def route(table: Table, tail: str) -> str:
    return f"/frazil{table_path(*table.name())}/{tail}"


def compact_fully(server: Server, table: Table) -> Any:
    """Returns the counts of the job."""
    with Connection(server.port) as connection:
        job = connection.call("POST", route(table, "services/compact?full=true&wait=true"))
    expect_equal(f"the state of {job}", job["state"], "completed")
    return job["result"]
