"""DuckDB writes through the catalog."""

import pytest

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, in_order
from tests.support.readers import DuckReader
from tests.support.tables import NO_HISTORY, Subject

pytestmark = pytest.mark.engines


@pytest.fixture
def query(server):
    return DuckReader(server).query


@pytest.mark.parametrize("version", [2, 3])
def test_row_changes_alternate_with_frazils(server, query, version):
    subject = new_table(server, version).subject
    table = ".".join(["frazil", *subject.identifier])
    query(f"insert into {table} select range, 'a' from range(6)")
    assert subject.write(keyed_rows(0, 6, v="b")) == {"updated": 1, "inserted": 1}
    query(f"update {table} set v = 'c' where id in (1, 6)")
    query(f"delete from {table} where id = 2")
    assert subject.write([{"id": 2}, {"id": 3}], op="delete") == {"deleted": 1, "skipped": 1}
    query(
        f"merge into {table} t using (values (4), (7)) s (id) on t.id = s.id"
        " when matched then delete when not matched then insert values (s.id, 'd')"
    )
    expected = [{"id": i, "v": v} for i, v in {0: "b", 1: "c", 5: "a", 6: "c", 7: "d"}.items()]
    assert_rows(subject, expected)
    assert subject.lookup([{"id": row["id"]} for row in expected]) == expected

    subject.set_properties(NO_HISTORY)
    subject.run("compact", full=True)
    subject.run("clean")
    assert in_order(query(f"select * from {table}")) == expected


@pytest.mark.parametrize("store", ["shared_server", "s3_server"])
def test_tables_are_created_altered_and_dropped(request, store):
    server = request.getfixturevalue(store)
    query, schema = DuckReader(server).query, f"duck_{store}"
    query(f"create schema frazil.{schema}")
    query(f"create table frazil.{schema}.t (id bigint, v text)")
    query(f"insert into frazil.{schema}.t values (1, 'x')")
    query(f"create table frazil.{schema}.copied as from frazil.{schema}.t")
    query(f"alter table frazil.{schema}.copied add column n int")
    assert_rows(Subject(server, schema, "copied"), [{"id": 1, "v": "x", "n": None}])
    query(f"drop table frazil.{schema}.t")
    assert server.catalog().list_tables(schema) == [(schema, "copied")]


def test_a_transaction_survives_a_compaction(server, query):
    subject = Subject.create(server)
    table = ".".join(["frazil", *subject.identifier])
    subject.write(keyed_rows(1))
    subject.write(keyed_rows(2))
    query("begin")
    query(f"insert into {table} values (3, 'x')")
    subject.run("compact", full=True)
    query("commit")
    assert_rows(subject, keyed_rows(1, 2, 3))


def test_one_transaction_writes_two_tables(server, query):
    subjects = [Subject.create(server) for _ in range(2)]
    query("begin")
    for subject in subjects:
        query(f"insert into frazil.{'.'.join(subject.identifier)} values (1, 'x')")
    assert [subject.rows() for subject in subjects] == [[], []]
    query("commit")
    assert [subject.rows() for subject in subjects] == [keyed_rows(1)] * 2
