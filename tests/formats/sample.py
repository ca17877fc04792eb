"""A data directory and its warehouse, packed into one file with notes on what they hold.

The warehouse is the bucket of a FakeS3, so that its paths are the same on every machine.
"""

import io
import json
import sqlite3
import tarfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from tests.support.accounts import WITH_AUTH
from tests.support.fake_s3 import FakeS3
from tests.support.rest import Json
from tests.support.server import Server

NAMESPACE = "shop"
NOTES = "notes.json"
NO_BROKER = "127.0.0.1:0"  # Even a paused stream dials, so a sample names no port.


def new_server(folder: Path, s3: FakeS3, env: Mapping[str, str] | None = None) -> Server:
    keys = {"s3.access-key-id": "fake-id", "s3.secret-access-key": "fake-secret"}
    flags = ("--warehouse", "s3://b/w", *WITH_AUTH)
    return Server(folder, flags, s3.env | dict(env or {}), client_properties=keys)


def move_broker(server: Server, old: str, new: str) -> None:
    sql = "UPDATE streams SET definition = replace(definition, ?1, ?2) WHERE instr(definition, ?1)"
    with closing(sqlite3.connect(server.data_dir / "catalog.db", isolation_level=None)) as database:
        assert database.execute(sql, (old, new)).rowcount


def pack(path: Path, server: Server, s3: FakeS3, notes: Json) -> None:
    """The server must have stopped. A sample is never overwritten."""
    own = (file for file in server.data_dir.rglob("*") if file.is_file())
    files = {f"data/{file.relative_to(server.data_dir)}": file.read_bytes() for file in own}
    files |= {f"bucket/{key}": contents for key, contents in s3.objects.items()}
    files[NOTES] = json.dumps(notes, indent=1).encode()
    with tarfile.open(path, "x:xz") as archive:
        for name, contents in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


def unpack(path: Path, server: Server, s3: FakeS3) -> Json:
    """Fills the server's data directory and the bucket, and returns the notes."""
    with tarfile.open(path) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    for name, contents in files.items():
        place, _, rest = name.partition("/")
        if place == "bucket":
            s3.objects[rest] = contents
        elif place == "data":
            (server.data_dir / rest).parent.mkdir(parents=True, exist_ok=True)
            (server.data_dir / rest).write_bytes(contents)
    return json.loads(files[NOTES])
