import os

import pytest
from langchain.chat_models import init_chat_model

from tests.tasks.mcp.loopback import serving


@pytest.fixture
def made_up_accounts(monkeypatch, tmp_path):
    """No client looks for credentials in the machine's files, or at a metadata address."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "none",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "none",
        "NO_GCE_CHECK": "true",
    }.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def api(provider, project, made_up_accounts):
    """The provider's real client is the project's model, and this endpoint is its API."""
    with serving(provider) as server:
        server.requests, server.troubles, server.calls = [], [], []
        options = provider.options(server.url)
        del project.agent["factory"]
        project.agent.update(model=provider.model, model_options=options)
        project.settings["servers"]["bank"] = {"target": "tests.tasks.mcp.gallery:gallery"}
        yield server


def own_model(project):
    """Takes the model out of the config, for a factory's graph to use."""
    return init_chat_model(project.agent.pop("model"), **project.agent.pop("model_options"))
