"""Runs the web application, with its monitoring port."""

import time

import uvicorn
from starlette.types import ASGIApp

from holdover.producers.web.site import Site

STALLED_SECONDS = 60


class WebServer(uvicorn.Server):
    def __init__(self, site: Site, app: ASGIApp) -> None:
        """Raises HoldoverError if the monitoring port cannot be used."""
        super().__init__(
            uvicorn.Config(
                app,
                # Uvicorn would prefer httptools if installed, which accepts headers of any length.
                http="h11",
                log_config=None,  # Uvicorn's records then go to Holdover's log.
                # The access log would hold the secrets of login links and OAuth callbacks.
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=5,
            )
        )
        self._site = site
        self._ticked_at = time.monotonic()
        if site.config.monitoring.port:
            self._open_monitoring_port()

    def _open_monitoring_port(self) -> None:
        from prometheus_client import CollectorRegistry

        from holdover.producers.web.metrics import LedgerMetrics
        from holdover.telemetry.monitoring_port import MonitoringPort

        registry = CollectorRegistry()
        registry.register(LedgerMetrics(self._site))
        MonitoringPort(self._site.config.monitoring, self, registry)

    async def on_tick(self, counter: int) -> bool:
        self._ticked_at = time.monotonic()
        return await super().on_tick(counter)

    def why_unhealthy(self) -> str | None:
        is_stalled = time.monotonic() - self._ticked_at > STALLED_SECONDS
        return "the event loop is blocked" if is_stalled else None

    def why_not_ready(self) -> str | None:
        if self.should_exit or not self.started:
            return "shutting down" if self.should_exit else "starting"
        return self.why_unhealthy() or self._site.why_not_ready()
