"""A compaction changes a table's files and none of its rows."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.handmade_tables import DELETED, Engine, keyed_rows, new_table, parquet_bytes
from tests.support.judges import assert_rows, attach_duckdb, duckdb_scan, lineage, stored_files
from tests.support.parquet_anatomy import Anatomy
from tests.support.random_tables import arrow_schema
from tests.support.rest import field, local_path, refused, set_ref, struct, update
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually

ID = field(1, "id", "long", True)
BY_V = [(2, "identity")]
SCHEDULED = {
    "frazil.services.enabled": "true",
    "frazil.compact.quiet-ms": "0",
    "frazil.compact.load-quiet-ms": "0",
}


UNCONVERTED = {"frazil.deletes.convert": "false"}


def paths(files):
    return {file["file_path"] for file in files}


def evolve(engine, *fields):
    engine.subject.commit(
        update("add-schema", schema=struct(*fields)), update("set-current-schema", schema_id=-1)
    )
    engine.refresh()


def repartition(engine, *fields):
    spec = [{"source-id": s, "field-id": i, "name": f"by{i}", "transform": t} for s, i, t in fields]
    engine.subject.commit(
        update("add-spec", spec={"fields": spec}), update("set-default-spec", spec_id=-1)
    )
    engine.refresh()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_small_files_merge_within_their_partitions(server, version):
    engine = new_table(server, version, partition_by=BY_V)
    rows = keyed_rows(1, 2, v="a") + keyed_rows(3, 4, v=None) + keyed_rows(5, v="alone")
    files = [engine.data_file([row], [row["v"]]) for row in rows]
    engine.commit(*files)

    before = stored_files(engine.metadata["location"])
    planned = engine.subject.run("compact", dry_run=True)["result"]
    assert stored_files(engine.metadata["location"]) == before
    result = engine.subject.run("compact")["result"]
    assert planned["rewritten-data-files"] == result["rewritten-data-files"] == 4
    assert_rows(engine, rows)
    assert len(engine.files()) == 3
    assert paths(engine.files()) & paths(files) == paths(files[4:])

    head = engine.head
    assert (head["summary"]["operation"], str(head["snapshot-id"])) == (
        "replace",
        result["snapshot-id"],
    )
    entries = [entry for manifest in engine.manifests() for entry in engine.entries(manifest)]
    removed = [entry for entry in entries if entry["status"] == DELETED]
    assert paths(entry["data_file"] for entry in removed) == paths(files[:4])
    assert {entry["snapshot_id"] for entry in removed} == {head["snapshot-id"]}
    assert {file["sequence_number"] for file in engine.files()} == {min(version - 1, 1)}

    assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 0
    assert engine.refresh().head == head


@pytest.mark.parametrize(("version", "verify"), [(2, "false"), (3, "true")])
def test_every_kind_of_delete_is_applied(server, version, verify):
    engine = new_table(server, 2, {"frazil.compact.verify": verify})
    first, second = engine.append(keyed_rows(*range(10))), engine.append(keyed_rows(*range(10, 20)))
    engine.commit(engine.position_deletes((first, [0]), (second, [0, 99]), bounds=False))
    engine.commit(engine.equality_deletes([{"id": 3}, {"id": 13}]))
    # Within one commit, a position delete reaches the new rows and an equality delete does not.
    third = engine.data_file(keyed_rows(3, 20, 21, v=None))
    engine.commit(
        third, engine.position_deletes((third, [1])), engine.equality_deletes([{"id": 21}])
    )
    engine.append(keyed_rows(22, v="y") + keyed_rows(23, v=None))
    engine.commit(engine.equality_deletes([{"id": 23, "v": None}, {"id": 22, "v": None}]))
    engine.subject.commit(update("upgrade-format-version", format_version=version))
    if version == 3:
        engine.commit(engine.deletion_vector(first, [0, 9]))
    else:
        engine.delete(first, [9])

    rows = keyed_rows(*(set(range(20)) - {0, 3, 9, 10, 13}))
    rows += keyed_rows(3, 21, v=None) + keyed_rows(22, v="y")
    assert_rows(engine, rows)
    engine.subject.run("compact", full=True)
    assert_rows(engine, rows)
    assert (len(engine.files()), engine.delete_files()) == (1, [])
    summary = engine.head["summary"]
    assert (summary["total-records"], summary["total-delete-files"]) == (str(len(rows)), "0")


def test_a_table_with_every_row_deleted_ends_with_no_file(server):
    engine = new_table(server)
    engine.delete(engine.append(keyed_rows(1, 2)), [0, 1])
    engine.subject.run("compact")
    assert engine.files() == engine.delete_files() == []
    assert_rows(engine, [])


@pytest.mark.parametrize("version", [2, 3])
def test_duckdb_writes_before_and_after(server, version):
    engine = new_table(server, version)
    connection, name = attach_duckdb(server), f"c.{engine.subject.identifier[0]}.t"
    connection.execute(f"INSERT INTO {name} SELECT i, 'x' FROM range(10) AS numbers(i)")
    connection.execute(f"INSERT INTO {name} VALUES (10, NULL)")
    for key in (1, 2):
        connection.execute(f"DELETE FROM {name} WHERE id = {key}")
        connection.execute(f"UPDATE {name} SET v = 'y' WHERE id = {key + 5}")
        before = version == 3 and lineage(engine)
        engine.subject.run("compact", full=True)
        assert not before or lineage(engine) == before
    assert_rows(
        engine, keyed_rows(0, 3, 4, 5, 8, 9) + keyed_rows(6, 7, v="y") + keyed_rows(10, v=None)
    )


def test_m12_a_global_equality_delete_goes_with_the_last_file_that_it_reaches(server):
    engine = new_table(server)
    repartition(engine, (2, 1000, "identity"))
    for key, partition in [(1, "p"), (3, "p"), (5, "q")]:
        engine.append(keyed_rows(key, key + 1, v=partition), [partition])
    engine.subject.set_properties({"frazil.compact.delete-ratio": "1"} | UNCONVERTED)
    engine.commit(engine.equality_deletes([{"id": 1}, {"id": 5}], spec_id=0))
    rows = keyed_rows(2, 3, 4, v="p") + keyed_rows(6, v="q")
    for deletes_left in (1, 0):
        assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 2
        assert len(engine.delete_files()) == deletes_left
        assert_rows(engine, rows)
        engine.append(keyed_rows(7, v="q"), ["q"])
        rows += keyed_rows(7, v="q")


def test_an_equality_delete_stays_within_its_partition(server):
    engine = new_table(server, partition_by=BY_V)
    engine.commit(*(engine.data_file(keyed_rows(1, v=v), [v]) for v in "pq"))
    engine.commit(engine.equality_deletes([{"id": 1}], ["p"]))
    engine.subject.run("compact", full=True)
    assert_rows(engine, keyed_rows(1, v="q"))


def test_equality_deletes_outlive_changes_to_their_columns(server):
    inner = [field(4, "kept", "int"), field(5, "gone", "int")]
    columns = [ID, field(2, "n", "int"), field(3, "s", struct(*inner))]
    engine = new_table(server, schema=struct(*columns))
    engine.append([{"id": i, "n": i, "s": {"kept": i, "gone": i % 3}} for i in range(9)])
    engine.commit(engine.equality_deletes([{"n": 1}]))
    engine.commit(engine.equality_deletes([{"s": {"kept": 2, "gone": 2}}], equality_ids=[4, 5]))
    engine.commit(engine.equality_deletes([{"s": {"kept": 9, "gone": 0}}], equality_ids=[5]))
    evolve(engine, ID, field(2, "wide", "long"), field(3, "s", struct(inner[0])))
    engine.subject.run("compact", full=True)
    assert_rows(engine, [{"id": i, "wide": i, "s": {"kept": i}} for i in (4, 5, 7, 8)])


def test_m13_row_ids_survive_deletes_and_compactions(server):
    engine = new_table(server, 3)
    file = engine.append(keyed_rows(*range(5)))
    engine.append(keyed_rows(5))
    engine.delete(file, [1])
    engine.delete(file, [3])
    expected = {0: (0, 1), 2: (2, 1), 4: (4, 1), 5: (5, 2)}
    for key in (6, 7):
        engine.subject.run("compact")
        assert lineage(engine) == expected
        next_row_id = engine.refresh().metadata["next-row-id"]
        engine.append(keyed_rows(key))
        expected[key] = (next_row_id, engine.head["sequence-number"])
    assert len({row_id for row_id, _ in lineage(engine).values()}) == 6


@pytest.mark.parametrize("old_version", [1, 2])
def test_the_first_compaction_after_an_upgrade_gives_every_row_an_id(server, old_version):
    engine = new_table(server, old_version, partition_by=BY_V)
    for key, partition in enumerate("ppq"):
        engine.append(keyed_rows(key, v=partition), [partition])
    engine.subject.commit(update("upgrade-format-version", format_version=3))
    engine.subject.run("compact")
    assigned = lineage(engine)
    row_ids = {row_id for row_id, _ in assigned.values()}
    assert len(row_ids) == 3 and max(row_ids) < engine.refresh().metadata["next-row-id"]
    engine.subject.run("compact", full=True)
    assert lineage(engine) == assigned


def test_columns_are_followed_by_id(server):
    old = [field(2, "n", "int"), field(3, "f", "float"), field(4, "gone", "string")]
    engine = new_table(
        server, 3, schema=struct(ID, *old, field(5, "s", struct(field(6, "a", "int"))))
    )
    engine.append([{"id": 1, "n": -5, "f": 1.5, "gone": "old", "s": {"a": 1}}, {"id": 2}])
    inner = struct(field(9, "b", "string", initial_default="inner"), field(6, "z", "long"))
    evolve(
        engine,
        *(ID, field(3, "n", "double"), field(2, "f", "long"), field(5, "s", inner)),
        field(7, "gone", "string"),
        field(8, "added", "int", True, initial_default=7, write_default=8),
    )
    new = {"id": 3, "n": 0.1, "f": 2**40, "s": {"b": None, "z": 3}, "gone": "new", "added": 9}
    engine.append([new])
    engine.subject.run("compact")
    (file,) = engine.files()
    assert pq.read_table(local_path(file["file_path"]), columns=list(new)).to_pylist() == [
        {"id": 1, "n": 1.5, "f": -5, "s": {"b": "inner", "z": 1}, "gone": None, "added": 7},
        {"id": 2, "n": None, "f": None, "s": None, "gone": None, "added": 7},
        new,
    ]


def test_a_column_that_only_the_partition_holds_is_written_out(server):
    schema = struct(ID, field(2, "flag", "boolean"), field(3, "n", "int"))
    engine = new_table(server, schema=schema, partition_by=[(2, "identity"), (3, "identity")])
    engine.append([{"id": 1}], [False, -7])
    evolve(engine, ID, field(2, "flag", "boolean"), field(3, "n", "long"))
    engine.append([{"id": 2}], [False, -7])
    engine.subject.run("compact")
    (file,) = engine.files()
    rows = [{"id": key, "flag": False, "n": -7} for key in (1, 2)]
    assert pq.read_table(local_path(file["file_path"])).to_pylist() == rows
    assert_rows(engine, rows)


@pytest.mark.parametrize("version", [1, 2])
def test_files_stay_in_their_spec_even_when_its_source_is_dropped(server, version):
    engine = new_table(
        server, version, schema=struct(ID, field(2, "v", "string")), partition_by=BY_V
    )
    engine.commit(*(engine.data_file(keyed_rows(key), ["x"]) for key in (1, 2)))
    voided = [(2, 1000, "void")] * (version == 1)
    repartition(engine, *voided, (1, 1001, "truncate[10]"))
    engine.commit(*(engine.data_file(keyed_rows(k), [None] * len(voided) + [0]) for k in (3, 4)))
    if version == 2:
        evolve(engine, ID)
    engine.subject.run("compact")
    found = {
        f["spec_id"]: (f["record_count"], [*f["partition"].values()][-1]) for f in engine.files()
    }
    assert found == {0: (2, "x"), 1: (2, 0)}
    assert sorted(row["id"] for row in engine.subject.rows()) == [1, 2, 3, 4]
    assert duckdb_scan(engine, "id")["id"].to_pylist() == [1, 2, 3, 4]


def test_files_with_no_field_ids_need_a_name_mapping(server):
    rows = [{"id": i, "s": {"a": i}, "l": [i, None]} for i in range(4)]
    data = pa.Table.from_pylist(rows)
    identifier = (server.new_namespace(), "t")
    table = server.catalog().create_table(identifier, data.schema, properties=MANUAL)
    folder = local_path(table.location())
    for first in (0, 2):
        pq.write_table(data.slice(first, 2), folder / f"{first}.parquet")
    table.add_files([f"file://{path}" for path in folder.glob("*.parquet")])
    table.update_schema().rename_column("s", "renamed").commit()
    engine = Engine(Subject(server, identifier[0]))

    key = "schema.name-mapping.default"
    engine.subject.commit(update("remove-properties", removals=[key]))
    error = engine.subject.run("compact", "failed")["error"]
    assert "no name mapping" in error and str(folder) in error
    assert len(engine.files()) == 2

    engine.subject.set_properties({key: table.properties[key]} | NO_HISTORY)
    engine.subject.run("compact")
    engine.subject.commit(update("remove-properties", removals=[key]))
    engine.subject.run("clean")
    assert not list(folder.glob("*.parquet"))
    assert_rows(engine, [{"id": r["id"], "renamed": r["s"], "l": r["l"]} for r in rows])


@pytest.mark.parametrize("version", [2, 3])
def test_large_untouched_row_groups_are_copied(server, version):
    size = 20_000
    properties = {"frazil.compact.encode-saving": "1"}
    engine = new_table(server, version, properties, struct(ID, field(2, "x", "double")))
    values = [None if i % 7 == 0 else i / 4 for i in range(3 * size)]
    data = pa.table([range(3 * size), values], schema=arrow_schema(engine.schema))
    large = engine.append(data, row_group_size=size, compression="zstd")
    engine.append([{"id": -1, "x": None}])
    engine.delete(large, [size + 5])
    columns = "*, _row_id, _last_updated_sequence_number" if version == 3 else "*"
    before = duckdb_scan(engine, columns)

    engine.subject.run("compact")
    (file,) = engine.files()
    assert duckdb_scan(engine, columns) == before
    written = engine.read(file["file_path"])
    groups = Anatomy(local_path(large["file_path"])).groups
    copied = [[chunk.bytes in written for chunk in group] for group in groups]
    assert copied == [[True, True], [False, False], [True, True]]
    assert {"key": 2, "value": before["x"].null_count} in file["null_value_counts"]
    assert duckdb_scan(engine, "id", f"id >= {3 * size - 1}").num_rows == 1


@pytest.mark.parametrize(
    ("rows", "dictionary", "is_copied"),
    [(20_000, True, False), (20_000, False, True), (100_000, True, True)],
)
def test_a_small_row_group_is_encoded_again_if_it_shrinks(server, rows, dictionary, is_copied):
    engine = new_table(server, schema=struct(ID))
    data = pa.table([range(rows)], schema=arrow_schema(engine.schema))
    old = [engine.append(data, use_dictionary=dictionary, compression="zstd") for _ in range(2)]
    engine.subject.run("compact")
    (file,) = engine.files()
    ((chunk,),) = Anatomy(local_path(old[0]["file_path"])).groups
    assert engine.read(file["file_path"]).count(chunk.bytes) == 2 * is_copied
    assert is_copied or file["file_size_in_bytes"] < 0.9 * 2 * len(chunk.bytes)
    assert duckdb_scan(engine)["id"].to_pylist() == sorted([*range(rows)] * 2)


def test_row_groups_end_at_their_limit_of_rows(server):
    engine = new_table(server, properties={"write.parquet.row-group-limit": "40"})
    engine.append([{"id": i, "v": "x"} for i in range(100)])
    engine.subject.run("compact", full=True)
    groups = Anatomy(local_path(engine.files()[0]["file_path"])).groups
    assert [group[0].row_count for group in groups] == [40, 40, 20]


def test_deleted_rows_after_a_full_file_start_no_other(server):
    engine = new_table(server, properties={"write.target-file-size-bytes": "1"})
    rows = [{"id": i, "v": None if i % 2 else "x"} for i in range(6)]
    engine.delete(engine.append(rows), [0, 3, 4, 5])
    engine.subject.run("compact", full=True)
    assert all(file["record_count"] for file in engine.files())
    assert_rows(engine, rows[1:3])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("is_flat", [True, False])
def test_columns_stay_in_step_through_long_runs_of_deletes(server, version, is_flat):
    """Some pass from page to page and others by batches, over the ends of groups and files."""
    rng, count, group = random.Random(0), 170_000, 140_000
    word = field(2, "word", "string")
    properties = {"write.target-file-size-bytes": "200000"}
    engine = new_table(server, version, properties, struct(ID, word, field(3, "n", "int")))
    words = [None if i % 5 == 0 else f"w{i // 700}" for i in range(count)]
    numbers = [None if i % 3 == 0 else -i for i in range(count)]
    data = pa.table([range(count), words, numbers], schema=arrow_schema(engine.schema))
    runs = [range(3000), range(30_000, 70_000), range(130_000, 132_000), range(139_000, 141_000)]
    deleted = set(rng.sample(range(count), 9000)).union(*runs, [count - 1])
    engine.delete(engine.append(data, row_group_size=group), sorted(deleted))
    if not is_flat:
        evolve(engine, field(3, "n", "long"), ID, field(4, "added", "int"), word)
    engine.subject.run("compact", full=True)

    files = [pq.read_table(local_path(file["file_path"])) for file in engine.files()]
    assert len(files) > 1
    written = pa.concat_tables(sorted(files, key=lambda file: file["id"][0].as_py()))
    kept = sorted(set(range(count)) - deleted)
    for name in data.column_names:
        assert written[name].to_pylist() == data[name].take(kept).to_pylist(), name
    assert version == 2 or written["_row_id"].to_pylist() == kept


def test_outputs_end_near_the_target_size_and_are_then_left_alone(server):
    target = 20_000
    engine = new_table(server, properties={"write.target-file-size-bytes": str(target)})
    rng = random.Random(0)
    rows = [{"id": i, "v": rng.randbytes(40).hex()} for i in range(2000)]
    engine.commit(*(engine.data_file(rows[first::40]) for first in range(40)))
    engine.subject.run("compact")
    sizes = sorted(file["file_size_in_bytes"] for file in engine.files())
    assert all(target * 0.75 <= size <= target * 1.5 for size in sizes[1:]), sizes
    assert sizes[-1] <= target * 1.5
    assert_rows(engine, rows)
    assert engine.subject.run("compact")["result"]["rewritten-data-files"] == 0


def test_a_branch_is_compacted_alone_and_keeps_its_retention(server):
    main = new_table(server)
    main.append(keyed_rows(1))
    main.subject.commit(set_ref("audit", main.head), set_ref("tag", main.head, "tag"))
    branch = Engine(main.subject, "audit")
    branch.append(keyed_rows(2))
    main.subject.commit(set_ref("audit", branch.head, min_snapshots_to_keep=3))
    main.append(keyed_rows(3))
    main.subject.run("compact", branch="audit")
    assert (len(main.files()), len(branch.files())) == (2, 1)
    assert branch.metadata["refs"]["audit"]["min-snapshots-to-keep"] == 3
    assert_rows(main, keyed_rows(1, 3))
    assert_rows(branch, keyed_rows(1, 2))
    for name in ("tag", "missing"):
        reply = server.http.post(f"{main.subject.path}/services/compact?branch={name}")
        refused(reply, 404, f'no branch "{name}"')


def test_files_in_other_formats_are_left_alone_and_shown(server):
    engine = new_table(server, properties={"frazil.compact.min-files": "2"}, schema=struct(ID))
    hidden = engine.append([{"id": 0}])
    engine.commit(engine.file(b"?", 1, file_format="ORC", content=2, equality_ids=[1]))
    others = [engine.file(b"?", 1, file_format="ORC")]
    others.append(engine.file(parquet_bytes(pa.table({"id": [1]})), 1, key_metadata=b"k"))
    engine.commit(*others, engine.data_file([{"id": 1}]), engine.data_file([{"id": 2}]))
    engine.subject.set_properties(SCHEDULED)
    eventually(lambda: len(engine.files()) == 4)
    assert paths([hidden, *others]) < paths(engine.files()) and engine.delete_files()
    skipped = engine.subject.status()["services"]["compact"]["skipped-files"]
    reasons = {item["file"]: item["reason"] for item in skipped}
    for file, words in zip([hidden, *others], ["delete", "ORC", "encrypted"], strict=True):
        assert words in reasons.pop(file["file_path"])
    assert not reasons


@pytest.mark.parametrize("kind", ["variant", "geometry", "geography"])
def test_a_table_with_a_type_that_cannot_be_carried_is_left_alone_and_says_so(server, kind):
    engine = new_table(server, 3, schema=struct(ID))
    engine.commit(*(engine.data_file([{"id": key}]) for key in range(5)))
    evolve(engine, ID, field(2, "doc", kind))
    engine.subject.set_properties(SCHEDULED)
    assert f"doc has type {kind}" in engine.subject.status()["services"]["compact"]["reason"]
    assert kind in engine.subject.run("compact", full=True)["result"]["note"]
    assert len(engine.files()) == 5


def test_thresholds_start_a_compaction_and_a_table_at_rest_gets_none(server):
    engine = new_table(server, properties=SCHEDULED)

    def assert_at_rest(data_files, delete_files):
        def rests():
            status = engine.subject.status()
            service = status["services"]["compact"]
            return not {"current-job", "next-run-ms"} & set(service) and engine.subject.status()

        status = eventually(rests)
        assert (status["data-files"], status["delete-files"]) == (data_files, delete_files)

    engine.commit(*(engine.data_file(keyed_rows(key, key + 5)) for key in range(4)))
    assert_at_rest(4, 0)
    engine.append(keyed_rows(4, 9))
    assert_at_rest(1, 0)
    (file,) = engine.files()
    engine.delete(file, [0])
    assert_at_rest(1, 1)
    engine.delete(file, [1, 2])
    assert_at_rest(1, 0)
    assert engine.subject.status()["rows"] == 7


def test_a_file_that_is_in_the_table_twice_is_left_alone_and_holds_up_no_other(server):
    engine = new_table(server)
    twice = engine.append(keyed_rows(1))
    engine.commit(twice)
    engine.append(keyed_rows(2))
    engine.append(keyed_rows(3))
    result = engine.subject.run("compact")["result"]
    assert result["rewritten-data-files"] == 2
    assert {skipped["file"] for skipped in result["skipped-files"]} == {twice["file_path"]}
    assert duckdb_scan(engine).to_pylist() == keyed_rows(1, 1, 2, 3)


def test_equality_deletes_follow_a_change_of_the_name_mapping(server):
    def mapping(**ids):
        fields = [{"field-id": field_id, "names": [name]} for name, field_id in ids.items()]
        return {"schema.name-mapping.default": json.dumps(fields)}

    engine = new_table(server, properties=mapping(id=1))
    engine.append(pa.table({"id": [1, 2], "v": ["gone", "x"]}))
    engine.commit(engine.equality_deletes([{"v": "gone"}]))
    assert engine.subject.status()["rows"] == 2  # No row has a v yet, and that is now cached.
    engine.subject.set_properties(mapping(id=1, v=2) | SCHEDULED)
    eventually(lambda: not engine.delete_files())
    assert_rows(engine, keyed_rows(2))
