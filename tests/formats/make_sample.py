"""Makes a sample of all that this version stores, which every later version must then open.

A release that adds a format or a migration adds a sample, and changes none. After scripts/test,
with its Python:

    python -m tests.formats.make_sample tests/formats/samples/VERSION.tar.xz
"""

import secrets
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.formats.sample import NAMESPACE, NO_BROKER, move_broker, new_server, pack
from tests.support.accounts import GRANTS, PRINCIPALS, ROLES, User, target
from tests.support.events import event
from tests.support.fake_s3 import FakeS3
from tests.support.handmade_tables import Engine, keyed_rows
from tests.support.refs import REFS, Ref
from tests.support.rest import SCHEMA, Json, RawTable, RawView, create_function, ok, struct
from tests.support.server import Server, namespace_path
from tests.support.stand_in_spark import StandInSpark
from tests.support.streams import Kafka, Stream, identifier_of
from tests.support.tables import MANUAL, Subject, eventually

KEYLESS = struct(*SCHEMA["fields"])
REQUEST_KEY = {"Idempotency-Key": "01890a5d-ac96-774b-bcce-b302099a8057"}


def key_of(location: str) -> str:
    return location.removeprefix("s3://b/")


class EngineInBucket(Engine):
    """Reaches the bucket with no client."""

    def __init__(self, subject: Subject, s3: FakeS3) -> None:
        super().__init__(subject)
        self.objects = s3.objects

    def read(self, location: str) -> bytes:
        return self.objects[key_of(location)]

    def write(self, name: str, contents: bytes) -> str:
        location = f"{self.metadata['location']}/{name.replace('*', secrets.token_hex(8))}"
        self.objects[key_of(location)] = contents
        return location


class Maker:
    def __init__(self, server: Server, s3: FakeS3, kafka: Kafka, spark: StandInSpark) -> None:
        self.spark = spark
        self.server, self.http, self.s3, self.kafka = server, server.http, s3, kafka
        self.notes: Json = {}
        self.paths = ["/v1/namespaces", "/frazil/v1/dropped-tables", PRINCIPALS, ROLES, GRANTS]
        self.tables: list[Subject] = []

    def table(self, name: str, properties: Json | None = None, **members: Any) -> Subject:
        RawTable(self.http, NAMESPACE, name).create(
            properties=MANUAL | (properties or {}), **members
        )
        self.tables.append(Subject(self.server, NAMESPACE, name))
        return self.tables[-1]

    def add_definitions(self) -> None:
        policy = {"frazil.compact.min-files": "7"}
        ok(self.http.post("/v1/namespaces", json={"namespace": [NAMESPACE], "properties": policy}))
        view = RawView(self.http, NAMESPACE).create()
        ok(create_function(self.http, NAMESPACE, "f"))
        path = namespace_path(NAMESPACE)
        self.paths += [path, f"{path}/tables", view.path, f"{path}/functions/f"]

    def add_refs(self) -> None:
        """Before the other tables, so that no ref holds those."""
        table = self.table("branched")
        table.write(keyed_rows(1))
        gone = RawView(self.http, NAMESPACE, "gone").create()
        dev = Ref(self.server).branch("dev")
        gone.drop()
        dev.its(table).write(keyed_rows(2))
        dev.tag("audited")
        table.write(keyed_rows(3))
        dev.merge()
        dev.its(table).write(keyed_rows(4))
        assert dev.http.delete(RawView(dev.http, NAMESPACE).path).ok
        self.paths += [f"{REFS}/dev{tail}" for tail in ("", "/log", "/diff")]

    def add_a_delta_log(self) -> None:
        table = self.table("mirrored", {"frazil.mirror": "delta"})
        table.write(keyed_rows(1, 2))
        table.write(keyed_rows(2, v="y"))
        self.notes["delta-version"] = table.run("mirror")["result"]["version"]

    def add_versions(self) -> None:
        for version in (1, 2, 3):
            properties = {"format-version": str(version), "frazil.index.columns": "v"}
            table = self.table(f"v{version}", properties)
            table.write(keyed_rows(1, 2, 3))
            ok(table.post(keyed_rows(2, v="y"), REQUEST_KEY))
            table.run("index")

    def add_rewrites(self) -> None:
        engine = EngineInBucket(self.table("compacted"), self.s3)
        first = engine.append(keyed_rows(1, 2))
        engine.append(keyed_rows(3))
        engine.stage_delete(first, [0])
        self.notes["stale-commit"] = engine.request
        engine.subject.run("compact")

        clustered = self.table("clustered", {"frazil.cluster.by": "id"})
        clustered.write(keyed_rows(3, 1))
        clustered.write(keyed_rows(4, 2))
        clustered.run("cluster")

        by_v = {"source-id": 2, "field-id": 1000, "name": "v", "transform": "identity"}
        partitioned = self.table("partitioned", partition_spec={"spec-id": 0, "fields": [by_v]})
        partitioned.write(keyed_rows(1) + keyed_rows(2, v="y"))
        partitioned.run("statistics")

    def add_a_delegated_rewrite(self) -> None:
        settings = {"frazil.cluster.by": "id", "frazil.spark.min-bytes": "1"}
        engine = EngineInBucket(self.table("delegated", settings), self.s3)
        engine.commit(file := engine.data_file(keyed_rows(2, 1)), age_ms=7_200_000)
        job = self.http.post(f"{engine.subject.path}/services/cluster").json()
        self.spark.await_call()
        engine.commit(engine.data_file(keyed_rows(1, 2)), remove=[file], operation="replace")
        self.spark.end()
        ok(self.http.get(f"/frazil/v1/jobs/{job['id']}?wait=true"))

    def add_a_file_fault(self) -> None:
        engine = EngineInBucket(self.table("mended"), self.s3)
        key = key_of(engine.append(keyed_rows(1))["file_path"])
        engine.append(keyed_rows(2))
        whole, self.s3.objects[key] = self.s3.objects[key], bytes(len(self.s3.objects[key]))
        engine.subject.run("compact", "failed")
        self.s3.objects[key] = whole

    def add_side_state(self) -> None:
        ordered = self.table("ordered", {"frazil.merge.order-by": "v"})
        ordered.write(keyed_rows(1, 2, v="b"))
        ordered.write(keyed_rows(1, v="c"), op="delete")

        mirror = self.table("mirror")
        changes = [event("c", {"id": key, "v": "new"}, 20) for key in (1, 2)]
        mirror.write(changes, format="debezium", evolve="true")
        mirror.write([event("d", {"id": 2}, 30)], format="debezium")

    def add_streams(self) -> None:
        source = self.table("source")
        source.write(keyed_rows(1))
        copy = self.table("copy", schema=KEYLESS)
        follower = Stream(copy, name="follower", source_table=identifier_of(source))
        eventually(lambda: follower.status().get("snapshot-id") and copy.rows())
        follower.pause()
        self.kafka.send(self.kafka.new_topic(name="orders"), keyed_rows(1, 2))
        fed = self.table("fed", schema=KEYLESS)
        feeder = Stream(fed, name="feeder", kafka=self.kafka.settings, topic="orders")
        feeder.reach(2)
        feeder.pause()

    def add_history(self) -> None:
        keep_one = {"frazil.archive.max-snapshots": "1", "frazil.archive.min-age-ms": "0"}
        table = self.table("archived", keep_one | {"write.metadata.previous-versions-max": "1"})
        self.notes["history"] = []
        for key in range(3):
            reply = ok(table.post(keyed_rows(key), op="overwrite-table"))
            self.notes["history"].append(reply["snapshot-id"])
        reader = {"name": "reader", "from": self.notes["history"][1]}
        ok(self.http.post(f"{table.path}/consumers", json=reader))
        table.run("clean")
        ok(self.http.post(f"{table.path}/savepoints", json={"name": "kept"}))
        self.paths += [f"{table.path}/{part}" for part in ("consumers", "savepoints", "timeline")]

    def add_drops(self) -> None:
        for name in ("dropped", "purged", "held"):
            table = self.table(name)
            table.write(keyed_rows(1))
            loaded = ok(self.http.get(self.tables.pop().iceberg_path))
            self.notes[name] = loaded["metadata"]["table-uuid"]
            self.http.delete(table.iceberg_path, params={"purgeRequested": name == "purged"})
        last = key_of(loaded["metadata-location"])
        self.s3.objects[last.replace("/00001-", "/00002-")] = self.s3.objects[last]
        dropped = f"/frazil{namespace_path(NAMESPACE)}/dropped-tables"
        ok(self.http.post(f"{dropped}/{self.notes['held']}/restore"))
        self.tables.append(table)

    def add_accounts(self) -> None:
        self.table("borrower", {"frazil.read-locations": "s3://b/w/elsewhere"})
        ok(RawTable(self.http, NAMESPACE, "staged").try_create(stage_create=True))
        ok(self.http.post(ROLES, json={"name": "readers"}))
        grant = {"role": "readers", "privilege": "read"} | target(NAMESPACE, table="v1")
        ok(self.http.post(GRANTS, json=grant))
        user = User(self.server, "readers").may("write", NAMESPACE, table="v2")
        self.notes["user"] = {"credential": user.credential, "token": user.token}

    def make(self) -> Json:
        self.add_definitions()
        self.add_refs()
        self.add_a_delta_log()
        self.add_versions()
        self.add_rewrites()
        self.add_a_delegated_rewrite()
        self.add_a_file_fault()
        self.add_side_state()
        self.add_streams()
        self.add_history()
        self.add_drops()
        self.add_accounts()
        self.paths += [table.iceberg_path for table in self.tables]
        self.paths += ["/frazil/v1/jobs", "/frazil/v1/events?cursor=earliest", "/frazil/v1/audit"]
        replies = {path: ok(self.http.get(path)) for path in self.paths}
        for reply in replies.values():
            reply.pop("config", None)  # It has the address of the store.
        rows = {table.identifier[1]: table.rows() for table in self.tables}
        return self.notes | {"replies": replies, "rows": rows}


def make_sample(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, FakeS3() as s3, Kafka() as kafka:
        spark = StandInSpark(Path(folder))
        server = new_server(Path(folder), s3, {"FRAZIL_SPARK_SQL": spark.flags[1]}).start()
        try:
            notes = Maker(server, s3, kafka, spark).make()
            server.restart()  # A clean stop writes the markers,
            eventually(lambda: server.sql("SELECT 1 FROM leases"))
        finally:
            server.kill()  # and only a crash leaves leases.
        server.sql("UPDATE leases SET holder = 'elsewhere'")
        move_broker(server, kafka.settings["bootstrap.servers"], NO_BROKER)
        pack(path, server, s3, notes | {"made-s": int(time.time()) + 1})


if __name__ == "__main__":
    make_sample(Path(sys.argv[1]))
