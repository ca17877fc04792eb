"""Rows go when they are too old, and no others do."""

import datetime
import time

import pyarrow as pa
import pytest

from tests.integration.test_compaction import ID, SCHEDULED, evolve, paths
from tests.support.handmade_tables import Engine, new_table
from tests.support.judges import duckdb_scan, lineage
from tests.support.random_tables import arrow_schema
from tests.support.rest import RawTable, field, local_path, ok, set_ref, struct, update
from tests.support.tables import eventually, lines

DAY_MS = 86_400_000
TEN_DAYS = {"frazil.retention.column": "at", "frazil.retention.max-age-ms": str(10 * DAY_MS)}
UNITS_A_DAY = {"date": 1, "timestamp": DAY_MS * 10**3, "timestamptz_ns": DAY_MS * 10**6}


def table(server, version=2, properties=None, kind="timestamptz", **members):
    schema = struct(ID, field(2, "at", kind), key=(1,))
    return new_table(server, version, TEN_DAYS | (properties or {}), schema, **members)


def rows(**ages):
    """`k3=2` is the key 3, two days ago."""
    now = datetime.datetime.now(datetime.UTC)
    return [
        {"id": int(name[1:]), "at": None if days is None else now - datetime.timedelta(days)}
        for name, days in ages.items()
    ]


def write(engine, **ages):
    """Through frazil, so that the file has metrics."""
    engine.subject.write(
        [row | {"at": row["at"] and row["at"].isoformat()} for row in rows(**ages)]
    )


def keys(engine):
    found = duckdb_scan(engine, "id")["id"].to_pylist()
    assert sorted(engine.subject.load().scan().to_arrow()["id"].to_pylist()) == found
    return found


def jobs(engine):
    ours = {"table-uuid": engine.metadata["table-uuid"], "service": "retention"}
    return ok(engine.subject.server.http.get("/frazil/v1/jobs", params=ours))["jobs"]


def standing(engine):
    return engine.subject.status()["services"]["retention"]


@pytest.mark.parametrize(
    ("version", "mode"),
    [(1, "merge-on-read"), (2, "merge-on-read"), (3, "merge-on-read"), (3, "copy-on-write")],
)
def test_old_rows_go_as_the_write_mode_says(server, version, mode):
    engine = table(server, version, {"frazil.write.mode": mode})
    write(engine, k1=30, k2=11)
    (old,) = engine.files()
    write(engine, k3=12, k4=9, k5=None)
    write(engine, k6=20, k7=None)
    write(engine, k8=1)
    engine.append(rows(k9=15, k10=16))  # With no metrics.
    ids = version == 3 and lineage(engine)
    local_path(old["file_path"]).unlink()  # It need not be opened.

    assert engine.subject.run("retention", dry_run=True)["result"]["removed-rows"] == 6
    assert len(engine.files()) == 5
    result = engine.subject.run("retention")["result"]
    rewrites = version == 1 or mode == "copy-on-write"
    assert (result["removed-rows"], result["dropped-data-files"]) == (6, 2)
    assert (result["rewritten-data-files"], len(engine.delete_files())) == (
        (2, 0) if rewrites else (0, 2)
    )
    assert keys(engine) == [4, 5, 7, 8] and engine.subject.get(3) is None
    assert not ids or lineage(engine) == {key: ids[key] for key in (4, 5, 7, 8)}
    assert "snapshot-id" not in engine.subject.run("retention")["result"]


@pytest.mark.parametrize("kind", UNITS_A_DAY)
@pytest.mark.parametrize("transform", ["identity", "day", "year"])
def test_a_partition_alone_proves_a_file_old_or_young(server, kind, transform):
    engine = table(server, 3, kind=kind, partition_by=[(2, transform)])
    values = {"identity": [0, 40_000 * UNITS_A_DAY[kind]], "day": [0, 40_000], "year": [-1, 110]}
    files = [
        engine.file(b"?", 1, [value], file_format="ORC") for value in [*values[transform], None]
    ]
    engine.commit(*files)
    result = engine.subject.run("retention")["result"]
    assert paths(engine.files()) == paths(files[1:]) and "skipped-files" not in result


def test_a_date_lasts_to_the_end_of_its_day(server):
    engine = table(server, properties={"frazil.retention.max-age-ms": "1"}, kind="date")
    today = int(time.time() + 60) // 86_400  # Or about to be.
    days = pa.array([today - 2, today], pa.date32())
    engine.append(pa.table([[1, 2], days], schema=arrow_schema(engine.schema)))
    engine.subject.run("retention")
    assert keys(engine) == [2]


@pytest.mark.parametrize(
    "mode", ["merge-on-read", pytest.param("copy-on-write", marks=pytest.mark.full)]
)
def test_it_runs_when_a_row_falls_due_and_not_otherwise(server, mode):
    policy = {"frazil.retention.interval-ms": "0", "frazil.compact.delete-ratio": "1"}
    engine = table(server, properties=SCHEDULED | policy | {"frazil.write.mode": mode})
    write(engine, k1=10 - 3 / 86_400, k2=5)
    eventually(lambda: engine.subject.get(1) is None and "current-job" not in standing(engine))
    write(engine, k3=1)
    assert 4.9 < (standing(engine)["next-run-ms"] - time.time() * 1000) / DAY_MS <= 5
    assert len(jobs(engine)) == 1 and keys(engine) == [2, 3]


def test_rows_that_a_rollback_revives_go_again(server):
    policy = {"frazil.retention.interval-ms": "0", "frazil.compact.delete-ratio": "1"}
    engine = table(server, properties=policy)
    write(engine, k1=11, k2=5)
    written = engine.refresh().head
    engine.subject.run("retention")
    engine.subject.commit(set_ref("main", written))
    assert keys(engine) == [1, 2]
    engine.subject.set_properties(SCHEDULED)
    eventually(lambda: engine.subject.get(1) is None)


def test_it_changes_rows_so_no_stale_commit_is_rebased_over_it(server):
    engine = table(server)
    write(engine, k1=11, k2=5)
    stale = Engine(engine.subject)
    stale.stage(remove=stale.files())
    engine.subject.run("retention")
    assert stale.send().status_code == 409
    since = {"from": stale.metadata["current-snapshot-id"]}
    changes = lines(server.http.get(f"{engine.subject.path}/changes", params=since))
    assert [(change["_op"], change["id"]) for change in changes] == [("-D", 1)]


def test_a_file_that_cannot_be_read_holds_up_no_other(server):
    engine = table(server)
    broken = engine.append(rows(k1=11, k2=5))
    write(engine, k3=11, k4=5)
    local_path(broken["file_path"]).write_bytes(b"PAR1")
    job = engine.subject.run("retention", "failed")
    assert broken["file_path"] in job["error"] and job["result"]["removed-rows"] == 1
    assert broken["file_path"] in paths(engine.files())


def test_it_is_off_by_default_and_says_what_is_wrong(server):
    engine = new_table(server, properties=SCHEDULED)
    assert "not both set" in standing(engine)["reason"]
    for column, words in [("at", "at"), ("id", "date or timestamp")]:
        engine.subject.set_properties(TEN_DAYS | {"frazil.retention.column": column})
        assert words in standing(engine)["reason"] and "next-run-ms" not in standing(engine)
        assert words in engine.subject.run("retention", "failed")["error"]


def bounded(field_id, value):
    """The metrics of a column with this one value."""
    bound = [{"key": field_id, "value": value.to_bytes(8, "little")}]
    nulls = [{"key": field_id, "value": 0}]
    return {"lower_bounds": bound, "upper_bounds": bound, "null_value_counts": nulls}


def test_a_null_count_that_may_miss_null_parents_proves_nothing(server):
    schema = struct(ID, field(2, "s", struct(field(3, "at", "timestamptz"))))
    engine = new_table(server, 2, TEN_DAYS | {"frazil.retention.column": "s.at"}, schema)
    kept = engine.file(b"?", 2, file_format="ORC", **bounded(3, 0))
    engine.commit(kept, engine.file(b"?", 2, **bounded(3, 0)))
    engine.subject.run("retention")
    assert paths(engine.files()) == paths([kept])


@pytest.mark.parametrize("kinds", [("date", "timestamp"), ("timestamp", "timestamp_ns")])
def test_a_column_whose_type_has_changed_is_not_judged_in_the_wrong_unit(server, kinds):
    engine = table(server, 3, kind=kinds[0], partition_by=[(2, "identity")] * (kinds[0] == "date"))
    engine.subject.write([{"id": 1, "at": "2200-01-01" + "T00:00:00" * (kinds[0] != "date")}])
    files = paths(engine.files())
    engine.subject.status()  # Its entries are now cached.
    evolve(engine, ID, field(2, "at", kinds[1]))
    server.http.post(f"{engine.subject.path}/services/retention", params={"wait": "true"})
    assert paths(engine.files()) == files


@pytest.mark.parametrize("level", ["table", "namespace"])
def test_an_age_that_is_corrected_while_it_runs_removes_nothing(
    start_fake_s3_server, fake_s3, level
):
    server = start_fake_s3_server()
    schema = struct(ID, field(2, "at", "timestamptz"))
    engine = new_table(server, 2, {"frazil.retention.column": "at"}, schema)
    write(engine, k1=11, k2=5)
    namespace, session = engine.subject.identifier[0], server.session()

    def set_age(days):
        age = {"frazil.retention.max-age-ms": str(days * DAY_MS)}
        if level == "table":
            ok(RawTable(session, namespace).try_commit(update("set-properties", updates=age)))
        else:
            ok(session.post(f"/v1/namespaces/{namespace}/properties", json={"updates": age}))

    set_age(10)
    fake_s3.faults["get"] = [lambda answer: set_age(100) or answer]
    assert engine.subject.run("retention")["result"]["removed-rows"] == 0
    assert len(engine.subject.rows()) == 2
    set_age(10)
    assert engine.subject.run("retention")["result"]["removed-rows"] == 1
