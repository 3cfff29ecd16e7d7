"""`[agents.NAME.local_tools.TOOL]`."""

import re

from holdover.config.tables import Seconds, Table, Text

EVERY_TOOL = "*"


class LocalToolConfig(Table):
    """A key that is left out is taken from the next source of the tool's policy."""

    read_only: bool | None = None
    repeatable: bool | None = None
    approval: bool | None = None
    approvers: list[str] = []
    reconcile: Text | None = None
    timeout_seconds: Seconds | None = None


def toml_key(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in name)
    return f'"{"".join(escaped)}"'


def lines_to_mark_safe(agent: str, tool: str) -> str:
    return (
        f"[agents.{toml_key(agent)}.local_tools.{toml_key(tool)}]\n"
        "repeatable = true  # or read_only = true, if it has no effect at all"
    )
