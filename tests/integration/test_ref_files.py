"""No cleaner takes a file that a catalog ref needs, and a deleted ref's files are freed."""

import pyarrow as pa
import pytest

from tests.support.handmade_tables import keyed_rows
from tests.support.judges import assert_rows, stored_files
from tests.support.recovery import lose_database, run
from tests.support.refs import Ref, assert_holds_just, bare_table, tidy
from tests.support.rest import (
    SCHEMA,
    RawTable,
    field,
    first_updates,
    local_path,
    ok,
    refused,
    struct,
    table_change,
    update,
)
from tests.support.soundness import referenced_files
from tests.support.tables import Subject, eventually

JAVA = {"X-Client-Version": "Apache Iceberg 1.10.0"}


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def replace(subject, *ids):
    subject.write(keyed_rows(*ids), op="overwrite-table")


def drop(subject, purge):
    reply = subject.server.http.delete(subject.iceberg_path, params={"purgeRequested": purge})
    assert reply.status_code == 204, reply.text


def restore(main, subject, uuid):
    namespace = subject.identifier[0]
    ok(main.http.post(f"/frazil/v1/namespaces/{namespace}/dropped-tables/{uuid}/restore"))


def add_column(subject, column, key=(1,)):
    schema = struct(*SCHEMA["fields"], column, key=key)
    subject.commit(update("add-schema", schema=schema), update("set-current-schema", schema_id=-1))


def await_purge(location):
    eventually(lambda: not stored_files(location))


def await_due_purges(main):
    """Purges start in the order that they are due, so one more marks the end of those before."""
    marker = bare_table(main)
    location = marker.metadata()["location"]
    drop(marker, True)
    await_purge(location)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_cleaning_spares_every_ref_and_frees_a_deleted_one(request, store):
    main = Ref(request.getfixturevalue("start_server" if store == "disk" else "start_s3_server")())
    minio = request.getfixturevalue("minio") if store == "s3" else None
    table = bare_table(main)
    tag = main.tag("old")
    replace(table, 3)
    dev = main.branch("dev")
    replace(table, 4)
    for key in (5, 6):
        replace(dev.its(table), key)
    for subject in (table, dev.its(table), table):
        tidy(subject)
    for ref, ids in ((tag, (1, 2)), (dev, (6,)), (main, (4,))):
        assert_rows(ref.its(table), keyed_rows(*ids))

    dev.delete()
    assert_holds_just(table, tag.its(table), minio=minio)
    tag.delete()
    assert_holds_just(table, minio=minio)
    assert_rows(table, keyed_rows(4))


def test_hadoops_checksum_goes_with_its_file(main):
    table = bare_table(main)
    dev = main.branch("dev")
    replace(dev.its(table), 3)
    kept, freed = referenced_files(table), referenced_files(dev.its(table))
    checksums = {file: local_path(file) for file in kept | freed}
    checksums = {file: path.with_name(f".{path.name}.crc") for file, path in checksums.items()}
    for path in checksums.values():
        path.touch()
    dev.delete()
    table.run("clean")
    assert freed - kept and {file for file, path in checksums.items() if path.exists()} == kept


def test_a_version_that_is_only_in_mains_log_is_freed(main):
    table = bare_table(main, **{"write.metadata.previous-versions-max": "100"})
    tag = main.tag("old")
    replace(table, 3)
    table.run("clean")
    tag.delete()
    assert_holds_just(table)


def test_a_merged_branch_leaves_what_main_has(main):
    table = bare_table(main)
    dev = main.branch("dev")
    own = bare_table(dev)
    dev.its(table).write(keyed_rows(3))
    table.write(keyed_rows(4))
    dev.merge()
    dev.delete()
    await_due_purges(main)
    for subject, ids in ((table, (1, 2, 3, 4)), (main.its(own), (1, 2))):
        assert_holds_just(subject)
        assert_rows(subject, keyed_rows(*ids))


def test_a_deleted_branchs_files_wait_out_the_grace_period(main):
    table = bare_table(main, **{"frazil.clean.grace-ms": "3600000"})
    dev = main.branch("dev")
    replace(dev.its(table), 3)
    files = referenced_files(dev.its(table))
    dev.delete()
    tidy(table)
    assert files <= stored_files(table.metadata()["location"])


def test_mains_policy_counts_on_a_branch(main):
    table = bare_table(main)
    theirs = main.branch("dev").its(table)
    table.set_properties({"gc.enabled": "false"})
    replace(theirs, 3)
    files = referenced_files(theirs)
    replace(theirs, 4)
    assert "gc.enabled is false" in theirs.run("clean")["result"]["note"]
    assert files <= stored_files(table.metadata()["location"])


def test_a_ref_that_cannot_be_read_stops_all_deletion(main):
    table = bare_table(main)
    tag = main.tag("old")
    held = table.load().metadata_location
    for key in (3, 4):
        replace(table, key)
    local_path(held).unlink()
    before = stored_files(table.metadata()["location"])
    for service in ("clean", "orphans"):
        assert "another catalog ref" in table.run(service, "failed")["error"]
    assert before <= stored_files(table.metadata()["location"])
    tag.delete()
    tidy(table)
    assert_holds_just(table)


def test_a_purge_waits_for_the_last_ref(main):
    table = bare_table(main)
    location = table.metadata()["location"]
    dev, tag = main.branch("dev"), main.tag("old")
    drop(table, True)
    replace(dev.its(table), 3)
    assert "dropped on another catalog ref" in dev.its(table).run("clean")["result"]["note"]
    refused(RawTable(main.http, *table.identifier).try_create(location=location), 400, "overlaps")
    await_due_purges(main)
    assert_rows(dev.its(table), keyed_rows(3))
    dev.delete()
    await_due_purges(main)
    assert_rows(tag.its(table), keyed_rows(1, 2))
    tag.delete()
    await_purge(location)


def test_a_purge_on_a_branch_counts_once_it_is_merged(main):
    table = bare_table(main)
    location = table.metadata()["location"]
    dev = main.branch("dev")
    refused(dev.http.post(f"{table.iceberg_path}/unregister"), 400, "another catalog ref")
    drop(dev.its(table), True)
    await_due_purges(main)
    tidy(table)
    assert_rows(table, keyed_rows(1, 2))
    dev.merge()
    dev.delete()
    await_purge(location)


def test_a_plain_drop_on_main_keeps_the_files_whatever_branches_do(main):
    older = main.branch("older")
    table = bare_table(main)
    uuid, dev = table.metadata()["table-uuid"], main.branch("dev")
    replace(table, 3)
    files, location = referenced_files(table), table.metadata()["location"]
    drop(table, False)
    dev.merge("older")
    tidy(older.its(table))
    drop(dev.its(table), True)
    for ref in (dev, older):
        ref.delete()
    await_due_purges(main)
    assert files <= stored_files(location)
    restore(main, table, uuid)
    assert_rows(table, keyed_rows(3))


def test_a_table_is_restored_on_main_while_a_branch_is_ahead(main):
    table = bare_table(
        main, **{"frazil.clean.restore-ms": "3600000", "write.metadata.previous-versions-max": "9"}
    )
    uuid, dev = table.metadata()["table-uuid"], main.branch("dev")
    replace(dev.its(table), 3)
    drop(table, True)
    restore(main, table, uuid)
    assert not table.status()["deletion-held"]
    dev.delete()
    assert_holds_just(table)


def test_a_branch_keeps_a_shared_table_in_its_location(main):
    table = bare_table(main)
    location, dev = table.metadata()["location"], main.branch("dev")
    theirs = RawTable(dev.http, *table.identifier)
    refused(theirs.try_commit(update("set-location", location=f"{location}2")), 400, "Cannot move")
    for path in ("write.data.path", "write.metadata.path"):
        reply = theirs.try_commit(update("set-properties", updates={path: f"{location}2"}))
        refused(reply, 400, "outside its location")
        dev.its(table).set_properties({path: f"{location}/{path}"})
    for same in (location, f"{location}/"):  # As REPLACE TABLE sends it.
        ok(theirs.try_commit(update("set-location", location=same)))
    replace(dev.its(table), 3)
    own = bare_table(dev)
    own.commit(update("set-location", location=f"{location}3"))
    dev.delete()
    assert_holds_just(table)


def test_a_branch_cannot_end_mains_time_to_restore(main):
    table = bare_table(main, **{"frazil.clean.restore-ms": "3600000"})
    metadata, dev = table.metadata(), main.branch("dev")
    table.commit(update("set-location", location=f"{metadata['location']}2"))
    moved = main.tag("moved")
    drop(table, True)
    moved.merge("dev")
    assert dev.its(table).metadata()["location"] == f"{metadata['location']}2"
    (dropped,) = ok(main.http.get("/frazil/v1/dropped-tables"))["dropped-tables"]
    assert dropped["purge"]
    restore(main, table, metadata["table-uuid"])


def test_tables_that_only_a_branch_had_go_with_it(main):
    dev = main.branch("dev")
    first, kept = bare_table(dev), bare_table(dev, **{"gc.enabled": "false"})
    child = dev.branch("child")
    second = bare_table(dev)
    locations = [table.metadata()["location"] for table in (first, second, kept)]
    dev.delete()
    await_purge(locations[1])
    assert_rows(child.its(first), keyed_rows(1, 2))
    child.delete()
    await_purge(locations[0])
    assert stored_files(locations[2])


def test_engines_see_their_cleaners_turned_off_while_another_ref_holds_the_table(main):
    own = {"write.metadata.delete-after-commit.enabled": "true"}
    table = bare_table(main, **own)
    etag = main.http.get(table.iceberg_path).headers["ETag"]
    tag, dev = main.tag("old"), main.branch("dev")
    later, unshared = bare_table(main), bare_table(dev)
    reply = main.http.get(table.iceberg_path, headers={"If-None-Match": etag})
    assert ok(reply)["metadata"]["properties"]["gc.enabled"] == "false"
    for subject, shown in ((dev.its(table), "false"), (later, None), (unshared, None)):
        assert subject.metadata()["properties"].get("gc.enabled") == shown

    loaded = table.load()  # Left to itself, PyIceberg deletes earlier metadata files.
    for key in (3, 4, 5):
        loaded.append(pa.Table.from_pylist(keyed_rows(key), loaded.schema().as_arrow()))
    assert b"gc.enabled" not in local_path(loaded.metadata_location).read_bytes()
    main.restart()
    main, tag, dev = (Ref(main.server, name) for name in ("main", "old", "dev"))
    assert_rows(tag.its(table), keyed_rows(1, 2))
    for ref in (tag, dev):
        ref.delete()
    properties = main.its(table).metadata()["properties"]
    assert "gc.enabled" not in properties and own.items() <= properties.items()


def test_an_engine_that_loaded_the_table_before_the_tag_cannot_expire(main):
    table = bare_table(main)
    raw = RawTable(main.http, *table.identifier)
    other = RawTable(main.http, raw.namespace, "other").create()
    first = raw.metadata["current-snapshot-id"]
    replace(table, 3)
    tag = main.tag("old")
    expiry = table_change(raw, update("remove-snapshots", snapshot_ids=[first]))
    both = {"table-changes": [expiry, table_change(other)]}
    for path, body in ((raw.path, expiry), ("/v1/transactions/commit", both)):
        refused(main.http.post(path, json=body, headers=JAVA), 400, "another catalog ref holds")
    assert len(raw.metadata["snapshots"]) == 2
    tag.delete()
    ok(main.http.post(raw.path, json=expiry, headers=JAVA))


def test_refs_share_the_index(main):
    table = Subject.create(main)
    table.write(keyed_rows(*range(3000)))
    table.run("index")
    dev = main.branch("dev")
    assert dev.its(table).status()["index"] == table.status()["index"]
    replace(table, 1)
    table.run("index")
    assert dev.its(table).status()["index"]["unindexed-files"] == 0
    assert dev.its(table).get(2999)


def defaulted(value):
    return field(3, "c", "string", initial_default=value)


def in_struct(value, member=None):
    inner = field(4, "d", "string", **({"initial_default": member} if member else {}))
    kind = {"type": "struct", "fields": [inner]}
    return field(3, "c", kind, **({} if value is None else {"initial_default": value}))


@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [
        ("c", defaulted("other"), defaulted("wanted")),
        ("c", field(3, "c", "string"), defaulted("wanted")),
        ("c.d", in_struct({}, "other"), in_struct({}, "wanted")),
        ("c.d", in_struct({"4": "other"}), in_struct({"4": "wanted"})),
        ("c.d", in_struct(None, "wanted"), in_struct({}, "wanted")),
    ],
)
def test_the_index_tells_two_refs_columns_of_one_id_apart(main, name, theirs, ours):
    table = bare_table(main, 3)
    for subject, column, count in ((main.branch("dev").its(table), theirs, 0), (table, ours, 2)):
        add_column(subject, column)
        subject.set_properties({"frazil.index.columns": name})
        subject.run("index")
        assert len(subject.rows(by=name, value="wanted")) == count


def test_a_deleted_branch_leaves_nothing_in_mains_key_index(main):
    table = bare_table(main, 3)
    dev = main.branch("dev")
    for subject, region in ((dev.its(table), "eu"), (table, "us")):
        add_column(subject, defaulted(region) | {"required": True}, key=(1, 3))
        subject.run("index")
    dev.delete()
    table.write([{"id": 1, "v": "new", "c": "us"}])
    assert sorted((row["id"], row["v"]) for row in table.rows()) == [(1, "new"), (2, "x")]


def test_a_backup_keeps_refs_and_markers_say_which_were_lost(main, tmp_path):
    server = main.server
    table = bare_table(main)
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    bare_table(dev)
    run(server, "backup", tmp_path / "backup.db")
    main.tag("later")
    lose_database(server)
    report = run(server, "restore", tmp_path / "backup.db", code=3)
    lines = [line.split()[:4] for line in report.splitlines()]
    assert ["behind", "catalog", "ref", "dev:"] in lines and [
        "lost",
        "catalog",
        "ref",
        "later:",
    ] in lines, report
    assert "unproven" not in report and "unmarked" not in report
    server.start()
    assert_rows(Ref(server, "dev").its(table), keyed_rows(1, 2, 3))
    assert "deletion resumes" in run(server, "doctor")
    Ref(server, "dev").merge()
    assert_rows(Ref(server).its(table), keyed_rows(1, 2, 3))


def test_a_branch_takes_up_no_table_that_another_ref_holds(main):
    """Such a version could name any folders."""
    older = main.branch("older")
    table, dev = bare_table(main), main.branch("dev")
    file, uuid = table.load().metadata_location, table.metadata()["table-uuid"]
    new = RawTable(older.http, older.new_namespace())
    creation = [
        update("assign-uuid", uuid=uuid),
        *first_updates(f"file://{main.warehouse}/elsewhere"),
    ]
    for reply in (
        new.register(file),
        RawTable(dev.http, *table.identifier).register(file, overwrite=True),
        older.http.post(
            new.path, json={"requirements": [{"type": "assert-create"}], "updates": creation}
        ),
    ):
        refused(reply, 400, "while another catalog ref holds it")
    own = bare_table(dev)
    ok(RawTable(dev.http, *own.identifier).register(own.load().metadata_location, overwrite=True))
