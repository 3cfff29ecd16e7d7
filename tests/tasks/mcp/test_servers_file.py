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
    (tmp_path / "holdover.toml").write_text(example("docs/how-to/mcp.md", "servers_file ="))
    (tmp_path / "mcp.json").write_text(example("docs/how-to/mcp.md", '"mcpServers"'))
    code = (
        "import sys; from holdover.config import load_config;"
        "files = load_config().server('files');"
        "print(files.command, files.tool('write_file').approval,"
        " {'mcp', 'fastmcp'} & {*sys.modules})"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert shown == "npx True set()\n"


def program(folder, name="mcp.json", **entry):
    return config_with(folder, {"shop": entry}, name=name).server("shop")


@pytest.mark.parametrize(
    ("header", "env", "passed"),
    [
        ("A:${OWN}", {"OWN": "the-entrys"}, {"OWN": "the-entrys"}),
        ("A:${TOKEN}", {"TOKEN": "the-entrys"}, {"TOKEN": "the-entrys"}),
        ("A:${TOKEN}", {"TOKEN": "${TOKEN}"}, {"TOKEN": "the-workers"}),
        ("A:${env:TOKEN}", {}, {"TOKEN": "the-workers"}),
        ("A:${input:token}", {"TOKEN": "other"}, {"TOKEN": "other", "TOKEN_": "the-workers"}),
    ],
)
def test_a_bridge_gets_its_headers_secret_in_its_environment(
    tmp_path, monkeypatch, header, env, passed
):
    monkeypatch.setenv("TOKEN", "the-workers")
    shop = program(tmp_path, command="npx", args=["mcp-remote@1", "--header", header], env=env)
    assert (shop.args[-1], shop.env) == (f"A:${{{[*passed][-1]}}}", passed)


def test_an_own_variable_is_filled_in_unless_the_program_does_that(tmp_path):
    (tmp_path / ".env").write_text("\ufeffSTORED=from-the-file\n")
    own = {"env": {"OWN": "on"}, "envFile": ".env"}
    args = ["${OWN}", "${STORED}", "--header", "A:${STORED}"]
    shop = program(tmp_path, command="a", args=args, **own)
    assert shop.args == ["on", "from-the-file", "--header", "A:${STORED}"]
    script = "a ${OWN} ${OWN:-b} ${OWN:?} ${OWN%/} ${1}"
    assert program(tmp_path, command="sh", args=["-c", script], **own).args == ["-c", script]


def test_secrets_that_the_file_spells_out_are_redacted(tmp_path):
    env = {"H": "Bearer first-secret", "API_KEY": "second-secret", "MODE": "production"}
    entry = {"command": "a", "args": ["--header", "A:${H}"], "env": env}
    redact = config_with(tmp_path, {"shop": entry}).environment.redact
    assert redact("first-secret second-secret production") == "${H} ${API_KEY} production"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("npx -y 'a b' ${UNSET_HERE:-c d}", ["npx", "-y", "a b", "c d"]),
        ("my tools/run", ["my tools/run"]),
        ("cmd /c npx a", ["npx", "a"]),
        (["uvx", "a"], ["uvx", "a"]),
        ("~/run ~ ~/a a~ ~a", ["/home/a b/run", "/home/a b", "/home/a b/a", "a~", "~a"]),
        ("${userHome}/run ${UNSET_HERE:-${HOME}/a}", ["/home/a b/run", "/home/a b/a"]),
    ],
)
def test_a_command_is_read_with_its_arguments(tmp_path, monkeypatch, command, words):
    monkeypatch.setenv("HOME", "/home/a b")
    (tmp_path / "my tools").mkdir()
    (tmp_path / "my tools/run").touch()
    shop = program(tmp_path, command=command)
    assert [shop.command, *shop.args] == words


@pytest.mark.parametrize(
    ("name", "start"), [("app/.cursor/mcp.json", "app"), ("app/.mcp.json", "app"), ("app/a", "")]
)
def test_relative_paths_start_in_the_files_project(tmp_path, name, start):
    (tmp_path / "app").mkdir()
    shop = program(tmp_path, name, command="a", envFile=".env")
    assert (shop.cwd, shop.env_file) == (str(tmp_path / start), str(tmp_path / start / ".env"))


def test_an_input_has_its_default(tmp_path):
    entry = {"command": "a", "args": ["${input:unset here}"]}
    text = json.dumps(
        {"inputs": [{"id": "unset here", "default": "eu"}], "servers": {"shop": entry}}
    )
    assert config_with(tmp_path, text).server("shop").args == ["eu"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "KEY=hush a"}, "needs a shell"),
        ({"command": "cd hush && a"}, "needs a shell"),
        ({"command": "a 'hush"}, "not closed"),
        ({"command": "a", "args": "hush b"}, "no list"),
        ({"command": "a", "args": ["${command:hush}"]}, "only an editor"),
        ({"command": "a", "args": ["${file}"]}, "only an editor"),
        ({"command": "a", "args": ["${KEY-hush}"]}, "For a default"),
        ({"command": "a", "args": ["${KEY:?hush}"]}, "is read"),
        ({"command": "a", "enabled": False}, "disables"),
    ],
)
def test_what_is_unclear_is_named_without_its_value(tmp_path, entry, words):
    with pytest.raises(ConfigError, match=words) as refusal:
        program(tmp_path, **entry)
    assert "hush" not in str(refusal.value)
