"""An outside engine that can write what PyIceberg cannot: delete files, and format v3.

A file is described by its `data_file` record of a manifest, with a `spec_id` added.
"""

import io
import json
import secrets
import struct
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import requests
from pyiceberg import manifest as reference
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField, StructType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion
from pyroaring import BitMap64

from tests.support.random_tables import arrow_schema
from tests.support.rest import SCHEMA, Json, RawTable, add_to, assert_ref, ok
from tests.support.server import Server
from tests.support.tables import MANUAL, Subject

EXISTING, ADDED, DELETED = range(3)
DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)
PATH_ID, POSITION_ID = 2147483546, 2147483545
POSITIONS = pa.schema(
    [
        pa.field("file_path", pa.string(), False, {"PARQUET:field_id": str(PATH_ID)}),
        pa.field("pos", pa.int64(), False, {"PARQUET:field_id": str(POSITION_ID)}),
    ]
)

Rows = pa.Table | Sequence[Mapping[str, Any]]


def parquet_bytes(table: pa.Table, **options: Any) -> bytes:
    sink = io.BytesIO()
    pq.write_table(table, sink, **({"store_schema": False} | options))
    return sink.getvalue()


def _identity(file: Json) -> tuple[str, int | None]:
    return file["file_path"], file.get("content_offset")


def _avro_bytes(
    schema: Schema, name: str, records: list[Json], header: Json, codec: str = "null"
) -> bytes:
    sink = io.BytesIO()
    text = json.dumps(AvroSchemaConversion().iceberg_to_avro(schema, name))
    # PyIceberg declares equality ids as longs, which Java cannot read.
    avro_schema = json.loads(
        text.replace('"element-id": 136, "items": "long"', '"element-id": 136, "items": "int"')
    )
    fastavro.writer(
        sink, avro_schema, records, codec, metadata={k: str(v) for k, v in header.items()}
    )
    return sink.getvalue()


class Engine:
    """Writes to one branch, and sees the table as it was at the last `refresh` or commit.

    `commit` and its shorthands refresh first. `stage` and `send` do not, and so can go stale.
    """

    manifest_codec = "null"
    added_sequence_number: int | None = None  # For the files that it adds, as a compaction sets it.
    companion: Subject | None = None  # If set, commits are transactions that this table is in too.

    def __init__(self, subject: Subject, branch: str = "main") -> None:
        self.subject, self.branch = subject, branch
        loaded = ok(subject.server.http.get(subject.iceberg_path))
        self.io = load_file_io(subject.server.client_properties | loaded.get("config", {}))
        self._adopt(loaded["metadata"])

    def refresh(self) -> "Engine":
        self._adopt(self.subject.metadata())
        return self

    def _adopt(self, metadata: Json) -> None:
        self.metadata = metadata
        self.version: int = metadata["format-version"]
        head_id = metadata["refs"].get(self.branch, {}).get("snapshot-id")
        self.head = next((s for s in metadata["snapshots"] if s["snapshot-id"] == head_id), None)
        self.request: Json = {"requirements": [assert_ref(self.branch, head_id)], "updates": []}

    def _part(self, name: str, wanted: int) -> Json:
        key = "spec-id" if name == "partition-specs" else "schema-id"
        return next(part for part in self.metadata[name] if part[key] == wanted)

    @property
    def schema(self) -> Schema:
        return Schema.model_validate(self._part("schemas", self.metadata["current-schema-id"]))

    # Files.

    def read(self, location: str) -> bytes:
        with self.io.new_input(location).open() as file:
            return bytes(file.read())

    def write(self, name: str, contents: bytes) -> str:
        """Stores a file under the table's location, with a random word for the name's `*`."""
        location = f"{self.metadata['location']}/{name.replace('*', secrets.token_hex(8))}"
        with self.io.new_output(location).create() as file:
            file.write(contents)
        return location

    def file(
        self,
        contents: bytes,
        record_count: int,
        partition: Sequence[Any] = (),
        spec_id: int | None = None,
        **members: Any,
    ) -> Json:
        """Stores any bytes as a file of the table. `members` override those of its record."""
        spec_id = self.metadata["default-spec-id"] if spec_id is None else spec_id
        kind = members.setdefault("file_format", "PARQUET")
        fields = self._part("partition-specs", spec_id)["fields"]
        return {
            "content": DATA,
            "file_path": self.write(f"data/*.{kind.lower()}", contents),
            "spec_id": spec_id,
            "partition": {f"p{f['field-id']}": v for f, v in zip(fields, partition, strict=True)},
            "record_count": record_count,
            "file_size_in_bytes": len(contents),
            "block_size_in_bytes": 1 << 26,
        } | members

    def _table(self, rows: Rows) -> pa.Table:
        """Rows given as mappings get only the columns that the first one names."""
        if isinstance(rows, pa.Table):
            return rows
        fields = [field for field in arrow_schema(self.schema) if field.name in rows[0]]
        return pa.Table.from_pylist(list(rows), pa.schema(fields))

    def data_file(self, rows: Rows, partition: Sequence[Any] = (), **options: Any) -> Json:
        """A file of the default spec. `options` go to pyarrow's writer."""
        return self.file(parquet_bytes(self._table(rows), **options), len(rows), partition)

    def equality_deletes(self, rows: Rows, partition: Sequence[Any] = (), **members: Any) -> Json:
        """Deletes by all the rows' columns, unless given `equality_ids`."""
        table = self._table(rows)
        ids = [int(field.metadata[b"PARQUET:field_id"]) for field in table.schema]
        members.setdefault("equality_ids", ids)
        return self.file(
            parquet_bytes(table), len(table), partition, content=EQUALITY_DELETES, **members
        )

    def _beside(self, data: Json, contents: bytes, count: int, **members: Any) -> Json:
        partition = list(data["partition"].values())
        members["content"] = POSITION_DELETES
        return self.file(contents, count, partition, data["spec_id"], **members)

    def position_deletes(self, *targets: tuple[Json, Iterable[int]], bounds: bool = True) -> Json:
        """One file for data files of one partition. Without `bounds`, its entry names none."""
        pairs = sorted((data["file_path"], row) for data, rows in targets for row in rows)
        table = pa.Table.from_arrays(list(zip(*pairs, strict=True)), schema=POSITIONS)
        limits = {
            name: [{"key": PATH_ID, "value": path.encode()}] if bounds else None
            for name, (path, _) in [("lower_bounds", pairs[0]), ("upper_bounds", pairs[-1])]
        }
        return self._beside(targets[0][0], parquet_bytes(table), len(pairs), **limits)

    def deletion_vector(self, data: Json, rows: Iterable[int]) -> Json:
        bitmap = BitMap64(rows)
        body = bytes.fromhex("d1d33964") + bitmap.serialize()
        blob = struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        properties = {"referenced-data-file": data["file_path"], "cardinality": str(len(bitmap))}
        described = {"type": "deletion-vector-v1", "fields": [], "properties": properties}
        described |= {"snapshot-id": -1, "sequence-number": -1, "offset": 4, "length": len(blob)}
        footer = json.dumps({"blobs": [described]}).encode()
        return self._beside(
            data,
            b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1",
            len(bitmap),
            file_format="PUFFIN",
            referenced_data_file=data["file_path"],
            content_offset=4,
            content_size_in_bytes=len(blob),
        )

    # Reading manifests.

    def _records(self, location: str) -> list[Any]:
        return list(fastavro.reader(io.BytesIO(self.read(location))))

    def manifests(self, snapshot: Json | None = None) -> list[Json]:
        """The manifest list of a snapshot, by default the head."""
        snapshot = snapshot or self.head
        return self._records(snapshot["manifest-list"]) if snapshot else []

    def entries(self, manifest: Json) -> list[Json]:
        """With all that they inherit filled in."""
        entries = self._records(manifest["manifest_path"])
        fields = self._part("partition-specs", manifest["partition_spec_id"])["fields"]
        next_row_id = manifest.get("first_row_id")
        for entry in entries:
            file = entry["data_file"]
            values = file["partition"].values()
            file["partition"] = {
                f"p{f['field-id']}": v for f, v in zip(fields, values, strict=True)
            }
            file["spec_id"] = manifest["partition_spec_id"]
            file.setdefault("content", DATA)
            entry["snapshot_id"] = entry["snapshot_id"] or manifest["added_snapshot_id"]
            for name in ("sequence_number", "file_sequence_number"):
                if entry.get(name) is None:
                    entry[name] = manifest.get("sequence_number", 0)
            inherits = entry["status"] != DELETED and file.get("first_row_id") is None
            if inherits and next_row_id is not None:
                file["first_row_id"] = next_row_id
                next_row_id += file["record_count"]
        return entries

    def files(self, *contents: int) -> list[Json]:
        """The head's live files of these kinds (data, by default), with `sequence_number`."""
        return self.refresh().known_files(*contents)

    def known_files(self, *contents: int) -> list[Json]:
        """The same with no refresh, so with what has been staged."""
        return [
            entry["data_file"] | {"sequence_number": entry["sequence_number"]}
            for manifest in self.manifests()
            for entry in self.entries(manifest)
            if entry["status"] != DELETED and entry["data_file"]["content"] in (contents or [DATA])
        ]

    def delete_files(self) -> list[Json]:
        return self.files(POSITION_DELETES, EQUALITY_DELETES)

    # Writing snapshots.

    def _partition_type(self, spec: Json) -> StructType:
        """A source may have been dropped, so its type is from the newest schema that has it."""
        schemas = [Schema.model_validate(s) for s in self.metadata["schemas"] if spec["fields"]]
        fields = []
        for field in PartitionSpec.model_validate(spec).fields:
            schema = next(s for s in reversed(schemas) if s.find_column_name(field.source_id))
            kind = field.transform.result_type(schema.find_type(field.source_id))
            fields.append(NestedField(field.field_id, f"p{field.field_id}", kind, required=False))
        return StructType(*fields)

    def _write_manifest(self, snapshot: Json, entries: list[Json]) -> Json:
        first = entries[0]["data_file"]
        spec = self._part("partition-specs", first["spec_id"])
        header = {
            "schema": json.dumps(self._part("schemas", self.metadata["current-schema-id"])),
            "partition-spec": json.dumps(spec["fields"]),
            "partition-spec-id": spec["spec-id"],
            "format-version": self.version,
            "content": "deletes" if first["content"] else "data",
        }
        file_type = reference.data_file_with_partition(self._partition_type(spec), self.version)
        schema = reference.manifest_entry_schema_with_data_file(self.version, file_type)
        contents = _avro_bytes(schema, "manifest_entry", entries, header, self.manifest_codec)
        number = snapshot.get("sequence-number", 0)
        live = [e.get("sequence_number", number) for e in entries if e["status"] != DELETED]
        listed = {
            "manifest_path": self.write("metadata/*-m0.avro", contents),
            "manifest_length": len(contents),
            "partition_spec_id": spec["spec-id"],
            "content": int(first["content"] != DATA),
            "sequence_number": number,
            "min_sequence_number": min(live, default=number),
            "added_snapshot_id": snapshot["snapshot-id"],
        }
        for status, name in [(ADDED, "added"), (EXISTING, "existing"), (DELETED, "deleted")]:
            counts = [e["data_file"]["record_count"] for e in entries if e["status"] == status]
            listed |= {f"{name}_files_count": len(counts), f"{name}_rows_count": sum(counts)}
        return listed

    def _write_manifests(
        self, snapshot: Json, add: Sequence[Json], remove: Sequence[Json], merge: bool
    ) -> list[Json]:
        ours = {"snapshot_id": snapshot["snapshot-id"]}
        entries = [{"status": ADDED, "data_file": file} | ours for file in add]
        if self.added_sequence_number is not None:
            entries = [entry | {"sequence_number": self.added_sequence_number} for entry in entries]
        removed = {_identity(file) for file in remove}
        kept = []
        for manifest in self.manifests():
            stored = self.entries(manifest) if merge or removed else []
            live = [entry for entry in stored if entry["status"] != DELETED]
            if not merge and not any(_identity(e["data_file"]) in removed for e in live):
                kept.append({"content": 0, "sequence_number": 0, "min_sequence_number": 0})
                kept[-1] |= manifest
                continue
            for entry in live:
                goes = _identity(entry["data_file"]) in removed
                change = {"status": DELETED} | ours if goes else {"status": EXISTING}
                entries.append(entry | change)
        bins: dict[tuple[int, bool], list[Json]] = {}
        for entry in entries:
            file = entry["data_file"]
            bins.setdefault((file["spec_id"], file["content"] != DATA), []).append(entry)
        return [self._write_manifest(snapshot, some) for some in bins.values()] + kept

    def _assign_row_ids(self, snapshot: Json, manifests: list[Json]) -> None:
        first = next_id = self.metadata["next-row-id"]
        for manifest in manifests:
            if not manifest["content"] and manifest.get("first_row_id") is None:
                manifest["first_row_id"] = next_id
                next_id += manifest["added_rows_count"] + manifest["existing_rows_count"]
        snapshot |= {"first-row-id": first, "added-rows": next_id - first}
        self.metadata["next-row-id"] = next_id

    def stage(
        self,
        *add: Json,
        remove: Sequence[Json] = (),
        operation: str | None = None,
        merge: bool = False,
        summary: Mapping[str, str] | None = None,
        age_ms: int = 0,
    ) -> Json:
        """Writes a child of the head, and adds it to `request`. `merge` rewrites every manifest."""
        only_adds = not remove and all(file["content"] == DATA for file in add)
        operation = operation or ("append" if only_adds else "overwrite")
        snapshot: Json = {
            "snapshot-id": secrets.randbits(62) + 1,
            "timestamp-ms": int(time.time() * 1000) - age_ms,
            "summary": {"operation": operation, **(summary or {})},
            "schema-id": self.metadata["current-schema-id"],
        }
        if self.head:
            snapshot["parent-snapshot-id"] = self.head["snapshot-id"]
        if self.version > 1:
            self.metadata["last-sequence-number"] += 1
            snapshot["sequence-number"] = self.metadata["last-sequence-number"]
        manifests = self._write_manifests(snapshot, add, remove, merge)
        if self.version > 2:
            self._assign_row_ids(snapshot, manifests)
        schema = reference.MANIFEST_LIST_FILE_SCHEMAS[self.version]
        contents = _avro_bytes(schema, "manifest_file", manifests, {"format-version": self.version})
        snapshot["manifest-list"] = self.write("metadata/snap-*.avro", contents)
        self.request["updates"] += add_to(self.branch, snapshot)
        self.head = snapshot
        return snapshot

    def _send_with(self, companion: Subject) -> requests.Response:
        nothing = {"requirements": [], "updates": []}
        changes = [
            {"identifier": {"namespace": [subject.identifier[0]], "name": subject.identifier[1]}}
            | change
            for subject, change in [(self.subject, self.request), (companion, nothing)]
        ]
        reply = self.subject.server.http.post(
            "/v1/transactions/commit", json={"table-changes": changes}
        )
        if reply.status_code == 204:
            self.refresh()
        return reply

    def send(self) -> requests.Response:
        """Commits what was staged. After a success, the engine sees the table of the reply."""
        if self.companion:
            return self._send_with(self.companion)
        reply = self.subject.server.http.post(self.subject.iceberg_path, json=self.request)
        if reply.status_code == 200:
            self._adopt(reply.json()["metadata"])
        return reply

    def land(self) -> None:
        reply = self.send()
        assert reply.status_code == (204 if self.companion else 200), reply.text

    def commit(self, *add: Json, **options: Any) -> Json:
        """Commits one snapshot on the newest head, and returns it. `options` are `stage`'s."""
        snapshot = self.refresh().stage(*add, **options)
        self.land()
        return snapshot

    def append(self, rows: Rows, partition: Sequence[Any] = (), **options: Any) -> Json:
        """Commits one data file, and returns it. `options` go to pyarrow's writer."""
        file = self.refresh().data_file(rows, partition, **options)
        self.stage(file)
        self.land()
        return file

    def stage_delete(self, data: Json, rows: Iterable[int], *add: Json) -> Json:
        """Position deletes, or on v3 a vector that takes in the file's earlier one."""
        operation = "overwrite" if add else "delete"
        if self.version < 3:
            return self.stage(self.position_deletes((data, rows)), *add, operation=operation)
        deletes = self.known_files(POSITION_DELETES)
        earlier = [f for f in deletes if f.get("referenced_data_file") == data["file_path"]]
        merged = BitMap64(rows)
        for file in earlier:
            blob = self.read(file["file_path"])[file["content_offset"] :]
            merged |= BitMap64.deserialize(blob[8 : file["content_size_in_bytes"] - 4])
        vector = self.deletion_vector(data, merged)
        return self.stage(vector, *add, remove=earlier, operation=operation)

    def delete(self, data: Json, rows: Iterable[int]) -> Json:
        snapshot = self.refresh().stage_delete(data, rows)
        self.land()
        return snapshot


def new_table(
    server: Server,
    version: int = 2,
    properties: Mapping[str, str] | None = None,
    schema: Json = SCHEMA,
    partition_by: Sequence[tuple[int, str]] = (),
    **members: Any,
) -> Engine:
    """Makes a table whose services run only on request, partitioned by (source id, transform)."""
    fields = [
        {"source-id": source, "field-id": 1000 + i, "name": f"part{i}", "transform": transform}
        for i, (source, transform) in enumerate(partition_by)
    ]
    table = RawTable(server.http, server.new_namespace()).create(
        schema=schema,
        properties={"format-version": str(version), **MANUAL, **(properties or {})},
        **({"partition_spec": {"spec-id": 0, "fields": fields}} | members),
    )
    return Engine(Subject(server, table.namespace))


def keyed_rows(*ids: int, v: str = "x") -> list[Json]:
    """Rows of the default schema."""
    return [{"id": i, "v": v} for i in ids]
