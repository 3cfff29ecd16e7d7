import json
import sys
import types
from pathlib import Path

import pytest

from tests.tasks.mcp import quirky
from tests.tasks.mcp.gallery import Door, gallery
from tests.tasks.mcp.loopback import serving, serving_app

RAW = Path(__file__).with_name("raw.py")


@pytest.fixture(scope="session")
def doors():
    http, sse = Door(gallery.http_app()), Door(gallery.http_app(transport="sse"))
    with serving_app(http) as http_origin, serving_app(sse) as sse_origin:
        http.url, sse.url = f"{http_origin}/mcp", f"{sse_origin}/sse"
        yield {"http": http, "sse": sse}


@pytest.fixture(params=["http", "sse"])
def door(request, doors):
    door = doors[request.param]
    door.kind = request.param
    yield door
    door.faults, door.token = [], None


@pytest.fixture
def use(project, monkeypatch):
    """Replaces the project's server by a table, or by an object for `target` to name."""

    def use(target=None, **table):
        if target is not None:
            module = types.ModuleType("my_servers")
            module.server, table["target"] = target, "my_servers:server"
            monkeypatch.setitem(sys.modules, "my_servers", module)
        project.server.clear()
        project.server.update(table)

    return use


@pytest.fixture
def raw_stdio(project, use):
    use(command=str(RAW), env={"CALLS": str(project.folder / "effect.jsonl")})


@pytest.fixture
def quirks(project, use):
    """Has the project use `quirky.py` over stdio, and sets that server's quirks."""

    def quirks(**wanted):
        (draft := project.folder / "quirks.new").write_text(json.dumps(wanted))
        draft.replace(project.folder / "quirks.json")

    use(command=quirky.__file__)
    quirks()
    return quirks


@pytest.fixture
def quirky_web(project, use, quirks):
    with serving(quirky.Web) as server:
        server.folder, server.sessions = project.folder, {}
        use(url=server.url)
        yield server
