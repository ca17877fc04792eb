"""A proxy before the server that loses replies."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.server import Session


class Lossy(ThreadingHTTPServer):
    """Passes requests on, and hangs up in place of the replies to so many writes."""

    def __init__(self, server, losses):
        proxy, self.losses = self, losses

        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = Session(server.url).request(
                    self.command, self.path, data=body, headers=dict(self.headers)
                )
                proxy.losses -= bool(body)
                if not body or proxy.losses < 0:
                    self.send_response(reply.status_code)
                    self.end_headers()
                    self.wfile.write(reply.content)

            do_GET = do_POST = forward

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
