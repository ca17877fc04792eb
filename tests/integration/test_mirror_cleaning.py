"""A mirror's log follows expiry, and no file goes while a version names it."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import stored_files
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.rest import local_path, set_ref, update
from tests.support.soundness import COLLECT_AT_ONCE, referenced_files
from tests.support.tables import NO_HISTORY, eventually

ARCHIVING = {"frazil.archive.max-snapshots": "2", "frazil.archive.min-age-ms": "0"}


def upserted(server, steps=3, properties=None, **options):
    """Each version but the first has a vector file of its own."""
    table = new_table(server, 2, MIRRORED | (properties or {}), **options).subject
    table.write(keyed_rows(*range(1000)))
    for step in range(steps):
        table.write(keyed_rows(*range(step, 1000, 9), v=str(step)))
    mirror = Mirror(table)
    mirror.run()
    return table, mirror


def settle(table):
    for service in ("clean", "orphans", "mirror", "mirror", "clean"):
        table.run(service)


def test_files_outlast_the_versions_that_name_them(server):
    table, mirror = upserted(server)
    held = [mirror.rows(version) for version in mirror.numbers()]
    table.run("compact", full=True)
    table.write(keyed_rows(5, v="last"))
    table.set_properties(COLLECT_AT_ONCE)
    result = table.run("clean")["result"]
    assert (result["expired-snapshots"], result["deleted-files"]) == (5, 0)
    assert "wait for the mirror" in result["note"]
    assert table.run("orphans")["result"]["orphan-files"] == 0
    assert [mirror.rows(version) for version in mirror.numbers()] == held

    assert mirror.assert_current()["removed-versions"] == 4
    settle(table)
    mirror.assert_current()
    log = {f"{4:020}.json", f"{4:020}.checkpoint.parquet", "_last_checkpoint"}
    others = stored_files(mirror.location) - referenced_files(table)
    assert {local_path(file).name for file in others if "/index/" not in file} == log


def test_an_engines_expiry_in_the_middle_takes_the_versions_up_to_it(server):
    table, mirror = upserted(server, 4, {"frazil.clean.grace-ms": "0"})
    snapshots = table.metadata()["snapshots"]
    table.commit(set_ref("kept", snapshots[0], "tag"))
    table.commit(update("remove-snapshots", snapshot_ids=[snapshots[2]["snapshot-id"]]))
    settle(table)
    assert (mirror.numbers(), mirror.numbers(".checkpoint.parquet")) == ([3, 4], [3])
    assert len(mirror.vector_files()) == 2
    mirror.assert_history()


def test_archived_snapshots_get_versions_and_keep_them_until_they_expire(server):
    table, mirror = upserted(server, 1, ARCHIVING)
    for key in range(6):
        table.write(keyed_rows(key, v="late"))
    snapshots = [one["snapshot-id"] for one in table.metadata()["snapshots"]]
    assert table.run("clean")["result"]["archived-snapshots"] == 6
    assert mirror.assert_current()["removed-versions"] == 0
    assert list(mirror.snapshots().values()) == snapshots
    assert mirror.rows(3) == sorted(table.rows(snapshot_id=snapshots[3]), key=lambda r: r["id"])
    table.set_properties(NO_HISTORY)
    settle(table)
    assert mirror.numbers() == [7]
    mirror.assert_current()


def test_a_new_process_knows_the_snapshots_of_a_long_log(start_server):
    server = start_server()
    table = new_table(server, 2, MIRRORED | {"frazil.mirror.checkpoint-interval": "50"}).subject
    for key in range(104):
        table.write(keyed_rows(key))
    mirror = Mirror(table)
    mirror.run()
    server.restart()
    assert mirror.run()["oldest-version"] == 0
    doomed = table.metadata()["snapshots"][57]["snapshot-id"]
    table.commit(update("remove-snapshots", snapshot_ids=[doomed]))
    server.restart()
    assert mirror.run()["oldest-version"] == 58
    assert mirror.rows(58) == keyed_rows(*range(59))


def test_scheduled_services_clean_a_mirrored_table_and_then_rest(server):
    table, mirror = upserted(server)
    table.run("compact", full=True)
    table.set_properties(NO_HISTORY | {"frazil.services.enabled": "true"})

    def is_at_rest():
        services = table.status()["services"]
        busy = any({"next-run-ms", "current-job"} & set(services[s]) for s in ("mirror", "clean"))
        return not busy and len(list(local_path(mirror.location).glob("data/*"))) == 1

    eventually(is_at_rest)
    assert len(mirror.numbers()) == 1
    assert not mirror.vector_files()
    assert mirror.rows() == mirror.expected()


def test_a_log_that_may_not_be_deleted_is_stopped(server):
    table, mirror = upserted(server, properties={"gc.enabled": "false"})
    before = stored_files(mirror.location)
    table.set_properties({"frazil.mirror": "none"})
    mirror.assert_stopped("frazil.mirror is not set")
    assert before <= stored_files(mirror.location)
    table.set_properties(MIRRORED)
    assert mirror.assert_current()["version"] == 5
    table.set_properties({"frazil.mirror": "none", "gc.enabled": "true"})
    assert mirror.run()["removed-versions"] == 7
    assert not mirror.folder.exists()


@pytest.mark.parametrize("log", ["own", "foreign"])
def test_a_purge_takes_the_tables_own_log_from_a_chosen_location(server, namespace, log):
    folder = server.warehouse / f"chosen-{namespace}"
    if log == "foreign":
        write_deltalake(folder, pa.table({"id": [9]}))
    before = stored_files(f"file://{folder}")
    table, mirror = upserted(server, 1, NO_HISTORY, location=f"file://{folder}")
    assert bool(mirror.vector_files()) == (log == "own")
    assert server.http.delete(table.iceberg_path, params={"purgeRequested": "true"}).ok
    eventually(lambda: not list(folder.glob("metadata/*")))
    assert stored_files(f"file://{folder}") == before
