"""The MERGE of delta-rs, which from Python rewrites each file that holds a key of the batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from bench import tpch
from bench.measure import timed
from bench.peers.peer import PeerError, Writer
from bench.workspace import Workspace, read_parquet


@dataclass
class DeltaOrders:
    table: Any

    def upsert(self, batch: Path, seconds: list[float]) -> None:
        rows = pq.read_table(batch)
        # The bound lets it skip files before the join starts.
        least = min(rows[tpch.KEY].to_pylist())
        predicate = f"t.{tpch.KEY} = s.{tpch.KEY} and t.{tpch.KEY} >= {least}"
        with timed(seconds):
            merge = self.table.merge(rows, predicate, source_alias="s", target_alias="t")
            merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def settle(self) -> float:
        return 0

    def query(self) -> str:
        return read_parquet(self.table.file_uris())


@contextmanager
def load(space: Workspace) -> Iterator[DeltaOrders]:
    try:
        import deltalake
    except ImportError as failure:
        raise PeerError(str(failure)) from failure
    options = {"allow_http": "true"} if space.store.s3 else None  # The rest is in the environment.
    with space.store.place() as url:
        space.store.put(tpch.orders(space), url)
        try:
            deltalake.convert_to_deltalake(url, storage_options=options)
            yield DeltaOrders(deltalake.DeltaTable(url, storage_options=options))
        except deltalake.exceptions.DeltaError as failure:
            raise PeerError(str(failure)) from failure


WRITER = Writer("delta-rs `merge`", load, warm_ups={"recent-heavy": 1}, runs=3)
