"""A mixed load on any servers that share a catalog, which records its history and has it checked.

Engines commit to `left` and `right`, apart and in transactions, and race for the one register of
each. Upserts go to `two` and `three`, where each writer has a register of its own. The tables stay
small, and their services run all the while.
"""

import itertools
import json
import random
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from urllib.parse import urlparse

import duckdb
import requests
from pyiceberg.io import load_file_io

from tests.reliability.history import History, Operation, Outcome, Register, Rows, token_in
from tests.support import duck
from tests.support.handmade_tables import Engine
from tests.support.minio import S3Server
from tests.support.rest import Json, RawTable, identifier, ok
from tests.support.server import WAIT_SECONDS, Server, Session
from tests.support.soundness import assert_files_exist, await_jobs
from tests.support.tables import MANUAL, Subject, ndjson

VERSIONS = {"left": 2, "right": 3, "two": 2, "three": 3}
KEYS = 16  # In a register.
ENGINES = UPSERTERS = 2
SHARED = [("left", 0), ("right", 0)]
OWNED = [[("two", n * KEYS), ("three", n * KEYS)] for n in range(UPSERTERS)]
REGISTERS = SHARED + [register for owned in OWNED for register in owned]
WRITES = ("commit", "transaction", "upsert")
SERVICES = ("compact", "compact", "deletes", "index", "clean", "orphans")
GRACE_MS = 2000
BUSY_SERVICES = {
    "frazil.compact.min-files": "3",
    "frazil.compact.quiet-ms": "50",
    "frazil.compact.load-quiet-ms": "0",
    "frazil.compact.max-delay-ms": "300",
    "frazil.manifests.min-count": "4",
    "frazil.clean.grace-ms": str(GRACE_MS),
    "history.expire.max-snapshot-age-ms": "1000",
    "write.metadata.previous-versions-max": "5",
}
CALM = (200, 202, 204, 409, 410)  # 410: the snapshot that an engine had loaded has expired.
# A job may lose to writers, or be held up for longer than the grace period.
FAIR_FAILURES = re.compile("kept replacing|No such file|NoSuchKey")
NO_REPLY = 0  # Stands for a code where the connection broke.
TROUBLED = (*CALM, 500, 503, NO_REPLY)
# Nothing keeps the files of an expired snapshot for a read that outlasts the grace period.
OVERTAKEN = (404, 422, NO_REPLY)


class Abandoned(Exception):
    """A step cannot go on, since one of its requests failed in a way that is allowed."""


@dataclass
class Client:
    """One thread's connection to one server. It stands in for a Subject's Server."""

    http: Session
    client_properties: Mapping[str, str]
    random: random.Random


class LoadedEngine(Engine):
    """Starts from metadata that the history has seen, and tells which files are its own."""

    def __init__(self, load: "Load", subject: Subject, metadata: Json) -> None:
        self.subject, self.branch, self.io, self.written = subject, "main", load.io, load.written
        self._adopt(metadata)

    def write(self, name: str, contents: bytes) -> str:
        self.written.add(location := super().write(name, contents))
        return location

    def stage_rows(self, rows: Rows) -> int:
        """As Flink upserts. Returns the snapshot's id."""
        kept = self.data_file([{"id": key, "v": v} for key, v in rows.items() if v])
        return self.stage(kept, self.equality_deletes([{"id": key} for key in rows]))["snapshot-id"]


def open_reader(storage: Mapping[str, str]) -> duckdb.DuckDBPyConnection:
    reader = duck.connect("avro", "httpfs", "iceberg")
    reader.execute("SET threads = 1; SET enable_external_file_cache = false")
    if storage:
        reader.execute(
            "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, URL_STYLE 'path',"
            " USE_SSL false)",
            [
                storage["s3.access-key-id"],
                storage["s3.secret-access-key"],
                urlparse(storage["s3.endpoint"]).netloc,
            ],
        )
    return reader


class Load:
    """Makes its tables in a new namespace. `storage` is PyIceberg's settings for S3."""

    def __init__(
        self,
        url: str,
        seed: int,
        properties: Mapping[str, str] | None = None,
        storage: Mapping[str, str] | None = None,
    ) -> None:
        self.random = random.Random(seed)
        self.storage = dict(storage or {})
        self.io = load_file_io(self.storage)
        self.history = History()
        self.written: set[str] = set()  # By the engines, since the last check.
        self.counts: Counter[tuple[str, Outcome]] = Counter()  # By kind of operation.
        self.codes: Counter[int] = Counter()
        self.halted = threading.Event()
        self.namespace = f"load_{secrets.token_hex(6)}"
        self._reader = open_reader(self.storage)
        self._numbers = itertools.count()
        self._recorded = threading.Condition()
        self._engines_turn = threading.Lock()
        self._allowed: Collection[int] = CALM
        with Session(url) as http:
            ok(http.post("/v1/namespaces", json={"namespace": [self.namespace]}))
            for table, version in VERSIONS.items():
                settings = BUSY_SERVICES | {"format-version": str(version), **(properties or {})}
                RawTable(http, self.namespace, table).create(properties=settings)

    # Running.

    @contextmanager
    def running(self, urls: Sequence[str], allowed: Collection[int] = CALM) -> Iterator[None]:
        """Each step goes to any of `urls`. A reply whose code is not `allowed` fails the test."""
        steps = [self._engine_step] * ENGINES + [self._reader_step]
        steps += [lambda client, owned=owned: self._upsert_step(client, owned) for owned in OWNED]
        self._allowed = allowed
        self.halted.clear()
        with ThreadPoolExecutor(len(steps)) as pool:
            workers = [pool.submit(self._work, s, urls, self.random.random()) for s in steps]
            try:
                yield
            finally:
                self.halted.set()
                for worker in workers:
                    worker.result()

    def _work(self, step: Callable[[Client], None], urls: Sequence[str], seed: float) -> None:
        chance = random.Random(seed)
        with ExitStack() as stack:
            stack.callback(self.halted.set)
            clients = [Client(stack.enter_context(Session(u)), self.storage, chance) for u in urls]
            while not self.halted.is_set():
                try:
                    step(chance.choice(clients))
                except Abandoned:
                    self.halted.wait(0.01)

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Looks again whenever an operation ends."""
        deadline = time.monotonic() + 2 * WAIT_SECONDS
        with self._recorded:
            while not condition():
                assert not self.halted.is_set(), "a worker failed"
                assert time.monotonic() < deadline, f"it never came true: {self.summary()}"
                self._recorded.wait(0.05)

    def count(self, *kinds: str, outcome: Outcome = Outcome.ACKNOWLEDGED) -> int:
        return sum(self.counts[kind, outcome] for kind in kinds or WRITES)

    def advance(self, count: int = 1) -> None:
        """Waits for that many more of each kind of operation to succeed."""
        before = {kind: self.count(kind) for kind in (*WRITES, "lookup", "service")}
        for done in range(count):  # One at a time, so that only a standstill runs out of time.
            self.wait_until(lambda n=done: all(self.count(k) - before[k] > n for k in before))

    def jobs(self, url: str, **filters: str) -> list[Json]:
        """Those of its own tables; none while the server cannot say."""
        with Session(url) as http:
            reply = http.get("/frazil/v1/jobs", params=filters)
        jobs = reply.json()["jobs"] if reply.ok else []
        return [job for job in jobs if job["namespace"] == [self.namespace]]

    def await_services(self, url: str) -> None:
        """Waits until files have been rewritten and snapshots have expired under the load."""
        deadline = time.monotonic() + 2 * WAIT_SECONDS
        for service, count in [("compact", "rewritten-data-files"), ("clean", "expired-snapshots")]:
            while not any(
                job["result"].get(count)
                for job in self.jobs(url, service=service, state="completed")
            ):
                assert not self.halted.wait(0.2), "a worker failed"
                assert time.monotonic() < deadline, f"no job of {service} has done anything"

    def summary(self) -> str:
        counts = (f"{n} {kind} {outcome.value}" for (kind, outcome), n in self.counts.items())
        return f"{', '.join(sorted(counts))}; codes {dict(self.codes)}"

    # Requests.

    def _subject(self, client: Client, table: str) -> Subject:
        return Subject(client, self.namespace, table)

    @contextmanager
    def _operation(self, kind: str) -> Iterator[Operation]:
        op = Operation(f"{kind}-{next(self._numbers)}", kind, time.monotonic())
        try:
            yield op
            op.outcome = Outcome.ACKNOWLEDGED
        finally:
            op.end = time.monotonic()
            with self._recorded:
                self.history.operations.append(op)
                self.counts[kind, op.outcome] += 1
                self._recorded.notify_all()

    def _send(
        self, client: Client, op: Operation, method: str, path: str, **options: object
    ) -> requests.Response:
        """Returns only a success."""
        sent = time.monotonic()
        try:
            reply = client.http.request(method, path, headers={"X-Request-Id": op.token}, **options)
            code, text = reply.status_code, reply.text
        except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError) as error:
            code, text = NO_REPLY, str(error)
        with self._recorded:
            self.codes[code] += 1
        is_late = not op.writes and time.monotonic() - sent > GRACE_MS / 1000
        assert code in self._allowed or (is_late and code in OVERTAKEN), f"{method} {path}: {text}"
        if code == NO_REPLY:
            raise Abandoned(text)
        if reply.ok:
            return reply
        if reply.json()["error"]["type"] != "CommitStateUnknownException":
            op.outcome = Outcome.REFUSED
        raise Abandoned(reply.text)

    @staticmethod
    def _note_pointer(op: Operation, table: str, reply: requests.Response) -> Json:
        loaded = reply.json()
        location = loaded["metadata-location"]
        op.pointers[table] = (int(location.rpartition("/")[2].partition("-")[0]), location)
        return loaded["metadata"]

    def _load(self, client: Client, op: Operation, table: str) -> Json:
        path = self._subject(client, table).iceberg_path
        return self._note_pointer(op, table, self._send(client, op, "GET", path))

    def _look_up(self, client: Client, op: Operation, register: Register, at: Json) -> str | None:
        table, first = register
        keys = ndjson([{"id": key} for key in range(first, first + KEYS)])
        path = self._subject(client, table).path + "/lookup"
        reply = self._send(client, op, "POST", path, data=keys, params=at)
        rows = [json.loads(line) for line in reply.content.splitlines()]
        assert len(rows) == KEYS, reply.text
        op.found[register] = {row["id"]: row["v"] for row in rows if row}
        if snapshot_id := reply.headers.get("Frazil-Snapshot-Id"):
            op.snapshots.append(int(snapshot_id))
        return token_in(register, op.found[register])

    # Steps.

    @staticmethod
    def _plan(client: Client, op: Operation, register: Register, replaces: str | None) -> Rows:
        first = register[1]
        deleted, *written = client.random.sample(range(first + 1, first + KEYS), 4)
        op.replaces[register] = replaces
        op.writes[register] = dict.fromkeys([first, *written], op.token) | {deleted: None}
        return op.writes[register]

    def _start_engine(self, client: Client, register: Register) -> tuple[LoadedEngine, str | None]:
        with self._operation("load") as op:
            table = register[0]
            engine = LoadedEngine(self, self._subject(client, table), self._load(client, op, table))
            at = {"snapshot-id": engine.head["snapshot-id"]} if engine.head else {}
            return engine, self._look_up(client, op, register, at)

    def _engine_step(self, client: Client) -> None:
        """Engines that always raced would starve transactions, which take the longest."""
        with self._engines_turn if client.random.random() < 0.8 else nullcontext():
            if not self.halted.is_set():
                self._commit(client)

    def _commit(self, client: Client) -> None:
        registers = client.random.sample(SHARED, client.random.choice([1, 2]))
        started = [(register, *self._start_engine(client, register)) for register in registers]
        with self._operation("commit" if len(started) == 1 else "transaction") as op:
            changes = []
            for register, engine, token in started:
                try:
                    op.snapshots.append(engine.stage_rows(self._plan(client, op, register, token)))
                except FileNotFoundError as error:  # Cleaned away, if this thread was held up.
                    op.outcome = Outcome.REFUSED
                    raise Abandoned from error
                name = identifier(RawTable(client.http, self.namespace, register[0]))
                changes.append({"identifier": name} | engine.request)
            if len(changes) == 1:
                reply = self._send(client, op, "POST", engine.subject.iceberg_path, json=changes[0])
                self._note_pointer(op, register[0], reply)
            else:
                body = {"table-changes": changes}
                self._send(client, op, "POST", "/v1/transactions/commit", json=body)

    def _upsert_step(self, client: Client, owned: Sequence[Register]) -> None:
        register = client.random.choice(owned)
        with self._operation("lookup") as op:
            token = self._look_up(client, op, register, {})
        with self._operation("upsert") as op:
            rows = self._plan(client, op, register, token)
            body = ndjson([{"id": k, "v": v, "_op": "+I" if v else "-D"} for k, v in rows.items()])
            path = self._subject(client, register[0]).path + "/rows"
            reply = self._send(client, op, "POST", path, data=body)
            op.snapshots.append(int(reply.json()["snapshot-id"]))

    def _reader_step(self, client: Client) -> None:
        table, _ = register = client.random.choice(REGISTERS)
        with self._operation("lookup") as op:
            self._look_up(client, op, register, {})
        with self._operation("load") as op:
            self._load(client, op, table)
        if client.random.random() < 0.5:
            path = f"{self._subject(client, table).path}/services/{client.random.choice(SERVICES)}"
            with self._operation("service") as op:
                self._send(client, op, "POST", path)
        self.halted.wait(0.01)

    # Checking.

    def check(self, url: str) -> None:
        """While the load does not run: has DuckDB and the index read it all, and judges."""
        self._allowed = CALM
        with Session(url) as http:
            client = Client(http, self.storage, self.random)
            for table in VERSIONS:
                with self._operation("scan") as op:
                    op.found = {register: {} for register in REGISTERS if register[0] == table}
                    for key, value in self._scan(client, op, table):
                        rows = op.found[table, key - key % KEYS]
                        assert key not in rows, f"{table} has the key {key} twice"
                        rows[key] = value
            for register in REGISTERS:
                with self._operation("lookup") as op:
                    self._look_up(client, op, register, {})
        self.history.check()
        self.written.clear()

    def check_jobs(self, url: str) -> None:
        """For a load with no fault."""
        errors = [job["error"] for job in self.jobs(url, state="failed")]
        assert not [error for error in errors if not FAIR_FAILURES.search(error)]

    def check_files(self, server: Server, minio: S3Server | None = None) -> None:
        """Last of all: stops the services, and checks all that the tables still name."""
        tables = [Subject(server, self.namespace, table) for table in VERSIONS]
        for table in tables:
            table.set_properties(MANUAL)
        await_jobs(server)
        for table in tables:
            assert_files_exist(table, minio)
            (report,) = ok(server.http.post(f"{table.path}/doctor"))["tables"]
            assert report["passed"], report

    def _scan(self, client: Client, op: Operation, table: str) -> list[tuple[int, str]]:
        """Services go on, so files may be missed as long as the table has moved on since."""
        failed_at = None
        while self._load(client, op, table)["snapshots"]:
            location = op.pointers[table][1]
            with suppress(duckdb.Error if location != failed_at else ()):
                return self._reader.sql(f"SELECT id, v FROM iceberg_scan('{location}')").fetchall()
            failed_at = location
        return []
