"""Streams under test, a Kafka producer, and librdkafka's mock cluster."""

import json
import secrets
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tests.support.paths import BUILD
from tests.support.rest import Json, ok
from tests.support.server import WAIT_SECONDS, Server
from tests.support.tables import Subject, eventually, query

STREAMS = "/frazil/v1/streams"


def _word(part: Any) -> str:
    if part is None:
        return "-"
    return "x" + (part if isinstance(part, bytes) else json.dumps(part).encode()).hex()


class Kafka:
    """A producer for `brokers`, or else for a mock cluster of its own."""

    def __init__(self, *brokers: str) -> None:
        command = [str(BUILD / "kafka_tool"), *brokers]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        assert self._process.stdin and self._process.stdout
        self._in, self._out = self._process.stdin, self._process.stdout
        self.settings = {"bootstrap.servers": self._out.readline().strip()}

    def __enter__(self) -> "Kafka":
        return self

    def __exit__(self, *_: object) -> None:
        self._in.close()
        self._process.wait(WAIT_SECONDS)
        self._out.close()

    def do(self, *words: object) -> None:
        print(*words, file=self._in, flush=True)
        assert self._out.readline() == "ok\n"

    def new_topic(self, partitions: int = 1, name: str | None = None) -> str:
        name = name or f"topic-{secrets.token_hex(4)}"
        self.do("topic", name, partitions)
        return name

    def send(self, topic: str, values: Iterable[Any], partition: int = 0) -> None:
        """A tuple is a key and a value. Bytes go as they are, None as null, the rest as JSON."""
        for record in values:
            key, value = record if isinstance(record, tuple) else (None, record)
            print("send", topic, partition, _word(key), _word(value), file=self._in)
        self.do("flush")

    def load(self, topic: str, partition: int, lines: Path) -> None:
        self.do("load", topic, partition, lines)
        self.do("flush")


def identifier_of(table: Subject) -> Json:
    return {"namespace": [table.identifier[0]], "name": table.identifier[1]}


def definition(table: Subject, **members: Any) -> Json:
    usual = {"name": f"s-{secrets.token_hex(4)}", "table": identifier_of(table), "batch-ms": 20}
    return usual | query(members)


class Stream:
    """Keyword arguments are the definition's members, with dashes for underscores."""

    def __init__(self, table: Subject, **members: Any) -> None:
        self.server: Server = table.server
        self.definition = definition(table, **members)
        self.name = self.definition["name"]
        self.path = f"{STREAMS}/{self.name}"
        ok(self.server.http.post(STREAMS, json=self.definition))

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        assert self.server.http.delete(self.path).status_code == 204

    def status(self) -> Json:
        status: Json = ok(self.server.http.get(self.path))["status"]
        return status

    def pause(self) -> None:
        ok(self.server.http.post(f"{self.path}/pause"))

    def resume(self, **body: Any) -> None:
        ok(self.server.http.post(f"{self.path}/resume", json=body))

    def until(self, state: str) -> Json:
        eventually(lambda: self.status()["state"] == state)
        return self.status()

    def reach(self, total: int, seconds: float = WAIT_SECONDS) -> None:
        """Waits until the offsets of its partitions add up to this."""

        def is_there() -> bool:
            status = self.status()
            assert status["state"] != "failed", status
            places = status.get("partitions")
            return places is not None and sum(place["offset"] for place in places) == total

        eventually(is_there, seconds)
