"""Every command, in the order of `--help`.

All of them load with every run, so each imports what is slow inside its function.
"""

from collections.abc import Callable
from typing import Annotated

import typer

from holdover.cli.after_restore import after_restore
from holdover.cli.answering import answer, questions
from holdover.cli.check import check
from holdover.cli.controls import cancel, retry
from holdover.cli.debugging import fork, transcript
from holdover.cli.demo import demo
from holdover.cli.drill import drill
from holdover.cli.export import export
from holdover.cli.flower.command import flower
from holdover.cli.init import init
from holdover.cli.inspection import history, list_operations, status, watch
from holdover.cli.keys import keys
from holdover.cli.migrate import migrate
from holdover.cli.prune import prune
from holdover.cli.serve import serve
from holdover.cli.signalling import signal
from holdover.cli.tokens import tokens
from holdover.cli.up.command import up
from holdover.cli.workers import worker, workers
from holdover.producers.submit import submit
from holdover.producers.terminal.options import ConfigOption
from holdover.producers.terminal.output import say
from holdover.producers.terminal.program import new_program

program = new_program(no_args_is_help=True)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"holdover {version('holdover')}")
        raise typer.Exit


@program.callback()
def holdover(
    config: ConfigOption = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    # `holdover up` gives each of its processes this descriptor of a pipe.
    lifeline: Annotated[int | None, typer.Option("--lifeline", hidden=True)] = None,
) -> None:
    """Run LangGraph agents as background jobs that wait for people and survive crashes."""
    if lifeline is not None:
        from holdover.cli.up.child import stop_with_up

        stop_with_up(lifeline)


_PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Getting started": {"demo": demo, "init": init, "up": up},
    "Jobs": {
        "submit": submit,
        "status": status,
        "history": history,
        "watch": watch,
        "list": list_operations,
        "signal": signal,
        "cancel": cancel,
        "retry": retry,
        "export": export,
    },
    "Debugging": {"transcript": transcript, "fork": fork},
    "Questions": {"questions": questions, "answer": answer},
    "Testing": {"check": check, "drill": drill},
    "Deploying": {
        "migrate": migrate,
        "prune": prune,
        "after-restore": after_restore,
        "serve": serve,
        "worker": worker,
        "workers": workers,
        "flower": flower,
    },
}
for panel, commands in _PANELS.items():
    for name, command in commands.items():
        program.command(name, rich_help_panel=panel)(command)
program.add_typer(keys, name="keys", rich_help_panel="Deploying")
program.add_typer(tokens, name="tokens", rich_help_panel="Deploying")
