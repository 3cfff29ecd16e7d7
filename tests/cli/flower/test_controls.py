"""Flower's controls and pages, on real workers."""

from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from holdover import Status
from holdover.broker.settings import celery_app
from tests.cli.flower.test_flower import get, port_of
from tests.producers.web.inbox import chromium
from tests.support.processes import free_port, until
from tests.support.project import call, completed

LOGIN = {"username": "ann", "password": "secret"}
ODD_ID = """<img src=x> 'a' "b" \\n &id=%s#ü"""
UNSUPPORTED = [
    "worker/pool/restart",
    "worker/pool/autoscale",
    "worker/queue/add-consumer",
    "worker/queue/cancel-consumer",
    "task/timeout",
    "task/rate-limit",
    "task/apply",
    "task/async-apply",
    "task/send-task",
    "task/abort",
]
SUPPORTED = ["task/revoke", "worker/shutdown", "worker/pool/grow", "worker/pool/shrink"]


class Flower:
    """Flower with one worker of two slots."""

    def __init__(self, project, *options, worker=None, prefix="", **variables):
        options += (f"--url-prefix={prefix}",)
        words = ("holdover", "flower", "--port", 0, "--", *options)
        self.process = project.spawn("flower", *words, **variables)
        self.worker = worker or project.worker("a", 2)
        self.url = f"http://127.0.0.1:{port_of(self.process)}{prefix}"
        (listed,) = until(self.workers, "the worker")
        self.node = listed["hostname"]

    def request(self, method, path, auth=("ann", "secret"), **options):
        url = f"{self.url}/{path}"
        return httpx2.request(method, url, auth=auth, trust_env=False, timeout=30, **options)

    def workers(self):
        return self.request("GET", "workers?json=1").json()["data"]

    def rows(self):
        query = {"draw": 1, "start": 0, "length": 99, "order[0][column]": 0}
        query["columns[0][data]"] = "received"
        return self.request("GET", "tasks/datatable", params=query).json()["data"]

    def task(self, id, state):
        def found():
            rows = self.rows()
            return [row for row in rows if (row["operation_id"], row["state"]) == (id, state)]

        return until(found, f"{id} to be {state}")[0]


@pytest.fixture
def page():
    with chromium.launched() as browser:
        page = browser.new_context(http_credentials=LOGIN).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def press(page, name, reply):
    page.get_by_role("button", name=name, exact=True).click()
    expect(page.locator(".toast").last).to_contain_text(reply, timeout=20_000)


def test_each_control_does_what_it_says(project, either_stack, page):
    metrics_port = free_port()
    project.settings["monitoring"] = {"port": metrics_port}
    flower = Flower(project, "--basic-auth=ann:secret")
    journal, client = project.journal, project.client

    def submit(id):
        project.submit(call("transfer", to=f"{id} 1"), call("transfer", to=f"{id} 2"), id=id)

    def slots():
        return [(each.running, each.concurrency) for each in client.workers()]

    page.goto(f"{flower.url}/worker/{flower.node}")
    assert page.locator("main button").all_inner_texts() == ["Grow", "Shrink", "Shut Down"]
    assert page.locator("main input").count() == 1
    journal.close("after-effect")
    with page.expect_navigation():
        press(page, "Shrink", "now has 1 slot")
        submit(ODD_ID)
        journal.wait_for("effect")
        submit("second")
    expect(page.get_by_role("row", name="Max concurrency")).to_contain_text("1")
    shrink = f"api/worker/pool/shrink/{flower.node}"
    assert "at least one slot" in flower.request("POST", shrink).text
    assert slots() == [(1, 1)]
    assert "holdover_worker_slots 1.0" in get(metrics_port, "/metrics")[1]
    press(page, "Grow", "now has 2 slots")
    journal.wait_for("effect", 2)
    assert slots() == [(2, 2)]
    assert "holdover_worker_slots 2.0" in get(metrics_port, "/metrics")[1]

    # A worker starts what it receives at once, so only a made-up event holds a task there.
    submit("third")
    with celery_app(project.config()).events.default_dispatcher(flower.node) as events:
        events.pid = flower.worker.popen.pid  # Under another, it would be an earlier worker's.
        events.send("task-received", uuid="held", args="['third']")
    page.goto(f"{flower.url}/task/{flower.task('third', 'RECEIVED')['uuid']}")
    press(page, "Revoke", "is cancelled")
    assert client.status("third").status is Status.CANCELLED

    running = flower.task(ODD_ID, "STARTED")["uuid"]
    page.goto(f"{flower.url}/tasks")
    page.locator(f'a[href$="/task/{running}"]').click()
    press(page, "Terminate", "is cancelled")
    assert client.status(ODD_ID).status is Status.CANCELLED
    assert [each["by"] for each in project.events("cancelled", ODD_ID)] == ["ann in Flower"]
    assert flower.task(ODD_ID, "REVOKED")["result"] == "cancelled by ann in Flower"

    page.goto(f"{flower.url}/worker/{flower.node}")
    press(page, "Shut Down", "is stopping")
    until(lambda: "worker stopping" in flower.worker.output)
    until(lambda: flower.request("GET", f"worker/{flower.node}").status_code == 302)
    until(lambda: [(each["status"], each["active"]) for each in flower.workers()] == [(True, 1)])
    journal.open("after-effect")
    assert flower.worker.wait() == 0
    until(lambda: [(each["status"], each["active"]) for each in flower.workers()] == [(False, 0)])
    assert project.effects("to") == [(f"{ODD_ID} 1",), ("second 1",)]
    assert [each.status for each in client.workers()] == ["stopped"]
    assert client.status("third").attempts == 0
    assert flower.task("second", "RETRY")["result"] == "handed back"
    (counts,) = flower.workers()
    assert not counts.get("task-succeeded")

    page.goto(f"{flower.url}/tasks")
    link = urlsplit(page.get_by_role("link", name=ODD_ID).first.get_attribute("href"))
    assert (link.port, link.path, parse_qs(link.query)) == (8470, "/operation", {"id": [ODD_ID]})
    assert page.locator("main img").count() == 0
    assert completed(project.run("second")).count("sent") == 2
    assert project.effects("to")[2:] == [("second 2",)]


def test_what_cannot_work_is_refused_and_other_sites_press_nothing(project, page):
    flower = Flower(project, "--basic-auth=ann:secret", prefix="/flower")
    project.client.submit("teller", "no plan", operation_id="bad")
    error = project.wait("bad").error.message
    failed = flower.task("bad", "FAILURE")
    assert failed["result"] == f"failed: {error}"
    page.goto(f"{flower.url}/task/{failed['uuid']}")
    expect(page.locator("main")).to_contain_text(error)
    assert flower.request("POST", f"api/task/revoke/{failed['uuid']}").status_code == 409
    assert flower.request("POST", "api/task/revoke/unknown").status_code == 404
    for path in UNSUPPORTED:
        reply = flower.request("POST", f"api/{path}/{flower.node}")
        assert (reply.status_code, "does not support" in reply.text) == (501, True)
    grow = f"api/worker/pool/grow/{flower.node}"
    for n, status in {"0": 400, "-1": 400, "": 400, "many": 400, "10000": 409}.items():
        assert flower.request("POST", grow, data={"n": n}).status_code == status
    for path in (f"api/{each}/{flower.node}" for each in SUPPORTED):
        assert flower.request("POST", path, auth=None).status_code == 401
        for headers in ({"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert flower.request("POST", path, headers=headers).status_code == 403

    # The browser has the login by now. The page is on another origin, as a local app's would be.
    page.goto(flower.url.replace("127.0.0.1", "localhost") + "/healthcheck")
    with page.expect_event("requestfailed"):
        page.set_content(f'<iframe src="{flower.url}/healthcheck"></iframe>')
    page.set_content(f'<form method="post" action="{flower.url}/{grow}"><button></button></form>')
    with page.expect_response("**/grow/*") as posted:
        page.locator("button").click()
    assert posted.value.status == 403
    assert [(each.status, each.concurrency) for each in project.client.workers()] == [("alive", 2)]

    # Its task is revoked after it has parked, as from a page that was left open.
    project.submit(call("loan", to="bob"))
    assert flower.request(
        "POST", f"api/task/revoke/{flower.task('job', 'SUCCESS')['uuid']}"
    ).is_success
    assert project.client.status("job").status is Status.CANCELLED
    assert project.effects() == []


def test_without_a_login_it_only_watches_and_a_killed_workers_tasks_are_lost(project, page):
    project.journal.close("turn-0")
    project.submit(call("transfer", to="bob"))
    worker = project.worker("a", 2)
    project.journal.wait_for("turn-0")  # So Flower has missed this task's start.
    flower = Flower(project, worker=worker, FLOWER_UNAUTHENTICATED_API="true")
    assert "FLOWER_BASIC_AUTH" in flower.process.output
    project.client.submit("teller", "no plan", operation_id="bad")
    assert flower.task("bad", "FAILURE")["result"] == "failed: the operation's page says why"
    task = flower.task("job", "STARTED")["uuid"]
    for path in (f"task/{task}", f"worker/{flower.node}"):
        page.goto(f"{flower.url}/{path}")
        expect(page.get_by_role("note")).to_contain_text("FLOWER_BASIC_AUTH")
        assert page.locator("main .btn, main input").count() == 0
    assert task in flower.request("GET", "api/tasks", auth=None).json()
    for path in SUPPORTED + UNSUPPORTED:
        reply = flower.request("POST", f"api/{path}/{task}")
        assert (reply.status_code, "FLOWER_BASIC_AUTH" in reply.text) == (403, True)

    until(lambda: flower.workers()[0]["active"] == 1)
    flower.worker.kill()  # No other worker is there to notice.
    assert flower.task("job", "RETRY")["result"].startswith("lost")
    until(lambda: flower.workers()[0]["active"] == 0)
    assert flower.workers()[0]["task-failed"] == 1  # Only "bad" has failed.
    assert flower.request("GET", f"worker/{flower.node}").status_code == 302


def test_without_the_ledger_it_says_so_and_cancels_nothing(project, monkeypatch):
    project.settings["database"] = "${LEDGER}"
    monkeypatch.setenv("LEDGER", f"sqlite:///{project.folder}/ledger.db")
    worker = project.worker("a", 2)
    monkeypatch.delenv("LEDGER")
    flower = Flower(project, "--basic-auth=ann:secret", worker=worker)
    project.submit(call("loan", to="bob"))
    parked = flower.task("job", "SUCCESS")
    assert parked["result"] == "parked"
    assert "cannot read the ledger" in flower.request("GET", "tasks").text
    assert flower.request("POST", f"api/task/revoke/{parked['uuid']}").status_code == 503
    assert project.client.status("job").status is Status.WAITING
