"""What happens to a compaction between its start and its commit.

One of its inputs lies on a fake S3 server, which holds the read for as long as a test likes.
"""

import threading
from contextlib import contextmanager

import pytest

from tests.support.fake_s3 import FakeS3
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, by_id, lineage, stored_files
from tests.support.rest import RawTable, field, ok, set_ref, struct, update
from tests.support.server import WAIT_SECONDS, Server
from tests.support.tables import eventually

HOUR_MS = 3_600_000
UNKEYED = struct(field(1, "id", "long", True), field(2, "v", "string"))  # So that no index reads.
QUIET = {"frazil.compact.quiet-ms": "0"}
BUSY = {"frazil.compact.quiet-ms": str(HOUR_MS)}
ON = {"frazil.services.enabled": "true"}
EAGER = QUIET | {"frazil.compact.min-files": "2", "frazil.compact.load-quiet-ms": "0"}
# A high min-files is not enough: two small files finish the burst of an overtaken compaction.
NONE_SMALL = {"write.target-file-size-bytes": "100"}
ALL_SMALL = {"write.target-file-size-bytes": "100000000", "frazil.compact.min-files": "2"}

UNCONVERTED = {"frazil.deletes.convert": "false"}  # Equality deletes stay, to meet the compaction.


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    with FakeS3() as s3:
        server = Server(tmp_path_factory.mktemp("server"), ["--allow-location", "s3://b"], s3.env)
        yield server.start(), s3
        server.stop()


class Case:
    """Rows 0 to 4 in `first`, and 5 to 9 in `second`, which is read through the gate."""

    earlier = None

    def __init__(self, gated, version=2, properties=None):
        self.server, self.s3 = gated
        if Case.earlier:  # Or a later compaction of that table might walk into this one's gate.
            self.server.http.delete(Case.earlier.iceberg_path)
        self.engine = engine = new_table(
            self.server, version, EAGER | UNCONVERTED | (properties or {}), UNKEYED
        )
        self.subject = Case.earlier = engine.subject
        self.first = engine.append(keyed_rows(*range(5)))
        file = engine.data_file(keyed_rows(*range(5, 10)))
        key = file["file_path"].rpartition("/")[2]
        self.s3.objects[key] = engine.read(file["file_path"])
        engine.io.delete(file["file_path"])
        self.second = file | {"file_path": f"s3://b/{key}"}
        self.base = engine.commit(self.second)

    def jobs(self, **filters):
        filters |= {"table-uuid": self.engine.metadata["table-uuid"], "service": "compact"}
        return ok(self.server.http.get("/frazil/v1/jobs", params=filters))["jobs"]

    @contextmanager
    def running(self, requested=False):
        """Within the block, the compaction is held in the middle of its work."""
        reached, released = threading.Event(), threading.Event()

        def hold(answer):
            reached.set()
            released.wait(WAIT_SECONDS)
            return answer

        self.s3.faults["get"] = [hold]
        if requested:
            self.server.http.post(f"{self.subject.path}/services/compact")
        else:
            self.subject.set_properties(ON)
        try:
            assert reached.wait(WAIT_SECONDS)
            (job,) = self.jobs(state="running")
            self.job_path = f"/frazil/v1/jobs/{job['id']}"
            yield
        finally:
            released.set()

    def wait_for_quiet(self, may_ride=False):
        """Leaves a finished compaction waiting, and keeps a second from following it."""
        if not may_ride:  # Nothing rides on a transaction of several tables.
            self.engine.companion = new_table(self.server).subject
        with self.running():
            self.subject.set_properties(BUSY)
        eventually(lambda: self.jobs(state="waiting"))
        self.subject.set_properties(
            NONE_SMALL | {"frazil.compact.min-files": "99", "frazil.compact.delete-ratio": "1"}
        )

    def ending(self, state="completed"):
        job = ok(self.server.http.get(self.job_path, params={"wait": "true"}))
        assert job["state"] == state, job
        return job.get("result")

    def publish(self):
        self.subject.set_properties(QUIET)
        return self.ending()

    def assert_no_leftovers(self):
        self.subject.set_properties({"frazil.clean.grace-ms": "0"})
        self.subject.run("clean")
        live = {self.first["file_path"], *(file["file_path"] for file in self.engine.files())}
        assert stored_files(self.engine.metadata["location"] + "/data") <= live


@pytest.mark.parametrize("version", [2, 3])
def test_m10_deletes_that_land_while_it_waits_are_carried_over(gated, version):
    case = Case(gated, version, {"frazil.clean.grace-ms": "0"})
    engine = case.engine
    base = engine.delete(case.first, [1])
    case.wait_for_quiet()
    engine.delete(case.first, [3])
    engine.delete(case.second, [0, 4])
    engine.commit(engine.equality_deletes([{"id": 2}, {"id": 7}]))
    again = engine.append(keyed_rows(2, v="again"))
    case.subject.run("clean")  # Which must spare the files that wait.
    assert engine.refresh().head["summary"]["operation"] == "append"

    result = case.publish()
    assert (result["rewritten-data-files"], result["added-delete-files"]) == (2, 1)
    (output,) = (file for file in engine.files() if file["file_path"] != again["file_path"])
    assert output["sequence_number"] == base["sequence-number"]
    assert sorted(file["record_count"] for file in engine.delete_files()) == [2, 3]
    rows = keyed_rows(0, 4, 6, 8) + keyed_rows(2, v="again")
    assert_rows(engine, rows)
    engine.commit(merge=True, operation="replace")
    case.subject.run("compact", full=True)
    assert_rows(engine, rows)
    if version == 3:
        assert [lineage(engine)[key] for key in (0, 4, 6, 8)] == [(0, 1), (4, 1), (6, 2), (8, 2)]


def test_deletes_are_carried_into_each_of_several_outputs(gated):
    case = Case(gated, properties={"write.target-file-size-bytes": "4000"})
    rows = keyed_rows(*range(10))
    files = []
    for first in range(10, 1000, 99):
        some = [{"id": key, "v": str(key**3)} for key in range(first, first + 99)]
        files.append(case.engine.data_file(some))
        rows += some
    case.engine.commit(*files, case.engine.position_deletes(*((file, [7]) for file in files)))
    case.wait_for_quiet()
    case.engine.commit(case.engine.position_deletes(*((file, [0, 7, 98]) for file in files)))
    assert case.publish()["added-delete-files"] > 1
    assert_rows(
        case.engine, [r for r in rows if r["id"] < 10 or (r["id"] - 10) % 99 not in (0, 7, 98)]
    )


@pytest.mark.parametrize("undone", ["a delete", "an input", "a later append"])
def test_a_rollback_while_it_waits_is_respected(gated, undone):
    case = Case(gated)
    engine, target, count = case.engine, case.base, 10
    if undone == "a delete":
        engine.delete(case.first, [0])
    elif undone == "an input":
        target, count = engine.metadata["snapshots"][0], 5
    case.wait_for_quiet()
    engine.append(keyed_rows(10))
    case.subject.commit(set_ref("main", target))
    assert ("outdated-groups" in case.publish()) == (undone != "a later append")
    assert by_id(case.subject.rows()) == keyed_rows(*range(count))


def test_a_schema_change_voids_it_and_a_requested_one_starts_over(gated):
    case = Case(gated)
    schema = struct(*UNKEYED["fields"], field(3, "added", "int"))
    with case.running(requested=True):
        case.subject.commit(
            update("add-schema", schema=schema), update("set-current-schema", schema_id=-1)
        )
    assert {"outdated-groups": 1, "added-data-files": 1}.items() <= case.ending().items()
    assert_rows(case.engine, [row | {"added": None} for row in keyed_rows(*range(10))])
    case.assert_no_leftovers()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("writes", ["an append", "a delete"])
def test_it_rides_on_a_writers_commit(gated, version, writes):
    case = Case(gated, version, {"frazil.commit.rebase": "off"})
    engine = case.engine
    case.wait_for_quiet(may_ride=True)
    log = engine.refresh().metadata["metadata-log"]
    if writes == "an append":
        sent, rows = engine.commit(engine.data_file(keyed_rows(10))), keyed_rows(*range(11))
    else:
        sent, rows = engine.delete(case.second, [4]), keyed_rows(*range(9))
    assert engine.metadata["snapshots"][-2] == sent
    assert engine.head["summary"]["operation"] == "replace"  # The reply itself says so.
    assert len(engine.metadata["metadata-log"]) == len(log) + 1
    assert case.ending()["snapshot-id"] == str(engine.head["snapshot-id"])
    case.subject.set_properties({"frazil.clean.grace-ms": "0"})
    case.subject.run("clean")  # Which must not take its files for a job's leftovers.
    assert_rows(engine, rows)


def test_the_writer_lands_alone_if_riding_would_read_a_data_file(gated):
    case = Case(gated)
    engine = case.engine
    engine.commit(engine.equality_deletes([{"id": 1}]))
    earlier = engine.position_deletes((case.first, [2]))
    engine.commit(earlier)
    case.wait_for_quiet(may_ride=True)
    sent = engine.commit(engine.position_deletes((case.first, [2, 3])), remove=[earlier])
    assert engine.head == sent
    assert case.publish()["rewritten-data-files"] == 2
    assert_rows(engine, keyed_rows(0, *range(4, 10)))


def test_it_waits_no_longer_than_the_longest_delay(gated):
    case = Case(gated)
    case.wait_for_quiet()
    case.subject.set_properties({"frazil.compact.max-delay-ms": "1"})
    assert case.ending()["rewritten-data-files"] == 2


def test_a_request_hurries_the_one_that_waits(gated):
    case = Case(gated)
    case.wait_for_quiet()
    assert case.subject.run("compact")["result"]["rewritten-data-files"] == 0
    assert case.ending()["rewritten-data-files"] == 2


def test_after_its_work_was_wasted_it_starts_only_when_the_table_is_quiet(gated):
    case = Case(gated, properties={"frazil.compact.max-delay-ms": str(2 * HOUR_MS)})
    case.wait_for_quiet(may_ride=True)
    again = case.engine.data_file(keyed_rows(*range(5)))
    last = case.engine.commit(again, remove=[case.first], operation="overwrite")
    assert case.ending()["outdated-groups"] == 1
    case.subject.set_properties(ALL_SMALL)
    service = case.subject.status()["services"]["compact"]
    assert "waiting for quiet" in service["reason"]
    assert service["next-run-ms"] >= last["timestamp-ms"] + HOUR_MS
    case.subject.set_properties({"frazil.compact.max-delay-ms": "500"})
    eventually(lambda: len(case.engine.files()) == 1)
    assert case.jobs()[0]["created-ms"] >= last["timestamp-ms"] + 500


def test_loads_count_as_activity_once_an_engine_has_deleted_rows(gated):
    case = Case(gated, properties={"frazil.compact.load-quiet-ms": str(HOUR_MS // 2)})
    case.subject.set_properties(ON)
    eventually(lambda: len(case.engine.files()) == 1)  # Loads did not hold this one up.
    deleting = case.engine.delete(case.engine.files()[0], range(5))
    eventually(lambda: case.jobs(state="waiting"))
    case.engine.append(keyed_rows(10))  # Which may come from another writer, and so takes no rider.
    assert case.engine.refresh().head["parent-snapshot-id"] == deleting["snapshot-id"]
    assert case.jobs(state="waiting")


@pytest.mark.parametrize("state", ["running", "waiting"])
def test_a_cancelled_one_leaves_nothing(gated, state):
    case = Case(gated)
    if state == "waiting":
        case.wait_for_quiet()
        assert case.server.http.delete(case.job_path).status_code == 204
    else:
        with case.running(requested=True):
            assert case.server.http.delete(case.job_path).status_code == 204
            case.assert_no_leftovers()  # Its output is not yet visible, and may not become so.
    case.ending("cancelled")
    case.subject.run("compact", dry_run=True)
    assert case.engine.refresh().head == case.base
    case.assert_no_leftovers()


def test_dropping_the_table_cancels_it(gated):
    case = Case(gated, properties={"frazil.clean.grace-ms": "0"})
    with case.running():
        case.server.http.delete(case.subject.iceberg_path, params={"purgeRequested": True})
    case.ending("cancelled")
    eventually(lambda: not stored_files(case.engine.metadata["location"]))


def test_its_leftovers_go_when_a_purged_table_is_restored(gated):
    case = Case(gated)
    case.wait_for_quiet()
    table = RawTable(case.server.http, *case.subject.identifier)
    last = table.load()["metadata-location"]
    table.http.delete(table.path, params={"purgeRequested": True})
    ok(table.register(last))
    case.ending("cancelled")
    case.assert_no_leftovers()


@pytest.mark.parametrize("state", ["running", "waiting"])
def test_it_is_redone_after_a_kill_and_its_leftovers_go(gated, state):
    case = Case(gated)
    if state == "waiting":
        case.wait_for_quiet()
        case.subject.set_properties(ALL_SMALL)
        case.server.kill()
    else:
        with case.running(requested=True):
            case.server.kill()
    case.server.start()
    assert case.publish()["rewritten-data-files"] == 2
    assert_rows(case.engine, keyed_rows(*range(10)))
    case.assert_no_leftovers()
