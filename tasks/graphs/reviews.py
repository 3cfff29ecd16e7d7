"""The interrupts that ask to review tool calls: one `approval` question for each call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from holdover.ledger.questions.asks import Answer, Ask
from holdover.tasks.calls.target import Target

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}
_NO_FIELDS: dict[str, Any] = {"type": "object", "properties": {}}


@dataclass(frozen=True)
class Inquiry:
    """What an interrupt asks, and how the answers become its response."""

    asks: Sequence[Ask]
    respond: Callable[[Sequence[Answer]], Any]


@dataclass(frozen=True)
class _Review:
    tool: str
    arguments: dict[str, Any]
    description: str | None
    # The allowed decisions, out of approve, edit, reject and respond.
    allowed: set[str]
    rejects_with_reason: bool = True

    def ask(self, find_target: Callable[[str], Target | None]) -> Ask:
        allowed, target = self.allowed, find_target(self.tool)
        offered = {
            "accept": {"approve", "edit"},
            # Where nothing can be rejected with a reason, `decline reason=...` responds too.
            "decline": {"reject", "respond"},
            "respond": {"respond"},
        }
        schemas = {"respond": _required_text("message")}
        if "reject" not in allowed:
            schemas["decline"] = _required_text("reason")
        elif not (self.rejects_with_reason or "respond" in allowed):
            schemas["decline"] = _NO_FIELDS
        actions = [action for action, needs in offered.items() if needs & allowed]
        editable = (target and target.schema) or _schema_like(self.arguments)
        return Ask(
            key="",
            request_type="approval",
            message=self.description or f"Run {self.tool}?",
            actions=actions,
            schema=editable if "edit" in allowed else {},
            tool=self.tool,
            arguments=self.arguments,
            approvers=target.policy.approvers if target else [],
            action_schemas={action: schemas[action] for action in actions if action in schemas},
        )

    def decision(self, answer: Answer) -> tuple[str, Any]:
        """The allowed decision that the answer stands for, with its arguments or its message."""
        if answer.action == "accept":
            as_shown = not answer.content and "approve" in self.allowed
            return "approve" if as_shown else "edit", self.arguments | answer.content
        words = answer.content.get("reason", answer.content.get("message"))
        rejects = "reject" in self.allowed and (self.rejects_with_reason or not words)
        return "reject" if answer.action == "decline" and rejects else "respond", words


def inquiry_in(
    payload: Any, schema: dict[str, Any] | None, find_target: Callable[[str], Target | None]
) -> Inquiry | None:
    """The review that an interrupt's payload asks for, or None if the payload is no review."""
    try:
        reviews, shape = _read(payload, schema)
        asks = [review.ask(find_target) for review in reviews]
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    if not asks or not all(ask.actions for ask in asks):
        return None
    return Inquiry(asks, lambda answers: shape(list(zip(reviews, answers, strict=True))))


def _read(payload: Any, schema: Any) -> tuple[list[_Review], Callable[[Any], Any]]:
    if "action_requests" in payload:
        pairs = zip(payload["action_requests"], payload["review_configs"], strict=True)
        reviews = [_of_middleware(call, config["allowed_decisions"]) for call, config in pairs]
        return reviews, lambda done: {"decisions": [_for_middleware(*each) for each in done]}
    if isinstance(payload, dict) and payload.get("type") == "tool_approval":
        allowed = schema.get("discriminator", {}).get("mapping")
        review = _of_middleware(payload, allowed or [schema["properties"]["type"]["const"]])
        return [review], lambda done: _for_middleware(*done[0])
    reviews = [_of_inbox(each) for each in (payload if isinstance(payload, list) else [payload])]
    return reviews, lambda done: [_for_inbox(*each) for each in done]


def _of_middleware(call: dict[str, Any], allowed: Sequence[str]) -> _Review:
    return _Review(call["name"], dict(call["args"]), call.get("description"), set(allowed))


def _for_middleware(review: _Review, answer: Answer) -> dict[str, Any]:
    kind, detail = review.decision(answer)
    if kind == "edit":
        return {"type": kind, "edited_action": {"name": review.tool, "args": detail}}
    return {"type": kind} | ({} if kind == "approve" or detail is None else {"message": detail})


_INBOX = {"approve": "accept", "edit": "edit", "reject": "ignore", "respond": "response"}


def _of_inbox(request: dict[str, Any]) -> _Review:
    call, config = request["action_request"], request["config"]
    switches = _INBOX | {"respond": "respond"}
    allowed = {kind for kind, switch in switches.items() if config.get(f"allow_{switch}")}
    return _Review(call["action"], dict(call["args"]), request.get("description"), allowed, False)


def _for_inbox(review: _Review, answer: Answer) -> dict[str, Any]:
    kind, detail = review.decision(answer)
    is_call = kind in ("approve", "edit")
    return {
        "type": _INBOX[kind],
        "args": {"action": review.tool, "args": detail} if is_call else detail or None,
    }


def _required_text(name: str) -> dict[str, Any]:
    text = {"type": "string", "minLength": 1}
    return {"type": "object", "properties": {name: text}, "required": [name]}


def _schema_like(arguments: dict[str, Any]) -> dict[str, Any]:
    """Guesses a schema for a tool that Holdover does not know, which checks its own arguments."""
    kinds = {name: _TYPES.get(type(value)) for name, value in arguments.items()}
    fields = {name: {"type": kind} if kind else {} for name, kind in kinds.items()}
    return {"type": "object", "properties": fields}
