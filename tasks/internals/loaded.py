"""Checks the libraries that are slow to import, and that only some projects load."""

import sys

from holdover.tasks.internals.langchain import openai_client


def check_loaded_libraries() -> None:
    """Raises ConfigError. A library that is loaded later is checked at its first use."""
    openai_client()
    if "fastmcp" in sys.modules:
        import holdover.tasks.internals.fastmcp  # noqa: F401
