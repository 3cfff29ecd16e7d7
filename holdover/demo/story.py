"""What the demo does to its job, step by step."""

from holdover.demo.errors import DemoFailed
from holdover.demo.narrator import Narrator
from holdover.demo.project import AGENT
from holdover.demo.stack import Stack
from holdover.demo.verdict import find_fault
from holdover.producers.terminal.prompts import is_interactive, prompt_for_answer
from holdover.producers.terminal.questions import print_question
from holdover.records import Operation, Question, Status
from holdover.scratch.workspace import open_workspace

OPERATION_ID = "competitor-report"
USER = "you"
_PROMPT = "Compare our competitors, and publish a report."


def run_demo(model: str | None) -> None:
    """Raises DemoFailed unless the job survived both kills and published what was approved."""
    narrator = Narrator()
    narrator.introduce(model)
    with open_workspace("holdover-demo-") as workspace:
        Story(Stack(workspace, model), narrator).tell()


class Story:
    def __init__(self, stack: Stack, narrator: Narrator) -> None:
        self._stack, self._client, self._narrator = stack, stack.client, narrator
        self._killed_mid_job = self._killed_everyone = False
        self._events_told = 0

    def tell(self) -> None:
        self._begin()
        # A real model chooses its own steps, so the story follows the job and not a plan.
        while not (operation := self._follow()).status.finished:
            if operation.status is Status.WAITING:
                self._answer_with_no_workers(operation)
            else:
                self._kill_mid_job(operation)
        events, counts = self._client.history(OPERATION_ID), self._stack.counts()
        self._narrator.timeline(events)
        lost = sum(worker.status == "lost" for worker in self._client.workers())
        self._narrator.outcome(operation, counts, lost)
        if fault := find_fault(operation, events, counts.publications):
            raise DemoFailed(fault)

    def _begin(self) -> None:
        self._narrator.step("Start an MCP server and two workers, and submit a job")
        self._narrator.started(self._stack.server, f"listens on {self._stack.url}")
        self._start_workers(2)
        self._stack.counts()  # It answers once the server is up.
        self._client.submit(AGENT, _PROMPT, operation_id=OPERATION_ID, user=USER)
        self._narrator.tell(f"Submitted {OPERATION_ID}: {_PROMPT!r}")

    def _needs_the_demo(self, operation: Operation) -> bool:
        if operation.status.settled:
            return True
        may_kill = not self._killed_mid_job and operation.worker in self._stack.workers
        return may_kill and self._stack.counts().held_read is not None

    def _kill_mid_job(self, operation: Operation) -> None:
        self._killed_mid_job = True
        self._tell_news()
        self._narrator.step("Kill the worker in the middle of a tool call")
        self._narrator.tell(
            f"The server is slow to read {self._stack.counts().held_read}. Meanwhile:"
        )
        self._narrator.killed(self._stack.kill_worker(str(operation.worker)))
        if not self._stack.workers:
            self._start_workers(1)

    def _answer_with_no_workers(self, operation: Operation) -> None:
        if not self._killed_everyone:
            self._killed_everyone = True
            self._narrator.step("Kill every worker while the job waits for you")
            for name in list(self._stack.workers):
                self._narrator.killed(self._stack.kill_worker(name))
            alive = sum(worker.status == "alive" for worker in self._client.workers())
            self._narrator.left_waiting(self._client.status(OPERATION_ID), alive)
        self._narrator.step("Decide whether to publish")
        for question in operation.questions:
            self._answer(question)
        self._tell_news()
        if not self._stack.workers:
            self._narrator.step("Start a new worker")
            self._start_workers(1)

    def _answer(self, question: Question) -> None:
        if question.request_type != "approval":
            raise DemoFailed(f"The job asked for more than an approval: {question.message}")
        if is_interactive():
            if not prompt_for_answer(self._client, question, USER):
                raise DemoFailed("The input ended with no answer, so the demo stops here.")
            return
        print_question(question)
        # A real model may want to publish a second report.
        action = "decline" if self._stack.counts().publications else "accept"
        self._narrator.answered_itself(action)
        self._client.answer(question.question_id, action, user=USER)

    def _start_workers(self, count: int) -> None:
        for worker in self._stack.start_workers(count):
            self._narrator.started(worker)

    def _follow(self) -> Operation:
        """Tell what the job does, until it ends, asks, or is in the read that is held."""

        def look() -> Operation | None:
            operation = self._client.status(OPERATION_ID)
            self._tell_news()
            return operation if self._needs_the_demo(operation) else None

        return self._stack.until(look, "the job's next step")

    def _tell_news(self) -> None:
        for event in self._client.history(OPERATION_ID, after=self._events_told):
            self._narrator.event(event)
            self._events_told = event.number
