"""Row writes beside each other, beside engines and beside compaction; and bodies that spill."""

import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, NestedField

from tests.support.judges import assert_rows, duckdb_rows
from tests.support.tables import KEYED, MANUAL, Subject, eventually, ndjson

COUNTERS = Schema(KEYED.fields[0], NestedField(2, "n", LongType()), identifier_field_ids=[1])
SUMMED = {"frazil.merge.engine": "aggregate", "frazil.merge.aggregate.n": "sum"}


def post(server, subject, body, **options):
    with server.session() as session:
        return session.post(f"{subject.path}/rows", data=ndjson(body), **options)


def test_batches_that_wait_together_share_a_snapshot_and_a_bad_one_fails_alone(server):
    subject = Subject.create(server, COUNTERS, MANUAL | SUMMED)
    subject.write([{"id": 0, "n": 1}])

    def send(i):
        body = [{"id": 0, "n": 1}, {"id": i, "n": i}]
        if i % 5 == 0:
            return post(server, subject, body, params={"op": "insert"})
        return post(server, subject, body + [{"id": 0, "n": 2**63 - 1}] * (i % 5 == 1))

    with ThreadPoolExecutor(24) as pool:
        replies = dict(zip(range(1, 121), pool.map(send, range(1, 121)), strict=True))
    assert {i: reply.status_code for i, reply in replies.items()} == {
        i: {0: 409, 1: 400}.get(i % 5, 200) for i in replies
    }
    good = {i: reply.json() for i, reply in replies.items() if reply.ok}
    assert all((counts["inserted"], counts["updated"]) == (1, 1) for counts in good.values())
    assert len({counts["snapshot-id"] for counts in good.values()}) < len(good)
    assert_rows(subject, [{"id": 0, "n": 1 + len(good)}, *({"id": i, "n": i} for i in good)])


def test_a_batch_is_not_refused_for_a_row_of_one_that_fails(server):
    subject = Subject.create(server)
    subject.write([{"id": 1000}])

    def send(i):
        doomed = [{"id": 1000}] * (i % 2 == 0)
        return post(server, subject, [{"id": i // 2}, *doomed], params={"op": "insert"})

    with ThreadPoolExecutor(24) as pool:
        assert [reply.status_code for reply in pool.map(send, range(80))] == [409, 200] * 40
    assert_rows(subject, [{"id": key, "v": None} for key in [*range(40), 1000]])


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_the_racing_resend_of_an_insert_is_no_conflict(server, mode):
    subject = Subject.create(server, properties=MANUAL | {"frazil.write.mode": mode})

    def send(i):
        options = {"params": {"op": "insert"}, "headers": {"Idempotency-Key": f"k{i // 4}"}}
        return post(server, subject, [{"id": i // 4}], **options)

    with ThreadPoolExecutor(16) as pool:
        assert [reply.json().get("inserted") for reply in pool.map(send, range(32))] == [1] * 32
    assert_rows(subject, [{"id": key, "v": None} for key in range(8)])


def test_racing_resends_and_creations_take_effect_once(start_server):
    defaults = [f"--table-default={key}={value}" for key, value in SUMMED.items()]
    server = start_server(*defaults)
    subject = Subject(server, "new")

    def send(i):
        options = {"headers": {"Idempotency-Key": f"k{i % 4}"}}
        return post(server, subject, [{"id": 1, "n": 1}], params="create=true&key=id", **options)

    with ThreadPoolExecutor(16) as pool:
        replies = [reply.text for reply in pool.map(send, range(16))]
    assert replies == replies[:4] * 4
    assert subject.rows() == [{"id": 1, "n": 4}]


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_two_servers_and_an_engine_lose_no_increment(start_server, mode):
    one = start_server()
    two = start_server(*one.shared_flags())
    subject = Subject.create(one, COUNTERS, SUMMED | {"frazil.write.mode": mode})
    appended = []

    def increment(server):
        for _ in range(15):
            reply = post(server, subject, [{"id": 0, "n": 1}])
            assert reply.status_code == 200, reply.text

    def append():
        for key in range(1, 6):
            try:
                subject.load().append(pa.table({"id": [key], "n": [0]}, COUNTERS.as_arrow()))
                appended.append({"id": key, "n": 0})
            except CommitFailedException:
                pass  # It lost every try, and so changed nothing.

    with ThreadPoolExecutor(5) as pool:
        tasks = [pool.submit(increment, server) for server in (one, two) * 2]
        for task in [*tasks, pool.submit(append)]:
            task.result()
    assert_rows(subject, [{"id": 0, "n": 60}, *appended])


def test_batches_that_evolve_the_schema_at_once_all_land(server):
    subject = Subject.create(server)

    def send(i):
        return post(server, subject, [{"id": i, f"c{i}": i}], params={"evolve": "true"})

    with ThreadPoolExecutor(6) as pool:
        assert [reply.status_code for reply in pool.map(send, range(6))] == [200] * 6
    assert [{k: v for k, v in row.items() if v is not None} for row in duckdb_rows(subject)] == [
        {"id": i, f"c{i}": i} for i in range(6)
    ]


@pytest.mark.parametrize("version", ["2", "3"])
def test_m11_compaction_finishes_under_steady_upserts_and_revives_nothing(server, version):
    # The slowest zstd level makes the compaction outlast many upserts.
    properties = {"format-version": version, "frazil.compact.verify": "true"}
    subject = Subject.create(server, properties=MANUAL | properties)
    model = {i: f"{i * 2654435761 % 2**32:x}" for i in range(60_000)}
    subject.write([{"id": key, "v": v} for key, v in model.items()])
    subject.set_properties({"write.parquet.compression-level": "19"})
    rng, stop = random.Random(0), threading.Event()

    def upsert():
        while not stop.is_set():
            changed, deleted = rng.sample(range(60_000), 2)
            body = [{"id": changed, "v": "changed"}, {"_op": "-D", "id": deleted}]
            assert post(server, subject, body).status_code == 200
            model[changed] = "changed"
            model.pop(deleted, None)

    def carried_deletes():
        result = subject.run("compact", full=True)["result"]
        assert "outdated-groups" not in result
        return result["added-delete-files"] > 0

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(upsert)
        try:
            eventually(carried_deletes)
        finally:
            stop.set()
        writer.result()
    assert_rows(subject, [{"id": key, "v": v} for key, v in model.items()])


def test_scheduled_compaction_keeps_up_with_upserts_unasked(server):
    subject = Subject.create(server, properties={})
    for i in range(40):
        subject.write([{"id": i % 7, "v": str(i)}])
    eventually(lambda: subject.status()["data-files"] < 5)
    assert_rows(subject, [{"id": i % 7, "v": str(i)} for i in range(33, 40)])


@pytest.mark.parametrize("op", ["upsert", "append"])
def test_a_body_larger_than_the_sort_buffer_spills(server, op):
    spec = PartitionSpec(PartitionField(1, 1000, BucketTransform(3), "bucket"))
    subject = Subject.create(server, partition_spec=spec)
    subject.write([{"id": -1, "v": "old"}])
    keys = random.Random(1).choices(range(50_000), k=70_000)
    values = [f"{i:07}".ljust(900, "x") for i in range(len(keys))]
    body = io.BytesIO()
    pq.write_table(pa.table({"id": keys, "v": values}), body)

    pairs = [(key, value[:7]) for key, value in zip(keys, values, strict=True)]
    expected = list(dict(pairs).items()) if op == "upsert" else pairs
    counts = {"inserted": len(expected), "updated": len(pairs) - len(expected)}
    assert subject.write(body.getvalue(), op=op) == {k: n for k, n in counts.items() if n}
    found = duckdb_rows(subject, "id >= 0 and length(v) = 900", "id, v[:7] as v")
    assert [(row["id"], row["v"]) for row in found] == sorted(expected)
    assert subject.status()["data-files"] == 4
