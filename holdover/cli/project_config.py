"""The `holdover.toml` that `init` writes beside a `langgraph.json`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from holdover.config.langgraph.project import LANGGRAPH_FILE
from holdover.config.local_tools import toml_key

if TYPE_CHECKING:
    from holdover.workers.checkup import ToolFinding

_OPENING = f"""\
# The graphs in this file are the agents. The tables below only add policies for their tools.
langgraph_file = "{LANGGRAPH_FILE}"

# Without these two lines, the ledger and the broker are files under .holdover/.
# database = "postgresql://holdover:${{DATABASE_PASSWORD}}@localhost/holdover"
# broker = "redis://localhost:6379/0"

# If a worker dies during a tool call, a person is asked whether the call had its effect.
# For a tool that is safe to run twice, remove the # from its line, and it is run again instead.
# Write {{ read_only = true }} if it has no effect at all, or {{ approval = true }} to have a
# person approve each call.
"""


def project_config(tools: Mapping[str, "Sequence[ToolFinding] | None"]) -> str:
    """Returns the config's text. `tools` has each graph's tools, or None if it did not build."""
    lines = [_OPENING]
    for graph, found in tools.items():
        lines.append(f"[agents.{toml_key(graph)}.local_tools]")
        if found is None:
            lines.append(
                "# Its graph was not built, and `holdover check` says why. Add its tools by name."
            )
        elif not found:
            lines.append("# No tool was found in this graph.")
        for name, is_safe in {t.name: t.after_unknown == "repeat" for t in found or ()}.items():
            rest = "is known to be safe." if is_safe else "= { repeatable = true }"
            lines.append(f"# {toml_key(name)} {rest}")
        lines.append("")
    return "\n".join(lines)
