"""The list of operations, an operation's page and the overview, in Chromium."""

import pytest
from playwright.sync_api import expect

from holdover import Client
from tests.producers.web.inbox import chromium
from tests.producers.web.inbox.test_browser import HOSTILE, browser, press, visit
from tests.support.project import Project, call
from tests.support.web import Web

__all__ = ["browser", "visit"]
pytestmark = pytest.mark.skipif(not chromium.executable(), reason=chromium.MISSING)

BROKEN = {"messages": [{"role": "user", "content": "No plan"}]}


@pytest.fixture(scope="module")
def site(tmp_path_factory, shared_bank):
    project = Project(tmp_path_factory.mktemp("site"), shared_bank)
    project.settings["agents"]["cook"] = {"factory": "tests.support.speaker:build"}
    try:
        yield Web(project).start()
    finally:
        project.close()


def fail(project, name, **options):
    project.client.submit("teller", input=BROKEN, operation_id=name, **options)
    project.error(name)


def ids(page):
    return page.locator("#rows .named a")


def search(page, **fields):
    page.goto("/operations")
    for label, text in fields.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(text)
    press(page, "Filter")
    return ids(page).all_inner_texts()


def test_operations_are_found_by_id_label_and_thread(site, visit):
    project = site.project
    project.submit(id="Order_1", user="finder", labels={"batch": "a,b", "team": "x"})
    project.submit(id="order-1", user="finder", labels={"batch": "a,b"}, thread="chat")
    project.submit(id="order_1 of another", user="other", labels={"batch": "a,b"})
    page = visit(site, "finder")
    assert search(page, ID_contains=" ORDER_") == ["Order_1"]
    assert search(page, ID_contains="%") == []
    expect(page.get_by_text("No operation matches")).to_be_visible()
    assert search(page, Labels="Batch=a,b") == ["order-1", "Order_1"]
    assert search(page, Labels="batch=a,b, team=x") == ["Order_1"]
    assert search(page, Thread="chat") == ["order-1"]
    assert search(page, Labels="foo") == []
    expect(page.get_by_role("alert")).to_contain_text("NAME=VALUE")


def test_a_slow_double_click_confirms_no_selection(site, visit):
    site.project.submit(id="twice", user="slow")
    page = visit(site, "slow")
    page.goto("/operations")
    page.get_by_label("Select twice").check()
    click = """(button) => button.dispatchEvent(new MouseEvent("click",
        { detail: 1, clientX: 300, clientY: 300, bubbles: true, cancelable: true }))"""
    page.context.clock.set_fixed_time(0)
    with page.expect_navigation():
        page.get_by_role("button", name="Cancel selected…").evaluate(click)
    assert not page.get_by_role("button", name="Cancel 1 operation").evaluate(click)
    assert site.project.client.status("twice").status == "queued"


def test_the_list_updates_and_keeps_its_ticks_until_they_are_confirmed(site, visit):
    project, page = site.project, visit(site, "ticker")
    page.goto("/operations")
    for name in ("t1", HOSTILE, "t3"):
        project.client.submit("teller", input=BROKEN, operation_id=name, user="ticker")
    expect(ids(page)).to_have_count(3)
    page.get_by_label("All on this page").check()
    page.get_by_label("Select t1").uncheck()
    project.error(HOSTILE), project.error("t1")
    expect(page.locator("#rows .badge")).to_have_text(["Queued", "Failed", "Failed"])
    press(page, "Retry selected…")
    expect(page.get_by_text("1 of the selection cannot be retried")).to_be_visible()
    assert project.client.status(HOSTILE).status == "failed"
    press(page, "Retry 1 operation")
    assert [project.client.status(name).status for name in (HOSTILE, "t1")] == ["queued", "failed"]


def test_all_that_match_are_cancelled_unless_they_have_grown_meanwhile(site, visit):
    client, page = site.project.client, visit(site, "boss", "operator")
    job = {"agent": "teller", "prompt": "Hi", "labels": {"batch": "many"}}
    client.submit_many(job | {"operation_id": f"many{n}"} for n in range(60))
    for has_grown in (True, False):
        page.goto("/operations?label=batch%3Dmany")
        page.get_by_label("All that match").check()
        press(page, "Cancel selected…")
        if has_grown:
            client.submit(**job)
        press(page, f"Cancel {61 - has_grown} operations")
        assert len(client.list(status="cancelled", limit=100)) == (0 if has_grown else 61)


def test_a_second_press_of_retry_does_nothing_and_only_operators_see_a_traceback(site, visit):
    project = site.project
    fail(project, "broken", user="ann")
    page, late = visit(site, "ann"), visit(site, "boss", "operator")
    for each in (page, late):
        each.goto("/operation?id=broken")
    assert [each.get_by_text("Traceback", exact=True).count() for each in (page, late)] == [0, 1]
    late.route(
        "**/operation?*",
        lambda route: (
            route.abort() if route.request.resource_type == "fetch" else route.continue_()
        ),
    )
    press(page, "Retry")
    project.error("broken")
    press(late, "Retry")
    expect(late.locator("#name")).to_contain_text("Failed")
    assert len(project.events("retried", "broken")) == 1


def test_the_timeline_has_the_transcript_and_runs_the_job_again_from_a_step(site, visit):
    project = site.project
    with Client(site.url, api_key=site.key("boss", "operator")) as operator:
        plan = project.plan(call("transfer", to=HOSTILE), call("balance", account="x" * 20_000))
        operator.submit("teller", plan, operation_id="paid", user="ann")
    project.text("paid")
    page = visit(site, "ann", viewport={"width": 375, "height": 700})
    page.goto("/operation?id=paid")
    expect(page.locator("#timeline li").first).to_contain_text("Submitted by boss, for ann")
    paid = page.locator("#timeline li", has_text="Called bank__transfer")
    expect(paid).to_contain_text(f"sent 10 to {HOSTILE}")
    assert page.locator("#timeline .step").count() == 6
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.locator("#timeline li", has_text="Called bank__balance").get_by_text("Show all").click()
    expect(page.locator("main")).to_contain_text("x" * 20_000 + " holds 100")

    page.go_back()
    paid.get_by_role("link", name="Run again from here").click()
    fields = page.locator("main form").evaluate("form => Object.fromEntries(new FormData(form))")
    press(page, "Run again")
    assert page.request.post("/operation/fork?id=paid", form=fields).ok
    (name,) = (each["into"] for each in project.events("forked", "paid"))
    project.text(name)
    expect(page.locator("#timeline li", has_text="bank__transfer had been called")).to_contain_text(
        "sent 10"
    )
    expect(page.locator("#timeline li").first).to_contain_text("In paid")
    assert project.effects("to") == [(HOSTILE,)]


def test_a_reply_shows_as_it_is_written_and_then_once(site, visit):
    project, page = site.project, visit(site, "ann")
    (hold := project.folder / "hold").touch()
    project.client.submit("cook", str(project.folder), operation_id="jam", user="ann", stream=True)
    page.goto("/operation?id=jam")
    attempt = project.host.begin("jam", "task")
    expect(page.locator("#writing p")).to_contain_text("Marmalade")
    hold.unlink()
    attempt.result(60)
    expect(page.locator("#timeline .said", has_text="oranges.")).to_have_count(1)
    expect(page.locator("#writing")).to_be_hidden()


def test_the_overview_is_for_operators(site, visit):
    fail(site.project, "counted")
    assert site.browser("ann").get("/overview").status_code == 403
    page = visit(site, "boss", "operator")
    page.get_by_role("link", name="Overview").click()
    failed = len(site.project.client.list(status="failed"))
    expect(page.locator(".totals div", has_text="Failed")).to_contain_text(str(failed))
    expect(page.locator(".hours rect.bad").first).to_be_visible()
    page.locator(".bar.bad").get_by_role("link", name="teller").click()
    expect(ids(page)).to_have_count(failed)
