"""Spark, with its scans planned by the server."""

import pytest

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.readers import SparkReader, assert_reads
from tests.support.tables import Subject

pytestmark = pytest.mark.engines

FILTERS = [
    "true",
    "id in (3, 4, 99)",
    "z >= timestamp '2026-01-02 00:00:00' and d < date '2026-01-04'",
    "m > 2.50 or s like 'a1%'",
    "not (f < 3.5) and s is not null",
    "b = X'61'",
    "s is null",
]


@pytest.fixture(scope="module")
def planned(spark, shared_server):
    spark.add_catalog("planned", shared_server, **{"scan-planning-mode": "server"})
    return "planned"


@pytest.mark.parametrize("version", [2, 3])
def test_reads_and_deletes_agree_with_its_own_planning(spark, planned, namespace, version):
    table = f"{namespace}.t"
    spark.run(
        f"""create table {table} partitioned by (days(z), truncate(1, s), d, m, f, b)
        tblproperties ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read',
            'frazil.services.enabled' = 'false')
        as select id, timestamp '2026-01-01 00:00:00' + make_interval(0, 0, 0, int(id % 3)) z,
            date '2026-01-01' + int(id % 6) d, if(id % 6 = 0, null, concat('a', id)) s,
            cast(id % 6 as decimal(9, 2)) m, float(id % 6) f, X'61' b from range(24)""",
        f"delete from {table} where id in (3, 7)",
        f"delete from {planned}.{table} where id in (9, 10)",
    )
    assert spark.tuples(f"select count(*) from {planned}.{table}") == [(20,)]
    columns = "*, _file" + ", _row_id" * (version == 3)
    for condition in FILTERS:
        expected = spark.tuples(f"select {columns} from {table} where {condition}")
        assert expected
        assert (
            spark.tuples(f"select {columns} from {planned}.{table} where {condition}") == expected
        )
    assert len(spark.tuples(f"select id from {planned}.{table} limit 7")) == 7


def test_a_key_is_read_from_one_file(spark, planned, server):
    subject = Subject.create(server)
    for first in range(3):
        subject.write([{"id": i, "v": f"v{i}"} for i in range(first, 30, 3)])
    subject.run("index")
    for task in subject.load().scan().plan_files():  # Any other file would now fail the query.
        if task.file.lower_bounds[1][0] != 1:
            subject.load().io.delete(task.file.file_path)
    table = ".".join([planned, *subject.identifier])
    assert spark.tuples(f"select v from {table} where id = 16") == [("v16",)]


@pytest.mark.parametrize(("version", "layout"), [(2, "identity"), (3, "transforms")])
def test_every_type_and_filter(spark, planned, server, version, layout):
    reader = SparkReader(spark, planned)
    assert_reads(reader, reader.sample(server, version, layout))


@pytest.mark.parametrize("version", [2, 3])
def test_updates_equality_deletes_and_time_travel(spark, planned, server, version):
    engine = new_table(server, version, {"write.update.mode": "merge-on-read"})
    table = ".".join([planned, *engine.subject.identifier])
    engine.subject.write(keyed_rows(1, 2, 3, 4))
    first = engine.refresh().metadata["current-snapshot-id"]
    engine.subject.write(keyed_rows(2, v="y"))
    spark.run(f"update {table} set v = 'y' where id = 3")
    # Last, since a commit of Java's cannot read equality ids in PyIceberg's manifest schema.
    engine.refresh().commit(engine.equality_deletes([{"id": 1}]))
    assert spark.tuples(f"select * from {table}") == [(2, "y"), (3, "y"), (4, "x")]
    assert spark.tuples(f"select sum(id) from {table} version as of {first}") == [(10,)]
