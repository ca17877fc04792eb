"""Reading a table's changes, and replaying them strictly."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import requests

from tests.support.rest import Json
from tests.support.tables import Subject, lines, query


def ask(subject: Subject, start: object = None, **options: Any) -> requests.Response:
    parameters = query(options) | {"from": start}
    return subject.server.http.get(f"{subject.path}/changes", params=parameters)


def end_of(reply: requests.Response) -> str:
    assert reply.status_code == 200, reply.text
    return reply.headers["Frazil-Snapshot-Id"]


def head(subject: Subject, branch: str = "main") -> str:
    return str(subject.metadata()["refs"][branch]["snapshot-id"])


def bare(change: Json) -> Json:
    return {name: value for name, value in change.items() if name not in ("_op", "_snapshot_id")}


def brief(changes: Iterable[Json]) -> list[tuple[Any, ...]]:
    return [(change["_op"], *bare(change).values()) for change in changes]


def changes(subject: Subject, start: object = None, **options: Any) -> list[tuple[Any, ...]]:
    """Each as its operation and its values."""
    return brief(lines(ask(subject, start, **options)))


def bag(rows: Iterable[Json]) -> Counter[str]:
    return Counter(json.dumps(row, sort_keys=True) for row in rows)


def replay_cdc(rows: Iterable[Json], feed: Sequence[Json], key: Sequence[str]) -> Counter[str]:
    """Fails if a change removes a row that is not there, or if an update is not a true pair."""
    state = bag(rows)
    for i, change in enumerate(feed):
        (row,) = bag([bare(change)])
        if change["_op"] == "+U":
            assert i and feed[i - 1]["_op"] == "-U"
        if change["_op"] == "-U":
            after = feed[i + 1]
            assert after["_op"] == "+U" and after["_snapshot_id"] == change["_snapshot_id"]
            assert key and all(after[name] == change[name] for name in key)
            assert bare(after) != bare(change)
        state[row] += 1 if change["_op"] in ("+I", "+U") else -1
        assert state[row] >= 0, change
    return +state


def replay_latest(rows: Sequence[Json], feed: Sequence[Json], key: Sequence[str]) -> Counter[str]:
    """Fails if a key comes twice, or with a change that changes nothing."""
    assert {change["_op"] for change in feed} <= {"+U", "-D"}
    if not key:
        removed = bag(bare(change) for change in feed if change["_op"] == "-D")
        added = bag(bare(change) for change in feed if change["_op"] == "+U")
        assert removed <= bag(rows) and not removed & added
        return bag(rows) - removed + added
    state = {tuple(row[name] for name in key): row for row in rows}
    keys = [tuple(change[name] for name in key) for change in feed]
    assert len(set(keys)) == len(keys)
    for values, change in zip(keys, feed, strict=True):
        if change["_op"] == "-D":
            assert state.pop(values) == bare(change)
        else:
            assert state.get(values) != bare(change)
            state[values] = bare(change)
    return bag(state.values())
