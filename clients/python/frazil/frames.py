"""Data frames as Arrow, and Arrow as the Parquet of a request."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 131_072


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Rows: TypeAlias = ArrowStream | Sequence[Mapping[str, Any]]
"""A frame of pyarrow, pandas, Polars or DuckDB, or a dictionary for each row."""


def to_arrow(rows: Rows) -> pa.Table:
    pandas = sys.modules.get("pandas")  # Whoever has such a frame has imported it.
    if pandas and isinstance(rows, pandas.DataFrame):
        named = [name for name in rows.index.names if name is not None and name not in rows]
        return pa.Table.from_pandas(
            rows.reset_index(named) if named else rows, preserve_index=False
        )
    if hasattr(rows, "__arrow_c_stream__"):
        return pa.table(rows)
    if isinstance(rows, Sequence) and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)  # Not only the first row's.
        return pa.table({name: [row.get(name) for row in rows] for name in names})
    raise TypeError(
        f"Rows are a pyarrow, pandas or Polars frame, or a list of dicts, not {type(rows).__name__}"
    )


def to_parquet(table: pa.Table) -> memoryview:
    """It is read once and thrown away, so it is quick to make rather than small."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        row_group_size=ROW_GROUP_ROWS,
        compression="lz4",
        use_dictionary=False,
        write_statistics=False,
        store_schema=False,
        store_decimal_as_integer=True,
    )
    return memoryview(sink.getvalue()).cast("B")
