"""The examples in the manual."""

import re

from tests.support.project import ROOT


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def example(page, containing):
    """The one fenced block of `page` that holds these words."""
    (block,) = [text for _, text in blocks(page) if containing in text]
    return block


def write_examples(page, folder):
    """Makes a project of a page. Python that names no file in its first line is a test."""
    for language, text in blocks(page):
        named = re.match(r"# (\S+\.py)", text)
        python = named[1] if named else "test_examples.py"
        if name := {"python": python, "toml": "holdover.toml"}.get(language):
            with (folder / name).open("a") as file:
                file.write(text)
