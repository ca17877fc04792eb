"""Every type, key and transform through POST rows, judged by pyarrow and PyIceberg."""

import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import transforms as tf
from pyiceberg import types as t
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema

from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.handmade_tables import Engine
from tests.support.judges import assert_rows, duckdb_rows, pyiceberg_rows
from tests.support.random_tables import random_schema, random_table
from tests.support.rest import ok
from tests.support.server import namespace_path
from tests.support.tables import MANUAL, Subject

KEY = t.NestedField(900, "pk", t.LongType(), required=True)


def create_raw(server, schema, version):
    """PyIceberg will not create a table with the types and defaults of format v3."""
    subject = Subject(server, server.new_namespace())
    properties = MANUAL | {"format-version": str(version)}
    body = {"name": "t", "schema": schema, "properties": properties}
    ok(server.http.post(namespace_path(subject.identifier[0]) + "/tables", json=body))
    return subject


def read_file(file):
    return pq.read_table(file["file_path"].removeprefix("file://"))


SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(8, 80))]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_nested_rows_survive_upserts(server, seed):
    rng, version = random.Random(seed), 2 + seed % 2
    others = random_schema(rng, format_version=version)
    schema = Schema(KEY, *others.fields, identifier_field_ids=[KEY.field_id])
    subject = create_raw(server, schema.model_dump(mode="json"), version)
    expected = {}
    for as_parquet in (False, True, False):
        keys = rng.sample(range(80), 50)
        batch = random_table(rng, others, len(keys)).add_column(0, "pk", [keys])
        body = io.BytesIO()
        pq.write_table(batch, body)
        subject.write(body.getvalue() if as_parquet else json_rows(batch))
        expected |= dict(zip(keys, json_rows(batch), strict=True))
    in_order = [expected[key] for key in sorted(expected)]
    assert_same_rows(subject.lookup([{"pk": key} for key in sorted(expected)]), in_order)

    subject.run("compact", full=True)
    (file,) = Engine(subject).files()
    stored = json_rows(read_file(file).select(batch.column_names))
    assert_same_rows(sorted(stored, key=lambda row: row["pk"]), in_order)


KEYS = {
    "string": ([t.StringType()], [[""], ["a"], ["a\0"], ["a/b+c"], ["é" * 300]]),
    "uuid": ([t.UUIDType()], [[f"f79c3e09-677c-4bbd-a479-3f349cb785e{i}"] for i in range(3)]),
    "decimal": ([t.DecimalType(30, 2)], [["-1.28"], ["0.00"], ["1" * 28 + ".01"]]),
    "composite": ([t.StringType(), t.StringType()], [["a", "bc"], ["ab", "c"], ["abc", ""]]),
    "mixed": (
        [t.DateType(), t.BooleanType(), t.BinaryType()],
        [["1969-12-31", True, "00"], ["1969-12-31", False, "00"], ["2026-01-01", True, ""]],
    ),
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_every_kind(server, kind):
    types, values = KEYS[kind]
    parts = [t.NestedField(i + 2, f"k{i}", part, required=True) for i, part in enumerate(types)]
    ids = [part.field_id for part in parts]
    schema = Schema(t.NestedField(1, "n", t.IntegerType()), *parts, identifier_field_ids=ids)
    subject = Subject.create(server, schema)
    keys = [{f"k{i}": part for i, part in enumerate(value)} for value in values]
    assert subject.write([key | {"n": -1} for key in keys]) == {"inserted": len(keys)}
    rows = [{"n": n} | key for n, key in enumerate(keys)]
    assert subject.write(rows) == {"updated": len(keys)}
    assert subject.write(keys[:1], op="delete") == {"deleted": 1}
    assert subject.lookup(keys) == [None, *rows[1:]]
    for judged in (pyiceberg_rows(subject), duckdb_rows(subject)):
        assert [row["n"] for row in judged] == list(range(1, len(keys)))


TIMES = ["1969-12-31T23:59:59.999999", "1970-01-01T00:00:00", "2026-03-31T22:31:08"]
SOURCES = {
    "long": (t.LongType(), [-11, -1, 0, 34, 2**40]),
    "string": (t.StringType(), ["", "iceberg", "한글 key/1"]),
    "decimal": (t.DecimalType(9, 2), ["-1.28", "10.65", "14.20"]),
    "date": (t.DateType(), ["1969-12-31", "1970-01-01", "2026-03-31"]),
    "timestamp": (t.TimestampType(), TIMES),
    "timestamptz": (t.TimestamptzType(), [time + "+00:00" for time in TIMES]),
    "binary": (t.BinaryType(), ["", "00ff", "0001020304"]),
    "boolean": (t.BooleanType(), [True, False]),
}
TRANSFORMS = [
    *((tf.IdentityTransform(), source) for source in SOURCES),
    *((tf.BucketTransform(16), source) for source in list(SOURCES)[:-1]),
    *((tf.TruncateTransform(3), source) for source in ["long", "string", "decimal", "binary"]),
    *((by(), "timestamptz") for by in [tf.YearTransform, tf.MonthTransform, tf.HourTransform]),
    *((by(), "date") for by in [tf.YearTransform, tf.MonthTransform, tf.DayTransform]),
    (tf.DayTransform(), "timestamp"),
    (tf.VoidTransform(), "long"),
]


@pytest.mark.parametrize(("transform", "source"), TRANSFORMS, ids=str)
def test_rows_land_in_the_partition_that_pyiceberg_computes(server, transform, source):
    kind, values = SOURCES[source]
    schema = Schema(KEY, t.NestedField(2, "c", kind), identifier_field_ids=[KEY.field_id])
    spec = PartitionSpec(PartitionField(2, 1000, transform, "1st 한글"))
    subject = Subject.create(server, schema, partition_spec=spec)
    subject.write([{"pk": i, "c": value} for i, value in enumerate([*values, None] * 2)])

    partitions, count = [], 0
    for task in subject.load().scan().plan_files():
        column = pq.read_table(task.file.file_path.removeprefix("file://"))["c"]
        if pa.types.is_temporal(column.type):
            column = column.cast(pa.int32() if source == "date" else pa.int64())
        assert {transform.transform(kind)(v) for v in column.to_pylist()} == {
            task.file.partition[0]
        }
        partitions.append(task.file.partition[0])
        count += len(column)
    assert len(set(partitions)) == len(partitions) and count == 2 * len(values) + 2
    assert len(duckdb_rows(subject, "c is not null", "pk")) == 2 * len(values)


def test_upserts_follow_an_evolved_spec_and_schema(server):
    subject = Subject.create(server)
    subject.write([{"id": i, "v": "ab"[i % 2]} for i in range(6)])
    with subject.load().update_spec() as spec:
        spec.add_identity("v")
    subject.write([{"id": 0, "v": "c"}])
    with subject.load().update_schema() as schema:
        schema.rename_column("v", "w").add_column("x", t.LongType())
    with subject.load().update_spec() as spec:
        spec.add_field("id", tf.BucketTransform(2))
    subject.write([{"id": 0, "w": "d", "x": 1}, {"id": 1, "w": "d"}, {"_op": "-D", "id": 2}])
    old = [{"id": i, "w": "ab"[i % 2], "x": None} for i in range(3, 6)]
    assert_rows(subject, [{"id": 0, "w": "d", "x": 1}, {"id": 1, "w": "d", "x": None}, *old])


@pytest.mark.parametrize("engine", ["last-row", "partial-update"])
def test_a_column_left_out_takes_its_write_default(server, engine):
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": True},
        {"id": 2, "name": "state", "type": "string", "required": True, "write-default": "new"},
        {"id": 3, "name": "n", "type": "int", "required": False, "write-default": 7},
    ]
    subject = create_raw(
        server, {"type": "struct", "fields": fields, "identifier-field-ids": [1]}, 3
    )
    subject.set_properties({"frazil.merge.engine": engine})
    subject.write([{"id": 1}, {"id": 2, "state": "paid", "n": 1}])
    subject.write([{"id": 2, "n": 2}])
    state = "new" if engine == "last-row" else "paid"
    assert_rows(subject, [{"id": 1, "state": "new", "n": 7}, {"id": 2, "state": state, "n": 2}])


@pytest.mark.parametrize("engine", ["last-row", "partial-update"])
def test_a_struct_is_written_whole(server, engine):
    members = [
        {"id": 3, "name": "must", "type": "int", "required": True},
        {"id": 4, "name": "n", "type": "int", "required": False, "write-default": 7},
    ]
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": True},
        {"id": 2, "name": "s", "type": {"type": "struct", "fields": members}, "required": False},
    ]
    subject = create_raw(
        server, {"type": "struct", "fields": fields, "identifier-field-ids": [1]}, 3
    )
    subject.set_properties({"frazil.merge.engine": engine})
    reply = subject.post([{"id": 1}, {"id": 2, "s": {"n": 1}}])
    assert reply.status_code == 400 and "line 2, column s.must" in reply.text
    subject.write([{"id": 1, "s": {"must": 1}}, {"_op": "-D", "id": 2, "s": {}}])
    subject.write([{"id": 3, "s": {}}], op="delete")
    assert subject.rows() == [{"id": 1, "s": {"must": 1, "n": 7}}]


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_equality_deletes_of_other_engines_count(server, mode):
    subject = Subject.create(server, properties=MANUAL | {"frazil.write.mode": mode})
    subject.write([{"id": i, "v": v} for i, v in enumerate("abcd")])
    engine = Engine(subject)
    engine.commit(engine.equality_deletes([{"id": 0}]), engine.equality_deletes([{"v": "b"}]))
    assert subject.write([{"id": 0, "v": "b"}], op="insert") == {"inserted": 1}
    assert subject.write([{"id": 1}, {"id": 2}], op="delete") == {"deleted": 1, "skipped": 1}
    assert duckdb_rows(subject) == [{"id": 0, "v": "b"}, {"id": 3, "v": "d"}]


def test_a_vector_takes_in_the_position_deletes_from_before_an_upgrade(server):
    subject = Subject.create(server)
    subject.write([{"id": i, "v": "x"} for i in range(4)])
    subject.write([{"id": 0}], op="delete")
    subject.commit({"action": "upgrade-format-version", "format-version": 3})
    subject.write([{"id": 1, "v": "y"}])
    assert [(f["file_format"], f["record_count"]) for f in Engine(subject).delete_files()] == [
        ("PUFFIN", 2)
    ]
    assert_rows(subject, [{"id": 1, "v": "y"}, {"id": 2, "v": "x"}, {"id": 3, "v": "x"}])


def test_a_table_with_a_variant_column_is_refused_by_name(server):
    fields = [{"id": 1, "name": "doc", "type": "variant", "required": False}]
    reply = create_raw(server, {"type": "struct", "fields": fields}, 3).post([{"doc": None}])
    assert reply.status_code == 406 and "doc has type variant" in reply.text
