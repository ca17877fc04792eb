"""What one replica has done or been told holds at every other."""

import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from tests.support.accounts import GRANTS, WITH_AUTH, User, bearing
from tests.support.feeds import ask, head
from tests.support.handmade_tables import Engine, keyed_rows, new_table, parquet_bytes
from tests.support.judges import duckdb_rows
from tests.support.observing import Metrics
from tests.support.recovery import run
from tests.support.rest import ok, refused
from tests.support.server import Server
from tests.support.tables import Subject, eventually, lines

KEY = {"Idempotency-Key": "01890a5d-ac96-774b-bcce-b302099a8057"}


def through(replica, table):
    return Subject(replica, *table.identifier)


def test_tokens_and_grants(fleet):
    first, second = fleet.replica(*WITH_AUTH), fleet.replica(*WITH_AUTH)
    table = Subject.create(first)
    user = User(first).may("read", table.identifier[0], table="t")
    http = bearing(second, user.token)
    ok(http.get(table.iceberg_path))
    assert http.post(f"{table.path}/rows", json=keyed_rows(1)).status_code == 403
    assert first.http.delete(f"{GRANTS}/{user.last_grant['id']}").ok
    eventually(lambda: not http.get(table.iceberg_path).ok)


def test_a_resend_to_another_replica_has_no_second_effect(fleet):
    table = Subject.create(fleet.replica())
    first = ok(table.post(keyed_rows(1), KEY, op="append"))
    assert ok(through(fleet.replica(), table).post(keyed_rows(1), KEY, op="append")) == first
    assert duckdb_rows(table) == keyed_rows(1)


def test_a_long_poll_hears_of_a_commit_elsewhere(fleet):
    table = Subject.create(fleet.replica())
    table.write(keyed_rows(1))
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(ask, through(fleet.replica(), table), head(table), wait_ms=50_000)
        time.sleep(0.3)
        assert not poll.done()
        table.write(keyed_rows(2))
        assert [change["id"] for change in lines(poll.result(timeout=30))] == [2]


def test_a_stale_commit_is_carried_over_a_workers_compaction(fleet):
    engine = new_table(fleet.replica())
    fleet.worker()
    file = engine.append(keyed_rows(1, 2))
    engine.append(keyed_rows(3))
    stale = Engine(through(fleet.replica(), engine.subject))
    stale.stage_delete(file, [0])
    engine.subject.run("compact")
    stale.land()
    assert duckdb_rows(engine.subject) == keyed_rows(2, 3)


def test_a_worker_yields_to_a_load_through_a_replica(fleet):
    settings = {"frazil.compact.quiet-ms": "0", "frazil.compact.min-files": "2"}
    engine = new_table(fleet.replica(), properties=settings)
    table = engine.subject
    files = [engine.append(keyed_rows(key)) for key in range(3)]
    engine.commit(remove=files[:1], operation="delete")
    table.set_properties({"frazil.services.enabled": "true"})
    eventually(lambda: table.server.sql("SELECT 1 FROM counters WHERE name LIKE 'loaded %'"))
    fleet.worker()

    def state():
        return table.status()["services"]["compact"].get("current-job", {}).get("state")

    eventually(lambda: state() == "waiting")
    assert table.status()["data-files"] == 2
    table.set_properties({"frazil.compact.load-quiet-ms": "0"})
    eventually(lambda: table.status()["data-files"] == 1)


def test_a_new_replica_takes_the_index_from_the_store(fleet, fake_s3):
    fleet.use_s3(fake_s3, "b")
    table = Subject.create(fleet.replica())
    fleet.worker()
    rows = pa.table({"id": pa.array(range(1_400_000))})
    table.write(parquet_bytes(rows), op="append")
    table.run("index")
    assert any("/_frazil/index/" in key for key in fake_s3.objects)
    new = through(fleet.replica(), table)
    fake_s3.requests.clear()
    (place,) = new.lookup([{"id": 1_234_567}], locations=True)
    assert place["position"] == 1_234_567
    assert not [request for request in fake_s3.requests if "/data/" in request.path]


def test_a_replica_with_no_services_keeps_its_own_index_merged(fleet):
    server = fleet.replica()
    table = Subject.create(server, properties={})
    for key in range(12):
        table.write(keyed_rows(key))
    eventually(lambda: 0 < len(list(server.data_dir.glob("cache/index/*/*.seg"))) <= 4)
    assert ok(server.http.get("/frazil/v1/jobs"))["jobs"] == []
    assert table.get(3) == keyed_rows(3)[0]


def test_a_replica_catches_its_index_up_for_rebases(fleet):
    settings = {"frazil.services.enabled": "true", "frazil.commit.rebase": "appends"}
    engine = new_table(fleet.replica(), properties=settings)
    engine.commit(*(engine.data_file(keyed_rows(key)) for key in range(260)))
    stale = Engine(engine.subject)
    stale.stage(stale.data_file(keyed_rows(1000)))
    engine.append(keyed_rows(1001))
    refused(stale.send(), 409, "too far behind")
    eventually(lambda: stale.send().ok)
    assert engine.subject.status()["rows"] == 262


def test_a_worker_has_no_api_and_keeps_tables_to_their_folders(fleet, tmp_path):
    engine = new_table(fleet.replica())
    other = new_table(engine.subject.server).append(keyed_rows(9))
    engine.append(keyed_rows(1))
    engine.commit(other)
    worker = fleet.worker()
    assert worker.http.get("/v1/namespaces").status_code == 404
    job = engine.subject.run("compact", "failed", full=True)
    assert "outside the table's folders" in job["error"]
    assert Metrics(worker).total("jobs_ended_total", state="failed") == 1
    worker.stop()
    fleet.worker("--no-auth")
    engine.subject.run("compact", full=True)
    assert duckdb_rows(engine.subject) == keyed_rows(1, 9)
    assert "--warehouse" in run(Server(tmp_path), "worker", "--catalog-db", fleet.url, code=2)
