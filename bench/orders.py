"""Upserts into TPC-H's orders and lookups in them, against other engines.

Each side in turn loads the table once and takes the same batches, one after another: the slower
the side, the fewer of them. One run gives both the time of an upsert and the sustained rate.
"""

import json
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyiceberg.expressions import EqualTo, Reference
from pyiceberg.expressions.literals import literal
from pyiceberg.table import Table

from bench import report, tpch
from bench.accounts import wait_for_services
from bench.measure import Connection, expect_equal, timed
from bench.peers import delta, duck, hudi, paimon, spark
from bench.peers.peer import PeerError, Writer
from bench.report import Row
from bench.workspace import Workspace, create_table, iceberg_scan, read_parquet, route
from tests.support.server import Server

PEERS = (paimon.WRITER, delta.WRITER, spark.WRITER, hudi.WRITER)
MOST_WARM_UPS = max(count for peer in PEERS for count in peer.warm_ups.values())
QUICK_BATCHES = hudi.CYCLE
UPSERT_GOAL = 20
SUSTAINED_GOAL = 5
LOOKUPS = 101
PEER_LOOKUPS = 21
PARQUET = {"Content-Type": "application/vnd.apache.parquet"}
SERVICES = ("compact", "index")
KEEP_FILES = {"frazil.compact.min-files": "1000"}


@dataclass
class FrazilOrders:
    server: Server
    table: Table
    connection: Connection

    def upsert(self, batch: Path, seconds: list[float]) -> None:
        path, body = route(self.table, "rows?op=upsert"), batch.read_bytes()
        with timed(seconds):
            reply = self.connection.call("POST", path, body, PARQUET)
        expect_equal("rows that frazil inserted", reply["inserted"], 0)

    def settle(self) -> float:
        """Until the last job that the batches called for has ended."""
        start = time.time()
        services = wait_for_services(self.server, self.table, *SERVICES)["services"]
        jobs = [services[name]["last-job"] for name in SERVICES if "last-job" in services[name]]
        failed = self.connection.call("GET", "/frazil/v1/jobs?state=failed")["jobs"]
        expect_equal("failed jobs", failed, [])
        return float(max([0, *(job["ended-ms"] / 1000 - start for job in jobs)]))

    def query(self) -> str:
        return iceberg_scan(self.table)


@contextmanager
def load(space: Workspace, properties: dict[str, str] | None = None) -> Iterator[FrazilOrders]:
    files = tpch.orders(space)
    with space.server_on_store() as server, Connection(server.port) as connection:
        table = create_table(server, "orders", tpch.schema_of(files, tpch.KEY), properties or {})
        for file in files:
            connection.call("POST", route(table, "rows?op=append"), file.read_bytes(), PARQUET)
        orders = FrazilOrders(server, table, connection)
        orders.settle()
        yield orders


FRAZIL = Writer("frazil", load, warm_ups={"recent-heavy": 1}, runs=200, has_services=True)


@dataclass
class Run:
    """The batches of one skew."""

    writer: Writer
    upserts: list[float] = field(default_factory=list)
    settling: float = 0

    @property
    def batch_seconds(self) -> float:
        return (sum(self.upserts) + self.settling) / len(self.upserts)

    def rate(self, batch_rows: int) -> str:
        count = len(self.upserts)
        return (
            f"{report.number(batch_rows / self.batch_seconds)} rows a second "
            f"({count} batches in {report.number(self.batch_seconds * count)} s)"
        )


def write_batches(space: Workspace, writer: Writer) -> dict[str, Run]:
    most = QUICK_BATCHES if space.is_quick else FRAZIL.runs
    batches = tpch.order_batches(space, most + MOST_WARM_UPS)
    runs = {skew: Run(writer) for skew in batches}
    sent: list[Path] = []
    start = time.monotonic()
    with writer.load(space) as orders:
        loaded = time.monotonic()
        for skew, run in runs.items():
            warm_ups = min(writer.warm_ups.get(skew, 0), most)
            for i, batch in enumerate(batches[skew][: warm_ups + min(writer.runs, most)]):
                orders.upsert(batch, run.upserts if i >= warm_ups else [])
                sent.append(batch)
            run.settling = orders.settle()
        found = space.checksum(orders.query())
    expect_equal(f"the rows of {writer.name}", found, tpch.orders_after(space, sent))
    spent = f"{time.monotonic() - start:.0f} s, of which {loaded - start:.0f} s to load"
    print(f"{writer.name} took {spent}", file=sys.stderr)
    return runs


def upsert_rows(space: Workspace, skew: str, ours: Run, theirs: Run) -> Iterator[Row]:
    size, peer = space.scaled(tpch.BATCH_ROWS), theirs.writer.name
    work = f"{size:,} {skew} keys into {space.scaled(tpch.ORDERS):,} orders on {space.store.name}"
    yield report.race(f"Upsert {work}", ours.upserts, peer, theirs.upserts, UPSERT_GOAL)
    if theirs.writer.has_services:
        subject = f"Sustained upserts of {work}, services included"
        row = report.race(
            subject, [ours.batch_seconds], peer, [theirs.batch_seconds], SUSTAINED_GOAL
        )
        yield replace(row, frazil=ours.rate(size), yardstick=f"{peer}: {theirs.rate(size)}")


def upserts(space: Workspace) -> Iterator[Row]:
    """TPC-H: single and sustained upserts against Paimon, delta-rs, Spark and Hudi"""
    ours = write_batches(space, FRAZIL)
    for peer in PEERS:
        try:
            for skew, theirs in write_batches(space, peer).items():
                yield from upsert_rows(space, skew, ours[skew], theirs)
        except PeerError as failure:
            yield failure.row("Upsert", peer.name)


def race_lookups(space: Workspace, orders: FrazilOrders, skew: str) -> Iterator[Row]:
    files, table, query = tpch.orders(space), orders.table, orders.query()
    keys, draws = pq.read_table(files, columns=[tpch.KEY])[0], random.Random(0)
    wanted = [keys[tpch.SKEWS[skew](draws, len(keys))].as_py() for _ in range(LOOKUPS + 1)]
    source = space.duckdb.sql(f"{read_parquet(files)} where {tpch.KEY} in {wanted}")
    expected = {row[tpch.KEY]: row for row in source.to_arrow_table().to_pylist()}
    ours: list[float] = []
    for key in wanted:
        path = route(table, f"rows/{key}")
        with timed(ours):
            found = orders.connection.call("GET", path)
        expect_equal("frazil's row", found, json.loads(json.dumps(expected[key], default=str)))

    def scan(key: int) -> Any:
        return table.scan(EqualTo(term=Reference(tpch.KEY), value=literal(key))).to_arrow()

    subject = f"Look up one {skew} key among {len(keys):,} orders on {space.store.name}"
    for peer, look_up, goal in (
        ("PyIceberg `scan`", scan, 200),
        ("DuckDB `iceberg_scan`", partial(duck.look_up, space, query), 10),
    ):
        theirs: list[float] = []
        for key in wanted[: PEER_LOOKUPS + 1]:
            with timed(theirs):
                found = look_up(key)
            expect_equal(f"the rows of {peer}", found.to_pylist(), [expected[key]])
        yield report.race(subject, ours[1:], peer, theirs[1:], goal)  # The first ones warm up.


def lookup(space: Workspace) -> Iterator[Row]:
    """TPC-H: one row by its key, in files that frazil wrote, against PyIceberg and DuckDB"""
    with load(space, KEEP_FILES) as orders:
        for skew in tpch.SKEWS:
            yield from race_lookups(space, orders, skew)
