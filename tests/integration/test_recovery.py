"""Backup, restore and rebuild lose no commit that a marker proves, and delete nothing unchecked."""

import json
import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pyarrow as pa
import pytest

from tests.support.accounts import GRANTS, WITH_AUTH, User
from tests.support.fake_s3 import error
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import reachable_files, stored_files
from tests.support.recovery import NO_MARKERS, QUICK_MARKERS, lose_database, markers, run
from tests.support.rest import (
    RawTable,
    RawView,
    create_function,
    local_path,
    ok,
    refused,
    rename,
    replace_with,
    update,
    view_version,
)
from tests.support.tables import KEYED, MANUAL, NO_HISTORY, Subject, eventually

HASTY = MANUAL | NO_HISTORY | {"frazil.clean.orphan-age-ms": "0"}
HASTY |= {"write.metadata.previous-versions-max": "1"}


def make(server, namespace, name, *keys, properties=MANUAL, **options):
    server.catalog().create_table((namespace, name), KEYED, properties=properties, **options)
    subject = Subject(server, namespace, name)
    if keys:
        subject.write(keyed_rows(*keys))
    return subject


def keys(subject):
    return sorted(subject.load().scan().to_arrow()["id"].to_pylist())


def raw(subject):
    return RawTable(subject.server.http, *subject.identifier)


def everything(server):
    """Each name in the catalog, with its properties or its pointer."""
    found, waiting = {}, ok(server.http.get("/v1/namespaces"))["namespaces"]
    while waiting:
        levels = "%1F".join(waiting.pop())
        path = f"/v1/namespaces/{levels}"
        found[path] = ok(server.http.get(path))["properties"]
        waiting += ok(server.http.get(f"/v1/namespaces?parent={levels}"))["namespaces"]
        for kind in ("tables", "views", "functions"):
            for entry in ok(server.http.get(f"{path}/{kind}"))["identifiers"]:
                name = entry["name"] if isinstance(entry, dict) else entry[-1]
                own = f"{path}/{kind}/{name}"
                found[own] = ok(server.http.get(own))["metadata-location"]
    return found


def await_marker(subject):
    pointer, location = raw(subject).load()["metadata-location"], subject.metadata()["location"]

    def is_alone_and_current():
        try:
            found = [json.loads(local_path(file).read_text()) for file in markers(location)]
        except FileNotFoundError:
            return False
        return [marker["metadata-file"] for marker in found] == [pointer]

    eventually(is_alone_and_current)


def test_a_data_directory_serves_one_process_and_keeps_its_secrets(start_server, tmp_path):
    server = start_server()
    server.new_namespace()
    for command in (["serve", "--listen", "127.0.0.1:0"], ["rebuild"]):
        assert f"another process, number {server.process.pid}" in run(server, *command, code=1)
    run(server, "backup", tmp_path / "b")
    for file in (tmp_path / "b", *server.data_dir.glob("catalog.db*")):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600, file
    server.kill()
    server.start()


@pytest.mark.sqlite
def test_nothing_is_overwritten_and_a_bad_backup_is_refused(start_server, tmp_path):
    server, good, bad = start_server(), tmp_path / "good", tmp_path / "bad"
    Subject.create(server)
    run(server, "backup", good)
    assert "never overwritten" in run(server, "backup", good, code=1)
    assert "No such file" in run(server, "backup", bad, "--data-dir", tmp_path / "no", code=1)
    assert list(tmp_path.iterdir()) == [good]
    server.kill()
    assert "catalog.db exists" in run(server, "restore", good, code=1)
    (server.data_dir / "catalog.db").unlink()
    assert "catalog.db-wal exists" in run(server, "restore", good, code=1)
    lose_database(server)

    whole = good.read_bytes()
    for contents, words in [
        (b"", "no catalog"),
        (b"text" * 500, "not a database"),
        (whole[: len(whole) // 2], "malformed"),
        (whole[:-4096] + b"\xff" * 4096, "damaged|malformed"),
    ]:
        bad.write_bytes(contents)
        output = run(server, "restore", bad, code=1)
        assert any(word in output for word in words.split("|")), output
    bad.write_bytes(whole)
    with closing(sqlite3.connect(bad)) as database, database:
        database.execute("INSERT INTO schema_versions VALUES (99)")
    assert "run a newer frazil" in run(server, "restore", bad, code=1)
    elsewhere = ("--warehouse", tmp_path / "elsewhere")
    assert "--warehouse" in run(server, "restore", good, *elsewhere, code=1)
    assert "no marker" in run(server, "rebuild", *elsewhere, code=1)
    assert not list(server.data_dir.glob("catalog.db*")) and good.read_bytes() == whole


@pytest.mark.parametrize("way", ["restore", "rebuild"])
def test_every_kind_of_change_is_recovered(start_server, tmp_path, way):
    server = start_server(*WITH_AUTH, *QUICK_MARKERS)
    http, ns, emptied = server.http, server.new_namespace(), server.new_namespace()
    a, b, gone, purged, mover = (
        make(server, ns, name, key, properties=HASTY) for key, name in enumerate("abgpm")
    )
    view, old_view = RawView(http, ns).create(), RawView(http, ns, "old").create()
    User(server).may("read", ns, table="g")
    kept_grant = User(server).may("read", ns, table="a").last_grant
    backed_up = raw(a).load()["metadata-location"]
    await_marker(a)
    run(server, "backup", tmp_path / "b")
    cursor = ok(http.get("/frazil/v1/events"))["cursor"]

    for key in (10, 11, 12):
        a.write(keyed_rows(key))
    a.run("clean")
    assert not local_path(backed_up).exists()
    for source, destination in ("ax", "ba", "xb"):
        assert rename(RawTable(http, ns, source), RawTable(http, ns, destination)).ok
    raw(gone).drop()
    make(server, ns, "g", 20)
    location = purged.metadata()["location"]
    http.delete(purged.iceberg_path, params={"purgeRequested": True})
    mover.commit(update("set-location", location=f"file://{server.warehouse}/moved"))
    ok(http.post("/v1/namespaces", json={"namespace": [ns, "é"], "properties": {"k": "v"}}))
    ok(http.post(f"/v1/namespaces/{ns}/properties", json={"updates": {"owner": "me"}}))
    http.delete(f"/v1/namespaces/{emptied}")
    view.commit(*replace_with(view_version("select 2")))
    old_view.drop()
    ok(create_function(http, ns, "f"))
    eventually(lambda: not local_path(location).exists())
    before = everything(server)
    lose_database(server)

    # A purge leaves no marker, so only a backup still knows of that table.
    command, code = ([way, tmp_path / "b"], 3) if way == "restore" else ([way], 0)
    assert "dry run" in run(server, *command, "--dry-run", code=code)
    assert not list(server.data_dir.glob("catalog.db*"))
    report = run(server, *command, code=code)
    server.start()
    if way == "restore":
        for line in ("advanced  table {}.b", "renamed   table {}.a", "lost      table {}.p"):
            assert line.format(ns) in report
        assert f"FAILED {ns}.p" in run(server, "doctor", code=3)
        raw(purged).drop()
        assert ok(server.http.get(GRANTS))["grants"] == [kept_grant | {"table": "b"}]
    assert everything(server) == before
    assert [keys(table) for table in (a, b, gone, mover)] == [[1], [0, 10, 11, 12], [20], [4]]
    assert server.http.get("/frazil/v1/events", params={"cursor": cursor}).status_code == 410
    run(server, "dropped", "restore", f"{ns}.g", "--as", "back")
    assert keys(Subject(server, ns, "back")) == [2]
    run(server, "doctor")

    b.write(keyed_rows(13))  # The recovered catalog's markers outrank the lost one's.
    before = everything(server)
    lose_database(server)
    run(server, "rebuild")
    assert everything(server.start()) == before


def test_nothing_is_deleted_until_the_doctor_passes(start_server):
    server = start_server(*QUICK_MARKERS)
    ns = server.new_namespace()
    table, doomed = (make(server, ns, name, 1, properties=HASTY) for name in "td")
    lose_database(server)
    run(server, "rebuild")
    server.start()
    table.write(keyed_rows(1, v="y"))
    table.run("compact", full=True)
    location, doomed_location = table.metadata()["location"], doomed.metadata()["location"]
    (local_path(location) / "data/stray").touch()
    before = stored_files(location) | stored_files(doomed_location)
    server.http.delete(doomed.iceberg_path, params={"purgeRequested": True})
    for service in ("orphans", "clean"):
        assert "frazil doctor" in table.run(service)["result"]["note"]
    later = make(server, ns, "later", 1, properties=HASTY)
    later_location = local_path(later.metadata()["location"])
    server.http.delete(later.iceberg_path, params={"purgeRequested": True})
    eventually(lambda: not later_location.exists())
    server.restart()
    assert table.status()["deletion-held"] and f"{ns}.d" in run(server, "dropped", "list")
    assert stored_files(location) | stored_files(doomed_location) >= before

    assert run(server, "doctor").count("deletion resumes") == 2
    assert not table.status()["deletion-held"]
    table.run("orphans")
    table.run("clean")
    assert stored_files(location) == reachable_files(table.load())
    assert len(markers(location)) >= 1 and keys(table) == [1]
    eventually(lambda: not local_path(doomed_location).exists())


def test_commits_with_no_marker_are_reported_and_kept(start_server):
    server = start_server(*NO_MARKERS)
    ns = server.new_namespace()
    kept, abandoned = (make(server, ns, name, 1, properties=HASTY) for name in "ka")
    mover = make(server, ns, "m", 1)
    server.restart()
    mover.commit(update("set-location", location=f"file://{server.warehouse}/moved"))
    for table in (kept, abandoned):
        table.write(keyed_rows(2))
    unmarked = make(server, ns, "u", 3)
    newest = [raw(table).load()["metadata-location"] for table in (kept, abandoned, unmarked)]
    server.kill()
    lose_database(server)

    report = run(server, "rebuild", code=3)
    assert f"unproven  table {ns}.k: {newest[0]}" in report
    assert f"unproven  table {ns}.m: file://{server.warehouse}/moved/" in report
    assert "unmarked  table" in report and newest[2] in report
    server.start()
    assert keys(kept) == [1] and not raw(unmarked).exists()
    assert newest[1] in run(server, "doctor", code=3)
    abandoned.run("orphans")
    abandoned.run("clean")
    assert local_path(newest[1]).exists()

    ok(raw(kept).register(newest[0], overwrite=True))
    run(server, "doctor", "--table", f"{ns}.k")
    assert keys(kept) == [1, 2] and abandoned.status()["deletion-held"]
    run(server, "doctor", "--table", f"{ns}.a", "--abandon-newer")
    abandoned.run("orphans")
    abandoned.run("clean")
    assert not local_path(newest[1]).exists() and keys(abandoned) == [1]


def test_a_backups_purge_spares_a_table_that_came_back(start_server, tmp_path):
    server = start_server(*NO_MARKERS)
    ns = server.new_namespace()
    marked, unmarked = (make(server, ns, name, 1) for name in "mu")
    for table in (marked, unmarked):
        server.http.delete(table.iceberg_path, params={"purgeRequested": True})
    run(server, "backup", tmp_path / "b")
    run(server, "dropped", "restore", f"{ns}.m")
    server.restart()
    run(server, "dropped", "restore", f"{ns}.u")
    unmarked.write(keyed_rows(2))
    server.kill()
    lose_database(server)

    assert f"unproven  table {ns}.u" in run(server, "restore", tmp_path / "b", code=3)
    server.start()
    assert keys(marked) == [1] and f"{ns}.m" not in run(server, "dropped", "list")
    assert f"FAILED {ns}.u: its purge; deletion stays on hold" in run(server, "doctor", code=3)


def test_markers_catch_up_after_a_crash_and_rest_when_idle(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server(*NO_MARKERS)
    ns = server.new_namespace()
    RawTable(server.http, ns).create()
    server.kill()

    def written():
        return [r for r in fake_s3.requests if r.method == "PUT" and "/markers/" in r.path]

    assert not written()
    server.flags[-1] = QUICK_MARKERS[1]
    server.start()
    eventually(lambda: len(written()) == 3)  # The table's, the catalog's and the journal's.
    server.stop()
    count = len(fake_s3.requests)
    server.start().stop()
    (check,) = (r for r in fake_s3.requests[count:] if "markers" in repr(r))
    assert check.query["prefix"] == "w/_frazil/markers/"


def test_a_marker_speaks_only_for_its_own_table(start_server):
    server = start_server()
    ns = server.new_namespace()
    victim, forger, damaged = (make(server, ns, name, key) for key, name in enumerate("vfd"))
    theirs, own, broken = (local_path(t.metadata()["location"]) for t in (victim, forger, damaged))
    stolen, pointer = victim.metadata(), raw(victim).load()["metadata-location"]
    lose_database(server)
    (real,) = map(local_path, markers(theirs))
    (mine,) = map(local_path, markers(own))
    catalogs, journals = map(local_path, markers(server.warehouse))

    def forge(home, like, subject=None, **members):
        name, catalog_id, *_ = like.name.split(".")
        file = home / f"_frazil/markers/{subject or name}.{catalog_id}.{2**63 - 1}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(json.loads(like.read_text()) | members))

    def posing(home, uuid):
        home.mkdir(exist_ok=True)
        members = {"location": f"file://{home}", "table-uuid": uuid}
        (home / "posing.json").write_text(json.dumps(stolen | members))
        return members | {"uuid": uuid, "metadata-file": f"file://{home}/posing.json"}

    inner = "00000000-0000-4000-8000-000000000000"
    forge(own, real, **posing(own, stolen["table-uuid"]))
    forge(own / "in", real, inner, name="inner", **posing(own / "in", inner))
    forge(own, catalogs, entries=[])
    forge(own, journals)
    forge(own, mine, name="v")
    forge(broken, local_path(markers(broken)[0]), version=2)

    report = run(server, "rebuild", code=3)
    for words in ("another location also claims", "overlaps", "clash", "run a newer frazil"):
        assert words in report
    server.start()
    names = {name for _, name in server.catalog().list_tables(ns)}
    assert names == {"d", f"v_{theirs.name[:8]}", f"v_{own.name[:8]}"}
    assert RawTable(server.http, ns, f"v_{theirs.name[:8]}").load()["metadata-location"] == pointer
    refused(raw(forger).try_create(location=f"{server.warehouse}/_frazil/x"), 400, "server's own")
    server.stop()
    assert len(markers(broken)) == 1


def test_an_empty_catalog_leaves_the_lost_ones_markers(start_server):
    server = start_server()
    table = Subject.create(server)
    table.write(keyed_rows(1))
    lose_database(server)
    catalog_id = markers(server.warehouse)[0].split(".")[-3]
    server.start().new_namespace()
    lose_database(server)
    assert catalog_id in run(server, "rebuild", code=1)
    run(server, "rebuild", "--catalog-id", catalog_id)
    server.start()
    assert keys(table) == [1]


def test_backups_under_load_hold_every_commit_before_them(start_server, tmp_path):
    server = start_server(*NO_MARKERS)
    table, acknowledged, stop = Subject.create(server), [], Event()

    def write(first):
        http = server.session()
        for key in range(first, first + 300):
            if stop.is_set():
                return
            ok(http.post(f"{table.path}/rows", json=keyed_rows(key)))
            acknowledged.append(key)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, first) for first in (0, 1000)]
        try:
            eventually(lambda: len(acknowledged) >= 4)
            before = set(acknowledged)
            run(server, "backup", tmp_path / "b")
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    server.kill()
    lose_database(server)
    run(server, "restore", tmp_path / "b", code=(0, 3))  # Later commits are unproven.
    server.start()
    assert before <= set(keys(table)) <= set(acknowledged)
    run(server, "doctor", "--abandon-newer")


def test_a_warehouse_on_s3_outlives_its_machine(start_s3_server, minio):
    server = start_s3_server(*QUICK_MARKERS)
    table = Subject.create(server)
    table.write(keyed_rows(1))
    loaded = table.load()
    loaded.append(pa.Table.from_pylist(keyed_rows(2), loaded.schema().as_arrow()))
    lose_database(server)
    shutil.rmtree(server.data_dir)
    assert len(markers(loaded.location(), minio)) == 1
    run(server, "rebuild")
    server.start()
    assert keys(table) == [1, 2] and "2 indexed rows; deletion resumes" in run(server, "doctor")


def test_a_new_reach_is_pointed_out(start_server, tmp_path):
    server = start_server(*WITH_AUTH)
    borrowing = {"frazil.read-locations": f"file://{server.warehouse}/lent/"}
    old, new = Subject.create(server, properties=borrowing), Subject.create(server)
    run(server, "backup", tmp_path / "b")
    for table in (old, new):
        table.set_properties(borrowing | {"changed": "yes"})
    lose_database(server)
    report = run(server, "restore", tmp_path / "b", code=3)
    assert [line for line in report.splitlines() if line.startswith("reaches")] == [
        f"reaches   table {new.identifier[0]}.t: {borrowing['frazil.read-locations']}"
    ]


def test_a_marker_that_cannot_be_written_holds_up_nothing(start_server):
    server = start_server(*QUICK_MARKERS)
    ns, folder = server.new_namespace(), server.warehouse / "blocked"
    (folder / "_frazil").mkdir(parents=True)
    (folder / "_frazil/markers").touch()
    blocked = make(server, ns, "b", 1, location=f"file://{folder}")
    await_marker(make(server, ns, "other", 1))
    eventually(lambda: "is out of date" in server.log)
    (folder / "_frazil/markers").unlink()
    await_marker(blocked)


def test_cleaning_spares_what_the_newest_marker_names(start_server):
    server = start_server(*NO_MARKERS)
    table = make(server, server.new_namespace(), "t", 1, properties=HASTY)
    server.restart()
    marked = local_path(raw(table).load()["metadata-location"])
    folder = local_path(table.metadata()["location"]) / "_frazil/markers"
    for key in (2, 3, 4):
        table.write(keyed_rows(key))
    aside = folder.rename(folder.with_name("aside"))
    folder.touch()
    assert "marker" in table.run("clean", state="failed")["error"] and marked.exists()
    folder.unlink()
    aside.rename(folder)
    table.run("clean")
    assert not marked.exists()
    server.kill()
    lose_database(server)
    run(server, "rebuild")
    server.start()
    assert keys(table) == [1, 2, 3, 4]


def test_a_backups_purge_spares_a_table_that_was_last_dropped_without_one(start_server, tmp_path):
    server = start_server()
    ns = server.new_namespace()
    table = make(server, ns, "t", 1)
    server.http.delete(table.iceberg_path, params={"purgeRequested": True})
    run(server, "backup", tmp_path / "b")
    run(server, "dropped", "restore", f"{ns}.t")
    raw(table).drop()
    (before,) = ok(server.http.get("/frazil/v1/dropped-tables"))["dropped-tables"]
    lose_database(server)
    run(server, "restore", tmp_path / "b")
    server.start()
    assert "its purge" not in run(server, "doctor")
    assert ok(server.http.get("/frazil/v1/dropped-tables"))["dropped-tables"] == [before]


def test_commits_with_no_marker_are_found_beside_a_marker(start_server):
    server = start_server(*NO_MARKERS)
    ns = server.new_namespace()
    replaced, turned = (make(server, ns, name, 1) for name in "rt")
    server.restart()
    location = replaced.metadata()["location"]
    raw(replaced).drop()
    successor = make(server, ns, "s", 2, location=location)
    turned.set_properties({"write.metadata.path": turned.metadata()["location"] + "/other"})
    newest = [raw(table).load()["metadata-location"] for table in (successor, turned)]
    server.kill()
    lose_database(server)
    report = run(server, "rebuild", code=3)
    for name, file in zip("rt", newest, strict=True):
        assert f"unproven  table {ns}.{name}: {file}" in report
    assert "2 of 2 tables failed" in run(server.start(), "doctor", code=3)


@pytest.mark.sqlite
def test_a_backup_that_was_copied_into_place_is_not_served(start_server, tmp_path):
    server = start_server()
    table = Subject.create(server)
    run(server, "backup", tmp_path / "b")
    table.write(keyed_rows(1))
    lose_database(server)
    shutil.copy(tmp_path / "b", server.data_dir / "catalog.db")
    assert "frazil restore" in run(server, "serve", "--listen", "127.0.0.1:0", code=1)
    (server.data_dir / "catalog.db").rename(tmp_path / "moved")
    run(server, "restore", tmp_path / "moved")
    server.start()
    assert keys(table) == [1]


def put_back_a_disk_snapshot(server, folder):
    """Returns a table with the key 1 by the snapshot's database, and 2 as well in truth."""
    table = new_table(server, properties=HASTY).subject
    table.write(keyed_rows(1))
    server.stop()
    shutil.copy(server.data_dir / "catalog.db", folder / "old")
    server.start()
    table.write(keyed_rows(2))
    lose_database(server)
    shutil.copy(folder / "old", server.data_dir / "catalog.db")
    return table


@pytest.mark.sqlite
def test_a_database_from_a_disk_snapshot_is_not_served(start_server, tmp_path):
    server = start_server()
    table = put_back_a_disk_snapshot(server, tmp_path)
    assert "frazil restore" in run(server, "serve", "--listen", "127.0.0.1:0", code=1)
    lose_database(server)
    run(server, "restore", tmp_path / "old")
    server.start().restart()
    assert keys(table) == [1, 2]


@pytest.mark.sqlite
def test_an_old_database_that_starts_while_the_store_is_down_deletes_nothing(
    start_fake_s3_server, fake_s3, tmp_path
):
    server = start_fake_s3_server(*QUICK_MARKERS)
    table = put_back_a_disk_snapshot(server, tmp_path)
    before = set(fake_s3.objects)
    fake_s3.faults["list"] = [error(403, "AccessDenied")]
    server.start()
    eventually(lambda: "frazil restore" in server.log)
    assert server.http.delete(table.iceberg_path, params={"purgeRequested": True}).ok
    eventually(lambda: " error table " in server.log)
    server.stop()
    assert set(fake_s3.objects) == before


def test_a_second_rebuild_remembers_what_the_first_left_unproven(start_server):
    server = start_server(*NO_MARKERS)
    table = make(server, server.new_namespace(), "t", 1, properties=HASTY)
    server.restart()
    table.write(keyed_rows(2))
    unproven = raw(table).load()["metadata-location"]
    server.kill()
    lose_database(server)
    run(server, "rebuild", code=3)
    server.start()
    for key in (3, 4):
        table.write(keyed_rows(key))
    lose_database(server)
    assert run(server, "rebuild", code=3).count(unproven) == 1
    assert unproven in run(server.start(), "doctor", code=3)
    run(server, "doctor", "--abandon-newer")
    table.run("orphans")
    table.run("clean")
    lose_database(server)
    run(server, "rebuild")


@pytest.mark.parametrize("moves", [1, 2])
def test_a_purged_table_does_not_come_back_from_where_it_once_was(start_server, tmp_path, moves):
    server = start_server(*QUICK_MARKERS)
    table = make(server, server.new_namespace(), "t", 1, properties=HASTY)
    run(server, "backup", tmp_path / "b")
    for move in range(moves):
        table.commit(update("set-location", location=f"file://{server.warehouse}/moved{move}"))
        await_marker(table)
    last = table.metadata()["location"]
    assert server.http.delete(table.iceberg_path, params={"purgeRequested": True}).ok
    eventually(lambda: not server.sql("SELECT * FROM dropped"))
    assert not markers(last)
    for words in (["rebuild"], ["restore", tmp_path / "b"]):
        lose_database(server)
        run(server, *words)
        server.start()
        assert not raw(table).exists()
