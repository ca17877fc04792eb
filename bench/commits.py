"""Many writers on one table."""

import io
import json
import multiprocessing
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import fastavro
import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException

from bench import report
from bench.measure import BenchmarkError, Connection, expect_equal
from bench.report import Row
from bench.workspace import Workspace, flush_files
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.rest import Json, add_to, assert_ref, field, local_path, struct

WRITERS, APPENDS = 8, 20
CONNECTIONS, FILES_EACH = 32, 8
RUNS = 3
UNKEYED = struct(field(1, "id", "long", True), field(2, "v", "string"))
NO_RETRY = {"commit.retry.num-retries": "0", "frazil.services.enabled": "true"}


def stored_ids(space: Workspace, engine: Engine) -> list[int]:
    scan = f"iceberg_scan('{engine.subject.load().metadata_location}')"
    return [key for (key,) in space.duckdb.sql(f"select id from {scan} order by id").fetchall()]


def append_all(url: str, name: tuple[str, str], number: int, barrier: Any) -> list[int]:
    """Returns the ids that were acknowledged. After a failure it reloads, and goes on."""
    table = RestCatalog("frazil", uri=url).load_table(name)
    landed = []
    barrier.wait()
    for key in range(number * APPENDS, (number + 1) * APPENDS):
        try:
            table.append(pa.Table.from_pylist(keyed_rows(key), table.schema().as_arrow()))
            landed.append(key)
        except CommitFailedException:
            table.refresh()
    return landed


def failures(space: Workspace, mode: str) -> int:
    spawn = multiprocessing.get_context("spawn")
    with space.server() as server, spawn.Manager() as manager:
        engine = new_table(server, properties=NO_RETRY | {"frazil.commit.rebase": mode})
        barrier = manager.Barrier(WRITERS)
        with ProcessPoolExecutor(WRITERS, spawn) as pool:
            writers = [
                pool.submit(append_all, server.url, engine.subject.identifier, number, barrier)
                for number in range(WRITERS)
            ]
            landed = [key for writer in writers for key in writer.result()]
        expect_equal("the rows of the table", stored_ids(space, engine), landed)
    return WRITERS * APPENDS - len(landed)


def writers(space: Workspace) -> Iterator[Row]:
    """8 PyIceberg processes that append to one keyed table, with no retry"""
    ours, theirs = failures(space, "appends"), failures(space, "off")
    total = WRITERS * APPENDS
    yield Row(
        f"{WRITERS} PyIceberg writers, {APPENDS} appends each, no retry",
        f"{ours} of {total} fail, none lost",
        yardstick=f"rebase off: {theirs} of {total} fail",
        goal="no failure",
        is_met=not ours,
    )


@dataclass
class Prepared:
    """An append with all its files written, as a child of the table's first snapshot."""

    snapshot: Json
    manifest: Json  # Its own entry of the list.

    def request(self) -> bytes:
        requirements = [assert_ref("main", self.snapshot["parent-snapshot-id"])]
        body = {"requirements": requirements, "updates": add_to("main", self.snapshot)}
        return json.dumps(body).encode()

    def move_to(self, metadata: Json) -> None:
        """What any client does to try again: a new list, of its manifest and the head's."""
        head_id = metadata["current-snapshot-id"]
        head = next(s for s in reversed(metadata["snapshots"]) if s["snapshot-id"] == head_id)
        number = metadata["last-sequence-number"] + 1
        own = self.manifest | {"sequence_number": number, "min_sequence_number": number}
        reader = fastavro.reader(io.BytesIO(local_path(head["manifest-list"]).read_bytes()))
        location = f"{self.manifest['manifest_path']}.list-{number}.avro"
        with local_path(location).open("wb") as file:
            fastavro.writer(file, reader.writer_schema, [own, *reader])
        self.snapshot |= {
            "parent-snapshot-id": head_id,
            "sequence-number": number,
            "manifest-list": location,
        }


def prepare(engine: Engine, key: int) -> Prepared:
    snapshot = engine.refresh().stage(engine.data_file(keyed_rows(key)))
    return Prepared(snapshot, engine.manifests()[0])


def send_all(port: int, path: str, appends: list[Prepared], start: threading.Barrier) -> int:
    """Sends each as it stands, and after a 409 reloads and tries again. Returns the requests."""
    requests = 0
    with Connection(port) as connection:
        start.wait()
        for append in appends:
            while True:
                connection.request("POST", path, append.request())
                reply = connection.getresponse()
                text = reply.read()
                requests += 1
                if reply.status == 200:
                    break
                if reply.status != 409:
                    raise BenchmarkError(f"a commit got {reply.status}: {text.decode()}")
                append.move_to(connection.call("GET", path)["metadata"])
    return requests


def commit_rate(space: Workspace, mode: str, is_keyed: bool) -> tuple[float, float]:
    """Successful commits a second, and the requests that each took."""
    count = CONNECTIONS * (1 if space.is_quick else FILES_EACH)
    with space.server() as server:
        options: dict[str, Any] = {} if is_keyed else {"schema": UNKEYED}
        engine = new_table(server, properties={"frazil.commit.rebase": mode}, **options)
        engine.append(keyed_rows(0))
        appends = [prepare(engine, key) for key in range(1, count + 1)]
        folder: Path = local_path(engine.metadata["location"])
        flush_files(file for file in folder.rglob("*") if file.suffix in (".avro", ".parquet"))
        start, path = threading.Barrier(CONNECTIONS + 1), engine.subject.iceberg_path
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            senders = [
                pool.submit(send_all, server.port, path, appends[i::CONNECTIONS], start)
                for i in range(CONNECTIONS)
            ]
            start.wait()
            began = time.perf_counter()
            requests = sum(sender.result() for sender in senders)
            seconds = time.perf_counter() - began
        expect_equal("the rows of the table", stored_ids(space, engine), list(range(count + 1)))
    return count / seconds, requests / count


def contention(space: Workspace) -> Iterator[Row]:
    """32 connections that append prepared files to one table, against rebase off"""
    off, tries = zip(*(commit_rate(space, "off", False) for _ in range(RUNS)), strict=True)
    for is_keyed in (False, True):
        rates = [commit_rate(space, "appends", is_keyed)[0] for _ in range(RUNS)]
        ratio = median(rates) / median(off)
        yield Row(
            f"{CONNECTIONS} connections append to one table"
            + (", whose key is checked" if is_keyed else " with no key"),
            report.spread(rates, "commits a second", 1),
            yardstick=f"rebase off: {report.spread(off, 'a second', 1)}, "
            f"at {report.number(median(tries))} tries each",
            ratio=f"{report.number(ratio)} times as many",
            goal="20 times as many",
            is_met=ratio >= 20,
        )
