"""Table services."""

import datetime
from typing import Any

from tests.faults.scenarios.common import (
    two_files,
)
from tests.faults.sweep import Outcome, Scenario
from tests.support.handmade_tables import EQUALITY_DELETES, Engine, keyed_rows, new_table
from tests.support.judges import duckdb_rows
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.rest import (
    SCHEMA,
    field,
    local_path,
    struct,
    update,
)
from tests.support.server import Server
from tests.support.tables import NO_HISTORY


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
