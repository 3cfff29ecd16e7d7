import pytest

from tests.tasks.mcp.loopback import serving


@pytest.fixture
def api(provider, project):
    """The provider's real client is the project's model, and this endpoint is its API."""
    with serving(provider) as server:
        server.requests, server.troubles, server.calls = [], [], []
        options = {"base_url": server.url + provider.path_prefix, "api_key": "k", "max_retries": 0}
        del project.agent["factory"]
        project.agent.update(model=provider.model, model_options=options)
        project.settings["servers"]["bank"] = {"target": "tests.tasks.mcp.gallery:gallery"}
        yield server
