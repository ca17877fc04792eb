"""Grants are made on main's names, and no other ref's name for a thing gives more or less."""

import pytest
from botocore.exceptions import ClientError

from tests.support.accounts import GRANTS, WITH_AUTH, User
from tests.support.delegation import VEND, s3_client
from tests.support.handmade_tables import keyed_rows, new_table
from tests.support.judges import assert_rows
from tests.support.refs import REFS, Ref, bare_table
from tests.support.rest import RawTable, RawView, local_path, ok, refused, rename, update
from tests.support.tables import Subject

BORROWS = "frazil.read-locations"


@pytest.fixture
def server(start_server):
    return start_server(*WITH_AUTH)


@pytest.fixture
def main(server):
    return Ref(server)


def seen_by(user, ref):
    return Ref(ref.server, ref.name, user.http)


def move(ref, namespace, to, kind=RawTable):
    reply = rename(kind(ref.http, namespace), kind(ref.http, to))
    assert reply.status_code == 204, reply.text


def make_anew(main, namespace):
    assert main.http.delete(f"/v1/namespaces/{namespace}").status_code == 204
    ok(main.http.post("/v1/namespaces", json={"namespace": [namespace]}))


def shelves(ref):
    tree = ok(ref.http.get("/frazil/v1/tree"))["namespaces"]
    return {shelf["namespace"][0]: shelf["tables"] + shelf["views"] for shelf in tree}


def test_grants(server, main):
    mine, secret = bare_table(main), bare_table(main)
    namespace = mine.identifier[0]
    writer = User(server).may("write", namespace, table="t")
    as_writer = Ref(server, "main", writer.http)
    refused(as_writer.try_fork("dev"), 403, "no grant to branch")
    body = {"principal": writer.name, "privilege": "branch", "namespace": [namespace]}
    refused(server.http.post(GRANTS, json=body), 400, "whole catalog")
    writer.may("branch")
    dev = as_writer.branch("dev")
    assert ok(dev.http.get(dev.path))["created-by"] == writer.name

    dev.its(mine).write(keyed_rows(3))
    refused(dev.its(secret).post(keyed_rows(3)), 403, "no grant to write")
    refused(dev.http.get(secret.iceberg_path), 403, "no grant to read")
    refused(dev.try_merge(), 403, "no grant to merge")
    writer.may("merge")
    Ref(server, "dev").its(secret).write(keyed_rows(3))
    assert dev.diff() == [("changed", f"{namespace}.t")]
    for reply in (dev.try_merge(), dev.try_merge(dry_run=True), dev.http.get(f"{dev.path}/log")):
        assert secret.identifier[0] not in reply.text
    refused(dev.try_merge(), 403, "something that the merge would change")
    assert_rows(mine, keyed_rows(1, 2))
    writer.may("write", secret.identifier[0])
    dev.merge()

    RawTable(Ref(server, "dev").http, namespace).drop()
    refused(dev.try_merge(), 403, "no grant to manage")
    assert as_writer.its(mine).get(3), "a drop on a branch took the grant away"
    main.tag("kept")
    RawTable(main.http, namespace).drop()
    assert Ref(server, "kept", writer.http).its(mine).get(3)

    refused(writer.http.delete(f"{REFS}/kept"), 403, "Only who made kept")
    refused(User(server).may("merge").http.delete(dev.path), 403, "no grant to branch")
    dev.delete()
    Ref(server, "kept").delete()
    grants = ok(server.http.get(GRANTS, params={"principal": writer.name}))["grants"]
    assert [grant["privilege"] for grant in grants] == ["branch", "merge", "write"]


@pytest.mark.parametrize("then", ["kept", "dropped"])
def test_a_table_that_main_moved_goes_by_its_new_namespace(server, main, then):
    table, closed = bare_table(main), server.new_namespace()
    old = table.identifier[0]
    former, present = User(server).may("manage", old), User(server).may("write", closed)
    dev = main.branch("dev")
    dev.its(table).write(keyed_rows(3))
    job = f"/frazil/v1/jobs/{dev.its(table).run('index')['id']}"
    move(main, old, closed)
    if then == "dropped":
        RawTable(main.http, closed).drop()

    shut, let_in = seen_by(former, dev), seen_by(present, dev)
    raw = RawTable(shut.http, old)
    for reply in (
        shut.http.get(table.iceberg_path),
        shut.http.get(f"{table.path}/rows"),
        shut.its(table).post(keyed_rows(4)),
        raw.try_commit(update("set-properties", updates={"a": "b"})),
        rename(raw, RawTable(shut.http, old, "other")),
        shut.http.delete(raw.path),
        shut.http.get(job),
    ):
        refused(reply, 403, "no grant")
    assert let_in.its(table).get(3) and let_in.its(table).write(keyed_rows(4))
    ok(let_in.http.get(job))

    assert shelves(shut) == {old: []} and shelves(let_in) == {old: ["t"], closed: []}
    assert shut.diff() == [] and let_in.diff() == [("changed", f"{old}.t")]
    for ref, sees in ((shut, False), (let_in, True)):
        file = ok(dev.http.get(table.iceberg_path))["metadata-location"]
        for path in (f"{dev.path}/log", "/frazil/v1/events"):
            assert (file in str(ok(ref.http.get(path)))) == sees, path
        assert bool(ok(ref.http.get("/frazil/v1/jobs?ref=dev"))["jobs"]) == sees


def test_a_view_that_main_moved_goes_by_its_new_namespace(server, main):
    old, closed = server.new_namespace(), server.new_namespace()
    view = RawView(main.http, old).create()
    former, present = User(server).may("read", old), User(server).may("read", closed)
    tag = main.tag("before")
    move(main, old, closed, RawView)
    main.tag("after")
    for _ in ("while main has it", "once main has dropped it"):
        refused(seen_by(former, tag).http.get(view.path), 403, "no grant")
        ok(seen_by(present, tag).http.get(view.path))
        main.http.delete(RawView(main.http, closed).path)
    assert not RawView(main.http, closed).exists()


def test_a_dropped_view_goes_by_a_namespace_that_no_ref_saw_it_in(server, main):
    old = server.new_namespace()
    view, tag = RawView(main.http, old).create(), main.tag("before")
    new = server.new_namespace()
    move(main, old, new, RawView)
    RawView(main.http, new).drop()
    ok(seen_by(User(server).may("read", new), tag).http.get(view.path))
    refused(seen_by(User(server).may("read", old), tag).http.get(view.path), 403, "no grant")


def test_a_dropped_view_goes_by_a_namespace_that_its_branch_published(server, main):
    dev = main.branch("dev")
    view = RawView(dev.http, name := dev.new_namespace()).create()
    dev.merge()
    RawView(main.http, name).drop()
    ok(seen_by(User(server).may("read", name), dev).http.get(view.path))


def test_a_drop_under_schema_3_is_noted_by_the_migration(server, main):
    name, other = server.new_namespace(), server.new_namespace()
    view, dev = RawView(main.http, name).create(), main.branch("dev")
    move(dev, name, other, RawView)
    view.drop()
    server.sql("DROP TABLE main_drops")
    server.sql("DELETE FROM schema_versions WHERE version = 4")
    server.restart()
    dev, path = Ref(server, "dev"), RawView(None, other).path
    ok(seen_by(User(server).may("read", name), dev).http.get(path))
    refused(seen_by(User(server).may("read", other), dev).http.get(path), 403, "no grant")


def test_making_a_namespace_on_a_branch_opens_no_dropped_view(server, main):
    name, other = server.new_namespace(), server.new_namespace()
    view, dev = RawView(main.http, name).create(), main.branch("dev")
    move(dev, name, other, RawView)
    assert dev.http.delete(f"/v1/namespaces/{name}").ok
    view.drop()
    make_anew(main, name)
    user = seen_by(User(server).may("write", name), dev)
    ok(user.http.post("/v1/namespaces", json={"namespace": [name]}))
    refused(user.http.get(RawView(None, other).path), 403, "no grant")


def test_credentials_on_a_branch_go_by_mains_namespace(start_s3_server, minio):
    if not minio.is_minio:
        pytest.skip("moto enforces no policies")
    server = start_s3_server(*WITH_AUTH, "--vend-credentials")
    main = Ref(server)
    table, closed = bare_table(main), server.new_namespace()
    user = User(server).may("write", table.identifier[0]).may("read", closed)
    dev = seen_by(user, main.branch("dev"))
    bucket, folder = table.metadata()["location"].removeprefix("s3://").split("/", 1)

    def put():
        client = s3_client(ok(dev.http.get(table.iceberg_path, headers=VEND))["config"])
        assert client.list_objects_v2(Bucket=bucket, Prefix=f"{folder}/")["Contents"]
        client.put_object(Bucket=bucket, Key=f"{folder}/data/f", Body=b"")

    put()
    move(main, table.identifier[0], closed)
    with pytest.raises(ClientError, match=r"AccessDenied.*PutObject"):
        put()


def test_pages_on_a_branch_pass_over_closed_tables(server, main):
    old, closed = server.new_namespace(), server.new_namespace()
    tables = {name: RawTable(main.http, old, name).create() for name in "abcde"}
    dev = seen_by(User(server).may("read", old), main.branch("dev"))
    for name in "abd":
        assert rename(tables[name], RawTable(main.http, closed, name)).ok
    pages, token = [], ""
    while token is not None:
        query = {"pageSize": 1, "pageToken": token}
        page = ok(dev.http.get(f"/v1/namespaces/{old}/tables", params=query))
        pages.append([table["name"] for table in page["identifiers"]])
        token = page.get("next-page-token")
    assert pages == [["c"], ["e"]]


def test_a_tag_lists_no_namespace_that_came_later(server, main):
    tag, later = main.tag("old"), server.new_namespace()
    user = User(server).may("read", later)
    assert shelves(seen_by(user, main)) == {later: []} and shelves(seen_by(user, tag)) == {}


def test_a_move_on_a_branch_does_not_outlast_a_revocation(server, main):
    table, own = bare_table(main), server.new_namespace()
    user = User(server).may("branch").may("merge").may("manage", own)
    user.may("manage", table.identifier[0])
    other, dev = main.branch("other"), seen_by(user, main).branch("dev")
    move(dev, table.identifier[0], own)
    dev.merge("other")
    Subject(dev, own).write(keyed_rows(3))
    assert server.http.delete(f"{GRANTS}/{user.last_grant['id']}").ok
    refused(Subject(dev, own).post(keyed_rows(4)), 403, "no grant to write")
    for target in (main, other):
        refused(dev.try_merge(target.name), 403, "something that the merge would change")


def test_a_merge_brings_no_closed_table_to_a_ref_that_lacks_it(server, main):
    own = server.new_namespace()
    main.branch("older")
    table = bare_table(main)
    dev = main.branch("dev")
    move(dev, table.identifier[0], own)
    assert dev.http.delete(f"/v1/namespaces/{table.identifier[0]}").ok
    user = User(server).may("merge").may("write", own)
    refused(seen_by(user, dev).try_merge("older"), 403, "something that the merge would change")
    user.may("write", table.identifier[0])
    seen_by(user, dev).merge("older")


def test_a_new_namespace_of_an_old_name_opens_nothing_of_the_old_one(server, main):
    name = bare_table(main).identifier[0]
    RawView(main.http, name).create()
    dev = main.branch("dev")
    RawTable(dev.http, name, "own").create()
    RawTable(dev.http, name, "gone").create().drop()
    earlier = seen_by(User(server).may("read", name), dev)
    for kind in (RawTable, RawView):
        kind(main.http, name).drop()
    assert shelves(earlier) == {name: ["own", "t", "v"]}

    make_anew(main, name)
    later = seen_by(User(server).may("manage", name), dev)
    for entry in (RawTable(None, name), RawTable(None, name, "own"), RawView(None, name)):
        refused(later.http.get(entry.path), 403, "no grant to read")
    assert ok(later.http.get("/frazil/v1/dropped-tables"))["dropped-tables"] == []
    RawTable(later.http, name, "new").create().load()
    assert shelves(later) == {name: ["new"]}


def test_nor_does_one_that_a_merge_brings(server, main):
    dev = main.branch("dev")
    for ref in (dev, main):
        ok(ref.http.post("/v1/namespaces", json={"namespace": ["n"]}))
    table = RawTable(main.http, "n").create()
    tag = main.tag("old")
    table.drop()
    assert main.http.delete("/v1/namespaces/n").status_code == 204
    dev.merge()
    reader = seen_by(User(server).may("read", "n"), tag)
    refused(reader.http.get(table.path), 403, "no grant to read")


def test_a_table_that_only_a_branch_has_goes_by_its_own_namespace(server, main):
    first = server.new_namespace()
    dev = main.branch("dev")
    RawTable(dev.http, first).create()
    second = server.new_namespace()
    main.merge("dev")
    readers = [seen_by(User(server).may("read", name), dev) for name in (first, second)]
    assert [shelves(reader) for reader in readers] == [{first: ["t"]}, {second: []}]
    move(dev, first, second)
    assert [shelves(reader) for reader in readers] == [{first: []}, {second: ["t"]}]
    RawTable(readers[1].http, second).load()


def borrowing_table(ref):
    folder = f"file://{ref.warehouse}/lent"
    engine = new_table(ref, properties={BORROWS: folder})
    file = engine.data_file(keyed_rows(1))
    local_path(folder).mkdir()
    local_path(file["file_path"]).rename(local_path(folder) / "f.parquet")
    engine.commit(file | {"file_path": f"{folder}/f.parquet"})
    return engine.subject


def test_a_borrowed_folder_is_revoked_on_every_ref(server, main):
    main.branch("older")
    table = borrowing_table(main)
    tag = main.tag("old")
    assert tag.its(table).rows() == keyed_rows(1)
    table.commit(update("remove-properties", removals=[BORROWS]))
    tag.merge("older")  # Whose version still names the folder.
    server.restart()
    for name in ("main", "old", "older"):
        reply = Ref(server, name).http.get(f"{table.path}/rows")
        assert "outside the table's folders" in reply.text, name


def test_a_branch_does_not_change_what_main_may_read(server, main):
    table = borrowing_table(main)
    theirs = RawTable(main.branch("dev").http, *table.identifier)
    more = f"file://{server.warehouse}/more"
    for change in (
        update("remove-properties", removals=[BORROWS]),
        update("set-properties", updates={BORROWS: more}),
    ):
        refused(theirs.try_commit(change), 400, f"Cannot change a table's {BORROWS} on a branch")
    assert table.rows() == keyed_rows(1)


def test_only_a_manager_merges_a_change_of_borrowed_folders(server, main):
    table, dev = borrowing_table(main), main.branch("dev")
    table.commit(update("remove-properties", removals=[BORROWS]))
    user = User(server).may("merge").may("write")
    refused(seen_by(user, main).try_merge("dev"), 403, f"may change {BORROWS}")
    seen_by(user.may("manage"), main).merge("dev")
    assert BORROWS not in dev.its(table).metadata()["properties"]


def test_a_branchs_own_table_borrows_as_any_other(server, main):
    dev = main.branch("dev")
    table = borrowing_table(dev)
    assert table.rows() == keyed_rows(1)
    table.commit(update("remove-properties", removals=[BORROWS]))
    server.restart()
    reply = Ref(server, "dev").http.get(f"{table.path}/rows")
    assert "outside the table's folders" in reply.text
