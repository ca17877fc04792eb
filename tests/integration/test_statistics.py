"""Partition statistics files, judged by pyarrow and against PyIceberg's own count of partitions."""

import pyarrow.parquet as pq
import pytest

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import stored_files
from tests.support.rest import local_path, update
from tests.support.tables import eventually

COUNTS = {
    "data_record_count": "record_count",
    "data_file_count": "file_count",
    "total_data_file_size_in_bytes": "total_data_file_size_in_bytes",
    "position_delete_record_count": "position_delete_record_count",
    "position_delete_file_count": "position_delete_file_count",
    "equality_delete_record_count": "equality_delete_record_count",
    "equality_delete_file_count": "equality_delete_file_count",
}


def partitioned(server, version=2):
    engine = new_table(server, version, partition_by=[(2, "identity")])
    engine.subject.write([{"id": key, "v": [None, "b", "a"][key % 3]} for key in range(30)])
    return engine


def head_file(engine):
    metadata = engine.refresh().metadata
    files = metadata.get("partition-statistics", [])
    return next((f for f in files if f["snapshot-id"] == metadata["current-snapshot-id"]), None)


def statistics(engine):
    file = head_file(engine)
    path = local_path(file["statistics-path"])
    assert path.stat().st_size == file["file-size-in-bytes"]
    return pq.read_table(path)


def assert_as_pyiceberg_counts(engine):
    theirs = engine.subject.load().inspect.partitions().to_pylist()
    expected = [(row["partition"], [row[name] for name in COUNTS.values()]) for row in theirs]
    found = [(row["partition"], [row[n] for n in COUNTS]) for row in statistics(engine).to_pylist()]
    assert found == sorted(expected, key=lambda pair: pair[0]["part0"] or "")


def test_they_follow_the_table_by_difference(server):
    engine = partitioned(server)
    subject = engine.subject
    assert subject.run("statistics")["result"]["by-difference"] is False
    first = engine.refresh().head
    assert_as_pyiceberg_counts(engine)

    subject.write(keyed_rows(1, 40, v="c"))
    upsert = engine.refresh().head
    removal = engine.commit(remove=[f for f in engine.files() if f["partition"]["p1000"] == "a"])
    engine.commit(engine.data_file(keyed_rows(50, v="d"), ["d"]))
    assert subject.run("statistics")["result"]["by-difference"] is True
    assert_as_pyiceberg_counts(engine)
    rows = statistics(engine).to_pylist()
    assert [row["total_record_count"] for row in rows] == [10, None, 2, 1]
    updaters = [first, upsert, upsert, engine.head]
    assert [(row["last_updated_snapshot_id"], row["last_updated_at"]) for row in rows] == [
        (s["snapshot-id"], s["timestamp-ms"]) for s in updaters
    ]
    assert removal not in updaters
    assert "has its statistics" in subject.run("statistics")["result"]["note"]

    subject.set_properties({"frazil.clean.grace-ms": "0"})
    subject.run("clean")
    folder = engine.metadata["location"] + "/_frazil/statistics"
    assert stored_files(folder) == {head_file(engine)["statistics-path"]}


@pytest.mark.parametrize("fault", ["missing", "another table's"])
def test_a_previous_file_that_is_wrong_is_not_handed_on(server, fault):
    engine, other = partitioned(server), partitioned(server)
    other.subject.write(keyed_rows(99))
    for table in (engine, other):
        table.subject.run("statistics")
    path = local_path(head_file(engine)["statistics-path"])
    path.unlink()
    if fault != "missing":
        path.write_bytes(local_path(head_file(other)["statistics-path"]).read_bytes())
    engine.subject.write(keyed_rows(40))
    assert engine.subject.run("statistics")["result"]["by-difference"] is False
    assert_as_pyiceberg_counts(engine)


def test_specs_are_unified_and_vectors_counted(server):
    engine = partitioned(server, 3)
    engine.subject.run("statistics")
    bucket = {"source-id": 1, "field-id": 1001, "name": "tens", "transform": "truncate[10]"}
    engine.subject.commit(
        update("add-spec", spec={"fields": [bucket]}), update("set-default-spec", spec_id=-1)
    )
    engine.subject.write(keyed_rows(11))
    assert engine.subject.run("statistics")["result"]["by-difference"] is True
    table = statistics(engine)
    assert [int(f.metadata[b"PARQUET:field_id"]) for f in table.schema] == list(range(1, 14))
    shown = table.select(["partition", "spec_id", "dv_count", "total_record_count"]).to_pylist()
    assert [(*row.pop("partition").values(), *row.values()) for row in shown] == [
        (None, None, 0, 0, 10),
        (None, 10, 1, 0, 1),
        ("a", None, 0, 1, 9),
        ("b", None, 0, 0, 10),
    ]


def test_they_come_by_themselves_and_spare_an_engines_own(server):
    engine = partitioned(server)
    snapshot_id = engine.refresh().head["snapshot-id"]
    own = {"snapshot-id": snapshot_id, "file-size-in-bytes": 1}
    partitions = own | {"statistics-path": engine.write("metadata/*.parquet", b"x")}
    puffin = own | {"statistics-path": engine.write("metadata/*.stats", b"x")}
    puffin |= {"file-footer-size-in-bytes": 1, "blob-metadata": []}
    eager = {"frazil.statistics.interval-ms": "0", "frazil.clean.grace-ms": "0"}
    engine.subject.commit(
        update("set-partition-statistics", partition_statistics=partitions),
        update("set-statistics", statistics=puffin),
        update("set-properties", updates=eager | {"frazil.services.enabled": "true"}),
    )
    engine.subject.write(keyed_rows(40))
    eventually(lambda: head_file(engine))
    engine.subject.run("clean")
    assert partitions in engine.refresh().metadata["partition-statistics"]
    assert engine.metadata["statistics"] == [puffin]
    assert all(local_path(file["statistics-path"]).exists() for file in (partitions, puffin))


def test_an_unpartitioned_table_gets_none(server):
    engine = new_table(server)
    engine.append(keyed_rows(1))
    assert "not partitioned" in engine.subject.run("statistics")["result"]["note"]
    assert head_file(engine) is None
