"""What a load can ask for, gzip, unregistering and metrics reports."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.rest import RawTable, local_path, ok, refused, set_ref, update


@pytest.fixture
def table(server, namespace):
    return RawTable(server.http, namespace).create(properties={"padding": "x" * 2000})


def test_only_the_snapshots_that_refs_point_at(server, table):
    path = table.path + "?snapshots=refs"
    assert ok(server.http.get(path)) == table.load()
    first, _, last = (table.append() for _ in range(3))
    table.commit(set_ref("old", first, "tag"), set_ref("twin", last))
    whole, refs = server.http.get(table.path + "?snapshots=all"), server.http.get(path)
    expected = ok(whole)
    assert len(expected["metadata"]["snapshots"]) == 3
    expected["metadata"]["snapshots"] = [last, first]
    assert ok(refs) == expected

    for known, code in ((whole, 200), (refs, 304)):
        headers = {"If-None-Match": known.headers["ETag"]}
        assert server.http.get(path, headers=headers).status_code == code
        assert server.http.get(table.path, headers=headers).status_code == 504 - code
    refused(server.http.get(table.path + "?snapshots=some"), 400, "must be all or refs")


@pytest.mark.parametrize(
    ("accepted", "coding"),
    [
        ("gzip", "gzip"),
        ("GZIP ; q=0.5, identity;q=0", "gzip"),
        ("gzip;q=0", None),
        ("gzip;q=0, *", None),
        ("identity", None),
        ("gzip, x-gzip, deflate", None),  # A library's default, on loopback.
    ],
)
def test_gzip(server, table, accepted, coding):
    headers = {"Accept-Encoding": accepted}
    for _ in range(2):
        table.append()
        for path in (table.path, table.path, table.path + "?snapshots=refs"):
            reply = server.http.get(path, headers=headers)
            assert reply.headers.get("Content-Encoding") == coding
            assert reply.headers["Vary"] == "Accept-Encoding"
            assert reply.content == server.http.get(path).content
            assert (int(reply.headers["Content-Length"]) < len(reply.content)) == bool(coding)
    assert "Content-Encoding" not in server.http.get("/healthz", headers=headers).headers


def test_a_load_notices_that_the_metadata_file_has_gone(server, table):
    before = table.load()
    file = local_path(before["metadata-location"])
    contents = file.read_bytes()
    file.unlink()
    for reply in (server.http.get(table.path), server.http.post(table.path + "/unregister")):
        refused(reply, 404, "Failed to open input stream for file", "NotFoundException")
    file.write_bytes(contents)
    assert table.load() == before


def test_unregister_gives_every_commit_that_landed(server, namespace, table):
    def commit(number):
        own = RawTable(server.session(), namespace)
        if number == 10:
            return own.http.post(own.path + "/unregister")
        return own.try_commit(update("set-properties", updates={f"k{number}": ""}))

    with ThreadPoolExecutor(4) as pool:
        replies = dict(enumerate(pool.map(commit, range(20))))
    last = ok(replies.pop(10))
    assert {reply.status_code for reply in replies.values()} <= {200, 404}
    landed = {f"k{number}" for number, reply in replies.items() if reply.ok}
    assert {key for key in last["metadata"]["properties"] if key[0] == "k"} == landed
    reply = server.http.post(table.path + "/unregister")
    refused(reply, 404, "Table does not exist", "NoSuchTableException")
    assert ok(table.register(last["metadata-location"]))["metadata"] == last["metadata"]


def test_metrics_reports(server, table):
    report = {"report-type": "commit-report", "table-name": "t", "snapshot-id": 1, "metrics": {}}
    assert server.http.post(table.path + "/metrics", json=report).status_code == 204
    refused(server.http.post(table.path + "/metrics", json={}), 400, '"report-type" is missing')
    reply = server.http.post(table.path + "x/metrics", json=report)
    refused(reply, 404, "Table does not exist", "NoSuchTableException")
