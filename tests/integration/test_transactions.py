"""Commits to several tables at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import duck
from tests.support.rest import (
    SCHEMA,
    RawTable,
    RawView,
    add_to,
    append_change,
    assert_ref,
    first_updates,
    refused,
    snapshot,
    table_change,
    transact,
    update,
)


@pytest.fixture
def tables(server, namespace):
    return [RawTable(server.http, namespace, name).create() for name in "abc"]


def landed(reply):
    assert (reply.status_code, reply.text) == (204, "")


def creation(server, table, location=None):
    return table_change(
        table,
        *first_updates(location or f"{server.warehouse}/{table.namespace}"),
        *add_to("main", snapshot(1)),
        requires=[{"type": "assert-create"}],
    )


def test_all_tables_change_and_a_resend_changes_none(server, namespace, tables):
    a, b, c = tables
    new = RawTable(server.http, namespace, "new")
    untouched = c.load()
    changes = [
        append_change(a),
        # It adds no snapshot, and makes its own requirement false.
        table_change(
            b,
            update("add-schema", schema={"type": "struct", "fields": SCHEMA["fields"]}),
            update("set-current-schema", schema_id=-1),
            requires=[{"type": "assert-current-schema-id", "current-schema-id": 0}],
        ),
        table_change(c, requires=[assert_ref("main", None)]),
        creation(server, new),
    ]
    landed(transact(server.http, *changes))
    assert len(a.metadata["snapshots"]) == len(new.metadata["snapshots"]) == 1
    assert b.metadata["current-schema-id"] == 1
    assert c.load() == untouched

    a.append()
    before = [table.load() for table in (*tables, new)]
    landed(transact(server.http, *changes))
    assert [table.load() for table in (*tables, new)] == before
    c.drop()
    landed(transact(server.http, *changes))


def test_a_failed_transaction_changes_no_table(server, namespace, tables):
    a, b, c = tables
    new, other = RawTable(server.http, namespace, "new"), RawTable(server.http, namespace, "other")
    RawView(server.http, namespace).create()
    before = [table.load() for table in tables]
    stale = table_change(b, requires=[assert_ref("main", 5)])
    folder = f"{server.warehouse}/{namespace}"
    for change, code, kind, words in [
        (stale, 409, "CommitFailedException", f"expected 5 (table {namespace}.b)"),
        (table_change(other), 404, "NoSuchTableException", "Table does not exist"),
        (creation(server, b), 409, "CommitFailedException", "table already exists"),
        (creation(server, RawTable(server.http, namespace, "v")), 409, None, "View with same"),
        (table_change(b, update("nonsense")), 400, "BadRequestException", "nonsense"),
        (table_change(b, update("set-current-schema", schema_id=9)), 400, None, "9"),
        (table_change(a), 400, None, "twice"),
        ({"updates": []}, 400, None, 'table change 3: "identifier" is missing'),
        # These two fail only in the database's transaction, after other pointers have moved.
        (creation(server, other, folder + "/sub"), 400, None, "overlaps"),
        (table_change(b, update("set-location", location=folder)), 400, None, "overlaps"),
    ]:
        changes = [append_change(a), creation(server, new), change, append_change(c)]
        refused(transact(server.http, *changes), code, words, kind)
        assert [table.load() for table in tables] == before
        assert not new.exists() and not other.exists()
    landed(transact(server.http))


def test_transactions_in_any_order_among_single_commits(start_server):
    first = start_server()
    servers = [first, start_server(*first.shared_flags())]
    namespace = first.new_namespace()
    for name in "abc":
        RawTable(first.http, namespace, name).create()
    orders = ["abc", "cba", "ba", "ab", "a", "c"]

    def work(worker):
        http = servers[worker % 2].session()
        for turn in range(5):
            mark = update("set-properties", updates={f"{worker}.{turn}": "", "last": f"{worker}"})
            names = orders[worker]
            landed(
                transact(http, *(table_change(RawTable(http, namespace, n), mark) for n in names))
            )

    with ThreadPoolExecutor(len(orders)) as pool:
        list(pool.map(work, range(len(orders))))
    first.kill()
    first.start()
    for name in "abc":
        marks = set(RawTable(first.http, namespace, name).metadata["properties"])
        workers = [worker for worker, order in enumerate(orders) if name in order]
        expected = {f"{worker}.{turn}" for worker in workers for turn in range(5)}
        assert marks == expected | {"last", "write.parquet.compression-codec"}


def test_rivals_keep_two_tables_in_step(start_server):
    first = start_server()
    servers = [first, start_server(*first.shared_flags())]
    namespace = first.new_namespace()
    a, b = (RawTable(first.http, namespace, name).create() for name in "ab")

    def send(number, changes):
        return transact(servers[number % 2].session(), *changes).status_code

    with ThreadPoolExecutor(4) as pool:
        for turn in range(1, 6):
            one, other = ([append_change(a), append_change(b)] for _ in range(2))
            codes = list(pool.map(send, range(4), [one, one, other[::-1], other[::-1]]))
            assert codes in ([204, 204, 409, 409], [409, 409, 204, 204])
            for table, change in zip((a, b), one if codes[0] == 204 else other, strict=True):
                metadata = table.metadata
                assert len(metadata["snapshots"]) == turn
                assert metadata["current-snapshot-id"] == change["updates"][1]["snapshot-id"]


def test_duckdb_creates_as_select_and_commits_two_tables_over_a_compaction(server, namespace):
    engine = duck.connect("avro", "httpfs", "iceberg")
    engine.execute(
        f"attach '' as c (type iceberg, endpoint '{server.url}', authorization_type 'none');"
        f"use c.{namespace}; create table a as select 1 as x; create table b as select 1 as x;"
        "insert into a values (2); begin; insert into a values (3); insert into b values (4)"
    )
    a = RawTable(server.http, namespace, "a")
    reply = server.http.post(f"/frazil{a.path}/services/compact?full=true&wait=true")
    assert reply.json()["state"] == "completed"
    engine.execute("commit")
    operations = [added["summary"]["operation"] for added in a.metadata["snapshots"]]
    assert operations == ["append", "append", "replace", "append"]
    assert engine.execute("select x from a order by x").fetchall() == [(1,), (2,), (3,)]
    assert engine.execute("select x from b order by x").fetchall() == [(1,), (4,)]
