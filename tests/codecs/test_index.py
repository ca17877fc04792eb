"""The record index over tables that PyIceberg wrote, judged by a dictionary of their rows."""

import datetime as dt
import json
import os
import random
import shutil
import subprocess
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyiceberg.types import DecimalType, LongType, NestedField

from tests.support.paths import BUILD

Json = dict[str, Any]
Key = tuple[Any, ...]
Place = tuple[str, int]


def local(location: str) -> Path:
    return Path(location.removeprefix("file://"))


def places(table: Table, snapshot_id: int | None = None) -> dict[Key, list[Place]]:
    """Where each key's live rows are, newest first, by reading every file."""
    snapshot = table.snapshot_by_id(snapshot_id) if snapshot_id else table.current_snapshot()
    assert snapshot
    schema = table.scan(snapshot_id=snapshot_id).projection()
    names = [schema.find_field(id_).name for id_ in sorted(schema.identifier_field_ids)]
    rows, deleted = defaultdict(list), set()
    for entry in (
        e for m in snapshot.manifests(table.io) for e in m.fetch_manifest_entry(table.io)
    ):
        path = entry.data_file.file_path
        for position, row in enumerate(pq.ParquetFile(local(path)).read().to_pylist()):
            if entry.data_file.content:
                deleted.add((row["file_path"], row["pos"]))
            else:
                rows[tuple(row[n] for n in names)].append((entry.sequence_number, position, path))
    return {
        key: [
            (path, at) for _, at, path in sorted(found, reverse=True) if (path, at) not in deleted
        ]
        for key, found in rows.items()
    }


def text(value: Any) -> str:
    return value.isoformat() if isinstance(value, dt.date | dt.time) else str(value).lower()


class Index:
    """One process of tests/tools/index_tool.c."""

    def __init__(self, warehouse: Path, cache: Path, budget: int, stored: int, run: int) -> None:
        self.cache = cache
        command = [BUILD / "index_tool", warehouse, cache, str(budget), str(stored), str(run)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def at_once(self, *commands: Json) -> list[Json]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(commands).encode() + b"\n")
        self.process.stdin.flush()
        return list(json.loads(self.process.stdout.readline()))

    def attempt(self, do: str, table: Table, **more: Any) -> Json:
        return self.at_once(command(do, table, **more))[0]

    def __call__(self, do: str, table: Table, **more: Any) -> Json:
        reply = self.attempt(do, table, **more)
        assert "error" not in reply
        return reply

    def expect(self, table: Table, expected: dict[Key, list[Place]], **more: Any) -> None:
        assert self("find", table, keys=texts(expected), **more)["matches"] == matches(expected)

    def check(self, table: Table, absent: Any = (), snapshot: int | None = None) -> None:
        expected = {key: [] for key in absent} | places(table, snapshot)
        self.expect(table, expected, snapshot=snapshot)
        status = self("status", table, snapshot=snapshot)
        assert (status["unindexed"], status["keys"]) == (0, sum(map(bool, expected.values())))

    def segments(self, table: Table | None = None) -> list[Path]:
        return sorted(self.cache.glob(f"{table.metadata.table_uuid if table else ''}*/*"))

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.communicate(timeout=60)
        assert self.process.returncode == 0  # Under ASan, also no leak.


def command(do: str, table: Table, **more: Any) -> Json:
    return {"do": do, "metadata": table.metadata_location, **more}


def texts(expected: dict[Key, list[Place]]) -> list[list[str]]:
    return [[text(part) for part in key] for key in expected]


def matches(expected: dict[Key, list[Place]]) -> list[list[Any]]:
    return [[i, *place] for i, found in enumerate(expected.values()) for place in found]


Start = Callable[..., Index]
Create = Callable[..., Table]


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Start]:
    started: list[Index] = []

    def one(
        cache: str = "cache", budget: int = 2**40, stored: int = 2**24, run: int = 2**20
    ) -> Index:
        started.append(Index(tmp_path / "warehouse", tmp_path / cache, budget, stored, run))
        return started[-1]

    yield one
    for index in started:
        index.stop()


@pytest.fixture
def create(tmp_path: Path) -> Create:
    """Makes a table whose key is k1, k2 and so on, of the given types."""
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=f"file://{tmp_path}/warehouse")
    catalog.create_namespace("n")

    def one(*types: str) -> Table:
        keys = [NestedField(i, f"k{i}", type_, required=True) for i, type_ in enumerate(types, 1)]
        other = NestedField(len(keys) + 1, "other", LongType(), required=True)
        schema = Schema(*keys, other, identifier_field_ids=[key.field_id for key in keys])
        return catalog.create_table(f"n.t{len(catalog.list_tables('n'))}", schema)

    return one


def batch(table: Table, keys: Any) -> pa.Table:
    rows = [(*key, i) if isinstance(key, tuple) else (key, i) for i, key in enumerate(keys)]
    schema = table.schema().as_arrow()
    columns = [
        [v.bytes if isinstance(v, uuid.UUID) else v for v in c] for c in zip(*rows, strict=True)
    ]
    return pa.table(columns, schema=schema)


def append(table: Table, *batches: Any) -> int:
    for keys in batches:
        table.append(batch(table, keys))
    assert table.metadata.current_snapshot_id
    return table.metadata.current_snapshot_id


def delete_positions(table: Table, rows: list[Place]) -> None:
    """Commits a position delete file, which PyIceberg has no call for."""

    class DeleteWriter(manifest.ManifestWriterV2):
        def content(self) -> manifest.ManifestContent:
            return manifest.ManifestContent.DELETES

    parent = table.current_snapshot()
    assert parent
    id_, sequence = parent.snapshot_id + 1, table.metadata.next_sequence_number()
    stem = f"{table.location()}/metadata/{id_}"
    columns = [("file_path", pa.string(), "2147483546"), ("pos", pa.int64(), "2147483545")]
    schema = pa.schema(pa.field(n, t, False, {"PARQUET:field_id": i}) for n, t, i in columns)
    pq.write_table(
        pa.table(list(zip(*sorted(rows), strict=True)), schema), local(f"{stem}.parquet")
    )
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent.POSITION_DELETES,
        file_path=f"{stem}.parquet",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=local(f"{stem}.parquet").stat().st_size,
    )
    output = table.io.new_output(f"{stem}-m.avro")
    with DeleteWriter(table.spec(), table.schema(), output, id_, "null") as writer:
        writer.add(manifest.ManifestEntry.from_args(status=1, snapshot_id=id_, data_file=file))
    output = table.io.new_output(f"{stem}.avro")
    with manifest.write_manifest_list(
        2, output, id_, parent.snapshot_id, sequence, "null"
    ) as list_:
        list_.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=id_,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=f"{stem}.avro",
        summary=Summary(Operation.DELETE),
        schema_id=parent.schema_id,
    )
    move = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=id_)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), move))
    table.refresh()


def hide_data(table: Table) -> None:
    shutil.rmtree(local(table.location()) / "data")


def stored(table: Table) -> list[Path]:
    return sorted(local(table.location()).glob("_frazil/index/*"))


def flip(path: Path, at: int) -> None:
    with path.open("r+b") as file:
        byte = os.pread(file.fileno(), 1, at)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 0x10]), at)


KEYS: dict[str, Callable[[int], Key]] = {
    "int": lambda n: (n - 50,),
    "long": lambda n: ((n - 50) * 2**56,),
    "boolean": lambda n: (n % 2 == 0,),
    "date": lambda n: (dt.date(1969, 12, 1) + dt.timedelta(n),),
    "timestamp": lambda n: (dt.datetime(2020, 1, 1, microsecond=n),),
    "string": lambda n: ("한" * n,),
    "uuid": lambda n: (uuid.UUID(int=n << 70),),
    "decimal(30,2)": lambda n: (Decimal(n - 50) / 4,),
    "string string": lambda n: ("a" * (n // 12), "a" * (n % 12)),
    "int string long": lambda n: (n % 3, str(n % 5), n // 15),
}


@pytest.mark.parametrize("types", KEYS)
def test_keys_of_any_type_with_duplicates(start: Start, create: Create, types: str) -> None:
    table, key = create(*types.split()), KEYS[types]
    append(table, map(key, range(70)), map(key, [*range(60, 100), 65, 65, 3]))
    start().check(table, absent=map(key, range(100, 120)))


def test_a_table_with_no_rows_or_no_key(start: Start, create: Create) -> None:
    index, table = start(), create("long")
    index.expect(table, {(1,): []})
    assert index("maintain", table) == {"files": 0, "rows": 0, "merged": 0, "obsolete": []}
    assert "no identifier fields" in index.attempt("maintain", create())["error"]


def test_other_writers_need_no_repair(start: Start, create: Create) -> None:
    index, table = start(), create("long")
    every = [(n,) for n in range(40)]
    history = [append(table, range(20), range(15, 30))]
    for change in [
        lambda: delete_positions(table, [*places(table)[(16,)], places(table)[(17,)][0]]),
        lambda: table.manage_snapshots().rollback_to_snapshot(history[0]).commit(),
        lambda: table.delete("k1 = 1"),
        lambda: table.overwrite(batch(table, [1, 35])),
        lambda: table.manage_snapshots().set_current_snapshot(history[1]).commit(),
    ]:
        change()
        history.append(append(table))
        index.check(table, every)
        index("maintain", table)
    assert places(table)[(16,)] == [] and len(places(table)[(17,)]) == 1
    for snapshot in history:
        index.check(table, every, snapshot)


@pytest.mark.parametrize(
    ("before", "after", "value"),
    [("int", LongType(), int), ("decimal(5,0)", DecimalType(25, 0), Decimal)],
)
def test_a_promotion_keeps_the_segments(
    start: Start, create: Create, before: str, after: Any, value: Any
) -> None:
    index, table = start(), create(before)
    append(table, map(value, range(-5, 5)))
    index("maintain", table)
    table.update_schema().update_column("k1", after).commit()
    append(table, map(value, [-1, 2**40]))
    assert index("maintain", table)["rows"] == 2
    index.check(table)


def test_snapshots_may_have_different_keys(start: Start, create: Create) -> None:
    index, table = start(stored=1), create("long")
    old = append(table, range(100, 0, -1))
    index("maintain", table)
    (first,) = stored(table)
    with table.update_schema() as update:
        update.set_identifier_fields("other")
    assert index("maintain", table) | {"merged": 0} == {
        "files": 1,
        "rows": 100,
        "merged": 0,
        "obsolete": [f"file://{first}"],
    }
    index.check(table, [(100,)])
    index.check(table, [(0,)], old)


def test_small_files_share_a_segment_and_large_ones_spill(start: Start, create: Create) -> None:
    index, table = start(run=700), create("string")
    rng = random.Random(3)
    large = [str(rng.randrange(4000)) for _ in range(5000)] + ["same"] * 1500
    append(table, ["a"], ["b", "7"], large, ["c"])
    assert index("status", table)["unindexed"] == 4
    index.check(table, [("d",)])
    assert len(index.segments()) == 2
    size = sum(path.stat().st_size for path in index.segments())
    assert index("status", table)["size"] == size < 24 * len(large)


def test_merges_keep_segments_few(start: Start, create: Create) -> None:
    index, table = start(), create("long")
    merged = 0
    for step in range(16):
        append(table, range(step * 1000, step * 1000 + 1100))
        index("find", table, keys=[])
        assert index("status", table)["wants_merge"] == (step % 4 == 3)
        merged += index("maintain", table)["merged"]
    assert (merged, len(index.segments())) == (20, 1)
    index.check(table)


def test_lookups_alone_keep_segments_bounded(start: Start, create: Create) -> None:
    index, table = start(run=1), create("long")
    with table.update_spec() as spec:
        spec.add_identity("k1")
    append(table, range(80))
    index.check(table)
    index.check(table)
    assert len(index.segments()) <= 32


def test_merges_drop_what_no_ref_holds(start: Start, create: Create) -> None:
    index, table = start(), create("long")
    old = append(table, range(1000))
    table.manage_snapshots().create_tag(old, "kept").commit()
    stale = command("maintain", table)
    index("maintain", table)
    table.overwrite(batch(table, range(10)))
    index("maintain", table)
    assert not index("status", table)["wants_merge"]
    assert index("status", table, snapshot=old)["unindexed"] == 0

    table.manage_snapshots().remove_tag("kept").commit()
    assert index("status", table)["wants_merge"]
    index("maintain", table)
    assert index("status", table)["size"] < 2000
    assert index("status", table, snapshot=old)["unindexed"] == 1
    index.check(table, snapshot=old)

    append(table, range(5000))
    index.check(table)
    assert "error" not in index.at_once(stale)[0]
    assert index("status", table)["unindexed"] == 0


def test_a_file_covered_twice_matches_once(start: Start, create: Create) -> None:
    table = create("long")
    first = append(table, range(10))
    one, two = start("one"), start("two")
    append(table, range(5, 15))
    one.check(table)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    append(table, range(8, 20))
    two.check(table)
    shutil.copytree(one.cache, two.cache, dirs_exist_ok=True)
    both = start("two")
    both.check(table)
    assert len(both.segments()) == 2
    for step in range(2):
        append(table, [step])
        both("maintain", table)
    assert len(both.segments()) == 1
    both.check(table)


def test_damage_under_a_running_process(start: Start, create: Create) -> None:
    index, table = start(), create("string")
    append(table, map(str, range(600)))
    expected = places(table)
    index.expect(table, expected)
    size = index.segments()[0].stat().st_size
    for harm, offsets in [(flip, range(size - 1, 400, -401)), (os.truncate, [0, 4096, size - 9])]:
        for at in offsets:
            (segment,) = index.segments()
            harm(segment, at)
            index.expect(table, expected)
            assert not segment.exists()
    shutil.rmtree(index.cache)
    index.expect(table, expected)
    append(table, ["new"])
    index.check(table)


def test_damage_between_processes(start: Start, create: Create) -> None:
    index, table = start(), create("long")
    append(table, range(30))
    expected = places(table)
    index.expect(table, expected)
    (segment,) = index.segments()
    whole = segment.read_bytes()
    for harm, offsets in [(flip, range(0, len(whole), 7)), (os.truncate, [0, 5, 30, 300])]:
        for at in offsets:
            index("forget", table)
            segment.parent.mkdir()
            segment.write_bytes(whole)
            segment.with_suffix(".tmp").write_bytes(whole[:50])
            harm(segment, at)
            index.expect(table, expected)
            assert len(index.segments()) == 1 and not segment.exists()
    index.stop()
    hide_data(table)
    start().expect(table, expected)


def test_a_merge_rebuilds_a_damaged_input(start: Start, create: Create) -> None:
    index, table = start(run=100), create("long")
    append(table, *(range(n, n + 100) for n in range(4)))
    index("find", table, keys=[])
    flip(index.segments()[2], 1000)
    assert index("maintain", table) | {"obsolete": 0} == {
        "files": 1,
        "rows": 100,
        "merged": 4,
        "obsolete": 0,
    }
    index.check(table)


@pytest.mark.parametrize("run", [50, 1000])
def test_an_unreadable_file_is_named(start: Start, create: Create, run: int) -> None:
    index, table = start(run=run), create("long")
    append(table, range(100), range(100, 200), range(200, 300))
    path = local(places(table)[(150,)][0][0])
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + bytes(200) + whole[204:])
    reply = index.attempt("maintain", table)
    assert path.name in reply["error"] and reply["files"] == 2
    assert path.name in index.attempt("find", table, keys=[["1"]])["error"]
    assert index("status", table)["keys"] == 200
    path.write_bytes(whole)
    index.check(table)


def test_cancelling_leaves_nothing_behind(start: Start, create: Create) -> None:
    index, table = start(), create("long")
    append(table, range(10))
    assert "cancelled" in index.attempt("maintain", table, cancel=True)["error"]
    assert not index.segments()


def test_a_cold_cache_starts_from_stored_segments(start: Start, create: Create) -> None:
    index, table = start(stored=5000), create("long")
    append(table, range(1000))
    index("maintain", table, store=False)
    assert not (local(table.location()) / "_frazil").exists()
    index("maintain", table)
    (replaced,) = stored(table)
    (replaced.parent / "notes.txt").touch()
    for step in range(1, 4):
        append(table, range(step * 1000, step * 1000 + 1000))
        report = index("maintain", table)
    assert len(stored(table)) == 5 and f"file://{replaced}" in report["obsolete"]
    assert len(report["obsolete"]) == 3

    expected = places(table)
    hide_data(table)
    cold = start("cold", stored=5000)
    cold.expect(table, expected)
    assert len(cold.segments()) == 1
    assert start("colder", stored=5000)("maintain", table) == report | {
        "files": 0,
        "rows": 0,
        "merged": 0,
    }
    for location in report["obsolete"]:
        local(location).unlink()
    assert index("maintain", table)["obsolete"] == []


def test_two_servers_store_one_copy(start: Start, create: Create) -> None:
    one, two, table = start("one", stored=100), start("two", stored=100), create("long")
    append(table, range(100))
    two.check(table)
    assert [index("maintain", table)["obsolete"] for index in (one, two, one)] == [[], [], []]
    assert len(stored(table)) == 1


@pytest.mark.parametrize("at", [3, 100, 5000])
def test_a_damaged_stored_segment_is_replaced(start: Start, create: Create, at: int) -> None:
    table = create("long")
    append(table, range(1000))
    start(stored=5000)("maintain", table)
    (damaged,) = stored(table)
    flip(damaged, at)
    cold = start("cold", stored=5000)
    cold.check(table)
    assert cold("maintain", table)["obsolete"] == [f"file://{damaged}"]
    assert len(stored(table)) == 2


def test_the_budget_evicts_the_least_recently_used(start: Start, create: Create) -> None:
    index, tables = start(budget=30000), [create("long") for _ in range(3)]
    for table in tables:
        append(table, range(1000))
    for number in (0, 1, 0, 2):
        index.check(tables[number])
    assert [len(index.segments(table)) for table in tables] == [1, 0, 1]
    descriptors = Path(f"/proc/{index.process.pid}/fd").iterdir()
    assert not [link for link in descriptors if link.readlink().is_relative_to(index.cache)]
    index.stop()

    index = start(budget=30000)
    index.check(tables[1])
    assert [len(index.segments(table)) for table in tables] == [0, 1, 1]
    index("forget", tables[2])
    assert index.segments() == index.segments(tables[1])


def test_concurrent_calls(start: Start, create: Create) -> None:
    index, table = start(run=100), create("long")
    old = append(table, *(range(n * 80, n * 80 + 100) for n in range(6)))
    replies = index.at_once(*[command("maintain", table)] * 4)
    assert sum(reply["files"] for reply in replies) == 6

    table.overwrite(batch(table, range(300)))
    views = {snapshot: places(table, snapshot) for snapshot in (None, old)}
    finds = [command("find", table, keys=texts(view), snapshot=id_) for id_, view in views.items()]
    for turn in range(20):
        other = command("status" if turn % 4 else "forget", table)
        replies = index.at_once(*finds, command("maintain", table), *finds, other)
        assert [reply.get("error") for reply in replies] == [None] * 6
        found = [reply["matches"] for reply in replies if "matches" in reply]
        assert found == [matches(view) for view in views.values()] * 2
