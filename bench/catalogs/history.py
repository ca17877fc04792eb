"""What a long history adds to the cost of a commit."""

from collections.abc import Iterator

from bench import report
from bench.catalogs import servers
from bench.catalogs.servers import Site
from bench.catalogs.tables import new_tables, send_all
from bench.measure import cpu_seconds
from bench.report import Row
from bench.workspace import Workspace

TABLES, COMMITS_EACH = 40, 5  # Few to each, so that the histories keep their length.
ROUNDS = 5


def cpu_a_commit(site: Site, snapshots: int) -> float:
    with servers.frazil(site) as server:
        tables = new_tables(site, server, TABLES, snapshots)
        requests = [table.next_commit() for table in tables for _ in range(COMMITS_EACH)]
        before = cpu_seconds(server.pid)
        send_all(server, [requests])
        spent = cpu_seconds(server.pid) - before
        for table in tables:
            table.load()
    return spent / len(requests)


def commit_cpu(space: Workspace) -> Iterator[Row]:
    """the server's CPU for a commit, with 1,000 snapshots and with 10"""
    site = Site(space.folder, None)
    pairs = [(cpu_a_commit(site, 10), cpu_a_commit(site, 1000)) for _ in range(ROUNDS)]
    short, long = zip(*pairs, strict=True)
    subject = "The server's CPU, user and system, for a commit on 1,000 snapshots"
    yield report.growth(subject, long, "frazil, on 10", short, goal=3)
