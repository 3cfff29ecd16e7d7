"""What the site's own build does not notice: a page or a public name that was left out."""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re
import tomllib

import pytest

from tests.docs.test_pages import PAGES
from tests.support.project import ROOT

REFERENCE = (ROOT / "docs/reference/python.md").read_text()
LISTED = re.findall(r"(?m)^::: (\S+)", REFERENCE)


def pages_in(entry):
    if isinstance(entry, str):
        return [entry]
    entries = entry.values() if isinstance(entry, dict) else entry
    return [page for each in entries for page in pages_in(each)]


def test_the_navigation_has_every_page_once():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    assert sorted(pages_in(navigation)) == sorted(PAGES)


@pytest.mark.parametrize("module", ["holdover", "holdover.servers", "holdover.testing"])
def test_the_python_reference_has_every_public_name(module):
    names = {f"{module}.{name}" for name in importlib.import_module(module).__all__}
    # These two are explained in the page's own words.
    assert names - {*LISTED, "holdover.aio", "holdover.StreamPart"} == set()


def test_the_python_reference_explains_every_field():
    for name in LISTED:
        kind = pkgutil.resolve_name(name)
        if isinstance(kind, enum.EnumType):
            fields = set(kind.__members__)
        elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
            fields = {each.name for each in dataclasses.fields(kind)} - {"type"}
        else:
            continue
        assert set(re.findall(r"(?m)^    (\w+): ", inspect.getdoc(kind))) == fields, name
