"""The real `frazil serve`, on a free loopback port."""

import hashlib
import json
import os
import re
import secrets
import signal
import socket
import sqlite3
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from pyiceberg.catalog.rest import RestCatalog

from tests.support.paths import BUILD
from tests.support.postgres import PROGRAMS, Postgres, postgres_rows

BINARY = BUILD / "frazil"
WAIT_SECONDS = 60
LISTENING = re.compile(r"listening on https?://\S+:(\d+)")
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def clean_environment() -> dict[str, str]:
    """This process's variables, without those that would steer a server."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("FRAZIL_", "AWS_"))}
    return kept | {"AWS_EC2_METADATA_DISABLED": "true"}


def with_asan_option(option: str) -> dict[str, str]:
    return {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{option}"}


def namespace_path(*levels: str) -> str:
    return "/v1/namespaces/" + quote("\x1f".join(levels), safe="")


def table_path(namespace: str, table: str) -> str:
    return f"{namespace_path(namespace)}/tables/{quote(table, safe='')}"


class Session(requests.Session):
    """Takes paths in place of URLs, and never goes through a proxy."""

    def __init__(self, url: str, credential: str | None = None) -> None:
        super().__init__()
        self.auth = tuple(credential.split(":", 1)) if credential else None
        self.url = url
        self.trust_env = False

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        options.setdefault("timeout", WAIT_SECONDS)
        return super().request(method, self.url + url, **options)


class Server:
    """Keeps its data directory and its port from one start to the next.

    `flags` and `env` go to the process, and `client_properties` to each PyIceberg catalog.
    A `launcher` is a command that becomes the server, keeping its process id.
    """

    binary = BINARY
    command = "serve"
    cluster: Postgres | None = None  # Under --postgres, where each data directory's catalog is.

    def __init__(
        self,
        folder: Path,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        data_dir: Path | None = None,
        client_properties: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        self.launcher = list(launcher)
        self.data_dir = data_dir or folder / "data"
        self.warehouse = self.data_dir / "warehouse"  # Unless a flag names another.
        self.flags = list(flags)
        self.env = dict(env or {})
        self.client_properties = dict(client_properties or {})
        self.port = 0
        self.credential: str | None = None  # Root's, which its sessions and catalogs then use.
        if "--root-credential" in self.flags:
            self.credential = self.flags[self.flags.index("--root-credential") + 1]
            self.client_properties |= {"credential": self.credential}
        self.process: subprocess.Popen[bytes] | None = None
        self._log_path = folder / "server.log"
        if self.cluster:
            schema = "d" + hashlib.sha256(bytes(self.data_dir)).hexdigest()[:20]
            self._own_database = {"FRAZIL_CATALOG_DB": self.cluster.new_catalog(schema)}
        else:
            self._own_database = {}

    @property
    def environment(self) -> dict[str, str]:
        return clean_environment() | self._own_database | self.env

    @property
    def database(self) -> str:
        """A path or a URL."""
        if "--catalog-db" in self.flags:
            return self.flags[self.flags.index("--catalog-db") + 1]
        return self.environment.get("FRAZIL_CATALOG_DB") or str(self.data_dir / "catalog.db")

    @property
    def is_on_postgres(self) -> bool:
        return self.database.startswith("postgresql://")

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        """Behind the server's back."""
        if self.is_on_postgres:
            return postgres_rows(self.database, statement)
        with closing(sqlite3.connect(self.database, WAIT_SECONDS, isolation_level=None)) as file:
            return file.execute(statement).fetchall()

    def stored_bytes(self) -> bytes:
        """All that its database holds."""
        if self.is_on_postgres:
            return subprocess.check_output([PROGRAMS / "pg_dump", self.database])
        return b"".join(file.read_bytes() for file in self.data_dir.glob("catalog.db*"))

    @property
    def url(self) -> str:
        return f"{'https' if '--tls-cert' in self.flags else 'http'}://127.0.0.1:{self.port}"

    @property
    def pid(self) -> int:
        assert self.process, "the server is not running"
        return self.process.pid

    @property
    def log(self) -> str:
        """What the latest process has written."""
        return self._log_path.read_text(errors="replace")

    def start(self) -> "Server":
        assert self.process is None, "the server is already running"
        command = [
            *self.launcher,
            str(self.binary),
            self.command,
            "--listen",
            f"127.0.0.1:{self.port}",
        ]
        command += ["--data-dir", str(self.data_dir), *self.flags]
        with open(self._log_path, "wb") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        deadline = time.monotonic() + WAIT_SECONDS
        while not (listening := LISTENING.search(self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                self.process.wait()
                self.process = None
                raise AssertionError(f"the server did not start:\n{self.log}")
            time.sleep(0.005)
        self.port = int(listening[1])
        self.http = self.session()
        return self

    def stop(self, stop_signal: signal.Signals = signal.SIGTERM) -> None:
        """Stops cleanly, if it runs. A crash, a leak or any sanitizer report fails the test."""
        if self.process:
            self._end(stop_signal, expected_code=0)

    def kill(self) -> None:
        """kill -9."""
        self._end(signal.SIGKILL, expected_code=-signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def check(self) -> None:
        """Fails if the server has died."""
        assert self.process and self.process.poll() is None, f"the server died:\n{self.log}"

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def shared_flags(self) -> list[str]:
        """For a second server on the same database and local warehouse."""
        return ["--catalog-db", self.database, "--warehouse", str(self.warehouse)]

    def session(self) -> Session:
        """A session of its own, as each thread needs; `http` is the one for ordinary use."""
        return Session(self.url, self.credential)

    def catalog(self, **properties: str) -> RestCatalog:
        settings = {"oauth2-server-uri": f"{self.url}/v1/oauth/tokens"} | self.client_properties
        return RestCatalog("frazil", uri=self.url, **(settings | properties))

    def send_raw(self, request: bytes, *headers: bytes) -> tuple[int, Any]:
        """Sends b"METHOD target" byte for byte, and returns the status and the JSON, if any."""
        lines = [
            request + b" HTTP/1.1",
            b"Host: localhost",
            b"Connection: close",
            *headers,
            b"",
            b"",
        ]
        with socket.create_connection(("127.0.0.1", self.port), WAIT_SECONDS) as connection:
            connection.sendall(b"\r\n".join(lines))
            with connection.makefile("rb") as reply:
                head, _, body = reply.read().partition(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(body) if body else None

    def new_namespace(self) -> str:
        """Creates a namespace that no other test uses, and returns its name."""
        name = f"ns_{secrets.token_hex(6)}"
        self.http.post("/v1/namespaces", json={"namespace": [name]}).raise_for_status()
        return name

    def _end(self, end_signal: signal.Signals, expected_code: int) -> None:
        assert self.process, "the server is not running"
        process, self.process = self.process, None
        process.send_signal(end_signal)
        try:
            code = process.wait(WAIT_SECONDS)
        finally:
            process.kill()
            process.wait()
            self.http.close()
        assert not SANITIZER_REPORT.search(self.log), self.log
        assert code == expected_code, f"the server ended with {code}:\n{self.log}"


class Worker(Server):
    """`frazil worker`, which answers only probes."""

    command = "worker"
