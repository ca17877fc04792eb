"""What a compaction takes on and in which order, and how it fares when files or the store fail."""

import random
import resource
import threading

import pytest

from tests.integration.test_compaction import BY_V, ID, SCHEDULED, paths
from tests.integration.test_yielding import Case, gated  # noqa: F401 (a fixture)
from tests.support.fake_s3 import FakeS3, error
from tests.support.handmade_tables import keyed_rows, new_table, parquet_bytes
from tests.support.judges import assert_rows, stored_files
from tests.support.rest import field, local_path, ok, struct
from tests.support.tables import Subject, eventually

UNKEYED = struct(ID, field(2, "v", "string"))


def bulky_rows(first, count):
    rng = random.Random(first)
    return [{"id": key, "v": rng.randbytes(50).hex()} for key in range(first, first + count)]


def standing(engine):
    return engine.subject.status()["services"]["compact"]


def jobs(engine, **filters):
    filters |= {"table-uuid": engine.metadata["table-uuid"], "service": "compact"}
    return ok(engine.subject.server.http.get("/frazil/v1/jobs", params=filters))["jobs"]


def test_a_large_file_waits_until_the_small_ones_come_to_half_its_size(server):
    properties = {"write.target-file-size-bytes": "400000", "frazil.compact.min-files": "2"}
    engine = new_table(server, 2, SCHEDULED | properties, UNKEYED)
    large = engine.append(bulky_rows(0, 4000), compression="zstd")
    for step in range(1, 7):
        engine.append(bulky_rows(4000 + 450 * step, 450), compression="zstd")
        eventually(lambda: not {"current-job", "next-run-ms"} & set(standing(engine)))
        assert len(engine.files()) <= 2
        assert (large["file_path"] in paths(engine.files())) == (step < 5)


def test_the_worst_partition_goes_first_and_work_is_published_as_it_goes(server):
    properties = {"write.target-file-size-bytes": "3000"}
    engine = new_table(server, 2, properties, UNKEYED, BY_V)
    counts = {"a": 4, "b": 40, "c": 2, "d": 36, "e": 30, "f": 38, "g": 3}
    rows = [{"id": 100 * n + i, "v": v} for v, n in counts.items() for i in range(n)]
    engine.commit(*(engine.data_file([row], [row["v"]]) for row in rows))
    assert engine.subject.run("compact")["result"]["rewritten-data-files"] == len(rows)
    published = [
        {
            entry["data_file"]["partition"]["p1000"]
            for manifest in engine.manifests(snapshot)
            for entry in engine.entries(manifest)
            if entry["snapshot_id"] == snapshot["snapshot-id"]
        }
        for snapshot in engine.refresh().metadata["snapshots"][1:]
    ]
    order = [v for some in published for v in sorted(some, key=counts.get, reverse=True)]
    assert len(published) > 1 and order == list("bfdeagc")
    assert_rows(engine, rows)


def test_a_damaged_file_rests_while_the_rest_of_the_table_goes_on(server):
    engine = new_table(server, 2, {"frazil.compact.min-files": "2"}, UNKEYED, BY_V)
    files = [engine.data_file(keyed_rows(key, v=v), [v]) for key, v in enumerate("pppp")]
    engine.commit(*files)
    contents = [engine.read(file["file_path"]) for file in files[:2]]
    local_path(files[0]["file_path"]).unlink()
    local_path(files[1]["file_path"]).write_bytes(b"PAR1")
    engine.subject.set_properties(SCHEDULED)
    eventually(lambda: len(engine.files()) == 3)  # Their neighbours.
    assert {item["file"] for item in standing(engine)["skipped-files"]} == paths(files[:2])
    assert jobs(engine, state="failed")[-1]["result"]["failed-files"] == 2

    for _ in range(12):  # Enough failures in a row to hold a whole service back for an hour.
        engine.subject.run("compact", "failed")
    engine.commit(*(engine.data_file(keyed_rows(key, v="q"), ["q"]) for key in (4, 5)))
    eventually(lambda: len(engine.files()) == 4)
    assert paths(files[:2]) < paths(engine.files())

    for file, original in zip(files, contents, strict=False):
        local_path(file["file_path"]).write_bytes(original)
    engine.subject.run("compact")
    assert "skipped-files" not in standing(engine)
    assert_rows(engine, keyed_rows(0, 1, 2, 3, v="p") + keyed_rows(4, 5, v="q"))


def test_a_damaged_page_is_blamed_on_its_file(server):
    engine = new_table(server, schema=UNKEYED)
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    files = [engine.append(keyed_rows(key, v="needle"), **options) for key in range(3)]
    damaged = local_path(files[1]["file_path"])
    damaged.write_bytes(damaged.read_bytes().replace(b"needle", b"noodle"))
    (skipped,) = engine.subject.run("compact", "failed")["result"]["skipped-files"]
    assert skipped["file"] == files[1]["file_path"] and "checksum" in skipped["reason"]
    assert paths(engine.files()) == paths(files)


def table_on(s3, start_server, file_count, change=lambda key, rows: rows):
    """Each of its files has one row, and lies in the bucket."""
    engine = new_table(start_server("--allow-location", "s3://b", env=s3.env), schema=UNKEYED)
    files = []
    for key in range(file_count):
        data = s3.objects[f"{key:02}"] = parquet_bytes(change(key, engine._table(keyed_rows(key))))
        files.append(engine.file(data, 1) | {"file_path": f"s3://b/{key:02}"})
    engine.commit(*files)
    return engine


def test_many_refused_files_cost_two_attempts(start_server):
    def strip_odd(key, rows):
        bare = rows.cast(rows.schema.set(0, rows.schema.field(0).remove_metadata()))
        return bare if key % 2 else rows

    with FakeS3() as s3:
        engine = table_on(s3, start_server, 40, strip_odd)
        result = engine.subject.run("compact", "failed")["result"]
        assert (result["rewritten-data-files"], result["failed-files"]) == (20, 20)
        assert sum(request.path == "/b/00" for request in s3.requests) <= 4


def test_small_files_on_s3_are_fetched_side_by_side(start_server):
    with FakeS3() as s3:
        engine = table_on(s3, start_server, 20)
        waiting, together = set(), threading.Event()

        def hold(answer):
            waiting.add(threading.get_ident())
            if len(waiting) == 4:
                together.set()
            return answer if together.wait(30) else error(403, "AccessDenied")

        s3.faults["get"] = [hold] * 4
        assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 20
        assert together.is_set()
        assert_rows(engine, keyed_rows(*range(20)))


@pytest.mark.parametrize("service", ["compact", "cluster", "deletes"])
def test_a_full_disk_leaves_the_table_as_it_was(start_server, service):
    """A limit on the size of files fails writes as a full disk does, and spares the database."""
    server = start_server()
    engine = new_table(server, 2, {"frazil.cluster.by": "v", "frazil.clean.grace-ms": "0"}, UNKEYED)
    rows = bulky_rows(0, 60_000)
    engine.commit(engine.data_file(rows[::2]), engine.data_file(rows[1::2]))
    engine.commit(engine.equality_deletes([{"id": 0}]))
    if service == "deletes":  # Its own files are small, so it is the metadata file that fails.
        engine.subject.set_properties({"padding": "x" * 3_000_000})
    before, stored = engine.subject.metadata(), stored_files(engine.metadata["location"])

    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2_500_000, limits[1]))
    job = engine.subject.run(service, "failed")
    assert "too large" in job["error"] and "skipped-files" not in job["result"]
    assert engine.subject.metadata() == before
    engine.subject.run("clean")
    assert stored_files(engine.metadata["location"]) == stored

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    engine.subject.run(service)
    assert engine.subject.status()["rows"] == len(rows) - 1


@pytest.mark.parametrize("operation", [pytest.param("get", marks=pytest.mark.full), "put"])
def test_a_throttling_store_leaves_the_table_as_it_was(start_server, operation):
    with FakeS3() as s3:
        server = start_server("--warehouse", "s3://b/w", env=s3.env)
        subject = Subject.create(server)
        for key in range(3):
            subject.write(keyed_rows(key))
        before, objects = subject.metadata(), dict(s3.objects)
        # The manifests are read, or the data file is written, before the store has had enough.
        passed = {"get": 4, "put": 1}[operation]
        s3.faults[operation] = [lambda same: same] * passed + [error(503, "SlowDown")] * 1000
        job = subject.run("compact", "failed")
        assert "SlowDown" in job["error"] and "skipped-files" not in job["result"]
        assert subject.metadata() == before and objects.items() <= s3.objects.items()

        s3.faults[operation] = [error(503, "SlowDown"), lambda same: same] * 2
        assert subject.run("compact")["result"]["rewritten-data-files"] == 3
        assert subject.rows() == keyed_rows(0, 1, 2)


def test_it_reports_how_far_it_is(gated):  # noqa: F811
    case = Case(gated)
    with case.running(requested=True):
        progress = eventually(lambda: ok(case.server.http.get(case.job_path)).get("progress"))
    sizes = [file["file_size_in_bytes"] for file in (case.first, case.second)]
    assert progress == {"done": sizes[0], "total": sum(sizes)}
    case.ending()
