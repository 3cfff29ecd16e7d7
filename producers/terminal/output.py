"""Prints to the terminal. All output passes here, so that `visible` escapes control characters."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TextIO

import typer

from holdover.producers.terminal.text import visible
from holdover.records import to_json

STATUS_COLOURS = {
    "running": "cyan",
    "waiting_for_input": "yellow",
    "waiting": "blue",
    "completed": "green",
    "failed": "red",
    "cancelled": "magenta",
    "expired": "red",
    "alive": "green",
    "lost": "red",
}
_LABEL_WIDTH = 11
_UNLIMITED_WIDTH = 1_000_000


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False
    dim: bool = False


Part = str | Styled


def styled_status(status: str) -> Styled:
    return Styled(status, STATUS_COLOURS.get(status))


def say(*parts: Part, err: bool = False, end: str = "\n") -> None:
    """Print one line. It is never wrapped, so a command in it can be copied."""
    stream = sys.stderr if err else sys.stdout
    _write("".join(map(_painted, parts)) + end, stream)


def say_lines(text: str, *, err: bool = False) -> None:
    for line in _lines(text):
        say(line, err=err)


def say_labelled(label: str, value: Part, *, err: bool = False) -> None:
    """Prints a label and a value. A bar marks further lines, so no text can pose as a label."""
    styled = _styled(value)
    first, *others = _lines(styled.text)
    say(Styled(label.ljust(_LABEL_WIDTH), dim=True), styled._replace(text=first), err=err)
    for line in others:
        say(Styled("| ".rjust(_LABEL_WIDTH), dim=True), styled._replace(text=line), err=err)


def print_json(value: Any, *, one_line: bool = False) -> None:
    """Prints JSON as ASCII, which holds no terminal escapes and fits every encoding."""
    typer.echo(json.dumps(to_json(value), indent=None if one_line else 2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
    from rich.console import Console  # Rich is slow to load, and most commands print no table.
    from rich.style import Style
    from rich.table import Table
    from rich.text import Text

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        cells = map(_styled, row)
        table.add_row(*(Text(visible(each.text), Style(color=each.colour)) for each in cells))
    # A folded or cropped ID could not be copied.
    console = Console(width=_UNLIMITED_WIDTH, no_color=_colourless())
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        _write(f"{line.rstrip()}\n", sys.stdout)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), stream, nl=False)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").expandtabs(4).split("\n")


def _styled(part: Part) -> Styled:
    return part if isinstance(part, Styled) else Styled(str(part))


def _painted(part: Part) -> str:
    text, colour, bold, dim = _styled(part)
    if _colourless() or not (colour or bold or dim):
        return visible(text)
    return typer.style(visible(text), fg=colour, bold=bold or None, dim=dim or None)


def _colourless() -> bool:
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
