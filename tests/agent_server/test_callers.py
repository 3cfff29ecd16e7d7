"""Who may come in, and as whom."""

import json
from dataclasses import dataclass

import pytest
from langgraph_sdk import Auth, get_client
from pydantic import BaseModel
from starlette.authentication import SimpleUser

from holdover.errors import ConfigError
from holdover.ledger.auth import identities
from tests.agent_server.deployment import say

ANN = {"authorization": "ann"}


def by_name(handler=None):
    """An Auth that believes the header."""
    auth = Auth()

    @auth.authenticate
    async def authenticate(authorization):
        assert authorization, "Say who you are"
        return authorization

    if handler:
        auth.on(handler)
    return auth


def new_thread(client, headers, **metadata):
    return client.post("/threads", json={"metadata": metadata}, headers=headers)


def reaches(client, headers, thread):
    return client.get(f"/threads/{thread.json()['thread_id']}", headers=headers).is_success


def test_a_key_comes_in_either_header_and_a_cookie_or_a_langsmith_key_is_none(serve):
    client = serve()
    key = client.key()["x-api-key"]
    assert new_thread(client, {"x-api-key": key}).is_success
    assert new_thread(client, {"x-api-key": "lsv2_1", "authorization": f"Bearer {key}"}).is_success
    operator = identities.Principal("operator", None, "the operator")
    link = client.database.write(identities.create_link, operator)
    client.get(f"/login/link?token={link}")
    assert client.get("/").status_code == 200
    for headers in ({}, {"x-api-key": "lsv2_1"}, {"x-api-key": "hk_wrong"}):
        refused = new_thread(client, headers)
        assert (refused.status_code, refused.headers["content-type"]) == (401, "application/json")
        assert "holdover keys" in refused.json()["detail"]


def test_a_service_names_its_user_and_a_user_cannot_name_another(serve):
    client = serve()
    service, zoe = client.key(role="service"), {"x-holdover-user": "zoë".encode()}
    assert "x-holdover-user" in new_thread(client, service).json()["detail"]
    thread = new_thread(client, service | zoe)
    assert reaches(client, client.key("zoë"), thread)
    assert not reaches(client, service | {"x-holdover-user": "bob"}, thread)
    assert new_thread(client, client.key("bob") | zoe).status_code == 403
    assert new_thread(client, service | {"x-holdover-user": ""}).status_code == 422


def test_a_users_token_decides_even_where_a_proxy_adds_the_operators_key(serve):
    async def own(ctx, value):
        value.setdefault("metadata", {})["owner"] = ctx.user.identity
        return {"owner": ctx.user.identity}

    client = serve(auth=by_name(own))
    operator, thread = client.key(), new_thread(client, ANN | {"x-api-key": "lsv2_1"})
    assert reaches(client, operator, thread)
    assert not reaches(client, operator | {"authorization": "bob"}, thread)
    assert new_thread(client, operator).json()["metadata"] == {}
    assert new_thread(client, client.key("bob")).json()["metadata"] == {"owner": "bob"}
    assert "Say who you are" in new_thread(client, {}).json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "runs", None),
        ("POST", "runs/wait", {"assistant_id": "chat", "input": say("hi")}),
        ("POST", "runs/crons", {"assistant_id": "chat", "schedule": "0 0 1 1 *"}),
        ("POST", "state", {"values": say("hi")}),
    ],
)
def test_a_handler_for_reading_alone_keeps_others_from_a_threads_content(serve, method, path, body):
    auth = by_name()

    @auth.on.threads.read
    async def own(ctx, value):
        return {"owner": ctx.user.identity}

    client = serve(auth=auth)
    address = f"/threads/{new_thread(client, ANN, owner='ann').json()['thread_id']}"
    bob = {"authorization": "bob"}
    assert client.request(method, f"{address}/{path}", json=body, headers=bob).status_code == 404
    assert client.get(f"{address}/runs", headers=ANN).json() == []


def test_a_user_does_not_see_the_context_that_an_operator_gave_a_graphs_own_assistant(serve):
    client = serve()
    operator, ann = client.key(), client.key("ann")
    client.patch("/assistants/chat", json={"context": {"token": "s3cret"}}, headers=operator)
    for method, path in (("GET", "chat"), ("POST", "chat/versions"), ("POST", "search")):
        mine, theirs = (
            client.request(method, f"/assistants/{path}", json={}, headers=key)
            for key in (operator, ann)
        )
        assert "s3cret" in mine.text
        assert theirs.is_success
        assert "s3cret" not in theirs.text


def test_handlers_cannot_widen_what_a_users_key_reaches(serve):
    client = serve(auth=by_name())
    thread = new_thread(client, ANN)
    assert reaches(client, {"authorization": "bob"}, thread)
    assert reaches(client, client.key("ann"), thread)
    assert not reaches(client, client.key("bob"), thread)


def test_authenticate_gets_what_it_asks_for_and_the_route_still_gets_the_body(serve):
    auth, seen = Auth(), []

    @auth.authenticate
    async def authenticate(request, body, path, method, path_params, query_params, headers):
        assert await request.json() == body
        await get_client().threads.create()
        seen.append((body, path, method, path_params, query_params["a"], headers[b"x-b"]))
        return "ann"

    client = serve(auth=auth)
    thread_id, body = new_thread(client, client.key()).json()["thread_id"], {"metadata": {"c": 3}}
    path = f"/threads/{thread_id}"
    assert client.patch(f"{path}?a=1", json=body, headers={"x-b": "2"}).json()["metadata"]["c"] == 3
    assert seen == [(body, path, "PATCH", {"thread_id": thread_id}, "1", b"2")]
    assert client.patch(path, content=b" " * 2**24).status_code == 413


@dataclass
class Member:
    identity: str
    permissions: tuple
    team: str


class Model(BaseModel):
    identity: str
    team: str


class Named(SimpleUser):
    identity, team = "ann", "red"


def test_authenticate_may_return_any_kind_of_user_and_any_failure_refuses(serve):
    auth, outcomes = Auth(), []

    @auth.authenticate
    def authenticate():
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    @auth.on
    async def stamp(ctx, value):
        assert isinstance(ctx.user, Auth.types.BaseUser)
        team = getattr(ctx.user, "team", None)
        value["metadata"]["seen"] = [ctx.user["identity"], ctx.permissions, team]

    client = serve(auth=auth)
    for user, seen in [
        ("ann", ["ann", [], None]),
        ({"identity": "ann", "permissions": ["a"], "team": "red"}, ["ann", ["a"], "red"]),
        ((["a"], {"identity": "ann"}), ["ann", ["a"], None]),
        (Member("ann", ("a",), "red"), ["ann", ["a"], "red"]),
        (Model(identity="ann", team="red"), ["ann", [], "red"]),
        (Named("Ann"), ["ann", [], "red"]),
    ]:
        outcomes.append(user)
        assert new_thread(client, {}).json()["metadata"]["seen"] == seen
    for failure in (None, "", "a\0", {"identity": 7}, KeyError("a secret")):
        outcomes.append(failure)
        refused = new_thread(client, {})
        assert (refused.status_code, "secret" in refused.text) == (401, False)
    outcomes.append(Auth.exceptions.HTTPException(499, {"why": "late"}, {"x-why": "late"}))
    refused = new_thread(client, {})
    assert (refused.status_code, refused.headers["x-why"]) == (499, "late")
    assert refused.json() == {"detail": {"why": "late"}}


def test_only_the_most_specific_handler_is_asked(serve):
    auth, asked = by_name(), []

    def noting(name):
        async def handler(ctx, value):
            asked.append(name)

        return handler

    for name, register in [
        ("any", auth.on),
        ("creating", auth.on(actions="create")),
        ("threads", auth.on.threads),
        ("creating threads", auth.on.threads.create),
    ]:
        register(noting(name))
        client = serve(auth=auth)
        new_thread(client, ANN)
        assert asked.pop() == name
        assert not asked


def test_a_handler_refuses_in_each_of_its_ways(serve):
    async def refuse(ctx, value):
        how = value["metadata"]["how"]
        assert how != "assert", "No entry"
        if how == "raise":
            raise Auth.exceptions.HTTPException(402, "Pay first")
        return {"false": False, "nonsense": "yes", "true": True}[how]

    client = serve(auth=by_name(refuse))
    ways = {"assert": 403, "raise": 402, "false": 403, "nonsense": 403, "crash": 403, "true": 200}
    assert {how: new_thread(client, ANN, how=how).status_code for how in ways} == ways


def test_an_auth_that_cannot_work_stops_the_start(serve):
    with pytest.raises(ConfigError, match=r"@auth\.authenticate"):
        serve(auth=Auth())
    (auth := Auth()).authenticate(lambda token: token)
    with pytest.raises(ConfigError, match="takes 'token'"):
        serve(auth=auth)


def test_the_cache_keeps_users_apart_and_keeps_no_request_without_its_headers(serve):
    auth, asked = Auth(), []
    auth.authenticate(lambda authorization: asked.append(authorization) or "ann")
    client = serve(auth=auth, auth_options={"cache": {"cache_keys": ["Authorization"]}})
    for headers in (ANN, ANN, {"authorization": "bob"}, {}, {}):
        new_thread(client, headers)
    assert asked == ["ann", "bob", None, None]


def test_user_limits_hold_for_keys_and_where_they_are_set_for_the_projects_users(serve):
    client = serve(auth=by_name(), settings={"user_limits": {"max_requests_per_second": 1}})
    for headers, is_limited in ((client.key("bob"), True), (ANN, True), (client.key(), False)):
        statuses = {client.get("/threads/a/b/c", headers=headers).status_code for _ in range(30)}
        assert (429 in statuses) == is_limited


def test_the_graph_knows_the_user_whose_other_fields_stay_out_of_what_is_shown(auth_server):
    ann = auth_server.signed_in("ann")
    thread_id = ann.threads.create()["thread_id"]
    options = {
        "input": {},
        "config": {"configurable": {"langgraph_auth_user_id": "bob"}},
        "headers": {"x-shop": "1", "x-private": "2", "other-header": "3"},
        "stream_mode": ["values", "debug", "checkpoints", "tasks", "events"],
    }
    parts = [part.data for part in ann.runs.stream(thread_id, "who", **options)]
    assert ann.threads.get(thread_id)["values"]["seen"] == {
        "ids": ["ann", "ann"],
        "permissions": ["chat"],
        "badge": "badge-of-ann"[::-1],
        "headers": {"x-shop": "1"},
    }
    shown = [parts, ann.threads.get_history(thread_id), ann.runs.list(thread_id)]
    assert "badge-of" not in json.dumps(shown)
    seen = auth_server.sdk().runs.wait(None, "who", input={})["seen"]
    assert (seen["ids"], seen["headers"]) == ([None, None], {})  # Not its x-api-key either.


def test_a_stream_ends_when_its_key_is_revoked(server, ref):
    sdk, database = server.sdk(ref), server.project.client.backend.database
    server.journal.close(f"model-{ref}")
    thread_id = sdk.threads.create()["thread_id"]
    body = {"assistant_id": "chat", "input": say(ref), "on_disconnect": "continue"}
    with server.http(ref).stream("POST", f"/threads/{thread_id}/runs/stream", json=body) as stream:
        server.journal.wait_for(f"model-{ref}")
        holder = database.read(identities.holder_of_key, server.key_of(ref))
        assert server.project.command("keys", "revoke", holder.key_id).returncode == 0
        assert b"Bye" not in stream.read()
    assert server.http(ref).get(f"/threads/{thread_id}").status_code == 401
    server.journal.open(f"model-{ref}")


def test_a_user_of_an_auth_cannot_replace_the_context_that_the_config_sets(serve):
    chat = {
        "context": {"shop_url": "https://shop.example", "tone": "dry"},
        "user_context": ["tone"],
    }
    client = serve(auth=by_name(), settings={"agents": {"chat": chat}})
    run = {"assistant_id": "chat", "input": say("hi")}

    def statuses(headers, context):
        requests = [
            ("/runs", run | {"context": context}),
            ("/runs", run | {"config": {"configurable": context}}),
            ("/runs/crons", run | {"context": context, "schedule": "0 0 1 1 *"}),
            ("/assistants", {"graph_id": "chat", "context": context}),
        ]
        return {
            client.post(path, json=body, headers=headers).status_code for path, body in requests
        }

    assert statuses(ANN, {"shop_url": "https://ann.example"}) == {403}
    assert statuses(ANN, {"tone": "warm", "model": "small"}) == {200}
    assert statuses(client.key(), {"shop_url": "https://ann.example"}) == {200}
