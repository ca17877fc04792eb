"""Branches and tags of the whole catalog."""

import builtins
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from frazil.transport import Transport, conflict_error, identifier_of, segment


@dataclass(frozen=True)
class Ref:
    name: str
    type: Literal["branch", "tag"]
    head: str


@dataclass(frozen=True)
class Change:
    change: Literal["created", "dropped", "renamed", "changed"]
    kind: Literal["namespace", "table", "view", "function"]
    identifier: tuple[str, ...]


class Refs:
    """`Client.refs`. A call that is given a head fails with code 409 if the ref has moved on."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self) -> builtins.list[Ref]:
        return [_ref(ref) for ref in self._call("GET", "")["refs"]]

    def get(self, name: str) -> Ref:
        return _ref(self._call("GET", f"/{segment(name)}"))

    def create(
        self,
        name: str,
        *,
        source: str = "main",
        tag: bool = False,
        expected_head: str | None = None,
    ) -> Ref:
        """To work on it, connect with `warehouse=name`. A tag can only be read."""
        body = {"name": name, "type": "tag" if tag else "branch", "from": source}
        return _ref(self._call("POST", "", body=body | {"expected-head": expected_head}))

    def diff(self, name: str, *, against: str = "main") -> builtins.list[Change]:
        """What it has changed since the two parted, or were last merged."""
        return _changes(self._call("GET", f"/{segment(name)}/diff", query={"against": against}))

    def merge(
        self,
        name: str,
        *,
        into: str,
        expected_head: str | None = None,
        expected_target_head: str | None = None,
        dry_run: bool = False,
    ) -> builtins.list[Change]:
        """Makes all the changes that it returns at once, or raises `MergeConflictError`, as a dry
        run does too."""
        heads = {"expected-head": expected_head, "expected-target-head": expected_target_head}
        body: dict[str, object] = {"into": into, "dry-run": dry_run, **heads}
        path = f"/{segment(name)}/merge"
        reply = self._transport.call("POST", path, body=body, once=not dry_run).json
        if reply["conflicts"]:
            raise conflict_error(reply)
        return _changes(reply)

    def delete(self, name: str, *, expected_head: str | None = None) -> None:
        self._call("DELETE", f"/{segment(name)}", query={"expected-head": expected_head})

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._transport.call(method, path, once=method != "GET", **options).json


def _ref(ref: Mapping[str, Any]) -> Ref:
    return Ref(ref["name"], ref["type"], ref["head"])


def _changes(reply: Mapping[str, Any]) -> list[Change]:
    return [Change(one["change"], one["kind"], identifier_of(one)) for one in reply["changes"]]
