"""The work of a holder that dies or is paused goes to another, and the old one can do no more."""

import signal
import threading
from contextlib import contextmanager

import pytest

from tests.support.handmade_tables import keyed_rows
from tests.support.rest import ok
from tests.support.server import WAIT_SECONDS
from tests.support.streams import Stream, identifier_of
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually

JOBS = "/frazil/v1/jobs"


@pytest.fixture
def server(fleet, fake_s3):
    fleet.use_s3(fake_s3, "b")
    return fleet.replica()


@contextmanager
def held_at(s3, is_wanted):
    """Keeps the first such request waiting. Gives a function that waits for it to come."""
    has_come, released, respond = threading.Event(), threading.Event(), s3.respond

    def hold(request):
        if is_wanted(request) and not has_come.is_set():
            has_come.set()
            released.wait()
        return respond(request)

    s3.respond = hold
    try:
        yield lambda: eventually(has_come.is_set)
    finally:
        released.set()


def pause_until_its_leases_lapse(process, server):
    """It is told to stop as it wakes, so that it ends what it was doing, and takes up no more."""
    process.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: not server.sql("SELECT 1 FROM leases"))
    finally:
        process.process.send_signal(signal.SIGTERM)
        process.process.send_signal(signal.SIGCONT)
    eventually(lambda: "stopping" in process.log)


def await_end(process):
    process.process.wait(WAIT_SECONDS)
    process.stop()


def writes_version(request):
    """The last step before a pointer moves."""
    return request.method == "PUT" and request.path.endswith(".metadata.json")


def start_compaction(server):
    table = Subject.create(server)
    for key in (1, 2):
        table.write(keyed_rows(key))
    job = server.http.post(f"{table.path}/services/compact").json()
    return table, f"{JOBS}/{job['id']}"


def operations(table):
    return [snapshot["summary"]["operation"] for snapshot in table.metadata()["snapshots"]]


def test_a_dead_workers_job_is_taken_over(fleet, server, fake_s3):
    table, job = start_compaction(server)
    with held_at(fake_s3, writes_version) as await_request:
        dying = fleet.worker("--lease-seconds", "6")
        await_request()
        fleet.worker()
        beats = "SELECT min(beats) FROM leases"
        eventually(lambda: server.sql(beats)[0][0] > 5)  # While it lives, it keeps the job.
        assert ok(server.http.get(job))["state"] == "running"
        dying.kill()
        assert ok(server.http.get(job, params={"wait": "true"}))["state"] == "completed"
    assert operations(table)[2:] == ["replace"] and table.rows() == keyed_rows(1, 2)


def test_a_paused_worker_cannot_publish(fleet, server, fake_s3):
    table, job = start_compaction(server)
    with held_at(fake_s3, writes_version) as await_request:
        sleeper = fleet.worker()
        await_request()
        pause_until_its_leases_lapse(sleeper, server)
    await_end(sleeper)
    assert "replace" not in operations(table)
    assert ok(server.http.get(job))["state"] in ("running", "queued")
    fleet.worker()
    assert ok(server.http.get(job, params={"wait": "true"}))["state"] == "completed"
    assert operations(table)[2:] == ["replace"] and table.rows() == keyed_rows(1, 2)


def test_a_job_is_cancelled_through_a_replica(fleet, server, fake_s3):
    table, job = start_compaction(server)
    with held_at(fake_s3, writes_version) as await_request:
        fleet.worker()
        await_request()
        assert server.http.delete(job).ok
    table.run("compact", dry_run=True)  # It waits until the worker has let go.
    assert ok(server.http.get(job))["state"] == "cancelled"
    assert "replace" not in operations(table)


def test_a_paused_purge_spares_whoever_has_the_folder_since(fleet, server, fake_s3):
    table = Subject.create(server, properties=MANUAL | NO_HISTORY)
    table.write(keyed_rows(1))
    folder = table.metadata()["location"].removeprefix("s3://b/") + "/"
    assert server.http.delete(table.iceberg_path, params={"purgeRequested": True}).ok
    with held_at(fake_s3, lambda request: request.query.get("prefix") == folder) as await_request:
        # With so long a lease it hears nothing of its loss, as if it had only just woken.
        fleet.worker("--workers", "1", "--lease-seconds", "3600")
        await_request()
        server.sql("DELETE FROM leases; UPDATE purges SET due_ms = 0")
        heir = fleet.worker()
        eventually(lambda: not server.sql("SELECT 1 FROM purges"))
        heir.stop()
        assert not [key for key in fake_s3.objects if key.startswith(f"{folder}data/")]
        fake_s3.objects[f"{folder}data/newcomer"] = b"rows"
    Subject.create(server).run("clean")  # Its one worker is then done with the purge.
    assert f"{folder}data/newcomer" in fake_s3.objects


def test_a_stream_runs_in_one_place_and_moves_on(fleet, server, fake_s3):
    source = Subject.create(server)
    target = Subject(server, source.identifier[0], "copy")
    source.write(keyed_rows(1))
    sleeper = fleet.worker()
    stream = Stream(target, source_table=identifier_of(source), create=True, op="append")
    eventually(lambda: stream.status()["lag"] == 0 and stream.status()["records"] == 1)
    location = target.metadata()["location"].removeprefix("s3://b")

    with held_at(fake_s3, lambda r: writes_version(r) and location in r.path) as await_request:
        source.write(keyed_rows(2))
        await_request()
        pause_until_its_leases_lapse(sleeper, server)
    await_end(sleeper)
    assert len(target.rows()) == 1

    fleet.worker()
    fleet.worker()
    eventually(lambda: len(target.rows()) == 2)
    assert server.sql("SELECT count(*) FROM leases WHERE subject LIKE 'stream %'") == [(1,)]
    stream.pause()
    source.write(keyed_rows(3))
    eventually(lambda: stream.status()["lag"] == 1)
    assert sorted(row["id"] for row in target.rows()) == [1, 2]
