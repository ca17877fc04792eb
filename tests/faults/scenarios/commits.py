"""Commits, transactions and rollback."""

from tests.faults.scenarios.common import Properties, table_beside, two_files
from tests.faults.sweep import Outcome, Scenario, outcome_of
from tests.support.handmade_tables import Engine, keyed_rows
from tests.support.server import Server
from tests.support.streams import identifier_of
from tests.support.tables import Subject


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
