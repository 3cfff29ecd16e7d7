"""The pages, over plain HTTP."""

import html
import re
from dataclasses import replace

import pytest

from holdover.ledger.execution import attempts, calls
from holdover.producers.web.inbox import operation_list, questions
from holdover.tasks.graphs.reviews import inquiry_in
from tests.ledger.driver import ask
from tests.producers.web.served import served  # noqa: F401


@pytest.fixture
def ann(served):
    return served.browser("ann")


def post(browser, path, **data):
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/operations").text)[1]
    return browser.post(path, data=data | {"csrf": csrf})


def link(page, words):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{words}', page.text)[1])


def path_of(question):
    return f"/questions/{question.question_id}"


def test_a_late_answer_is_told_who_was_first(served, ann):
    _, (question,) = served.parked()
    served.ledger.answer(question, "decline")
    late = post(ann, path_of(question), action="accept")
    assert late.status_code == 409
    assert "Answered by the operator" in late.text
    assert 'name="action"' not in late.text


def test_a_withdrawn_question_says_so(served, ann):
    id, (question,) = served.parked()
    assert post(ann, f"/operation/cancel?id={id}").status_code == 303
    assert "was withdrawn" in ann.get(path_of(question)).text


def test_an_expired_question_leads_to_the_one_asked_anew(served, ann):
    id, (question,) = served.parked()
    served.ledger.let_questions_expire()
    (anew,) = served.ledger.operation(id).questions
    assert link(ann.get(path_of(question)), "It was asked again") == path_of(anew)


def test_nothing_is_answered_without_a_token_or_a_button(served, ann):
    id, (question,) = served.parked()
    for path in (path_of(question), f"/operation/cancel?id={id}", f"/operation/retry?id={id}"):
        assert ann.post(path, data={"action": "accept"}).status_code == 403
    assert post(ann, path_of(question)).status_code == 422
    assert served.ledger.kinds(id)[-1] == "parked"


@pytest.mark.parametrize("origin", [None, "http://elsewhere.example"])
def test_a_form_with_an_old_token_comes_back_only_if_our_page_sent_it(served, ann, origin):
    id, (question,) = served.parked(ask(schema={"properties": {"name": {"type": "string"}}}))
    fields = {"action": "accept", "accept-0": "my draft", "csrf": "old"}
    page = ann.post(path_of(question), data=fields, headers={"origin": origin or served.url})
    assert (page.status_code, "my draft" in page.text) == (403, origin is None)
    assert served.ledger.kinds(id)[-1] == "parked"


def test_declining_ignores_the_arguments_and_takes_its_own_fields(served, ann):
    schema = {"properties": {"n": {"type": "integer"}}}
    needed = {"decline": {"properties": {"reason": {"type": "string"}}, "required": ["reason"]}}
    approval = ask("k", "approval", tool="t", schema=schema, action_schemas=needed)
    id, (question,) = served.parked(approval)
    fields = {"action": "decline", "accept-0": "not a number"}
    refused = post(ann, path_of(question), **fields).text
    assert "<details open>" in refused
    assert "This is required." in refused
    assert post(ann, path_of(question), **fields, **{"decline-0": "No"}).status_code == 303
    assert served.ledger.history(id)[-2].data["content"] == {"reason": "No"}


def test_an_approver_sees_who_asks_and_no_way_to_the_operation(served):
    approval = ask("k", "approval", tool="t", approvers=["fin"], arguments={"to": "a\u202eb"})
    id, (question,) = served.parked(approval)
    page = served.browser("fin").get(path_of(question)).text
    assert "clerk for ann" in page
    assert "U+202E" in page
    assert id not in page


SENTENCE = "Which day suits you?"


@pytest.mark.parametrize(
    ("allowed", "action", "arguments", "description"),
    [
        ("allow_respond", SENTENCE, {}, SENTENCE),
        ("allow_accept", SENTENCE, {}, None),
        ("allow_respond", "Question", {"content": SENTENCE}, SENTENCE),
        ("allow_accept", "Question", {"content": SENTENCE}, SENTENCE),
        ("allow_respond", "Question", {"content": SENTENCE}, f"Bo wrote.\n\n{SENTENCE}"),
    ],
)
def test_an_agent_inbox_question_says_its_sentence_once(
    served, ann, allowed, action, arguments, description
):
    request = {"action": action, "args": arguments}
    payload = {"action_request": request, "config": {allowed: True}, "description": description}
    (review,) = inquiry_in([payload], None, lambda _: None).asks
    _, (question,) = served.parked(replace(review, key="k"))
    page = ann.get(path_of(question)).text
    assert page.count(SENTENCE) == 1
    assert f"{SENTENCE}?" not in page
    if arguments and allowed == "allow_accept":  # What would run is always shown as an argument.
        assert "<code>content</code>" in page


def test_a_broken_schema_does_not_break_the_inbox(served):
    broken = [
        True,
        None,
        {"type": 5, "title": [], "format": {}, "description": {"a": 1}, "minimum": "x"},
        {"enum": [None, {}, [1], ""], "enumNames": [1], "default": {}},
        {"type": "array", "items": {"enum": [1]}, "default": 1},
        {"type": "object", "properties": {"a": {"$ref": "#"}}, "default": [], "required": 1},
        {"$ref": "#/nowhere"},
    ]
    schema = {"properties": {f"p{n}": own for n, own in enumerate(broken)}}
    asks = [ask(kind, kind, schema=schema) for kind in ("form", "approval", "url")]
    _, (form, *_) = served.parked(*asks, user="odd")
    browser = served.browser("odd")
    assert browser.get("/").text.count("<article") == 3
    assert post(browser, path_of(form), action="accept").status_code == 422
    assert post(browser, path_of(form), action="decline").status_code == 303


def test_only_the_user_is_offered_to_consent(served, ann):
    _, (question,) = served.parked(
        replace(ask("k", "consent"), actions=[], arguments={"server": "shop"})
    )
    assert link(ann.get(path_of(question)), "Connect") == f"/consent/{question.question_id}"
    assert "/consent/" not in served.browser(role="operator").get(path_of(question)).text


@pytest.mark.parametrize("id", ["..", ".", "a/../b", "x?y#z&%2F+ é"])
def test_any_operation_id_can_be_followed(served, ann, id):
    served.parked(id=id)
    page = ann.get(link(ann.get("/operations"), re.escape(html.escape(id)) + "<"))
    assert f"<h1>{html.escape(id)}</h1>" in page.text


def test_a_timeline_shows_a_takeover_progress_and_a_failure_to_retry(served, ann):
    ledger = served.ledger
    ledger.submit("lost")
    doomed = ledger.new_worker("doomed")
    lease = ledger.claim("lost", doomed).lease
    ledger.send(lease)
    for done in (1, 2):
        report = {"call_id": "c1", "tool": "shop__charge", "progress": done, "total": 5}
        ledger.write(calls.record_progress, lease, report)
    ledger.lose(doomed)
    ledger.write(attempts.fail, ledger.claim("lost", ledger.new_worker()).lease, "It broke")
    page = ann.get("/operation?id=lost").text
    for words in ("Took over from doomed", "2 of 5", "It broke", "may have had its effect"):
        assert words in page
    assert "1 of 5" not in page
    post(ann, "/operation/retry?id=lost", ended_at=ledger.operation("lost").updated_at.isoformat())
    assert "Retried by ann" in ann.get("/operation?id=lost").text


def test_lists_are_paged_and_keep_their_filter(served):
    served.parked(id="someone-elses")
    for n in range(operation_list.PAGE + 1):
        served.ledger.submit(f"many-{n}", user="many")
    operator = served.browser(role="operator")
    older = operator.get(link(operator.get("/operations?user=many&status="), "Older")).text
    assert re.findall(r'/operation\?id=([^"]*)', older) == ["many-0"]
    _, asked = served.parked(*(ask(f"k{n}") for n in range(questions.PAGE + 1)), user="many")
    many = served.browser("many")
    later = many.get(link(many.get("/"), "Later questions")).text
    assert re.findall(r'<article[^>]* id="(\w+)"', later) == [asked[-1].question_id]
