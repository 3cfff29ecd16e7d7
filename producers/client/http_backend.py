"""Carries out a client's requests over the HTTP API."""

import contextlib
import json
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import httpx2

from holdover.errors import ConfigError, InvalidInput, LimitExceeded
from holdover.input_checks import check_name
from holdover.labels import as_texts
from holdover.ledger.requests.forking import Forking
from holdover.ledger.requests.selections import Action
from holdover.ledger.views import Selection
from holdover.moments import Moment, as_text
from holdover.producers.client.backend import Backend, Filters, Job
from holdover.producers.client.following.over_http import HttpFollower
from holdover.producers.client.http_wire import (
    TRANSIENT_LIMITS,
    operation_path,
    path_segment,
    read_record,
    refusal_in,
    unreachable,
)
from holdover.records import Changed, Entry, Event, Operation, Question, Submitted, Worker
from holdover.telemetry import tracing

KEY_VARIABLE = "HOLDOVER_API_KEY"
_PAGE = 1000
_PATIENCE_SECONDS = 60


class HttpBackend(Backend):
    """The API key decides which users this backend may act for."""

    def __init__(self, address: str, api_key: str | None) -> None:
        key = (api_key or os.environ.get(KEY_VARIABLE, "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise ConfigError(f"Pass a valid api_key, or set {KEY_VARIABLE}. See `holdover keys`.")
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        self._http = httpx2.Client(base_url=address, headers=headers, timeout=60)
        self._follower = HttpFollower(address, headers)

    @property
    def follower(self) -> HttpFollower:
        return self._follower

    def close(self) -> None:
        self._http.close()

    def submit(
        self,
        job: Job,
        at: Moment | None,
        deadline: Moment | None,
        connection: Any,
    ) -> Operation:
        _refuse_connection(connection)
        return read_record(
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
        submitted = read_record(
            Submitted, self._request("POST", "batches", {"jobs": given, **_timing(at, deadline)})
        )
        if progress:
            progress(len(given))
        return submitted

    def status(self, operation_id: str, user: str | None) -> Operation:
        return read_record(Operation, self._request("GET", operation_path(operation_id), user=user))

    def history(self, operation_id: str, after: int, user: str | None) -> Sequence[Event]:
        path = f"{operation_path(operation_id)}/history"
        return [
            read_record(Event, each) for each in self._request("GET", path, after=after, user=user)
        ]

    def list(self, filters: Filters, limit: int) -> Sequence[Operation]:
        since, before = filters["changed_since"], filters["before"]
        wanted = _as_query(filters) | {"changed_since": since and since.astimezone().isoformat()}
        found: Sequence[Operation] = ()
        while left := limit - len(found):
            query = wanted | {"before": before, "limit": min(left, _PAGE)}
            page = self._request("GET", "operations", None, **query)
            found = [*found, *(read_record(Operation, each) for each in page["items"])]
            if (before := page["next"]) is None:
                break
        return found

    def questions(self, user: str | None, after: str | None, limit: int) -> Sequence[Question]:
        found: Sequence[Question] = ()
        while size := min(limit - len(found), _PAGE):
            page = self._request("GET", "questions", user=user, after=after, limit=size)
            found = [*found, *(read_record(Question, each) for each in page)]
            if len(page) < size:
                break
            after = found[-1].question_id
        return found

    def question(self, question_id: str, user: str | None) -> Question:
        return read_record(Question, self._request("GET", _question(question_id), user=user))

    def answer(
        self, question_id: str, action: str, content: Mapping[str, Any], user: str | None
    ) -> None:
        fields = dict(content) if isinstance(content, Mapping) else content
        answer = {"action": action, "content": fields}
        self._request("POST", f"{_question(question_id)}/answer", answer, user=user)

    def signal(
        self,
        operation_id: str,
        name: str,
        data: Any,
        key: str | None,
        user: str | None,
        connection: Any,
    ) -> Operation:
        _refuse_connection(connection)
        path, body = (
            f"{operation_path(operation_id)}/signals",
            {"name": name, "data": data, "key": key},
        )
        return read_record(Operation, self._request("POST", path, body, user=user))

    def cancel(self, operation_id: str, user: str | None) -> Operation:
        path = f"{operation_path(operation_id)}/cancel"
        return read_record(Operation, self._request("POST", path, user=user))

    def retry(self, operation_id: str, user: str | None) -> Operation:
        path = f"{operation_path(operation_id)}/retry"
        return read_record(Operation, self._request("POST", path, user=user))

    def change_many(
        self, action: Action, selection: Selection, dry_run: bool, at_most: int | None
    ) -> Changed:
        body = {**selection, "dry_run": dry_run, "at_most": at_most}
        user = body.pop("user")
        return read_record(Changed, self._request("POST", f"selections/{action}", body, user=user))

    def export(self, selection: Selection) -> Iterator[Operation]:
        query = {k: v for k, v in _as_query(selection).items() if v is not None}
        with (
            self._reaching(),
            self._http.stream("GET", "api/export", params=query | {"format": "jsonl"}) as response,
        ):
            if response.headers.get("content-type") != "application/jsonl":
                response.read()
                raise refusal_in(response)
            for line in response.iter_lines():
                yield read_record(Operation, json.loads(line))

    def fork(self, wanted: Forking, user: str | None) -> Operation:
        same = {
            name: getattr(wanted, name)
            for name in ("new_id", "input", "context", "fresh_reads", "stream")
        }
        path = f"{operation_path(wanted.old_id)}/fork"
        return read_record(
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
        path = (
            operation_path(operation_id) if operation_id else f"threads/{path_segment(str(thread))}"
        )
        found: Sequence[Entry] = ()
        while size := _PAGE if limit is None else min(limit - len(found), _PAGE):
            page = self._request(
                "GET", f"{path}/transcript", after=after, limit=size, whole=whole, user=user
            )
            found = [*found, *(read_record(Entry, each) for each in page)]
            if len(page) < size:
                break
            after = found[-1].entry_id
        return found

    def entry(self, entry_id: str, user: str | None) -> Entry:
        return read_record(
            Entry, self._request("GET", f"entries/{path_segment(entry_id)}", user=user)
        )

    def state(self, operation_id: str, step: int, user: str | None) -> dict[str, Any]:
        return dict(self._request("GET", f"{operation_path(operation_id)}/state/{step}", user=user))

    def workers(self) -> Sequence[Worker]:
        return [read_record(Worker, each) for each in self._request("GET", "workers")]

    def _request(self, method: str, path: str, body: Any = None, /, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        content, give_up_at = _json(body), time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self._send(method, path, given, content)
            except LimitExceeded as refusal:
                # The jitter keeps a program's threads from all retrying at once.
                pause = refusal.retry_after_seconds * random.uniform(1, 1.5)
                if refusal.limit not in TRANSIENT_LIMITS or time.monotonic() + pause > give_up_at:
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
        raise refusal_in(response)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TransportError as error:
            raise unreachable(self._http.base_url, error) from error


def _refuse_connection(connection: Any) -> None:
    if connection is not None:
        raise InvalidInput("Only a client on the ledger can join a `connection`'s transaction.")


def _as_query(selection: Selection) -> dict[str, Any]:
    query: dict[str, Any] = dict(selection)
    query["label"] = as_texts(query.pop("labels"))
    return query


def _json(body: Any) -> bytes | None:
    if body is None:
        return None
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The request must be plain JSON: {error}.") from None
    # This turns a lone surrogate into its JSON escape.
    return text.encode(errors="backslashreplace")


def _timing(at: Moment | None, deadline: Moment | None) -> dict[str, str | None]:
    return {"at": as_text(at), "deadline": as_text(deadline)}


def _question(question_id: str) -> str:
    check_name("question", question_id)
    return f"questions/{path_segment(question_id)}"
