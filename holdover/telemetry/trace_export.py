"""Sends spans where the standard OTEL_* variables say, if the application has no provider."""

import atexit
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from holdover.telemetry.log import log

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_FLUSH_SECONDS = 1
_PROTOCOL = "http/protobuf"


@cache
def provider() -> "TracerProvider | None":
    """Holdover's own provider. It is not global, as libraries' spans may quote private text.

    A fault in the tracing set-up is only a warning, and never keeps a job from running.
    """
    exporters = (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").lower()
    is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if not _setting("ENDPOINT") or "otlp" not in exporters or is_disabled:
        return None
    try:
        return _exporting_provider()
    except ImportError:
        log.warning("No traces are sent. Install Holdover with its extra `opentelemetry`.")
    except Exception as error:
        log.warning("No traces are sent. Fix the OTEL_* variables: %s", error)
    return None


def flush(of: "TracerProvider") -> None:
    """Flushes on a thread, as the SDK keeps trying a dead collector past any timeout."""
    if force_flush := getattr(of, "force_flush", None):
        flushing = threading.Thread(target=force_flush, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


def _exporting_provider() -> "TracerProvider":
    if (protocol := _setting("PROTOCOL") or _PROTOCOL) != _PROTOCOL:
        raise ValueError(f"the protocol must be {_PROTOCOL}, not {protocol}.")

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk import resources, trace
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = resources.Resource.create()
    if str(resource.attributes[resources.SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(resources.Resource({resources.SERVICE_NAME: "holdover"}))
    made = trace.TracerProvider(resource=resource, shutdown_on_exit=False)
    made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _call_at_exit(made.force_flush)
    return made


def _call_at_exit(force_flush: Callable[[], object]) -> None:
    """The thread starts now, because Python 3.12 starts none at exit."""
    exiting = threading.Event()

    def wait_and_flush() -> None:
        exiting.wait()
        force_flush()

    flushing = threading.Thread(target=wait_and_flush, name="holdover-traces", daemon=True)
    flushing.start()
    atexit.register(flushing.join, _FLUSH_SECONDS)
    atexit.register(exiting.set)


def _setting(name: str) -> str | None:
    names = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return next(filter(None, map(os.environ.get, names)), None)
