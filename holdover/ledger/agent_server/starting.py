"""Starts a run: as a new operation, as a fork, or by letting one go on that is parked or failed."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import select

from holdover.errors import Conflict, InvalidInput, NotFound
from holdover.ledger import lifecycle, run_ends
from holdover.ledger.agent_server import assistants, branching, resuming, runs, threads
from holdover.ledger.agent_server.records import Assistant, MultitaskStrategy, Run, Thread
from holdover.ledger.agent_server.resuming import Reply
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.calls import recorded
from holdover.ledger.execution.abandoned import EDIT
from holdover.ledger.fleet import restores
from holdover.ledger.requests import backlog, controls, forking, submissions
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.ledger.requests.submissions import Submission, Timing
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Locked, Transaction
from holdover.ledger.state import checkpoints
from holdover.ledger.state.branches import Node, Tree, forks_on
from holdover.records import Status
from holdover.run_settings import RunSettings


@dataclass(frozen=True)
class RunRequest:
    """It is plain JSON, so that a cron can keep it. Its assistant's settings go under its own."""

    run_id: str
    thread_id: str
    assistant_id: str
    # None is the operator, who acts for the thread's user.
    user: str | None
    by: str
    # None goes on from the thread's state.
    input: Any = None
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    # Fields of `RunSettings`.
    settings: dict[str, Any] = field(default_factory=dict)
    # What clients get back as the run's `kwargs`.
    kwargs: dict[str, Any] = field(default_factory=dict)
    multitask_strategy: MultitaskStrategy = "enqueue"
    after_seconds: float = 0
    checkpoint_id: str | None = None
    makes_thread: bool = False
    is_temporary: bool = False
    traceparent: str | None = None


@dataclass(frozen=True)
class Command:
    replies: Sequence[Reply] = ()
    # Its `update` and its `goto`, as the saver stores a task's writes.
    writes: Sequence[Any] = ()
    has_goto: bool = False


def start(
    tx: Transaction,
    request: RunRequest,
    scope: Scope | None = None,
    command: Command | None = None,
    limit: BacklogLimit | None = None,
) -> Run:
    """The `run_id` is new. `scope` says which threads the caller reaches."""
    assistant = assistants.get(tx, request.assistant_id, Scope())
    about = _about(assistant)
    thread, is_new = _thread_for(tx, request, scope or Scope(), about)
    thread, unfinished = (thread, []) if is_new else runs.lock_to_change(tx, thread)
    begun = _Start(tx, request, command or Command(), assistant, thread, unfinished).begin()
    if thread.agent != assistant.graph_id:
        tx.update(tables.threads, thread=thread.thread, agent=assistant.graph_id)
    threads.merge_into_locked(tx, thread, about)
    backlog.enforce(tx, limit)
    fields = {name: begun.get(name) for name in Run.__dataclass_fields__}
    return Run(**fields | {"thread_id": thread.thread_id, "status": "pending"})  # type: ignore[arg-type]


def _about(assistant: Assistant) -> dict[str, str]:
    """What a run and its thread get in their metadata."""
    return {"graph_id": assistant.graph_id, "assistant_id": assistant.assistant_id}


def _thread_for(
    tx: Transaction, request: RunRequest, scope: Scope, about: Mapping[str, str]
) -> tuple[Thread, bool]:
    if request.makes_thread:
        metadata = {**request.metadata, **about}
        made = threads.create(
            tx, request.thread_id, request.user, metadata, is_temporary=request.is_temporary
        )
        if made:
            return made, True
    return threads.get(tx, request.thread_id, scope), False


@dataclass
class _Start:
    tx: Transaction
    request: RunRequest
    command: Command
    assistant: Assistant
    thread: Thread
    # Oldest first. Only the first can have started.
    unfinished: list[Locked]

    @property
    def _who(self) -> dict[str, Any]:
        return {"user": self.request.user, "by": self.request.by}

    def begin(self) -> dict[str, Any]:
        """Returns the run's row."""
        tx, request = self.tx, self.request
        busy = [each for each in self.unfinished if each.status is not Status.WAITING]
        if busy and request.multitask_strategy == "reject":
            raise Conflict(
                "The thread has a run that has not ended. Wait for it, or choose another "
                "multitask_strategy."
            )
        if self.command.replies:
            return self._answer(busy)
        if request.input is not None and request.checkpoint_id is None:
            return self._add(busy)
        tree, waits = Tree(tx, self.thread.thread), request.multitask_strategy == "enqueue"
        is_behind = waits and busy != self._not_yet_due()
        if request.input is not None and self._is_at_head(tree) and not is_behind:
            return self._add(busy)
        if busy and waits:
            raise Conflict(
                "A run that goes on from a checkpoint cannot wait behind another. Wait until "
                "that has ended, or choose the multitask_strategy 'interrupt'."
            )
        if busy:
            self._make_way(busy, None)
            tree = Tree(tx, self.thread.thread)
        if request.input is None and self._is_at_head(tree) and (stopped := self._stopped()):
            return self._go_on(stopped)
        start_id = request.checkpoint_id or tree.heads().get("")
        if start_id is None:
            raise InvalidInput("The thread has no state to go on from. Give the run an input.")
        return self._fork(tree, branching.node_of(tree, start_id))

    def _is_at_head(self, tree: Tree) -> bool:
        head = tree.heads().get("")
        parked = [each.operation_id for each in self.unfinished if each.status is Status.WAITING]
        inner = tree.subgraph_heads(parked[0]).values() if parked else ()
        return self.request.checkpoint_id in (None, head, tree.original_of(head), *inner)

    def _add(self, busy: list[Locked]) -> dict[str, Any]:
        overtaken = self._not_yet_due() if self.request.multitask_strategy == "enqueue" else []
        self.unfinished = [each for each in self.unfinished if each not in overtaken]
        for each in overtaken:
            lifecycle.hold_back(self.tx, each)
        operation = self._submit(self.request.input)
        for each in overtaken:
            submissions.put_last(self.tx, each)
        if overtaken:
            lifecycle.release_successor(self.tx, self.thread.thread)
        if self.request.multitask_strategy != "enqueue":
            self._make_way(busy, operation)
        parked = [each for each in self.unfinished if each.status is Status.WAITING]
        lifecycle.cancel_each(self.tx, parked, **self._who, replaced_by=operation.operation_id)
        return self._record(operation)

    def _not_yet_due(self) -> list[Locked]:
        """Delayed runs that would start later than this one, and so let it go first."""
        tx, own_start = self.tx, self.tx.after(self.request.after_seconds)
        return [
            each
            for each in self.unfinished
            if each.open_runs
            and not each.token
            and each.start_at
            and each.start_at > own_start
            # Forks and restores know an operation by its number.
            and each.operation_id not in forks_on(tx, each.thread_id)
            and restores.affecting(tx, each.operation_id) is None
        ]

    def _fork(self, tree: Tree, start: Node) -> dict[str, Any]:
        tx, takes_input = self.tx, self.request.input is not None
        given = self.request.input if takes_input else forking.input_of(tx, start.operation_id)
        operation = self._submit(given)
        lifecycle.cancel_each(tx, self.unfinished, **self._who, replaced_by=operation.operation_id)
        copy_id = branching.branch_off(
            tx, tree, start, operation, takes_input=takes_input, **self._who
        )
        if not takes_input:  # As in LangGraph, it does not pause where it goes on from.
            early = {
                each.ask.content_digest: [each.action, each.content, *self._who.values()]
                for each in self.command.replies
            }
            settings = asdict(replace(self._settings, passes_pause_at=copy_id, early_answers=early))
            tx.update(tables.inputs, operation_id=operation.operation_id, run_settings=settings)
        checkpoints.add_command(tx, operation.thread_id, copy_id, self.command.writes)
        return self._record(operation)

    def _stopped(self) -> Locked | None:
        """The operation that has parked or failed at the thread's head, if this run fits it."""
        tx, (operations, thread) = self.tx, (tables.operations, self.thread.thread)
        last = select(operations.c.operation_id).filter_by(thread=thread)
        found = tx.lock(tx.execute(last.order_by(operations.c.number.desc()).limit(1)).scalars())
        for operation in found:
            fits = self._is_own(operation) and operation.agent == self.assistant.graph_id
            has_stopped = operation.status in (Status.WAITING, Status.FAILED, Status.EXPIRED)
            if fits and has_stopped and not self.command.has_goto:
                return operation
        return None

    def _answer(self, busy: list[Locked]) -> dict[str, Any]:
        tx, asker = self.tx, self.command.replies[0].question.operation_id
        operation = tx.operation(asker)
        if resuming.asker_on(tx, self.thread.thread) != asker:
            raise Conflict(resuming.NOTHING_TO_RESUME)
        if operation.agent != self.assistant.graph_id:
            raise Conflict(f"The interrupt is from {operation.agent!r}. Resume with that graph.")
        if self.request.checkpoint_id and not self._is_at_head(Tree(tx, self.thread.thread)):
            raise Conflict("The thread has gone on from that checkpoint. Read its state again.")
        if operation.status.finished:  # It is an edit.
            tree = Tree(tx, self.thread.thread)
            return self._fork(tree, branching.node_of(tree, str(tree.heads()[""])))
        if self.command.writes and not (self._is_own(operation) and operation not in busy):
            raise Conflict(
                "A resume may change the state only of its own user's run, and only while that "
                "is interrupted. Send the answer alone."
            )
        made = recorded.of_operation(tx, asker).values() if self.command.has_goto else ()
        if call := next((each for each in made if each.may_have_had_an_effect), None):
            raise Conflict(
                f"The run has called {call.name}, and might do so again after a `goto`. Send the "
                "answer or the `goto` alone."
            )
        if self.request.multitask_strategy != "enqueue":
            self._make_way([each for each in busy if each is not operation], None)
        return self._go_on(operation)

    def _go_on(self, operation: Locked) -> dict[str, Any]:
        tx, request = self.tx, self.request
        if request.after_seconds:
            tx.change(operation, start_at=tx.after(request.after_seconds))
        if self.command.writes:
            if (head := checkpoints.last_of_thread(tx, operation.thread_id)) is None:
                raise NotFound("The thread has no state to update.")
            checkpoints.add_command(tx, operation.thread_id, head[0], self.command.writes)
        self._renew_settings(operation)
        row = self._record(operation)
        if self.command.replies or operation.status is Status.WAITING:
            resuming.resume(tx, operation, self.command.replies, request.user, request.by)
        else:
            controls.retry(tx, operation.operation_id, request.user, request.by)
        return row

    def _renew_settings(self, operation: Locked) -> None:
        """Somebody else, such as an approver, chooses only what their stream shows."""
        given = select(tables.inputs).filter_by(operation_id=operation.operation_id)
        stored, new = self.tx.execute(given).one(), self._settings
        old = RunSettings(**stored.run_settings) if stored.run_settings else None
        context = stored.context or {}
        if self._is_own(operation):
            context |= self.request.context
            is_same_user = self.request.user == operation.user
            kept = {} if old is None or is_same_user else {"auth_user": old.auth_user}
            new = replace(new, **kept, passes_pause_at=old and old.passes_pause_at)  # type: ignore[arg-type]
        else:
            old = old or RunSettings(new.run_id, new.assistant_id, new.thread_id)
            shown = {"stream_modes": new.stream_modes, "stream_subgraphs": new.stream_subgraphs}
            new = replace(old, run_id=new.run_id, **shown)  # type: ignore[arg-type]
        self.tx.update(
            tables.inputs,
            operation_id=operation.operation_id,
            context=context or None,
            run_settings=asdict(new),
            stream=True if new.stream_modes else stored.stream,
        )

    def _is_own(self, operation: Locked) -> bool:
        return self.request.user in (None, operation.user)

    def _make_way(self, busy: list[Locked], heir: Locked | None) -> None:
        if self.request.multitask_strategy == "rollback":
            for operation in reversed(busy):
                branching.roll_back(self.tx, operation, heir, **self._who)
        else:
            lifecycle.cancel_each(self.tx, busy, **self._who, replaced_by=self.request.run_id)

    def _submit(self, given: Any) -> Locked:
        request, assistant, settings = self.request, self.assistant, self._settings
        delay = timedelta(seconds=request.after_seconds)
        context = assistant.config.get("configurable", {}) | assistant.context | request.context
        job = Submission(
            request.run_id,
            assistant.graph_id,
            given,
            request.user or self.thread.user,
            self.thread.thread,
            context or None,
            timing=Timing(delay, None) if delay else None,
            traceparent=request.traceparent,
            labels={EDIT: "goto"} if self.command.has_goto else None,
            stream=bool(settings.stream_modes),
            by=request.by,
            run_settings=asdict(settings),
            open_runs={},
        )
        is_first = all(each.status.finished for each in self.unfinished)
        return submissions.append(self.tx, job, is_first=is_first)

    @cached_property
    def _settings(self) -> RunSettings:
        request, config, own = self.request, self.assistant.config, self.request.settings
        merged: dict[str, Any] = {
            "metadata": self.assistant.metadata
            | self.thread.metadata
            | config.get("metadata", {})
            | request.metadata,
            "tags": [*config.get("tags", ()), *own.get("tags", ())],
            **{n: own.get(n) or config.get(n) for n in ("recursion_limit", "max_concurrency")},
        }
        named = request.run_id, self.assistant.assistant_id, request.thread_id
        return RunSettings(*named, **own | merged)

    def _record(self, operation: Locked) -> dict[str, Any]:
        request, assistant = self.request, self.assistant
        return run_ends.begin(
            self.tx,
            operation,
            request.run_id,
            assistant_id=assistant.assistant_id,
            metadata=self._settings.metadata | _about(assistant),
            kwargs=request.kwargs | ({"input": None} if request.input is None else {}),
            multitask_strategy=request.multitask_strategy,
        )
