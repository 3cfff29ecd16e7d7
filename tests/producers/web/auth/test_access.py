"""Every route, with every kind of caller. A new route is taken in without being named here."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.routing import Mount

from holdover.cli import keys
from holdover.ledger.auth import identities
from holdover.producers.web.app import _ROUTERS, create_app
from tests.ledger.driver import ask
from tests.producers.web.served import served  # noqa: F401

SECRET = "for-ann-and-her-approver"
OPEN = re.compile(r"/(health|ready|login(/.*)?|static|oauth-client\.json)")


@pytest.fixture(scope="module")
def routes(served):
    app = create_app(served.project.config())
    found = [route for router in [app, *_ROUTERS] for route in router.routes]
    app.state.site.backend.close()
    return sorted(
        {
            (method, route.path_format)
            for route in found
            if hasattr(route, "path_format") and not isinstance(route, Mount)
            for method in route.methods - {"HEAD"}
        }
    )


@pytest.fixture
def job(served):
    """Ann's, with a form for her and an approval for `fin`."""
    form = ask("form", message=f"form {SECRET}")
    approval = ask("pay", "approval", approvers=["fin"], message=f"approval {SECRET}")
    return served.parked(form, approval)


def try_all(routes, client, operation_id, question, csrf=""):
    """Each closed route's response to a request that would do something, if it were allowed."""
    for method, path in routes:
        if not OPEN.fullmatch(path) and path != "/logout":
            names = {"operation_id": operation_id, "question_id": question.question_id}
            names |= {"step": 0, "entry_id": f"{operation_id}:1"}
            body = {"json": {"action": "accept"}}
            if path.endswith("/fork"):
                body = {"json": {}}
            elif path.endswith("/signals"):
                body = {"json": {"name": "reply"}}
            elif not path.startswith("/api/"):
                body = {"data": names | {"action": "accept", "id": operation_id, "csrf": csrf}}
            options = {"params": {"id": operation_id}, **(body if method == "POST" else {})}
            with client.stream(
                method, path.format_map(defaultdict(lambda: "x", names)), **options
            ) as response:
                is_stream = "event-stream" in response.headers.get("content-type", "")
                text = next(response.iter_text(), "") if is_stream else response.read().decode()
            yield f"{method} {path}", response.status_code, text


def csrf_of(browser):
    return re.search(r'name="csrf" value="(\w+)"', browser.get("/").text)[1]


def test_only_health_login_and_public_files_are_open(served, routes, job):
    operation_id, (form, _) = job
    before = served.ledger.everything()
    for route, status, text in try_all(routes, served.api(), operation_id, form):
        assert (status, SECRET in text) == (401 if " /api/" in route else 303, False), route
    assert served.ledger.everything() == before
    assert served.api().get("/health").status_code == 200
    assert len(routes) > 20


def test_a_revoked_key_opens_nothing_and_nor_does_its_session(served, routes, job):
    operation_id, (form, _) = job
    key, browser = served.key("ann"), served.api()
    csrf = re.search(r'name="csrf" value="([\w-]+)"', browser.get("/login").text)[1]
    assert browser.post("/login", data={"key": key, "csrf": csrf}).status_code == 303
    assert SECRET in browser.get("/").text
    served.ledger.write(identities.revoke_key, served.ledger.read(identities.all_keys)[-1].key_id)
    for client in (served.api(key), browser):
        for route, status, _ in try_all(routes, client, operation_id, form):
            assert status in (303, 401), route
    assert served.ledger.kinds(operation_id)[-1] == "parked"


def test_a_key_in_use_is_refused_as_soon_as_revoke_has_returned(served):
    key, secret = served.ledger.write(identities.create_key, "operator", None, None)
    api = served.api(secret)
    assert api.get("/api/workers").status_code == 200
    # In this process, as the time that another takes to exit would hide a missing wait.
    with ThreadPoolExecutor() as pool:
        revoking = pool.submit(keys.revoke, key.key_id, served.project.config().path)
        while not revoking.done():
            api.get("/api/workers")
    revoking.result()
    assert api.get("/api/workers").status_code == 401


@pytest.mark.parametrize("user", ["bob", "fin"])
@pytest.mark.parametrize("by", ["key", "session"])
def test_another_users_operation_is_not_found(served, routes, job, user, by):
    operation_id, (form, _) = job
    client = served.api(served.key(user)) if by == "key" else served.browser(user)
    csrf = csrf_of(client) if by == "session" else ""
    for route, status, text in try_all(routes, client, operation_id, form, csrf):
        assert f"form {SECRET}" not in text, route
        assert user == "fin" or SECRET not in text, route
        if "{" in route and " /api/" in route:
            assert status == (401 if by == "session" and route.startswith("POST") else 404), route
    assert served.ledger.kinds(operation_id)[-1] == "parked"


def test_an_approver_decides_and_the_owner_does_not(served, job):
    operation_id, (_, approval) = job
    path = f"/api/questions/{approval.question_id}"
    accept = {"action": "accept"}
    assert served.api(served.key("ann")).post(f"{path}/answer", json=accept).status_code == 403
    approver = served.api(served.key("fin"))
    assert approver.get(path).json()["user"] == "ann"
    assert approver.post(f"{path}/answer", json=accept).status_code == 204
    assert served.ledger.history(operation_id)[-1].data["user"] == "fin"


def test_a_form_without_its_token_does_nothing(served, routes, job):
    operation_id, (form, _) = job
    browser, other = served.browser("ann"), served.browser("ann")
    posts = [(method, path) for method, path in routes if method == "POST"]
    for route, status, _ in try_all(posts, browser, operation_id, form, csrf_of(other)):
        assert status in (401, 403), route
    assert browser.post("/logout").status_code == 403
    assert served.ledger.kinds(operation_id)[-1] == "parked"
    cookies = dict(browser.cookies)
    assert browser.post("/logout", data={"csrf": csrf_of(browser)}).status_code == 303
    other.cookies = cookies
    assert other.get("/").status_code == 303


def test_a_user_cannot_act_for_another_and_a_service_must(served, job):
    path = f"/api/operations/{job[0]}"
    bob, service = served.api(served.key("bob")), served.api(served.key(role="service"))
    as_ann = {"agent": "clerk", "prompt": "Go", "user": "ann", "operation_id": "by-service"}
    assert bob.get(path, params={"user": "ann"}).status_code == 403
    assert bob.post("/api/operations", json=as_ann).status_code == 403
    assert bob.post("/api/batches", json={"jobs": [as_ann]}).status_code == 403
    assert [service.get(each).status_code for each in (path, "/api/workers")] == [422, 403]
    assert service.get(path, params={"user": "bob"}).status_code == 404
    assert service.post(f"{path}/cancel", params={"user": "ann"}).json()["status"] == "cancelled"
    assert served.ledger.history(job[0])[-1].data["by"].startswith("service k_")


def test_a_user_sets_only_the_context_that_the_agent_allows(served):
    def submit(key, **context):
        job = {"agent": "clerk", "prompt": "Go", "user": "ann", "context": context}
        return served.api(key).post("/api/operations", json=job).status_code

    ann, service = served.key("ann"), served.key(role="service")
    statuses = [submit(ann, tone="warm"), submit(ann, api_url="x"), submit(service, api_url="x")]
    assert statuses == [202, 403, 202]


def test_a_users_sessions_and_links_can_be_ended(served):
    dan, eve, link = served.browser("dan"), served.browser("eve"), served.link("dan")
    assert served.project.command("keys", "logout", "--user", "dan").returncode == 0
    assert [each.get("/").status_code for each in (dan, eve)] == [303, 200]
    assert served.api().get(link).status_code == 401


def test_a_schema_that_multiplies_itself_leaves_the_inbox_small(served):
    fields = {f"f{n}": {"$ref": "#/$defs/many"} for n in range(400)}
    schema = {"properties": fields, "$defs": {"many": {"enum": list(range(3000))}}}
    _, asked = served.parked(
        ask(schema=schema),
        ask("wide", schema={"properties": {str(n): {} for n in range(9000)}}),
        user="wide",
    )
    pages = [served.browser("wide").get(f"/questions/{each.question_id}") for each in asked]
    assert all(page.status_code == 200 and "Decline" in page.text for page in pages)
    assert sum(len(page.content) for page in pages) < 2**20


def test_a_link_logs_in_once(served):
    link = served.link("ann")
    assert [served.api().get(link).status_code for _ in range(2)] == [303, 401]


def test_a_login_needs_its_token_and_goes_on_only_within_the_site(served):
    browser, key = served.api(), served.key("ann")
    assert browser.post("/login", data={"key": key}).status_code == 403
    csrf = re.search(r'name="csrf" value="([\w-]+)"', browser.get("/login").text)[1]
    for given, place in {
        "/a?b=c": "/a?b=c",
        "//x.invalid": "/",
        "/\\x.invalid": "/",
        "/\t/x": "/",
    }.items():
        response = browser.post("/login", data={"key": key, "csrf": csrf, "next": given})
        assert response.headers["location"] == place


def test_the_ledger_holds_no_key(served):
    key = served.key("ann")
    assert key not in repr(served.ledger.everything())
