"""Runs a scenario again and again from one saved state, each time with another call failing."""

import enum
import shutil
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from tests.support import soundness
from tests.support.paths import BUILD
from tests.support.recovery import NO_MARKERS
from tests.support.rest import ok
from tests.support.server import WAIT_SECONDS, Server
from tests.support.tables import Subject, eventually

# Idle workers repeat these for ever, so only the first of each is failed.
POLLS = ("WHERE state = 'queued' AND service", "ORDER BY due_ms LIMIT", "token = jobs.lease)")
DURABLE = ("db.commit", "store.writer_finish", "store.remove")
WRITING = ("db.begin", "store.write", "store.make_folder")
HUNG_UP = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)
IDS = range(12)  # Scenarios use no others.


class Outcome(enum.Enum):
    """Each with the words for a breach of its promise."""

    DONE = "what was acknowledged is not there"
    REFUSED = "what was refused took effect"
    UNKNOWN = "it took effect in part"


def promised(outcome: Outcome, before: Any, after: Any) -> list[Any]:
    """The states that keep the promise."""
    return {Outcome.DONE: [after], Outcome.REFUSED: [before]}.get(outcome, [before, after])


def outcome_of(reply: requests.Response) -> Outcome:
    """What the reply promises."""
    if reply.ok:
        return Outcome.DONE
    is_unknown = reply.json()["error"]["type"] == "CommitStateUnknownException"
    return Outcome.UNKNOWN if is_unknown else Outcome.REFUSED


class Scenario:
    """Something that takes a catalog from the state `before` to the state `after`."""

    flags: tuple[str, ...] = NO_MARKERS
    tables: tuple[Subject, ...] = ()
    before: Any
    after: Any
    may_be_resent = False  # Even once it has landed.
    begins_stopped = False  # `act` then starts the server.
    has_fired: Callable[[], bool]  # For `act`. The sweep sets it.

    def prepare(self, server: Server) -> None:
        raise NotImplementedError

    def act(self, server: Server) -> Outcome:
        raise NotImplementedError

    def allowed_after(self, outcome: Outcome) -> list[Any]:
        return promised(outcome, self.before, self.after)

    def redo(self, server: Server) -> Outcome:
        return self.act(server)

    def revive(self, server: Server) -> None:
        """Starts a server that `act` has left stopped."""
        server.start()

    def existing_tables(self, server: Server) -> list[Subject]:
        return [table for table in self.tables if server.http.head(table.iceberg_path).ok]

    def observe(self, server: Server) -> Any:
        """Each table's rows, with every check of its soundness."""
        tables = self.existing_tables(server)
        return {table.identifier[1]: soundness.sound_rows(table, IDS) for table in tables}

    def await_in_background(self, has_ended: Callable[[], Any]) -> None:
        """For `act`, where no reply tells the end. `has_ended` must send no request."""
        eventually(lambda: self.has_fired() or has_ended())

    def check_done(self, server: Server) -> None:
        """Asserts what `observe` cannot tell."""


@dataclass(frozen=True)
class Fault:
    mode: str  # See injector.c.
    site: str
    number: int

    def __str__(self) -> str:
        return f"{self.mode} call {self.number} of {self.site}"


def modes_for(site: str) -> list[str]:
    """A read that fails is the same failure before and after, since it has no effect."""
    if site.startswith(DURABLE):
        unknowable = [] if site.startswith("store.remove") else ["lost"]
        return ["before", *unknowable, "after", "outage", "crash"]
    writes = site.startswith(WRITING) or (site.startswith("db.run") and site[7:13] != "SELECT")
    return ["before", "after"] if writes else ["before"]


class Sweep:
    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.scenario, self.saved, self.trace = scenario, folder / "saved", folder / "trace"
        self.server = Server(folder, scenario.flags)
        self.server.binary = BUILD / "frazil_faulty"
        self.server.data_dir.mkdir()
        scenario.has_fired = self._has_fired
        try:
            scenario.prepare(self.server if scenario.begins_stopped else self.server.start())
        finally:
            self.server.stop()
        shutil.copytree(self.server.data_dir, self.saved)

    def faults(self) -> list[Fault]:
        """Every way to fail every call that the scenario makes when nothing fails."""
        return [
            Fault(mode, site, number)
            for site, count in sorted(Counter(self.run(None)).items())
            for number in range(1, 2 if any(poll in site for poll in POLLS) else count + 1)
            for mode in modes_for(site)
        ]

    def fires(self, fault: Fault) -> bool:
        """False where this run made fewer calls, as background work may."""
        try:
            return f"!{fault.site}" in self.run(fault)
        except Exception as error:
            error.add_note(f"The fault: {fault}\nThe last log:\n{self.server.log}")
            raise

    def run(self, fault: Fault | None) -> list[str]:
        """Returns the sites of the calls that were made."""
        server = self.server
        shutil.rmtree(server.data_dir)
        shutil.copytree(self.saved, server.data_dir)
        server.env = {"FAULT_TRACE": str(self.trace)}
        if fault:
            server.env |= {"FAULT_MODE": fault.mode, "FAULT_SITE": fault.site}
            server.env |= {"FAULT_NUMBER": str(fault.number)}
        try:
            with self._tracing() as calls:
                outcome = self._act(may_crash=bool(fault and fault.mode == "crash"))
            assert fault or outcome is Outcome.DONE
            if fault and fault.mode == "crash" and f"!{fault.site}" in calls and server.process:
                server.kill()
            if not server.process:
                self.scenario.revive(server)
            self._check_outcome(outcome)
            self._check_afterlife()
        finally:
            if server.process:
                with suppress(AssertionError):  # Another failure is on its way up.
                    server.kill()
        return calls

    def _has_fired(self) -> bool:
        return not self.trace.exists() or "\n!" in "\n" + self.trace.read_text()

    @contextmanager
    def _tracing(self) -> Iterator[list[str]]:
        if not self.scenario.begins_stopped:
            self.server.start()
        calls: list[str] = []
        self.trace.touch()
        try:
            yield calls
        finally:
            ended = self.trace.replace(self.trace.with_suffix(".ended"))
        calls += ended.read_text().splitlines()

    def _act(self, may_crash: bool) -> Outcome:
        process = self.server.process
        try:
            return self.scenario.act(self.server)
        except (*HUNG_UP, AssertionError):
            if not (may_crash and process and process.wait(WAIT_SECONDS) == -signal.SIGKILL):
                raise
            return Outcome.UNKNOWN

    def _check_outcome(self, outcome: Outcome) -> None:
        scenario, server = self.scenario, self.server
        soundness.await_jobs(server)
        state = scenario.observe(server)
        assert state in scenario.allowed_after(outcome), f"{outcome.value}: {state}"
        if outcome is not Outcome.DONE and (state != scenario.after or scenario.may_be_resent):
            assert scenario.redo(server) is Outcome.DONE, "a second try failed, with no fault"
        scenario.check_done(server)

    def _check_afterlife(self) -> None:
        scenario, server = self.scenario, self.server
        server.restart()
        tables = scenario.existing_tables(server)
        for table in tables:
            soundness.assert_files_exist(table)
            soundness.assert_leftovers_collected(table)
        assert scenario.observe(server) == scenario.after, "it did not last"
        loads = [ok(server.http.get(table.iceberg_path)) for table in tables]
        server.stop()
        for loaded in loads:
            soundness.assert_marked(loaded)
        assert not server.sql("SELECT * FROM deletions WHERE job <> 0"), "no job will let go"
