"""With frazil.commit.rebase=appends, an append also lands over other writers."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_conflict, assert_rows, lineage
from tests.support.rest import SCHEMA, field, ok, refused, set_ref, struct, update

APPENDS = {"frazil.commit.rebase": "appends", "commit.retry.num-retries": "0"}
UNKEYED = struct(field(1, "id", "long", True), field(2, "v", "string"))


def racing(server, version=2, **options):
    """An engine that has staged rows 5 and 6 on rows 1 and 2, and another."""
    engine = new_table(server, version, APPENDS, **options)
    engine.append(keyed_rows(1, 2))
    engine.stage(engine.data_file(keyed_rows(5, 6)))
    return engine, Engine(engine.subject)


def test_eight_pyiceberg_writers_never_fail(server):
    engine = new_table(server, properties=APPENDS | {"frazil.services.enabled": "true"})
    tables = [engine.subject.load() for _ in range(8)]

    def write(number):
        schema = tables[number].schema().as_arrow()
        for key in range(number, 32, 8):
            tables[number].append(pa.Table.from_pylist(keyed_rows(key), schema))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert_rows(engine, keyed_rows(*range(32)))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_it_lands_over_every_kind_of_write_to_other_keys(server, version):
    engine, other = racing(server, version)
    engine.stage(engine.data_file(keyed_rows(7)), merge=True, summary={"engine-name": "mine"})
    other.append(keyed_rows(3, 4))
    other.subject.write(keyed_rows(1, v="new"))
    other.subject.run("compact")
    other.subject.write([{"id": 3}], op="delete")
    ok(engine.send())
    assert_rows(engine, keyed_rows(1, v="new") + keyed_rows(2, 4, 5, 6, 7))
    if version == 3:
        assert len({row_id for row_id, _ in lineage(engine).values()}) == 6


def come_and_go(other):
    file = other.append(keyed_rows(6))
    other.commit(remove=[file])


SAME_KEY = {
    "an append": lambda other: other.append(keyed_rows(9, 6)),
    "an upsert": lambda other: other.subject.write(keyed_rows(6)),
    "an insert and its removal": come_and_go,
    "an equality delete": lambda other: other.commit(other.equality_deletes([{"id": 6}])),
}


@pytest.mark.parametrize("case", SAME_KEY)
@pytest.mark.parametrize("compacted", [False, True])
def test_a_write_to_the_same_key_is_a_conflict(server, case, compacted):
    engine, other = racing(server)
    other.append(keyed_rows(3))
    SAME_KEY[case](other)
    culprit = other.refresh().head["snapshot-id"]
    other.append(keyed_rows(4))
    if compacted:
        other.subject.run("compact")
    assert_conflict(engine, f"snapshot {culprit} ", 'the key {"id":6}')


def test_a_key_that_the_writer_could_see_is_its_own_business(server):
    engine = new_table(server, properties=APPENDS)
    file = engine.append(keyed_rows(1, 2))
    other = Engine(engine.subject)
    engine.stage(engine.data_file(keyed_rows(1)))
    other.append(keyed_rows(3))
    other.subject.run("compact")
    ok(engine.send())
    assert_rows(engine, keyed_rows(1, 1, 2, 3))

    engine.stage(engine.data_file(keyed_rows(2)))
    other.subject.write([{"id": 2}], op="delete")
    assert_conflict(engine, 'deleted the key {"id":2}')
    assert file["file_path"] not in [f["file_path"] for f in engine.files()]


def test_the_documented_anomaly(server):
    """Each sees no row for the seat, books it under a key of its own, and both land."""
    first = new_table(server, properties=APPENDS)
    second = Engine(first.subject)
    for key, engine in enumerate([first, second]):
        engine.stage(engine.data_file(keyed_rows(key, v="seat 12A")))
    for engine in (first, second):
        ok(engine.send())
    assert_rows(first, keyed_rows(0, 1, v="seat 12A"))


@pytest.mark.parametrize(
    "key",
    [
        "kafka.connect.commit-id",
        "flink.max-committed-checkpoint-id",
        "spark.sql.streaming.epochId",
        "wap.id",
        "my-batch-number",
    ],
)
def test_a_writer_that_may_need_the_conflict_gets_it(server, key):
    engine, other = racing(server, schema=UNKEYED)
    engine.refresh().stage(engine.data_file(keyed_rows(5)), summary={key: "1"})
    other.subject.write(keyed_rows(3))
    assert_conflict(engine, key)
    engine.refresh().stage(engine.data_file(keyed_rows(5)), summary={key: "1"})
    other.subject.run("compact")
    assert ok(engine.send())["metadata"]["snapshots"][-1]["summary"][key] == "1"


SPEC = {"fields": [{"source-id": 2, "field-id": 1000, "name": "v", "transform": "identity"}]}
CHANGES = {
    "schema": [
        update("add-schema", schema=SCHEMA | struct(*SCHEMA["fields"], field(3, "n", "int"))),
        update("set-current-schema", schema_id=-1),
    ],
    "partition spec": [update("add-spec", spec=SPEC), update("set-default-spec", spec_id=-1)],
    "serializable": [
        update("set-properties", updates={"write.merge.isolation-level": "serializable"})
    ],
    "another writer": [update("set-properties", updates={"frazil.commit.rebase": "services"})],
}


@pytest.mark.parametrize("words", CHANGES)
def test_it_is_a_conflict_after_a_change_of(server, words):
    engine, other = racing(server)
    other.append(keyed_rows(3))
    other.subject.commit(*CHANGES[words])
    assert_conflict(engine, words)


def test_it_is_a_conflict_if_its_parent_was_rolled_back(server):
    engine = new_table(server, properties=APPENDS)
    engine.append(keyed_rows(1))
    first = engine.head
    engine.append(keyed_rows(2))
    engine.stage(engine.data_file(keyed_rows(3)))
    engine.subject.commit(set_ref("main", first))
    Engine(engine.subject).append(keyed_rows(4))
    assert_conflict(engine, "not in the history")


NO_APPENDS = {
    "a delete": lambda e, file: e.stage_delete(file, [0]),
    "a later removal": lambda e, file: e.stage(remove=[file]),
    "a removal called an append": lambda e, file: e.stage(remove=[file], operation="append"),
    "deletes called an append": lambda e, file: e.stage(
        e.equality_deletes([{"id": 1}]), operation="append"
    ),
}


@pytest.mark.parametrize("case", NO_APPENDS)
def test_only_appends_pass(server, case):
    engine, other = racing(server)
    NO_APPENDS[case](engine, other.files()[0])
    other.append(keyed_rows(3))
    assert_conflict(engine)


def test_a_transaction_of_several_tables_does_not_pass(server):
    engine, other = racing(server)
    engine.companion = new_table(server).subject
    other.append(keyed_rows(3))
    refused(engine.send(), 409, f"snapshot {other.head['snapshot-id']} (append)")
