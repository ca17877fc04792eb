"""The base of a merge, where two refs have each merged the same others."""

import json
import random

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


def published(main):
    """A table whose last change came from a branch that has gone."""
    table, work = filled(main), main.branch("work")
    work.its(table).write(keyed_rows(3))
    work.merge()
    work.delete()
    return table


def drop_restorably(main, table):
    """Returns what restores it."""
    (namespace, _), uuid = table.identifier, table.metadata()["table-uuid"]
    RawTable(main.http, namespace).drop()
    path = f"/frazil/v1/namespaces/{namespace}/dropped-tables/{uuid}/restore"
    return lambda: ok(main.http.post(path))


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


@pytest.mark.parametrize("make", [filled, published])
def test_a_restored_table_is_not_dropped(main, make):
    table = make(main)
    old = main.branch("old")
    restore = drop_restorably(main, table)
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    restore()
    dev.merge()
    assert RawTable(main.http, *table.identifier).exists()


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
    table.write(keyed_rows(3))
    main.merge("dev")
    audited = dev.tag("audited")
    restore = drop_restorably(main, table)
    main.merge("dev")
    audited.merge()
    restore()
    dev.merge()  # Nothing was ever written on dev.
    assert RawTable(main.http, *table.identifier).exists()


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
    old.its(table).run("compact", full=True)
    restore = drop_restorably(main, table)
    dev = main.branch("dev")
    share_an_old_branch(old, dev)
    restore()
    assert list(dev.conflicts()) == [".".join(table.identifier)]


def test_a_restored_table_is_not_dropped_once_its_old_versions_have_gone(main):
    table, dev, work = filled(main), main.branch("dev"), main.branch("work")
    work.its(table).write(keyed_rows(3))
    work.merge()
    main.merge("dev")
    audited = dev.tag("audited")
    restore = drop_restorably(main, table)
    main.merge("dev")
    audited.merge()
    for ref in (work, audited):
        ref.delete()
    restore()
    dev.try_merge()  # A conflict would do no harm.
    assert_rows(table, keyed_rows(1, 2, 3))


def test_no_conflict_over_a_table_that_a_deleted_branch_wrote(main):
    table, dev = published(main), main.branch("dev")
    audited = dev.tag("audited")
    table.write(keyed_rows(4))
    main.merge("dev")
    audited.merge()
    table.write(keyed_rows(5))
    main.merge("dev")
    assert_rows(dev.its(table), keyed_rows(1, 2, 3, 4, 5))


def test_a_restore_is_later_than_the_drop(main):
    table, old = filled(main), main.tag("old")
    restore = drop_restorably(main, table)
    dev = main.branch("dev")
    audited = dev.tag("audited")
    restore()
    main.merge("dev")
    audited.merge()
    table.write(keyed_rows(3))
    main.merge("dev")
    assert_rows(dev.its(table), keyed_rows(1, 2, 3))
    for ref in (old, dev, audited):
        ref.delete()
    assert not main.sql("SELECT * FROM main_drops")


def change_namespace(ref, name, was, value):
    """None stands for no namespace."""
    path, properties = f"/v1/namespaces/{name}", {"k": value}
    if was is None:
        ok(ref.http.post("/v1/namespaces", json={"namespace": [name], "properties": properties}))
    elif value is None:
        assert ref.http.delete(path).ok
    else:
        ok(ref.http.post(f"{path}/properties", json={"updates": properties}))


@pytest.mark.parametrize("deletes", [False, True])
@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.full) for n in range(2, 40))]
)
def test_a_merge_gives_the_later_of_two_changes(main, seed, deletes):
    """A ref changes a namespace only when it has its last change, so the changes form one line."""
    rng, lines = random.Random(seed), {name: [None] for name in "abc"}
    refs, has = {"main": main}, {"main": dict.fromkeys(lines, 0)}
    for step in range(120):
        name, act = rng.choice(sorted(refs)), rng.random()
        branches = sorted(other for other in refs if not other.startswith("tag"))
        if act < 0.15 and len(refs) < 5:
            kind = rng.choice(["branch", "branch", "tag"])
            made = refs[name].branch(f"{kind}{step}", kind)
            refs[made.name], has[made.name] = made, dict(has[name])
        elif act < 0.25 and name != "main" and deletes:
            refs.pop(name).delete()
        elif act < 0.55 and name in branches:
            namespace, line = rng.choice(list(lines.items()))
            if has[name][namespace] == len(line) - 1:
                line.append(None if line[-1] and rng.random() < 0.3 else str(step))
                change_namespace(refs[name], namespace, *line[-2:])
                has[name][namespace] += 1
        elif (into := rng.choice(branches)) != name:
            reply = refs[name].try_merge(into)
            if deletes and "each side has merged two changes" in reply.text:
                continue  # What came through a deleted branch cannot always be dated.
            ok(reply)
            for namespace, line in lines.items():
                has[into][namespace] = max(has[into][namespace], has[name][namespace])
                found = refs[into].http.get(f"/v1/namespaces/{namespace}")
                value = found.json()["properties"]["k"] if found.ok else None
                assert value == line[has[into][namespace]], (step, namespace)
