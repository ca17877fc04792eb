"""The server's own life: scheduling, stopping, starting and recovering."""

import signal
from typing import Any

from tests.faults.scenarios.commits import Commit
from tests.faults.scenarios.common import COMPACTED, await_retries, table_beside, two_files
from tests.faults.scenarios.services import Compact, Service
from tests.faults.sweep import Outcome, Scenario, outcome_of
from tests.support.handmade_tables import Engine, keyed_rows
from tests.support.recovery import lose_database, run
from tests.support.rest import (
    RawTable,
    update,
)
from tests.support.server import SANITIZER_REPORT, Server
from tests.support.soundness import await_jobs
from tests.support.tables import MANUAL, Subject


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
