"""Everyday jobs in the inbox, in Chromium: what is seen is sent, and nothing typed is lost."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.ledger.driver import ask
from tests.producers.web.inbox import chromium
from tests.producers.web.inbox.test_browser import browser, press, visit  # noqa: F401
from tests.producers.web.served import served  # noqa: F401

pytestmark = pytest.mark.skipif(not chromium.executable(), reason=chromium.MISSING)

TEXT = {"type": "string"}


def refund(order, **more):
    shown = {"message": f"Refund {order}?", "tool": "refund", "arguments": {"to": order}}
    return ask(order, "approval", schema={"properties": {"to": TEXT}}, **shown, **more)


def answers(served, id):
    events = served.ledger.history(id)
    return [(e.data["action"], e.data["content"]) for e in events if e.kind == "answered"]


def opened(page, heading):
    card = page.get_by_role("article", name=heading, exact=True)
    card.get_by_role("link", name=heading).click()
    expect(card.locator("form")).to_be_visible()
    return card


@pytest.mark.parametrize("has_script", [True, False])
def test_every_fault_is_said_at_once_and_then_what_is_seen_is_sent(served, visit, has_script):
    day = TEXT | {"format": "date"}
    fields = {
        "draft": TEXT,
        "day": day,
        "until": {"anyOf": [day, {"type": "null"}], "default": "2027-01-31"},
        "promo": TEXT | {"default": "WELCOME"},
        "seats": {"anyOf": [{"type": "integer", "maximum": 8}, {"type": "null"}]},
        "bags": {"type": "integer"},
    }
    id, _ = served.parked(ask(schema={"properties": fields}), user="sees")
    page = visit(served, "sees", java_script_enabled=has_script)
    typed = {"Day": "02/30/2027", "Until": "", "Promo": "", "Seats": "9", "Bags": "two"}
    for label, text in (typed | {"Draft": "Dear Bo,\n\nYes."}).items():
        page.get_by_label(label).fill(text)
    press(page, "Send")
    expect(page.locator(".error")).to_contain_text(["a real date", "at most 8", "a whole number"])
    expect(page.get_by_label("Day")).to_be_focused()
    page.get_by_label("Calendar" if has_script else "Day").first.fill("2027-02-28")
    page.get_by_label("Seats").fill("8")
    page.get_by_label("Bags").fill("")
    press(page, "Send")
    sent = {
        "draft": "Dear Bo,\n\nYes.",
        "day": "2027-02-28",
        "until": None,
        "promo": "",
        "seats": 8,
    }
    assert answers(served, id) == [("accept", sent)]


def test_a_draft_outlasts_another_answer_an_expiry_and_a_new_login(served, visit):
    id, _ = served.parked(refund("A"), refund("B"), user="drafts")
    page = visit(served, "drafts")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    opened(page, "Refund B?").get_by_label("to").fill("edited")
    with page.expect_navigation():
        opened(page, "Refund A?").get_by_role("button", name="Approve").click()
    expect(page.locator(".receipt")).to_contain_text("Approve to Refund A?")
    # A second click, however late, finds nothing to approve.
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(page.get_by_text("Unsent edits")).to_be_visible()
    served.ledger.let_questions_expire()
    page.reload()
    expect(opened(page, "Refund B?").get_by_label("to")).to_have_value("edited")
    page.context.clear_cookies()
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("session has ended, so nothing was sent")
    page.get_by_label("API key").fill(served.key("drafts"))
    press(page, "Log in")
    press(page, "Approve")
    assert answers(served, id) == [("accept", {}), ("accept", {"to": "edited"})]


def test_without_javascript_a_draft_outlasts_an_expiry_and_a_new_login(served, visit):
    id, _ = served.parked(refund("A"), user="plain")
    page = visit(served, "plain", java_script_enabled=False)
    page.get_by_label("to", exact=True).fill("edited")
    served.ledger.let_questions_expire()
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("had expired")
    page.context.clear_cookies()
    press(page, "Approve")
    page.context.new_page().goto(served.link("plain"))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
    assert answers(served, id) == []
    press(page, "Approve")
    assert answers(served, id) == [("accept", {"to": "edited"})]


def test_a_button_that_slides_under_a_slow_double_click_is_not_pressed(served, visit):
    id, _ = served.parked(refund("A"), refund("B"), user="slow")
    page = visit(served, "slow")
    approve = opened(page, "Refund B?").get_by_role("button", name="Approve")
    opener = page.get_by_role("link", name="Refund A?")
    opened(page, "Refund A?")
    spot = {"detail": 1, "clientX": 300, "clientY": 300}
    # Both clicks are at one spot, as when closing a card scrolls the page.
    was_pressed = page.evaluate(
        """([targets, spot]) => targets.map((each) => each.dispatchEvent(
            new MouseEvent("click", { ...spot, bubbles: true, cancelable: true })))[1]""",
        [[opener.element_handle(), approve.element_handle()], spot],
    )
    assert not was_pressed
    with page.expect_navigation():
        approve.click()
    assert answers(served, id) == [("accept", {})]


def test_a_second_approver_is_told_whose_answer_counted(served, visit):
    _, (question,) = served.parked(refund("A", approvers=["fin", "cfo"]))
    page = visit(served, "cfo", java_script_enabled=False)
    served.ledger.answer(question, user="fin")
    press(page, "Approve")
    expect(page.locator("main")).to_contain_text("Your answer was not taken")
    expect(page.locator("main")).to_contain_text("Answered by fin")
    page.goto(f"/?answered={question.question_id}")
    expect(page.locator("main")).not_to_contain_text("recorded")


@pytest.mark.parametrize("actions", [["decline"], ["decline", "respond"]], ids=["0.1.0", "today"])
def test_a_question_that_only_takes_words_offers_reply(served, visit, actions):
    names = {"decline": "reason", "respond": "message"}
    schemas = {a: {"properties": {names[a]: TEXT}, "required": [names[a]]} for a in actions}
    asked = ask("k", "approval", message="Can you do Tuesday?", action_schemas=schemas)
    id, _ = served.parked(replace(asked, actions=actions), user="replies")
    page = visit(served, "replies")
    expect(page.locator("article").get_by_role("button")).to_have_text(["Reply"])
    page.locator("textarea").fill("Yes")
    press(page, "Reply")
    expect(page.locator(".receipt")).to_contain_text("Reply to Can you do Tuesday?")
    assert answers(served, id) == [(actions[-1], {names[actions[-1]]: "Yes"})]


def test_a_card_says_each_thing_once_and_in_one_time_zone(served, visit):
    draft = {"body": "Dear Bo"}
    review = f"Tool execution requires approval\n\nTool: mail\nArgs: {draft}"
    doubt = "Did pay have its effect? It was sent at 2027-01-04 09:12:40 UTC as call c."
    _, asked = served.parked(
        ask("a", "approval", message=review, tool="mail", arguments=draft),
        ask("b", "interrupt", message=json.dumps(draft), arguments=draft),
        ask("c", "reconcile", message=doubt),
        ask("d", "approval", message="Run pay? It has been called.\npay to acme\nAnd 2 more."),
    )
    page = visit(served, role="operator", user="ops", timezone_id="Asia/Tokyo", locale="en-GB")
    for question, words in zip(
        asked, ["Dear Bo", "Dear Bo", "18:12:40", "called.\npay to acme\nAnd"], strict=True
    ):
        page.goto(f"/questions/{question.question_id}")
        expect(page.locator("article")).not_to_contain_text("UTC")
        assert page.locator("article").inner_text().count(words) == 1


def test_by_keyboard_search_page_and_answer_without_losing_ones_place(served, visit):
    served.parked(*(refund(f"Köln-{n}") for n in range(27)), refund("Bonn"), user="keys")
    page = visit(served, "keys")
    expect(page.locator("#count")).to_have_text("28 waiting")
    page.get_by_label("Search").fill("KÖLN refund")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("27 found")
    page.get_by_role("link", name="Later questions").press("Enter")
    expect(page.locator("#range")).to_have_text("26\u201327 of 27")
    page.get_by_role("link", name="Refund Köln-25?").focus()
    for n in (25, 26):
        expect(page.get_by_role("link", name=f"Refund Köln-{n}?")).to_be_focused()
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Approve").press("Enter")
        expect(page.locator(".receipt", has_text=f"Köln-{n}?")).to_be_focused()
        for _ in ("its question", "its operation", "the next one's operation", "the next one"):
            page.keyboard.press("Tab")
    # That page has emptied, and the others are still waiting.
    expect(page.locator("article")).to_have_count(25)
    expect(page.get_by_label("Search")).to_have_value("KÖLN refund")


def test_a_page_that_fell_back_to_the_last_one_keeps_its_questions_open(served, visit):
    _, asked = served.parked(*(refund(f"R{n}") for n in range(26)), user="pager")
    served.ledger.answer(asked[-1])
    page = visit(served, "pager")
    page.goto(f"/?after={asked[-2].question_id}")
    served.parked(refund("new"), user="pager")
    expect(page.locator("#count")).to_contain_text("26 waiting")
    assert (page.locator("article").count(), page.locator(".closed").count()) == (25, 0)


def test_enter_adds_no_line_break_unseen_and_an_unsent_draft_is_shown(served, visit):
    id, (question,) = served.parked(refund("A"), user="enter")
    page = visit(served, "enter")
    page.get_by_role("textbox", name="to", exact=True).fill("chair\n")
    press(page, "Approve")
    expect(page.locator(".error")).to_contain_text("line break")
    served.ledger.answer(question, "decline")
    page.get_by_role("textbox", name="to", exact=True).fill("my long draft")
    press(page, "Approve")
    expect(page.locator("main")).to_contain_text("my long draft")
    assert answers(served, id) == [("decline", {})]


@pytest.mark.parametrize("is_cleared", [False, True])
def test_an_optional_group_is_none_only_if_that_is_ticked(served, visit, is_cleared):
    group = {"type": ["object", "null"], "properties": {"note": TEXT}}
    given = {"schema": {"properties": {"opts": group}}, "arguments": {"opts": {"note": "x"}}}
    id, _ = served.parked(ask("k", "approval", **given), user="group")
    page = visit(served, "group")
    page.get_by_label("note").fill("")
    page.get_by_label("Send None").set_checked(is_cleared)
    press(page, "Approve")
    assert answers(served, id) == [("accept", {"opts": None if is_cleared else {"note": ""}})]
