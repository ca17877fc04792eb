"""`frazil doctor` finds what is wrong with a table, and a dropped table can be brought back."""

import json
import os

import pyarrow.parquet as pq
import pytest

from tests.support.accounts import User
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows
from tests.support.recovery import run
from tests.support.rest import RawTable, local_path, ok, refused
from tests.support.tables import MANUAL, Subject, eventually

DAY_MS = 86_400_000


def doctor(subject, code):
    return run(subject.server, "doctor", "--table", ".".join(subject.identifier), code=code)


def dropped(http, namespace):
    tables = ok(http.get("/frazil/v1/dropped-tables"))["dropped-tables"]
    return [table for table in tables if table["namespace"] == [namespace]]


def restore(http, namespace, uuid, **body):
    path = f"/frazil/v1/namespaces/{namespace}/dropped-tables/{uuid}/restore"
    return http.post(path, json=body or None)


def drop(subject, purge=False):
    reply = subject.server.http.delete(subject.iceberg_path, params={"purgeRequested": purge})
    assert reply.status_code == 204


def test_each_missing_file_is_named(server):
    engine = new_table(server)
    old = engine.append(keyed_rows(1))
    engine.commit(engine.data_file(keyed_rows(2, 3, 3)), remove=[old])
    engine.subject.write(keyed_rows(2, v="y"))
    name = ".".join(engine.subject.identifier)
    (report,) = json.loads(run(server, "doctor", "--table", name, "--json"))["tables"]
    assert (report["passed"], report["hold"], report["indexed-rows"]) == (True, "none", 3)
    assert report["notes"] == ["2 rows share their key with another"]

    table = engine.subject.load()
    head = table.current_snapshot()
    files = [old["file_path"], table.metadata_location, head.manifest_list]
    files += [head.manifests(table.io)[0].manifest_path]
    files += [file.file_path for task in table.scan().plan_files() for file in task.delete_files]
    for file in map(local_path, files):
        contents = file.read_bytes()
        file.unlink()
        assert file.name in doctor(engine.subject, 3)
        file.write_bytes(contents)
    doctor(engine.subject, 0)
    assert "no table no.such" in doctor(Subject(server, "no", "such"), 4)


def test_a_large_table_is_checked_against_one_listing(server):
    engine = new_table(server)
    files = [engine.data_file(keyed_rows(key)) for key in range(70)]
    engine.commit(*files)
    assert "73 files, 70 indexed rows" in doctor(engine.subject, 0)
    local_path(files[40]["file_path"]).unlink()
    assert doctor(engine.subject, 3).count("is missing") == 1


def test_an_index_that_disagrees_with_the_data_is_discarded(server):
    engine = new_table(server)
    file = local_path(engine.append(keyed_rows(1, 2))["file_path"])
    other = local_path(engine.data_file(keyed_rows(2, 1))["file_path"])
    assert file.stat().st_size == other.stat().st_size
    engine.subject.run("index")
    other.replace(file)
    assert f"{file.name} has other keys" in doctor(engine.subject, 3)
    doctor(engine.subject, 0)
    assert engine.subject.lookup([{"id": 2}, {"id": 1}]) == pq.read_table(file).to_pylist()


@pytest.mark.parametrize("purge", [False, True])
def test_a_dropped_table_comes_back(server, purge):
    engine = new_table(server, properties={"history.expire.max-snapshot-age-ms": "0"})
    engine.append(keyed_rows(1, 2))
    subject, uuid = engine.subject, engine.metadata["table-uuid"]
    namespace = subject.identifier[0]
    drop(subject, purge)
    (listed,) = dropped(server.http, namespace)
    lifetime_ms = listed["restorable-until-ms"] - listed["dropped-ms"]
    assert (listed["purge"], lifetime_ms) == (purge, DAY_MS // 24 if purge else 7 * DAY_MS)

    successor = RawTable(server.http, namespace).create()
    refused(restore(server.http, namespace, uuid), 409, "already exists")
    refused(restore(server.http, namespace, uuid, name=".."), 400, "name")
    refused(restore(server.http, server.new_namespace(), uuid), 404, "was dropped from")
    successor.drop()
    run(server, "dropped", "restore", uuid)
    refused(restore(server.http, namespace, uuid, name="again"), 404, uuid)
    subject.set_properties({"frazil.clean.grace-ms": "0"})
    subject.write(keyed_rows(3))
    assert "note" not in subject.run("clean")["result"]  # It is not taken for a registered one.
    assert_rows(engine, keyed_rows(1, 2, 3))


def test_the_time_to_restore_is_the_tables_to_state(server):
    spared = new_table(
        server, 2, {"frazil.clean.grace-ms": "0", "frazil.clean.restore-ms": "90000"}
    )
    file = local_path(spared.append(keyed_rows(1))["file_path"])
    late = new_table(server, 2, {"frazil.clean.restore-ms": "0"})
    purged = new_table(server, 2, {"frazil.clean.grace-ms": "0"})
    for engine in (spared, late, purged):
        drop(engine.subject, purge=engine is not late)
    eventually(lambda: not local_path(purged.metadata["location"]).exists())
    for engine in (late, purged):
        reply = restore(server.http, engine.subject.identifier[0], engine.metadata["table-uuid"])
        refused(reply, 404, "has passed")
    assert file.exists() and dropped(server.http, spared.subject.identifier[0])


def test_a_table_that_an_engine_purged_is_refused(server):
    engine = new_table(server)
    file = engine.append(keyed_rows(1))["file_path"]
    drop(engine.subject)
    local_path(file).unlink()
    reply = restore(server.http, engine.subject.identifier[0], engine.metadata["table-uuid"])
    refused(reply, 409, local_path(file).name)


def test_a_table_that_went_on_elsewhere_comes_back_held(server):
    subject = Subject.create(server)
    last = local_path(subject.load().metadata_location)
    drop(subject)
    newer = last.with_name("00001-elsewhere.metadata.json")
    newer.write_bytes(last.read_bytes())
    run(server, "dropped", "restore", ".".join(subject.identifier))
    assert subject.status()["deletion-held"] and newer.name in doctor(subject, 3)


def test_restoring_needs_manage_on_the_namespace_and_brings_back_no_grant(guarded):
    subject = Subject.create(guarded)
    namespace, uuid = subject.identifier[0], subject.metadata()["table-uuid"]
    owner = User(guarded).may("manage", namespace, table="t")
    writer, manager = User(guarded).may("write", namespace), User(guarded).may("manage", namespace)
    subject.write(keyed_rows(1))
    subject.commit({"action": "set-location", "location": subject.metadata()["location"] + "-new"})
    drop(subject)
    for user in (owner, writer):
        assert not dropped(user.http, namespace)
        refused(restore(user.http, namespace, uuid), 403, "no grant")
    assert len(dropped(manager.http, namespace)) == 1
    ok(restore(manager.http, namespace, uuid))
    assert subject.rows() == keyed_rows(1)  # From its earlier location.
    refused(owner.http.get(subject.iceberg_path), 403, "no grant")


def test_neither_lends_the_servers_reach(guarded):
    neighbour, engine = new_table(guarded), new_table(guarded)
    theirs = neighbour.append(keyed_rows(1))
    engine.commit(theirs, theirs | {"file_path": theirs["file_path"] + ".absent"})
    assert doctor(engine.subject, 3).count("may not read") == 2

    namespace, uuid = engine.subject.identifier[0], engine.metadata["table-uuid"]
    last = local_path(engine.subject.load().metadata_location)
    drop(engine.subject)
    manager, metadata = User(guarded).may("manage", namespace), json.loads(last.read_text())
    folder = neighbour.metadata["location"]
    for forged, code, words in [
        ({"properties": {"frazil.read-locations": folder}}, 403, "folders outside its location"),
        ({"location": folder + "-other"}, 409, "overwritten"),
    ]:
        last.write_text(json.dumps(metadata | forged))
        os.utime(last, (0, 0))  # As if before the drop.
        refused(restore(manager.http, namespace, uuid), code, words)


@pytest.mark.parametrize("purge", [False, True])
def test_a_restored_table_spares_the_files_of_one_that_had_its_location(server, purge):
    first = Subject.create(server, properties=MANUAL | {"frazil.clean.orphan-age-ms": "0"})
    location = first.metadata()["location"]
    drop(first)
    second = Subject.create(server, location=location)
    second.write(keyed_rows(1))
    drop(second)
    run(server, "dropped", "restore", ".".join(first.identifier))
    first.set_properties({"frazil.clean.grace-ms": "0"})
    first.run("orphans")
    first.run("clean")
    drop(first, purge)
    eventually(lambda: not purge or f"files from {location}" in server.log)
    run(server, "dropped", "restore", ".".join(second.identifier))
    assert second.load().scan().to_arrow()["id"].to_pylist() == [1]
