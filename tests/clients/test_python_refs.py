"""The Python package, on catalog branches."""

import pickle

import pytest

import frazil
from frazil import Change
from tests.clients.test_python import one_line, ops, rows, scanned
from tests.support.accounts import WITH_AUTH
from tests.support.lossy import Lossy
from tests.support.refs import Ref

ORDERS = ("shop", "orders")


@pytest.fixture(params=[(), WITH_AUTH], ids=["open", "guarded"])
def own(request, start_server):
    """A server with two orders, and the branch dev. No service moves a head."""
    server = start_server(*request.param, "--table-default", "frazil.services.enabled=false")
    main = client(server)
    main.table(ORDERS).upsert(rows(1, 2), key="id")
    main.refs.create("dev")
    return server


def client(server, ref="main"):
    return frazil.Client(server.catalog(warehouse=ref))


def test_rows_are_written_found_and_followed_on_a_branch(own):
    main, dev = client(own).table(ORDERS), client(own, "dev").table(ORDERS)
    feeds = [table.changes("current", consumer="reader") for table in (main, dev)]
    assert dev.upsert(rows(2, 3, item="b"), idempotency_key="load").updated == 1
    assert dev.delete(rows(1)).deleted == 1
    assert scanned(main) == rows(1, 2) and main.get(3) is None
    assert scanned(dev) == dev.lookup(rows(1, 2, 3)).to_pylist() == rows(2, 3, item="b")
    assert dev.get(3) == rows(3, item="b")[0]
    assert ops(feeds[0]) == []
    assert sorted(ops(feeds[1])) == [("+I", 3), ("+U", 2), ("-D", 1), ("-U", 2)]
    assert ops(dev.changes(consumer="reader")) == []
    assert ops(dev.changes())[:2] == [("+I", 1), ("+I", 2)]

    # The key of a write on the branch must not stand for one on main.
    main.upsert(rows(2, 3, item="b"), idempotency_key="load")
    assert main.get(3)

    client(own, "dev").table("shop.returns").upsert(rows(1), key="id")
    with pytest.raises(frazil.NoSuchTableError, match=r"did you mean 'shop\.returns'"):
        client(own, "dev").table("shop.return").get(1)
    with pytest.raises(frazil.NoSuchTableError):
        client(own).table("shop.returns").get(1)


def test_a_branch_is_compared_merged_and_deleted(own):
    dev = client(own, "dev")
    refs, stale = dev.refs, dev.refs.get("dev").head
    dev.table(ORDERS).upsert(rows(3))
    dev.catalog.create_namespace("web")
    tag = refs.create("v1.0", source="dev", tag=True)
    assert tag == frazil.Ref("v1.0", "tag", Ref(own, "v1.0").head)
    assert [ref.name for ref in refs.list()] == ["main", "dev", "v1.0"]
    for moved in (
        lambda: refs.create("late", source="dev", expected_head=stale),
        lambda: refs.merge("dev", into="main", expected_head=stale),
        lambda: refs.merge("dev", into="main", expected_target_head=stale),
        lambda: refs.delete("dev", expected_head=stale),
    ):
        with pytest.raises(frazil.RefusedError, match="head") as caught:
            moved()
        assert caught.value.code == 409

    expected = {Change("changed", "table", ORDERS), Change("created", "namespace", ("web",))}
    assert set(refs.diff("dev")) == set(refs.merge("dev", into="main", dry_run=True)) == expected
    assert refs.diff("dev", against="v1.0") == []
    assert scanned(client(own).table(ORDERS)) == rows(1, 2)
    assert set(refs.merge("dev", into="main", expected_head=refs.get("dev").head)) == expected
    assert scanned(client(own).table(ORDERS)) == rows(1, 2, 3)
    with pytest.raises(frazil.RefusedError, match="tag"):
        client(own, "v1.0").table(ORDERS).upsert(rows(4))
    refs.delete("dev")
    with pytest.raises(frazil.RefusedError, match="does not exist: dev"):
        dev.table(ORDERS).upsert(rows(4))


def test_conflicts_are_raised_also_by_a_dry_run(own):
    for ref in ("main", "dev"):
        client(own, ref).table(ORDERS).upsert(rows(1, item=ref))
        client(own, ref).table("shop.returns").upsert(rows(1), key="id")
    reasons = Ref(own, "dev").conflicts()
    for dry_run in (True, False):
        with pytest.raises(frazil.MergeConflictError) as caught:
            client(own).refs.merge("dev", into="main", dry_run=dry_run)
        assert "and 1 more" in one_line(caught)
        conflicts = pickle.loads(pickle.dumps(caught.value)).conflicts
        assert {".".join(c.identifier): c.reason for c in conflicts} == reasons


def test_a_mistyped_branch_is_refused_at_once(server):
    with pytest.raises(frazil.FrazilError, match="Warehouse does not exist: dve") as caught:
        frazil.connect(uri=server.url, warehouse="dve")
    one_line(caught)


def test_a_change_to_a_ref_whose_answer_is_lost_is_not_sent_again(start_server):
    with Lossy(start_server(), losses=1) as proxy:
        refs = frazil.connect(uri=proxy.url).refs
        with pytest.raises(frazil.OutcomeUnknownError):
            refs.create("dev")
        assert proxy.losses == 0 and refs.get("dev").type == "branch"
