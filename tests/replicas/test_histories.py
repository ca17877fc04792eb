"""The mixed load on three replicas and two workers, with PostgreSQL and MinIO."""

import random
import signal
import time

import pytest

from tests.reliability.load import TROUBLED, Load


@pytest.fixture
def processes(fleet, minio):
    """The replicas, and then the workers."""
    fleet.use_s3(minio, minio.new_bucket())
    fleet.flags = ["--marker-delay-ms=500"]
    return [fleet.replica() for _ in range(3)] + [fleet.worker() for _ in range(2)]


@pytest.mark.parametrize("count", [4, pytest.param(60, marks=pytest.mark.full)])
def test_they_act_as_one(fleet, processes, minio, seed, count):
    urls = [replica.url for replica in processes[:3]]
    load = Load(urls[0], seed, storage=fleet.client_properties)
    with load.running(urls):
        load.advance(count)
        load.await_services(urls[0])
    load.check(urls[1])
    load.check_jobs(urls[2])
    load.check_files(processes[2], minio)
    print(load.summary())


def kill(process, postgres):
    process.kill()
    process.start()


def pause(process, postgres):
    process.process.send_signal(signal.SIGSTOP)
    time.sleep(3)  # Longer than a lease.
    process.process.send_signal(signal.SIGCONT)


def crash_database(process, postgres):
    postgres.crash()
    postgres.start()


@pytest.mark.parametrize("rounds", [1, pytest.param(12, marks=pytest.mark.full)])
def test_crashes_and_pauses_lose_nothing(fleet, processes, postgres, minio, seed, rounds):
    replicas, workers = processes[:3], processes[3:]
    urls = [replica.url for replica in replicas]
    load, chance = Load(urls[0], seed, storage=fleet.client_properties), random.Random(seed)
    for _ in range(rounds):
        blows = [(kill, replicas), (kill, workers), (pause, processes), (crash_database, processes)]
        with load.running(urls, TROUBLED):
            for strike, victims in chance.sample(blows, len(blows)):
                load.advance()
                strike(chance.choice(victims), postgres)
            load.advance()
            load.await_services(urls[0])
        load.check(chance.choice(urls))
    load.check_files(replicas[0], minio)
    print(load.summary())
