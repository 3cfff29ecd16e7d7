import base64
import contextlib
import hashlib
import time
import tomllib
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx2
import oidc_provider_mock
import pytest
from starlette.testclient import TestClient

from holdover import Client, ConfigError
from holdover.config import parse_config
from holdover.config.oidc import OidcConfig
from holdover.producers.web.app import create_app
from holdover.producers.web.oidc import provider as oidc_provider
from tests.producers.web.auth.oidc_stub import StubProvider, new_key
from tests.support.docs import example

SITE = "https://inbox.example"


@pytest.fixture
def provider():
    stub = StubProvider()
    yield stub
    stub.stop()


@pytest.fixture(scope="module")
def mock_issuer():
    people = [
        oidc_provider_mock.User(sub=sub, claims={"email": f"{sub}@shop.example", **claims})
        for sub, claims in {"ann": {"email_verified": True}, "eve": {}}.items()
    ]
    with oidc_provider_mock.run_server_in_thread(require_nonce=True, user_claims=people) as server:
        yield f"http://localhost:{server.server_port}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One ledger for all, with an operation for each of three users."""
    folder = tmp_path_factory.mktemp("oidc")
    with Client(config(folder, None)) as client:
        for user in ("ann", "bo", "ann@shop.example"):
            client.submit("clerk", "Hello", operation_id=f"of {user}", user=user)
    return folder


def config(folder, oidc):
    tables = {"public_url": SITE, "agents": {"clerk": {"model": "m"}}, "oidc": oidc}
    return parse_config(tables, folder / "holdover.toml")


@pytest.fixture
def serve(folder, provider):
    """Starts a server in this process, and returns a browser for it."""
    with contextlib.ExitStack() as stack:

        def serve(**changes):
            table = {"issuer": provider.url, "client_id": "inbox", "client_secret": "s3 cret"}
            table |= {"audience": "api", "users": ["*"]} | changes
            app = create_app(config(folder, table))
            return stack.enter_context(TestClient(app, SITE, follow_redirects=False))

        yield serve


@pytest.fixture
def clock(monkeypatch):
    """Moves the time by which the provider's keys are remembered."""
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(oidc_provider, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


def seen(client, token=None):
    """Whose operations the caller sees, or the status with which it is refused."""
    headers = {"authorization": f"Bearer {token}"} if token else {}
    response = client.get("/api/operations", headers=headers)
    if response.status_code != 200:
        return response.status_code
    return sorted(each["user"] for each in response.json()["items"])


def authorize(browser, sub, next="/questions/q_1?a=b"):
    """The callback's address, after logging in at the mock."""
    address = browser.get("/login/oidc", params={"next": next}).headers["location"]
    return httpx2.post(address, data={"sub": sub}, trust_env=False).headers["location"]


def log_in(browser, provider, status=200, answer=None, extra=None, **claims):
    """Goes through the flow with the stub. Returns what was asked of it, and the last response."""
    asked = dict(parse_qsl(urlsplit(browser.get("/login/oidc").headers["location"]).query))
    id_token = provider.token(**{"aud": "inbox", "nonce": asked["nonce"]} | claims)
    provider.answers["/token"] = status, answer or {"id_token": id_token, "access_token": "t"}
    back = {"state": asked["state"], "code": "c"} | (extra or {})
    return asked, browser.get("/login/oidc/callback", params=back)


# Browsers


def test_a_login_that_one_server_began_is_finished_by_another(serve, mock_issuer):
    settings = {"issuer": mock_issuer, "user_claim": "email", "users": ["*@shop.example"]}
    first, second = serve(**settings), serve(**settings)
    callback = authorize(first, "ann")
    authorize(first, "ann", "/another-tab")
    second.cookies = first.cookies
    assert second.get(callback).headers["location"] == "/questions/q_1?a=b"
    assert seen(second) == ["ann@shop.example"]
    assert second.get(callback).status_code == 400
    assert first.get(callback).status_code == 401  # It still has the cookie, but the code is spent.


def test_a_callback_logs_in_only_the_browser_that_began_it(serve, mock_issuer):
    mine, other = serve(issuer=mock_issuer), serve(issuer=mock_issuer)
    callback = authorize(mine, "ann", "//elsewhere.example")
    authorize(other, "eve")
    assert other.get(callback).status_code == 400
    assert seen(other) == 401
    assert mine.get(callback).headers["location"] == "/"


def test_an_unverified_email_logs_nobody_in(serve, mock_issuer):
    browser = serve(issuer=mock_issuer, user_claim="email")
    refused = browser.get(authorize(browser, "eve"))
    assert (refused.status_code, "has not verified" in refused.text) == (403, True)
    assert seen(browser) == 401


def test_the_code_is_redeemed_with_its_verifier_and_the_secret(serve, provider):
    asked, response = log_in(serve(), provider)
    assert response.status_code == 303
    (request,) = provider.asked_for("/token")
    verifier = dict(parse_qsl(request.body.decode()))["code_verifier"]
    hashed = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
    assert asked["code_challenge"] == hashed.decode().rstrip("=")
    assert verifier not in asked.values()
    assert base64.b64decode(request.headers["authorization"].split()[1]) == b"inbox:s3+cret"


def test_a_wrong_answer_from_the_provider_logs_nobody_in(serve, provider):
    browser = serve()
    for status, fault in [
        (401, {"nonce": "another"}),
        (401, {"nonce": None}),
        (401, {"aud": "api"}),
        (401, {"azp": "another"}),
        (401, {"key": new_key()}),
        (401, {"extra": {"iss": "https://other.example"}}),
        (401, {"extra": {"code": "", "error": "access_denied"}}),
        (401, {"status": 400, "answer": {"error": "invalid_grant"}}),
        (503, {"status": 401, "answer": {"error": "invalid_client"}}),
        (503, {"status": 502}),
        (503, {"answer": ["no object"]}),
    ]:
        assert log_in(browser, provider, **fault)[1].status_code == status, fault
    assert seen(browser) == 401


def test_claims_that_the_id_token_lacks_come_from_the_user_info(serve, provider):
    browser = serve(user_claim="email")
    info = {"sub": "ann", "email": "ann@shop.example", "email_verified": True}
    provider.answers["/userinfo"] = 200, info | {"sub": "bo"}
    assert log_in(browser, provider)[1].status_code == 401
    provider.answers["/userinfo"] = 200, {"sub": "ann", "email": "ann@shop.example"}
    assert log_in(browser, provider, email_verified=True)[1].status_code == 403
    provider.answers["/userinfo"] = 200, info
    log_in(browser, provider)
    assert seen(browser) == ["ann@shop.example"]


# Bearer tokens


def test_bad_tokens_are_refused(serve, provider):
    api, token = serve(), provider.token
    assert seen(api, token()) == ["ann"]
    bad = {
        "expired": token(exp=int(time.time()) - 60),
        "endless": token(exp=None),
        "odd expiry": token(exp=[1]),
        "early": token(nbf=int(time.time()) + 600),
        "issuer": token(iss=provider.url[:-1]),
        "audience": token(aud="another"),
        "no audience": token(aud=None),
        "no subject": token(sub=None),
        "stranger's key": token(new_key()),
        "unsigned": token(algorithm="none"),
        "symmetric": token("k" * 32, algorithm="HS256"),
        "ID token": token(aud="inbox"),
        "ID token for both": token(aud=["api", "inbox"]),
        "ID token by its hash": token(at_hash="x"),
        "logout token": token(events={}),
        "no token": "a.b.c",
        "odd algorithm": base64.urlsafe_b64encode(b'{"alg":["ES256"]}').decode() + ".e30.e30",
        "no key": "hk_wrong",
    }
    assert {name: seen(api, each) for name, each in bad.items()} == dict.fromkeys(bad, 401)


def test_an_id_token_or_any_token_counts_only_where_configured(serve, provider):
    assert seen(serve(audience=None), provider.token()) == 401
    assert seen(serve(accept_id_tokens=True), provider.token(aud="inbox")) == ["ann"]
    api = serve(audience="inbox")
    assert seen(api, provider.token(aud="inbox")) == 401
    assert seen(api, provider.token(aud="inbox", header={"typ": "at+jwt"})) == ["ann"]


def test_the_config_says_who_enters_and_who_operates(serve, provider):
    api = serve(users=["ann"], user_groups=["staff"], operators=["cy"], operator_groups=["ops"])
    everyone, token = ["ann", "ann@shop.example", "bo"], provider.token
    assert seen(api, token()) == ["ann"]
    assert seen(api, token(sub="bo")) == 403
    assert seen(api, token(sub="bo", groups="devops")) == 403
    assert seen(api, token(sub="bo", groups=["staff"])) == ["bo"]
    assert seen(api, token(sub="bo", groups=["ops"])) == everyone
    assert seen(api, token(sub="cy")) == everyone
    assert seen(api, token(sub="a\0b", groups=["staff"])) == 403


def test_an_email_must_be_verified_and_of_the_right_domain(serve, provider):
    api = serve(user_claim="email", users=["*@shop.example"])
    for email, verified, expected in [
        ("ann@shop.example", True, ["ann@shop.example"]),
        ("ann@shop.example", "false", 403),
        ("ann@shop.example", None, 403),
        ("ann@workshop.example", True, 403),
        (None, True, 403),
    ]:
        assert seen(api, provider.token(email=email, email_verified=verified)) == expected


def test_entra_ids_proof_counts_only_for_the_email_beside_it(serve, provider):
    browser, email = serve(user_claim="email"), "ann@shop.example"
    provider.answers["/userinfo"] = 200, {"sub": "ann", "email": "boss@shop.example"}
    for claims in [
        {"email": email},
        {"email": email, "xms_edov": False},
        {"email": email, "xms_edov": True, "email_verified": False},
        {"xms_edov": True},
    ]:
        assert log_in(browser, provider, **claims)[1].status_code == 403
    log_in(browser, provider, email=email, xms_edov=True)
    assert seen(browser) == [email]


def test_entra_ids_people_enter_by_object_id_and_role(serve, provider):
    api = serve(user_claim="oid", groups_claim="roles", users=[], user_groups=["Holdover.User"])
    assert seen(api, provider.token(oid="ann", roles=["Holdover.User"])) == ["ann"]
    assert seen(api, provider.token(oid="ann")) == 403


@pytest.mark.parametrize("tenant", ["common", "organizations"])
def test_an_issuer_for_many_tenants_is_refused(tenant):
    issuer = f"https://login.microsoftonline.com/{tenant}/v2.0"
    with pytest.raises(ValueError, match="TENANT_ID"):
        OidcConfig(issuer=issuer, client_id="holdover", users=["*"])


def test_keys_rotate_without_a_fetch_for_each_bad_token(serve, provider, clock):
    api, old = serve(), provider.token()
    for number in range(10):
        assert seen(api, provider.token(new_key(), {"kid": f"k{number}"})) == 401
    assert len(provider.asked_for("/keys")) == 1
    provider.keys["two"] = new_key()
    clock.seconds += 10
    assert seen(api, provider.token(header={"kid": "two"})) == seen(api, old) == ["ann"]
    del provider.keys["one"]
    clock.seconds += 301
    assert seen(api, old) == 401


def test_a_provider_that_is_down_gives_503_once_its_keys_are_too_old(serve, provider, clock):
    api, token = serve(), provider.token()
    assert seen(api, token) == ["ann"]
    provider.stop()
    clock.seconds += 1000
    assert seen(api, token) == ["ann"]
    assert seen(api, provider.token(new_key(), {"kid": "new"})) == 503
    clock.seconds += 3000
    assert seen(api, token) == api.get("/login/oidc").status_code == 503
    assert seen(api, "hk_wrong") == 401
    provider.start()
    clock.seconds += 10
    assert seen(api, token) == ["ann"]


@pytest.mark.parametrize("changes", [{"issuer": "https://other.example"}, {"jwks_uri": 5}])
def test_a_provider_that_makes_no_sense_gives_503(serve, provider, changes):
    provider.metadata.update(changes)
    assert seen(serve(), provider.token()) == 503


# The config


@pytest.mark.parametrize("issuer", ["id.example", "TENANT_ID"])
def test_only_the_server_needs_the_secret(tmp_path, issuer):
    settings = config(tmp_path, tomllib.loads(example("docs/how-to/sign-on.md", issuer))["oidc"])
    settings.require_top_level()
    with pytest.raises(ConfigError, match=r"oidc\.client_secret needs"):
        create_app(settings)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"users": []}, "say who may enter"),
        ({"users": ["*@shop.example"]}, "needs user_claim"),
        ({"operators": ["*"]}, "name each"),
        ({"issuer": "http://id.example"}, "Only localhost"),
    ],
)
def test_an_unsafe_table_is_refused(tmp_path, changes, cause):
    with pytest.raises(ConfigError, match=cause):
        config(
            tmp_path, {"issuer": "https://id.example", "client_id": "c", "users": ["*"]} | changes
        )


def test_a_stream_ends_when_its_token_expires(serve, provider):
    api = serve()
    # The server allows for 30 s of difference between clocks.
    headers = {"authorization": f"Bearer {provider.token(exp=int(time.time()) - 27)}"}
    response = api.get("/api/operations/of%20ann/stream", headers=headers)
    assert (response.text.count("id: "), "event: end" in response.text) == (1, False)
