"""A proxy on loopback that stands before a real S3 server, and spoils a share of the requests."""

import http.client
import random
import re
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlparse

from tests.support.fake_s3 import Answer, FakeServer, Request, error
from tests.support.minio import S3Server
from tests.support.server import WAIT_SECONDS

OWN_HEADERS = ("connection", "date", "transfer-encoding")


def is_bulk_delete(request: Request) -> bool:
    return "delete" in request.query


class BadS3(FakeServer):
    """Each method named in FAULTS answers a request in its own bad way."""

    FAULTS = (
        "throttle",
        "fail_after",
        "reset_before",
        "reset_after",
        "land_late",
        "stall",
        "cut_body",
        "cut_headers",
        "fail_within_200",
    )

    def __init__(self, upstream: S3Server, seed: int) -> None:
        super().__init__(self._respond)
        self.share = 0.0
        self.stall_seconds = 0.2
        self.planned: list[str] = []  # For the next requests, whatever the share.
        self.struck: Counter[str] = Counter()
        self.refuses_keys = False  # Whether a bulk delete fails for its first key.
        self.refused_keys: set[str] = set()
        self.deleted_keys: set[str] = set()  # The others of those requests.
        self._upstream = urlparse(upstream.endpoint).netloc
        self._client = upstream.client()
        self._random = random.Random(seed)
        self._lock = threading.Lock()

    def _respond(self, request: Request) -> Answer | None:
        self.requests.clear()
        if self.refuses_keys and is_bulk_delete(request):
            return self._refuse_a_key(request)
        with self._lock:
            if not self.planned and self._random.random() < self.share:
                self.planned.append(self._random.choice(self.FAULTS))
            fault = self.planned.pop(0) if self.planned else "forward"
            self.struck[fault] += 1
        return getattr(self, fault)(request)

    def forward(self, request: Request) -> Answer:
        with closing(http.client.HTTPConnection(self._upstream, timeout=WAIT_SECONDS)) as upstream:
            upstream.request(request.method, request.target, request.body, dict(request.headers))
            reply = upstream.getresponse()
            headers = {k.title(): v for k, v in reply.getheaders() if k.lower() not in OWN_HEADERS}
            return Answer(reply.status, reply.read(), headers)

    def throttle(self, _: Request) -> Answer:
        return error(503, "SlowDown")

    def fail_after(self, request: Request) -> Answer:
        self.forward(request)
        return error(503, "ServiceUnavailable")

    def reset_before(self, _: Request) -> Answer:
        return Answer(reset=True)

    def reset_after(self, request: Request) -> Answer:
        return replace(self.forward(request), reset=True)

    def land_late(self, request: Request) -> None:
        """About when the next attempt does."""
        late = threading.Timer(self._random.uniform(0, 0.1), self.forward, [request])
        late.daemon = True
        late.start()

    def stall(self, request: Request) -> None:
        self.forward(request)
        self.closed.wait(self.stall_seconds)

    def cut_body(self, request: Request) -> Answer:
        answer = self.forward(request)
        return replace(answer, cut_at=len(answer.body) // 2)

    def cut_headers(self, request: Request) -> Answer:
        return replace(self.forward(request), cut_headers=True)

    def fail_within_200(self, request: Request) -> Answer:
        """But for reads of an object, where nobody could tell that from its contents."""
        is_read = request.method in ("GET", "HEAD") and not request.query
        return error(500 if is_read else 200, "InternalError")

    def _refuse_a_key(self, request: Request) -> Answer:
        key, *others = re.findall(r"<Key>(.*?)</Key>", request.body.decode())
        for other in others:
            self._client.delete_object(Bucket=request.path.strip("/"), Key=other)
        self.deleted_keys.update(others)
        self.refused_keys.add(key)
        entry = f"<Error><Key>{key}</Key><Code>AccessDenied</Code></Error>"
        return Answer(body=f"<DeleteResult>{entry}</DeleteResult>".encode())
