"""Random histories of row writes, outside writers, services and crashes, against a dictionary."""

import random
import shutil

import pyarrow as pa
import pytest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import IntegerType, LongType, NestedField, StringType

from tests.support.judges import assert_rows, duckdb_rows, in_order, pyiceberg_rows
from tests.support.tables import Subject

SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "part", StringType()),
    NestedField(3, "n", IntegerType()),
    NestedField(4, "note", StringType()),
    identifier_field_ids=[1],
)
SPECS = [
    PartitionSpec(),
    PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "part")),
    PartitionSpec(PartitionField(1, 1000, BucketTransform(3), "bucket")),
]
KEYS = range(-20, 60)


class History:
    def __init__(self, server, seed, version):
        self.rng = random.Random(seed)
        self.server = server
        self.version = version
        self.spec = SPECS[seed % len(SPECS)]
        # Scheduled compaction and cleaning run all along, with hardly any wait.
        properties = {
            "format-version": str(version),
            "frazil.compact.quiet-ms": "0",
            "frazil.compact.load-quiet-ms": "0",
            "frazil.compact.min-files": "3",
            "frazil.clean.grace-ms": "0",
        }
        self.subject = Subject.create(server, SCHEMA, properties, partition_spec=self.spec)
        self.rows = {}
        self.past = {}  # A snapshot's id to its rows.

    def row(self, key):
        rng = self.rng
        return {
            "id": key,
            "part": rng.choice(["a", "b", "c c", None]),
            "n": rng.choice([None, rng.randint(-100, 100)]),
            "note": rng.choice([None, "", "x" * 40 + str(rng.random()), "é한"]),
        }

    def keys(self):
        return self.rng.choices(KEYS, k=self.rng.choice([1, 3, 10, 40]))

    def write(self, body, expected, **options):
        reply = self.subject.post(body, **options)
        assert reply.status_code == 200, reply.text
        counts = reply.json()
        snapshot_id = counts.pop("snapshot-id")
        assert counts == {"inserted": 0, "updated": 0, "deleted": 0, "skipped": 0} | expected
        if snapshot_id:
            self.past[int(snapshot_id)] = dict(self.rows)

    def upsert(self):
        body, counts = [], {"inserted": 0, "updated": 0, "deleted": 0, "skipped": 0}
        for key in self.keys():
            if self.rng.random() < 0.2:
                body.append({"_op": "-D", "id": key})
                counts["deleted" if self.rows.pop(key, None) else "skipped"] += 1
            else:
                counts["updated" if key in self.rows else "inserted"] += 1
                self.rows[key] = self.row(key)
                body.append(self.rows[key])
        self.write(body, counts)

    def insert(self):
        body = [self.row(key) for key in set(self.keys()[:3])]
        if any(row["id"] in self.rows for row in body):
            assert self.subject.post(body, op="insert").status_code == 409
        else:
            self.rows |= {row["id"]: row for row in body}
            self.write(body, {"inserted": len(body)}, op="insert")

    def delete(self):
        keys = set(self.keys())
        present = sum(self.rows.pop(key, None) is not None for key in keys)
        counts = {"deleted": present, "skipped": len(keys) - present}
        self.write([{"id": key} for key in keys], counts, op="delete")

    def fresh_rows(self):
        body = [self.row(key) for key in set(self.keys()) - set(self.rows)]
        self.rows |= {row["id"]: row for row in body}
        return body

    def append(self):
        body = self.fresh_rows()
        self.write(body, {"inserted": len(body)}, op="append")

    def overwrite(self):
        body = {key: self.row(key) for key in self.keys()}
        by_part = self.spec == SPECS[1] and self.rng.random() < 0.7
        parts = {row["part"] for row in body.values()}
        kept = {
            key: row
            for key, row in self.rows.items()
            if by_part and row["part"] not in parts and key not in body
        }
        counts = {"inserted": len(body), "deleted": len(self.rows) - len(kept)}
        self.rows = kept | body
        op = "overwrite-partitions" if by_part else "overwrite-table"
        self.write(list(body.values()), counts, op=op)

    def outside_write(self):
        if self.version > 2:  # Which PyIceberg cannot write.
            return self.append()
        # Deleting over a compaction is a real conflict, so compaction stands still for that.
        deletes = self.rng.random() < 0.4 and self.rows
        if deletes:
            self.subject.set_properties({"frazil.services.enabled": "false"})
            self.subject.run("compact", dry_run=False)
            key = self.rng.choice(sorted(self.rows))
            self.subject.load().delete(f"id = {key}")
            del self.rows[key]
            self.subject.set_properties({"frazil.services.enabled": "true"})
        elif body := self.fresh_rows():
            self.subject.load().append(pa.Table.from_pylist(body, SCHEMA.as_arrow()))

    def roll_back(self):
        if self.past:
            snapshot_id = self.rng.choice(sorted(self.past))
            self.rows = dict(self.past[snapshot_id])
            move = {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch"}
            self.subject.commit(move | {"snapshot-id": snapshot_id})

    def switch_mode(self):
        mode = self.rng.choice(["merge-on-read", "merge-on-read", "copy-on-write"])
        self.subject.set_properties({"frazil.write.mode": mode})

    def service(self):
        name, options = self.rng.choice(
            [("compact", {}), ("compact", {"full": True}), ("index", {}), ("clean", {})]
        )
        self.subject.run(name, **options)

    def restart(self):
        self.server.kill() if self.rng.random() < 0.5 else self.server.stop()
        if self.rng.random() < 0.6:
            shutil.rmtree(self.server.data_dir / "cache")
        self.server.start()

    def check(self):
        subject, rng = self.subject, self.rng
        assert subject.lookup([{"id": key} for key in KEYS]) == [self.rows.get(k) for k in KEYS]
        assert_rows(subject, self.rows.values())
        low, part = rng.choice(KEYS), rng.choice(["a", "b", "c c"])
        for where, test in [
            (f"id >= {low}", lambda row: row["id"] >= low),
            (f"id = {low}", lambda row: row["id"] == low),
            (f"part = '{part}' and n < 0", lambda r: r["part"] == part and (r["n"] or 0) < 0),
            ("part is null", lambda row: row["part"] is None),
        ]:
            expected = in_order(filter(test, self.rows.values()))
            assert pyiceberg_rows(subject, where) == expected, where
            assert duckdb_rows(subject, where) == expected, where
        if self.past:
            snapshot_id, then = rng.choice(sorted(self.past.items()))
            found = subject.lookup([{"id": key} for key in KEYS], snapshot_id=snapshot_id)
            assert found == [then.get(key) for key in KEYS]

    def play(self, steps):
        weights = {
            self.upsert: 10,
            self.insert: 1,
            self.delete: 2,
            self.append: 1,
            self.overwrite: 1,
            self.outside_write: 2,
            self.roll_back: 1,
            self.switch_mode: 1,
            self.service: 3,
            self.restart: 1,
        }
        self.upsert()
        for step in range(1, steps + 1):
            self.rng.choices(list(weights), list(weights.values()))[0]()
            if step % 20 == 0:
                self.check()
        self.subject.run("index")
        status = self.subject.status()
        assert (status["rows"], status["index"]["keys"]) == (len(self.rows), len(self.rows))


CASES = [(1, 2, "disk"), (2, 3, "disk"), (3, 2, "s3"), (4, 3, "s3"), (7, 1, "disk")]
LONG_CASES = [
    pytest.param(seed, 2 + seed % 2, "s3" if seed % 5 == 0 else "disk", marks=pytest.mark.full)
    for seed in range(100, 124)
]


@pytest.mark.parametrize(("seed", "version", "store"), CASES + LONG_CASES)
def test_the_table_always_equals_the_model(seed, version, store, start_server, start_s3_server):
    server = start_server() if store == "disk" else start_s3_server()
    History(server, seed, version).play(60 if seed < 100 else 200)
