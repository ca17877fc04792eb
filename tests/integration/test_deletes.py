"""Delete files are converted, merged and dropped, and no row comes or goes."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.integration.test_compaction import BY_V, ID, SCHEDULED, paths, repartition
from tests.integration.test_yielding import Case, gated  # noqa: F401 (a fixture)
from tests.support.handmade_tables import (
    EQUALITY_DELETES,
    POSITION_DELETES,
    Engine,
    keyed_rows,
    new_table,
)
from tests.support.judges import assert_rows, by_id, lineage
from tests.support.rest import SCHEMA, field, local_path, ok, set_ref, struct, update
from tests.support.server import WAIT_SECONDS
from tests.support.tables import Subject, eventually, lines

UNKEYED = struct(ID, field(2, "v", "string"))
NO_REWRITES = {"frazil.compact.delete-ratio": "1", "write.target-file-size-bytes": "1"}
NEVER_QUIET = {"frazil.services.enabled": "true", "frazil.compact.quiet-ms": "3600000"}
FLINK = {"flink.job-id": "job", "flink.max-committed-checkpoint-id": "1"}


def upsert(engine, rows):
    """As Flink does."""
    keys = [{"id": row["id"]} for row in rows]
    return engine.commit(engine.data_file(rows), engine.equality_deletes(keys), summary=FLINK)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("schema", [SCHEMA, UNKEYED], ids=["index", "scan"])
def test_equality_deletes_become_positions(server, version, schema):
    engine = new_table(server, version, schema=schema)
    first = engine.append(keyed_rows(*range(6)))
    engine.delete(first, [0])
    upsert(engine, keyed_rows(0, 1, 2, 9, v="b"))
    upsert(engine, keyed_rows(2, v="c"))
    engine.commit(engine.equality_deletes([{"id": 5}, {"id": 77}]))
    data, ids = paths(engine.files()), version == 3 and lineage(engine)

    assert engine.subject.run("deletes", dry_run=True)["result"]["converted-delete-files"] == 3
    assert len(engine.files(EQUALITY_DELETES)) == 3
    result = engine.subject.run("deletes")["result"]
    assert (result["converted-delete-files"], result["converted-by-index"]) == (
        3,
        3 if schema is SCHEMA else 0,
    )
    assert not engine.files(EQUALITY_DELETES) and paths(engine.files()) == data
    assert sorted(file["record_count"] for file in engine.delete_files()) == [1, 4]
    assert {f["file_format"] for f in engine.delete_files()} == {["PARQUET", "PUFFIN"][version - 2]}
    assert_rows(engine, keyed_rows(3, 4) + keyed_rows(0, 1, 9, v="b") + keyed_rows(2, v="c"))
    assert not ids or lineage(engine) == ids
    # Java's compaction looks for new position deletes only in overwrites and deletes.
    assert engine.head["summary"]["operation"] == "overwrite"
    since = {"from": engine.head["parent-snapshot-id"]}
    assert lines(server.http.get(f"{engine.subject.path}/changes", params=since)) == []
    assert "snapshot-id" not in engine.subject.run("deletes")["result"]


@pytest.mark.parametrize("schema", [SCHEMA, UNKEYED], ids=["index", "scan"])
def test_they_keep_their_scope(server, schema):
    engine = new_table(server, schema=schema)
    repartition(engine, (2, 1000, "identity"))
    engine.commit(*(engine.data_file(keyed_rows(1, 2, 3, v=v), [v]) for v in "pq"))
    engine.commit(
        engine.equality_deletes([{"id": 1}], ["p"]),
        engine.equality_deletes([{"id": 2}], spec_id=0),
        engine.data_file(keyed_rows(2, v="r"), ["r"]),
    )
    engine.subject.run("deletes")
    found = engine.subject.load().scan().to_arrow().to_pylist()
    assert sorted((r["v"], r["id"]) for r in found) == [("p", 3), ("q", 1), ("q", 3), ("r", 2)]


def test_deletes_on_other_columns_and_on_nulls(server):
    engine = new_table(server)
    engine.append(keyed_rows(1, 2) + keyed_rows(3, v=None) + keyed_rows(4, v="y"))
    engine.commit(
        engine.equality_deletes([{"v": None}]),
        engine.equality_deletes([{"id": 1, "v": "x"}, {"id": 4, "v": "x"}]),
    )
    engine.subject.run("deletes")
    assert not engine.files(EQUALITY_DELETES)
    assert_rows(engine, keyed_rows(2) + keyed_rows(4, v="y"))


@pytest.mark.parametrize("version", [2, 3])
def test_pyiceberg_reads_whole_commits_while_a_stream_goes_on(server, version):
    engine = new_table(server, version, NEVER_QUIET | {"frazil.deletes.load-wait-ms": "50000"})
    engine.append(keyed_rows(*range(20), v="0"))
    rng, states, stop = random.Random(0), [dict.fromkeys(range(20), "0")], threading.Event()
    failures = []

    def stream():
        subject = Subject(server, engine.subject.identifier[0])
        writer = Engine(subject)
        try:
            while not stop.is_set():
                changed = dict.fromkeys(rng.sample(range(25), 4), str(len(states)))
                states.append(states[-1] | changed)
                upsert(writer, [{"id": key, "v": v} for key, v in changed.items()])  # No retry.
                time.sleep(0.05)
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        for _ in range(5):
            landed = len(states)
            eventually(lambda: failures or len(states) > landed + 1)  # noqa: B023
            rows = engine.subject.load().scan().to_arrow().to_pylist()
            found = {row["id"]: row["v"] for row in rows}
            assert len(found) == len(rows) and found in states[landed:]
    finally:
        stop.set()
        thread.join()
    assert not failures
    eventually(lambda: not engine.files(EQUALITY_DELETES))
    assert_rows(engine, [{"id": key, "v": v} for key, v in states[-1].items()])


@pytest.mark.parametrize("version", [2, 3])
def test_a_commit_that_went_stale_over_a_conversion_lands(server, version):
    engine = new_table(server, version)
    engine.append(keyed_rows(1, 2))
    upsert(engine, keyed_rows(1, v="b"))
    stale = Engine(engine.subject)
    keys = stale.equality_deletes([{"id": 1}, {"id": 2}])
    stale.stage(stale.data_file(keyed_rows(1, 2, v="c")), keys, summary=FLINK)
    engine.subject.run("deletes")
    ok(stale.send())
    engine.subject.run("deletes")
    assert_rows(engine, keyed_rows(1, 2, v="c"))


def test_a_load_does_not_wait_for_what_will_not_come(server):
    patient = {"frazil.deletes.load-wait-ms": "3600000"}
    for properties in ({}, NEVER_QUIET | {"frazil.deletes.convert": "false"}, NEVER_QUIET):
        engine = new_table(server, properties=patient | properties)
        if properties is NEVER_QUIET:
            engine.commit(engine.file(b"?", 1, file_format="ORC"))
        engine.append(keyed_rows(1))
        upsert(engine, keyed_rows(1))
        headers = {"User-Agent": "PyIceberg/0.12.0"}
        loaded = ok(server.http.get(engine.subject.iceberg_path, headers=headers))
        assert loaded["metadata"]["current-snapshot-id"] == engine.head["snapshot-id"]
    (skipped,) = engine.subject.status()["services"]["deletes"]["skipped-files"]
    assert "ORC" in skipped["reason"]


@pytest.mark.parametrize("damaged", ["data", "deletes"])
def test_a_damaged_file_keeps_only_the_deletes_that_depend_on_it(server, damaged):
    engine = new_table(server, partition_by=BY_V)
    data = [engine.data_file(keyed_rows(k, k + 1, v=v), [v]) for k, v in [(1, "p"), (3, "q")]]
    deletes = [engine.equality_deletes([{"id": k}], [v]) for k, v in [(1, "p"), (3, "q")]]
    engine.commit(*data)
    engine.commit(*deletes)
    location = (data if damaged == "data" else deletes)[0]["file_path"]
    contents = local_path(location).read_bytes()
    local_path(location).unlink()
    assert location in engine.subject.run("deletes", "failed")["error"]
    assert paths(engine.files(EQUALITY_DELETES)) == paths(deletes[:1])
    local_path(location).write_bytes(contents)
    engine.subject.run("deletes")
    assert not engine.files(EQUALITY_DELETES)
    assert_rows(engine, keyed_rows(2, v="p") + keyed_rows(4, v="q"))


def test_a_rollback_past_a_conversion_is_converted_again(server):
    engine = new_table(server)
    engine.append(keyed_rows(1, 2))
    earlier = upsert(engine, keyed_rows(1, v="b"))
    upsert(engine, keyed_rows(2, v="b"))
    engine.subject.run("deletes")
    engine.subject.commit(set_ref("main", earlier))
    engine.subject.run("deletes")
    assert not engine.files(EQUALITY_DELETES)
    assert_rows(engine, keyed_rows(1, v="b") + keyed_rows(2))


@pytest.mark.parametrize("version", [2, 3])
def test_a_requested_compaction_leaves_one_delete_file_for_a_data_file(server, version):
    engine = new_table(server, 2, NO_REWRITES)
    first, second, gone = (engine.append(keyed_rows(*range(k, k + 20))) for k in (0, 20, 40))
    engine.commit(engine.position_deletes((first, [0]), (second, [0]), bounds=False))
    for target, row in [(first, 1), (first, 2), (gone, 0)]:
        engine.delete(target, [row])
    engine.commit(engine.equality_deletes([{"id": 21}]))
    engine.commit(remove=[gone])
    engine.subject.commit(update("upgrade-format-version", format_version=version))

    assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 0
    found = {f["referenced_data_file"]: f["record_count"] for f in engine.files(POSITION_DELETES)}
    assert found == {first["file_path"]: 3, second["file_path"]: 2}
    assert len(engine.delete_files()) == len(engine.manifests()) == 2
    assert_rows(engine, keyed_rows(*(set(range(40)) - {0, 1, 2, 20, 21})))
    assert "snapshot-id" not in engine.subject.run("compact")["result"]


def test_a_shared_delete_file_that_names_only_departed_files_is_dropped(server):
    engine = new_table(server, properties=NO_REWRITES)
    *gone, _ = (engine.append(keyed_rows(key, key + 1, key + 2)) for key in (-2, 1, 4))
    engine.commit(engine.position_deletes(*((file, [0]) for file in gone), bounds=False))
    engine.commit(remove=gone)
    assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 0
    assert not engine.delete_files()
    assert_rows(engine, keyed_rows(4, 5, 6))


def test_small_and_dangling_delete_files_go_by_themselves(server):
    engine = new_table(server, properties=NO_REWRITES)
    data, gone = engine.append(keyed_rows(*range(10))), engine.append(keyed_rows(10, 11))
    engine.commit(
        *(engine.position_deletes(t) for t in [(gone, [0]), *((data, [r]) for r in range(4))])
    )
    engine.commit(remove=[gone])
    engine.subject.set_properties(SCHEDULED)
    eventually(lambda: len(engine.delete_files()) == 4)
    engine.delete(data, [4])
    eventually(lambda: len(engine.delete_files()) == 1)
    assert engine.head["summary"]["operation"] == "replace"
    assert by_id(engine.subject.rows()) == keyed_rows(*range(5, 10))


def assert_local_rows(engine, rows):
    """The judges do not know the gate's address, so no file may be left behind it."""
    assert all(path.startswith("file:") for path in paths(engine.files()))
    assert_rows(engine, rows)


@pytest.mark.parametrize("version", [2, 3])
def test_what_is_converted_while_a_compaction_waits_is_carried_over(gated, version):  # noqa: F811
    case = Case(gated, version)
    engine = case.engine
    engine.commit(engine.equality_deletes([{"id": 1}]))
    case.wait_for_quiet()
    engine.commit(engine.equality_deletes([{"id": 2}, {"id": 7}]))
    case.subject.set_properties({"frazil.deletes.convert": "true"})
    eventually(lambda: not engine.files(EQUALITY_DELETES))
    assert case.publish()["rewritten-data-files"] == 2
    assert [file["record_count"] for file in engine.delete_files()] == [2]
    assert_local_rows(engine, keyed_rows(0, 3, 4, 5, 6, 8, 9))


@contextmanager
def converting(case):
    """Within the block, a conversion is held as it reads the second file."""
    reached, released = threading.Event(), threading.Event()

    def hold(answer):
        reached.set()
        released.wait(WAIT_SECONDS)
        return answer

    case.s3.faults["get"] = [hold]
    job = case.server.http.post(f"{case.subject.path}/services/deletes").json()
    case.job_path = f"/frazil/v1/jobs/{job['id']}"
    try:
        assert reached.wait(WAIT_SECONDS)
        yield
    finally:
        released.set()
    case.ending()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("meanwhile", ["upsert", "delete", "compaction", "rollback", "import"])
def test_a_conversion_catches_up_with_what_lands_meanwhile(gated, version, meanwhile):  # noqa: F811
    case = Case(gated, version, {"frazil.deletes.convert": "true"})
    engine, rows = case.engine, {row["id"]: row for row in keyed_rows(0, 2, 3, 4, 5, 6, 8, 9)}
    deleting = engine.commit(engine.equality_deletes([{"id": 1}, {"id": 7}]))
    if meanwhile == "rollback":  # This position delete makes the conversion of key 1 needless.
        engine.delete(case.first, [1])
    with converting(case):
        if meanwhile == "upsert":
            upsert(engine, keyed_rows(1, 2, v="b"))
            rows |= {row["id"]: row for row in keyed_rows(1, 2, v="b")}
        elif meanwhile == "delete":
            engine.delete(case.first, [3])
            del rows[3]
        elif meanwhile == "rollback":
            case.subject.commit(set_ref("main", deleting))
        elif meanwhile == "import":  # Added anew, the file is younger than the equality delete.
            engine.commit(remove=[case.first])
            engine.commit(case.first)
            rows[1] = keyed_rows(1)[0]
        else:  # By an engine that read the table before the equality delete.
            engine.added_sequence_number = case.base["sequence-number"]
            copy = engine.data_file(keyed_rows(*range(5)))
            engine.commit(copy, remove=[case.first], operation="replace")
    assert not engine.files(EQUALITY_DELETES)
    vectors = [f["referenced_data_file"] for f in engine.delete_files() if version == 3]
    assert len(vectors) == len(set(vectors))
    assert by_id(case.subject.rows()) == by_id(list(rows.values()))
    case.subject.run("compact", full=True)
    assert_local_rows(engine, rows.values())


@pytest.mark.parametrize(
    ("version", "order"), [pytest.param(2, "none", marks=pytest.mark.full), (3, "zorder(id, v)")]
)
def test_every_service_at_once_beside_two_kinds_of_writer(server, version, order):
    properties = SCHEDULED | {"frazil.compact.min-files": "2", "frazil.cluster.by": order}
    properties |= {"frazil.manifests.min-count": "3", "write.target-file-size-bytes": "2000"}
    engine, expected = new_table(server, version, properties), {}

    def write(first):
        """Each writer has keys of its own."""
        rng, subject = random.Random(first), Subject(server, engine.subject.identifier[0])
        for step in range(25):
            keys = rng.sample(range(first, 400, 2), 30)
            rows = [{"id": key, "v": f"{step}-{rng.random()}"} for key in keys]
            if first:
                subject.write(rows)
            else:
                eventually(lambda: try_upsert(Engine(subject), rows))  # noqa: B023
            expected.update((row["id"], row) for row in rows)
            time.sleep(0.08)

    def try_upsert(writer, rows):
        keys = writer.equality_deletes([{"id": row["id"]} for row in rows])
        writer.stage(writer.data_file(rows), keys, summary=FLINK)
        status = writer.send().status_code
        assert status in (200, 409)
        return status == 200

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, (0, 1)))
    eventually(lambda: not engine.files(EQUALITY_DELETES) and len(engine.files()) < 20)
    assert_rows(engine, expected.values())
    ours = {"table-uuid": engine.metadata["table-uuid"], "state": "failed"}
    assert not ok(server.http.get("/frazil/v1/jobs", params=ours))["jobs"]
