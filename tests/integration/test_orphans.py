"""The orphan sweep queues what nothing knows of, and spares all that might be in use."""

import os
import time
from datetime import UTC, datetime

import pytest

from tests.support.fake_s3 import error
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, reachable_files, stored_files
from tests.support.rest import RawTable, local_path, ok
from tests.support.tables import MANUAL, Subject, eventually

ANY_AGE = {"frazil.clean.orphan-age-ms": "0", "frazil.clean.grace-ms": "0"}


def stray(engine, name="data/*.parquet", contents=b"stray"):
    """File times come from a coarser clock, so this one is set."""
    location = engine.write(name, contents)
    os.utime(local_path(location), (time.time(),) * 2)
    return location


def found(subject):
    result = subject.run("orphans", dry_run=True)["result"]
    assert result["orphan-files"] == len(result["files"])
    assert result["orphan-bytes"] == sum(file["bytes"] for file in result["files"])
    return {file["file"]: file["bytes"] for file in result["files"]}


def stored(engine):
    return stored_files(engine.metadata["location"])


def test_a_dry_run_lists_a_run_queues_and_only_clean_deletes(server):
    engine = new_table(server, properties=ANY_AGE)
    engine.append(keyed_rows(1))
    names = ["data/*.parquet", "metadata/*.avro", "*.txt", "data/_p=1/*", "data/.frazil-*.tmp"]
    names += ["_frazil/state/*.tombstones", "_frazil/row-maps/*.rows"]
    strays = {stray(engine, name, b"?" * size): size for size, name in enumerate(names)}
    before = stored(engine)
    assert found(engine.subject) == strays
    assert engine.subject.run("clean")["result"]["deleted-files"] == 0

    result = engine.subject.run("orphans")["result"]
    assert (result["orphan-files"], result["orphan-bytes"]) == (len(strays), sum(strays.values()))
    assert stored(engine) == before and not found(engine.subject)
    engine.subject.run("clean")
    assert stored(engine) == reachable_files(engine.subject.load()) == before - set(strays)


def test_young_hidden_and_earlier_files_are_spared(server):
    engine = new_table(server)
    young, earlier = stray(engine), stray(engine)
    os.utime(local_path(earlier), (time.time() - 10 * 86400,) * 2)
    for name in ["_delta_log/0.json", "data/.a.crc", "_SUCCESS", "metadata/version-hint.text"]:
        stray(engine, name)
    stray(engine, "_frazil/index/*.seg")
    stray(engine, "_frazil/of-a-later-version/*")
    assert not found(engine.subject)
    engine.subject.set_properties(ANY_AGE)
    assert set(found(engine.subject)) == {young}


def test_in_a_folder_that_its_owner_chose_only_the_tables_folders_count(server, namespace):
    engine = new_table(server, 2, ANY_AGE, location=f"file://{server.warehouse}/{namespace}/t")
    stray(engine, "exports/report.csv")
    strays = {stray(engine), stray(engine, "metadata/*.avro")}
    assert set(found(engine.subject)) == strays


def test_an_orphan_that_is_committed_during_its_grace_stays(server):
    engine = new_table(server, properties=ANY_AGE)
    late = engine.data_file(keyed_rows(1))
    os.utime(local_path(late["file_path"]), (time.time(),) * 2)
    assert engine.subject.run("orphans")["result"]["orphan-files"] == 1
    engine.commit(late)
    engine.subject.run("clean")
    assert_rows(engine, keyed_rows(1))


def test_m6_our_own_files_are_no_orphans(server):
    subject = Subject.create(server, properties=MANUAL | ANY_AGE | {"frazil.merge.order-by": "v"})
    subject.write(keyed_rows(1, 2))
    subject.write(keyed_rows(3))
    subject.write(keyed_rows(2, v="y"), op="delete")
    subject.run("compact")
    ours = stored_files(subject.metadata()["location"] + "/_frazil")
    assert {local_path(file).parent.name for file in ours} >= {"state", "row-maps"}
    assert not found(subject)


def test_m6_the_files_of_an_expired_snapshot_keep_their_grace(server):
    properties = {"frazil.clean.orphan-age-ms": "0", "history.expire.max-snapshot-age-ms": "0"}
    engine = new_table(server, properties=properties)
    engine.commit(remove=[engine.append(keyed_rows(1))])
    assert engine.subject.run("clean")["result"]["expired-snapshots"] == 1
    assert not found(engine.subject)


def test_m1_only_the_stray_goes_whatever_the_spelling(server):
    engine = new_table(server, properties=ANY_AGE)
    spellings = ["file:{}", "file://{}", "{}", "file:///{}"]
    files = [engine.data_file(keyed_rows(key)) for key in range(len(spellings))]
    for file, spelling in zip(files, spellings, strict=True):
        engine.commit(file | {"file_path": spelling.format(local_path(file["file_path"]))})
    lost = stray(engine)
    before = stored(engine)
    engine.subject.run("orphans")
    engine.subject.run("clean")
    assert stored(engine) == before - {lost}


@pytest.mark.parametrize("spelling", ["file://localhost.example{}", "/mnt{}", "escaped"])
def test_m1_an_unexplained_mismatch_stops_the_run(server, spelling):
    engine = new_table(server, properties=ANY_AGE)
    location = stray(engine, "data/a b.parquet")
    named = spelling.format(local_path(location))
    named = location.replace(" ", "%20") if spelling == "escaped" else named
    engine.commit(engine.data_file(keyed_rows(1)) | {"file_path": named})
    stray(engine)
    before = stored(engine)
    assert location in engine.subject.run("orphans", "failed")["error"]
    engine.subject.run("clean")
    assert stored(engine) == before


def test_m1_on_s3_schemes_are_interchangeable_and_buckets_are_not(start_s3_server, minio):
    engine = new_table(start_s3_server(), properties=ANY_AGE)
    time.sleep(1)  # S3 may keep whole seconds.
    live, lost = engine.data_file(keyed_rows(1)), engine.data_file(keyed_rows(2))
    engine.commit(live | {"file_path": live["file_path"].replace("s3:", "s3a:")})
    assert set(found(engine.subject)) == {lost["file_path"]}
    engine.commit(lost | {"file_path": lost["file_path"].replace("s3://", "s3://other-")})
    assert lost["file_path"] in engine.subject.run("orphans", "failed")["error"]


def test_every_page_of_a_throttled_listing_counts(start_fake_s3_server, fake_s3):
    subject = Subject.create(start_fake_s3_server(), properties=MANUAL | ANY_AGE)
    subject.write(keyed_rows(1))

    def stored():
        return {key for key in list(fake_s3.objects) if "/_frazil/markers/" not in key}

    live = stored()
    folder = subject.metadata()["location"].removeprefix("s3://b/")
    strays = {f"{folder}/{'/' * (i % 2)}data/{i}+.parquet": b"??" for i in range(1500)}
    fake_s3.objects |= strays
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    fake_s3.listed_times = dict.fromkeys(fake_s3.objects, now)

    fake_s3.faults["list"] = [lambda page: page, error(403, "AccessDenied")]
    assert "AccessDenied" in subject.run("orphans", "failed")["error"]
    assert subject.run("clean")["result"]["deleted-files"] == 0
    fake_s3.faults["list"] = [lambda page: page, error(503, "SlowDown")]
    assert subject.run("orphans")["result"]["orphan-bytes"] == 3000
    subject.run("clean")
    assert stored() == live and subject.rows() == keyed_rows(1)


def test_nothing_is_queued_while_a_manifest_cannot_be_read(server):
    engine = new_table(server, properties=ANY_AGE)
    engine.append(keyed_rows(1))
    manifest = engine.manifests()[0]["manifest_path"]
    local_path(manifest).unlink()
    assert manifest in engine.subject.run("orphans", "failed")["error"]


@pytest.mark.parametrize("obstacle", ["gc.enabled", "registered"])
def test_m5_a_table_that_may_lose_no_file_gets_only_a_report(server, obstacle):
    engine = new_table(server, properties=ANY_AGE)
    if obstacle == "registered":
        table = RawTable(server.http, *engine.subject.identifier)
        ok(table.register(ok(server.http.post(table.path + "/unregister"))["metadata-location"]))
    else:
        engine.subject.set_properties({"gc.enabled": "false"})
    lost = stray(engine)
    result = engine.subject.run("orphans")["result"]
    assert obstacle in result["note"] and result["orphan-files"] == 1
    engine.subject.set_properties({"gc.enabled": "true", "frazil.services.enabled": "true"})
    engine.subject.run("clean")
    assert lost in stored(engine)


def test_the_sweep_runs_by_itself_and_seldom(server):
    engine = new_table(server, properties=ANY_AGE | {"frazil.services.enabled": "true"})
    lost = stray(engine)
    days = (
        engine.subject.status()["services"]["orphans"]["next-run-ms"] / 1000 - time.time()
    ) / 86400
    assert 6.9 < days < 9
    engine.subject.set_properties({"frazil.clean.orphan-interval-ms": "1000"})
    eventually(lambda: lost not in stored(engine))
    engine.subject.set_properties(MANUAL)


def test_m9_what_a_paused_stream_has_yet_to_commit_is_spared_for_a_week(server):
    for age_days, is_spared in [(6, True), (8, False)]:
        engine = new_table(server, properties=ANY_AGE)
        engine.commit(summary={"flink.job-id": "j"}, age_ms=age_days * 86_400_000)
        engine.append(keyed_rows(1))
        pending = stray(engine)
        assert (pending not in found(engine.subject)) == is_spared
