import re
import tomllib

from holdover.cli.init import FILES, TEMPLATE
from holdover.config import load_config, parse_config


def test_it_writes_a_project_and_says_what_to_run(run, folder):
    shown = run("init", "my shop").out
    assert "cd 'my shop' && holdover up" in shown
    assert list(load_config(folder / "my shop/holdover.toml").agents) == ["clerk"]
    assert {path.name for path in TEMPLATE.iterdir() if path.is_file()} == set(FILES)


def test_it_writes_nothing_where_one_of_its_files_exists(run, folder):
    (folder / "server.py").write_text("mine")
    assert "server.py" in run("init").refusal
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"server.py": "mine"}


def test_a_file_is_no_folder(run, folder):
    (folder / "file").touch()
    assert "Cannot write" in run("init", "file").refusal


def test_the_comments_show_a_valid_switch_to_a_real_model(folder):
    text = (TEMPLATE / "holdover.toml").read_text().replace('factory = "agent:build"', "")
    tables = tomllib.loads(re.sub(r"(?m)^# (?=model|system_prompt)", "", text))
    assert parse_config(tables, folder / "holdover.toml").agent("clerk").model == "openai:gpt-5"
