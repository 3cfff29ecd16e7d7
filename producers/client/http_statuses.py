"""Which HTTP status stands for which refusal, in the server and in its client."""

from holdover.errors import Conflict, Forbidden, HoldoverError, InvalidInput, NotFound, Unavailable

_REFUSALS: dict[int, type[HoldoverError]] = {
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    422: InvalidInput,
}
_OTHERS: dict[int, type[HoldoverError]] = {400: InvalidInput, 401: Forbidden, 413: InvalidInput}


def status_of(error: HoldoverError) -> int:
    """What is not the request's fault is the server's."""
    return next((status for status, kind in _REFUSALS.items() if isinstance(error, kind)), 503)


def refusal_for(status: int) -> type[HoldoverError]:
    is_passing = status >= 500 or status in (408, 429)
    return (_REFUSALS | _OTHERS).get(status, Unavailable if is_passing else HoldoverError)
