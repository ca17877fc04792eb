"""A table under test, seen through frazil's own routes and through PyIceberg."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import requests
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.types import LongType, NestedField, StringType

from tests.support.server import WAIT_SECONDS, Server, table_path

T = TypeVar("T")

KEYED = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "v", StringType()),
    identifier_field_ids=[1],
)
MANUAL = {"frazil.services.enabled": "false"}  # Services run only on request.
NO_HISTORY = {"history.expire.max-snapshot-age-ms": "1", "frazil.clean.grace-ms": "0"}


def eventually(check: Callable[[], T], seconds: float = WAIT_SECONDS) -> T:
    """Returns the check's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return result


def lines(reply: requests.Response) -> list[Any]:
    assert reply.status_code == 200, reply.text
    return [json.loads(line) for line in reply.content.splitlines()]


def ndjson(rows: list[Any]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def query(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("_", "-"): value for name, value in options.items()}


class Subject:
    """Keyword arguments become query parameters, with dashes for underscores."""

    def __init__(self, server: Server, namespace: str, name: str = "t") -> None:
        self.server = server
        self.identifier = (namespace, name)
        self.iceberg_path = table_path(namespace, name)
        self.path = "/frazil" + self.iceberg_path

    @classmethod
    def create(
        cls,
        server: Server,
        schema: Schema = KEYED,
        properties: Mapping[str, str] = MANUAL,
        **options: Any,
    ) -> "Subject":
        """Makes the table in a new namespace. `options` go to PyIceberg's create_table."""
        subject = cls(server, server.new_namespace())
        server.catalog().create_table(
            subject.identifier, schema, properties=dict(properties), **options
        )
        return subject

    def load(self) -> Table:
        return self.server.catalog().load_table(self.identifier)

    def metadata(self) -> dict[str, Any]:
        return self.server.http.get(self.iceberg_path).json()["metadata"]

    def commit(self, *updates: Mapping[str, Any]) -> None:
        reply = self.server.http.post(
            self.iceberg_path, json={"requirements": [], "updates": list(updates)}
        )
        assert reply.status_code == 200, reply.text

    def set_properties(self, properties: Mapping[str, str]) -> None:
        self.commit({"action": "set-properties", "updates": dict(properties)})

    def status(self, **options: Any) -> dict[str, Any]:
        reply = self.server.http.get(f"{self.path}/status", params=query(options))
        assert reply.status_code == 200, reply.text
        return reply.json()

    def run(self, service: str, state: str = "completed", **options: Any) -> dict[str, Any]:
        """Runs a service, and checks how its job ends."""
        reply = self.server.http.post(
            f"{self.path}/services/{service}", params=query(options) | {"wait": "true"}
        )
        assert reply.status_code == 200, reply.text
        assert reply.json()["state"] == state, reply.text
        return reply.json()

    def post(
        self, body: Any, headers: Mapping[str, str] | None = None, **options: Any
    ) -> requests.Response:
        """Sends rows: a list as NDJSON, and anything else as it is."""
        data = ndjson(body) if isinstance(body, list) else body
        return self.server.http.post(
            f"{self.path}/rows", data=data, params=query(options), headers=headers
        )

    def write(self, body: Any, **options: Any) -> dict[str, int]:
        """Returns the counts that are not zero."""
        reply = self.post(body, **options)
        assert reply.status_code == 200, reply.text
        return {name: n for name, n in reply.json().items() if name != "snapshot-id" and n}

    def get(self, key: object, **options: Any) -> dict[str, Any] | None:
        reply = self.server.http.get(f"{self.path}/rows/{key}", params=query(options))
        if reply.status_code == 404:
            assert reply.json()["error"]["type"] == "NoSuchRowException", reply.text
            return None
        assert reply.status_code == 200, reply.text
        return reply.json()

    def lookup(self, keys: list[Any], **options: Any) -> list[Any]:
        path = f"{self.path}/lookup"
        return lines(self.server.http.post(path, data=ndjson(keys), params=query(options)))

    def rows(self, **options: Any) -> list[Any]:
        return lines(self.server.http.get(f"{self.path}/rows", params=query(options)))
