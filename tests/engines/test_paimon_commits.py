"""Keyed tables that real Paimon keeps in the catalog read equal to what it reads itself."""

import random

import fastavro
import pytest

from tests.support import feeds, plans
from tests.support.arrow_json import json_rows
from tests.support.imports import in_order
from tests.support.paimon import ICEBERG_MODE, VECTORS, PaimonTable
from tests.support.readers import DuckReader, SparkReader
from tests.support.rest import local_path, ok, refused, update
from tests.support.server import Server
from tests.support.tables import NO_HISTORY, eventually

pytestmark = pytest.mark.engines
PARTITIONED = {"primary-key": "id,p", "partition": "p"}
EAGER = NO_HISTORY | {"frazil.services.enabled": "true", "frazil.index.columns": "id"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, paimon):
    flags = ["--allow-location", str(paimon.warehouse)]
    yield (running := Server(tmp_path_factory.mktemp("server"), flags).start())
    running.stop()


@pytest.fixture(scope="module")
def java(spark, server):
    """PyIceberg and DuckDB want a vector to lie in a real Puffin file."""
    spark.add_catalog("paimons", server)
    return SparkReader(spark, "paimons")


def fill(table, count=600):
    table.act("write", *(f"{key}=first" for key in range(count)))


def change(table, seed):
    print("seed", seed)
    rng = random.Random(seed)
    keys = rng.sample(range(640), 24)
    table.act("write", *(f"{key}=round {seed}" if rng.random() < 0.6 else key for key in keys))


def assert_reads_as_paimon(table, reader=None):
    """By frazil's rows and lookups, and by an engine: DuckDB, unless another is given."""
    wanted = table.own_rows()
    assert in_order(table.rows()) == wanted
    table.set_properties(EAGER)
    assert table.lookup([{"id": key} for key in range(640)], by="id") == wanted
    assert in_order((reader or DuckReader(table.server)).rows(table)) == wanted
    (report,) = ok(table.server.http.post(f"{table.path}/doctor"))["tables"]
    assert report["passed"], report
    return wanted


def vector_sizes(table):
    def records(location):
        with open(local_path(location), "rb") as file:
            return list(fastavro.reader(file))

    listed = records(table.metadata()["snapshots"][-1]["manifest-list"])
    manifests = [one["manifest_path"] for one in listed if one["content"]]
    return [one["data_file"]["file_size_in_bytes"] for path in manifests for one in records(path)]


@pytest.mark.parametrize("layout", [{}, PARTITIONED], ids=["plain", "partitioned"])
def test_after_full_compactions(paimon, server, layout):
    retention = {"snapshot.num-retained.min": "4", "snapshot.num-retained.max": "4"}
    table = PaimonTable(paimon, server, ICEBERG_MODE | retention | layout)
    fill(table)
    table.act("compact")
    uuid = table.metadata()["table-uuid"]
    for seed in range(3):
        before, start = table.rows(), feeds.head(table)
        change(table, seed)
        assert table.rows() == before != table.own_rows()
        table.act("compact")
        wanted = assert_reads_as_paimon(table)
        assert in_order(json_rows(table.load().scan().to_arrow())) == wanted
        # Paimon calls that snapshot a replace, though it changes rows.
        feed = feeds.lines(feeds.ask(table, start))
        assert feeds.replay_cdc(before, feed, []) == feeds.bag(wanted)
    table.act("rename", "v", "w")
    change(table, 3)
    table.act("compact")
    assert "w" in assert_reads_as_paimon(table)[0]
    assert table.metadata()["table-uuid"] == uuid
    assert len(table.metadata()["snapshots"]) == 4


@pytest.mark.parametrize("version", [2, 3])
def test_deletion_vectors(paimon, server, java, version):
    table = PaimonTable(paimon, server, ICEBERG_MODE | VECTORS)
    fill(table)
    table.commit(update("upgrade-format-version", format_version=version))
    for seed in range(3):
        before, start = table.rows(), feeds.head(table)
        change(table, seed)
        assert vector_sizes(table)
        wanted = assert_reads_as_paimon(table, java)
        feed = feeds.lines(feeds.ask(table, start))
        assert feeds.replay_cdc(before, feed, []) == feeds.bag(wanted)
    assert table.metadata()["format-version"] == version
    assert any(task.get("delete-file-references") for task in plans.tasks(table))
    table.act("compact")
    assert_reads_as_paimon(table)


def test_vectors_of_no_size_when_the_mode_is_turned_on_later(paimon, server, java):
    table = PaimonTable(paimon, server, VECTORS | PARTITIONED)
    table.act("write", *(f"{key}=first" for key in range(0, 600, 2)))
    table.act("write", 2, 4, "6=second")
    table.act("set", *next(iter(ICEBERG_MODE.items())))
    table.act("write", "1=new")  # Paimon's first copy leaves out the buckets being written.
    assert -1 in vector_sizes(table)
    assert_reads_as_paimon(table, java)


def test_nothing_of_paimons_is_touched_through_drops(paimon, server):
    table = PaimonTable(paimon, server, ICEBERG_MODE)
    fill(table, 9)
    table.act("compact")
    first = table.metadata()["table-uuid"]
    table.act("set", "metadata.iceberg.format-version", "3")  # Paimon starts its copy anew.
    table.act("write", 1, "2=second")
    table.act("compact")
    assert table.metadata()["table-uuid"] != first
    wanted = assert_reads_as_paimon(table)

    files, metadata = paimon.files(), table.metadata()
    refused(table.post(wanted, op="append"), 406, "Paimon commits to the table")
    earlier = {"snapshot-id": metadata["snapshots"][0]["snapshot-id"]}
    refused(server.http.post(f"{table.path}/rollback", params=earlier), 400, "Paimon")
    for name, service in table.status()["services"].items():
        assert "Paimon commits to the table" in service["reason"]
        refused(server.http.post(f"{table.path}/services/{name}"), 400, "Paimon")
    assert table.metadata() == metadata
    assert server.http.delete(table.iceberg_path, params={"purgeRequested": "true"}).ok
    assert eventually(lambda: f"purged table {metadata['table-uuid']} stay" in server.log)
    assert paimon.files() == files

    table.act("write", "3=third")
    table.act("compact")
    assert_reads_as_paimon(table)
