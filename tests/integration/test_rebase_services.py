"""Stale commits of every kind land over any run of services."""

import os
import random
import subprocess
import sys

import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_conflict, assert_rows, attach_duckdb, lineage
from tests.support.rest import SCHEMA
from tests.support.tables import NO_HISTORY

PROPERTIES = {"commit.retry.num-retries": "0", "frazil.cluster.by": "id desc"}
SERVICES = [("deletes", {}), ("cluster", {}), ("compact", {}), ("compact", {"full": True})]
KINDS = ["append", "delete", "equality", "overwrite", "truncate"]


class Model:
    """Knows the table's files as its engine does, so without asking what a service did."""

    def __init__(self, server, version, seed):
        self.engine = new_table(server, version, PROPERTIES, partition_by=[(2, "identity")])
        self.random = random.Random(seed)
        self.places = {}  # A live key to its file's path, its position there and its partition.
        self.next_key = 0

    def new_file(self, keys, part):
        file = self.engine.data_file(keyed_rows(*keys, v=part), [part])
        self.places |= {key: (file["file_path"], i, part) for i, key in enumerate(keys)}
        return file

    def stage(self, kind, among):
        """Changes only keys in `among`."""
        engine, live = self.engine, sorted(self.places.keys() & among)
        if kind == "append" or not live:
            self.next_key += 4
            keys = range(self.next_key - 4, self.next_key)
            return engine.stage(self.new_file(keys, self.random.choice("ab")))
        key = self.random.choice(live)
        path, position, part = self.places.pop(key)
        (file,) = (file for file in engine.known_files() if file["file_path"] == path)
        if kind == "delete":
            return engine.stage_delete(file, [position])
        if kind == "equality":
            return engine.stage(engine.equality_deletes([{"id": key}], [part]))
        if kind == "overwrite":
            kept = [key for key, place in self.places.items() if place[0] == path]
            return engine.stage(*([self.new_file(kept, part)] if kept else []), remove=[file])
        self.places = {key: place for key, place in self.places.items() if place[2] != part}
        files = [file for file in engine.known_files() if part in file["partition"].values()]
        return engine.stage(remove=files, operation="delete")

    def refresh(self):
        keys = sorted(self.places)
        found = self.engine.refresh().subject.lookup([{"id": k} for k in keys], locations=True)
        for key, place in zip(keys, found, strict=True):
            self.places[key] = place["file"], place["position"], self.places[key][2]

    def rows(self):
        return [{"id": key, "v": place[2]} for key, place in self.places.items()]


def check_rounds(server, version, seed, rounds):
    model = Model(server, version, seed)
    engine, choices = model.engine, model.random.choices
    for _ in range(rounds):
        for kind in ["append"] * 3 + choices(["delete", "equality"], k=3):
            model.stage(kind, range(model.next_key))
        engine.land()
        old_keys = set(model.places)
        for kind in choices(KINDS, [1, 4, 2, 3, 1], k=model.random.randint(1, 3)):
            model.stage(kind, old_keys if version == 3 else range(model.next_key))
            if version == 3 and kind == "overwrite":  # Rows of its own files cannot be copied.
                break
        for service, options in choices(SERVICES, k=model.random.randint(1, 3)):
            engine.subject.run(service, **options)
        engine.land()
        assert_rows(engine, model.rows())
        if model.places:
            model.refresh()
    engine.subject.set_properties(NO_HISTORY)
    engine.subject.run("clean")
    assert_rows(engine, model.rows())
    if version == 3:
        assert len({row_id for row_id, _ in lineage(engine).values()}) == len(model.places)


@pytest.mark.parametrize("version", [2, 3])
def test_chains_land_over_any_services(server, version):
    check_rounds(server, version, seed=version, rounds=3)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(10, 18))
def test_many_chains_land_over_any_services(server, seed):
    check_rounds(server, 2 + seed % 2, seed, rounds=6)


@pytest.mark.full
@pytest.mark.parametrize("version", [2, 3])
def test_chains_land_over_any_services_on_s3(start_s3_server, version):
    check_rounds(start_s3_server(), version, seed=20 + version, rounds=4)


def two_partitions(server, version):
    """Rows 0 to 11, three to a file."""
    engine = new_table(server, version, PROPERTIES, partition_by=[(2, "identity")])
    for first, part in zip(range(0, 12, 3), "aabb", strict=True):
        engine.append(keyed_rows(*range(first, first + 3), v=part), [part])
    return engine


def without(*ids):
    return [{"id": key, "v": "ab"[key // 6]} for key in range(12) if key not in ids]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("service", ["deletes", "cluster"])
def test_duckdb_may_pause_over_a_service(server, version, service):
    engine = two_partitions(server, version)
    engine.commit(engine.equality_deletes([{"id": 0}], ["a"]))
    duckdb, name = attach_duckdb(server), f"c.{engine.subject.identifier[0]}.t"
    duckdb.execute(f"BEGIN; UPDATE {name} SET id = id + 20 WHERE id IN (1, 7)")
    duckdb.execute(f"DELETE FROM {name} WHERE id IN (2, 11)")
    assert engine.subject.run(service)["result"]["snapshot-id"]
    duckdb.execute("COMMIT")
    assert_rows(engine, without(0, 1, 2, 7, 11) + keyed_rows(21, v="a") + keyed_rows(27, v="b"))


def test_a_first_row_id_on_a_delete_manifest_is_ignored(server, monkeypatch):
    """DuckDB leaves it uninitialised."""
    engine = two_partitions(server, 3)
    assign = engine._assign_row_ids

    def assign_to_all(snapshot, manifests):
        assign(snapshot, manifests)
        for manifest in manifests:
            if manifest["content"]:
                manifest["first_row_id"] = -(2**60)

    monkeypatch.setattr(engine, "_assign_row_ids", assign_to_all)
    engine.commit(engine.equality_deletes([{"id": 0}], ["a"]))
    assert sorted(row["id"] for row in engine.subject.rows()) == list(range(1, 12))


SCRIPT = """
import sys
import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog

table = RestCatalog("frazil", uri=sys.argv[1]).load_table((sys.argv[2], "t"))
new = pa.Table.from_pylist([{"id": 20, "v": "b"}, {"id": 21, "v": "b"}], table.schema().as_arrow())
for write in (
    lambda: table.delete("id = 1"),
    lambda: table.overwrite(new, "v = 'b'"),
    lambda: table.delete("id = 4 or id = 20"),
):
    print("ready", flush=True)
    input()
    write()
"""


@pytest.mark.parametrize("release", ["newest", pytest.param("old", marks=pytest.mark.full)])
def test_pyiceberg_may_write_over_services(server, release):
    python = os.environ.get("FRAZIL_OLD_PYICEBERG_PYTHON") if release == "old" else sys.executable
    if not python:
        pytest.skip("FRAZIL_OLD_PYICEBERG_PYTHON is not set")
    engine = two_partitions(server, 2)
    engine.commit(engine.equality_deletes([{"id": 0}], ["a"]))
    engine.subject.run("deletes")
    command = [python, "-c", SCRIPT, server.url, engine.subject.identifier[0]]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        for service in ("cluster", "compact", "cluster"):
            assert script.stdout.readline() == b"ready\n"
            assert engine.subject.run(service, full=True)["result"]["snapshot-id"]
            script.stdin.write(b"\n")
    assert script.returncode == 0
    assert_rows(engine, keyed_rows(2, 3, 5, v="a") + keyed_rows(21, v="b"))


def test_a_file_is_not_added_again_once_it_has_been_compacted(server):
    schema = {key: value for key, value in SCHEMA.items() if key != "identifier-field-ids"}
    first = new_table(server, properties={"frazil.commit.rebase": "appends"}, schema=schema)
    first.append(keyed_rows(1))
    second, third = Engine(first.subject), Engine(first.subject)
    file = first.append(keyed_rows(2))
    second.stage(file)
    third.stage(third.data_file(keyed_rows(3)))
    first.subject.run("compact")
    assert_conflict(second, file["file_path"])
    third.land()
    assert_rows(first, keyed_rows(1, 2, 3))


@pytest.mark.parametrize("had_vector", [False, True])
def test_a_vector_joins_the_one_that_a_service_gave_its_file(server, had_vector):
    engine = new_table(server, 3)
    file = engine.append(keyed_rows(0, 1, 2, 3))
    if had_vector:
        engine.delete(file, [3])
    engine.commit(engine.equality_deletes([{"id": 0}]))
    engine.stage_delete(file, [1])
    engine.subject.run("deletes")
    engine.land()
    assert [data["file_path"] for data in engine.files()] == [file["file_path"]]
    assert [vector["record_count"] for vector in engine.delete_files()] == [2 + had_vector]
    assert_rows(engine, keyed_rows(2) if had_vector else keyed_rows(2, 3))
