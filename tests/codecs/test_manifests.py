"""Manifests and manifest lists, judged by fastavro, PyIceberg and DuckDB.

The tables here are written with fastavro, under Avro schemas that PyIceberg derives.
"""

import copy
import json
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pytest
from pyiceberg import manifest as reference
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.types import NestedField, StructType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

from tests.codecs.avro_tool import CORRUPT, TOO_LARGE, UNSUPPORTED, RefusedError, printed, run
from tests.support import duck

Json = dict[str, Any]
EXISTING, ADDED, DELETED = range(3)
SNAPSHOT, SEQUENCE, FIRST_ROW = 9001, 7, 1000
NAN = float("nan")


def packer(code: str) -> Callable[[Any], bytes]:
    return struct.Struct(code).pack


# Name, type, the least and the greatest value as Avro stores them, and their form as a bound.
PARTITIONS: list[tuple[str, str, Any, Any, Callable[[Any], bytes]]] = [
    ("a key", "boolean", False, True, packer("?")),
    ("a_x20key", "int", -(2**31), 5, packer("<i")),
    ("1st", "long", -3, 2**63 - 1, packer("<q")),
    ("한글", "string", "", "한", str.encode),
    ("f", "float", -0.0, 0.0, packer("<f")),
    ("d", "double", -1.5, 1e300, packer("<d")),
    ("price", "decimal(5, 2)", b"\xff\xff\x80", b"\x00\x00\x7f", lambda value: value[-1:]),
    ("date", "date", -1, 20000, packer("<i")),
    ("time", "time", 0, 86399999999, packer("<q")),
    ("ts", "timestamp", -1, 2**50, packer("<q")),
    ("tz", "timestamptz", -1, 2**50, packer("<q")),
    ("uuid", "uuid", b"\x01" * 16, b"\x7f" * 16, bytes),
    ("fixed", "fixed[2]", b"\x00\x01", b"\xff\x00", bytes),
    ("binary", "binary", b"\x7f", b"\x80\x00", bytes),
    ("ts_ns", "timestamp_ns", -1, 2**60, packer("<q")),
    ("tz_ns", "timestamptz_ns", -1, 2**60, packer("<q")),
]
MAPS = ["column_sizes", "value_counts", "null_value_counts", "nan_value_counts"]
MAPS += ["lower_bounds", "upper_bounds"]


@pytest.fixture(autouse=True)
def stored_values(monkeypatch: pytest.MonkeyPatch) -> None:
    """Has fastavro take and give what is stored, whatever the logical type."""
    for table in (fastavro.read.LOGICAL_READERS, fastavro.write.LOGICAL_WRITERS):
        for name in list(table):
            monkeypatch.delitem(table, name)


def walk(schema: Any) -> Iterator[Json]:
    """Every JSON object in an Avro schema."""
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for part in list(schema.values() if isinstance(schema, dict) else schema):
            yield from walk(part)


def avro_schema(schema: Schema, name: str) -> Json:
    result = AvroSchemaConversion().iceberg_to_avro(schema, schema_name=name)
    return dict(json.loads(json.dumps(result)))


def load(path: str | Path) -> tuple[Json, Json, list[Any]]:
    """The schema, the header and the records of an Avro file."""
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        return json.loads(reader.metadata["avro.schema"]), reader.metadata, list(reader)


class Table:
    """One snapshot with a manifest of data files and, from format v2 on, one of delete files."""

    def __init__(self, folder: Path, version: int, nanos: bool = True) -> None:
        self.folder, self.version, self.codec = folder, version, "null"
        self.partitions = PARTITIONS if version == 3 and nanos else PARTITIONS[:-2]
        self.metadata = self.make_metadata()
        self.entry_schema = self.make_entry_schema()
        self.list_schema = avro_schema(reference.MANIFEST_LIST_FILE_SCHEMAS[version], "list")
        self.manifests = [self.data_entries()] + ([self.delete_entries()] if version > 1 else [])
        self.list_changes: Json = {}

    def make_metadata(self) -> Json:
        columns = [
            {"id": i + 1, "name": name, "type": type_, "required": False}
            for i, (name, type_, *_) in enumerate(self.partitions)
        ]
        spec = [
            {"source-id": i + 1, "field-id": 1010 + i, "name": name, "transform": "identity"}
            for i, (name, *_) in enumerate(self.partitions)
        ]
        snapshot = {
            "snapshot-id": SNAPSHOT,
            "timestamp-ms": 1,
            "manifest-list": str(self.folder / "list.avro"),
            "summary": {"operation": "append", "total-data-files": "8"},
            **({"sequence-number": SEQUENCE} if self.version > 1 else {}),
            **({"first-row-id": FIRST_ROW, "added-rows": 500} if self.version > 2 else {}),
        }
        return {
            "format-version": self.version,
            "table-uuid": "f79c3e09-677c-4bbd-a479-3f349cb785e7",
            "location": str(self.folder),
            "last-sequence-number": SEQUENCE if self.version > 1 else 0,
            "last-updated-ms": 1,
            "last-column-id": len(columns),
            "schemas": [{"type": "struct", "schema-id": 4, "fields": columns}],
            "current-schema-id": 4,
            "partition-specs": [{"spec-id": 2, "fields": spec}],
            "default-spec-id": 2,
            "last-partition-id": 1100,
            "sort-orders": [{"order-id": 0, "fields": []}],
            "default-sort-order-id": 0,
            "current-snapshot-id": SNAPSHOT,
            "snapshots": [snapshot],
            **({"next-row-id": 2000} if self.version > 2 else {}),
        }

    def make_entry_schema(self) -> Json:
        fields = [
            NestedField(1010 + i, f"p{i}", type_, required=False)
            for i, (_, type_, *_) in enumerate(self.partitions)
        ]
        data_file = reference.data_file_with_partition(StructType(*fields), self.version)
        schema = reference.manifest_entry_schema_with_data_file(self.version, data_file)
        return avro_schema(schema, "entry")

    def entry(self, status: int, number: int, sequence: int | None = None, **extra: Any) -> Json:
        values = [None if number == 2 else row[2 + number % 2] for row in self.partitions]
        values[5] = NAN if number == 3 else values[5]
        file = {
            "content": 0,
            "file_path": f"s3://b/{number}.parquet",
            "file_format": "PARQUET" if number % 2 else "parquet",
            "partition": {f"p{i}": value for i, value in enumerate(values)},
            "record_count": 10 + number,
            "file_size_in_bytes": 2**40 + number,
            "block_size_in_bytes": 1,
        }
        if number % 2:
            counts = [{"key": key, "value": key * number} for key in (3, 1, 2147483546)]
            file |= {name: counts[: 3 - i] or None for i, name in enumerate(MAPS[:3])}
            file |= {"nan_value_counts": [{"key": 5, "value": 0}], "sort_order_id": 0}
            file |= {"lower_bounds": [{"key": 4, "value": b""}, {"key": 2, "value": b"ab"}]}
            file |= {"upper_bounds": [{"key": 4, "value": b"z"}], "key_metadata": b"k"}
            file |= {"split_offsets": [4, 2**33]}
        inherits = status == ADDED and self.version > 1
        return {
            "status": status,
            "snapshot_id": 5 if status == EXISTING else None if inherits else SNAPSHOT,
            "sequence_number": sequence,
            "file_sequence_number": None if status == ADDED or number == 4 else sequence,
            "data_file": file | extra,
        }

    def data_entries(self) -> list[Json]:
        return [
            self.entry(ADDED, 0),
            self.entry(DELETED, 1, sequence=1),
            self.entry(EXISTING, 2, sequence=3, first_row_id=77),
            self.entry(ADDED, 3, sequence=2),
            self.entry(EXISTING, 4, sequence=4),
            *(self.entry(ADDED, number) for number in range(5, 9)),
        ]

    def delete_entries(self) -> list[Json]:
        entries = [self.entry(ADDED, 0, content=2, equality_ids=[2, 3], file_format="AVRO")]
        vector = {"file_format": "PUFFIN", "content_offset": 4, "content_size_in_bytes": 40}
        vector["referenced_data_file"] = "s3://b/0.parquet"
        return [*entries, self.entry(ADDED, 1, content=1, **(vector if self.version > 2 else {}))]

    def save_manifest(self, number: int, entries: list[Json]) -> Json:
        path = self.folder / f"m{number}.avro"
        with path.open("wb") as file:
            header = {"partition-spec-id": "2"}
            fastavro.writer(file, self.entry_schema, entries, self.codec, 1, header)
        row = {
            "manifest_path": str(path),
            "manifest_length": path.stat().st_size,
            "partition_spec_id": 2,
            "content": number,
            "sequence_number": SEQUENCE,
            "min_sequence_number": SEQUENCE if number else 2,
            "added_snapshot_id": SNAPSHOT,
            "partitions": [{"contains_null": True, "lower_bound": b"", "upper_bound": b"z"}],
            "first_row_id": None if number else FIRST_ROW,
        }
        for status, word in enumerate(["existing", "added", "deleted"]):
            rows = [e["data_file"]["record_count"] for e in entries if e["status"] == status]
            row |= {f"{word}_files_count": len(rows), f"{word}_rows_count": sum(rows)}
        return row | self.list_changes

    def save(self) -> Path:
        self.rows = [self.save_manifest(*manifest) for manifest in enumerate(self.manifests)]
        with (self.folder / "list.avro").open("wb") as file:
            fastavro.writer(file, self.list_schema, self.rows, self.codec)
        path = self.folder / "v1.metadata.json"
        path.write_text(json.dumps(self.metadata))
        return path

    def read(self) -> list[Json]:
        return list(run(self.folder, "read", self.save()))

    def entries(self) -> list[Json]:
        return [entry for manifest in self.read() for entry in manifest["entries"]]


def expected_metrics(file: Json) -> list[list[Any]]:
    maps = [{pair["key"]: pair["value"] for pair in file.get(name) or []} for name in MAPS]
    absent = [-1] * 4 + [None] * 2
    return [
        [key, *(printed(one.get(key, none)) for one, none in zip(maps, absent, strict=True))]
        for key in sorted(set().union(*maps))
    ]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_reads_every_field(tmp_path: Path, version: int, codec: str) -> None:
    table = Table(tmp_path, version)
    table.codec = codec
    manifests = table.read()
    for ours, row, entries in zip(manifests, table.rows, table.manifests, strict=True):
        assert (ours["size"], ours["spec_id"]) == (row["manifest_length"], 2)
        assert ours["partitions"] == [[True, -1, "", "7a"]]
        assert ours["sequence_number"] == (SEQUENCE if version > 1 else 0)
        for name in (
            f"{a}_{b}" for a in ("added", "existing", "deleted") for b in ("files", "rows")
        ):
            assert ours[name] == row[f"{name}_count"]
        for entry, written in zip(ours["entries"], entries, strict=True):
            file = written["data_file"]
            partition = [printed(value) for value in file["partition"].values()]
            partition[6] = partition[6] and int.from_bytes(bytes.fromhex(partition[6]), signed=True)
            assert entry["partition"] == partition
            assert entry["metrics"] == expected_metrics(file)
            assert (entry["status"], entry["content"]) == (written["status"], file["content"])
            assert (entry["path"], entry["size"]) == (file["file_path"], file["file_size_in_bytes"])
            assert entry["format"] == ["PARQUET", "AVRO", "ORC", "PUFFIN"].index(
                file["file_format"].upper()
            )
            assert entry["key_metadata"] == printed(file.get("key_metadata"))
            assert entry["split_offsets"] == file.get("split_offsets", [])
            assert entry["equality_ids"] == file.get("equality_ids", [])
            assert entry["sort_order_id"] == file.get("sort_order_id", -1)
            assert entry.get("referenced_data_file") == file.get("referenced_data_file")
            assert entry["content_offset"] == file.get("content_offset", -1)
            assert entry["content_size"] == file.get("content_size_in_bytes", -1)
    keys = [entry["partition_key"] for entry in manifests[0]["entries"]]
    assert [keys.index(key) for key in keys] == [0, 1, 2, 3, 0, 1, 0, 1, 0]


def test_inheritance(tmp_path: Path) -> None:
    def numbers(table: Table, name: str) -> list[int]:
        return [entry[name] for entry in table.entries()]

    table = Table(tmp_path, 3)
    assert numbers(table, "snapshot_id")[:3] == [SNAPSHOT, SNAPSHOT, 5]
    assert numbers(table, "sequence_number")[:6] == [7, 1, 3, 2, 4, 7]
    assert numbers(table, "file_sequence_number")[:6] == [7, 1, 3, 7, -1, 7]
    assert numbers(table, "first_row_id") == [
        1000,
        -1,
        77,
        1010,
        1023,
        1037,
        1052,
        1068,
        1085,
        -1,
        -1,
    ]

    table.list_changes = {"first_row_id": None}  # As before an upgrade to v3.
    assert set(numbers(table, "first_row_id")) == {-1}
    table.manifests[0][2]["sequence_number"] = None
    with pytest.raises(RefusedError, match=r"2\.parquet has no sequence number"):
        table.read()
    table.list_changes = {"sequence_number": 0}  # As after an upgrade from v1.
    assert numbers(table, "sequence_number")[:3] == [0, 1, 0]


def reorder(table: Table) -> None:
    for node in walk([table.entry_schema, table.list_schema]):
        for key in ("fields", "type"):
            if isinstance(node.get(key), list):
                node[key].reverse()


def drop_ids(table: Table) -> None:
    for node in walk([table.entry_schema, table.list_schema]):
        node.pop("field-id", None)


def renumber_partitions(table: Table) -> None:
    for node in walk(table.entry_schema):
        if node.get("field-id", 0) >= 1010:
            node["field-id"] -= 10


def add_unknown_fields(table: Table) -> None:
    for number, node in enumerate(list(walk([table.entry_schema, table.list_schema]))):
        if "fields" in node and not re.match(r"k\d+_v", node["name"]):
            type_ = {"type": "map", "values": {"type": "array", "items": "string"}}
            field = {"name": "new", "field-id": 5000 + number, "default": {"a": ["b", "c"]}}
            node["fields"].insert(0, field | {"type": type_})


def rename_fields(table: Table) -> None:
    names = {"file_path": "file_format", "file_format": "file_path"}
    for node in walk(table.entry_schema):
        if node.get("name") in names:
            node["name"] = names[node["name"]]
    for file in (entry["data_file"] for entries in table.manifests for entry in entries):
        file["file_path"], file["file_format"] = file["file_format"], file["file_path"]


def use_avro_maps(table: Table) -> None:
    for node in walk(table.entry_schema):
        if node.get("name") in MAPS:
            node["type"][1] = {
                "type": "map",
                "values": node["type"][1]["items"]["fields"][1]["type"],
            }
    for file in (entry["data_file"] for entries in table.manifests for entry in entries):
        for name in set(MAPS) & set(file):
            file[name] = {str(pair["key"]): pair["value"] for pair in file[name]}


def make_all_nullable(table: Table) -> None:
    for node in list(walk([table.entry_schema, table.list_schema])):
        key = "type" if "field-id" in node else "items"
        if key in node and not isinstance(node[key], list):
            node[key] = ["null", "long" if node[key] == "int" else node[key]]


def use_other_partition_types(table: Table) -> None:
    for node in walk(table.entry_schema):
        if other := {"p6": "bytes", "p7": "int", "p11": "string"}.get(node.get("name", "")):
            node["type"] = ["null", other]
    for file in (entry["data_file"] for entries in table.manifests for entry in entries):
        if text := printed(file["partition"]["p11"]):
            file["partition"]["p11"] = "-".join(re.findall("(.{8})(....)(....)(....)(.*)", text)[0])


@pytest.mark.parametrize(
    "change",
    [
        reorder,
        drop_ids,
        renumber_partitions,
        add_unknown_fields,
        rename_fields,
        use_avro_maps,
        make_all_nullable,
        use_other_partition_types,
    ],
)
def test_any_writers_schema(tmp_path: Path, change: Callable[[Table], None]) -> None:
    table = Table(tmp_path, 3)
    before = table.read()
    change(table)
    assert [m | {"size": 0} for m in table.read()] == [m | {"size": 0} for m in before]


def test_paths_alone_and_a_snapshot_with_no_list(tmp_path: Path) -> None:
    table = Table(tmp_path, 1)
    (listed,) = table.read()
    snapshot = table.metadata["snapshots"][0]
    snapshot["manifests"] = [listed["path"]]
    del snapshot["manifest-list"]
    (unlisted,) = table.read()
    assert (unlisted["size"], unlisted["spec_id"], unlisted["added_files"]) == (
        listed["size"],
        2,
        -1,
    )
    assert unlisted["entries"] == listed["entries"]
    (bare,) = run(tmp_path, "paths", table.save())
    skipped: Json = {"partition": [], "partition_key": None, "metrics": []}
    assert bare["entries"] == [entry | skipped for entry in listed["entries"]]


def shape(schema: Json) -> dict[int, Any]:
    """Each field's id, with whether it is optional and its primitive or logical type."""
    result = {}
    for node in (node for node in walk(schema) if "field-id" in node):
        optional = isinstance(node["type"], list)
        type_ = node["type"][1] if optional else node["type"]
        keys = ("type", "logicalType", "size", "precision", "scale", "adjust-to-utc", "element-id")
        plain = type_ if isinstance(type_, str) else [type_.get(key) for key in keys]
        result[node["field-id"]] = (optional, plain)
    return result


def without_order(value: Any) -> Any:
    """Records as they compare: with no nulls, maps sorted, and floats by their bits."""
    if isinstance(value, dict):
        return {key: without_order(part) for key, part in value.items() if part is not None}
    if isinstance(value, list):
        return sorted(map(without_order, value), key=repr)
    return value.hex() if isinstance(value, float) else value


@pytest.mark.parametrize("version", [1, 2, 3])
def test_others_read_what_we_wrote(tmp_path: Path, version: int) -> None:
    table = Table(tmp_path, version)
    run(tmp_path, "rewrite", table.save(), tmp_path / "new")
    schema, header, rows = load(tmp_path / "new/list.avro")
    assert shape(schema) == shape(table.list_schema)
    assert (header["snapshot-id"], header["parent-snapshot-id"]) == (str(SNAPSHOT), "null")
    assert header["format-version"] == str(version)
    assert header.get("sequence-number") == (str(SEQUENCE) if version > 1 else None)
    assert header.get("first-row-id") == (str(FIRST_ROW) if version > 2 else None)

    for row, old in zip(rows, load(tmp_path / "list.avro")[2], strict=True):
        check_manifest(table, row, old)
    assert rows[0]["partitions"] == [
        {
            "contains_null": True,
            "contains_nan": name == "d",
            "lower_bound": bound(low),
            "upper_bound": bound(high),
        }
        for name, _, low, high, bound in table.partitions
    ]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_pyiceberg_reads_what_we_wrote(tmp_path: Path, version: int) -> None:
    table = Table(tmp_path, version, nanos=False)  # It knows no nanoseconds in Avro.
    run(tmp_path, "rewrite", table.save(), tmp_path / "new")
    io = PyArrowFileIO()
    listed = reference.read_manifest_list(io.new_input(str(tmp_path / "new/list.avro")))
    entries = [e for m in listed for e in m.fetch_manifest_entry(io, discard_deleted=False)]
    assert [(e.data_file.file_path, e.sequence_number) for e in entries] == [
        (entry["path"], entry["sequence_number"]) for entry in table.entries()
    ]


def check_manifest(table: Table, row: Json, old: Json) -> None:
    differing = {"manifest_path": 0, "manifest_length": 0, "partitions": 0}
    assert row | differing == old | differing
    assert row["manifest_length"] == Path(row["manifest_path"]).stat().st_size
    schema, header, entries = load(row["manifest_path"])

    ours, theirs = shape(schema), shape(table.entry_schema)
    if table.version > 1:  # PyIceberg leaves this optional field out of v2.
        theirs[143] = (True, "string")
    assert ours == theirs
    for record in (node for node in walk(schema) if "fields" in node):
        names = [field["name"] for field in record["fields"]]
        assert len(set(names)) == len(names) and all("field-id" in f for f in record["fields"])
        assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) for name in names)

    assert json.loads(header["schema"]) == table.metadata["schemas"][0]
    assert json.loads(header["partition-spec"]) == table.metadata["partition-specs"][0]["fields"]
    assert (header["schema-id"], header["partition-spec-id"]) == ("4", "2")
    assert header["format-version"] == str(table.version)
    assert header.get("content") == {0: "data", 1: "deletes"}.get(row.get("content", -1))

    for entry, before in zip(entries, load(old["manifest_path"])[2], strict=True):
        file, old_file = entry["data_file"], before["data_file"]
        file["partition"] = dict(
            zip(old_file["partition"], file["partition"].values(), strict=True)
        )
        before["snapshot_id"] = before["snapshot_id"] or SNAPSHOT
        old_file["file_format"] = old_file["file_format"].upper()
        if table.version == 1:
            old_file["block_size_in_bytes"] = 64 << 20
        elif before["status"] == ADDED and before["sequence_number"]:
            before["file_sequence_number"] = SEQUENCE
        assert without_order(entry) == without_order(before)


def test_an_unknown_transform_is_read_but_not_written(tmp_path: Path) -> None:
    table = Table(tmp_path, 2)
    before = table.entries()
    table.metadata["partition-specs"][0]["fields"][1]["transform"] = "zorder"
    assert table.entries() == before
    with pytest.raises(RefusedError, match="a_x20key is unknown") as refusal:
        run(tmp_path, "rewrite", table.save(), tmp_path / "new")
    assert refusal.value.status == UNSUPPORTED


def test_the_header_has_a_schema_with_the_specs_columns(tmp_path: Path) -> None:
    table = Table(tmp_path, 2)
    narrow = copy.deepcopy(table.metadata["schemas"][0]) | {"schema-id": 5}
    del narrow["fields"][1]
    table.metadata["schemas"].append(narrow)
    table.metadata["partition-specs"].append({"spec-id": 3, "fields": []})
    table.metadata |= {"current-schema-id": 5, "default-spec-id": 3}
    run(tmp_path, "rewrite", table.save(), tmp_path / "new")
    assert load(tmp_path / "new/0.avro")[1]["schema-id"] == "4"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["m0.avro", "list.avro"])
def test_a_cut_between_blocks_is_caught(tmp_path: Path, name: str, version: int) -> None:
    metadata = Table(tmp_path, version).save()
    whole = (tmp_path / name).read_bytes()
    ends = [match.end() for match in re.finditer(re.escape(whole[-16:]), whole)][:-1]
    assert len(ends) == (1 if name == "list.avro" else 9)
    for end in ends:
        (tmp_path / name).write_bytes(whole[:end])
        with pytest.raises(RefusedError, match=f"{name}: truncated") as refusal:
            run(tmp_path, "read", metadata)
        assert refusal.value.status == CORRUPT


def test_only_a_vectors_file_may_have_no_size(tmp_path: Path) -> None:
    table = Table(tmp_path, 3)
    equality, vector = table.manifests[1]
    vector["data_file"]["file_size_in_bytes"] = -1
    assert table.entries()[-1]["size"] == 44  # Where the vector ends.
    equality["data_file"]["file_size_in_bytes"] = -1
    with pytest.raises(RefusedError, match="out of range"):
        table.entries()


def test_a_list_of_ours_that_is_cut_after_a_block_is_caught(tmp_path: Path) -> None:
    table = Table(tmp_path, 2)
    run(tmp_path, "rewrite", table.save(), tmp_path / "new")
    schema, header, rows = load(tmp_path / "new/list.avro")
    ours = {key: value for key, value in header.items() if not key.startswith("avro.")}
    with (tmp_path / "list.avro").open("wb") as file:
        fastavro.writer(file, schema, rows, "null", 1, ours)  # A block for each entry.
    assert len(run(tmp_path, "read", tmp_path / "v1.metadata.json")) == 2

    whole = (tmp_path / "list.avro").read_bytes()
    (tmp_path / "list.avro").write_bytes(whole[: whole.rindex(whole[-16:], 0, -16) + 16])
    with pytest.raises(RefusedError, match="truncated: it has 1 of its 2 manifests") as refusal:
        run(tmp_path, "read", tmp_path / "v1.metadata.json")
    assert refusal.value.status == CORRUPT


@pytest.mark.parametrize(
    "figures",
    [
        {"manifest_length": 0},
        {"manifest_length": 10**6},
        {"added_files_count": 1},
        {"added_files_count": 50},
        {"manifest_length": 10**6, "existing_files_count": 50, "existing_rows_count": 0},
    ],
)
def test_a_writers_wrong_figures_are_no_damage(tmp_path: Path, figures: Json) -> None:
    table = Table(tmp_path, 1)
    before = table.entries()
    table.list_changes = figures
    assert table.entries() == before


@pytest.mark.parametrize(("name", "step"), [("m1.avro", 29), ("list.avro", 11)])
def test_damage_is_refused_or_harmless(tmp_path: Path, name: str, step: int) -> None:
    table = Table(tmp_path, 3)
    del table.manifests[0][1:]
    cut, altered, whole = run(tmp_path, "damage", tmp_path / name, step, "read", table.save())
    assert whole[0] == 0
    assert all(status == CORRUPT and name in message for status, message in cut)
    for status, message in altered:  # A list with an altered path or spec blames the manifest.
        assert status == 0 or name == "list.avro" or name in message
        assert status in {0, CORRUPT, UNSUPPORTED, TOO_LARGE} or name == "list.avro"


@pytest.mark.parametrize("version", [1, 2])
def test_engines_scan_through_our_manifests(tmp_path: Path, version: int) -> None:
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")
    rows = [{"id": i, "a key": f"k{i % 2}", "1st": i % 3, "한글": "값"} for i in range(12)]
    data = pa.Table.from_pylist(rows)
    table = catalog.create_table("n.t", data.schema, properties={"format-version": version})
    table.append(data[:2])
    with table.update_spec() as spec:
        spec.add_identity("a key").add_identity("1st").add_identity("한글")
    table.append(data[2:])
    table.delete("id = 5")

    run(tmp_path, "rewrite", table.metadata_location, tmp_path / "new")
    metadata = json.loads(table.metadata.model_dump_json())
    metadata["snapshots"][-1]["manifest-list"] = str(tmp_path / "new/list.avro")
    path = tmp_path / "new/v9.metadata.json"
    path.write_text(json.dumps(metadata))

    del rows[5]
    ours = StaticTable.from_metadata(str(path))
    assert ours.scan().to_arrow().sort_by("id").to_pylist() == rows
    engine = duck.connect("avro", "iceberg")
    query = f"""from iceberg_scan('{path}') where "1st" = 2 order by id"""
    assert engine.sql(query).fetchall() == [tuple(row.values()) for row in rows if row["1st"] == 2]
