"""A job whose last worker has died says so wherever it is shown."""

import json

from holdover import Client, DelayReason
from tests.support.processes import until
from tests.support.project import call


def test_every_view_says_that_the_last_worker_died(project, web):
    worker = project.worker("only")
    web.start()
    project.journal.close("turn-0")
    for name in ("job", "next"):
        project.submit(call("balance", account="a"), id=name, user="ann", thread="t")
    project.journal.wait_for("turn-0")
    browser = web.browser("ann")
    assert "Not moving" not in browser.get("/operation?id=job").text
    worker.kill()
    delay = until(lambda: project.client.status("job").delay)
    assert delay.reason is DelayReason.WORKER_DEAD

    assert "Its worker only has died" in project.command("status", "job").stdout
    _, second, first = project.command("list").stdout.splitlines()
    assert (first.endswith("its worker died"), second.endswith("behind job")) == (True, True)
    assert (
        json.loads(project.command("status", "next", "--json").stdout)["delay"]["behind"] == "job"
    )
    with Client(web.url, api_key=web.key("ann")) as remote:
        assert remote.status("job").delay.reason is DelayReason.WORKER_DEAD
    assert "Its worker only has died" in browser.get("/operation?id=job").text
    assert "behind job" in browser.get("/operations").text
