"""Formats, compression, charsets and layouts: files as people save them give the same rows."""

import csv
import gzip
import io
import json
import random
from typing import Any

import pyarrow as pa
import pytest

from tests.support.body_rows import TOO_LARGE, Bodies, schema_of, types_of
from tests.support.paths import ROOT

SCHEMA = schema_of(id="long", item="string", day="date", amount="decimal(9, 2)")
ROWS = [
    {"id": 1, "item": "Café crème €", "day": "2026-03-14", "amount": "1234.50"},
    {"id": 2, "item": "lamp", "day": "2026-04-03", "amount": "-5.25"},
]
CSV = "id,item,day,amount\n1,Café crème €,2026-03-14,1234.50\n2,lamp,2026-04-03,-5.25\n"
NDJSON = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
GERMAN = "id;item;day;amount\n1;Café crème €;14.03.2026;1.234,50\n2;lamp;03.04.2026;-5,25\n"


def zstd(data: bytes) -> bytes:
    return bytes(pa.compress(data, "zstd", asbytes=True))


SAVED_CSV: dict[str, str | bytes] = {
    "clean": CSV,
    "utf-8 mark": CSV.encode("utf-8-sig"),
    "utf-16 mark": CSV.encode("utf-16"),
    "utf-16 big mark": ("\ufeff" + CSV).encode("utf-16-be"),
    "utf-16 little": CSV.encode("utf-16-le"),
    "utf-16 big": CSV.encode("utf-16-be"),
    "utf-32": CSV.encode("utf-32"),
    "windows-1252": CSV.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "sep line": "sep=^\r\n" + CSV.replace(",", "^"),
    "german": GERMAN.encode("cp1252"),
    "thousands": CSV.replace("1234.50", '"1,234.50"'),
    "blank lines": "\n  \n" + CSV.replace("\n", "\n\n,,,\n \n"),
    "title": "Orders for March\n" + CSV,
    "title with comma": "Orders, March 2026\n\n" + GERMAN,
    "padded title": "Orders,,,\n,,,\n" + CSV,
    "export details": "Exported:,2026-05-01\nBy:,billing\n" + CSV,
    "trailing columns": CSV.replace("\n", ",,\n"),
    "trailing cells": CSV.replace("50\n", "50,,\n"),
    "spaces": CSV.replace(",", " , "),
    "all quoted": '"' + CSV.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "pandas index": "," + CSV.replace("\n1,", "\n0,1,").replace("\n2,", "\n1,2,"),
    "joined files": CSV.replace("\n2,", "\n\ufeffid,item,day,amount\n2,"),
    "gzip": gzip.compress(CSV.encode("utf-16")),
    "gzip members": gzip.compress(CSV[:30].encode()) + gzip.compress(CSV[30:].encode()),
    "zstd frames": zstd(CSV[:30].encode()) + zstd(CSV[30:].encode()),
}


@pytest.mark.parametrize("form", SAVED_CSV)
def test_csv_as_people_save_it(bodies: Bodies, form: str) -> None:
    assert bodies.rows(SAVED_CSV[form], SCHEMA) == ROWS
    assert bodies.rows(SAVED_CSV[form]) == ROWS


SAVED_JSON: dict[str, str | bytes] = {
    "clean": NDJSON,
    "array": json.dumps(ROWS),
    "pretty array": "\n" * 2000 + json.dumps(ROWS, indent=2),
    "pretty objects": "".join(json.dumps(row, indent=2) for row in ROWS),
    "mark": NDJSON.encode("utf-8-sig"),
    "utf-16 mark": NDJSON.encode("utf-16"),
    "utf-16": NDJSON.encode("utf-16-be"),
    "cr": NDJSON.replace("\n", "\r\r"),
    "other case": NDJSON.replace('"id"', '" ID "').replace('"day"', '"Day"', 1),
    "other types": NDJSON.replace('"id": 1', '"id": " 1 "').replace('"-5.25"', "-525e-2"),
    "gzip": gzip.compress(NDJSON.encode()),
    "zstd": zstd(NDJSON.encode()),
}


@pytest.mark.parametrize("form", SAVED_JSON)
def test_json_as_people_save_it(bodies: Bodies, form: str) -> None:
    assert bodies.rows(SAVED_JSON[form], SCHEMA) == ROWS


def test_names_in_another_case(bodies: Bodies) -> None:
    body = '" GRÖSSE\u00a0",ΟΔΟΣ,A,a\n1,2,3,4\n'
    schema = schema_of(grösse="int", οδος="int", a="int", A="int")
    assert bodies.rows(body, schema) == [{"grösse": 1, "οδος": 2, "a": 4, "A": 3}]
    assert bodies.rows("Ship To\nx\n", schema_of(ship_to="string")) == [{"ship_to": "x"}]
    assert "fits several columns" in bodies.refusal('{" a":1}', schema)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/x-www-form-urlencoded", CSV),
        ("text/plain; charset=UTF-8", NDJSON),
        ("application/octet-stream", NDJSON),
        ("Application/JSON", NDJSON),
        ("application/x-ndjson", json.dumps(ROWS)),
        ('text/csv; charset="ISO-8859-1"; header=present', CSV.encode("cp1252")),
        ("text/csv; charset=iso-8859-15", CSV.encode("iso-8859-15")),
        ("text/csv; charset=utf-8", CSV.encode("utf-16")),
    ],
)
def test_content_types(bodies: Bodies, content_type: str, body: str | bytes) -> None:
    assert bodies.rows(body, SCHEMA, content_type=content_type) == ROWS


def test_headers_that_look_like_other_formats(bodies: Bodies) -> None:
    assert bodies.rows("[id],[x]\n1,2\n") == [{"[id]": 1, "[x]": 2}]
    assert bodies.rows("PAR1,PAR2\n1,2\n") == [{"PAR1": 1, "PAR2": 2}]
    assert bodies.rows("{a},b\n1,2\n", content_type="text/csv") == [{"{a}": 1, "b": 2}]
    assert bodies.rows("2025,2026\n1,2\n", header_line=1) == [{"2025": 1, "2026": 2}]


@pytest.mark.parametrize("body", [b"", b"\xef\xbb\xbf", b" \n", b"[]", gzip.compress(b""), b"id\n"])
def test_bodies_without_rows(bodies: Bodies, body: bytes) -> None:
    assert bodies.rows(body, SCHEMA) == []


def test_an_empty_body_has_no_rows_whatever_it_is_called(bodies: Bodies) -> None:
    headers = {"content_type": "application/vnd.apache.parquet", "content_encoding": "gzip"}
    assert bodies.rows("", SCHEMA, **headers) == []


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        (gzip.compress(CSV.encode())[:-3], {}, "gzip data is cut short"),
        (gzip.compress(CSV.encode()) + b"more", {}, "gzip data is damaged"),
        (zstd(CSV.encode())[:-3], {}, "zstd data is cut short"),
        (CSV, {"content_encoding": "gzip"}, "says gzip, but the body is not"),
        (CSV, {"content_encoding": "br"}, "not gzip, zstd or identity"),
        (CSV, {"content_type": "multipart/form-data"}, "send the file itself"),
        (CSV, {"content_type": "application/json"}, "line 1: not valid JSON near `id,"),
        (b"PK\3\4" + bytes(50), {}, ".xlsx workbook"),
        (json.dumps(ROWS)[:-1], {}, "the array of rows is not closed"),
        ("```json\n" + NDJSON, {}, "Markdown code fence"),
        ("// orders\n" + NDJSON, {}, "comment"),
        (NDJSON[:-2], {}, "line 2: the JSON is cut short"),
        (NDJSON + '"a}', {}, "line 3: the JSON is cut short"),
        (NDJSON + "7", {}, "line 3: a row must be an object, not 7"),
        (NDJSON + '{"id": NaN}', {}, "NaN and Infinity need quotes"),
        (NDJSON + '{"id": 3, "item": "\\ud83d!"}', {}, "line 3: a \\u escape is only half"),
        (NDJSON + '{"id": 3, "item": "\\ude00"}', {}, "line 3: a \\u escape is only half"),
        (NDJSON.encode("cp1252"), {}, "line 1: byte 0xE9 is not valid UTF-8"),
        (NDJSON.encode("utf-16")[:-1], {}, "not valid UTF-16LE"),
        (CSV.encode().replace(b"lamp", b"l\xe4mp"), {}, "line 3: byte 0xE4 is not valid UTF-8"),
        ("id,item\n1,Настольная\n".encode("cp1251"), {}, "needs the charset option"),
        (CSV, {"charset": "utf-8//IGNORE"}, "is not known"),
        (CSV + '3,"lamp,2026-01-01,1\n', {}, "line 4: the quote of cell 2 is not closed"),
        (CSV + '3,"a"b",2026-01-01,1\n', {}, "line 4: cell 2 has text after its closing quote"),
        (CSV + "3,lam", {}, 'line 4, column day: too few cells: the row ends at "lam"'),
        (CSV + "3,a,2026-01-01,1,5\n", {}, 'line 4, column 5: too many cells: "5"'),
        ("id,,item\n1,x,a\n", {}, 'line 2, column 2: "x" has no name'),
        (CSV.partition("\n")[2], {}, "line 1 looks like a row"),
        (CSV, {"date_order": "dym"}, "must be one of dmy, mdy, ymd"),
        (CSV, {"delimiter": "ab"}, "must be one of comma, semicolon, tab, pipe"),
        (CSV, {"header_line": 0}, "must be a number from 1"),
        (CSV, {"time_zone": "Mars/Olympus"}, "is not an offset"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_refused_bodies(bodies: Bodies, body: str | bytes, options: Any, words: str) -> None:
    assert words in bodies.refusal(body, SCHEMA, **options)


def test_layout_options(bodies: Bodies) -> None:
    assert bodies.rows("v\nНастольная\n".encode("cp1251"), charset="windows-1251") == [
        {"v": "Настольная"}
    ]
    assert bodies.column("v\n1,5\n2,25\n", "double", delimiter="semicolon") == [1.5, 2.25]
    assert bodies.rows("x,y\na,b\nc,d\n", header_line=2) == [{"a": "c", "b": "d"}]
    assert bodies.column('v\n a \n" b "\n5" disk\n', "string") == ["a", " b ", '5" disk']
    assert bodies.column("v\n a \n", "string", trim="false") == [" a "]


def test_a_row_is_never_taken_for_a_title(bodies: Bodies) -> None:
    assert bodies.rows("tags\na|b\nc|d\n") == [{"tags": "a|b"}, {"tags": "c|d"}]
    assert bodies.rows("a,b\n\nx,y\n1,2\n") == [{"a": "x", "b": "y"}, {"a": "1", "b": "2"}]
    assert "too many cells" in bodies.refusal("city\nParis, TX\nRome, GA\n")
    assert "too many cells" in bodies.refusal("a,b\nx,y,z\nu,v\n1,2\n")
    assert "no name" in bodies.refusal("a,,c,,e\nv,w,x,y,z\n1,2,3,4,5\n1,2,3,4,5\n")


def test_only_a_known_name_tells_group_names_from_a_header(bodies: Bodies) -> None:
    body = "Order,,Money,\n" + CSV
    assert bodies.rows(body, SCHEMA) == bodies.rows(body, key="id") == ROWS
    assert "set header-line" in bodies.refusal(body)


def test_the_whole_body_settles_the_charset(bodies: Bodies) -> None:
    filler = "plain\n" * 40_000
    western = f"v\n«É»\n{filler}{'é ' * 20}.\n".encode("cp1252")  # É» is also UTF-8.
    assert bodies.column(western, "string")[0] == "«É»"
    damaged = b"v\n\xe9\n" + f"{filler}é\n".encode()
    assert "line 2: byte 0xE9" in bodies.refusal(damaged)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_long_bodies_keep_their_text_and_lines(bodies: Bodies, encoding: str, end: str) -> None:
    rng = random.Random(7)
    pieces = ["a", "é", "한", "\U0001f9ca", '"', ",", "\\", end, "\\u"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 12))) for _ in range(8000)]
    texts[4000] *= 30_000
    out, expected, line = io.StringIO(), [], 2
    writer = csv.writer(out, lineterminator=end, quoting=csv.QUOTE_ALL)
    writer.writerows([["v"], *([text] for text in texts)])
    for text in texts:
        expected.append([line, 0, {"v": text}])
        line += 1 + text.count(end)
    schema = schema_of(v="string")
    assert bodies.rows(out.getvalue().encode(encoding), schema, show="places") == expected

    lines = (json.dumps({"v": text}, ensure_ascii=rng.random() < 0.5) for text in texts)
    body = gzip.compress(end.join(lines).encode(encoding), 1)
    expected = [[number, 0, {"v": text}] for number, text in enumerate(texts, 1)]
    assert bodies.rows(body, schema, show="places") == expected


def test_batches_are_bounded(bodies: Bodies) -> None:
    [counts] = bodies.rows("v\n" + "1\n" * 100_000, schema_of(v="int"), show="count")
    assert counts["rows"] == 100_000 and counts["largest-batch"] < 20_000
    wide = zstd(f'{{"v":"{"x" * 100_000}"}}'.encode() * 200)
    [counts] = bodies.rows(wide, schema_of(v="string"), show="count")
    assert counts["rows"] == 200 and counts["largest-batch"] < 100


def test_limits(bodies: Bodies) -> None:
    def refusal(body: str, kind: Any = None) -> str:
        return bodies.refusal(body, kind and schema_of(v=kind), TOO_LARGE)

    long = "x" * (17 << 20)
    assert "line 2: a row is longer than 16 MB" in refusal(f"v\n{long}\n", "string")
    assert "line 1: a row is longer than 16 MB" in refusal(f'{{"v":"{long}"}}', "string")
    assert "more than 1000000 values" in refusal(f'{{"v":[{"1," * 1_000_001}1]}}', ["int"])
    assert "nests more than 128 deep" in refusal('{"v":' + "[" * 500, "string")
    assert "nest more than 64 deep" in refusal('{"v":' * 70 + "1" + "}" * 70)
    assert "more than 10000 new columns" in refusal(json.dumps(dict.fromkeys(range(10_001), 1)))
    padded = f'{{"v":[{"{}," * 2000}{{}}]}}'
    assert "more than 128 MB" in refusal(padded, [{"a": "fixed[100000]"}])
    assert "nulls and defaults take more than 512 MB" in refusal("{}" * 2000, "fixed[1000000]")


def test_a_row_just_within_the_limit(bodies: Bodies) -> None:
    body = f'{{"v":"{"x" * (15 << 20)}"}}' + '{"v":"y"}' * 200_000
    assert bodies.rows(body, schema_of(v="string"), show="count")[0]["rows"] == 200_001


@pytest.mark.full
def test_the_limit_on_decompressed_size(bodies: Bodies) -> None:
    body = zstd("v\né\n".encode()) + zstd(b"x\n" * (32 << 20)) * 129
    assert "more than 8 GB" in bodies.refusal(body, code=TOO_LARGE)


def test_the_example(bodies: Bodies) -> None:
    body = (ROOT / "examples" / "orders.csv").read_bytes()
    types = types_of(bodies.schema(body, key="id"))
    assert list(types.values()) == ["long", "date", "string", "long", "decimal(18, 2)", "string"]
    assert [row["amount"] for row in bodies.rows(body) if row["id"] == 42] == ["119.99"]
