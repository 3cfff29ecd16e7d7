"""Tells a tool that failed from one that lost touch with its upstream, which may have acted."""

from collections.abc import Iterator

from mcp.shared.exceptions import MCPError
from sqlalchemy.exc import OperationalError

# MCPError is FastMCP's own `timeout=`. requests, smtplib and urllib derive theirs from OSError.
_KINDS = (OSError, OperationalError, MCPError)
_LOCAL = (FileNotFoundError, FileExistsError, PermissionError, IsADirectoryError)
# Each HTTP library and SDK has classes of its own, with much the same names.
_NAMES = ("Timeout", "Connect", "TransportError", "NetworkError", "HTTPClientError")
_STATUS_NAMES = ("status_code", "http_status", "status")


def cut_off_by(error: BaseException) -> str | None:
    """The name of the error behind `error` that leaves the outcome open, if there is one."""
    for each in _behind(error, set()):
        if status := _error_status(each):
            return f"HTTP {status}" if status >= 500 else None
        by_name = any(word in kind.__name__ for kind in type(each).__mro__ for word in _NAMES)
        if by_name or (isinstance(each, _KINDS) and not isinstance(each, _LOCAL)):
            return type(each).__name__
    return None


def _error_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    found = [getattr(each, name, None) for each in (response, error) for name in _STATUS_NAMES]
    if isinstance(response, dict):  # botocore gives the response as a dict.
        found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((each for each in found if isinstance(each, int) and 400 <= each < 600), None)


def _behind(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (*members, error.__cause__ or error.__context__):
        yield from _behind(cause, seen)
