"""What people do in Spark, with frazil as the catalog."""

import pytest

from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows
from tests.support.tables import Subject

pytestmark = pytest.mark.engines


@pytest.fixture
def table(namespace):
    return f"{namespace}.t"


@pytest.fixture
def subject(server, namespace):
    return Subject(server, namespace)


def test_namespaces_and_tables(spark, namespace, table):
    inner = f"{namespace}.`in ner`"
    spark.run(
        f"create namespace {inner} with properties ('a' = '1')",
        f"alter namespace {inner} set properties ('a' = '2')",
        f"create table {table} (id bigint)",
        f"alter table {table} rename to {inner}.`u+v`",
    )
    assert spark.tuples(f"show namespaces in {namespace}") == [(inner,)]
    assert "(a,2)" in dict(spark.tuples(f"describe namespace extended {inner}"))["Properties"]
    assert [name for _, name, _ in spark.tuples(f"show tables in {inner}")] == ["u+v"]
    for statement, error in {
        f"select * from {table}": "TABLE_OR_VIEW_NOT_FOUND",
        f"create table {inner}.`u+v` (id int)": "TABLE_OR_VIEW_ALREADY_EXISTS",
        f"create namespace {inner}": "SCHEMA_ALREADY_EXISTS",
        f"drop namespace {inner}": "SCHEMA_NOT_EMPTY|NamespaceNotEmpty",
    }.items():
        with pytest.raises(Exception, match=error):
            spark.run(statement)
    spark.run(f"drop table {inner}.`u+v` purge", f"drop namespace {inner}")
    assert spark.tuples(f"show namespaces in {namespace}") == []


def test_schema_spec_and_order_evolve(spark, table, subject):
    spark.run(
        f"create table {table} (id int not null, v string, old int) partitioned by (bucket(2, id))",
        f"insert into {table} values (1, 'a', 0), (2, 'b', 0)",
        f"alter table {table} alter column id type bigint",
        f"alter table {table} rename column v to w",
        f"alter table {table} drop column old",
        f"alter table {table} add column n int after id",
        f"alter table {table} replace partition field id_bucket with truncate(1, w)",
        f"alter table {table} write ordered by w desc",
        f"alter table {table} set identifier fields id",
        f"insert into {table} values (3, 3, 'c')",
    )
    assert subject.write([{"id": 1, "n": 1, "w": "z"}]) == {"updated": 1}
    subject.run("compact", full=True)
    assert spark.tuples(f"select * from {table}") == [(1, 1, "z"), (2, None, "b"), (3, 3, "c")]
    assert spark.tuples(f"select id from {table} where id = 2 or w = 'z'") == [(1,), (2,)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_create_and_replace_as_select(spark, table, subject, version):
    options = f"tblproperties ('format-version' = '{version}')"
    spark.run(f"create table {table} partitioned by (id) {options} as select id from range(2)")
    assert_rows(subject, [{"id": 0}, {"id": 1}])
    spark.run(f"replace table {table} {options} as select 7L as id, 'a' as v")
    assert_rows(subject, [{"id": 7, "v": "a"}])
    assert subject.metadata()["format-version"] == version


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_row_changes_alternate_with_frazils(spark, server, version, mode):
    modes = {f"write.{verb}.mode": mode for verb in ("merge", "update", "delete")}
    subject = new_table(server, version, modes, partition_by=[(1, "bucket[2]")]).subject
    table = ".".join(subject.identifier)
    spark.run(f"insert into {table} select id, 'spark' from range(8)")
    assert subject.write([{"id": 0, "v": "frazil"}, {"id": 8, "v": "frazil"}]) == {
        "inserted": 1,
        "updated": 1,
    }
    spark.run(
        f"merge into {table} t using"
        " (select * from values (0, 'merged'), (1, null), (9, 'merged') s (id, v)) s"
        " on t.id = s.id when matched and s.v is null then delete"
        " when matched then update set * when not matched then insert *",
        f"update {table} set v = 'updated' where id = 2",
    )
    assert subject.write([{"id": 1}, {"id": 3}], op="delete") == {"deleted": 1, "skipped": 1}
    spark.run(f"delete from {table} where id in (4, 5)")

    expected = {0: "merged", 2: "updated", 6: "spark", 7: "spark", 8: "frazil", 9: "merged"}
    rows = {key: {"id": key, "v": v} for key, v in expected.items()}
    for service in ("index", "compact"):
        subject.run(service, **({"full": True} if service == "compact" else {}))
        assert subject.lookup([{"id": key} for key in range(10)]) == [*map(rows.get, range(10))]
        assert dict(spark.tuples(f"select * from {table}")) == expected
        assert_rows(subject, rows.values())


def test_time_travel_branches_and_tags(spark, server):
    subject = Subject.create(server)
    table = ".".join(subject.identifier)
    subject.write([{"id": 1, "v": "a"}])
    first = subject.load().current_snapshot()
    spark.run(f"alter table {table} create tag first", f"alter table {table} create branch audit")
    spark.run(f"insert into {table}.branch_audit values (2, 'b')")
    subject.write([{"id": 1, "v": "c"}], branch="audit")
    assert subject.get(2, branch="audit") == {"id": 2, "v": "b"} and subject.get(2) is None

    spark.call(f"fast_forward('{table}', 'main', 'audit')")
    assert spark.tuples(f"select * from {table}") == [(1, "c"), (2, "b")]
    moment = f"timestamp as of timestamp_millis({first.timestamp_ms})"
    for past in ("version as of 'first'", f"version as of {first.snapshot_id}", moment):
        assert spark.tuples(f"select * from {table} {past}") == [(1, "a")]

    spark.call(f"rollback_to_snapshot('{table}', {first.snapshot_id})")
    spark.run(f"alter table {table} drop branch audit", f"alter table {table} drop tag first")
    assert subject.lookup([{"id": 1}, {"id": 2}]) == [{"id": 1, "v": "a"}, None]
    assert list(subject.metadata()["refs"]) == ["main"]


def test_a_staged_write_is_published(spark, server):
    subject = Subject.create(server, properties={"write.wap.enabled": "true"})
    table = ".".join(subject.identifier)
    spark.run("set spark.wap.id = checked")
    try:
        spark.run(f"insert into {table} values (1, 'staged')")
    finally:
        spark.run("reset spark.wap.id")
    subject.write([{"id": 2, "v": "direct"}])
    assert subject.get(1) is None
    spark.call(f"publish_changes('{table}', 'checked')")
    assert subject.get(1) == {"id": 1, "v": "staged"}


def test_a_stream_resumes_across_compactions(spark, server, tmp_path):
    source, sink = (Subject.create(server) for _ in range(2))

    def drain():
        stream = spark.session.readStream.table(".".join(source.identifier)).writeStream
        stream = stream.trigger(availableNow=True).option("checkpointLocation", str(tmp_path))
        stream.toTable(".".join(sink.identifier)).awaitTermination()

    for keys in ([1, 2], [3, 4]):
        for key in keys:
            source.write(keyed_rows(key), op="insert")
        source.run("compact", full=True)
        drain()
        sink.run("compact", full=True)
    assert_rows(sink, keyed_rows(1, 2, 3, 4))


def test_a_warehouse_on_s3(spark, s3_server):
    spark.add_catalog("lake", s3_server, **s3_server.client_properties)
    subject = Subject(s3_server, s3_server.new_namespace())
    table = ".".join(["lake", *subject.identifier])
    spark.run(f"create table {table} partitioned by (v) as select id, 'a b+é' as v from range(2)")
    subject.write([{"id": 2, "v": "a b+é"}, {"id": 3, "v": "c/d%"}])
    subject.run("compact")
    assert spark.tuples(f"select id from {table} where v = 'a b+é'") == [(0,), (1,), (2,)]
    assert spark.tuples(f"select id from {table} where v = 'c/d%'") == [(3,)]


def test_views(spark, server, namespace, table, subject):
    view, renamed = f"{namespace}.v", f"{namespace}.w"
    spark.run(
        f"create table {table} as select id from range(4)",
        f"create view {view} (n comment 'a key') as select id from {table} where id < 2",
        f"alter view {view} set tblproperties ('team' = 'sales')",
    )
    assert spark.tuples(f"select n from {view}") == [(0,), (1,)]
    assert ("team", "sales") in spark.tuples(f"show tblproperties {view}")
    spark.run(f"create or replace view {view} as select max(id) as top from {table}")
    spark.run(f"alter view {view} rename to {renamed}")
    subject.write([{"id": 9}])
    assert spark.tuples(f"select top from {renamed}") == [(9,)]
    assert [name for _, name, _ in spark.tuples(f"show views in {namespace}")] == ["w"]
    for statement in (f"create table {renamed} (id int)", f"create view {table} as select 1 as n"):
        with pytest.raises(Exception, match=r"(?i)already.exists"):
            spark.run(statement)
    spark.run(f"drop view {renamed}")
    assert spark.tuples(f"show views in {namespace}") == []
