"""The job routes, and what becomes of a job that meets a damaged file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_rows, reachable_files, stored_files
from tests.support.rest import field, local_path, ok, refused, struct, update
from tests.support.tables import Subject, eventually

JOBS = "/frazil/v1/jobs"


def test_jobs_are_made_shown_paged_and_deleted(server):
    engine, http = new_table(server), server.http
    engine.append(keyed_rows(1))
    started = http.post(f"{engine.subject.path}/services/index")
    assert started.status_code == 202
    job = ok(http.get(started.headers["Location"], params={"wait": "true"}))
    assert (job["state"], job["result"]["indexed-rows"]) == ("completed", 1)
    assert job["created-ms"] <= job["started-ms"] <= job["ended-ms"]

    body = {"namespace": [engine.subject.identifier[0]], "table": "t", "service": "compact"}
    made = [job, *(ok(http.post(f"{JOBS}?wait=true", json=body)) for _ in range(3))]
    ours = {"table-uuid": job["table-uuid"]}
    first = ok(http.get(JOBS, params=ours | {"pageSize": 2}))
    assert http.delete(f"{JOBS}/{made[2]['id']}").status_code == 204
    last = ok(http.get(JOBS, params=ours | {"pageSize": 2, "pageToken": first["next-page-token"]}))
    assert first["jobs"] + last["jobs"] == made[::-1] and "next-page-token" not in last
    assert ok(http.get(JOBS, params=ours | {"service": "index"}))["jobs"] == [job]
    assert ok(http.get(JOBS, params=ours | {"state": "failed"}))["jobs"] == []
    assert engine.subject.status()["services"]["index"]["last-job"] == job

    refused(http.get(f"{JOBS}/{made[2]['id']}"), 404, "Job does not exist")
    refused(http.delete(f"{JOBS}/x"), 404, "Job does not exist")
    refused(http.get(f"{JOBS}?pageSize=0"), 400, "pageSize")
    refused(http.get(f"{JOBS}?state=complete"), 400, "completed")
    refused(http.get(f"{JOBS}?service=compaction"), 400, "compact")
    refused(http.post(JOBS, json=body | {"dryrun": True}), 400, "dryrun")
    refused(http.post(JOBS, json=body | {"table": "missing"}), 404, "missing")
    refused(http.post(f"{engine.subject.path}/services/polish"), 404, "compact")
    refused(http.post(f"{engine.subject.path}/services/clean?dry_run=true"), 400, "dry-run")
    refused(http.post(f"{engine.subject.path}/services/clean?full=true"), 400, "full")


def test_every_service_runs_on_a_table_with_no_snapshot(server):
    engine = new_table(server)
    for service in engine.subject.status()["services"]:
        engine.subject.run(service)
        engine.subject.run(service, dry_run=True)
    assert engine.subject.metadata() == engine.metadata


DAMAGES = {
    "cut": lambda contents: contents[:-9],
    "overwritten": lambda contents: contents[:4] + b"\xff" * (len(contents) - 12) + contents[-8:],
    "early": lambda contents: contents[:4] + b"\xff" * 12 + contents[16:],
    "gone": None,
}


@pytest.mark.parametrize("kind", ["list", "manifest", "data", "positions", "equality", "vector"])
def test_a_damaged_file_fails_the_job_that_names_it(server, kind):
    engine = new_table(server, 3 if kind == "vector" else 2)
    data = engine.data_file(keyed_rows(1, 2, 3))
    write = engine.deletion_vector if kind == "vector" else lambda *t: engine.position_deletes(t)
    positions, equality = write(data, [0]), engine.equality_deletes([{"id": 2}])
    engine.commit(data, positions)
    head = engine.commit(equality)
    locations = {"list": head["manifest-list"], "manifest": engine.manifests()[1]["manifest_path"]}
    locations |= {"data": data["file_path"], "equality": equality["file_path"]}
    path = local_path(locations.get(kind, positions["file_path"]))
    contents = path.read_bytes()
    for name, damage in DAMAGES.items():
        path.unlink()
        if damage:  # A vector is read without its file's footer.
            path.write_bytes(
                contents[:20] if (kind, name) == ("vector", "cut") else damage(contents)
            )
        assert path.name in engine.subject.run("compact", "failed", full=True)["error"], name
        assert engine.subject.metadata() == engine.metadata
    path.write_bytes(contents)
    engine.subject.run("compact", full=True)
    assert_rows(engine, keyed_rows(3))


@pytest.mark.parametrize("kind", ["list", "deletes"])
def test_the_status_of_a_damaged_table_names_the_file(server, kind):
    engine = new_table(server)
    data = engine.data_file(keyed_rows(1))
    file = engine.position_deletes((data, [0]))
    engine.commit(data, file)
    engine.append(keyed_rows(2))  # A plain append's list is not read, and so not cached.
    location = engine.head["manifest-list"] if kind == "list" else file["file_path"]
    local_path(location).unlink()
    status = engine.subject.status()
    assert location in status["error"] and status["snapshots"] == 2


def test_a_damaged_file_holds_up_only_its_partition(server):
    engine = new_table(server, partition_by=[(2, "identity")])
    files = [engine.data_file(keyed_rows(key, v=v), [v]) for key, v in enumerate("ppqq")]
    engine.commit(*files)
    local_path(files[0]["file_path"]).write_bytes(b"PAR1")
    assert files[0]["file_path"] in engine.subject.run("compact", "failed")["error"]
    assert sorted(file["partition"]["p1000"] for file in engine.files()) == ["p", "p", "q"]


def test_a_manifest_that_miscounts_nulls_stops_the_rewrite(server):
    engine = new_table(server)
    file = engine.data_file(keyed_rows(1, v=None))
    engine.commit(file | {"null_value_counts": [{"key": 2, "value": 0}]})
    error = engine.subject.run("compact", "failed", full=True)["error"]
    assert file["file_path"] in error and "column v has 1 nulls" in error


def test_a_failed_service_waits_and_then_tries_again(server):
    engine = new_table(server)
    path = local_path(engine.append(keyed_rows(1))["file_path"])
    hidden = path.rename(path.with_suffix(".hidden"))
    engine.subject.set_properties({"frazil.services.enabled": "true"})
    ours = {"table-uuid": engine.metadata["table-uuid"], "service": "index"}

    def jobs(state):
        return ok(server.http.get(JOBS, params=ours | {"state": state}))["jobs"]

    eventually(lambda: jobs("failed"))
    hidden.rename(path)
    (completed,) = eventually(lambda: jobs("completed"))
    failed = jobs("failed")[0]
    assert path.name in failed["error"]
    assert completed["created-ms"] >= failed["ended-ms"] + 2000


def test_two_servers_on_one_database_lose_no_row_and_no_file(start_server):
    first = start_server()
    servers = [first, start_server(*first.shared_flags())]
    properties = {"frazil.services.enabled": "true", "frazil.compact.quiet-ms": "0"}
    properties |= {"frazil.compact.min-files": "2", "history.expire.max-snapshot-age-ms": "0"}
    engine = new_table(first, properties=properties)
    subjects = [Subject(server, engine.subject.identifier[0]) for server in servers]
    writers = [Engine(subject) for subject in subjects]
    with ThreadPoolExecutor() as pool:
        for key in range(8):
            writers[key % 2].append(keyed_rows(key))
            list(pool.map(lambda subject: subject.run("compact"), subjects))
            assert subjects[1 - key % 2].get(key) == {"id": key, "v": "x"}
    engine.subject.set_properties({"frazil.clean.grace-ms": "0"})
    eventually(lambda: subjects[1].status()["snapshots"] == 1)

    def data_files(files):
        return {file for file in files if file.endswith(".parquet")}

    live = data_files(reachable_files(engine.subject.load()))
    eventually(lambda: data_files(stored_files(engine.metadata["location"])) == live)
    assert_rows(engine, keyed_rows(*range(8)))


def test_a_partition_source_that_changes_its_type_gets_an_error(server):
    """A replace may give a field id any type, so add-schema cannot refuse this."""

    def schema(kind):
        return struct(field(1, "id", "long", True), field(2, "p", kind))

    merging = {"commit.manifest.min-count-to-merge": "2"}
    engine = new_table(server, 2, merging, schema("int"), [(2, "identity")])
    engine.append([{"id": 1, "p": 7}], [7])
    engine.subject.status()  # Its partition values are now cached.
    engine.subject.commit(
        update("add-schema", schema=schema("string")), update("set-current-schema", schema_id=-1)
    )
    manifest = engine.manifests()[0]["manifest_path"]
    assert manifest in engine.subject.post([{"id": 2, "p": "x"}]).json()["error"]["message"]
    assert engine.refresh().head["sequence-number"] == 1
