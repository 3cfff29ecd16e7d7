"""OpenTelemetry's spans. While nothing asks for traces, none of it is even imported.

A span gets names, IDs and counts. It never gets an error's text, which may quote a prompt.
"""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from holdover.telemetry import trace_export

if TYPE_CHECKING:
    from opentelemetry import trace

Attributes = Mapping[str, str | int]
Kind = Literal["PRODUCER", "CONSUMER", "CLIENT"]

_HEADER = "traceparent"


class Span:
    """Does nothing while tracing is off."""

    def __init__(self, name: str, kind: Kind, attributes: Attributes) -> None:
        """Begins now, as a child of the current span."""
        self._span: trace.Span | None = None
        if provider := _provider():
            from opentelemetry.trace import SpanKind

            tracer = provider.get_tracer("holdover")
            self._span = tracer.start_span(name, kind=SpanKind[kind], attributes=attributes)

    def note(self, attributes: Attributes, *, error: str | None = None) -> None:
        """`error` is the kind of error, in a word."""
        if self._span:
            from opentelemetry.trace import StatusCode

            self._span.set_attributes(attributes)
            if error:
                self._span.set_attribute("error.type", error)
                self._span.set_status(StatusCode.ERROR)

    def end(self) -> None:
        if self._span:
            self._span.end()

    @contextlib.contextmanager
    def as_current(self) -> Iterator["Span"]:
        """Makes this the current span, and ends it with the block."""
        if self._span is None:
            yield self
            return
        from opentelemetry.trace import use_span

        with use_span(self._span, True, record_exception=False, set_status_on_exception=False):
            try:
                yield self
            except Exception as error:
                self.note({}, error=type(error).__name__)
                raise


def traceparent() -> str | None:
    """Names the current span, in the form of W3C Trace Context."""
    if _provider() is None:
        return None
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier.get(_HEADER)


@contextlib.contextmanager
def continuing(parent: str | None) -> Iterator[None]:
    """Within the block, spans are children of this `traceparent`. A malformed one is ignored."""
    if parent is None or _provider() is None:
        yield
        return
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    token = context.attach(TraceContextTextMapPropagator().extract({_HEADER: parent}))
    try:
        yield
    finally:
        context.detach(token)


def flush() -> None:
    """Sends the pending spans, for a process that ends without running its exit handlers."""
    if provider := _provider():
        trace_export.flush(provider)


def _provider() -> "trace.TracerProvider | None":
    """The provider is looked up each time, as the application may set its own at any time."""
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider

        if not isinstance(provider := get_tracer_provider(), ProxyTracerProvider):
            return provider
    return trace_export.provider()
