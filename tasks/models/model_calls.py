"""Counts and times the model calls of one attempt, whichever node makes them."""

import asyncio
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphInterrupt

from holdover.ledger.execution import attempts
from holdover.records import Usage
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.concurrency.loops import call_on
from holdover.tasks.endings.failures import blame_model, halt_for
from holdover.tasks.endings.kinds import BackOff, Fail, Halt, Halted
from holdover.tasks.models import anthropic_errors, openai_images, openai_usage, providers
from holdover.telemetry import tracing

_NO_USAGE = Usage()


class ModelCalls(BaseCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._loop = attempt.services.loop
        self._made = attempt.claim.model_calls
        # When each running call began, and its span.
        self._running: dict[UUID, tuple[float, tracing.Span]] = {}
        self._timers: dict[UUID, asyncio.TimerHandle] = {}
        self._breaker = attempt.services.breaker
        self._model = "model", attempt.claim.agent
        self._last_failure: BackOff | None = None

    def on_llm_start(
        self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any
    ) -> None:
        attempt = self._attempt
        # Only now are these clients sure to be loaded.
        openai_images.install()
        openai_usage.install()
        anthropic_errors.install()
        if attempt.stopped.is_set():  # A node that outlives its attempt spends nothing more.
            raise GraphInterrupt
        if halt := self._refusal():
            attempt.halts.add("", halt)
            self._loop.call_soon_threadsafe(attempt.stopped.set)
            raise GraphInterrupt
        model = str((metadata or {}).get("ls_model_name") or "")
        about = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        if provider := (metadata or {}).get("ls_provider"):
            about["gen_ai.provider.name"] = providers.span_name(str(provider))
        span = tracing.Span(f"chat {model}".strip(), "CLIENT", about)
        self._running[run_id] = steady_seconds(), span
        call_on(self._loop, self._start_timer, run_id)

    on_chat_model_start = on_llm_start

    def _refusal(self) -> Halt | None:
        if self._made + len(self._running) >= (limit := self._attempt.settings.max_model_calls):
            return Fail(
                f"The agent has made {limit} model calls, and may be going round in circles. "
                "If it needs more, raise max_model_calls and run `holdover retry`."
            )
        try:
            self._breaker.check(self._model, self._attempt.claim)
        except Halted as spared:
            return spared.halt
        return None

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._made += 1
        self._last_failure = None
        self._breaker.answered(self._model)
        message = getattr(next(iter(response.generations[0]), None), "message", None)
        tokens = getattr(message, "usage_metadata", None) or {}
        usage = Usage(1, tokens.get("input_tokens", 0), tokens.get("output_tokens", 0))
        self._ended(run_id, "ok", usage)
        # This write is not awaited, as it is committed no later than the next checkpoint.
        self._attempt.services.writer.submit(attempts.record_model_call, self._attempt.lease, usage)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        blame_model(error)
        self._ended(run_id, "error" if isinstance(error, Exception) else "dropped")
        self._last_failure = halt if isinstance(halt := halt_for(error), BackOff) else None

    def note_outage(self) -> None:
        """Tells the breaker when the attempt backs off. Until then a fallback may still step in."""
        if failure := self._last_failure:
            claim, seconds = self._attempt.claim, failure.at_least_seconds
            self._breaker.failed(self._model, claim, "The model is down or busy.", seconds)

    def close(self) -> None:
        for run_id in list(self._running):
            self._ended(run_id, "dropped")

    def _ended(self, run_id: UUID, outcome: str, usage: Usage = _NO_USAGE) -> None:
        call_on(self._loop, self._stop_timer, run_id)
        if (running := self._running.pop(run_id, None)) is None:
            return
        attempt, (began, span) = self._attempt, running
        seconds = steady_seconds() - began
        attempt.services.metrics.model_called(attempt.claim.agent, outcome, seconds, usage)
        tokens = {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
        }
        span.note(tokens, error=None if outcome == "ok" else outcome)
        span.end()

    def _start_timer(self, run_id: UUID) -> None:
        seconds = self._attempt.settings.model_timeout_seconds
        halt = BackOff(f"The model gave no answer in {seconds:g} s (model_timeout_seconds).")
        self._timers[run_id] = self._loop.call_later(seconds, self._time_out, run_id, halt)

    def _time_out(self, run_id: UUID, halt: BackOff) -> None:
        self._ended(run_id, "error")
        self._last_failure = halt
        self.note_outage()
        self._attempt.stop(halt)

    def _stop_timer(self, run_id: UUID) -> None:
        if timer := self._timers.pop(run_id, None):
            timer.cancel()
