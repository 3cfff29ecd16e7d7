"""Puts what one operation did in order, as the entries of a transcript."""

import base64
import dataclasses
import heapq
from collections.abc import Iterator
from functools import partial
from typing import Any

from holdover.ledger.calls.records import CallRecord
from holdover.ledger.state.branches import Tree
from holdover.ledger.state.encoding import as_json
from holdover.ledger.transcripts import Asked, Stored, Waited
from holdover.producers import wait_wording
from holdover.producers.transcripts.messages import Message, message_in, text_of
from holdover.producers.transcripts.states import States
from holdover.producers.transcripts.steps import Step, steps_of
from holdover.records import Entry
from holdover.state_access import for_user


def entries_of(
    stored: Stored, tree: Tree, states: States, keys: set[str] | None
) -> Iterator[Entry]:
    """Yields an operation's entries, without IDs. `keys` are the state keys a user may see."""
    operation, name = stored.operation, stored.operation.operation_id
    entry, number = partial(Entry, "", name), tree.first_step(name)
    if operation.pruned_at:
        yield entry("pruned", number, operation.pruned_at)
        return
    if name not in tree.forks or tree.forks[name].takes_input:
        given = stored.input or {}
        text, value = _prompt_or_input(given if keys is None else for_user(given, keys))
        yield entry("input", number, operation.created_at, text=text, value=value)
    steps = steps_of(stored, tree.steps_of(name), states)
    for each in _Narrator(name, steps, keys).tell():
        number = each.step
        yield each
    if operation.waiting_for:
        number = max(tree.steps_of(name), default=number)
        text = f"It waits for {wait_wording.in_short(operation.waiting_for)}"
        yield entry("wait", number, operation.updated_at, text=text, status="waiting")
    if result := operation.result:
        yield entry("result", number, operation.updated_at, text=result.text, value=result.output)
    elif operation.status.finished:
        number = max(tree.steps_of(name), default=number)
        message = operation.error.message if operation.error else ""
        yield entry(
            "error",
            number,
            operation.updated_at,
            text=message,
            status=operation.status.value,
        )


def _prompt_or_input(given: dict[str, Any]) -> tuple[str, Any]:
    match given:
        case {"messages": [only], **rest} if not rest:
            message = message_in(only, may_be_plain=True)
            if message and message.role == "user" and not message.other_blocks:
                return message.text, None
    return "", given


class _Narrator:
    def __init__(self, operation_id: str, steps: list[Step], keys: set[str] | None) -> None:
        self._operation_id, self._steps, self._keys = operation_id, steps, keys
        # A user sees the messages that have come into their part of the root graph's state.
        self._public = {
            message.identity
            for step in steps
            if keys is not None and not step.node.namespace
            for message in step.messages
            if message.channel in (*keys, "__end__") and message.role != "system"
        }
        # This maps each message that has been yielded to the graph that it was first seen in.
        self._seen: dict[str, str | None] = {}
        # This holds the model's latest tool call under each of its IDs.
        self._asked_for: dict[Any, dict[str, Any]] = {}

    def tell(self) -> Iterator[Entry]:
        """Yields the entries in order. A subgraph's come within the step that contains it."""
        moments = [((float(step.node.number), 1, 0), self._beginning, step) for step in self._steps]
        moments += [
            ((step.ended_in, 0, -step.node.number), self._end, step) for step in self._steps
        ]
        for _, tell, step in sorted(moments, key=lambda moment: moment[0]):
            yield from tell(step)

    def _beginning(self, step: Step) -> Iterator[Entry]:
        self._seen |= dict.fromkeys(message.identity for message in step.given)
        for message in step.kept_replies:
            yield from self._message(step, message, graph=None)
        called = {call.call_id for call in step.calls}
        for asked in step.questions:
            if asked.ask.call_id not in called:
                yield self._question(step, asked)
        calls = self._calls(step, [c for c in step.calls if not _asker(step, c)])
        waits = (self._wait(step, waited) for waited in step.waits)
        yield from heapq.merge(calls, waits, key=lambda entry: entry.at)

    def _end(self, step: Step) -> Iterator[Entry]:
        answered = {call.place.tool_call_id for call in step.calls}
        for message in step.messages:
            if message.role == "tool" and message.tool_call_id in answered:
                self._seen[message.identity] = None
                continue
            yield from self._message(step, message, step.node.namespace)
            yield from self._calls(step, [c for c in step.calls if _asker(step, c) is message])
        update = step.update
        if self._keys is not None:
            update = {} if step.node.namespace else for_user(update, self._keys)
        if update:
            yield self._entry(step, "update", value=update)

    def _message(self, step: Step, message: Message, graph: str | None) -> Iterator[Entry]:
        """Yields a message's entry, unless it is a copy of an earlier message.

        Two messages without IDs may be equal, so within one graph each of those is new.
        """
        identity = message.identity
        if identity in self._seen and (message.fields.get("id") or self._seen[identity] != graph):
            return
        self._seen[identity] = graph
        if self._keys is not None and identity not in self._public:
            return
        blocks = message.other_blocks or None
        if message.role == "assistant":
            calls = message.tool_calls
            self._asked_for |= {each["id"]: each for each in calls}
            yield self._entry(step, "reply", text=message.text, tool_calls=calls, value=blocks)
        elif message.role == "tool":
            # This call has no record: it was declined, or its tool is not recorded.
            asked_for = self._asked_for.get(message.tool_call_id, {})
            yield self._entry(
                step,
                "call",
                tool=str(message.fields.get("name") or asked_for.get("tool")),
                arguments=asked_for.get("arguments"),
                result=message.fields["content"] if blocks else message.text,
                status="error" if message.fields.get("status") == "error" else "returned",
            )
        else:
            yield self._entry(step, "message", text=message.text, value=blocks, role=message.role)

    def _calls(self, step: Step, calls: list[CallRecord]) -> Iterator[Entry]:
        for call in calls:
            for asked in step.questions:
                if asked.ask.call_id == call.call_id:
                    yield self._question(step, asked)
            is_private = self._keys is not None and _is_only_an_update(call)
            content = [] if is_private else (call.result or {}).get("content", [])
            is_text = all(block.get("type") == "text" for block in content)
            yield self._entry(
                step,
                "call",
                at=call.rounds[0].sent_at,
                tool=call.name,
                arguments=call.arguments,
                result=call.result and ("\n".join(map(text_of, content)) if is_text else content),
                value=(call.result or {}).get("structuredContent"),
                status=_status_of(call),
                call_id=call.sent_as,
                inherited_from=call.origin and call.origin.operation_id,
            )

    def _question(self, step: Step, asked: Asked) -> Entry:
        ask = asked.ask
        return self._entry(
            step,
            "question",
            at=asked.asked_at,
            text=ask.message,
            tool=ask.tool,
            arguments=ask.arguments or None,
            status=asked.status,
            question_id=asked.question_id,
            answer=asked.answer,
        )

    def _wait(self, step: Step, waited: Waited) -> Entry:
        return self._entry(
            step,
            "wait",
            at=waited.ended_at,
            text=wait_wording.ending_of(waited.kind, waited.name, waited.timed_out),
            value=waited.data,
            status="timed_out" if waited.timed_out else "ended",
        )

    def _entry(self, step: Step, kind: Any, **fields: Any) -> Entry:
        plain = Entry(
            "", self._operation_id, kind, step.number, step.ended_at or step.frame.at, step.where
        )
        return dataclasses.replace(plain, **fields)


def _asker(step: Step, call: CallRecord) -> Message | None:
    """The reply that asked for the call, if one step has both."""
    wanted = call.place.tool_call_id
    return next(
        (m for m in step.messages if wanted and any(c["id"] == wanted for c in m.tool_calls)), None
    )


def _status_of(call: CallRecord) -> str:
    if call.result is not None:
        return "error" if call.result.get("isError") else "returned"
    if not call.delivered:
        return "not_run"
    return "unknown" if call.is_unknown else "unfinished"


def _is_only_an_update(call: CallRecord) -> bool:
    """Whether the result is a `Command` with no message, whose text would reveal the state."""
    stored = (call.result or {}).get("object")
    return _has_bare_command(stored and as_json(base64.b64decode(stored)))


def _has_bare_command(value: Any) -> bool:
    match value:
        case {"goto": _, "update": {"messages": [_, *_]}}:
            return False
        case {"goto": _, "update": _}:
            return True
        case list():
            return any(isinstance(each, dict) and "goto" in each for each in value)
    return False
