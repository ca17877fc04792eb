"""A Kafka stream against the rows route, on the same rows in batches of the same size.

The broker is librdkafka's mock cluster, which keeps only a few megabytes of each partition.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import accounts, report
from bench.measure import Connection, expect_equal, timed, watch_memory
from bench.report import Row
from bench.workspace import SERVICES_OFF, Workspace, create_table, route
from tests.support.streams import Kafka, Stream
from tests.support.tables import Subject

ROWS = 2_000_000
PARTITIONS = 100
BODY_PARTS = 4  # Partitions' worth of rows in a request, which is about a stream's batch.
RUNS = 3
GOAL = 0.7


def write_parts(space: Workspace, folder: Path) -> None:
    size = space.scaled(ROWS) // PARTITIONS
    for part in range(PARTITIONS):
        rows = accounts.rows_query(f"range({part * size}, {(part + 1) * size})", 0)
        space.duckdb.execute(f"copy ({rows}) to '{folder / f'{part:03}.json'}'")


def ingest(space: Workspace) -> Iterator[Row]:
    """Kafka ingest against the rows route, and its memory"""
    count = space.scaled(ROWS)
    parts = space.files("kafka", lambda folder: write_parts(space, folder))
    expected = space.checksum(accounts.rows_query(f"range({count})", 0))
    starts = range(0, PARTITIONS, BODY_PARTS)
    bodies = [b"".join(map(Path.read_bytes, parts[at : at + BODY_PARTS])) for at in starts]
    posted: list[float] = []
    streamed: list[float] = []
    with Kafka() as kafka:
        topic = kafka.new_topic(PARTITIONS)
        for partition, part in enumerate(parts):
            kafka.load(topic, partition, part)
        for _ in range(RUNS):
            with space.server() as server, Connection(server.port) as connection:
                table = create_table(server, "posted", accounts.SCHEMA, SERVICES_OFF)
                with timed(posted):
                    for body in bodies:
                        connection.call("POST", route(table, "rows"), body)
                space.check_table(table, expected)
            with space.server() as server:
                table = create_table(server, "streamed", accounts.SCHEMA, SERVICES_OFF)
                subject = Subject(server, *table.name())
                with watch_memory(server) as peak, timed(streamed):
                    # A short wait, or the last batch's would count.
                    stream = Stream(subject, kafka=kafka.settings, topic=topic, batch_ms=200)
                    while (status := stream.status())["records"] < count:
                        expect_equal("the reason to stop", status.get("reason"), None)
                        time.sleep(0.05)
                space.check_table(table, expected)
    share = median(posted) / median(streamed)
    yield Row(
        f"Upsert {count:,} JSON records from Kafka",
        report.times(streamed),
        yardstick=f"the rows route: {report.times(posted)}",
        ratio=f"{share:.0%} of its rate",
        goal=f"{GOAL:.0%}",
        is_met=share >= GOAL,
    )
    yield report.heap("Memory during that stream", peak, streamed[-1])
