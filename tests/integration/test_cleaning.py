"""Expiry and purge free the files that nothing needs, and no others."""

import shutil
import time

import pyarrow as pa
import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_rows, reachable_files, stored_files
from tests.support.rest import RawTable, local_path, ok, refused, set_ref, update
from tests.support.tables import eventually

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
NO_GRACE = {"frazil.clean.grace-ms": "0"}
NO_PAST = NO_GRACE | {"history.expire.max-snapshot-age-ms": "0"}
ANY_AGE = {"frazil.clean.orphan-age-ms": "0"}


def exists(file):
    return local_path(file["file_path"]).exists()


def stored(engine):
    return stored_files(engine.metadata["location"])


def snapshot_ids(engine):
    return [snapshot["snapshot-id"] for snapshot in engine.refresh().metadata["snapshots"]]


def replace_a_file(engine):
    """Returns the file that only history holds."""
    old = engine.append(keyed_rows(1))
    engine.commit(engine.data_file(keyed_rows(2)), remove=[old])
    return old


def raw(engine):
    return RawTable(engine.subject.server.http, *engine.subject.identifier)


def purge(engine):
    """Returns the last metadata file."""
    table = raw(engine)
    last = table.load()["metadata-location"]
    assert table.http.delete(table.path, params={"purgeRequested": True}).status_code == 204
    return last


def await_due_purges(server):
    """Purges start in the order that they are due, so one more marks the end of those before."""
    marker = new_table(server, properties=NO_GRACE)
    purge(marker)
    eventually(lambda: not local_path(marker.metadata["location"]).exists())


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_expiry_and_then_purge_free_every_byte(request, store):
    server = request.getfixturevalue("server" if store == "disk" else "start_s3_server")
    server, minio = (
        (server, None) if store == "disk" else (server(), request.getfixturevalue("minio"))
    )
    engine = new_table(server, 2, NO_PAST | {"write.metadata.previous-versions-max": "1"})
    engine.delete(engine.append(keyed_rows(1, 2)), [0])
    engine.append(keyed_rows(3))
    engine.subject.run("compact", full=True)
    location = engine.metadata["location"]

    before = stored_files(location, minio)
    foretold = engine.subject.run("clean", dry_run=True)["result"]
    assert stored_files(location, minio) == before and len(snapshot_ids(engine)) == 4
    assert engine.subject.run("clean")["result"]["expired-snapshots"] == 3
    after = stored_files(location, minio)
    assert after == reachable_files(engine.subject.load())
    assert {local_path(file) for file in foretold["files"]} == set(map(local_path, before - after))
    assert engine.subject.load().scan().to_arrow().to_pylist() == keyed_rows(2, 3)

    engine.write("data/*.stray", b"?")
    purge(engine)
    eventually(lambda: not stored_files(location, minio))


def test_files_outlast_their_snapshots_by_the_grace_period(server):
    engine = new_table(server, properties={"history.expire.max-snapshot-age-ms": "0"})
    old = replace_a_file(engine)
    result = engine.subject.run("clean")["result"]
    assert (result["expired-snapshots"], result["deleted-files"]) == (1, 0) and exists(old)

    grace_ms, started_ms = 700, engine.refresh().metadata["last-updated-ms"]
    engine.subject.set_properties(
        {"frazil.clean.grace-ms": str(grace_ms), "frazil.services.enabled": "true"}
    )
    eventually(lambda: not exists(old))
    assert time.time() * 1000 >= started_ms + grace_ms


def test_a_file_that_is_added_again_during_its_grace_stays(server):
    engine = new_table(server, properties={"history.expire.max-snapshot-age-ms": "0"})
    old = replace_a_file(engine)
    engine.subject.run("clean")
    engine.commit(old)
    engine.subject.set_properties(NO_GRACE)
    engine.subject.run("clean")
    assert_rows(engine, keyed_rows(1, 2))


def test_pyicebergs_own_expiry_frees_files(server):
    engine = new_table(server, properties=NO_GRACE)
    old = replace_a_file(engine)
    table = engine.subject.load()
    table.maintenance.expire_snapshots().by_id(snapshot_ids(engine)[0]).commit()
    engine.subject.set_properties({"frazil.services.enabled": "true"})
    eventually(lambda: not exists(old))
    assert_rows(engine, keyed_rows(2))


@pytest.mark.parametrize("spelling", ["file:{}", "{}", "a link"])
def test_m1_a_live_file_under_another_spelling_stays(server, spelling):
    engine = new_table(server, properties=NO_PAST)
    dead = replace_a_file(engine)
    file = engine.append(keyed_rows(3))
    path = local_path(file["file_path"])
    if spelling == "a link":
        link = server.warehouse / f"link-{path.stem}"
        link.symlink_to(path.parent)
        spelling, path = "{}", link / path.name
    engine.commit(file | {"file_path": spelling.format(path)}, remove=[file])
    engine.subject.run("clean")
    assert exists(file) and not exists(dead)


def test_m1_s3a_names_the_same_objects_as_s3(start_s3_server, minio):
    engine = new_table(start_s3_server(), properties=NO_PAST)
    live, dead = engine.append(keyed_rows(1)), engine.data_file(keyed_rows(2))
    respelled = [f | {"file_path": f["file_path"].replace("s3:", "s3a:")} for f in (live, dead)]
    engine.commit(*respelled, remove=[live])
    engine.commit(remove=[respelled[1]])
    engine.subject.run("clean")
    left = stored_files(engine.metadata["location"], minio)
    assert live["file_path"] in left and dead["file_path"] not in left


def test_m6_every_kind_of_live_file_stays(server):
    engine = new_table(server, 2, NO_PAST | ANY_AGE)
    first, second = engine.append(keyed_rows(1, 2)), engine.append(keyed_rows(3, 4, 5))
    engine.delete(first, [0])
    engine.subject.commit(update("upgrade-format-version", format_version=3))
    engine.delete(second, [0])
    old_head = engine.commit(engine.equality_deletes([{"id": 4}]))
    head = engine.commit(merge=True)

    def add_statistics(snapshot):
        about = {"snapshot-id": snapshot["snapshot-id"], "file-size-in-bytes": 1}
        table, parts = (about | {"statistics-path": engine.write("*.stats", b"?")} for _ in "tp")
        table |= {"file-footer-size-in-bytes": 1, "blob-metadata": []}
        engine.subject.commit(
            update("set-statistics", statistics=table),
            update("set-partition-statistics", partition_statistics=parts),
        )
        return {table["statistics-path"], parts["statistics-path"]}

    add_statistics(old_head)
    statistics = add_statistics(head)
    assert engine.subject.run("orphans")["result"]["orphan-files"] == 0
    engine.subject.run("clean")
    assert engine.subject.run("orphans")["result"]["orphan-files"] == 0
    assert snapshot_ids(engine) == [head["snapshot-id"]]
    assert stored(engine) == reachable_files(engine.subject.load()) | statistics
    assert_rows(engine, keyed_rows(2, 5))


def test_m6_a_stored_segment_serves_a_cold_start_and_goes_with_its_files(start_s3_server, minio):
    server = start_s3_server()
    engine = new_table(server, properties=NO_PAST | ANY_AGE)
    keys = pa.schema([pa.field("id", pa.int64(), False, {"PARQUET:field_id": "1"})])
    large = engine.append(pa.table([pa.arange(0, 1_350_000)], keys))  # Just over 16 MB of index.
    folder = engine.metadata["location"] + "/_frazil/index"
    engine.subject.run("index")
    (segment,) = stored_files(folder, minio)
    engine.append(keyed_rows(-1))
    assert engine.subject.run("orphans")["result"]["orphan-files"] == 0
    assert engine.subject.run("clean")["result"]["deleted-files"] == 1  # The first list.
    assert stored_files(folder, minio) == {segment}

    server.stop()
    shutil.rmtree(server.data_dir / "cache")
    engine.io.delete(large["file_path"])  # So that only the segment can answer.
    server.start()
    found = engine.subject.lookup([{"id": 1_234_567}], locations=True)
    assert found == [{"file": large["file_path"], "position": 1_234_567}]

    engine.commit(remove=[large])
    engine.subject.run("index")
    assert stored_files(folder, minio) == {segment}  # Only the cleaner deletes.
    engine.subject.run("clean")
    assert not stored_files(folder, minio)


def test_m8_retention_follows_branches_and_tags(server):
    engine = new_table(server, properties=NO_GRACE)
    tagged, a, b, kept = (engine.data_file(keyed_rows(key)) for key in range(4))
    s1 = engine.commit(tagged, age_ms=9 * DAY_MS)
    s2 = engine.commit(kept, remove=[tagged], age_ms=8 * DAY_MS)
    engine.commit(a, b, remove=[kept], age_ms=7 * DAY_MS)
    s4 = engine.commit(remove=[a], age_ms=6 * DAY_MS)
    engine.subject.commit(
        set_ref("expiring", s1, "tag", max_ref_age_ms=DAY_MS),
        set_ref("lasting", s2, "tag"),
        set_ref("side", s4, min_snapshots_to_keep=2),
    )
    side = Engine(engine.subject, "side")
    on_side = [side.commit(age_ms=6 * DAY_MS) for _ in range(3)]
    staged = engine.refresh().stage()  # Young, and on no branch.
    del engine.request["updates"][1]
    ok(engine.send())
    engine.subject.commit(set_ref("side", on_side[2], min_snapshots_to_keep=2))

    assert engine.subject.run("clean")["result"]["expired-refs"] == 1
    assert snapshot_ids(engine) == [s["snapshot-id"] for s in (s2, s4, *on_side[1:], staged)]
    assert [exists(file) for file in (tagged, a, b, kept)] == [False, False, True, True]
    assert_rows(side, keyed_rows(2))
    assert engine.subject.rows(branch="lasting") == keyed_rows(3)


@pytest.mark.parametrize(
    "marker",
    [
        {"flink.job-id": "j", "flink.operator-id": "o", "flink.max-committed-checkpoint-id": "1"},
        {"kafka.connect.offsets.control.group": "{}"},
        {"spark.sql.streaming.queryId": "q", "spark.sql.streaming.epochId": "1"},
    ],
    ids=["flink", "kafka", "spark"],
)
def test_m9_the_chain_to_a_streams_newest_checkpoint_is_kept_for_a_week(server, marker):
    for age_ms, first_kept in [(DAY_MS, 1), (8 * DAY_MS, 3)]:
        engine = new_table(server, properties=NO_PAST)
        made = [engine.commit(summary=s, age_ms=age_ms) for s in (marker, marker, {}, {})]
        engine.subject.run("clean")
        assert snapshot_ids(engine) == [s["snapshot-id"] for s in made[first_kept:]]


@pytest.mark.parametrize("damaged", ["the head's list", "the head's manifest", "an older manifest"])
def test_nothing_is_deleted_while_a_retained_file_cannot_be_read(server, damaged):
    engine = new_table(server, properties=NO_PAST | {"history.expire.min-snapshots-to-keep": "2"})
    old = replace_a_file(engine)
    older = engine.manifests()[0]["manifest_path"]
    head = engine.commit(merge=True)
    location = {
        "the head's list": head["manifest-list"],
        "the head's manifest": engine.manifests()[0]["manifest_path"],
    }.get(damaged, older)
    contents, before = engine.read(location), stored(engine)
    local_path(location).write_bytes(contents[: contents.index(contents[-16:]) + 16])  # No block.
    if damaged == "the head's list":
        local_path(location).write_bytes(contents[:-20])
    assert local_path(location).name in engine.subject.run("clean", "failed")["error"]
    assert stored(engine) >= before

    local_path(location).write_bytes(contents)
    engine.subject.run("clean")
    assert not exists(old)


def test_m5_gc_disabled_stops_expiry_and_purge(server):
    engine = new_table(server, properties=NO_PAST | {"gc.enabled": "false"})
    replace_a_file(engine)
    before = stored(engine)
    assert "gc.enabled" in engine.subject.run("clean")["result"]["note"]
    assert len(snapshot_ids(engine)) == 2
    purge(engine)
    await_due_purges(server)
    assert stored(engine) == before


def test_m5_no_flag_and_borrowed_files_purge_nothing(server):
    lender, borrower = (
        new_table(server, properties=NO_GRACE),
        new_table(server, properties=NO_GRACE | {"gc.enabled": "false"}),
    )
    borrower.commit(lender.append(keyed_rows(1)))
    before = stored(lender) | stored(borrower)
    assert server.http.delete(raw(lender).path).status_code == 204
    purge(borrower)
    await_due_purges(server)
    assert stored(lender) | stored(borrower) == before


def test_m5_only_a_true_flag_purges_as_pyiceberg_spells_it(server):
    engines = {word: new_table(server, properties=NO_GRACE) for word in ("False", "True")}
    files = {word: engine.append(keyed_rows(1)) for word, engine in engines.items()}
    for word, engine in engines.items():
        assert server.http.delete(f"{raw(engine).path}?purgeRequested={word}").status_code == 204
    await_due_purges(server)
    eventually(lambda: not exists(files["True"]))
    assert exists(files["False"])


def test_m5_a_plain_drop_deletes_nothing_and_nor_does_a_registered_table(server):
    engine = new_table(server, properties=NO_PAST)
    replace_a_file(engine)
    table = raw(engine)
    before = stored(engine)
    last = table.load()["metadata-location"]
    table.drop()
    ok(table.register(last))
    assert "registered" in engine.subject.run("clean")["result"]["note"]
    last = purge(engine)
    await_due_purges(server)
    assert stored(engine) >= before

    ok(table.register(last))
    second = replace_a_file(engine)
    engine.subject.set_properties({"frazil.services.enabled": "true"})
    eventually(lambda: not exists(second))
    assert_rows(engine, keyed_rows(2, 2))


def test_unregistering_calls_off_the_deletion_of_queued_files(server):
    engine = new_table(server, properties=NO_PAST | {"frazil.clean.grace-ms": str(HOUR_MS)})
    old = replace_a_file(engine)
    engine.subject.run("clean")
    assert len(snapshot_ids(engine)) == 1
    table, before = raw(engine), stored(engine)
    last = ok(server.http.post(table.path + "/unregister"))["metadata-location"]
    await_due_purges(server)
    assert stored(engine) >= before

    ok(table.register(last))
    engine.subject.set_properties(NO_GRACE | {"frazil.services.enabled": "true"})
    engine.subject.run("clean")
    assert exists(old)


def test_m3_neighbours_and_borrowed_files_are_never_deleted(server, namespace):
    root = f"file://{server.warehouse}/{namespace}"
    engine, neighbour = (
        new_table(server, 2, NO_PAST | ANY_AGE, location=f"{root}/{n}") for n in ("t", "t2")
    )
    refused(RawTable(server.http, namespace).try_create(location=f"{root}/t/sub"), 400, "location")
    borrowed = [neighbour.append(keyed_rows(key)) for key in (7, 8)]
    sneaking = borrowed[1]["file_path"].replace("/t2/", "/t/../t2/")
    engine.commit(borrowed[0], borrowed[1] | {"file_path": sneaking})
    engine.commit(remove=[borrowed[0], {"file_path": sneaking}])
    engine.commit(borrowed[0], engine.data_file(keyed_rows(1)))
    unrelated, before = engine.write("notes.txt", b"?"), stored(neighbour)
    engine.subject.run("orphans")
    engine.subject.run("clean")
    purge(engine)
    eventually(lambda: stored(engine) == {unrelated})  # Its owner chose the folder.
    assert stored(neighbour) == before


@pytest.mark.parametrize("successor", ["restored", "new"])
def test_a_table_at_a_purged_location_is_safe(server, successor):
    engine = new_table(server, properties={"frazil.clean.grace-ms": str(HOUR_MS)})
    old = replace_a_file(engine)
    last = purge(engine)
    if successor == "restored":
        ok(raw(engine).register(last))
    else:
        engine = new_table(server, location=engine.metadata["location"])
        engine.append(keyed_rows(2))
    engine.subject.set_properties(NO_PAST | {"frazil.services.enabled": "true"})
    eventually(lambda: not exists(old))
    await_due_purges(server)
    eventually(lambda: stored(engine) == reachable_files(engine.subject.load()))
    assert_rows(engine, keyed_rows(2))


def test_a_purge_spares_the_side_state_of_an_earlier_table_in_its_folder(server, namespace):
    location = f"file://{server.warehouse}/{namespace}/t"
    earlier = new_table(server, 2, {"frazil.merge.order-by": "v"}, location=location)
    earlier.subject.write(keyed_rows(1, 2))
    earlier.subject.write(keyed_rows(2, v="y"), op="delete")
    before = stored(earlier)
    assert any("/_frazil/state/" in file for file in before)
    assert server.http.delete(earlier.subject.iceberg_path).status_code == 204

    later = new_table(server, 2, NO_GRACE | {"frazil.merge.order-by": "v"}, location=location)
    later.subject.write(keyed_rows(1, 2))
    later.subject.write(keyed_rows(2, v="y"), op="delete")
    purge(later)
    eventually(lambda: stored(earlier) <= before)
    assert stored(earlier) == before
