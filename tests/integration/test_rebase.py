"""A commit that went stale only over a compaction lands all the same, and no other does."""

import copy
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_conflict, assert_rows, attach_duckdb, lineage
from tests.support.rest import local_path, ok, refused, set_ref, update
from tests.support.server import WAIT_SECONDS
from tests.support.tables import NO_HISTORY

SCRIPT = """
import sys
import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog

table = RestCatalog("frazil", uri=sys.argv[1]).load_table((sys.argv[2], "t"))
rows = lambda key: pa.Table.from_pylist([{"id": key, "v": "x"}], table.schema().as_arrow())
print("loaded", flush=True)
input()
with table.transaction() as transaction:
    transaction.append(rows(3))
    transaction.append(rows(4))
table.append(rows(5))
"""


def two_files(server, version=2, properties=None):
    engine = new_table(server, version, properties)
    engine.commit(engine.data_file(keyed_rows(1)), engine.data_file(keyed_rows(2)))
    return engine


def sequence_numbers(engine):
    """Of the files with one row, by its id."""
    files = [file for file in engine.files() if file["record_count"] == 1]
    tables = (pq.read_table(local_path(file["file_path"])) for file in files)
    return {t["id"][0].as_py(): f["sequence_number"] for t, f in zip(tables, files, strict=True)}


@pytest.mark.parametrize("release", ["newest", "old"])
def test_a_pyiceberg_script_may_pause_over_a_compaction(server, release):
    python = os.environ.get("FRAZIL_OLD_PYICEBERG_PYTHON") if release == "old" else sys.executable
    if not python:
        pytest.skip("FRAZIL_OLD_PYICEBERG_PYTHON is not set")
    engine = two_files(server, properties={"commit.retry.num-retries": "0"})
    command = [python, "-c", SCRIPT, server.url, engine.subject.identifier[0]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        assert script.stdout.readline() == b"loaded\n"
        engine.subject.run("compact")
        script.communicate(b"\n", WAIT_SECONDS)
    assert script.returncode == 0
    assert_rows(engine, keyed_rows(1, 2, 3, 4, 5))
    assert sequence_numbers(engine) == {3: 3, 4: 4, 5: 5}
    assert engine.head["summary"]["total-data-files"] == "4"


def test_a_duckdb_transaction_may_pause_over_a_compaction(server):
    engine = two_files(server, 3)
    connection = attach_duckdb(server)
    connection.execute(f"BEGIN; INSERT INTO c.{engine.subject.identifier[0]}.t VALUES (3, 'x')")
    engine.subject.run("compact")
    connection.execute("COMMIT")
    assert_rows(engine, keyed_rows(1, 2, 3))
    assert sequence_numbers(engine) == {3: 3}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_merged_manifest_brings_no_compacted_file_back(server, version):
    engine = two_files(server, version)
    sent = engine.stage(engine.data_file(keyed_rows(3)), merge=True, summary={"app": "mine"})
    own_files = [sent["manifest-list"], *(m["manifest_path"] for m in engine.manifests())]
    engine.subject.run("compact")
    parent = engine.subject.run("compact", full=True)["result"]["snapshot-id"]
    ok(engine.send())
    for location in own_files:  # As Java does.
        local_path(location).unlink()

    head = engine.head
    assert (head["snapshot-id"], head["parent-snapshot-id"]) == (sent["snapshot-id"], int(parent))
    assert {"app": "mine", "total-records": "3"}.items() <= head["summary"].items()
    assert_rows(engine, keyed_rows(1, 2, 3))
    if version == 3:
        assert lineage(engine)[3] == (head["first-row-id"], 4)
        assert len({row_id for row_id, _ in lineage(engine).values()}) == 3


@pytest.mark.parametrize("version", [2, 3])
def test_a_parent_that_expired_serves_for_the_grace_period(server, version):
    engine = two_files(server, version, {"history.expire.max-snapshot-age-ms": "0"})
    engine.stage(engine.data_file(keyed_rows(3)))
    engine.subject.run("compact")
    assert engine.subject.run("clean")["result"]["expired-snapshots"] == 1
    ok(engine.send())
    assert_rows(engine, keyed_rows(1, 2, 3))

    engine.stage(engine.data_file(keyed_rows(4)))
    engine.subject.run("compact")
    engine.subject.set_properties(NO_HISTORY)
    engine.subject.run("clean")
    assert_conflict(engine)


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_parent_from_before_row_ids_is_a_conflict(server, has_expired):
    """The writer would store ids for the old rows that the compaction has given to others."""
    engine = two_files(server, properties={"history.expire.max-snapshot-age-ms": "0"})
    engine.subject.commit(update("upgrade-format-version", format_version=3))
    engine.refresh().stage(engine.data_file(keyed_rows(3)))
    engine.subject.run("compact")
    if has_expired:
        assert engine.subject.run("clean")["result"]["expired-snapshots"] == 1
    assert_conflict(engine, "no row ids")


def test_a_resend_changes_nothing_even_after_expiry_and_a_restart(start_server):
    server = start_server()
    engine = two_files(server, properties=NO_HISTORY)
    engine.stage(engine.data_file(keyed_rows(3)))
    request = copy.deepcopy(engine.request)
    engine.subject.run("compact")
    ok(engine.send())

    def expire():
        engine.append(keyed_rows(4))
        engine.subject.run("compact")
        engine.subject.run("clean")

    for happening in (lambda: None, expire, server.restart):
        happening()
        before = engine.subject.metadata()
        assert ok(server.http.post(engine.subject.iceberg_path, json=request))["metadata"] == before
    assert_rows(engine, keyed_rows(1, 2, 3, 4))
    request["updates"][0]["snapshot"]["manifest-list"] += ".other"
    refused(server.http.post(engine.subject.iceberg_path, json=request), 400, "already exists")


@pytest.mark.parametrize("version", [2, 3])
def test_a_commit_on_another_branch_only_renumbers(server, version):
    main = new_table(server, version)
    file = main.append(keyed_rows(1, 2, 3))
    main.subject.commit(set_ref("other", main.head))
    deletes = (
        main.deletion_vector(file, [0]) if version == 3 else main.position_deletes((file, [0]))
    )
    main.stage(deletes, main.equality_deletes([{"id": 2}]), main.data_file(keyed_rows(2, v="new")))
    other = Engine(main.subject, "other")
    other.append(keyed_rows(9))
    ok(main.send())
    assert main.head["sequence-number"] == 3
    assert_rows(main, keyed_rows(3) + keyed_rows(2, v="new"))
    assert_rows(other, keyed_rows(1, 2, 3, 9))
    if version == 3:
        assert (lineage(other)[9], lineage(main)[2]) == ((3, 2), (4, 3))


def test_a_v3_replace_gets_fresh_row_ids(server):
    engine = two_files(server, 3)
    engine.head = None
    before = [update("remove-snapshot-ref", ref_name="main")]
    engine.request = {"requirements": [], "updates": before}
    engine.stage(engine.data_file(keyed_rows(7)))
    engine.request["updates"].append(update("set-properties", updates={"replaced": "yes"}))
    Engine(engine.subject).append(keyed_rows(3))
    ok(engine.send())
    assert_rows(engine, keyed_rows(7))
    assert lineage(engine) == {7: (3, 3)}
    assert engine.metadata["properties"]["replaced"] == "yes"


def compact(other):
    other.subject.run("compact")


def replace(other):
    options = {"operation": "replace", "summary": {"engine-name": "frazil"}}
    other.commit(other.data_file(keyed_rows(1, 2)), remove=other.files(), **options)


MEANWHILE = {
    "another writer": [lambda other: other.append(keyed_rows(9))],
    "another writer, then us": [lambda other: other.append(keyed_rows(9)), compact],
    "an outside replace": [replace],
    "rebase=off": [lambda o: o.subject.set_properties({"frazil.commit.rebase": "off"}), compact],
    "an upgrade": [
        lambda other: other.subject.commit(update("upgrade-format-version", format_version=3)),
        compact,
    ],
}


@pytest.mark.parametrize("case", MEANWHILE)
def test_an_append_stays_a_conflict_after(server, case):
    engine = two_files(server)
    engine.stage(engine.data_file(keyed_rows(3)))
    for happening in MEANWHILE[case]:
        happening(Engine(engine.subject))
    assert_conflict(engine)


def revive(engine, file):
    engine.delete(file, [0])
    engine.stage(remove=engine.delete_files())


def replace_later(engine, file):
    engine.stage(remove=[file])
    engine.stage(engine.data_file(keyed_rows(3)), operation="replace")


STALE = {
    "a replace": lambda e, file: e.stage(e.data_file(keyed_rows(3)), operation="replace"),
    "a later replace": replace_later,
    "a missing list": lambda e, file: local_path(e.stage()["manifest-list"]).unlink(),
    "deletes taken back": revive,
    "a property too": lambda e, file: [
        e.stage(e.data_file(keyed_rows(3))),
        e.request["updates"].append(update("set-properties", updates={"a": "b"})),
    ],
}


@pytest.mark.parametrize("case", STALE)
def test_over_a_compaction_there_is_a_conflict_for(server, case):
    engine = two_files(server)
    STALE[case](engine, engine.files()[0])
    engine.subject.run("compact")
    assert_conflict(engine)
