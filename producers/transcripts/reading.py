"""Reads a page of a transcript, or the state at a step, as one reader may see it."""

import dataclasses
import json
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import Any

from holdover import state_access
from holdover.config import Config
from holdover.errors import InvalidInput, NotFound, shortened
from holdover.input_checks import check_name
from holdover.ledger import transcripts, views
from holdover.ledger.connection.database import Database
from holdover.ledger.transcripts import Branch, Part
from holdover.producers.transcripts.entries import entries_of
from holdover.producers.transcripts.states import States
from holdover.producers.transcripts.whole_states import state_at
from holdover.records import Entry

LONGEST_VALUE = 10_000
_SHORT_TEXT = 200
_FIELDS_OF_A_RECORD = 20
_CONTENT = ("text", "arguments", "result", "value", "tool_calls", "answer")


class Transcript:
    """The transcript of an operation or of a thread. A `user` of None means the operator."""

    def __init__(
        self,
        config: Config,
        database: Database,
        operation_id: str | None,
        thread: str | None,
        user: str | None,
    ) -> None:
        self._config, self._database, self._user = config, database, user
        if operation_id is None:
            self._branch: Branch = database.read(transcripts.branch_of_thread, str(thread), user)
        else:
            self._branch = database.read(transcripts.branch_of_operation, operation_id, user)
        self._states = States(database, self._branch.thread_id)
        self._environment = config.environment.also_hiding(self._branch.secrets)

    def page(self, after: str | None, limit: int | None, *, whole: bool) -> list[Entry]:
        entries = self._from(after)
        if after is not None:
            self._require(after, next(entries, None))
        return [each if whole else _cut(each) for each in islice(entries, limit)]

    def entry(self, entry_id: str) -> Entry:
        return self._require(entry_id, next(self._from(entry_id), None))

    def state(self, step: int) -> dict[str, Any]:
        """The last operation's state after that step, or before it if the step is unfinished."""
        tree, last = self._branch.tree, self._branch.parts[-1].operation_id
        operation = self._database.read(views.operation, last, self._user)
        owner = tree.owner_of(last, max(step, 0))
        if self._database.read(views.operation, owner).pruned_at:
            raise NotFound(f"Operation {owner!r} was pruned, and its state is gone.")
        steps = tree.steps_of(owner)
        if step not in steps:
            raise InvalidInput(
                f"Operation {last!r} has no step {step}. `holdover transcript` shows its steps.",
                {"step": "is not one of its steps"},
            )
        node = steps.get(step + 1, steps[step])
        state = state_at(self._database, self._branch, self._states, node.checkpoint_id)
        if self._user is not None:
            keys = state_access.keys_for_user(self._config, operation)
            state = state_access.for_user(state, keys)
        return dict(self._environment.redact_within(state))

    def _require(self, entry_id: str, found: Entry | None) -> Entry:
        if found is None:
            raise NotFound(f"The transcript has no entry {shortened(entry_id)!r}.")
        return found

    def _from(self, entry_id: str | None) -> Iterator[Entry]:
        """Yields the entries from `entry_id` on, without reading earlier operations."""
        owner = None if entry_id is None else owner_of(entry_id)
        parts = dropwhile(lambda part: owner not in (None, part.operation_id), self._branch.parts)
        entries = (each for part in parts for each in self._entries(part))
        wanted = dropwhile(lambda each: entry_id not in (None, each.entry_id), entries)
        return map(self._redacted, wanted)

    def _entries(self, part: Part) -> Iterator[Entry]:
        name, before = part.operation_id, part.before_step
        stored = self._database.read(transcripts.stored_of, self._branch, name, self._user)
        keys = (
            None
            if self._user is None
            else state_access.keys_for_user(self._config, stored.operation)
        )
        for number, each in enumerate(entries_of(stored, self._branch.tree, self._states, keys), 1):
            if before is None or (each.step < before and each.kind not in ("result", "error")):
                yield dataclasses.replace(each, entry_id=f"{name}:{number}")

    def _redacted(self, entry: Entry) -> Entry:
        redact = self._environment.redact_within
        return dataclasses.replace(
            entry, **{name: redact(getattr(entry, name)) for name in _CONTENT}
        )


def owner_of(entry_id: str) -> str:
    """Returns the operation ID within an entry ID, which has the form `OPERATION:NUMBER`."""
    operation_id, _, number = entry_id.rpartition(":")
    if not (operation_id and number.isdecimal()):
        raise NotFound(f"There is no entry {shortened(entry_id)!r}. IDs look like order-7:12.")
    check_name("operation ID", operation_id)
    return operation_id


def _cut(entry: Entry) -> Entry:
    """Shortens an entry's long fields. Each keeps its type, so readers need no special case."""
    changes = {name: _within(getattr(entry, name), [LONGEST_VALUE]) for name in _CONTENT}
    cut = [name for name, value in changes.items() if value != getattr(entry, name)]
    return dataclasses.replace(entry, **changes, cut=cut) if cut else entry


def _within(value: Any, room: list[int]) -> Any:
    """The beginning of a value. `room` holds how many characters are left, and is counted down."""
    if isinstance(value, str):
        value = value[: max(room[0], _SHORT_TEXT)]
    elif isinstance(value, list):
        room[0] -= 1
        return [_within(each, room) for each in value if room[0] > 0]
    elif isinstance(value, dict):
        room[0] -= 1
        # A record keeps all its fields.
        is_record = len(value) <= _FIELDS_OF_A_RECORD and room[0] > -LONGEST_VALUE
        return {
            _within(key, room): _within(each, room)
            for key, each in value.items()
            if is_record or room[0] > 0
        }
    room[0] -= len(value if isinstance(value, str) else json.dumps(value)) + 1
    return value
