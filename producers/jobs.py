"""Turns what a producer hands in into a checked submission."""

import uuid
from typing import Any

from holdover.config import Config
from holdover.errors import InvalidInput
from holdover.ledger.submissions import Submission
from holdover.limits import check_name, check_value


def checked_job(
    config: Config,
    agent: str,
    prompt: str | None,
    *,
    input: dict[str, Any] | None = None,
    operation_id: str | None = None,
    user: str | None = None,
    thread: str | None = None,
) -> Submission:
    config.check_agent(agent)
    if operation_id is None:
        operation_id = f"op_{uuid.uuid4().hex[:16]}"
    for what, name in {"operation ID": operation_id, "user": user, "thread": thread}.items():
        if name is not None:
            check_name(what, name)
    return Submission(operation_id, agent, _graph_input(prompt, input), user, thread)


def _graph_input(prompt: str | None, state: dict[str, Any] | None) -> dict[str, Any]:
    if (prompt is None) == (state is None):
        raise InvalidInput("Give the job either a prompt or an input.")
    if state is None:
        if not isinstance(prompt, str) or not prompt.strip():
            raise InvalidInput("The prompt must be text, and not empty.")
        check_value("prompt", prompt)
        return {"messages": [{"role": "user", "content": prompt}]}
    if not isinstance(state, dict):
        raise InvalidInput('The input must be a JSON object, such as {"messages": [...]}.')
    check_value("input", state)
    return state
