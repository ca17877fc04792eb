"""How soon a server is ready, and how small it is while it has nothing to do."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from statistics import median

from bench import report
from bench.measure import BenchmarkError, Connection, proc_size
from bench.report import MB, Row
from bench.workspace import Workspace
from tests.support.server import BINARY, LISTENING, clean_environment

RUNS = 11
IDLE_SECONDS = 0.3


def start_once(data_dir: str) -> tuple[float, int]:
    """Seconds until ready, and resident bytes after. Reads the log by pipe, as polling adds lag."""
    command = [str(BINARY), "serve", "--listen", "127.0.0.1:0", "--data-dir", data_dir]
    environment = clean_environment()
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            assert process.stdout
            listening = next(filter(None, map(LISTENING.search, process.stdout)), None)
            if not listening:
                raise BenchmarkError(f"the server ended with {process.wait()} before it listened")
            with Connection(int(listening[1])) as connection:
                connection.call("GET", "/readyz")
            seconds = time.perf_counter() - start
            time.sleep(IDLE_SECONDS)
            return seconds, proc_size(f"{process.pid}/status", "VmRSS")
        finally:
            process.terminate()


def startup(space: Workspace) -> Iterator[Row]:
    """time until ready, and idle memory"""
    runs = [start_once(tempfile.mkdtemp(dir=space.folder)) for _ in range(RUNS)]
    seconds, resident = zip(*runs, strict=True)
    yield Row(
        "From exec to a 200 from `/readyz`, with an empty data directory",
        report.times(seconds),
        goal="under 100 ms",
        is_met=median(seconds) < 0.1,
    )
    yield Row(
        "Resident memory when idle",
        report.spread(resident, "MB", MB),
        goal="under 20 MB",
        is_met=median(resident) < 20 * MB,
    )
