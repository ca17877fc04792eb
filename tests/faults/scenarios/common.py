"""What several scenarios need."""

from collections.abc import Callable, Mapping
from typing import Any

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.rest import (
    RawTable,
)
from tests.support.server import Server
from tests.support.tables import MANUAL, Subject, eventually

KEY = {"Idempotency-Key": "01890a5d-ac96-774b-bcce-b302099a8057"}
COMPACTED = "SELECT 1 FROM jobs WHERE service = 'compact' AND state = 'completed'"
STREAM_HAS_LANDED = "SELECT 1 FROM consumers WHERE acknowledged_ms > 0 AND snapshot_id <> -1"
Properties = Mapping[str, str]


def two_files(server: Server, version: int = 2, properties: Properties | None = None) -> Engine:
    engine = new_table(server, version, properties)
    engine.append(keyed_rows(1, 2))
    engine.append(keyed_rows(3))
    return engine


def table_beside(first: Subject, name: str, **members: Any) -> Subject:
    RawTable(first.server.http, first.identifier[0], name).create(properties=MANUAL, **members)
    return Subject(first.server, first.identifier[0], name)


def await_retries(server: Server, is_done: Callable[[], bool]) -> None:
    """Brings forward the purges and looks that are planned for the next minutes, and no others."""

    def hasten() -> bool:
        for table in ("purges", "schedule"):
            soon = "due_ms BETWEEN 1 AND (unixepoch() + 300) * 1000"
            server.sql(f"UPDATE {table} SET due_ms = 0 WHERE {soon}")
        return is_done()

    eventually(hasten)
