"""`holdover demo`."""

from typing import Annotated

import typer

ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="PROVIDER:NAME", help="Use a real model. Default: a scripted one."
    ),
]


def demo(model: ModelOption = None) -> None:
    """Watch a job outlive its workers. Needs no config and no API key."""
    from holdover.demo.story import run_demo  # Importing the demo would slow every other command.

    run_demo(model)
