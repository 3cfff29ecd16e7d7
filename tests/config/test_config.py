import sys

import pytest

from holdover.config import load_config
from holdover.config.folders import make_state_folder
from holdover.config.imports import import_named
from holdover.errors import ConfigError, NotFound

SHOP = '[servers.shop]\nurl = "https://shop.example/mcp"\n'
CLERK = '[agents.clerk]\nmodel = "openai:gpt-5"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "holdover.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "holdover.toml")

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, encoding="utf-8"):
        with pytest.raises(ConfigError, match=r"holdover\.toml") as raised:
            load(text, encoding)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return refusal


def test_the_defaults_are_the_documented_ones(load):
    config = load(SHOP + CLERK)
    agent, tool = config.agent("clerk"), config.server("shop").tool("any")
    assert (config.database, config.broker, config.namespace) == (None, None, "holdover")
    assert (config.lease_seconds, config.shutdown_seconds) == (15, 25)
    assert (config.retry_for_seconds, agent.question_ttl_seconds) == (900, 3 * 86400)
    assert (agent.model_timeout_seconds, agent.max_model_calls) == (600, 200)
    assert (tool.timeout_seconds, tool.needs_approval, tool.repeatable) == (120, False, None)


def test_an_argument_outranks_the_variable_and_that_the_folder(tmp_path, monkeypatch):
    for name in ("holdover", "variable", "argument"):
        (tmp_path / f"{name}.toml").write_text(f'namespace = "{name}"')
    monkeypatch.chdir(tmp_path)
    assert load_config().path == tmp_path / "holdover.toml"
    monkeypatch.setenv("HOLDOVER_CONFIG", "variable.toml")
    assert load_config().namespace == "variable"
    assert load_config("argument.toml").namespace == "argument"


def test_without_a_config_the_message_says_how_to_make_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="holdover init"):
        load_config()


def test_a_folder_is_no_config(tmp_path):
    with pytest.raises(ConfigError, match="directory"):
        load_config(tmp_path)


def test_a_file_saved_on_windows_is_read(load):
    config = load(f'{CLERK}system_prompt = "Grüße"\n'.replace("\n", "\r\n"), "utf-8-sig")
    assert config.agent("clerk").system_prompt == "Grüße"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused(refusal, encoding):
    assert "UTF-8" in refusal("# Grüße\n", encoding)


def test_broken_toml_names_its_line(refusal):
    assert "line 3" in refusal(CLERK + "servers = shop\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lease_second = 5", ["'lease_second'", "'lease_seconds'"]),
        ('[agent.clerk]\nmodel = "x"', ["'agent'", "'agents'"]),
        (CLERK + 'System_Prompt = "x"', ["agents.clerk", "'system_prompt'"]),
        (SHOP + "[servers.shop.tools.pay]\naproval = true", ["shop.tools.pay", "'approval'"]),
        (SHOP + CLERK + 'servers = ["shp"]', ["'shp'", "'shop'"]),
    ],
)
def test_an_unknown_name_is_refused_with_the_nearest(refusal, text, words):
    message = refusal(text)
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("lease_seconds = 0", "lease_seconds"),
        ("lease_seconds = nan", "lease_seconds"),
        ("shutdown_seconds = inf", "shutdown_seconds"),
        ('agents = "clerk"', "agents"),
        (SHOP + 'mode = "new"', "servers.shop.mode"),
        (SHOP + 'approvers = "ann"', "servers.shop.approvers"),
        ("[agents.clerk]", "agents.clerk"),
        (CLERK + 'factory = "mine:build"', "agents.clerk"),
    ],
)
def test_a_bad_value_names_its_key(refusal, text, key):
    assert key in refusal(text)


def test_a_tool_inherits_its_servers_policy_except_where_it_has_its_own(load):
    policy = "approval = true\ntimeout_seconds = 5\n[servers.shop.tools.look]\napproval = false"
    shop = load(SHOP + policy).server("shop")
    assert (shop.tool("look").approval, shop.tool("look").timeout_seconds) == (False, 5)
    assert shop.tool("pay").approval


def test_an_unknown_agent_is_refused_with_the_nearest(load):
    with pytest.raises(NotFound, match="'clerk'"):
        load(CLERK).agent("clark")


def test_variables_are_read_once_and_can_be_escaped(load, monkeypatch):
    monkeypatch.setenv("WHO", r"\1 ${HOME}")
    config = load(CLERK + 'system_prompt = "${WHO}, $${WHO}, $5"')
    assert config.agent("clerk").system_prompt == r"\1 ${HOME}, ${WHO}, $5"


def test_an_unset_variable_fails_only_the_process_that_uses_it(load, monkeypatch):
    monkeypatch.delenv("SHOP_TOKEN", raising=False)
    config = load(SHOP + 'headers = { Authorization = "Bearer ${SHOP_TOKEN}" }\n' + CLERK)
    assert config.agent("clerk").model == "openai:gpt-5"
    with pytest.raises(ConfigError, match=r"headers\.Authorization .* SHOP_TOKEN"):
        config.server("shop")


def test_an_unset_variable_in_a_number_is_reported_as_unset(load, monkeypatch):
    monkeypatch.delenv("LEASE", raising=False)
    config = load('lease_seconds = "${LEASE}"')
    with pytest.raises(ConfigError, match="LEASE, which is not set"):
        config.environment.require("lease_seconds")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lease_seconds = true", "write a number"),
        ('namespace = "my queues"', "only letters"),
        ('[agents.clerk]\nmodel = ""', "agents.clerk.model"),
        ('broker = "${BROKER:-redis://localhost}"', r"only \$\{BROKER\} is read"),
        ('[servers.shop]\nurl = "shop.example"', "must begin with http"),
        (SHOP + 'args = ["x"]', "args goes with command"),
    ],
)
def test_a_value_that_would_be_misread_is_refused(load, text, cause):
    with pytest.raises(ConfigError, match=cause):
        load(text)


def test_a_variables_value_can_be_taken_out_of_a_message(load, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a-long-secret")
    config = load(SHOP + 'headers = { Authorization = "Bearer ${SHOP_TOKEN}" }')
    assert config.environment.redact("401 for a-long-secret") == "401 for ${SHOP_TOKEN}"


def test_code_is_imported_from_the_configs_folder(load, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "policy_beside_config.py").write_text("LIMIT = 40")
    config = load("")
    assert import_named(config, "policy_beside_config:LIMIT") == 40
    for reference in ("policy_beside_config:gone", "policy_beside_config", "no_such_module:x"):
        with pytest.raises(ConfigError, match=reference):
            import_named(config, reference)


def test_the_state_folder_is_private_and_hidden_from_git(load, tmp_path):
    folder = make_state_folder(load(""))
    assert (folder, folder.stat().st_mode & 0o077) == (tmp_path / ".holdover", 0)
    assert (folder / ".gitignore").read_text() == "*\n"
