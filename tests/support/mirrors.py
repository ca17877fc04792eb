"""A table's Delta mirror, as delta-rs reads it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder

from tests.support.arrow_json import json_rows
from tests.support.imports import in_order
from tests.support.rest import Json, local_path
from tests.support.tables import MANUAL, Subject

MIRRORED = MANUAL | {"frazil.mirror": "delta"}


class Mirror:
    """The table's rows have a column `id`. `storage` has delta-rs's options for S3."""

    def __init__(self, subject: Subject, storage: Mapping[str, str] | None = None) -> None:
        self.subject, self.storage = subject, dict(storage) if storage else None
        self.location = subject.metadata()["location"]

    @property
    def folder(self) -> Path:
        return local_path(self.location) / "_delta_log"

    def commit_file(self, version: int) -> Path:
        return self.folder / f"{version:020}.json"

    def numbers(self, ending: str = ".json") -> list[int]:
        return sorted(int(file.name[:20]) for file in self.folder.glob("?" * 20 + ending))

    def vector_files(self) -> set[Path]:
        return set(local_path(self.location).glob("_frazil/mirror/*"))

    def actions(self, version: int, kind: str) -> list[Json]:
        lines = self.commit_file(version).read_text().splitlines()
        return [line[kind] for line in map(json.loads, lines) if kind in line]

    def run(self, **options: Any) -> Json:
        return self.subject.run("mirror", **options)["result"]

    def reason(self) -> str:
        return self.subject.status()["services"]["mirror"]["reason"]

    def open(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(self.location, version, self.storage)

    def query(self, sql: str, version: int | None = None) -> pa.Table:
        found = QueryBuilder().register("t", self.open(version)).execute(sql).read_all()
        return pa.table(found)

    def rows(self, version: int | None = None, where: str = "true") -> list[Json]:
        return in_order(json_rows(self.query(f"select * from t where {where}", version)))

    def snapshots(self) -> dict[int, int | None]:
        """By version, as a user finds them."""
        shown = {one["version"]: one["operationParameters"] for one in self.open().history()}
        return {
            version: int(shown[version]["snapshotId"]) if "snapshotId" in shown[version] else None
            for version in sorted(shown)
        }

    def expected(self, snapshot_id: int | None = None, where: str = "true") -> list[Json]:
        scan = self.subject.load().scan(where, snapshot_id=snapshot_id)
        return in_order(json_rows(scan.to_arrow()))

    def assert_current(self) -> Json:
        """Runs the service, after which delta-rs and PyIceberg agree. Returns the job's result."""
        result = self.run()
        assert "stopped" not in result, result
        assert self.rows() == self.expected()
        return result

    def travels(self) -> dict[int, int]:
        """The snapshots by version, without the versions that only change the schema."""
        shown = self.snapshots()
        return {v: one for v, one in shown.items() if one and one != shown.get(v - 1)}

    def assert_history(self) -> None:
        assert self.travels()
        for version, snapshot_id in self.travels().items():
            assert self.rows(version) == self.expected(snapshot_id), version

    def assert_stopped(self, *words: str) -> None:
        """Runs the service, which says why; and delta-rs gives no rows, old or new."""
        result = self.run()
        assert all(word in result.get("stopped", "") for word in words), result
        with pytest.raises(Exception, match="frazilMirrorStopped" if "version" in result else None):
            self.rows()
