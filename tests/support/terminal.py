"""Commands as a person runs them: in a shell, at a terminal, or beside others."""

import os
import pty
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from tests.support import duck
from tests.support.paths import BUILD, ROOT
from tests.support.server import WAIT_SECONDS, Server


def checkout_environment(folder: Path, server: Server) -> dict[str, str]:
    """Makes `folder` a built checkout, and a home in which DuckDB has its extensions."""
    (folder / "build").symlink_to(BUILD)
    (folder / "examples").symlink_to(ROOT / "examples")
    (version, _, _), (platform,) = (
        duck.connect().sql(f"pragma {name}").fetchone() for name in ("version", "platform")
    )
    extensions = folder / ".duckdb" / "extensions" / version / platform
    extensions.mkdir(parents=True)
    for name in ("httpfs", "avro", "iceberg"):
        (library,) = Path(str(files(f"duckdb_extension_{name}"))).rglob("*.duckdb_extension")
        (extensions / library.name).symlink_to(library)
    return {
        "HOME": str(folder),
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "PYTHONPATH": str(ROOT / "clients" / "python"),
        "FRAZIL_SERVER": server.url,
    }


@contextmanager
def in_background(command: Sequence[object], log: Path, **options) -> Iterator[subprocess.Popen]:
    """Both outputs go to the log. The command is ended with the block."""
    with log.open("wb") as output:
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def at_terminal(command: Sequence[object], env: dict[str, str]) -> str:
    """All that a command which succeeds writes to a terminal."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*map(str, command)], env=env, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # How Linux says that the other end has closed.
        while part := os.read(ours, 1 << 16):
            shown += part
    os.close(ours)
    assert process.wait(WAIT_SECONDS) == 0, shown
    return shown.decode()
