"""Old snapshots leave the metadata file, and stay readable until they expire."""

import random
import time

import pytest

from tests.support.feeds import changes
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_rows, by_id, reachable_files, stored_files
from tests.support.rest import RawTable, local_path, ok, refused, set_ref, update
from tests.support.tables import MANUAL, Subject, eventually

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
AGE = "history.expire.max-snapshot-age-ms"
KEEP_TWO = {
    "frazil.archive.max-snapshots": "2",
    "frazil.archive.min-age-ms": "0",
    "frazil.clean.grace-ms": "0",
    "frazil.clean.orphan-age-ms": "0",
}


def overwrite(engine, ages_ms, **options):
    """Snapshot i holds the key i alone. Returns the snapshots' ids and their files."""
    ids, files = [], []
    for key, age_ms in enumerate(ages_ms):
        file = engine.data_file(keyed_rows(key))
        made = engine.commit(file, remove=files[-1:], age_ms=age_ms, **options)
        ids.append(made["snapshot-id"])
        files.append(file)
    return ids, files


def days(*ages):
    return [int(age * DAY_MS) for age in ages]


def listed(subject):
    return [snapshot["snapshot-id"] for snapshot in subject.metadata()["snapshots"]]


def readable(subject, ids):
    path = f"{subject.path}/rows"
    codes = [subject.server.http.get(path, params={"snapshot-id": i}).status_code for i in ids]
    assert set(codes) <= {200, 404}
    return [code == 200 for code in codes]


def exist(files):
    return [local_path(file["file_path"]).exists() for file in files]


def clean(subject, **options):
    return subject.run("clean", **options)["result"]


def stored(subject):
    return stored_files(subject.metadata()["location"])


def test_archived_snapshots_are_read_by_id_and_by_time_until_they_expire(server):
    engine = new_table(server, properties=KEEP_TWO)
    subject, ages = engine.subject, days(4, 3, 2, 1, 0.5, 0.25)
    ids, files = overwrite(engine, ages)
    assert clean(subject, dry_run=True)["archived-snapshots"] == 4 and listed(subject) == ids
    assert clean(subject)["archived-snapshots"] == 4 and listed(subject) == ids[4:]
    assert subject.run("orphans")["result"]["orphan-files"] == 0
    assert clean(subject)["deleted-files"] == 0
    assert (subject.status()["snapshots"], subject.status()["archived-snapshots"]) == (2, 4)
    assert_rows(engine, keyed_rows(5))

    now_ms = int(time.time() * 1000)
    for key, (snapshot_id, age_ms) in enumerate(zip(ids, ages, strict=True)):
        assert subject.rows(snapshot_id=snapshot_id) == keyed_rows(key)
        assert subject.get(key, as_of=now_ms - age_ms + HOUR_MS) == keyed_rows(key)[0]

    subject.set_properties({AGE: str(int(2.5 * DAY_MS))})
    before, foretold = stored(subject), clean(subject, dry_run=True)
    assert foretold["expired-snapshots"] == clean(subject)["expired-snapshots"] == 2
    assert set(foretold["files"]) == before - stored(subject)
    assert readable(subject, ids) == exist(files) == [False] * 2 + [True] * 4
    too_old = {"as-of": now_ms - ages[1] + HOUR_MS}
    refused(server.http.get(f"{subject.path}/rows", params=too_old), 404, "as old as")

    subject.set_properties({AGE: "0"})
    assert clean(subject)["expired-snapshots"] == 3
    assert stored(subject) == reachable_files(subject.load())


def test_time_travel_remembers_a_rollback(server):
    engine = new_table(server, properties=KEEP_TWO)
    ids, _ = overwrite(engine, days(3, 2))
    engine.subject.commit(set_ref("main", {"snapshot-id": ids[0]}))
    rolled_ms = engine.refresh().metadata["snapshot-log"][-1]["timestamp-ms"]
    time.sleep(0.01)
    for key in (7, 8, 9):
        engine.append(keyed_rows(key))
    assert clean(engine.subject)["archived-snapshots"] == 2
    assert engine.subject.rows(as_of=rolled_ms - 1) == keyed_rows(1)
    assert engine.subject.rows(as_of=rolled_ms) == keyed_rows(0)


@pytest.mark.parametrize("seed", range(2))
def test_m8_every_retained_snapshot_keeps_its_files_and_no_other_does(server, seed):
    """Files come, go and come back, and the archive grows and expires in uneven steps."""
    dice = random.Random(seed)
    engine = new_table(server, properties=KEEP_TWO)
    files = {key: engine.data_file(keyed_rows(key)) for key in range(4)}
    held, history, steps = set(), [], 24
    for step in range(steps):
        flipped = set(dice.sample(sorted(files), 2))
        for key in flipped - held:
            if not exist([files[key]])[0]:
                files[key] = engine.data_file(keyed_rows(key))
        made = engine.commit(
            *(files[key] for key in flipped - held),
            remove=[files[key] for key in flipped & held],
            merge=dice.random() < 0.3,
            age_ms=(steps - step) * HOUR_MS,
        )
        held = held ^ flipped
        history.append(made | {"keys": held})
        if dice.random() < 0.4 or step == steps - 1:
            history = history[-dice.randint(3, 9) :]
            age_ms = time.time() * 1000 - history[0]["timestamp-ms"] + HOUR_MS / 2
            engine.subject.set_properties({AGE: str(int(age_ms))})
            clean(engine.subject)
            for kept in history:
                rows = engine.subject.rows(snapshot_id=kept["snapshot-id"])
                assert {row["id"] for row in rows} == kept["keys"]
            needed = {s["manifest-list"] for s in history}
            for kept in history:
                engine.head = kept
                needed |= {manifest["manifest_path"] for manifest in engine.manifests()}
            assert {file for file in stored(engine.subject) if file.endswith(".avro")} == needed
    engine.subject.set_properties({AGE: "0"})
    clean(engine.subject)
    assert stored(engine.subject) == reachable_files(engine.subject.load())


def test_m8_tags_branches_and_statistics_stay_in_the_metadata(server):
    engine = new_table(server, properties=KEEP_TWO)
    subject = engine.subject
    ids, files = overwrite(engine, days(4, 3.5, 3, 2.5, 2, 1.5, 1, 0.5))
    about = {"snapshot-id": ids[4], "statistics-path": engine.write("*.stats", b"?")}
    about |= {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1, "blob-metadata": []}
    subject.commit(
        set_ref("tag", {"snapshot-id": ids[0]}, "tag"),
        set_ref("side", {"snapshot-id": ids[2]}),
        update("set-statistics", statistics=about),
    )
    side = Engine(subject, "side")
    on_side = side.commit()["snapshot-id"]
    clean(subject)
    assert listed(subject) == [ids[0], ids[2], ids[4], *ids[6:], on_side]
    assert subject.metadata()["statistics"] == [about]
    then_ms = int(time.time() * 1000 - 3.25 * DAY_MS)
    assert subject.rows(branch="side", as_of=then_ms) == keyed_rows(1)

    subject.commit(update("remove-snapshot-ref", ref_name="tag"))
    clean(subject)
    assert ids[0] not in listed(subject) and all(readable(subject, ids)) and all(exist(files))
    subject.set_properties({AGE: "0"})
    clean(subject)
    assert [key for key, is_there in enumerate(exist(files)) if is_there] == [2, 7]
    assert_rows(side, keyed_rows(2))


def test_m8_a_ref_that_moves_after_the_plan_keeps_its_snapshot(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server()
    subject = Subject.create(server, properties=MANUAL | KEEP_TWO | {AGE: "0"})
    for key in range(3):
        subject.write(keyed_rows(key), op="overwrite-table")
    ids = listed(subject)

    def tag_the_first(answer):  # The job has its plan, and is checking the head's manifests.
        RawTable(server.session(), *subject.identifier).try_commit(
            set_ref("late", {"snapshot-id": ids[0]}, "tag")
        )
        return answer

    fake_s3.faults["get"] = [tag_the_first]
    assert clean(subject)["expired-snapshots"] == 1
    assert listed(subject) == [ids[0], ids[2]] and subject.rows(branch="late") == keyed_rows(0)


def test_m9_flinks_newest_checkpoint_stays_in_the_metadata_for_a_time(server):
    engine = new_table(server, properties=KEEP_TWO)
    marker = {"flink.job-id": "j", "flink.operator-id": "o"}
    ids = [
        engine.commit(summary=summary, age_ms=DAY_MS)["snapshot-id"]
        for summary in (marker, marker, {}, {}, {})
    ]
    clean(engine.subject)
    assert listed(engine.subject) == ids[1:]
    engine.subject.set_properties({"frazil.clean.checkpoint-age-ms": str(HOUR_MS)})
    clean(engine.subject)
    assert listed(engine.subject) == ids[3:] and all(readable(engine.subject, ids))


@pytest.mark.parametrize("archived", [False, True])
def test_m9_a_consumer_holds_its_history_for_a_time(server, archived):
    engine = new_table(server, properties=KEEP_TWO if archived else {})
    subject = engine.subject
    ids, _ = overwrite(engine, days(4, 3, 2, 1, 0.5, 0.25))
    clean(subject)
    for name, start, age in [("slow", 1, 2.5), ("brief", 1, 0.75)]:
        body = {"name": name, "from": str(ids[start]), "max-age-ms": days(age)[0]}
        assert server.http.post(f"{subject.path}/consumers", json=body).status_code in (200, 201)
    subject.set_properties({AGE: "0"})
    clean(subject)
    assert readable(subject, ids) == [False] + [True] * 5
    feed = server.http.get(f"{subject.path}/changes", params={"from": ids[1]})
    assert feed.status_code == 200 and len(feed.content.splitlines()) == 8

    assert server.http.delete(f"{subject.path}/consumers/slow").status_code == 204
    clean(subject)
    assert readable(subject, ids) == [False] * 3 + [True] * 3


def test_the_defaults_spare_young_snapshots_and_a_chosen_retention(server):
    few = {"frazil.archive.max-snapshots": "1"}
    engine = new_table(server, properties=few)
    overwrite(engine, [2 * HOUR_MS, HOUR_MS // 2, 0])
    assert clean(engine.subject)["archived-snapshots"] == 1

    ours = Subject.create(server, properties=few)
    ours.write(keyed_rows(1))
    ours.write(keyed_rows(2))
    ours.set_properties({"an-engine": "only set this"})
    first_ms = ours.metadata()["snapshots"][0]["timestamp-ms"]
    assert ours.status()["services"]["clean"]["next-run-ms"] == first_ms + 60_001

    engine = new_table(server, properties={AGE: str(DAY_MS)})
    for _ in range(1003):
        engine.stage(age_ms=2 * HOUR_MS)
    ok(engine.send())
    assert clean(engine.subject, dry_run=True)["archived-snapshots"] == 0
    engine.subject.commit(update("remove-properties", removals=[AGE]))
    assert clean(engine.subject, dry_run=True)["archived-snapshots"] == 3


def test_a_busy_table_is_archived_by_itself(server):
    subject = Subject.create(server, properties=KEEP_TWO | {"frazil.archive.max-snapshots": "5"})
    ids = [ok(subject.post(keyed_rows(key % 7, v=str(key))))["snapshot-id"] for key in range(20)]
    eventually(lambda: len(listed(subject)) == 5)
    expected = [{"id": key, "v": str(key + 7 * (key < 3))} for key in range(7)]
    assert by_id(subject.rows(snapshot_id=ids[9])) == expected
    assert all(readable(subject, ids))


def test_an_engines_expiry_takes_the_archive_with_it(server):
    engine = new_table(server, properties=KEEP_TWO)
    ids, _ = overwrite(engine, days(4, 3, 2, 1))
    clean(engine.subject)
    engine.subject.load().maintenance.expire_snapshots().by_id(ids[2]).commit()
    assert clean(engine.subject)["expired-snapshots"] == 2
    assert stored(engine.subject) == reachable_files(engine.subject.load())


@pytest.mark.parametrize(
    ("lost", "service"), [(1, "clean"), (3, "clean"), (5, "clean"), (3, "orphans")]
)
def test_snapshots_whose_files_an_engine_removed_are_expired(server, lost, service):
    engine = new_table(server, properties=KEEP_TWO)
    ids, files = overwrite(engine, [DAY_MS] * 7)
    lists = [snapshot["manifest-list"] for snapshot in engine.metadata["snapshots"]]
    clean(engine.subject)
    for location in lists[:lost] if service == "clean" else [files[lost - 1]["file_path"]]:
        local_path(location).unlink()
    assert engine.subject.run(service)["result"]["expired-snapshots"] == lost
    clean(engine.subject)
    assert readable(engine.subject, ids) == [False] * lost + [True] * (7 - lost)
    assert not any(exist(files[: lost - 1]))


def test_the_resend_of_an_archived_commit_changes_nothing(server):
    engine = new_table(server, properties=KEEP_TWO)
    engine.stage(engine.data_file(keyed_rows(9)))
    request = engine.request
    ok(engine.send())
    overwrite(engine, [0] * 3)
    assert clean(engine.subject)["archived-snapshots"] == 2
    before = engine.subject.metadata()
    assert ok(server.http.post(engine.subject.iceberg_path, json=request))["metadata"] == before


def test_a_raised_minimum_keeps_archived_snapshots(server):
    engine = new_table(server, properties=KEEP_TWO)
    ids, _ = overwrite(engine, days(4, 3, 2, 1, 0.5))
    clean(engine.subject)
    engine.subject.set_properties({AGE: "0", "history.expire.min-snapshots-to-keep": "4"})
    clean(engine.subject)
    assert readable(engine.subject, ids) == [False] + [True] * 4


def test_a_row_map_goes_when_its_parent_is_archived(server):
    subject = Subject.create(server, properties=MANUAL | KEEP_TWO)
    subject.write(keyed_rows(1))
    subject.write(keyed_rows(2))
    subject.run("compact")
    folder = subject.metadata()["location"] + "/_frazil/row-maps"
    assert clean(subject)["archived-snapshots"] == 1 and stored_files(folder)
    subject.write(keyed_rows(3))
    assert clean(subject)["archived-snapshots"] == 1 and not stored_files(folder)


def test_a_purge_covers_the_archive(server, namespace):
    engine = new_table(server, 2, KEEP_TWO, location=f"file://{server.warehouse}/{namespace}/t")
    overwrite(engine, days(4, 3, 2, 1, 0))
    clean(engine.subject)
    purge = server.http.delete(engine.subject.iceberg_path, params={"purgeRequested": True})
    assert purge.status_code == 204
    eventually(lambda: not stored_files(engine.metadata["location"]))


def test_cleaning_reads_no_more_as_the_archive_grows(start_fake_s3_server, fake_s3):
    subject = Subject.create(start_fake_s3_server(), properties=MANUAL | KEEP_TWO)
    reads = []
    for commits in (4, 30, 4, 30, 4):
        for key in range(commits):
            subject.write(keyed_rows(key), op="overwrite-table")
        fake_s3.operations.clear()
        assert clean(subject)["archived-snapshots"]
        reads.append(fake_s3.operations.count("get"))
    assert subject.status()["archived-snapshots"] == 70 and 0 < reads[4] == reads[2] < reads[3]


def test_events_are_kept_while_their_snapshots_are(server):
    engine = new_table(server, properties=KEEP_TWO)
    ids, _ = overwrite(engine, days(4, 3, 2, 1, 0))

    def kept():
        table = f"uuid = '{engine.metadata['table-uuid']}'"
        query = f"SELECT snapshot_id FROM events WHERE {table} AND is_retained = 1 ORDER BY id"
        return [i for (i,) in server.sql(query)]

    for age, first in [(5, 0), (2.5, 2), (0, 4)]:
        engine.subject.set_properties({AGE: str(days(age)[0])})
        clean(engine.subject)
        assert kept() == ids[first:]


def test_an_engines_partition_statistics_outlast_archival(server):
    engine = new_table(server, properties=KEEP_TWO)
    ids, _ = overwrite(engine, days(4, 3, 2, 1))
    about = {"snapshot-id": ids[0], "statistics-path": engine.write("*.stats", b"?")}
    about["file-size-in-bytes"] = 1
    engine.subject.commit(update("set-partition-statistics", partition_statistics=about))
    clean(engine.subject)
    assert listed(engine.subject) == [ids[0], *ids[2:]]
    assert engine.subject.metadata()["partition-statistics"] == [about]
    assert local_path(about["statistics-path"]).exists()


@pytest.mark.parametrize("way", ["rollback", "rollback to the newest archived", "replace"])
def test_the_archive_outlives_the_line_that_followed_it(server, way):
    engine = new_table(server, properties=KEEP_TWO)
    subject = engine.subject
    ids, _ = overwrite(engine, [DAY_MS] * 7)
    ok(server.http.post(f"{subject.path}/consumers", json={"name": "job", "from": str(ids[1])}))
    clean(subject)
    if way != "replace":
        target = ids[3 if way == "rollback" else 4]
        ok(server.http.post(f"{subject.path}/rollback", params={"snapshot-id": target}))
    subject.set_properties({AGE: "0"})
    clean(subject)
    if way != "rollback":
        engine.refresh().head = None
        engine.stage(engine.data_file(keyed_rows(3)))
        engine.land()
    for _ in range(2):
        clean(subject)
    assert readable(subject, ids[:5]) == [False] + [True] * 4
    assert changes(subject, consumer="job", mode="latest") == [("-D", 1, "x"), ("+U", 3, "x")]

    assert server.http.delete(f"{subject.path}/consumers/job").status_code == 204
    clean(subject)
    assert len(listed(subject)) == 1 and stored(subject) == reachable_files(subject.load())
