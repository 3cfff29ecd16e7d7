"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from holdover.records import Status


def _or_given_earlier(context: typer.Context, path: Path | None) -> Path | None:
    """`--config` may also stand before the command's name."""
    return path or (context.find_root().params.get("config") if context.parent else None)


ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        callback=_or_given_earlier,
        help="The config file. Default: $HOLDOVER_CONFIG, ./holdover.toml or ./langgraph.json.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
UserOption = Annotated[
    str | None,
    typer.Option("--user", metavar="USER", help="Act for this user. Default: act as the operator."),
]
LimitOption = Annotated[int, typer.Option("--limit", metavar="N", help="Show at most this many.")]
OperationArgument = Annotated[str, typer.Argument(metavar="ID", help="The operation's ID.")]
LabelOption = Annotated[
    list[str] | None,
    typer.Option(
        "--label", metavar="NAME=VALUE", help="Only operations with this label. May be repeated."
    ),
]
StatusOption = Annotated[
    str | None,
    typer.Option("--status", metavar="STATUS", help=f"Only this status: {', '.join(Status)}."),
]
AgentOption = Annotated[
    str | None, typer.Option("--agent", metavar="AGENT", help="Only this agent's operations.")
]
ThreadOption = Annotated[
    str | None, typer.Option("--thread", metavar="THREAD", help="Only this thread's operations.")
]
