"""Replaying the feed of a random history rebuilds the table, as DuckDB reads it."""

import io
import random
from itertools import count, groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.feeds import ask, bag, bare, end_of, head, replay_cdc, replay_latest
from tests.support.handmade_tables import EQUALITY_DELETES, new_table
from tests.support.judges import duckdb_scan
from tests.support.rest import field, ok, set_ref, struct
from tests.support.tables import lines

COLUMNS = [field(1, "id", "long", True), field(2, "v", "string"), field(3, "p", "int", True)]
ARCHIVING = {
    "frazil.archive.max-snapshots": "3",
    "frazil.archive.min-age-ms": "0",
    "frazil.clean.grace-ms": "0",
}


class History:
    """Each `by_` method is one way to change the table. Keys stay unique, where there are any."""

    def __init__(self, server, seed, version, is_keyed):
        self.random = random.Random(seed)
        self.key = ["id"] if is_keyed else []
        schema = struct(*COLUMNS, key=(1,) if is_keyed else ())
        self.engine = new_table(server, version, ARCHIVING, schema, [(3, "identity")])
        self.subject = self.engine.subject
        self.ids = count()
        self.rows = []
        self.past = {"earliest": []}  # The rows of each snapshot that was the head.

    def value(self):
        return self.random.choice(["a", "b", "", None])

    def fresh(self, p=None):
        return [
            {
                "id": next(self.ids) if self.key else self.random.randrange(4),
                "v": self.value(),
                "p": self.random.randrange(2) if p is None else p,
            }
            for _ in range(self.random.randint(1, 5))
        ]

    def some(self, items):
        return [item for item in items if self.random.random() < 0.4]

    def edited(self, rows):
        """Some are dropped, some changed, and the rest merely copied."""
        kept = [row for row in rows if self.random.random() < 0.8]
        return [row | {"v": self.value()} if self.random.random() < 0.3 else row for row in kept]

    def partition(self):
        p = self.random.randrange(2)
        files = self.engine.files() + self.engine.delete_files()
        inside = [file for file in files if list(file["partition"].values()) == [p]]
        return p, [row for row in self.rows if row["p"] == p], inside

    def by_our_rows(self):
        rows = self.fresh()
        for row in self.some(self.rows) if self.key else []:
            moved = row | {"v": self.value(), "p": self.random.randrange(2)}
            rows.append(self.random.choice([moved, row, {"_op": "-D", "id": row["id"]}]))
        mode = self.random.choice(["merge-on-read", "merge-on-read", "copy-on-write"])
        self.subject.set_properties({"frazil.write.mode": mode})
        self.subject.write(rows)

    def by_our_overwrite(self):
        op = self.random.choice(["overwrite-table", "overwrite-partitions"])
        self.subject.write(self.edited(self.rows) + self.fresh(), op=op)

    def by_our_compaction(self):
        self.subject.run("compact", full=True)

    def by_cleaning(self):
        self.subject.run("clean")

    def by_rollback(self):
        target = self.random.choice(list(self.past)[1:])
        listed = {str(s["snapshot-id"]) for s in self.subject.metadata()["snapshots"]}
        if target in listed and self.random.random() < 0.5:
            self.subject.commit(set_ref("main", {"snapshot-id": int(target)}))
        else:
            ok(self.subject.server.http.post(f"{self.subject.path}/rollback?snapshot-id={target}"))
        assert bag(self.scan()) == bag(self.past[target])

    def by_pyiceberg(self):
        if self.engine.version > 2 or self.engine.files(EQUALITY_DELETES):
            return self.by_engine_append()
        table = self.subject.load()
        rows = pa.Table.from_pylist(self.fresh(), table.schema().as_arrow())
        where = f"v = '{self.random.choice('ab')}'"
        match self.random.randrange(3):
            case 0:
                return table.append(rows)
            case 1:
                return table.delete(where)
        return table.overwrite(rows, where)

    def by_engine_append(self):
        self.engine.commit(*[self.engine.data_file(self.fresh(p), [p]) for p in range(2)])

    def by_copy_on_write(self):
        p, rows, files = self.partition()
        added = self.engine.data_file(self.edited(rows) + self.fresh(p), [p])
        self.engine.commit(added, remove=files, merge=self.random.random() < 0.5)

    def by_engine_compaction(self):
        p, rows, files = self.partition()
        added = [self.engine.data_file(rows[::-1], [p])] if rows else []
        self.engine.commit(*added, remove=files, operation="replace", merge=True)

    def by_positions(self):
        for file in self.some(self.engine.files()):
            self.engine.delete(file, [0, *self.some(range(1, file["record_count"]))])

    def by_equality(self):
        p, rows, _ = self.partition()
        rows = self.some(rows) + self.fresh(p)
        # By `p` too, since DuckDB would apply the file to the other partition as well.
        deletes = self.engine.equality_deletes([{"id": row["id"], "p": p} for row in rows], [p])
        self.engine.commit(deletes, self.engine.data_file(self.edited(rows) + self.fresh(p), [p]))

    def by_replace(self):
        p, rows, _ = self.partition()
        self.engine.head = None
        self.engine.stage(self.engine.data_file(self.edited(rows) + self.fresh(p), [p]))
        ok(self.engine.send())

    def scan(self):
        return duckdb_scan(self.subject).to_pylist()

    def go_on(self, way):
        way(self)
        self.rows = self.past[head(self.subject)] = self.scan()

    def check(self, start, **options):
        """Replays both modes from `start`, and returns where they end."""
        reply = ask(self.subject, start, **options)
        feed, end = lines(reply), end_of(reply)
        latest = ask(self.subject, start, mode="latest", format="parquet", **options)
        net = pq.read_table(io.BytesIO(latest.content)).to_pylist()
        replayed = replay_cdc(self.past[start], feed, self.key)
        assert replay_latest(self.past[start], net, self.key) == replayed
        if end not in self.past:
            self.past[end] = self.subject.rows(snapshot_id=end)
        assert end_of(latest) == end and replayed == bag(self.past[end])
        for _, changes in groupby(feed, lambda change: change["_snapshot_id"]):
            signed = [(change["_op"][0], bare(change)) for change in changes]
            removed, added = (bag(row for s, row in signed if s == sign) for sign in "-+")
            assert not removed & added
        return end


WAYS = [way for name, way in vars(History).items() if name.startswith("by_")]
SEEDS = [0, *[pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 4)]]


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_keyed", [True, False], ids=["keyed", "keyless"])
@pytest.mark.parametrize("version", [2, 3])
def test_replaying_a_random_history_rebuilds_the_table(server, version, is_keyed, seed):
    history = History(server, f"{seed} {version} {is_keyed}", version, is_keyed)
    again = [History.by_our_rows, History.by_rollback, History.by_cleaning, History.by_pyiceberg]
    ways = (WAYS + again) * (4 if seed else 2)
    history.random.shuffle(ways)
    offset = "earliest"
    for way in [History.by_engine_append, *ways]:
        history.go_on(way)
        offset = history.check(offset)
        assert offset == head(history.subject)

    for start in list(history.past):
        history.check(start)
    offset = history.random.choice(list(history.past))
    while offset != head(history.subject):
        offset = history.check(offset, max_commits=2)
