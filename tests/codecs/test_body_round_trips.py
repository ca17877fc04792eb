"""Parquet bodies, random tables through every format, and damaged bodies."""

import csv
import datetime
import gzip
import io
import json
import random
import uuid
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.body_rows import Bodies, schema_of, types_of
from tests.support.random_tables import random_schema, random_table

NOON = datetime.datetime(2026, 3, 14, 12)
UUID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")


def parquet(table: pa.Table) -> bytes:
    out = io.BytesIO()
    pq.write_table(table, out, row_group_size=70)
    return out.getvalue()


def as_csv(rows: list[dict[str, Any]]) -> str:
    """With a first column that keeps a row of nulls from being blank."""

    def cell(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        return "" if value is None else '"' + text.replace('"', '""') + '"'

    out = io.StringIO()
    csv.writer(out).writerow(["_op", *rows[0]])
    out.writelines(",".join(["+I", *map(cell, row.values())]) + "\r\n" for row in rows)
    return out.getvalue()


def random_bodies(seed: int, count: int) -> tuple[Any, list[Any], list[bytes]]:
    rng = random.Random(seed)
    schema = random_schema(rng, format_version=3)
    table = random_table(rng, schema, count)
    rows = json_rows(table)
    ndjson = "\n".join(json.dumps(row, ensure_ascii=seed % 2 == 0) for row in rows)
    forms = [ndjson.encode(), as_csv(rows).encode(), parquet(table)]
    return json.loads(schema.model_dump_json()), rows, forms


@pytest.mark.parametrize("seed", range(25))
def test_random_tables(bodies: Bodies, seed: int) -> None:
    schema, rows, forms = random_bodies(seed, 150)
    for body in forms:
        assert_same_rows(bodies.rows(body, schema), rows)
    assert bodies.schema(forms[seed % 3], schema, evolve=1000) == schema
    assert len(bodies.rows(forms[2])) == len(rows)


@pytest.mark.parametrize("seed", range(8))
def test_damaged_bodies_never_crash(bodies: Bodies, seed: int) -> None:
    schema, _, forms = random_bodies(seed, 5)
    rng = random.Random(seed)
    for _ in range(24):
        body = bytearray(
            rng.choice([*forms, gzip.compress(forms[0]), forms[1].decode().encode("utf-16")])
        )
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(body) + 1)
            patch = rng.choice([b"", rng.randbytes(1), bytes([rng.choice(b'"{}[],\\\n0-e')])])
            body[at : at + rng.choice([0, 1, 1, 9])] = patch
        options = rng.choice([{}, {"evolve": 1000}])
        result = bodies.run(bytes(body), rng.choice([schema, schema, None]), **options)
        assert bool(result.stderr) == bool(result.returncode)


CONVERSIONS = [
    (pa.array([2**31 - 1]), "int", 2**31 - 1),
    (pa.array([7], pa.uint8()), "decimal(5, 2)", "7.00"),
    (pa.array([2**53]), "double", 2.0**53),
    (pa.array([42]), "string", "42"),
    (pa.array([1]), "boolean", True),
    (pa.array([42.0]), "int", 42),
    (pa.array([2.0**62]), "long", 2**62),
    (pa.array([19.99]), "decimal(9, 2)", "19.99"),
    (pa.array([0.1]), "float", 0.1),
    (pa.array([0.5], pa.float32()), "double", 0.5),
    (pa.array([Decimal("1.500")], pa.decimal128(38, 3)), "decimal(3, 1)", "1.5"),
    (pa.array(["14 Mar 2026"]), "date", "2026-03-14"),
    (pa.array(["12"]).dictionary_encode(), "long", 12),
    (pa.array([UUID.hex]), "uuid", str(UUID)),
    (pa.array([UUID.bytes]), "uuid", str(UUID)),
    (pa.array([b"text"]), "string", "text"),
    (pa.array([NOON], pa.timestamp("ns")), "timestamp", "2026-03-14T12:00:00"),
    (pa.array([NOON], pa.timestamp("ms")), "timestamptz", "2026-03-14T12:00:00+00:00"),
    (pa.array([NOON.replace(hour=0)], pa.timestamp("ns")), "date", "2026-03-14"),
    (pa.array([NOON.date()]), "timestamp", "2026-03-14T00:00:00"),
    (pa.array([None]), {"a": "int"}, None),
    (pa.array([{"A": 1}]), {"a": "int", "b": "int"}, {"a": 1, "b": None}),
    (pa.array([[{"key": "k", "value": 1}]]), ("string", "int"), {"keys": ["k"], "values": [1]}),
    (pa.array(["[1, 2]"]), ["int"], [1, 2]),
]


def test_parquet_columns_are_converted(bodies: Bodies) -> None:
    table = pa.table({f" C{index}": array for index, (array, _, _) in enumerate(CONVERSIONS)})
    schema = schema_of(**{f"c{index}": kind for index, (_, kind, _) in enumerate(CONVERSIONS)})
    [row] = bodies.rows(gzip.compress(parquet(table)), schema)
    assert_same_rows(list(row.values()), [expected for _, _, expected in CONVERSIONS])


@pytest.mark.parametrize(
    ("array", "kind", "words"),
    [
        (pa.array([None, 2**31]), "int", "2147483648 is not of type int"),
        (pa.array([None, 2**53 + 1]), "double", "9007199254740993 is not of type double"),
        (pa.array([None, 1.5]), "long", "1.5 is not of type long"),
        (pa.array([None, 0.1 + 0.2]), "decimal(9, 2)", "0.30000000000000004 is not of type"),
        (pa.array([None, 0.123456789012]), "float", "0.123456789012 is not of type float"),
        (pa.array([None, 1], pa.timestamp("ns")), "timestamp", "no finer than microseconds"),
        (pa.array([None, NOON]), "date", "with no time of day"),
        (pa.array([None, 5]), "timestamp", "set epoch-unit"),
        (pa.array([None, b"\xff"]), "string", "expected text in UTF-8"),
        (pa.array([None, b"abc"]), "fixed[2]", "is not of type fixed[2]"),
        (pa.array([None, [1]]), "int", "[1] is not of type int"),
    ],
)
def test_inexact_conversions_are_refused(
    bodies: Bodies, array: pa.Array, kind: str, words: str
) -> None:
    message = bodies.refusal(parquet(pa.table({"v": array})), schema_of(v=kind))
    assert message.startswith("row 2, column v: ") and words in message


def test_schemas_from_parquet(bodies: Bodies) -> None:
    columns = {
        "id": pa.array([1.0]),
        "small": pa.array([None], pa.int16()),
        "code": pa.array(["2026-03-14"]),
        "micros": pa.array([1000], pa.timestamp("ns", "UTC")),
        "nanos": pa.array([1], pa.timestamp("ns")),
        "nothing": pa.array([None]),
        "m": pa.array([None], pa.map_(pa.int32(), pa.list_(pa.float32()))),
        "_op": pa.array(["-D"]),
        "__index_level_0__": pa.array([5]),
    }
    body = parquet(pa.table(columns))
    assert types_of(bodies.schema(body, key="id")) == {
        **{"id": "long", "small": "int", "code": "string", "micros": "timestamptz"},
        **{"nanos": "timestamp_ns", "nothing": "string", "m": ("int", ["float"])},
    }
    assert bodies.rows(body, show="places")[0][:2] == [1, 4]
    wide = parquet(pa.table({"a": [1], "b": [2**40]}))
    evolved = bodies.schema(wide, schema_of(a="int", b="int"), evolve=2)
    assert types_of(evolved) == {"a": "int", "b": "long"}


def test_parquet_that_is_cut_or_mislabelled(bodies: Bodies) -> None:
    body = parquet(pa.table({"v": [1]}))
    assert "request/body" in bodies.refusal(body[:-5])
    assert "the body is Parquet" in bodies.refusal(body, content_type="text/csv")


def test_a_parquet_body_of_the_table_s_own_types_is_checked_like_any_other(bodies: Bodies) -> None:
    schema, count = schema_of(id="long", name="string"), 40_000
    ids, names = list(range(count)), [None if i % 7 else f"é{i}" for i in range(count)]

    def body(ids: Any, names: Any) -> bytes:
        out = io.BytesIO()
        pq.write_table(pa.table({"NAME": names, "id": pa.array(ids, pa.int64())}), out)
        return out.getvalue()

    expected = [{"id": key, "name": name} for key, name in zip(ids, names, strict=True)]
    assert bodies.rows(body(ids, names), schema) == expected
    assert bodies.rows(body([1], ["é0"]), schema, null="é0") == [{"id": 1, "name": None}]
    refusal = bodies.refusal(body([*ids[:-1], None], names), schema)
    assert f"row {count}, column id: the key is null" in refusal
    halves = pa.array([b"a", b"\xc3", b"\xa9"]).view(pa.string())  # Valid only when joined.
    assert "row 2, column name" in bodies.refusal(body([1, 2, 3], halves), schema)
