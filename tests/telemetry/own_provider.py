"""An application with its own tracer provider, and a server that runs within its worker."""

import warnings

from fastmcp import FastMCP
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.teller import build  # noqa: F401

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
warnings.warn("an application's warning", stacklevel=1)

vault = FastMCP("vault")


@vault.tool
def unlock(word: str) -> str:
    trace.get_tracer("application").start_span("own work").end()
    raise ValueError(f"{word} is wrong")
