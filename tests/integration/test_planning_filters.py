"""Random filters: a plan has every file with a matching row, and none that PyIceberg prunes."""

import datetime as dt
import math
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import BooleanExpression

from tests.support.handmade_tables import new_table
from tests.support.plans import compare, pages
from tests.support.rest import field, local_path, struct, update

FILTERS = 25
EPOCH = dt.datetime(1970, 1, 1)
HOURS = [-9000, -25, -1, 0, 1, 23, 24, 744, 8760, 480000]
MOMENTS = [EPOCH + dt.timedelta(hours=h, microseconds=u) for h in HOURS for u in (-1, 0, 1)]
LONG = "a string longer than bounds "
# Each column's type, and its values in ascending order.
COLUMNS = {
    "i": ("int", [-21, -20, -11, -10, -1, 0, 1, 9, 10, 11, 20, 2**31 - 1]),
    "f": ("float", [-1.5, 0.0, 0.25, 2.5, 1024.0]),
    "m": ("decimal(9, 2)", [Decimal(n).scaleb(-2) for n in (-101, -100, -1, 0, 49, 50, 51, 999)]),
    "s": ("string", ["", "a", LONG + "1", LONG + "2", "ab", "abc", "abd", "b", "éa", "éé😀"]),
    "b": ("binary", [b"\x00", b"\x00\x01", b"\x7f", b"\x80\x01", b"\xff\xfe"]),
    "u": ("uuid", [uuid.UUID(int=n << 124 | n).bytes for n in (0, 7, 8, 15)]),
    "d": ("date", sorted({moment.date() for moment in MOMENTS})),
    "t": ("timestamp", MOMENTS),
    "z": ("timestamptz", [moment.replace(tzinfo=dt.UTC) for moment in MOMENTS]),
    "y": ("boolean", [False, True]),
    "late": ("long", [1, 2, 3]),  # Added after the first files.
}
IDS = {name: number for number, name in enumerate(COLUMNS, 2)}
# A table's spec, and the one that replaces it.
LAYOUTS = [
    ({"i": "truncate[10]", "t": "day"}, {"f": "identity", "s": "bucket[3]"}),
    ({"s": "truncate[2]", "z": "hour"}, {"d": "month", "m": "truncate[50]"}),
    ({"i": "bucket[4]", "d": "year"}, {"s": "identity", "u": "bucket[2]", "y": "identity"}),
    ({"t": "month", "m": "bucket[3]", "s": "void"}, {"z": "identity", "b": "truncate[1]"}),
]
ORDERS = {"lt": pc.less, "lt-eq": pc.less_equal, "gt": pc.greater, "gt-eq": pc.greater_equal}
NEGATIONS = {
    "not-eq": "eq",
    "not-in": "in",
    "not-null": "is-null",
    "not-nan": "is-nan",
    "not-starts-with": "starts-with",
}


def to_json(name, value):
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else value
    if isinstance(value, bytes):
        return str(uuid.UUID(bytes=value)) if name == "u" else value.hex()
    return str(value) if isinstance(value, Decimal) else value.isoformat()


def from_json(name, literal):
    return next((v for v in COLUMNS[name][1] if to_json(name, v) == literal), literal)


def random_rows(rng, keys, names):
    """Each column keeps to a few neighbouring values, so that bounds can tell files apart."""
    pools = {}
    for name in names:
        values = COLUMNS[name][1]
        first = rng.randrange(len(values))
        odd = [None, math.nan] if name == "f" else [None]
        pools[name] = values[first : first + 3] + [v for v in odd if rng.random() < 0.4]
    return [{"k": k} | {n: to_json(n, rng.choice(pools[n])) for n in names} for k in keys]


def schema_of(names, **promoted):
    columns = [field(IDS[name], name, promoted.get(name, COLUMNS[name][0])) for name in names]
    return struct(field(1, "k", "long", True), *columns, key=(1,))


def random_table(server, rng, layout, metrics):
    early = [name for name in COLUMNS if name != "late"]
    subject = new_table(
        server,
        schema=schema_of(early),
        properties={"write.metadata.metrics.default": metrics},
        partition_by=[(IDS[name], transform) for name, transform in layout[0].items()],
    ).subject
    for first in range(0, 24, 8):
        subject.write(random_rows(rng, range(first, first + 8), early))
    fields = [
        {"source-id": IDS[name], "field-id": 1010 + i, "name": f"new{i}", "transform": transform}
        for i, (name, transform) in enumerate(layout[1].items())
    ]
    subject.commit(
        update("add-schema", schema=schema_of(COLUMNS, i="long", f="double", m="decimal(20, 2)")),
        update("set-current-schema", schema_id=-1),
        update("add-spec", spec={"spec-id": 1, "fields": fields}),
        update("set-default-spec", spec_id=-1),
    )
    for _ in range(3):
        subject.write(random_rows(rng, rng.sample(range(48), 8), COLUMNS))
    return subject


def random_test(rng, names):
    name = rng.choice(names)
    literals = [to_json(name, value) for value in rng.sample(COLUMNS[name][1], 2)]
    operators = ["is-null", "not-null", "eq", "not-eq", "in", "not-in"]
    operators += [] if name in "uy" else [*ORDERS] * 2
    operators += {"f": ["is-nan", "not-nan"], "s": ["starts-with", "not-starts-with"]}.get(
        name, []
    ) * 3
    operator = rng.choice(operators)
    if operator.endswith(("null", "nan")):
        return {"type": operator, "term": name}
    if operator in ("in", "not-in"):
        return {"type": operator, "term": name, "values": literals}
    return compare(name, operator, literals[0])


def random_filter(rng, names, depth=2):
    kind = rng.choice(["and", "or", "not", "test", "test", "test"]) if depth else "test"
    if kind == "test":
        return random_test(rng, names)
    left, right = (random_filter(rng, names, depth - 1) for _ in range(2))
    return {"type": kind} | ({"child": left} if kind == "not" else {"left": left, "right": right})


def evaluate(predicate, rows):
    """Which rows pass, in the two-valued logic of Iceberg's specification."""
    if isinstance(predicate, bool):
        return pa.array([predicate] * len(rows))
    kind = predicate["type"]
    if kind in ("and", "or"):
        join = pc.and_ if kind == "and" else pc.or_
        return join(evaluate(predicate["left"], rows), evaluate(predicate["right"], rows))
    if kind == "not":
        return pc.invert(evaluate(predicate["child"], rows))
    if kind in NEGATIONS:
        return pc.invert(evaluate(predicate | {"type": NEGATIONS[kind]}, rows))
    name = predicate["term"]
    column = (
        rows[name].combine_chunks() if name in rows.schema.names else pa.nulls(len(rows), "int64")
    )
    column = getattr(column, "storage", column)
    if kind in ("is-null", "is-nan"):
        return (pc.is_null if kind == "is-null" else pc.is_nan)(column).fill_null(False)
    literals = [from_json(name, v) for v in predicate.get("values", [predicate.get("value")])]
    if kind == "starts-with":
        return pc.starts_with(column, literals[0]).fill_null(False)
    typed = pa.array(literals, column.type)
    passed = ORDERS[kind](column, typed[0]) if kind in ORDERS else pc.is_in(column, typed)
    return passed.fill_null(False)


def negates_an_order(predicate, negated=False):
    """PyIceberg reads `not (x < 1)` as `x >= 1`, and so prunes the nulls that pass it."""
    if predicate["type"] == "not":
        return negates_an_order(predicate["child"], not negated)
    sides = [predicate[side] for side in ("left", "right") if side in predicate]
    return any(negates_an_order(side, negated) for side in sides) or (
        negated and predicate["type"] in ORDERS
    )


def with_bytes(predicate):
    """PyIceberg does not take hex for binary."""
    made = {k: with_bytes(v) if isinstance(v, dict) else v for k, v in predicate.items()}
    if made.get("term") == "b" and "value" in made:
        made["value"] = bytes.fromhex(made["value"])
    if made.get("term") == "b" and "values" in made:
        made["values"] = [bytes.fromhex(value) for value in made["values"]]
    return made


def kept_by_pyiceberg(table, predicate):
    """Its `plan_files` would go on to residuals, and fail there on a null partition value."""
    planner = table.scan(BooleanExpression.model_validate(with_bytes(predicate)))._manifest_planner
    found = planner.plan_manifest_entries(table.current_snapshot().manifests(table.io))
    return {entry.data_file.file_path for entries in found for entry in entries}


def read(path):
    return pq.ParquetFile(local_path(path)).read()


@pytest.mark.parametrize("metrics", ["truncate(16)", "none"])
@pytest.mark.parametrize("number", range(len(LAYOUTS)))
def test_plans_lie_between_the_matching_files_and_pyicebergs(server, number, metrics):
    rng = random.Random(f"{number} {metrics}")
    layout = LAYOUTS[number]
    subject = random_table(server, rng, layout, metrics)
    table = subject.load()
    everything = list(table.scan().plan_files())
    files = {task.file.file_path: read(task.file.file_path) for task in everything}
    delete_files = {file.file_path for task in everything for file in task.delete_files}
    targets = {path: set(read(path)["file_path"].to_pylist()) for path in delete_files}
    assert targets
    names = [*layout[0], *layout[1]] + ([] if metrics == "none" else [*COLUMNS])

    pruned = 0
    for _ in range(FILTERS):
        predicate = random_filter(rng, names)
        [page] = pages(subject, filter=predicate)
        planned = {task["data-file"]["file-path"]: task for task in page["file-scan-tasks"]}
        for path, rows in files.items():
            residual = planned[path]["residual-filter"] if path in planned else False
            assert evaluate(residual, rows) == evaluate(predicate, rows), (predicate, rows)
        for path, task in planned.items():
            attached = [page["delete-files"][i] for i in task.get("delete-file-references", [])]
            needed = {deletes for deletes, named in targets.items() if path in named}
            assert {file["file-path"] for file in attached} == needed
        if not negates_an_order(predicate):
            assert set(planned) <= kept_by_pyiceberg(table, predicate), predicate
        pruned += len(files) - len(planned)
    assert pruned > len(files) * FILTERS / 10
