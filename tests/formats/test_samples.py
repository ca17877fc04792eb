"""What any earlier version has stored is opened whole, and means what it meant."""

import time
from pathlib import Path

import pytest

from tests.formats.make_sample import REQUEST_KEY, key_of, make_sample
from tests.formats.sample import NAMESPACE, NO_BROKER, move_broker, new_server, unpack
from tests.support.accounts import bearing, token_for
from tests.support.events import event
from tests.support.feeds import ask
from tests.support.handmade_tables import keyed_rows
from tests.support.judges import by_id, duckdb_rows
from tests.support.recovery import lose_database, run
from tests.support.refs import Ref
from tests.support.rest import ok
from tests.support.server import namespace_path
from tests.support.soundness import assert_index_agrees
from tests.support.streams import STREAMS, Kafka
from tests.support.tables import Subject, eventually, lines

FOLDER = Path(__file__).with_name("samples")
SAMPLES = sorted(file.name for file in FOLDER.glob("*.tar.xz"))


@pytest.fixture(scope="session")
def fresh_sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "fresh.tar.xz"
    make_sample(path)
    return path


@pytest.fixture(scope="module")
def broker():
    """Its topic has the two records that the samples' stream has read, and a third."""
    with Kafka() as kafka:
        kafka.send(kafka.new_topic(name="orders"), keyed_rows(1, 2, 3))
        yield kafka.settings["bootstrap.servers"]


@pytest.fixture(
    params=[*SAMPLES, pytest.param("fresh", marks=[pytest.mark.full, pytest.mark.sqlite])]
)
def sample(request, tmp_path, fake_s3, shim, broker):
    """A server on the sample, with its `notes`, that has yet to start."""
    is_fresh = request.param == "fresh"
    path = request.getfixturevalue("fresh_sample") if is_fresh else FOLDER / request.param
    server = new_server(tmp_path, fake_s3, shim.env)
    server.notes = unpack(path, server, fake_s3)
    move_broker(server, NO_BROKER, broker)
    if server.is_on_postgres:
        run(
            server,
            "migrate",
            "--catalog-db",
            server.data_dir / "catalog.db",
            "--to",
            server.database,
        )
    shim.orders.clock_offset_s = server.notes["made-s"] + 1 - int(time.time())
    yield server
    server.stop()


def table(server, name):
    return Subject(server, NAMESPACE, name)


def assert_within(old, new, where):
    """A later version may add members."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in new, f"{where} has lost {name}"
            assert_within(value, new[name], f"{where} {name}")
    elif isinstance(old, list):
        assert len(old) == len(new), where
        for at, (item, now) in enumerate(zip(old, new, strict=True)):
            assert_within(item, now, f"{where} {at}")
    else:
        assert old == new, where


@pytest.mark.sqlite
def test_some_sample_has_rows_in_each_table_of_the_database(start_server, tmp_path, fake_s3):
    names = "SELECT name FROM sqlite_schema WHERE type = 'table'"
    filled = set()
    for name in SAMPLES:
        server = new_server(tmp_path / name, fake_s3)
        unpack(FOLDER / name, server, fake_s3)
        for (one,) in server.sql(names):
            filled.update(one for _ in server.sql(f"SELECT 1 FROM {one} LIMIT 1"))
    assert not {one for (one,) in start_server().sql(names)} - filled


@pytest.mark.sqlite
def test_it_migrates_to_the_schema_of_a_new_database(sample, start_server):
    schema = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    assert sample.start().sql(schema) == start_server().sql(schema)


def test_the_catalog_answers_as_it_did(sample):
    sample.start()
    for path, reply in sample.notes["replies"].items():
        assert_within(reply, ok(sample.http.get(path)), path)


def test_each_table_has_its_rows_and_its_files(sample):
    sample.start()
    for name, rows in sample.notes["rows"].items():
        assert by_id(table(sample, name).rows()) == by_id(rows)
        assert not rows or duckdb_rows(table(sample, name)) == by_id(rows)
    reports = ok(sample.http.post("/frazil/v1/doctor"))["tables"]
    assert len(reports) == len(sample.notes["rows"])
    (held,) = (report for report in reports if not report["passed"])
    assert held["table-uuid"] == sample.notes["held"] and "/00002-" in held["problems"][0]


@pytest.mark.parametrize("name", ["v1", "v2", "v3"])
def test_index_segments_and_receipts_serve(sample, fake_s3, name):
    subject = table(sample.start(), name)
    assert subject.run("index")["result"]["indexed-files"] == 0
    assert not [request for request in fake_s3.requests if "/data/" in request.path]
    assert subject.rows(by="v", value="y") == keyed_rows(2, v="y")
    assert subject.write(keyed_rows(2, 4, v="z")) == {"inserted": 1, "updated": 1}
    assert ok(subject.post(keyed_rows(2, v="y"), REQUEST_KEY))["updated"] == 1
    rows = by_id(keyed_rows(1, 3) + keyed_rows(2, 4, v="z"))
    assert duckdb_rows(subject) == rows
    assert_index_agrees(subject, rows)


def test_a_row_map_carries_a_stale_commit_over(sample):
    subject = table(sample.start(), "compacted")
    ok(sample.http.post(subject.iceberg_path, json=sample.notes["stale-commit"]))
    assert duckdb_rows(subject) == keyed_rows(2, 3)


def test_clustered_files_are_known_by_their_names(sample):
    subject = table(sample.start(), "clustered")
    before = subject.metadata()
    subject.run("cluster")
    assert subject.metadata() == before


def test_files_that_spark_sorted_are_known(sample):
    name = "delegated" if "delegated" in sample.notes["rows"] else pytest.skip("it had none")
    assert table(sample.start(), name).run("cluster")["result"]["rewritten-data-files"] == 0


def test_tombstones_and_log_positions_keep_old_events_out(sample):
    assert table(sample.start(), "ordered").write(keyed_rows(1, v="b")) == {"skipped": 1}
    late = [event("u", {"id": 1, "v": "old"}, 19), event("u", {"id": 2, "v": "old"}, 29)]
    assert table(sample, "mirror").write(late, format="debezium") == {"skipped": 2}
    newer = [event("u", {"id": 1, "v": "newer"}, 21)]
    assert table(sample, "mirror").write(newer, format="debezium") == {"updated": 1}


def test_streams_go_on_from_their_offsets(sample):
    def await_key(name, key):
        eventually(lambda: key in [row["id"] for row in table(sample, name).rows()])
        return duckdb_rows(table(sample, name))

    table(sample.start(), "source").write(keyed_rows(2))
    ok(sample.http.post(f"{STREAMS}/follower/resume", json={}))
    assert await_key("copy", 2) == keyed_rows(1, 2)
    ok(sample.http.post(f"{STREAMS}/feeder/resume", json={}))
    assert await_key("fed", 3) == keyed_rows(1, 2, 3)


def test_the_archive_is_read_and_the_queue_is_worked_off(sample, fake_s3, shim):
    subject = table(sample.start(), "archived")
    queue = f"SELECT location FROM deletions WHERE uuid = '{subject.metadata()['table-uuid']}'"
    old = {key_of(file) for (file,) in sample.sql(queue) if file.endswith(".json")}
    assert old and old <= set(fake_s3.objects)
    shim.orders.clock_offset_s += 2 * 3600
    subject.run("clean")
    assert not old & set(fake_s3.objects)
    eventually(
        lambda: not any(f"{sample.notes['purged']}/data" in key for key in list(fake_s3.objects))
    )
    for key, snapshot_id in enumerate(sample.notes["history"]):
        assert subject.rows(snapshot_id=snapshot_id) == keyed_rows(key)
    unread = lines(ask(subject, consumer="reader"))
    assert sorted((change["_op"], change["id"]) for change in unread) == [("+I", 2), ("-D", 1)]


@pytest.mark.parametrize("name", ["dropped", "purged"])
def test_a_dropped_table_is_restored(sample, name):
    dropped = f"/frazil{namespace_path(NAMESPACE)}/dropped-tables"
    ok(sample.start().http.post(f"{dropped}/{sample.notes[name]}/restore"))
    assert duckdb_rows(table(sample, name)) == keyed_rows(1)


def test_secrets_tokens_and_grants_hold(sample):
    user = sample.start().notes["user"]
    for token in (user["token"], token_for(sample, user["credential"])):
        http = bearing(sample, token)
        paths = [f"{table(sample, name).path}/rows" for name in ("v1", "v2", "v3")]
        assert [http.get(path).ok for path in paths] == [True, True, False]
        assert [http.post(path, json=keyed_rows(9)).ok for path in paths] == [False, True, False]


def test_the_markers_alone_rebuild_the_catalog(sample):
    if branched := sample.notes["replies"].get(table(sample, "branched").iceberg_path):
        del branched["metadata"]["properties"]["gc.enabled"]  # Markers restore no other ref.
    lose_database(sample)
    report = run(sample, "rebuild", code=3)
    assert "unproven  table shop.held" in report and "ignored" not in report
    sample.start()
    for path, reply in sample.notes["replies"].items():
        if path.startswith("/v1/"):
            assert_within(reply, ok(sample.http.get(path)), path)
    dropped = ok(sample.http.get("/frazil/v1/dropped-tables"))["dropped-tables"]
    assert {one["name"] for one in dropped} == {"dropped", "purged"}


def test_main_can_be_branched_and_merged_into(sample):
    ours = table(sample.start(), "v2")
    trial = Ref(sample).branch("trial")
    trial.its(ours).write(keyed_rows(4))
    ours.write(keyed_rows(5))
    trial.merge()
    assert [row["id"] for row in duckdb_rows(ours)] == [1, 2, 3, 4, 5]


def test_refs_keep_their_versions_and_their_base(sample):
    if "branched" not in sample.notes["rows"]:
        pytest.skip("its version had no catalog refs")
    ours = table(sample.start(), "branched")
    assert duckdb_rows(Ref(sample, "audited").its(ours)) == keyed_rows(1, 2)
    Ref(sample, "dev").merge()
    assert duckdb_rows(ours) == keyed_rows(1, 2, 3, 4)
    assert sample.http.head(f"{namespace_path(NAMESPACE)}/views/v").status_code == 404


def test_a_delta_log_goes_on(sample):
    if "delta-version" not in sample.notes:
        pytest.skip("its version had no mirror")
    mirrored = table(sample.start(), "mirrored")
    mirrored.write(keyed_rows(1, v="z"))
    result = mirrored.run("mirror")["result"]
    assert (result["version"], result["oldest-version"]) == (sample.notes["delta-version"] + 1, 0)
