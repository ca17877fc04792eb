"""Commits that wait for one table: their order, their shared file, and the bound on their line.

A check makes a commit read its data file, which a fake S3 server holds for as long as a test likes.
"""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
import requests

from tests.support.fake_s3 import FakeS3
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.rest import ok, refused, update
from tests.support.server import WAIT_SECONDS

LINE = 4


@pytest.fixture
def held(start_server):
    """A table, and a block within which a commit to it is in its turn."""
    with FakeS3() as s3:
        server = start_server("--allow-location", "s3://b", "--commit-queue", str(LINE), env=s3.env)
        engine = new_table(server, properties={"frazil.check.c": "id > 0"})
        reached, released = threading.Event(), threading.Event()

        def hold(answer):
            reached.set()
            released.wait(WAIT_SECONDS)
            return answer

        @contextmanager
        def turn():
            file = engine.refresh().data_file(keyed_rows(1))
            s3.objects["f"] = engine.read(file["file_path"])
            engine.stage(file | {"file_path": "s3://b/f"})
            s3.faults["get"] = [hold]
            with ThreadPoolExecutor(4 * LINE) as pool:
                first = pool.submit(engine.send)
                try:
                    assert reached.wait(WAIT_SECONDS)
                    yield pool
                finally:
                    released.set()
                ok(first.result())

        yield engine.subject, turn


def setting(key):
    return {"requirements": [], "updates": [update("set-properties", updates={key: "set"})]}


def set_property(subject, key, **options):
    return requests.post(subject.server.url + subject.iceberg_path, json=setting(key), **options)


def test_those_in_line_share_a_file_and_any_more_are_told_to_come_back(held):
    subject, turn = held
    other = new_table(subject.server).subject
    with turn() as pool:
        sent = {pool.submit(set_property, subject, f"k{i}"): f"k{i}" for i in range(LINE + 1)}
        replies = as_completed(sent, WAIT_SECONDS)
        turned_away = [next(replies), next(replies)]
        for future in turned_away:
            refused(future.result(), 503, "Too many commits", "ServiceUnavailableException")
            assert future.result().headers["Retry-After"] == "1"
        changes = [
            {"identifier": {"namespace": [s.identifier[0]], "name": "t"}}
            | {"requirements": [], "updates": []}
            for s in (subject, other)
        ]
        reply = subject.server.http.post("/v1/transactions/commit", json={"table-changes": changes})
        refused(reply, 503, "Too many commits")
        ok(set_property(other, "k"))  # Other tables do not wait.
    landed = [future for future in sent if future not in turned_away]
    assert len({ok(future.result())["metadata-location"] for future in landed}) == 1
    keys = {key for key, value in subject.metadata()["properties"].items() if value == "set"}
    assert keys == {sent[future] for future in landed}
    ok(set_property(subject, "again"))


def test_rows_land_on_a_snapshot_of_their_own_group(held):
    """Whose manifests are not stored until the whole group has been applied."""
    subject, turn = held
    subject.write(keyed_rows(2))
    subject.write(keyed_rows(3))
    with turn() as pool:
        compacted = pool.submit(subject.run, "compact", full=True)
        time.sleep(0.5)  # Nothing shows who is in line. In another order, this proves less.
        written = pool.submit(subject.write, keyed_rows(2, v="new"))
        time.sleep(0.3)
    assert compacted.result()["state"] == "completed"
    assert written.result()["updated"] == 1
    assert sorted(row["id"] for row in subject.rows()) == [1, 2, 3]
    assert subject.get(2)["v"] == "new"


def test_a_commit_whose_client_has_left_does_not_land(held):
    subject, turn = held
    with turn(), pytest.raises(requests.Timeout):
        set_property(subject, "late", timeout=0.3)
    ok(set_property(subject, "next"))
    assert "late" not in subject.metadata()["properties"]


def test_nor_does_one_whose_client_leaves_while_its_group_is_written(start_server):
    with FakeS3() as s3:
        server = start_server("--allow-location", "s3://b", env=s3.env)
        subject = new_table(server, properties={"write.metadata.path": "s3://b/m"}).subject
        client = HTTPConnection("127.0.0.1", server.port)
        left = threading.Event()

        def leave(answer):
            client.sock.shutdown(socket.SHUT_RDWR)
            left.set()
            return answer

        s3.faults["put"] = [leave]
        with closing(client):
            client.request("POST", subject.iceberg_path, json.dumps(setting("late")))
            assert left.wait(WAIT_SECONDS)
        assert "late" not in ok(set_property(subject, "next"))["metadata"]["properties"]
