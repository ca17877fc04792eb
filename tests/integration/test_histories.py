"""Writers of every kind race, and each snapshot must be the acknowledged commits in their order."""

import copy
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from tests.support.handmade_tables import Engine, new_table
from tests.support.judges import assert_rows, by_id, lineage
from tests.support.rest import ok
from tests.support.tables import query

WRITERS = 3
KEYS = range(40)
SERVICES = {
    "frazil.services.enabled": "true",
    "frazil.compact.min-files": "2",
    "frazil.compact.quiet-ms": "50",
    "frazil.compact.load-quiet-ms": "0",
    "frazil.compact.max-delay-ms": "300",
    "frazil.manifests.min-count": "3",
    "write.target-file-size-bytes": "4000",
}
REQUESTS = [("compact", {}), ("compact", {"full": True}), ("deletes", {})]


@dataclass
class Effect:
    """An engine acts on what it read, so `seen` must still be so when its commit applies."""

    seen: dict = field(default_factory=dict)  # A key to its value, or None for no row.
    written: dict = field(default_factory=dict)  # Likewise.


class Writer:
    def __init__(self, subject, services, seed, number):
        self.subject, self.services, self.number = subject, services, number
        self.random = random.Random(f"{seed} {number}")
        self.effects = []  # Of acknowledged commits, with their snapshots' ids.
        self.requests = []
        self.rebased = 0

    def values(self, keys):
        return {key: f"{self.number}-{self.random.getrandbits(40)}" for key in keys}

    def data_file(self, engine, values):
        return engine.data_file([{"id": key, "v": v} for key, v in values.items()])

    def read(self, engine):
        """The engine's rows, and for each of its files the position of each key."""
        if not engine.head:
            return {}, {}
        at = {"snapshot_id": engine.head["snapshot-id"]}
        rows = {row["id"]: row["v"] for row in self.subject.rows(**at)}
        places = self.subject.lookup([{"id": key} for key in rows], locations=True, **at)
        files = defaultdict(dict)
        for key, place in zip(rows, places, strict=True):
            files[place["file"]][key] = place["position"]
        return rows, files

    def stage(self, engine, kind):
        rows, files = self.read(engine)
        absent = [key for key in KEYS if key not in rows]
        if kind == "append" or not rows:
            new = self.values(self.random.sample(absent, min(3, len(absent))))
            return new and (engine.stage(self.data_file(engine, new)), dict.fromkeys(new), new)
        path = self.random.choice(sorted(files))
        (file,) = (file for file in engine.known_files() if file["file_path"] == path)
        keys = self.random.sample(sorted(files[path]), min(2, len(files[path])))
        changed = self.values(keys[1:])
        add = [self.data_file(engine, changed)] if changed else []
        if kind == "delete":
            sent = engine.stage_delete(file, [files[path][key] for key in keys], *add)
        elif kind == "equality":
            sent = engine.stage(engine.equality_deletes([{"id": key} for key in keys]), *add)
        else:
            kept = {key: rows[key] for key in files[path] if key not in keys} | changed
            sent = engine.stage(*([self.data_file(engine, kept)] if kept else []), remove=[file])
        return sent, {key: rows[key] for key in keys}, {keys[0]: None} | changed

    def run_service(self, service, options):
        path = f"{self.subject.path}/services/{service}"
        job = ok(self.subject.server.http.post(path, params=query(options | {"wait": True})))
        # A requested job may lose every round to the other writers.
        assert job["state"] == "completed" or "writers kept replacing" in str(job), job

    def commit(self, kind):
        engine = Engine(self.subject)
        if not (staged := self.stage(engine, kind)):
            return
        sent, seen, written = staged
        request = copy.deepcopy(engine.request)
        if self.random.random() < 0.5:
            self.run_service(*self.random.choice(self.services))
        reply = engine.send()
        assert reply.status_code in (200, 409), reply.text
        if reply.status_code == 200:
            self.effects.append((sent["snapshot-id"], Effect(seen, written)))
            self.requests.append(request)
            self.rebased += sent not in engine.metadata["snapshots"]

    def upsert(self):
        # Batches may share a snapshot, in an order that is not told, so each writer has its keys.
        new = self.values(self.random.sample(KEYS[self.number :: WRITERS], 3))
        reply = ok(self.subject.post([{"id": key, "v": v} for key, v in new.items()]))
        self.effects.append((int(reply["snapshot-id"]), Effect(written=new)))

    def run(self, steps):
        kinds = ["append"] * 3 + ["delete", "overwrite"] * 2 + ["equality", "upsert", "resend"]
        for kind in self.random.choices(kinds, k=steps):
            if kind == "upsert":
                self.upsert()
            elif kind == "resend" and self.requests:
                request = self.random.choice(self.requests)
                ok(self.subject.server.http.post(self.subject.iceberg_path, json=request))
            elif kind != "resend":
                self.commit(kind)


def check_history(server, version, mode, seed, steps):
    engine = new_table(server, version, SERVICES | {"frazil.commit.rebase": mode})
    subject = engine.subject
    # With an order, scheduled rewrites are clusterings.
    ordered = (seed // 2 + (mode == "appends")) % 2
    subject.set_properties({"frazil.cluster.by": "v" if ordered else "none"})
    services = REQUESTS + [("cluster", {})] * ordered
    writers = [Writer(subject, services, seed, number) for number in range(WRITERS)]
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(lambda writer: writer.run(steps), writers))
    writers[0].run(6)  # With no rival, so that some are sure to be rebased.
    subject.set_properties({"frazil.services.enabled": "false"})

    effects = defaultdict(list)
    for writer in writers:
        for snapshot_id, effect in writer.effects:
            effects[snapshot_id].append(effect)
    model, parent = {}, None
    for snapshot in subject.metadata()["snapshots"]:
        assert snapshot.get("parent-snapshot-id") == parent
        parent = snapshot["snapshot-id"]
        assert parent in effects or snapshot["summary"]["engine-name"] == "frazil"
        for effect in effects.pop(parent, []):
            assert {key: model.get(key) for key in effect.seen} == effect.seen
            model |= effect.written
        expected = by_id([{"id": key, "v": v} for key, v in model.items() if v])
        assert by_id(subject.rows(snapshot_id=parent)) == expected
    assert not effects, "acknowledged, but not in the table"
    assert_rows(engine, expected)
    if version == 3:
        assert len({row_id for row_id, _ in lineage(engine).values()}) == len(expected)
    return sum(writer.rebased for writer in writers)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("mode", ["services", "appends"])
def test_a_history(server, version, mode):
    assert check_history(server, version, mode, seed=version, steps=12)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(10, 22))
def test_a_long_history(server, seed):
    mode = ["services", "appends", "off"][seed % 3]
    assert bool(check_history(server, 2 + seed % 2, mode, seed, steps=60)) == (mode != "off")
