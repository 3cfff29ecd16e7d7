"""`[agents.NAME.local_tools.TOOL]`."""

import json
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


def lines_to_mark_safe(agent: str, tool: str) -> str:
    keys = [k if re.fullmatch(r"[A-Za-z0-9_-]+", k) else json.dumps(k) for k in (agent, tool)]
    return (
        f"[agents.{keys[0]}.local_tools.{keys[1]}]\n"
        "repeatable = true  # or read_only = true, if it has no effect at all"
    )
