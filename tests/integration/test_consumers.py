"""Named consumers of a table's changes."""

import pytest

from tests.support.feeds import ask, changes, end_of, head
from tests.support.handmade_tables import keyed_rows
from tests.support.rest import RawTable, ok, refused, rename, set_ref, update
from tests.support.tables import NO_HISTORY, Subject, eventually, query


@pytest.fixture
def subject(server):
    return Subject.create(server)


def create(subject, name, start=None, **members):
    body = {"name": name, "from": start, **query(members)}
    return subject.server.http.post(f"{subject.path}/consumers", json=body)


def ack(subject, name, snapshot_id, start=None):
    body = {"snapshot-id": snapshot_id, "from": start}
    return subject.server.http.post(f"{subject.path}/consumers/{name}/ack", json=body)


def listed(subject):
    consumers = ok(subject.server.http.get(f"{subject.path}/consumers"))["consumers"]
    return [(c["name"], c["snapshot-id"], c["state"]) for c in consumers]


def test_changes_come_again_until_they_are_acknowledged(start_server):
    server = start_server()
    subject = Subject.create(server)
    made = ok(create(subject, "job"))
    assert (made["branch"], made["max-age-ms"]) == ("main", 7 * 24 * 3600 * 1000)
    ok(ack(subject, "job", end_of(ask(subject, consumer="job"))))
    subject.write(keyed_rows(1))
    ok(create(subject, "late", "current"))
    first = end_of(ask(subject, consumer="job"))
    assert listed(subject) == [("job", None, "behind"), ("late", first, "caught-up")]

    subject.write(keyed_rows(2))
    assert changes(subject, consumer="job") == [("+I", 1, "x"), ("+I", 2, "x")]
    acknowledged = ok(ack(subject, "job", first))
    server.kill()
    server.start()
    assert ok(server.http.get(f"{subject.path}/consumers/job")) == acknowledged
    for name in ("job", "late"):
        assert changes(subject, consumer=name) == [("+I", 2, "x")]

    # Of two workers that read the same changes, the slower cannot set the offset back.
    for _ in range(2):
        ok(ack(subject, "job", head(subject), first))
    refused(ack(subject, "job", first, "earliest"), 409, f"it is at {head(subject)}")
    assert changes(subject, consumer="job") == []
    ok(ack(subject, "job", "earliest"))
    assert len(changes(subject, consumer="job")) == 2

    assert server.http.delete(f"{subject.path}/consumers/job").status_code == 204
    assert [name for name, *_ in listed(subject)] == ["late"]


def test_a_consumer_keeps_to_its_branch(subject):
    subject.write(keyed_rows(1))
    subject.commit(set_ref("audit", {"snapshot-id": int(head(subject))}))
    ok(create(subject, "job", int(head(subject)), branch="audit"))
    subject.write(keyed_rows(2))
    subject.write(keyed_rows(3), branch="audit")
    assert changes(subject, consumer="job") == [("+I", 3, "x")]
    refused(ask(subject, consumer="job", branch="main"), 400, 'reads branch "audit"')


def test_consumers_go_with_their_table(server, subject):
    namespace = subject.identifier[0]
    ok(create(subject, "job"))
    old, new = RawTable(server.http, namespace), RawTable(server.http, namespace, "u")
    rename(old, new).raise_for_status()
    assert listed(Subject(server, namespace, "u")) == [("job", None, "caught-up")]
    file = new.load()["metadata-location"]
    new.drop()
    ok(old.register(file))
    assert listed(subject) == []


def test_m9_cleaning_spares_unread_changes_until_they_are_acknowledged(subject):
    subject.write(keyed_rows(1))
    first = head(subject)
    ok(create(subject, "job", first))
    for v in "ab":
        subject.write(keyed_rows(1, v=v))
    subject.run("compact", full=True)
    subject.set_properties(NO_HISTORY)
    assert subject.run("clean")["result"]["expired-snapshots"] == 0
    assert [v for *_, v in changes(subject, consumer="job")] == ["x", "a", "a", "b"]

    ok(ack(subject, "job", head(subject)))
    assert subject.run("clean")["result"]["expired-snapshots"] == 3
    refused(ask(subject, first), 410, head(subject))


def test_m9_a_consumer_that_stays_away_too_long_holds_nothing(subject):
    subject.write(keyed_rows(1))
    ok(create(subject, "job", "current", max_age_ms=0))
    subject.set_properties(NO_HISTORY)
    subject.write(keyed_rows(2))
    eventually(lambda: subject.run("clean")["result"]["expired-snapshots"])
    refused(ask(subject, consumer="job"), 410, f"earliest snapshot is {head(subject)}")


@pytest.mark.parametrize("age_ms", [0, 600_000])
def test_an_offset_that_a_rollback_left_behind_is_spared_too(subject, age_ms):
    subject.write(keyed_rows(1))
    good = int(head(subject))
    subject.write(keyed_rows(2))
    ok(create(subject, "job", "current", max_age_ms=age_ms))
    subject.commit(set_ref("main", {"snapshot-id": good}))
    subject.set_properties(NO_HISTORY)
    subject.run("clean")
    assert changes(subject, consumer="job") == [("-D", 2, "x")]
    subject.write(keyed_rows(3))
    subject.run("clean")
    if age_ms:
        assert changes(subject, consumer="job") == [("-D", 2, "x"), ("+I", 3, "x")]
    else:
        refused(ask(subject, consumer="job"), 410, "has expired")


def test_an_offset_that_an_engine_expired_is_gone(subject):
    subject.write(keyed_rows(1))
    first = head(subject)
    ok(create(subject, "job", first))
    subject.write(keyed_rows(2))
    subject.commit(update("remove-snapshots", snapshot_ids=[int(first)]))
    assert listed(subject) == [("job", first, "expired")]
    for reply in (
        ask(subject, consumer="job"),
        ack(subject, "job", first),
        create(subject, "b", first),
    ):
        refused(reply, 410, f"earliest snapshot is {head(subject)}")


def test_bad_requests(server, subject):
    ok(create(subject, "job"))
    refused(create(subject, "job"), 409, "already exists")
    for name in ("", "..", "a/b", "x" * 256):
        refused(create(subject, name), 400, "Invalid consumer name")
    refused(create(subject, "a", "soon"), 400, '"from" must be')
    refused(create(subject, "a", branch="none"), 404, "no branch")
    refused(create(subject, "a", max_age_ms=-1), 400, "negative")
    refused(create(subject, "a", max_age=1), 400, 'no member "max-age"')
    refused(ack(subject, "job", None), 400, "Frazil-Snapshot-Id")
    refused(ask(subject, "earliest", consumer="job"), 400, "only one of")
    path = f"{subject.path}/consumers/jbo"
    for reply in (
        ask(subject, consumer="jbo"),
        ack(subject, "jbo", "earliest"),
        server.http.get(path),
        server.http.delete(path),
    ):
        refused(reply, 404, "Consumer does not exist: jbo")
