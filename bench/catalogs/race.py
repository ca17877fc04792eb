"""Loads and commits on each catalog in turn.

The reference server listens on every address, so all of this runs as a program of its own, in a
network namespace that has only loopback. It prints its rows as JSON.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from bench import report
from bench.catalogs import servers
from bench.catalogs.servers import Running, Site, Start
from bench.catalogs.tables import new_tables, send_all
from bench.measure import BenchmarkError, proc_size, wrk
from bench.report import MB, Row
from bench.workspace import Workspace
from tests.support.minio import running_s3

HISTORIES = [10, 1000]
COMMITS_EACH = {1: 200, 64: 10}  # By the number of tables.
ROUNDS = 3
WARM_SECONDS = 15  # For a JVM, of loads and again of commits.


@dataclass
class Figures:
    name: str
    starts: list[float]
    loads: dict[int, list[float]] = field(default_factory=dict)  # By snapshots.
    bodies: dict[int, bytes] = field(default_factory=dict)
    commits: dict[int, list[float]] = field(default_factory=dict)  # By tables.
    resident: int = 0

    def snapshots_shown(self, history: int) -> int:
        return len(json.loads(self.bodies[history])["metadata"]["snapshots"])


def commit_rate(site: Site, server: Running, count: int) -> float:
    tables = new_tables(site, server, count)
    chains = [[table.next_commit() for _ in range(COMMITS_EACH[count])] for table in tables]
    seconds = send_all(server, chains)
    for table in tables:
        table.load()
    return count * COMMITS_EACH[count] / seconds


def load_rates(server: Running, path: str, warm_seconds: int) -> list[float]:
    url = f"http://127.0.0.1:{server.port}{path}"
    wrk(url, warm_seconds)
    return [wrk(url, 2).rate for _ in range(ROUNDS)]


def measure(site: Site, start: Start, is_quick: bool, is_jvm: bool = True) -> Figures:
    warm_seconds = WARM_SECONDS if is_jvm and not is_quick else 1
    starts = []
    for _ in range(ROUNDS - 1):
        with start(site) as server:
            starts.append(server.start_seconds)
    with start(site) as server:
        figures = Figures(server.name, [*starts, server.start_seconds])
        for history in HISTORIES:
            (table,) = new_tables(site, server, 1, history)
            figures.bodies[history] = table.load()
            warmth = warm_seconds if history == HISTORIES[0] else warm_seconds // 3 + 1
            figures.loads[history] = load_rates(server, table.path, warmth)
        warm_by = time.monotonic() + warm_seconds
        while time.monotonic() < warm_by:
            commit_rate(site, server, max(COMMITS_EACH))
        for count in COMMITS_EACH:
            figures.commits[count] = [commit_rate(site, server, count) for _ in range(ROUNDS)]
        figures.resident = proc_size(f"{server.pid}/status", "VmHWM")
    return figures


def rates_row(
    subject: str, ours: Sequence[float], rivals: dict[str, list[float]], goal: float
) -> Row:
    ratio = median(ours) / max(map(median, rivals.values()))
    return Row(
        subject,
        report.spread(ours, "a second", 1),
        yardstick="; ".join(
            f"{name}: {report.spread(r, 'a second', 1)}" for name, r in rivals.items()
        ),
        ratio=f"{report.number(ratio)} times as many",
        goal=f"{goal} times as many",
        is_met=ratio >= goal,
    )


def share_row(
    subject: str,
    everyone: Sequence[Figures],
    samples: Callable[[Figures], Sequence[float]],
    show: Callable[[Sequence[float]], str],
    goal: int,
) -> Row:
    ours, *rivals = everyone
    ratio = min(median(samples(rival)) for rival in rivals) / median(samples(ours))
    return Row(
        subject,
        show(samples(ours)),
        yardstick="; ".join(f"{rival.name}: {show(samples(rival))}" for rival in rivals),
        ratio=f"1/{report.number(ratio)}",
        goal=f"1/{goal}",
        is_met=ratio >= goal,
    )


def measure_jvms(site: Site, is_quick: bool) -> list[Figures]:
    starts: list[Start] = [servers.reference, servers.nessie] if site.s3 else [servers.reference]
    return [measure(site, start, is_quick) for start in starts]


def commits_subject(count: int) -> str:
    tables = f"each of {count} tables" if count > 1 else "one table"
    return f"Commits: {COMMITS_EACH[count]} to {tables}"


def race(site: Site, is_quick: bool) -> Iterator[Row]:
    ours = measure(site, servers.frazil, is_quick, is_jvm=False)
    rivals = measure_jvms(site, is_quick)
    everyone = [ours, *rivals]
    where = "on MinIO" if site.s3 else "on disk"
    for history in HISTORIES:
        size = report.number(len(ours.bodies[history]) / 1000)
        subject = f"loadTable with {history:,} snapshots, {size} kB, {where}"
        if ours.snapshots_shown(history) != history:
            raise BenchmarkError(f"frazil shows {ours.snapshots_shown(history)} of {history}")
        whole = {r.name: r.loads[history] for r in rivals if r.snapshots_shown(history) == history}
        yield rates_row(subject, ours.loads[history], whole, goal=10)
        for rival in rivals:
            if rival.name not in whole:
                name = f"{rival.name}, which returns {rival.snapshots_shown(history)} of them"
                yield rates_row(subject, ours.loads[history], {name: rival.loads[history]}, goal=10)
        if not site.s3:
            with servers.nginx(site, ours.bodies[history]) as server:
                static = {"nginx, the same bytes": load_rates(server, "/table", 1)}
            yield rates_row(subject, ours.loads[history], static, goal=0.7)
    for count in COMMITS_EACH:
        subject = commits_subject(count)
        theirs = {rival.name: rival.commits[count] for rival in rivals}
        yield rates_row(f"{subject}, {where}", ours.commits[count], theirs, goal=5)
    yield share_row(
        f"Peak resident memory under that load, {where}",
        everyone,
        lambda figures: [figures.resident],
        lambda sizes: f"{report.number(sizes[0] / MB)} MB",
        goal=20,
    )
    yield share_row(
        f"From exec to the first answer, {where}", everyone, lambda f: f.starts, report.times, 50
    )


def apart(space: Workspace, *flags: str) -> Iterator[str]:
    """The lines that this program prints in its own namespace."""
    servers.reference_classes()  # Fetched while there is a network.
    servers.nessie_jar()
    command = ["unshare", "--net", "--map-root-user", sys.executable, "-m", __name__]
    command += [str(space.folder), *flags, *(["--quick"] if space.is_quick else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        yield from process.stdout
    if process.returncode:
        raise BenchmarkError(f"the catalogs' run ended with {process.returncode}")


def catalogs(space: Workspace) -> Iterator[Row]:
    """loads, commits, memory and start against other catalogs and nginx, on disk and MinIO"""
    return (Row(**json.loads(line)) for line in apart(space))


def measure_rivals(space: Workspace) -> list[Figures]:
    """The loads and commits of the JVM catalogs, on MinIO."""
    return [
        Figures(name, [], dict(loads), commits=dict(commits))
        for name, loads, commits in map(json.loads, apart(space, "--rivals"))
    ]


def main() -> None:
    folder, is_quick = Path(sys.argv[1]), "--quick" in sys.argv
    os.environ["PATH"] += ":/usr/sbin"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    if "--rivals" not in sys.argv:
        for row in race(Site(folder, None), is_quick):
            print(json.dumps(asdict(row)), flush=True)
    with running_s3(Site(folder, None).new_folder()) as s3:
        if "--rivals" in sys.argv:
            for rival in measure_jvms(Site(folder, s3), is_quick):
                print(json.dumps([rival.name, [*rival.loads.items()], [*rival.commits.items()]]))
            return
        for row in race(Site(folder, s3), is_quick):
            print(json.dumps(asdict(row)), flush=True)


if __name__ == "__main__":
    main()
