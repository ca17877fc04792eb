"""Requests that are malformed or too large get a clear 4xx, and change nothing."""

import copy
import json
import socket

import pytest

from tests.support.rest import RawTable, add_to, field, ok, refused, snapshot, struct, update
from tests.support.server import namespace_path

MB = 1 << 20


@pytest.fixture
def table(server, namespace):
    created = RawTable(server.http, namespace).create()
    before = created.load()
    yield created
    assert created.load() == before


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"null",
        b"{}",
        b'{"updates": []} x',
        b'{"updates": {}, "name": 1, "namespace": "a"}',
        b'{"updates": [], "name": "\xff", "namespace": ["\xff"]}',
        b'{"updates": [], "name": "\\ud800", "namespace": ["\\ud800"]}',
        b'{"updates": [], "name": "a\\u0000", "namespace": ["a\\u0000"]}',
        b'{"updates": [], "n": 99999999999999999999}',
    ],
)
def test_malformed_bodies(server, namespace, table, body):
    within = namespace_path(namespace)
    paths = ["/v1/namespaces", "/v1/tables/rename", within + "/tables", within + "/register"]
    for path in [*paths, table.path]:
        refused(server.http.post(path, data=body), 400, "", "BadRequestException")


@pytest.mark.parametrize("bad", [b"%ff", b"\xff", b"%c0%af", b"%ed%a0%80", b"%00", b"%", b"%2g"])
def test_malformed_urls(server, table, bad):
    for target in (table.path.encode() + bad, table.path.encode() + b"?x=" + bad):
        code, body = server.send_raw(b"DELETE " + target)
        assert code == body["error"]["code"] == 400
        assert "percent-encoded UTF-8" in body["error"]["message"]


def test_dot_steps_are_only_names(server, table):
    for tail in (b"/..", b"/../t", b"%2F..", b"/"):
        assert server.send_raw(b"DELETE " + table.path.encode() + tail)[0] == 404


def test_unknown_routes_and_methods(server, table):
    refused(server.http.get("/v1/nothing"), 404, "No route for GET /v1/nothing")
    refused(server.http.post("/v1/transactions/abort", data=b"x" * MB), 404, "No route")
    reply = server.http.put(table.path, json={})
    refused(reply, 405, "not PUT", "MethodNotAllowedException")
    assert reply.headers["Allow"] == "GET, HEAD, POST, DELETE"


def test_body_limits(server, table):
    def padded(size):
        return b'{"updates": []}'.ljust(size)

    ok(server.http.post(table.path, data=padded(16 * MB)))
    refused(server.http.post(table.path, data=padded(16 * MB + 1)), 413, str(16 * MB))
    refused(server.http.post("/v1/namespaces", data=padded(MB + 1)), 413, str(MB))
    chunked = (b" " * (MB // 4) for _ in range(8))
    refused(server.http.post("/v1/namespaces", data=chunked), 413, str(MB))
    for headers in (
        [b"Content-Length: 2000000", b"Expect: 100-continue"],
        [b"Content-Length: 9999999999"],
    ):
        assert server.send_raw(b"POST /v1/namespaces", *headers)[0] == 413


def test_a_body_that_never_ends_changes_nothing(server, table):
    body = json.dumps({"updates": add_to("main", snapshot(1))})
    head = (
        f"POST {table.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body) + 1}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall((head + body).encode())
        connection.shutdown(socket.SHUT_WR)
        assert not connection.recv(1024).startswith(b"HTTP/1.1 2")


def test_nesting_limits(server, namespace, table):
    deep = b'{"updates": [], "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    refused(server.http.post(table.path, data=deep), 413, "256")

    def nested(levels):
        kind = "int"
        for level in range(levels):
            kind = struct(field(level, "f", kind))
        return kind

    other = RawTable(server.http, namespace, "deep")
    refused(other.try_create(schema=nested(65)), 400, "more than 64 deep")
    other.create(schema=nested(64))


def mutations(value):
    """Copies of a JSON value in which one part is missing or is of another kind."""
    yield from (None, True, -1, 2**40, 0.5, "", "x", [], [[]], {})
    for key in (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        shorter = copy.copy(value)
        del shorter[key]
        yield shorter
        for mutated in mutations(value[key]):
            changed = copy.copy(value)
            changed[key] = mutated
            yield changed


def test_no_mutation_of_a_request_fails_the_server(server, namespace):
    items = {"type": "list", "element-id": 3, "element": "int", "element-required": True}
    source = {"source-id": 1, "transform": "bucket[2]"}
    spec = {"fields": [source | {"name": "p", "field-id": 1000}]}
    order = {"fields": [source | {"direction": "asc", "null-order": "nulls-last"}]}
    schema = struct(field(1, "a", "long", True), field(2, "b", items, write_default=[1]), key=(1,))
    create = {"name": "staged", "schema": schema, "partition-spec": spec, "write-order": order}
    for body in mutations(create):
        staged = body | {"stage-create": True} if isinstance(body, dict) else body
        reply = server.http.post(namespace_path(namespace) + "/tables", json=staged)
        assert reply.status_code in (200, 400), (body, reply.text)

    table = RawTable(server.http, namespace).create(schema=schema)
    never = update("set-current-schema", schema_id=77)  # Keeps each try from landing.
    for updates in mutations(add_to("main", snapshot(1))):
        body = {"updates": [*updates, never] if isinstance(updates, list) else updates}
        assert server.http.post(table.path, json=body).status_code in (400, 409), body
