"""The Python package, against a real server."""

import datetime
import io
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
import requests
from pyiceberg.exceptions import NoSuchTableError

import frazil
from tests.support.accounts import TOKENS, WITH_AUTH, User
from tests.support.lossy import Lossy
from tests.support.minio import free_port
from tests.support.paths import ROOT
from tests.support.tables import Subject, eventually

NOON = datetime.datetime(2026, 3, 14, 12, tzinfo=datetime.UTC)


@pytest.fixture(params=["server", "guarded"])
def orders(request):
    server = request.getfixturevalue(request.param)
    return frazil.Client(server.catalog()).table((server.new_namespace(), "orders"))


def rows(*keys, item="a"):
    return [{"id": key, "item": item} for key in keys]


def scanned(table):
    return sorted(table.load().scan().to_arrow().to_pylist(), key=lambda row: row["id"])


def ops(batches):
    return [(row["_op"], row["id"]) for batch in batches for row in batch.to_pylist()]


def one_line(caught):
    assert "\n" not in str(caught.value) and caught.value.__cause__ is None
    return str(caught.value)


def test_rows_are_written_and_found_by_their_keys(orders):
    first = orders.upsert(pa.Table.from_pylist(rows(1, 2, 3)), key="id")
    assert (first.inserted, first.snapshot_id) == (3, orders.load().current_snapshot().snapshot_id)
    second = orders.upsert([{"id": 4, "item": "b"}, {"id": 2, "item": "b", "n": 7}], evolve=True)
    assert (second.inserted, second.updated) == (1, 1)
    third = orders.delete([{"id": 1}, {"id": 9}])
    assert (third.deleted, third.skipped) == (1, 1)

    expected = [{"id": 2, "item": "b", "n": 7}, {"id": 3, "item": "a", "n": None}]
    assert scanned(orders) == [*expected, {"id": 4, "item": "b", "n": None}]
    assert (orders.get(2), orders.get(1)) == (expected[0], None)
    assert orders.get(1, snapshot_id=first.snapshot_id) == rows(1)[0]
    assert orders.lookup(pa.table({"id": [3, 1, 2]})).to_pylist() == expected[::-1]
    assert orders.lookup([{"id": 1}]).schema.names == ["id", "item", "n"]


def test_values_keep_their_types_in_keys_too(server, namespace):
    table = frazil.Client(server.catalog()).table((namespace, "a.b/c"))
    key = {"text": "..", "at": NOON, "day": NOON.date(), "price": Decimal("1.50"), "raw": b"\0/"}
    key |= {"flag": True, "token": uuid.uuid4()}
    row = key | {"big": 2**62 + 1, "tags": ["x", None], "place": {"x": 0.1}}
    frame = pa.Table.from_pylist([row | {"token": None}])
    frame = frame.set_column(6, "token", pa.array([key["token"].bytes], pa.uuid()))
    table.upsert(frame, key=list(key))
    assert table.get(*key.values()) == row
    assert table.lookup(frame.select(list(key))).to_pylist() == [row]


def test_a_lookup_of_many_keys_comes_in_their_order(server, namespace):
    table = frazil.Client(server.catalog()).table((namespace, "t"))
    table.upsert(pa.table({"id": range(0, 60_000, 2)}), key="id")
    wanted = [*range(100_000, 80_000, -1), *range(60_000, -1, -1)]
    assert table.lookup(pa.table({"id": wanted}))["id"].to_pylist() == [*range(59_998, -1, -2)]


@pytest.mark.engines
def test_frames_of_pandas_and_polars(orders):
    import pandas as pd
    import polars as pl

    frame = pd.DataFrame({"id": [1, 2, 3], "item": pd.Categorical(["a", None, "c"])})
    orders.upsert(frame.assign(at=pd.Timestamp(NOON), n=[1.0, None, 3.0]).set_index("id"), key="id")
    orders.upsert(frame[frame.id > 2].assign(item="d", at=pd.NaT, n=4))  # Its index is no column.
    orders.upsert(pl.DataFrame({"id": [4, 5], "item": ["a long text, kept out of line", None]}))
    assert orders.delete(pl.DataFrame({"id": [5]})).deleted == 1
    assert scanned(orders) == [
        {"id": 1, "item": "a", "at": NOON, "n": 1},
        {"id": 2, "item": None, "at": NOON, "n": None},
        {"id": 3, "item": "d", "at": None, "n": 4},
        {"id": 4, "item": "a long text, kept out of line", "at": None, "n": None},
    ]
    with pytest.raises(TypeError, match="not LazyFrame"):
        orders.upsert(pl.LazyFrame({"id": [1]}))


def test_a_branch_is_written_apart(server, namespace):
    client = frazil.Client(server.catalog())
    main, draft = client.table(f"{namespace}.t"), client.table(f"{namespace}.t", branch="draft")
    head = main.upsert(rows(1), key="id").snapshot_id
    main.load().manage_snapshots().create_branch(head, "draft").commit()
    draft.upsert(rows(2))
    assert (main.get(2), draft.get(2)) == (None, rows(2)[0])
    assert ops(draft.changes(head)) == [("+I", 2)]


def test_a_feed_resumes_from_its_position(orders):
    orders.upsert(rows(1, 2), key="id")
    from_now = orders.changes("current")
    orders.upsert(rows(2, item="b"))
    orders.delete(rows(1))
    feed = orders.changes(max_commits=1)
    assert ops([next(feed)]) == [("+I", 1), ("+I", 2)]
    later = [("-U", 2), ("+U", 2), ("-D", 1)]
    assert ops(orders.changes(feed.position)) == ops(from_now) == ops(feed) == later
    assert feed.position == str(orders.load().current_snapshot().snapshot_id)
    assert ops(orders.changes(feed.position)) == []
    with pytest.raises(frazil.RefusedError):
        next(orders.changes(12345))


def test_the_position_does_not_pass_batches_that_are_still_to_come(server, namespace):
    table = frazil.Client(server.catalog()).table((namespace, "t"))
    head = table.upsert(pa.table({"id": range(70_000)}), key="id").snapshot_id
    feed = table.changes()
    assert [feed.position for _ in feed] == ["earliest", str(head)]


def test_a_consumer_is_moved_on_only_once_a_step_has_been_dealt_with(orders):
    orders.upsert(rows(1), key="id")
    assert ops([next(orders.changes(consumer="a.b"))]) == [("+I", 1)]
    assert ops(orders.changes(consumer="a.b")) == [("+I", 1)]
    orders.upsert(rows(2))
    assert ops(orders.changes("earliest", consumer="a.b")) == [("+I", 2)]
    assert ops(orders.changes(consumer="a.b")) == []


def test_a_feed_that_follows_outlasts_a_restart(start_server):
    server = start_server()
    table = frazil.connect(uri=server.url).table("shop.orders")
    table.upsert(rows(1), key="id")
    feed = frazil.connect(uri=server.url).table("shop.orders").changes("current", follow=True)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(next, feed)
        server.kill()
        server.start()
        table.upsert(rows(2))
        assert ops([waiting.result(60)]) == [("+I", 2)]


def test_a_write_whose_reply_is_lost_lands_once(server, namespace):
    with Lossy(server, losses=2) as proxy:
        catalog = frazil.connect(uri=proxy.url).catalog
        assert (
            frazil.Client(catalog).table((namespace, "t")).upsert(rows(1), key="id").inserted == 1
        )

        proxy.losses = 1
        impatient = frazil.Client(catalog, retry_seconds=0).table((namespace, "t"))
        with pytest.raises(frazil.OutcomeUnknownError) as caught:
            impatient.upsert(rows(2))
        assert caught.value.idempotency_key in one_line(caught)
        assert impatient.upsert(rows(2), idempotency_key=caught.value.idempotency_key).inserted == 1
    assert Subject(server, namespace).status()["snapshots"] == 2


def test_a_refusal_that_says_nothing_of_a_lost_reply_leaves_the_write_in_doubt(
    server, namespace, monkeypatch
):
    catalog = server.catalog()
    table, send = frazil.Client(catalog).table((namespace, "t")), catalog._session.request

    def lose_the_reply(*words, **options):
        send(*words, **options).close()
        monkeypatch.setattr(catalog._session, "request", lambda *_, **__: from_a_proxy)
        raise requests.ConnectionError

    from_a_proxy = requests.Response()
    from_a_proxy.status_code, from_a_proxy.raw = 404, io.BytesIO(b"No such service")
    monkeypatch.setattr(catalog._session, "request", lose_the_reply)
    with pytest.raises(frazil.OutcomeUnknownError):
        table.upsert(rows(1), key="id")
    assert Subject(server, namespace).get(1)
    with pytest.raises(ValueError, match="idempotency key"):
        table.upsert(rows(1), idempotency_key=" ")


@pytest.mark.parametrize("consumer", [None, "c"])
def test_a_feed_goes_on_after_an_error(start_server, consumer):
    server = start_server()
    table = frazil.Client(server.catalog(), retry_seconds=0).table("shop.orders")
    table.upsert(rows(1), key="id")
    table.upsert(rows(2))
    feed = table.changes(consumer=consumer, max_commits=1)
    assert ops([next(feed)]) == [("+I", 1)]
    server.stop()
    with pytest.raises(frazil.FrazilError):
        next(feed)
    server.start()
    assert ops(feed) == [("+I", 2)]
    assert ops(table.changes(feed.position, consumer=consumer)) == []


def test_an_expired_token_is_renewed(start_server):
    server = start_server(*WITH_AUTH, "--token-seconds", "2")
    table = frazil.Client(server.catalog()).table("shop.orders")
    later = User(server)
    eventually(lambda: later.http.get("/v1/config").status_code == 401)
    assert table.upsert(rows(1), key="id").inserted == 1


def test_a_server_that_is_down_is_named(start_server):
    uri = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(frazil.UnreachableError) as caught:
        frazil.connect(uri=uri)
    advice = "check that frazil is running, and the catalog's `uri`"
    assert one_line(caught) == f"Cannot reach {uri} (Connection refused): {advice}"

    server = start_server()
    table = frazil.Client(server.catalog(), retry_seconds=0.3).table("shop.orders")
    server.stop()
    with pytest.raises(frazil.UnreachableError, match=advice):
        table.upsert(rows(1))


def test_a_wrong_token_says_what_to_set(guarded):
    settings = {"uri": guarded.url, "oauth2-server-uri": guarded.url + TOKENS}
    for wrong in ({}, {"token": "nonsense"}, {"credential": "nobody:nothing"}):
        with pytest.raises(frazil.UnauthorizedError) as caught:
            frazil.connect(**settings, **wrong)
        assert "set the catalog's `credential`" in one_line(caught)
    user = User(guarded).may("read")
    table = frazil.Client(user.catalog()).table("shop.orders")
    guarded.http.post(f"{user.path}/revoke")
    with pytest.raises(frazil.UnauthorizedError):
        table.get(1)


def test_a_missing_table_gets_a_suggestion(start_server):
    client = frazil.connect(uri=start_server().url)
    client.table("shop.orders").upsert(rows(1), key="id")
    with pytest.raises(NoSuchTableError) as caught:
        client.table("shop.order").get(1)
    assert one_line(caught) == "There is no table 'shop.order': did you mean 'shop.orders'?"
    with pytest.raises(frazil.NoSuchTableError, match=r"key=…\) would make it"):
        client.table("x.y").upsert(rows(1))
    with pytest.raises(frazil.RefusedError, match="row 2, column id"):
        client.table("shop.orders").upsert(rows("1", "two"))


@pytest.mark.engines  # The build fetches setuptools.
def test_it_installs_with_pip_and_reads_pyicebergs_settings(server, namespace, tmp_path):
    source = tmp_path / "source"
    subprocess.run(["cp", "-r", ROOT / "clients" / "python", source], check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*install, tmp_path / "site", source], check=True)
    assert (tmp_path / "site" / "frazil" / "py.typed").exists()
    (tmp_path / ".pyiceberg.yaml").write_text(f"catalog:\n  default:\n    uri: {server.url}\n")
    script = f"import frazil; frazil.connect().table('{namespace}.t').upsert({rows(1)}, key='id')"
    env = {"PYTHONPATH": str(tmp_path / "site"), "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=env, cwd=tmp_path, check=True)
    assert (
        requests.get(f"{server.url}{Subject(server, namespace).path}/rows/1").json() == rows(1)[0]
    )
