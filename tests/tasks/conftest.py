import itertools
import sys

import pytest

_numbers = itertools.count()


@pytest.fixture
def deploy(project, monkeypatch):
    """Makes a function of the tools by name, or a graph, the agent of the next worker.

    With `per_job`, the function takes the job's config instead.
    """

    def deploy(build, per_job=False, **settings):
        name = f"agent_{next(_numbers)}"

        def factory(tools):
            return build({tool.name.removeprefix("bank__"): tool for tool in tools})

        source = factory if callable(build) and not per_job else build
        monkeypatch.setattr(sys.modules[__name__], name, source, raising=False)
        project.agent.update(factory=f"{__name__}:{name}", **settings)

    return deploy


@pytest.fixture
def start(project):
    def start(id="job", **state):
        project.client.submit("teller", input=state or {"log": []}, operation_id=id)

    return start


@pytest.fixture
def holdover_config(project):
    """For `run_agent`. Call `project.config()` first, which writes the file."""
    return project.folder / "holdover.toml"
