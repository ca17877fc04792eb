"""Indexes on other columns than the key, and indexes that are built while writes go on."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fake_s3 import FakeS3
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows, by_id, duckdb_rows
from tests.support.rest import SCHEMA, field, ok, refused, struct, update
from tests.support.server import WAIT_SECONDS
from tests.support.tables import eventually

PEOPLE = struct(
    field(1, "id", "long", True),
    field(2, "email", "string"),
    field(3, "to", struct(field(4, "zip", "int"))),
    field(5, "score", "double"),
    field(6, "tags", {"type": "list", "element-id": 7, "element": "int", "element-required": True}),
    key=(1,),
)
INDEXED = {"frazil.index.columns": "email, to.zip"}


def person(key):
    email = None if key % 7 == 0 else f"p{key % 40}@example.com"
    to = None if key % 5 == 0 else {"zip": key % 3 if key % 11 else None}
    return {"id": key, "email": email, "to": to, "score": None, "tags": None}


def set_schema(subject, schema):
    subject.commit(update("add-schema", schema=schema), update("set-current-schema", schema_id=-1))


@pytest.mark.parametrize("version", [2, 3])
def test_lookups_agree_with_duckdb_through_every_kind_of_write(server, version):
    engine = new_table(server, version, INDEXED, PEOPLE)
    subject = engine.subject

    def check():
        for email in ("p1@example.com", "p3@example.com", "moved@example.com", "nobody"):
            found = by_id(subject.rows(by="email", value=email))
            assert found == duckdb_rows(subject, f"email = '{email}'")
        assert by_id(subject.rows(by="to.zip", value=0)) == duckdb_rows(subject, '"to".zip = 0')

    file = engine.append([person(key) for key in range(100)])
    first = engine.head["snapshot-id"]
    for write in (
        lambda: subject.write([person(key) for key in range(100, 200)]),
        lambda: subject.write([person(41) | {"email": "moved@example.com"}]),
        lambda: engine.delete(file, [1]),
        lambda: engine.commit(engine.equality_deletes([{"id": 3}])),
        lambda: subject.run("compact"),
    ):
        write()
        check()
    past = subject.rows(by="email", value="p1@example.com", snapshot_id=first)
    assert sorted(row["id"] for row in past) == [1, 41, 81]
    assert len(subject.rows(by="to.zip", value=0, limit=2)) == 2
    asked = [{"email": name + "@example.com"} for name in ("nobody", "moved", "p1")]
    found = [row["id"] for row in subject.lookup(asked, by="email")]
    assert (found[0], sorted(found[1:])) == (41, [81, 121])
    assert subject.lookup(asked[:1], by="email") == []


def test_planning_opens_only_the_files_that_hold_the_value(server):
    unkeyed = struct(*SCHEMA["fields"])
    engine = new_table(server, schema=unkeyed)
    # Each file's bounds span every value, and its metrics can rule out none.
    files = [
        engine.data_file([{"id": i, "v": v} for v in ("a", f"m{i}", "z", None)]) for i in range(9)
    ]
    engine.commit(*files)
    table = server.catalog(**{"scan-planning-mode": "server"}).load_table(engine.subject.identifier)

    def planned(where):
        return {task.file.file_path for task in table.scan(where).plan_files()}

    assert len(planned("v = 'm4'")) == 9
    engine.subject.set_properties({"frazil.index.columns": "v,id"})
    assert planned("v = 'm4'") == {files[4]["file_path"]}
    assert planned("v in ('m1', 'm2', 'q') and id in (2, 3)") == {files[2]["file_path"]}
    assert len(planned("v = 'm4' or id > 0")) == len(planned("v is null")) == 9
    assert table.scan("v = 'm4'").to_arrow().to_pylist() == [{"id": 4, "v": "m4"}]


def test_the_service_builds_them_and_a_new_column_reads_as_its_default(server):
    engine = new_table(server, 3)
    engine.append(keyed_rows(1, 2))
    added = field(3, "tier", "int", initial_default=7)
    set_schema(engine.subject, SCHEMA | struct(*SCHEMA["fields"], added))
    engine.subject.set_properties({"frazil.index.columns": "tier,id"})
    assert engine.subject.status()["index"]["columns"] == {
        "tier": {"bytes": 0, "unindexed-files": 1}
    }
    engine.subject.set_properties({"frazil.services.enabled": "true"})
    eventually(lambda: engine.subject.status()["index"]["columns"]["tier"]["unindexed-files"] == 0)
    assert len(engine.subject.rows(by="tier", value=7)) == 2
    assert len(engine.subject.rows(by="id", value=1)) == 1


@pytest.mark.parametrize(
    ("column", "words"), [("nope", "nope"), ("score", "double"), ("tags.element", "inside a list")]
)
def test_a_column_that_cannot_be_indexed_is_refused(server, column, words):
    subject = new_table(server, schema=PEOPLE).subject
    change = update("set-properties", updates={"frazil.index.columns": column})
    reply = server.http.post(subject.iceberg_path, json={"requirements": [], "updates": [change]})
    refused(reply, 400, words)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("by=email", "go together"),
        ("by=email&value=x", "frazil.index.columns"),
        ("by=to.zip&value=x", "zip"),
    ],
)
def test_a_lookup_that_cannot_work_says_why(server, query, words):
    subject = new_table(server, 2, {"frazil.index.columns": "to.zip"}, PEOPLE).subject
    refused(server.http.get(f"{subject.path}/rows?{query}"), 400, words)


def test_writes_go_on_while_the_index_of_a_new_key_is_built(start_server):
    with FakeS3() as s3, ThreadPoolExecutor(1) as pool:
        server = start_server("--allow-location", "s3://b", env=s3.env)
        engine = new_table(server, schema=struct(*SCHEMA["fields"]))
        subject = engine.subject
        file = engine.data_file(keyed_rows(1, 2))
        s3.objects["f"] = engine.read(file["file_path"])
        engine.commit(file | {"file_path": "s3://b/f"})
        reached, released = threading.Event(), threading.Event()

        def hold(answer):
            reached.set()
            released.wait(WAIT_SECONDS)
            return answer

        s3.faults["get"] = [hold]
        set_schema(subject, SCHEMA)
        job = server.http.post(f"{subject.path}/services/index").json()
        try:
            assert reached.wait(WAIT_SECONDS)
            upsert = pool.submit(subject.write, keyed_rows(2, 3, v="new"))
            engine.append(keyed_rows(3))
            assert not upsert.done()
        finally:
            released.set()
        assert upsert.result() == {"updated": 2}
        assert ok(server.http.get(f"/frazil/v1/jobs/{job['id']}?wait=true"))["state"] == "completed"
        subject.run("compact", full=True)
        assert_rows(engine, keyed_rows(1) + keyed_rows(2, 3, v="new"))
