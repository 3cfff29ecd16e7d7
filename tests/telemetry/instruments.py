"""What stands in for Prometheus and for a collector of traces."""

from dataclasses import dataclass

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.http_stub import HttpStub

# Shared, as making one is slow.
_HTTP = httpx2.Client(trust_env=False, timeout=30, headers={"connection": "close"})


def get(port, path):
    return _HTTP.get(f"http://127.0.0.1:{port}{path}")


def statuses(port):
    return get(port, "/health").status_code, get(port, "/ready").status_code


class Scrape:
    def __init__(self, port):
        self.text = get(port, "/metrics").text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]
        self.names = {sample.name for sample in self.samples}

    def __call__(self, name, **labels):
        """The sum of the matching series, of which there must be one."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == f"holdover_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"no {name} {labels} in:\n{self.text}"
        return sum(values)


@dataclass(frozen=True)
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict


class Collector(HttpStub):
    def __init__(self):
        super().__init__(lambda _: (200, {}, {}))
        self.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}

    @property
    def everything(self):
        return b"".join(request.body for request in self.requests)

    def spans(self, prefix=""):
        exports = [ExportTraceServiceRequest.FromString(each.body) for each in self.requests]
        return [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                {it.key: it.value.string_value or it.value.int_value for it in span.attributes},
            )
            for export in exports
            for resource in export.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.name.startswith(prefix)
        ]
