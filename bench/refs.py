"""What the size of the catalog adds to branching and merging, and what refs add to a load."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench import report
from bench.loads import table_with_history
from bench.measure import Connection, expect_equal, timed, wrk
from bench.report import Row
from bench.scaling import create_tables
from bench.workspace import Workspace
from tests.support.postgres import running_postgres
from tests.support.refs import REFS, Ref
from tests.support.rest import update
from tests.support.server import Server, table_path

FEW_TABLES, MANY_TABLES = 100, 100_000
FEW_CHANGES, MANY_CHANGES = 10, 100
ROUNDS = 15
NO_SLOWER = 0.97  # Of the rate, which allows for noise.


def encode(**members: object) -> bytes:
    return json.dumps(members).encode()


class Catalog:
    def __init__(self, server: Server, tables: int) -> None:
        self.server, self.namespace = server, server.new_namespace()
        create_tables(server, self.namespace, tables)
        self.forks: list[float] = []
        self.merges: dict[int, list[float]] = {FEW_CHANGES: [], MANY_CHANGES: []}

    def publish(self, changes: int) -> None:
        mark = str(len(self.forks))
        commit = encode(updates=[update("set-properties", updates={"round": mark})])
        paths = [table_path(self.namespace, f"t{number}") for number in range(changes)]
        with Connection(self.server.port) as connection:
            with timed(self.forks):
                connection.fetch("POST", REFS, encode(name="dev"))
            for path in paths:
                connection.fetch("POST", path.replace("/v1/", "/v1/dev/"), commit)
            with timed(self.merges[changes]):
                merge = connection.call("POST", f"{REFS}/dev/merge", encode(into="main"))
            expect_equal("tables merged", len(merge["changes"]), changes)
            properties = connection.call("GET", paths[-1])["metadata"]["properties"]
            expect_equal("what main has", properties["round"], mark)
        Ref(self.server, "dev").delete()


def branching(space: Workspace) -> Iterator[Row]:
    """branching and merging in a catalog of 100,000 tables, against one of 100"""
    count = space.scaled(MANY_TABLES)
    with space.server() as first, space.server() as second:
        small, large = Catalog(first, FEW_TABLES), Catalog(second, count)
        for server in (first, second):
            server.restart()  # So that no marker of the new tables is still waiting.
        for _ in range(ROUNDS):
            for changes in (FEW_CHANGES, MANY_CHANGES):
                small.publish(changes)
                large.publish(changes)
    few, among = large.merges[FEW_CHANGES], f"{FEW_TABLES} tables"
    yield report.growth(f"Branch {count:,} tables", large.forks, among, small.forks, goal=2)
    subject = f"changed tables among {count:,}"
    yield report.growth(
        f"Merge {FEW_CHANGES} {subject}", few, f"Among {FEW_TABLES}", small.merges[FEW_CHANGES], 2
    )
    many, factor = large.merges[MANY_CHANGES], MANY_CHANGES // FEW_CHANGES
    yield report.growth(f"Merge {MANY_CHANGES} {subject}", many, f"{FEW_CHANGES}", few, factor)


def loading(space: Workspace) -> Iterator[Row]:
    """loadTable beside branches, against the binary in $FRAZIL_BASELINE or else this one"""
    yield from load_rows(space, "SQLite", list)
    with running_postgres() as database:
        yield from load_rows(space, "PostgreSQL", lambda: ["--catalog-db", database.new_catalog()])


def load_rows(space: Workspace, database: str, flags: Callable[[], list[str]]) -> Iterator[Row]:
    baseline = os.environ.get("FRAZIL_BASELINE")
    with ExitStack() as stack:
        before, plain, forked = (
            stack.enter_context(space.server(*flags(), binary=binary))
            for binary in (Path(baseline) if baseline else None, None, None)
        )
        paths = [table_with_history(server).path for server in (before, plain, forked)]
        for number in range(10):
            Ref(forked).branch(f"b{number}")
        urls = {
            "before": before.url + paths[0],
            "on main": plain.url + paths[1],
            "on main, with 10 branches": forked.url + paths[2],
            "on one of those": forked.url + paths[2].replace("/v1/", "/v1/b9/"),
        }
        rates: dict[str, list[float]] = {name: [] for name in urls}
        for _ in range(1 if space.is_quick else ROUNDS):
            for name, url in urls.items():
                rates[name].append(wrk(url, 1).rate)
    theirs = rates.pop("before")
    for name, rate in rates.items():
        share, goal = median(rate) / median(theirs), NO_SLOWER if "main" in name else 0.5
        yield Row(
            f"{database}: loadTable {name}",
            report.spread(rate, "a second", 1),
            yardstick=f"{'Baseline' if baseline else 'No refs'}: "
            + report.spread(theirs, "a second", 1),
            ratio=f"{share:.1%} of the rate",
            goal=f"over {goal:.0%}",
            is_met=share > goal,
        )
