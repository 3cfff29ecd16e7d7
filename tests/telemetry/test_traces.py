import subprocess
import sys
import threading

import pytest
import uvicorn
from fastmcp import Context, FastMCP
from opentelemetry.sdk.trace import TracerProvider

from holdover import Client
from holdover.errors import HoldoverError
from holdover.ledger.sql import tables
from holdover.producers.jobs.batches import MOST_JOBS_IN_A_TRACE
from holdover.telemetry import trace_export, tracing
from tests.support.http_stub import HttpStub
from tests.support.processes import free_port, until
from tests.telemetry.instruments import Collector


def stored(project):
    rows = project.client.backend.database.read(lambda tx: tx.execute(tables.inputs.select()).all())
    return {row.operation_id: row.traceparent for row in rows}


@pytest.fixture
def tracing_on(monkeypatch):
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr(trace_export, "provider", lambda: provider)


def test_the_command_sends_its_span_before_it_exits(project, monkeypatch):
    collector = Collector()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    assert project.command("submit", "teller", "hello", "--id", "job").returncode == 0
    collector.stop()
    (span,) = collector.spans()
    assert stored(project)["job"].startswith(f"00-{span.trace}-{span.id}-")


def test_a_collector_that_is_down_does_not_keep_the_command(project, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    ran = project.command("submit", "teller", "hello")
    assert (ran.returncode, "Traceback" in ran.stderr) == (0, False)


def test_a_submit_loads_nothing_for_monitoring_unless_asked(project):
    code = "import holdover.cli.program, sys; holdover.Client().submit('teller', 'hi')\n"
    code += "print([name for name in sys.modules if name.startswith('prometheus_client')],"
    code += "'opentelemetry.sdk.trace' in sys.modules)"
    project.client  # noqa: B018
    ran = subprocess.run([sys.executable, "-c", code], cwd=project.folder, capture_output=True)
    assert ran.stdout == b"[] False\n", ran.stderr
    assert list(stored(project).values()) == [None]


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "its extra `opentelemetry`"),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf"),
        ({"OTEL_SDK_DISABLED": "true"}, None),
        ({"OTEL_TRACES_EXPORTER": "none"}, None),
    ],
)
def test_without_the_extra_tracing_stays_off(monkeypatch, caplog, variables, advice):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert trace_export.provider.__wrapped__() is None
    assert advice in caplog.text if advice else not caplog.text


@pytest.mark.usefixtures("tracing_on")
def test_a_small_batch_shares_a_trace_and_a_job_keeps_its_first(project):
    def jobs(name, count):
        return [
            {"operation_id": f"{name}{n}", "agent": "teller", "prompt": "hi"} for n in range(count)
        ]

    project.client.submit_many(jobs("few", 2))
    project.client.submit_many(jobs("many", MOST_JOBS_IN_A_TRACE + 1))
    project.client.submit("teller", "hi", operation_id="few0")
    found = stored(project)
    assert found["few0"] == found["few1"] is not None
    assert found["many0"] is None


@pytest.mark.usefixtures("tracing_on")
@pytest.mark.parametrize("header", ["nonsense", f"00-{'0' * 32}-{'0' * 16}-01", "\0" * 60])
def test_a_malformed_traceparent_begins_a_new_trace(project, header):
    with tracing.continuing(header):
        project.submit()
    assert int(stored(project)["job"].split("-")[1], 16)


@pytest.mark.usefixtures("tracing_on")
def test_the_remote_client_names_its_span_to_the_api():
    api = HttpStub(lambda _: (500, {}, {}))
    with Client(api.url, api_key="key") as client, tracing.Span("app", "CLIENT", {}).as_current():
        with pytest.raises(HoldoverError):
            client.submit("teller", "hi")
        assert api.requests[0].headers["traceparent"] == tracing.traceparent()
    api.stop()


@pytest.mark.usefixtures("tracing_on")
def test_a_server_over_http_finds_the_trace_in_meta(project):
    mirror = FastMCP("mirror")

    @mirror.tool
    def parent(ctx: Context) -> str:
        return ctx.request_context.meta["traceparent"]

    port = free_port()
    server = uvicorn.Server(uvicorn.Config(mirror.http_app(), port=port, log_config=None))
    threading.Thread(target=server.run, daemon=True).start()
    try:
        until(lambda: server.started)
        project.server["url"] = f"http://127.0.0.1:{port}/mcp"
        project.submit({"name": "bank__parent", "args": {}})
        _, trace, span, _ = project.text().split("-")
    finally:
        server.should_exit = True
    _, submit_trace, submit_span, _ = stored(project)["job"].split("-")
    assert trace == submit_trace
    assert span != submit_span
