"""Drives the object store through tests/tools/store_tool.c."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.paths import BUILD

PART = 8 << 20  # The size of an upload's parts.


class StoreError(Exception):
    def __init__(self, reply: dict):
        super().__init__(f"{reply['status']}: {reply['message']}")
        self.status = reply["status"]
        self.message = reply["message"]


@contextmanager
def fails(status: str, *words: str):
    with pytest.raises(StoreError) as caught:
        yield caught
    assert caught.value.status == status, caught.value
    for word in words:
        assert word in caught.value.message


class Store:
    """One process of the tool. It sees no AWS setting and no proxy but those in `env`."""

    def __init__(self, folder: Path, env: dict[str, str]):
        folder.mkdir()
        self._file = folder / "bytes"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
        }
        self.process = subprocess.Popen(
            [BUILD / "store_tool"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=inherited | {"HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"} | env,
        )
        self.opened: dict = {}

    def command(self, do: str, location: str | Path = "", data: bytes | None = None, **more):
        if data is not None:
            self._file.write_bytes(data)
        return {"do": do, "location": str(location), "file": str(self._file), **more}

    def __call__(self, *args, **kwargs) -> dict:
        print(json.dumps(self.command(*args, **kwargs)), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if reply["status"] != "OK":
            raise StoreError(reply)
        return reply

    def get(self, location: str | Path, **more) -> bytes:
        self("get", location, **more)
        return self._file.read_bytes()

    def read(self, location: str | Path, offset: int, size: int) -> bytes:
        self("read", location, offset=offset, size=size)
        return self._file.read_bytes()

    def locations(self, folder: str | Path) -> list[str]:
        return sorted(item["location"] for item in self("list", folder)["objects"])

    def delete(self, within: str | Path, *locations: str | Path) -> None:
        self("delete", within, locations=[str(location) for location in locations])

    def statuses(self, *scripts: list[dict]) -> list[list[str]]:
        """Runs each list of commands on a thread of its own."""
        replies = self("threads", scripts=scripts)["replies"]
        return [[reply["status"] for reply in script] for script in replies]


@pytest.fixture
def open_store(tmp_path_factory: pytest.TempPathFactory) -> Iterator:
    """Opens stores, and checks that each ends cleanly, which under ASan means without a leak."""
    stores: list[Store] = []

    def open_one(*roots: str | Path, env: dict[str, str] | None = None, **options) -> Store:
        store = Store(tmp_path_factory.mktemp("store") / "home", env or {})
        stores.append(store)
        store.opened = store("open", roots=[str(root) for root in roots], **options)
        return store

    yield open_one
    running = [store.process for store in stores if store.process.returncode is None]
    for process in running:
        process.communicate(timeout=60)
    assert [process.returncode for process in running] == [0] * len(running)
