"""What `langgraph.json` makes of a config."""

import os
import sys

import pytest

from holdover.config import load_config
from holdover.config.imports import enter_project
from holdover.errors import ConfigError
from tests.support.langgraph_project import forget_the_project, write_project  # noqa: F401

ON = 'langgraph_file = "langgraph.json"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_alone_is_a_config(tmp_path, encoding):
    graphs = {"a/b é": {"path": "src\\a.py:g", "description": "Costs ${X}"}, "b": "pkg.mod"}
    others = {"$schema": "x", "python_version": "3.12", "dockerfile_lines": [], "ui": {}}
    file = write_project(tmp_path, graphs=graphs, env=".env", auth=None, **others)
    file.write_text(file.read_text(), encoding=encoding)
    (tmp_path / ".env").write_text("export SHOP='Café'\r\nBOTH=${SHOP}!\r\n", encoding=encoding)
    config = load_config()
    assert [agent.factory for agent in config.agents.values()] == ["./src/a.py:g", "pkg.mod:"]
    assert config.agent("a/b é").description == "Costs ${X}"
    assert config.langgraph.variables == {"SHOP": "Café", "BOTH": "Café!"}
    assert config.public_address == "http://127.0.0.1:2024"


def test_a_config_that_does_not_name_the_file_leaves_it_alone(tmp_path):
    write_project(tmp_path, {"holdover.toml": ""})
    assert (load_config().langgraph, load_config().agents) == (None, {})


@pytest.mark.parametrize("named", [None, "langgraph.json"])
def test_policies_hold_whichever_file_is_named(tmp_path, named):
    policy = "[agents.agent]\nmax_model_calls = 5\nlocal_tools.pay.approval = true"
    write_project(tmp_path, {"holdover.toml": ON + policy})
    agent = load_config(named).agent("agent")
    assert (agent.factory, agent.max_model_calls) == ("./agent.py:graph", 5)
    assert agent.local_tools["pay"].approval


def test_paths_start_at_the_files_own_folder(tmp_path):
    store = {"index": {"embed": "../e.py:embed", "dims": 2}}
    write_project(tmp_path / "app", auth={"path": "a.py:a"}, http={"app": "m:app"}, store=store)
    (tmp_path / "holdover.toml").write_text('langgraph_file = "app/langgraph.json"')
    config = load_config()
    named = ["./app/agent.py:graph", "./app/a.py:a", "m:app", "./e.py:embed"]
    assert config.langgraph.references == named
    assert (config.store_index.embed, config.store_index.dims) == ("./e.py:embed", 2)


@pytest.mark.parametrize(
    ("keys", "policy", "told"),
    [
        ({"graphs": {}}, "", "graphs: .*at least 1"),
        ({"graphs": {"a": "./src/agent.ts:graph"}}, "", "graphs.a.path: .*JavaScript"),
        ({"graphs": {"a": 7}}, "", "graphs.a: write an object"),
        ({"graphs": {"a\nb": "m:g"}}, "", "not printable"),
        ({"grahps": {}}, "", "unknown key 'grahps'.*graphs"),
        ({"encryption": {"path": "./e.py:e"}}, "", "does not support 'encryption'"),
        ({"checkpointer": {"path": "./c.py:c"}}, "", "checkpointer: .*support 'path'"),
        ({"auth": {"path": "./auth.py"}}, "", "auth.path: write"),
        ({"http": {"mount_prefix": "api"}}, "", "http.mount_prefix"),
        ({"http": {"cors": {"allow_origin_regex": "("}}}, "", "not a regular expression"),
        ({"env": [".env"]}, "", "env: write"),
        ({"env": {"A=B": "secret"}}, "", "env: 'A=B'"),
        ({}, "[agents.agnet]", "agents.agnet: .*no such graph.*agent"),
        ({}, '[agents.agent]\nmodel = "openai:x"', "Remove `model`"),
    ],
)
def test_what_would_not_be_honoured_is_refused_by_name(tmp_path, keys, policy, told):
    write_project(tmp_path, {"holdover.toml": ON + policy}, **keys)
    with pytest.raises(ConfigError, match=told):
        load_config()


def test_only_a_process_that_runs_the_code_takes_the_variables(tmp_path):
    env = {"SHOP": "${AS_IT_IS}", "ON": True, "MODE": "file", "LEDGER": "file", "SPACE": "file"}
    reading = 'database = "${LEDGER}"\nnamespace = "${SPACE}"'
    write_project(tmp_path, {"holdover.toml": ON + reading}, env=env)
    os.environ.update(MODE="shell", LEDGER="shell")
    before = dict(os.environ), list(sys.path)
    config = load_config()
    assert (dict(os.environ), sys.path) == before
    assert (config.database, config.namespace) == ("shell", "file")
    assert config.development_variables.keys() == env.keys() - {"LEDGER"}
    enter_project(config)
    assert [os.environ[name] for name in ("SHOP", "ON", "MODE")] == ["${AS_IT_IS}", "true", "shell"]


def test_an_env_file_may_be_missing_and_a_client_need_not_read_it(tmp_path):
    write_project(tmp_path, {"holdover.toml": ON + 'broker = "${UNSET_IN_TESTS}"'}, env=".env")
    assert load_config().langgraph.variables == {}
    (tmp_path / ".env").mkdir()
    config = load_config()
    with pytest.raises(ConfigError, match="Cannot read the env file"):
        enter_project(config)
