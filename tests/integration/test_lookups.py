"""Rows by their keys, and a table's status, whoever wrote the table."""

import datetime
import hashlib
import shutil
import uuid
from decimal import Decimal
from urllib.parse import quote

import pyarrow as pa
import pytest

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import attach_duckdb
from tests.support.rest import field, refused, set_ref, struct, update
from tests.support.tables import Subject, eventually, lines


def assert_found(engine, rows, **view):
    """Keys below 10 find these rows and no others, and the status agrees."""
    by_key = {row["id"]: row for row in rows}
    keys = [{"id": key} for key in range(10)]
    assert engine.subject.lookup(keys, **view) == [by_key.get(key) for key in range(10)]
    status = engine.subject.status(**view)
    assert (status["rows"], status["index"]["keys"]) == (len(rows), len(rows))


def test_any_text_can_be_a_key(server):
    keys = ["a+b", "a b", "a/b", "a%2Fb", "한글", "null", "007", "7", "?#", " x ", "k" * 500]
    engine = new_table(server, schema=struct(field(1, "k", "string", True), key=(1,)))
    engine.append([{"k": key} for key in [*keys, ""]])
    for key in keys:
        assert engine.subject.get(quote(key, safe="+")) == {"k": key}
    assert engine.subject.get("A+B") is None
    assert engine.subject.lookup([{"k": ""}, {"k": "x"}]) == [{"k": ""}, None]
    refused(server.http.get(f"{engine.subject.path}/rows/a/b"), 400, "%2F")


def test_a_composite_key_takes_its_parts_in_the_order_of_their_ids(server):
    nested = struct(field(6, "region", "string", True), field(7, "note", "string"))
    columns = [("u", "uuid"), ("day", "date"), ("price", "decimal(9, 2)"), ("n", "int")]
    fields = [field(i + 1, *column, True) for i, column in enumerate([*columns, ("s", nested)])]
    engine = new_table(server, schema=struct(*fields, key=(6, 4, 3, 2, 1)))
    u, place = uuid.uuid4(), {"region": "a/b", "note": "n"}
    written = {"u": u.bytes, "day": datetime.date(2026, 1, 2), "price": Decimal("-1.50")}
    engine.append([written | {"n": n, "s": place} for n in (-1, 2)])
    row = {"u": str(u), "day": "2026-01-02", "price": "-1.50", "n": -1, "s": place}

    assert engine.subject.get(f"{u}/2026-01-02/-1.5/-1/a%2Fb") == row
    assert engine.subject.get(f"{u}/2026-01-02/-1.5/1/a%2Fb") is None
    assert engine.subject.lookup([row, row | {"s": {"region": "a"}}]) == [row, None]
    path = engine.subject.path
    refused(server.http.get(f"{path}/rows/{u}"), 400, "/{u}/{day}/{price}/{n}/{region}")
    refused(server.http.get(f"{path}/rows/{u}/monday/1/1/a"), 400, "key column day")
    refused(server.http.post(f"{path}/lookup", json=[row, row | {"s": None}]), 400, "s")


def test_a_warm_lookup_on_s3_fetches_one_page_a_column(start_fake_s3_server, fake_s3):
    def row(key):
        digest = hashlib.sha256(b"%d" % key).hexdigest()
        return {"id": key, "noise": digest, "kind": f"kind {key % 7}", "day": key % 365}

    server = start_fake_s3_server("--table-default", "frazil.services.enabled=false")
    subject = Subject(server, server.new_namespace())
    subject.write([row(key) for key in range(60_000)], create=True, key="id")
    assert subject.get(1) == row(1)
    for key in (59_999, 30_000, 2):
        before = len(fake_s3.requests)
        assert subject.get(key) == row(key)
        assert sum("Range" in each.headers for each in fake_s3.requests[before:]) == 4


def test_lookups_take_csv_and_give_locations(server):
    engine = new_table(server)
    file = engine.append(keyed_rows(5, 6, 7))
    path, csv = f"{engine.subject.path}/lookup", {"Content-Type": "text/csv"}
    found = lines(server.http.post(path, data="other,id\na,7\nb,8\nc,7\nd,5\n", headers=csv))
    assert found == [*keyed_rows(7), None, *keyed_rows(7, 5)]
    place = {"file": file["file_path"], "position": 1}
    assert engine.subject.lookup([{"id": 6}, {"id": 9}], locations=True) == [place, None]
    assert engine.subject.get(6, locations=True) == place
    assert engine.subject.lookup([]) == []
    assert [len(engine.subject.rows(limit=limit)) for limit in (0, 2, 9)] == [0, 2, 3]
    refused(server.http.post(path, data="id\n5\nsix\n", headers=csv), 400, "six")
    refused(server.http.post(path, json=[{"v": "x"}]), 400, "id")


def test_a_table_with_no_key_or_no_rows(server):
    assert_found(new_table(server), [])
    unkeyed = new_table(server, schema=struct(field(1, "id", "long")))
    refused(server.http.get(f"{unkeyed.subject.path}/rows/1"), 400, "identifier")


@pytest.mark.parametrize("version", [2, 3])
def test_deletes_time_travel_and_branches(server, version):
    engine = new_table(server, version)
    subject = engine.subject
    file = engine.append(keyed_rows(1, 2, 3))
    first = engine.head
    subject.commit(set_ref("side", first), set_ref("tag", first, "tag"))
    eventually(lambda: datetime.datetime.now().timestamp() * 1000 > first["timestamp-ms"] + 2)
    engine.delete(file, [0])
    assert_found(engine, keyed_rows(2, 3))
    engine.commit(engine.equality_deletes([{"id": 2}]), engine.data_file(keyed_rows(2, v="new")))
    assert_found(engine, keyed_rows(2, v="new") + keyed_rows(3))
    engine.commit(engine.equality_deletes([{"v": "x"}]))
    Engine(subject, "side").append(keyed_rows(4))
    subject.run("compact", full=True)

    assert_found(engine, keyed_rows(2, v="new"))
    assert_found(engine, keyed_rows(1, 2, 3, 4), branch="side")
    then_ms = engine.metadata["snapshot-log"][0]["timestamp-ms"]
    moment = datetime.datetime.fromtimestamp((then_ms + 0.5) / 1000, datetime.UTC).isoformat()
    for view in [
        {"branch": "tag"},
        {"snapshot_id": first["snapshot-id"]},
        {"as_of": then_ms},
        {"as_of": moment},
        {"branch": "side", "as_of": first["timestamp-ms"]},
    ]:
        assert_found(engine, keyed_rows(1, 2, 3), **view)
    for query, code, words in [
        ("as-of=1", 404, "as old as"),
        ("as-of=yesterday", 400, "as-of"),
        ("branch=missing", 404, "missing"),
        ("snapshot-id=1", 404, "no snapshot"),
        ("snapshot-id=1&branch=side", 400, "cannot go with"),
        ("snapshot=1", 400, "snapshot-id"),
    ]:
        refused(server.http.get(f"{subject.path}/rows/1?{query}"), code, words)


def test_the_index_follows_whatever_other_writers_do(server):
    engine = new_table(server)
    engine.append(keyed_rows(1, 2))
    first = engine.head
    assert_found(engine, keyed_rows(1, 2))
    table = engine.subject.load()
    table.upsert(pa.Table.from_pylist(keyed_rows(1, v="py"), table.schema().as_arrow()))
    assert_found(engine, keyed_rows(1, v="py") + keyed_rows(2))
    attach_duckdb(server).execute(f"UPDATE c.{engine.subject.identifier[0]}.t SET v = 'duck'")
    assert_found(engine, keyed_rows(1, 2, v="duck"))
    old = engine.files() + engine.delete_files()
    engine.commit(engine.data_file(keyed_rows(2, 1, v="duck")), remove=old, operation="replace")
    assert engine.subject.get(1, locations=True)["position"] == 1
    engine.subject.commit(set_ref("main", first))
    assert_found(engine, keyed_rows(1, 2))
    engine.append(keyed_rows(1, v="twice"))
    assert engine.subject.get(1)["v"] == "twice"


def test_the_key_may_be_widened_or_changed(server):
    columns = [field(1, "id", "int", True), field(2, "v", "string", True)]
    engine = new_table(server, schema=struct(*columns, key=(1,)))
    engine.append(keyed_rows(-1))
    assert engine.subject.get(-1)
    for key, value in [(1, -1), (2, "x")]:
        schema = struct(field(1, "wide", "long", True), columns[1], key=(key,))
        engine.subject.commit(
            update("add-schema", schema=schema), update("set-current-schema", schema_id=-1)
        )
        assert engine.subject.get(value) == {"wide": -1, "v": "x"}
    assert engine.subject.get(-1, snapshot_id=engine.head["snapshot-id"]) == keyed_rows(-1)[0]


def test_a_deleted_or_damaged_cache_changes_no_answer(start_server):
    server = start_server()
    engine = new_table(server)
    engine.append(keyed_rows(1, 2, 3))
    engine.subject.run("index")
    cache = server.data_dir / "cache"

    def flip(contents):
        middle = len(contents) // 2
        return contents[:middle] + bytes(byte ^ 1 for byte in contents[middle:])

    for damage in (flip, lambda contents: contents[:10], None):
        server.stop()
        files = [path for path in cache.rglob("*") if path.is_file()]
        assert files
        for path in files if damage else []:
            path.write_bytes(damage(path.read_bytes()))
        if not damage:
            shutil.rmtree(cache)
        server.start()
        assert_found(engine, keyed_rows(1, 2, 3))
        engine.subject.run("index")
