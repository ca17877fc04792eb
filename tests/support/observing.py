"""What an operator sees of a server: its metrics and its log."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.support.rest import Json
from tests.support.server import Server


class Metrics:
    """One scrape, as Prometheus's own client parses it."""

    def __init__(self, server: Server) -> None:
        reply = server.http.get("/metrics")
        assert reply.status_code == 200, reply.text
        self.text = reply.text
        self.families = list(text_string_to_metric_families(reply.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def total(self, name: str, **labels: str) -> float:
        """Of the samples that have these labels."""
        return sum(
            sample.value
            for sample in self.samples
            if sample.name == f"frazil_{name}" and labels.items() <= sample.labels.items()
        )


def logged(server: Server, request_id: str | None = None) -> list[Json]:
    """The lines of a JSON log, or those of one request."""
    lines = [json.loads(line) for line in server.log.splitlines(True) if line.endswith("\n")]
    return [line for line in lines if request_id in (None, line.get("request-id"))]
