"""What services make of a table that never rests, and what they cost when all tables do."""

import json
import os
import random
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import mean, median

from pyiceberg.table import Table

from bench import accounts, report
from bench.measure import Connection, cpu_seconds, expect_equal, proc_size, timed
from bench.report import MB, Row
from bench.workspace import SERVICES_OFF, Workspace, add_files, create_table, route
from tests.support.server import Server, table_path

TABLE_ROWS = 1_000_000
BATCH_ROWS = 1000
BATCHES_A_SECOND = 5
SAMPLES = 60
LEVEL_GROWTH = 1.25  # From the middle third of the stream to the last.
SCAN_GOAL = 1.5
FINISHED_JOB = re.compile(r"job \d+, \w+ \S+: (\{.*\})$", re.MULTILINE)

IDLE_TABLES = 10_000
IDLE_SECONDS = 100  # Long enough to include the first tidying of the database.


def short_retention(seconds: float) -> dict[str, str]:
    """So that archival, expiry and deletion all reach their stride in the first third."""
    unit_ms = int(seconds * 1000 / 60)
    return {
        "frazil.archive.max-snapshots": str(max(int(seconds * BATCHES_A_SECOND / 30), 1)),
        "frazil.archive.min-age-ms": str(unit_ms),
        "history.expire.max-snapshot-age-ms": str(8 * unit_ms),
        "frazil.clean.grace-ms": str(4 * unit_ms),
    }


@dataclass
class Stream:
    space: Workspace
    server: Server
    table: Table
    fresh: Table  # As many rows, written at once. It is scanned in the same moments.
    rows: int
    batches: int = 0
    sent_bytes: int = 0
    gauges: dict[str, list[float]] = field(default_factory=dict)
    scan_seconds: list[float] = field(default_factory=list)
    fresh_seconds: list[float] = field(default_factory=list)

    def upsert(self, connection: Connection) -> None:
        self.batches += 1
        keys = random.Random(self.batches).sample(range(self.rows), self.space.scaled(BATCH_ROWS))
        duckdb = self.space.duckdb
        batch = accounts.keys_query(keys, self.batches)
        texts = duckdb.sql(f"select to_json(t) from ({batch}) t").fetchall()
        body = "".join(f"{text}\n" for (text,) in texts).encode()
        reply = connection.call("POST", route(self.table, "rows"), body)
        expect_equal("rows updated", reply["updated"], len(keys))
        duckdb.execute(f"insert into streamed select {self.batches}, * from ({batch})")
        self.sent_bytes += len(body)

    def sample(self, connection: Connection) -> None:
        assert self.server.process
        status = connection.call("GET", route(self.table, "status"))
        folder = self.table.location().removeprefix("file://")
        readings = {
            "data files": status["data-files"],
            "delete files": status["delete-files"],
            "manifests": status["manifests"],
            "snapshots in the metadata file": status["snapshots"],
            "archived snapshots": status["archived-snapshots"],
            "files on disk": sum(len(files) for _, _, files in os.walk(folder)),
            "resident MB": proc_size(f"{self.server.process.pid}/status", "VmRSS") / MB,
        }
        for name, reading in readings.items():
            self.gauges.setdefault(name, []).append(reading)
        time_scan(self.space, connection, self.table, self.scan_seconds)
        time_scan(self.space, connection, self.fresh, self.fresh_seconds)

    def run(self, seconds: float) -> None:
        """The stream pauses for each sample, but services do not."""
        with Connection(self.server.port) as connection:
            for _ in range(SAMPLES):
                start, first = time.monotonic(), self.batches
                while time.monotonic() < start + seconds / SAMPLES:
                    self.upsert(connection)
                    due = start + (self.batches - first) / BATCHES_A_SECOND
                    time.sleep(max(due - time.monotonic(), 0))
                self.sample(connection)


def time_scan(space: Workspace, connection: Connection, table: Table, seconds: list[float]) -> None:
    location = connection.call("GET", table_path(*table.name()))["metadata-location"]
    with timed(seconds):
        space.checksum(f"from iceberg_scan('{location}')")


def levelling(name: str, readings: list[float]) -> Row:
    print(f"{name}: {' '.join(f'{reading:.0f}' for reading in readings)}", file=sys.stderr)
    third = len(readings) // 3
    middle, last = mean(readings[third:-third]), mean(readings[-third:])
    return Row(
        f"In that stream: {name}",
        f"{report.number(last)} in the last third, and at most {report.number(max(readings))}",
        yardstick=f"{report.number(middle)} in the middle third",
        goal="levels off",
        is_met=last <= middle * LEVEL_GROWTH + 2,  # Small counts swing by whole files.
    )


def scan_against_copy(stream: Stream) -> Row:
    late, fresh = (times[-SAMPLES // 3 :] for times in (stream.scan_seconds, stream.fresh_seconds))
    ratio = median(late) / median(fresh)
    return Row(
        "DuckDB's scan in the last third of that stream",
        report.times(late),
        yardstick=f"A fresh copy: {report.times(fresh)}",
        ratio=f"{report.number(ratio)} times as long",
        goal=f"within {SCAN_GOAL} times",
        is_met=ratio <= SCAN_GOAL,
    )


def stream(space: Workspace) -> Iterator[Row]:
    """counts, memory and scan time under a long stream of upserts"""
    rows, seconds = space.scaled(TABLE_ROWS), space.stream_seconds
    first = accounts.rows_query(f"range({rows})", 0)
    space.duckdb.execute(f"create or replace table streamed as select 0 as batch, * from ({first})")
    expected = (
        "select * exclude (batch) from streamed"
        " qualify row_number() over (partition by id order by batch desc) = 1"
    )
    with space.server() as server:
        table = create_table(server, "streamed", accounts.SCHEMA, short_retention(seconds))
        add_files(table, accounts.account_files(space, rows))
        fresh = create_table(server, "fresh", accounts.SCHEMA, SERVICES_OFF)
        fresh.append(space.arrow(first, accounts.SCHEMA))
        flow = Stream(space, server, table, fresh, rows)
        flow.run(seconds)
        results = [json.loads(result) for result in FINISHED_JOB.findall(server.log)]
        space.check_table(table, space.checksum(expected))
        failures = re.findall(r"job \d+, .* failed: .*", server.log)
        yield Row(
            f"{flow.batches:,} upserts of {space.scaled(BATCH_ROWS):,} rows into {rows:,}, "
            f"over {seconds:.0f} s",
            f"{report.size(flow.sent_bytes)} of NDJSON sent; services rewrote "
            f"{report.size(sum(result.get('added-bytes', 0) for result in results))}",
            goal=f"no job fails{f', but: {failures[0]}' if failures else ''}",
            is_met=not failures,
        )
        for name, readings in flow.gauges.items():
            yield levelling(name, readings)
        yield levelling("DuckDB's scan, in ms", [spent * 1000 for spent in flow.scan_seconds])
        yield scan_against_copy(flow)


def idle(space: Workspace) -> Iterator[Row]:
    """the CPU that 10,000 idle tables cost"""
    count, seconds = space.scaled(IDLE_TABLES), 3 if space.is_quick else IDLE_SECONDS
    with space.server() as server:
        namespace = server.new_namespace()
        with Connection(server.port) as connection:
            for number in range(count):
                path = f"/frazil{table_path(namespace, f't{number}')}/rows?create=true&key=id"
                connection.call("POST", path, b'{"id": 1, "v": "x"}\n')
        spent = -1.0
        while cpu_seconds(server.pid) - spent > 0.05:  # Until the commits' work is done.
            spent = cpu_seconds(server.pid)
            time.sleep(2)
        server.restart()
        spent = cpu_seconds(server.pid)
        time.sleep(seconds)
        share = (cpu_seconds(server.pid) - spent) / seconds
    yield Row(
        f"CPU with {count:,} idle tables, over {seconds} s",
        f"{share:.2%} of a core",
        goal="under 1%",
        is_met=share < 0.01,
    )
