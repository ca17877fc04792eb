"""PyIceberg writes small batches, and with no further request frazil puts the table in shape."""

import pyarrow as pa
import pytest
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField, StringType

from tests.support.judges import reachable_files, stored_files
from tests.support.tables import Subject, eventually

SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "region", StringType()),
    NestedField(3, "v", StringType()),
    identifier_field_ids=[1],
)
SPEC = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "region"))
REGIONS = ["north", "south east"]
BATCHES = 200
SHORT_WAITS = {
    "frazil.compact.quiet-ms": "4000",
    "frazil.clean.grace-ms": "3000",
    "history.expire.max-snapshot-age-ms": "2000",
    "write.metadata.previous-versions-max": "2",
}


def scan(table):
    return table.scan().to_arrow().sort_by("id").to_pylist()


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_small_appends_are_indexed_compacted_and_cleaned(
    store, start_server, start_s3_server, minio
):
    server = start_server() if store == "disk" else start_s3_server()
    subject = Subject.create(server, SCHEMA, SHORT_WAITS, partition_spec=SPEC)
    table = subject.load()
    rows = [{"id": i, "region": REGIONS[i // 5 % 2], "v": f"v{i}"} for i in range(BATCHES * 5)]
    for first in range(0, len(rows), 5):
        table.append(pa.Table.from_pylist(rows[first : first + 5], SCHEMA.as_arrow()))
    # The handle still shows the last append, whose files stay until well after the quiet time.
    live = {task.file.file_path for task in table.scan().plan_files()}
    written = {path for path in live if "/region=" in path}  # Compactions ride on some appends.
    assert written
    assert scan(table) == rows

    def is_in_shape():
        status = subject.status()
        del status["services"]["orphans"]  # Which always has a next run.
        return (status["data-files"], status["snapshots"]) == (2, 1) and all(
            "current-job" not in service and "next-run-ms" not in service
            for service in status["services"].values()
        )

    eventually(is_in_shape)
    table = subject.load()
    assert stored_files(table.location(), minio) == reachable_files(table)
    assert not written & stored_files(table.location(), minio)

    for restarted in (False, True):
        status = subject.status()
        assert (status["rows"], status["index"]["keys"]) == (len(rows), len(rows))
        assert status["index"]["unindexed-files"] == 0
        assert scan(subject.load()) == rows
        assert subject.lookup([{"id": i} for i in range(len(rows) + 1)]) == [*rows, None]
        assert subject.get(42) == rows[42]
        if not restarted:
            server.kill()
            server.start()
