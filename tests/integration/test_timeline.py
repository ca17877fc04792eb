"""A table's timeline, rollbacks and savepoints."""

import time

import pytest

from tests.support.feeds import changes, head
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows
from tests.support.rest import RawTable, field, local_path, ok, refused, set_ref, struct, update
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually, query


@pytest.fixture
def subject(server):
    return Subject.create(server)


def ask_timeline(subject, **options):
    return subject.server.http.get(f"{subject.path}/timeline", params=options)


def timeline(subject, **options):
    return ok(ask_timeline(subject, **options))["events"]


def roll_back(subject, headers=None, **options):
    path = f"{subject.path}/rollback"
    return subject.server.http.post(path, params=query(options), headers=headers)


def save(subject, name, **members):
    path = f"{subject.path}/savepoints"
    return subject.server.http.post(path, json={"name": name, **query(members)})


def now_ms():
    time.sleep(0.003)
    now = time.time_ns() // 10**6
    time.sleep(0.003)
    return now


def test_the_timeline_tells_what_happened_newest_first(server):
    began = now_ms()
    engine = new_table(server)
    subject = engine.subject
    subject.write(keyed_rows(1))
    first = head(subject)
    file = engine.append(keyed_rows(2))
    second = head(subject)
    job = subject.run("compact", full=True)
    compacted = head(subject)
    subject.load().manage_snapshots().create_tag(int(first), "t").commit()
    subject.commit(set_ref("main", {"snapshot-id": int(second)}))
    subject.set_properties({"a": "b"})
    local_path(file["file_path"]).unlink()
    subject.run("compact", "failed", full=True)

    events = timeline(subject)
    assert [(e["action"], e["state"], e["origin"]) for e in events] == [
        ("compact", "failed", "request"),
        ("update", "completed", "engine"),
        ("rollback", "completed", "engine"),
        ("savepoint", "completed", "engine"),
        ("commit", "completed", "service"),
        ("compact", "completed", "request"),
        ("commit", "completed", "engine"),
        ("commit", "completed", "rows"),
    ]
    for event in events:
        assert began <= event["created-ms"] <= event["started-ms"] <= event["ended-ms"] <= now_ms()
    failed, updated, rollback, tag, replace, run, append, _ = events
    assert file["file_path"] in failed["error"]
    assert updated["updates"] == ["set-properties"]
    moved = {"branch": "main", "snapshot-id": second, "previous-snapshot-id": compacted}
    assert moved.items() <= rollback.items()
    assert (tag["savepoint"], tag["snapshot-id"]) == ("t", first)
    assert (replace["operation"], replace["summary"]["total-records"]) == ("replace", "2")
    assert (run["job-id"], run["result"]) == (job["id"], job["result"])
    assert (append["snapshot-id"], append["parent-snapshot-id"]) == (second, first)
    assert timeline(subject, action="compact") == [failed, run]
    assert timeline(subject, action="rollback") == [rollback]

    for size in (1, 3):
        paged, token = [], ""
        while token is not None:
            page = ok(ask_timeline(subject, pageSize=size, pageToken=token))
            paged, token = paged + page["events"], page.get("next-page-token")
            subject.set_properties({"between": f"pages {size} {len(paged)}"})
        assert paged[-len(events) :] == events and len(paged) == (8 if size == 1 else 16)
    refused(ask_timeline(subject, action="compaction"), 400, "there are commit, rollback")
    refused(ask_timeline(subject, pageToken="7"), 400, "pageToken")


def test_a_compaction_that_waits_for_quiet_is_in_flight(server):
    settings = {"frazil.services.enabled": "true", "frazil.compact.quiet-ms": "600000"}
    engine = new_table(server, properties=settings | {"frazil.compact.min-files": "2"})
    engine.commit(*[engine.data_file(keyed_rows(i)) for i in range(3)])

    def runs():
        return [e for e in timeline(engine.subject, action="compact") if e["state"] != "requested"]

    (run,) = eventually(runs)
    assert (run["state"], run["origin"]) == ("inflight", "service") and "ended-ms" not in run


def test_a_run_is_requested_while_another_is_in_its_way(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server()
    subject = Subject.create(server, properties=MANUAL | NO_HISTORY)
    for key in range(2):
        subject.write(keyed_rows(key))
    seen = []

    def ask_again(answer):  # The first run is reading the head's manifests.
        http = server.session()
        http.post(f"{subject.path}/services/clean")
        seen.append(http.get(f"{subject.path}/timeline", params={"action": "clean"}))
        return answer

    fake_s3.faults["get"] = [ask_again]
    subject.run("clean")
    second, first = ok(seen[0])["events"]
    assert (first["state"], second["state"]) == ("inflight", "requested")
    assert "started-ms" in first and "started-ms" not in second
    eventually(lambda: [e["state"] for e in timeline(subject, action="clean")] == ["completed"] * 2)


def test_publishing_a_branch_is_no_rollback(subject):
    subject.write(keyed_rows(1))
    subject.commit(set_ref("audit", {"snapshot-id": int(head(subject))}))
    subject.write(keyed_rows(2), branch="audit")
    subject.commit(set_ref("main", {"snapshot-id": int(head(subject, "audit"))}))
    assert [e["action"] for e in timeline(subject)] == ["update", "commit", "update", "commit"]


def test_a_registered_table_shows_its_past_and_expired_snapshots_stay(server, subject):
    for i in range(3):
        subject.write(keyed_rows(i))
    ids = [e["snapshot-id"] for e in timeline(subject)]
    file = ok(server.http.post(f"{subject.iceberg_path}/unregister"))["metadata-location"]
    ok(RawTable(server.http, subject.identifier[0]).register(file))
    subject.commit(update("remove-snapshots", snapshot_ids=[int(ids[2])]))
    assert [
        (e["snapshot-id"], e["snapshot-state"]) for e in timeline(subject, action="commit")
    ] == [*[(ids[0], "active"), (ids[1], "active"), (ids[2], "expired")]]


def test_rolling_back_to_a_snapshot_a_time_and_a_savepoint(subject):
    subject.write(keyed_rows(1))
    first, between = head(subject), now_ms()
    subject.write(keyed_rows(2))
    second = head(subject)
    assert ok(save(subject, "two"))["snapshot-id"] == second
    subject.commit(set_ref("main", {"snapshot-id": int(second)}, min_snapshots_to_keep=9))
    subject.write(keyed_rows(3))
    third = head(subject)

    for options, before, after, ids in [
        ({"as_of": between}, third, first, [1]),
        ({"snapshot_id": third}, first, third, [1, 2, 3]),
        ({"savepoint": "two", "from": third}, third, second, [1, 2]),
    ]:
        expected = {"branch": "main", "snapshot-id": after, "previous-snapshot-id": before}
        assert ok(roll_back(subject, **options)) == expected
        assert_rows(subject, keyed_rows(*ids))
        newest = timeline(subject)[0]
        assert (expected | {"action": "rollback", "origin": "request"}).items() <= newest.items()
    assert subject.metadata()["refs"]["main"]["min-snapshots-to-keep"] == 9

    refused(roll_back(subject, snapshot_id=first, **{"from": third}), 409, "no longer at")
    refused(roll_back(subject), 400, "Give one of")
    refused(roll_back(subject, snapshot_id=7), 404, "no snapshot 7")
    refused(roll_back(subject, as_of=0), 404, "as old as")
    refused(roll_back(subject, savepoint="main"), 404, "Savepoint does not exist")
    refused(roll_back(subject, snapshot_id=first, branch="two"), 404, "no branch")
    assert head(subject) == second


def test_c10_an_archived_snapshot_is_listed_and_can_be_rolled_back_to(server):
    archiving = {"frazil.archive.max-snapshots": "2", "frazil.archive.min-age-ms": "0"}
    subject = new_table(server, properties=archiving | {"frazil.clean.grace-ms": "0"}).subject
    ids, times = [], []
    for v in "abcdef":
        subject.write(keyed_rows(1, v=v))
        subject.run("compact", full=True)
        ids.append(head(subject))
        times.append(now_ms())
    subject.run("clean")
    states = [event["snapshot-state"] for event in timeline(subject, action="commit")]
    assert states == ["active"] * 2 + ["archived"] * 10
    assert [v for op, _, v in changes(subject) if op[0] == "+"] == list("abcdef")

    ok(save(subject, "first", snapshot_id=ids[0]))
    assert ok(roll_back(subject, as_of=times[2]))["snapshot-id"] == ids[2]
    for _ in range(2):
        assert_rows(subject, keyed_rows(1, v="c"))
        subject.run("clean")
    for v in "xyz":
        assert subject.write(keyed_rows(1, v=v)) == {"updated": 1}
        subject.run("clean")
    assert [v for op, _, v in changes(subject) if op[0] == "+"] == list("abcxyz")
    assert [v for op, _, v in changes(subject, ids[5]) if op[0] == "+"] == list("cxyz")
    assert subject.load().scan().use_ref("first").to_arrow().to_pylist() == keyed_rows(1, v="a")


def test_a_resent_rollback_undoes_nothing_newer(subject):
    subject.write(keyed_rows(1))
    first = head(subject)
    subject.write(keyed_rows(2))
    key = {"Idempotency-Key": f"back to {first}"}
    answer = ok(roll_back(subject, key, snapshot_id=first))
    subject.write(keyed_rows(3))
    assert ok(roll_back(subject, key, snapshot_id=first)) == answer
    assert_rows(subject, keyed_rows(1, 3))


def test_a_rollback_never_leaves_the_table_unreadable(server):
    engine = new_table(server)
    subject = engine.subject
    file = engine.append(keyed_rows(1))
    lost = head(subject)
    engine.commit(engine.data_file(keyed_rows(2)), remove=[file])
    local_path(file["file_path"]).unlink()
    refused(roll_back(subject, snapshot_id=lost), 422, local_path(file["file_path"]).name)

    good = head(subject)
    change_schema(subject, struct(field(3, "code", "string", True)))
    subject.write([{"code": "a"}], op="overwrite-table")
    refused(roll_back(subject, snapshot_id=good), 400, "restore-schema=true")
    ok(roll_back(subject, snapshot_id=good, restore_schema=True))
    assert_rows(subject, keyed_rows(2))


def test_a_rollback_looks_at_the_store_and_not_at_the_cache(server):
    engine = new_table(server)
    subject = engine.subject
    lost = engine.commit(engine.data_file(keyed_rows(1)))
    engine.append(keyed_rows(2))
    assert subject.rows(snapshot_id=lost["snapshot-id"]) == keyed_rows(1)
    path = local_path(lost["manifest-list"])
    path.unlink()
    refused(roll_back(subject, snapshot_id=lost["snapshot-id"]), 422, path.name)
    assert_rows(subject, keyed_rows(1, 2))


def change_schema(subject, schema, *updates):
    subject.commit(
        update("add-schema", schema=schema), update("set-current-schema", schema_id=-1), *updates
    )


def test_a_rollback_brings_no_null_back_to_a_required_column(server):
    columns = [field(1, "id", "long", True), field(2, "v", "string")]
    subject = new_table(server, schema=struct(*columns)).subject
    subject.write([{"id": 1}])
    with_null = head(subject)
    subject.write(keyed_rows(1), op="overwrite-table")
    without = head(subject)
    change_schema(subject, struct(columns[0], field(2, "v", "string", True)))
    subject.write(keyed_rows(2), op="overwrite-table")
    refused(roll_back(subject, snapshot_id=with_null), 400, "nulls in column v")
    ok(roll_back(subject, snapshot_id=without))
    ok(roll_back(subject, snapshot_id=with_null, restore_schema=True))
    assert_rows(subject, [{"id": 1, "v": None}])


def test_rolling_another_branch_back_leaves_the_schema_of_main_alone(server):
    subject = new_table(server, schema=struct(field(1, "id", "int"))).subject
    subject.write([{"id": 1}])
    old = head(subject)
    subject.commit(set_ref("audit", {"snapshot-id": int(old)}))
    change_schema(subject, struct(field(1, "id", "long")))
    subject.write([{"id": 2**40}])
    reply = roll_back(subject, branch="audit", snapshot_id=old, restore_schema=True)
    refused(reply, 400, "only for main")
    assert_rows(subject, [{"id": 1}, {"id": 2**40}])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("keeps_spec", [True, False])
def test_a_restored_schema_gets_a_spec_and_an_order_that_suit_it(server, version, keeps_spec):
    engine = new_table(
        server, version, {"frazil.write.mode": "copy-on-write"}, partition_by=[(2, "identity")]
    )
    subject = engine.subject
    files = [engine.data_file(keyed_rows(1), ["x"])] if keeps_spec else []
    good = engine.commit(*files)["snapshot-id"]
    source = {"source-id": 3, "transform": "identity"}
    order = source | {"direction": "asc", "null-order": "nulls-first"}
    by_code = source | {"field-id": 999 + version, "name": "code"}
    change_schema(
        subject,
        struct(field(3, "code", "string", True)),
        update("add-spec", spec={"fields": [by_code]}),
        update("set-default-spec", spec_id=-1),
        update("add-sort-order", sort_order={"order-id": 1, "fields": [order]}),
        update("set-default-sort-order", sort_order_id=-1),
        update("remove-partition-specs", spec_ids=[] if keeps_spec else [0]),
        update("remove-snapshot-ref", ref_name="main"),
    )
    subject.write([{"code": "a"}])
    ok(roll_back(subject, snapshot_id=good, restore_schema=True))
    table = subject.load()
    assert [f.source_id for f in table.spec().fields] == [2] * keeps_spec
    assert table.sort_order().is_unsorted
    subject.write(keyed_rows(1, 2))
    assert_rows(subject, keyed_rows(1, 2))


@pytest.mark.parametrize("way", ["our rollback", "rollback", "overwrite", "compaction"])
def test_c10_the_index_and_the_feed_stay_in_step(server, way):
    engine = new_table(server)
    subject = engine.subject
    subject.write(keyed_rows(1, 2, v="a"))
    first = head(subject)
    subject.write(keyed_rows(1, v="b"))
    subject.run("compact", full=True)
    start = head(subject)
    if way == "our rollback":
        ok(roll_back(subject, snapshot_id=first))
    elif way == "rollback":
        subject.commit(set_ref("main", {"snapshot-id": int(first)}))
    else:
        rows = keyed_rows(2, v="a") + keyed_rows(1, v="b" if way == "compaction" else "a")
        operation = "replace" if way == "compaction" else "overwrite"
        engine.commit(engine.data_file(rows), remove=engine.files(), operation=operation)

    assert subject.write(keyed_rows(1, v="c")) == {"updated": 1}
    assert_rows(subject, keyed_rows(1, v="c") + keyed_rows(2, v="a"))
    steps = "bc" if way == "compaction" else "baac"
    assert changes(subject, start) == [("+U" if i % 2 else "-U", 1, v) for i, v in enumerate(steps)]
    assert changes(subject, start, mode="latest") == [("+U", 1, "c")]


def test_c10_tombstones_roll_back_with_the_rows(server):
    subject = new_table(server, properties={"frazil.merge.order-by": "v"}).subject
    subject.write(keyed_rows(1, v="a"))
    alive = head(subject)
    subject.write([{"_op": "-D", "id": 1, "v": "m"}])
    deleted = head(subject)
    ok(roll_back(subject, snapshot_id=alive))
    assert subject.write(keyed_rows(1, v="b")) == {"updated": 1}
    ok(roll_back(subject, snapshot_id=deleted))
    assert subject.write(keyed_rows(1, v="c")) == {"skipped": 1}


def test_a_savepoint_is_a_tag_that_cleaning_spares(server, subject):
    refused(save(subject, "early"), 404, "no snapshot")
    subject.write(keyed_rows(1))
    first, between = head(subject), now_ms()
    subject.write(keyed_rows(1, v="y"))
    made = ok(save(subject, "a/b c", as_of=between))
    assert made["snapshot-id"] == first and ok(save(subject, "a/b c", snapshot_id=first)) == made
    brief = ok(save(subject, "brief", max_age_ms=1))
    path = f"{subject.path}/savepoints"
    assert ok(server.http.get(path))["savepoints"] == [made, brief]
    refused(save(subject, "a/b c"), 409, "already exists")
    refused(save(subject, "main"), 409, "A branch is called")
    refused(save(subject, ""), 400, "name")
    refused(save(subject, "x", max_age_ms=0), 400, "max-age-ms")
    refused(save(subject, "x", snapshot=first), 400, 'no member "snapshot"')

    subject.run("compact", full=True)
    subject.set_properties(NO_HISTORY)
    subject.run("clean")
    assert subject.load().scan().use_ref("a/b c").to_arrow().to_pylist() == keyed_rows(1)
    ok(roll_back(subject, savepoint="a/b c"))
    assert_rows(subject, keyed_rows(1))

    assert server.http.delete(f"{path}/a%2Fb%20c").status_code == 204
    assert ok(server.http.get(path))["savepoints"] == []
    refused(server.http.delete(f"{path}/main"), 404, "Savepoint does not exist")
