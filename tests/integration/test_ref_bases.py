"""The base of a merge, where two refs have each merged the same others."""

import json

import pytest

from tests.support.feeds import head
from tests.support.handmade_tables import keyed_rows
from tests.support.judges import assert_rows
from tests.support.refs import BARE, Ref, assert_holds_just, filled, roll_back
from tests.support.rest import RawTable, local_path, ok


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def share_an_old_branch(old, dev):
    """An older branch, here with no change at all, goes into both."""
    old.merge("dev")
    old.merge("main")


def test_a_purged_table_stays_dropped(main):
    old = main.branch("old")
    table = filled(main)
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    assert main.http.delete(table.iceberg_path, params={"purgeRequested": True}).ok
    dev.merge()
    assert not RawTable(main.http, *table.identifier).exists()


def test_a_drop_on_the_source_is_merged(main):
    old = main.branch("old")
    table = filled(main)
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    RawTable(dev.http, *table.identifier).drop()
    dev.merge()
    assert not RawTable(main.http, *table.identifier).exists()


def test_a_restored_table_is_not_dropped(main):
    table = filled(main)
    (namespace, _), uuid = table.identifier, table.metadata()["table-uuid"]
    old = main.branch("old")
    RawTable(main.http, namespace).drop()
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    ok(main.http.post(f"/frazil/v1/namespaces/{namespace}/dropped-tables/{uuid}/restore"))
    dev.merge()
    assert RawTable(main.http, namespace).exists()


def test_a_rollback_on_main_stays(main):
    table = filled(main)
    good, old = head(table), main.branch("old")
    table.write(keyed_rows(666))
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    roll_back(table, good)
    dev.merge()  # Nothing was ever written on dev.
    assert_rows(table, keyed_rows(1, 2))


def test_a_property_that_main_took_back_stays_so(main):
    table = filled(main, properties={"gc.enabled": "false"})
    old = main.branch("old")
    table.set_properties({"gc.enabled": "true"})
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    table.set_properties({"gc.enabled": "false"})
    dev.merge()
    stored = json.loads(local_path(table.load().metadata_location).read_bytes())
    assert stored["properties"]["gc.enabled"] == "false"


def test_no_conflict_where_one_side_alone_wrote(main):
    old = main.branch("old")
    table = filled(main)
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    table.write(keyed_rows(3))
    dev.merge()
    assert_rows(main.its(table), keyed_rows(1, 2, 3))


def test_with_two_refs_and_a_tag(main):
    """Audit a tag, bring main into the branch meanwhile, publish the tag, and go on."""
    dev = main.branch("dev")
    table = filled(dev)
    audited = dev.tag("audited")
    main.merge("dev")
    audited.merge()
    table.write(keyed_rows(3))
    dev.merge()
    assert_rows(main.its(table), keyed_rows(1, 2, 3))


def test_a_table_that_both_bases_changed_is_a_conflict(main):
    table, other = filled(main), filled(main)
    old = main.branch("old")
    old.its(table).write(keyed_rows(3))
    table.write(keyed_rows(4))
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    dev.its(other).write(keyed_rows(5))
    assert dev.conflicts() == {
        ".".join(table.identifier): "each side has merged two changes to it, and the results differ"
    }


def test_a_tag_of_a_deleted_branch_is_merged_once(main):
    table, dev = filled(main), main.branch("dev")
    dev.its(table).set_properties({"k": "dev"})
    tag = dev.tag("audited")
    dev.delete()
    tag.merge()
    table.commit({"action": "remove-properties", "removals": ["k"]})
    assert not tag.merge()["changes"] and "k" not in table.metadata()["properties"]


def test_a_restored_table_is_not_dropped_after_a_catch_up(main):
    table, dev = filled(main), main.branch("dev")
    (namespace, _), uuid = table.identifier, table.metadata()["table-uuid"]
    table.write(keyed_rows(3))
    main.merge("dev")
    audited = dev.tag("audited")
    RawTable(main.http, namespace).drop()
    main.merge("dev")
    audited.merge()
    ok(main.http.post(f"/frazil/v1/namespaces/{namespace}/dropped-tables/{uuid}/restore"))
    dev.merge()  # Nothing was ever written on dev.
    assert RawTable(main.http, namespace).exists()


def test_a_table_that_only_main_wrote_is_no_conflict_with_a_tag(main):
    table, dev = filled(main), main.branch("dev")
    table.write(keyed_rows(3))
    main.merge("dev")
    audited = dev.tag("audited")
    table.write(keyed_rows(4))
    main.merge("dev")
    audited.merge()
    table.write(keyed_rows(5))
    assert not ok(main.try_merge("dev", dry_run=True))["conflicts"]
    dev.merge()
    assert_rows(table, keyed_rows(1, 2, 3, 4, 5))


def test_a_table_that_only_main_wrote_is_no_conflict_with_two_features(main):
    table, a = filled(main), main.branch("a")
    table.write(keyed_rows(3))
    main.merge("a")
    table.write(keyed_rows(4))
    b = main.branch("b")
    a.merge("b")
    a.merge()
    table.write(keyed_rows(5))
    b.merge()
    assert_rows(table, keyed_rows(1, 2, 3, 4, 5))


def test_branch_tag_merge_and_delete_leave_nothing(main):
    table = filled(main, properties=BARE)
    for key in (3, 4):
        a, b = main.branch("a"), main.branch("b")
        a.its(table).write(keyed_rows(key), op="overwrite-table")
        tag = a.tag("audited")
        a.merge("b")
        main.merge("a")
        tag.merge()
        b.merge()
        for ref in (a, tag, b) if key == 3 else (b, tag, a):
            ref.delete()
        assert main.sql("SELECT name FROM refs") == [("main",)]
        assert not main.sql("SELECT * FROM ancestors") + main.sql("SELECT * FROM past_entries")
    assert_holds_just(table)


def test_a_table_that_one_base_compacted_and_another_dropped_is_not_dropped_again(main):
    table, old = filled(main), main.branch("old")
    (namespace, _), uuid = table.identifier, table.metadata()["table-uuid"]
    old.its(table).run("compact", full=True)
    RawTable(main.http, namespace).drop()
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    ok(main.http.post(f"/frazil/v1/namespaces/{namespace}/dropped-tables/{uuid}/restore"))
    assert list(dev.conflicts()) == [f"{namespace}.t"]
