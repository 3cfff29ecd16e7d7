"""Tokens that need nobody's consent: from a provider, or for client credentials."""

import contextlib
import gc

import pytest

from holdover import Status
from holdover.errors import ConfigError
from holdover.scratch.config import ScratchConfig
from holdover.tasks.concurrency import per_user
from holdover.tasks.mcp.session import Session
from holdover.testing.runner import run
from holdover.workers.checkup import check_up
from tests.credentials.authority import CLIENT_SECRET
from tests.support import teller
from tests.support.processes import until
from tests.support.project import call

provider = None
graphs = []


def token_for(user, server):
    return provider(user)


async def async_token_for(user, server):
    return provider(user)


@contextlib.contextmanager
def build(tools):
    graphs.append(names := {tool.name for tool in tools})
    yield teller.build(tools)
    graphs.remove(names)


@pytest.fixture
def provide(project, authority, monkeypatch):
    def use(function):
        monkeypatch.setitem(globals(), "provider", function)

    project.server["token_provider"] = f"{__name__}:token_for"
    graphs.clear()
    use(authority.mint)
    return use


def pay(project, id, user="ann"):
    project.submit(call("pay"), id=id, user=user)
    return project.text(id)


@pytest.mark.parametrize(("mode", "name"), [("auto", "token_for"), ("legacy", "async_token_for")])
def test_each_user_has_their_own_token_renewed_once(project, provide, authority, mode, name):
    project.server.update(mode=mode, token_provider=f"{__name__}:{name}")
    asked = []
    provide(lambda user: asked.append(user) or authority.mint(user))
    assert [pay(project, user, user) for user in ("ann", "bob")] == ["pay by ann", "pay by bob"]
    authority.expire()
    assert pay(project, "again") == "pay by ann"
    assert asked == ["ann", "bob", "ann"]
    assert len(authority.effects) == 3
    outcomes = [event["outcome"] for event in project.events("call_returned", "again")]
    assert outcomes == ["result"]


def test_a_stale_token_is_renewed_at_listing(project, provide, authority):
    tokens = iter(["stale", authority.mint("ann")])
    provide(lambda user: next(tokens))
    assert pay(project, "job") == "pay by ann"
    assert authority.refused == ["stale"]


def test_a_second_401_fails_the_job_and_leaves_no_doubt(project, provide, authority):
    sent = []
    authority.on_pay = lambda: sent.append(1) or 401
    project.submit(call("pay"), user="ann")
    assert "bank__pay was not run. There is no token that works (HTTP 401)" in project.error()
    assert (len(sent), project.client.status("job").unknown_calls) == (2, [])


def test_a_resend_that_ends_in_doubt_is_not_sent_a_third_time(project, provide, authority):
    statuses = [500, 401]
    authority.on_pay = statuses.pop
    project.submit(call("pay"), user="ann")
    assert project.question().request_type == "reconcile"
    assert statuses == []


@pytest.mark.parametrize(
    ("error", "status"), [(ConnectionError, Status.QUEUED), (KeyError, Status.FAILED)]
)
def test_a_providers_error_is_named_without_its_words(project, provide, error, status):
    def fail(user):
        raise error("a-secret")

    provide(fail)
    project.submit(call("pay"), user="ann")
    assert project.attempt().status is status
    history = repr(list(project.client.history("job")))
    assert f"token_for raised {error.__name__}" in history
    assert "a-secret" not in history


def test_users_have_their_own_tools_and_idle_ones_are_let_go(project, provide, monkeypatch):
    def open_sessions():
        return {each for each in gc.get_objects() if type(each) is Session and each.is_open}

    monkeypatch.setattr(per_user, "MOST_IDLE", 2)
    project.agent["factory"] = f"{__name__}:build"
    before = open_sessions()
    for user in ("ann", "bob"):
        pay(project, user, user)
    assert ["bank__audit" in names for names in graphs] == [True, False]
    for user in "cdef":
        pay(project, user, user)
    until(lambda: len(graphs) == len(open_sessions() - before) == 2, "the oldest to be closed")
    monkeypatch.setattr(per_user, "IDLE_SECONDS", 0.05)
    for user in "ef":
        pay(project, f"{user}-again", user)
    until(lambda: not graphs and not open_sessions() - before, "the idle to be closed")


def test_client_credentials_are_shared_by_all_users(project, authority):
    client = {"issuer": authority.url, "client_id": "known", "client_secret": CLIENT_SECRET}
    project.server["client_credentials"] = client
    assert [pay(project, user, user) for user in ("ann", "bob")] == ["pay by known"] * 2
    assert authority.grants == {"client_credentials": 1}
    authority.expire()
    assert pay(project, "again", None) == "pay by known"
    assert len(authority.effects) == 3
    client["client_secret"] = "wrong"
    project.submit(call("pay"))
    assert "invalid_client" in project.error()


def test_a_provider_serves_a_scratch_run_and_oauth_says_why_it_cannot(project, provide, tmp_path):
    def run_once():
        config = ScratchConfig.of(project.config(), tmp_path / "scratch")
        return run(config, "teller", project.plan(call("pay")), user="ann").operation

    assert run_once().result.text == "pay by ann"
    project.client.workers()
    assert check_up(project.config()).ok
    del project.server["token_provider"]
    project.server["oauth"] = {}
    assert "a drill or a test" in run_once().error.message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"oauth": {}, "token_provider": "a:b"}, "either token_provider or oauth"),
        ({"oauth": {}, "headers": {"Authorization": "x"}}, "either oauth or an Authorization"),
        ({"oauth": {"client_id": "a"}}, "needs the issuer"),
        ({"oauth": {}, "url": None, "headers": {}, "command": "a"}, "oauth goes with url"),
    ],
)
def test_credentials_that_do_not_fit_are_refused(project, settings, message):
    merged = project.server | settings
    project.settings["servers"]["bank"] = {k: v for k, v in merged.items() if v is not None}
    with pytest.raises(ConfigError, match=message):
        project.config()
