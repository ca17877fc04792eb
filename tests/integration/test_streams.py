"""Streams from Kafka, on librdkafka's mock cluster."""

import json
import random
import subprocess
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from tests.support.events import UNAVAILABLE, column, decimal_column, event, mirrored, with_schema
from tests.support.judges import duckdb_scan, pyiceberg_rows
from tests.support.registry import Registry
from tests.support.rest import ok, refused, update
from tests.support.server import BINARY, clean_environment
from tests.support.streams import STREAMS, Kafka, Stream, definition, identifier_of
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually


@pytest.fixture(scope="module")
def kafka():
    with Kafka() as cluster:
        cluster.settings["fetch.wait.max.ms"] = "10"  # The mock always waits this long.
        yield cluster


@pytest.fixture
def table(server, namespace):
    return Subject(server, namespace)


def numbered(first, end):
    return [{"n": n} for n in range(first, end)]


def numbers(table):
    return duckdb_scan(table)["n"].to_pylist()


def test_json_makes_and_evolves_a_table_and_a_tombstone_deletes(kafka, table):
    topic = kafka.new_topic(2)
    kafka.send(topic, [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}, {"id": 4}])
    with Stream(table, kafka=kafka.settings, topic=topic, key=["id"]) as stream:
        stream.reach(3)
        wrapped = {"schema": None, "payload": {"id": 3, "w": 1}}
        kafka.send(topic, [wrapped, (b"2", None), ({"id": 4}, None)], partition=1)
        stream.reach(6)
        assert stream.status()["records"] == 6
    assert mirrored(table) == [{"id": 1, "v": "a", "w": None}, {"id": 3, "v": None, "w": 1}]


def test_batches_close_by_size_and_otherwise_wait(kafka, table):
    topic = kafka.new_topic()
    kafka.send(topic, [{"n": n, "pad": "x" * 1000} for n in range(11)])
    slow = {"batch_ms": 3_600_000, "batch_bytes": 3000}
    with Stream(table, kafka=kafka.settings, topic=topic, **slow) as stream:
        stream.reach(9)
        assert stream.status()["lag"] == 2
    assert [s["summary"]["added-records"] for s in table.metadata()["snapshots"]] == ["3"] * 3


def test_pause_resume_start_and_lag(kafka, table, server):
    topic = kafka.new_topic()
    kafka.send(topic, numbered(0, 3))
    with Stream(table, kafka=kafka.settings, topic=topic, start="latest") as stream:
        stream.reach(3)
        kafka.send(topic, numbered(3, 5))
        stream.reach(5)
        stream.pause()
        kafka.send(topic, numbered(5, 9))
        eventually(lambda: stream.status()["lag"] == 4)
        metrics = server.http.get("/metrics").text.splitlines()
        assert f'frazil_stream_lag{{stream="{stream.name}"}} 4' in metrics
        assert f'frazil_stream_state{{stream="{stream.name}",state="paused"}} 1' in metrics
        assert "# TYPE frazil_row_batches_total counter" in metrics
        assert numbers(table) == [3, 4]
        stream.resume(start={"offsets": [{"partition": 0, "offset": 7}]})
        stream.reach(9)
        stream.pause()
        stream.resume()
        kafka.send(topic, numbered(9, 10))
        stream.reach(10)
        assert numbers(table) == [3, 4, 7, 8, 9]
        stream.resume(start="earliest")
        eventually(lambda: len(numbers(table)) == 15)
        stream.resume(start={"offsets": [{"partition": 0, "offset": 99}]})
        assert "offset 99: the broker has no such offset" in stream.until("failed")["reason"]


def test_c9_an_old_consumer_can_neither_repeat_nor_rewind(kafka, start_server):
    server = start_server()
    table, topic = Subject(server, "shop"), kafka.new_topic()
    kafka.send(topic, numbered(100, 110))
    stream = Stream(table, kafka=kafka.settings, topic=topic)
    stream.reach(10)
    server.kill()
    server.start()
    kafka.send(topic, numbered(110, 120))
    stream.reach(20)
    assert numbers(table) == list(range(100, 120))

    # Both servers now read the same records from the same offsets, and race to land them.
    other = start_server(*server.shared_flags())
    eventually(lambda: ok(other.http.get(stream.path))["status"]["lag"] == 0)
    for first in range(120, 160, 5):
        kafka.send(topic, numbered(first, first + 5))
    stream.reach(60)
    other.stop()
    assert numbers(table) == list(range(100, 160))


def test_m9_offsets_outlive_compaction_expiry_and_the_stream_itself(kafka, start_server):
    server = start_server()
    table = Subject.create(server, properties=MANUAL | NO_HISTORY)
    topic = kafka.new_topic()
    members = {"name": "m9", "kafka": kafka.settings, "topic": topic, "op": "append"}
    with Stream(table, **members) as stream:
        for first in (0, 50):
            kafka.send(topic, [{"id": n} for n in range(first, first + 50)])
            stream.reach(first + 50)
    table.load().delete("id = 0")
    table.run("compact", full="true")
    table.run("clean")
    table.run("clean")
    assert len(table.metadata()["snapshots"]) == 1
    server.restart()
    kafka.send(topic, [{"id": 100}])
    with Stream(table, **members, start={"offsets": [{"partition": 0, "offset": 90}]}) as stream:
        stream.reach(101)
    assert [row["id"] for row in mirrored(table)] == list(range(1, 101))


def test_a_rollback_takes_the_offsets_back_with_the_rows(kafka, table):
    topic = kafka.new_topic()
    with Stream(table, kafka=kafka.settings, topic=topic) as stream:
        for n in range(2):
            kafka.send(topic, numbered(n, n + 1))
            stream.reach(n + 1)
        first = table.metadata()["snapshots"][0]["snapshot-id"]
        table.commit(update("set-snapshot-ref", ref_name="main", snapshot_id=first, type="branch"))
        kafka.send(topic, numbered(2, 3))
        stream.reach(3)
    assert numbers(table) == [0, 1, 2]


@pytest.mark.parametrize("later", [[], [3]])
def test_a_rollback_or_a_drop_also_takes_back_a_start(kafka, table, later):
    topic = kafka.new_topic()
    with Stream(table, kafka=kafka.settings, topic=topic) as stream:
        for n in range(2):
            kafka.send(topic, numbered(n, n + 1))
            stream.reach(n + 1)
        stream.pause()
        kafka.send(topic, [{"n": n} for n in [2, *later]])
        stream.resume(start={"offsets": [{"partition": 0, "offset": 3}]})
        stream.reach(3 + len(later))
        stream.pause()
        assert numbers(table) == [0, 1, *later]
        first = table.metadata()["snapshots"][0]["snapshot-id"]
        table.commit(update("set-snapshot-ref", ref_name="main", snapshot_id=first, type="branch"))
        stream.resume()
        stream.reach(3 + len(later))
        stream.pause()
        assert numbers(table) == [0, 1, 2, *later]
        assert table.server.http.delete(table.iceberg_path).status_code == 204
        stream.resume()
        stream.reach(3 + len(later))
        assert numbers(table) == [0, 1, 2, *later]


def test_a_stray_record_is_not_held_against_the_events_after_it(kafka, server):
    table, topic = Subject.create(server), kafka.new_topic()
    letters = Subject(server, table.identifier[0], "letters")
    kafka.send(topic, [{"hello": 1}, *(event("c", {"id": n, "v": "a"}, 1) for n in range(2))])
    members = {"format": "debezium", "dead_letter": identifier_of(letters), "batch_ms": 200}
    with Stream(table, kafka=kafka.settings, topic=topic, **members) as stream:
        stream.reach(3)
    assert [letter["offset"] for letter in pyiceberg_rows(letters)] == [0]
    assert mirrored(table) == [{"id": n, "v": "a"} for n in range(2)]


def test_a_float_column_widens_with_its_source(kafka, table):
    topic = kafka.new_topic()
    with Stream(table, kafka=kafka.settings, topic=topic, format="debezium", key=["id"]) as stream:
        for key, (kind, x) in enumerate([("float", 0.5), ("double", 0.123456789012)]):
            change = event("c", {"id": key, "x": x}, 1)
            kafka.send(topic, [with_schema(change, column("id", "int32"), column("x", kind))])
            stream.reach(key + 1)
    assert [row["x"] for row in mirrored(table)] == [0.5, 0.123456789012]


def test_a_bad_record_stops_the_stream_at_its_offset(kafka, start_server):
    server = start_server()
    table, topic = Subject.create(server), kafka.new_topic()
    kafka.send(topic, [{"id": 0}, {"id": 1}, {"id": "two"}, {"id": 3}])
    stream = Stream(table, kafka=kafka.settings, topic=topic)
    reason = stream.until("failed")["reason"]
    assert reason.startswith(f'topic {topic}, partition 0, offset 2: column id: "two" is not')
    server.restart()
    assert stream.status()["reason"] == reason
    eventually(lambda: stream.status()["lag"] == 2)
    stream.resume(start={"offsets": [{"partition": 0, "offset": 3}]})
    stream.reach(4)
    assert [row["id"] for row in mirrored(table)] == [0, 1, 3]


def test_c5_c6_bad_records_go_to_the_dead_letter_table(kafka, server):
    check = json.dumps({"type": "not-eq", "term": "v", "value": "forbidden"})
    table = Subject.create(server, properties=MANUAL | {"frazil.check.v": check})
    letters, topic = Subject(server, table.identifier[0], "letters"), kafka.new_topic()
    records = [
        ({"id": 1}, event("c", {"id": 1, "v": "a"}, 1)),
        (b"\xff", b"{not JSON"),
        ({"id": 2}, event("u", {"id": 2, "v": UNAVAILABLE}, 2)),
        ({"id": 1}, event("d", {"id": 1}, 3)),
        ({"id": 1}, None),
        b"",
        ({"id": 4}, event("c", {"id": 4, "v": "forbidden"}, 4)),
        ({"id": 3}, event("c", {"id": 3, "v": "c"}, 5)),
        event("c", {"v": "no key"}, 6),
    ]
    kafka.send(topic, records)
    members = {"format": "debezium", "dead_letter": identifier_of(letters)}
    with Stream(table, kafka=kafka.settings, topic=topic, **members) as stream:
        stream.reach(len(records))
        assert stream.status()["dead-letters"] == 5
        stream.resume(start="earliest")
        eventually(lambda: stream.status()["records"] == len(records))
    assert mirrored(table) == [{"id": 3, "v": "c"}]
    found = {row["offset"]: row for row in pyiceberg_rows(letters)}
    assert len(letters.rows()) == 5
    assert (found[1]["source"], found[1]["key"], found[1]["value"]) == (topic, *records[1])
    words = {1: "not valid JSON", 2: "unchanged value", 5: "JSON", 6: "check", 8: "key is missing"}
    assert {at: words[at] in found[at]["reason"] for at in found} == dict.fromkeys(words, True)


def test_a_fault_of_the_table_is_no_records(kafka, table, server):
    letters, topic = Subject(server, table.identifier[0], "letters"), kafka.new_topic()
    kafka.send(topic, [event("c", {"id": 1}, 1)])
    members = {"format": "debezium", "dead_letter": identifier_of(letters)}
    with Stream(table, kafka=kafka.settings, topic=topic, **members) as stream:
        assert "need a table with a key" in stream.until("failed")["reason"]
    assert not server.http.head(letters.iceberg_path).ok


def test_r4_a_pattern_maps_topics_to_tables_as_it_is_told(kafka, server, namespace):
    for key, name in enumerate(["db.a.b.t", "db.a.u", "xdb.a.v"]):
        topic = kafka.new_topic(name=name)
        kafka.send(topic, [({"id": key}, event("r", {"id": key}, 1))])
    kafka.send(kafka.new_topic(name="db.a.beat"), [({"serverName": "db"}, {"ts_ms": 1})])
    members = {"topic_pattern": r"db\.(.+)\.([^.]+)", "format": "debezium"}
    with Stream(Subject(server, f"{namespace}$1", "$2"), kafka=kafka.settings, **members) as stream:
        stream.reach(3)
    assert mirrored(Subject(server, f"{namespace}a", "u")) == [{"id": 1}]
    assert len(ok(server.http.get(f"/v1/namespaces/{namespace}a/tables"))["identifiers"]) == 1
    assert mirrored(Subject(server, f"{namespace}a.b", "t")) == [{"id": 0}]


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_avro_with_a_registry(kafka, table, server):
    moment = datetime(2026, 3, 14, 1, 2, 3, 4000, tzinfo=UTC)
    columns = {
        "n": ("int", 1),
        "ok": ("boolean", True),
        "ratio": ("float", 0.25),
        "maybe": (["null", "double"], None),
        "raw": ({"type": "fixed", "name": "two", "size": 2}, b"\xff\x00"),
        "suit": ({"type": "enum", "name": "suit", "symbols": ["A", "B"]}, "B"),
        "price": (logical("bytes", "decimal", precision=9, scale=2), Decimal("-1.28")),
        "day": (logical("int", "date"), date(2026, 3, 14)),
        "clock": (logical("int", "time-millis"), time(1, 2, 3, 4000)),
        "at": (logical("long", "timestamp-millis"), moment),
        "token": (logical("string", "uuid"), uuid.UUID(int=7)),
        "tags": ({"type": "array", "items": ["null", "string"]}, ["a", None]),
        "counts": ({"type": "map", "values": "long"}, {"k": 1}),
        "either": (["null", "long", "string"], "text"),
        "place": ("point", {"x": 1}),
    }
    row = {name: value for name, (_, value) in columns.items()}
    letters, topic = Subject(server, table.identifier[0], "letters"), kafka.new_topic()
    with Registry() as registry:
        schema = record("row", **{name: kind for name, (kind, _) in columns.items()})
        first = registry.record(registry.add(schema, point=record("point", x="int")), row)
        second = registry.record(
            registry.add(record("row", n="long", w="int")), {"n": 1 << 40, "w": 2}
        )
        members = {"format": "avro", "schema_registry": registry.settings}
        members |= {"dead_letter": identifier_of(letters)}
        with Stream(table, kafka=kafka.settings, topic=topic, **members) as stream:
            kafka.send(topic, [first])
            stream.reach(1)
            (found,) = table.load().scan().to_arrow().to_pylist()
            either = {"long": None, "string": "text"}
            assert found == row | {"counts": [("k", 1)], "either": either}
            registry.is_down = True
            kafka.send(topic, [second, first[:-3], first + b"!", b"\0\0\0\0\x63", {"n": 3}])
            assert "registry answers 503" in stream.until("waiting")["reason"]
            registry.is_down = False
            stream.reach(6)
    assert duckdb_scan(table, "n, w").to_pylist() == [{"n": 1, "w": None}, {"n": 1 << 40, "w": 2}]
    reasons = duckdb_scan(letters, '"offset", reason')["reason"].to_pylist()
    words = ["too short", "1 bytes follow", "no such schema", "a zero byte"]
    assert [word in reason for word, reason in zip(words, reasons, strict=True)] == [True] * 4


def test_c8_debezium_in_avro(kafka, table):
    at = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    loose = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    value = record("Value", id="int", at=at, loose=loose)
    schema = record(
        "Envelope",
        before=["null", value],
        after=["null", "Value"],
        source=record("Source", lsn=["null", "long"]),
        op="string",
    )
    topic = kafka.new_topic()
    with Registry() as registry:
        keys, values = registry.add(record("Key", id="int")), registry.add(schema)

        def change(op, key, micros, lsn):
            row = {"id": key, "at": micros, "loose": {"scale": 2, "value": b"\x27\x0f"}}
            return registry.record(keys, row), registry.record(values, event(op, row, lsn))

        changes = [("u", 1, 1700000000123000, 2), ("c", 1, 0, 1), ("c", 2, 0, 3), ("d", 2, 0, 4)]
        kafka.send(topic, [change(*parts) for parts in changes])
        members = {"format": "debezium", "schema_registry": registry.settings}
        with Stream(table, kafka=kafka.settings, topic=topic, **members) as stream:
            stream.reach(4)
    moment = datetime(2023, 11, 14, 22, 13, 20, 123000)
    assert mirrored(table) == [{"id": 1, "at": moment, "loose": "99.99"}]


@pytest.mark.parametrize("is_avro", [False, True])
def test_no_damaged_record_is_lost(kafka, table, server, is_avro):
    rng, topic = random.Random(1), kafka.new_topic()
    letters = Subject(server, table.identifier[0], "letters")
    members = {"op": "append", "evolve": False, "dead_letter": identifier_of(letters)}
    with Registry() as registry:
        if is_avro:
            price = logical("bytes", "decimal", precision=9, scale=2)
            items = {"type": "array", "items": {"type": "map", "values": ["null", "int", "string"]}}
            schema_id = registry.add(record("row", n="long", price=price, items=items))
            row = {"n": 1, "price": Decimal("1.50"), "items": [{"a": 1, "b": "c"}, {"d": None}]}
            whole = registry.record(schema_id, row)
            members |= {"format": "avro", "schema_registry": registry.settings}
        else:
            counts = column("m", "map", keys={"type": "int32"}, values={"type": "bytes"})
            day = column("day", "int32", "io.debezium.time.Date")
            row = {"price": "Jw8=", "m": [[1, "AA=="]], "day": 5}
            wrapped = with_schema(event("c", row), decimal_column("price", 2), counts, day)
            whole = json.dumps({"schema": wrapped["schema"]["fields"][1], "payload": row}).encode()
            members |= {"format": "debezium"}
        damaged = [bytearray(whole) for _ in range(300)]
        for one in damaged:
            one[rng.randrange(len(one))] = rng.choice([*whole, 0xFF])
        with Stream(table, kafka=kafka.settings, topic=topic, **members) as stream:
            kafka.send(topic, [whole])
            stream.reach(1)
            kafka.send(topic, map(bytes, damaged))
            stream.reach(301)
    assert 1 < len(table.rows()) == 301 - len(letters.rows()) < 301


def test_a_broker_that_is_down_is_reported_and_waited_for(table):
    with Kafka() as own:
        topic = own.new_topic()
        own.send(topic, numbered(0, 2))
        own.do("down")
        with Stream(table, kafka=own.settings, topic=topic) as stream:
            status = stream.until("waiting")
            assert (status["reason"][:21], status["lag"]) == ("Kafka does not answer", None)
            own.do("up")
            stream.reach(2)
            assert stream.status()["state"] == "running"


def test_secrets_are_never_shown_or_logged(kafka, table, server):
    secrets = {"sasl.password": "hush-1", "ssl.key.password": "hush-2"}
    registry = {"url": "http://" + kafka.settings["bootstrap.servers"], "token": "hush-3"}
    members = {"topic": kafka.new_topic(), "format": "avro", "schema_registry": registry}
    with Stream(table, kafka=kafka.settings | secrets, **members) as stream:
        shown = ok(server.http.get(stream.path))
        assert shown["kafka"] == kafka.settings | dict.fromkeys(secrets, "(hidden)")
        texts = [server.http.get(path).text for path in (STREAMS, "/metrics")]
    unfit = kafka.settings | {"security.protocol": "ssl", "ssl.key.pem": "hush-4"}
    for body in (json.dumps(definition(table, kafka=unfit, topic="t")), '{"a": "hush-5'):
        reply = server.http.post(STREAMS, data=body)
        assert reply.status_code == 400
        texts.append(reply.text)
    assert "hush" not in "".join(texts) + server.log


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"kafka": {"plugin.library.paths": "absent"}}, "could load code"),
        ({"kafka": {"ssl.engine.location": "absent"}}, "could load code"),
        ({"kafka": {"ssl.providers": "absent"}}, "could load code"),
        ({"kafka": {"sasl.kerberos.kinit.cmd": "true"}}, "run a command"),
        ({"kafka": {"auto.offset.reset": "latest"}}, "keeps the offsets itself"),
        ({"kafka": {"security.protocol": "carrier"}}, "security.protocol"),
        ({"topic": "a b"}, "topic must be"),
        ({"topic": None, "topic-pattern": "("}, "topic-pattern"),
        ({"topic": None, "topic-pattern": "a", "table": {"namespace": ["a"], "name": "$1"}}, "$1"),
        ({"table": "shop.orders"}, "table"),
        ({"format": "avro"}, "schema-registry"),
        ({"dead_letters": {}}, "is unknown"),
        ({"start": "newest"}, "start must be"),
        ({"options": {"epoch-unit": "weeks"}}, "epoch-unit"),
    ],
)
def test_an_unfit_definition_is_refused(kafka, table, server, members, words):
    body = definition(table, topic="t") | members
    body["kafka"] = kafka.settings | members.get("kafka", {})
    refused(server.http.post(STREAMS, json=body), 400, words)
    assert server.http.get(f"{STREAMS}/{body['name']}").status_code == 404


def test_the_command_line(kafka, table, server):
    def frazil(line, code=0):
        command = [BINARY, "stream", *line.split(), "--server", server.url]
        done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    topic, brokers = kafka.new_topic(), kafka.settings["bootstrap.servers"]
    kafka.send(topic, numbered(0, 3))
    create = f"create cli --brokers {brokers} --topic {topic} --table {'.'.join(table.identifier)}"
    assert json.loads(frazil(f"{create} --key n --start 0:1 --batch-ms 20 --json"))["key"] == ["n"]
    assert "already exists" in frazil(create, code=7)
    eventually(lambda: json.loads(frazil("show cli --json"))["status"]["records"] == 2)
    assert json.loads(frazil("pause cli --json"))["status"]["state"] == "paused"
    assert ["cli", "paused"] in [line.split()[:2] for line in frazil("list").splitlines()]
    frazil("resume cli --start earliest")
    eventually(lambda: numbers(table) == [0, 1, 2])
    assert "did you mean cli?" in frazil("show cly", code=4)
    assert frazil("delete cli --dry-run").startswith("Would delete stream cli\n")
    assert frazil("delete cli") == "Deleted stream cli\n"
    assert "Stream does not exist: cli" in frazil("show cli", code=4)
    assert "NAME is missing" in frazil("show", code=2)


def created(key):
    return event("c", {"id": key}, key)


DEBEZIUM = {"format": "debezium"}
UNFIT = {
    "truncate": ([event("t", None, 1), created(2)], DEBEZIUM | {"op": "append"}, "truncate"),
    "no key": ([{"v": 1}], {"key": ["id"]}, 'the key "id"'),
    "nested key": ([event("c", {"id": {"a": 1}}, 1)], DEBEZIUM | {"key": ["id"]}, 'the key "id"'),
    "no column": ([{}], {}, "no columns"),
    "reserved name": ([{"id": 1, "_file": "a"}], {}, "_file"),
}


@pytest.mark.parametrize("case", UNFIT)
def test_an_unfit_first_record_is_named_or_set_aside(kafka, table, case):
    records, members, words = UNFIT[case]
    topic, letters = kafka.new_topic(), Subject(table.server, table.identifier[0], "letters")
    members = members | {"kafka": kafka.settings, "topic": topic}
    kafka.send(topic, records)
    with Stream(table, **members) as stream:
        reason = stream.until("failed")["reason"]
        assert reason.startswith(f"topic {topic}, partition 0, offset 0: ") and words in reason
    with Stream(table, dead_letter=identifier_of(letters), **members) as stream:
        stream.reach(len(records))
        kafka.send(topic, [created(3) if "format" in members else {"id": 3}])
        stream.reach(len(records) + 1)
    (letter,) = pyiceberg_rows(letters)
    assert letter["offset"] == 0 and words in letter["reason"]
    assert sorted(row["id"] for row in table.rows()) == [2, 3][-len(records) :]
