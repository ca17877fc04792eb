"""A proxy before PostgreSQL that does something to the next commit of a table's pointer."""

import socket
import socketserver
import threading
from contextlib import suppress


class Wire(socketserver.ThreadingTCPServer):
    """`fate` is "lose-request", "lose-answer" or "hold", and None once it has been met."""

    daemon_threads = True

    def __init__(self, postgres, url):
        super().__init__(("127.0.0.1", 0), _Link)
        self.upstream = ("127.0.0.1", postgres.port)
        self.url = url.replace(f":{postgres.port}/", f":{self.server_address[1]}/")
        self.url += "&sslmode=disable"
        self.fate = None
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        self.loses_answer = False
        with socket.create_connection(self.server.upstream) as self.database, suppress(OSError):
            for end in (self.database, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pass_answers, daemon=True).start()
            self.pass_requests()
            self.database.shutdown(socket.SHUT_RDWR)

    def pass_requests(self):
        moves_pointer = False
        while data := self.request.recv(1 << 16):
            moves_pointer = b".metadata.json" in data or (moves_pointer and b"BEGIN" not in data)
            if moves_pointer and b"COMMIT" in data:
                fate, self.server.fate = self.server.fate, None
                self.loses_answer = fate == "lose-answer"
                if fate == "lose-request":
                    return
                if fate == "hold":
                    self.server.released.wait()
            self.database.sendall(data)

    def pass_answers(self):
        with suppress(OSError):
            while (data := self.database.recv(1 << 16)) and not self.loses_answer:
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
