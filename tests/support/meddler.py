"""A proxy before the server, which lets a test act between a client's last load and its commit."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.support.server import Server


class Meddler(ThreadingHTTPServer):
    """Each action serves for one commit. One that returns "drop" loses the reply, after which the
    commit is sent again as a load balancer would. `statuses` are those of all commits."""

    daemon_threads = True

    def __init__(self, server: Server) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = server.url
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.actions: list[Callable[[], object]] = []
        self.statuses: list[int] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Meddler

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_commit = b'"add-snapshot"' in body
        actions = self.server.actions
        sendings = 2 if is_commit and actions and actions.pop(0)() == "drop" else 1
        for _ in range(sendings):
            reply = requests.request(self.command, self.server.target + self.path, data=body)
            if is_commit:
                self.server.statuses.append(reply.status_code)
        self.send_response(reply.status_code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply.content)))
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_HEAD = do_POST = do_DELETE = forward

    def log_message(self, *_: object) -> None:
        pass
