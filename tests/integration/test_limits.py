"""Limits on connections, on slow clients, and on what small files may inflate to."""

import gzip
import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.support.feeds import ask, head
from tests.support.observing import Metrics
from tests.support.rest import RawTable, ok, refused
from tests.support.server import WAIT_SECONDS, Server
from tests.support.tables import Subject, eventually

MB = 1 << 20
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), WAIT_SECONDS)


def posting(size):
    return b"POST /v1/namespaces HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size


def ask_health(connection):
    connection.sendall(HEALTH + b"\r\n")
    reply = b""
    while not reply.endswith(b"}"):
        reply += (part := connection.recv(1000))
        assert part
    return reply


def trickle(connection, opening, piece=b" "):
    """Sends ten pieces a second until there is an answer."""
    connection.sendall(opening)

    def is_answered():
        with suppress(ConnectionError):
            connection.sendall(piece)
        return select.select([connection], [], [], 0.05)[0]

    eventually(is_answered)
    return connection.recv(1000)


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("server"), ["--client-seconds=1"]).start()
    yield running
    running.stop()


def test_only_clients_that_trickle_are_cut(impatient):
    table = Subject.create(impatient)
    table.write([{"id": 1}])
    start, steady = head(table), b'{"namespace": ["steady"]}'

    def send(*arguments, after_another=False):
        with connect(impatient) as connection:
            if after_another:
                ask_health(connection)
            return trickle(connection, *arguments)

    with ThreadPoolExecutor(6) as pool:
        late = [
            ("headers", pool.submit(send, b"GET /", b"a")),
            ("headers", pool.submit(send, HEALTH + b"A: ", b"a")),
            ("headers", pool.submit(send, HEALTH + b"A: ", b"a", after_another=True)),
            ("body", pool.submit(send, posting(9999) + b'{"namespace": ["late"]}')),
        ]
        slow = pool.submit(send, posting(len(steady) + 15 * 4000) + steady, b" " * 4000)
        poll = pool.submit(ask, table, start, wait_ms=1500)
    for part, answer in late:
        headers, body = answer.result().split(b"\r\n\r\n")
        assert headers.startswith(b"HTTP/1.1 408 ")
        assert json.loads(body)["error"]["message"] == f"The request's {part} came too slowly"
    assert slow.result().startswith(b"HTTP/1.1 200 ") and poll.result().status_code == 200
    assert impatient.http.head("/v1/namespaces/late").status_code == 404
    eventually(lambda: Metrics(impatient).total("http_requests_total", code="499"))


@pytest.mark.full
def test_a_reader_that_stalls_is_cut(impatient):
    table = Subject.create(impatient)
    table.write([{"id": n, "v": "x" * MB} for n in range(32)])
    before = Metrics(impatient).total("http_slow_clients_total")
    with connect(impatient) as connection:
        connection.sendall(f"GET {table.path}/rows HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        eventually(lambda: Metrics(impatient).total("http_slow_clients_total") > before)
        with connection.makefile("rb") as stream:
            reply = stream.read()
    assert reply.startswith(b"HTTP/1.1 200 ") and not reply.endswith(b"\r\n0\r\n\r\n")


def test_a_connection_past_the_limit_is_told_so(start_server):
    server = start_server("--max-connections=3")
    with ExitStack() as stack:
        held = [stack.enter_context(connect(server)) for _ in range(3)]
        assert all(b"alive" in ask_health(connection) for connection in held)
        reply = server.http.post("/v1/namespaces", json={"namespace": ["a"]})
        refused(reply, 503, "limit of 3 connections")
        assert (reply.headers["Retry-After"], reply.headers["Connection"]) == ("1", "close")
        assert b"alive" in ask_health(held[0])
    eventually(lambda: server.http.get("/healthz").ok)
    assert ok(server.http.get("/v1/namespaces"))["namespaces"] == []
    assert Metrics(server).total("http_connections_refused_total") >= 1


def test_more_connections_than_can_be_told_do_no_harm(start_server):
    server = start_server("--max-connections=1")
    with ExitStack() as stack:
        held = [stack.enter_context(connect(server)) for _ in range(270)]
        assert held[-1].recv(100) == b""
        assert b"alive" in ask_health(held[0])

    def is_back():
        with suppress(OSError):
            return server.http.get("/healthz").ok

    eventually(is_back)


def accepts(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def test_a_stop_turns_new_requests_away(start_server):
    server, body = start_server(), b'{"namespace": ["a"]}'
    ok(server.http.get("/readyz"))
    with connect(server) as busy, ThreadPoolExecutor() as pool:
        busy.sendall(posting(len(body))[:-2] + b"Expect: 100-continue\r\n\r\n")
        assert busy.recv(100).startswith(b"HTTP/1.1 100 ")
        stopped = pool.submit(server.stop)
        # Not by polling: a request that straddles the signal gets a 200, and loses its connection.
        eventually(lambda: not accepts(server))
        refused(server.http.get("/readyz"), 503, "stopping")
        busy.sendall(body)
        assert busy.recv(100).startswith(b"HTTP/1.1 200 ")
        stopped.result()


def test_an_idle_connection_makes_room(start_server):
    server = start_server("--max-connections=1", "--client-seconds=1")
    with connect(server) as idle:
        ask_health(idle)
        assert idle.recv(100) == b""
    eventually(lambda: server.http.get("/healthz").ok)


def test_headers_have_a_limit(server):
    ok(server.http.get("/healthz", headers={"Authorization": "Bearer " + "x" * 16_000}))
    with connect(server) as connection:
        connection.sendall(HEALTH + b"A: " + b"x" * 33_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 431 ")


@pytest.mark.full
def test_a_metadata_file_cannot_inflate_without_end(server, namespace):
    bomb = server.warehouse / namespace / "bomb.gz.metadata.json"
    bomb.parent.mkdir(exist_ok=True)
    bomb.write_bytes(gzip.compress(b" " * (257 * MB), 1))
    refused(RawTable(server.http, namespace).register(bomb), 413, f"limit of {256 * MB} bytes")
