"""A table that Paimon commits to is Paimon's alone. tests/engines has the same with real files."""

import uuid

import pytest

from tests.support.refs import Ref
from tests.support.rest import (
    SCHEMA,
    RawTable,
    add_to,
    append_change,
    assert_ref,
    field,
    ok,
    refused,
    set_ref,
    snapshot,
    struct,
    transact,
    update,
)
from tests.support.tables import Subject

NO_CLEANING = {"gc.enabled": "false"}
REASON = "Paimon commits to the table"


def paimons(number, name="snap-1-{}.avro", **more):
    parent = {"snapshot-id": number - 1} if number > 1 else None
    members = {"snapshot_id": number, "manifest_list": "/nowhere/" + name.format(uuid.uuid4())}
    return snapshot(number, parent, **members | more)


@pytest.fixture
def table(server, namespace):
    made = RawTable(server.http, namespace).create(properties={"frazil.services.enabled": "true"})
    made.overlay = NO_CLEANING
    for number in (1, 2):
        made.commit(*add_to("main", paimons(number)))
    return made


def test_nothing_else_changes_it(server, table):
    subject, before = Subject(server, table.namespace), table.metadata
    first, head = before["snapshots"]
    wider = struct(*SCHEMA["fields"], field(3, "more", "int"))
    spec = {"fields": [{"source-id": 2, "name": "v", "transform": "identity"}]}
    for updates in [
        add_to("main", snapshot(3, head)),
        add_to("side", snapshot(3, head)),
        [set_ref("main", first)],
        [update("remove-snapshot-ref", ref_name="main")],
        [update("remove-snapshots", snapshot_ids=[1])],
        [update("add-schema", schema=wider)],
        [update("add-spec", spec=spec), update("set-default-spec", spec_id=-1)],
    ]:
        refused(table.try_commit(*updates), 400, REASON)
    refused(transact(server.http, append_change(table)), 400, REASON)
    refused(subject.post([{"id": 1}]), 406, REASON)
    for service in ("clean", "compact", "orphans"):
        refused(server.http.post(f"{subject.path}/services/{service}"), 400, REASON)
    assert table.metadata == before
    table.commit(set_ref("mark", first, "tag"), update("set-properties", updates={"a": "b"}))
    table.commit(*add_to("main", paimons(3)), update("remove-snapshots", snapshot_ids=[1]))


def test_engines_may_not_clean_it_and_a_tag_does_not_stop_paimon(start_server):
    server = start_server()
    table = RawTable(server.http, server.new_namespace()).create()
    assert "gc.enabled" not in table.metadata["properties"]
    table.overlay = NO_CLEANING
    for number in (1, 2):
        table.commit(*add_to("main", paimons(number)))
    assert table.metadata["properties"]["gc.enabled"] == "false"
    Ref(server).tag("old")
    server.http.headers["X-Client-Version"] = "Apache Iceberg 1.10.0"
    table.commit(*add_to("main", paimons(3)), update("remove-snapshots", snapshot_ids=[1]))
    assert len(table.metadata["snapshots"]) == 2


def test_a_stale_commit_of_paimons_is_not_rebased(table):
    table.commit(update("set-properties", updates={"frazil.commit.rebase": "appends"}))
    reply = table.try_commit(*add_to("main", paimons(3)), requires=[assert_ref("main", 1)])
    refused(reply, 409, "has changed")
    assert "rebased" not in reply.text


def test_only_paimon_may_leave_out_row_ids(server, namespace):
    table = RawTable(server.http, namespace).create(properties={"format-version": "3"})
    refused(table.try_commit(*add_to("main", snapshot(1))), 400, "first-row-id is null")
    table.overlay = NO_CLEANING
    (added,) = table.commit(*add_to("main", paimons(1)))["snapshots"]
    assert (added["first-row-id"], added["added-rows"]) == (0, 0)
    given = paimons(2, first_row_id=0, added_rows=5)
    assert table.commit(*add_to("main", given))["next-row-id"] == 5


@pytest.mark.parametrize(
    "members",
    [{"snapshot_id": 77}, {"name": "snap-1-1-{}.avro"}, {"name": "snap-1-"}, {"name": "{}.avro"}],
    ids=str,
)
def test_other_writers_are_not_taken_for_it(server, namespace, members):
    table = RawTable(server.http, namespace).create()
    ok(table.try_commit(*add_to("main", paimons(1, **members))))
    table.append()
