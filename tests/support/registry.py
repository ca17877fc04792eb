"""A schema registry's HTTP API on loopback, and records in its framing."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import fastavro

from tests.support.events import b64
from tests.support.rest import Json


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        url = f"http://127.0.0.1:{self.server_port}"
        self.settings = {"url": url, "user": "reader", "password": "registry-secret"}
        self.answers: dict[str, Json] = {}
        self.is_down = False
        self._named: Json = {}
        self._schemas: list[Any] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def add(self, schema: Json, **references: Json) -> int:
        for subject, other in references.items():
            self.answers[f"/subjects/{subject}/versions/1"] = {"schema": json.dumps(other)}
            fastavro.parse_schema(other, self._named)
        self._schemas.append(fastavro.parse_schema(schema, dict(self._named)))
        self.answers[f"/schemas/ids/{len(self._schemas)}"] = {
            "schema": json.dumps(schema),
            "references": [{"name": name, "subject": name, "version": 1} for name in references],
        }
        return len(self._schemas)

    def record(self, schema_id: int, value: Json) -> bytes:
        out = io.BytesIO()
        fastavro.schemaless_writer(out, self._schemas[schema_id - 1], value)
        return schema_id.to_bytes(5, "big") + out.getvalue()


class _Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        code, answer = 200, self.server.answers.get(self.path)
        if self.server.is_down:
            code, answer = 503, {}
        elif self.headers["Authorization"] != "Basic " + b64(b"reader:registry-secret"):
            code, answer = 401, {"error_code": 401}
        elif not answer:
            code, answer = 404, {"error_code": 40403, "message": "Schema not found"}
        body = json.dumps(answer).encode()
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass
