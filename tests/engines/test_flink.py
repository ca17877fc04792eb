"""Flink's upsert sink and its streaming and batch reads."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.flink import Flink
from tests.support.handmade_tables import Engine, keyed_rows
from tests.support.judges import assert_rows, in_order
from tests.support.readers import FlinkReader, assert_reads
from tests.support.samples import CASES
from tests.support.tables import MANUAL, NO_HISTORY, Subject

pytestmark = [pytest.mark.engines, pytest.mark.full]

EQUALITY_DELETES = 2  # A file's `content`.


@pytest.fixture(scope="module")
def flink(shared_server, tmp_path_factory):
    with closing(Flink(shared_server, tmp_path_factory.mktemp("flink"))) as running:
        yield running


@pytest.mark.parametrize("version", [2, 3])
def test_frazil_works_on_what_the_upsert_sink_writes(flink, server, namespace, version):
    subject, table = Subject(server, namespace), f"frazil.{namespace}.t"
    properties = MANUAL | {"format-version": version, "write.upsert.enabled": "true"}
    options = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    columns = "id bigint, v string, primary key (id) not enforced"
    flink.run(f"create table {table} ({columns}) with ({options})")

    def upsert(values):
        flink.run(f"insert into {table} values {values}", "streaming")

    upsert("(1, 'a'), (2, 'a'), (3, 'a'), (1, 'b')")
    upsert("(2, 'b'), (4, 'b')")
    assert Engine(subject).files(EQUALITY_DELETES)
    assert [subject.get(key)["v"] for key in (1, 2, 3, 4)] == ["b", "b", "a", "b"]

    assert subject.write(keyed_rows(2, 3, 5, v="c")) == {"updated": 2, "inserted": 1}
    upsert("(3, 'd')")
    expected = [{"id": key, "v": v} for key, v in enumerate("bcdbc", 1)]
    assert in_order(flink.run(f"select * from {table}")) == expected
    assert subject.lookup([{"id": row["id"]} for row in expected]) == expected

    subject.set_properties(NO_HISTORY)
    subject.run("compact", full=True)
    subject.run("clean")
    assert_rows(subject, expected)
    upsert("(5, 'e'), (5, 'f')")
    assert in_order(subject.rows()) == [*expected[:4], {"id": 5, "v": "f"}]


def test_a_stream_sees_appends_once_across_a_compaction(flink, server):
    subject = Subject.create(server)
    subject.write(keyed_rows(1, 2))
    subject.write(keyed_rows(2, v="y"))
    options = "'streaming' = 'true', 'monitor-interval' = '100ms'"
    options += ", 'starting-strategy' = 'TABLE_SCAN_THEN_INCREMENTAL'"
    scan = f"select * from frazil.{'.'.join(subject.identifier)} /*+ options({options}) */"
    stream = flink.start(scan, "streaming", limit=4)
    assert in_order(itertools.islice(stream, 2)) == keyed_rows(1) + keyed_rows(2, v="y")
    subject.write(keyed_rows(3))
    assert next(stream)["id"] == 3
    subject.run("compact", full=True)
    subject.write(keyed_rows(1, v="skipped"))
    subject.write(keyed_rows(4))
    assert list(stream) == keyed_rows(4)


@pytest.mark.parametrize(("version", "layout", "state"), CASES)
def test_every_type_and_filter(flink, server, version, layout, state):
    reader = FlinkReader(flink)
    assert_reads(reader, reader.sample(server, version, layout).make(state))


@pytest.mark.parametrize("version", [2, 3])
def test_pyiceberg_reads_the_table_while_the_upsert_sink_keeps_committing(
    flink, server, namespace, version
):
    subject, table = Subject(server, namespace), f"frazil.{namespace}.t"
    keys, total = 500, 5000
    options = f"'format-version' = '{version}', 'write.upsert.enabled' = 'true'"
    columns = "id bigint, n bigint, primary key (id) not enforced"
    flink.run(f"create table {table} ({columns}) with ({options})")
    source = "'connector' = 'datagen', 'rows-per-second' = '200', 'fields.n.kind' = 'sequence'"
    source += f", 'fields.n.start' = '0', 'fields.n.end' = '{total - 1}'"
    flink.run(f"create temporary table numbers{version} (n bigint) with ({source})", "checkpointed")

    def assert_whole(found):
        """Each key has the last number that went to it, up to some point in the stream."""
        last = max(row["n"] for row in found)
        numbers = range(max(last + 1 - keys, 0), last + 1)
        assert in_order(found) == in_order({"id": n % keys, "n": n} for n in numbers)
        return last

    seen = set()
    with ThreadPoolExecutor(1) as pool:
        insert = f"insert into {table} select n % {keys}, n from numbers{version}"
        job = pool.submit(flink.run, insert, "checkpointed")
        while not job.done():
            if found := subject.load().scan().to_arrow().to_pylist():
                seen.add(assert_whole(found))
            time.sleep(0.2)
        job.result()  # The job is never restarted, so one failed commit would have ended it.
    assert len(seen) >= 5
    assert assert_whole(subject.load().scan().to_arrow().to_pylist()) == total - 1
    assert assert_whole(flink.run(f"select * from {table}")) == total - 1
    summaries = [snapshot["summary"] for snapshot in subject.metadata()["snapshots"]]
    checkpoints = [summary for summary in summaries if "flink.job-id" in summary]
    assert sum("added-equality-deletes" in summary for summary in checkpoints) >= 10
    assert subject.status()["data-files"] < len(checkpoints)  # Compaction got in, too.
