"""Whatever a job does wrong is that job's error, and shows no secret."""

import sys

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from holdover import ConfigError
from tests.support.project import call

SECRET = "sk-only-for-this-test"


def graph_of(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")


def blab(state):
    raise ValueError(repr(f"{SECRET}\n") * 500)


exits = graph_of(lambda state: sys.exit(2))
blabs = graph_of(blab)
hoards = graph_of(lambda state: {"messages": [("ai", "x" * 5000)]})


def test_a_state_past_the_limit_fails_its_job_and_says_so(project, monkeypatch):
    monkeypatch.setattr("holdover.input_checks.MAX_STATE_BYTES", 4000)
    project.agent["factory"] = f"{__name__}:hoards"
    project.submit()
    assert "Store the data elsewhere" in project.error()


def test_a_node_that_exits_fails_only_its_own_job(project):
    project.settings["agents"]["exits"] = {"factory": f"{__name__}:exits"}
    project.client.submit("exits", "Go", operation_id="bad")
    project.submit(call("balance", account="a"))
    assert "SystemExit" in project.error("bad")
    assert project.text() == "a holds 100"


def test_a_token_from_a_file_works_and_is_kept_out_of_errors(project, monkeypatch):
    monkeypatch.setenv("TOKEN", f"{SECRET}\n")
    project.server["headers"]["authorization"] = "Bearer ${TOKEN}"
    project.agent["factory"] = f"{__name__}:blabs"
    project.submit()
    error = project.error()
    assert "${TOKEN}" in error
    assert SECRET[:5] not in error


def test_a_header_that_cannot_be_sent_is_refused_without_being_shown(project):
    project.server["headers"]["authorization"] = f"{SECRET}\nsecond line"
    with pytest.raises(ConfigError, match=r"headers\.authorization") as refusal:
        project.config()
    assert SECRET not in str(refusal.value)


def test_a_number_past_64_bits_is_an_argument_like_any_other(project):
    project.submit(call("transfer", to="a", amount=2**70))
    assert project.text() == f"sent {2**70} to a"
