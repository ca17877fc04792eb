"""Merging a branch that has first caught up with main."""

import random
from collections import Counter

import pytest

from tests.support.feeds import head
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_rows, by_id, lineage
from tests.support.refs import (
    Ref,
    assert_history_is_valid,
    filled,
    reason,
    roll_back,
    tidy,
)
from tests.support.rest import SCHEMA, struct, update
from tests.support.tables import NO_HISTORY

KEYLESS = struct(*SCHEMA["fields"])


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def name_head(subject, name, kind="tag", snapshot_id=None):
    snapshot_id = int(snapshot_id or head(subject))
    subject.commit(update("set-snapshot-ref", ref_name=name, type=kind, snapshot_id=snapshot_id))


def ids(subject):
    return {snapshot["snapshot-id"] for snapshot in subject.metadata()["snapshots"]}


@pytest.mark.parametrize("is_keyed", [True, False])
def test_an_equality_delete_spares_rows_that_came_after_it(main, is_keyed):
    table = new_table(main, 2, schema=SCHEMA if is_keyed else KEYLESS).subject
    table.write(keyed_rows(1, 2), op="append")
    dev = main.branch("dev")
    engine = Engine(dev.its(table))
    engine.commit(engine.equality_deletes([{"id": 1}, {"id": 5}]), operation="delete")
    Engine(table).append(keyed_rows(5))
    main.merge("dev")
    assert by_id(dev.its(table).rows()) == keyed_rows(2, 5)
    assert_rows(table, keyed_rows(1, 2, 5))
    assert "equality deletes would reach" in reason(dev)


def test_a_tables_own_tag_keeps_its_rows(main):
    table, dev = filled(main), main.branch("dev")
    theirs = dev.its(table)
    theirs.write(keyed_rows(3))
    name_head(theirs, "signed")
    signed = head(theirs)
    table.write(keyed_rows(4))
    main.merge("dev")
    assert by_id(theirs.rows(snapshot_id=signed)) == keyed_rows(1, 2, 3)
    assert "signed names a snapshot" in reason(dev)


def test_a_branch_that_caught_up_with_a_cleaned_main_can_be_merged(main):
    table, dev = filled(main, properties=NO_HISTORY), main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    table.write(keyed_rows(4))
    table.run("clean")
    main.merge("dev")
    dev.merge()
    assert_rows(table, keyed_rows(1, 2, 3, 4))


def test_a_branch_can_catch_up_twice_with_a_cleaned_main(main):
    table, dev = filled(main, properties=NO_HISTORY), main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    for key in (4, 5):
        table.write(keyed_rows(key))
        table.run("clean")
        main.merge("dev")
    assert_rows(dev.its(table), keyed_rows(1, 2, 3, 4, 5))


def test_a_branch_that_caught_up_with_a_compacted_main_can_be_merged(main):
    table, dev = filled(main), main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    for key in (4, 5):
        table.write(keyed_rows(key))
        table.run("compact", full=True)
        main.merge("dev")
    table.write(keyed_rows(6))
    dev.merge()
    assert_rows(table, keyed_rows(1, 2, 3, 4, 5, 6))


@pytest.mark.parametrize("how", ["archived", "expired"])
@pytest.mark.parametrize("has_gap", [False, True])
def test_a_catch_up_revives_no_snapshot(main, how, has_gap):
    archive = {"frazil.archive.max-snapshots": "2", "frazil.archive.min-age-ms": "0"}
    table = filled(main, properties=archive if how == "archived" else NO_HISTORY)
    states = {head(table): table.rows()}
    dev, own = main.branch("dev") if has_gap else None, set()
    for key in range(3, 9):
        table.write(keyed_rows(key), op="overwrite-table")
        states[head(table)] = table.rows()
    if not has_gap:
        dev, before = main.branch("dev"), ids(table)
        dev.its(table).write(keyed_rows(100))
        own = ids(dev.its(table)) - before
        assert len(own) == 1
    table.run("clean")
    kept = ids(table)
    main.merge("dev")
    dev.merge()
    merged = ids(table)
    dev.delete()
    table.set_properties({"frazil.clean.grace-ms": "0"})
    for key in range(20, 24):
        table.write(keyed_rows(key), op="overwrite-table")
        tidy(table)
    for snapshot_id, rows in states.items() if how == "archived" else ():
        assert table.rows(snapshot_id=snapshot_id) == rows
    assert merged == kept | own


def test_a_snapshot_that_main_rolled_back_and_expired_stays_gone(main):
    table = filled(main, properties=NO_HISTORY)
    good = head(table)
    table.write(keyed_rows(666))
    bad, dev = int(head(table)), main.branch("dev")
    roll_back(table, good)
    table.run("clean")
    assert bad not in ids(table)
    main.merge("dev")
    dev.merge()
    assert bad not in ids(table)


def test_own_branches_on_both_sides_share_no_row_ids(main):
    table, dev = filled(main, 3), main.branch("dev")
    name_head(table, "ours", "branch")
    table.write(keyed_rows(3), branch="ours")
    theirs = dev.its(table)
    theirs.write(keyed_rows(4))
    name_head(theirs, "theirs", "branch")
    theirs.write(keyed_rows(5), branch="theirs")
    assert "theirs names a snapshot" in reason(dev)


def test_rows_of_main_keep_their_ids_after_a_catch_up(main):
    table, dev = filled(main, 3, NO_HISTORY), main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    table.write(keyed_rows(4))
    main.merge("dev")
    table.run("compact", full=True)
    table.run("clean")
    main.merge("dev")
    before = {key: row_id for key, (row_id, _) in lineage(Engine(table)).items()}
    dev.merge()
    assert_rows(table, keyed_rows(1, 2, 3, 4))
    after = {key: row_id for key, (row_id, _) in lineage(Engine(table)).items()}
    assert before.items() < after.items() and len(set(after.values())) == 4


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(s, marks=pytest.mark.full) for s in range(2, 24))]
)
def test_random_appends_merge_to_their_union(main, seed):
    rng, reasons = random.Random(seed), Counter()
    schema = KEYLESS if seed % 2 else SCHEMA
    table = new_table(main, 3, NO_HISTORY if seed % 4 < 2 else None, schema=schema).subject
    table.write(keyed_rows(0), op="append")
    refs, model, tags = {"main": main}, {"main": {0}}, set()
    for step in range(1, 70):
        name, act = rng.choice(sorted(refs)), rng.random()
        subject = refs[name].its(table)
        if act < 0.15 and len(refs) < 5:
            new = f"r{step}"
            kind = rng.choice(["branch", "branch", "tag"])
            refs[new], model[new] = refs[name].branch(new, kind), set(model[name])
            tags |= {new} if kind == "tag" else set()
        elif act < 0.22 and name != "main":
            refs.pop(name).delete()
        elif act < 0.45 and name not in tags:
            subject.write(keyed_rows(step), op="append")
            model[name].add(step)
        elif act < 0.5 and name not in tags:
            subject.run("compact", full=True)
        elif act < 0.57 and name not in tags:
            subject.run("clean")
        elif (into := rng.choice(sorted(set(refs) - tags))) != name:
            reply = refs[name].try_merge(into)
            assert reply.status_code in (200, 409), reply.text
            reasons[reply.json()["conflicts"][0]["reason"][:40] if not reply.ok else "ok"] += 1
            model[into] |= model[name] if reply.ok else set()
            assert by_id(refs[into].its(table).rows()) == keyed_rows(*sorted(model[into]))
            assert_history_is_valid(refs[into].its(table))
    assert reasons["ok"], reasons
    for name in rng.sample(sorted(set(refs) - {"main"}), len(refs) - 1):
        refs[name].delete()
    assert main.sql("SELECT name FROM refs") == [("main",)]
    assert not main.sql("SELECT * FROM past_entries")
