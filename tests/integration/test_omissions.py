"""What real clients leave out of their commits."""

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException

from tests.support.handmade_tables import Engine
from tests.support.judges import lineage, pyiceberg_rows
from tests.support.rest import ok
from tests.support.tables import KEYED, MANUAL, Subject


def batch(key):
    return pa.Table.from_pylist([{"id": key, "v": "x"}], KEYED.as_arrow())


def test_a_branch_that_was_not_asserted_still_loses_its_race(server):
    # A rollback takes no sequence number, so nothing else shows that the branch has moved.
    subject = Subject.create(server, properties=MANUAL | {"commit.retry.num-retries": "0"})
    table = subject.load()
    table.append(batch(1))
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_branch(first, "side").commit()
    table.append(batch(2), branch="side")

    transaction = table.transaction()
    transaction.append(batch(3))
    transaction.append(batch(4), branch="side")
    move = {"action": "set-snapshot-ref", "ref-name": "side", "type": "branch"}
    subject.commit(move | {"snapshot-id": first})
    with pytest.raises(CommitFailedException, match="branch side has changed"):
        transaction.commit_transaction()
    assert subject.rows(branch="side") == pyiceberg_rows(subject) == [{"id": 1, "v": "x"}]


def test_row_ids_stay_unique_when_added_rows_leaves_out_the_old_rows(server):
    subject = Subject.create(server)
    subject.write([{"id": i} for i in range(5)])
    subject.commit({"action": "upgrade-format-version", "format-version": 3})
    engine = Engine(subject)
    engine.stage(engine.data_file([{"id": 5, "v": "x"}]))
    (added,) = (u["snapshot"] for u in engine.request["updates"] if u["action"] == "add-snapshot")
    assert added["added-rows"] == 6
    added["added-rows"] = 1
    assert ok(engine.send())["metadata"]["next-row-id"] == 6
    subject.write([{"id": 6}, {"id": 7}])
    assert len({row_id for row_id, _ in lineage(engine).values()}) == 8
