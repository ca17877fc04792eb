"""Clocks, memory gauges, and the connection that timed requests go over."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, BinaryIO

from tests.support.server import Server

SAMPLE_SECONDS = 0.005
REPLY_SECONDS = 900


class BenchmarkError(Exception):
    """A result was wrong, so its figures mean nothing."""


def expect_equal(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise BenchmarkError(f"{what}: found {found}, expected {expected}")


@contextmanager
def timed(seconds: list[float]) -> Iterator[None]:
    """Appends the time that the block took."""
    start = time.perf_counter()
    yield
    seconds.append(time.perf_counter() - start)


def proc_size(file: str, field: str) -> int:
    """A field of a file under /proc, in bytes."""
    found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc", file).read_text(), re.MULTILINE)
    if not found:
        raise BenchmarkError(f"/proc/{file} has no {field}")
    return int(found[1]) * 1024


def cpu_seconds(pid: int) -> float:
    """Of all the threads that a process has had."""
    return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid() would give.


@dataclass(frozen=True)
class Load:
    rate: float  # Requests a second.
    p99_seconds: float


def wrk(url: str, seconds: int, connections: int = 8, token: str | None = None) -> Load:
    command = ["wrk", "--latency", "--timeout=60s", "-t1", f"-c{connections}", f"-d{seconds}s", url]
    command += ["-H", f"Authorization: Bearer {token}"] if token else []
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec:\s+([\d.]+)", output)
    p99 = re.search(r"99%\s+([\d.]+)(us|ms|s)", output)
    if not rate or not p99 or "Non-2xx" in output or "Socket errors" in output:
        raise BenchmarkError(f"not every request succeeded:\n{output}")
    return Load(float(rate[1]), float(p99[1]) * {"us": 1e-6, "ms": 1e-3, "s": 1}[p99[2]])


@dataclass
class PeakMemory:
    anonymous: int = 0  # Heap and stacks. Sampled, since the kernel keeps no peak of it.
    resident: int = 0  # With mapped files, over the life of the process.


@contextmanager
def watch_memory(server: Server) -> Iterator[PeakMemory]:
    """The peaks are complete when the block ends."""
    assert server.process
    status = f"{server.process.pid}/status"
    peak, done = PeakMemory(proc_size(status, "RssAnon")), threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            peak.anonymous = max(peak.anonymous, proc_size(status, "RssAnon"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()
    peak.resident = proc_size(status, "VmHWM")


class Connection(HTTPConnection):
    """Opened at once and kept alive, so that no request pays for a handshake."""

    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=REPLY_SECONDS, blocksize=1 << 20)
        self.connect()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(
        self,
        method: str,
        path: str,
        body: bytes | BinaryIO | None = None,
        headers: dict[str, str] | None = None,
    ) -> Any:
        """Returns the JSON of a 200, and raises for any other reply."""
        return json.loads(self.fetch(method, path, body, headers))

    def fetch(
        self,
        method: str,
        path: str,
        body: bytes | BinaryIO | None = None,
        headers: dict[str, str] | None = None,
    ) -> bytes:
        self.request(method, path, body, headers or {})
        reply = self.getresponse()
        text = reply.read()
        if reply.status != 200:
            raise BenchmarkError(f"{method} {path}: {reply.status} {text.decode()}")
        return text
