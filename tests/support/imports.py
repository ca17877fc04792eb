"""A folder that is imported, and the comparison of what readers make of it."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
import requests

from tests.support.arrow_json import json_rows
from tests.support.readers import DuckReader
from tests.support.rest import Json, ok, refused
from tests.support.server import Server
from tests.support.tables import Subject


def in_order(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: (row["id"], json.dumps(row, sort_keys=True, default=str)))


class Imported(Subject):
    """The table that `folder` becomes. Its rows have a column `id`."""

    def __init__(self, server: Server, folder: Path | str) -> None:
        super().__init__(server, server.new_namespace())
        self.folder = folder

    def send(self, kind: str, **members: Any) -> requests.Response:
        body = {"name": "t", "location": str(self.folder), "format": kind}
        body |= {name.replace("_", "-"): value for name, value in members.items()}
        return self.server.http.post(self.path.replace("/tables/t", "/import"), json=body)

    def take(self, kind: str, **members: Any) -> Json:
        return ok(self.send(kind, **members))

    def assert_refused(self, kind: str, words: str, code: int = 400, **members: Any) -> None:
        """Also that the table and the warehouse stay as they were."""

        def state() -> Any:
            files = set(self.server.warehouse.glob("*/[md]*a/*"))  # metadata/ and data/
            return self.server.http.get(self.iceberg_path).text, files

        before = state()
        refused(self.send(kind, **members), code, words)
        assert state() == before

    def history(self) -> dict[int, Json]:
        """Its snapshots, by the source's version."""
        snapshots = self.metadata()["snapshots"]
        return {int(one["summary"]["frazil.import.version"]): one for one in snapshots}

    def assert_holds(self, expected: pa.Table, version: int | None = None) -> None:
        """By PyIceberg and by frazil and, unless it is in the past, by DuckDB."""
        wanted = in_order(json_rows(expected))
        past = {} if version is None else {"snapshot_id": self.history()[version]["snapshot-id"]}
        assert in_order(json_rows(self.load().scan(**past).to_arrow())) == wanted
        assert in_order(self.rows(**past)) == wanted
        if not past and not self.server.credential:
            found = in_order(DuckReader(self.server).rows(self))
            assert found == wanted, found

    def source_files(self) -> dict[Path, bytes]:
        files = (file for file in Path(self.folder).rglob("*") if file.is_file())
        return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


@pytest.fixture(scope="session")
def importing_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Server, Path]]:
    sources = tmp_path_factory.mktemp("sources")
    running = Server(tmp_path_factory.mktemp("server"), ["--allow-location", str(sources)]).start()
    yield running, sources
    running.stop()


@pytest.fixture
def imported(importing_server: tuple[Server, Path]) -> Iterator[Imported]:
    server, sources = importing_server
    subject = Imported(server, sources)
    subject.folder = sources / subject.identifier[0]
    subject.folder.mkdir()
    yield subject
    server.check()
