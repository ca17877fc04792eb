"""Random histories of a mirrored table: delta-rs reads every version as PyIceberg read it."""

import json
import random

import pyarrow as pa
import pytest
from pyiceberg.schema import index_by_id
from pyiceberg.types import StringType

from tests.support.arrow_json import json_rows
from tests.support.handmade_tables import Engine, new_table
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.random_tables import random_schema, random_table
from tests.support.refs import Ref
from tests.support.rest import ok, set_ref, update
from tests.support.tables import Subject

NAMES = ["a", "b", "c", "v", "two words"]
KEYS = range(600)


class History:
    def __init__(self, server, seed):
        self.rng, self.version = random.Random(seed), 2 + seed % 2
        properties = {"frazil.clean.grace-ms": "0", "frazil.mirror.checkpoint-interval": "4"}
        partitions = [(1, "bucket[2]")] if seed % 3 == 0 else []
        engine = new_table(server, self.version, MIRRORED | properties, partition_by=partitions)
        self.table, self.mirror = engine.subject, Mirror(engine.subject)
        self.seen = {}  # The rows of the versions that have been read.
        self.upsert()

    def columns(self):
        return self.table.load().schema().column_names[1:]

    def some_keys(self):
        return self.rng.sample(KEYS, self.rng.choice([1, 5, 300]))

    def upsert(self):
        names = self.columns()
        value = lambda: self.rng.choice([None, "p", "q", str(self.rng.random())])  # noqa: E731
        self.table.write([{"id": key} | {n: value() for n in names} for key in self.some_keys()])

    def delete(self):
        self.table.write([{"id": key, "_op": "-D"} for key in self.some_keys()])

    def append(self):
        if self.version == 2:  # PyIceberg writes no other.
            table, key = self.table.load(), self.rng.randrange(1000, 1 << 40)
            row = dict.fromkeys(self.columns(), "p") | {"id": key}
            table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))

    def compact(self):
        self.table.run("compact", full=self.rng.random() < 0.5)

    def evolve(self):
        used = self.columns()
        free = [name for name in NAMES if name not in used]
        with self.table.load().update_schema() as change:
            if used and (not free or self.rng.random() < 0.3):
                change.delete_column(self.rng.choice(used))
            elif used and self.rng.random() < 0.5:
                change.rename_column(self.rng.choice(used), self.rng.choice(free))
            else:
                change.add_column(self.rng.choice(free), StringType())

    def roll_back(self):
        self.table.commit(set_ref("main", self.rng.choice(self.table.metadata()["snapshots"])))

    def expire(self):
        metadata = self.table.metadata()
        ids = {one["snapshot-id"] for one in metadata["snapshots"][:-2]}
        ids = sorted(ids - {metadata["current-snapshot-id"]})
        self.table.commit(update("remove-snapshots", snapshot_ids=ids[: self.rng.randint(1, 3)]))
        self.clean()

    def clean(self):
        self.table.run("clean")
        for version in self.mirror.numbers()[:1] + self.mirror.numbers()[-1:]:
            assert self.mirror.rows(version) == self.seen[version], "cleaning broke a version"

    def catch_up(self):
        mirror = self.mirror
        mirror.run(full=self.rng.random() < 0.3)
        expected = mirror.expected()
        assert mirror.rows() == expected
        for name in self.columns()[:2]:
            found = mirror.rows(where=f"\"{name}\" = 'p'")
            assert found == [row for row in expected if row[name] == "p"], name
        travels = mirror.travels()
        for version in set(mirror.numbers()) - set(self.seen):
            self.seen[version] = mirror.rows(version)
            if version in travels and version != mirror.numbers()[0]:
                assert self.seen[version] == mirror.expected(travels[version]), version

    def steps(self):
        steps = [self.upsert] * 4 + [self.evolve, self.catch_up] * 3
        return [
            *steps,
            self.delete,
            self.append,
            self.compact,
            self.roll_back,
            self.expire,
            self.clean,
        ]

    def play(self, count):
        steps = self.steps()
        for _ in range(count):
            self.rng.choice(steps)()
        self.catch_up()


class BranchedHistory(History):
    """A catalog branch is written too, and merged each way wherever that finds no conflict."""

    def __init__(self, server, seed):
        self.main, self.next_key, self.merges = Ref(server), 1000, 0
        super().__init__(self.main, seed)
        self.dev = self.main.branch("dev")

    def insert(self):
        self.next_key += 1
        self.table.write([{"id": self.next_key}])

    def on_dev(self):
        ours, self.table = self.table, self.dev.its(self.table)
        rare = [self.upsert, self.compact, self.evolve, self.expire, self.clean]
        self.rng.choice([self.insert] * 8 + rare)()
        self.table = ours

    def merge(self):
        source, into = self.rng.choice([(self.dev, "main")] * 2 + [(self.main, "dev")])
        reply = source.try_merge(into)
        if reply.status_code == 409:
            self.dev.delete()
            self.dev = self.main.branch("dev")
        else:
            self.merges += into == "main" and bool(ok(reply)["changes"])

    def steps(self):
        steps = [self.on_dev] * 6 + [self.merge] * 4 + [self.insert, self.catch_up] * 2
        return [*steps, self.upsert, self.compact, self.expire, self.clean]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(100, 112))]
)
def test_every_version_equals_its_snapshot(server, seed):
    print(f"seed {seed}")
    History(server, seed).play(25 if seed < 100 else 80)


@pytest.mark.parametrize(
    "seed", [100, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(101, 112))]
)
def test_every_version_equals_its_snapshot_through_merges(start_server, seed):
    print(f"seed {seed}")
    history = BranchedHistory(start_server(), seed)
    history.play(120)
    assert history.merges


def is_expressible(schema):
    kinds = {str(field.field_type) for field in index_by_id(schema).values()}
    return not kinds & {"time", "uuid"}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(100, 130))]
)
def test_random_columns_before_and_after_a_rename(server, seed):
    print(f"seed {seed}")
    rng = random.Random(seed)
    while not is_expressible(schema := random_schema(rng)):
        pass
    subject = Subject.create(server, schema, MIRRORED)
    mirror = Mirror(subject)
    for _ in range(2):
        engine = Engine(subject)
        engine.append(random_table(rng, engine.schema, 20))
        assert "stopped" not in mirror.run()
        found, expected = mirror.query("select * from t"), subject.rows()
        assert sorted(map(json.dumps, json_rows(found))) == sorted(map(json.dumps, expected))
        first = engine.schema.fields[0].name
        subject.load().update_schema().rename_column((first,), first + "x").commit()
