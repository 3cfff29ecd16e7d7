"""A worker that cannot do its work says why, in one message."""

import pytest

from holdover import ConfigError


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ({"model": "openai:gpt-5"}, "OPENAI_API_KEY"),
        ({"model": "anthropic:claude-sonnet-4-5"}, "ANTHROPIC_API_KEY"),
        ({"model": "groq:llama"}, "langchain-groq"),
        ({"model": "openai:gpt-5", "model_options": {"api_key": "${NO_KEY}"}}, "NO_KEY"),
        ({"factory": "no_module:build"}, "no_module"),
    ],
)
def test_an_agent_that_cannot_be_built_names_the_cause(project, monkeypatch, agent, cause):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    project.settings["agents"] = {"teller": agent}
    with pytest.raises(ConfigError, match=cause):
        project.host  # noqa: B018


def test_one_broken_agent_does_not_stop_the_others(project):
    project.settings["agents"]["broken"] = {"factory": "no_module:build"}
    project.client.submit("broken", "hello", operation_id="left")
    project.submit()
    project.text()
    assert project.host.begin("left", "task").result().startswith("skipped")
    assert [worker.agents for worker in project.client.workers()] == [["teller"]]


@pytest.mark.parametrize(
    ("options", "cause"), [([], "no_module"), (["--pool", "solo"], "Leave --pool out")]
)
def test_celery_exits_with_the_message_and_no_traceback(project, options, cause):
    project.agent["factory"] = "no_module:build"
    worker = project.spawn("worker", "celery", "-A", "holdover.workers", "worker", *options)
    assert worker.wait() == 1
    assert cause in worker.output
    assert "Traceback" not in worker.output
