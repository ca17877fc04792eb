"""Writing, reading and importing rows."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, product
from typing import Any

import pyarrow as pa
from deltalake import write_deltalake

from tests.faults.scenarios.common import (
    KEY,
    STREAM_HAS_LANDED,
    Properties,
    table_beside,
    two_files,
)
from tests.faults.sweep import HUNG_UP, Outcome, Scenario, outcome_of, promised
from tests.support.delta_logs import VECTORS, actions, commit, vector
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.imports import Imported
from tests.support.judges import listed_files
from tests.support.rest import (
    field,
    local_path,
    struct,
)
from tests.support.server import Server
from tests.support.soundness import await_jobs
from tests.support.streams import Stream, identifier_of
from tests.support.tables import Subject, eventually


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
