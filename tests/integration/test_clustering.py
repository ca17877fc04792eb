"""Clustering changes where rows lie, so that filters open fewer files, and changes no row."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.integration.test_compaction import ID, SCHEDULED, evolve, paths
from tests.support.handmade_tables import Engine, new_table
from tests.support.judges import assert_rows, duckdb_scan, lineage
from tests.support.random_tables import arrow_schema
from tests.support.rest import field, local_path, ok, refused, struct, update
from tests.support.tables import eventually

COLUMNS = [ID, field(2, "a", "long"), field(3, "b", "string"), field(4, "pad", "string")]
TARGET = 12_000
BY = "frazil.cluster.by"
BY_A = {"source-id": 2, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}


def random_rows(first, count):
    """`a` is skewed and spans a vast range, and `b` has a long common prefix."""
    rng = random.Random(first)
    return [
        {
            "id": key,
            "a": rng.randrange(1000) ** 6 if key % 97 else None,
            "b": f"customer-{rng.randrange(1000):04}",
            "pad": rng.randbytes(20).hex(),
        }
        for key in range(first, first + count)
    ]


def table(server, by=None, version=2, properties=None, **members):
    properties = {"write.target-file-size-bytes": str(TARGET)} | (properties or {})
    properties |= {BY: by} if by else {}
    return new_table(server, version, properties, struct(*COLUMNS, key=(1,)), **members)


def fill(engine, first, count, files=4):
    rows = random_rows(first, count)
    engine.commit(*(engine.data_file(rows[i::files]) for i in range(files)))
    return rows


def opened(engine, where):
    return len(engine.subject.load().scan(where).plan_files())


def column_of_each(engine, name):
    return [pq.read_table(local_path(f["file_path"]))[name].to_pylist() for f in engine.files()]


def at_rest(engine):
    services = engine.subject.status()["services"]
    return not {"current-job", "next-run-ms"} & {*services["cluster"], *services["compact"]}


def test_a_z_order_serves_each_of_its_columns(server):
    engine = table(server, "zorder(a, b)")
    rows = fill(engine, 0, 20_000, files=40)
    filters = [f"a >= {400**6} and a < {420**6}", "b >= 'customer-0700' and b < 'customer-0720'"]
    assert [opened(engine, where) for where in filters] == [40, 40]
    engine.subject.run("cluster")
    files = engine.files()
    assert len(files) >= 40 and {file["sort_order_id"] for file in files} == {None}
    assert all(opened(engine, where) <= len(files) / 3 for where in filters)
    assert_rows(engine, rows)
    assert engine.head["summary"]["operation"] == "replace"
    assert engine.subject.run("cluster")["result"]["rewritten-data-files"] == 0


@pytest.mark.parametrize(("by", "sort_order_id"), [(None, 1), ("a DESC", 1), ("a desc, id", None)])
def test_a_sorted_table_gets_files_that_do_not_overlap(server, by, sort_order_id):
    order = {"order-id": 1, "fields": [BY_A]}
    engine = table(server, by, 3, {"frazil.compact.verify": "true"}, write_order=order)
    rows = fill(engine, 0, 2000)
    engine.subject.write([{"id": 5}], op="delete")
    before = lineage(engine)
    engine.subject.run("cluster")
    assert {file["sort_order_id"] for file in engine.files()} == {sort_order_id}
    chunks = [[-1 if a is None else a for a in chunk] for chunk in column_of_each(engine, "a")]
    values = [a for chunk in sorted(chunks, key=lambda c: (-c[0], -c[-1])) for a in chunk]
    assert len(chunks) > 3 and values == sorted(values, reverse=True)
    assert lineage(engine) == before and not engine.delete_files()
    assert_rows(engine, rows[:5] + rows[6:])


def test_only_what_is_new_is_sorted_and_runs_merge_in_tiers(server):
    engine = table(server, "zorder(a,b)")
    rows = fill(engine, 0, 9000)
    engine.subject.run("cluster")
    large, written = paths(engine.files()), 0
    for first in range(9000, 12_200, 200):
        rows += fill(engine, first, 200, files=1)
        written += engine.subject.run("cluster")["result"]["written-rows"]
    assert large < paths(engine.files())
    assert 3200 < written <= 3200 * 4
    assert len({file["file_path"][-16:] for file in engine.files()}) <= 5
    assert engine.subject.run("cluster", full=True)["result"]["written-rows"] == len(rows)
    assert duckdb_scan(engine).to_pylist() == rows


def test_another_order_starts_over_and_a_rename_does_not(server):
    engine = table(server, "a")
    fill(engine, 0, 1000)
    engine.subject.run("cluster")
    evolve(engine, ID, field(2, "renamed", "long"), *COLUMNS[2:])
    assert "frazil.cluster.by" in engine.subject.run("cluster", "failed")["error"]
    for by, rows in [("renamed", 0), ("b", 1000)]:
        engine.subject.set_properties({BY: by})
        assert engine.subject.run("cluster")["result"].get("written-rows", 0) == rows


@pytest.mark.parametrize("full", [False, True])
def test_compaction_does_not_undo_it(server, full):
    engine = table(server, "zorder(a,b)")
    rows = fill(engine, 0, 6000)
    engine.subject.run("cluster")
    engine.subject.write([{"id": key} for key in range(0, 6000, 2)], op="delete")
    before = sorted([key for key in keys if key % 2] for keys in column_of_each(engine, "id"))
    engine.subject.run("compact", full=full)
    engine.subject.run("compact")
    assert sorted(column_of_each(engine, "id")) == [keys for keys in before if keys]
    assert not engine.delete_files()
    assert engine.subject.run("cluster")["result"]["rewritten-data-files"] == 0
    assert_rows(engine, rows[1::2])


def test_it_runs_by_itself_and_then_rests(server):
    engine = table(server, "b", properties=SCHEDULED)
    rows = fill(engine, 0, 3000)
    eventually(lambda: opened(engine, "b == 'customer-0500'") <= 2 and at_rest(engine))
    files = paths(engine.files())
    rows += fill(engine, 3000, 10, files=1)
    eventually(lambda: at_rest(engine))
    assert len(paths(engine.files()) - files) == 1  # Too little to be worth sorting.
    rows += fill(engine, 3010, 40)
    eventually(lambda: len(paths(engine.files()) - files) == 1 and at_rest(engine))
    assert files < paths(engine.files())
    assert_rows(engine, rows)


def test_large_files_that_an_engine_sorted_are_left_alone(server):
    engine = table(server, write_order={"order-id": 1, "fields": [BY_A]})
    files = []
    for first in (0, 500, 1000, 1200):
        rows = [row | {"a": row["id"]} for row in random_rows(first, 500)][::-1]
        bounds = {
            name: [{"key": 2, "value": value.to_bytes(8, "little")}]
            for name, value in [("lower_bounds", first), ("upper_bounds", first + 499)]
        }
        files.append(engine.data_file(rows) | bounds | {"sort_order_id": 1})
    engine.commit(*files)
    assert engine.subject.run("cluster")["result"]["rewritten-data-files"] == 1
    assert paths(files[:3]) < paths(engine.files())


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_that_land_while_it_waits_follow_their_rows(server, version):
    waits = {"frazil.services.enabled": "true", "frazil.compact.quiet-ms": "3600000"}
    engine = table(server, "zorder(a,b)", version)
    rows = fill(engine, 0, 2000)
    engine.subject.write([{"id": key} for key in range(0, 2000, 11)], op="delete")
    engine.subject.set_properties(waits)

    def job():
        return engine.subject.status()["services"]["cluster"].get("current-job", {})

    path = f"/frazil/v1/jobs/{eventually(lambda: job().get('state') == 'waiting' and job())['id']}"
    engine.subject.write([{"id": key} for key in range(0, 2000, 13)], op="delete")
    engine.subject.set_properties({"frazil.compact.quiet-ms": "0"})
    result = ok(server.http.get(path, params={"wait": "true"}))["result"]
    assert result["rewritten-data-files"] == 4 and result["added-delete-files"] > 1
    assert_rows(engine, [row for row in rows if row["id"] % 11 and row["id"] % 13])


def test_a_sort_that_spills_and_merges_in_several_passes(start_server):
    server = start_server("--job-memory", "4MB")
    large = {"write.target-file-size-bytes": str(2**20), "frazil.compact.verify": "true"}
    engine = table(server, "a", properties=large)
    count = 150_000  # Some twenty runs, of which four are merged at a time.
    ids = pa.array(range(count))
    values = pa.array(random.Random(0).choices(range(5000), k=count))
    columns = [ids, values, values.cast("string"), pa.array(["x" * 60] * count)]
    data = pa.table(columns, schema=arrow_schema(engine.schema))
    engine.append(data)
    engine.subject.write([{"id": 7}], op="delete")
    engine.subject.run("cluster")
    written = pa.concat_tables(
        pq.read_table(local_path(f["file_path"])) for f in Engine(engine.subject).files()
    )
    expected = pa.concat_tables([data[:7], data[8:]]).sort_by("a")  # Which is stable.
    assert len(engine.files()) == 1 and written.to_pydict() == expected.to_pydict()


def test_orders_that_make_no_sense_are_refused(server):
    tags = {"type": "list", "element-id": 3, "element": "int", "element-required": False}
    engine = new_table(server, schema=struct(ID, field(2, "tags", tags)))
    assert "no sort order" in engine.subject.run("cluster")["result"]["note"]
    for text in ("", "zorder()", "zorder(a", "hilbert(a,b)", f"zorder({'a,' * 17})"):
        body = {"requirements": [], "updates": [update("set-properties", updates={BY: text})]}
        refused(server.http.post(engine.subject.iceberg_path, json=body), 400, BY)
    for text, words in [("zorder(id, nope)", "nope"), ("tags", "plain"), ("tags.element", "plain")]:
        engine.subject.set_properties({BY: text} | SCHEDULED)
        assert words in engine.subject.status()["services"]["cluster"]["reason"]
