"""First inputs for imports_fuzzer.c, whose source says what the parts are."""

import io
import struct
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap

from tests.fuzz.text_seeds import Parts
from tests.support.avro_files import write_avro
from tests.support.delta_logs import VECTORS, vector_data, vector_frame, z85
from tests.support.rest import Json

TEXTS = pa.map_(pa.string(), pa.string())


def parquet(table: pa.Table) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file, store_schema=False, compression="none", use_dictionary=False)
    return file.getvalue()


def rows(ids: tuple[int, ...] = (), **more: Any) -> bytes:
    """`ids` are the field ids of the columns."""
    table = pa.table({"id": [1, 2, 3], "v": ["a", None, "c"], **more})
    notes = [{"PARQUET:field_id": str(one)} for one in ids] or [{}] * table.num_columns
    fields = [field.with_metadata(note) for field, note in zip(table.schema, notes, strict=True)]
    return parquet(table.cast(pa.schema(fields)))


def delta_metadata(partition: str, is_mapped: bool, *more: Any) -> Json:
    def member(number: int, name: str, kind: Any) -> Json:
        notes = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": name}
        notes = notes if is_mapped else {}
        if kind == "long":
            notes["delta.typeChanges"] = [{"fromType": "integer", "toType": "long"}]
        return {"name": name, "type": kind, "nullable": name != "id", "metadata": notes}

    columns = [("id", "long"), ("v", "string"), ("p", partition), *more]
    fields = [member(number, *column) for number, column in enumerate(columns, 1)]
    return {
        "id": "one",
        "format": {"provider": "parquet"},
        "$schemaString": {"type": "struct", "fields": fields},
        "partitionColumns": ["p"],
        "configuration": {"delta.columnMapping.mode": "name" if is_mapped else "none"},
    }


def delta_checkpoint(add: Json) -> bytes:
    schema = '{"fields":[{"name":"id","type":"long"},{"name":"p","type":"string"}]}'
    metadata = {"id": "one", "format": {"provider": "parquet"}, "schemaString": schema}
    kind = pa.struct({"path": pa.string(), "size": pa.int64(), "partitionValues": TEXTS})
    columns = {"add": pa.array([add, None], kind), "protocol": [None, VECTORS]}
    return parquet(pa.table(columns | {"metaData": [metadata | {"partitionColumns": ["p"]}, None]}))


def delta() -> Iterator[Parts]:
    def log(version: int, *actions: Json, kind: str = "json") -> list[Any]:
        return [f"_delta_log/{version:020}.{kind}", list(actions)]

    name, bitmap = uuid.UUID(int=7), vector_data([0, 2])
    sizes = {"sizeInBytes": len(bitmap), "cardinality": 2}
    inline = sizes | {"storageType": "i", "pathOrInlineDv": z85(bitmap)}
    filed = sizes | {"storageType": "u", "pathOrInlineDv": "x" + z85(name.bytes), "offset": 1}
    nested = {"type": "array", "elementType": "decimal(9,2)"}
    nested = {"type": "map", "keyType": "string", "valueType": nested, "valueContainsNull": False}
    values = {"string": "a/b", "date": "2024-02-29", "timestamp": "2024-02-29 01:02:03.5"}
    values |= {"decimal(9,2)": "1.50", "double": "NaN", "boolean": "true"}
    for number, (kind, value) in enumerate(values.items()):
        is_mapped = number % 2 == 1
        data = rows((1, 2) if is_mapped else ())
        a, b = (
            {"path": n, "size": len(data), "partitionValues": {"p": value}} for n in ("a", "b%20")
        )
        protocol, metadata = {"protocol": VECTORS}, {"metaData": delta_metadata(kind, is_mapped)}
        files = [["a", None], ["b ", None], [f"x/deletion_vector_{name}.bin", 1]]
        files += [log(0, protocol, metadata, {"add": a})]
        files += [log(1, {"remove": a}, {"add": a | {"deletionVector": inline}}, {"add": b})]
        later = [
            log(2, {"metaData": delta_metadata(kind, is_mapped, ("m", nested))}, {"remove": b})
        ]
        later += [
            log(3, {"add": a | {"deletionVector": filed}}, {"add": b | {"dataChange": False}})
        ]
        source = {"format": "delta", "key": "id", "v3": number > 2, "files": files, "later": later}
        yield source | {"data": data.hex()}, b"\x01" + vector_frame(bitmap)

    data = rows()
    add = {"path": "a", "size": len(data), "partitionValues": {"p": "x"}}
    checkpoint = delta_checkpoint(add)
    sidecar = {"sidecar": {"path": "s.parquet", "sizeInBytes": len(checkpoint)}}
    part = "_delta_log/00000000000000000004.checkpoint.{:010}.0000000002.parquet"
    for files in (
        [["_delta_log/00000000000000000004.checkpoint.parquet", 1]],
        [[part.format(1), 1], [part.format(2), 1]],
        [log(4, sidecar, kind="checkpoint.x.json"), ["_delta_log/_sidecars/s.parquet", 1]],
    ):
        source = {
            "format": "delta",
            "files": [["a", None], *files],
            "later": [log(5, {"remove": add})],
        }
        yield source | {"data": data.hex()}, checkpoint


def hudi() -> Iterator[Parts]:
    price = {"type": "fixed", "name": "f", "size": 4, "logicalType": "decimal", "precision": 9}
    items = {"type": "array", "items": {"type": "long", "logicalType": "timestamp-micros"}}
    kinds = {"id": "long", "v": ["null", "string"], "price": ["null", price]}
    kinds["m"] = ["null", {"type": "map", "values": items}]
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema = {"type": "record", "name": "r", "fields": fields}

    def commit(path: str, **more: Any) -> Json:
        return {
            "extraMetadata": {"$schema": schema},
            "partitionToWriteStats": {"p": [{"path": path}]},
            **more,
        }

    def mapping(values: Any) -> Json:
        return {"type": "map", "values": values}

    first, second, third = "p/a_0-1_100.parquet", "p/a_0-2_200.parquet", "p/b_0-3_300.parquet"
    replacing = commit(third, operationType="CLUSTER", partitionToReplaceFileIds={"p": ["a"]})
    stat = {"type": "record", "name": "s", "fields": [{"name": "path", "type": ["null", "string"]}]}
    members = {"partitionToWriteStats": mapping({"type": "array", "items": stat}), "b": "bytes"}
    record = schema | {"fields": [{"name": name, "type": kind} for name, kind in members.items()]}
    binary = write_avro(record, [commit(second, b=b"\xff")], sync_marker=bytes(16))
    for layout, folder in ((1, ".hoodie"), (2, ".hoodie/timeline")):
        properties = f"hoodie.timeline.layout.version={layout}\nhoodie.table.recordkey.fields=id\n"
        properties += "hoodie.table.version=6\nhoodie.table.base.file.format=PARQUET\n"
        properties += "hoodie.table.type=MERGE_ON_READ\n" * (layout == 1)
        files = [
            [".hoodie/hoodie.properties", properties],
            [first, None],
            [second, None],
            [third, None],
        ]
        files += [[f"{folder}/100.deltacommit", commit(first)], [f"{folder}/100.savepoint", ""]]
        files += [[f"{folder}/200_250.commit", commit(second) if layout == 1 else 1]]
        files += [[f"{folder}/300.replacecommit.inflight", ""], ["p/c_0-1_050.parquet", None]]
        later = [[f"{folder}/300.replacecommit", replacing]]
        kind = "hudi-read-optimized" if layout == 1 else "hudi"
        yield {"format": kind, "files": files, "later": later, "data": rows().hex()}, binary


def paimon() -> Iterator[Parts]:
    def schema(kind: str, *more: Any) -> Json:
        columns = [("id", "BIGINT NOT NULL"), ("v", "VARCHAR(9)"), ("p", kind), *more]
        fields = [{"id": n, "name": name, "type": of} for n, (name, of) in enumerate(columns)]
        return {"fields": fields, "partitionKeys": ["p"], "primaryKeys": [], "options": {"a": "b"}}

    def snapshot(number: int, count: int, *entries: Json, **more: Any) -> list[Any]:
        listed = {
            "_FILE_NAME": f"m{number}",
            "_NUM_ADDED_FILES": len(entries),
            "_NUM_DELETED_FILES": 0,
        }
        lists = {"baseManifestList": f"l{number - 1}", "deltaManifestList": f"l{number}"}
        files = [[f"snapshot/snapshot-{number}", lists | {"totalRecordCount": count} | more]]
        return [*files, [f"manifest/l{number}", [listed]], [f"manifest/m{number}", list(entries)]]

    narrow = vector_frame(struct.pack(">I", 1581511376) + BitMap([1]).serialize())
    ranges = [{"f0": "a.parquet", "f1": 1}, {"f0": "b.parquet", "f1": 1 + len(narrow)}]
    index = {"_KIND": 0, "_FILE_NAME": "i", "_INDEX_TYPE": "DELETION_VECTORS"}
    index["_DELETIONS_VECTORS_RANGES"] = ranges
    row = {"type": "ROW", "fields": [{"id": 9, "name": "x", "type": "DECIMAL(9, 2)"}]}
    nested = {"type": "MAP", "key": "TIMESTAMP(3)", "value": {"type": "ARRAY", "element": row}}
    cells = [("STRING", b"abc\0\0\0\0\x83"), ("STRING", struct.pack("<II", 9, 16) + b"a long one")]
    cells += [(kind, struct.pack("<q", 1)) for kind in ("DATE", "TINYINT", "BOOLEAN", "DOUBLE")]
    for kind, cell in cells:
        partition = (struct.pack(">I", 1) + bytes(8) + cell).hex()
        a, b = (
            {
                "_KIND": 0,
                "_PARTITION": partition,
                "_FILE": {"_FILE_NAME": name, "_ROW_COUNT": 3, "_SCHEMA_ID": 0},
            }
            for name in ("a.parquet", "b.parquet")
        )
        files = [["schema/schema-0", schema(kind)], ["manifest/l0", []], ["index/i", 1]]
        files += [["p/a.parquet", None], ["p/b.parquet", None], ["manifest/x", [index]]]
        files += snapshot(1, 6, a, b, indexManifest="x")
        later = [
            ["schema/schema-1", schema(kind, ("m", nested))],
            *snapshot(2, 3, a | {"_KIND": 1}),
        ]
        source = {"format": "paimon", "files": files, "later": later}
        yield (
            source | {"data": rows((0, 1)).hex()},
            b"\x01" + narrow + vector_frame(vector_data([0])),
        )


def hive() -> Iterator[Parts]:
    wider = rows(p=[1, 1, 1], s=[{"a": [1.5]}, None, None], n=[None] * 3)
    other = rows(s=[{"b": 1}, None, None], n=pa.array([1, 2, 3], pa.int32()))
    for folders in (
        ("p=1/q=a%2Fb", "p=2/q=__HIVE_DEFAULT_PARTITION__", "p=99999999999/q=100%"),
        ("_q=007/plain", "_q=/.hidden", "_q=7"),
        ("", "", "_delta_log"),
    ):
        a, b, c = (f"{folder}/{n}.parquet".lstrip("/") for n, folder in enumerate(folders))
        for first in (1, 2):
            files = [[a, first], [b, 1], ["_SUCCESS", ""]]
            yield (
                {"format": "hive", "key": "id", "files": files, "later": [[c, 3]]},
                rows(),
                wider,
                other,
            )


def imports(_: Path) -> Iterator[Parts]:
    for maker in (delta, hudi, paimon, hive):
        yield from maker()
