"""A table's changes as Arrow batches, from a position that can be saved."""

import io
import tempfile
import uuid
from collections.abc import Callable, Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from frazil import errors
from frazil.transport import Query, Reply, segment

WAIT_MS = 30_000
MEMORY_BYTES = 32 << 20  # A larger reply waits on disk.


class Changes(Iterator[pa.RecordBatch]):
    """Get one from `Table.changes`.

    After dealing with a batch, save `position`. A feed that starts there misses nothing. Changes
    are fetched in steps of whole commits, and the position moves with a step's last batch, so such
    a feed may repeat the batches of the one step that was under way.
    """

    def __init__(
        self,
        call: Callable[..., Reply],
        branch: str | None,
        start: str,
        consumer: str | None,
        follow: bool,
        query: Query,
    ) -> None:
        self._call = call
        self._query = {**query, "branch": branch}
        self._follow = follow
        self._consumer = consumer and f"/consumers/{segment(consumer)}"
        self.position: str = start
        if consumer:
            self.position = self._join(consumer, branch, start)
        elif start == "current":  # As of now, and not of the first batch that is asked for.
            self.position = self._fetch(io.BytesIO(), wait_ms=0)
        self._acked, self._ack_key = self.position, str(uuid.uuid4())
        self._batches = self._read()

    def __next__(self) -> pa.RecordBatch:
        try:
            return next(self._batches)
        except StopIteration:
            raise
        except BaseException:
            self._batches = self._read()  # One that has failed would say that nothing is left.
            raise

    def _join(self, name: str, branch: str | None, start: str) -> str:
        body = {"name": name, "from": start, "branch": branch or "main"}
        try:
            reply = self._call("POST", "/consumers", body=body, idempotency_key=str(uuid.uuid4()))
        except errors.RefusedError as refusal:
            if refusal.code != 409:
                raise
            reply = self._call("GET", self._consumer)
        self._query["branch"] = reply.json["branch"]
        return str(reply.json["snapshot-id"] or "earliest")

    def _fetch(self, file: IO[bytes], wait_ms: int) -> str:
        """Returns where the step ends."""
        query = {**self._query, "from": self.position, "wait-ms": wait_ms}
        return self._call("GET", "/changes", query, into=file).headers["Frazil-Snapshot-Id"]

    def _read_step(self) -> Iterator[pa.RecordBatch]:
        with tempfile.SpooledTemporaryFile(MEMORY_BYTES) as file:
            end = self._fetch(file, WAIT_MS if self._follow else 0)
            parquet = pq.ParquetFile(file)
            left = parquet.metadata.num_rows
            for batch in parquet.iter_batches(use_threads=False) if left else ():
                left -= len(batch)
                if not left:
                    self.position = end
                yield batch
            self.position = end

    def _ack(self) -> None:
        if self._consumer and self.position != self._acked:
            body = {"snapshot-id": self.position, "from": self._acked}
            self._call("POST", f"{self._consumer}/ack", body=body, idempotency_key=self._ack_key)
            self._acked, self._ack_key = self.position, str(uuid.uuid4())

    def _read(self) -> Iterator[pa.RecordBatch]:
        self._ack()  # In case the last one failed.
        while True:
            start = self.position
            yield from self._read_step()
            self._ack()  # The caller has come back for more, and so is done with the step.
            if not self._follow and (self.position == start or not self._query["max-commits"]):
                return
