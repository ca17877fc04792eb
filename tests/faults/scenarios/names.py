"""Renames, views, drops and purges."""

import json
from typing import Any

import requests

from tests.faults.scenarios.common import await_retries, table_beside, two_files
from tests.faults.sweep import Outcome, Scenario, outcome_of
from tests.support.handmade_tables import keyed_rows
from tests.support.judges import listed_files
from tests.support.recovery import QUICK_MARKERS
from tests.support.rest import (
    RawTable,
    RawView,
    local_path,
    ok,
    rename,
    replace_with,
    view_version,
)
from tests.support.server import Server
from tests.support.tables import Subject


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
