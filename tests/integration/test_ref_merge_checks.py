"""What a merge must keep true of the target: its rules, counters, history and reach."""

import json

import pytest

from tests.support.accounts import WITH_AUTH, User
from tests.support.feeds import ask, head
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, by_id
from tests.support.recovery import lose_database, run
from tests.support.refs import BARE, Ref, filled, reason, roll_back, tidy
from tests.support.rest import SCHEMA, field, local_path, ok, refused, struct, update
from tests.support.tables import NO_HISTORY, lines


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def set_schema(subject, schema):
    subject.commit(update("add-schema", schema=schema), update("set-current-schema", schema_id=-1))


def test_a_consumer_of_main_survives_a_merge(main):
    table = filled(main, properties=NO_HISTORY)
    ok(main.http.post(f"{table.path}/consumers", json={"name": "job", "from": "current"}))
    dev = main.branch("dev")
    for key in (3, 4):
        dev.its(table).write(keyed_rows(key))
    dev.its(table).run("clean")
    dev.merge()
    assert sorted(change["id"] for change in lines(ask(table, consumer="job"))) == [3, 4]


def test_a_merge_keeps_rules_and_schema_together(main):
    schema = struct(
        field(1, "id", "long", True), field(2, "v", "string"), field(3, "ts", "long"), key=(1,)
    )
    table = filled(main, schema=schema)
    dev = main.branch("dev")
    dev.its(table).set_properties({"frazil.merge.order-by": "ts"})
    set_schema(table, struct(*schema["fields"][:2], key=(1,)))
    assert "frazil.merge.order-by" in reason(dev)


def test_the_targets_constraints_hold_when_it_has_not_moved(main):
    check = {"frazil.check.small": "id < 10"}
    table = filled(main, properties=check)
    dev = main.branch("dev")
    dev.its(table).commit(update("remove-properties", removals=list(check)))
    dev.its(table).write(keyed_rows(99))
    dev.its(table).set_properties(check)
    assert "frazil.check.small" in reason(dev)


def test_an_append_yields_to_the_targets_tombstone(main):
    table = filled(main, properties={"frazil.merge.order-by": "v"})
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(9, v="a"))
    table.write(keyed_rows(9, v="b"))
    table.write(keyed_rows(9, v="z"), op="delete")
    assert table.write(keyed_rows(9, v="a")) == {"skipped": 1}
    assert reason(dev) == 'the target has deleted the key {"id":9}' and table.get(9) is None


def test_counters_never_go_back(main):
    table = filled(main, 3, BARE)
    good, dev = head(table), main.branch("dev")
    table.write(keyed_rows(*range(10, 20)))
    table.write(keyed_rows(20))
    roll_back(table, good)
    tidy(table)
    dev.its(table).write(keyed_rows(3))
    main.merge("dev")
    before = table.metadata()
    dev.merge()
    after = table.metadata()
    assert len(before["snapshots"]) == 1
    for counter in ("last-sequence-number", "next-row-id"):
        assert after[counter] > before[counter], counter


def test_a_tables_own_branch_merges_beside_a_compaction(main):
    table = filled(main)
    table.write(keyed_rows(5))
    dev = main.branch("dev")
    theirs = dev.its(table)
    theirs.commit(
        update("set-snapshot-ref", ref_name="audit", type="branch", snapshot_id=int(head(table)))
    )
    theirs.write(keyed_rows(3), branch="audit")
    table.run("compact", full=True)
    dev.merge()
    assert_rows(table, keyed_rows(1, 2, 5))
    assert by_id(table.rows(branch="audit")) == keyed_rows(1, 2, 3, 5)


def test_a_merge_is_not_brought_twice_after_a_restore(main, tmp_path):
    server = main.server
    table = new_table(main, 2, NO_HISTORY, schema=struct(*SCHEMA["fields"])).subject
    table.write(keyed_rows(1), op="append")
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(2), op="append")
    run(server, "backup", tmp_path / "backup.db")
    dev.merge()
    table.run("compact", full=True)
    table.run("clean")
    lose_database(server)
    run(server, "restore", tmp_path / "backup.db", code=3)
    server.start()
    assert "may have these rows already" in reason(Ref(server, "dev"))
    assert_rows(Ref(server).its(table), keyed_rows(1, 2))


@pytest.mark.parametrize("is_new", [False, True])
def test_a_forged_file_borrows_no_folder(start_server, is_new):
    """A table's writers can overwrite its metadata file, and a tag is read from the store."""
    server = start_server(*WITH_AUTH)
    main = Ref(server)
    other, mine = filled(main), None if is_new else filled(main)
    dev = main.branch("dev")
    mine = filled(dev) if is_new else dev.its(mine)
    mine.set_properties({"a": "b"})
    file = local_path(ok(dev.http.get(mine.iceberg_path))["metadata-location"])
    stored = json.loads(file.read_bytes())
    stored["properties"]["frazil.read-locations"] = other.metadata()["location"]
    file.write_text(json.dumps(stored))
    dev.tag("forged")
    user = User(server).may("write").may("merge")
    refused(Ref(server, "forged", user.http).try_merge(), 403, "frazil.read-locations")
    assert not server.sql("SELECT location FROM read_locations")
