"""Streams whose source is another table's changes."""

import random

import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from tests.support.events import event, mirrored
from tests.support.judges import pyiceberg_rows
from tests.support.rest import ok, refused, update
from tests.support.streams import STREAMS, Stream, definition, identifier_of
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually


def beside(table, name):
    return Subject(table.server, table.identifier[0], name)


def catch_up(stream, source):
    head = str(source.metadata()["current-snapshot-id"])
    eventually(lambda: stream.status().get("snapshot-id") == head)


def test_a_table_follows_another_through_rollback_and_evolution(server):
    bronze = Subject.create(server)
    silver = beside(bronze, "silver")
    with Stream(silver, source_table=identifier_of(bronze)) as stream:
        bronze.write([event("c", {"id": n, "v": "a"}, 1) for n in range(4)], format="debezium")
        first = bronze.metadata()["current-snapshot-id"]
        changes = [event("u", {"id": 1, "v": "b", "w": 2}, 2), event("d", {"id": 2}, 3)]
        bronze.write(changes, format="debezium", evolve="true")
        catch_up(stream, bronze)
        assert silver.rows() and mirrored(silver) == mirrored(bronze)
        bronze.commit(update("set-snapshot-ref", ref_name="main", snapshot_id=first, type="branch"))
        catch_up(stream, bronze)
        assert mirrored(silver) == [{"id": n, "v": "a", "w": None} for n in range(4)]
    assert silver.load().schema().identifier_field_names() == {"id"}


def test_a_rollback_also_takes_back_a_start(server):
    bronze = Subject.create(server)
    silver = beside(bronze, "silver")
    with Stream(silver, source_table=identifier_of(bronze)) as stream:
        for n in range(2):
            bronze.write([{"id": n}])
            catch_up(stream, bronze)
        stream.pause()
        bronze.write([{"id": 2}])
        stream.resume(start="latest")
        eventually(lambda: len(silver.metadata()["snapshots"]) == 3)
        stream.pause()
        assert [row["id"] for row in mirrored(silver)] == [0, 1]
        first = silver.metadata()["snapshots"][0]["snapshot-id"]
        silver.commit(update("set-snapshot-ref", ref_name="main", snapshot_id=first, type="branch"))
        stream.resume()
        catch_up(stream, bronze)
    assert [row["id"] for row in mirrored(silver)] == [0, 1, 2]


@pytest.mark.parametrize("source_key", [None, "id"])
def test_a_key_that_the_source_lacks_outlives_its_rows_replacement(server, namespace, source_key):
    bronze = Subject(server, namespace)
    silver = beside(bronze, "silver")
    bronze.write([{"id": 10 + n, "code": n} for n in range(8)], create="true", key=source_key)
    with Stream(silver, source_table=identifier_of(bronze), key=["code"]) as stream:
        catch_up(stream, bronze)
        bronze.write([{"id": 7 + n, "code": n} for n in range(8)], op="overwrite-table")
        catch_up(stream, bronze)
        assert mirrored(silver) == mirrored(bronze)
        bronze.write([{"id": 10 + n, "code": n} for n in range(8)], op="overwrite-table")
        catch_up(stream, bronze)
        assert mirrored(silver) == mirrored(bronze)


def test_each_change_lands_once_through_crashes_and_cleaning(start_server):
    rng, server = random.Random(1), start_server()
    bronze = Subject.create(server, properties=MANUAL | NO_HISTORY)
    silver = beside(bronze, "silver")
    stream = Stream(silver, source_table=identifier_of(bronze), op="append")
    for n in range(12):
        bronze.write([{"id": n}])
        if rng.random() < 0.4:
            server.kill()
            server.start()
    catch_up(stream, bronze)
    stream.pause()
    for n in range(12, 15):
        bronze.write([{"id": n}])
    bronze.run("compact", full="true")
    bronze.run("clean")
    eventually(lambda: stream.status()["lag"] == 4)
    stream.resume()
    catch_up(stream, bronze)
    assert [row["id"] for row in mirrored(silver)] == list(range(15))
    assert server.http.delete(stream.path).status_code == 204
    assert ok(server.http.get(f"{bronze.path}/consumers"))["consumers"] == []


@pytest.mark.parametrize("has_letters", [False, True])
def test_a_change_that_does_not_fit(server, has_letters):
    bronze = Subject.create(server)
    strict = Schema(
        NestedField(1, "id", LongType(), required=True),
        NestedField(2, "v", LongType()),
        identifier_field_ids=[1],
    )
    silver, letters = Subject.create(server, strict), beside(bronze, "letters")
    bronze.write([{"id": 1, "v": "1"}])
    bronze.write([{"id": 2, "v": "two"}, {"id": 3, "v": "3"}])
    dead_letter = identifier_of(letters) if has_letters else None
    with Stream(silver, source_table=identifier_of(bronze), dead_letter=dead_letter) as stream:
        if has_letters:
            catch_up(stream, bronze)
            (letter,) = pyiceberg_rows(letters)
            assert letter["value"] == b'{"id":2,"v":"two","_op":"+I"}'
        else:
            assert 'change 1: column v: "two" is not' in stream.until("failed")["reason"]
    assert [row["v"] for row in mirrored(silver)] == ([1, 3] if has_letters else [1])


def test_a_start_and_what_is_refused(server):
    bronze = Subject.create(server)
    silver, source = beside(bronze, "silver"), identifier_of(bronze)
    bronze.write([{"id": 1}])
    with Stream(silver, source_table=source, start="latest") as stream:
        bronze.write([{"id": 2}])
        catch_up(stream, bronze)
    assert silver.rows() == [{"id": 2, "v": None}]
    for table, members, code, words in [
        (bronze, {"source_table": source}, 400, "its own source"),
        (silver, {"source_table": source | {"name": "absent"}}, 404, "does not exist"),
        (silver, {"source_table": source, "topic": "t"}, 400, "does not go with"),
    ]:
        refused(server.http.post(STREAMS, json=definition(table, **members)), code, words)
