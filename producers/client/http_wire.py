"""Builds the API's paths, and parses its records and errors, for the HTTP client."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import TypeAdapter

from holdover.errors import HoldoverError, InvalidInput, LimitExceeded, Unavailable
from holdover.input_checks import check_name
from holdover.producers.client.http_statuses import refusal_for

T = TypeVar("T")

# These limits are transient. The server did nothing, so the request can be sent again.
TRANSIENT_LIMITS = ("max_requests_per_second", "max_concurrent_requests")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def unreachable(address: httpx2.URL, error: Exception) -> Unavailable:
    return Unavailable(f"Cannot reach {address.host}: {error}. Check the address, or retry.")


def refusal_in(response: httpx2.Response) -> HoldoverError:
    kind = response.headers.get("content-type", "")
    problem = response.json() if kind.startswith("application/problem+json") else {}
    stranger = (
        f"{response.url.host} answered HTTP {response.status_code}, but not as Holdover would."
    )
    detail = problem.get("detail", stranger)
    if response.status_code == 429:
        if "limit" not in problem:  # This 429 is a proxy's.
            return Unavailable(detail)
        return LimitExceeded(detail, problem["limit"], problem["retry_after_seconds"])
    refusal = refusal_for(response.status_code)(detail)
    refusal.index = problem.get("index")
    if isinstance(refusal, InvalidInput):
        refusal.fields = problem.get("fields", {})
    return refusal


def read_record(kind: type[T], data: Any) -> T:
    record: T = _adapter(kind).validate_python(data)
    return record


def operation_path(operation_id: str) -> str:
    check_name("operation ID", operation_id)
    return f"operations/{path_segment(operation_id)}"


def path_segment(name: str) -> str:
    # An unescaped ".." would climb out of the path.
    return quote(name, safe="").replace(".", "%2E")
