"""PostgreSQL as the catalog database: connecting, failing, and moving a catalog in and out."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.replicas.wire import Wire
from tests.support.handmade_tables import keyed_rows
from tests.support.judges import duckdb_rows
from tests.support.postgres import postgres_rows
from tests.support.recovery import QUICK_MARKERS, lose_database, markers, run
from tests.support.rest import ok, refused
from tests.support.server import Server
from tests.support.tables import Subject, eventually

SERVE = ("serve", "--listen", "127.0.0.1:0", "--catalog-db")


@pytest.mark.parametrize(
    ("url", "code", "words"),
    [
        ("postgresql://me:hush%zz@127.0.0.1:{}/postgres", 2, "percent-encoded"),
        ("postgresql://me:a@hush@127.0.0.1:{}/postgres", 2, "percent-encoded"),
        ("postgresql://127.0.0.1:hush/x@127.0.0.1:{}/postgres", 2, "percent-encoded"),
        ("mysql://me:hush@127.0.0.1:{}/postgres", 2, "postgresql://"),
        ("postgresql://postgres:hush@127.0.0.1:{}/missing", 1, '"missing" does not exist'),
    ],
)
def test_a_bad_url_is_named_without_its_password(postgres, tmp_path, url, code, words):
    output = run(Server(tmp_path), *SERVE, url.format(postgres.port), code=code)
    assert words in output and "hush" not in output


def test_another_encoding_or_a_newer_schema_is_refused(postgres, fleet, tmp_path):
    postgres.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0 LOCALE_PROVIDER libc")
    latin = postgres.url.removesuffix("postgres") + "latin"
    assert "must be UTF8" in run(Server(tmp_path), *SERVE, latin, code=1)
    fleet.replica().sql("INSERT INTO schema_versions VALUES (999)")
    assert "run a newer frazil" in run(Server(tmp_path), *SERVE, fleet.url, code=1)


def test_replicas_that_start_together_migrate_once(fleet):
    with ThreadPoolExecutor() as pool:
        replicas = list(pool.map(lambda _: fleet.replica(), range(4)))
    name = replicas[0].new_namespace()
    for replica in replicas:
        assert ok(replica.http.get("/v1/namespaces"))["namespaces"] == [[name]]


def test_text_sorts_by_its_bytes_and_comes_back_as_it_was(fleet):
    server = fleet.replica()
    names = ["B", "_", "a", "a b", "ab", "o'; DROP TABLE entries; --", "é", "\U0010ff41"]
    for name in reversed(names):
        ok(server.http.post("/v1/namespaces", json={"namespace": [name]}))
    assert ok(server.http.get("/v1/namespaces"))["namespaces"] == [[name] for name in names]

    # A failed job's error quotes a path, and is cut short, here within a character.
    fleet.worker("--no-auth")
    for padding in ("", "x"):
        table = Subject.create(server)
        folder = "/".join([table.metadata()["location"], padding + "é" * 100, *["é" * 100] * 4])
        table.set_properties({"write.data.path": folder})
        table.write(keyed_rows(1))
        for task in table.load().scan().plan_files():
            table.load().io.delete(task.file.file_path)
        assert "ééé" in table.run("compact", "failed", full=True)["error"]


@pytest.mark.parametrize("fate", ["lose-request", "lose-answer"])
def test_a_commit_that_lost_its_connection_is_looked_up(postgres, fleet, fate):
    with Wire(postgres, fleet.url) as wire:
        server = fleet.replica(url=wire.url)
        table = Subject.create(server)
        wire.fate = fate
        reply = table.post(keyed_rows(1))
        assert wire.fate is None
        if fate == "lose-answer":
            assert ok(reply)["inserted"] == 1
        else:
            refused(reply, 503, "catalog database")
            assert table.rows() == []
            table.write(keyed_rows(1))
        assert duckdb_rows(table) == keyed_rows(1)
        server.stop()


def test_a_replica_that_stops_within_a_commit_holds_up_the_others_briefly(postgres, fleet):
    with Wire(postgres, fleet.url) as wire, ThreadPoolExecutor() as pool:
        stuck, other = fleet.replica(url=wire.url), fleet.replica()
        table = Subject.create(other)
        wire.fate = "hold"
        late = pool.submit(Subject(stuck, *table.identifier).post, keyed_rows(1))
        eventually(lambda: wire.fate is None)
        table.write(keyed_rows(2))
        wire.released.set()
        refused(late.result(), 503, "catalog database")
        assert duckdb_rows(table) == keyed_rows(2)
        stuck.stop()


def test_while_the_database_is_down_requests_get_503(postgres, fleet):
    server, idle, worker = fleet.replica(), fleet.replica(), fleet.worker()
    table = Subject.create(server)
    table.write(keyed_rows(1))
    assert Subject(idle, *table.identifier).write(keyed_rows(2))
    postgres.crash()
    try:
        for reply in (server.http.get(table.iceberg_path), table.post(keyed_rows(3))):
            refused(reply, 503, "catalog database")
            assert str(postgres.port) not in reply.text
        for process in (server, worker):
            assert process.http.get("/readyz").status_code == 503
            assert process.http.get("/healthz").status_code == 200
    finally:
        postgres.start()
    for key, replica in enumerate((server, idle), 4):  # The second has old connections.
        assert Subject(replica, *table.identifier).write(keyed_rows(key)) == {"inserted": 1}
    table.run("compact")
    assert duckdb_rows(table) == keyed_rows(1, 2, 4, 5)


def test_a_database_that_goes_back_in_time_is_noticed(fleet, tmp_path):
    server = fleet.replica(*QUICK_MARKERS)
    table = Subject.create(server)
    ((first,),) = server.sql("SELECT metadata_file FROM entries WHERE kind = 'table'")
    table.write(keyed_rows(1))
    location = table.metadata()["location"]
    eventually(lambda: [m for m in markers(location) if m.endswith("3.json")])
    time.sleep(0.5)  # Many marker delays, at each of which it looks at the journal.
    server.sql(
        f"BEGIN; UPDATE entries SET metadata_file = '{first}' WHERE kind = 'table';"
        "DELETE FROM journal WHERE id = 3; UPDATE counters SET last = 2 WHERE last = 3; COMMIT"
    )
    eventually(lambda: "lost commits" in server.http.get("/readyz").text)
    server.stop()
    assert "lost commits" in run(server, "serve", "--listen", "127.0.0.1:0", code=1)
    run(server, "backup", tmp_path / "rest")
    lose_database(server)
    run(server, "restore", tmp_path / "rest")
    server.start()
    assert duckdb_rows(table) == keyed_rows(1)


def contents(file):
    with closing(sqlite3.connect(file)) as database:
        names = database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        rows = {name: set(database.execute(f"SELECT * FROM {name}")) for (name,) in names}
    rows["counters"] = {row for row in rows["counters"] if row[0] != "is-copy"}
    return rows


def test_a_catalog_moves_whole_and_only_once(postgres, fleet, start_server, tmp_path):
    file = tmp_path / "old.db"
    old = start_server("--catalog-db", str(file), "--warehouse", fleet.warehouse)
    table = Subject.create(old)
    table.write(keyed_rows(1))
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1100)"
    old.sql(
        f"{many} INSERT INTO receipts SELECT i % 3, 'Key ' || i, CAST(x'ff41f4' AS TEXT),"
        " CASE WHEN i % 5 = 0 THEN 'reply' END, 1 << 60 FROM n"
    )
    migrate = ("migrate", "--catalog-db", file, "--to", fleet.url)
    assert "must stop first" in run(old, *migrate, code=1)
    old.restart()  # The refusal has left it fit to be served.
    old.stop()
    run(old, *migrate)

    assert "moved to PostgreSQL" in run(old, *SERVE, file, code=1)
    assert "never overwritten" in run(old, *migrate, code=1)
    run(old, "backup", tmp_path / "back", "--catalog-db", fleet.url)
    for path in (file, tmp_path / "back"):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE receipts SET fingerprint = hex(fingerprint)")
    assert contents(tmp_path / "back") == contents(file)
    assert postgres_rows(fleet.url, "SELECT count(*) FROM receipts") == [(1100,)]
    moved = Subject(fleet.replica(), *table.identifier)
    assert moved.write(keyed_rows(1, 2, v="y")) == {"inserted": 1, "updated": 1}
    backup = ("migrate", "--catalog-db", tmp_path / "back", "--to", postgres.new_catalog())
    assert "frazil restore" in run(old, *backup, code=1)


@pytest.mark.parametrize("way", ["restore", "rebuild"])
def test_a_lost_database_is_recovered(fleet, tmp_path, way):
    server = fleet.replica()
    table = Subject.create(server)
    run(server, "backup", tmp_path / "backup")
    table.write(keyed_rows(1))
    server.stop()
    words = [way, tmp_path / "backup"] if way == "restore" else [way]
    assert "never overwritten" in run(server, *words, code=1)
    lose_database(server)
    run(server, *words)
    server.start()
    assert duckdb_rows(table) == keyed_rows(1)
