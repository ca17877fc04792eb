"""Making, merging and deleting catalog refs."""

from typing import Any

from tests.faults.sweep import IDS, Outcome, Scenario, outcome_of
from tests.support.handmade_tables import keyed_rows
from tests.support.refs import REFS, Ref
from tests.support.rest import RawTable, ok
from tests.support.server import Server
from tests.support.soundness import sound_rows
from tests.support.tables import MANUAL, Subject


class OnRefs(Scenario):
    """Main has the tables `t` and `u`. The state is their rows, and whether `dev` has its own."""

    def prepare(self, server: Server) -> None:
        namespace = server.new_namespace()
        self.tables = tuple(Subject(server, namespace, name) for name in "tu")
        for table in self.tables:
            properties = MANUAL | {"format-version": "3"}
            RawTable(server.http, *table.identifier).create(properties=properties)
            table.write(keyed_rows(1))

    def has_dev(self, server: Server) -> bool:
        return "dev" in [ref["name"] for ref in ok(server.http.get(REFS))["refs"]]

    def observe(self, server: Server) -> Any:
        state = super().observe(server)
        if self.has_dev(server):
            state["dev"] = sound_rows(Ref(server, "dev").its(self.tables[0]), IDS)
        return state


class Fork(OnRefs):
    def prepare(self, server: Server) -> None:
        super().prepare(server)
        self.before = {"t": keyed_rows(1), "u": keyed_rows(1)}
        self.after = self.before | {"dev": keyed_rows(1)}

    def act(self, server: Server) -> Outcome:
        return outcome_of(Ref(server).try_fork("dev"))


class DeleteBranch(OnRefs):
    """Whatever fails, the branch's files are freed in the end, and none of main's."""

    def prepare(self, server: Server) -> None:
        super().prepare(server)
        Ref(server).branch("dev").its(self.tables[0]).write(keyed_rows(2))
        self.tables[0].write(keyed_rows(3), op="overwrite-table")
        self.after = {"t": keyed_rows(3), "u": keyed_rows(1)}
        self.before = self.after | {"dev": keyed_rows(1, 2)}

    def act(self, server: Server) -> Outcome:
        return outcome_of(server.http.delete(f"{REFS}/dev"))


class Merge(OnRefs):
    """One table is combined, and the other is taken as it is."""

    may_be_resent = True

    def prepare(self, server: Server) -> None:
        super().prepare(server)
        dev = Ref(server).branch("dev")
        for table in self.tables:
            dev.its(table).write(keyed_rows(2))
        self.tables[0].write(keyed_rows(3))
        self.before = {"t": keyed_rows(1, 3), "u": keyed_rows(1)}
        self.after = {"t": keyed_rows(1, 2, 3), "u": keyed_rows(1, 2)}

    def act(self, server: Server) -> Outcome:
        return outcome_of(Ref(server, "dev").try_merge())

    def observe(self, server: Server) -> Any:
        state = super().observe(server)
        assert state.pop("dev", keyed_rows(1, 2)) == keyed_rows(1, 2)
        return state

    def check_done(self, server: Server) -> None:
        # A crash leaves the merge's frozen source, which is pruned an hour later.
        server.sql("UPDATE refs SET created_ms = 0")
        Ref(server, "dev").delete()
