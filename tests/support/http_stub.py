"""An HTTP server on loopback, whose answers a test writes."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: bytes


class HttpStub:
    """`respond(request)` gives a status, a JSON value and headers."""

    def __init__(self, respond):
        self.respond, self.requests, self.port = respond, [], 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        stub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                stub.requests.append(request := Received(self.path, headers, body))
                status, value, more = stub.respond(request)
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    for name, text in more.items():
                        self.send_header(name, text)
                    self.end_headers()
                    self.wfile.write(json.dumps(value).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
