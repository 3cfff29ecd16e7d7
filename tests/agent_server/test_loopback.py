"""A graph that calls its own server through a client with no address."""

import pytest
from langgraph_sdk import get_client

from holdover.agent_server.loopback.sdk import redirect_clients
from holdover.errors import Forbidden
from tests.agent_server.deployment import Deployment
from tests.support.project import completed


def test_jobs_that_wait_for_their_runs_need_no_serve_and_no_second_slot(tmp_path):
    deployment = Deployment(tmp_path)
    try:
        project = deployment.project
        project.worker("worker", 1)
        project.client.submit("relaying", input={}, operation_id="job", user="ann")
        completed(done := project.wait())
        assert done.result.output["seen"]["ids"] == ["ann", "ann"]
        assert {job.user for job in project.client.list()} == {"ann"}
    finally:
        deployment.close()


def test_a_job_has_the_rights_of_whoever_began_it(auth_server):
    def peek(sdk, thread):
        return sdk.runs.wait(None, "peeking", input={"thread_id": thread["thread_id"]})["seen"]

    ann, operator = auth_server.signed_in("ann"), auth_server.sdk()
    hers = ann.threads.create()
    shared = operator.threads.create(metadata={"owner": "ann"})
    assert peek(operator, hers) == [200, 200]
    assert peek(ann, hers) == peek(ann, shared) == [200, 403]
    assert peek(auth_server.signed_in("bob"), hers) == [404, 403]
    assert peek(auth_server.sdk("ann"), shared) == [404, 403]
    assert ann.runs.wait(None, "polling", input={})["seen"]["permissions"] == ["chat"]


@pytest.mark.anyio
async def test_code_that_belongs_to_no_job_has_no_rights():
    redirect_clients()
    with pytest.raises(Forbidden, match="only in a job"):
        await get_client().threads.create()


def test_a_node_that_is_replayed_finds_the_thread_and_the_runs_that_it_has_made(ann):
    thread_id = ann.threads.create()["thread_id"]
    (asked,) = ann.runs.wait(thread_id, "starting", input={})["__interrupt__"]
    assert ann.runs.wait(thread_id, "starting", command={"resume": 1})["seen"] == asked["value"]
    assert len(ann.runs.list(asked["value"][0])) == 2


def test_a_users_job_may_name_its_parent_and_set_no_other_context(ann):
    def delegate(context):
        return ann.runs.wait(None, "relaying", input={"context": context}, raise_error=False)

    assert delegate({"deepagents_parent": {"thread_id": "a"}})["seen"]["ids"] == ["ann", "ann"]
    assert "may not set 'plan'" in delegate({"plan": "gold"})["__error__"]["message"]
