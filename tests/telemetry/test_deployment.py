"""Real processes, watched from outside, while a job is parked, resumed and taken over."""

import json
import re
import signal
from types import SimpleNamespace

import pytest
import yaml

from tests.support.processes import free_port, until
from tests.support.project import ROOT, Project, asked, call, completed
from tests.support.web import Web
from tests.telemetry.instruments import Collector, Scrape, get, statuses

CONTENT = "private-words"
KEY = 'sécret "key"\\with-escapes'
TRACE, CALLER = "1" * 32, "2" * 16
GRUMBLE = "import os, sys; sys.exit('bad key ' + os.environ['KEY'])"


@pytest.fixture(scope="module")
def seen(tmp_path_factory, shared_bank):
    project, collector = Project(tmp_path_factory.mktemp("watched"), shared_bank), Collector()
    try:
        yield _story(project, collector)
    finally:
        project.close()
        collector.stop()


def _story(project, collector):
    seen, journal, web = SimpleNamespace(collector=collector), project.journal, Web(project)
    project.settings["monitoring"] = {"log_format": "json"}
    project.settings["servers"] |= {
        "vault": {"target": "tests.telemetry.own_provider:vault"},
        "grumbler": {"command": "python", "args": ["-c", GRUMBLE], "env": {"KEY": "${KEY}"}},
    }
    project.settings["agents"] |= {
        "own": {"factory": "tests.telemetry.own_provider:build", "servers": ["vault"]},
        "grumbled": project.agent | {"servers": ["grumbler"]},
    }
    ports = {name: free_port() for name in ("api", "first", "second")}

    def start(name, *words):
        words = "holdover", *words, "--monitoring-port", ports[name]
        return project.spawn(name, *words, KEY=KEY, **collector.variables)

    api = start("api", "serve", "--port", web.port)
    first = start("first", "worker", "--agents", "teller")
    project.ready(first)
    api.wait_for_port(ports["api"])
    seen.fresh = Scrape(ports["first"])
    seen.probes = [statuses(port) for port in (ports["first"], web.port, ports["api"])]
    seen.public_metrics = get(web.port, "/metrics")

    plan = project.plan(call("loan", to=CONTENT), call("wire", to=CONTENT))
    job = {"agent": "teller", "prompt": plan, "operation_id": "job"}
    with web.api(web.key("ann")) as http:
        headers = {"traceparent": f"00-{TRACE}-{CALLER}-01"}
        assert http.post("/api/operations", json=job, headers=headers).status_code == 202
    asked(project.wait())
    journal.close("after-effect")
    project.answer(start="2031-07-09")
    journal.wait_for("effect")
    until(lambda: collector.spans("attempt"), "the first attempt's span")
    first.kill()
    journal.open("after-effect")

    second = start("second", "worker")  # This one has the application's provider.
    assert asked(project.wait()).request_type == "reconcile"
    seen.api = Scrape(ports["api"])
    project.answer("done", result=CONTENT)
    completed(project.wait())

    unlock = {"name": "vault__unlock", "args": {"word": CONTENT}}
    project.client.submit("own", project.plan(unlock), operation_id="own")
    completed(project.wait("own"))
    journal.choose("fault", {"status": 500, "error": {"code": -32603, "message": "server-says"}})
    project.submit(call("transfer", to=CONTENT), id="untraced")
    asked(project.wait("untraced"))
    project.answer("fail", id="untraced")
    project.wait("untraced")
    journal.choose("fault", None)
    project.client.submit("grumbled", "hello", operation_id="grumbled")
    until(lambda: "bad key" in second.output, "the server's complaint")
    project.client.cancel("grumbled")
    seen.worker = Scrape(ports["second"])

    journal.close("reading")
    project.submit(call("balance", account="a"), id="last")
    journal.wait_for("reading")
    second.send(signal.SIGTERM)
    api.send(signal.SIGTERM)
    until(lambda: "worker stopping" in second.output)
    seen.stopping = statuses(ports["second"])
    journal.open("reading")
    assert second.wait() == 0
    api.wait()
    seen.logs = {"api": api.output, "worker": second.output}
    return seen


def test_all_are_healthy_and_ready_and_a_stopping_worker_is_only_healthy(seen):
    assert seen.probes == [(200, 200)] * 3
    assert seen.stopping == (200, 503)


def test_the_public_port_shows_no_metrics(seen):
    assert seen.public_metrics.status_code == 303


def test_counters_begin_at_zero(seen):
    for name in ("attempts", "takeovers", "unknown_outcomes", "tool_calls", "tokens"):
        assert seen.fresh(f"{name}_total") == 0


def test_a_takeover_is_counted_with_the_call_that_it_left_in_doubt(seen):
    assert seen.worker("takeovers_total") == seen.worker("workers_lost_total") == 1
    assert seen.worker("unknown_outcomes_total", cause="worker") == 1
    assert seen.api("open_questions", type="reconcile") == 1
    assert seen.api("operations", agent="teller", status="waiting_for_input") == 1
    assert seen.api("workers") == 1


def test_tools_models_and_tokens_are_counted(seen):
    worker = seen.worker
    assert worker("unknown_outcomes_total", cause="server") == 1
    assert worker("tool_calls_total", server="bank", outcome="error") == 1
    assert worker("tool_call_duration_seconds_count", server="bank", tool="wire") == 1
    assert worker("tool_call_duration_seconds_sum", tool="wire") > 0
    assert worker("model_call_duration_seconds_count", agent="own") == 2
    assert worker("tokens_total", agent="own", type="input") == 14
    assert worker("tokens_total", agent="own", type="output") == 4
    assert worker("attempts_total", agent="teller", outcome="failed") == 1


def test_one_trace_leads_from_the_caller_through_a_park_and_a_takeover(seen):
    spans = [span for span in seen.collector.spans() if span.trace == TRACE]
    (submit,) = [span for span in spans if span.parent == CALLER]
    attempts = [span for span in spans if span.parent == submit.id]
    assert submit.name == "submit teller"
    # The killed attempt never ended its span.
    assert [
        (each.attributes["holdover.attempt"], each.attributes["holdover.outcome"])
        for each in attempts
    ] == [(1, "parked"), (3, "parked"), (4, "completed")]
    within_last = [span.name for span in spans if span.parent == attempts[-1].id]
    assert within_last == ["chat", "execute_tool bank__wire", "chat"]


def test_the_trace_goes_on_within_the_server(seen):
    (tool,) = seen.collector.spans("execute_tool vault__unlock")
    (own,) = seen.collector.spans("own work")
    assert (own.trace, own.parent) == (tool.trace, tool.id)


def test_attempts_share_a_trace_even_if_the_submit_had_none(seen):
    first, second = [
        span
        for span in seen.collector.spans("attempt")
        if span.attributes["holdover.operation.id"] == "untraced"
    ]
    assert first.trace == second.trace != TRACE


def test_no_prompt_answer_or_error_text_is_in_traces_or_metrics(seen):
    everything = seen.collector.everything + (seen.api.text + seen.worker.text).encode()
    for words in (CONTENT, "2031-07-09", "did not answer", "server-says", "is wrong", "bad key"):
        assert words.encode() not in everything


def test_every_line_of_the_logs_is_json(seen):
    # The test's file also holds stdout, to which Celery prints this.
    logs = (
        log.replace("\nworker: Warm shutdown (MainProcess)\n", "") for log in seen.logs.values()
    )
    api, worker = ([json.loads(line) for line in log.splitlines()] for log in logs)
    assert api[0]["event"].startswith("The inbox and the API are at")
    ended = next(entry for entry in worker if entry["event"] == "attempt ended")
    wanted = {"operation": "job", "attempt": 3, "level": "info", "trace_id": TRACE}
    assert wanted.items() <= ended.items()
    assert any("an application's warning" in entry["event"] for entry in worker)
    assert any("ValueError" in entry.get("exception", "") for entry in worker)
    assert "bad key ${KEY}" in [entry["event"] for entry in worker]


def test_the_rules_use_only_series_that_are_exported(seen):
    (group,) = yaml.safe_load((ROOT / "compose/alerts.yml").read_text())["groups"]
    rules = " ".join(rule["expr"] for rule in group["rules"])
    samples = seen.api.samples + seen.worker.samples
    used = re.findall(r'\b((?:holdover|process)_\w+)(?:\{(\w+)!?=~?"(.*?)"\})?', rules)
    assert len(used) > 15
    for name, label, values in used:
        found = {sample.labels.get(label, "") for sample in samples if sample.name == name}
        assert set(values.split("|")) <= found, name


def test_the_manual_lists_the_metrics_that_there_are(seen):
    listed = set(re.findall(r"`(holdover_\w+)`", (ROOT / "docs/reference/metrics.md").read_text()))
    names = seen.api.names | seen.worker.names
    ours = {re.sub(r"_(bucket|count|sum)$", "", name) for name in names if "holdover" in name}
    assert listed == ours | {"holdover_process_restarts_total"}  # Only `--processes` has that.
