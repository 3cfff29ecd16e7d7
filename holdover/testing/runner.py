"""Takes one job to its end, or to a question that the test has no answer for."""

import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from holdover.config import Config
from holdover.errors import InvalidInput, suggest
from holdover.ledger.calls.records import CallRecord
from holdover.producers.client import Client
from holdover.records import Operation, Question, RequestType
from holdover.tasks.agents.building import load_source
from holdover.tasks.attempt.fault_points import Boundary, Tripwire
from holdover.testing.script import Run, ToolCall
from holdover.testing.scripted_model import Script, StandIn, Turn
from holdover.testing.worker import HurriedDatabase, Worker

Answer = str | tuple[str, Mapping[str, Any]]
Answers = Mapping[str, Answer | list[Answer]]

_MOST_ATTEMPTS = 200
_ANSWERABLE = [kind for kind in get_args(RequestType) if kind != "consent"]


def run(
    config: Config,
    agent: str,
    prompt: str | None = None,
    *,
    input: dict[str, Any] | None = None,
    user: str | None = None,
    model: Sequence[Turn] | None = None,
    answers: Answers | None = None,
    crash: str | None = None,
    crash_tool: str | None = None,
    crash_round: int = 1,
) -> Run:
    __tracebackhide__ = True
    _check_choice("boundary", crash, [each.value for each in Boundary])
    for request_type in answers or {}:
        _check_choice("type of question", request_type, _ANSWERABLE)
    script = Script(model or [])
    with contextlib.ExitStack() as exits:
        client = exits.enter_context(Client(config))
        operation_id = client.submit(agent, prompt, input=input, user=user).operation_id
        if model is not None:
            exits.enter_context(script.playing())
        stands_in = model is not None and config.agents[agent].model is not None
        sources = {agent: StandIn() if stands_in else load_source(config, agent)}
        job = _Job(client, operation_id, answers or {})
        shifts = _Shifts(
            config, sources, Boundary(crash) if crash else None, (crash_tool, crash_round)
        )
        exits.callback(shifts.close)
        for _ in range(_MOST_ATTEMPTS):
            script.new_attempt()
            shifts.run_attempt(operation_id)
            if not job.goes_on():
                break
        else:
            raise AssertionError(f"The job is still going after {_MOST_ATTEMPTS} attempts.")
        operation, history = client.status(operation_id), list(client.history(operation_id))
    if shifts.boundary:
        raise AssertionError(f"The job never reached {crash}. {_how_it_stands(operation)}")
    tools = frozenset(shifts.tool_names | {call.tool for call in shifts.sent})
    return Run(operation, history, job.asked, shifts.sent, tools)


class _Job:
    def __init__(self, client: Client, operation_id: str, answers: Answers) -> None:
        self.asked: list[Question] = []
        self._client = client
        self._operation_id = operation_id
        self._answers = answers
        self._given: Counter[str] = Counter()

    def goes_on(self) -> bool:
        operation = self._client.status(self._operation_id)
        self.asked += operation.questions
        answered = [self._answer(question) for question in operation.questions]
        return not operation.status.finished and all(answered)

    def _answer(self, question: Question) -> bool:
        kind = question.request_type
        answer = self._answers.get(kind, [])
        if isinstance(answer, list):
            if self._given[kind] >= len(answer):
                return False
            answer = answer[self._given[kind]]
        self._given[kind] += 1
        action, content = (answer, {}) if isinstance(answer, str) else answer
        self._client.answer(question.question_id, action, content)
        return True


class _Shifts:
    """One worker, and after its crash another."""

    def __init__(
        self,
        config: Config,
        sources: dict[str, Any],
        boundary: Boundary | None,
        aim: tuple[str | None, int],
    ) -> None:
        self.boundary = boundary
        self.sent: list[ToolCall] = []
        self.tool_names: set[str] = set()
        self._config, self._sources, self._aim = config, sources, aim
        self._database = HurriedDatabase(config)
        self._worker = self._new_worker()

    def run_attempt(self, operation_id: str) -> None:
        self._database.skip_wait(operation_id)
        self._worker.run_attempt(operation_id)
        self.tool_names |= self._worker.tool_names
        if self._worker.has_crashed:
            self.boundary = None
            self._worker.close()
            self._worker = self._new_worker()

    def close(self) -> None:
        self._worker.close()
        self._database.close()

    def _new_worker(self) -> Worker:
        def tripwire(crash: Callable[[object], None]) -> Tripwire:
            return Tripwire(self.boundary, *self._aim, self._note_send, crash)

        return Worker(self._config, self._database, self._sources, tripwire)

    def _note_send(self, call: CallRecord) -> None:
        self.sent.append(ToolCall(call.name, call.arguments))


def _check_choice(what: str, given: str | None, known: Sequence[str]) -> None:
    if given is not None and given not in known:
        raise InvalidInput(f"There is no {what} {given!r}. {suggest(given, known)}")


def _how_it_stands(operation: Operation) -> str:
    details = [question.message for question in operation.questions]
    details += [operation.error.message] if operation.error else []
    return " ".join([f"It is {operation.status}.", *details])
