"""What the fault sweep goes through."""

import datetime
import json
import shutil
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, product
from typing import Any

import pyarrow as pa
import requests
from deltalake import write_deltalake

from tests.faults.ref_scenarios import REF_SCENARIOS
from tests.faults.sweep import HUNG_UP, Outcome, Scenario, outcome_of, promised
from tests.support.delta_logs import VECTORS, actions, commit, vector
from tests.support.handmade_tables import EQUALITY_DELETES, Engine, keyed_rows, new_table
from tests.support.imports import Imported
from tests.support.judges import duckdb_rows, listed_files
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.recovery import QUICK_MARKERS, lose_database, run
from tests.support.rest import (
    SCHEMA,
    RawTable,
    RawView,
    field,
    local_path,
    ok,
    rename,
    replace_with,
    struct,
    update,
    view_version,
)
from tests.support.server import SANITIZER_REPORT, Server
from tests.support.soundness import await_jobs
from tests.support.streams import Stream, identifier_of
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually

KEY = {"Idempotency-Key": "01890a5d-ac96-774b-bcce-b302099a8057"}
COMPACTED = "SELECT 1 FROM jobs WHERE service = 'compact' AND state = 'completed'"
STREAM_HAS_LANDED = "SELECT 1 FROM consumers WHERE acknowledged_ms > 0 AND snapshot_id <> -1"
Properties = Mapping[str, str]


def two_files(server: Server, version: int = 2, properties: Properties | None = None) -> Engine:
    engine = new_table(server, version, properties)
    engine.append(keyed_rows(1, 2))
    engine.append(keyed_rows(3))
    return engine


def table_beside(first: Subject, name: str, **members: Any) -> Subject:
    RawTable(first.server.http, first.identifier[0], name).create(properties=MANUAL, **members)
    return Subject(first.server, first.identifier[0], name)


def await_retries(server: Server, is_done: Callable[[], bool]) -> None:
    """Brings forward the purges and looks that are planned for the next minutes, and no others."""

    def hasten() -> bool:
        for table in ("purges", "schedule"):
            soon = "due_ms BETWEEN 1 AND (unixepoch() + 300) * 1000"
            server.sql(f"UPDATE {table} SET due_ms = 0 WHERE {soon}")
        return is_done()

    eventually(hasten)


# Commits.


class Commit(Scenario):
    """An engine's append, which `meanwhile` may make stale."""

    may_be_resent = True

    def __init__(self, properties: Properties | None = None, headers: Properties | None = None):
        self.properties, self.headers = properties, headers
        self.before, self.after = {"t": keyed_rows(1, 2, 3)}, {"t": keyed_rows(1, 2, 3, 4)}

    def stage(self, engine: Engine) -> None:
        engine.stage(engine.data_file(keyed_rows(4)))

    def meanwhile(self, subject: Subject) -> None:
        pass

    def prepare(self, server: Server) -> None:
        engine = two_files(server, properties=self.properties)
        self.stage(engine)
        self.tables, self.request = (engine.subject,), engine.request
        self.meanwhile(engine.subject)

    def act(self, server: Server) -> Outcome:
        path = self.tables[0].iceberg_path
        return outcome_of(server.http.post(path, json=self.request, headers=self.headers))


class RebaseOverCompaction(Commit):
    """The commit deletes a row from a file that has been compacted away."""

    def stage(self, engine: Engine) -> None:
        (first,) = (file for file in engine.files() if file["record_count"] == 2)
        engine.stage_delete(first, [0], engine.data_file(keyed_rows(4)))
        self.after = {"t": keyed_rows(2, 3, 4)}

    def meanwhile(self, subject: Subject) -> None:
        subject.run("compact")


class RebaseOfAppends(Commit):
    def __init__(self) -> None:
        super().__init__({"frazil.commit.rebase": "appends"})
        self.before, self.after = {"t": keyed_rows(1, 2, 3, 5)}, {"t": keyed_rows(1, 2, 3, 4, 5)}

    def meanwhile(self, subject: Subject) -> None:
        Engine(subject).append(keyed_rows(5))


class Violation(Commit):
    """A commit that adds a key twice. No fault may let it past the check."""

    def __init__(self, properties: Properties) -> None:
        super().__init__(properties)
        self.before = self.after = {"t": keyed_rows(1, 2, 3) + keyed_rows(4, v="y")}

    def stage(self, engine: Engine) -> None:
        Engine(engine.subject).append(keyed_rows(4, v="y"))
        is_stale = "frazil.commit.rebase" in self.properties
        super().stage(engine if is_stale else engine.refresh())

    def act(self, server: Server) -> Outcome:
        assert super().act(server) is not Outcome.DONE, "it was let through"
        return Outcome.DONE


class Transaction(Scenario):
    may_be_resent = True

    def prepare(self, server: Server) -> None:
        first = two_files(server)
        second = Engine(table_beside(first.subject, "u"))
        self.tables, self.changes = (first.subject, second.subject), []
        for engine in (first, second):
            engine.stage(engine.data_file(keyed_rows(4)))
            self.changes.append({"identifier": identifier_of(engine.subject)} | engine.request)
        self.before = {"t": keyed_rows(1, 2, 3), "u": []}
        self.after = {"t": keyed_rows(1, 2, 3, 4), "u": keyed_rows(4)}

    def act(self, server: Server) -> Outcome:
        body = {"table-changes": self.changes}
        return outcome_of(server.http.post("/v1/transactions/commit", json=body))


class Rollback(Scenario):
    def prepare(self, server: Server) -> None:
        engine = two_files(server)
        self.tables, self.target = (engine.subject,), engine.head["parent-snapshot-id"]
        self.before, self.after = {"t": keyed_rows(1, 2, 3)}, {"t": keyed_rows(1, 2)}

    def act(self, server: Server) -> Outcome:
        path = f"{self.tables[0].path}/rollback?snapshot-id={self.target}"
        return outcome_of(server.http.post(path))


# Rows.


class Upsert(Scenario):
    """Updates a row of a file that has deletes already, deletes another, and inserts a third."""

    def __init__(self, version: int, properties: Properties | None = None) -> None:
        self.version, self.properties = version, properties

    def prepare(self, server: Server) -> None:
        subject = two_files(server, self.version, self.properties).subject
        subject.write(keyed_rows(2, v="y"))
        self.tables = (subject,)
        self.before = {"t": keyed_rows(1) + keyed_rows(2, v="y") + keyed_rows(3)}
        self.after = {"t": keyed_rows(1, v="z") + keyed_rows(2, v="y") + keyed_rows(4, v="z")}

    def act(self, server: Server) -> Outcome:
        rows = [*keyed_rows(1, 4, v="z"), {"id": 3, "v": "z", "_op": "-D"}]
        return outcome_of(self.tables[0].post(rows))


class Crowd(Scenario):
    """Appends and upserts that wait together, and so share a batch or a metadata file."""

    KEYS = (4, 5, 6, 7)

    def prepare(self, server: Server) -> None:
        subject = two_files(server, properties={"frazil.commit.rebase": "appends"}).subject
        self.tables, self.requests = (subject,), {}
        for key in self.KEYS[:2]:
            engine = Engine(subject)
            engine.stage(engine.data_file(keyed_rows(key)))
            self.requests[key] = subject.iceberg_path, engine.request
        for key in self.KEYS[2:]:
            self.requests[key] = f"{subject.path}/rows", keyed_rows(key)
        self.after = {"t": keyed_rows(1, 2, 3, *self.KEYS)}

    def act(self, server: Server) -> Outcome:
        def send(path: str, body: Any) -> Outcome:
            with server.session() as http, suppress(*HUNG_UP):
                return outcome_of(http.post(path, json=body))
            return Outcome.UNKNOWN

        with ThreadPoolExecutor(len(self.KEYS)) as pool:
            sent = {key: pool.submit(send, *request) for key, request in self.requests.items()}
        self.outcomes = {key: future.result() for key, future in sent.items()}
        return Outcome.DONE if set(self.outcomes.values()) == {Outcome.DONE} else Outcome.UNKNOWN

    def allowed_after(self, outcome: Outcome) -> list[Any]:
        each = (promised(own, [], [key]) for key, own in self.outcomes.items())
        return [{"t": keyed_rows(1, 2, 3, *chain(*keys))} for keys in product(*each)]


class KeyedSum(Scenario):
    """A write that would count twice if its resend were not known."""

    may_be_resent = True

    def prepare(self, server: Server) -> None:
        schema = struct(field(1, "id", "long", True), field(2, "v", "long"), key=(1,))
        sums = {"frazil.merge.engine": "aggregate", "frazil.merge.aggregate.v": "sum"}
        self.tables = (new_table(server, 2, sums, schema).subject,)
        self.tables[0].write([{"id": 1, "v": 1}])
        self.before, self.after = {"t": [{"id": 1, "v": 1}]}, {"t": [{"id": 1, "v": 3}]}

    def act(self, server: Server) -> Outcome:
        return outcome_of(self.tables[0].post([{"id": 1, "v": 2}], KEY))


class Tombstone(Scenario):
    def prepare(self, server: Server) -> None:
        subject = new_table(server, 2, {"frazil.merge.order-by": "v"}).subject
        subject.write(keyed_rows(1, 2, 3, v="b"))
        subject.write(keyed_rows(1, v="c"), op="delete")
        self.tables = (subject,)
        self.before, self.after = {"t": keyed_rows(2, 3, v="b")}, {"t": keyed_rows(3, v="b")}

    def act(self, server: Server) -> Outcome:
        return outcome_of(self.tables[0].post(keyed_rows(2, v="c"), op="delete"))

    def check_done(self, server: Server) -> None:
        assert self.tables[0].write(keyed_rows(1, 2, v="a")) == {"skipped": 2}


class CreateByWriting(Scenario):
    def prepare(self, server: Server) -> None:
        self.tables = (Subject(server, server.new_namespace()),)
        self.before, self.after = {}, {"t": keyed_rows(1, 2)}

    def act(self, server: Server) -> Outcome:
        return outcome_of(self.tables[0].post(keyed_rows(1, 2), create="true", key="id"))

    def observe(self, server: Server) -> Any:
        """The table is made first, and stays if its rows then fail."""
        return {name: rows for name, rows in super().observe(server).items() if rows}

    def check_done(self, server: Server) -> None:
        """Files older than the table are no orphans, and a file's time may lag by a tick."""
        for file in listed_files(self.tables[0].metadata()["location"]):
            local_path(file).touch()


class FollowTable(Scenario):
    """A stream into a table with no key, where a change that came twice would show."""

    def prepare(self, server: Server) -> None:
        schema = struct(field(1, "id", "long", True), field(2, "v", "long"), key=(1,))
        source = new_table(server, schema=schema).subject
        sink = table_beside(source, "u", schema=struct(*schema["fields"]))
        self.tables, self.stream = (source, sink), Stream(sink, source_table=identifier_of(source))
        self.stream.pause()
        source.write([{"id": 1, "v": 1}])
        self.before = self.after = {"t": [{"id": 1, "v": 1}], "u": [{"id": 1, "v": 1}]}

    def act(self, server: Server) -> Outcome:
        server.http.post(f"{self.stream.path}/resume", json={})
        self.await_in_background(lambda: server.sql(STREAM_HAS_LANDED))
        return Outcome.DONE

    def observe(self, server: Server) -> Any:
        self.stream.resume()
        head = str(self.tables[0].metadata()["current-snapshot-id"])
        eventually(lambda: self.stream.status().get("snapshot-id") == head)
        return super().observe(server)


class Read(Scenario):
    """A read may fail, but gives no wrong answer and leaves nothing wrong in a cache."""

    def prepare(self, server: Server) -> None:
        engine = two_files(server, properties={"frazil.index.columns": "v"})
        engine.subject.write(keyed_rows(2, v="y"))
        engine.commit(engine.refresh().equality_deletes([{"id": 3}]))
        self.tables = (engine.subject,)
        self.before = self.after = {"t": keyed_rows(1) + keyed_rows(2, v="y")}
        paths = ("rows/2", "rows/3", "rows?by=v&value=x", "rows", "changes?from=earliest")
        self.answers = {path: self.ask(server, path) for path in paths}
        server.stop()
        shutil.rmtree(server.data_dir / "cache")

    def ask(self, server: Server, path: str) -> Any:
        try:
            reply = server.http.get(f"{self.tables[0].path}/{path}")
        except HUNG_UP:
            return None  # A streamed reply is cut.
        return reply.status_code < 500 and (reply.status_code, sorted(reply.text.splitlines()))

    def act(self, server: Server) -> Outcome:
        for path, answer in self.answers.items():
            given = self.ask(server, path)
            assert given == answer or (not given and self.has_fired())
        return Outcome.DONE

    def check_done(self, server: Server) -> None:
        assert {path: self.ask(server, path) for path in self.answers} == self.answers


class Import(Scenario):
    """Two versions of a Delta table, the second with a vector: at once, or after the first."""

    may_be_resent = True

    def __init__(self, is_following: bool) -> None:
        self.is_following = is_following
        self.before = {"t": keyed_rows(1, 2, 3)} if is_following else {}
        self.after = {"t": keyed_rows(1, 3, 4)}

    def prepare(self, server: Server) -> None:
        folder = server.warehouse / "source"
        self.tables = (subject := Imported(server, folder),)
        write_deltalake(folder, pa.Table.from_pylist(keyed_rows(1, 2, 3)))
        if self.is_following:
            assert self.act(server) is Outcome.DONE
            await_jobs(server)
        (add,) = actions(subject, 0, "add")
        write_deltalake(folder, pa.Table.from_pylist(keyed_rows(4)), mode="append")
        changed = {"add": add | {"deletionVector": vector(subject, "u", [1])}}
        (more,) = actions(subject, 1, "add")
        commit(subject, 1, {"protocol": VECTORS}, {"remove": add}, changed, {"add": more})
        self.source = subject.source_files()

    def act(self, server: Server) -> Outcome:
        # Services collect the leftovers, and the interval keeps them from rewriting.
        properties = {"frazil.services.enabled": "true", "frazil.import.interval-ms": "86400000"}
        return outcome_of(self.tables[0].send("delta", key=["id"], properties=properties))

    def observe(self, server: Server) -> Any:
        assert self.tables[0].source_files() == self.source
        return super().observe(server)

    def check_done(self, server: Server) -> None:
        assert list(self.tables[0].history()) == [0, 1]


# Services.


class Service(Scenario):
    """A job that changes no row, however it ends."""

    may_be_resent = True
    name = ""

    def make(self, server: Server) -> Engine:
        return two_files(server)

    def prepare(self, server: Server) -> None:
        self.engine = self.make(server)
        self.tables = (self.engine.subject,)
        self.before = self.after = {"t": duckdb_rows(self.engine.subject)}

    def act(self, server: Server) -> Outcome:
        reply = server.http.post(f"{self.tables[0].path}/services/{self.name}?wait=true")
        is_done = reply.ok and reply.json()["state"] == "completed"
        return Outcome.DONE if is_done else Outcome.UNKNOWN


class Compact(Service):
    name = "compact"

    def __init__(self, version: int) -> None:
        self.version = version

    def make(self, server: Server) -> Engine:
        engine = two_files(server, self.version, {"frazil.compact.verify": "true"})
        engine.subject.write(keyed_rows(2, v="y"))
        return engine

    def check_done(self, server: Server) -> None:
        assert len(self.engine.files()) == 1 and not self.engine.delete_files()


class RewriteManifests(Service):
    """No data file is small enough to be rewritten."""

    name = "compact"

    def make(self, server: Server) -> Engine:
        settings = {"write.target-file-size-bytes": "1", "frazil.manifests.min-count": "2"}
        return two_files(server, properties=settings)

    def check_done(self, server: Server) -> None:
        assert len(self.engine.files()) == 2 and self.tables[0].status()["manifests"] == 1


class Cluster(Service):
    name = "cluster"

    def make(self, server: Server) -> Engine:
        engine = new_table(server, properties={"frazil.cluster.by": "id"})
        engine.commit(engine.data_file(keyed_rows(3, 1)), engine.data_file(keyed_rows(4, 2)))
        return engine

    def check_done(self, server: Server) -> None:
        assert len(self.engine.files()) == 1


class ConvertDeletes(Service):
    name = "deletes"

    def make(self, server: Server) -> Engine:
        engine = two_files(server)
        engine.commit(engine.equality_deletes([{"id": 1}]))
        return engine

    def check_done(self, server: Server) -> None:
        assert not self.engine.files(EQUALITY_DELETES)


class Index(Service):
    name = "index"

    def check_done(self, server: Server) -> None:
        assert self.tables[0].run(self.name)["result"]["indexed-files"] == 0


class Statistics(Service):
    name = "statistics"

    def make(self, server: Server) -> Engine:
        engine = new_table(server, partition_by=[(2, "identity")])
        engine.append(keyed_rows(1), ["x"])
        engine.subject.run(self.name)
        engine.append(keyed_rows(2, v="y"), ["y"])
        return engine

    def check_done(self, server: Server) -> None:
        metadata = self.tables[0].metadata()
        snapshots = [file["snapshot-id"] for file in metadata["partition-statistics"]]
        assert snapshots == [metadata["current-snapshot-id"]]


class Mirroring(Service):
    """New versions with vector files, a checkpoint, and the removal of expired versions."""

    name = "mirror"

    def make(self, server: Server) -> Engine:
        engine = new_table(server, 2, MIRRORED | {"frazil.mirror.checkpoint-interval": "4"})
        table, self.states = engine.subject, []
        for step in range(5):
            table.write(keyed_rows(*range(step, 500, 5 if step else 1), v=str(step)))
            self.states.append(duckdb_rows(table))
            if step == 2:
                table.run(self.name)
        expired = [snapshot["snapshot-id"] for snapshot in table.metadata()["snapshots"][:2]]
        table.commit(update("remove-snapshots", snapshot_ids=expired))
        return engine

    def observe(self, server: Server) -> Any:
        mirror = Mirror(self.tables[0])
        if mirror.numbers():
            assert mirror.rows() == self.states[mirror.numbers()[-1]]
        return super().observe(server)

    def check_done(self, server: Server) -> None:
        mirror = Mirror(self.tables[0])
        assert (mirror.numbers(), mirror.numbers(".checkpoint.parquet")) == ([2, 3, 4], [2, 4])
        assert [mirror.rows(version) for version in mirror.numbers()] == self.states[2:]
        mirror.subject.set_properties({"frazil.mirror": "none"})  # Nothing may be left of it.
        mirror.run()


class Unmirroring(Mirroring):
    def make(self, server: Server) -> Engine:
        engine = super().make(server)
        engine.subject.set_properties({"frazil.mirror": "none"})
        return engine

    def observe(self, server: Server) -> Any:
        mirror = Mirror(self.tables[0])
        if mirror.numbers() and mirror.numbers() != [0, 1, 2]:
            assert "frazilMirrorStopped" in mirror.commit_file(mirror.numbers()[-1]).read_text()
        return Service.observe(self, server)

    def check_done(self, server: Server) -> None:
        assert not Mirror(self.tables[0]).numbers()


class Retention(Service):
    name = "retention"

    def prepare(self, server: Server) -> None:
        schema = struct(*SCHEMA["fields"][:1], field(2, "at", "date"), key=(1,))
        ages = {"frazil.retention.column": "at", "frazil.retention.max-age-ms": "1"}
        engine = new_table(server, 2, ages, schema)
        old, new = datetime.date(1971, 1, 1), datetime.date(9000, 1, 1)
        engine.append([{"id": 1, "at": old}, {"id": 2, "at": new}])
        engine.append([{"id": 3, "at": old}])
        self.tables = (engine.subject,)
        self.before, self.after = self.observe(server), {"t": [{"id": 2, "at": "9000-01-01"}]}

    def allowed_after(self, outcome: Outcome) -> list[Any]:
        """A job that cannot read one file still does the other."""
        rows = self.before["t"]
        halves = [] if outcome is Outcome.DONE else [{"t": rows[:2]}, {"t": rows[1:]}]
        return super().allowed_after(outcome) + halves


class Clean(Service):
    name = "clean"

    def make(self, server: Server) -> Engine:
        engine = two_files(server, 2, NO_HISTORY | {"write.metadata.previous-versions-max": "1"})
        engine.subject.write(keyed_rows(2, v="y"))
        self.replaced = [local_path(file["file_path"]) for file in engine.files()]
        engine.subject.run("compact")
        engine.subject.write(keyed_rows(4))
        return engine

    def check_done(self, server: Server) -> None:
        assert len(self.tables[0].metadata()["snapshots"]) == 1
        self.tables[0].run(self.name)
        assert not any(file.exists() for file in self.replaced)


class Archive(Service):
    name = "clean"

    def make(self, server: Server) -> Engine:
        keep_one = {"frazil.archive.max-snapshots": "1", "frazil.archive.min-age-ms": "0"}
        engine = new_table(server, 2, keep_one | {"frazil.clean.grace-ms": "0"})
        self.history = {}
        for key in range(3):
            made = engine.commit(engine.data_file(keyed_rows(key)), remove=engine.files())
            self.history[made["snapshot-id"]] = keyed_rows(key)
        return engine

    def check_done(self, server: Server) -> None:
        subject = self.tables[0]
        subject.run(self.name)
        assert len(subject.metadata()["snapshots"]) == 1
        assert {at: subject.rows(snapshot_id=at) for at in self.history} == self.history


class Orphans(Service):
    name = "orphans"

    def make(self, server: Server) -> Engine:
        at_once = {"frazil.clean.orphan-age-ms": "0", "frazil.clean.grace-ms": "0"}
        engine = two_files(server, properties=at_once)
        self.orphan = local_path(engine.data_file(keyed_rows(9))["file_path"])
        return engine

    def check_done(self, server: Server) -> None:
        self.tables[0].run("clean")
        assert not self.orphan.exists()


# Names.


class Rename(Scenario):
    def prepare(self, server: Server) -> None:
        old = two_files(server).subject
        self.tables = (old, Subject(server, server.new_namespace(), "u"))
        self.before, self.after = {"t": keyed_rows(1, 2, 3)}, {"u": keyed_rows(1, 2, 3)}

    def act(self, server: Server) -> Outcome:
        return outcome_of(rename(*(RawTable(server.http, *t.identifier) for t in self.tables)))


class ReplaceView(Scenario):
    before, after = "select 1", "select 2"

    def prepare(self, server: Server) -> None:
        self.namespace = RawView(server.http, server.new_namespace()).create().namespace

    def act(self, server: Server) -> Outcome:
        view = RawView(server.http, self.namespace)
        return outcome_of(view.try_commit(*replace_with(view_version(self.after))))

    def observe(self, server: Server) -> Any:
        loaded = RawView(server.http, self.namespace).load()
        metadata = json.loads(local_path(loaded["metadata-location"]).read_text())
        current = metadata["current-version-id"]
        (version,) = (one for one in metadata["versions"] if one["version-id"] == current)
        return version["representations"][0]["sql"]


class Drop(Scenario):
    def prepare(self, server: Server) -> None:
        engine = two_files(server)
        self.tables, self.uuid = (engine.subject,), engine.metadata["table-uuid"]
        self.before, self.after = {"t": keyed_rows(1, 2, 3)}, {}

    def drop(self, server: Server) -> requests.Response:
        return server.http.delete(self.tables[0].iceberg_path, params={"purgeRequested": True})

    def act(self, server: Server) -> Outcome:
        return outcome_of(self.drop(server))

    def check_done(self, server: Server) -> None:
        listed = ok(server.http.get("/frazil/v1/dropped-tables"))["dropped-tables"]
        assert [table["table-uuid"] for table in listed] == [self.uuid]


class PlainDrop(Drop):
    def drop(self, server: Server) -> requests.Response:
        return server.http.delete(self.tables[0].iceberg_path)


class Restore(Drop):
    def prepare(self, server: Server) -> None:
        super().prepare(server)
        assert self.drop(server).ok
        self.before, self.after = self.after, self.before

    def act(self, server: Server) -> Outcome:
        namespace = self.tables[0].identifier[0]
        path = f"/frazil/v1/namespaces/{namespace}/dropped-tables/{self.uuid}/restore"
        return outcome_of(server.http.post(path))

    def check_done(self, server: Server) -> None:
        assert not ok(server.http.get("/frazil/v1/dropped-tables"))["dropped-tables"]


class Purge(Scenario):
    """The deletion of a purged table's files and markers, beside a table that must keep its own."""

    flags = QUICK_MARKERS

    def prepare(self, server: Server) -> None:
        self.purged = two_files(server, properties={"frazil.clean.grace-ms": "0"}).subject
        self.location = self.purged.metadata()["location"]
        self.tables = (table_beside(self.purged, "u"),)
        self.tables[0].write(keyed_rows(1))
        self.before = self.after = {"u": keyed_rows(1)}

    def has_gone(self, server: Server) -> bool:
        return not server.sql("SELECT 1 FROM dropped")

    def act(self, server: Server) -> Outcome:
        reply = server.http.delete(self.purged.iceberg_path, params={"purgeRequested": True})
        self.await_in_background(lambda: reply.ok and self.has_gone(server))
        return Outcome.DONE

    def check_done(self, server: Server) -> None:
        reply = server.http.delete(self.purged.iceberg_path, params={"purgeRequested": True})
        assert reply.status_code in (204, 404), reply.text
        await_retries(server, lambda: self.has_gone(server))
        assert not listed_files(self.location)


# The server's own life.


def start_unless_failed(scenario: Scenario, server: Server) -> None:
    """A start may fail, if it says why or is killed."""
    try:
        server.start()
    except AssertionError:
        assert scenario.has_fired() and not SANITIZER_REPORT.search(server.log), server.log
        assert "injected fault" in server.log or "frazil serve:" not in server.log, server.log


class Schedule(Service):
    """Services that start by themselves."""

    def make(self, server: Server) -> Engine:
        eager = {"frazil.compact.min-files": "2", "frazil.compact.quiet-ms": "0"}
        return two_files(server, properties=eager | {"frazil.compact.load-quiet-ms": "0"})

    def act(self, server: Server) -> Outcome:
        turn_on = update("set-properties", updates={"frazil.services.enabled": "true"})
        reply = RawTable(server.http, *self.tables[0].identifier).try_commit(turn_on)
        self.await_in_background(lambda: server.sql(COMPACTED))
        return outcome_of(reply)

    def redo(self, server: Server) -> Outcome:
        self.tables[0].set_properties({"frazil.services.enabled": "true"})
        return Outcome.DONE

    def check_done(self, server: Server) -> None:
        await_retries(server, lambda: len(self.engine.files()) == 1)
        self.tables[0].set_properties(MANUAL)
        await_jobs(server)


class Stop(Commit):
    """A clean stop, which writes the markers that are waiting."""

    def act(self, server: Server) -> Outcome:
        outcome = super().act(server)
        server.stop()
        return outcome

    def redo(self, server: Server) -> Outcome:
        return super().act(server)


class FirstStart(Scenario):
    """The migration of an empty database. A start that fails leaves it fit for the next."""

    begins_stopped = True

    def prepare(self, server: Server) -> None:
        self.tables = (Subject(server, "n"),)
        self.before = self.after = {"t": keyed_rows(1)}

    def act(self, server: Server) -> Outcome:
        start_unless_failed(self, server)
        return Outcome.DONE

    def observe(self, server: Server) -> Any:
        if not self.existing_tables(server):
            self.tables[0].write(keyed_rows(1), create="true", key="id")
        return super().observe(server)


class Resume(Compact):
    """A start that finds a job which a crash has interrupted."""

    begins_stopped = True

    def prepare(self, server: Server) -> None:
        super().prepare(server.start())
        job = self.tables[0].run(self.name, dry_run=True)["id"]
        server.stop()
        server.sql(f"UPDATE jobs SET state = 'running', dry_run = 0 WHERE id = {job}")

    def act(self, server: Server) -> Outcome:
        start_unless_failed(self, server)
        self.await_in_background(lambda: server.sql(COMPACTED))
        return Outcome.DONE

    def check_done(self, server: Server) -> None:
        self.tables[0].run(self.name)
        super().check_done(server)


class Recover(Scenario):
    """`frazil restore`, whose database appears whole or not at all."""

    begins_stopped = True

    def prepare(self, server: Server) -> None:
        first = two_files(server.start()).subject
        self.backup = server.data_dir / "backup"
        run(server, "backup", self.backup)
        self.tables = (first, table_beside(first, "u"))
        for table in self.tables:
            table.write(keyed_rows(4))
        lose_database(server)
        self.before = self.after = {"t": keyed_rows(1, 2, 3, 4), "u": keyed_rows(4)}

    def act(self, server: Server) -> Outcome:
        run(server, "restore", self.backup, code=(0, 1, 3, -signal.SIGKILL))
        return Outcome.DONE

    def revive(self, server: Server) -> None:
        if not (server.data_dir / "catalog.db").exists():
            run(server, "restore", self.backup)
        assert len(server.sql("SELECT * FROM holds")) == len(self.tables)
        server.start()


COPY_ON_WRITE = {"frazil.write.mode": "copy-on-write"}
SCENARIOS: dict[str, Callable[[], Scenario]] = {
    "commit": Commit,
    "checked-commit": lambda: Commit({"frazil.key.enforce": "true"}, KEY),
    "transaction": Transaction,
    "rebase-over-compaction": RebaseOverCompaction,
    "rebase-of-appends": RebaseOfAppends,
    "duplicate-key": lambda: Violation({"frazil.key.enforce": "true"}),
    "clash-of-appends": lambda: Violation({"frazil.commit.rebase": "appends"}),
    "rollback": Rollback,
    "upsert-v2": lambda: Upsert(2),
    "upsert-v3": lambda: Upsert(3),
    "upsert-copy-on-write": lambda: Upsert(2, COPY_ON_WRITE),
    "upsert-merging": lambda: Upsert(2, {"commit.manifest.min-count-to-merge": "2"}),
    "crowd": Crowd,
    "keyed-sum": KeyedSum,
    "tombstone": Tombstone,
    "create-by-writing": CreateByWriting,
    "stream": FollowTable,
    "read": Read,
    "import": lambda: Import(is_following=False),
    "import-again": lambda: Import(is_following=True),
    "index": Index,
    "statistics": Statistics,
    "mirror": Mirroring,
    "mirror-off": Unmirroring,
    "deletes": ConvertDeletes,
    "compact-v2": lambda: Compact(2),
    "compact-v3": lambda: Compact(3),
    "manifests": RewriteManifests,
    "cluster": Cluster,
    "retention": Retention,
    "clean": Clean,
    "archive": Archive,
    "orphans": Orphans,
    "schedule": Schedule,
    "rename": Rename,
    "replace-view": ReplaceView,
    "drop": Drop,
    "plain-drop": PlainDrop,
    "restore": Restore,
    "purge": Purge,
    "stop": Stop,
    "first-start": FirstStart,
    "resume": lambda: Resume(2),
    "recover": Recover,
} | REF_SCENARIOS
