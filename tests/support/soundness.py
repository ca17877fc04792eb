"""What must hold of a table, whatever its server has been through. The table must be at rest."""

import io
import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import fastavro
from pyiceberg.io import load_file_io

from tests.support.handmade_tables import DELETED
from tests.support.judges import by_id, duckdb_scan, listed_files, stored_files
from tests.support.minio import S3Server
from tests.support.recovery import markers
from tests.support.rest import Json, local_path, ok
from tests.support.server import Server
from tests.support.tables import NO_HISTORY, Subject, eventually

OPEN_STATES = ("queued", "running", "waiting")
COLLECT_AT_ONCE = NO_HISTORY | {"frazil.clean.orphan-age-ms": "0"}


def await_jobs(server: Server) -> None:
    """Waits until every job has ended."""

    def have_ended() -> bool:
        jobs = ok(server.http.get("/frazil/v1/jobs"))["jobs"]
        return not any(job["state"] in OPEN_STATES for job in jobs)

    eventually(have_ended)


@lru_cache(maxsize=4096)
def _records(location: str, properties: tuple[tuple[str, str], ...]) -> list[Any]:
    with load_file_io(dict(properties)).new_input(location).open() as file:
        return list(fastavro.reader(io.BytesIO(file.read())))


def referenced_files(subject: Subject) -> set[str]:
    """All that the table's metadata leads to, by fastavro's reading."""
    loaded = ok(subject.server.http.get(subject.iceberg_path))
    properties = tuple((subject.server.client_properties | loaded.get("config", {})).items())
    metadata = loaded["metadata"]
    files = {loaded["metadata-location"]}
    files.update(entry["metadata-file"] for entry in metadata.get("metadata-log", []))
    for kind in ("statistics", "partition-statistics"):
        files.update(file["statistics-path"] for file in metadata.get(kind, []))
    snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in metadata.get("snapshots", [])}
    for snapshot in snapshots.values():
        files.add(snapshot["manifest-list"])
        files.update(snapshot["summary"].get("frazil.side-state", "").splitlines())
        if snapshot.get("parent-snapshot-id") in snapshots:  # Or else no commit can need it.
            files.update(snapshot["summary"].get("frazil.row-map", "").splitlines())
        for manifest in _records(snapshot["manifest-list"], properties):
            files.add(manifest["manifest_path"])
            entries = _records(manifest["manifest_path"], properties)
            files.update(e["data_file"]["file_path"] for e in entries if e["status"] != DELETED)
    return files


def source_files(subject: Subject, minio: S3Server | None) -> set[str]:
    source = subject.metadata().get("properties", {}).get("frazil.import.source")
    return set(stored_files(source, minio)) if source else set()


def assert_files_exist(subject: Subject, minio: S3Server | None = None) -> None:
    missing = referenced_files(subject) - listed_files(subject.metadata()["location"], minio)
    missing -= source_files(subject, minio)
    assert not missing, f"the table refers to files that do not exist: {missing}"


def assert_index_agrees(subject: Subject, rows: list[Json], other_ids: Iterable[int] = ()) -> None:
    """A lookup finds each of these rows, and none for the other ids; and the doctor agrees."""
    ids = sorted({row["id"] for row in rows}.union(other_ids))
    found = [row for row in subject.lookup([{"id": i} for i in ids]) if row] if ids else []
    assert by_id(found) == rows, "the index disagrees with a scan"
    (report,) = ok(subject.server.http.post(f"{subject.path}/doctor"))["tables"]
    assert report["passed"], report


def sound_rows(
    subject: Subject, other_ids: Iterable[int] = (), minio: S3Server | None = None
) -> list[Json]:
    """DuckDB's rows by `id`, once the files, frazil's own scan and the index have been checked.

    The rows must hold plain JSON values or dates, and any key must be `id`.
    """
    assert_files_exist(subject, minio)
    metadata = subject.metadata()
    rows = by_id(duckdb_scan(subject).to_pylist()) if metadata["refs"] else []
    rows = json.loads(json.dumps(rows, default=str))
    assert by_id(subject.rows()) == rows, "frazil's scan disagrees with DuckDB's"
    schema = next(s for s in metadata["schemas"] if s["schema-id"] == metadata["current-schema-id"])
    if schema.get("identifier-field-ids"):
        assert_index_agrees(subject, rows, other_ids)
    return rows


def assert_leftovers_collected(subject: Subject, minio: S3Server | None = None) -> None:
    """With no history and no grace, the services leave just what the table refers to."""
    subject.set_properties(COLLECT_AT_ONCE)
    location = subject.metadata()["location"]
    for _ in range(5):  # A file must be older than the job that finds it.
        for service in ("clean", "orphans", "clean"):
            subject.run(service)
        stored = {file for file in stored_files(location, minio) if "/_frazil/index/" not in file}
        referenced = referenced_files(subject) - source_files(subject, minio)
        assert referenced <= stored, f"cleaning took files in use: {referenced - stored}"
        if stored == referenced:
            return
    raise AssertionError(f"these were never collected: {stored - referenced}")


def assert_marked(loaded: Json) -> None:
    """After a clean stop, the one marker of a local table names its last version."""
    found = [json.loads(local_path(f).read_text()) for f in markers(loaded["metadata"]["location"])]
    assert [marker["metadata-file"] for marker in found] == [loaded["metadata-location"]]
