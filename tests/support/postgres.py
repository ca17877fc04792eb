"""A real PostgreSQL on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.minio import free_port

PROGRAMS = Path("/usr/lib/postgresql/15/bin")


def psql(url: str, statements: str) -> str:
    command = [str(PROGRAMS / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", url]
    done = subprocess.run(command, input=statements, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def postgres_rows(url: str, statement: str) -> list[tuple[Any, ...]]:
    if not statement.startswith("SELECT"):
        psql(url, statement)
        return []
    text = psql(url, f"SELECT row_to_json(found) FROM ({statement}) found")
    return [tuple(json.loads(line).values()) for line in text.splitlines()]


class Postgres:
    """It refuses to run as root, and so has a folder that another user can reach."""

    def __init__(self, folder: str, syncs: bool) -> None:
        self.port, self.folder, self.syncs = free_port(), folder, syncs
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        # As most people have it, with a collation that does not sort by bytes.
        locale = ["--no-locale", "--locale-provider=icu", "--icu-locale=en-US"]
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync", *locale)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(PROGRAMS / program), "-D", f"{self.folder}/data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c wal_level=logical"
        options += f" -c fsync={self.syncs} -c max_connections=200"
        self._run("pg_ctl", "start", "-w", "-l", f"{self.folder}/log", "-o", options)

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "-m", "immediate")

    def sql(self, statements: str) -> str:
        return psql(self.url, statements)

    def new_catalog(self, schema: str | None = None) -> str:
        """The URL of a place for a catalog, which is empty unless the schema was there."""
        schema = schema or f"catalog_{secrets.token_hex(6)}"
        self.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"


@contextmanager
def running_postgres(syncs: bool = False) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        database = Postgres(folder, syncs)
        database.start()
        try:
            yield database
        finally:
            database.crash()
