"""One table's rows, by their keys."""

import difflib
import io
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
import pyiceberg.table
from pyiceberg.catalog.rest import RestCatalog

from frazil import errors
from frazil.changes import Changes
from frazil.frames import Rows, to_arrow, to_parquet
from frazil.transport import Query, Reply, Transport, segment


@dataclass(frozen=True)
class WriteResult:
    snapshot_id: int | None
    inserted: int
    updated: int
    deleted: int
    skipped: int


class Table:
    """Get one from `Client.table`. Threads may share it as far as they may share its catalog."""

    def __init__(
        self,
        catalog: RestCatalog,
        transport: Transport,
        identifier: tuple[str, ...],
        branch: str | None,
    ) -> None:
        self.identifier = identifier
        self.branch = branch
        self._catalog = catalog
        self._transport = transport
        namespace = segment("\x1f".join(identifier[:-1]))
        self._path = f"/namespaces/{namespace}/tables/{segment(identifier[-1])}"

    def __repr__(self) -> str:
        return f"frazil.Table({'.'.join(self.identifier)!r})"

    def load(self) -> pyiceberg.table.Table:
        """The same table in PyIceberg, for scans and all else."""
        table: pyiceberg.table.Table = self._catalog.load_table(self.identifier)
        return table

    def upsert(
        self,
        rows: Rows,
        *,
        key: str | Sequence[str] | None = None,
        evolve: bool = False,
        idempotency_key: str | None = None,
    ) -> WriteResult:
        """Inserts or replaces rows by their key, all or none. A column `_op` may mark deletes.

        With `key`, a missing table is made from the rows. With `evolve`, columns are added and
        widened as the rows need.
        """
        query: dict[str, object] = {"op": "upsert", "evolve": evolve or None}
        if key:
            query |= {"create": True, "key": key if isinstance(key, str) else ",".join(key)}
        return self._write(rows, query, idempotency_key)

    def delete(self, keys: Rows, *, idempotency_key: str | None = None) -> WriteResult:
        """Deletes by key. The rows need only the key's columns, and a missing one is skipped."""
        return self._write(keys, {"op": "delete"}, idempotency_key)

    def get(self, *key: object, snapshot_id: int | None = None) -> dict[str, Any] | None:
        """The row with this key, or None. Its parts go in the order of the key's field ids."""
        parts = "/".join(_key_part(part) for part in key)
        try:
            return dict(self._read("GET", f"/rows/{parts}", snapshot_id).to_pylist()[0])
        except errors.RefusedError as refusal:
            if refusal.type != "NoSuchRowException":
                raise
            return None

    def lookup(self, keys: Rows, *, snapshot_id: int | None = None) -> pa.Table:
        """The rows that have these keys, in their order. A key with no row is left out."""
        return self._read("POST", "/lookup", snapshot_id, body=to_parquet(to_arrow(keys)))

    def changes(
        self,
        start: str | int | None = None,
        *,
        consumer: str | None = None,
        follow: bool = False,
        mode: Literal["cdc", "latest"] = "cdc",
        max_commits: int | None = None,
    ) -> Changes:
        """The changes after `start`, as Arrow batches with the columns `_op` and `_snapshot_id`.

        `start` is an earlier feed's `position`, a snapshot id, an ISO time, "current", or by
        default "earliest". With `consumer`, the server keeps the position under that name, and
        `start` counts only the first time. With `follow` the feed waits for more, and never ends.
        """
        query = {"mode": mode, "max-commits": max_commits}
        return Changes(self._call, self.branch, str(start or "earliest"), consumer, follow, query)

    def _write(self, rows: Rows, query: Query, idempotency_key: str | None) -> WriteResult:
        reply = self._call(
            "POST",
            "/rows",
            {**query, "branch": self.branch},
            body=to_parquet(to_arrow(rows)),
            idempotency_key=idempotency_key or str(uuid.uuid4()),
        ).json
        snapshot_id = reply["snapshot-id"] and int(reply["snapshot-id"])
        counts = (reply[name] for name in ("inserted", "updated", "deleted", "skipped"))
        return WriteResult(snapshot_id, *counts)

    def _read(self, method: str, path: str, snapshot_id: int | None, **options: Any) -> pa.Table:
        view = {"branch": self.branch} if snapshot_id is None else {"snapshot-id": snapshot_id}
        file = io.BytesIO()
        self._call(method, path, view, into=file, **options)
        return pq.ParquetFile(pa.BufferReader(file.getbuffer())).read()

    def _call(self, method: str, path: str, query: Query | None = None, **options: Any) -> Reply:
        try:
            return self._transport.call(method, self._path + path, query, **options)
        except errors.NoSuchTableError as missing:
            raise errors.NoSuchTableError(self._say_missing(), 404, missing.type) from None

    def _say_missing(self) -> str:
        name = ".".join(self.identifier)
        shelves: list[Mapping[str, Any]] = self._transport.call("GET", "/tree").json["namespaces"]
        names = [".".join([*s["namespace"], table]) for s in shelves for table in s["tables"]]
        if like := difflib.get_close_matches(name, names, n=1, cutoff=0.8):
            return f"There is no table {name!r}: did you mean {like[0]!r}?"
        return f"There is no table {name!r}: upsert(rows, key=…) would make it"


def _key_part(value: object) -> str:
    if value is None:
        raise ValueError("A key cannot be None")
    return segment(value.hex() if isinstance(value, bytes) else str(value))
