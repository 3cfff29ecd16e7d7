"""A worker has noted a value of `${...}` in a job. The server and the senders lack the variable."""

import re

import pytest

from holdover.ledger import views
from holdover.ledger.execution import attempts
from holdover.ledger.questions import asking
from holdover.ledger.state import leaked_secrets
from holdover.records import Result
from tests.ledger.driver import ask, call
from tests.producers.web.served import served  # noqa: F401

KEY, SHOWN = "sk-live-12345678", "${SHOP_KEY}"
ARGUMENTS = {"auth": f"Bearer {KEY}", "more": {"keys": [KEY], "note": "old"}, "to": "acme"}
TEXT = {"type": "string"}
MORE = {"type": "object", "properties": {"keys": {"type": "array"}, "note": TEXT}}
APPROVAL = {
    "message": f"Pay with {KEY}?",
    "tool": "pay",
    "arguments": ARGUMENTS,
    "schema": {"type": "object", "properties": {"auth": TEXT, "more": MORE, "to": TEXT}},
}
FIELDS = {"account": {"enum": ["none", KEY]}, "key": TEXT | {"default": KEY}}
FORM = {"message": f"Use {KEY}?", "schema": {"type": "object", "properties": FIELDS}}


def leaking(served, name):
    lease = served.ledger.start(name, thread=f"t-{name}")
    served.ledger.write(leaked_secrets.note, lease, "SHOP_KEY", KEY)
    return lease


@pytest.fixture(scope="module")
def questions(served):
    """Makes the jobs that are read, and returns their questions' IDs."""
    ledger = served.ledger
    ledger.write(attempts.complete, leaking(served, "done"), Result(f"It is {KEY}", {KEY: [KEY]}))
    ledger.send(lease := leaking(served, "cut"), call(arguments=ARGUMENTS))
    ledger.write(attempts.fail, lease, "No.")
    form, approval, closed = ledger.park(
        leaking(served, "asks"),
        ask("form", **FORM),
        ask("pay", "approval", approvers=["fin"], **APPROVAL),
        ask("closed"),
    )
    ledger.answer(closed, content={"key": KEY})
    return {"form": form.question_id, "pay": approval.question_id, "closed": closed.question_id}


# The reader, the request, and whether an operator gets the true value.
READS = [
    ("ann", "GET /api/operations", True),
    ("ann", "GET /api/operations/done", True),
    ("ann", "GET /api/operations/cut", True),
    ("ann", "GET /api/operations/asks", True),
    ("ann", "GET /api/operations/asks/history", True),
    ("ann", "GET /api/operations/asks/stream", False),
    ("ann", "GET /api/operations/asks/events", False),
    ("ann", "GET /api/operations/done/transcript", False),
    ("ann", "GET /api/export?format=csv", True),
    ("ann", "GET /api/export?format=jsonl", True),
    ("ann", "GET /api/questions", True),
    ("ann", "GET /api/questions/{form}", True),
    ("ann", "POST /api/operations/asks/signals", True),
    ("fin", "GET /api/questions", True),
    ("fin", "GET /api/questions/{pay}", True),
    ("ann", "GET /", True),
    ("ann", "GET /questions/{form}", True),
    ("ann", "GET /questions/{closed}", True),
    ("ann", "GET /operation?id=done", True),
    ("ann", "GET /operation?id=cut", True),
    ("ann", "GET /operation?id=asks", True),
    ("fin", "GET /", True),
    ("fin", "GET /questions/{pay}", True),
]


def read(client, request, **params):
    method, path = request.split()
    url = client.base_url.join(path).copy_merge_params(params)
    with client.stream(method, url, json={"name": "hi"} if method == "POST" else None) as response:
        assert response.is_success, request
        if not path.endswith("/events"):
            return response.read().decode()
        # This stream stays open while the job waits.
        return next(line for line in response.iter_lines() if '"asked"' in line)


def test_no_route_shows_a_user_the_secret(served, questions):
    people = {"ann": "user", "fin": "user", None: "operator"}
    apis = {user: served.api(served.key(user, role)) for user, role in people.items()}
    browsers = {user: served.browser(user, role) for user, role in people.items()}
    service = served.api(served.key(role="service"))
    for user, template, is_true_for_operators in READS:
        request = template.format(**questions)
        clients = apis if "/api/" in request else browsers
        texts = [read(clients[user], request)]
        if clients is apis:
            texts += [read(each, request, user=user) for each in (service, apis[None])]
        for text in texts:
            assert (KEY in text, SHOWN in text) == (False, True), (user, request)
        assert (KEY in read(clients[None], request)) == is_true_for_operators, request


def test_a_search_cannot_guess_the_secret(served, questions):
    ann, operator = served.browser("ann"), served.browser(role="operator")
    searches = [(ann, "use"), (ann, KEY[:10]), (operator, KEY[:10])]
    found = [questions["form"] in each.get("/", params={"q": q}).text for each, q in searches]
    assert found == [True, False, True]


def test_a_link_still_works(served):
    url = f"https://shop.example/pay?key={KEY}"
    (question,) = served.ledger.park(leaking(served, "link"), ask("go", "url", url=url))
    assert f'href="{url}"' in served.browser("ann").get(f"/questions/{question.question_id}").text
    assert served.project.client.question(question.question_id, user="ann").url == url


def test_only_a_job_with_a_secret_costs_another_statement(served, questions):
    served.ledger.write(attempts.complete, served.ledger.start("clean"), Result("ok", {}))

    def statements(tx, name, user):
        seen, execute = [], tx.execute
        tx.execute = lambda *given: seen.append(given) or execute(*given)
        views.operation(tx, name, user)
        return len(seen)

    readers = [("clean", None), ("clean", "ann"), ("done", "ann")]
    assert [served.ledger.read(statements, *each) for each in readers] == [2, 2, 3]


EDITED = {"more": {"keys": [KEY], "note": "new"}}
ECHOED = {"auth": f"Bearer {SHOWN}", "more": {"keys": [SHOWN], "note": "old"}, "to": "acme"}
# The kind of question, the form's fields or the API's content, and what is stored or refused.
ANSWERS = [
    ("approval", "page", {}, {}),
    ("approval", "page", {"accept-0": f"Bearer {SHOWN}", "accept-2": "bob"}, {"to": "bob"}),
    ("approval", "page", {"accept-1-1": "new"}, EDITED),
    ("approval", "page", {"accept-0": f"Token {SHOWN}"}, {"auth": f"Token {KEY}"}),
    ("approval", "page", {"accept-2": SHOWN}, "stands for a hidden value"),
    ("approval", "api", ECHOED, {}),
    ("approval", "api", {"more": {"keys": [SHOWN], "note": "new"}}, EDITED),
    ("approval", "api", {"to": SHOWN}, "stands for a hidden value"),
    ("local", "api", ECHOED | {"to": "bob"}, {"to": "bob"}),
    ("local", "api", {"auth": f"Token {SHOWN}"}, "stands for a hidden value"),
    ("form", "page", {"accept-0": "1"}, {"account": KEY, "key": KEY}),
    ("form", "api", {"account": SHOWN}, {"account": KEY}),
    ("form", "api", {"account": "other"}, SHOWN),
    ("interrupt", "api", {"value": [f"Not {SHOWN}"]}, {"value": [f"Not {KEY}"]}),
]


def test_an_answer_stands_for_the_true_values(served):
    api, browser = served.api(served.key("ann")), served.browser("ann")
    kinds = {"approval": APPROVAL, "form": FORM}
    # A local tool's arguments are stored redacted.
    kinds["local"] = APPROVAL | {"message": "Pay?", "arguments": ECHOED}
    kinds["interrupt"] = {"arguments": ARGUMENTS, "schema": {"properties": {"value": {}}}}
    for number, (kind, way, given, expected) in enumerate(ANSWERS):
        name = f"answered-{number}"
        asked = ask("k", "approval" if kind == "local" else kind, **kinds[kind])
        (question,) = served.ledger.park(leaking(served, name), asked)
        path = f"/questions/{question.question_id}"
        if way == "api":
            response = api.post(f"/api{path}/answer", json={"action": "accept", "content": given})
        else:
            csrf = re.search(r'name="csrf" value="(.*?)"', browser.get(path).text)[1]
            response = browser.post(path, data=given | {"action": "accept", "csrf": csrf})
        stored = [
            each.content for each in served.ledger.read(asking.answers_in_force, name).values()
        ]
        if isinstance(expected, str):
            assert (stored, expected in response.text) == ([], True), given
        else:
            assert stored == [expected], given
        assert KEY not in response.text + browser.get(path).text, given
