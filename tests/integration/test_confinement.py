"""A principal who may write one namespace tries to reach other files through the server."""

import json
import os
import secrets
import time
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.accounts import WITH_AUTH, User
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.rest import (
    RawTable,
    RawView,
    add_to,
    field,
    first_updates,
    local_path,
    ok,
    refused,
    snapshot,
    struct,
    table_change,
    transact,
    update,
)
from tests.support.tables import KEYED, MANUAL, NO_HISTORY, Subject, lines, ndjson

SECRET = "the neighbour's secret"
OUTSIDE = "outside the table's folders"
PATHS = ["write.data.path", "write.metadata.path"]
CREATE = [{"type": "assert-create"}]


class Scene:
    """The user's table `own`, and another whose rows have been read, and so are in every cache."""

    def __init__(self, server, **options):
        self.server = server
        self.victim = new_table(server)
        self.file = self.victim.append(keyed_rows(1, 2, v=SECRET))
        self.folder = self.victim.metadata["location"]
        assert self.victim.subject.get(1)["v"] == SECRET
        self.engine = new_table(server, **options)
        self.namespace = self.engine.subject.identifier[0]
        self.user = User(server).may("manage", self.namespace)
        self.http, self.path = self.user.http, self.engine.subject.path
        self.own = RawTable(self.http, self.namespace)
        self.before = self.files()

    def files(self):
        """But for markers, which the server writes when it will."""
        return sorted(local_path(self.folder).glob("[!_]*/**/*"))

    def table(self, name="new"):
        return RawTable(self.http, self.namespace, name)

    def send(self):
        """Commits, as the user, what the engine has staged."""
        return self.http.post(self.own.path, json=self.engine.request)

    def run(self, service, **options):
        return self.http.post(f"{self.path}/services/{service}", params={"wait": True} | options)

    def assert_unreadable(self):
        replies = [self.http.get(f"{self.path}/{route}") for route in ("rows", "rows/1", "changes")]
        replies.append(self.http.post(f"{self.path}/lookup", data=ndjson([{"id": 1}])))
        replies.append(self.http.post(f"{self.path}/rows", data=ndjson([{"id": 1, "v": "x"}])))
        for reply in replies:
            refused(reply, 403, OUTSIDE)
        for reply in (self.run("compact", full=True), self.run("statistics"), self.run("index")):
            assert SECRET not in reply.text
        for file in local_path(self.engine.metadata["location"]).rglob("*.parquet"):
            assert SECRET not in str(pq.read_table(file).to_pylist())


@pytest.fixture
def scene(guarded):
    return Scene(guarded)


def free_folder(server):
    return f"file://{server.warehouse}/{secrets.token_hex(8)}"


def first_commit(table_uuid, location):
    return [
        update("assign-uuid", uuid=table_uuid),
        *first_updates(location),
    ]


@pytest.mark.parametrize("dropped", [False, True])
def test_a_foreign_manifest_list_is_not_read(scene, dropped):
    if dropped:
        RawTable(scene.server.http, *scene.victim.subject.identifier).drop()
    stolen = snapshot(1, manifest_list=scene.victim.head["manifest-list"])
    scene.own.commit(*add_to("main", stolen))
    scene.assert_unreadable()
    refused(scene.http.post(f"{scene.own.path}/plan", json={}), 403, OUTSIDE)
    assert scene.file["file_path"] not in scene.http.get(f"{scene.path}/status").text


def test_a_foreign_manifest_is_not_read(scene):
    copy = scene.engine.read(scene.victim.head["manifest-list"])
    own_list = scene.engine.write("metadata/snap-*.avro", copy)
    scene.own.commit(*add_to("main", snapshot(1, manifest_list=own_list)))
    scene.assert_unreadable()
    refused(scene.http.post(f"{scene.own.path}/plan", json={}), 403, OUTSIDE)


def test_a_foreign_data_file_is_not_read_or_copied(scene):
    scene.engine.stage(scene.file, scene.engine.data_file(keyed_rows(9)))
    ok(scene.send())
    scene.assert_unreadable()
    assert OUTSIDE in scene.run("compact", full=True).text


def test_a_foreign_delete_file_is_not_read(scene):
    scene.engine.append(keyed_rows(1, 2))
    scene.engine.stage(scene.victim.equality_deletes([{"id": 1}]))
    ok(scene.send())
    refused(scene.http.get(f"{scene.path}/rows"), 403, OUTSIDE)


def test_checks_do_not_quote_foreign_rows(guarded):
    scene = Scene(guarded, properties={"frazil.check.short": "v = 'x'"})
    scene.engine.stage(scene.file)
    refused(scene.send(), 403, OUTSIDE)

    staged = ok(scene.table().try_create(stage_create=True))["metadata"]
    updates = first_commit(staged["table-uuid"], staged["location"])
    updates += [update("set-properties", updates={"frazil.check.short": "v = 'x'"})]
    updates += add_to("main", snapshot(1, manifest_list=scene.victim.head["manifest-list"]))
    refused(scene.table().try_commit(*updates, requires=CREATE), 403, OUTSIDE)


def test_a_stale_commit_is_not_rebased_from_foreign_files(scene):
    for key in (7, 8):
        scene.engine.append(keyed_rows(key))
    parent = scene.engine.head
    scene.engine.subject.run("compact", full=True)
    stolen = snapshot(3, parent, manifest_list=scene.victim.head["manifest-list"])
    scene.engine.request["updates"] = add_to("main", stolen)
    refused(scene.send(), 409, OUTSIDE)


def test_foreign_side_state_is_not_read_from_the_cache(guarded):
    schema = struct(field(1, "id", "long", True), field(2, "ts", "long"), key=(1,))
    options = {"schema": schema, "properties": {"frazil.merge.order-by": "ts"}}
    other, scene = new_table(guarded, **options), Scene(guarded, **options)
    other.subject.write([{"id": 1, "ts": 5}], op="delete")
    assert other.subject.write([{"id": 1, "ts": 4}]) == {"skipped": 1}
    state = other.refresh().head["summary"]["frazil.side-state"]
    scene.engine.stage(summary={"frazil.side-state": state})
    ok(scene.send())
    refused(scene.http.post(f"{scene.path}/rows", data=ndjson([{"id": 1, "ts": 4}])), 403, OUTSIDE)


def test_cleaning_deletes_no_foreign_file(guarded):
    scene = Scene(guarded, properties=NO_HISTORY)
    target = scene.file["file_path"]
    scene.engine.append(keyed_rows(9))
    added = scene.engine.stage(scene.file, summary={"frazil.row-map": target})
    sizes = {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}
    statistics = {"snapshot-id": added["snapshot-id"], "statistics-path": target} | sizes
    scene.engine.request["updates"] += [update("set-statistics", statistics=statistics)]
    ok(scene.send())
    scene.engine.commit(remove=[scene.file], operation="delete")
    for service in ("clean", "clean", "orphans"):
        assert ok(scene.run(service))["state"] == "completed"
    assert len(scene.own.metadata["snapshots"]) == 1
    assert scene.files() == scene.before


@pytest.mark.parametrize("dropped", [False, True])
def test_a_folder_with_anothers_files_cannot_be_claimed(scene, dropped):
    if dropped:
        RawTable(scene.server.http, *scene.victim.subject.identifier).drop()
    view = RawView(scene.http, scene.namespace).create()
    staged = ok(scene.table().try_create(stage_create=True))["metadata"]["table-uuid"]
    for folder in (scene.folder, f"{scene.folder}/data", f"{scene.folder}/./data//"):
        moves = [update("set-location", location=folder)]
        moves += [update("set-properties", updates={key: folder}) for key in PATHS]
        replies = [scene.own.try_commit(move) for move in moves]
        replies += [view.try_commit(moves[0]), view.try_commit(moves[2])]
        replies += [RawView(scene.http, scene.namespace, "w").try_create(location=folder)]
        replies += [scene.table().try_commit(*first_commit(staged, folder), requires=CREATE)]
        for members in [{"location": folder}] + [{"properties": {key: folder}} for key in PATHS]:
            replies += [scene.table().try_create(**members, stage_create=s) for s in (False, True)]
        other = scene.table(secrets.token_hex(4)).create()
        replies += [transact(scene.http, table_change(scene.own, moves[0]), table_change(other))]
        for reply in replies:
            refused(reply, *((403, "is not empty") if dropped else (400, "folder that is in use")))
            assert scene.victim.subject.identifier[0] not in reply.text
    assert scene.files() == scene.before


def test_a_folder_above_another_or_a_root_cannot_be_written_to(scene):
    outer = free_folder(scene.server)
    RawTable(scene.server.http, scene.server.new_namespace()).create(
        properties={"write.data.path": f"{outer}/inner"}
    )
    for folder in (outer, f"{outer}/inner", f"{outer}/inner/x"):
        move = update("set-properties", updates={"write.data.path": folder})
        refused(scene.own.try_commit(move), 400, "folder that is in use")
    move = update("set-properties", updates={"write.data.path": str(scene.server.warehouse)})
    refused(scene.own.try_commit(move), 400, "needs a folder of its own")


def test_a_purge_is_not_called_off_by_a_claim(scene):
    path = scene.victim.subject.iceberg_path
    assert scene.server.http.delete(path, params={"purgeRequested": True}).status_code == 204
    refused(scene.table().try_create(location=f"{scene.folder}/empty"), 400, "purged table")


def test_empty_folders_may_be_claimed_and_stay_readable(scene):
    for move in (
        update("set-location", location=free_folder(scene.server)),
        update("set-properties", updates={key: free_folder(scene.server) for key in PATHS}),
    ):
        ok(scene.http.post(f"{scene.path}/rows", data=ndjson(keyed_rows(len(move["action"])))))
        scene.own.commit(move)
    assert ok(scene.run("compact", full=True))["state"] == "completed"
    assert sorted(scene.engine.subject.load().scan().to_arrow()["id"].to_pylist()) == [12, 14]


@pytest.mark.parametrize("dropped", [False, True])
def test_a_uuid_cannot_be_chosen(scene, dropped):
    if dropped:
        RawTable(scene.server.http, *scene.victim.subject.identifier).drop()
    updates = first_commit(scene.victim.metadata["table-uuid"], free_folder(scene.server))
    reply = scene.table().try_commit(*updates, requires=CREATE)
    refused(reply, 403, "may choose a UUID")
    assert scene.victim.subject.identifier[0] not in reply.text
    changes = [table_change(scene.table(), *updates, requires=CREATE), table_change(scene.own)]
    refused(transact(scene.http, *changes), 403, "may choose a UUID")
    by_root = RawTable(scene.server.http, scene.namespace, "new")
    by_root.commit(*first_commit(str(uuid.uuid4()), free_folder(scene.server)), requires=CREATE)


def test_a_staged_table_keeps_its_folder_for_its_name(start_server):
    server = start_server(*WITH_AUTH)
    scene, folder = Scene(server), free_folder(server)
    catalog, name = scene.user.catalog(), (scene.namespace, "staged")
    rows = pa.Table.from_pylist(keyed_rows(1), KEYED.as_arrow())
    catalog.create_table_transaction(name, KEYED, location=folder).append(rows)  # Abandoned.
    transaction = catalog.create_table_transaction(name, KEYED, location=folder)
    transaction.append(rows)
    staged = str(transaction.table_metadata.table_uuid)
    server.restart()
    refused(scene.table().try_create(location=f"{folder}/empty"), 400, "folder that is in use")
    updates = first_commit(staged, free_folder(server))
    refused(scene.table().try_commit(*updates, requires=CREATE), 403, "may choose a UUID")
    transaction.commit_transaction()
    assert Subject(server, *name).rows() == keyed_rows(1)
    scene.table("staged").drop()
    refused(scene.table("staged").try_commit(*updates, requires=CREATE), 403, "may choose a UUID")
    refused(scene.table("staged").try_create(location=folder), 403, "is not empty")


def test_only_a_manager_of_the_catalog_lends_folders(scene):
    lent = {"frazil.read-locations": f"{free_folder(scene.server)}, {scene.folder}/data"}
    lend = update("set-properties", updates=lent)
    refused(scene.own.try_commit(lend), 403, "Only a manager")
    refused(scene.table().try_create(properties=lent), 403, "Only a manager")
    by_root = RawTable(scene.server.http, scene.namespace)
    beyond = update("set-properties", updates={"frazil.read-locations": "/elsewhere"})
    refused(by_root.try_commit(beyond), 403, "outside the allowed locations")

    by_root.commit(lend)
    scene.engine.commit(scene.file)
    assert lines(scene.http.get(f"{scene.path}/rows")) == keyed_rows(1, 2, v=SECRET)
    move = update("set-location", location=f"{scene.folder}/data")
    refused(scene.own.try_commit(move), 400, "folder that is in use")
    by_root.commit(update("remove-properties", removals=list(lent)))
    refused(scene.http.get(f"{scene.path}/rows"), 403, OUTSIDE)


def test_the_folder_of_a_registered_file_is_not_lent(scene):
    folder = local_path(free_folder(scene.server))
    folder.mkdir()
    (folder / "other.parquet").write_bytes(scene.engine.read(scene.file["file_path"]))
    scene.engine.commit(scene.file | {"file_path": f"file://{folder}/other.parquet"})
    (folder / "t.metadata.json").write_text(json.dumps(scene.own.metadata))
    by_root = RawTable(scene.server.http, scene.namespace)
    ok(by_root.register(folder / "t.metadata.json", overwrite=True))
    refused(scene.http.get(f"{scene.path}/rows"), 403, OUTSIDE)


def test_an_overwritten_metadata_file_gains_nothing(start_server):
    scene = Scene(start_server(*WITH_AUTH))
    scene.engine.commit(scene.file)
    loaded = scene.own.load()

    def overwrite(**members):
        local_path(loaded["metadata-location"]).write_text(json.dumps(loaded["metadata"] | members))
        scene.server.restart()

    for members in ({"location": scene.folder}, {"properties": {PATHS[0]: scene.folder}}):
        overwrite(**members)
        assert "has been overwritten" in scene.run("orphans").text
    overwrite(properties=MANUAL | {"frazil.read-locations": scene.folder})
    scene.own.commit(update("set-properties", updates={"a": "b"}))
    refused(scene.http.get(f"{scene.path}/rows"), 403, OUTSIDE)
    assert scene.files() == scene.before


def test_without_authentication_a_table_may_name_any_file_in_the_roots(server):
    file = new_table(server).append(keyed_rows(1))
    engine = Engine(Subject.create(server))
    engine.commit(file)
    assert engine.subject.rows() == keyed_rows(1)


@pytest.mark.parametrize("is_past", [False, True])
def test_a_restore_does_not_take_back_a_folder_that_another_has_used(guarded, is_past):
    namespace, outer = guarded.new_namespace(), free_folder(guarded)
    user, folder = User(guarded).may("manage", namespace), f"{outer}/inner"
    own = RawTable(user.http, namespace).create(location=folder)
    if is_past:
        own.commit(update("set-location", location=free_folder(guarded)))
    restore = (
        f"/frazil/v1/namespaces/{namespace}/dropped-tables/{own.metadata['table-uuid']}/restore"
    )
    own.drop()
    other = RawTable(guarded.http, guarded.new_namespace())
    other.create(properties={"write.data.path": outer})
    refused(user.http.post(restore), 400, "folder that is in use")
    other.drop()
    ok(user.http.post(restore))

    own.drop()
    theirs = local_path(other.create(location=folder).load()["metadata-location"])
    other.drop()
    os.utime(theirs, (time.time() + 1,) * 2)  # A file's time may lag the clock by a tick.
    refused(user.http.post(restore), 403, "was written after the drop")
    assert not own.exists()
