"""Servers on loopback that misbehave to order: a bare one, and a strict, nearly-S3 one."""

import base64
import hashlib
import os
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote_plus, unquote
from xml.etree import ElementTree


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    port: int  # The client's, which tells connections apart.
    target: str  # The path and the query, as they were sent.


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    date: str | None = None  # By default, now.
    cut_at: int | None = None  # Hang up after this much of the body.
    cut_headers: bool = False  # Hang up after the first of them.
    reset: bool = False  # Send nothing, and reset the connection.
    pause: float = 0  # Seconds before each byte of the body.


def error(status: int, code: str, message: str = "") -> Answer:
    return Answer(
        status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Clients give up on these servers by design.
            super().handle()

    def serve(self):
        owner = self.server.owner
        self.close_connection = True
        if owner.hang_up_early(self.command):
            return
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fields = dict(parse_qsl(query, keep_blank_values=True))
        port = self.client_address[1]
        request = Request(self.command, unquote(path), fields, self.headers, body, port, self.path)
        owner.requests.append(request)
        if answer := owner.respond(request):
            self.send(answer)

    def send(self, answer: Answer):
        if answer.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return os.close(self.connection.detach())
        self.send_response_only(answer.status)
        self.send_header("Date", answer.date or self.date_time_string())
        if answer.cut_headers:
            return self.flush_headers()
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        body = b"" if self.command == "HEAD" else answer.body[: answer.cut_at]
        for piece in [bytes([byte]) for byte in body] if answer.pause else [body]:
            self.server.owner.closed.wait(answer.pause)
            self.wfile.write(piece)
        self.close_connection = answer.cut_at is not None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


class FakeServer:
    """Answers each request with `respond`, and hangs up when that returns None."""

    def __init__(
        self, respond: Callable[[Request], Answer | None], tls: ssl.SSLContext | None = None
    ):
        self.respond = respond
        self.hang_up_early: Callable[[str], bool] = lambda method: False  # Before the body.
        self.requests: list[Request] = []
        self.closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


class FakeS3(FakeServer):
    """The bucket `b`. Demands MD5 for bulk deletes and equal parts, and checks no signature.

    `faults` maps an operation's name to what happens at its next requests. Each is an Answer,
    None to hang up, or a function from the proper answer (the operation takes effect) to either.
    """

    PAGE = 400

    def __init__(self, tls: ssl.SSLContext | None = None):
        super().__init__(self._respond, tls)
        self.objects: dict[str, bytes] = {}
        self.metadata: dict[str, dict[str, str]] = {}
        self.uploads: dict[str, tuple[dict[str, str], dict[int, bytes]]] = {}
        self.listed_times: dict[str, str] = {}  # For keys that should not be listed as from 2024.
        self.faults: dict[str, list] = {}
        self.operations: list[str] = []

    @property
    def env(self) -> dict[str, str]:
        return {
            "FRAZIL_MARKER_DELAY_MS": "3600000",  # Or a marker could take a test's fault.
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "fake-id",
            "AWS_SECRET_ACCESS_KEY": "fake-secret",
        }

    @staticmethod
    def _operation(request: Request) -> str:
        if "uploadId" in request.query:
            return {"PUT": "part", "POST": "complete", "DELETE": "abort"}[request.method]
        named = {"uploads": "initiate", "delete": "bulk_delete", "list-type": "list"}
        return next((named[key] for key in named if key in request.query), request.method.lower())

    def _respond(self, request: Request) -> Answer | None:
        operation = self._operation(request)
        self.operations.append(operation)
        fault = self.faults[operation].pop(0) if self.faults.get(operation) else lambda same: same
        if not callable(fault):
            return fault
        if "uploadId" in request.query and request.query["uploadId"] not in self.uploads:
            return fault(error(404, "NoSuchUpload"))
        return fault(getattr(self, f"_{operation}")(request.path.removeprefix("/b/"), request))

    def _get(self, key: str, request: Request) -> Answer:
        if key not in self.objects:
            return error(404, "NoSuchKey")
        data = self.objects[key]
        headers = {"Last-Modified": "Thu, 29 Feb 2024 12:00:00 GMT"} | self.metadata.get(key, {})
        if "Range" not in request.headers:
            return Answer(200, data, headers)
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return Answer(206, data[first : last + 1], headers)

    _head = _get

    def _put(self, key: str, request: Request) -> Answer:
        if request.headers["If-None-Match"] == "*" and key in self.objects:
            return error(412, "PreconditionFailed")
        self.objects[key] = request.body
        return Answer()

    def _delete(self, key: str, request: Request) -> Answer:
        self.objects.pop(key, None)
        return Answer(204)

    def _initiate(self, key: str, request: Request) -> Answer:
        upload = f"id+/={len(self.requests)}"
        metadata = {k: v for k, v in request.headers.items() if k.startswith("x-amz-meta-")}
        self.uploads[upload] = (metadata, {})
        tag = "InitiateMultipartUploadResult"
        return Answer(200, f"<{tag}><UploadId>{upload}</UploadId></{tag}>".encode())

    def _part(self, key: str, request: Request) -> Answer:
        number = request.query["partNumber"]
        self.uploads[request.query["uploadId"]][1][int(number)] = request.body
        return Answer(headers={"ETag": f'"{number}"'})

    def _complete(self, key: str, request: Request) -> Answer:
        metadata, stored = self.uploads[request.query["uploadId"]]
        etags = ElementTree.fromstring(request.body).iter("ETag")
        parts = [stored[int(etag.text.strip('"'))] for etag in etags]
        if any(len(part) != len(parts[0]) for part in parts[:-1]) or len(parts[-1]) > len(parts[0]):
            return error(400, "InvalidPart")
        if request.headers["If-None-Match"] == "*" and key in self.objects:
            return error(412, "PreconditionFailed")
        self.objects[key], self.metadata[key] = b"".join(parts), metadata
        del self.uploads[request.query["uploadId"]]
        return Answer(200, b'\n  <?xml version="1.0"?>  <CompleteMultipartUploadResult/>')

    def _abort(self, key: str, request: Request) -> Answer:
        del self.uploads[request.query["uploadId"]]
        return Answer(204)

    def _list(self, key: str, request: Request) -> Answer:
        keys = sorted(key for key in self.objects if key.startswith(request.query["prefix"]))
        start = int(request.query.get("continuation-token", "0").removesuffix("+/="))
        end = start + self.PAGE
        text = "".join(
            f"<Contents><Key>{quote_plus(key, '/')}</Key><Size>{len(self.objects[key])}</Size>"
            f"<LastModified>{self.listed_times.get(key, '2024-02-29T12:00:00.250Z')}</LastModified>"
            "</Contents>"
            for key in keys[start:end]
        )
        if end < len(keys):
            text += "<IsTruncated>true</IsTruncated>"
            text += f"<NextContinuationToken>{end}+/=</NextContinuationToken>"
        text += "<EncodingType>url</EncodingType>"
        return Answer(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())

    def _bulk_delete(self, key: str, request: Request) -> Answer:
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if request.headers["Content-MD5"] != digest:
            return error(400, "MissingContentMD5")
        keys = [element.text for element in ElementTree.fromstring(request.body).iter("Key")]
        if len(keys) > 1000:
            return error(400, "MalformedXML")
        for each in keys:
            self.objects.pop(each, None)
        return Answer(200, b"<DeleteResult/>")
