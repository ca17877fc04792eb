"""Tables of every type that frazil writes by itself, with what any filter on them must return."""

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from tests.support.handmade_tables import new_table
from tests.support.rest import Json, field, struct
from tests.support.server import Server

DAYS = ["1901-01-01", "1969-12-31", "1970-01-01", "2026-03-31", "2200-12-31"]
CLOCKS = ["00:00:00", "23:59:59.999999", "00:00:00", "22:31:08.000001", "12:00:00"]
MOMENTS = [f"{day}T{clock}" for day, clock in zip(DAYS, CLOCKS, strict=True)]
NANOS = [f"{day}T23:59:59.999999999" for day in DAYS]

# A column's type, and five values in ascending order. The long ones have their bounds truncated.
PRIMITIVES: dict[str, tuple[str, list[Any]]] = {
    "flag": ("boolean", [False, False, False, True, True]),
    "small": ("int", [-(2**31), -1, 0, 34, 2**31 - 1]),
    "big": ("long", [-(2**62), -11, 0, 2**40, 2**63 - 1]),
    "single": ("float", [-65536.5, -1.5, 0.0, 0.25, 4096.0]),
    "wide": ("double", [-1e300, -1.5, 0.0, 0.1, 1e300]),
    "dec9": ("decimal(9, 2)", ["-9999999.99", "-1.28", "0.00", "1.28", "9999999.99"]),
    "dec18": ("decimal(18, 0)", ["-" + "9" * 18, "-129", "0", "32768", "9" * 18]),
    "dec30": ("decimal(30, 1)", ["-" + "9" * 29 + ".9", "-0.1", "0.0", "25.5", "9" * 29 + ".9"]),
    "born": ("date", DAYS),
    "clock": ("time", ["00:00:00", "00:00:00.000001", "12:00:00", "22:31:08", "23:59:59.999999"]),
    "wall": ("timestamp", MOMENTS),
    "instant": ("timestamptz", [moment + "+00:00" for moment in MOMENTS]),
    "wall_ns": ("timestamp_ns", NANOS),
    "instant_ns": ("timestamptz_ns", [moment + "+00:00" for moment in NANOS]),
    "word": ("string", ["", "a b/c+d", "z" * 20 + "a", "é", "한글" * 10]),
    "octets": ("binary", ["", "00", "7f" * 20, "80", "ff" * 20]),
    "code": ("fixed[3]", ["000000", "000001", "7fffff", "800000", "ffffff"]),
    "uid": ("uuid", [f"{c}79c3e09-677c-4bbd-a479-3f349cb785e7" for c in "0178f"]),
}
V3_ONLY = {"wall_ns", "instant_ns"}

POINT = struct(field(101, "x", "int"), field(102, "label", "string"))
ELEMENT = struct(field(104, "price", "decimal(9, 2)"))
NESTED: dict[str, tuple[Json, list[Any]]] = {
    "point": (POINT, [{"x": 1, "label": "a"}, {"x": None, "label": None}, {"x": -1, "label": ""}]),
    "items": (
        {"type": "list", "element-id": 103, "element": ELEMENT, "element-required": False},
        [[], [{"price": "1.00"}, None, {"price": None}], [{"price": "-0.01"}]],
    ),
    "tags": (
        {"type": "map", "key-id": 105, "key": "string"}
        | {"value-id": 106, "value": "long", "value-required": False},
        [{"keys": [], "values": []}, {"keys": ["a", "b"], "values": [1, None]}],
    ),
}

LAYOUTS = {
    "flat": {},
    "identity": dict.fromkeys(PRIMITIVES.keys() - {"single", "wide"}, "identity"),
    "transforms": {
        **dict.fromkeys(["small", "dec18", "dec30", "uid", "code", "clock"], "bucket[7]"),
        **dict.fromkeys(["big", "dec9", "word", "octets"], "truncate[3]"),
        **{"born": "month", "wall": "hour", "instant": "day", "wall_ns": "day"},
        "instant_ns": "year",
    },
}
# Format version, layout and state: each version meets each layout and each state.
CASES = [
    (2, "flat", "upserted"),
    (2, "identity", "compacted"),
    (2, "transforms", "compacted"),
    (3, "flat", "compacted"),
    (3, "identity", "upserted"),
    (3, "transforms", "upserted"),
]
OPERATORS = {"=": operator.eq, "<=": operator.le, ">=": operator.ge}
KINDS = 6  # Of row: one for each value, and one of nulls.


@dataclass(frozen=True)
class Filter:
    column: str
    kind: str  # Iceberg's name for the column's type.
    operator: str  # One of OPERATORS, or "is null".
    value: Any = None

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {self.value!r}"


class Sample:
    """Upserts leave files with deleted rows, and move keys between partitions.

    `without` names columns that the table lacks, and `unpartitioned` some that the layout skips.
    """

    def __init__(
        self,
        server: Server,
        version: int,
        layout: str,
        without: Collection[str] = (),
        unpartitioned: Collection[str] = (),
        without_bloom_filter: Collection[str] = (),
    ) -> None:
        absent = {*without, *(V3_ONLY if version < 3 else ())}
        self.columns = {k: v for k, v in (PRIMITIVES | NESTED).items() if k not in absent}
        fields = [
            field(i, name, kind) for i, (name, (kind, _)) in enumerate(self.columns.items(), 2)
        ]
        transforms = {k: v for k, v in LAYOUTS[layout].items() if k not in unpartitioned}
        spec = [(f["id"], transforms[f["name"]]) for f in fields if f["name"] in transforms]
        schema = struct(field(1, "id", "long", True), *fields, key=(1,))
        blooms = {
            f"write.parquet.bloom-filter-enabled.column.{name}": "true"
            for name in self.columns.keys() & PRIMITIVES.keys()
            if name not in without_bloom_filter
        }
        properties = blooms | {"write.parquet.page-row-limit": "2"}
        self.subject = new_table(server, version, properties, schema, spec).subject
        self._kinds: dict[int, int] = {}
        self._upsert({key: key % KINDS for key in range(18)})
        self._upsert({0: 4, 4: 0, 7: 1, 20: 2})
        self.subject.write([{"id": 6}, {"id": 20}], op="delete")
        del self._kinds[6], self._kinds[20]

    def make(self, state: str) -> "Sample":
        if state == "compacted":
            self.subject.run("compact", full=True)
        assert (self.subject.status()["delete-files"] == 0) == (state == "compacted")
        return self

    def rows(self) -> list[Json]:
        return [self._row(key, kind) for key, kind in sorted(self._kinds.items())]

    def filters(self) -> Iterator[Filter]:
        """Each sits on an edge of some file's bounds."""
        for name, (kind, values) in self.columns.items():
            if name in PRIMITIVES:
                yield Filter(name, kind, "<=", values[1])
                yield Filter(name, kind, "=", values[3])
                yield Filter(name, kind, ">=", values[4])
                yield Filter(name, kind, "is null")

    def keys_that_meet(self, test: Filter) -> list[int]:
        values = self.columns[test.column][1]

        def meets(value: Any) -> bool:
            if test.operator == "is null" or value is None:
                return test.operator == "is null" and value is None
            return OPERATORS[test.operator](values.index(value), values.index(test.value))

        return [row["id"] for row in self.rows() if meets(row[test.column])]

    def _upsert(self, kinds: dict[int, int]) -> None:
        self.subject.write([self._row(key, kind) for key, kind in kinds.items()])
        self._kinds |= kinds

    def _row(self, key: int, kind: int) -> Json:
        return {"id": key} | {
            name: None if kind == KINDS - 1 else values[kind % len(values)]
            for name, (_, values) in self.columns.items()
        }
