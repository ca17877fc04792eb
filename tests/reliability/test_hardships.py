"""The mixed load on a machine that fails the server. It must lose nothing, and recover unaided."""

import errno
import random
import resource
import shutil
import time
from contextlib import suppress

import pytest

from tests.reliability.history import Outcome
from tests.reliability.load import CALM, OVERTAKEN, TROUBLED, VERSIONS, Load
from tests.reliability.shim import CHANGES, DATABASE, FILES, GROWS, SYNCS
from tests.support.tables import Subject, eventually

DAY_SECONDS = 24 * 60 * 60
ROUNDS = [1, pytest.param(10, marks=pytest.mark.full)]


def wait_for_failures(load, count):
    goal = load.codes[500] + load.codes[503] + count
    load.wait_until(lambda: load.codes[500] + load.codes[503] >= goal)


def count_attempts(load):
    return sum(load.count(outcome=outcome) for outcome in Outcome)


def assert_recovers(server, load):
    """Also after a crash, which shows whether memory and disk had come to differ."""
    load.check(server.url)
    with load.running([server.url], TROUBLED):  # A job may still be failing what waits for it.
        load.advance()
    for table in VERSIONS:
        Subject(server, load.namespace, table).run("compact", full=True)
    server.kill()
    server.port = 0
    server.start()
    load.check(server.url)
    print(load.summary())


@pytest.mark.parametrize("rounds", ROUNDS)
@pytest.mark.parametrize(
    ("error", "calls"),
    [(errno.ENOSPC, GROWS), (errno.EROFS, GROWS | CHANGES | SYNCS), (errno.EIO, SYNCS)],
    ids=["full", "read-only", "failing-syncs"],
)
def test_a_bad_disk(start_server, shim, seed, error, calls, rounds):
    server = start_server("--marker-delay-ms=50", env=shim.env)
    load = Load(server.url, seed)
    for number in range(rounds):
        with load.running([server.url], TROUBLED):
            load.advance()
        # A disk that fails every call stops each write at its first, and so shows the least.
        for places, one_in in [
            (FILES, 12),
            (DATABASE, 3 + 20 * (number % 2)),
            (FILES | DATABASE, 1),
        ]:
            if places == DATABASE and server.is_on_postgres:  # Its disk is not the server's.
                continue
            failures, goal = shim.orders.failures, count_attempts(load) + 12
            shim.fail(error, calls, places, one_in)
            with load.running([server.url], TROUBLED):
                load.wait_until(lambda goal=goal: count_attempts(load) >= goal)
                load.wait_until(lambda failures=failures: shim.orders.failures > failures)
            shim.mend()
            load.check(server.url)
    assert load.codes[500]
    assert_recovers(server, load)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_descriptors_run_out(start_server, seed, rounds):
    server = start_server()
    load = Load(server.url, seed)
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    for _ in range(rounds):
        with load.running([server.url], TROUBLED):
            load.advance()
            # Lower and lower, so that calls fail at every depth.
            for limit in range(server.descriptors() + 8, 8, -2):
                resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (limit, limits[1]))
                goal = load.codes.total() + 5
                load.wait_until(lambda goal=goal: load.codes.total() >= goal)
            wait_for_failures(load, 6)
            resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
        load.check(server.url)
    assert_recovers(server, load)


def damage(file, chance):
    with suppress(FileNotFoundError), open(file, "r+b") as stream:
        size = stream.seek(0, 2)
        stream.seek(chance.randrange(size + 1))
        match chance.choice(["cut", "overwrite", "overwrite", "remove"]):
            case "cut":
                stream.truncate()
            case "overwrite":
                stream.write(chance.randbytes(min(8, size - stream.tell())))
            case "remove":
                file.unlink()


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_damaged_cache_changes_no_answer(start_server, seed, rounds):
    server = start_server()
    load, chance, cache = Load(server.url, seed), random.Random(seed), server.data_dir / "cache"

    def damage_all():
        files = []
        with suppress(FileNotFoundError):
            files += (path for path in cache.rglob("*") if path.is_file())
        for file in files:
            damage(file, chance)
        return files

    for _ in range(rounds):
        with load.running([server.url]):
            for _ in range(2):
                load.advance()
                eventually(damage_all)
            load.advance()
            shutil.rmtree(cache / "index", ignore_errors=True)
            load.advance()
        load.check(server.url)
        server.stop()
        assert damage_all()
        server.port = 0
        server.start()
        load.check(server.url)


def count_compactions(table):
    return sum(s["summary"]["operation"] == "replace" for s in table.metadata()["snapshots"])


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_clock_that_jumps(start_server, shim, seed, rounds):
    """Not by 3 days: files that an engine is yet to commit would then be orphans by their age."""
    server = start_server("--marker-delay-ms=50", env=shim.env)
    load = Load(server.url, seed)
    with load.running(
        [server.url], (*CALM, *OVERTAKEN)
    ):  # A jump cuts a read's grace period short.
        for offset in [0, 2 * DAY_SECONDS, -2 * DAY_SECONDS, 3600, 0] * rounds:
            shim.orders.clock_offset_s = offset
            load.advance()
    load.check(server.url)

    # Services must come by themselves, and not wait for the clock to reach its old time again.
    shim.orders.clock_offset_s = DAY_SECONDS
    table = Subject.create(server, properties={"frazil.compact.min-files": "2"})
    for offset in (DAY_SECONDS, 0):
        shim.orders.clock_offset_s = offset
        before = count_compactions(table)
        for key in range(3):
            table.write([{"id": offset + key}])
        eventually(lambda before=before: count_compactions(table) > before)
    assert table.metadata()["snapshots"][0]["timestamp-ms"] / 1000 > time.time() + DAY_SECONDS / 2
