"""Keyed tables of real Paimon in its Iceberg mode, and the commits that it makes to a catalog.

The jar with Paimon's REST committer is not among those that the tests can fetch. Without it Paimon
still writes its Iceberg metadata, and `PaimonTable` sends that in the requests that it would make.
"""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pyarrow.parquet as pq

from tests.support import jvm
from tests.support.arrow_json import json_rows
from tests.support.imports import in_order
from tests.support.other_formats import PAIMON_LIBRARIES
from tests.support.rest import Json, RawTable, add_to, assert_ref, struct, update
from tests.support.server import Server
from tests.support.tables import Subject

BUNDLE = "org.apache.paimon:paimon-bundle:2.0.0"
ICEBERG_MODE = {"metadata.iceberg.storage": "rest-catalog"}
VECTORS = {
    "deletion-vectors.enabled": "true",
    "deletion-vectors.bitmap64": "true",
    "metadata.iceberg.format-version": "3",
}
USUAL_PROPERTIES = {
    "write.metadata.previous-versions-max": "0",
    "write.metadata.delete-after-commit.enabled": "true",
}


def class_path() -> list[Path]:
    return jvm.jars(*PAIMON_LIBRARIES) + jvm.jars(BUNDLE, exclude=["*:*"])


class Paimon:
    """One JVM, with a warehouse in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.warehouse = folder, folder / "warehouse"
        self.warehouse.mkdir()
        source = Path(__file__).with_name("PaimonTables.java")
        command = jvm.java_command(os.pathsep.join(map(str, class_path())), source, self.warehouse)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with open(folder / "log", "wb") as log:
            self._process = subprocess.Popen(command, cwd=folder, stderr=log, text=True, **pipes)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def act(self, *words: object) -> None:
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "ok\n", (self.folder / "log").read_text()[-4000:]

    def files(self) -> dict[Path, bytes]:
        files = (file for file in self.warehouse.rglob("*") if file.is_file())
        return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


class PaimonTable(Subject):
    def __init__(self, paimon: Paimon, server: Server, options: dict[str, str]) -> None:
        super().__init__(server, server.new_namespace())
        self.paimon = paimon
        self.raw = RawTable(server.http, self.identifier[0])
        self.raw.overlay = {
            "gc.enabled": "false",
            "write.metadata.delete-after-commit.enabled": "false",
        }
        self.sent: Json = {"current-snapshot-id": 0, "table-uuid": None}
        options = {"primary-key": "id", "bucket": "2", **options}
        options["metadata.iceberg.rest.uri"] = server.url
        options["metadata.iceberg.delete-after-commit.enabled"] = "false"  # Until they are sent.
        self.act("create", *map("=".join, options.items()))

    def act(self, command: str, *words: object) -> None:
        """One of the commands of PaimonTables.java."""
        self.paimon.act(command, ".".join(self.identifier), *words)
        self.send_new()

    def own_rows(self) -> list[Json]:
        self.act("export", file := self.paimon.folder / "rows.parquet")
        return in_order(json_rows(pq.read_table(file)))

    def send_new(self) -> None:
        folder = self.paimon.warehouse.joinpath("iceberg", *self.identifier, "metadata")
        files = {int(file.name[1:].split(".")[0]): file for file in folder.glob("v*.json")}
        for number in sorted(files):
            if number > self.sent["current-snapshot-id"]:
                metadata = json.loads(files[number].read_text())
                self.send(metadata)
                self.sent = metadata

    def send(self, new: Json) -> None:
        has_base = new["table-uuid"] == self.sent["table-uuid"]
        head = self.raw.exists() and self.raw.metadata["refs"].get("main")
        if head and not (has_base and head["snapshot-id"] == new["current-snapshot-id"] - 1):
            self.raw.drop()
        if not self.raw.exists():
            self.create_empty(new)
        old = self.raw.metadata
        head = old["refs"].get("main")
        requires = [{"type": "assert-table-uuid", "uuid": old["table-uuid"]}]
        requires.append(assert_ref("main", head and head["snapshot-id"]))
        # The empty table has schema 0. A change of options repeats a schema, which is not sent.
        columns = list(dict.fromkeys(json.dumps(schema["fields"]) for schema in new["schemas"]))
        updates = [
            update(
                "add-schema",
                schema=struct(*json.loads(fields)) | {"schema-id": number},
                last_column_id=new["last-column-id"],
            )
            for number, fields in enumerate(columns, 1)
            if number > old["current-schema-id"]
        ]
        if updates:
            updates.append(update("set-current-schema", schema_id=-1))
            requires.append(
                {"type": "assert-current-schema-id", "current-schema-id": old["current-schema-id"]}
            )
        added = {name: value for name, value in new["snapshots"][-1].items() if value is not None}
        updates += add_to("main", added | {"schema-id": len(columns)})
        kept = {snapshot["snapshot-id"] for snapshot in new["snapshots"]}
        gone = {snapshot["snapshot-id"] for snapshot in old["snapshots"]} - kept
        updates += [update("remove-snapshots", snapshot_ids=[one]) for one in gone]
        if not head:
            updates.append(update("set-properties", updates=USUAL_PROPERTIES))
        self.raw.commit(*updates, requires=requires)

    def create_empty(self, new: Json) -> None:
        """A catalog would renumber the columns, so the table gets only its partition column, which
        has the id 1 in these tables."""
        (spec,) = new["partition-specs"]
        columns = [new["schemas"][-1]["fields"][field["source-id"]] for field in spec["fields"]]
        self.raw.create(schema=struct(*columns), partition_spec=spec if columns else None)
