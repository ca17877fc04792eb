"""Spark with Delta reads a mirrored table as PyIceberg does, and cannot change it."""

import datetime

import pytest
from pyiceberg.types import StringType

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.imports import in_order
from tests.support.judges import stored_files
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.rest import field, update
from tests.support.tables import NO_HISTORY, Subject

pytestmark = pytest.mark.engines


@pytest.fixture(scope="module")
def delta(spark):
    return spark.with_delta()


def name_of(mirror):
    return f"delta.`{mirror.location}`"


def read(delta, mirror, rest=""):
    return in_order(delta.rows(f"select * from {name_of(mirror)} {rest}"))


@pytest.mark.parametrize("version", [pytest.param(2, marks=pytest.mark.full), 3])
def test_upserts_renames_compaction_and_cleaning(server, delta, version):
    every_third = {"frazil.mirror.checkpoint-interval": "3"}
    table = new_table(server, version, MIRRORED | every_third).subject
    mirror = Mirror(table)
    table.write(keyed_rows(*range(1000)))
    table.write(keyed_rows(1, 2, v="inline"))
    table.write(keyed_rows(*range(0, 1000, 7), v="in a file"))
    table.load().update_schema().rename_column("v", "w").commit()
    table.load().update_schema().add_column("v", StringType()).commit()
    table.write([{"id": 3, "v": "new v", "w": "new w"}, {"id": 4, "_op": "-D"}])
    table.run("compact", full=True)
    table.write([{"id": 5, "v": "last"}])
    mirror.run()

    described = delta.session.sql(f"describe history {name_of(mirror)}").collect()
    history = sorted((row.version, row.operationParameters["snapshotId"]) for row in described)
    snapshots = table.metadata()["snapshots"]
    assert history == [(n, str(one["snapshot-id"])) for n, one in enumerate(snapshots)]
    for number, snapshot_id in history:
        assert read(delta, mirror, f"version as of {number}") == mirror.expected(int(snapshot_id))
    where = "v = 'new v' or w = 'inline'"
    expected = mirror.expected(snapshots[3]["snapshot-id"], where)
    assert read(delta, mirror, f"version as of 3 where {where}") == expected != []
    moment = datetime.datetime.fromtimestamp(snapshots[2]["timestamp-ms"] / 1000, datetime.UTC)
    as_of = f"timestamp as of '{moment.isoformat()}'"
    assert read(delta, mirror, as_of) == mirror.expected(snapshots[2]["snapshot-id"])

    table.set_properties(NO_HISTORY)
    for service in ("clean", "mirror", "mirror", "clean"):
        table.run(service)
    assert (mirror.numbers(), mirror.vector_files()) == ([5], set())
    assert read(delta, mirror) == mirror.expected()
    assert delta.tuples(f"select count(*) from {name_of(mirror)}") == [(999,)]


def test_what_spark_wrote_as_iceberg(server, spark, delta):
    table = Subject(server, server.new_namespace())
    name = ".".join(table.identifier)
    spark.run(
        f"""create table {name} (id long, `a b` string, f double, d decimal(30, 2), day date,
            at timestamp, naive timestamp_ntz, s struct<x: int, g: double>, l array<struct<y: int>>,
            m map<string, int>) partitioned by (days(at))
            tblproperties ('frazil.mirror' = 'delta', 'frazil.services.enabled' = 'false',
                'write.delete.mode' = 'merge-on-read')""",
        f"""insert into {name} select id, 'text', if(id = 2, double('nan'), id), id + 0.25,
            date '1500-01-01', timestamp '2024-01-01 00:00:00.000999',
            timestamp_ntz '1500-01-01 01:02:03.000004',
            if(id = 0, null, named_struct('x', id, 'g', 0.5d)),
            array(named_struct('y', id)), map('k', id) from range(0, 4, 1, 1)""",
        f"delete from {name} where id = 1",
        f"alter table {name} rename column s.x to z",
    )
    mirror = Mirror(table)
    mirror.assert_current()
    assert read(delta, mirror) == mirror.expected()
    narrow = (
        "at > timestamp '2024-01-01 00:00:00.0005' and day = date '1500-01-01' and d = 3.25"
        " and naive = timestamp_ntz '1500-01-01 01:02:03.000004' and s.z = 3"
    )
    assert [row["id"] for row in read(delta, mirror, f"where {narrow}")] == [3]
    assert [row["id"] for row in read(delta, mirror, "where s.g is null")] == [0]


def test_writers_are_kept_out_and_a_stopped_mirror_is_refused(server, delta):
    table = new_table(server, 2, MIRRORED).subject
    mirror = Mirror(table)
    table.write(keyed_rows(1))
    table.write(keyed_rows(2))
    mirror.run()
    before, name = stored_files(mirror.location), name_of(mirror)
    delta.session.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    for statement in (
        f"insert into {name} values (3, 'x')",
        f"delete from {name} where id = 1",
        f"optimize {name}",
        f"vacuum {name} retain 0 hours",
        f"alter table {name} set tblproperties ('a' = 'b')",
    ):
        with pytest.raises(Exception, match=r"(?i)frazilReadOnlyMirror"):
            delta.run(statement)
    assert before <= stored_files(mirror.location)
    assert mirror.numbers() == [0, 1]

    schema = table.metadata()["schemas"][0]
    odd = schema | {"fields": [*schema["fields"], field(3, "t", "time")]}
    table.commit(update("add-schema", schema=odd), update("set-current-schema", schema_id=-1))
    mirror.run()
    with pytest.raises(Exception, match=r"(?i)frazilMirrorStopped"):
        read(delta, mirror)
    table.commit(update("set-current-schema", schema_id=0))
    mirror.run()
    assert read(delta, mirror) == keyed_rows(1, 2)
    assert read(delta, mirror, "version as of 0") == keyed_rows(1)
