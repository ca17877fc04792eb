"""The catalog's event feed."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.handmade_tables import keyed_rows
from tests.support.rest import (
    RawTable,
    RawView,
    append_change,
    ok,
    refused,
    rename,
    replace_with,
    table_change,
    transact,
    view_version,
)
from tests.support.server import namespace_path
from tests.support.tables import MANUAL, Subject


def ask(http, cursor=None, **options):
    return http.get("/frazil/v1/events", params={"cursor": cursor, **options})


def test_every_change_is_an_event_and_nothing_else_is(start_server):
    http = start_server().http
    assert ok(ask(http)) == {"events": [], "cursor": "0"}
    ok(http.post("/v1/namespaces", json={"namespace": ["a", "b"]}))
    ok(http.post(namespace_path("a") + "/properties", json={"updates": {"k": "v"}}))
    table, other = (RawTable(http, "a", name).create(properties=MANUAL) for name in "tu")
    assert table.try_create().status_code == 409
    added = table.append()
    table.commit()
    assert transact(http, append_change(table), table_change(other)).status_code == 204
    loaded, renamed = table.load(), RawTable(http, "a", "w")
    assert rename(table, renamed).status_code == 204
    view = RawView(http, "a").create()
    ok(view.try_commit(*replace_with(view_version("select 2"))))
    renamed.drop()
    http.delete(namespace_path("a", "b")).raise_for_status()

    events = ok(ask(http))["events"]
    assert [(e["action"], e["kind"], *e["namespace"], e.get("name")) for e in events] == [
        ("create", "namespace", "a", None),
        ("create", "namespace", "a", "b", None),
        ("update", "namespace", "a", None),
        ("create", "table", "a", "t"),
        ("create", "table", "a", "u"),
        ("commit", "table", "a", "t"),
        ("commit", "table", "a", "t"),
        ("rename", "table", "a", "w"),
        ("create", "view", "a", "v"),
        ("commit", "view", "a", "v"),
        ("drop", "table", "a", "w"),
        ("drop", "namespace", "a", "b", None),
    ]
    assert events[5]["snapshot-id"] == str(added["snapshot-id"])
    assert events[7]["source"] == {"namespace": ["a"], "name": "t"}
    for event in (events[6], events[7], events[10]):
        assert event["uuid"] == loaded["metadata"]["table-uuid"]
        assert event["metadata-location"] == loaded["metadata-location"]
    page = ok(ask(http, events[2]["cursor"], pageSize=2))
    assert page == {"events": events[3:5], "cursor": events[4]["cursor"]}
    assert ok(ask(http, "current")) == {"events": [], "cursor": events[-1]["cursor"]}
    refused(ask(http, "99"), 400, "lies ahead")
    refused(ask(http, "-1"), 400, "cursor must be")


def test_a_follower_misses_and_repeats_nothing_with_two_servers_and_a_crash(start_server):
    first = start_server()
    second = start_server(*first.shared_flags())
    subjects = [Subject.create(first) for _ in range(4)]
    cursor = ok(ask(first.http, "current"))["cursor"]

    def write(number):
        http, path = (first, second)[number % 2].session(), subjects[number].path
        replies = [http.post(f"{path}/rows", json=keyed_rows(i)) for i in range(8)]
        return [ok(reply)["snapshot-id"] for reply in replies]

    seen = []
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(write, range(4))
        while len(seen) < 32:
            page = ok(ask(second.http, cursor, pageSize=3, **{"wait-ms": 50_000}))
            assert page["events"]
            seen, cursor = seen + page["events"], page["cursor"]
    for subject, ids in zip(subjects, results, strict=True):
        assert [e["snapshot-id"] for e in seen if e["namespace"] == [subject.identifier[0]]] == ids

    second.kill()
    second.start()
    began = time.monotonic()
    assert ok(ask(second.http, cursor, **{"wait-ms": 300})) == {"events": [], "cursor": cursor}
    assert time.monotonic() - began >= 0.3


def test_a_cursor_whose_events_were_pruned_is_gone(start_server):
    server = start_server()
    for _ in range(4):
        server.new_namespace()
    server.sql("DELETE FROM journal WHERE id <= 2")
    refused(ask(server.http, "1"), 410, "earliest cursor is 2", "CursorExpiredException")
    for cursor in ("2", "earliest"):
        assert [e["cursor"] for e in ok(ask(server.http, cursor))["events"]] == ["3", "4"]
