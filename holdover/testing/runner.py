"""Runs a job and its children until they finish, or ask something that has no scripted answer."""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from holdover.config import Config
from holdover.errors import InvalidInput, suggest
from holdover.ledger import due_tasks
from holdover.ledger.calls.records import CallRecord
from holdover.ledger.execution import sweeps
from holdover.producers.client import Client
from holdover.records import Operation, Question, RequestType, Status
from holdover.scratch.family import Family, Signals
from holdover.tasks.agents.building import load_source
from holdover.tasks.attempt.fault_points import Boundary, Tripwire
from holdover.tasks.mcp.server_tasks import SHORTEST_POLL_SECONDS
from holdover.testing.script import Run, ToolCall
from holdover.testing.scripted_model import Scripts, StandIn, Turn, Turns
from holdover.testing.worker import HurriedDatabase, Worker

Answer = str | tuple[str, Mapping[str, Any]]
Answers = Mapping[str, Answer | list[Answer] | Callable[[Question], Answer | None]]

_MOST_ATTEMPTS = 1000
_MOST_POLLS = 200
_ANSWERABLE = [kind for kind in get_args(RequestType) if kind != "consent"]


def run(
    config: Config,
    agent: str,
    prompt: str | None = None,
    *,
    input: dict[str, Any] | None = None,
    user: str | None = None,
    model: Sequence[Turn] | Mapping[str, Turns] | None = None,
    answers: Answers | None = None,
    signals: Mapping[str, Sequence[Any]] | None = None,
    crash: str | None = None,
    crash_tool: str | None = None,
    crash_round: int = 1,
) -> Run:
    __tracebackhide__ = True
    _check_choice("boundary", crash, [each.value for each in Boundary])
    for request_type in answers or {}:
        _check_choice("type of question", request_type, _ANSWERABLE)
    for name in model if isinstance(model, Mapping) else ():
        _check_choice("agent", name, list(config.agents))
    scripts = Scripts(model if isinstance(model, Mapping) else {agent: model or []})
    sender = Signals(signals or {})

    @functools.cache
    def source_of(name: str) -> Any:
        stands_in = model is not None and config.agents[name].model is not None
        return StandIn() if stands_in else load_source(config, name)

    with contextlib.ExitStack() as exits:
        client = exits.enter_context(Client(config))
        operation_id = client.submit(agent, prompt, input=input, user=user).operation_id
        if model is not None:
            exits.enter_context(scripts.playing())
        person = _Person(client, answers or {})
        boundary = Boundary(crash) if crash else None
        workers = _Workers(config, source_of, scripts, boundary, (crash_tool, crash_round))
        exits.callback(workers.close)
        family = _play(operation_id, workers, person, sender)
        history = list(client.history(operation_id))
    operation, *children = family.members
    if not (operation.status.finished or family.questions):
        raise AssertionError(f"{family.why_it_is_stuck()} Add one to `signals`.")
    if workers.boundary:
        raise AssertionError(f"The job never reached {crash}. {_how_it_stands(operation)}")
    if operation.status is Status.COMPLETED and (unused := sender.never_awaited()):
        raise AssertionError(f"The job completed, and never waited for the signal {unused[0]!r}.")
    tools = workers.tool_names | {call.tool for call in workers.sent}
    tools |= {f"start__{name}" for name in config.agents}
    asked, skipped = list(person.asked.values()), workers.database.skipped
    return Run(operation, history, asked, workers.sent, frozenset(tools), children, skipped)


def _play(operation_id: str, workers: "_Workers", person: "_Person", signals: Signals) -> Family:
    """One job runs at a time, oldest first. Time moves only when nothing else can."""
    __tracebackhide__ = True
    database = workers.database
    attempts: Counter[str] = Counter()
    while True:
        database.write(sweeps.wake, database.read(sweeps.to_wake))
        family = database.read(Family.read, operation_id)
        if person.answers_any(family.questions) or signals.send_one(database, family):
            continue
        due_at = {
            each.operation_id: moment
            for each in family.having(Status.QUEUED)
            if (moment := database.due_at(each.operation_id))
        }
        if due := [name for name, moment in due_at.items() if moment <= family.now]:
            for name in due:
                attempts[name] += 1
                if attempts[name] > _MOST_ATTEMPTS:
                    raise AssertionError(f"A job is still going after {_MOST_ATTEMPTS} attempts.")
                workers.run_attempt(name)
        elif family.awaits_a_task:
            time.sleep(SHORTEST_POLL_SECONDS)
            attempts.subtract(_wake_to_poll(database, family))
        elif end := min(filter(None, [family.earliest_end, *due_at.values()]), default=None):
            database.skip_to(end)
        else:
            return family


def _wake_to_poll(database: HurriedDatabase, family: Family) -> set[str]:
    """No task watcher runs here, so the jobs poll for themselves. Returns their IDs."""
    agents = {each.agent for each in family.members}
    due = database.write(due_tasks.take_due, agents, _MOST_POLLS)
    for task in due:
        database.write(due_tasks.wake, task.operation_id, task)
    return {task.operation_id for task in due}


class _Person:
    def __init__(self, client: Client, answers: Answers) -> None:
        self.asked: dict[str, Question] = {}
        self._client = client
        self._answers = answers
        self._given: Counter[str] = Counter()

    def answers_any(self, questions: Sequence[Question]) -> bool:
        new = {each.question_id: each for each in questions if each.question_id not in self.asked}
        self.asked |= new
        answered = [self._answer(question) for question in new.values()]
        return any(answered)

    def _answer(self, question: Question) -> bool:
        kind = question.request_type
        scripted = self._answers.get(kind)
        answer: Answer | None
        if isinstance(scripted, list):
            answer = next(iter(scripted[self._given[kind] :]), None)
        else:
            answer = scripted(question) if callable(scripted) else scripted
        if answer is None:
            return False
        self._given[kind] += 1
        action, content = (answer, {}) if isinstance(answer, str) else answer
        self._client.answer(question.question_id, action, content)
        return True


class _Workers:
    """Runs attempts on one worker, and replaces that worker after it has crashed."""

    def __init__(
        self,
        config: Config,
        source_of: Callable[[str], Any],
        scripts: Scripts,
        boundary: Boundary | None,
        aim: tuple[str | None, int],
    ) -> None:
        self.boundary = boundary
        self.sent: list[ToolCall] = []
        self.tool_names: set[str] = set()
        self.database = HurriedDatabase(config)
        self._config, self._source_of, self._scripts, self._aim = config, source_of, scripts, aim
        self._worker = self._new_worker()

    def run_attempt(self, operation_id: str) -> None:
        self._worker.run_attempt(operation_id, self._scripts.new_attempt)
        self.tool_names |= self._worker.tool_names
        if self._worker.has_crashed:
            self.boundary = None
            self._worker.close()
            self._worker = self._new_worker()

    def close(self) -> None:
        self._worker.close()
        self.database.close()

    def _new_worker(self) -> Worker:
        def tripwire(crash: Callable[[object], None]) -> Tripwire:
            return Tripwire(self.boundary, *self._aim, self._note_send, crash)

        return Worker(self._config, self.database, self._source_of, tripwire)

    def _note_send(self, call: CallRecord) -> None:
        self.sent.append(ToolCall(call.name, call.arguments))


def _check_choice(what: str, given: str | None, known: Sequence[str]) -> None:
    if given is not None and given not in known:
        raise InvalidInput(f"There is no {what} {given!r}. {suggest(given, known)}")


def _how_it_stands(operation: Operation) -> str:
    details = [question.message for question in operation.questions]
    details += [operation.error.message] if operation.error else []
    return " ".join([f"It is {operation.status}.", *details])
