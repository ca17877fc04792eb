"""Streams from a real broker and a real database, while the server is killed at random."""

import json
import random
import time
from datetime import date, datetime
from decimal import Decimal

import pytest

from tests.support.brokers import PASSWORD, START_SECONDS, debezium, kafka_broker
from tests.support.events import mirrored
from tests.support.judges import duckdb_scan
from tests.support.postgres import running_postgres
from tests.support.streams import Kafka, Stream, identifier_of
from tests.support.tables import Subject, eventually

pytestmark = [pytest.mark.engines, pytest.mark.full]
PARTITIONS = 3


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with kafka_broker(tmp_path_factory.mktemp("kafka"), PARTITIONS) as running:
        yield running


def crash(server, rng):
    time.sleep(rng.uniform(0, 0.7))
    server.kill()
    server.start()


def test_c9_each_record_lands_once_though_the_server_is_killed_at_random(start_server, broker):
    rng, server = random.Random(1), start_server()
    table, letters = Subject(server, "shop", "log"), Subject(server, "shop", "letters")
    good, bad = [], []
    with Kafka(broker.address) as kafka:
        kafka.send("log", [{"n": -1}])
        stream = Stream(
            table,
            kafka=broker.secure_settings,
            topic="log",
            batch_bytes=20_000,
            dead_letter=identifier_of(letters),
        )
        stream.reach(1)
        for _ in range(15):
            for partition in range(PARTITIONS):
                numbers = range(len(good), len(good) + 1000)
                good += numbers
                bad.append(f"not JSON {len(bad)}".encode())
                records = [{"n": n} for n in numbers]
                records.insert(rng.randrange(1000), bad[-1])
                kafka.send("log", records, partition)
            crash(server, rng)
    stream.reach(1 + len(good) + len(bad), START_SECONDS)
    assert duckdb_scan(table)["n"].to_pylist() == [-1, *good]
    assert duckdb_scan(letters, "value")["value"].to_pylist() == sorted(bad)


def test_a_wrong_password_a_missing_topic_and_a_start_by_time(start_server, broker):
    server = start_server()
    table = Subject(server, "shop")
    wrong = broker.secure_settings | {"sasl.password": PASSWORD + "-not"}
    with Stream(table, kafka=wrong, topic="timed") as stream:
        assert "uthentication" in stream.until("waiting")["reason"]
    with Kafka(broker.address) as kafka:
        with Stream(table, kafka=kafka.settings, topic="timed") as stream:
            assert "Unknown topic" in stream.until("waiting")["reason"]
        kafka.send("timed", [{"n": 1}])
        time.sleep(0.05)
        start = {"timestamp-ms": int(time.time() * 1000)}
        kafka.send("timed", [{"n": 2}])
        with Stream(table, kafka=kafka.settings, topic="timed", start=start) as stream:
            stream.reach(2)
    assert table.rows() == [{"n": 2}]
    assert PASSWORD not in server.log


ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, total numeric(10, 2), loose numeric, day date,
                     at timestamp, zoned timestamptz, big text, blob bytea, tags text[]);
ALTER TABLE orders ALTER big SET STORAGE EXTERNAL, ALTER blob SET STORAGE EXTERNAL,
                   ALTER tags SET STORAGE EXTERNAL;
"""


def insert(key, rng):
    size = rng.choice([1, 1, 3000])  # The long ones are stored out of line.
    at = f"timestamp '2026-03-14 01:02:03.456789' + interval '{key} hours'"
    return (
        f"INSERT INTO orders VALUES ({key}, {rng.randrange(-9999, 9999)} / 100.0, 1.125,"
        f" ({at})::date, {at}, {at}, repeat('{key}', {size}), repeat('ab', {size})::bytea,"
        f" ARRAY[repeat('t', {size}), 'u']) ON CONFLICT DO NOTHING;"
    )


def change(rng):
    key = rng.randrange(60)
    return rng.choice(
        [
            insert(key, rng),
            insert(key, rng),
            f"UPDATE orders SET total = total + 1.01 WHERE id % 20 = {key % 20};",
            f"DELETE FROM orders WHERE id = {key};",
            f"UPDATE orders SET id = {rng.randrange(100, 1 << 30)}"
            f" WHERE id = {key} AND length(big) < 9;",
        ]
    )


def rows_of(database):
    text = database.sql("SELECT to_json(orders) FROM orders ORDER BY id")
    readers = {"loose": str, "day": date.fromisoformat, "blob": lambda v: bytes.fromhex(v[2:])}
    readers |= dict.fromkeys(["at", "zoned"], datetime.fromisoformat)
    rows = [json.loads(line, parse_float=Decimal) for line in text.splitlines()]
    return [{k: readers[k](v) if k in readers else v for k, v in row.items()} for row in rows]


def test_a_mirror_of_postgresql_ends_equal_to_it(start_server, broker, tmp_path):
    rng, server = random.Random(2), start_server()
    table = Subject(server, "public", "orders")
    stream = Stream(
        Subject(server, "$1", "$2"),
        kafka={"bootstrap.servers": broker.address},
        topic_pattern=r"shop\.([^.]+)\.([^.]+)",
        format="debezium",
    )

    def is_equal():
        assert stream.status()["state"] != "failed", stream.status()
        exists = server.http.head(table.iceberg_path).ok
        return exists and table.metadata()["refs"] and mirrored(table) == rows_of(database)

    def churn(rounds):
        for _ in range(rounds):
            database.sql("".join(change(rng) for _ in range(40)))
            crash(server, rng)

    with running_postgres() as database:
        database.sql(ORDERS + "".join(insert(key, rng) for key in range(30)))
        with debezium(tmp_path, database, broker):
            eventually(is_equal, START_SECONDS)
            churn(4)
            eventually(is_equal, START_SECONDS)
            database.sql("TRUNCATE orders; ALTER TABLE orders ADD note text;")
            churn(3)
        # Started again, the connector repeats what it had sent but not yet recorded.
        churn(1)
        with debezium(tmp_path, database, broker):
            churn(4)
            database.sql("UPDATE orders SET note = 'last';")
            eventually(is_equal, START_SECONDS)
        assert len(mirrored(table)) > 20
