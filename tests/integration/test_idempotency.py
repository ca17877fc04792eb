"""Idempotency-Key on the Iceberg routes."""

import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.rest import SCHEMA, RawTable, ok, refused
from tests.support.server import Session, namespace_path
from tests.support.tour import make_every_change, set_property


class KeyedSession(Session):
    """Gives each change a new key, and keeps it with its reply."""

    def __init__(self, url):
        super().__init__(url)
        self.sent = []

    def request(self, method, url, **options):
        if method in ("POST", "DELETE"):
            options["headers"] = new_key()
        reply = super().request(method, url, **options)
        if "headers" in options:
            self.sent.append((method, url, options, reply))
        return reply


def new_key():
    return {"Idempotency-Key": str(uuid.uuid4())}


def test_every_change_is_answered_again_after_a_crash(start_server):
    server = start_server()
    assert ok(server.http.get("/v1/config"))["idempotency-key-lifetime"] == "PT12H"
    http = KeyedSession(server.url)
    make_every_change(http)
    server.kill()
    server.start()
    for method, path, options, first in http.sent:
        assert first.ok, first.text
        again = server.http.request(method, path, **options)
        assert again.status_code == first.status_code, (method, path, again.text)
        assert (again.text and again.json()) == (first.text and first.json()), (method, path)
        assert ok(server.http.get("/v1/namespaces")) == {"namespaces": []}


def test_a_refusal_is_final_and_a_key_serves_one_request(server, namespace):
    table, key = RawTable(server.http, namespace), new_key()
    first = server.http.delete(table.path, headers=key)
    refused(first, 404, "Table does not exist", "NoSuchTableException")
    table.create()
    again = server.http.delete(table.path, headers=key)
    assert (again.status_code, again.json()) == (404, first.json())
    reply = server.http.delete(table.path + "?purgeRequested=true", headers=key)
    refused(reply, 400, "was used for a different request")
    assert table.exists()


@pytest.mark.parametrize("failing", ["receipts", "entries"])
@pytest.mark.sqlite
def test_a_receipt_lands_with_its_effect_and_a_5xx_is_not_kept(start_server, failing):
    server = start_server()
    table = RawTable(server.http, server.new_namespace()).create()
    request = {"json": {"updates": [set_property("1")]}, "headers": new_key()}
    event = {"receipts": "insert", "entries": "update"}[failing]
    with closing(sqlite3.connect(server.data_dir / "catalog.db", timeout=30)) as database:
        database.execute(
            f"create trigger fault before {event} on {failing}"
            " begin select abs(-9223372036854775807 - 1); end"
        )
        assert server.http.post(table.path, **request).status_code == 500
        assert "k" not in table.metadata["properties"]
        database.execute("drop trigger fault")
    assert ok(server.http.post(table.path, **request))["metadata"]["properties"]["k"] == "1"


def test_duplicates_in_flight_have_one_effect_and_one_answer(start_server):
    first = start_server()
    servers = [first, start_server(*first.shared_flags())]
    path = namespace_path(first.new_namespace()) + "/tables"

    def send(server, name, key):
        return ok(server.session().post(path, json={"name": name, "schema": SCHEMA}, headers=key))

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(send, [first] * 6, ["alone"] * 6, [new_key()] * 6))
        assert replies == replies[:1] * 6
        assert len(list(first.warehouse.glob("[!_]*"))) == 1  # No duplicate so much as began.
        for name in "abcde":
            replies = list(pool.map(send, servers * 3, [name] * 6, [new_key()] * 6))
            assert replies == [ok(first.http.get(f"{path}/{name}"))] * 6
