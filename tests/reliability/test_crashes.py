"""kill -9 under the mixed load."""

import os
import random
import time

import pytest

from tests.reliability.history import Outcome
from tests.reliability.load import CALM, NO_REPLY, Load

LONG_RUN = int(os.environ.get("FRAZIL_CRASHES", 1000))


def crash(server, shim, load, chance):
    """A moment at random often finds the server idle, so most crashes come at a disk call."""
    goal = load.count() + chance.randrange(6)
    with load.running([server.url], (*CALM, NO_REPLY)):
        load.wait_until(lambda: load.count() >= goal)
        if chance.random() < 0.75:
            shim.orders.calls_to_live = chance.randrange(1, 300)
            load.wait_until(lambda: server.process.poll() is not None)
        else:
            time.sleep(chance.uniform(0, 0.05))
        load.halted.set()
        server.kill()
    server.port = 0  # Another process may have taken the old one.
    server.start()


@pytest.mark.parametrize("rounds", [5, pytest.param(LONG_RUN, marks=pytest.mark.full)])
def test_kill_9_loses_nothing(start_server, shim, seed, rounds):
    server = start_server("--marker-delay-ms=50", env=shim.env)
    load, chance = Load(server.url, seed), random.Random(seed)
    with load.running([server.url]):
        load.advance()
    for _ in range(rounds):
        crash(server, shim, load, chance)
        load.check(server.url)
    with load.running([server.url]):
        load.advance()
        load.await_services(server.url)
    load.check(server.url)
    load.check_files(server)
    print(load.summary())
    assert rounds < 20 or load.count(outcome=Outcome.UNKNOWN), "no crash cut a write short"
