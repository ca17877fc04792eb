"""Schemas inferred from a body, and a table's schema evolved to fit one."""

import json
from typing import Any

import pytest
from pyiceberg.schema import Schema

from tests.support.body_rows import Bodies, schema_of, types_of

CELLS = [
    (["true", "FALSE", ""], "boolean"),
    (["1", "-9223372036854775808", "NA"], "long"),
    (["19.99", "5.25", "0.10"], "decimal(18, 2)"),
    (["1.500", "2.125", "0.001"], "decimal(18, 3)"),
    (["1.5", "2.25", "3"], "double"),
    (["1e-3", "NaN", "-inf"], "double"),
    (["0.12345678901234567890123", "1", "2"], "decimal(38, 23)"),
    (["9007199254740993", "0.5", "1"], "decimal(18, 1)"),
    (["2026-03-14", "14 Mar 2026", "n/a"], "date"),
    (["2026-03-14", "2026-03-14 10:20", ""], "timestamp"),
    (["2026-03-14T10:20:30Z", "2026-03-14 10:20+01:00", ""], "timestamptz"),
    (["", "", ""], "string"),
]
KEPT_AS_WRITTEN = [
    ["1", "007", "2"],
    ["+4930123456", "+4930123457", "4930123458"],
    ["612 345 678", "612 345 679", "1"],
    ["1", "2", "9223372036854775808"],
    ["192.168.100.200", "10.100.100.100", "1"],
    ["12E34", "1E5", "1"],
    ["1.2.26", "1.3.26", "1.4.26"],
    ["1,234", "03/04/2026", "text"],
    ["1.5", "2,5", "1"],
    ["NA", "NO", "null"],
    ["1", "true", "0"],
    ["2026-03-14T10:20:30.123456789Z"] * 3,
]


def table_of(columns: list[list[str]]) -> str:
    lines = [[f"c{index}" for index in range(len(columns))], *zip(*columns, strict=True)]
    return "".join("\t".join(line) + "\n" for line in lines)


def test_types_of_csv_columns(bodies: Bodies) -> None:
    body = table_of([cells for cells, _ in CELLS])
    assert list(types_of(bodies.schema(body)).values()) == [kind for _, kind in CELLS]
    assert len(bodies.rows(body)) == 3


def test_codes_stay_as_they_were_written(bodies: Bodies) -> None:
    rows = bodies.rows(table_of(KEPT_AS_WRITTEN))
    assert [[row[name] for row in rows] for name in rows[0]] == KEPT_AS_WRITTEN


def test_types_of_json_values(bodies: Bodies) -> None:
    body = """
    {"a":1, "b":19.99, "c":0.30000000000000004, "d":0.10000000000000000001, "e":"12", "f":1,
     "g":"2026-03-14", "h":18446744073709551616, "i":{"x":[{"y":1}]}, "j":[], "k":{}, "l":1.5}
    {" A":2, "b":5, "f":"x", "i":{"x":[{"z":true}, null], "w":null}, "l":"NaN", "m":null}"""
    schema = bodies.schema(body)
    assert types_of(schema) == {
        **{"a": "long", "b": "double", "c": "double", "d": "decimal(38, 20)", "e": "string"},
        **{"f": "string", "g": "date", "h": "string"},
        "i": {"x": [{"y": "long", "z": "boolean"}], "w": "string"},
        **{"j": ["string"], "k": ("string", "string"), "l": "double", "m": "string"},
    }
    assert Schema.model_validate_json(json.dumps(schema)).highest_field_id == 21
    assert bodies.rows(body)[0]["h"] == "18446744073709551616"


def test_inference_looks_at_every_row(bodies: Bodies) -> None:
    body = "a,b\n" + "1,1\n" * 50_000 + "01,1.5\n"
    assert types_of(bodies.schema(body)) == {"a": "string", "b": "double"}


def test_keys(bodies: Bodies) -> None:
    schema = bodies.schema('{"x":1,"a":1.5,"b":42.0,"c":1e99,"s":{"d":"k"}}', key="A,b,c,s.d")
    assert types_of(schema) == {
        **{"x": "long", "a": "decimal(18, 1)", "b": "long", "c": "string"},
        "s": {"d": "string"},
    }
    judged = Schema.model_validate_json(json.dumps(schema))
    assert judged.identifier_field_names() == {"a", "b", "c", "s.d"}
    assert [field.required for field in judged.fields] == [False, True, True, True, True]


def test_a_header_alone_makes_string_columns(bodies: Bodies) -> None:
    assert types_of(bodies.schema("id, Name \n", key="id")) == {"id": "string", "Name": "string"}


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        ("", {}, "no columns"),
        ("a,b\n1,2\n", {"key": "id"}, '"id" is not a primitive column of the body, whose columns'),
        ('{"a":[1]}', {"key": "a"}, "not a primitive column"),
        ("a\n03/04/2026\n", {}, 'line 2, column a: "03/04/2026" is ambiguous: set date-order'),
        ('a\n5\n"1,234"\n', {}, 'line 3, column a: "1,234" is ambiguous: set decimal-mark'),
        ('{"a":{"b":1}}\n{"a":{"b":[2]}}', {}, "line 2, column a.b: [2] has no type in common"),
        ('{"":1}', {}, "cannot be a column's name"),
        ("a,A\n1,2\n", {}, "given twice"),
        ("a,b\n1,2\nTotal,2\n", {}, 'line 3, column a: "Total" looks like the start of a row'),
    ],
)
def test_what_cannot_be_inferred(bodies: Bodies, body: str, options: Any, words: str) -> None:
    assert words in bodies.refusal(body, **options)


def narrow_schema() -> Any:
    columns = {"id": "int", "f": "float", "d": "decimal(4, 2)", "s": {"a": "int"}}
    schema = schema_of(**columns, l=[{"a": "float"}], m=("int", {"a": "int"}))
    schema["fields"][1] |= {"doc": "a ratio", "write-default": 0.5, "x-owner": {"team": "ops"}}
    return schema | {"schema-id": 3, "x-note": "kept"}


def test_a_schema_that_fits_is_left_alone(bodies: Bodies) -> None:
    body = (
        '{"ID":1,"f":0.1,"d":99.99,"_op":"+I","_snapshot_id":"1"}{"id":2,"f":0.10000000149011612}'
    )
    assert bodies.schema(body, narrow_schema(), evolve=50) == narrow_schema()


def test_evolution_adds_and_promotes(bodies: Bodies) -> None:
    row = {
        **{"id": 2**40, "f": 0.123456789012, "d": "12345.6", "new": "2026-03-14"},
        **{
            "s": {"a": 1, "b": [1]},
            "l": [{"a": 1e300, "b": True}],
            "m": {"5000000000": {"b": "x"}},
        },
    }
    schema = bodies.schema(json.dumps(row), narrow_schema(), evolve=50)
    assert types_of(schema) == {
        **{"id": "long", "f": "double", "d": "decimal(7, 2)", "s": {"a": "int", "b": ["long"]}},
        "l": [{"a": "double", "b": "boolean"}],
        "m": ("long", {"a": "int", "b": "string"}),
        "new": "date",
    }
    assert schema["fields"][1] == narrow_schema()["fields"][1] | {"type": "double"}
    assert schema["fields"][-1] == {"id": 51, "name": "new", "required": False, "type": "date"}
    assert (schema["x-note"], schema["identifier-field-ids"]) == ("kept", [1])
    assert Schema.model_validate_json(json.dumps(schema)).highest_field_id == 55
    assert bodies.rows(json.dumps(row), narrow_schema(), evolve=50)[0]["d"] == "12345.60"


def test_evolution_from_csv(bodies: Bodies) -> None:
    body = 'id;d;s;empty\n1;1.234;"{""b"":1}";\n2;0,5;;\n'
    types = types_of(bodies.schema(body, narrow_schema(), evolve=50))
    assert (types["d"], types["empty"]) == ("decimal(6, 2)", "string")
    assert types["s"] == {"a": "int", "b": "long"}


@pytest.mark.parametrize("member", ['"id":1.5', '"id":"x"', '"id":1,"d":0.001'])
def test_evolution_makes_only_icebergs_promotions(bodies: Bodies, member: str) -> None:
    assert "is not of type" in bodies.refusal(f"{{{member}}}", narrow_schema(), evolve=50)
