"""The four operations of server-side scan planning."""

import base64
import gzip
import json
import os
import random
import subprocess
from collections import Counter

import pyarrow as pa
import pytest
from pyiceberg.expressions import And, EqualTo, GreaterThan, In, IsNull, Not, Or

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.plans import compare, pages, paths, plan, tasks
from tests.support.rest import RawTable, field, ok, refused, struct, update
from tests.support.server import table_path
from tests.support.tables import Subject

UNKEYED = struct(field(1, "id", "long", True), field(2, "v", "string"))


def described(engine, count, name="f", **members):
    """Entries for files that do not exist, since a plan opens none."""
    model = engine.data_file(keyed_rows(1)) | members
    return [model | {"file_path": f"{model['file_path']}-{name}{i}"} for i in range(count)]


def names(*files):
    return {file["file_path"] for file in files}


def deletes_by_file(subject, **request):
    return {
        task["data-file"]["file-path"]: {
            page["delete-files"][i]["file-path"] for i in task.get("delete-file-references", [])
        }
        for page in pages(subject, **request)
        for task in page["file-scan-tasks"]
    }


def test_an_empty_table_has_an_empty_plan_that_stays_so(server):
    engine = new_table(server)
    first = ok(plan(engine.subject))
    assert (first["status"], first["file-scan-tasks"]) == ("completed", [])
    engine.append(keyed_rows(1))
    again = ok(server.http.get(f"{engine.subject.iceberg_path}/plan/{first['plan-id']}"))
    assert again == {"status": "completed", "file-scan-tasks": [], "delete-files": []}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_task_describes_its_file(server, version):
    engine = new_table(server, version, partition_by=[(2, "identity"), (1, "bucket[1]")])
    engine.append(keyed_rows(1, 2), ["x", 0])
    file = engine.data_file(keyed_rows(3, v=None), [None, 0]) | {
        "split_offsets": [4, 90],
        "sort_order_id": 0,
        "value_counts": [{"key": 1, "value": 1}, {"key": 2, "value": 1}],
        "lower_bounds": [{"key": 1, "value": (171).to_bytes(8, "little")}],
    }
    engine.commit(file)
    [task] = tasks(engine.subject, filter={"type": "is-null", "term": "v"}, stats_fields=["id"])
    assert task == {
        "residual-filter": True,
        "data-file": {
            "content": "data",
            "file-format": "parquet",
            "file-path": file["file_path"],
            "file-size-in-bytes": file["file_size_in_bytes"],
            "record-count": 1,
            "spec-id": 0,
            "partition": [None, 0],
            "split-offsets": [4, 90],
            "sort-order-id": 0,
            "value-counts": {"keys": [1], "values": [1]},
            "lower-bounds": {"keys": [1], "values": ["AB00000000000000"]},
            **({"first-row-id": 2} if version == 3 else {}),
        },
    }
    assert not any("value-counts" in task["data-file"] for task in tasks(engine.subject))


def test_pyiceberg_reads_and_counts_through_the_server(server):
    engine = new_table(server, partition_by=[(2, "truncate[1]")])
    subject = engine.subject
    subject.write([{"id": i, "v": [None, "ax", "ay", "b"][i % 4]} for i in range(40)])
    subject.write([{"id": i, "v": "c"} for i in range(0, 40, 3)])
    ours = server.catalog(**{"scan-planning-mode": "server"})
    assert ours.supports_server_side_planning()
    assert not server.catalog().supports_server_side_planning()  # It judges other tests.
    for row_filter in [
        "true",
        EqualTo("id", 6),
        In("id", [1, 2, 3, 99]),
        IsNull("v"),
        Or(EqualTo("v", "c"), GreaterThan("id", 30)),
        And(Not(EqualTo("v", "ax")), Not(GreaterThan("id", 20))),
    ]:
        expected = subject.load().scan(row_filter).to_arrow().sort_by("id")
        scan = ours.load_table(subject.identifier).scan(row_filter)
        assert scan.to_arrow().sort_by("id") == expected
        assert scan.count() == len(expected) > 0


OLD_SCRIPT = """
import sys
from pyiceberg.catalog.rest import RestCatalog
for options in {}, {"rest-scan-planning-enabled": "true"}:
    table = RestCatalog("c", uri=sys.argv[1], **options).load_table((sys.argv[2], "t"))
    scan = table.scan("id = 2")
    print(len(list(scan.plan_files())), scan.count(), scan.to_arrow()["v"][0])
"""


def test_an_older_pyiceberg_plans_on_the_server_only_if_told_to(server):
    python = os.environ.get("FRAZIL_OLD_PYICEBERG_PYTHON")
    if not python:
        pytest.skip("FRAZIL_OLD_PYICEBERG_PYTHON is not set")
    subject = Subject.create(server)
    subject.write(keyed_rows(1, 2, 3))
    subject.write(keyed_rows(2, v="new"))
    command = [python, "-c", OLD_SCRIPT, server.url, subject.identifier[0]]
    assert subprocess.check_output(command, text=True).splitlines() == ["2 1 new", "1 1 new"]


def test_deletes_go_with_the_files_that_they_apply_to(server):
    engine = new_table(server, schema=UNKEYED, partition_by=[(2, "identity")])
    a, b = (engine.append(keyed_rows(1, 2, v="a"), ["a"]) for _ in range(2))
    other = engine.append(keyed_rows(1, v="b"), ["b"])
    of_a = engine.position_deletes((a, [0]))
    of_partition = engine.position_deletes((b, [0]), bounds=False)
    by_value = engine.equality_deletes([{"id": 2}], ["a"])
    same_commit = engine.data_file(keyed_rows(2, v="a"), ["a"])
    engine.commit(of_a, of_partition, by_value, same_commit)
    later = engine.append(keyed_rows(2, v="a"), ["a"])
    engine.subject.commit(update("add-spec", spec={"spec-id": 1, "fields": []}))
    everywhere = engine.refresh().equality_deletes([{"id": 1}], spec_id=1)
    engine.commit(everywhere)

    expected = {
        a["file_path"]: names(of_a, of_partition, by_value, everywhere),
        b["file_path"]: names(of_partition, by_value, everywhere),
        same_commit["file_path"]: names(of_partition, everywhere),
        later["file_path"]: names(everywhere),
    }
    assert deletes_by_file(engine.subject, filter=compare("v", "eq", "a")) == expected
    [page] = pages(engine.subject, filter=compare("v", "eq", "b"))
    assert [task["data-file"]["file-path"] for task in page["file-scan-tasks"]] == [*names(other)]
    assert [(f["content"], f["equality-ids"]) for f in page["delete-files"]] == [
        ("equality-deletes", [1])
    ]


def test_equality_deletes_of_other_values_are_left_out(server):
    def holding(low, high):
        return {
            "null_value_counts": [{"key": 1, "value": 0}],
            "lower_bounds": [{"key": 1, "value": low.to_bytes(8, "little")}],
            "upper_bounds": [{"key": 1, "value": high.to_bytes(8, "little")}],
        }

    engine = new_table(server, schema=UNKEYED)
    data = engine.data_file(keyed_rows(5, 9)) | holding(5, 9)
    engine.commit(data)
    deletes = {i: engine.equality_deletes([{"id": i}], **holding(i, i)) for i in (4, 5, 9, 10)}
    engine.commit(*deletes.values())
    assert deletes_by_file(engine.subject) == {data["file_path"]: names(deletes[5], deletes[9])}


def test_a_deletion_vector_hides_older_position_deletes(server):
    engine = new_table(server)
    data = engine.append(keyed_rows(1, 2, 3))
    engine.delete(data, [0])
    engine.subject.commit(update("upgrade-format-version", format_version=3))
    vector = engine.refresh().deletion_vector(data, [0, 1])
    engine.commit(vector)
    [sent] = ok(plan(engine.subject))["delete-files"]
    assert (sent["file-format"], sent["referenced-data-file"]) == ("puffin", data["file_path"])
    assert sent["content-offset"] == 4
    assert sent["content-size-in-bytes"] == vector["content_size_in_bytes"]


def test_an_incremental_scan_has_what_appends_added(server):
    engine = new_table(server)
    a, b, c, d, e = described(engine, 5)
    first = engine.commit(a)["snapshot-id"]
    second = engine.commit(b)["snapshot-id"]
    engine.commit(c, remove=[b], operation="replace")
    engine.delete(a, [0])
    fifth = engine.commit(d, merge=True)["snapshot-id"]
    engine.commit(e)

    def between(start, end):
        return deletes_by_file(engine.subject, start_snapshot_id=start, end_snapshot_id=end)

    assert between(first, fifth) == {b["file_path"]: set(), d["file_path"]: set()}
    assert between(second, second) == {}
    engine.subject.commit(update("remove-snapshots", snapshot_ids=[first]))
    assert set(between(first, second)) == names(b)
    backwards = plan(engine.subject, start_snapshot_id=fifth, end_snapshot_id=second)
    refused(backwards, 400, "is not a parent ancestor")


def test_names_bind_to_the_schema_that_is_asked_for(server):
    engine = new_table(server, partition_by=[(2, "identity")])
    old = engine.append(keyed_rows(1), ["x"])
    past = {"snapshot_id": engine.head["snapshot-id"]}
    engine.append(keyed_rows(2), ["x"])
    subject = engine.subject
    with subject.load().update_schema() as change:
        change.rename_column("v", "Größe")
    assert paths(subject, filter=compare("Größe", "eq", "x"), **past) == names(old)
    assert paths(subject, filter=compare("v", "eq", "y"), use_snapshot_schema=True, **past) == set()
    assert paths(subject, filter=compare("GRÖßE", "eq", "y"), case_sensitive=False) == set()
    assert paths(subject, select=["id", "v", "_file", "_row_id"], **past) == names(old)
    refused(plan(subject, filter=compare("v", "eq", "x"), **past), 400, "Cannot find field 'v'")
    refused(plan(subject, filter=compare("größe", "eq", "x")), 400, "Cannot find field")


def test_a_file_that_lacks_a_column_may_match_by_its_default(server):
    engine = new_table(server, 3)
    engine.subject.write(keyed_rows(1))
    added = field(3, "n", "int", True, initial_default=7, write_default=7)
    schema = engine.metadata["schemas"][0]
    engine.subject.commit(
        update("add-schema", schema=schema | {"fields": [*schema["fields"], added]}),
        update("set-current-schema", schema_id=-1),
    )
    engine.subject.write([{"id": 2, "n": 8}])
    [task] = tasks(engine.subject, filter=compare("n", "eq", 7))
    assert task["residual-filter"] == compare("n", "eq", 7)


def test_a_plan_ends_once_it_is_sure_of_enough_rows(server):
    engine = new_table(server)
    files = described(engine, 6, record_count=10)
    engine.commit(*files)
    assert paths(engine.subject, min_rows_requested=20) == names(*files[:2])
    unsure = compare("v", "eq", "x")
    assert paths(engine.subject, min_rows_requested=1, filter=unsure) == names(*files)
    engine.delete(files[0], [0])
    assert paths(engine.subject, min_rows_requested=20) == names(*files[:3])


def test_pages_keep_to_their_snapshot_through_commits_and_a_restart(start_server):
    server = start_server()
    engine = new_table(server)
    older, newer = described(engine, 2600, "a"), described(engine, 2600, "b")
    engine.commit(*older)
    engine.commit(*newer)
    engine.delete(older[-1], [0])
    subject = engine.subject
    first = ok(plan(subject))
    assert len(tasks(subject, min_rows_requested=5100)) == 5100
    engine.append(keyed_rows(1))
    server.restart()

    [token] = first["plan-tasks"]
    last = ok(server.http.post(f"{subject.iceberg_path}/tasks", json={"plan-task": token}))
    assert not {"plan-tasks", "status"} & set(last)
    assert (len(first["delete-files"]), len(last["delete-files"])) == (0, 1)
    both = first["file-scan-tasks"] + last["file-scan-tasks"]
    assert Counter(task["data-file"]["file-path"] for task in both) == Counter(
        names(*older, *newer)
    )
    again = ok(server.http.get(f"{subject.iceberg_path}/plan/{first['plan-id']}"))
    assert again["file-scan-tasks"] == first["file-scan-tasks"]


def test_a_large_filter_makes_small_pages_and_a_short_plan_id(server):
    engine = new_table(server, schema=UNKEYED)
    files = described(engine, 24)
    engine.commit(*files)
    wide = {"type": "in", "term": "v", "values": [f"{i:0999}" for i in range(500)]}
    found = pages(engine.subject, filter=wide)
    assert len(found) > 1
    assert sum(len(page["file-scan-tasks"]) for page in found) == len(files)
    assert len(found[0]["plan-id"]) < 100
    again = ok(server.http.get(f"{engine.subject.iceberg_path}/plan/{found[0]['plan-id']}"))
    assert again["plan-tasks"] == found[0]["plan-tasks"]
    table = server.catalog(**{"scan-planning-mode": "server"}).load_table(engine.subject.identifier)
    scan = table.scan(In("v", wide["values"]))
    assert {task.file.file_path for task in scan.plan_files()} == names(*files)


def test_the_tasks_of_the_largest_filter_can_be_fetched(server):
    engine = new_table(server, schema=UNKEYED)
    files = described(engine, 6)
    engine.commit(*files)
    noise = base64.b64encode(random.Random(1).randbytes(1_500_000)).decode()  # It hardly shrinks.
    found = pages(engine.subject, filter=compare("v", "lt", noise))
    assert len(found) > 1
    assert sum(len(page["file-scan-tasks"]) for page in found) == len(files)


def test_a_filter_that_would_outgrow_its_tokens_is_refused(server):
    schema = struct(field(1, "id", "long", True), field(2, "x", "double"))
    path = new_table(server, schema=schema).subject.iceberg_path
    wide = {"type": "in", "term": "x", "values": [0.1] * 450_000}  # A token gives each 17 digits.
    body = json.dumps({"filter": wide}, separators=(",", ":"))
    refused(server.http.post(f"{path}/plan", data=body), 413, "8 MB")


def test_pages_shrink_where_every_delete_applies_to_every_file(server):
    engine = new_table(server, schema=UNKEYED)
    engine.commit(*described(engine, 1100))
    engine.commit(*described(engine, 1000, "d", content=2, equality_ids=[1]))
    found = pages(engine.subject)
    assert len(found) > 1
    counts = [len(t["delete-file-references"]) for p in found for t in p["file-scan-tasks"]]
    assert counts == [1000] * 1100


def test_cancelling_ends_one_plan(server):
    subject = new_table(server).subject
    one, two = (f"{subject.iceberg_path}/plan/{ok(plan(subject))['plan-id']}" for _ in range(2))
    assert [server.http.delete(one).status_code for _ in range(2)] == [204, 204]
    assert ok(server.http.get(one)) == {"status": "cancelled"}
    assert ok(server.http.get(two))["status"] == "completed"


def interleaved(subject, row_of, files=4, rows=40):
    """Writes files whose bounds all overlap, and returns their paths."""
    engine, written = Engine(subject), []
    for number in range(files):
        subject.write([row_of(i) for i in range(number, rows, files)])
        written += names(*engine.files()) - set(written)
    return written


def test_a_filter_on_the_key_opens_only_the_files_with_its_rows(server):
    subject = Subject.create(server)
    files = interleaved(subject, lambda i: {"id": i, "v": "x"})
    before = subject.metadata()["current-snapshot-id"]
    key = compare("id", "eq", 17)
    assert paths(subject, filter=key) == {files[1]}
    assert paths(subject, filter={"type": "in", "term": "id", "values": [18, 19, 99]}) == {
        *files[2:]
    }
    for joint, right, expected in [
        ("and", compare("v", "eq", "x"), files[1:2]),
        ("and", compare("v", "eq", "y"), []),
        ("or", compare("id", "eq", 16), files[:2]),
        ("or", compare("v", "eq", "x"), files),
    ]:
        assert paths(subject, filter={"type": joint, "left": key, "right": right}) == {*expected}
    assert paths(subject, filter={"type": "not", "child": key}) == {*files}

    subject.write([{"id": 17, "v": "moved"}])
    [moved] = paths(subject, filter=key)
    assert moved not in files
    assert paths(subject, filter=key, snapshot_id=before) == {files[1]}


def test_a_composite_key_must_be_given_whole(server):
    inner = struct(field(3, "name", "string", True))
    schema = struct(field(1, "n", "int", True), field(2, "who", inner, True), key=(1, 3))
    subject = new_table(server, schema=schema).subject
    files = interleaved(subject, lambda i: {"n": i % 5, "who": {"name": f"u{i:02}"}})
    name = {"type": "in", "term": "who.name", "values": ["u17", "u22", "u23"]}
    both = {"type": "and", "left": name, "right": compare("n", "eq", 2)}
    assert paths(subject, filter=both) == {files[1], files[2]}
    assert paths(subject, filter=name) == {*files}


def test_a_plan_does_not_wait_for_an_index_that_is_far_behind_or_fails(server):
    engine = new_table(server)
    files = [engine.data_file(keyed_rows(i)) for i in range(40)]
    engine.commit(*files)
    key = compare("id", "eq", 7)
    assert paths(engine.subject, filter=key) == names(*files)
    engine.subject.run("index")
    assert paths(engine.subject, filter=key) == names(files[7])
    unreadable = engine.file(b"not parquet", 1)
    engine.commit(unreadable)
    assert paths(engine.subject, filter=key) >= names(files[7], unreadable)


BAD_REQUESTS = [
    ({"snapshot_id": 5}, "Cannot find snapshot with ID 5"),
    ({"snapshot_id": "5"}, "snapshot-id"),
    ({"snapshot_id": 5, "end_snapshot_id": 6}, "cannot go with"),
    ({"start_snapshot_id": 5}, "end-snapshot-id"),
    ({"end_snapshot_id": 5}, "start-snapshot-id"),
    ({"min_rows_requested": -1}, "negative"),
    ({"select": ["nope"]}, "Cannot find field 'nope'"),
    ({"stats_fields": [1]}, "must be a string"),
    ({"case_sensitive": "no"}, "case-sensitive"),
    ({"filter": "id = 1"}, "a predicate must be"),
    ({"filter": compare("id", "like", 1)}, '"like" is not a type of predicate'),
    ({"filter": compare("id", "eq", "one")}, "cannot be compared with type long"),
]


def test_bad_requests_are_refused(server):
    subject = new_table(server).subject
    for request, words in BAD_REQUESTS:
        refused(plan(subject, **request), 400, words, "BadRequestException")
    refused(server.http.post(f"{subject.iceberg_path}/tasks", json={}), 400, "plan-task")


def test_what_does_not_exist_is_named_by_its_type(server):
    subject, other = new_table(server).subject, new_table(server).subject
    path, http = subject.iceberg_path, server.http
    good, foreign = (ok(plan(some))["plan-id"] for some in (subject, other))

    def altered(**members):
        held = json.loads(gzip.decompress(bytes.fromhex(good)))
        return gzip.compress(json.dumps(held | members).encode()).hex()

    for token in ["nope", good[:-2], foreign, altered(filter=7), altered(**{"snapshot-id": 5})]:
        refused(http.get(f"{path}/plan/{token}"), 404, "plan id", "NoSuchPlanIdException")
        refused(http.delete(f"{path}/plan/{token}"), 404, "plan id", "NoSuchPlanIdException")
        reply = http.post(f"{path}/tasks", json={"plan-task": token})
        refused(reply, 404, "plan task", "NoSuchPlanTaskException")
    beyond = altered(manifest=-1, entry=2**62)
    assert ok(http.post(f"{path}/tasks", json={"plan-task": beyond}))["file-scan-tasks"] == []

    RawTable(http, subject.identifier[0]).drop()
    refused(plan(subject), 404, "does not exist", "NoSuchTableException")
    refused(http.get(f"{path}/plan/{good}"), 404, "does not exist", "NoSuchTableException")
    nowhere = http.post(table_path("nowhere", "t") + "/tasks", json={"plan-task": good})
    refused(nowhere, 404, "does not exist")


def test_a_damaged_manifest_fails_the_plan(server):
    engine = new_table(server)
    engine.append(pa.table({"id": [1]}))
    [manifest] = engine.manifests()
    with open(manifest["manifest_path"].removeprefix("file://"), "r+b") as file:
        file.truncate(manifest["manifest_length"] - 20)
    refused(plan(engine.subject), 422, manifest["manifest_path"], "CorruptFileException")
