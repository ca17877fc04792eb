"""Avro data and delete files are read as Parquet ones are, and rewritten as Parquet."""

import datetime
import json
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

from tests.integration.test_compaction import ID, SCHEDULED, evolve
from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.avro_files import avro_bytes, write_avro
from tests.support.handmade_tables import PATH_ID, POSITION_ID, keyed_rows, new_table
from tests.support.judges import assert_rows, lineage
from tests.support.random_tables import random_schema, random_table
from tests.support.rest import field, local_path, struct
from tests.support.tables import eventually

CODECS = ["null", "deflate", "snappy", "zstandard"]


def avro_file(engine, rows, partition=(), schema=None, **members):
    contents = avro_bytes(schema or engine.schema, pa.Table.from_pylist(rows), sync_interval=200)
    return engine.file(contents, len(rows), partition, file_format="AVRO", **members)


def record(*fields, name="row"):
    """Each field is a name, a type and perhaps an id."""
    members = [dict(zip(("name", "type", "field-id"), f, strict=False)) for f in fields]
    return {"type": "record", "name": name, "fields": members}


def add_written(engine, schema, records):
    file = engine.file(write_avro(schema, records), len(records), file_format="AVRO")
    engine.commit(file)
    return file


def rewritten(engine):
    engine.subject.run("compact")
    (file,) = engine.files()
    assert file["file_format"] == "PARQUET"
    return pq.ParquetFile(local_path(file["file_path"])).read()


@pytest.mark.parametrize("seed", range(12))
def test_values_of_every_type_survive(server, seed):
    rng, version = random.Random(seed), 2 + seed % 2
    schema = random_schema(rng, format_version=version)
    engine = new_table(server, version, schema=schema.model_dump(mode="json"))
    table = random_table(rng, engine.schema, 150)
    contents = avro_bytes(engine.schema, table, codec=CODECS[seed % 4], sync_interval=500)
    engine.commit(engine.file(contents, len(table), file_format="AVRO"))
    assert_same_rows(json_rows(rewritten(engine).select(table.column_names)), json_rows(table))


@pytest.mark.parametrize("version", [2, 3])
def test_lookups_upserts_and_compaction_work_on_them(server, version):
    engine = new_table(server, version)
    rows = [{"id": key, "v": f"v{key}"} for key in range(500)]
    engine.commit(avro_file(engine, rows))
    keys = [499, 0, 250, 251, 17, 700]
    found = engine.subject.lookup([{"id": key} for key in keys])
    assert found == [rows[key] if key < 500 else None for key in keys]
    assert engine.subject.write(keyed_rows(3, 500)) == {"updated": 1, "inserted": 1}
    rows = rows[:3] + rows[4:] + keyed_rows(3, 500)
    engine.subject.set_properties(SCHEDULED)
    eventually(lambda: {file["file_format"] for file in engine.files()} == {"PARQUET"})
    assert_rows(engine, rows)
    if version == 3:
        assert lineage(engine)[499] == (499, 1)


def test_avro_delete_files_apply(server):
    engine = new_table(server)
    data = engine.append(keyed_rows(*range(6)))
    positions = Schema(
        NestedField(PATH_ID, "file_path", StringType(), required=True),
        NestedField(POSITION_ID, "pos", LongType(), required=True),
    )
    engine.commit(
        avro_file(engine, [{"file_path": data["file_path"], "pos": 1}], (), positions, content=1),
        avro_file(engine, [{"id": 4}], content=2, equality_ids=[1]),
    )
    assert engine.subject.rows() == keyed_rows(0, 2, 3, 5)
    assert engine.subject.run("deletes")["result"]["converted-by-index"] == 1
    engine.subject.run("compact")  # Neither DuckDB nor PyIceberg reads Avro position deletes.
    assert not engine.delete_files()
    assert_rows(engine, keyed_rows(0, 2, 3, 5))


def test_columns_are_projected(server):
    old = [field(2, "part", "int"), field(3, "f", "float"), field(4, "gone", "string")]
    old += [field(5, "d", "date"), field(6, "n", "int"), field(7, "price", "decimal(5, 2)")]
    engine = new_table(server, 3, schema=struct(ID, *old), partition_by=[(2, "identity")])
    row = {"id": 1, "f": 1.5, "gone": "x", "d": datetime.date(1969, 12, 31), "n": -7}
    engine.commit(avro_file(engine, [row | {"price": Decimal("-1.28")}], [9]))
    evolve(
        engine,
        *(ID, old[0], field(3, "n", "double"), field(5, "d", "timestamp"), field(6, "f", "long")),
        field(7, "price", "decimal(20, 2)"),
        field(8, "gone", "string"),
        field(9, "added", "int", True, initial_default=7, write_default=8),
    )
    expected = {"id": 1, "part": 9, "n": 1.5, "d": datetime.datetime(1969, 12, 31), "f": -7}
    expected |= {"price": Decimal("-1.28"), "gone": None, "added": 7}
    assert rewritten(engine).select(list(expected)).to_pylist() == [expected]


def test_a_file_from_outside_iceberg_needs_a_name_mapping(server):
    counts = {"type": "map", "key-id": 7, "key": "string", "value-id": 8, "value-required": False}
    counts["value"] = struct(field(9, "n", "int"))
    columns = [field(2, "kind", "string"), field(3, "at", "timestamptz"), field(4, "u", "uuid")]
    columns += [field(5, "price", "decimal(9, 2)"), field(6, "counts", counts)]
    engine = new_table(server, schema=struct(ID, *columns))
    schema = record(
        ("id", "int"),
        ("extra", {"type": "array", "items": ["null", "string", "long"]}),
        ("kind", {"type": "enum", "name": "kind", "symbols": ["a", "b"]}),
        ("at", [{"type": "long", "logicalType": "timestamp-millis"}, "null"]),
        ("u", {"type": "string", "logicalType": "uuid"}),
        ("price", {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}),
        ("counts", {"type": "map", "values": record(("n", "int"), name="count")}),
    )
    row = {"id": 1, "kind": "b", "at": datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)}
    row |= {"u": uuid.UUID(int=5), "price": Decimal("1.28"), "counts": {"k": {"n": 3}}}
    add_written(engine, schema, [row | {"extra": [1, None, "x"]}])
    assert "no name mapping" in engine.subject.run("compact", "failed")["error"]

    mapping = [{"field-id": f.field_id, "names": [f.name]} for f in engine.schema.fields]
    value = {"field-id": 8, "names": ["value"], "fields": [{"field-id": 9, "names": ["n"]}]}
    mapping[-1]["fields"] = [{"field-id": 7, "names": ["key"]}, value]
    engine.subject.set_properties({"schema.name-mapping.default": json.dumps(mapping)})
    assert rewritten(engine).to_pylist() == [row | {"counts": [("k", {"n": 3})]}]


@pytest.mark.parametrize(
    ("kind", "written", "value", "words"),
    [
        ("int", "long", 2**31, "cannot be read as int"),
        ("float", "double", 0.1, "double cannot be read as float"),
        ("string", "bytes", b"\xff", "cannot be read as string"),
        ("fixed[2]", "bytes", b"abc", "cannot be read as fixed[2]"),
        ("timestamp", "long", 5, "long cannot be read as timestamp"),
        ("long", ["null", "long"], None, "it is required"),
        ("long", ["string", "long"], 1, "union cannot be read"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(server, kind, written, value, words):
    engine = new_table(server, schema=struct(field(1, "c", kind, True)))
    file = add_written(engine, record(("c", written, 1)), [{"c": value}])
    error = engine.subject.run("compact", "failed")["error"]
    assert words in error and file["file_path"] in error


def test_damage_is_found_and_nothing_is_lost(server):
    engine = new_table(server, schema=struct(ID, field(2, "v", "string")))
    rows = keyed_rows(*range(200))
    whole = avro_bytes(engine.schema, pa.Table.from_pylist(rows), sync_interval=200)
    between_blocks = whole.rindex(whole[-16:], 0, -16) + 16
    cases = [(whole[:between_blocks], 200, "fewer rows"), (whole[:-20], 200, "cut short")]
    cases += [(whole, 199, "more rows"), (whole, 0, "more rows"), (whole, 201, "fewer rows")]
    cases += [(whole[:-1] + bytes([whole[-1] ^ 1]), 200, "sync marker"), (b"", 1, "not an Avro")]
    rng = random.Random(0)
    for _ in range(25):  # A wrong byte may go unnoticed, but must not hurt the server.
        at = rng.randrange(len(whole))
        cases.append((whole[:at] + rng.randbytes(1) + whole[at + 1 :], 200, None))
    for contents, count, words in cases:
        file = engine.file(contents, count, file_format="AVRO")
        head = engine.commit(file, remove=engine.files())
        reply = server.http.post(f"{engine.subject.path}/services/compact?wait=true").json()
        if words:
            assert words in reply["error"] and file["file_path"] in reply["error"]
            assert engine.refresh().head == head
