"""The reference of events, against the code that records them."""

import ast
import json
import re

import pytest

from holdover.records import EventKind
from tests.support.project import ROOT

PAGE = (ROOT / "docs/reference/events.md").read_text()
SECTIONS = re.findall(r"(?ms)^### (\S+)\n(.*?)(?=^##|\Z)", PAGE)
SHARED_FIELDS = set(re.findall(r"(?m)^\| `(\w+)`", PAGE.partition("\n### ")[0]))


def named_in(section):
    return set(re.findall(r"`(\w+)`", section))


def shown_in(section):
    examples = re.findall(r"(?ms)^```json\n(.*?)^```", section)
    return {field for example in examples for field in json.loads(example)}


def recorded_fields():
    """Each kind and field of a call such as `tx.record(operation, EventKind.KIND, field=...)`."""
    for file in (ROOT / "holdover/ledger").rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_text())):
            for argument in call.args if isinstance(call, ast.Call) else ():
                match argument:
                    case ast.Attribute(ast.Name("EventKind"), kind):
                        fields = {each.arg for each in call.keywords} - {None, "after_seconds"}
                        yield from ((EventKind[kind], field) for field in fields)


def test_the_page_has_each_kind_once_and_no_other():
    assert sorted(kind for kind, _ in SECTIONS) == sorted(EventKind)


@pytest.mark.parametrize(("kind", "section"), SECTIONS, ids=[kind for kind, _ in SECTIONS])
def test_each_kind_has_an_example_whose_fields_are_explained(kind, section):
    assert shown_in(section)
    assert shown_in(section) <= SHARED_FIELDS | named_in(section)


def test_the_page_has_the_fields_that_the_ledger_records():
    documented = {
        (kind, field) for kind, text in SECTIONS for field in shown_in(text) | named_in(text)
    }
    recorded = set(recorded_fields())
    assert (EventKind.CLAIMED, "worker") in recorded
    assert recorded - documented == set()
