"""Catalog branches and tags: making them, working on them, comparing and deleting them."""

import pyarrow as pa
import pytest

from tests.support.accounts import WITH_AUTH
from tests.support.feeds import changes, head
from tests.support.handmade_tables import keyed_rows
from tests.support.judges import assert_rows
from tests.support.refs import REFS, Ref, dotted
from tests.support.rest import (
    RawTable,
    RawView,
    append_change,
    create_function,
    ok,
    refused,
    rename,
    replace_with,
    transact,
    view_version,
)
from tests.support.tables import Subject, eventually


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def filled(main, **options):
    subject = Subject.create(main, **options)
    subject.write(keyed_rows(1, 2))
    return subject


def make_namespace(ref, *levels, **properties):
    ok(ref.http.post("/v1/namespaces", json={"namespace": levels, "properties": properties}))


def tree(ref):
    shelves = ok(ref.http.get("/frazil/v1/tree"))["namespaces"]
    return {".".join(s["namespace"]): s["tables"] + s["views"] for s in shelves}


def test_every_route_works_on_a_branch_and_leaves_main_alone(main):
    table = filled(main)
    start = head(table)
    dev = main.branch("dev")
    theirs = dev.its(table)
    theirs.write(keyed_rows(2, 3, v="dev"))
    rows = pa.Table.from_pylist(keyed_rows(4), theirs.load().schema().as_arrow())
    theirs.load().append(rows)
    table.write(keyed_rows(9))

    expected = keyed_rows(1, 4) + keyed_rows(2, 3, v="dev")
    assert_rows(theirs, expected)
    assert_rows(table, keyed_rows(1, 2, 9))
    assert theirs.lookup([{"id": 3}, {"id": 9}]) == [{"id": 3, "v": "dev"}, None]
    assert table.get(3) is None and theirs.status()["rows"] == 4
    assert [change[:2] for change in changes(theirs, start)] == [
        ("-U", 2),
        ("+U", 2),
        ("+I", 3),
        ("+I", 4),
    ]
    planned = ok(dev.http.post(f"{theirs.iceberg_path}/plan", json={}))["file-scan-tasks"]
    assert len(planned) == 3
    events = ok(dev.http.get(f"{theirs.path}/timeline?action=commit"))["events"]
    assert [event["origin"] for event in events] == ["engine", "rows", "rows"]

    job = theirs.run("compact", full=True)
    assert job["ref"] == "dev" and theirs.status()["data-files"] == 1
    assert table.status()["data-files"] == 2
    for name, jobs in (("dev", [job]), ("main", [])):
        assert ok(main.http.get(f"/frazil/v1/jobs?ref={name}&service=compact"))["jobs"] == jobs
    assert not ok(main.http.get(f"{table.path}/timeline?action=compact"))["events"]
    ok(dev.http.post(f"{theirs.path}/rollback", params={"snapshot-id": start}))
    assert_rows(theirs, keyed_rows(1, 2))
    assert ok(dev.http.post("/frazil/v1/doctor"))["passed"]


def test_a_transaction_on_a_branch(main):
    namespace = main.new_namespace()
    ours = [RawTable(main.http, namespace, name).create() for name in "ab"]
    dev = main.branch("dev")
    theirs = [RawTable(dev.http, namespace, name) for name in "ab"]
    assert transact(dev.http, *map(append_change, theirs)).status_code == 204
    assert [len(table.metadata["snapshots"]) for table in ours + theirs] == [0, 0, 1, 1]


def test_an_idempotency_key_counts_on_one_ref(main):
    table = filled(main)
    theirs = main.branch("dev").its(table)
    for subject in (table, theirs, theirs):
        ok(subject.post(keyed_rows(3), {"Idempotency-Key": "k"}, op="append"))
    assert_rows(theirs, keyed_rows(1, 2, 3))


def test_names_of_every_kind_are_versioned(main):
    make_namespace(main, "a", owner="main")
    make_namespace(main, "empty")
    for name in ("gone", "old", "same"):
        RawTable(main.http, "a", name).create()
    RawView(main.http, "a").create()
    dev, before = main.branch("dev"), tree(main)

    make_namespace(dev, "b", "inner")
    ok(dev.http.post("/v1/namespaces/a/properties", json={"updates": {"owner": "dev"}}))
    assert dev.http.delete("/v1/namespaces/empty").status_code == 204
    RawTable(dev.http, "a", "gone").drop()
    assert rename(RawTable(dev.http, "a", "old"), RawTable(dev.http, "b", "new")).status_code == 204
    RawTable(dev.http, "a", "gone").create()
    ok(RawView(dev.http, "a").try_commit(*replace_with(view_version("select 2"))))
    ok(create_function(dev.http, "a", "f"))
    refused(RawTable(dev.http, "a", "same").try_create(), 409, "already exists")
    refused(dev.http.delete("/v1/namespaces/a"), 409, "not empty")

    assert tree(main) == before
    assert tree(dev) == {"a": ["gone", "same", "v"], "b": ["new"], "b.inner": []}
    assert ok(main.http.get("/v1/namespaces/a"))["properties"] == {"owner": "main"}
    page = ok(dev.http.get("/v1/namespaces/a/tables?pageSize=1&pageToken="))
    rest = ok(
        dev.http.get("/v1/namespaces/a/tables", params={"pageToken": page["next-page-token"]})
    )
    assert [i["name"] for i in page["identifiers"] + rest["identifiers"]] == ["gone", "same"]
    assert sorted(dev.diff()) == [
        ("changed", "a"),
        ("changed", "a.v"),
        ("created", "a.f"),
        ("created", "a.gone"),
        ("created", "b"),
        ("created", "b.inner"),
        ("dropped", "a.gone"),
        ("dropped", "empty"),
        ("renamed", "b.new"),
    ]
    assert main.diff("dev") == []

    dev.merge()
    assert tree(main) == tree(dev) and dev.diff() == []
    assert ok(main.http.get("/v1/namespaces/a"))["properties"] == {"owner": "dev"}
    assert RawView(main.http, "a").load() == RawView(dev.http, "a").load()
    ok(main.http.get("/v1/namespaces/a/functions/f"))


def test_a_diff_shows_what_became_of_a_table(main):
    table = filled(main)
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    reply = ok(dev.http.get(f"{dev.path}/diff"))
    (change,) = reply["changes"]
    assert reply["head"] == dev.head and change["uuid"] == table.metadata()["table-uuid"]
    assert [change[side]["snapshot-id"] for side in ("before", "after")] == [
        head(table),
        head(dev.its(table)),
    ]
    assert change["after"]["summary"]["total-records"] == "3"


def test_refs_of_refs_outlive_their_origin(main):
    table = filled(main)
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    tag = dev.tag("v1.0")
    dev.its(table).write(keyed_rows(4))
    dev.delete()
    again = tag.branch("dev")
    again.its(table).write(keyed_rows(5))
    main.restart()
    main, tag, again = (Ref(main.server, name) for name in ("main", "v1.0", "dev"))

    assert_rows(tag.its(table), keyed_rows(1, 2, 3))
    refs = ok(main.http.get(REFS))["refs"]
    assert [(r["name"], r["type"], r.get("from")) for r in refs] == [
        ("main", "branch", None),
        ("dev", "branch", "v1.0"),
        ("v1.0", "tag", "dev"),
    ]
    again.merge()
    assert_rows(main.its(table), keyed_rows(1, 2, 3, 5))
    assert tag.merge()["changes"] == []


def test_the_log_goes_on_into_the_origin(main):
    make_namespace(main, "a")
    dev = main.branch("dev")
    make_namespace(main, "later")
    RawTable(dev.http, "a").create().append()
    dev.merge()

    def log(ref):
        found, token = [], ""
        while token is not None:
            page = ok(ref.http.get(f"{ref.path}/log", params={"pageSize": 2, "pageToken": token}))
            found, token = found + page["events"], page.get("next-page-token")
        assert found[0]["cursor"] == ref.head
        return [(event["action"], event.get("from") or dotted(event)) for event in found]

    assert log(dev) == [("commit", "a.t"), ("create", "a.t"), ("create", "main"), ("create", "a")]
    assert log(main) == [("merge", "dev"), ("create", "a.t"), ("create", "later"), ("create", "a")]
    followed = ok(dev.http.get("/frazil/v1/events"))["events"]
    assert [(event["action"], dotted(event)) for event in followed] == [
        ("create", "a.t"),
        ("commit", "a.t"),
    ]


def test_a_tag_takes_no_write(main):
    table = filled(main)
    namespace = table.identifier[0]
    RawView(main.http, namespace).create()
    dev, tag = main.branch("dev"), main.tag("frozen")
    raw, frozen = RawTable(tag.http, namespace), tag.its(table)
    table.write(keyed_rows(3))
    for reply in (
        frozen.post(keyed_rows(4)),
        raw.try_append(raw.metadata)[1],
        RawTable(tag.http, namespace, "new").try_create(),
        tag.http.delete(raw.path),
        tag.http.delete(RawView(tag.http, namespace).path),
        tag.http.post("/v1/namespaces", json={"namespace": ["new"]}),
        tag.http.post(f"{frozen.path}/services/compact"),
        rename(raw, RawTable(tag.http, namespace, "new")),
        dev.try_merge("frozen"),
    ):
        refused(reply, 400, "frozen is a tag")
    assert_rows(frozen, keyed_rows(1, 2))
    assert frozen.lookup([{"id": 1}, {"id": 3}]) == [*keyed_rows(1), None]
    assert frozen.status()["rows"] == 2


def test_a_branch_may_be_called_audit(start_server):
    main = Ref(start_server(*WITH_AUTH))
    table = filled(main)
    main.branch("audit").its(table).write(keyed_rows(3))
    assert Ref(main.server, "audit").its(table).get(3) and not table.get(3)
    assert "/frazil/v1/audit/namespaces/" in main.http.get("/frazil/v1/audit").text


def test_bad_requests(main):
    dev = main.branch("dev")
    for name in (
        "main",
        "MAIN",
        "frazil",
        "namespaces",
        "config",
        "refs",
        "jobs",
        "tables",
        "events",
    ):
        refused(main.try_fork(name), 400, "reserved")
    for name in ("", "a/b", "a b", ".", "..", "-x", "é", "#2", "x" * 101):
        refused(main.try_fork(name), 400, "Invalid ref name")
    refused(main.try_fork(7), 400, "name")
    refused(main.try_fork("dev", "tag"), 409, "already exists")
    refused(main.try_fork("x", "twig"), 400, "branch or tag")
    refused(main.try_fork("x", form="main"), 400, "form")
    refused(main.try_fork("x", expected_head="9999"), 409, "has moved")
    refused(main.try_fork("x", expected_head="abc"), 400, "expected-head")
    refused(main.http.delete(main.path), 400, "cannot be deleted")
    refused(main.http.delete(dev.path + "?expected-head=9999"), 409, "has moved")
    refused(dev.try_merge("dev"), 400, "into itself")
    refused(dev.http.post(f"{dev.path}/merge", json={}), 400, "into")
    refused(dev.try_merge(dryrun=True), 400, "dryrun")
    missing = Ref(main.server, "dew")
    for reply in (
        missing.try_fork("x"),
        missing.try_merge(),
        dev.try_merge("dew"),
        missing.http.get("/v1/namespaces"),
        *(main.http.get(missing.path + tail) for tail in ("", "/log", "/diff")),
        main.http.delete(missing.path),
    ):
        refused(reply, 404, "does not exist: dew")
    refused(main.http.get(f"{REFS}/%232"), 404, "does not exist")
    refused(main.http.get("/v1/config?warehouse=dew"), 404, "catalog branch or tag")
    assert [ref["name"] for ref in ok(main.http.get(REFS))["refs"]] == ["main", "dev"]


def test_a_merge_from_a_moved_head_is_refused(main):
    table = filled(main)
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    audited, target = dev.head, main.head
    dev.its(table).write(keyed_rows(4))
    refused(dev.try_merge(expected_head=audited), 409, f"dev has moved: its head is {dev.head}")
    make_namespace(main, "more")
    refused(dev.try_merge(expected_target_head=target), 409, "main has moved")
    assert_rows(table, keyed_rows(1, 2))
    audited = dev.head
    for changed in (1, 0):  # A resend does no harm.
        merged = ok(dev.try_merge(expected_head=audited))
        assert len(merged["changes"]) == changed and merged["target-head"] == main.head
    assert_rows(table, keyed_rows(1, 2, 3, 4))


def test_a_branch_rewrites_by_itself_only_what_main_lacks(main):
    eager = {"frazil.compact.min-files": "2", "frazil.compact.quiet-ms": "0"}
    shared = Subject.create(main, properties=eager)
    dev = main.branch("dev")
    theirs, own = dev.its(shared), Subject.create(dev, properties=eager)
    for subject in (theirs, own):
        for i in range(3):
            subject.write(keyed_rows(i))
    eventually(lambda: own.status()["data-files"] < 3)
    status = theirs.status()
    assert (
        status["data-files"] == 3 and "only on request" in status["services"]["compact"]["reason"]
    )
