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
