"""Tells transient errors from permanent ones."""

import asyncio
import re
import socket
from collections.abc import Iterator

from langchain_core.exceptions import ContextOverflowError, ModelError
from langgraph.errors import GraphInterrupt

from holdover.errors import HoldoverError, Unavailable
from holdover.ledger.sql.transaction import LeaseLost
from holdover.tasks.endings import provider_errors
from holdover.tasks.endings.kinds import BackOff, Fail, Halt, Halted

THEN_RETRY = "When that is fixed, `holdover retry` continues the job."
_TOO_LONG = "The conversation is too long for the model. Trim it, or use one with more context."
# Providers bring their own HTTP libraries, so their errors are known by name.
_NETWORK_ERRORS = {
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
    "APIConnectionError",  # OpenAI and Anthropic
    *("ConnectionError", "HTTPClientError"),  # botocore
    *("ProtocolError", "ReadTimeoutError"),  # urllib3, under a stream of botocore's
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp, under Google's client
}
# A tool may use any library at all, and these words are in the names of their errors.
_CUT_OFF = re.compile(
    "Timeout|TimedOut|Disconnect|Connect(ion|or)?(Error|Closed|Lost|Reset|Failure)|IncompleteRead"
    "|ChunkedEncoding|ProtocolError"
)
_FROM_A_MODEL, _TRANSIENT = "_holdover_from_a_model", "_holdover_is_transient"
_OUT_OF_CREDIT = {"insufficient_quota", "billing_hard_limit_reached", "billing_error"}
# AWS may send these as a 400 or a 424.
_TRANSIENT_WHATEVER_THE_STATUS = {"throttlingexception", "modelstreamerrorexception"}


def is_passing(status: int) -> bool:
    return status in (408, 429) or status >= 500


def halt_for(error: BaseException, doing: str = "The agent") -> Halt:
    """The halt that an exception leads to. `doing` is the subject of its message."""
    if isinstance(error, BaseExceptionGroup):
        return halt_for(error.exceptions[0], doing)
    if isinstance(error, Halted):
        return error.halt
    if isinstance(error, Unavailable):
        return BackOff(str(error))
    if isinstance(error, HoldoverError):
        return Fail(f"{error} {THEN_RETRY}")
    detail = _detail(error)
    is_from_a_model = False
    for cause in causes(error):
        is_from_a_model |= _FROM_A_MODEL in vars(cause)
        said = provider_errors.read(cause, is_from_a_model=is_from_a_model)
        kinds = said.kinds
        if status := said.status:
            message = f"{doing} got HTTP {status}. {detail}"
            if kinds & _OUT_OF_CREDIT:  # This may come as a 429, but waiting does not fix it.
                return Fail(f"{message} The quota is used up. Check the billing. {THEN_RETRY}")
            if isinstance(cause, ContextOverflowError) or "context_length_exceeded" in kinds:
                return Fail(f"{message} {_TOO_LONG}")
            if not (is_passing(status) or kinds & _TRANSIENT_WHATEVER_THE_STATUS):
                return Fail(f"{message} {advice_for(status)}")
            return BackOff(message, said.wait_seconds)
        if _is_network_error(cause):
            return BackOff(f"{doing} got no answer. {detail}")
        if said.seems_transient and not kinds & _OUT_OF_CREDIT:
            message = f"{doing} got an error in place of the rest of its answer. {detail}"
            return BackOff(message, said.wait_seconds)
    # This check comes last, as the client's own error behind it may say how long to wait.
    if any(isinstance(cause, ModelError) and cause.is_retryable for cause in causes(error)):
        return BackOff(f"{doing} got no answer. {detail}")
    return Fail(f"{doing} raised {detail} {THEN_RETRY}")


def blame_model(error: BaseException) -> None:
    vars(error)[_FROM_A_MODEL] = True


def mark_as_transient(error: BaseException) -> None:
    vars(error)[_TRANSIENT] = True


def halt_for_graph(error: BaseException) -> Halt:
    """Like `halt_for`, for an exception that the graph raised.

    An error of a node's own code is permanent, as nobody knows what that code had already done.
    """
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    halt = halt_for(error)
    if not isinstance(halt, BackOff) and any(_TRANSIENT in vars(each) for each in causes(error)):
        return BackOff(f"A tool of the agent got no answer. {_detail(error)}")
    if not isinstance(halt, BackOff) or any(map(_may_be_transient, causes(error))):
        return halt
    return Fail(
        f"The agent raised {_detail(error)} Holdover does not retry a node's own code, which may "
        "have had an effect. `holdover retry` continues the job, and a RetryPolicy on the node "
        "would retry it automatically."
    )


def is_stop(error: BaseException) -> bool:
    """Whether the error comes from the attempt's end, and not from anything that a tool did."""
    stops = asyncio.CancelledError | GraphInterrupt | LeaseLost
    return isinstance(error, stops) or any(
        isinstance(c, GraphInterrupt | LeaseLost) for c in causes(error)
    )


def is_cut_off(error: BaseException, handled_before: BaseException | None) -> bool:
    """Whether a tool that raised this was cut off, and so may or may not have had its effect."""
    for cause in causes(error, implicit=True):
        if cause is handled_before:
            break
        names = " ".join(kind.__name__ for kind in type(cause).__mro__)
        if _is_network_error(cause) or _CUT_OFF.search(names):
            return True
    return False


def advice_for(status: int) -> str:
    if status in (401, 403):
        return f"Check the key or token that workers send. {THEN_RETRY}"
    if status == 404:
        return f"Check the address and the name in the config. {THEN_RETRY}"
    return THEN_RETRY


def _is_network_error(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    by_name = bool(names & _NETWORK_ERRORS) and "LocalProtocolError" not in names
    return by_name or isinstance(error, ConnectionError | TimeoutError | socket.gaierror)


def _may_be_transient(error: BaseException) -> bool:
    is_marked = _FROM_A_MODEL in vars(error) or _TRANSIENT in vars(error)
    return is_marked or isinstance(error, Halted | Unavailable | ModelError)


def _detail(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).rstrip('. ')}."


def causes(error: BaseException, *, implicit: bool = False) -> Iterator[BaseException]:
    """The error, and what led to it. `implicit` adds what was being handled when it was raised."""
    found = [error]
    for cause in found:
        yield cause
        earlier = [cause.__cause__ or (cause.__context__ if implicit else None)]
        earlier += cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()
        found += [each for each in earlier if each is not None and each not in found]
