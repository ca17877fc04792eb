"""Ten times the rows, files or tables. Time and memory should grow no faster than the work."""

import json
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench import accounts, planning, report
from bench.measure import Connection, expect_equal, proc_size, timed, watch_memory
from bench.report import Row
from bench.workspace import SERVICES_OFF, Workspace, add_files, create_table, route
from tests.support.rest import SCHEMA, update
from tests.support.server import Server, namespace_path, table_path

SAME_WORK = 1.5  # Times the time, for work that does not grow.
RUNS = 9
FILE_ROWS = 1_000_000


@dataclass
class Costs:
    """By what was done. Work in `whole` grows with the size, and that in `each` does not."""

    whole: dict[str, list[float]] = field(default_factory=dict)
    each: dict[str, list[float]] = field(default_factory=dict)
    heap: int = 0


def compare(noun: str, size: int, measure: Callable[[int], Costs]) -> Iterator[Row]:
    small, large = measure(size // 10), measure(size)
    smaller = f"{size // 10:,} {noun}"
    for ours, theirs, factor in (
        (large.whole, small.whole, 10),
        (large.each, small.each, SAME_WORK),
    ):
        for work, seconds in ours.items():
            subject = f"{size:,} {noun}: {work}"
            yield report.growth(subject, seconds, smaller, theirs[work], factor)
    growth = large.heap / small.heap
    yield Row(
        f"{size:,} {noun}: peak RssAnon",
        report.size(large.heap),
        yardstick=f"{smaller}: {report.size(small.heap)}",
        ratio=f"{report.number(growth)} times the memory",
        goal="at most 10 times the memory",
        is_met=growth <= 10,
    )


def rows(space: Workspace) -> Iterator[Row]:
    """indexing, upserts and lookups on 100,000,000 rows, against 10,000,000"""
    step = space.scaled(FILE_ROWS)

    def write(folder: Path) -> None:
        for number in range(100):
            keys = f"range({number * step}, {(number + 1) * step})"
            space.duckdb.execute(
                f"copy ({accounts.rows_query(keys, 0)}) to '{folder}/{number:03}.parquet'"
            )

    def measure(count: int) -> Costs:
        costs, schema = Costs(), accounts.SCHEMA.model_copy(update={"identifier_field_ids": []})
        with space.server() as server:
            optional = [f.model_copy(update={"required": False}) for f in schema.fields]
            table = create_table(server, "large", type(schema)(*optional), SERVICES_OFF)
            add_files(table, space.files("scaling", write)[: count // step])
            with table.update_schema(allow_incompatible_changes=True) as change:
                change.update_column("id", required=True).set_identifier_fields("id")
            batches = accounts.update_batches(space, count, space.scaled(10_000), RUNS)
            # Connected only now: the server ends a connection that stays silent for that long.
            with watch_memory(server) as peak, Connection(server.port) as connection:
                with timed(costs.whole.setdefault("build the index", [])):
                    job = connection.call("POST", route(table, "services/index?wait=true"))
                expect_equal(f"the state of {job}", job["state"], "completed")
                for batch in batches:
                    with timed(costs.each.setdefault("upsert 10,000 random keys", [])):
                        reply = connection.call("POST", route(table, "rows"), batch.ndjson)
                    expect_equal("rows updated", reply["updated"], len(batch.arrow))
                for key in random.Random(1).sample(range(count), 101):
                    with timed(costs.each.setdefault("look up a key", [])):
                        row = connection.call("GET", route(table, f"rows/{key}"))
                    expect_equal("the key found", row["id"], key)
                status = connection.call("GET", route(table, "status"))
            expect_equal("live rows", status["rows"], count)
        costs.heap = peak.anonymous
        return costs

    yield from compare("rows", 100 * step, measure)


def files(space: Workspace) -> Iterator[Row]:
    """planning and appending with 1,000,000 files in the metadata, against 100,000"""

    def measure(count: int) -> Costs:
        costs = Costs()
        with space.server() as server:
            subject = planning.make_table(server, count).subject
            table = server.catalog(**{"scan-planning-mode": "server"}).load_table(
                subject.identifier
            )
            for _ in range(3):
                server.restart()
                with watch_memory(server) as peak:
                    seconds = costs.whole.setdefault("plan a filtered scan after a restart", [])
                    expect_equal(
                        "files planned", len(planning.planned(table, seconds)), count // 1000
                    )
                costs.heap = max(costs.heap, peak.anonymous)
            with watch_memory(server) as peak:
                for day in range(RUNS):
                    with timed(costs.each.setdefault("append a row", [])):
                        subject.write([{"day": day}])
            costs.heap = max(costs.heap, peak.anonymous)
            expect_equal("data files", subject.status()["data-files"], count + RUNS)
        return costs

    yield from compare("files", space.scaled(1_000_000), measure)


def create_tables(server: Server, namespace: str, count: int) -> None:
    def create(first: int) -> None:
        with Connection(server.port) as connection:
            for number in range(first, count, 8):
                body = json.dumps({"name": f"t{number}", "schema": SCHEMA}).encode()
                connection.fetch("POST", f"{namespace_path(namespace)}/tables", body)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, range(8)))


def tables(space: Workspace) -> Iterator[Row]:
    """creating, listing, loading and starting with 100,000 tables, against 10,000"""
    commit = json.dumps({"updates": [update("set-properties", updates={"k": "v"})]}).encode()

    def measure(count: int) -> Costs:
        costs = Costs()
        with space.server() as server:
            namespace = server.new_namespace()
            listing = f"{namespace_path(namespace)}/tables"
            seconds = costs.whole.setdefault("create them", [])
            with watch_memory(server) as peak, timed(seconds):
                create_tables(server, namespace, count)
            for _ in range(RUNS):
                server.stop()
                with timed(costs.each.setdefault("start the server", [])):
                    server.start()
            with Connection(server.port) as connection:
                for _ in range(RUNS):
                    with timed(costs.whole.setdefault("list them", [])):
                        text = connection.fetch("GET", listing)
                expect_equal("tables listed", len(json.loads(text)["identifiers"]), count)
                for number in random.Random(0).sample(range(count), 99):
                    path = table_path(namespace, f"t{number}")
                    with timed(costs.each.setdefault("load one for the first time", [])):
                        connection.fetch("GET", path)
                    with timed(costs.each.setdefault("commit to one", [])):
                        connection.fetch("POST", path, commit)
            costs.heap = max(peak.anonymous, proc_size(f"{server.pid}/status", "RssAnon"))
        return costs

    yield from compare("tables", space.scaled(100_000), measure)
