"""The command that deletes the content of old operations."""

from datetime import timedelta
from typing import Annotated

import typer

from holdover.cli.spans import read_span
from holdover.config import Config, load_config
from holdover.errors import InvalidInput
from holdover.ledger.connection import schema
from holdover.ledger.hold import Hold
from holdover.ledger.retention import passes, pruning
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import print_json, say, say_labelled
from holdover.producers.terminal.text import counted, local_time
from holdover.records import to_json

_LONGEST_AGE = timedelta(days=36500)
_WHY_KEPT = {
    Hold.THREAD: "that a thread still needs",
    Hold.SCHEDULE: "that a schedule's thread still needs",
    Hold.PARENT: "whose parents are not pruned yet",
    Hold.FORK: "whose calls an unfinished fork still needs",
    Hold.WEBHOOK: "with a webhook or a notification yet to be sent",
    Hold.UNKNOWN_CALLS: "with calls of unknown outcome. --with-unknown-calls prunes them too",
}


def prune(
    older_than: Annotated[
        str | None,
        typer.Option(
            "--older-than",
            metavar="SPAN",
            help="The minimum time since they finished, such as 30d. Default: retention_days.",
        ),
    ] = None,
    with_unknown_calls: Annotated[
        bool,
        typer.Option(
            "--with-unknown-calls", help="Also prune operations with a call of unknown outcome."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count them, and delete nothing.")
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Delete the content of operations that finished long ago. Their IDs are kept."""
    settings = load_config(config)
    age = _age(settings, older_than)
    with schema.open_current(settings) as database:
        rules = passes.rules_for(database, settings, age, with_unknown_calls=with_unknown_calls)
        if dry_run:
            old, pruned, kept = database.read(pruning.count_old, rules), 0, {}
        else:
            pruned = sum(passes.prune(database, rules))
            kept = database.read(pruning.count_waiting, rules)
            old = pruned + database.read(pruning.count_old, rules)
    before = rules.changed_before
    which = f"that finished before {local_time(before)}"
    if as_json:
        print_json({"before": to_json(before), "old_enough": old, "pruned": pruned, "kept": kept})
    elif dry_run:
        say(f"Would prune up to {counted(old, 'operation')} {which}.")
    else:
        say_labelled("Pruned", f"{counted(pruned, 'operation')} {which}")
        for hold, count in kept.items():
            say_labelled("Kept", f"{count:,} {_WHY_KEPT[hold]}")
        if busy := old - pruned - sum(kept.values()):
            say_labelled("Left", f"{busy:,} that another process was using. Prune again for those")


def _age(config: Config, older_than: str | None) -> timedelta:
    if older_than is None:
        if config.retention_days is None:
            raise InvalidInput(
                "Say what to prune: add --older-than 30d, or set retention_days in the config."
            )
        return timedelta(days=config.retention_days)
    refusal = "--older-than takes a span of up to 100 years, such as 30d, 12h or 2w."
    return read_span(older_than, _LONGEST_AGE, refusal)
