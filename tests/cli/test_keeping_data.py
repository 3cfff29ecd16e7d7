import json
import threading

import pytest
from sqlalchemy import text
from starlette.testclient import TestClient

from holdover.cli.program import program
from holdover.config import load_config
from holdover.ledger.auth import identities
from holdover.producers.client.feeds import EventFeed
from holdover.producers.web.app import create_app
from holdover.workers.maintenance.pruner import Pruner
from tests.cli.fake_worker import form
from tests.cli.fixtures import CONFIG
from tests.support.processes import until


@pytest.fixture
def question_id(fake_worker):
    """Of the completed operation `op`. `broken` has failed."""
    question_id = fake_worker.ask(form(), user="ann")
    fake_worker.client.answer(question_id, "decline")
    fake_worker.complete()
    fake_worker.submit("broken", user="ann")
    fake_worker.fail(operation_id="broken")
    return question_id


def test_nothing_is_pruned_unless_somebody_says_how_old(run, fake_worker, question_id):
    assert "--older-than 30d, or set retention_days" in run("prune").refusal
    for span in ("30", "soon", "-1d", "2020-01-01", "999999999w", "40000d", ""):
        assert "takes a span" in run("prune", f"--older-than={span}").refusal
    assert Pruner(fake_worker.database, fake_worker.client.config, "w").one_pass() == 0
    assert run("prune", "--older-than", "1h", "--json").json["pruned"] == 0
    assert "up to 2 operations" in run("prune", "--older-than", "0s", "--dry-run").out
    assert fake_worker.client.status("op").result.text == "All done."


def test_a_schedules_thread_must_be_known_before_anything_is_pruned(run, fake_worker, folder):
    schedule = 'cron = "0 9 1 * *"\nagent = "clerk"\nprompt = "Report"\nthread = "${UNSET_STAGE}"'
    (folder / "holdover.toml").write_text(f"{CONFIG}\n[schedules.monthly]\n{schedule}")
    assert "UNSET_STAGE" in run("prune", "--older-than", "0s").refusal


def test_a_worker_prunes_by_retention_days(run, fake_worker, folder, question_id):
    (folder / "holdover.toml").write_text(f"retention_days = 0.000001\n{CONFIG}")
    until(lambda: run("prune", "--dry-run", "--json").json["old_enough"] == 2)
    pruner = Pruner(fake_worker.database, load_config(), "w")
    pruner.start()
    until(lambda: all(each.pruned_at for each in fake_worker.client.list()))
    pruner.stop()
    until(lambda: "holdover-pruner" not in [each.name for each in threading.enumerate()])


def test_every_command_says_that_it_was_pruned(run, fake_worker, question_id):
    follower = EventFeed(fake_worker.client, "op")
    assert "2 operations that finished" in run("prune", "--older-than", "0s").out
    assert [event.kind for event in follower.until(lambda now: now.finished)] == ["pruned"]
    for words in ("status op", "status broken", "history op", "watch op", "list"):
        ran = run(*words.split())
        assert (ran.code, "pruned" in ran.out.lower(), "retry" in ran.out) == (0, True, False)
    again = ["submit", "clerk", "hello", "--user", "ann", "--wait", "--id"]
    for name, code in (("op", 0), ("broken", 4)):
        ran = run(*again, name)
        assert (ran.code, "Pruned" in ran.out) == (code, True)
    assert run(*again, "op", "--json").json["pruned_at"]
    assert "was pruned" in run("retry", "broken").refusal
    assert "was pruned" in run("answer", question_id, "decline").refusal


def test_the_api_and_the_pages_say_that_it_was_pruned(run, fake_worker, question_id):
    run("prune", "--older-than", "0s")
    config, ann = fake_worker.client.config, identities.Principal("user", "ann", "ann")
    key = fake_worker.database.write(identities.create_key, "user", "ann", None)[1]
    link = fake_worker.database.write(identities.create_link, ann)
    with TestClient(create_app(config), config.public_address) as web:
        web.get(f"/login/link?token={link}")
        assert "Pruned" in web.get("/operations").text
        page = web.get("/operation?id=broken").text
        assert ("were deleted" in page, "Retry" in page) == (True, False)
        assert "was pruned" in web.get(f"/questions/{question_id}").text
        assert web.get(f"/?answered={question_id}").status_code == 200

        web.cookies.clear()
        web.headers["authorization"] = f"Bearer {key}"
        assert web.get("/api/operations/op").json()["pruned_at"]
        for after in (0, 3):
            lines = web.get(f"/api/operations/op/events?after={after}").text.splitlines()
            (event,) = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
            assert event["kind"] == "pruned"
        assert web.get(f"/api/operations/op/events?after={event['number']}").status_code == 204
        answered = web.post(f"/api/questions/{question_id}/answer", json={"action": "decline"})
        for refused in (answered, web.post("/api/operations/broken/retry")):
            assert (refused.status_code, "was pruned" in refused.json()["detail"]) == (409, True)


def test_after_restore_says_what_it_found_and_takes_only_a_span(run, fake_worker):
    assert "It has no operation" in run("after-restore").out
    fake_worker.submit()
    for span in ("30", "soon", "-1d", "2030-01-01", "400d", ""):
        assert "takes a span" in run("after-restore", f"--resubmits-for={span}").refusal
    said = run("after-restore", "--resubmits-for", "2h").out
    assert ("1 unfinished" in said, "ask too, if submitted by" in said) == (True, True)


def test_every_command_refuses_a_schema_that_it_does_not_know(run, fake_worker):
    newer = text("UPDATE holdover_version SET version_num = '9999'")
    fake_worker.database.write(lambda tx: tx.execute(newer))
    uses = [
        "signal op reply",
        *("submit clerk hi", "status op", "history op", "watch", "list", "cancel op", "retry op"),
        *("questions", "answer q_1 accept", "migrate", "prune --older-than 1d", "workers"),
        *("up", "serve --port 0", "keys list", "keys create --user ann", "tokens rotate"),
        *("after-restore", "export", "transcript op", "fork op"),
    ]
    for words in uses:
        assert "Upgrade Holdover" in run(*words.split()).refusal, words
    checked = run("check")
    assert (checked.code, "Upgrade Holdover" in checked.out + checked.err) == (1, True)
    own_process, no_ledger = {"worker"}, {"demo", "init", "drill", "flower"}
    tried = {words.split()[0] for words in uses} | {"check"} | own_process | no_ledger
    assert {command.name for command in program.registered_commands} <= tried


def test_a_worker_refuses_a_schema_that_it_does_not_know(fake_worker, spawn):
    newer = text("UPDATE holdover_version SET version_num = '9999'")
    fake_worker.database.write(lambda tx: tx.execute(newer))
    worker = spawn("worker")
    assert worker.wait() == 1
    assert ("Upgrade Holdover" in worker.output, "Traceback" in worker.output) == (True, False)
