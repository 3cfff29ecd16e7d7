"""Each route that the application has: with no key, as another user, and under the fuzzer."""

import contextlib
import json
import subprocess
import sys
import uuid

import httpx2
import pytest
from fastapi.openapi.utils import get_openapi

from holdover.agent_server.app import routers
from tests.agent_server.deployment import say
from tests.support.exploring import SCALE, SEED

ROUTES = [route for router in routers() for route in router.routes]
CLOSED = [
    (method, route.path_format)
    for route in ROUTES
    for method in sorted(route.methods - {"HEAD"})
    if route.path not in ("/ok", "/info")
]
YEARLY = "0 0 1 1 *"


def belongings(sdk, name, secret, has_store=True):
    """A thread that waits for an approval, with its run, assistant and cron. Gives their IDs."""
    marked = {"metadata": {"note": secret}}
    thread_id = sdk.threads.create(**marked)["thread_id"]
    assistant_id = sdk.assistants.create("nested", name=secret, **marked)["assistant_id"]
    run_id = sdk.runs.create(thread_id, assistant_id, input=say(f"refund {secret}"))["run_id"]
    (asked,) = sdk.runs.join(thread_id, run_id)["__interrupt__"]
    cron = sdk.crons.create(assistant_id, schedule=YEARLY, input=say(secret), **marked)
    if has_store:
        sdk.store.put_item([name, secret], "note", {"note": secret})
    return {
        "thread_id": thread_id,
        "assistant_id": assistant_id,
        "run_id": run_id,
        "cron_id": cron["cron_id"],
        "checkpoint_id": sdk.threads.get_state(thread_id)["checkpoint_id"],
        "interrupt_id": asked["id"],
        "namespace": "inner",
    }


def requests_for(method, path, ids, secret):
    """Valid requests that name the belongings wherever they can. A new route may need a line."""
    thread, assistant = ({name: ids[name]} for name in ("thread_id", "assistant_id"))
    item, marked = {"namespace": ["ann", secret], "key": "note"}, {"metadata": {"changed": True}}
    approve = {"decisions": [{"type": "approve"}]}
    start = {"assistant_id": "nested", "input": say("hello")}
    runs = [start | assistant]
    if "{thread_id}" in path:
        resume = {"assistant_id": "nested", "command": {"resume": approve}}
        runs = [resume, start | {"if_not_exists": "create"}]
    respond = {"interrupt_id": ids["interrupt_id"], "response": approve}
    by_ending = {
        "POST /threads": [thread | marked | {"if_exists": "do_nothing"}],
        "POST /assistants": [assistant | {"graph_id": "chat", "if_exists": "do_nothing"}],
        "/threads/search": [{}, {"ids": [ids["thread_id"]]}],
        "/threads/prune": [{"thread_ids": [ids["thread_id"]]}],
        "/runs/batch": [[start | thread], [start | assistant]],
        "/runs/cancel": [thread | {"status": "all"}],
        "/crons": [runs[-1] | {"schedule": YEARLY, "if_not_exists": None}],
        "/runs": runs,
        "/runs/wait": runs,
        "/runs/stream": runs,
        "/commands": [
            {"id": 1, "method": "input.respond", "params": respond},
            {"id": 2, "method": "run.start", "params": start},
        ],
        "/stream/events": [{"channels": ["values", "messages"]}],
        "/state/checkpoint": [{"checkpoint": {"checkpoint_id": ids["checkpoint_id"]}}],
        "POST /threads/{thread_id}/state": [{"values": say("edited"), "as_node": "inner"}],
        "/latest": [{"version": 1}],
        "PUT /store/items": [item | {"value": {}}],
        "DELETE /store/items": [item],
        "/store/items/search": [{}, {"namespace_prefix": ["ann"]}],
        "/store/namespaces": [{}, {"prefix": ["ann"]}],
    }
    url = path.format(**ids)
    if method == "GET":
        query = f"?namespace=ann.{secret}&key=note" if path == "/store/items" else ""
        return [(url + query, None)]
    found = (bodies for end, bodies in by_ending.items() if f"{method} {path}".endswith(end))
    return [(url, body) for body in next(found, [marked if method == "PATCH" else {}])]


def text_so_far(response):
    """A stream need not end."""
    pieces = []
    with contextlib.suppress(httpx2.ReadTimeout), contextlib.closing(response):
        pieces.extend(response.iter_text())
    return "".join(pieces)


@pytest.mark.parametrize("name", ["server", "auth_server"])
def test_with_no_key_every_route_is_closed(request, name):
    with request.getfixturevalue(name).api() as stranger:
        for method, path in CLOSED:
            for headers in ({}, {"x-api-key": "hk_wrong"}, {"authorization": "Bearer 1"}):
                status = stranger.request(method, path, json={}, headers=headers).status_code
                assert status == 401, (method, path)


@pytest.mark.parametrize(
    ("name", "owner", "other"),
    [("server", "key", "key"), ("auth_server", "token", "token"), ("auth_server", "token", "key")],
)
def test_another_user_sees_and_changes_nothing_by_any_route(request, name, owner, other, ref):
    server = request.getfixturevalue(name)
    ann = server.sdk("ann") if owner == "key" else server.signed_in("ann")
    ids = belongings(ann, "ann", ref, has_store=owner == "token")
    operator, intruder = server.sdk(), "".join(filter(str.isalpha, f"eve{uuid.uuid4().hex}"))
    operator.store.put_item(["ann", ref], "note", {"note": ref})

    def snapshot():
        return (
            operator.threads.get(ids["thread_id"]),
            operator.threads.get_history(ids["thread_id"]),
            operator.runs.list(ids["thread_id"]),
            operator.assistants.get(ids["assistant_id"]),
            operator.crons.search(assistant_id=ids["assistant_id"]),
            operator.crons.search(thread_id=ids["thread_id"]),
            operator.store.get_item(["ann", ref], "note")["value"],
        )

    before, open_streams = snapshot(), []
    with server.api(server.key(intruder) if other == "key" else f"token-{intruder}") as http:
        for method, path in CLOSED:
            for url, body in requests_for(method, path, ids, ref):
                is_endless = path.endswith("/stream/events")
                asking = http.build_request(method, url, json=body, timeout=2 if is_endless else 60)
                answer = http.send(asking, stream=True)
                if is_endless:  # A page subscribes before its thread exists, so this may be let in.
                    open_streams.append(answer)
                    continue
                text = answer.read().decode()
                about = method, path, body, answer.status_code, text
                assert ref not in text, about
                if path.endswith(("/search", "/count", "/namespaces")) and answer.is_success:
                    assert not any(each in text for each in list(ids.values())[:4]), about
                    is_shared = path.startswith("/assistants")  # Each graph has one, for all.
                    assert is_shared or answer.json() in (0, []), about
                else:
                    # 422 would mean that this test has sent nonsense, which proves nothing.
                    assert answer.status_code in (403, 404, 409), about
        assert snapshot() == before
        assert server.effects(ref) == 0
        resume = {"resume": {"decisions": [{"type": "approve"}]}}
        list(ann.runs.stream(ids["thread_id"], ids["assistant_id"], command=resume))
        assert server.effects(ref) == 1
        assert ref not in "".join(map(text_so_far, open_streams))


@pytest.mark.seeded
@pytest.mark.parametrize("database_url", ["postgresql", *["sqlite"] * (SCALE > 1)], indirect=True)
def test_schemathesis_finds_no_server_error(deploy, tmp_path, database_url):
    server = deploy(database=database_url)
    try:
        ids = belongings(server.sdk(), "ann", "fuzzed")
        server.worker.kill()  # Or the fuzzer's inputs would keep it busy.
        document = get_openapi(title="Agent Server", version="1", routes=ROUTES)
        (tmp_path / "openapi.json").write_text(json.dumps(document))
        # Most of the values are real ones, or every request would end at "not found".
        real = {name: [value] for name, value in ids.items()} | {"graph_id": ["chat", "two_steps"]}
        real["assistant_id"] += real["graph_id"]
        lines = [
            "[dictionaries]",
            *(f"{k} = {{ values = {json.dumps(v)} }}" for k, v in real.items()),
        ]
        lines.append("[parameters]")
        for name in ("thread_id", "assistant_id", "run_id", "cron_id", "checkpoint_id"):
            lines.append(f'"path.{name}" = {{ dictionary = "{name}", probability = 0.8 }}')
        for name in ("assistant_id", "graph_id"):
            lines.append(f'"body.{name}" = {{ dictionary = "{name}", probability = 0.9 }}')
        (tmp_path / "schemathesis.toml").write_text("\n".join(lines))
        command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json"]
        options = [
            f"--url={server.url}",
            f"--seed={SEED}",
            f"--max-examples={3 * SCALE}",
            f"--phases={'coverage,fuzzing' if SCALE > 1 else 'fuzzing'}",
            "--checks=not_a_server_error",
            f"--header=x-api-key: {server.key_of()}",
        ]
        # The first need not end. The second take away what the other routes are tried on.
        endless, deleting = "--exclude-path-regex=/(stream|events|wait|join)$", "-method=DELETE"
        for which in (f"--exclude{deleting}", f"--include{deleting}"):
            ran = subprocess.run(
                [*command, *options, endless, which], cwd=tmp_path, capture_output=True, text=True
            )
            assert ran.returncode == 0, ran.stdout + ran.stderr + server.process.output[-5000:]
            assert "generated" in ran.stdout
    finally:
        server.close()
