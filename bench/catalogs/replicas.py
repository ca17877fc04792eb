"""frazil on PostgreSQL: loads and commits against the JVM catalogs, and taking over a job."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from bench import report
from bench.catalogs import race, servers
from bench.catalogs.servers import Site
from bench.measure import timed
from bench.report import Row
from bench.workspace import Workspace
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.minio import running_s3
from tests.support.postgres import running_postgres
from tests.support.server import Server, Worker
from tests.support.stand_in_spark import StandInSpark

LEASE_SECONDS = 15  # The default.
TAKEOVERS = 3


def postgres(space: Workspace) -> Iterator[Row]:
    """loads and commits on PostgreSQL and MinIO, against other catalogs"""
    with ExitStack() as stack:
        database = stack.enter_context(running_postgres(syncs=True))
        s3 = stack.enter_context(running_s3(Site(space.folder, None).new_folder()))
        ours = race.measure(
            Site(space.folder, s3),
            lambda site: servers.frazil(site, "--catalog-db", database.new_catalog()),
            space.is_quick,
            is_jvm=False,
        )
    rivals = race.measure_rivals(space)
    for history in race.HISTORIES:
        loads = {rival.name: rival.loads[history] for rival in rivals}
        subject = f"loadTable with {history:,} snapshots, on PostgreSQL"
        yield race.rates_row(subject, ours.loads[history], loads, goal=3)
    for count in race.COMMITS_EACH:
        commits = {rival.name: rival.commits[count] for rival in rivals}
        subject = f"{race.commits_subject(count)}, on PostgreSQL"
        yield race.rates_row(subject, ours.commits[count], commits, goal=1)


def takeover(space: Workspace) -> Iterator[Row]:
    """from a worker's death until another has started its job"""
    lease = 2 if space.is_quick else LEASE_SECONDS
    new_folder = Site(space.folder, None).new_folder
    seconds: list[float] = []
    with ExitStack() as stack:
        database = stack.enter_context(running_postgres(syncs=True))
        shared = ["--catalog-db", database.new_catalog(), "--warehouse", str(new_folder())]
        shared += ["--lease-seconds", str(lease)]

        def start(kind: type[Server], *flags: str) -> Server:
            process = kind(new_folder(), [*shared, *flags]).start()
            stack.callback(process.stop)
            return process

        # A job that is with Spark lasts for as long as is needed, and shows when it starts.
        spark = StandInSpark(new_folder())
        start_worker = partial(start, Worker, *spark.flags)
        settings = {"frazil.spark.min-bytes": "1", "frazil.spark.quiet-ms": "0"}
        engine = new_table(start(Server, "--no-services"), properties=settings)
        engine.append(keyed_rows(1))
        holder = start_worker()
        engine.subject.server.http.post(f"{engine.subject.path}/services/compact?full=true")
        spark.await_call()
        for number in range(TAKEOVERS):
            heir = start_worker()
            time.sleep(lease / 4 * (1 + number / TAKEOVERS))  # At several points between renewals.
            with timed(seconds):
                holder.kill()
                os.kill(spark.pid, signal.SIGKILL)  # As its machine's end would.
                spark.await_call()
            holder = heir
    periods = max(seconds) / lease
    yield Row(
        "From a worker's death until another has started its job",
        report.times(seconds),
        yardstick=f"A lease: {lease} s",
        ratio=f"at most {report.number(periods)} leases",
        goal="within 2 leases",
        is_met=periods <= 2,
    )
