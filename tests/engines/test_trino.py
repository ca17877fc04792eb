"""Trino reads and writes tables on S3."""

from contextlib import closing

import pytest

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, in_order
from tests.support.readers import TrinoReader, assert_reads
from tests.support.samples import LAYOUTS
from tests.support.tables import Subject
from tests.support.trino import Trino

pytestmark = [pytest.mark.engines, pytest.mark.full]


@pytest.fixture(scope="module")
def trino(s3_server, tmp_path_factory):
    with closing(Trino(s3_server, tmp_path_factory.mktemp("trino"))) as running:
        running.wait_until_ready()
        yield running


def test_create_as_select_rename_and_drop(trino, s3_server):
    """Trino stages a table only where its namespace has a location, and fails if it does not."""
    namespace, warehouse = "trino", s3_server.flags[-1]
    trino.run(f"create schema frazil.{namespace} with (location = '{warehouse}/{namespace}')")
    trino.run(f"create table frazil.{namespace}.old as select bigint '1' as id, 'x' as v")
    trino.run(f"alter table frazil.{namespace}.old rename to frazil.{namespace}.t")
    assert_rows(Subject(s3_server, namespace), keyed_rows(1))
    trino.run(f"drop table frazil.{namespace}.t")
    assert trino.run(f"show tables from frazil.{namespace}") == []


def test_row_changes_alternate_with_frazils(trino, s3_server):
    subject = new_table(s3_server, partition_by=[(1, "bucket[2]")]).subject
    table = ".".join(["frazil", *subject.identifier])
    trino.run(f"insert into {table} values (1, 'a'), (2, 'a'), (3, 'a'), (4, 'a')")
    assert subject.write(keyed_rows(1, 5, v="b")) == {"updated": 1, "inserted": 1}
    trino.run(
        f"merge into {table} t using (values 1, 2) s (id) on t.id = s.id"
        " when matched and s.id = 2 then delete when matched then update set v = 'c'"
    )
    assert subject.write([{"id": 2}, {"id": 3}], op="delete") == {"deleted": 1, "skipped": 1}
    expected = [{"id": 1, "v": "c"}, {"id": 4, "v": "a"}, {"id": 5, "v": "b"}]
    assert in_order(trino.run(f"select * from {table}")) == expected
    subject.run("compact", full=True)
    trino.run(f"alter table {table} execute optimize")
    assert_rows(subject, expected)


@pytest.mark.parametrize("state", ["upserted", "compacted"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_type_and_filter(trino, s3_server, layout, state):
    reader = TrinoReader(trino)
    assert_reads(reader, reader.sample(s3_server, 2, layout).make(state))
