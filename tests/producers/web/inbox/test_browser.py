"""The inbox in Chromium. Every test also fails on a CSP violation or a request to elsewhere."""

from dataclasses import replace

import pytest
from fastmcp import Context, FastMCP
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from mcp import types
from playwright.sync_api import expect
from pydantic import BaseModel

from tests.ledger.driver import ask
from tests.producers.web.inbox import chromium
from tests.producers.web.served import served  # noqa: F401
from tests.support.project import Project, call
from tests.support.web import Web

pytestmark = pytest.mark.skipif(not chromium.executable(), reason=chromium.MISSING)
expect.set_options(timeout=30_000)

ADDRESS = "https://pay.example/confirm?order=7"
HOSTILE = '"></textarea><img src="/planted" onerror="alert(1)"><script>alert(1)</script>'

checkout = FastMCP("checkout")


@checkout.tool
async def pay(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return f"payment: {ctx.input_responses['pay'].action}"
    params = types.ElicitRequestURLParams(message="Confirm the payment", url=ADDRESS)
    return types.InputRequiredResult(input_requests={"pay": types.ElicitRequest(params=params)})


class Seat(BaseModel):
    row: int
    window: bool


class Trip(BaseModel):
    code: str
    seat: Seat


def planner(_):
    def plan(state):
        if state["messages"][-1].text.startswith("Hi"):
            return {"messages": [("ai", "Hello")]}
        trip = interrupt("Which trip?", response_schema=Trip)
        return {"messages": [("ai", repr(trip))]}

    return StateGraph(MessagesState).add_node(plan).add_edge(START, "plan")


@pytest.fixture(scope="module")
def browser():
    with chromium.launched() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory, shared_bank):
    """With jobs that really run. On `served`, tests put questions straight into the ledger."""
    project = Project(tmp_path_factory.mktemp("site"), shared_bank)
    project.server["tools"] = {"freeze": {"approval": True, "approvers": ["fin"]}}
    project.settings["servers"]["checkout"] = {"target": f"{__name__}:checkout"}
    project.agent["servers"].append("checkout")
    project.settings["agents"]["planner"] = {"factory": f"{__name__}:planner"}
    try:
        yield Web(project).start()
    finally:
        project.close()


@pytest.fixture
def visit(browser):
    contexts, faults = [], []

    def visit(web, user=None, role="user", **options):
        def note_request(request):
            if not request.url.startswith(f"{web.url}/") or "/planted" in request.url:
                faults.append(request.url)

        contexts.append(context := browser.new_context(base_url=web.url, **options))
        page = context.new_page()
        page.on("request", note_request)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda log: "Security Policy" in log.text and faults.append(log.text))
        if user:
            page.goto(web.link(user, role))
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def see_it_finish(page, site, id, text):
    """The page is opened before the job goes on, so what it then shows has come live."""
    page.get_by_role("link", name="Follow the operation").click()
    expect(page.locator("#name")).to_contain_text("Queued")
    site.project.run(id)
    expect(page.locator("#result")).to_contain_text(text)
    expect(page.locator("#timeline li").last).to_contain_text("Completed")


def test_log_in_mend_a_form_see_the_job_finish_and_log_out(site, visit):
    site.project.submit(call("loan", to="acme"), id="..", user="ann")
    path = f"/questions/{site.project.question('..').question_id}"
    page = visit(site)
    page.goto(path)
    page.get_by_label("API key").fill(site.key("ann"))
    press(page, "Log in")
    page.get_by_label("Start").fill("2027-03-01")
    page.get_by_label("Months").fill("99")
    press(page, "Send")
    expect(page.get_by_label("Months")).to_be_focused()
    expect(page.locator(".field", has_text="Months")).to_contain_text("must be at most 60")
    page.get_by_label("Months").fill("12")
    press(page, "Send")
    see_it_finish(page, site, "..", "lent to acme from 2027-03-01")
    expect(page.locator("#timeline")).to_contain_text("Answered by ann")
    press(page, "Log out")
    page.goto("/")
    expect(page.get_by_role("heading")).to_have_text("Log in")


def test_an_address_is_shown_whole_before_it_is_opened(site, visit):
    site.project.submit({"name": "checkout__pay", "args": {}}, id="url", user="bob")
    site.project.question("url")
    page = visit(site, "bob")
    expect(page.locator(".address")).to_have_text(ADDRESS)
    expect(page.locator(".address strong")).to_have_text("pay.example")
    expect(page.get_by_role("link", name="Open pay.example")).to_have_attribute("href", ADDRESS)
    press(page, "Continue")
    see_it_finish(page, site, "url", "payment: accept")


def test_an_approver_edits_an_argument_and_enter_does_not_approve(site, visit):
    site.project.submit(call("freeze", account="all"), id="a/b", user="cy")
    site.project.question("a/b")
    owner, page = visit(site, "cy"), visit(site, "fin")
    owner.goto("/operations/a%2Fb")
    expect(owner.locator("#summary")).to_contain_text("Waiting for fin")
    expect(page.locator(".conversation")).to_have_count(0)
    page.get_by_label("account").fill("sav")
    page.get_by_label("account").press("Enter")
    page.get_by_label("account").fill("savings")
    press(page, "Approve")
    expect(page.get_by_role("link", name="Follow the operation")).to_have_count(0)
    site.project.run("a/b")
    expect(owner.locator("#result")).to_contain_text("froze savings")


def test_an_operator_says_what_became_of_a_call(site, visit):
    site.project.journal.choose("fault", {"status": 502, "times": 1})
    site.project.submit(call("transfer", to="acme"), id="doubt", user="dee")
    question = site.project.question("doubt")
    page = visit(site, "ops", "operator")
    page.goto(f"/questions/{question.question_id}")
    for words in ("bank__transfer", "acme", "It was sent at", "may happen twice"):
        expect(page.locator("article")).to_contain_text(words)
    page.get_by_text("Tell the agent the result").click()
    page.get_by_label("Result").fill("receipt 7")
    press(page, "It happened")
    see_it_finish(page, site, "doubt", "receipt 7")


def test_an_interrupt_gets_its_nested_value(site, visit):
    for n in range(5):
        site.project.client.submit(
            "planner", f"Hi {n}", operation_id=f"hi-{n}", thread="t", user="eve"
        )
        site.project.run(f"hi-{n}")
    site.project.client.submit("planner", "Plan", operation_id="trip", thread="t", user="eve")
    site.project.question("trip")
    page = visit(site, "eve")
    page.get_by_text("The conversation that led here").click()
    expect(page.locator(".conversation dd")).to_have_text(
        ["Hello", "Hi 2", "Hello", "Hi 3", "Hello", "Hi 4", "Hello", "Plan"]
    )
    page.get_by_label("Code").fill("007")
    page.get_by_label("Row").fill("12")
    page.get_by_label("No", exact=True).check()
    press(page, "Continue")
    see_it_finish(page, site, "trip", "Trip(code='007', seat=Seat(row=12, window=False))")


def test_questions_come_and_go_live_and_typing_stays(served, visit):
    page = visit(served, "live")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    form = ask(schema={"properties": {"name": {"type": "string"}}})
    _, (first,) = served.parked(form, user="live")
    page.get_by_label("Name").fill("half a wo")
    expect(page.get_by_text("Nothing is waiting")).to_be_hidden()
    served.parked(ask(message="Another"), user="live")
    expect(page.get_by_role("heading", name="Another")).to_be_visible()
    expect(page.get_by_label("Name")).to_be_focused()
    served.ledger.answer(first, "decline")
    expect(page.get_by_role("button", name="Send").first).to_be_disabled()
    expect(page.get_by_label("Name")).to_have_value("half a wo")


AWKWARD = {
    "lines": ({"type": "string"}, "\nfirst\nsecond\n"),
    "crlf": ({"type": "string"}, "a\r\nb\rc"),
    "nul": ({"type": "string"}, "a\x00b\x85\ud800"),
    "bidi": ({"type": "string"}, "bill\u202efdp.exe"),
    "spaced": ({"type": "string", "format": "email"}, " a@b "),
    "empty": ({"type": "string"}, ""),
    "digits": ({}, "007"),
    "big": ({"type": "integer"}, 2**70 + 1),
    "whole": ({"type": "number"}, 1.0),
    "null": ({"type": ["string", "null"]}, None),
    "either": ({"type": ["string", "integer"]}, 5),
    "day": ({"type": "string"} | {"format": "date"}, "2027-01-31"),
    "flag": ({"type": "boolean"}, False),
    "tags": ({"type": "array", "items": {"enum": ["a", "b"]}}, ["b", "a"]),
    "none": ({"type": "array", "items": {"enum": ["a", "b"]}}, []),
    "size": ({"enum": [1, "1", 2, 3, 4]}, "1"),
    "inner": ({"type": "object", "properties": {"a": {"type": "integer"}}}, {"extra": HOSTILE}),
}


@pytest.mark.parametrize("edits", [{}, {"note": "changed"}])
def test_without_javascript_only_what_was_touched_is_an_edit(served, visit, edits):
    schema = {name: own for name, (own, _) in AWKWARD.items()}
    schema |= {"note": {"type": "string"}, "unset": {"type": "boolean", "default": True}}
    arguments = {name: value for name, (_, value) in AWKWARD.items()} | {"note": "as it was"}
    if edits:  # An edit has all the arguments checked.
        del arguments["spaced"]
    approval = ask("k", "approval", tool="t", arguments=arguments, schema={"properties": schema})
    id, _ = served.parked(approval, user="exact")
    page = visit(served, "exact", java_script_enabled=False)
    expect(page.get_by_label("bidi")).to_have_value('"bill\\u202efdp.exe"')
    for name, text in edits.items():
        page.get_by_label(name).fill(text)
    press(page, "Approve")
    (answer,) = [event for event in served.ledger.history(id) if event.kind == "answered"]
    assert answer.data["content"] == edits


def test_hostile_text_stays_text_and_fits_a_phone(served, visit):
    own = {"type": "string", "title": HOSTILE, "description": HOSTILE, "default": HOSTILE}
    schema = {"properties": {HOSTILE: own, "pick": {"enum": [HOSTILE]}}}
    shown = {"message": HOSTILE + "x" * 50, "tool": HOSTILE, "arguments": {HOSTILE: HOSTILE}}
    kinds = ["form", "approval", "interrupt"]
    asks = [ask(kind, kind, schema=schema, **shown) for kind in kinds]
    page = visit(served, "target", viewport={"width": 360, "height": 700})
    served.parked(*asks, replace(ask("u", "url", **shown), url=HOSTILE), id=HOSTILE, user="target")
    for _ in ("as the script adds them", "as the server sends them"):
        expect(page.locator("article h2")).to_contain_text([HOSTILE] * 4)
        for opener in page.locator(".compact .opener").element_handles():
            opener.click()
        expect(page.locator("article form")).to_have_count(4)
        assert page.locator("main :is(img, script)").count() == 0
        assert page.locator("html").evaluate("html => html.scrollWidth") == 360
        page.reload()
    page.get_by_role("link", name=HOSTILE).first.click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("#timeline")).to_contain_text(HOSTILE)
    assert page.locator("main :is(img, script)").count() == 0
