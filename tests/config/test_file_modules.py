"""`./file.py:name`."""

import importlib
import sys

import pytest

from holdover.config import load_config
from holdover.config.imports import import_named, module_name
from holdover.errors import ConfigError
from tests.support.langgraph_project import forget_the_project, write_project  # noqa: F401

THING = "class Thing: ...\n"
NEAR, FAR = "from .near import x\n" + THING, "from ..far import x\n" + THING


@pytest.mark.parametrize(
    ("files", "dependencies", "name"),
    [
        ({"lamp.py": THING}, [], "lamp"),
        ({"lamp.py": THING, "__init__.py": ""}, ["."], "lamp"),
        ({"shop/__init__.py": THING}, [], "shop"),
        ({"my-shop/lamp.py": NEAR, "my-shop/near.py": "x = 1"}, [], "my-shop.lamp"),
        ({"src/shop/lamp.py": THING, "src/shop/__init__.py": ""}, ["."], "shop.lamp"),
        ({"src/shop/a/b/lamp.py": THING, "src/shop/__init__.py": ""}, [], "shop.a.b.lamp"),
        ({"src/shop/lamp.py": THING, "src/__init__.py": ""}, [], "src.shop.lamp"),
        ({"src/shop/lamp.py": FAR, "src/far.py": "x = 1"}, [], "src.shop.lamp"),
        ({"src/lamp.py": THING}, [], "src.lamp"),
        ({"shop/lamp.py": "import near\n" + THING, "shop/near.py": ""}, ["./shop"], "lamp"),
        ({"shop/lamp.py": THING, "shop/__init__.py": ""}, ["./shop"], "shop.lamp"),
        ({"b/lamp.py": THING, "a/lamp.py": ""}, ["./a", "./b"], "b.lamp"),
        ({"lamp.py": NEAR, "near.py": "x = 1", "__init__.py": ""}, [], "outer.lamp"),
        ({"../lib/src/shop/lamp.py": THING}, ["../lib"], "shop.lamp"),
    ],
)
def test_a_file_is_the_module_that_an_import_gives(tmp_path, files, dependencies, name):
    config = load_config(write_project(tmp_path / "outer", files, dependencies=dependencies))
    reference = f"./{next(iter(files))}:Thing"
    thing = import_named(config, reference)
    assert thing.__module__ == module_name(reference) == name
    assert importlib.import_module(name).Thing is thing


@pytest.mark.parametrize("file", ["json.py", "lamp.v2.py"])
def test_a_file_that_no_import_reaches_has_one_name_in_any_folder(tmp_path, file):
    names = []
    for folder in ("here", "there"):
        config = load_config(write_project(tmp_path / folder, {file: THING}))
        thing = import_named(config, f"{file}:Thing")
        assert import_named(config, f"./{file}:Thing") is thing
        assert sys.modules.pop(thing.__module__).__file__ == str(tmp_path / folder / file)
        names.append(thing.__module__)
    assert names[0] == names[1]


def test_a_module_in_src_hides_no_library(tmp_path, monkeypatch):
    config = load_config(write_project(tmp_path, {"src/colorsys.py": THING}))
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    import_named(config, "./src/colorsys.py:Thing")
    assert hasattr(importlib.import_module("colorsys"), "rgb_to_hls")


@pytest.mark.parametrize(
    ("code", "dependencies", "told"),
    [
        (None, [], "there is no file"),
        ("def", [], "SyntaxError.*name in langgraph.json"),
        ("", [], "has no attribute 'graph'"),
        ("import absent", ["."], "Holdover installs nothing"),
        ("import absent", ["pydantic>=2", "absent-one[x]>=1"], "pip install absent-one$"),
        ("import absent", ["./gone", "git+https://example.com/x"], r"on \./gone, which"),
        ("import langchain_mcp_adapters", [], "moving-from-mcp-adapters"),
    ],
)
def test_what_cannot_be_imported_says_why(tmp_path, code, dependencies, told):
    files = {} if code is None else {"agent.py": code}
    config = load_config(write_project(tmp_path, files, dependencies=dependencies))
    with pytest.raises(ConfigError, match=told):
        import_named(config, config.agents["agent"].factory)
