"""The examples in the manual."""

import re

from tests.support.project import ROOT


def example(page, containing):
    """The one fenced block of `page` that holds these words."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    (block,) = [each for each in blocks if containing in each]
    return block
