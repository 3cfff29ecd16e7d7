"""`holdover check`."""

import contextlib
import sys
from typing import TYPE_CHECKING

import typer

from holdover.config import load_config
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import Styled, print_json, print_table, say, say_labelled

if TYPE_CHECKING:
    from holdover.workers.checkup import Checkup


def check(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Test the config, servers and agents, and list each tool's safety. No tool is called."""
    settings = load_config(config)

    from holdover.workers.checkup import check_up

    with contextlib.redirect_stdout(sys.stderr):  # The user's modules may print as they load.
        checkup = check_up(settings)
    if as_json:
        print_json(checkup)
    else:
        _print(checkup)
    if failed := [each for each in checkup.findings if not each.ok]:
        say(f"The check failed for: {', '.join(each.subject for each in failed)}.", err=True)
        raise typer.Exit(1)


def _print(checkup: "Checkup") -> None:
    for each in checkup.findings:
        words = Styled(f"{each.subject}: {each.message}", None if each.ok else "red")
        say_labelled("ok" if each.ok else "FAILED", words)
    if checkup.tools:
        say()
        rows = [
            [
                f"{tool.name} ({tool.agent})" if tool.agent else tool.name,
                "yes" if tool.approval else "no",
                tool.explanation,
            ]
            for tool in checkup.tools
        ]
        print_table(["TOOL", "APPROVAL", "AFTER AN UNKNOWN OUTCOME"], rows)
    if unmarked := [
        tool for tool in checkup.tools if tool.after_unknown == "person" and tool.mark_safe
    ]:
        say()
        say("If one of these tools is safe to run twice, add its lines to the config:")
        for tool in unmarked:
            say()
            for line in tool.mark_safe.splitlines():
                say(line)
