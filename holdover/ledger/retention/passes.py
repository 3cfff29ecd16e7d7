"""One pass of pruning, as many short transactions. Any number of passes may run at once."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, TypeVar

from holdover.config import Config
from holdover.ledger import outbox
from holdover.ledger.connection.database import Database
from holdover.ledger.retention import api_threads, erasing, pruning
from holdover.ledger.retention.pruning import Position, Rules

T = TypeVar("T")


def rules_for(
    database: Database, config: Config, age: timedelta, *, with_unknown_calls: bool = False
) -> Rules:
    for name in config.schedules:  # Under its unexpanded name, a thread would count as unused.
        config.environment.require("schedules", name, "thread")
    scheduled = {each.thread for each in config.schedules.values() if each.thread is not None}
    return Rules(database.read(pruning.ago, age), scheduled, with_unknown_calls)


def prune(database: Database, rules: Rules) -> Iterator[int]:
    """Prune in steps, yielding how many operations each has pruned.

    The caller may stop after any.
    """
    for tidy in (
        outbox.drop_abandoned,
        lambda tx: pruning.reconsider(tx, rules),
        lambda tx: api_threads.close_unused(tx, rules.changed_before),
    ):
        while gently(database, tidy):
            yield 0
    after: Position | None = None
    has_changed = False
    while True:
        while gently(database, erasing.erase_checkpoints):
            yield 0
        if batch := gently(database, pruning.prune_next, rules, after):
            after, has_changed = batch.last, has_changed or bool(batch.pruned or batch.marked)
            yield batch.pruned
        elif has_changed:  # Pruning one can free its children, or an older one on its thread.
            after, has_changed = None, False
            while gently(database, pruning.reconsider, rules):
                yield 0
        else:
            return


def gently(database: Database, work: Callable[..., T], *args: Any) -> T:
    """Run a write, and then rest as long as it took.

    SQLite's writers do not queue, and need a gap to get in.
    """
    started = time.monotonic()
    if value := database.write(work, *args):
        time.sleep(min(time.monotonic() - started, 1))
    return value
