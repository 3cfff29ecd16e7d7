"""`holdover serve` for a project whose app and Auth a test writes, with no worker."""

import contextlib
import json
import sys
from types import SimpleNamespace

import pytest
from starlette.testclient import TestClient

from holdover.agent_server.front import Front
from holdover.ledger.auth import identities
from holdover.producers.web.app import create_app
from tests.support.project import Project


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    project = Project(tmp_path, SimpleNamespace(url=None))

    def start(app=None, auth=None, auth_options=None, settings=None, **http):
        monkeypatch.setitem(sys.modules, "given", SimpleNamespace(app=app, auth=auth))
        file = {
            "graphs": {"chat": "tests.support.speaker:build"},
            "http": http | {"app": app and "given:app"},
            "auth": auth and {"path": "given:auth", **(auth_options or {})},
        }
        (tmp_path / "langgraph.json").write_text(json.dumps(file))
        project.settings = {"langgraph_file": "langgraph.json", **(settings or {})}
        database, config = project.client.backend.database, project.config()
        web = create_app(config)
        exits.callback(web.state.site.backend.close)
        front = Front(web)
        client = TestClient(front, config.public_address, follow_redirects=False)
        client.notices, client.database = "\n".join(front.notices()), database
        client.key = lambda user=None, role=None: {
            "x-api-key": database.write(
                identities.create_key, role or ("user" if user else "operator"), user, None
            )[1]
        }
        return exits.enter_context(client)

    with contextlib.closing(project), contextlib.ExitStack() as exits:
        yield start
