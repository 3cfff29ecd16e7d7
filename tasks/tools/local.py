"""A call of a tool in this process. Its function runs where LangChain would have run it."""

import asyncio
import contextlib
import contextvars
import queue
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from holdover.ledger.calls.records import CallRecord, Outcome, Response, Safety
from holdover.tasks.attempt.positions import Position, refuse_unstable
from holdover.tasks.attempt.running_tool import RunningTool, running_tool
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import Request, Send
from holdover.tasks.concurrency.loops import Started, start_on
from holdover.tasks.endings import failures
from holdover.tasks.endings.kinds import BackOff, Fail
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.langchain import Invocation
from holdover.tasks.internals.langgraph import state_writer_in, with_state_writer
from holdover.tasks.replay.paths import scope_of
from holdover.tasks.tools import hooks, inherited_results, local_results
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.decorator import DeclaredTool
from holdover.tasks.tools.django_transactions import OuterTransactions
from holdover.tasks.tools.entry import Entry
from holdover.tasks.tools.policies import target_of

T = TypeVar("T")


class LocalCall(Callee):
    def __init__(self, invocation: Invocation, position: Position) -> None:
        attempt, tool = position.attempt, invocation.tool
        self._invocation, self._position, self._attempt = invocation, position, attempt
        self._environment = attempt.services.config.environment
        self._is_declared = isinstance(tool, DeclaredTool)
        self._has_artifact = tool.response_format == "content_and_artifact"
        self._target = target_of(tool, attempt.claim.agent, attempt.settings, invocation.arguments)
        if position.has_own_saver and (self._is_declared or self._target.policy.needs_approval):
            refuse_unstable(tool.name)
        arguments, is_old = _recordable(invocation.arguments), position.is_from_first_release
        self._shown = self._environment.redact_within(arguments)
        # Defaults are left out of a call's ID, as one may be a time or a new ID.
        asked_for = self._environment.redact_within(_recordable(invocation.asked_for))
        self._entry = Entry(
            position,
            self._target,
            self._shown,
            arguments if is_old else asked_for,
            awaits_replay=self._is_declared or not is_old,
        )
        call_id = self._entry.call_id
        scope = position.scope if is_old else call_id
        self._tool = RunningTool(call_id, position.place.task, scope, position.tool)
        self._tool.is_yet_to_begin = position.owner is not None
        self._context = contextvars.copy_context()
        self._handled_by_caller = sys.exception()
        self._callers_loop: asyncio.AbstractEventLoop | None = None
        self._on_callers_thread: Callable[[Callable[[], None]], None] | None = None
        self._writes: list[Any] = []
        # If the function has run here: what was recorded, and what it really returned or raised.
        self._response: Response | None = None
        self._value: Any = None
        self._error: BaseException | None = None
        self._refusal: Fail | None = None

    # The caller's side

    def run(self) -> Any:
        # A function may depend on its caller's thread, as a database's transaction does.
        jobs = queue.SimpleQueue[Callable[[], None] | None]()
        self._on_callers_thread = jobs.put
        if self._is_declared and self._invocation.is_async:
            loop = self._attempt.services.loop_to_wait_for()
        else:
            loop = hooks.loop_for(self._attempt, self._target)
        started = self._entry.start(self, loop, self._tool)
        started.add_done_callback(lambda _: jobs.put(None))
        while job := jobs.get():
            job()
        return self._give(started.result())

    async def arun(self) -> Any:
        self._callers_loop = asyncio.get_running_loop()
        started = self._entry.start(self, self._attempt.services.loop, self._tool)
        try:
            result = await asyncio.shield(asyncio.wrap_future(started))
        except asyncio.CancelledError:
            self._abandon()
            if self._target.safety.read_only:
                self._tool.cancel()
            raise
        return self._give(result)

    def _abandon(self) -> None:
        self._tool.is_abandoned = True
        self._attempt.places.abandoned.add(self._tool.call_id)

    def _is_own(self, result: dict[str, Any]) -> bool:
        return self._response is not None and result is self._response.body

    def _give(self, result: dict[str, Any] | None) -> Any:
        if self._refusal:  # The caller stops even if a reconciler has given a result.
            self._position.halt(self._refusal)
        if result is None:
            is_interrupted = self._response and self._response.outcome is Outcome.INTERRUPTED
            if is_interrupted and self._error and not self._tool.is_halted:
                self._abandon()
                raise self._error
            raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
        is_own = self._is_own(result)
        if not is_own and (writes := local_results.writes_in(result)):
            state_writer_in(self._invocation.inner_config, self._invocation.callers_config)(
                self._readdressed(writes, result)
            )
        if "raised" in result and not (self._is_declared and result["isError"]):
            error = self._as_raised(result)
        elif result.get("isError") and "object" not in result:
            error = self._invocation.failure(to_text(result))
            error.__cause__ = self._as_raised(result) if "raised" in result else None
        elif is_own:
            return self._value
        else:
            value = local_results.value_in(result, has_artifact=self._has_artifact)
            return self._readdressed(value, result)
        self._attempt.places.note_raised(error, self._tool.call_id)
        raise error

    def _readdressed(self, value: T, result: dict[str, Any]) -> T:
        inherited_results.readdress(value, result, self._position.place.tool_call_id)
        return value

    def _as_raised(self, result: dict[str, Any]) -> BaseException:
        error = self._error if self._is_own(result) else None
        if error is None:
            return self._readdressed(local_results.error_in(result), result)
        if self._environment.redact(text := local_results.text_of(error)) == text:
            return error
        # Middleware would hand its text to the model, secret and all.
        return local_results.error_in(result).with_traceback(error.__traceback__)

    # The driver's side

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        yield self._send

    async def current_safety(self) -> Safety:
        return self._target.safety

    def can_inherit(self, earlier: CallRecord) -> bool:
        return inherited_results.can_inherit(earlier, self._invocation)

    def was_cut_off_inside(self, call: CallRecord) -> bool:
        attempt, tool = self._attempt, self._tool
        in_subgraph = attempt.paths.has_unfinished(tool.task, scope_of(tool.scope))
        return in_subgraph or attempt.places.has_unfinished_within(call)

    async def _send(self, request: Request) -> Response:
        if self._tool.is_abandoned or not request.may_send():
            not_run = {"message": "Its attempt ended first.", "retry_after_seconds": 0}
            return Response(Outcome.NOT_RUN, not_run)
        request.on_send()
        self._tool.is_yet_to_begin = False
        shown, has_timeout = self._shown, self._target.policy.has_timeout
        edits = {k: v for k, v in request.arguments.items() if k not in shown or shown[k] != v}
        running = self._launch(edits, has_timeout)
        waited = asyncio.wrap_future(running)
        await asyncio.wait([waited], timeout=request.timeout_seconds if has_timeout else None)
        if waited.done():
            return self._raised(asyncio.CancelledError()) if waited.cancelled() else waited.result()
        self._tool.cancel()
        request.on_late(waited)
        return _unknown("It did not return within timeout_seconds.")

    def _launch(self, edits: dict[str, Any], has_timeout: bool) -> Started[Response]:
        context, invocation = self._context.copy(), self._invocation
        # A declared async tool works from sync code too.
        if invocation.is_async and (self._callers_loop or self._is_declared):
            loop = self._callers_loop or asyncio.get_running_loop()
            running = context.run(start_on, loop, self._aexecute(edits))
            self._tool.cancel = partial(_cancel, loop, running)
            return running
        done = Future[Response]()
        done.set_running_or_notify_cancel()

        def job() -> None:
            try:
                done.set_result(context.run(self._execute, edits))
            except BaseException as error:
                done.set_exception(error)

        if self._on_callers_thread and not has_timeout:
            self._on_callers_thread(job)
        else:
            asyncio.get_running_loop().run_in_executor(None, job)
        return done

    # The function's side

    def _execute(self, edits: dict[str, Any]) -> Response:
        running_tool.set(self._tool)
        outer = OuterTransactions(self._tool, self._target.name)
        try:
            with outer.refusing_writes(is_async=False):
                value = self._invocation.run(edits, self._watching_writes)
        except BaseException as error:
            return self._refused(outer) or self._raised(error)
        return self._refused(outer) or self._returned(value)

    async def _aexecute(self, edits: dict[str, Any]) -> Response:
        running_tool.set(self._tool)
        outer = OuterTransactions(self._tool, self._target.name)
        try:
            with outer.refusing_writes(is_async=True):
                value = await self._invocation.arun(edits, self._watching_writes)
        except BaseException as error:
            return self._refused(outer) or self._raised(error)
        return self._refused(outer) or self._returned(value)

    def _watching_writes(self, config: RunnableConfig) -> RunnableConfig:
        """Has the tool's direct writes to the state recorded.

        deepagents' file tools make such writes.
        """
        return with_state_writer(config, self._writes.extend)

    def _refused(self, outer: OuterTransactions) -> Response | None:
        """Fails the job if a write was refused. The tool may have had other effects by then."""
        if outer.refusal is None:
            return None
        self._refusal = Fail(f"{outer.refusal} {failures.THEN_RETRY}")
        self._position.note_halt(self._refusal)
        return self._ended(_unknown(outer.refusal))

    def _returned(self, value: Any) -> Response:
        if self._tool.has_met_trouble:
            return self._ended(_unknown("It continued after a call inside it was halted."))
        if self._tool.is_halted:
            # The tool has caught the halt's exception, so its value is no result.
            return self._ended(Response(Outcome.INTERRUPTED))
        redact = self._environment.redact
        result = local_results.of_value(
            value, self._writes, redact, has_artifact=self._has_artifact
        )
        result |= inherited_results.state_before(value, self._invocation)
        self._value = value
        return self._ended(Response(Outcome.RESULT, result))

    def _raised(self, error: BaseException) -> Response:
        self._error, tool, attempt = error, self._tool, self._attempt
        from_subgraph = any(each in tool.subgraph_errors for each in failures.causes(error))
        is_transient = isinstance(failures.halt_for_graph(error), BackOff)
        if tool.is_halted or (from_subgraph and is_transient):
            return self._ended(Response(Outcome.INTERRUPTED))
        # What a subgraph's own code raised is permanent, as it would be in the agent's own graph.
        is_cut_off = not from_subgraph and (
            is_transient or failures.is_cut_off(error, self._handled_by_caller)
        )
        # A graph with its own thread_id handles the `interrupt()` of its tools itself.
        is_pause = isinstance(error, GraphInterrupt) and self._position.series and any(error.args)
        is_stop = failures.is_stop(error) and not is_pause
        if is_stop or (is_cut_off and not self._target.safety.read_only):
            attempt.set_aside_calls_behind(error)
            cause = f"{type(error).__name__}: {local_results.text_of(error)}".rstrip(":. ")
            return self._ended(_unknown(f"It was cut off by {cause}."))
        if is_cut_off:  # A read leaves nothing in doubt, so a fallback may still step in.
            failures.mark_as_transient(error)
        result = local_results.of_error(error, self._writes, self._environment.for_record)
        return self._ended(Response(Outcome.RESULT, result | {"is_passing": is_cut_off}))

    def _ended(self, response: Response) -> Response:
        self._attempt.replies.forget_tool(self._tool.task, self._tool.call_id)
        self._response = response
        return response


def _recordable(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments as JSON data. A node may pass any object, even one that contains itself."""
    try:
        return dict(plain(arguments))
    except Exception:
        if len(arguments) == 1:
            return {name: f"<{type(value).__name__}>" for name, value in arguments.items()}
        return {k: _recordable({k: value})[k] for k, value in arguments.items()}


def _unknown(message: str) -> Response:
    return Response(Outcome.UNKNOWN, {"message": message})


def _cancel(loop: asyncio.AbstractEventLoop, running: Started[Any]) -> None:
    with contextlib.suppress(RuntimeError):  # The caller's loop has been closed.
        loop.call_soon_threadsafe(running.cancel)
