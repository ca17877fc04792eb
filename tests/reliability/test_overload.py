"""More work than a server takes is turned away with 503, and it goes on as before."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.reliability.load import CALM, NO_REPLY, Load
from tests.support.rest import RawTable, update
from tests.support.server import WAIT_SECONDS

LIMIT = 16


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), WAIT_SECONDS)


def test_too_many_commits(start_server, seed):
    server = start_server("--commit-queue=1")
    load = Load(server.url, seed)

    def set_a_property(number):
        with server.session() as http:
            change = update("set-properties", updates={f"crowd-{number}": ""})
            return RawTable(http, load.namespace, "two").try_commit(change)

    replies = []
    with load.running([server.url], (*CALM, 503)):
        with ThreadPoolExecutor(LIMIT) as pool:
            while all(reply.ok for reply in replies):
                assert len(replies) < 100 * LIMIT, "none was turned away"
                replies += pool.map(set_a_property, range(len(replies), len(replies) + LIMIT))
        load.advance()
    load.check(server.url)
    properties = RawTable(server.http, load.namespace, "two").metadata["properties"]
    for number, reply in enumerate(replies):
        assert (f"crowd-{number}" in properties) == reply.ok
        assert reply.ok or (reply.status_code, reply.headers["Retry-After"]) == (503, "1")


def test_too_many_connections(start_server, seed):
    server = start_server(f"--max-connections={LIMIT}")
    load = Load(server.url, seed)
    with ExitStack() as crowd:
        for _ in range(LIMIT):
            crowd.enter_context(connect(server))
        with load.running([server.url], (*CALM, 503, NO_REPLY)):
            load.wait_until(lambda: load.codes[503] >= 20)
            crowd.close()
            load.advance()
    load.check(server.url)
