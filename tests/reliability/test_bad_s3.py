"""The mixed load on a real S3 server, which frazil reaches through a proxy that misbehaves.

Engines and the reader go straight to the server.
"""

import random
from types import SimpleNamespace

import pytest

from tests.reliability.bad_s3 import BadS3
from tests.reliability.load import TROUBLED, Load
from tests.support.judges import listed_files
from tests.support.tables import MANUAL, NO_HISTORY, Subject, eventually


@pytest.fixture
def lake(start_server, minio, shim, seed):
    storage = {
        "s3.endpoint": minio.endpoint,
        "s3.region": minio.region,
        "s3.access-key-id": minio.access_key,
        "s3.secret-access-key": minio.secret_key,
    }
    bucket = f"s3://{minio.new_bucket()}"
    with BadS3(minio, seed) as proxy:
        flags = ["--warehouse", f"{bucket}/w", "--s3-endpoint", proxy.endpoint]
        server = start_server(*flags, env=minio.env | shim.env, client_properties=storage)
        yield SimpleNamespace(server=server, proxy=proxy, storage=storage, bucket=bucket)
        server.stop()


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.full)])
def test_the_load_loses_nothing(lake, minio, seed, count):
    server, proxy = lake.server, lake.proxy
    load = Load(server.url, seed, storage=lake.storage)
    proxy.share = 0.2
    with load.running([server.url], TROUBLED):
        load.advance(count)
        load.wait_until(lambda: all(proxy.struck[fault] >= count for fault in proxy.FAULTS))
        load.await_services(server.url)
    proxy.share = 0
    server.kill()  # Or its caches could hide a file that never landed.
    server.port = 0
    server.start()
    load.check(server.url)
    load.check_files(server, minio)
    print(load.summary(), proxy.struck)


@pytest.mark.parametrize(
    "faults", [["reset_after"], pytest.param(BadS3.FAULTS, marks=pytest.mark.full)]
)
def test_an_upload_in_parts_when_every_first_attempt_fails(lake, seed, faults):
    table = Subject.create(lake.server)
    chance = random.Random(seed)
    rows = [{"id": key, "v": chance.randbytes(500_000).hex()} for key in range(10)]
    table.set_properties({"write.parquet.compression-codec": "uncompressed"})
    for fault in faults:
        lake.proxy.planned = [fault, "forward"] * 50
        table.write(rows, op="overwrite-table")
        lake.proxy.planned = []
        assert table.load().scan().to_arrow().to_pylist() == rows


def test_keys_that_a_bulk_delete_missed_are_deleted_later(lake, minio):
    table = Subject.create(lake.server, properties=MANUAL | NO_HISTORY)
    for value in "xyab":
        table.write([{"id": 1, "v": value}], op="overwrite-table")
    lake.proxy.refuses_keys = True

    def clean_is_refused():
        reply = lake.server.http.post(f"{table.path}/services/clean?wait=true")
        return "AccessDenied" in reply.json().get("error", "")

    eventually(clean_is_refused)
    missed = {f"{lake.bucket}/{key}" for key in lake.proxy.refused_keys if "/markers/" not in key}
    location = table.metadata()["location"]
    assert missed and missed <= listed_files(location, minio)
    assert lake.proxy.deleted_keys, "no bulk delete failed only in part"
    lake.proxy.refuses_keys = False
    eventually(lambda: table.run("clean") and not missed & listed_files(location, minio))
    assert table.load().scan().to_arrow().to_pylist() == [{"id": 1, "v": "b"}]


def test_a_clock_that_the_store_would_refuse(lake, shim):
    table = Subject.create(lake.server)
    for offset in (3600, -3600, 0):
        shim.orders.clock_offset_s = offset
        assert table.write([{"id": offset}]) == {"inserted": 1}


@pytest.mark.full
def test_a_stall_is_given_up_on(lake):
    table = Subject.create(lake.server)
    lake.proxy.stall_seconds, lake.proxy.planned = 600, ["stall"] * 2
    table.write([{"id": 1, "v": "a"}])
    assert table.load().scan().to_arrow().to_pylist() == [{"id": 1, "v": "a"}]
