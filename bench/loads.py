"""How many loads of a table a server answers, with wrk as the client."""

import re
import subprocess
from collections.abc import Iterator
from statistics import median

from bench import report
from bench.measure import BenchmarkError
from bench.report import Row
from bench.workspace import Workspace
from tests.support.accounts import WITH_AUTH, User
from tests.support.rest import RawTable
from tests.support.server import Server

ROUNDS = 9
CONNECTIONS = 8
SNAPSHOTS = 10
OTHER_PRINCIPALS = 100
COST_GOAL = 0.1


def requests_a_second(url: str, seconds: int, token: str | None = None) -> float:
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", url]
    command += ["-H", f"Authorization: Bearer {token}"] if token else []
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec:\s+([\d.]+)", output)
    if not rate or "Non-2xx" in output or "Socket errors" in output:
        raise BenchmarkError(f"not every load succeeded:\n{output}")
    return float(rate[1])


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
            without.append(requests_a_second(plain_url, seconds))
            for place, token in tokens.items():
                rates[place].append(requests_a_second(guarded.url + table.path, seconds, token))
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
