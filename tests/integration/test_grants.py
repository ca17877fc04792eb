"""What grants reach, what callers are shown, and what the audit log keeps."""

import secrets
import time

import pytest

from tests.support.accounts import GRANTS, ROLES, WITH_AUTH, User, bearing, target
from tests.support.rest import (
    RawTable,
    RawView,
    ok,
    refused,
    rename,
    table_change,
    transact,
    update,
)
from tests.support.server import Session, namespace_path
from tests.support.tables import eventually

SET = update("set-properties", updates={"k": "v"})


def new_table(server, *levels, name="t"):
    server.http.post("/v1/namespaces", json={"namespace": levels})
    return RawTable(server.http, "\x1f".join(levels), name).create()


def as_user(user, entry):
    return type(entry)(user.http, entry.namespace, entry.name)


def reads(user, entry):
    return {200: True, 403: False}[user.http.get(entry.path).status_code]


def test_a_grant_on_a_namespace_reaches_down_and_not_sideways(guarded):
    top = guarded.new_namespace()
    inside = [new_table(guarded, top, "a"), new_table(guarded, top, "a", "deep")]
    outside = [new_table(guarded, *levels) for levels in ([top], [top, "ab"], [top + "a"])]
    user = User(guarded).may("read", f"{top}\x1fa")
    assert all(reads(user, table) for table in inside)
    assert not any(reads(user, table) for table in outside)
    assert guarded.http.delete(f"{GRANTS}/{user.last_grant['id']}").status_code == 204
    assert not reads(user, inside[0])


def test_roles_carry_grants_while_they_last(guarded):
    table, role = new_table(guarded, guarded.new_namespace()), f"röle {secrets.token_hex(4)}'--"
    ok(guarded.http.post(ROLES, json={"name": role}))
    body = {"role": role, "privilege": "read"} | target(table.namespace)
    grant = ok(guarded.http.post(GRANTS, json=body))
    assert ok(guarded.http.post(GRANTS, json=body)) == grant
    assert ok(guarded.http.get(GRANTS, params={"role": role})) == {"grants": [grant]}
    member, joiner = User(guarded, role), User(guarded)
    assert reads(member, table) and not reads(joiner, table)

    assert ok(guarded.http.post(f"{joiner.path}/roles/{role}"))["roles"] == [role]
    ok(guarded.http.delete(f"{member.path}/roles/{role}"))
    assert reads(joiner, table) and not reads(member, table)
    assert ok(guarded.http.get(f"{ROLES}/{role}"))["principals"] == [joiner.name]

    assert guarded.http.delete(f"{ROLES}/{role}").status_code == 204
    ok(guarded.http.post(ROLES, json={"name": role}))
    assert not reads(joiner, table) and not reads(User(guarded, role), table)


def test_a_grant_follows_its_table_and_ends_with_what_it_is_on(guarded):
    table = new_table(guarded, guarded.new_namespace())
    moved = RawTable(guarded.http, guarded.new_namespace(), "moved")
    on_table = User(guarded).may("read", table.namespace, table="t")
    on_namespace = User(guarded).may("read", table.namespace)
    assert rename(table, moved).status_code == 204
    table.create()
    assert [reads(on_table, t) for t in (table, moved)] == [False, True]
    assert [reads(on_namespace, t) for t in (table, moved)] == [True, False]
    assert ok(guarded.http.get(f"{GRANTS}/{on_table.last_grant['id']}"))["table"] == "moved"

    file = moved.load()["metadata-location"]
    moved.drop()
    ok(moved.register(file))
    table.drop()
    assert guarded.http.delete(namespace_path(table.namespace)).status_code == 204
    assert not reads(on_table, moved) and not reads(
        on_namespace, new_table(guarded, table.namespace)
    )


def test_a_namespace_made_again_does_not_give_the_old_ones_tables(guarded):
    top = guarded.new_namespace()
    table = new_table(guarded, top, "team")
    uuid, path = table.metadata["table-uuid"], namespace_path(table.namespace)
    table.drop()
    assert guarded.http.delete(path).status_code == 204
    time.sleep(0.002)  # Times are in milliseconds.
    ok(guarded.http.post("/v1/namespaces", json={"namespace": [top, "team"]}))
    newcomer, above = (User(guarded).may("manage", place) for place in (table.namespace, top))
    restore = f"/frazil{path}/dropped-tables/{uuid}/restore"
    assert ok(newcomer.http.get("/frazil/v1/dropped-tables")) == {"dropped-tables": []}
    refused(newcomer.http.post(restore), 403, "namespace as it was")
    assert uuid in above.http.get("/frazil/v1/dropped-tables").text
    ok(above.http.post(restore))


def test_a_grant_on_the_table_alone_loads_each_new_version(guarded):
    table = new_table(guarded, guarded.new_namespace())
    view = RawView(guarded.http, table.namespace).create()
    user = User(guarded).may("read", table.namespace, table="t")
    for _ in range(2):
        table.append()
        assert as_user(user, table).load() == table.load()
    user.may("read", table.namespace, view="v")
    refused(
        user.http.get(view.path.replace("/views/", "/tables/")), 404, "", "NoSuchTableException"
    )


def test_listings_show_only_the_way_to_what_was_granted(guarded):
    top = guarded.new_namespace()
    ok(guarded.http.post(f"{namespace_path(top)}/properties", json={"updates": {"k": "hidden"}}))
    for levels, names in (([top, "a"], "pqrs"), ([top, "b"], "p"), ([top, "c", "d"], "p")):
        for name in names:
            new_table(guarded, *levels, name=name)
    inner = f"{top}\x1fa"
    for name in "vw":
        RawView(guarded.http, inner, name).create()
    user = User(guarded).may("read", f"{top}\x1fc\x1fd").may("read", inner, view="w")
    for name in "sqp":
        user.may("read", inner, table=name).may("write", inner, table=name)

    catalog = user.catalog()
    assert catalog.list_namespaces() == [(top,)]
    assert catalog.list_namespaces((top,)) == [(top, "a"), (top, "c")]
    assert catalog.list_tables((top,)) == [] and catalog.load_namespace_properties((top,)) == {}
    assert [name[-1] for name in catalog.list_views((top, "a"))] == ["w"]
    refused(user.http.get("/v1/namespaces", params={"parent": f"{top}\x1fb"}), 403, "no grant")
    pages, token = [], ""
    while token is not None:
        query = {"pageSize": 2, "pageToken": token}
        page = ok(user.http.get(f"{namespace_path(inner)}/tables", params=query))
        pages.append([item["name"] for item in page["identifiers"]])
        token = page.get("next-page-token")
    assert pages == [["p", "q"], ["s"]]


def test_javas_probes_for_views_and_metadata_tables_get_404(guarded):
    table = new_table(guarded, guarded.new_namespace())
    hidden = new_table(guarded, table.namespace, "t", name="files")
    user = User(guarded).may("read", table.namespace, table="t")
    refused(
        user.http.get(table.path.replace("/tables/", "/views/")), 404, "", "NoSuchViewException"
    )
    for name in ("snapshots", "files"):
        path = RawTable(user.http, hidden.namespace, name).path
        refused(user.http.get(path), 404, "No such table can be read", "NoSuchTableException")


def test_each_table_that_a_body_names_is_checked(guarded):
    mine, theirs = (new_table(guarded, guarded.new_namespace()) for _ in range(2))
    user = User(guarded).may("manage", mine.namespace).may("read", theirs.namespace)
    reply = transact(user.http, table_change(mine, SET), table_change(theirs, SET))
    refused(reply, 403, f"write table {theirs.namespace}.t")
    assert "k" not in mine.metadata["properties"]
    into_theirs = RawTable(user.http, theirs.namespace, "u")
    refused(rename(as_user(user, mine), into_theirs), 403, "write namespace")
    refused(rename(as_user(user, theirs), RawTable(None, mine.namespace, "u")), 403, "manage table")
    rows = f"/frazil{into_theirs.path}/rows?create=true"
    refused(user.http.post(rows, data='{"id": 1}'), 403, "write table")
    ok(user.http.post(rows.replace(theirs.namespace, mine.namespace), data='{"id": 1}'))


def test_a_manager_grants_only_what_it_manages(guarded):
    mine, theirs = (new_table(guarded, guarded.new_namespace()) for _ in range(2))
    friend = User(guarded).may("read", theirs.namespace)
    owner = User(guarded).may("manage", mine.namespace).may("write", theirs.namespace)
    body = {"principal": friend.name, "privilege": "read"}
    grant = ok(owner.http.post(GRANTS, json=body | target(mine.namespace, table="t")))
    assert reads(friend, mine)
    for beyond in (target(), target(theirs.namespace), target(theirs.namespace, table="t")):
        refused(owner.http.post(GRANTS, json=body | beyond), 403, "no grant to manage")
    assert ok(owner.http.get(GRANTS, params={"principal": friend.name})) == {"grants": [grant]}


@pytest.mark.parametrize(
    ("members", "code", "words"),
    [
        ({}, 400, 'either "namespace" or "catalog"'),
        ({"catalog": True, "table": "t"}, 400, 'either "namespace" or "catalog"'),
        ({"namespace": ["n"], "table": None}, 400, "table"),
        ({"namespace": ["n"], "tabel": "t"}, 400, "tabel"),
        ({"catalog": True, "privilege": "admin"}, 400, "read, write, manage, branch or merge"),
        ({"catalog": True, "role": "r"}, 400, 'either "principal" or "role"'),
        ({"catalog": True, "principal": "nobody"}, 404, "Principal does not exist"),
        ({"namespace": ["missing"]}, 404, "Namespace does not exist"),
    ],
)
def test_a_slip_in_a_grant_never_widens_it(guarded, members, code, words):
    user = User(guarded)
    body = {"principal": user.name, "privilege": "read"} | members
    refused(guarded.http.post(GRANTS, json=body), code, words)
    assert ok(guarded.http.get(GRANTS, params={"principal": user.name})) == {"grants": []}


def test_jobs_and_events_show_only_what_may_be_read(guarded):
    cursor = ok(guarded.http.get("/frazil/v1/events?cursor=current"))["cursor"]
    mine, theirs = (new_table(guarded, guarded.new_namespace()) for _ in range(2))
    user = User(guarded).may("read", mine.namespace)
    jobs = [
        ok(guarded.http.post(f"/frazil{table.path}/services/compact?wait=true"))["id"]
        for table in (mine, theirs, theirs, theirs, mine, mine, theirs)
    ]
    seen, token = [], ""
    while token is not None:
        query = {"service": "compact", "pageSize": 2, "pageToken": token}
        page = ok(user.http.get("/frazil/v1/jobs", params=query))
        seen.append([job["id"] for job in page["jobs"]])
        token = page.get("next-page-token")
    assert seen == [[jobs[5], jobs[4]], [jobs[0]]]

    theirs.commit(SET)
    assert rename(theirs, RawTable(None, mine.namespace, "u")).status_code == 204
    events = []
    while (page := ok(user.http.get(f"/frazil/v1/events?pageSize=1&cursor={cursor}")))["events"]:
        events += page["events"]
        cursor = page["cursor"]
    assert [(event["action"], event.get("name")) for event in events] == [
        ("create", None),
        ("create", "t"),
        ("rename", "u"),
    ]
    assert theirs.namespace not in str(events)
    moved = f"/frazil{RawTable(None, mine.namespace, 'u').path}"
    for path in ("/frazil/v1/jobs", f"/frazil/v1/jobs/{jobs[6]}", f"{moved}/status"):
        shown = str(ok(user.http.get(path)))
        assert f"'{jobs[6]}'" in shown
        assert theirs.namespace not in shown
    assert theirs.namespace not in str(ok(user.http.get(f"{moved}/timeline")))


def test_an_idempotency_key_never_replays_anothers_reply(guarded):
    namespace = guarded.new_namespace()
    users = [User(guarded).may("write", namespace) for _ in range(2)]
    for user in users:
        user.http.headers["Idempotency-Key"] = namespace
    first, second = (RawTable(user.http, namespace) for user in users)
    assert ok(first.try_create()) == ok(first.try_create())
    refused(second.try_create(), 409, "already exists")


def test_the_audit_log_has_changes_and_denials_and_outlasts_a_restart(start_server):
    server = start_server(*WITH_AUTH)
    table = new_table(server, "shop")
    user = User(server).may("write", "shop", table="t")
    as_user(user, table).commit(SET)
    assert reads(user, table)
    assert as_user(user, table).try_commit({"action": "nonsense"}).status_code == 400
    assert user.http.delete(table.path + "?purgeRequested=true").status_code == 403
    assert Session(server.url).get(table.path).status_code == 401
    server.restart()

    def entries(**query):
        found = ok(server.http.get("/frazil/v1/audit", params=query))["entries"]
        assert {entry["address"] for entry in found} == {"127.0.0.1"}
        return [(e.get("principal"), e["outcome"], e["action"], e.get("detail")) for e in found]

    grant = f"grant {user.last_grant['id']}: write on table shop.t to principal {user.name}"
    assert set(entries(principal="admin")) == {
        ("admin", "changed", "POST /v1/namespaces", "shop"),
        ("admin", "changed", "POST /v1/namespaces/shop/tables", "shop.t"),
        ("admin", "changed", "POST /frazil/v1/principals", f"principal {user.name}"),
        ("admin", "changed", f"POST {GRANTS}", grant),
    }
    denial = f"{user.name} has no grant to manage table shop.t"
    assert entries(principal=user.name) == [
        (user.name, "denied", f"DELETE {table.path}?purgeRequested=true", denial),
        (user.name, "changed", f"POST {table.path}", None),
    ]
    assert [entry[0] for entry in entries(outcome="denied")] == [None, user.name]


def test_a_denial_is_audited_though_its_request_has_an_idempotency_key(guarded):
    table = new_table(guarded, guarded.new_namespace())
    user = User(guarded).may("write", table.namespace)
    user.http.headers["Idempotency-Key"] = secrets.token_hex(16)
    lend = update("set-properties", updates={"frazil.read-locations": str(guarded.warehouse)})
    refused(as_user(user, table).try_commit(lend), 403, "Only a manager")
    [entry] = ok(guarded.http.get("/frazil/v1/audit", params={"principal": user.name}))["entries"]
    assert entry["outcome"] == "denied"
    assert "Only a manager" in entry["detail"]


def test_a_second_server_follows_grants_and_revocations(start_server):
    first = start_server(*WITH_AUTH)
    second = start_server(*WITH_AUTH, *first.shared_flags())
    table = new_table(second, "shop")
    user = User(first)
    there = bearing(second, user.token)
    assert there.get(table.path).status_code == 403
    user.may("read", "shop")
    ok(there.get(table.path))
    ok(first.http.post(f"{user.path}/revoke"))
    eventually(lambda: there.get(table.path).status_code == 401)
