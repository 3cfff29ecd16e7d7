"""`interrupt()`, answered from the ledger.

An answer is filed under the place and the payload, and not under the order of asking. So parallel
tools cannot swap their answers, and a node that now shows something else gets none.
"""

import json
from dataclasses import replace
from itertools import count
from typing import Any

from langchain_core.runnables import ensure_config
from pydantic import TypeAdapter, ValidationError

from holdover.digest import digest
from holdover.ledger.questions.asks import Ask
from holdover.schemas import moved
from holdover.tasks.attempt.positions import Position, position_in, refuse_unstable
from holdover.tasks.endings.kinds import Park
from holdover.tasks.endings.results import plain
from holdover.tasks.graphs import reviews
from holdover.tasks.graphs.reviews import Inquiry

_TEXT_KEYS = ("question", "message", "prompt", "instruction", "description")
_CHANGED = (
    "The node ran again and no longer shows what was answered. If this repeats, compute what it "
    "shows in an earlier node."
)


def interrupt(value: Any, response_schema: Any) -> Any:
    position = position_in(ensure_config()) or refuse_unstable("interrupt()")
    position.go_ahead()
    payload = plain(value)
    is_json_schema = response_schema is None or isinstance(response_schema, dict)
    adapter = None if is_json_schema else TypeAdapter(response_schema)
    schema = adapter.json_schema() if adapter else response_schema
    inquiry = reviews.inquiry_in(payload, schema, position.attempt.find_target) or _plain(
        payload, schema
    )
    place = f"interrupt/{digest(position.place.task, position.scope)}"
    shown = f"{place}/{digest(payload, schema)}"
    key = f"{shown}/{position.attempt.places.count(shown, position.run)}"
    answers, note = position.attempt.claim.answers, _drift(position, place)
    for tries in count():
        asks = [_filed(ask, f"{key}/{tries}/{n}", note) for n, ask in enumerate(inquiry.asks)]
        if position.attempt.claim.thread is not None:
            asks[0] = replace(asks[0], interrupt={"value": payload, "response_schema": schema})
        if unanswered := [ask for ask in asks if ask.key not in answers]:
            position.halt(Park(unanswered))
        response = inquiry.respond([answers[ask.key] for ask in asks])
        try:
            return adapter.validate_python(response) if adapter else response
        except ValidationError as error:  # A validator can demand more than its schema says.
            faults = "; ".join(each["msg"] for each in error.errors())
            note = f"The last answer was not valid: {faults}."
    raise AssertionError


def _plain(payload: Any, schema: dict[str, Any] | None) -> Inquiry:
    details = payload if isinstance(payload, dict) else {}
    texts = [payload, *(details.get(key) for key in _TEXT_KEYS)]
    message = next((text for text in texts if isinstance(text, str)), None)
    fields = {"value": moved(schema or {}, "#/properties/value")}
    ask = Ask(
        key="",
        request_type="interrupt",
        message=json.dumps(payload, ensure_ascii=False) if message is None else message,
        actions=["accept"],
        schema={"type": "object", "properties": fields, "required": ["value"]},
        arguments=details,
    )
    return Inquiry([ask], lambda answers: plain(answers[0].content["value"]))


def _drift(position: Position, place: str) -> str:
    answered = (key for key in position.attempt.claim.answers if key.startswith(place))
    shown_before = {"/".join(key.split("/")[:3]) for key in answered}
    places = position.attempt.places
    return "" if all(places.has_counted(each, position.run) for each in shown_before) else _CHANGED


def _filed(ask: Ask, key: str, note: str) -> Ask:
    return replace(ask, key=key, message=f"{ask.message}\n({note})" if note else ask.message)
