"""Asks the functions that the config names about a call: `authorize`, and a reconciler."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from holdover.config.imports import import_named
from holdover.hooks import Call
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls.target import Hook, Target
from holdover.tasks.concurrency.loops import call_function
from holdover.tasks.endings.failures import THEN_RETRY, halt_for
from holdover.tasks.endings.kinds import Fail, Halted
from holdover.tasks.endings.results import plain
from holdover.tasks.endings.tracebacks import with_traceback


async def authorize(
    attempt: Attempt, target: Target, call_id: str, arguments: dict[str, Any]
) -> None:
    """Raises Halted unless the config's `authorize` function allows the call."""
    if (hook := attempt.services.config.authorize) is None:
        return
    try:
        allowed = await _ask(hook, attempt, target, attempt.lease.operation_id, call_id, arguments)
    except Exception as error:
        raise Halted(
            with_traceback(halt_for(error, f"Authorizing {target.name}"), error)
        ) from error
    if not allowed:
        raise Halted(Fail(f"{hook} does not allow this call of {target.name}. {THEN_RETRY}"))


async def reconcile(
    attempt: Attempt, target: Target, operation_id: str, call_id: str, arguments: dict[str, Any]
) -> object:
    if (hook := target.reconciler) is None:
        return None
    try:
        return await _ask(hook, attempt, target, operation_id, call_id, arguments)
    except Exception as error:  # A reconciler that raises cannot tell, so a person is asked.
        attempt.log.warning(
            "the reconciler raised",
            tool=target.name,
            call=call_id,
            reconciler=str(hook),
            error=attempt.services.config.environment.redact(repr(error)),
        )
        return None


def loop_for(attempt: Attempt, target: Target) -> asyncio.AbstractEventLoop:
    """Where to drive a local call that a thread waits for.

    An async node may be blocking the main loop until that thread is done, as in `tool.batch`. Only
    async hooks need that loop, since they may use its connections.
    """
    services = attempt.services
    named = filter(None, [services.config.authorize, target.reconciler])
    is_needed = any(inspect.iscoroutinefunction(_function(attempt, hook)) for hook in named)
    return services.loop_to_wait_for() if is_needed else services.spare_loop


def _function(attempt: Attempt, hook: Hook) -> Callable[..., Any]:
    return import_named(attempt.services.config, hook) if isinstance(hook, str) else hook


async def _ask(
    hook: Hook,
    attempt: Attempt,
    target: Target,
    operation_id: str,
    call_id: str,
    arguments: dict[str, Any],
) -> object:
    seen = Call(
        operation_id=operation_id,
        call_id=call_id,
        user=attempt.claim.user,
        server=target.server,
        tool=target.tool,
        arguments=plain(arguments),  # This is a copy, as a hook must not change the call.
    )
    async with asyncio.timeout(target.policy.timeout_seconds):
        return await call_function(_function(attempt, hook), seen)
