"""Reads what a provider said from its client's exception. Each client keeps that elsewhere."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

# The names of transient errors, in lower case. They matter where a stream or a gateway has already
# sent status 200.
_TRANSIENT_KINDS = {
    "api_error",
    "overloaded_error",
    "rate_limit_error",
    "rate_limit_exceeded",
    "server_error",
    "timeout_error",
    # Google's
    "deadline_exceeded",
    "internal",
    "resource_exhausted",
    "unavailable",
    # Bedrock's
    "internalserverexception",
    "modelnotreadyexception",
    "modelstreamerrorexception",
    "modeltimeoutexception",
    "serviceunavailableexception",
    "throttlingexception",
}
_TRANSIENT_WORDS = re.compile(
    r"overloaded|rate.?limit|too many requests|timed out|timeout|temporarily|bad gateway"
    r"|service unavailable|internal server error",
    re.IGNORECASE,
)
# Ollama's errors in a stream have only words. Most are of a runner that died, and is started anew.
_PERMANENT_ON_OLLAMA = re.compile(
    r"not found|not support|unsupported|invalid|unauthorized|context (length|window|size)"
    r"|too (long|large)|requires more",
    re.IGNORECASE,
)
_AWS_EVENT = re.compile(r"Received AWS exception (\w+)")


@dataclass(frozen=True)
class ProviderError:
    # The response's status or, under a 200, the status in its body. None unless that is 4xx or 5xx.
    status: int | None
    # The provider's own names for the error, in lower case.
    kinds: frozenset[str]
    wait_seconds: float
    # Whether the error's name or words suggest a transient one. It decides where there is no
    # status.
    seems_transient: bool


def read(error: BaseException, *, is_from_a_model: bool) -> ProviderError:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore keeps the response in a dictionary.
        about = _mapping(response.get("ResponseMetadata"))
        status, headers = about.get("HTTPStatusCode"), about.get("HTTPHeaders")
        body: Mapping[str, Any] = {"type": _mapping(response.get("Error")).get("Code")}
    else:
        status = getattr(response, "status_code", None)
        headers, body = getattr(response, "headers", None), _body(error, is_from_a_model)
    names = [body.get(key) for key in ("code", "status", "status_code", "type")]
    statuses = map(_error_status, [getattr(error, "status_code", None), status, *names])
    kinds = frozenset(name.lower() for name in names if isinstance(name, str))
    if type(error).__module__.startswith("ollama."):
        by_words = type(error).__name__ == "ResponseError" and not _PERMANENT_ON_OLLAMA.search(
            str(error)
        )
    else:
        by_words = not kinds and bool(_TRANSIENT_WORDS.search(str(body.get("message"))))
    return ProviderError(
        next(filter(None, statuses), None),
        kinds,
        max(retry_after_seconds(_mapping(headers).get("retry-after")), _retry_info_seconds(body)),
        by_words or bool(kinds & _TRANSIENT_KINDS),
    )


def retry_after_seconds(header: str | None) -> float:
    """`Retry-After` holds seconds or a date."""
    if not header:
        return 0
    try:
        return max(0, seconds) if math.isfinite(seconds := float(header)) else 0
    except ValueError:
        try:
            return max(0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (TypeError, ValueError):
            return 0


def _body(error: BaseException, is_from_a_model: bool) -> Mapping[str, Any]:
    body = getattr(error, "body", None) or getattr(error, "details", None)
    if is_from_a_model and type(error) is ValueError and error.args:
        body = error.args[0]  # LangChain passes on the error that it found under a 200.
        if isinstance(body, str) and (event := _AWS_EVENT.match(body)):
            return {"type": event[1]}
        if hasattr(body, "code"):
            return {"code": body.code}
    if isinstance(body, Mapping):
        body = body.get("error", body)
    return {"message": body} if isinstance(body, str) and is_from_a_model else _mapping(body)


def _error_status(value: object) -> int | None:
    return int(str(value)) if re.fullmatch("[45][0-9][0-9]", str(value)) else None


def _retry_info_seconds(body: Mapping[str, Any]) -> float:
    details = body.get("details")
    for detail in details if isinstance(details, list) else ():
        if isinstance(delay := _mapping(detail).get("retryDelay"), str):
            return retry_after_seconds(delay.removesuffix("s"))
    return 0


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
