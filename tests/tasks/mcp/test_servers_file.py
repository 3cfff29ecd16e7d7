"""`servers_file`."""

import json
import subprocess
import sys

import pytest

from holdover.config import load_config
from holdover.errors import ConfigError
from tests.support.docs import example
from tests.support.project import call
from tests.tasks.mcp.conftest import RAW

AGENT = '[agents.a]\nfactory = "m:f"\nservers = ["shop"]\n'
VS_CODE = """{
  // Its "comments" and last commas
  "inputs": [{"id": "shop-key", "type": "promptString"}],
  "servers": {
    "shop": {
      "type": "stdio", "command": "npx", /* inline */
      "args": ["${workspaceFolder}/data", "https://a.example/*,]", "${UNSET_HERE:-plain}"],
      "env": {"KEY": "${input:shop-key}", "TEAM": "${env:TEAM}", "PORT": 80,},
      "envFile": "${workspaceFolder}/.env",
    },
    "unused": {"type": "ws", "url": "ws://a.example"},
  },
}"""


def config_with(folder, servers, tables=AGENT, name="mcp.json"):
    (folder / name).parent.mkdir(exist_ok=True)
    text = servers if isinstance(servers, str) else json.dumps({"mcpServers": servers})
    (folder / name).write_text(text)
    (folder / "holdover.toml").write_text(f'servers_file = "{name}"\n{tables}')
    return load_config(folder / "holdover.toml")


def test_a_job_runs_on_an_entry_under_its_tables_policy(project, use):
    entry = {"command": sys.executable, "args": [str(RAW)], "env": {"SETTING": "on"}}
    (project.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"bank": entry}}))
    project.settings["servers_file"] = "mcp.json"
    use(approval=True, env={"CALLS": "effect.jsonl"})
    project.submit(call("setting"))
    assert project.question().request_type == "approval"
    project.answer()
    assert project.text().startswith("on in")


def test_vs_codes_file_is_read_with_its_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "a-long-secret")
    monkeypatch.setenv("TEAM", "blue")
    config = config_with(tmp_path, VS_CODE, name=".vscode/mcp.json")
    shop = config.server("shop")
    assert shop.args == [f"{tmp_path}/data", "https://a.example/*,]", "plain"]
    assert shop.env == {"KEY": "a-long-secret", "TEAM": "blue", "PORT": "80"}
    assert shop.env_file == f"{tmp_path}/.env"
    assert config.environment.redact("a-long-secret") == "${SHOP_KEY}"


def test_only_the_process_that_connects_needs_a_variable(tmp_path):
    entry = {"url": "https://a.example", "headers": {"Authorization": "${env:UNSET_HERE}"}}
    config = config_with(tmp_path, {"shop": entry})
    with pytest.raises(ConfigError, match="UNSET_HERE"):
        config.server("shop")


@pytest.mark.parametrize(("kind", "transport"), [("sse", "sse"), ("streamable-http", "http")])
def test_a_remote_entry_keeps_its_type_and_a_table_overrides_its_header(tmp_path, kind, transport):
    entry = {"type": kind, "url": "https://a.example", "headers": {"A": "1", "B": "2"}, "x": 1}
    tables = '[servers.shop]\nheaders = { a = "3" }'
    shop = config_with(tmp_path, {"shop": entry}, tables).server("shop")
    assert (shop.transport, shop.headers) == (transport, {"a": "3", "B": "2"})


def test_a_table_with_an_address_gets_none_of_the_entrys_secrets(tmp_path):
    entry = {"url": "https://a.example", "headers": {"Authorization": "secret"}}
    config = config_with(tmp_path, {"shop": entry}, '[servers.shop]\nurl = "https://b.example"')
    assert config.server("shop").headers == {}


@pytest.mark.parametrize(
    ("servers", "tables", "words"),
    [
        ("{\n/*\n*/ oops", AGENT, "line 3"),
        ("[]", AGENT, "mcpServers"),
        ({"shop": {"command": "a", "disabled": True}}, AGENT, "disables"),
        ({"shop": {"command": "a"}}, "[servers.shpo]\napproval = true\n" + AGENT, "'shpo'.*shop"),
        ({"shop": {}}, AGENT, "servers.shop: set either"),
    ],
)
def test_a_mistake_is_named(tmp_path, servers, tables, words):
    with pytest.raises(ConfigError, match=words):
        config_with(tmp_path, servers, tables)


def test_the_manuals_example_loads_without_the_mcp_libraries(tmp_path):
    (tmp_path / "holdover.toml").write_text(example("docs/mcp.md", "servers_file ="))
    (tmp_path / "mcp.json").write_text(example("docs/mcp.md", '"mcpServers"'))
    code = (
        "import sys; from holdover.config import load_config;"
        "files = load_config().server('files');"
        "print(files.command, files.tool('write_file').approval,"
        " {'mcp', 'fastmcp'} & {*sys.modules})"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert shown == "npx True set()\n"
