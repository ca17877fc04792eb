"""Unmodified engines on a catalog branch: write, audit, publish, and their own cleaners."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, cycle
from threading import Event

import pyarrow as pa
import pytest

from tests.support.handmade_tables import keyed_rows
from tests.support.judges import assert_rows, by_id, stored_files
from tests.support.postgres import running_postgres
from tests.support.refs import BARE, Ref, assert_history_is_valid, assert_holds_just, tidy
from tests.support.rest import RawTable, ok
from tests.support.server import Server
from tests.support.tables import MANUAL, Subject, eventually

pytestmark = pytest.mark.engines

NAMES = ("orders", "lines", "prices")
BATCHES = (1000, 2000, 3000)  # Each is a key that its batch adds to all three tables.
MAINS_KEYS = range(10)


@pytest.fixture(params=["sqlite", "postgres"])
def main(request, monkeypatch, tmp_path):
    with running_postgres() as cluster:
        monkeypatch.setattr(Server, "cluster", cluster if request.param == "postgres" else None)
        server = Server(tmp_path).start()
        yield Ref(server)
        server.stop()


def make_tables(main, versions):
    namespace = main.new_namespace()
    for name, version in zip(NAMES, versions, strict=True):
        # Only refs keep a file, but for the moments that a reader needs.
        brief = {"frazil.clean.grace-ms": "2000", "write.update.mode": "merge-on-read"}
        properties = MANUAL | BARE | brief | {"format-version": str(version)}
        RawTable(main.http, namespace, name).create(properties=properties)
    tables = [Subject(main, namespace, name) for name in NAMES]
    for table in tables:
        for key in MAINS_KEYS:
            table.write(keyed_rows(key))
    return tables


@contextmanager
def meanwhile(main, *loops):
    """Runs each loop on its own connection. Yields a function that waits for more of their work."""
    stop, laps = Event(), [0] * len(loops)

    def repeat(number):
        for _ in loops[number](Ref(main.server, "main", main.session())):
            laps[number] += 1
            if stop.wait(0.005):
                return

    def await_laps():
        wanted = [done + 2 for done in laps]
        eventually(lambda: any(f.done() for f in futures) or all(map(int.__ge__, laps, wanted)))

    with ThreadPoolExecutor(len(loops)) as pool:
        futures = [pool.submit(repeat, number) for number in range(len(loops))]
        try:
            yield await_laps
        finally:
            stop.set()
            for future in futures:
                future.result()


def test_write_audit_publish(spark, main):
    orders, lines, prices = tables = make_tables(main, (3, 2, 3))
    namespace = orders.identifier[0]
    upserted, seen, rewritten = {}, set(), []

    def upsert(ref):
        for lap in count():
            for table in (orders, lines):
                ref.its(table).write(keyed_rows(lap % len(MAINS_KEYS), v=str(lap)))
            upserted[lap % len(MAINS_KEYS)] = str(lap)
            yield

    def maintain(ref):
        while True:
            for table in tables:
                rewritten.append(ref.its(table).run("compact", full="true")["result"])
                ref.its(table).run("clean")
            yield

    def read(ref):
        """What one table has shown of a merge, every later read of any table must show."""
        for table in cycle(tables):
            found = ref.its(table).lookup([{"id": batch} for batch in BATCHES])
            published = {row["id"] for row in found if row}
            assert published >= seen, f"{table.identifier[1]} lacks a part of a merge"
            seen.update(published)
            yield

    with meanwhile(main, upsert, maintain, read) as await_laps:
        for batch in BATCHES:
            branch = main.branch(f"load-{batch}")
            staged = f"{namespace}_{batch}"
            spark.add_catalog(staged, main.server, warehouse=branch.name)
            spark.run(
                f"insert into {staged}.{namespace}.orders values ({batch}, 'x')",
                f"update {staged}.{namespace}.prices set v = '{batch}' where id = 0",
                f"insert into {staged}.{namespace}.prices values ({batch}, 'x')",
            )
            loaded = branch.its(lines).load()
            loaded.append(pa.Table.from_pylist(keyed_rows(batch), loaded.schema().as_arrow()))
            await_laps()

            audited = branch.head
            joined = " join ".join(f"{staged}.{namespace}.{name} {name}" for name in NAMES)
            same_key = "orders.id = lines.id and lines.id = prices.id"
            assert spark.tuples(f"select max(orders.id) from {joined} where {same_key}") == [
                (batch,)
            ]
            assert batch not in seen and not orders.get(batch)

            merged = ok(branch.try_merge(expected_head=audited))
            assert [change["combined"] for change in merged["changes"]] == [True] * 3
            branch.delete()
            await_laps()
            assert batch in seen

    assert len(rewritten) >= 12 * len(BATCHES)
    busy = [{"id": key, "v": upserted.get(key, "x")} for key in MAINS_KEYS]
    quiet = keyed_rows(0, v=str(BATCHES[-1])) + keyed_rows(*MAINS_KEYS[1:])
    spark.add_catalog(namespace, main.server)
    for table, rows in ((orders, busy), (lines, busy), (prices, quiet)):
        expected = rows + keyed_rows(*BATCHES)
        name = ".".join((namespace, *table.identifier))
        assert by_id(spark.rows(f"select * from {name}")) == expected
        assert_rows(table, expected)
        assert_history_is_valid(table)
        row_ids = spark.tuples(f"select _row_id from {name}") if table is not lines else []
        assert len(set(row_ids)) == len(row_ids) and (None,) not in row_ids


def test_sparks_cleaners_spare_what_another_ref_needs(spark, start_server):
    main = Ref(start_server())
    table = make_tables(main, (2, 2, 2))[0]
    table.set_properties({"frazil.clean.grace-ms": "0"})
    namespace, location = table.identifier[0], table.metadata()["location"]
    dev = main.branch("dev")
    spark.add_catalog(namespace, main.server, warehouse="dev")
    name = f"{namespace}.{namespace}.orders"
    spark.run(f"insert overwrite {name} values (100, 'x')")
    before = stored_files(location)

    later = f"timestamp '{datetime.now(UTC) + timedelta(hours=1):%F %T}'"
    for statement in (
        f"call {namespace}.system.expire_snapshots('{name}', {later})",
        f"call {namespace}.system.remove_orphan_files('{name}')",
        f"drop table {name} purge",
    ):
        with pytest.raises(Exception, match="GC is disabled"):
            spark.run(statement)
    assert stored_files(location) == before

    spark.run(f"drop table {name}")
    dev.delete()
    tidy(table)
    assert any(file.endswith(".crc") for file in before)
    assert_holds_just(table)  # Hadoop's checksums have gone too.
    assert_rows(table, keyed_rows(*MAINS_KEYS))
