"""Reads a run's `command.resume` as answers, which pass the same checks as in the inbox."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from holdover.agent_server import interrupts
from holdover.agent_server.interrupts import Interrupt
from holdover.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdover.ledger.agent_server import resuming
from holdover.ledger.agent_server.records import Thread
from holdover.ledger.agent_server.resuming import NOTHING_TO_RESUME, Asked, Reply
from holdover.ledger.questions import answers
from holdover.ledger.sql.transaction import Transaction
from holdover.producers.answers.rules import checked_answer
from holdover.records import Question

_ID = re.compile("[0-9a-f]{32}")
# An action, and its fields.
_Answer = tuple[str, Any]


def replies_in(tx: Transaction, thread: Thread, resume: Any, user: str | None) -> list[Reply]:
    """Return the answers in a resume.

    The list is empty if the thread has only paused at a static breakpoint, which any resume passes.
    """
    asker = resuming.asker_on(tx, thread.thread)
    found = interrupts.of_step(tx, asker) if asker else []
    if not any(each.is_open for each in found):
        if asker and resuming.has_paused(tx, asker) and not _is_by_id(resume):
            return []
        raise Conflict(NOTHING_TO_RESUME)
    return [
        _checked(tx, asked, *answer, user)
        for interrupt, value in _addressed(found, resume)
        for asked, answer in zip(interrupt.asked, _answers_in(interrupt, value), strict=True)
    ]


def _is_by_id(resume: Any) -> bool:
    return isinstance(resume, dict) and bool(resume) and all(map(_ID.fullmatch, resume))


def _addressed(found: Sequence[Interrupt], resume: Any) -> Iterator[tuple[Interrupt, Any]]:
    if not _is_by_id(resume):
        first, *others = (each for each in found if each.is_open)
        if others:
            raise InvalidInput(
                "The thread has several interrupts. Resume with an object that maps the ID of "
                "each one that you answer to its value."
            )
        yield first, resume
        return
    by_id = {each.id: each for each in found}
    for name, value in resume.items():
        if name not in by_id:
            raise Conflict(NOTHING_TO_RESUME)
        yield by_id[name], value


def _checked(tx: Transaction, asked: Asked, action: str, content: Any, user: str | None) -> Reply:
    question = asked.question
    try:
        _, hiding = answers.question_to_answer(tx, question.question_id, user)
    except NotFound:  # The caller has reached the thread, and so has seen the question.
        raise Forbidden(f"{user!r} may not answer question {question.question_id}.") from None
    answers.refuse_consent(question)
    return Reply(question, asked.ask, action, checked_answer(question, action, content, hiding))


def _answers_in(interrupt: Interrupt, value: Any) -> list[_Answer]:
    questions = [each.question for each in interrupt.asked]
    first = questions[0]
    if first.request_type == "interrupt":
        return [("accept", {"value": value})]
    if first.request_type != "approval":
        given = {"action": value} if isinstance(value, str) else value
        if not (isinstance(given, dict) and given.keys() - {"content"} == {"action"}):
            raise InvalidInput(
                'Resume this interrupt with {"action": ..., "content": {...}}. '
                f"Its actions are: {', '.join(first.actions)}."
            )
        return [(given["action"], given.get("content") or {})]
    decisions = value.get("decisions", [value]) if isinstance(value, dict) else value
    if not (
        isinstance(decisions, list)
        and len(decisions) == len(questions)
        and all(isinstance(each, dict) for each in decisions)
    ):
        raise InvalidInput(
            f"This interrupt asks about {len(questions)} tool call(s). Resume it with one decision "
            'for each, such as {"decisions": [{"type": "approve"}]}.'
        )
    return list(map(_answer_for, questions, decisions))


def _answer_for(question: Question, decision: dict[str, Any]) -> _Answer:
    """Translate a decision of `HumanInTheLoopMiddleware` or of Agent Inbox into an answer."""
    match decision:
        case {"type": "edit", "edited_action": {"name": tool, "args": dict(arguments)}}:
            return "accept", _edited(question, tool, arguments)
        case {"type": "edit" | "accept", "args": {"action": tool, "args": dict(arguments)}}:
            return "accept", _edited(question, tool, arguments)
        case {"type": "approve" | "accept"}:
            return "accept", {}
        case {"type": "reject" | "ignore"}:
            reason = decision.get("message")
            return "decline", {"reason": reason} if reason else {}
        case {"type": "respond", "message": words} | {"type": "response", "args": words}:
            return "respond", {"message": words}
    raise InvalidInput(
        'A decision has the `type` "approve", "edit" with an `edited_action`, "reject", or '
        '"respond" with a `message`.'
    )


def _edited(question: Question, tool: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return an edit's arguments.

    An answer can only change arguments, so any other edit is refused: it would not be what runs.
    """
    if tool != question.tool:
        raise InvalidInput(f"An edit cannot call another tool than {question.tool!r}. Reject it.")
    if missing := question.arguments.keys() - arguments.keys():
        raise InvalidInput(
            f"An edit cannot leave out the argument {min(missing)!r}. Give it a value, or reject "
            "the call."
        )
    return arguments
