"""The routes for looking around: the catalog's tree, a table's layout, and rows as Parquet."""

import io

import pyarrow.parquet as pq
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import (
    DayTransform,
    HourTransform,
    IdentityTransform,
    MonthTransform,
    YearTransform,
)
from pyiceberg.types import LongType, NestedField, StringType, TimestampType

from tests.support.accounts import WITH_AUTH, User
from tests.support.rest import RawTable, RawView, ok, refused
from tests.support.tables import Subject

PARQUET = {"Accept": "application/vnd.apache.parquet"}
SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "text", StringType()),
    *(NestedField(i, name, TimestampType()) for i, name in enumerate("ymdh", 3)),
    identifier_field_ids=[1],
)


def test_the_tree_has_what_a_caller_may_know_of(start_server):
    server = start_server(*WITH_AUTH)
    for levels in (["b", "inner"], ["a"]):
        ok(server.http.post("/v1/namespaces", json={"namespace": levels}))
    for namespace, name in [("b", "t"), ("b\x1finner", "t"), ("b\x1finner", "u")]:
        RawTable(server.http, namespace, name).create()
    RawView(server.http, "b").create()

    def tree(http):
        return [[*shelf.values()] for shelf in ok(http.get("/frazil/v1/tree"))["namespaces"]]

    inner = ["b", "inner"]
    assert tree(server.http) == [[["a"], [], []], [["b"], ["t"], ["v"]], [inner, ["t", "u"], []]]
    user = User(server).may("read", "b\x1finner", table="u")
    assert tree(user.http) == [[["b"], [], []], [inner, ["u"], []]]


def test_the_layout_counts_the_files_that_pyiceberg_finds(server):
    transforms = [YearTransform(), MonthTransform(), DayTransform(), HourTransform()]
    fields = [PartitionField(i, 1000 + i, t, str(t)) for i, t in enumerate(transforms, 3)]
    subject = Subject.create(server, SCHEMA, partition_spec=PartitionSpec(*fields))
    subject.write([{"id": 0}])
    subject.write([{"id": i} | dict.fromkeys("ymdh", "1969-12-31T23:00") for i in range(1, 9000)])
    with subject.load().update_spec() as change:
        change.add_field("text", IdentityTransform(), "text")
    subject.write([{"id": 1, "text": "a/b"}])

    layout = ok(server.http.get(f"{subject.path}/layout"))
    sizes = [task.file.file_size_in_bytes for task in subject.load().scan().plan_files()]
    lower = 0
    for group in layout["file-sizes"]:
        within = [size for size in sizes if lower < size <= (group["up-to-bytes"] or 2**63)]
        assert (group["data-files"], group["bytes"]) == (len(within), sum(within))
        lower = group["up-to-bytes"]
    assert sum(group["data-files"] > 0 for group in layout["file-sizes"]) == 2

    largest, *others = layout["partitions"]
    assert [*largest["partition"].values()] == ["1969", "1969-12", "1969-12-31", "1969-12-31-23"]
    assert (largest["records"], largest["bytes"], layout["partition-count"]) == (
        8999,
        max(sizes),
        3,
    )
    assert {(one["spec-id"], one["partition"].get("text")) for one in others} == {
        (0, None),
        (1, "a/b"),
    }
    assert ok(server.http.get(f"{subject.path}/layout?limit=1"))["partitions"] == [largest]
    assert (subject.status()["records"], subject.status()["rows"]) == (9001, 9000)


def test_rows_come_as_parquet_when_asked(server):
    subject = Subject.create(server, SCHEMA)
    subject.write([{"id": i, "text": str(i)} for i in range(5)])

    def ids(reply):
        assert reply.headers["Frazil-Snapshot-Id"] == subject.status()["snapshot-id"]
        return pq.read_table(io.BytesIO(reply.content))["id"].to_pylist()

    http, path = server.http, subject.path
    assert ids(http.get(f"{path}/rows?format=parquet&limit=3")) == [0, 1, 2]
    assert ids(http.get(f"{path}/rows/4", headers=PARQUET)) == [4]
    assert ids(http.post(f"{path}/lookup", data="id\n3\n9\n1\n", headers=PARQUET)) == [3, 1]
    refused(http.get(f"{path}/rows/9", headers=PARQUET), 404, "No row", "NoSuchRowException")
    refused(http.get(f"{path}/rows/4?locations=true", headers=PARQUET), 400, "only as NDJSON")


def test_the_console_serves_only_its_own_files(guarded):
    http = User(guarded).http
    assert http.get("/console/main.js").headers["Content-Type"].startswith("text/javascript")
    refused(http.get("/console/..%2Fopenapi.yaml"), 404, "no file", "NotFoundException")
