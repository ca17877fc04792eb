"""The mixed load with no fault, where every request but a stale commit must succeed."""

import pytest

from tests.reliability.load import Load


@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.full)])
def test_two_servers_act_as_one(start_server, seed, count):
    first = start_server()
    second = start_server(*first.shared_flags())
    load = Load(first.url, seed)
    with load.running([first.url, second.url]):
        load.advance(count)
        load.await_services(first.url)
    load.check(second.url)
    load.check_jobs(first.url)
    load.check_files(second)
    print(load.summary())
