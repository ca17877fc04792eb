"""A filtered scan of a table whose 100,000 data files exist only in its manifests.

The filter is on columns that the table is not partitioned by, so both sides read every manifest.
frazil's time is that of PyIceberg's `plan_files` with server-side planning on, and so includes
the requests and the client's parsing of the replies.
"""

import time
from collections.abc import Iterator
from typing import Any

from pyiceberg.table import Table

from bench import report
from bench.measure import expect_equal, timed, watch_memory
from bench.report import Row
from bench.workspace import Workspace
from tests.support.handmade_tables import Engine, new_table
from tests.support.rest import Json, field, ok, struct
from tests.support.server import Server

FILES = 100_000
MANIFESTS = 100
FILE_ROWS = 1_000_000
RUNS = 5
PYICEBERG_RUNS = 1  # It takes most of the time.
SCHEMA = struct(
    field(1, "day", "int"),
    field(2, "customer", "long"),
    *(field(i, f"n{i}", "long") for i in range(3, 8)),
    *(field(i, f"s{i}", "string") for i in range(8, 11)),
)
FILTER = "customer >= 5000 and customer < 6000 and s8 is not null"  # A file in a thousand.


def by_column(values: list[Any]) -> list[Json]:
    return [{"key": i, "value": value} for i, value in enumerate(values, 1)]


def describe(location: str, day: int, number: int) -> Json:
    noise = [hash((number, i)) % 10**9 for i in range(10)]
    customer = number % 1000 * 1000

    def bounds(more: int) -> list[Json]:
        longs = [(n + more).to_bytes(8, "little") for n in [customer, *noise[:5]]]
        texts = [b"text-%011d" % (n + more) for n in noise[5:8]]
        return by_column([day.to_bytes(4, "little"), *longs, *texts])

    return {
        "content": 0,
        "file_path": f"{location}/data/day={day}/{number:06}-{noise[8]:x}{noise[9]:x}.parquet",
        "file_format": "PARQUET",
        "spec_id": 0,
        "partition": {"p1000": day},
        "record_count": FILE_ROWS,
        "file_size_in_bytes": sum(noise) // 100,
        "column_sizes": by_column([n // 100 for n in noise]),
        "value_counts": by_column([FILE_ROWS] * 10),
        "null_value_counts": by_column([0] * 10),
        "lower_bounds": bounds(0),
        "upper_bounds": bounds(999),
        "split_offsets": [4],
    }


def make_table(server: Server, files: int) -> Engine:
    engine = new_table(server, schema=SCHEMA, partition_by=[(1, "identity")])
    engine.manifest_codec = "deflate"
    each = files // MANIFESTS
    for day in range(MANIFESTS):
        numbers = range(day * each, (day + 1) * each)
        engine.stage(*(describe(engine.metadata["location"], day, n) for n in numbers))
    ok(engine.send())
    return engine


def planned(table: Table, seconds: list[float]) -> list[str]:
    with timed(seconds):
        tasks = list(table.scan(FILTER).plan_files())
    return sorted(task.file.file_path for task in tasks)


def planning(space: Workspace) -> Iterator[Row]:
    """a filtered scan of 100,000 files, against PyIceberg's planning"""
    files = space.scaled(FILES)
    theirs: list[float] = []
    cold: list[float] = []
    warm: list[float] = []
    with space.server() as server:
        subject = make_table(server, files).subject
        for _ in range(PYICEBERG_RUNS):
            expected = planned(subject.load(), theirs)
        expect_equal("the number of files planned", len(expected), files // 1000)
        catalog = server.catalog(**{"scan-planning-mode": "server"})
        for _ in range(RUNS):
            server.restart()
            table = catalog.load_table(subject.identifier)
            expect_equal("the cold plan", planned(table, cold), expected)
            expect_equal("the warm plan", planned(table, warm), expected)
        start = time.perf_counter()
        with watch_memory(server) as peak:
            everything = len(list(table.scan().plan_files()))
        seconds = time.perf_counter() - start
        expect_equal("the number of files with no filter", everything, files)
    what = f"Plan a filtered scan of {files:,} files"
    yield report.race(f"{what}, just after a restart", cold, "PyIceberg", theirs, goal=20)
    yield report.race(f"{what} again", warm, "PyIceberg", theirs, goal=20)
    yield report.heap(f"Peak memory while PyIceberg pages through all {files:,}", peak, seconds)
