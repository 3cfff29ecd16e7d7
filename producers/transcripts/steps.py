"""Collects the inputs, calls and results of each step of a graph and its subgraphs."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import ormsgpack

from holdover.digest import digest
from holdover.ledger.calls.records import CallRecord
from holdover.ledger.state.branches import Node
from holdover.ledger.state.deltas import OCCASIONAL
from holdover.ledger.state.encoding import as_json
from holdover.ledger.transcripts import Asked, Stored, Waited
from holdover.producers.transcripts.messages import Message, messages_in
from holdover.producers.transcripts.states import (
    Frame,
    States,
    changes,
    frame_of,
    is_internal,
    writes_in,
)

# These are the functional API's channels: a task's result, the final result and the saved value.
_RESULTS = ("__return__", "__end__", "__previous__")
# These are the positions of the task, the scope and the body in a stored model reply.
_TASK, _SCOPE, _BODY = 1, 2, 9


@dataclass
class Step:
    node: Node
    frame: Frame
    # This is the number of the root graph's step that this step is, or lies within.
    number: int
    # This is the number of the checkpoint row that holds the step's results.
    ended_in: float = math.inf
    ended_at: datetime | None = None
    questions: list[Asked] = field(default_factory=list)
    kept_replies: list[Message] = field(default_factory=list)
    calls: list[CallRecord] = field(default_factory=list)
    waits: list[Waited] = field(default_factory=list)
    # `given` are the messages that the step received, and `messages` those that it produced.
    given: list[Message] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    update: dict[str, Any] = field(default_factory=dict)

    @property
    def where(self) -> str | None:
        """The step's nodes, after the nodes that contain them, such as `research > tools`."""
        around = [part.partition(":")[0] for part in self.node.namespace.split("|")]
        names = [*(name for name in around if not name.isdigit()), ", ".join(self.frame.nodes)]
        return " > ".join(filter(None, names)) or None


def steps_of(stored: Stored, root_steps: dict[int, Node], states: States) -> list[Step]:
    numbers = {node.checkpoint_id: number for number, node in root_steps.items()}
    steps: dict[str, Step] = {}
    number = min(root_steps, default=0)
    for node, row in stored.checkpoints:
        if not node.namespace and node.checkpoint_id not in numbers:
            continue  # A retry rewound past this checkpoint, to ask the model again.
        number = numbers.get(node.checkpoint_id, number)
        before, snapshot = states.before_and_at(node.namespace, row)
        step = steps[node.checkpoint_id] = Step(node, frame_of(snapshot), number)
        if previous := step.frame.takes_input and snapshot.channels.get("__previous__"):
            step.given += messages_in(as_json(previous[1]))
        if (parent := steps.get(node.parent_id or "")) and not step.frame.takes_input:
            parent.ended_in, parent.ended_at = node.number, step.frame.at
            # The checkpoint holds the results, except those of tasks and of delta channels.
            for channel, value in writes_in(stored.writes.get(parent.node.checkpoint_id, ())):
                if snapshot.channels.get(channel, [OCCASIONAL])[0] == OCCASIONAL:
                    _add(parent, channel, value)
            for channel, value in changes(before, snapshot):
                _add(parent, channel, value)
    in_order = list(steps.values())
    for step in in_order:
        if step.ended_at is None:
            _end_unfinished(step, stored, root_steps)
    if in_order:
        _place_the_rest(steps, stored)
    return in_order


def _end_unfinished(step: Step, stored: Stored, root_steps: dict[int, Node]) -> None:
    following = root_steps.get(step.number + 1)
    step.ended_in = following.number if following else math.inf
    for channel, value in writes_in(stored.writes.get(step.node.checkpoint_id, ())):
        _add(step, channel, value)


def _add(step: Step, channel: str, value: Any) -> None:
    if is_internal(channel) and channel not in _RESULTS:
        return
    found = messages_in(value, may_be_plain=channel == "messages")
    messages = [replace(message, channel=channel) for message in found]
    if step.frame.takes_input and channel not in _RESULTS:
        step.given += messages
        return
    step.messages += messages
    if not (channel in _RESULTS or (channel == "messages" and (messages or not value))):
        step.update[channel] = value


def _place_the_rest(steps: dict[str, Step], stored: Stored) -> None:
    """Assigns each call, question, wait and stored reply to the step in which it was made."""
    in_order = list(steps.values())
    by_call, by_task = {}, {step.node.namespace.rpartition("|")[0]: step for step in in_order[::-1]}
    for call in stored.calls:
        places = (call.place.checkpoint_id, *call.place.steps)
        if step := next(filter(None, map(steps.get, map(str, reversed(places)))), None):
            step.calls.append(call)
            by_call[call.call_id] = by_task[call.place.task] = step
    by_place = {}
    for asked in stored.questions:
        step = by_call.get(asked.ask.call_id or "") or _step_of(asked, steps)
        step.questions.append(asked)
        by_place["/".join(asked.ask.key.split("/")[:2])] = step
    for waited in stored.waits:
        begun = (step for step in reversed(in_order) if step.frame.at <= waited.ended_at)
        step = steps.get(waited.checkpoint_id or "") or next(begun, in_order[0])
        step.waits.append(waited)
    for kept in map(ormsgpack.unpackb, stored.kept_replies):
        place = f"interrupt/{digest(kept[_TASK], kept[_SCOPE])}"
        step = by_task.get(kept[_TASK]) or by_place.get(place) or in_order[-1]
        step.kept_replies += messages_in(as_json(kept[_BODY]))


def _step_of(asked: Asked, steps: dict[str, Step]) -> Step:
    """The last step that had begun within the root graph's step at which the job parked."""
    root = steps.get(asked.checkpoint_id or "") or next(iter(steps.values()))
    within = (step for step in reversed(steps.values()) if step.number == root.number)
    return next((step for step in within if step.frame.at <= asked.asked_at), root)
