"""The guides that end with tests of their own examples."""

import subprocess
import sys

import pytest

from tests.support.docs import write_examples


@pytest.mark.parametrize(("page", "count"), [("waiting.md", 6), ("failed-calls.md", 4)])
def test_the_guides_own_tests_pass(tmp_path, page, count):
    write_examples(f"docs/how-to/{page}", tmp_path)
    ran = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (ran.returncode, f"{count} passed" in ran.stdout) == (0, True), ran.stdout
