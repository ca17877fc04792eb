"""Tables on any catalog, and commits to them that are prepared beforehand."""

import asyncio
import io
import json
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

import fastavro
from pyiceberg.manifest import MANIFEST_LIST_FILE_SCHEMAS
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

from bench.catalogs.servers import Running, Site
from bench.measure import BenchmarkError, Connection, expect_equal
from tests.support.rest import Json, add_to, assert_ref, field, snapshot, struct

JSON = {"Content-Type": "application/json"}
SCHEMA = struct(*(field(i, f"column_{i}", "string" if i % 2 else "long") for i in range(1, 17)))
TRIES = 50
COUNTS = ["data-files", "records", "files-size"]


def empty_manifest_list() -> bytes:
    schema = AvroSchemaConversion().iceberg_to_avro(MANIFEST_LIST_FILE_SCHEMAS[2], "manifest_file")
    sink = io.BytesIO()
    fastavro.writer(sink, schema, [], metadata={"format-version": "2"})
    return sink.getvalue()


@dataclass
class Table:
    """Its snapshots share one manifest list with no entries: catalogs do not look further."""

    server: Running
    path: str
    manifest_list: str
    head: Json | None = None

    def next_commit(self, snapshots: int = 1) -> bytes:
        """A whole HTTP request, which takes it that all before it have landed."""
        requirement = assert_ref("main", self.head["snapshot-id"] if self.head else None)
        updates = []
        for _ in range(snapshots):
            number = self.head["sequence-number"] + 1 if self.head else 1
            summary = {"operation": "append"} | {f"added-{count}": "0" for count in COUNTS}
            summary |= {f"total-{count}": "0" for count in COUNTS}
            self.head = snapshot(
                number, self.head, manifest_list=self.manifest_list, summary=summary, schema_id=0
            )
            updates += add_to("main", self.head)
        body = json.dumps({"requirements": [requirement], "updates": updates})
        head = f"POST {self.path} HTTP/1.1\r\nHost: 127.0.0.1:{self.server.port}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        return (head + body).encode()

    def load(self) -> bytes:
        """The reply, having checked that it has the last commit."""
        with Connection(self.server.port) as connection:
            text = connection.fetch("GET", self.path)
        assert self.head
        found = json.loads(text)["metadata"]["current-snapshot-id"]
        expect_equal(f"the head of a table in {self.server.name}", found, self.head["snapshot-id"])
        return text


def new_tables(site: Site, server: Running, count: int, snapshots: int = 0) -> list[Table]:
    namespace, tables, contents = f"ns_{secrets.token_hex(4)}", [], empty_manifest_list()
    path = f"{server.base}/namespaces"
    with Connection(server.port) as connection:
        connection.call("POST", path, json.dumps({"namespace": [namespace]}).encode(), JSON)
        for number in range(count):
            body = {"name": f"t{number}", "schema": SCHEMA, "properties": {}, "stage-create": False}
            reply = connection.call(
                "POST", f"{path}/{namespace}/tables", json.dumps(body).encode(), JSON
            )
            listed = f"{reply['metadata']['location']}/metadata/snap.avro"
            site.put(listed, contents)
            tables.append(Table(server, f"{path}/{namespace}/tables/t{number}", listed))
    if snapshots:
        send_all(server, [[table.next_commit(snapshots)] for table in tables])
    return tables


async def _has_landed(reader: asyncio.StreamReader) -> bool:
    """False for a 409, which Nessie gives when too many tables of its branch change at once."""
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    _, _, length = head.partition(b"content-length:")
    body = await reader.readexactly(int(length.split()[0])) if length else b""
    while not length and (size := int(await reader.readline(), 16)):
        body = await reader.readexactly(size + 2)
    if not length:
        await reader.readline()
    if head[9:12] not in (b"200", b"409"):
        raise BenchmarkError(f"a commit was refused: {head[:12].decode()} {body[:500]!r}")
    return head[9:12] == b"200"


def send_all(server: Running, chains: Sequence[Sequence[bytes]]) -> float:
    """Each chain in order, on a connection of its own. Returns the seconds.

    The client shares the cores with the server, so it parses no more than it must.
    """

    async def send(
        chain: Sequence[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        for request in chain:
            for _ in range(TRIES):
                writer.write(request)
                if await _has_landed(reader):
                    break
            else:
                raise BenchmarkError(f"{server.name} answers a commit only with 409")
        writer.close()

    async def run() -> float:
        ends = [await asyncio.open_connection("127.0.0.1", server.port) for _ in chains]
        start = time.perf_counter()
        await asyncio.gather(*(send(chain, *end) for chain, end in zip(chains, ends, strict=True)))
        return time.perf_counter() - start

    return asyncio.run(run())
