import json

import pytest

from holdover.agent_server.webhooks import check_address
from holdover.errors import InvalidInput
from tests.agent_server.deployment import Deployment, echo, say, status_of_refusal
from tests.support.processes import until


def received(receiver, ref, count=1):
    def enough():
        theirs = [each for each in receiver.requests if each.path.endswith(ref)]
        return len(theirs) >= count and theirs

    return until(enough, "the webhook")


def test_the_run_and_its_values_arrive_though_the_first_try_is_redirected(
    auth_server, receiver, ref, monkeypatch
):
    answers = [(200, {}, {}), (307, {}, {"location": f"{receiver.url}/elsewhere/{ref}"})]
    monkeypatch.setattr(receiver, "respond", lambda request: answers.pop())
    ann, address = auth_server.signed_in("ann"), f"{receiver.url}/hooks/{ref}"
    run = ann.runs.create(None, "chat", input=say(ref), webhook=address)
    first, second = received(receiver, ref, 2)
    assert first.path == second.path == f"/hooks/{ref}"
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert second.headers["x-shop"] == "lamps"
    body = json.loads(second.body)
    assert (body["run_id"], body["status"]) == (run["run_id"], "success")
    assert body["values"]["messages"][-1]["content"] == echo(ref)
    assert body["created_at"] <= body["run_started_at"] <= body["run_ended_at"]
    assert b"badge-of" not in second.body


def test_a_failed_run_sends_its_error(auth_server, receiver, ref):
    auth_server.journal.choose(f"broken-{ref}", True)
    address = f"{receiver.url}/hooks/{ref}"
    auth_server.sdk().runs.create(None, "two_steps", input={"ref": ref}, webhook=address)
    body = json.loads(received(receiver, ref)[0].body)
    assert (body["status"], body["error"]["error"]) == ("error", "ValueError")


def test_by_default_no_address_is_allowed(sdk, receiver):
    options = {"input": say("hi"), "webhook": f"{receiver.url}/hooks"}
    assert status_of_refusal(sdk.runs.create, None, "chat", **options) == 422


def test_an_address_must_lie_under_an_allowed_one(tmp_path):
    allowed = ["https://shop.test/hooks", "https://any.test", "https://port.test:8443"]
    policy = {"webhooks": {"url": {"allowed_ports": [443]}}}
    config = Deployment(tmp_path, policy, run_webhooks=allowed).project.config()
    for address in (
        "https://SHOP.test:443/hooks",
        "https://shop.test/hooks/a%20b?c=../",
        "https://any.test/x",
    ):
        check_address(config, address)
    for address in [
        "http://shop.test/hooks",
        "https://shop.test:444/hooks",
        "https://shop.test/hooks2",
        "https://shop.test/hooks/../admin",
        "https://shop.test/hooks/%2e%2e/admin",
        "https://shop.test/hooks/..%2Fadmin",
        "https://shop.test/hooks/%252e%252e/admin",
        "https://shop.test/hooks/..;/admin",
        "https://any.test.other.test/",
        "https://any.test@other.test/",
        "https://other.test\\@any.test/",
        "https://port.test:8443/",
        "https://any.test/\ud800",
        "https://[",
        "/hooks",
    ]:
        with pytest.raises(InvalidInput, match="webhook"):
            check_address(config, address)
