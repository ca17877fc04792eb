"""Clustering of the table of orders, in far less memory than it takes."""

import math
from collections.abc import Iterator

from pyiceberg.table import Table

from bench import compaction, report
from bench.measure import Connection, expect_equal, timed, watch_memory
from bench.report import Row
from bench.workspace import Checksum, Workspace, data_files, read_parquet, route, total_size

BUDGET_MB = 64  # The least that the scheduler gives a job of its own accord.
BUDGET = BUDGET_MB * 2**20
TIMES_THE_BUDGET = 10  # As compressed Parquet; the rows take more in memory.
OUTPUT_FILES = 64
# Each keeps a hundredth of the rows.
FILTERS = {
    "customer_id": "customer_id >= 400000 and customer_id < 410000",
    "price": "price >= 700.00 and price < 710.00",
}


def files_opened(table: Table) -> dict[str, int]:
    table.refresh()
    return {name: len(list(table.scan(where).plan_files())) for name, where in FILTERS.items()}


def clustering(space: Workspace) -> Iterator[Row]:
    """peak memory to z-order ten times the budget, and what filters gain"""
    distinct = compaction.order_files(space)
    repeats = math.ceil(space.scaled(TIMES_THE_BUDGET * BUDGET) / total_size(distinct))
    files = distinct * repeats
    once = space.checksum(read_parquet(distinct))
    seconds: list[float] = []
    with space.server("--job-memory", f"{BUDGET_MB}MB") as server:
        table = compaction.order_table(server, files)
        with table.transaction() as change:
            change.set_properties(
                {
                    "frazil.cluster.by": f"zorder({', '.join(FILTERS)})",
                    "write.target-file-size-bytes": total_size(distinct) // OUTPUT_FILES,
                }
            )
        before = files_opened(table)
        server.restart()
        with Connection(server.port) as connection, watch_memory(server) as peak, timed(seconds):
            job = connection.call("POST", route(table, "services/cluster?wait=true"))
        expect_equal(f"files rewritten by {job}", job["result"]["rewritten-data-files"], len(files))
        space.check_table(table, Checksum(once.rows * repeats, once.hash_sum * repeats))
        after, outputs = files_opened(table), len(data_files(table))

    yield Row(
        f"Peak memory to z-order {report.size(total_size(files))} of Parquet",
        f"RssAnon {report.size(peak.anonymous)}, in {report.number(seconds[0])} s",
        yardstick=f"`--job-memory`: {report.size(BUDGET)}",
        ratio=f"{report.number(peak.anonymous / BUDGET)} of it",
        goal="within the budget",
        is_met=peak.anonymous <= BUDGET,
    )
    for name in FILTERS:
        gain = (before[name] / len(files)) / (after[name] / outputs)
        yield Row(
            f"Files that a filter for 1% of `{name}` opens",
            f"{after[name]} of {outputs}",
            yardstick=f"Before: {before[name]:,} of {len(files):,}",
            ratio=f"{report.number(1 / gain)} of the share",
            goal="a smaller share",
            is_met=gain > 1,
        )
