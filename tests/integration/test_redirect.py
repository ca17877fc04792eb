"""Overwrites and deletes that went stale over a compaction follow their rows to the new files."""

from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.handmade_tables import POSITION_DELETES, Engine, keyed_rows, new_table
from tests.support.judges import assert_conflict, assert_rows, attach_duckdb, lineage, stored_files
from tests.support.rest import local_path, ok, refused, update
from tests.support.tables import NO_HISTORY, eventually

NO_RETRY = {"commit.retry.num-retries": "0"}


def three_files(server, version=2, properties=None):
    """Rows 0 to 8, three to a file."""
    engine = new_table(server, version, NO_RETRY | (properties or {}))
    files = [engine.data_file(keyed_rows(*range(first, first + 3))) for first in (0, 3, 6)]
    engine.commit(*files)
    return engine, files


def without(*ids):
    return keyed_rows(*(key for key in range(9) if key not in ids))


def assert_rows_survive_cleaning(engine, rows):
    assert_rows(engine, rows)
    engine.subject.set_properties(NO_HISTORY)
    engine.subject.run("clean")
    assert_rows(engine, rows)


def row_maps(engine):
    return stored_files(engine.metadata["location"] + "/_frazil/row-maps")


@pytest.mark.parametrize("version", [2, 3])
def test_m11_a_delete_is_followed_through_several_compactions(server, version):
    engine, files = three_files(server, version)
    engine.delete(files[0], [1])
    engine.delete(files[1], [0])
    sent = engine.stage_delete(files[1], [2], engine.data_file(keyed_rows(5, v="new")))
    engine.subject.run("compact")
    engine.subject.run("compact", full=True)
    ok(engine.send())
    assert engine.head["snapshot-id"] == sent["snapshot-id"]
    assert engine.head["summary"]["added-position-deletes"] == "1"
    assert_rows_survive_cleaning(engine, without(1, 3, 5) + keyed_rows(5, v="new"))


def test_one_delete_file_may_span_moved_unmoved_and_new_files(server):
    engine = new_table(server, properties={"write.target-file-size-bytes": "5000"})
    small = [engine.data_file(keyed_rows(1, 2)), engine.data_file(keyed_rows(3, 4))]
    rows = [{"id": key, "v": str(key**7)} for key in range(10, 500)]
    large, new = engine.data_file(rows), engine.data_file(keyed_rows(5, 6))
    engine.commit(*small, large)
    engine.stage(new, engine.position_deletes(*((file, [1]) for file in [*small, large, new])))
    assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 2
    ok(engine.send())
    assert_rows_survive_cleaning(engine, keyed_rows(1, 3, 5) + rows[:1] + rows[2:])


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_for_a_file_that_stayed_are_kept_as_they_are(server, version):
    engine = new_table(server, version, partition_by=[(2, "identity")])
    stays = engine.data_file(keyed_rows(*range(10), v="a"), ["a"])
    engine.commit(stays, *(engine.data_file(keyed_rows(key, v="b"), ["b"]) for key in (10, 11)))
    engine.delete(stays, [0])
    engine.stage_delete(stays, [1])
    staged = {file["file_path"] for file in engine.known_files(POSITION_DELETES)}
    engine.subject.run("compact")
    ok(engine.send())
    assert {file["file_path"] for file in engine.delete_files()} == staged
    assert_rows(engine, keyed_rows(*range(2, 10), v="a") + keyed_rows(10, 11, v="b"))


def test_two_vector_writers_on_one_output_leave_one_vector(server):
    first, files = three_files(server, 3)
    second = Engine(first.subject)
    first.stage_delete(files[0], [0])
    second.stage_delete(files[1], [0])
    first.subject.run("compact")
    ok(first.send())
    assert_conflict(second, first.head["snapshot-id"])

    (output,) = second.files()
    for place in second.subject.lookup([{"id": 3}, {"id": 4}], locations=True):
        second.stage_delete(output, [place["position"]])
    second.subject.run("compact", full=True)
    ok(second.send())
    assert [file["record_count"] for file in second.delete_files()] == [2]
    assert_rows_survive_cleaning(second, without(0, 3, 4))
    assert lineage(second)[8] == (8, 1)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_removing_every_input_removes_the_output(server, version):
    engine, files = three_files(server, version)
    engine.stage(engine.data_file(keyed_rows(20)), remove=files)
    engine.subject.run("compact")
    ok(engine.send())
    assert (len(engine.files()), engine.delete_files()) == (1, [])
    assert_rows_survive_cleaning(engine, keyed_rows(20))


@pytest.mark.parametrize("version", [2, 3])
def test_removing_some_inputs_becomes_deletes_and_then_a_compaction(server, version):
    engine, files = three_files(server, version, {"frazil.compact.delete-ratio": "1"})
    if version == 2:
        engine.delete(files[1], [1])
    engine.stage(remove=[files[1]], operation="delete")
    engine.subject.run("compact")
    ok(engine.send())
    assert len(engine.delete_files()) == 1
    assert_rows(engine, without(3, 4, 5))
    eager = {"frazil.compact.quiet-ms": "0", "frazil.compact.load-quiet-ms": "0"}
    engine.subject.set_properties(eager | {"frazil.services.enabled": "true"})
    eventually(lambda: not engine.delete_files())
    assert_rows(engine, without(3, 4, 5))


@pytest.mark.parametrize(
    ("version", "properties"), [(1, {}), (2, {"frazil.write.mode": "copy-on-write"})]
)
def test_that_is_a_conflict_where_the_table_takes_no_deletes(server, version, properties):
    engine, files = three_files(server, version, properties)
    engine.stage(remove=[files[1]])
    engine.subject.run("compact")
    assert_conflict(engine, "takes no delete files")


def test_an_equality_delete_reaches_the_output_and_spares_its_own_rows(server):
    engine, _ = three_files(server)
    deletes = engine.equality_deletes([{"id": 1}, {"id": 4}])
    engine.stage(deletes, engine.data_file(keyed_rows(4, v="new")))
    engine.subject.run("compact")
    ok(engine.send())
    assert_rows_survive_cleaning(engine, without(1, 4) + keyed_rows(4, v="new"))


def test_a_writer_may_drop_delete_files_that_it_makes_idle(server):
    engine, files = three_files(server)
    engine.commit(engine.equality_deletes([{"id": 1}]))
    engine.delete(files[1], [0])
    old = [*engine.files(), *engine.delete_files()]
    engine.stage(engine.data_file(without(1, 3)), remove=old)
    engine.subject.run("compact")
    ok(engine.send())
    assert engine.delete_files() == []
    assert_rows_survive_cleaning(engine, without(1, 3))


def test_a_v3_chain_may_not_copy_rows_of_its_own(server):
    engine, _ = three_files(server, 3)
    own = engine.data_file(keyed_rows(20, 21))
    engine.stage(own)
    engine.stage_delete(own, [0], engine.data_file(keyed_rows(20, v="new")))
    engine.subject.run("compact")
    assert_conflict(engine, "provisional")

    engine.refresh().stage(own)
    engine.stage_delete(own, [0])
    engine.subject.run("compact", full=True)
    ok(engine.send())
    assert_rows(engine, without() + keyed_rows(21))


@pytest.mark.parametrize("fault", ["missing", "cut short", "altered", "newer"])
def test_without_its_row_map_a_delete_is_a_conflict(server, fault):
    engine, files = three_files(server)
    engine.stage_delete(files[1], [0])
    engine.subject.run("compact")
    (location,) = row_maps(engine)
    path: Path = local_path(location)
    whole = path.read_bytes()
    path.unlink()
    damaged = {
        "cut short": whole[:-3],
        "altered": whole[:30] + bytes([whole[30] ^ 1]) + whole[31:],
        "newer": whole[:4] + b"\2" + whole[5:],
    }
    if fault in damaged:
        path.write_bytes(damaged[fault])
    assert_conflict(engine, path.name)


def test_a_row_map_goes_with_the_files_that_it_names(server):
    engine, files = three_files(server, properties={"frazil.clean.grace-ms": "0"})
    engine.stage_delete(files[0], [0])
    engine.subject.run("compact")
    engine.subject.run("clean")
    assert len(row_maps(engine)) == 1
    engine.subject.set_properties(
        {"history.expire.max-snapshot-age-ms": "0", "frazil.clean.grace-ms": "3600000"}
    )
    engine.subject.run("compact", full=True)
    assert engine.subject.run("clean")["result"]["expired-snapshots"] == 2
    ok(engine.send())  # Its parent and the first compaction are gone, but their files are not yet.
    assert_rows_survive_cleaning(engine, without(0))
    assert row_maps(engine) == set()


def test_a_real_conflict_names_the_snapshot_and_the_file(server):
    engine, files = three_files(server)
    other = Engine(engine.subject)
    engine.stage_delete(files[1], [0])
    other.append(keyed_rows(20))
    other.delete(files[0], [0])
    rival = other.commit(remove=[files[1]])
    engine.subject.run("compact")
    assert_conflict(engine, f"snapshot {rival['snapshot-id']} (overwrite)", files[1]["file_path"])


def test_all_tables_of_a_transaction_are_rebased_or_none(server):
    (one, files), (two, _) = three_files(server), three_files(server)
    one.stage_delete(files[0], [0])
    two.stage(two.data_file(keyed_rows(20)))
    changes = [
        {"identifier": {"namespace": [e.subject.identifier[0]], "name": "t"}} | e.request
        for e in (one, two)
    ]
    for engine in (one, two):
        engine.subject.run("compact")
    two.subject.set_properties({"frazil.commit.rebase": "off"})
    body = {"table-changes": changes}
    assert server.http.post("/v1/transactions/commit", json=body).status_code == 409
    assert_rows(one, without())
    two.subject.commit(update("remove-properties", removals=["frazil.commit.rebase"]))
    assert server.http.post("/v1/transactions/commit", json=body).status_code == 204
    assert_rows_survive_cleaning(one, without(0))
    assert_rows(two, without() + keyed_rows(20))


def test_pyiceberg_may_delete_overwrite_and_upsert_over_a_compaction(server):
    engine, _ = three_files(server)
    table = engine.subject.load()
    changed = pa.Table.from_pylist(keyed_rows(4, v="new"), table.schema().as_arrow())
    for write in (
        lambda: table.delete("id = 0"),
        lambda: table.upsert(changed),
        lambda: table.overwrite(changed.slice(0, 0), "id > 6"),
    ):
        engine.subject.run("compact", full=True)
        write()
    assert_rows_survive_cleaning(engine, without(0, 4, 7, 8) + keyed_rows(4, v="new"))


@pytest.mark.parametrize("version", [2, 3])
def test_a_duckdb_update_may_pause_over_a_compaction(server, version):
    engine, _ = three_files(server, version)
    duckdb, name = attach_duckdb(server), f"c.{engine.subject.identifier[0]}.t"
    duckdb.execute(f"DELETE FROM {name} WHERE id = 3")
    duckdb.execute(f"BEGIN; UPDATE {name} SET v = 'new' WHERE id IN (1, 4)")
    duckdb.execute(f"DELETE FROM {name} WHERE id = 8")
    engine.subject.run("compact")
    duckdb.execute("COMMIT")
    assert_rows_survive_cleaning(engine, without(1, 3, 4, 8) + keyed_rows(1, 4, v="new"))
    if version == 3:
        assert [lineage(engine)[key][0] for key in (0, 1, 4, 7)] == [0, 1, 4, 7]


@pytest.mark.parametrize("version", [2, 3])
def test_a_rebased_rewrite_may_copy_old_rows_that_break_a_check(server, version):
    engine, files = three_files(server, version)
    engine.subject.set_properties({"frazil.check.large": "id > 100"})
    twice = Engine(engine.subject)
    twice.stage(twice.data_file(keyed_rows(3, 5, 6)), remove=[files[1]])
    engine.refresh().stage(engine.data_file(keyed_rows(3, 5)), remove=[files[1]])
    engine.subject.run("compact")
    refused(twice.send(), 400, '{"id":6,"v":"x"} breaks frazil.check.large')
    ok(engine.send())
    assert_rows(engine, without(4))
