"""What the size of a table adds to the cost of a step of its Delta mirror."""

from collections.abc import Iterator
from statistics import median

from deltalake import DeltaTable, QueryBuilder

from bench import report
from bench.measure import cpu_seconds, expect_equal
from bench.report import Row
from bench.workspace import Workspace
from tests.support.handmade_tables import keyed_rows, new_table

FEW_FILES, MANY_FILES, ROWS_EACH = 100, 20_000, 10
FILES_AT_ONCE = 1000
ROUNDS, CHECKPOINT_INTERVAL = 3, 10


def cpu_of_steps(space: Workspace, files: int) -> tuple[list[float], list[float]]:
    """Of the steps that write no checkpoint, and of those that do. Each mirrors one upsert."""
    plain: list[float] = []
    with_checkpoint: list[float] = []
    with space.server() as server:
        partitions = [(1, f"truncate[{ROWS_EACH}]")]
        table = new_table(server, 2, {"frazil.mirror": "delta"}, partition_by=partitions).subject
        for first in range(0, files, FILES_AT_ONCE):
            end = min(first + FILES_AT_ONCE, files)
            table.write(keyed_rows(*range(first * ROWS_EACH, end * ROWS_EACH)))
        table.run("mirror")
        steps = ROUNDS * CHECKPOINT_INTERVAL
        for step in range(steps):
            table.write(keyed_rows(step * ROWS_EACH, v="changed"))
            before = cpu_seconds(server.pid)
            version = table.run("mirror")["result"]["version"]
            spent = cpu_seconds(server.pid) - before
            (plain if version % CHECKPOINT_INTERVAL else with_checkpoint).append(spent)
        delta = DeltaTable(table.metadata()["location"])
        counts = "select count(*), count(*) filter (where v = 'changed') from t"
        found = QueryBuilder().register("t", delta).execute(counts).read_all()
        totals = [column[0].as_py() for column in found.columns]
        expect_equal("the rows, and the changed ones", totals, [files * ROWS_EACH, steps])
    return plain, with_checkpoint


def step(space: Workspace) -> Iterator[Row]:
    """the server's CPU for mirroring an upsert as Delta, with 20,000 files and with 100"""
    files = space.scaled(MANY_FILES)
    small, _ = cpu_of_steps(space, FEW_FILES)
    large, checkpoints = cpu_of_steps(space, files)
    subject = f"The server's CPU for mirroring an upsert into {files:,} files"
    yield report.growth(subject, large, f"frazil, into {FEW_FILES}", small, goal=2)
    each_us = (median(checkpoints) - median(large)) / files * 1e6
    yield Row(
        "The same with the checkpoint of every tenth version",
        report.times(checkpoints),
        goal="under 10 µs more a file",
        is_met=each_us < 10,
        ratio=f"{report.number(each_us)} µs more a file",
    )
