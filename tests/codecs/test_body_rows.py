"""Rows under a table's schema: values, nesting, defaults, operations and bad rows."""

import datetime
import json
import random
import subprocess
import zoneinfo
from typing import Any

import pytest

from tests.support.body_rows import Bodies, schema_of
from tests.support.paths import BUILD


def ndjson(*values: Any) -> str:
    return "".join(json.dumps({"v": value}) + "\n" for value in values)


def test_digits_never_pass_through_a_double(bodies: Bodies) -> None:
    body = '{"v":9007199254740993}{"v":"-9223372036854775808"}{"v":9.223372036854775807e18}'
    assert bodies.column(body, "long") == [2**53 + 1, -(2**63), 2**63 - 1]
    digits = "1234567890123456789012345678.9012345678"
    assert bodies.column(f'{{"v":{digits}}}', "decimal(38, 10)") == [digits]
    assert bodies.column('{"v":1.50}{"v":1e3}{"v":true}', "string") == ["1.50", "1e3", "true"]


def test_doubles_agree_with_python(bodies: Bodies) -> None:
    rng = random.Random(1)
    texts = [
        f"{rng.randint(0, 10 ** rng.randint(1, 17))}e{rng.randint(-40, 40)}" for _ in range(4000)
    ]
    texts += [repr(2.0**power) for power in range(-1074, 1024)]
    assert bodies.column("v\n" + "\n".join(texts), "double") == [float(text) for text in texts]


def test_nulls(bodies: Bodies) -> None:
    body = 'id,s,n\n1,,\n2,"",""\n3,NA,NA\n4,null,null\n5,\\N,#N/A\n'
    schema = schema_of(id="int", s="string", n="int")
    rows = bodies.rows(body, schema)
    assert [row["s"] for row in rows] == [None, "", "NA", "null", "\\N"]
    assert [row["n"] for row in rows] == [None] * 5
    assert bodies.rows(body, schema, null="\\N")[4] == {"id": 5, "s": None, "n": None}
    assert bodies.column("v\n-999\n1\n", "int", null="-999") == [None, 1]


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("date", ["03/04/2026", "31/01/2026"], ["2026-04-03", "2026-01-31"]),
        ("date", ["03/04/2026", "1/31/2026"], ["2026-03-04", "2026-01-31"]),
        ("double", ["1,234", "0.5"], [1234.0, 0.5]),
        ("double", ["1,234", "0,5"], [1.234, 0.5]),
        ("double", ["1.234", "0,5"], [1234.0, 0.5]),
        ("long", ["1,234", "1,234,567"], [1234, 1234567]),
    ],
)
def test_the_column_settles_a_value(
    bodies: Bodies, kind: str, cells: list[str], expected: list[Any]
) -> None:
    # The value that settles it comes several batches later.
    body = f"v;w\n{cells[0]};1\n" + ";1\n" * 20_000 + f"{cells[1]};1\n"
    rows = bodies.rows(body, schema_of(v=kind, w="int"))
    assert [rows[0]["v"], rows[-1]["v"]] == expected
    rows = bodies.rows(body.replace(";1\n" * 20_000, ";1\n"))
    assert [rows[0]["v"], rows[-1]["v"]] == expected


@pytest.mark.parametrize(
    ("kind", "body", "option", "value", "first"),
    [
        ("date", "v\n03/04/2026\n", "date-order", "mdy", "2026-03-04"),
        ("date", "v\n03/04/2026\n13/01/2026\n01/13/2026\n", "date-order", None, None),
        ("date", "v\n14/03/26\n", "date-order", "dmy", "2026-03-14"),
        ("int", 'v\n"1,234"\n', "decimal-mark", "point", 1234),
        ("double", "sep=;\nv\n1.234\n", "decimal-mark", "comma", 1234.0),
        ("double", 'v\n1.234\n"1,5"\n', "decimal-mark", "comma", 1234.0),
        ("timestamp", ndjson(1773483630), "epoch-unit", "s", "2026-03-14T10:20:30"),
        ("date", "v\n46095\n", "epoch-unit", "excel", "2026-03-14"),
        ("timestamp", "v\n2026-07-01T12:00-04\n", "time-zone", "Asia/Tokyo", "2026-07-02T01:00:00"),
    ],
)
def test_an_option_settles_a_value(
    bodies: Bodies, kind: str, body: str, option: str, value: str | None, first: Any
) -> None:
    message = bodies.refusal(body, schema_of(v=kind))
    assert message.startswith("line ") and ", column v: " in message and f"set {option}" in message
    if value:
        assert bodies.column(body, kind, **{option: value})[0] == first


def test_habits_are_kept_apart_for_each_column(bodies: Bodies) -> None:
    body = '{"a":["03/04/2026"],"b":{"c":"03/04/2026"}}{"a":["13/01/2026"],"b":{"c":"1/13/2026"}}'
    first = bodies.rows(body, schema_of(a=["date"], b={"c": "date"}))[0]
    assert first == {"a": ["2026-04-03"], "b": {"c": "2026-03-04"}}


@pytest.mark.parametrize(
    "name",
    ["Europe/Paris", "America/New_York", "Australia/Lord_Howe", "Europe/Dublin", "Etc/GMT+5"],
)
def test_time_zones_agree_with_python(bodies: Bodies, name: str) -> None:
    rng, zone = random.Random(name), zoneinfo.ZoneInfo(name)
    start = datetime.datetime(1880, 1, 1, tzinfo=zone)
    times = [start + datetime.timedelta(minutes=rng.randrange(130_000_000)) for _ in range(3000)]
    times = [time for time in times if time.utcoffset() == time.replace(fold=1).utcoffset()]
    local = [time.replace(tzinfo=None).isoformat() for time in times]
    utc = [time.astimezone(datetime.UTC).isoformat() for time in times]
    assert bodies.column(ndjson(*local), "timestamptz", time_zone=name) == utc
    assert bodies.column(ndjson(*utc), "timestamp", time_zone=name) == local


@pytest.mark.parametrize("time", ["2026-03-29 02:30", "2026-10-25 02:30", "2090-10-29 02:00"])
def test_times_that_the_clocks_skip_or_repeat(bodies: Bodies, time: str) -> None:
    schema = schema_of(v="timestamptz")
    assert "write its offset" in bodies.refusal(ndjson(time), schema, time_zone="Europe/Paris")
    assert bodies.column(ndjson(time), "timestamptz") == [time.replace(" ", "T") + ":00+00:00"]


def test_the_forms_of_a_map(bodies: Bodies) -> None:
    body = ndjson(
        {"1": "a", "2": None},
        {"values": ["a", None], "keys": [1, 2]},
        [[1, "a"], [2, None]],
        [{"key": 1, "value": "a"}, {"value": None, "key": "2"}],
        '{"1": "a", "2": null}',
    )
    assert bodies.column(body, ("int", "string")) == [{"keys": [1, 2], "values": ["a", None]}] * 5
    assert bodies.column(ndjson({}, []), ("int", "int")) == [{"keys": [], "values": []}] * 2
    assert bodies.column(ndjson({"keys": 1, "values": 2}), ("string", "int")) == [
        {"keys": ["keys", "values"], "values": [1, 2]}
    ]


def test_nested_values_in_csv(bodies: Bodies) -> None:
    body = 'id,v\n1,"[{""a"": 1}, null]"\n2,[]\n3,\n4,NULL\n'
    rows = bodies.rows(body, schema_of(id="int", v=[{"a": "int"}]))
    assert [row["v"] for row in rows] == [[{"a": 1}, None], [], None, None]


def with_defaults() -> Any:
    schema = schema_of(id="int", n="int!", s={"a": "string", "b": "date"}, v=[{"c": "int"}])
    _, n, s, v = schema["fields"]
    n["write-default"] = 7
    s["write-default"] = {}
    s["type"]["fields"][0]["write-default"] = "x"
    v["type"]["element"]["fields"][0]["write-default"] = 3
    return schema


def test_write_defaults(bodies: Bodies) -> None:
    body = '{"id":1}{"id":2,"n":1,"s":{"b":"2026-01-02"},"v":[{},{"c":null}]}{"id":3,"s":null}'
    assert bodies.rows(body, with_defaults()) == [
        {"id": 1, "n": 7, "s": {"a": "x", "b": None}, "v": None},
        {"id": 2, "n": 1, "s": {"a": "x", "b": "2026-01-02"}, "v": [{"c": 3}, {"c": None}]},
        {"id": 3, "n": 7, "s": None, "v": None},
    ]


def test_sparse_rows_need_only_their_key(bodies: Bodies) -> None:
    assert bodies.rows('{"id":1,"s":{},"v":[{}]}', with_defaults(), sparse=1) == [
        {"id": 1, "n": None, "s": {"a": None, "b": None}, "v": [{"c": 3}]}
    ]
    assert "the key is missing" in bodies.refusal('{"n":1}', with_defaults(), sparse=1)
    assert bodies.rows("x,id\n[,1\n", schema_of(id="int"), ignore_others=1) == [{"id": 1}]


def test_operations(bodies: Bodies) -> None:
    body = "id,n,_OP,_snapshot_id\n1,1,+I,9\n1,,-U,9\n1,2,+U,9\n2,,-d,9\n3,3,,9\n"
    places = bodies.rows(body, schema_of(id="int", n="int!"), show="places")
    assert [(line, op) for line, op, _ in places] == [(2, 1), (3, 2), (4, 3), (5, 4), (6, 0)]
    assert bodies.rows('{"id":1,"_op":"-D"}', with_defaults(), show="places") == [
        [1, 4, {"id": 1, "n": None, "s": None, "v": None}]
    ]
    assert bodies.rows(body)[0] == {"id": 1, "n": 1}
    assert bodies.rows('{"_snapshot_id":"9"}', schema_of(_snapshot_id="long")) == [
        {"_snapshot_id": 9}
    ]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ('"n":1', "id: the key is missing"),
        ('"id":null,"n":1', "id: the key is null"),
        ('"id":"NA","n":1', 'id: the key is null: "NA"'),
        ('"id":1', "n: a required value is missing"),
        ('"id":1,"n":"ten"', 'n: "ten" is not of type int'),
        ('"id":1,"n":2147483648', "n: 2147483648 is not of type int"),
        ('"id":1,"n":1.5', "n: 1.5 is not of type int"),
        ('"id":1,"n":{"a":[1]}', 'n: {"a":[1]} is not of type int'),
        ('"id":1,"n":1,"N":2', "N: given twice, as 1 and as 2"),
        ('"id":1,"n":1,"x":"y"', 'x: the table has no such column for "y"'),
        ('"id":1,"n":1,"_op":"U"', '_op: "U" is not +I, -U, +U or -D'),
        ('"id":1,"n":1,"s":{"x":2}', "s.x: the table has no such column for 2"),
        ('"id":1,"n":1,"s":[2]', "s: [2] is not of type struct"),
        ('"id":1,"n":1,"s":"{"', 's: "{": the JSON is cut short'),
        ('"id":1,"n":1,"s":"{}{}"', 's: "{}{}": not one JSON value'),
        ('"id":1,"n":1,"s":{"l":[1,null]}', "s.l.element: a required value is null"),
        ('"id":1,"n":1,"m":{"1":1,"01":2}', 'm: {"1":1,"01":2} has a key twice'),
        ('"id":1,"n":1,"m":{"keys":[1],"values":[]}', 'm: {"keys":[1],"values":[]} is not of'),
        ('"id":1,"n":1,"m":[[null,1]]', "m.key: a required value is null"),
    ],
)
def test_a_bad_row_names_line_column_and_value(bodies: Bodies, members: str, message: str) -> None:
    schema = schema_of(id="int", n="int!", s={"l": ["int!"]}, m=("int", "int"))
    body = f'[\n{{"id":0,\n"n":0}},\n{{{members}}}\n]'
    assert bodies.refusal(body, schema).startswith(f"line 4, column {message}")


def test_a_single_value() -> None:
    def parse(text: str, kind: str, *options: str) -> str:
        command = [str(BUILD / "body_rows"), text, f"value={kind}", *options]
        result = subprocess.run(command, capture_output=True, text=True)
        return (result.stdout + result.stderr).strip()

    assert parse(" NA ", "string") == '" NA "'
    assert parse("F" * 32, "uuid") == '"ffffffff-ffff-ffff-ffff-ffffffffffff"'
    assert parse("3/4/2026", "date", "date-order=dmy") == '"2026-04-03"'
    assert "set date-order" in parse("3/4/2026", "date")
    assert "stands for null" in parse("null", "long")
