"""Tells a repeated round from a new one, by a mark that travels inside `requestState`.

A tool's own state cannot tell them apart: it may be absent, or the same in every round.
"""

import json
import uuid
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from holdover.digest import digest


def _made_up() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Round:
    key: str = field(default_factory=_made_up)
    """Equal for two requests that follow the same answers."""
    spare_call_id: str = field(default_factory=_made_up)
    """Holds the rounds together for a caller that sends no call ID."""


current_round: ContextVar[Round | None] = ContextVar("holdover_round", default=None)


async def mark_rounds(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    """Runs inside the seal, so a mark that comes in is one that a replica sent out."""
    if ctx.method != "tools/call" or ctx.params is None:
        return await call_next(ctx)
    previous, spare_call_id = None, _made_up()
    answers = ctx.params.get("inputResponses") or None
    if (marked := ctx.params.get("requestState")) is not None:
        previous, spare_call_id, state = json.loads(marked)
        ctx = replace(ctx, params={**ctx.params, "requestState": state})
    this = Round(digest(previous, answers), spare_call_id)
    token = current_round.set(this)
    try:
        result = await call_next(ctx)
    finally:
        current_round.reset(token)
    if not (isinstance(result, dict) and result.get("resultType") == "input_required"):
        return result
    marked = json.dumps([this.key, spare_call_id, result.get("requestState")])
    return {**result, "requestState": marked}
