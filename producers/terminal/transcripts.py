"""A transcript's entries, under a heading for each step."""

from collections.abc import Iterable, Iterator
from typing import Any

from holdover.producers.terminal.hints import quoted
from holdover.producers.terminal.output import Styled, say, say_labelled
from holdover.producers.terminal.text import as_json, local_time
from holdover.records import Entry

_OUTCOMES = {
    "unknown": "Unless the tool only reads, it may have had its effect.",
    "unfinished": "It has begun, and has no result yet.",
    "not_run": "It did not reach the tool.",
}


def print_entries(entries: Iterable[Entry]) -> None:
    last: Entry | None = None
    for entry in entries:
        if last is None or last.operation_id != entry.operation_id:
            say(end="\n" if last else "")
            say(
                Styled(entry.operation_id, bold=True), Styled(f"  {local_time(entry.at)}", dim=True)
            )
        is_ending = entry.kind in ("result", "error", "pruned")
        place = entry.operation_id, entry.step, entry.node
        if is_ending:
            say()
        elif last is None or place != (last.operation_id, last.step, last.node):
            say()
            say(
                Styled(f"Step {entry.step}", "cyan"),
                Styled(f"  {entry.node or ''}".rstrip(), dim=True),
            )
        for label, text in _lines(entry):
            say_labelled(label, text)
        if entry.cut:
            say_labelled(
                "",
                Styled(
                    f"That was cut. To see it all, add: --entry {quoted(entry.entry_id)}", dim=True
                ),
            )
        last = entry


def _lines(entry: Entry) -> Iterator[tuple[str, str | Styled]]:
    label = (entry.role or entry.kind).capitalize()
    match entry.kind:
        case "call":
            yield label, Styled(f"{entry.tool} {as_json(entry.arguments)}", bold=True)
            if entry.inherited_from:
                yield "Reused", Styled(f"{entry.inherited_from} had made this call.", "green")
            if entry.status in _OUTCOMES:
                yield "No result", Styled(_OUTCOMES[entry.status], "yellow")
            elif entry.status == "error":
                yield "Failed", Styled(_text(entry.result), "red")
            else:
                yield "Returned", _text(entry.result or entry.value or "")
        case "question":
            yield label, Styled(entry.text, "yellow")
            if entry.arguments:
                yield "About", as_json(entry.arguments)
            if answer := entry.answer:
                content = f" {as_json(answer['content'])}" if answer["content"] else ""
                yield "Answer", f"{answer['action']}{content}, by {answer['by']}"
            else:
                yield "Answer", f"None. {entry.question_id} is {entry.status}."
        case "wait":
            yield label, entry.text
            if entry.value is not None:
                yield "Data", as_json(entry.value)
        case "error":
            yield str(entry.status).capitalize(), Styled(entry.text, "red")
        case "pruned":
            yield label, "The operation's transcript has been deleted."
        case _:
            if entry.text or not (entry.value or entry.tool_calls):
                yield label, entry.text
            if entry.value:
                yield "Output" if entry.kind == "result" else label, as_json(entry.value)
            for call in entry.tool_calls:
                yield "Asks for", f"{call['tool']} {as_json(call['arguments'])}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)
