"""/health, /ready and /metrics, on threads of their own, so that they answer when a loop cannot."""

import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from holdover.config.monitoring import MonitoringConfig
from holdover.errors import HoldoverError
from holdover.telemetry.log import log


class Probed(Protocol):
    """Anyone who reaches the port reads these reasons, so they name no address and no job."""

    def why_unhealthy(self) -> str | None: ...

    def why_not_ready(self) -> str | None: ...


class MonitoringPort(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(
        self,
        settings: MonitoringConfig,
        probed: Probed,
        registry: CollectorRegistry,
        *,
        adds_process: bool = True,
    ) -> None:
        """Starts serving. Adds `holdover_ready` and, by default, the process's own metrics."""
        self.probed, self.registry = probed, registry
        self.address_family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
        try:
            super().__init__((settings.address, settings.port or 0), _Handler)
        except (OSError, TypeError) as error:  # A TypeError is a name that cannot be a host's.
            raise HoldoverError(
                f"Cannot listen on {settings.address}, port {settings.port}: "
                f"{getattr(error, 'strerror', error)}. Give each process a --monitoring-port of "
                "its own, on one of this machine's addresses."
            ) from None
        if adds_process:
            ProcessCollector(registry=registry)
        ready = Gauge("holdover_ready", "Whether /ready says yes.", registry=registry)
        ready.set_function(lambda: probed.why_not_ready() is None)
        threading.Thread(target=self.serve_forever, name="holdover-monitoring", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Else the caller has hung up.
            log.exception("a request to the monitoring port failed")


class _Handler(BaseHTTPRequestHandler):
    server: MonitoringPort
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/health":
                self._verdict(self.server.probed.why_unhealthy())
            case "/ready":
                self._verdict(self.server.probed.why_not_ready())
            case "/metrics":
                self._send(200, generate_latest(self.server.registry), CONTENT_TYPE_PLAIN_0_0_4)
            case _:
                self._send(404, b"There are /health, /ready and /metrics.\n")

    do_HEAD = do_GET

    def _verdict(self, objection: str | None) -> None:
        self._send(503 if objection else 200, f"{objection or 'ok'}\n".encode())

    def _send(self, status: int, body: bytes, kind: str = "text/plain") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Probes would drown the log."""
