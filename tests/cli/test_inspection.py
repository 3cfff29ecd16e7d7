import json
import signal
from datetime import UTC, datetime

import pytest

from holdover import Event, Unavailable
from holdover.producers.client import feeds
from holdover.producers.client.feeds import ChangeFeed
from holdover.producers.terminal.timeline import describe
from tests.cli.fake_worker import form
from tests.support.processes import until


@pytest.mark.parametrize("command", ["status", "history", "watch", "cancel", "retry"])
def test_an_operation_is_unknown_to_other_users(run, fake_worker, command):
    fake_worker.submit(user="ann")
    assert "'nope'" in run(command, "nope").refusal
    assert "'op'" in run(command, "op", "--user", "eve").refusal


def test_status_names_the_worker(run, fake_worker):
    fake_worker.submit()
    fake_worker.claim()
    assert "Worker     w1" in run("status", "op").out
    (row,) = run("workers").out.splitlines()[1:]
    assert row.split()[:3] == ["w1", "alive", "1/4"]
    assert run("workers", "--json").json[0]["name"] == "w1"


def test_retry_and_cancel_show_the_new_status(run, fake_worker):
    fake_worker.submit()
    fake_worker.fail()
    assert run("retry", "op", "--json").json["status"] == "queued"
    assert run("cancel", "op").out == "Operation op is cancelled.\n"
    assert "is cancelled" in run("retry", "op").refusal


def test_list_filters_and_pages(run, fake_worker):
    def listed(*words):
        return [each["operation_id"] for each in run("list", "--json", *words).json]

    for name in "abc":
        fake_worker.submit(name, user=f"user-{name}")
    fake_worker.client.cancel("b")
    assert listed() == ["c", "b", "a"]
    assert listed("--status", "cancelled") == ["b"]
    assert listed("--user", "user-a") == ["a"]
    assert listed("--agent", "other") == []
    assert "--before b" in run("list", "--limit", 2).err
    assert listed("--before", "b") == ["a"]
    assert "Did you mean 'cancelled'?" in run("list", "--status", "canceled").refusal


def test_history_says_who_did_what(run, fake_worker):
    question_id = fake_worker.ask(form(), user="ann")
    run("answer", question_id, "accept", "date=2027-01-03", "--user", "ann")
    fake_worker.complete()
    shown = run("history", "op").out
    assert f'{question_id}, by ann: accept {{"date": "2027-01-03"}}' in shown
    assert "attempt 2, on w1" in shown
    kinds = [event["kind"] for event in run("history", "op", "--json").json]
    assert [line.split()[1] for line in shown.splitlines() if line[2] == ":"] == kinds


@pytest.mark.parametrize(
    ("kind", "data", "line"),
    [
        ("call_sent", {"tool": "t", "round": 2}, "t, round 2"),
        ("call_returned", {"tool": "t", "outcome": "result", "is_error": True}, "t: an error"),
        ("call_returned", {"tool": "t", "outcome": "not_run", "message": "503"}, "t: not run: 503"),
        ("backed_off", {"seconds": 1.0, "message": "429"}, "tries again in 1 s: 429"),
        ("teleported", {"to": "Mars"}, 'to="Mars"'),
        ("claimed", {"by": 3}, "by=3"),
    ],
)
def test_an_event_of_any_kind_gets_a_line(kind, data, line):
    assert describe(Event("op", 1, datetime.now(UTC), kind, data)) == line


def test_watch_goes_on_past_a_question_until_the_end(fake_worker, spawn):
    fake_worker.submit()
    readable, lines = spawn("watch", "op"), spawn("watch", "op", "--json")
    (question,) = fake_worker.park(form())
    until(lambda: f"holdover answer {question.question_id}" in readable.output)
    fake_worker.client.answer(question.question_id, "decline")
    fake_worker.complete()
    assert (readable.wait(), lines.wait()) == (0, 0)
    assert readable.output.count("Book it?") == 2  # As an event, and as the question.
    assert "All done." in readable.output
    numbers = [json.loads(line)["number"] for line in lines.output.splitlines()]
    assert numbers == [event.number for event in fake_worker.client.history("op")]


def test_watch_without_an_id_runs_until_ctrl_c(fake_worker, spawn):
    watcher = spawn("watch")
    until(lambda: "Watching" in watcher.output)
    fake_worker.submit()
    fake_worker.fail()
    until(lambda: "op  failed  It broke." in watcher.output)
    watcher.send(signal.SIGINT)
    assert watcher.wait() == 130
    assert "Traceback" not in watcher.output


def test_each_change_of_status_comes_once_however_brief(fake_worker, monkeypatch):
    def changes():
        return [(event.operation_id, event.data["status"]) for event in feed.poll()]

    monkeypatch.setattr(feeds, "_PAGE", 1)
    fake_worker.submit("old")
    feed = ChangeFeed(fake_worker.client)
    assert changes() == []
    fake_worker.submit()
    fake_worker.complete()
    fake_worker.client.cancel("old")
    assert changes() == [
        ("op", "queued"),
        ("op", "running"),
        ("op", "completed"),
        ("old", "cancelled"),
    ]
    assert changes() == []


def test_waiting_outlasts_an_outage_and_says_so_once(monkeypatch, caplog):
    outages = [Unavailable("It is down."), Unavailable("It is down.")]

    def look():
        if outages:
            raise outages.pop()
        return "back"

    monkeypatch.setattr(feeds, "_OUTAGE_PAUSE_SECONDS", 0)
    assert feeds.outlasting_outages(look) == "back"
    assert caplog.messages == ["It is down. Still waiting."]
