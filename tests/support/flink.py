"""Flink SQL in one JVM, with frazil as the catalog `frazil`."""

import json
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from tests.support import jvm
from tests.support.rest import Json
from tests.support.server import Server

PARTS = ["clients", "table-api-java", "table-planner-loader", "table-runtime", "connector-files"]
PARTS += ["table-api-java-bridge"]  # For the datagen connector.
ARTIFACTS = [
    *(f"org.apache.flink:flink-{part}:2.1.1" for part in PARTS),
    f"org.apache.iceberg:iceberg-flink-runtime-2.1:{jvm.ICEBERG_VERSION}",
    "org.apache.hadoop:hadoop-client-api:3.4.2",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
]
OPENED = ["lang", "nio", "util"]  # Packages that Flink serializes by reflection.
ROW_SECONDS = 300  # A stream that misses a row would wait for ever.


class Flink:
    def __init__(self, server: Server, folder: Path) -> None:
        self._log = folder / "flink.log"
        command = jvm.java_command(
            jvm.class_path(*ARTIFACTS),
            *(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED),
            f"-Djava.io.tmpdir={folder}",
            Path(__file__).with_name("FlinkSql.java"),
            server.url,
        )
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
            )

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def run(self, statement: str, mode: str = "batch") -> list[Json]:
        """Returns when the statement's job has ended."""
        return list(self.start(statement, mode, limit=1_000_000))

    def start(self, statement: str, mode: str, limit: int) -> Iterator[Json]:
        """Yields rows as they come. Take them all before the next statement."""
        print(mode, limit, statement, file=self._process.stdin, flush=True)
        return map(json.loads, iter(self._line, "end\n"))

    def _line(self) -> str:
        watchdog = threading.Timer(ROW_SECONDS, self._process.kill)
        watchdog.start()
        line = self._process.stdout.readline()
        watchdog.cancel()
        assert line, f"Flink ended:\n{self._log.read_text()}"
        if line.startswith("error "):
            raise AssertionError(json.loads(line.removeprefix("error ")))
        return line
