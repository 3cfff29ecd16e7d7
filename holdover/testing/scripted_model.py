"""Makes every chat model in the process answer from a script, so that a factory needs no change."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self
from unittest import mock

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import ensure_config

from holdover.ledger.execution.attempts import Claim
from holdover.tasks.attempt.positions import current_operation
from holdover.tasks.models.kept_replies import current_model_call
from holdover.testing.script import ToolCall

Turn = str | ToolCall | Sequence[ToolCall] | AIMessage
# A function is given the job's prompt, or its input if it has none.
Turns = Sequence[Turn] | Callable[[Any], Sequence[Turn]]

# These providers' models cannot even be built without a key.
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")


class Script:
    """Turns are dealt in order. A node that runs again gets the turns that it had before."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._lock = threading.Lock()
        self._dealt: dict[tuple[Hashable, int], int] = {}
        self._asked_by: Counter[Hashable] = Counter()

    def new_attempt(self) -> None:
        self._asked_by.clear()

    def reply(self) -> ChatResult:
        # A reply that Holdover kept is not asked for again, so the call's own number counts.
        call = current_model_call.get()
        namespace = ensure_config()["configurable"].get("checkpoint_ns", "")
        place = (namespace, call.scope, call.number) if call else namespace
        with self._lock:
            self._asked_by[place] += 1
            number = self._dealt.setdefault((place, self._asked_by[place]), len(self._dealt))
        if number >= len(self._turns):
            raise LookupError(f"The agent wants turn {number + 1} of a model that has {number}")
        message = _message(self._turns[number], number)
        return ChatResult(generations=[ChatGeneration(message=message)])


class Scripts:
    """Each job plays its agent's turns from the first, so that no job's order matters."""

    def __init__(self, by_agent: Mapping[str, Turns]) -> None:
        self._by_agent = by_agent
        self._by_job: dict[str, Script] = {}
        self._latest = Script([])

    def new_attempt(self, claim: Claim) -> None:
        if (job := claim.lease.operation_id) not in self._by_job:
            turns = self._by_agent.get(claim.agent, [])
            self._by_job[job] = Script(turns(_prompt_or(claim.input)) if callable(turns) else turns)
        self._latest = self._by_job[job]
        self._latest.new_attempt()

    @property
    def _current(self) -> Script:
        """Looked up by job, as a job that awaits a run continues after that run's attempt began."""
        return self._by_job.get(current_operation.get(None) or "", self._latest)

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        async def areply(*_: Any, **__: Any) -> ChatResult:
            return self._current.reply()

        with (
            mock.patch.dict(
                os.environ, {key: "scripted" for key in _KEYS if key not in os.environ}
            ),
            mock.patch.multiple(
                BaseChatModel,
                _generate_with_cache=lambda *_, **__: self._current.reply(),
                _agenerate_with_cache=areply,
                _should_stream=lambda *_, **__: False,
            ),
        ):
            yield


class StandIn(BaseChatModel):
    """Replaces a config's `model`, so that a test does not need the provider's package."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise RuntimeError("The stand-in speaks only while a script is playing")


def _prompt_or(given: dict[str, Any]) -> Any:
    match given:
        case {"messages": [{"content": str(prompt)}]} if len(given) == 1:
            return prompt
    return given


def _message(turn: Turn, number: int) -> AIMessage:
    if isinstance(turn, AIMessage):
        return turn.model_copy(deep=True)
    if isinstance(turn, str):
        return AIMessage(turn)
    calls = [
        {"name": call.tool, "args": dict(call.arguments), "id": f"call_{number}_{index}"}
        for index, call in enumerate([turn] if isinstance(turn, ToolCall) else turn)
    ]
    return AIMessage("", tool_calls=calls)
