"""Measures frazil beside its yardsticks, checks the results, and prints a Markdown table."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import (
    changes,
    clients,
    clustering,
    commits,
    compaction,
    imports,
    kafka,
    keys,
    lineitem,
    loads,
    mirror,
    orders,
    planning,
    refs,
    report,
    scaling,
    startup,
    upkeep,
)
from bench.catalogs import history, race, replicas
from bench.store import open_store
from bench.workspace import Workspace

BENCHMARKS: dict[str, Callable[[Workspace], Iterator[report.Row]]] = {
    "startup": startup.startup,
    "catalogs": race.catalogs,
    "postgres": replicas.postgres,
    "takeover": replicas.takeover,
    "commit-cpu": history.commit_cpu,
    "authentication": loads.authentication,
    "compaction-deletes": lineitem.with_deletes,
    "compaction-small": lineitem.small_files,
    "loads-while-compacting": loads.while_compacting,
    "compaction-memory": compaction.memory,
    "clustering": clustering.clustering,
    "upsert": keys.upsert,
    "upsert-peers": orders.upserts,
    "upsert-append": keys.upsert_against_append,
    "upsert-scaling": keys.upsert_scaling,
    "upsert-memory": keys.upsert_memory,
    "index-size": keys.index_size,
    "lookup": orders.lookup,
    "lookup-foreign": keys.lookup,
    "kafka": kafka.ingest,
    "import": imports.many_files,
    "mirror": mirror.step,
    "refs-loads": refs.loading,
    "planning": planning.planning,
    "scaling-rows": scaling.rows,
    "scaling-files": scaling.files,
    "scaling-tables": scaling.tables,
    "scaling-refs": refs.branching,
    "idle": upkeep.idle,
    "stream": upkeep.stream,
    "writers": commits.writers,
    "contention": commits.contention,
    "changes": changes.changes,
    "changes-memory": changes.memory,
    "python-client": clients.python_client,
    "console": clients.console,
}
ON_REQUEST = {"stream", "scaling-rows", "scaling-files", "scaling-tables", "scaling-refs"}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:24}{run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=f"{__doc__}\nA full run needs about 6 GB in $TMPDIR.",
        epilog=f"benchmarks:\n{listing}\n\nexample: scripts/bench startup lookup --quick",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="what to run (default: all but stream and scaling-*)",
    )
    parser.add_argument("--quick", action="store_true", help="use a hundredth of the data")
    parser.add_argument(
        "--stream-seconds", type=float, default=900, metavar="N", help="default: 900"
    )
    parser.add_argument(
        "--store",
        choices=("disk", "minio"),
        default="disk",
        help="where the benchmarks on TPC-H keep their tables (default: disk)",
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is named {name}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(report.heading(arguments.quick), flush=True)
    seconds = {}
    with (
        tempfile.TemporaryDirectory(prefix="frazil-bench-") as folder,
        open_store(arguments.store, Path(folder, "store")) as store,
    ):
        space = Workspace(Path(folder), store, arguments.quick, arguments.stream_seconds)
        for name in arguments.names or [name for name in BENCHMARKS if name not in ON_REQUEST]:
            start = time.monotonic()
            for row in BENCHMARKS[name](space):
                print(row, flush=True)
            seconds[name] = time.monotonic() - start
    parts = ", ".join(f"{name} {spent:.0f} s" for name, spent in seconds.items())
    print(f"\nTook {sum(seconds.values()):.0f} s: {parts}", file=sys.stderr)


if __name__ == "__main__":
    main()
