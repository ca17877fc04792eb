"""Fragmented manifests are written again by partition, and their entries stay the same."""

import pytest

from tests.integration.test_compaction import BY_V, SCHEDULED
from tests.support.handmade_tables import EXISTING, keyed_rows, new_table
from tests.support.judges import assert_rows, lineage
from tests.support.tables import eventually

FILES_STAY = {"write.target-file-size-bytes": "1", "frazil.compact.delete-ratio": "1"}


def entries(engine):
    return [
        entry for manifest in engine.refresh().manifests() for entry in engine.entries(manifest)
    ]


def facts(engine):
    numbers = ("snapshot_id", "sequence_number", "file_sequence_number")
    return {
        e["data_file"]["file_path"]: (e["data_file"].get("first_row_id"), *(e[n] for n in numbers))
        for e in entries(engine)
    }


@pytest.mark.parametrize("version", [1, 2, 3])
def test_m10_carried_entries_keep_their_numbers(server, version):
    engine = new_table(server, version, FILES_STAY | {"frazil.deletes.convert": "false"})
    rows = keyed_rows(1, 3, 4)
    engine.append(keyed_rows(1, 2, 3) if version > 1 else rows[:2])
    if version > 1:
        engine.commit(engine.equality_deletes([{"id": 2}, {"id": 4}]))
    engine.append(keyed_rows(4))
    before, ids = facts(engine), version == 3 and lineage(engine)
    assert engine.subject.run("compact")["result"]["rewritten-manifests"] == 2
    assert facts(engine) == before and (not ids or lineage(engine) == ids)
    (data,) = (manifest for manifest in engine.manifests() if not manifest.get("content"))
    assert {entry["status"] for entry in engine.entries(data)} == {EXISTING}
    assert engine.head["summary"]["operation"] == "replace"
    assert_rows(engine, rows)


@pytest.mark.parametrize("target", [6000, 40_000], ids=["large", "small"])
def test_a_partition_ends_up_in_one_manifest(server, target):
    properties = FILES_STAY | {"commit.manifest.target-size-bytes": str(target)}
    engine = new_table(server, 2, properties, partition_by=BY_V)
    contents = engine.read(engine.data_file(keyed_rows(1), ["x"])["file_path"])
    for _ in range(8):
        files = [engine.file(contents, 1, [f"p{part:02}"]) for part in range(60)]
        snapshot = engine.refresh().stage(*files)
        engine.send().raise_for_status()
    before = facts(engine)
    for _ in range(3):
        engine.subject.run("compact")
    homes = {}
    for manifest in engine.refresh().manifests():
        for entry in engine.entries(manifest):
            homes.setdefault(entry["data_file"]["partition"]["p1000"], set()).add(
                manifest["manifest_path"]
            )
    assert len(homes) == 60 and all(len(paths) == 1 for paths in homes.values())
    assert engine.head != snapshot and facts(engine) == before
    assert "snapshot-id" not in engine.subject.run("compact")["result"]
    assert len(engine.subject.load().scan("v == 'p07'").plan_files()) == 8


def test_it_starts_at_a_threshold_and_a_stale_append_lands_over_it(server):
    engine = new_table(server, 2, FILES_STAY | SCHEDULED | {"frazil.manifests.min-count": "4"})
    for key in range(3):
        engine.append(keyed_rows(key))
    assert "next-run-ms" not in engine.subject.status()["services"]["compact"]
    engine.subject.set_properties({"frazil.services.enabled": "false"})
    engine.append(keyed_rows(3))
    engine.stage(engine.data_file(keyed_rows(4)))
    engine.subject.set_properties(SCHEDULED)
    eventually(lambda: engine.subject.status()["manifests"] == 1)
    engine.send().raise_for_status()
    assert_rows(engine, keyed_rows(*range(5)))
