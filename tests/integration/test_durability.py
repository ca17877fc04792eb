"""Commits under races, lost replies, crashes and shutdowns."""

import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.rest import RawTable, add_to, assert_ref, local_path, ok, snapshot

NO_REBASE = {"frazil.commit.rebase": "off"}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def history_of(metadata):
    """The ids from the current snapshot back to the first."""
    parents = {s["snapshot-id"]: s.get("parent-snapshot-id") for s in metadata["snapshots"]}
    chain, at = [], metadata["current-snapshot-id"]
    while at in parents:
        chain.append(at)
        at = parents[at]
    assert len(chain) == len(parents)
    return chain


def append_until_it_lands(table):
    while True:
        added, reply = table.try_append(table.metadata)
        if reply.status_code != 409:
            ok(reply)
            return added["snapshot-id"]


def race(servers, count, work):
    """Runs work(session, index) on `count` threads, spread over the servers."""
    start = threading.Barrier(count)

    def run(index):
        with servers[index % len(servers)].session() as session:
            start.wait()
            return work(session, index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def commit_request(table, added):
    body = {"requirements": [assert_ref("main", None)], "updates": add_to("main", added)}
    text = json.dumps(body).encode()
    head = f"POST {table.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n"
    return head.encode(), text


@pytest.fixture(params=["one server", "two servers on one database"])
def servers(request, start_server):
    first = start_server()
    return (
        [first] if request.param == "one server" else [first, start_server(*first.shared_flags())]
    )


def test_concurrent_writers_lose_nothing(servers):
    namespace = servers[0].new_namespace()
    RawTable(servers[0].http, namespace).create(properties=NO_REBASE)

    def write(session, _):
        return [append_until_it_lands(RawTable(session, namespace)) for _ in range(5)]

    landed = [snapshot_id for ids in race(servers, 6, write) for snapshot_id in ids]
    for server in servers:
        metadata = RawTable(server.http, namespace).metadata
        assert sorted(history_of(metadata)) == sorted(landed)
        assert metadata["last-sequence-number"] == 30


def test_one_of_many_gets_a_name_or_a_location(servers):
    namespace = servers[0].new_namespace()

    def same_name(session, _):
        return RawTable(session, namespace).try_create().status_code

    def nested_locations(session, index):
        location = f"{servers[0].warehouse}/shared{'/sub' * index}"
        return RawTable(session, namespace, f"t{index}").try_create(location=location).status_code

    assert sorted(race(servers, 6, same_name)) == [200] + [409] * 5
    assert sorted(race(servers, 6, nested_locations)) == [200] + [400] * 5


def test_a_drop_among_commits(servers):
    namespace = servers[0].new_namespace()
    metadata = RawTable(servers[0].http, namespace).create(properties=NO_REBASE).metadata

    def work(session, index):
        table = RawTable(session, namespace)
        if index == 0:
            wait_until(lambda: len(table.metadata["snapshots"]) >= 5)
            return table.drop()
        latest = metadata
        while (reply := table.try_append(latest)[1]).status_code != 404:
            assert reply.status_code in (200, 409), reply.text
            latest = session.get(table.path).json().get("metadata", latest)

    race(servers, 4, work)
    assert not any(RawTable(server.http, namespace).exists() for server in servers)


@pytest.mark.parametrize("restart", [False, True])
def test_a_commit_whose_reply_was_lost_lands_once(start_server, restart):
    server = start_server()
    table = RawTable(server.http, server.new_namespace()).create()
    added = snapshot(1)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"\r\n".join(commit_request(table, added)))
        wait_until(lambda: table.metadata["snapshots"])
    if restart:
        server.kill()
        server.start()
    landed = table.load()
    assert (
        ok(table.try_commit(*add_to("main", added), requires=[assert_ref("main", None)])) == landed
    )
    assert landed["metadata"]["snapshots"] == [added]


def test_what_was_acknowledged_survives_kill_9(start_server):
    server = start_server()
    namespace = server.new_namespace()
    RawTable(server.http, namespace).create(properties=NO_REBASE)
    acknowledged = []

    def write():
        with server.session() as session, pytest.raises(requests.RequestException):
            while True:
                acknowledged.append(append_until_it_lands(RawTable(session, namespace)))

    for enough in (5, 15, 30):
        with ThreadPoolExecutor(2) as pool:
            writers = [pool.submit(write) for _ in range(2)]
            try:
                wait_until(lambda enough=enough: len(acknowledged) >= enough)
            finally:
                server.kill()
        for writer in writers:
            writer.result()
        server.start()
        loaded = RawTable(server.http, namespace).load()
        assert set(acknowledged) <= set(history_of(loaded["metadata"]))
        assert json.loads(local_path(loaded["metadata-location"]).read_text()) == loaded["metadata"]


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_lets_a_request_finish(start_server, stop_signal):
    server = start_server()
    table = RawTable(server.http, server.new_namespace()).create()
    added = snapshot(1)
    head, body = commit_request(table, added)
    with (
        socket.create_connection(("127.0.0.1", server.port)) as connection,
        ThreadPoolExecutor() as pool,
    ):
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(1024).startswith(b"HTTP/1.1 100")
        stopped = pool.submit(server.stop, stop_signal)
        wait_until(lambda: "stopping" in server.log)
        connection.sendall(body)
        assert connection.recv(1024).startswith(b"HTTP/1.1 200")
        stopped.result()
    server.start()
    assert table.metadata["snapshots"] == [added]
