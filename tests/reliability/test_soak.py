"""A long mixed load leaves memory, descriptors and threads where they were."""

import os
import re
from pathlib import Path

import pytest

from tests.reliability.load import Load
from tests.support.server import with_asan_option

SECONDS = int(os.environ.get("FRAZIL_SOAK_SECONDS", 30 * 60))
# How far each may rise from the second quarter of the run to the last. Memory is in kilobytes.
SLACK = {"RssAnon": 6 << 10, "Threads": 4, "descriptors": 12, "mappings": 60}


def measure(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    figures = {n: int(re.search(rf"{n}:\s+(\d+)", status)[1]) for n in ("RssAnon", "Threads")}
    mappings = Path(f"/proc/{server.pid}/maps").read_text().count("\n")
    return figures | {"descriptors": server.descriptors(), "mappings": mappings}


@pytest.mark.parametrize(
    ("seconds", "count", "judged"),
    [
        (4, 8, ["descriptors"]),  # The others are still warming up.
        pytest.param(SECONDS, 60, list(SLACK), marks=pytest.mark.full),
    ],
    ids=["quick", "long"],
)
def test_a_soak(start_server, seed, seconds, count, judged):
    # Both must be full by the second quarter, or filling them would look like a leak.
    server = start_server("--memory-cache-mb=1", env=with_asan_option("quarantine_size_mb=1"))
    load, samples = Load(server.url, seed), []
    for _ in range(count):
        with load.running([server.url]):
            load.halted.wait(seconds / count)
            load.advance()
        load.check(server.url)
        samples.append(measure(server) | {"writes": load.count()})
        print(samples[-1])
    print(load.summary())
    load.check_jobs(server.url)
    load.check_files(server)
    quarter = count // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    assert late[-1]["writes"] > late[0]["writes"]
    for name in judged:
        # The least, since a job may be at work in any one sample.
        rise = min(sample[name] for sample in late) - min(sample[name] for sample in early)
        assert rise <= SLACK[name], f"{name} rose by {rise}"
