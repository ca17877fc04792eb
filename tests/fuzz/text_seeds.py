"""First inputs for the fuzzers of text. Each fuzzer's source says what the parts are."""

import base64
import csv
import gzip
import io
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from tests.support.events import UNAVAILABLE, b64, column, decimal_column, event, with_schema
from tests.support.issuer import CURVES
from tests.support.paths import ROOT
from tests.support.rest import (
    add_to,
    assert_ref,
    field,
    function_definition,
    replace_with,
    set_ref,
    snapshot,
    struct,
    update,
    view_version,
)
from tests.support.samples import LAYOUTS, NESTED, PRIMITIVES

Parts = tuple[Any, ...]

HERE = Path(__file__).parent
SAMPLE_UPDATES = json.loads((HERE / "table.json").read_text())
SAMPLE_SCHEMA = next(u["schema"] for u in SAMPLE_UPDATES if u["action"] == "add-schema")
SAMPLE_ROWS = [json.loads(line) for line in (HERE / "rows.ndjson").read_text().splitlines()]
UUID = SAMPLE_UPDATES[0]["uuid"]
NOW_MS = 1_800_000_000_000  # The fuzzers' clock.

# A type that Iceberg's writers do not use, a value, and a type to read it as.
LINKED = {"type": "record", "name": "n", "namespace": "a"}
AVRO_VALUES = [
    ({"type": "enum", "name": "e", "symbols": ["a", "b"]}, "b", "string"),
    (["null", "int", "string"], "x", "string"),
    (
        {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        b"\1",
        "decimal(9,2)",
    ),
    ({"type": "string", "logicalType": "uuid"}, UUID, "uuid"),
    ({"type": "int", "logicalType": "time-millis"}, 5, "time"),
    ({"type": "long", "logicalType": "timestamp-millis"}, 5, "timestamptz_ns"),
    ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, 5, "long"),
    ("float", 0.5, "double"),
    ({"type": "array", "items": "null"}, [None] * 3, "string"),
    (LINKED | {"fields": [{"name": "f", "type": ["null", "a.n"]}]}, {"f": {"f": None}}, struct()),
    (
        {"type": "map", "values": "long", "key-id": 105, "value-id": 106},
        {"a": 1},
        NESTED["tags"][0],
    ),
]


def metadata(folder: Path) -> Iterator[Parts]:
    def commit(*updates: Any, requires: Any = ()) -> Any:
        return {"requirements": requires, "updates": updates}

    def numbered(n: int, **more: Any) -> Any:
        more |= {"snapshot_id": n, "manifest_list": "l", "timestamp_ms": NOW_MS + n}
        return snapshot(n, {"snapshot-id": n - 1}, first_row_id=n * 9, added_rows=9, **more)

    columns = [field(1, "id", "long", True), field(2, "at", "date"), field(3, "n", "int")]
    schema = struct(*columns, field(4, "tags", NESTED["tags"][0]), key=(1,)) | {"schema-id": 0}
    by_day = {"source-id": 2, "field-id": 1000, "name": "day", "transform": "day"}
    spec = {"spec-id": 0, "fields": [by_day]}
    by_id = {"source-id": 1, "transform": "identity", "direction": "asc"}
    order = {"order-id": 1, "fields": [by_id | {"null-order": "nulls-first"}]}
    statistics = {"snapshot-id": 1, "statistics-path": "s", "file-size-in-bytes": 1}
    blob = {"type": "t", "snapshot-id": 1, "sequence-number": 1, "fields": [1], "properties": {}}
    blobs = statistics | {"file-footer-size-in-bytes": 1, "blob-metadata": [blob]}
    properties = {"frazil.merge.order-by": "n", "frazil.cluster.by": "zorder(id, n)"}
    properties |= {"frazil.check.a": "n > 0", "write.metadata.previous-versions-max": "1"}
    old = {"format-version": 1, "location": "mem://w/t", "last-updated-ms": 1}
    old |= {"last-column-id": 106, "schema": schema, "partition-spec": [by_day]}
    old |= {"snapshots": [{"snapshot-id": 1, "timestamp-ms": 1, "manifests": ["m"]}]}
    table = old | {"format-version": 2, "table-uuid": UUID, "last-sequence-number": 2}
    table |= {"schemas": [schema], "current-schema-id": 0, "properties": properties}
    table |= {"partition-specs": [spec], "default-spec-id": 0, "last-partition-id": 1000}
    table |= {"sort-orders": [order], "default-sort-order-id": 1, "current-snapshot-id": 2}
    table |= {"snapshots": [numbered(1), numbered(2)], "statistics": [blobs]}
    table |= {"refs": {"main": {"snapshot-id": 2, "type": "branch", "max-ref-age-ms": 5}}}
    table |= {"snapshot-log": [{"snapshot-id": n, "timestamp-ms": n} for n in (1, 2)]}
    table |= {"metadata-log": [{"metadata-file": "f", "timestamp-ms": 1}]}
    del table["schema"], table["partition-spec"]

    grown = struct(*columns[:2], field(3, "n", "long"), field(200, "more", "decimal(9, 2)"))
    defaults = [
        field(300 + i, name, kind, initial_default=values[1], write_default=values[-1])
        for i, (name, (kind, values)) in enumerate((PRIMITIVES | NESTED).items())
        if name in ("flag", "word", "dec9", "single", "code", "items", "uid")
    ]
    inner = struct(field(402, "a", "int", write_default=1), field(403, "b", "fixed[2]", doc="d"))
    keyed = {"type": "map", "key-id": 404, "key": "int", "value-id": 405, "value": inner}
    entries = {"keys": [1, 2, 3], "values": [{}, None, {"402": 2}]}
    defaults += [field(401, "m", keyed | {"value-required": False}, write_default=entries)]
    several = {"source-ids": [1, 3], "name": "z", "transform": "zorder"}
    requires = [{"type": "assert-table-uuid", "uuid": UUID}, assert_ref("main", 2)] + [
        {"type": f"assert-{name}", name: 0}
        for name in ("current-schema-id", "default-spec-id", "last-assigned-field-id")
    ]
    key = {"key-id": "k", "encrypted-key-metadata": "AA=="}
    commits = [
        commit(*add_to("main", numbered(3, schema_id=0)), requires=requires),
        commit(set_ref("t", numbered(1), "tag"), update("remove-snapshot-ref", ref_name="main")),
        commit(update("remove-snapshots", snapshot_ids=[1]), update("set-location", location="l")),
        commit(
            update("add-schema", schema=grown, last_column_id=200),
            update("set-current-schema", schema_id=-1),
            update("remove-schemas", schema_ids=[0]),
        ),
        commit(
            update(
                "add-spec",
                spec={"fields": [{"source-id": 3, "name": "b", "transform": "bucket[4]"}]},
            ),
            update("set-default-spec", spec_id=-1),
            update("remove-partition-specs", spec_ids=[0]),
            update("add-sort-order", sort_order={"order-id": 0, "fields": []}),
            update("set-default-sort-order", sort_order_id=-1),
        ),
        commit(
            update("set-statistics", statistics=blobs),
            update("set-partition-statistics", partition_statistics=statistics),
            update("remove-statistics", snapshot_id=1),
            update("remove-partition-statistics", snapshot_id=2),
            update("set-properties", updates={"frazil.merge.engine": "aggregate"}),
            update("remove-properties", removals=["frazil.check.a"]),
        ),
        commit(
            update("upgrade-format-version", format_version=3),
            update("add-schema", schema=struct(*columns, *defaults)),
            update("add-spec", spec={"fields": [several, by_day]}),
            update("add-encryption-key", encryption_key=key),
            update("remove-encryption-key", key_id="j"),
        ),
    ]
    newest = table | {"format-version": 3, "next-row-id": 27, "encryption-keys": [key]}
    for change in commits:
        for base in (old | {"current-snapshot-id": 1}, table, newest):
            yield "table", base, change
    yield "table", (folder / "table.metadata.json").read_bytes(), commits[-1]
    yield "table", gzip.compress(json.dumps(old).encode(), mtime=0), commits[0]
    yield "table", "", commit(*SAMPLE_UPDATES, requires=[{"type": "assert-create"}])
    for version in "123":
        request = {"schema": schema, "partition-spec": spec, "write-order": order}
        yield "new table", request | {"properties": {"format-version": version}}, commits[0]

    request = {"schema": struct(*defaults), "properties": {"format-version": "3"}}
    yield "new table", request, commits[-1]

    first, second = (view_version(sql, timestamp_ms=NOW_MS, schema_id=0) for sql in "12")
    view = {"view-uuid": UUID, "format-version": 1, "location": "l", "current-version-id": 1}
    view |= {"schemas": [schema], "versions": [first]}
    view |= {"version-log": [{"version-id": 1, "timestamp-ms": 1}]}
    keep_one = update("set-properties", updates={"version.history.num-entries": "1"})
    change = commit(
        *replace_with(second | {"schema-id": -1}),
        keep_one,
        update("assign-uuid", uuid=UUID),
        update("upgrade-format-version", format_version=1),
        update("set-location", location="m"),
        *commits[5]["updates"][-1:],
        requires=[{"type": "assert-view-uuid", "uuid": UUID}],
    )
    yield "view", view, change
    yield "new view", {"schema": schema, "view-version": first, "properties": {}}, change
    nested = {"type": "map", "key": "string", "value": {"type": "list", "element": "int"}}
    record = {"type": "struct", "fields": [{"name": "a", "type": "decimal(9,2)"}]}
    overloads = [function_definition("int"), function_definition(nested, record)]
    yield "function", {"definitions": overloads, "secure": True, "properties": {"a": "b"}}


def expressions(_: Path) -> Iterator[Parts]:
    for name, (kind, values) in PRIMITIVES.items():
        low, middle, high = (repr(value) for value in values[::2])
        yield "filter", f"{name} >= {middle} AND NOT ({name} IN ({low}, {high}) OR id IS NULL)"
        for operator in ("<", "<=", ">", "<>"):
            yield "filter", f"{name} {operator} {middle}"
        transform = LAYOUTS["transforms"].get(name, "identity")
        term = {"type": "transform", "transform": transform, "term": name}
        left = {"type": "lt", "term": name, "value": values[3]}
        right = {"type": "not", "child": {"type": "in", "term": name, "values": values[:2]}}
        yield "filter", {"type": "or", "left": left, "right": right}
        literals = {"type": "literals", "data-type": kind, "values": values[1:3]}
        yield (
            "filter",
            {"type": "not-in", "child": {"type": "reference", "name": name}, "values": literals},
        )
        yield "filter", {"type": "gt-eq", "term": term, "value": 1}
        for value in values[::2]:
            yield "value", kind, value if isinstance(value, str) else json.dumps(value), transform
    yield "filter", """word NOT LIKE 'z''%' or "point".x not between -1 and 1.5e0"""
    yield "filter", "single is not nan and wide <> 0 and big != 1 and word like 'a%'"
    small = {"type": "reference", "id": 3}
    bucket = {"type": "apply", "function": "bucket", "arguments": [7, small]}
    literal = {"type": "literal", "value": 3, "data-type": "long"}
    for left, right in ((small, literal), (literal, small), (bucket, 1), (small, small)):
        yield "filter", {"type": "not-eq", "left": left, "right": right}
    yield "filter", {"type": "not-starts-with", "term": "word", "value": "zzzz"}
    yield "filter", {"type": "is-nan", "child": {"type": "reference", "name": "single"}}
    yield "value", "float", "-Infinity", "identity"
    yield "value", "geography(srid:4326, spherical)", "", "void"
    mapping = [{"names": ["a"], "field-id": 1, "fields": [{"names": ["element"], "field-id": 2}]}]
    for name, value in {
        "frazil.services.window": "22:00-06:00, sat 00:00-24:00, mon-fri 12:00-13:00",
        "frazil.cluster.by": "a, b desc nulls first",
        "frazil.index.columns": "zorder(a, b)",
        "frazil.compact.delete-ratio": "0.25",
        "frazil.compact.min-files": "5",
        "frazil.merge.aggregate.a": "sum",
        "frazil.check.a": "a > 0",
        "frazil.read-locations": "s3://b/a, /c",
        "write.metadata.metrics.default": "truncate(16)",
        "write.parquet.compression-codec": "zstd",
        "schema.name-mapping.default": mapping,
    }.items():
        yield "property", name, value


SPELLINGS = {
    "small": ["1,234", "(5)", "5-", "12.0", "1.2e3", "N/A"],
    "dec9": ["1.234,5", "1 234,5", "0,50", "-"],
    "wide": ["1e-7", "-Infinity", "1,234.5", "NaN"],
    "flag": ["yes", "F", "on", "0"],
    "born": ["2026/3/14", "20260314", "14.03.2026", "14 Mar 2026", "March 14th, 2026"],
    "clock": ["9:05", "21:05:30.25", "9:05 PM"],
    "instant": ["2026-03-14 09:05Z", "3/14/2026 9:05 AM", "2026-07-01T01:02:03.5+05:30"],
    "wall_ns": ["2086-07-25 02:30+01:00", "1999-01-01 00:00:00.123456789 UTC"],
    "instant_ns": ["2086-07-01 02:30", "2026-03-14T09:05+01:00[Europe/Paris]", "2086-10-27 02:30"],
    "wall": ["1700000000", "45000.5"],
    "uid": [UUID, UUID.replace("-", "")],
    "tags": ['{"a": 1}', '[["a", 1]]', '[{"key": "a", "value": 1}]'],
}
SPELLING_OPTIONS = [
    "",
    "table=\ndate-order=dmy\ndecimal-mark=comma\nepoch-unit=s\ntime-zone=Europe/Paris",
    "table=\ndate-order=mdy\nepoch-unit=excel\ntime-zone=-05:00\nnull=?\ntrim=false",
    "table=",
]


def csv_rows(_: Path) -> Iterator[Parts]:
    def text_of(rows: Any, **dialect: Any) -> str:
        text = io.StringIO()
        csv.writer(text, **dialect).writerows(rows)
        return text.getvalue()

    for name, spellings in SPELLINGS.items():
        for number, options in enumerate(SPELLING_OPTIONS):
            rows = [("id", name), *enumerate(spellings)]
            yield options, text_of(rows, delimiter=",;\t|"[number])
    for row in SAMPLE_ROWS:
        cells = [value if isinstance(value, str) else json.dumps(value) for value in row.values()]
        yield "table=\ncontent-type=text/csv", text_of([row, cells])
    orders = (ROOT / "examples" / "orders.csv").read_text()
    for options in ("key=id", "pack=gzip", "pack=zstd", "delimiter=comma\nheader-line=1"):
        yield options, orders
    untidy = 'Report\n\n,Id , Größe,_op,\n0,1,"a ""b""\nc",+I,\n,,,,\n,Id , Größe,_op,\n1,2, é,-D,'
    for charset in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252"):
        yield "key=id", untidy.encode(charset)
    yield "content-type=text/csv; charset=shift_jis", "sep=;\ra;b\r日本;007\r".encode("shift_jis")


def debezium() -> Iterator[Parts]:
    options = "format=debezium\nkey=id"
    row = {"id": 1, "word": UNAVAILABLE, "dec9": "Jw8=", "born": 20526, "wall": 1700000000000000}
    for source in (
        {"lsn": 5, "sequence": '["1","5"]'},
        {"file": "bin.000003", "pos": 154, "row": 0, "server_id": 7},
        {"commit_lsn": "00000025:00000d98:00a2", "change_lsn": "25:d98:a1", "event_serial_no": 1},
        {"scn": "7", "commit_scn": "9"},
        {"ord": 1, "snapshot": "incremental"},
    ):
        yield options, event("c", row, **source), event("t", None, **source), "null"
        yield (
            options + "\ntable=\ndecimal-handling=precise\nepoch-unit=us",
            event("u", row, **source),
        )
        flat = {f"__{name}": value for name, value in source.items()}
        yield options, row | flat | {"__op": "d", "__deleted": "true"}
    yield options, {"ts_ms": 1}, {"status": "END", "id": "1", "event_count": 2}, event("d", row)
    document = event("c", None) | {"after": '{"_id": {"$oid": "a"}}'}
    yield "format=debezium\nmessages=", {"id": '{"$oid": "a"}'}, document
    moved = event("u", {"id": 2, "octets": "AA==", "clock": 5}, 7) | {"before": {"id": 1}}
    yield options + "\ntable=\nepoch-unit=ms", moved, event("u", {"id": 2}) | {"before": {"id": 2}}
    times = "Date Time MicroTime NanoTime Timestamp MicroTimestamp NanoTimestamp"
    scaled = [column("scale", "int32"), column("value", "bytes")]
    for declared, value in [
        *((column("v", "int64", f"io.debezium.time.{name}"), 1000) for name in times.split()),
        (column("v", "string", "io.debezium.time.ZonedTimestamp"), "2026-03-14T09:05:00Z"),
        (column("v", "string", "io.debezium.time.IsoDate"), "2026-03-14Z"),
        (column("v", "string", "io.debezium.data.Uuid"), UUID),
        (decimal_column("v", 2, 10), "Jw8="),
        (column("v", "bytes"), b64(UNAVAILABLE.encode())),
        (column("v", "array", items=column("", "double")), [0.5, None]),
        (column("v", "map", keys=column("", "int32"), values=column("", "boolean")), [[1, True]]),
        (
            column("v", "struct", "io.debezium.data.VariableScaleDecimal", fields=scaled),
            {"scale": 2, "value": "Jw8="},
        ),
    ]:
        record = with_schema(event("u", {"id": 1, "v": value}, 9), column("id", "int32"), declared)
        yield options, record
    yield options + "\nmessages=", {"id": 1}, record, {"id": 1}, ""
    yield "format=debezium\norder=arrival", {"key": {"id": 1}, "value": record}


def json_rows(_: Path) -> Iterator[Parts]:
    for name, spellings in SPELLINGS.items():
        for options in SPELLING_OPTIONS[:3]:
            yield options, [{"id": i, name: text} for i, text in enumerate(spellings)]
    for row in SAMPLE_ROWS:
        yield "table=", row, {"id": 9, "_op": "-D"}, {"id": 9, "small": 2**40, "new": [{"a": 1}]}
        yield "key=id", row, SAMPLE_ROWS[0]
    yield "pack=gzip", '{"a": 1.10, "b": {}, "c": [[]], "d": "\\ud83e\\uddca", "e": 1e400}'
    yield "content-type=application/json", '[{"a": "é"}]'.encode("utf-16")
    yield "messages=\ntable=", "7", {"word": "a"}, {"id": 7}, ""
    yield from debezium()


def urls(_: Path) -> Iterator[Parts]:
    for root, location in [
        ("s3a://b/w/", "s3://b/w/t/a b"),
        ("file:/w//t", "/w/./t/../f"),
        ("file:///", "file://host/w"),
        ("http://localhost", "https://user@[::1]:8181/a?b#c"),
        ("127.0.0.1", "127.0.0.1:80"),
    ]:
        yield "location", root, location
    yield "route", "GET", "/v1/p/namespaces/a%1Fb/tables/t+%2F"
    yield "route", "HEAD", "/frazil/v1/namespaces/n/tables/t/rows/1/%C3%A9"
    bucket = "http://127.0.0.1:9/bucket"
    copying = {"X-Amz-Copy-Source": "/bucket/w/t/a%20b", "x-amz-checksum-crc32": "a  b"}
    yield "sign", "GET", f"{bucket}/w/t/data/a%20b?partNumber=1", {"Range": "bytes=0-1"}
    yield "sign", "PUT", f"{bucket}/w/t/x/y?uploadId=a&partNumber=2&x-id=UploadPart", copying
    yield "sign", "GET", f"{bucket}?list-type=2&prefix=w%2Ft%2F&delimiter=/", {}
    deleting = "<Delete><Quiet>true</Quiet><Object><Key>w/t/a&amp;b</Key></Object></Delete>"
    yield "sign", "POST", f"{bucket}/?delete", {}, deleting
    yield "proxies", "10.0.0.0/9", "10.1.2.3", "[2001:db8::1]:80, 10.0.0.1:80"
    yield "proxies", "fe80::/10", "fe80::1", "::ffff:1.2.3.4"
    listed = (
        "<Contents><Key>é</Key><LastModified>2024-02-29T12:00:00.123Z</LastModified></Contents>"
    )
    yield "xml", f'<?xml version="1.0"?><ListBucketResult xmlns="x">{listed}</ListBucketResult>'
    yield "xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'
    yield "xml", "Thu, 29 Feb 2024 12:00:00 GMT"
    yield "xml", "2024-02-29T12:00:00.123Z"
    yield "profile", "[default]\naws_access_key_id = a\n# c\n[profile work]\r\nregion= eu-west-1"


def tokens(_: Path) -> Iterator[Parts]:
    def spelled(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    rng = random.Random(1)
    claims = {"iss": "https://issuer", "sub": "ada", "exp": 1}
    modulus = b"\xc0" + rng.randbytes(254) + b"\1"
    rsa = {"kty": "RSA", "n": spelled(modulus), "e": "AQAB", "use": "sig", "kid": "k"}
    for name in ("RS256", "PS512"):
        yield "jwt", {"alg": name, "kid": "k"}, claims, b"\1" * 256, {"keys": [rsa | {"alg": name}]}
    for name, curve in CURVES.items():
        key = ECAlgorithm.to_jwk(ec.derive_private_key(7, curve()).public_key(), as_dict=True)
        yield "jwt", {"alg": name}, claims, b"\1" * ((curve.key_size + 7) // 8 * 2), {"keys": [key]}
    edwards = {"kty": "OKP", "crv": "Ed25519", "x": spelled(rng.randbytes(32))}
    yield "jwt", {"alg": "EdDSA"}, claims, b"\1" * 64, {"keys": [edwards | {"key_ops": ["verify"]}]}
    yield "jwt", {"alg": "EdDSA", "typ": "JWT"}, claims, b"\1" * 64
    yield "header", "Bearer " + ".".join(map(spelled, (b'{"alg":"RS256"}', b"{}", b"abc")))
    yield "header", "bearer  frt_12_" + "a" * 43
    yield "header", "Basic " + b64(b"ada:frs_3_" + b"b" * 43)
    for text in (UUID, "a%20+%C3%A9", "Jw8=", "00ff", '한"\\\U0001f9ca\x7f\n'):
        yield "text", text


MAKERS = (metadata, expressions, csv_rows, json_rows, urls, tokens)
