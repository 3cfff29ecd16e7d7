"""The interface between `Client` and the ledger or the HTTP API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict

from holdover.labels import Labels
from holdover.ledger.requests.forking import Forking
from holdover.ledger.requests.selections import Action
from holdover.ledger.views import Selection
from holdover.moments import Moment
from holdover.producers.client.following.follower import Follower
from holdover.records import Changed, Entry, Event, Operation, Question, Submitted, Worker


class Job(TypedDict):
    """A job as it was submitted. It is checked later, by the process that has the config."""

    agent: str
    prompt: str | None
    input: dict[str, Any] | None
    operation_id: str
    user: str | None
    thread: str | None
    context: dict[str, Any] | None
    replace: bool
    labels: Labels | None
    stream: bool


class Filters(Selection):
    """Which operations to list."""

    changed_since: datetime | None
    before: str | None
    id_contains: str | None
    parent: str | None


class Backend(ABC):
    """Carries out requests. `Client` documents each method, and checks names and limits first."""

    @property
    @abstractmethod
    def follower(self) -> Follower: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def submit(
        self,
        job: Job,
        at: Moment | None,
        deadline: Moment | None,
        connection: Any,
    ) -> Operation: ...

    @abstractmethod
    def submit_many(
        self,
        jobs: Iterable[Mapping[str, Any]],
        at: Moment | None,
        deadline: Moment | None,
        progress: Callable[[int], None] | None,
    ) -> Submitted: ...

    @abstractmethod
    def status(self, operation_id: str, user: str | None) -> Operation: ...

    @abstractmethod
    def history(self, operation_id: str, after: int, user: str | None) -> Sequence[Event]: ...

    @abstractmethod
    def list(self, filters: Filters, limit: int) -> Sequence[Operation]: ...

    @abstractmethod
    def questions(self, user: str | None, after: str | None, limit: int) -> Sequence[Question]: ...

    @abstractmethod
    def question(self, question_id: str, user: str | None) -> Question: ...

    @abstractmethod
    def answer(
        self, question_id: str, action: str, content: Mapping[str, Any], user: str | None
    ) -> None: ...

    @abstractmethod
    def signal(
        self,
        operation_id: str,
        name: str,
        data: Any,
        key: str | None,
        user: str | None,
        connection: Any,
    ) -> Operation: ...

    @abstractmethod
    def cancel(self, operation_id: str, user: str | None) -> Operation: ...

    @abstractmethod
    def retry(self, operation_id: str, user: str | None) -> Operation: ...

    @abstractmethod
    def change_many(
        self, action: Action, selection: Selection, dry_run: bool, at_most: int | None
    ) -> Changed: ...

    @abstractmethod
    def export(self, selection: Selection) -> Iterable[Operation]: ...

    @abstractmethod
    def fork(self, wanted: Forking, user: str | None) -> Operation: ...

    @abstractmethod
    def transcript(
        self,
        operation_id: str | None,
        thread: str | None,
        after: str | None,
        limit: int | None,
        whole: bool,
        user: str | None,
    ) -> Sequence[Entry]: ...

    @abstractmethod
    def entry(self, entry_id: str, user: str | None) -> Entry: ...

    @abstractmethod
    def state(self, operation_id: str, step: int, user: str | None) -> dict[str, Any]: ...

    @abstractmethod
    def workers(self) -> Sequence[Worker]: ...
