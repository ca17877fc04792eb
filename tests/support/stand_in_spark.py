"""A program in the place of spark-sql. It waits to be told how to end, while a test plays Spark."""

import shlex
from pathlib import Path

from tests.support.tables import eventually

SCRIPT = """#!/bin/sh
cd {folder}
env >variables
echo $$ >pid
printf '%s\\0' "$@" >draft && mv draft call
until [ -e answer ]; do sleep 0.02; done
mv answer taken && . ./taken
"""


class StandInSpark:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        program = folder / "spark-sql"
        program.write_text(SCRIPT.format(folder=shlex.quote(str(folder))))
        program.chmod(0o755)
        self.flags = ("--spark-sql", str(program))

    @property
    def pid(self) -> int:
        return int((self.folder / "pid").read_text())

    def was_called(self) -> bool:
        return (self.folder / "call").exists()

    def await_call(self) -> list[str]:
        """Its arguments."""
        eventually(self.was_called)
        arguments = (self.folder / "call").read_text().split("\0")[:-1]
        (self.folder / "call").unlink()
        return arguments

    def end(self, code: int = 0, output: str = "") -> None:
        (self.folder / "reply").write_text(f"echo {shlex.quote(output)} >&2; exit {code}")
        (self.folder / "reply").rename(self.folder / "answer")
