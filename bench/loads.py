"""How many loads of a table a server answers, with wrk as the client."""

import json
import time
from collections.abc import Iterator
from statistics import median

from bench import accounts, report
from bench.measure import Connection, expect_equal, wrk
from bench.report import Row
from bench.workspace import SERVICES_OFF, Workspace, add_files, create_table, route
from tests.support.accounts import WITH_AUTH, User
from tests.support.rest import RawTable
from tests.support.server import Server

ROUNDS = 9
SNAPSHOTS = 10
OTHER_PRINCIPALS = 100
COST_GOAL = 0.1


def table_with_history(server: Server) -> RawTable:
    table = RawTable(server.http, server.new_namespace())
    table.create(properties={"frazil.services.enabled": "false"})
    for _ in range(SNAPSHOTS):
        table.append()
    return table


def authentication(space: Workspace) -> Iterator[Row]:
    """what tokens and grants cost loadTable"""
    with space.server() as plain, space.server(*WITH_AUTH) as guarded:
        plain_url = plain.url + table_with_history(plain).path
        table = table_with_history(guarded)
        for _ in range(OTHER_PRINCIPALS):
            User(guarded).may("read", guarded.new_namespace())
        tokens = {
            "its namespace": User(guarded).may("read", table.namespace).token,
            "the table": User(guarded).may("read", table.namespace, table=table.name).token,
        }
        seconds = 1 if space.is_quick else 2
        without: list[float] = []
        rates: dict[str, list[float]] = {place: [] for place in tokens}
        for _ in range(ROUNDS):
            without.append(wrk(plain_url, seconds).rate)
            for place, token in tokens.items():
                rates[place].append(wrk(guarded.url + table.path, seconds, token=token).rate)
    for place, rate in rates.items():
        share = median(rate) / median(without)
        yield Row(
            f"loadTable with a token and a grant on {place}",
            report.spread(rate, "a second", 1),
            yardstick=f"No authentication: {report.spread(without, 'a second', 1)}",
            ratio=f"{share:.1%} of the rate",
            goal=f"over {1 - COST_GOAL:.0%}",
            is_met=share > 1 - COST_GOAL,
        )


def while_compacting(space: Workspace) -> Iterator[Row]:
    """loadTable's 99th percentile while another table is being rewritten"""
    idle: list[float] = []
    busy: list[float] = []
    with space.server() as server, Connection(server.port) as connection:
        url = server.url + table_with_history(server).path
        properties = SERVICES_OFF | {"frazil.cluster.by": "name"}  # So that nothing is just copied.
        large = create_table(server, "large", accounts.SCHEMA, properties)
        add_files(large, accounts.account_files(space, 10_000_000))
        for _ in range(5):
            idle.append(wrk(url, 1, connections=1).p99_seconds)
            connection.request("POST", route(large, "services/cluster?full=true"))
            job = json.load(connection.getresponse())
            path = f"/frazil/v1/jobs/{job['id']}"
            while connection.call("GET", path)["state"] == "queued":
                time.sleep(0.01)
            busy.append(wrk(url, 1, connections=1).p99_seconds)
            job = connection.call("GET", path)
            expect_equal(f"the state of {job} after the loads", job["state"], "running")
            connection.request("DELETE", path)
            connection.getresponse().read()
            connection.call("GET", f"{path}?wait=true")
    subject = "loadTable's 99th percentile on one connection, while a table is rewritten"
    yield report.growth(subject, busy, "frazil, idle", idle, goal=3)
