"""Random work on many catalog refs, against a model that knows only of single changes."""

import copy
import itertools
import random
from dataclasses import dataclass, field

import pytest

from tests.support.judges import by_id, stored_files
from tests.support.refs import BARE, Ref, assert_history_is_valid, assert_holds_just, tidy
from tests.support.rest import RawTable, ok, rename
from tests.support.soundness import assert_files_exist, sound_rows
from tests.support.tables import MANUAL, Subject, eventually

NAMES = "abcd"


@dataclass
class State:
    names: dict = field(default_factory=dict)  # By UUID.
    rows: dict = field(default_factory=dict)  # Values by UUID and id.
    known: set = field(default_factory=set)  # The numbers of the changes that led to it.


def three_way(base, ours, theirs):
    merged = {}
    for key in base.keys() | ours.keys() | theirs.keys():
        was, here, there = base.get(key), ours.get(key), theirs.get(key)
        assert was in (here, there) or here == there, f"a merge passed over a conflict at {key}"
        merged[key] = there if here == was else here
    return {key: value for key, value in merged.items() if value is not None}


class History:
    def __init__(self, server, seed):
        self.server, self.random, self.numbers = server, random.Random(seed), itertools.count()
        self.namespace = server.new_namespace()
        self.states, self.tags, self.changes = {"main": State()}, set(), []
        self.locations, self.kept, self.merged = {}, set(), 0

    def pick(self, writable=True):
        return self.random.choice([n for n in self.states if not (writable and n in self.tags)])

    def subject(self, ref, uuid):
        return Subject(Ref(self.server, ref), self.namespace, self.states[ref].names[uuid])

    def replay(self, numbers):
        values = dict(self.changes[number] for number in sorted(numbers))
        return {key: value for key, value in values.items() if value is not None}

    def freeze(self, ref):
        """Notes what it has changed. The base of two refs is then the changes they share."""
        state = self.states[ref]
        before, after = self.replay(state.known), state.names | state.rows
        for key in before.keys() | after.keys():
            if before.get(key) != after.get(key):
                state.known.add(len(self.changes))
                self.changes.append((key, after.get(key)))
        return copy.deepcopy(state)

    def fork(self):
        origin, name = self.pick(False), f"r{next(self.numbers)}"
        kind = self.random.choice(["branch", "branch", "tag"])
        Ref(self.server, origin).branch(name, kind)
        self.states[name] = self.freeze(origin)
        self.tags |= {name} if kind == "tag" else set()

    def delete(self):
        if len(self.states) > 3 and (name := self.pick(False)) != "main":
            Ref(self.server, name).delete()
            del self.states[name]

    def merge(self):
        source, target = self.pick(False), self.pick()
        if source == target:
            return
        reply = Ref(self.server, source).try_merge(target)
        if reply.status_code == 409:
            assert reply.json()["conflicts"]
            return
        self.merged += len(ok(reply)["changes"])
        ours, theirs = self.freeze(target), self.freeze(source)
        base = self.replay(ours.known & theirs.known)
        merged = three_way(base, ours.names | ours.rows, theirs.names | theirs.rows)
        names = {key: value for key, value in merged.items() if isinstance(key, str)}
        rows = {key: value for key, value in merged.items() if key not in names}
        self.states[target] = State(names, rows, ours.known | theirs.known)
        self.check(target)

    def create(self):
        ref = self.pick()
        state = self.states[ref]
        if free := sorted(set(NAMES) - set(state.names.values())):
            name = self.random.choice(free)
            properties = MANUAL | BARE | {"format-version": self.random.choice("23")}
            metadata = (
                RawTable(Ref(self.server, ref).http, self.namespace, name)
                .create(properties=properties)
                .metadata
            )
            state.names[metadata["table-uuid"]] = name
            self.locations[metadata["table-uuid"]] = metadata["location"]

    def on_a_table(self, act):
        ref = self.pick()
        if uuids := list(self.states[ref].names):
            uuids.sort(key=self.states[ref].names.get)
            uuid = self.random.choice(uuids)
            act(self.states[ref], uuid, self.subject(ref, uuid))

    def write(self, state, uuid, subject, ids):
        value = str(next(self.numbers))
        subject.write([{"id": i, "v": value} for i in ids])
        state.rows |= {(uuid, i): value for i in ids}

    def append(self, *table):
        self.write(*table, [100 + next(self.numbers), 100 + next(self.numbers)])

    def upsert(self, state, uuid, subject):
        ids = sorted(i for u, i in state.rows if u == uuid)
        self.write(
            state,
            uuid,
            subject,
            {self.random.randrange(4), *self.random.sample(ids, min(len(ids), 1))},
        )

    def delete_row(self, state, uuid, subject):
        if ids := sorted(i for u, i in state.rows if u == uuid):
            subject.write([{"id": (key := self.random.choice(ids))}], op="delete")
            del state.rows[uuid, key]

    def compact(self, _state, _uuid, subject):
        subject.run("compact", full=True)

    def clean(self, _state, _uuid, subject):
        tidy(subject)

    def rename(self, state, uuid, subject):
        if free := sorted(set(NAMES) - set(state.names.values())):
            http, state.names[uuid] = subject.server.http, self.random.choice(free)
            assert rename(
                RawTable(http, *subject.identifier),
                RawTable(http, self.namespace, state.names[uuid]),
            ).ok

    def purge(self, state, uuid, subject):
        assert subject.server.http.delete(subject.iceberg_path + "?purgeRequested=true").ok
        del state.names[uuid]
        state.rows = {key: value for key, value in state.rows.items() if key[0] != uuid}

    def step(self):
        on_refs = {self.fork: 2, self.delete: 2, self.merge: 8, self.create: 1}
        on_tables = {self.append: 6, self.upsert: 1.5, self.delete_row: 0.5, self.compact: 2}
        on_tables |= {self.clean: 1.5, self.rename: 0.5, self.purge: 0.3}
        weights = on_refs | on_tables
        (act,) = self.random.choices(list(weights), list(weights.values()))
        if act in on_tables:
            self.on_a_table(act)
        else:
            act()

    def check(self, ref, by_duckdb=False):
        state = self.states[ref]
        listed = ok(Ref(self.server, ref).http.get(f"/v1/namespaces/{self.namespace}/tables"))
        assert [i["name"] for i in listed["identifiers"]] == sorted(state.names.values())
        for uuid in state.names:
            subject = self.subject(ref, uuid)
            expected = by_id([{"id": i, "v": v} for (u, i), v in state.rows.items() if u == uuid])
            assert subject.metadata()["table-uuid"] == uuid
            assert_files_exist(subject)
            assert_history_is_valid(subject)
            assert (sound_rows(subject) if by_duckdb else by_id(subject.rows())) == expected


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(s, marks=pytest.mark.full) for s in range(3, 40))]
)
def test_random_histories(start_server, seed):
    history = History(start_server(), seed)
    for act in (history.create, history.create, history.fork, *[history.step] * 150):
        act()
    for _ in range(500):  # All its tables may have been purged early.
        if not history.merged:
            history.step()
    assert history.merged
    for ref in history.states:
        history.check(ref, by_duckdb=ref not in history.tags)

    for ref in [name for name in history.states if name != "main"]:
        Ref(history.server, ref).delete()
    history.check("main")
    for uuid, location in history.locations.items():
        if uuid in history.states["main"].names:
            assert_holds_just(history.subject("main", uuid))
        else:
            eventually(lambda location=location: not stored_files(location))
    for table in ("past_entries", "layers", "ancestors", "main_drops"):
        assert history.server.sql(f"SELECT count(*) FROM {table}") == [(0,)], table
