"""Runs the parquet_rewrite tool, and holds what it writes against values computed in Python."""

import json
import math
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.schema import Schema

from tests.support.arrow_json import assert_same_rows, json_rows
from tests.support.parquet_anatomy import ASCENDING, DESCENDING, Anatomy, Chunk
from tests.support.paths import BUILD
from tests.support.random_tables import arrow_schema

Json = dict[str, Any]
_outputs = count()


def flat_schema(**types: str) -> Json:
    """Optional fields with ids from 1; a type that ends in ! is required."""
    fields = [
        {"id": number, "name": name, "type": kind.rstrip("!"), "required": kind.endswith("!")}
        for number, (name, kind) in enumerate(types.items(), 1)
    ]
    return {"type": "struct", "schema-id": 0, "fields": fields}


def table_of(schema: Json, columns: dict[str, Any]) -> pa.Table:
    return pa.table(columns, schema=arrow_schema(Schema.model_validate(schema)))


def write_source(path: Path, table: pa.Table, **options: Any) -> Path:
    pq.write_table(
        table, path, **{"compression": "zstd", "store_decimal_as_integer": True, **options}
    )
    return path


def ordered(array: Any) -> list[Any]:
    """A primitive array as integers, floats or bytes, which sort as Iceberg's values do."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return ordered(array.storage)
    if pa.types.is_temporal(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        array = array.cast(pa.large_binary())
    elif pa.types.is_decimal(kind):
        unscaled = array.view(pa.binary(kind.byte_width)).to_pylist()
        return [v and int.from_bytes(v, "little", signed=True) for v in unscaled]
    return list(array.to_pylist())


def assert_same_values(actual: pa.Table, expected: pa.Table) -> None:
    assert actual.column_names == expected.column_names
    assert_same_rows(json_rows(actual), json_rows(expected))


def flat_leaves(fields: list[Json], arrays: list[Any]) -> Iterator[tuple[Json, list[Any]]]:
    """The fields that only structs enclose, with their values."""
    for field, array in zip(fields, arrays, strict=True):
        if isinstance(field["type"], str):
            yield field, ordered(array)
        elif field["type"]["type"] == "struct":
            yield from flat_leaves(field["type"]["fields"], array.flatten())


def decode_bound(kind: str, data: bytes, little_decimals: bool = False) -> Any:
    if kind in ("float", "double"):
        return struct.unpack("<f" if kind == "float" else "<d", data)[0]
    if kind.startswith(("string", "binary", "fixed", "uuid")):
        return data
    is_big = kind.startswith("decimal") and not little_decimals
    return int.from_bytes(data, "big" if is_big else "little", signed=True)


@dataclass
class Measure:
    nulls: int
    nans: int
    lower: Any
    upper: Any

    @staticmethod
    def of(values: list[Any]) -> "Measure":
        present = [value for value in values if value is not None]
        numbers = [value for value in present if value == value]
        key = _signed if numbers and isinstance(numbers[0], float) else None
        bounds = min(numbers, key=key, default=None), max(numbers, key=key, default=None)
        return Measure(len(values) - len(present), len(present) - len(numbers), *bounds)

    def check_bounds(self, kind: str, lower: Any, upper: Any, size_max: float) -> None:
        """Exact, except that values longer than `size_max` may be cut."""
        for found, exact in ((lower, self.lower), (upper, self.upper)):
            if not isinstance(exact, bytes) or len(exact) <= size_max:
                assert found == exact
                assert not isinstance(exact, float) or _signed(found) == _signed(exact)
            elif kind == "string":
                found.decode()
        assert self.lower is None or (lower <= self.lower and upper >= self.upper)

    def check_parquet_bounds(
        self, kind: str, chunk: Chunk, bounds: list[bytes], size_max: int
    ) -> None:
        lower, upper = (decode_bound(kind, bound, chunk.meta[1] in (1, 2)) for bound in bounds)
        stated = self
        if isinstance(self.lower, float):
            stated = Measure(self.nulls, self.nans, self.lower or -0.0, self.upper or 0.0)
        stated.check_bounds(kind, lower, upper, size_max)


def _signed(value: float) -> tuple[float, float]:
    return value, math.copysign(1, value)


def check_statistics(kind: str, chunk: Chunk, values: list[Any]) -> None:
    measure, statistics = Measure.of(values), chunk.statistics
    assert statistics[3] == measure.nulls
    assert statistics.get(9) == (measure.nans if kind in ("float", "double") else None)
    if measure.nans or measure.lower is None:
        assert 5 not in statistics and 6 not in statistics
        return
    measure.check_parquet_bounds(kind, chunk, [statistics[6], statistics[5]], 256)
    if kind in ("string", "binary"):
        assert not statistics.get(8) or statistics[6] == measure.lower
        assert not statistics.get(7) or statistics[5] == measure.upper


def check_column_index(kind: str, chunk: Chunk, values: list[Any]) -> None:
    index = chunk.column_index
    assert index
    bounds = []
    for page, rows in enumerate(chunk.page_rows()):
        measure = Measure.of(values[rows.start : rows.stop])
        assert (index[1][page], index[5][page]) == (measure.nulls == len(rows), measure.nulls)
        assert not measure.nans
        if not index[1][page]:
            pair = [index[2][page], index[3][page]]
            measure.check_parquet_bounds(kind, chunk, pair, 64)
            bounds.append([decode_bound(kind, bound, chunk.meta[1] in (1, 2)) for bound in pair])
    for side in zip(*bounds, strict=True):
        assert index[4] != ASCENDING or list(side) == sorted(side)
        assert index[4] != DESCENDING or list(side) == sorted(side, reverse=True)


@dataclass
class Rewritten:
    path: Path
    schema: Json
    summary: Json
    anatomy: Anatomy

    def query(self, sql: str) -> list[Any]:
        """DuckDB's answer, with FILE standing for the file."""
        return duckdb.sql(sql.replace("FILE", f"'{self.path}'")).fetchall()

    def check(self, expected: pa.Table) -> None:
        """Values by pyarrow; metrics, statistics and the page index by Python."""
        assert_same_values(
            pq.ParquetFile(self.path, page_checksum_verification=True).read(), expected
        )
        self.check_layout(expected.num_rows)
        arrays = [column.combine_chunks() for column in expected.columns]
        places = {leaf["id"]: place for place, leaf in enumerate(self.summary["leaves"])}
        for field, values in flat_leaves(self.schema["fields"], arrays):
            self.check_leaf(field["type"], places.pop(field["id"]), values)
        assert all(self.summary["leaves"][place]["repeated"] for place in places.values())

    def check_layout(self, row_count: int) -> None:
        groups = self.anatomy.groups
        assert (self.summary["size"], self.summary["rows"]) == (self.path.stat().st_size, row_count)
        assert self.summary["group-offsets"] == [group[0].start for group in groups]
        for place, leaf in enumerate(self.summary["leaves"]):
            assert leaf["size"] == sum(len(group[place].bytes) for group in groups)
            for group in groups:
                group[place].check()

    def check_leaf(self, kind: str, place: int, values: list[Any]) -> None:
        leaf, measure = self.summary["leaves"][place], Measure.of(values)
        nans = measure.nans if kind in ("float", "double") else -1
        assert (leaf["values"], leaf["nulls"], leaf["nans"]) == (len(values), measure.nulls, nans)
        lower, upper = (
            None if leaf[side] is None else decode_bound(kind, bytes.fromhex(leaf[side]))
            for side in ("lower", "upper")
        )
        copied = self.summary["copied-groups"]
        measure.check_bounds(kind, lower, upper, 256 if copied else math.inf)
        for group in self.anatomy.groups:
            chunk = group[place]
            rows, values = values[: chunk.row_count], values[chunk.row_count :]
            check_statistics(kind, chunk, rows)
            if chunk.column_index or not (copied or Measure.of(rows).nans):
                check_column_index(kind, chunk, rows)


def run_rewrite(
    schema: Json, inputs: list[Path], output: Path, **options: Any
) -> subprocess.CompletedProcess[str]:
    request = {"schema": schema, "inputs": [str(path) for path in inputs], "output": str(output)}
    request |= {name.replace("_", "-"): value for name, value in options.items()}
    command = [str(BUILD / "parquet_rewrite"), json.dumps(request)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def rewrite(schema: Json, *inputs: Path, **options: Any) -> Rewritten:
    """Writes beside the first input."""
    output = inputs[0].with_name(f"rewritten-{next(_outputs)}.parquet")
    result = run_rewrite(schema, list(inputs), output, **options)
    assert result.returncode == 0, result.stderr
    return Rewritten(output, schema, json.loads(result.stdout), Anatomy(output))
