"""Engines that read through the REST catalog, behind one interface.

Each lists its own limits, which docs/engines.md explains.
"""

import datetime
import re
import uuid
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyiceberg import expressions

from tests.support import duck
from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.flink import Flink
from tests.support.rest import Json
from tests.support.samples import OPERATORS, Filter, Sample
from tests.support.server import Server
from tests.support.spark import Spark
from tests.support.tables import Subject
from tests.support.trino import Trino

STANDARD_LITERALS = {
    "binary": "x'{0}'",
    "fixed": "x'{0}'",
    "string": "'{0}'",
    "timestamp": "timestamp '{0}'",
}


def family(kind: str) -> str:
    return re.split(r"[(\[]", kind)[0]


def python_value(test: Filter) -> Any:
    parsers = {
        "decimal": Decimal,
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
        "timestamp": datetime.datetime.fromisoformat,
        "timestamptz": datetime.datetime.fromisoformat,
        "binary": bytes.fromhex,
        "fixed": bytes.fromhex,
        "uuid": uuid.UUID,
    }
    return parsers.get(family(test.kind), lambda value: value)(test.value)


def uuid_as_bytes(row: Json) -> Json:
    return row | {"uid": row["uid"] and row["uid"].replace("-", "")}


class Reader:
    """The limits name columns of a Sample."""

    unreadable: Sequence[str] = ()
    no_identity: Sequence[str] = ()  # As partition fields.
    no_transform: Sequence[str] = ()
    unfiltered: Sequence[str] = ()
    without_bloom_filter: Sequence[str] = ()

    def sample(self, server: Server, version: int, layout: str) -> Sample:
        """All that this engine can read."""
        unpartitioned = self.no_identity if layout == "identity" else self.no_transform
        return Sample(
            server, version, layout, self.unreadable, unpartitioned, self.without_bloom_filter
        )

    def as_read(self, row: Json) -> Json:
        """How the engine shows a row, where its types are not Iceberg's."""
        return row

    def rows(self, subject: Subject) -> list[Json]:
        raise NotImplementedError

    def keys(self, subject: Subject, tests: Sequence[Filter]) -> list[list[int]]:
        """For each filter, the `id` of the rows that meet it."""
        raise NotImplementedError


def assert_reads(reader: Reader, sample: Sample) -> None:
    rows = sorted(reader.rows(sample.subject), key=lambda row: row["id"])
    assert_same_rows(rows, [reader.as_read(row) for row in sample.rows()])
    tests = [test for test in sample.filters() if test.column not in reader.unfiltered]
    found = dict(zip(map(str, tests), map(sorted, reader.keys(sample.subject, tests)), strict=True))
    expected = {str(test): sample.keys_that_meet(test) for test in tests}
    wrong = {name: (keys, expected[name]) for name, keys in found.items() if keys != expected[name]}
    assert not wrong, f"these filters found other keys than they should: {wrong}"


class SqlReader(Reader):
    literals: dict[str, str]  # By family of type; the rest are cast from text.

    def query(self, text: str) -> list[Json]:
        raise NotImplementedError

    def name(self, subject: Subject) -> str:
        return "frazil." + ".".join(subject.identifier)

    def rows(self, subject: Subject) -> list[Json]:
        return self.query(f"select * from {self.name(subject)}")

    def keys(self, subject: Subject, tests: Sequence[Filter]) -> list[list[int]]:
        scans = [
            f"select {n} as n, id from {self.name(subject)} where {self.condition(test)}"
            for n, test in enumerate(tests)
        ]
        found = self.query(" union all ".join(scans))
        return [[row["id"] for row in found if row["n"] == n] for n in range(len(tests))]

    def condition(self, test: Filter) -> str:
        if test.operator == "is null":
            return f"{test.column} is null"
        form = self.literals.get(family(test.kind), "cast('{0}' as {1})")
        text = str(test.value)
        if test.kind.startswith("timestamp"):
            text = text.replace("T", " ").removesuffix("+00:00")
        return f"{test.column} {test.operator} {form.format(text, test.kind)}"


class SparkReader(SqlReader):
    unreadable = ("clock", "wall_ns", "instant_ns")
    no_identity = ("code",)
    unfiltered = ("uid",)

    def __init__(self, spark: Spark, catalog: str = "frazil") -> None:
        self.query, self.catalog = spark.rows, catalog
        self.literals = {
            **dict.fromkeys(["binary", "fixed"], "x'{0}'"),
            "uuid": "'{0}'",
            "timestamp": "timestamp_ntz '{0}'",
            "timestamptz": "timestamp '{0}'",
        }

    def name(self, subject: Subject) -> str:
        return ".".join([self.catalog, *subject.identifier])


class DuckReader(SqlReader):
    unreadable = ("instant_ns",)
    no_transform = ("dec9", "uid")
    without_bloom_filter = ("octets", "code")

    def __init__(self, server: Server) -> None:
        self.engine = duck.connect("httpfs", "avro", "iceberg")
        self.engine.execute("set TimeZone = 'UTC'")
        self.engine.execute(
            f"attach '' as frazil (type iceberg, endpoint '{server.url}',"
            " authorization_type 'none', access_delegation_mode 'none')"
        )
        if keys := server.client_properties:
            endpoint = server.env["AWS_ENDPOINT_URL"].removeprefix("http://")
            self.engine.execute(
                f"create secret (type s3, key_id '{keys['s3.access-key-id']}',"
                f" secret '{keys['s3.secret-access-key']}', endpoint '{endpoint}',"
                " url_style 'path', use_ssl false)"
            )
        self.literals = dict.fromkeys(["binary", "fixed"], "unhex('{0}')")

    def query(self, text: str) -> list[Json]:
        return json_rows(self.engine.execute(text).to_arrow_table())


class ClickHouseReader(SqlReader):
    no_identity = ("uid",)

    def __init__(self, server: Server) -> None:
        from chdb.session import Session

        self.session = Session()
        self.session.query("set allow_database_iceberg = 1, session_timezone = 'UTC'")
        keys = server.client_properties
        self.session.query(
            f"create database frazil engine = DataLakeCatalog('{server.url}/v1',"
            f" '{keys['s3.access-key-id']}', '{keys['s3.secret-access-key']}')"
            " settings catalog_type = 'rest', warehouse = 'frazil', vended_credentials = false,"
            f" storage_endpoint = '{server.env['AWS_ENDPOINT_URL']}'"
        )
        self.literals = {
            **dict.fromkeys(["binary", "fixed"], "unhex('{0}')"),
            **dict.fromkeys(["timestamp", "timestamptz"], "toDateTime64('{0}', 6)"),
            **dict.fromkeys(["timestamp_ns", "timestamptz_ns"], "toDateTime64('{0}', 9)"),
            "long": "{0}",
            "time": "toUnixTimestamp64Micro(toDateTime64('1970-01-01 {0}', 6))",
            "date": "toDate32('{0}')",
            "string": "'{0}'",
            "uuid": "toUUID('{0}')",
        }

    def name(self, subject: Subject) -> str:
        return f"frazil.`{'.'.join(subject.identifier)}`"

    def rows(self, subject: Subject) -> list[Json]:
        """ClickHouse has one type for text and for bytes."""
        return self.query(
            f"select * replace (lower(hex(octets)) as octets) from {self.name(subject)}"
        )

    def as_read(self, row: Json) -> Json:
        """Its times are microseconds, its timestamps have a zone, and nothing nested is null."""
        row = row | {name: row[name] + "+00:00" for name in ("wall", "wall_ns") if row.get(name)}
        if row["clock"]:
            moment = datetime.datetime.fromisoformat(f"1970-01-01T{row['clock']}Z")
            row["clock"] = round(moment.timestamp() * 1e6)
        return row | {
            "point": row["point"] or {"x": None, "label": None},
            "items": [item or {"price": None} for item in row["items"] or []],
            "tags": row["tags"] or {"keys": [], "values": []},
        }

    def query(self, text: str) -> list[Json]:
        result = self.session.query(text, "Arrow")
        return json_rows(pa.ipc.open_file(result.bytes()).read_all())


class FlinkReader(SqlReader):
    no_identity = ("code",)
    unfiltered = ("uid", "clock", "wall_ns", "instant_ns")

    def __init__(self, flink: Flink) -> None:
        self.query = flink.run
        self.literals = STANDARD_LITERALS | {
            "long": "cast('{0}' as bigint)",
            "timestamptz": "cast('{0}' as timestamp_ltz(6))",
        }

    def as_read(self, row: Json) -> Json:
        """Its times are whole milliseconds."""
        clock = row["clock"] and row["clock"][: len("00:00:00.000")].removesuffix(".000")
        return uuid_as_bytes(row) | {"clock": clock}


class TrinoReader(SqlReader):
    no_identity = ("code",)

    def __init__(self, trino: Trino) -> None:
        self.query = trino.run
        self.literals = STANDARD_LITERALS | {
            "long": "bigint '{0}'",
            "float": "real '{0}'",
            "time": "time '{0}'",
            "timestamptz": "timestamp '{0} UTC'",
        }


class PolarsReader(Reader):
    no_identity = ("wall_ns", "instant_ns")
    unfiltered = ("wall_ns", "instant_ns")  # Python has no nanoseconds.

    def __init__(self) -> None:
        import polars

        self.polars = polars

    def as_read(self, row: Json) -> Json:
        return uuid_as_bytes(row)

    def rows(self, subject: Subject) -> list[Json]:
        return json_rows(self.polars.scan_iceberg(subject.load()).collect().to_arrow())

    def keys(self, subject: Subject, tests: Sequence[Filter]) -> list[list[int]]:
        frame = self.polars.scan_iceberg(subject.load())
        scans = [frame.filter(self._condition(test)).select("id") for test in tests]
        return [scan.collect()["id"].to_list() for scan in scans]

    def _condition(self, test: Filter) -> Any:
        column = self.polars.col(test.column)
        if test.operator == "is null":
            return column.is_null()
        value = python_value(test)
        return OPERATORS[test.operator](column, value.bytes if test.kind == "uuid" else value)


class PyIcebergReader(Reader):
    no_identity = ("wall_ns", "instant_ns", "uid")
    unfiltered = ("wall_ns", "instant_ns")

    def as_read(self, row: Json) -> Json:
        return row | {"items": row["items"] or []}

    def rows(self, subject: Subject) -> list[Json]:
        return json_rows(subject.load().scan().to_arrow())

    def keys(self, subject: Subject, tests: Sequence[Filter]) -> list[list[int]]:
        table = subject.load()
        scans = [table.scan(self._condition(test), ("id",)) for test in tests]
        return [scan.to_arrow()["id"].to_pylist() for scan in scans]

    def _condition(self, test: Filter) -> Any:
        if test.operator == "is null":
            return expressions.IsNull(test.column)
        make = {
            "=": expressions.EqualTo,
            "<=": expressions.LessThanOrEqual,
            ">=": expressions.GreaterThanOrEqual,
        }
        return make[test.operator](test.column, python_value(test))
