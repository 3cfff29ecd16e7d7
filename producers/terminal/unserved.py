"""Says when a job would wait because no worker can run it."""

from holdover.producers.client import Client
from holdover.producers.delay_wording import no_worker
from holdover.producers.terminal.hints import command_line
from holdover.producers.terminal.output import Styled, say
from holdover.records import Operation, Status


def warn_if_no_worker(client: Client, operation: Operation) -> None:
    if operation.status is Status.QUEUED:
        warn_if_unserved(client, {operation.agent}, "the job waits")


def warn_if_unserved(client: Client, agents: set[str], effect: str) -> None:
    alive = [worker for worker in client.workers() if worker.status == "alive"]
    if not (unserved := agents.difference(*(worker.agents for worker in alive))):
        return
    start = f"`{command_line(client.config, 'up')}` or `{command_line(client.config, 'worker')}`"
    cause = (
        f"{no_worker(min(unserved))} (workers read the config only at startup)"
        if alive
        else no_worker(None)
    )
    say(Styled(f"{cause}, so {effect}. Start one with {start}.", "yellow"), err=True)
