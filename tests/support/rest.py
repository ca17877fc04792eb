"""Iceberg REST requests by hand, for what no client library would send."""

import json
import secrets
import time
from pathlib import Path
from typing import Any

import requests

from tests.support.server import Session, namespace_path, table_path

Json = dict[str, Any]


def field(field_id: int, name: str, kind: Any, required: bool = False, **more: Any) -> Json:
    extras = {key.replace("_", "-"): value for key, value in more.items()}
    return {"id": field_id, "name": name, "type": kind, "required": required, **extras}


def struct(*fields: Json, key: tuple[int, ...] = ()) -> Json:
    identifiers = {"identifier-field-ids": list(key)} if key else {}
    return {"type": "struct", "fields": list(fields), **identifiers}


SCHEMA = struct(field(1, "id", "long", True), field(2, "v", "string"), key=(1,))


def update(action: str, **members: Any) -> Json:
    return {"action": action, **{key.replace("_", "-"): value for key, value in members.items()}}


def first_updates(location: str) -> list[Json]:
    """What a commit that creates a plain table must set."""
    return [
        update("add-schema", schema=SCHEMA),
        update("set-current-schema", schema_id=-1),
        update("add-spec", spec={"spec-id": 0, "fields": []}),
        update("set-default-spec", spec_id=-1),
        update("add-sort-order", sort_order={"order-id": 0, "fields": []}),
        update("set-default-sort-order", sort_order_id=-1),
        update("set-location", location=location),
    ]


def snapshot(sequence_number: int, parent: Json | None = None, **more: Any) -> Json:
    """A snapshot whose manifest list does not exist: a plain commit must not open it."""
    snapshot_id = secrets.randbits(62) | 1 << 62 | 1  # No double can hold it.
    made = {
        "snapshot-id": snapshot_id,
        "sequence-number": sequence_number,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": f"file:///nowhere/snap-{snapshot_id}.avro",
        "summary": {"operation": "append"},
    }
    if parent:
        made["parent-snapshot-id"] = parent["snapshot-id"]
    return made | {key.replace("_", "-"): value for key, value in more.items()}


def set_ref(name: str, target: Json, kind: str = "branch", **more: Any) -> Json:
    snapshot_id = target["snapshot-id"]
    return update("set-snapshot-ref", ref_name=name, snapshot_id=snapshot_id, type=kind, **more)


def add_to(branch: str, added: Json) -> list[Json]:
    return [update("add-snapshot", snapshot=added), set_ref(branch, added)]


def assert_ref(name: str, snapshot_id: int | None) -> Json:
    return {"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": snapshot_id}


def ok(reply: requests.Response) -> Json:
    assert reply.status_code == 200, reply.text
    return reply.json()


def refused(reply: requests.Response, code: int, words: str, kind: str | None = None) -> None:
    """Asserts an error of Iceberg's shape, with these words in its message."""
    assert reply.status_code == code, reply.text
    error = reply.json()["error"]
    assert error["code"] == code
    assert words in error["message"]
    assert error["type"] == kind if kind else error["type"].endswith("Exception")


def local_path(location: str) -> Path:
    return Path(location.removeprefix("file://").removeprefix("file:"))


class RawTable:
    """A table's name, which need not exist yet."""

    def __init__(self, http: Session, namespace: str, name: str = "t") -> None:
        self.http, self.namespace, self.name = http, namespace, name
        self.path = table_path(namespace, name)
        self.overlay: Json = {}  # The properties that replies show in place of the file's.

    def try_create(self, **members: Any) -> requests.Response:
        body = {"name": self.name, "schema": SCHEMA}
        body |= {key.replace("_", "-"): value for key, value in members.items()}
        return self.http.post(namespace_path(self.namespace) + "/tables", json=body)

    def create(self, **members: Any) -> "RawTable":
        ok(self.try_create(**members))
        return self

    def register(self, file: Path | str, **members: Any) -> requests.Response:
        body = {"name": self.name, "metadata-location": str(file), **members}
        return self.http.post(namespace_path(self.namespace) + "/register", json=body)

    def exists(self) -> bool:
        return self.http.head(self.path).status_code == 204

    def load(self) -> Json:
        return ok(self.http.get(self.path))

    @property
    def metadata(self) -> Json:
        return self.load()["metadata"]

    def try_commit(self, *updates: Json, requires: Any = ()) -> requests.Response:
        body = {"requirements": list(requires), "updates": list(updates)}
        return self.http.post(self.path, json=body)

    def commit(self, *updates: Json, requires: Any = ()) -> Json:
        """Returns the new metadata, having checked that the file holds the same."""
        reply = ok(self.try_commit(*updates, requires=requires))
        if not reply["metadata-location"].endswith(".gz.metadata.json"):
            stored = json.loads(local_path(reply["metadata-location"]).read_bytes())
            if self.overlay:
                stored["properties"] |= self.overlay
            assert stored == reply["metadata"]
        return reply["metadata"]

    def try_append(self, metadata: Json) -> tuple[Json, requests.Response]:
        """Tries to add a child of the current snapshot in `metadata`."""
        head = metadata["refs"].get("main")
        added = snapshot(metadata["last-sequence-number"] + 1, head)
        requires = [assert_ref("main", head and head["snapshot-id"])]
        return added, self.try_commit(*add_to("main", added), requires=requires)

    def append(self) -> Json:
        added, reply = self.try_append(self.metadata)
        ok(reply)
        return added

    def drop(self) -> None:
        assert self.http.delete(self.path).status_code == 204


def view_version(sql: str, dialect: str = "spark", **more: Any) -> Json:
    made = {
        "version-id": 1,
        "schema-id": -1,
        "timestamp-ms": int(time.time() * 1000),
        "summary": {},
        "default-namespace": [],
        "representations": [{"type": "sql", "sql": sql, "dialect": dialect}],
    }
    return made | {key.replace("_", "-"): value for key, value in more.items()}


def replace_with(version: Json, schema: Json = SCHEMA) -> list[Json]:
    return [
        update("add-schema", schema=schema),
        update("add-view-version", view_version=version),
        update("set-current-view-version", view_version_id=-1),
    ]


class RawView(RawTable):
    """A view's name, which need not exist yet."""

    def __init__(self, http: Session, namespace: str, name: str = "v") -> None:
        super().__init__(http, namespace, name)
        self.path = self.path.replace("/tables/", "/views/")

    def try_create(self, **members: Any) -> requests.Response:
        body = {"name": self.name, "schema": SCHEMA, "view-version": view_version("select 1")}
        body |= {key.replace("_", "-"): value for key, value in members.items()}
        return self.http.post(namespace_path(self.namespace) + "/views", json=body)

    def register(self, file: Path | str, **members: Any) -> requests.Response:
        body = {"name": self.name, "metadata-location": str(file), **members}
        return self.http.post(namespace_path(self.namespace) + "/register-view", json=body)


def identifier(entry: RawTable) -> Json:
    return {"namespace": entry.namespace.split("\x1f"), "name": entry.name}


def rename(source: RawTable, destination: RawTable) -> requests.Response:
    kind = "views" if isinstance(source, RawView) else "tables"
    body = {"source": identifier(source), "destination": identifier(destination)}
    return source.http.post(f"/v1/{kind}/rename", json=body)


def table_change(table: RawTable, *updates: Json, requires: Any = ()) -> Json:
    return {"identifier": identifier(table), "requirements": [*requires], "updates": [*updates]}


def append_change(table: RawTable) -> Json:
    """A transaction's part that adds a child of the table's current snapshot."""
    metadata = table.metadata
    head = metadata["refs"].get("main")
    updates = add_to("main", snapshot(metadata["last-sequence-number"] + 1, head))
    return table_change(
        table, *updates, requires=[assert_ref("main", head and head["snapshot-id"])]
    )


def transact(http: Session, *changes: Json) -> requests.Response:
    return http.post("/v1/transactions/commit", json={"table-changes": list(changes)})


def function_definition(*types: Any, **more: Any) -> Json:
    query = {"type": "sql", "dialect": "trino", "sql": "1"}
    made = {
        "parameters": [{"name": f"p{i}", "type": kind} for i, kind in enumerate(types)],
        "return-type": "int",
        "function-type": "udf",
        "current-version-id": 1,
        "versions": [{"version-id": 1, "timestamp-ms": 1, "representations": [query]}],
    }
    return made | {key.replace("_", "-"): value for key, value in more.items()}


def create_function(http: Session, namespace: str, name: str, **metadata: Any) -> requests.Response:
    body = {"name": name, "metadata": {"definitions": [function_definition("int")], **metadata}}
    return http.post(f"/frazil{namespace_path(namespace)}/functions", json=body)
