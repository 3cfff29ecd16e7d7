"""Which HTTP status stands for which refusal, in the server and in its client."""

from holdover.errors import (
    Conflict,
    Forbidden,
    HoldoverError,
    InvalidInput,
    LimitExceeded,
    NotFound,
    TooLarge,
    Unavailable,
)

_REFUSALS: dict[int, type[HoldoverError]] = {
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,  # This comes before its base class, InvalidInput.
    422: InvalidInput,
    429: LimitExceeded,
}
_OTHERS: dict[int, type[HoldoverError]] = {400: InvalidInput, 401: Forbidden, 415: InvalidInput}


def status_of(error: HoldoverError) -> int:
    """The error's HTTP status. Any error that is not the request's fault is a 503."""
    return next((status for status, kind in _REFUSALS.items() if isinstance(error, kind)), 503)


def refusal_for(status: int) -> type[HoldoverError]:
    is_transient = status >= 500 or status == 408
    return (_REFUSALS | _OTHERS).get(status, Unavailable if is_transient else HoldoverError)
