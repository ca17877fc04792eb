"""Server-side scan planning by hand. Keyword arguments are members of the request."""

from typing import Any

import requests

from tests.support.rest import Json, ok
from tests.support.tables import Subject, query


def compare(term: Any, operator: str, value: Any) -> Json:
    return {"type": operator, "term": term, "value": value}


def plan(subject: Subject, **request: Any) -> requests.Response:
    return subject.server.http.post(f"{subject.iceberg_path}/plan", json=query(request))


def pages(subject: Subject, **request: Any) -> list[Json]:
    found = [ok(plan(subject, **request))]
    for page in found:
        for token in page.get("plan-tasks", []):
            path = f"{subject.iceberg_path}/tasks"
            found.append(ok(subject.server.http.post(path, json={"plan-task": token})))
    return found


def tasks(subject: Subject, **request: Any) -> list[Json]:
    return [task for page in pages(subject, **request) for task in page["file-scan-tasks"]]


def paths(subject: Subject, **request: Any) -> set[str]:
    return {task["data-file"]["file-path"] for task in tasks(subject, **request)}
