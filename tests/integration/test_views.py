"""Views and functions."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.rest import (
    SCHEMA,
    RawTable,
    RawView,
    create_function,
    field,
    function_definition,
    local_path,
    ok,
    refused,
    rename,
    replace_with,
    struct,
    update,
    view_version,
)
from tests.support.server import namespace_path

OTHER_SCHEMA = struct(field(1, "x", "int"))


@pytest.fixture
def view(server, namespace):
    return RawView(server.http, namespace).create()


def logged(metadata):
    return [entry["version-id"] for entry in metadata["version-log"]]


def test_a_view_from_create_to_drop(server, catalog, namespace, view):
    loaded = view.load()
    file = local_path(loaded["metadata-location"])
    assert json.loads(file.read_bytes()) == loaded["metadata"]
    assert file.parent == server.warehouse / loaded["metadata"]["view-uuid"] / "metadata"
    assert catalog.list_views(namespace) == [(namespace, "v")]
    assert catalog.list_tables(namespace) == []
    assert catalog.load_view((namespace, "v")).metadata.current_version_id == 1
    refused(server.http.delete(namespace_path(namespace)), 409, "is not empty")

    moved = RawView(server.http, server.new_namespace(), "a b")
    assert rename(view, moved).status_code == 204
    assert ok(server.http.get(moved.path.replace("%20", "+"))) == loaded
    assert moved.exists() and not view.exists()
    moved.drop()
    assert file.exists()
    for reply in (server.http.get(moved.path), server.http.delete(moved.path), rename(moved, view)):
        refused(reply, 404, "View does not exist", "NoSuchViewException")
    refused(moved.try_commit(), 404, "View does not exist", "NoSuchViewException")
    refused(RawView(server.http, "none").try_create(), 404, "none", "NoSuchNamespaceException")


def test_replacing_a_view_with_an_earlier_definition(view):
    first = view.commit(*replace_with(view_version("select 2"), OTHER_SCHEMA))
    assert (first["current-version-id"], first["versions"][1]["schema-id"]) == (2, 1)
    again = view.commit(*replace_with(view_version("select 1")))
    assert again["current-version-id"] == 1
    assert (len(again["versions"]), len(again["schemas"]), logged(again)) == (2, 2, [1, 2, 1])
    before = view.load()
    assert ok(view.try_commit(*replace_with(view_version("select 1")))) == before


def test_old_versions_expire_but_never_the_current_one(view):
    for number in range(2, 13):
        metadata = view.commit(*replace_with(view_version(f"select {number}")))
    assert [version["version-id"] for version in metadata["versions"]] == list(range(3, 13))
    assert logged(metadata) == list(range(3, 13))
    metadata = view.commit(
        update("set-current-view-version", view_version_id=4),
        update("set-properties", updates={"version.history.num-entries": "2"}),
    )
    assert [version["version-id"] for version in metadata["versions"]] == [4, 12]
    assert logged(metadata) == [12, 4]


def test_a_dialect_is_dropped_only_when_that_is_allowed(view):
    updates = replace_with(view_version("select 1", "trino"))
    refused(view.try_commit(*updates), 400, "Cannot replace view due to loss of view dialects")
    allow = update("set-properties", updates={"replace.drop-dialect.allowed": "true"})
    assert view.commit(*updates, allow)["current-version-id"] == 2
    removal = update("remove-properties", removals=["replace.drop-dialect.allowed", "absent"])
    assert view.commit(removal)["properties"] == {}


def test_impossible_updates_change_nothing(view):
    before = view.load()
    uuid = before["metadata"]["view-uuid"]
    twice = [{"type": "sql", "sql": "1", "dialect": name} for name in ("spark", "SPARK")]
    for words, *updates in [
        ("Cannot reassign uuid", update("assign-uuid", uuid="0" * 8 + uuid[8:])),
        ("Unsupported format version: 2", update("upgrade-format-version", format_version=2)),
        ("unknown version: 7", update("set-current-view-version", view_version_id=7)),
        ("Cannot set last version id", update("set-current-view-version", view_version_id=-1)),
        ("no schema has been added", update("add-view-version", view_version=view_version("2"))),
        ("unknown schema: 5", *replace_with(view_version("2", schema_id=5))),
        ("queries for dialect spark", *replace_with(view_version("2", representations=twice))),
        ('"summary" is missing', *replace_with(view_version("2", summary=None))),
        ("positive", update("set-properties", updates={"version.history.num-entries": "0"})),
        ("action for a view: add-snapshot", update("add-snapshot")),
    ]:
        reply = view.try_commit(update("set-properties", updates={"a": "b"}), *updates)
        refused(reply, 400, words, "IllegalArgumentException")
    refused(view.try_commit(requires=[{"type": "assert-create"}]), 400, "requirement for a view")
    reply = view.try_commit(requires=[{"type": "assert-view-uuid", "uuid": "other"}])
    refused(reply, 409, "Requirement failed: view UUID does not match", "CommitFailedException")
    holds = [{"type": "assert-view-uuid", "uuid": uuid.upper()}]
    assert ok(view.try_commit(update("assign-uuid", uuid=uuid), requires=holds)) == before


def test_tables_and_views_share_their_names(server, namespace, view):
    table = RawTable(server.http, namespace).create()
    as_table, as_view = RawTable(server.http, namespace, "v"), RawView(server.http, namespace, "t")
    for reply, words in [
        (view.try_create(), f"View already exists: {namespace}.v"),
        (as_table.try_create(), "View with same name already exists"),
        (as_table.try_create(stage_create=True), "View with same name already exists"),
        (as_view.try_create(), "Table with same name already exists"),
        (as_view.register(view.load()["metadata-location"]), "Table with same name"),
        (as_table.register(table.load()["metadata-location"], overwrite=True), "View with same"),
        (rename(view, as_view), ".t. Table already exists"),
        (rename(table, as_table), ".v. View already exists"),
    ]:
        refused(reply, 409, words, "AlreadyExistsException")
    refused(server.http.delete(as_table.path), 404, "Table does not exist", "NoSuchTableException")
    refused(server.http.delete(as_view.path), 404, "View does not exist", "NoSuchViewException")


def test_a_view_keeps_clear_of_tables(server, namespace, view):
    table = RawTable(server.http, namespace).create()
    inside = table.metadata["location"] + "/v"
    other = RawView(server.http, namespace, "w")
    refused(other.try_create(location=inside), 400, f"of table {namespace}.t")
    refused(other.try_create(properties={"write.metadata.path": inside}), 400, "overlaps")
    refused(view.try_commit(update("set-location", location=inside)), 400, "overlaps")
    refused(other.try_create(location=str(server.warehouse)), 400, "a folder of its own")
    refused(other.try_create(location=str(server.data_dir / "v")), 403, "outside")
    assert not local_path(inside).exists()

    location = view.metadata["location"]
    rival = RawTable(server.http, namespace, "rival")
    refused(rival.try_create(location=location), 400, f"of view {namespace}.v")
    view.drop()
    rival.create(location=location)

    assert server.http.delete(table.path + "?purgeRequested=true").status_code == 204
    refused(other.try_create(location=inside), 400, "purged table")


def test_register_view(server, namespace, view):
    folder = server.warehouse / namespace
    folder.mkdir()
    metadata = view.metadata | {"location": str(folder), "x-unknown": [1]}
    file = folder / "00007-x.gz.metadata.json"
    file.write_bytes(gzip.compress(json.dumps(metadata).encode()))
    twin = RawView(server.http, namespace, "twin")
    assert ok(twin.register(file)) == {"metadata-location": str(file), "metadata": metadata}
    assert twin.commit(*replace_with(view_version("select 2")))["x-unknown"] == [1]
    assert "/00008-" in twin.load()["metadata-location"]
    assert view.metadata["current-version-id"] == 1

    bad = RawView(server.http, namespace, "bad")
    for text, words in [
        (json.dumps(metadata)[:-9], "malformed JSON"),
        (json.dumps(metadata | {"current-version-id": 9}), "Cannot find current version 9"),
        (json.dumps(metadata | {"schemas": []}), "Cannot find current schema"),
        (json.dumps({"schema": SCHEMA}), '"view-uuid" is missing'),
    ]:
        (folder / "bad.json").write_text(text)
        refused(bad.register(folder / "bad.json"), 400, words)
    refused(bad.register(folder / "absent.json"), 400, "no such file")
    assert not bad.exists()


def test_concurrent_commits_on_two_servers_survive_kill_9(start_server):
    first = start_server()
    servers = [first, start_server(*first.shared_flags())]
    namespace = first.new_namespace()
    RawView(first.http, namespace).create()

    def set_own(number):
        view = RawView(servers[number % 2].session(), namespace)
        view.commit(update("set-properties", updates={str(number): "x"}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(set_own, range(16)))
    first.kill()
    assert len(RawView(first.start().http, namespace).metadata["properties"]) == 16


def test_a_view_on_s3_outlives_the_server(start_s3_server):
    server = start_s3_server()
    namespace = server.new_namespace()
    view = RawView(server.http, namespace)
    view.create(properties={"write.metadata.compression-codec": "gzip"})
    committed = ok(view.try_commit(*replace_with(view_version("select 2"))))
    assert committed["metadata-location"].startswith("s3://")
    server.restart()
    assert RawView(server.http, namespace).load() == committed


def test_a_function_from_create_to_drop(server, namespace):
    path = namespace_path(namespace) + "/functions"
    nested = [
        {"type": "list", "element": "decimal(9,2)"},
        {"type": "map", "key": "string", "value": "variant"},
        {
            "type": "struct",
            "fields": [{"name": "id", "type": "int"}, {"name": "n", "type": "uuid"}],
        },
    ]
    definitions = [function_definition(), function_definition(*nested)]
    created = ok(create_function(server.http, namespace, "t", definitions=definitions, doc="d"))
    metadata = created["metadata"]
    ids = ["", "list<decimal(9,2)>,map<string,variant>,struct<id:int,n:uuid>"]
    assert [definition["definition-id"] for definition in metadata["definitions"]] == ids
    (entry,) = metadata["definition-log"]
    assert entry["definition-versions"] == [{"definition-id": i, "version-id": 1} for i in ids]
    assert json.loads(local_path(created["metadata-location"]).read_bytes()) == metadata
    assert ok(server.http.get(path + "/t")) == created
    refused(create_function(server.http, namespace, "t"), 409, "Function already exists")
    assert ok(create_function(server.http, namespace, "u", **metadata))["metadata"] == metadata
    refused(server.http.delete(namespace_path(namespace)), 409, "is not empty")
    RawTable(server.http, namespace, "t").create()  # Functions have names of their own.

    page = ok(server.http.get(path + "?pageToken=&pageSize=1"))
    assert page["identifiers"] == [[namespace, "t"]]
    rest = ok(server.http.get(path, params={"pageToken": page["next-page-token"]}))
    assert rest == {"identifiers": [[namespace, "u"]]}
    assert server.http.delete(f"/frazil{path}/t").status_code == 204
    for reply in (server.http.get(path + "/t"), server.http.delete(f"/frazil{path}/t")):
        refused(reply, 404, "Function does not exist", "NoSuchFunctionException")


def test_bad_functions_are_refused(server, namespace):
    define = function_definition
    for words, *definitions in [
        ("at least one definition",),
        ('signature "int" comes twice', define("int"), define("int")),
        ('specific-name "a" comes', define(specific_name="a"), define("int", specific_name="a")),
        ('make the definition-id "int"', define("int", definition_id="long")),
        ("integr", define("integr")),
        ("no space", define("decimal(9, 2)")),
        ("must be a struct", define(function_type="udtf")),
        ("which no version has", define(current_version_id=2)),
        ("return-type: a type is missing", define(return_type=None)),
    ]:
        refused(create_function(server.http, namespace, "f", definitions=definitions), 400, words)
    assert ok(server.http.get(namespace_path(namespace) + "/functions")) == {"identifiers": []}
