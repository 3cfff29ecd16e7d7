"""The command that makes a restored ledger safe to run."""

import contextlib
from datetime import timedelta
from typing import Annotated

import typer

from holdover.cli.spans import read_span
from holdover.config import load_config
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.requests import restoring
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import print_json, say, say_labelled
from holdover.producers.terminal.text import local_time

_LONGEST_SPAN = timedelta(days=365)
_BAD_SPAN = "--resubmits-for takes a span of up to a year, such as 30m, 2h or 1d."


def after_restore(
    resubmits_for: Annotated[
        str | None,
        typer.Option(
            "--resubmits-for",
            metavar="SPAN",
            help="Also make jobs ask that are submitted within this span, such as 2h.",
        ),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """After a restore, before workers start: make jobs ask before they repeat a call."""
    span = None if resubmits_for is None else read_span(resubmits_for, _LONGEST_SPAN, _BAD_SPAN)
    with contextlib.closing(Database(load_config(config))) as database:
        schema.migrate(database)
        report = database.write(restoring.after_restore, span)
    if as_json:
        print_json(report)
        return
    say_labelled("Ledger", database.address)
    if report.last_change:
        say_labelled("Changed", f"last at {local_time(report.last_change)}")
    else:
        say_labelled("Empty", "It has no operations. Check that `database` names the restored one")
    say_labelled(
        "Jobs",
        f"{report.unfinished:,} unfinished. They ask before each call that is not safe to repeat, "
        "and so does a failed or expired one that is retried",
    )
    if report.resubmits_until and report.resubmits_until > report.at:
        say_labelled("New jobs", f"ask too, if submitted by {local_time(report.resubmits_until)}")
    say_labelled("Schedules", "continue with their next tick")
    say("Revoke again any key that was revoked since the backup. Then start the workers.")
