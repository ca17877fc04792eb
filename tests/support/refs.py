"""Catalog branches and tags. A `Ref` stands in for its server, so every judge works on one."""

import re
from typing import Any

import requests
from pyiceberg.catalog.rest import RestCatalog

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import stored_files
from tests.support.minio import S3Server
from tests.support.rest import Json, ok, refused
from tests.support.server import Server, Session
from tests.support.soundness import COLLECT_AT_ONCE, referenced_files
from tests.support.tables import Subject

REFS = "/frazil/v1/refs"
PREFIXED = re.compile(
    r"^(/frazil)?/v1/(?=namespaces|tables|views|trans|events|tree|doctor|dropped)"
)
# No history, no grace and no earlier metadata files, so that only refs keep a file.
BARE = COLLECT_AT_ONCE | {"write.metadata.previous-versions-max": "1"}


class RefSession(Session):
    def __init__(self, like: Session, name: str) -> None:
        super().__init__(like.url)
        self.auth, self.headers, self.name = like.auth, like.headers, name

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        return super().request(method, PREFIXED.sub(rf"\g<0>{self.name}/", url), **options)


class Ref:
    def __init__(self, server: Server, name: str = "main", http: Session | None = None) -> None:
        self.server, self.name = server, name
        self.http = RefSession(http or server.http, name)
        self.path = f"{REFS}/{name}"

    def __getattr__(self, name: str) -> Any:
        return getattr(self.server, name)

    def session(self) -> Session:
        return RefSession(self.server.session(), self.name)

    def catalog(self, **properties: str) -> RestCatalog:
        return self.server.catalog(warehouse=self.name, **properties)

    def new_namespace(self) -> str:
        return Server.new_namespace(self)

    def its(self, subject: Subject) -> Subject:
        """The table of that name on this ref."""
        return Subject(self, *subject.identifier)

    def try_fork(self, name: Any, kind: str = "branch", **members: Any) -> requests.Response:
        body = {"name": name, "type": kind, "from": self.name} | dashed(members)
        return self.http.post(REFS, json=body)

    def branch(self, name: str, kind: str = "branch") -> "Ref":
        ok(self.try_fork(name, kind))
        return Ref(self.server, name, self.http)

    def tag(self, name: str) -> "Ref":
        return self.branch(name, "tag")

    @property
    def head(self) -> str:
        return ok(self.http.get(self.path))["head"]

    def delete(self) -> None:
        reply = self.http.delete(self.path)
        assert reply.status_code == 204, reply.text

    def diff(self, against: str = "main") -> list[tuple[str, str]]:
        reply = ok(self.http.get(f"{self.path}/diff", params={"against": against}))
        return [(change["change"], dotted(change)) for change in reply["changes"]]

    def try_merge(self, into: str = "main", **members: Any) -> requests.Response:
        return self.http.post(f"{self.path}/merge", json={"into": into} | dashed(members))

    def merge(self, into: str = "main") -> Json:
        """Checks on the way that a dry run foretells the merge, and changes nothing."""
        target = Ref(self.server, into, self.http)
        before = target.head
        foretold = ok(self.try_merge(into, dry_run=True))
        assert not foretold["conflicts"] and not foretold["merged"] and target.head == before, (
            foretold
        )
        merged = ok(self.try_merge(into))
        assert merged["merged"] and outline(merged) == outline(foretold)
        return merged

    def conflicts(self, into: str = "main") -> dict[str, str]:
        """The reason for each, once a merge has been refused and has changed nothing."""
        target = Ref(self.server, into, self.http)
        before = target.head
        foretold, reply = ok(self.try_merge(into, dry_run=True)), self.try_merge(into)
        refused(reply, 409, "nothing was changed", "MergeConflictException")
        assert reply.json()["conflicts"] == foretold["conflicts"] and target.head == before
        return {dotted(conflict): conflict["reason"] for conflict in foretold["conflicts"]}


def dashed(members: Json) -> Json:
    return {name.replace("_", "-"): value for name, value in members.items()}


def dotted(named: Json) -> str:
    return ".".join([*named["namespace"], *([named["name"]] if "name" in named else [])])


def outline(merge: Json) -> list[tuple[str, str, bool]]:
    return [(change["change"], dotted(change), change["combined"]) for change in merge["changes"]]


def filled(ref: Ref, version: int = 2, properties: Json | None = None, **options: Any) -> Subject:
    """A new table with the keys 1 and 2."""
    table = new_table(ref, version, properties, **options).subject
    table.write(keyed_rows(1, 2))
    return table


def bare_table(ref: Ref, version: int = 2, **properties: str) -> Subject:
    return filled(ref, version, BARE | properties)


def reason(ref: Ref) -> str:
    """For its one conflict with main."""
    (only,) = ref.conflicts().values()
    return only


def roll_back(subject: Subject, snapshot_id: str) -> None:
    ok(subject.server.http.post(f"{subject.path}/rollback", params={"snapshot-id": snapshot_id}))


def tidy(subject: Subject) -> None:
    for service in ("clean", "orphans", "clean"):
        subject.run(service)


def assert_holds_just(keeper: Subject, *others: Subject, minio: S3Server | None = None) -> None:
    """Once the first is cleaned, a BARE table has the files of these versions, and no more."""
    location = keeper.metadata()["location"]
    for _ in range(3):
        keeper.run("clean")
    stored = {file for file in stored_files(location, minio) if "/_frazil/index/" not in file}
    assert stored == set().union(*map(referenced_files, (keeper, *others)))


def assert_history_is_valid(subject: Subject) -> None:
    """As the specification has it: numbers rise along the line, and no row id is given twice."""
    metadata = subject.metadata()
    snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in metadata["snapshots"]}
    assert len(snapshots) == len(metadata["snapshots"])
    number, row_id = metadata.get("last-sequence-number", 0) + 1, metadata.get("next-row-id")
    snapshot = snapshots.get(metadata.get("current-snapshot-id"))
    while snapshot and metadata["format-version"] > 1:
        assert snapshot["sequence-number"] < number
        if "first-row-id" in snapshot:
            assert snapshot["first-row-id"] + snapshot["added-rows"] <= row_id
            row_id = snapshot["first-row-id"]
        number, snapshot = (
            snapshot["sequence-number"],
            snapshots.get(snapshot.get("parent-snapshot-id")),
        )
