"""Nothing is acknowledged, and no pointer moves, before all that it rests on has been synced."""

import json
import re
from functools import cache

import fastavro
import pytest

from tests.reliability.history import Outcome
from tests.reliability.load import Load
from tests.reliability.trace import TraceChecker, strace
from tests.support.rest import local_path
from tests.support.server import with_asan_option
from tests.support.tables import Subject, eventually

KEEP_FILES = {"gc.enabled": "false"}  # They are read afterwards.


@cache
def avro_records(location):
    with open(local_path(location), "rb") as file:
        return list(fastavro.reader(file))


def files_of(metadata):
    for kind in ("statistics", "partition-statistics"):
        yield from (file["statistics-path"] for file in metadata.get(kind, []))
    for snapshot in metadata["snapshots"]:
        yield snapshot["manifest-list"]
        for value in snapshot["summary"].values():
            yield from re.findall(r"file:/[^\s,\"]+", value)  # Side state and row maps.
        for manifest in avro_records(snapshot["manifest-list"]):
            yield manifest["manifest_path"]
            yield from (
                e["data_file"]["file_path"] for e in avro_records(manifest["manifest_path"])
            )


def write_into_new_folders(server):
    """Partitions, statistics and tombstones. Returns the snapshots by request id."""
    table = Subject.create(server, properties=KEEP_FILES | {"frazil.merge.order-by": "v"})
    table.set_properties({"write.data.path": table.metadata()["location"] + "/deep/down"})
    with table.load().update_spec() as spec:
        spec.add_identity("id")
    snapshots = {}
    for name, op in [("partitions", "+I"), ("tombstones", "-D")]:
        rows = [{"id": key, "v": op * (op == "-D"), "_op": op} for key in range(3)]
        reply = table.post(rows, headers={"X-Request-Id": name})
        assert reply.status_code == 200, reply.text
        snapshots[name] = [int(reply.json()["snapshot-id"])]
    table.run("statistics")
    return snapshots


def change_only_the_database(server):
    """Returns the names that it gave, which are also the ids of the requests."""
    table = Subject.create(server, properties=KEEP_FILES)
    source = {"namespace": [table.identifier[0]], "name": table.identifier[1]}
    names = [f"watched_{kind}_name" for kind in ("namespace", "consumer", "table")]
    requests = [
        ("/v1/namespaces", {"namespace": [names[0]]}),
        (f"{table.path}/consumers", {"name": names[1]}),
        ("/v1/tables/rename", {"source": source, "destination": source | {"name": names[2]}}),
    ]
    for name, (path, body) in zip(names, requests, strict=True):
        assert server.http.post(path, json=body, headers={"X-Request-Id": name}).ok
    return names


@pytest.mark.parametrize("count", [3, pytest.param(40, marks=pytest.mark.full)])
@pytest.mark.sqlite
def test_all_is_synced_before_it_is_acknowledged(start_server, tmp_path, seed, count):
    trace = tmp_path / "trace"
    # LeakSanitizer cannot stop a process that is already traced.
    server = start_server(launcher=strace(trace), env=with_asan_option("detect_leaks=0"))
    snapshots = write_into_new_folders(server)
    names = change_only_the_database(server)
    load = Load(server.url, seed, KEEP_FILES)
    with load.running([server.url]):
        load.advance(count)
    for name in ("two", "three"):
        table = Subject(server, load.namespace, name)
        table.write([{"id": -1}, {"id": -2}])
        table.write([{"id": -1}])
        table.run("compact", full=True)
    exited = re.compile(rf"^{server.pid} +\+\+\+ exited", re.MULTILINE)
    server.stop()
    eventually(lambda: exited.search(trace.read_text()))

    versions = {path.name: path for path in sorted(server.warehouse.rglob("*.metadata.json"))}
    needs, first_with = {}, {}
    for name, path in versions.items():
        metadata = json.loads(path.read_text())
        needs[name] = {
            str(path),
            *map(str, map(local_path, set(files_of(metadata)) - load.written)),
        }
        for snapshot in metadata["snapshots"]:
            first_with.setdefault(snapshot["snapshot-id"], name)
    vouches = {token: [first_with[i] for i in ids] for token, ids in snapshots.items()}
    vouches |= {name: [name] for name in names}
    needs |= dict.fromkeys(names, ())
    for op in load.history.operations:
        if op.outcome is Outcome.ACKNOWLEDGED:
            vouches[op.token] = [local_path(location).name for _, location in op.pointers.values()]
            vouches[op.token] += [first_with[snapshot_id] for snapshot_id in op.snapshots]

    checker = TraceChecker(str(server.data_dir / "catalog.db"), needs.__getitem__, vouches)
    with open(trace) as lines:
        checker.check(lines)
    checked = {path for name in checker.committed for path in needs[name]}
    for kind in ("/state/", "/statistics/", "/row-maps/", "/deep/down/", ".avro", ".puffin"):
        assert any(kind in path for path in checked), f"the trace wrote no {kind}"
    trace.unlink()
