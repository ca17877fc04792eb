"""Upserts, lookups and change feeds for Iceberg tables in a frazil catalog.

>>> orders = frazil.connect(uri="http://127.0.0.1:8181").table("shop.orders")
>>> orders.upsert([{"id": 42, "item": "Sledge"}], key="id").inserted
1
"""

from frazil.changes import Changes
from frazil.client import Client, connect
from frazil.errors import (
    Conflict,
    FrazilError,
    MergeConflictError,
    NoSuchTableError,
    OutcomeUnknownError,
    RefusedError,
    SnapshotExpiredError,
    UnauthorizedError,
    UnreachableError,
)
from frazil.refs import Change, Ref, Refs
from frazil.table import Table, WriteResult

__all__ = [
    "Change",
    "Changes",
    "Client",
    "Conflict",
    "FrazilError",
    "MergeConflictError",
    "NoSuchTableError",
    "OutcomeUnknownError",
    "Ref",
    "Refs",
    "RefusedError",
    "SnapshotExpiredError",
    "Table",
    "UnauthorizedError",
    "UnreachableError",
    "WriteResult",
    "connect",
]
