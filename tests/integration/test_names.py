"""Names in URLs, listings, and the statuses that clients switch on."""

import pytest

from tests.support.rest import RawTable, ok, refused, update
from tests.support.server import namespace_path


def create_namespace(server, *levels):
    return server.http.post("/v1/namespaces", json={"namespace": levels})


def rename(server, source, destination):
    def identifier(table):
        return {"namespace": [table.namespace], "name": table.name}

    body = {"source": identifier(source), "destination": identifier(destination)}
    return server.http.post("/v1/tables/rename", json=body)


def test_space_and_plus_in_a_namespace(server, namespace):
    ok(create_namespace(server, namespace, "a b"))
    ok(create_namespace(server, namespace, "c+d"))
    ok(create_namespace(server, namespace, "e f+g"))
    within = namespace_path(namespace) + "%1F"
    spellings = {"a%20b": "a b", "a+b": "a b", "c%2Bd": "c+d", "c+d": "c+d", "e+f%2Bg": "e f+g"}
    for spelling, name in spellings.items():
        assert ok(server.http.get(within + spelling))["namespace"] == [namespace, name]
    for spelling in ("a%2Bb", "c%20d"):
        refused(server.http.delete(within + spelling), 404, "", "NoSuchNamespaceException")
    for twin in ("a+b", "c d"):
        refused(create_namespace(server, namespace, twin), 400, "only by plus signs and spaces")


def test_space_and_plus_in_a_table(server, namespace):
    spaced, plus = (RawTable(server.http, namespace, name) for name in ("a b", "a+b"))
    spaced.create()
    bare = namespace_path(namespace) + "/tables/a+b"
    assert ok(server.http.get(bare)) == spaced.load()
    refused(plus.try_create(), 400, "only by plus signs and spaces")
    other = RawTable(server.http, namespace, "other").create()
    refused(rename(server, other, plus), 400, "only by plus signs and spaces")
    assert rename(server, spaced, plus).status_code == 204
    assert ok(server.http.get(bare)) == plus.load()
    assert not spaced.exists()


@pytest.mark.parametrize("separator", ["%1F", "%1f", "\x1f"])
def test_nested_namespaces_are_decoded_once(server, namespace, separator):
    ok(create_namespace(server, namespace, "b"))
    ok(create_namespace(server, namespace, "b", "c"))
    ok(create_namespace(server, namespace, "b", "c", "d"))
    parent = f"{namespace}{separator}b".encode()
    assert server.send_raw(b"GET /v1/namespaces/%s/tables" % parent) == (200, {"identifiers": []})
    children = {"namespaces": [[namespace, "b", "c"]]}
    assert server.send_raw(b"GET /v1/namespaces?parent=" + parent) == (200, children)


def test_percent_signs_in_names(server, namespace):
    ok(create_namespace(server, namespace, "x%1Fy", "child"))
    ok(create_namespace(server, namespace, "x", "y"))
    found = ok(server.http.get(namespace_path(namespace, "x%1Fy")))
    assert found["namespace"] == [namespace, "x%1Fy"]
    listed = ok(server.http.get("/v1/namespaces", params={"parent": f"{namespace}\x1fx%1Fy"}))
    assert listed["namespaces"] == [[namespace, "x%1Fy", "child"]]


def test_a_dot_is_not_a_separator(server, namespace):
    ok(create_namespace(server, namespace, "b"))
    ok(create_namespace(server, f"{namespace}.b"))
    nested = RawTable(server.http, f"{namespace}\x1fb").create()
    dotted = RawTable(server.http, f"{namespace}.b").create()
    assert nested.metadata["location"] != dotted.metadata["location"]
    nested.drop()
    assert dotted.exists()
    assert not nested.exists()


def test_names_that_look_like_routes(server):
    ok(create_namespace(server, "namespaces"))
    table = RawTable(server.http, "namespaces", "tables").create()
    assert ok(server.http.get("/v1/namespaces/namespaces"))["namespace"] == ["namespaces"]
    assert ok(server.http.get("/v1/main/namespaces/namespaces/tables/tables")) == table.load()
    refused(server.http.get("/v1/mian/namespaces"), 404, "Catalog ref does not exist: mian")


@pytest.mark.parametrize("name", ["", ".", "..", "a\x1fb", "a\nb", "x" * 256])
def test_bad_names_are_refused(server, namespace, name):
    refused(create_namespace(server, namespace, "parent", name), 400, "Invalid namespace")
    refused(RawTable(server.http, namespace, name).try_create(), 400, "Invalid table name")
    assert ok(server.http.get("/v1/namespaces", params={"parent": namespace}))["namespaces"] == []


def test_head_has_exact_statuses_and_no_body(server, namespace):
    table = RawTable(server.http, namespace).create()
    expected = {
        table.path: 204,
        table.path + "2": 404,
        namespace_path(namespace): 204,
        namespace_path(namespace, "none"): 404,
        namespace_path(namespace, "none") + "/tables/t": 404,
    }
    for path, code in expected.items():
        assert server.send_raw(b"HEAD " + path.encode()) == (code, None)


@pytest.mark.parametrize("word", ["False", "True", "true", "FALSE"])
def test_booleans_ignore_case(server, namespace, word):
    table = RawTable(server.http, namespace).create()
    refused(server.http.delete(table.path + "?purgeRequested=maybe"), 400, "purgeRequested")
    assert server.http.delete(f"{table.path}?purgeRequested={word}").status_code == 204
    assert not table.exists()


def test_paging_loses_nothing(server, namespace):
    names = [f"t{i:03}" for i in range(250)]
    for name in names:
        RawTable(server.http, namespace, name).create()
    path = namespace_path(namespace) + "/tables"
    whole = ok(server.http.get(path, params={"pageSize": 10}))
    assert [table["name"] for table in whole["identifiers"]] == names
    assert "next-page-token" not in whole

    pages, token = [], ""
    while token is not None:
        page = ok(server.http.get(path, params={"pageToken": token, "pageSize": 100}))
        pages.append([table["name"] for table in page["identifiers"]])
        token = page.get("next-page-token")
        RawTable(server.http, namespace, pages[-1][0]).drop()
    assert pages == [names[:100], names[100:200], names[200:]]
    refused(server.http.get(path + "?pageToken=zz"), 400, "pageToken")
    refused(server.http.get(path + "?pageToken=&pageSize=0"), 400, "pageSize")


def test_a_full_last_page_of_namespaces_has_no_token(server, namespace):
    for name in ("a", "é"):
        ok(create_namespace(server, namespace, name))
    query = {"parent": namespace, "pageToken": "", "pageSize": 1}
    first = ok(server.http.get("/v1/namespaces", params=query))
    query["pageToken"] = first["next-page-token"]
    assert ok(server.http.get("/v1/namespaces", params=query)) == {"namespaces": [[namespace, "é"]]}


def test_errors_say_what_java_expects(server, namespace):
    http = server.http
    table, other = (RawTable(http, namespace, name).create() for name in ("t", "u"))
    missing, homeless = RawTable(http, namespace, "none"), RawTable(http, "none")
    no_table, no_namespace = "NoSuchTableException", "NoSuchNamespaceException"
    exists = "AlreadyExistsException"

    refused(http.get(missing.path), 404, f"Table does not exist: {namespace}.none", no_table)
    refused(http.get(homeless.path), 404, "Table does not exist: none.t", no_table)
    refused(http.delete(missing.path), 404, "Table does not exist", no_table)
    refused(missing.try_commit(), 404, "Table does not exist", no_table)
    refused(rename(server, missing, other), 404, "Table does not exist", no_table)
    for reply in (
        homeless.try_create(),
        homeless.try_create(stage_create=True),
        rename(server, table, homeless),
        http.get("/v1/namespaces/none/tables"),
        http.get("/v1/namespaces?parent=none"),
        http.post("/v1/namespaces/none/properties", json={}),
    ):
        refused(reply, 404, "Namespace does not exist: none", no_namespace)
    refused(table.try_create(), 409, f"Table already exists: {namespace}.t", exists)
    refused(table.try_create(stage_create=True), 409, "Table already exists", exists)
    refused(rename(server, table, other), 409, "Table already exists", exists)
    refused(create_namespace(server, namespace), 409, "Namespace already exists", exists)
    path = namespace_path(namespace)
    refused(http.delete(path), 409, "is not empty", "NamespaceNotEmptyException")
    both = {"updates": {"k": "v"}, "removals": ["k"]}
    refused(http.post(path + "/properties", json=both), 422, "same key: k")


def test_a_load_honours_its_etag(server, namespace):
    table = RawTable(server.http, namespace).create()
    known = {"If-None-Match": server.http.get(table.path).headers["ETag"]}
    unchanged = server.http.get(table.path, headers=known)
    assert (unchanged.status_code, unchanged.content) == (304, b"")
    assert "ETag" in list(unchanged.headers)  # Java looks it up in exactly this case.
    table.commit(update("set-properties", updates={"k": "v"}))
    assert ok(server.http.get(table.path, headers=known))["metadata"]["properties"]["k"] == "v"
