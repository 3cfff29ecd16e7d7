"""Runs an attempt's graph until it ends or halts, and tells the ledger."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langgraph.runtime import Runtime

from holdover.config.environment import LONGEST_TRACEBACK
from holdover.ledger.execution import attempts
from holdover.ledger.sql.transaction import LeaseLost
from holdover.tasks.agents import runs
from holdover.tasks.agents.building import Agent, Agents, Builder
from holdover.tasks.agents.context import context_of, for_schema
from holdover.tasks.agents.inputs import graph_input
from holdover.tasks.agents.sources import leave
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import current_attempt, current_operation
from holdover.tasks.concurrency import django_connections
from holdover.tasks.endings.failures import halt_for, halt_for_graph
from holdover.tasks.endings.kinds import BackOff, Complete, Ending, Fail, HandBack, Park, prevailing
from holdover.tasks.endings.results import result_of
from holdover.tasks.endings.tracebacks import with_traceback
from holdover.tasks.endings.useless_replies import fault_of, last_reply
from holdover.tasks.graphs.streaming import start_streaming
from holdover.tasks.internals.langgraph import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_RUNTIME
from holdover.tasks.models.model_calls import ModelCalls
from holdover.tasks.models.rewinding import RewindingSaver
from holdover.tasks.replay.halts import SIBLINGS_START_WITHIN_SECONDS
from holdover.tasks.tools.unrecorded import require_approval_of_fork
from holdover.telemetry import tracing

FAILED = "failed"
_LEASE_LOST = "lease lost or cancelled"
OUTCOMES = ("completed", "parked", "waiting", "handed back", "backed off", FAILED, _LEASE_LOST)
_ASK_AGAIN = "`holdover retry` asks the model again."
_TOO_LATE = "A retry cannot ask again without repeating what followed it, so submit a new job."


async def execute(attempt: Attempt, agents: Agents) -> str:
    """Runs one attempt, and returns one of `OUTCOMES`, which hold none of the job's content."""
    claim, services = attempt.claim, attempt.services
    about: tracing.Attributes = {
        "holdover.operation.id": claim.lease.operation_id,
        "holdover.attempt": claim.lease.token,
        "gen_ai.agent.name": claim.agent,
    }
    with (
        tracing.continuing(claim.traceparent),
        tracing.Span(f"attempt {claim.agent}", "CONSUMER", about).as_current() as span,
    ):
        if traceparent := tracing.traceparent():
            attempt.log = attempt.log.bind(trace_id=traceparent.split("-")[1])
            if claim.traceparent is None:
                services.writer.submit(attempts.begin_trace, claim.lease, traceparent)
        services.metrics.attempt_started(claim)
        outcome = await _run_and_record(attempt, agents, span)
        services.metrics.attempt_ended(claim.agent, outcome)
        span.note({"holdover.outcome": outcome}, error=FAILED if outcome == FAILED else None)
    return outcome


async def _run_and_record(attempt: Attempt, agents: Agents, span: tracing.Span) -> str:
    attempt.log.info("attempt started", agent=attempt.claim.agent)
    if attempt.claim.answers and attempt.claim.resumed_token == attempt.lease.token - 1:
        attempt.services.fault_points.resumed()
    saver = RewindingSaver(attempt)
    ending = None
    try:
        ending = await _until_it_ends(attempt, agents, saver)
    finally:
        if attempt.stream:
            attempt.stream.close()
        attempt.thread_owners.end_all(has_finished=isinstance(ending, Complete))
        attempt.release_sessions(has_completed=isinstance(ending, Complete))
    try:
        outcome = await _record(attempt, ending, saver.checkpoint_id)
    except LeaseLost:
        outcome = _LEASE_LOST
    if isinstance(ending, Park):
        # The span leaves out a signal's name, which a graph may make from the job's content.
        kinds = {wait.kind for wait in ending.waits} | ({"question"} if ending.asks else set())
        span.note({"holdover.waiting_for": ",".join(sorted(kinds))})
    report = attempt.log.error if outcome == FAILED else attempt.log.info
    if isinstance(ending, Fail | BackOff):
        report("attempt ended", outcome=outcome, error=_message(attempt, ending))
    else:
        report("attempt ended", outcome=outcome)
    return outcome


async def _until_it_ends(attempt: Attempt, agents: Agents, saver: RewindingSaver) -> Ending:
    running = asyncio.create_task(_run_graph(attempt, agents, saver))
    stopped = asyncio.create_task(attempt.stopped.wait())
    await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    running.cancel()
    if attempt.halts.reasons and not attempt.stopped.is_set():
        # The calls beside the halted one may have questions too.
        await asyncio.sleep(SIBLINGS_START_WITHIN_SECONDS)
    await attempt.calls.finish()
    attempt.stopped.set()  # A sync node cannot be cancelled, and may still be running.
    await attempt.calls.finish()
    attempt.calls.leave()
    if attempt.halts.reasons:
        return prevailing(attempt.halts.reasons)
    return running.result()


async def _run_graph(attempt: Attempt, agents: Agents, saver: RewindingSaver) -> Ending:
    model_calls, exits = ModelCalls(attempt), contextlib.AsyncExitStack()
    try:
        current_attempt.set(attempt)
        current_operation.set(attempt.lease.operation_id)
        await attempt.load_inheritance()
        if attempt.inheritance.abandoned.has_unrecorded_calls:
            # A tool on a shared thread cannot stop to ask, so the job asks before it begins.
            require_approval_of_fork(attempt)
        Attempt.running.add(attempt)
        exits.callback(Attempt.running.discard, attempt)
        builder = exits.enter_context(agents.use(attempt.claim.agent, attempt.claim.user))
        agent = await _built(attempt, builder, exits)
        attempt.tools = agent.tools
        context = context_of(attempt)
        own = {
            "thread_id": attempt.claim.thread_id,
            CONFIG_KEY_CHECKPOINTER: saver,
            CONFIG_KEY_RUNTIME: Runtime(store=agent.store_for(attempt)),
        }
        config = runs.config_of(attempt, context | own) | {"callbacks": [model_calls]}
        if attempt.claim.stream:
            config = start_streaming(attempt, config)
        run = partial(
            agent.graph.ainvoke,
            config=config,
            context=for_schema(agent.graph.context_schema, context),
            durability="sync",
            **runs.pauses_of(attempt),
        )
        ending = await _ending_of(run, await graph_input(attempt, agent, saver, config), saver)
        if not attempt.halts.reasons:
            # The graph has ended, so nothing can use the results of calls that still run.
            attempt.calls.hurry(at_once=True)
        return ending
    except LeaseLost:
        return HandBack()
    except BaseException as error:  # A node's sys.exit() is that job's error, not the worker's.
        if attempt.halts.reasons:
            return HandBack()  # What was raised is a consequence of the halt.
        attempt.calls.hurry()
        # Until the graph is built, no code has run that could have had an effect.
        halt = halt_for_graph(error) if attempt.tools else halt_for(error)
        if isinstance(halt, BackOff):
            model_calls.note_outage()
        if isinstance(halt, Fail):
            attempt.log.debug("the graph raised", exc_info=error)
            attempt.drop_replies_behind(error)
        if attempt.places.calls_behind(error):
            await attempt.calls.finish()  # A sibling may be about to fail in the same way.
        attempt.set_aside_calls_behind(error)
        return with_traceback(halt, error)
    finally:
        model_calls.close()
        await leave(exits)


async def _ending_of(
    run: Callable[[Any], Awaitable[Any]], given: Any, saver: RewindingSaver, may_rewind: bool = True
) -> Complete | Fail:
    attempt, output = saver.attempt, await run(given)
    reply = None if attempt.halts.reasons else last_reply(output)
    if reply and (fault := fault_of(reply)):
        way = await asyncio.to_thread(saver.way_back, reply)
        if way.starts and may_rewind and not saver.has_advanced:
            # This attempt is a retry of a job that had already ended on this reply.
            saver.rewind(way)
            return await _ending_of(run, None, saver, may_rewind=False)
        if not way.is_inherited:
            advice = _ASK_AGAIN if way.starts else _TOO_LATE
            return Fail(f"The model's last reply {fault}. {advice}")
    return Complete(result_of(output, attempt.settings.output))


async def _built(attempt: Attempt, builder: Builder, exits: contextlib.AsyncExitStack) -> Agent:
    """Builds the agent behind the circuit breaker, as that asks its servers for their tools."""
    breaker, message = attempt.services.breaker, "An MCP server of the agent is down or busy."
    if under_django := django_connections.is_in_use():
        await exits.enter_async_context(django_connections.as_a_request())
    with breaker.trying(builder, attempt.claim, message):
        agent = await builder.for_job(attempt, exits)
    breaker.answered(builder)
    if builder.is_per_job or under_django:
        # Calls in flight may use what the factory or Django is about to close.
        exits.push_async_callback(attempt.calls.finish)
    return agent


async def _record(attempt: Attempt, ending: Ending, checkpoint_id: str | None) -> str:
    write, lease, settings = attempt.services.writer.write, attempt.lease, attempt.settings
    match ending:
        case Complete(result):
            attempt.secret_watch.look_at_json(vars(result))
            await write(attempts.complete, lease, result)
            return "completed"
        case Park(asks, waits):
            attempt.secret_watch.look_at_json([(ask.message, ask.arguments) for ask in asks])
            await write(
                attempts.park, lease, asks, checkpoint_id, settings.question_ttl_seconds, waits
            )
            attempt.services.fault_points.parked()
            return "waiting" if waits and not asks else "parked"
        case HandBack():
            await write(attempts.hand_back, lease)
            return "handed back"
        case BackOff(_, seconds, has_tried):
            patience = settings.retry_for_seconds or attempt.services.config.retry_for_seconds
            patience = patience if has_tried else math.inf
            message = _message(attempt, ending)
            will_retry = await write(attempts.back_off, lease, message, seconds, patience)
            return "backed off" if will_retry else FAILED
        case Fail(traceback=traceback, exception=exception):
            environment = attempt.services.config.environment
            traceback = traceback and environment.for_record(traceback, LONGEST_TRACEBACK)
            exception = exception and (exception[0], environment.for_record(exception[1]))
            await write(attempts.fail, lease, _message(attempt, ending), traceback, exception)
            return FAILED


def _message(attempt: Attempt, ending: Fail | BackOff) -> str:
    return attempt.services.config.environment.for_record(ending.message)
