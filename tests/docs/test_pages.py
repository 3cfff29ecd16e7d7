"""What can be checked of every page without running it."""

import re
import shlex
import tomllib

import pytest
import typer
from pydantic import ValidationError

from holdover.cli.program import program
from holdover.config import AgentConfig, Config, ServerConfig, ToolConfig
from holdover.config.user_limits import UserLimitsConfig
from tests.support.docs import blocks
from tests.support.project import ROOT

DOCS = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))
PAGES = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", *DOCS]
PROGRAM = typer.main.get_command(program)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", (ROOT / page).read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_in(page):
    shell = "".join(text for language, text in blocks(page) if language in ("sh", "console"))
    start = r"(?m)^(?:\$ )?(?:\w+=\S+ )*holdover "
    return re.findall(start + r"(.*)", shell.replace("\\\n", " ")) + re.findall(
        r"`holdover ([^`]+)`", prose(page)
    )


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert [page for page in DOCS if f"({page})" not in prose("README.md")] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_exists(page):
    for line in commands_in(page):
        words = shlex.split(re.split(r" [|<>;&]| -- ", line)[0], comments=True)
        command = PROGRAM
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for each in command.params for name in each.opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def test_the_reference_has_every_command_and_option():
    reference = (ROOT / "docs/reference/commands.md").read_text()
    sections = dict(re.findall(r"(?ms)^###? (.*?)\n(.*?)(?=^###? |\Z)", reference))
    commands = list(PROGRAM.commands.items())
    for name, command in commands:
        if hasattr(command, "commands"):
            commands += [(f"{name} {word}", each) for word, each in command.commands.items()]
            continue
        text = sections[name] + sections["Shared options"]
        text += sections["Selections"] if "SELECTION" in text else ""
        shown = [each.opts[0] for each in command.params if not getattr(each, "hidden", False)]
        options = {option for option in shown if option.startswith("--")}
        assert options - set(re.findall(r"--[\w-]+", text)) == set(), name


@pytest.mark.parametrize("page", PAGES)
def test_every_setting_in_an_example_exists_and_takes_its_value(page):
    for language, text in blocks(page):
        if language == "toml":
            faults, tables = [], tomllib.loads(text)
            for agent in tables.get("agents", {}).values() if "langgraph_file" in tables else ():
                agent.setdefault("factory", "from_that:file")
            try:
                Config.model_validate(tables)
            except ValidationError as error:
                faults = [each["msg"] for each in error.errors()]
            # An example may leave a server's address or an agent's table to the reader.
            assert [f for f in faults if not re.search("set either url|which has no", f)] == []


@pytest.mark.parametrize("table", [Config, ServerConfig, ToolConfig, AgentConfig, UserLimitsConfig])
def test_the_reference_has_every_setting(table):
    reference = (ROOT / "docs/reference/configuration.md").read_text()
    assert [key for key in table.model_fields if f"`{key}`" not in reference] == []
