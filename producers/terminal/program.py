"""Runs a Typer program so that a refusal is one message, and never a traceback."""

import sys
from collections.abc import Sequence
from typing import Any

import typer

from holdover.errors import HoldoverError
from holdover.producers.terminal.output import say_lines


def new_program(**settings: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        **settings,
    )


def run_program(
    program: typer.Typer, arguments: Sequence[str] | None = None, name: str | None = None
) -> None:
    """Runs the program. Typer itself already exits quietly on Ctrl-C and on a closed pipe."""
    try:
        program(arguments, prog_name=name)
    except HoldoverError as error:
        say_lines(str(error), err=True)
        sys.exit(1)
