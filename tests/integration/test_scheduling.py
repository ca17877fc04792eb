"""Which job runs when: workers, turns, windows, priority, and policies from namespaces."""

import os
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import stored_files
from tests.support.rest import RawTable, local_path, ok, refused, rename, update
from tests.support.server import WAIT_SECONDS, namespace_path
from tests.support.tables import KEYED, MANUAL, NO_HISTORY, Subject, eventually

JOBS = "/frazil/v1/jobs"
EAGER = {"frazil.compact.min-files": "2", "frazil.compact.quiet-ms": "0"}


def start(subject, service):
    reply = subject.server.http.post(f"{subject.path}/services/{service}")
    assert reply.status_code == 202
    return reply.headers["Location"]


@contextmanager
def held_up(fake_s3, subject, pages=0):
    """An orphan sweep that waits for a page of its listing until the block ends."""
    reached, released = threading.Event(), threading.Event()

    def wait(page):
        reached.set()
        released.wait(WAIT_SECONDS)
        return page

    fake_s3.faults["list"] = [lambda page: page] * pages + [wait]
    job = start(subject, "orphans")
    assert reached.wait(WAIT_SECONDS)
    try:
        yield job
    finally:
        released.set()


def test_one_worker_serves_tables_in_turn_and_requests_first(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server("--workers", "1", "--job-memory", "1GB")
    first, greedy, modest = (Subject.create(server) for _ in range(3))
    scheduled = Subject.create(server, properties=EAGER)
    with held_up(fake_s3, first):
        scheduled.write(keyed_rows(1))
        scheduled.write(keyed_rows(2))
        own = eventually(lambda: scheduled.status()["services"]["compact"].get("current-job"))
        paths = [start(subject, "clean") for subject in (greedy, greedy, greedy, modest)]
        paths.append(f"{JOBS}/{own['id']}")
        assert {ok(server.http.get(path))["state"] for path in paths} == {"queued"}
        (event,) = ok(server.http.get(f"{modest.path}/timeline?action=clean"))["events"]
        assert event["state"] == "requested" and "started-ms" not in event
    jobs = [ok(server.http.get(path, params={"wait": "true"})) for path in paths]
    in_turn = [jobs[i] for i in (0, 3, 1, 2, 4)]
    times = [job[key] for job in in_turn for key in ("started-ms", "ended-ms")]
    assert times == sorted(times)
    assert jobs[0]["reason"] == "requested" != jobs[4]["reason"]


def test_a_job_shows_its_progress_and_can_be_cancelled(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server()
    subject = Subject.create(server)
    folder = subject.metadata()["location"].removeprefix("s3://b/")
    fake_s3.objects |= {f"{folder}/data/{i}": b"" for i in range(3 * fake_s3.PAGE)}
    with held_up(fake_s3, subject, pages=1) as path:
        eventually(
            lambda: ok(server.http.get(path)).get("progress", {}).get("done") == fake_s3.PAGE
        )
        assert "progress" in subject.status()["services"]["orphans"]["current-job"]
        assert server.http.delete(path).status_code == 204
    subject.run("orphans", dry_run=True)  # It waits for the other to stop.
    assert ok(server.http.get(path))["state"] == "cancelled"
    assert fake_s3.operations.count("list") == 2 + 4


def test_an_idle_table_costs_no_store_request(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server()
    subject = Subject.create(server, properties=EAGER)
    for key in range(3):
        subject.write(keyed_rows(key))

    def has_settled():
        status, soon_ms = subject.status(), time.time() * 1000 + 60_000
        return status["data-files"] == 1 and not any(
            "current-job" in service or service.get("next-run-ms", soon_ms) < soon_ms
            for service in status["services"].values()
        )

    eventually(has_settled)
    time.sleep(1)  # The end of a job brings one more look.
    server.stop()
    fake_s3.operations.clear()
    server.start()  # With nothing cached, any look would show.
    time.sleep(2.5)
    assert fake_s3.operations == ["list"]  # Each start looks at the warehouse's own markers.
    subject.status()
    assert fake_s3.operations[1:]


def test_workers_and_their_helpers_run_behind_requests(start_server):
    server = start_server("--workers", "2", "--marker-delay-ms", "3600000")
    subject = Subject.create(server)

    def niceness():
        threads = Path(f"/proc/{server.process.pid}/task").iterdir()
        return {int(t.name): os.getpriority(os.PRIO_PROCESS, int(t.name)) for t in threads}

    usual = niceness()[server.process.pid]
    lowered = min(usual + 5, 19)
    eventually(lambda: list(niceness().values()).count(lowered) >= 4)
    subject.write(keyed_rows(1, 2))
    subject.write(keyed_rows(2, 3))
    assert list(niceness().values()).count(lowered) == 4 or lowered == usual
    subject.run("compact")
    assert set(niceness().values()) == {usual, lowered}


def test_rewrites_wait_for_their_window_unless_requested(start_server):
    opens = (datetime.now(UTC) + timedelta(days=2)).replace(
        hour=23, minute=30, second=0, microsecond=0
    )
    window = f"{opens:%a} 23:30-01:00"
    server = start_server(env={"FRAZIL_SERVICE_WINDOW": window})
    waiting, requested, free = (Subject.create(server, properties=EAGER) for _ in range(3))
    free.set_properties({"frazil.services.window": "always"})
    for subject in (waiting, requested, free):
        subject.write(keyed_rows(1))
        subject.write(keyed_rows(2))
    assert requested.run("compact")["result"]["rewritten-data-files"] == 2
    eventually(lambda: free.status()["data-files"] == 1)
    status = waiting.status()
    assert status["data-files"] == 2 and window in status["services"]["compact"]["reason"]
    assert status["services"]["compact"]["next-run-ms"] == opens.timestamp() * 1000
    assert status["policy"]["frazil.services.window"] == {"value": window, "from": "server"}

    server.env = {}
    server.restart()
    eventually(lambda: len(waiting.metadata()["snapshots"]) == 3)


def set_policy(server, levels, updates=(), removals=()):
    body = {"updates": dict(updates), "removals": list(removals)}
    return server.http.post(f"{namespace_path(*levels)}/properties", json=body)


def test_the_nearest_policy_wins_and_a_change_wakes_the_tables(server, namespace):
    outer, inner = [namespace], [namespace, "inner"]
    own = {"frazil.compact.quiet-ms": "0"}
    ok(set_policy(server, outer, MANUAL | dict.fromkeys(EAGER, "999999") | {"owner": "me"}))
    body = {"namespace": inner, "properties": {"frazil.compact.min-files": "2"}}
    ok(server.http.post("/v1/namespaces", json=body))
    server.catalog().create_table((*inner, "t"), KEYED, properties=own)
    subject = Subject(server, "\x1f".join(inner))
    subject.write(keyed_rows(1))
    subject.write(keyed_rows(2))
    status = subject.status()
    assert status["policy"] == {
        "frazil.compact.quiet-ms": {"value": "0", "from": "table"},
        "frazil.compact.min-files": {"value": "2", "from": "namespace", "namespace": inner},
        "frazil.services.enabled": {"value": "false", "from": "namespace", "namespace": outer},
    }
    assert "is false" in status["services"]["compact"]["reason"]
    time.sleep(0.5)  # For the look that the commits brought.
    ok(set_policy(server, outer, removals=MANUAL))
    eventually(lambda: len(subject.metadata()["snapshots"]) == 3)

    elsewhere = server.new_namespace()
    ok(set_policy(server, [elsewhere], NO_HISTORY))
    time.sleep(0.5)
    moved = rename(RawTable(server.http, *subject.identifier), RawTable(server.http, elsewhere))
    assert moved.status_code == 204
    eventually(lambda: len(Subject(server, elsewhere).metadata()["snapshots"]) == 1)


def test_a_namespace_refuses_what_its_tables_would_not_follow(server, namespace):
    for key, value, words in [
        ("frazil.compact.min-files", "few", "whole number"),
        ("frazil.compact.minfiles", "2", "not a property"),
        ("history.expire.max-snapshot-age-ms", "5d", "whole number"),
        ("frazil.services.window", "25:00-26:00", "22:00-06:00"),
        ("frazil.merge.engine", "first-row", "do not inherit"),
    ]:
        refused(set_policy(server, [namespace], {key: value}), 400, words)
        body = {"namespace": [namespace, "new"], "properties": {key: value}}
        refused(server.http.post("/v1/namespaces", json=body), 400, words)
    assert ok(server.http.get(namespace_path(namespace)))["properties"] == {}


def test_m5_a_namespace_cannot_allow_deletion_in_a_registered_table(server):
    engine = new_table(server)
    subject, table = engine.subject, RawTable(server.http, *engine.subject.identifier)
    old = engine.append(keyed_rows(1))
    engine.commit(remove=[old])
    subject.commit(update("remove-properties", removals=list(MANUAL)))
    ok(table.register(ok(server.http.post(table.path + "/unregister"))["metadata-location"]))
    ok(set_policy(server, [table.namespace], NO_HISTORY | {"frazil.services.enabled": "true"}))
    assert "frazil.services.enabled" not in subject.status()["policy"]
    assert "registered" in subject.run("clean")["result"]["note"]
    assert local_path(old["file_path"]).exists()
    subject.set_properties({"frazil.services.enabled": "true"})
    eventually(lambda: not local_path(old["file_path"]).exists())


def test_a_purge_follows_the_namespaces_policy(server):
    kept, purged = new_table(server), new_table(server)
    for engine, allowed in [(kept, "false"), (purged, "true")]:
        policy = {"gc.enabled": allowed, "frazil.clean.grace-ms": "0"}
        ok(set_policy(server, engine.subject.identifier[:1], policy))
        server.http.delete(engine.subject.iceberg_path, params={"purgeRequested": True})
    eventually(lambda: not stored_files(purged.metadata["location"]))
    assert stored_files(kept.metadata["location"])
