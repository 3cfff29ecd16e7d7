"""Carries out a client's requests over the HTTP API."""

import contextlib
import json
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import TypeAdapter

from holdover.errors import ConfigError, HoldoverError, InvalidInput, LimitExceeded, Unavailable
from holdover.input_checks import check_name
from holdover.labels import as_texts
from holdover.ledger.requests.forking import Forking
from holdover.ledger.requests.selections import Action
from holdover.ledger.views import Selection
from holdover.producers.client.backend import Backend, Filters, Job
from holdover.producers.client.http_statuses import refusal_for
from holdover.producers.jobs.timing import Moment, as_text
from holdover.records import Changed, Entry, Event, Operation, Question, Submitted, Worker
from holdover.telemetry import tracing

T = TypeVar("T")

KEY_VARIABLE = "HOLDOVER_API_KEY"
_PAGE = 1000
# These limits pass by themselves. The server did nothing, so the request can be sent again.
_PASSING_LIMITS = ("max_requests_per_second", "max_concurrent_requests")
_PATIENCE_SECONDS = 60
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class HttpBackend(Backend):
    """The key says for whom it may act."""

    def __init__(self, address: str, api_key: str | None) -> None:
        key = (api_key or os.environ.get(KEY_VARIABLE, "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise ConfigError(f"Pass a valid api_key, or set {KEY_VARIABLE}. See `holdover keys`.")
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        self._http = httpx2.Client(base_url=address, headers=headers, timeout=60)

    def close(self) -> None:
        self._http.close()

    def submit(
        self,
        job: Job,
        at: Moment | None,
        deadline: Moment | None,
        connection: Any,
    ) -> Operation:
        if connection is not None:
            raise InvalidInput("Only a client on the ledger can join a `connection`'s transaction.")
        return _read(
            Operation, self._request("POST", "operations", {**job, **_timing(at, deadline)})
        )

    def submit_many(
        self,
        jobs: Iterable[Mapping[str, Any]],
        at: Moment | None,
        deadline: Moment | None,
        progress: Callable[[int], None] | None,
    ) -> Submitted:
        given = [dict(job) if isinstance(job, Mapping) else job for job in jobs]
        submitted = _read(
            Submitted, self._request("POST", "batches", {"jobs": given, **_timing(at, deadline)})
        )
        if progress:
            progress(len(given))
        return submitted

    def status(self, operation_id: str, user: str | None) -> Operation:
        return _read(Operation, self._request("GET", _operation(operation_id), user=user))

    def history(self, operation_id: str, after: int, user: str | None) -> Sequence[Event]:
        path = f"{_operation(operation_id)}/history"
        return [_read(Event, each) for each in self._request("GET", path, after=after, user=user)]

    def list(self, filters: Filters, limit: int) -> Sequence[Operation]:
        since, before = filters["changed_since"], filters["before"]
        wanted = _as_query(filters) | {"changed_since": since and since.astimezone().isoformat()}
        found: Sequence[Operation] = ()
        while left := limit - len(found):
            query = wanted | {"before": before, "limit": min(left, _PAGE)}
            page = self._request("GET", "operations", None, **query)
            found = [*found, *(_read(Operation, each) for each in page["items"])]
            if (before := page["next"]) is None:
                break
        return found

    def questions(self, user: str | None, after: str | None, limit: int) -> Sequence[Question]:
        found: Sequence[Question] = ()
        while size := min(limit - len(found), _PAGE):
            page = self._request("GET", "questions", user=user, after=after, limit=size)
            found = [*found, *(_read(Question, each) for each in page)]
            if len(page) < size:
                break
            after = found[-1].question_id
        return found

    def question(self, question_id: str, user: str | None) -> Question:
        return _read(Question, self._request("GET", _question(question_id), user=user))

    def answer(
        self, question_id: str, action: str, content: Mapping[str, Any], user: str | None
    ) -> None:
        fields = dict(content) if isinstance(content, Mapping) else content
        answer = {"action": action, "content": fields}
        self._request("POST", f"{_question(question_id)}/answer", answer, user=user)

    def cancel(self, operation_id: str, user: str | None) -> Operation:
        path = f"{_operation(operation_id)}/cancel"
        return _read(Operation, self._request("POST", path, user=user))

    def retry(self, operation_id: str, user: str | None) -> Operation:
        path = f"{_operation(operation_id)}/retry"
        return _read(Operation, self._request("POST", path, user=user))

    def change_many(
        self, action: Action, selection: Selection, dry_run: bool, at_most: int | None
    ) -> Changed:
        body = {**selection, "dry_run": dry_run, "at_most": at_most}
        user = body.pop("user")
        return _read(Changed, self._request("POST", f"selections/{action}", body, user=user))

    def export(self, selection: Selection) -> Iterator[Operation]:
        query = {k: v for k, v in _as_query(selection).items() if v is not None}
        with (
            self._reaching(),
            self._http.stream("GET", "api/export", params=query | {"format": "jsonl"}) as response,
        ):
            if (kind := response.headers.get("content-type", "")) != "application/jsonl":
                response.read()
                raise _refusal(response, kind)
            for line in response.iter_lines():
                yield _read(Operation, json.loads(line))

    def fork(self, wanted: Forking, user: str | None) -> Operation:
        same = {
            name: getattr(wanted, name)
            for name in ("new_id", "input", "context", "fresh_reads", "stream")
        }
        path = f"{_operation(wanted.old_id)}/fork"
        return _read(
            Operation, self._request("POST", path, same | {"before": wanted.step}, user=user)
        )

    def transcript(
        self,
        operation_id: str | None,
        thread: str | None,
        after: str | None,
        limit: int | None,
        whole: bool,
        user: str | None,
    ) -> Sequence[Entry]:
        path = _operation(operation_id) if operation_id else f"threads/{_segment(str(thread))}"
        found: Sequence[Entry] = ()
        while size := _PAGE if limit is None else min(limit - len(found), _PAGE):
            page = self._request(
                "GET", f"{path}/transcript", after=after, limit=size, whole=whole, user=user
            )
            found = [*found, *(_read(Entry, each) for each in page)]
            if len(page) < size:
                break
            after = found[-1].entry_id
        return found

    def entry(self, entry_id: str, user: str | None) -> Entry:
        return _read(Entry, self._request("GET", f"entries/{_segment(entry_id)}", user=user))

    def state(self, operation_id: str, step: int, user: str | None) -> dict[str, Any]:
        return dict(self._request("GET", f"{_operation(operation_id)}/state/{step}", user=user))

    def workers(self) -> Sequence[Worker]:
        return [_read(Worker, each) for each in self._request("GET", "workers")]

    def _request(self, method: str, path: str, body: Any = None, /, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        content, give_up_at = _json(body), time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self._send(method, path, given, content)
            except LimitExceeded as refusal:
                # With jitter, or a program's threads would all come back at once.
                pause = refusal.retry_after_seconds * random.uniform(1, 1.5)
                if refusal.limit not in _PASSING_LIMITS or time.monotonic() + pause > give_up_at:
                    raise
            time.sleep(pause)

    def _send(self, method: str, path: str, query: dict[str, Any], content: bytes | None) -> Any:
        headers = {"traceparent": parent} if (parent := tracing.traceparent()) else None
        with self._reaching():
            response = self._http.request(
                method, f"api/{path}", params=query, content=content, headers=headers
            )
        kind = response.headers.get("content-type", "")
        if response.status_code == 204 or (response.is_success and "json" in kind):
            return json.loads(response.content or "null")
        raise _refusal(response, kind)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TransportError as error:
            raise Unavailable(
                f"Cannot reach {self._http.base_url.host}: {error}. Check the address, or retry."
            ) from error


def _as_query(selection: Selection) -> dict[str, Any]:
    query: dict[str, Any] = dict(selection)
    query["label"] = as_texts(query.pop("labels"))
    return query


def _refusal(response: httpx2.Response, kind: str) -> HoldoverError:
    problem = response.json() if kind.startswith("application/problem+json") else {}
    stranger = (
        f"{response.url.host} answered HTTP {response.status_code}, but not as Holdover would."
    )
    detail = problem.get("detail", stranger)
    if response.status_code == 429:
        if "limit" not in problem:  # A proxy's.
            return Unavailable(detail)
        return LimitExceeded(detail, problem["limit"], problem["retry_after_seconds"])
    refusal = refusal_for(response.status_code)(detail)
    refusal.index = problem.get("index")
    if isinstance(refusal, InvalidInput):
        refusal.fields = problem.get("fields", {})
    return refusal


def _json(body: Any) -> bytes | None:
    if body is None:
        return None
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The request must be plain JSON: {error}.") from None
    return text.encode(errors="backslashreplace")  # For a lone surrogate, that is JSON's escape.


def _read(kind: type[T], data: Any) -> T:
    record: T = _adapter(kind).validate_python(data)
    return record


def _timing(at: Moment | None, deadline: Moment | None) -> dict[str, str | None]:
    return {"at": as_text(at), "deadline": as_text(deadline)}


def _operation(operation_id: str) -> str:
    check_name("operation ID", operation_id)
    return f"operations/{_segment(operation_id)}"


def _question(question_id: str) -> str:
    check_name("question", question_id)
    return f"questions/{_segment(question_id)}"


def _segment(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")  # Or ".." would climb out of the path.
