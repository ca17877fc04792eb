"""What the Python package adds to an upsert, and how the console bears a large catalog."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

import frazil
from bench import accounts, report
from bench.measure import Connection, expect_equal, timed
from bench.orders import PARQUET
from bench.report import Row
from bench.workspace import SERVICES_OFF, Workspace, route
from frazil.frames import to_parquet
from tests.support.browser import chromium, table_url
from tests.support.rest import SCHEMA, RawTable
from tests.support.server import Server, namespace_path

RUNS = 15
NAMESPACES = 100
PAGE_GOAL_SECONDS, KEY_GOAL_SECONDS = 1, 0.1
IS_SHOWN = "() => ['.tree a[aria-current]', 'circle'].every(part => document.querySelector(part))"
# Until the result is laid out. A first letter matches every table.
TYPE_AND_TIME = """text => {
    const search = document.querySelector("[type=search]"), start = performance.now();
    search.value = text;
    search.dispatchEvent(new Event("input"));
    document.body.getBoundingClientRect();
    return (performance.now() - start) / 1000;
}"""


def python_client(space: Workspace) -> Iterator[Row]:
    """an upsert of 100,000 rows through the Python package, against a prepared request"""
    rows, size = space.scaled(2_000_000), space.scaled(100_000)
    ours: list[float] = []
    bare: list[float] = []
    with space.server() as server, Connection(server.port) as connection:
        tables = [accounts.frazil_table(space, server, rows) for _ in range(2)]
        for table in tables:  # Or a service would fall on one side's turn.
            table.refresh().transaction().set_properties(SERVICES_OFF).commit_transaction()
        client = frazil.Client(server.catalog()).table(tables[0].name())
        for batch in accounts.update_batches(space, rows, size, RUNS + 1):
            body = bytes(to_parquet(batch.arrow))
            with timed(ours):
                updated = client.upsert(batch.arrow).updated
            with timed(bare):
                reply = connection.call("POST", route(tables[1], "rows"), body, PARQUET)
            expect_equal("rows updated", (updated, reply["updated"]), (size, size))
    subject = f"Upsert an Arrow table of {size:,} rows with the Python package"
    yield report.growth(subject, ours[1:], "Its body, made beforehand", bare[1:], goal=1.2)


def fill_catalog(server: Server, tables: int, snapshots: int) -> tuple[str, str]:
    def fill(number: int) -> None:
        with Connection(server.port) as connection:
            name = f"space_{number}"
            connection.fetch("POST", "/v1/namespaces", json.dumps({"namespace": [name]}).encode())
            for table in range(tables // NAMESPACES):
                body = json.dumps({"name": f"table_{table}", "schema": SCHEMA}).encode()
                connection.fetch("POST", f"{namespace_path(name)}/tables", body)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fill, range(NAMESPACES)))
    table = RawTable(server.http, "space_0", "long").create(properties=SERVICES_OFF)
    for _ in range(snapshots):
        table.append()
    return "space_0", "long"


def time_console(space: Workspace, browser: Any, tables: int, snapshots: int) -> list[list[float]]:
    opening: list[float] = []
    typing: list[float] = []
    with space.server() as server:
        url = table_url(server, fill_catalog(server, tables, snapshots), "snapshots")
        for _ in range(5):
            with browser.new_page() as page:
                with timed(opening):
                    page.goto(url)
                    page.wait_for_function(IS_SHOWN)
                typing += [page.evaluate(TYPE_AND_TIME, "table_"[:end]) for end in (1, 3, 6)]
                expect_equal("the tally", page.inner_text(".tally"), f"{tables:,} found")
    return [opening, typing]


def console(space: Workspace) -> Iterator[Row]:
    """the console in Chromium, with 10,000 tables and 1,000 snapshots"""
    tables, snapshots = space.scaled(10_000), space.scaled(1000)
    with chromium() as browser:
        small, large = (
            time_console(space, browser, 100, 10),
            time_console(space, browser, tables, snapshots),
        )
    works = [
        (f"Open the console at a graph of {snapshots:,} snapshots", PAGE_GOAL_SECONDS),
        ("A key typed into the console's search", KEY_GOAL_SECONDS),
    ]
    for (work, goal), ours, theirs in zip(works, large, small, strict=True):
        yield Row(
            f"{work}, with {tables:,} tables",
            report.times(ours),
            yardstick=f"100 tables, 10 snapshots: {report.times(theirs)}",
            ratio=f"{report.number(median(ours) / median(theirs))} times the time",
            goal=f"under {goal * 1000:,.0f} ms",
            is_met=median(ours) < goal,
        )
