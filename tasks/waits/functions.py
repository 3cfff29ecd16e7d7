"""`holdover.sleep`, `wait_for`, `start` and `join`, for sync nodes and tools."""

from collections.abc import Iterable
from typing import Any

from holdover.moments import Moment
from holdover.records import Child, Operation
from holdover.tasks.waits import steps
from holdover.tasks.waits.reaching import run


def sleep(span: Moment | float) -> None:
    """Park the job for a while. It holds no worker meanwhile.

    The end is fixed when the job first gets here, so running the node again does not move it.

    Args:
        span: Seconds, a `timedelta` or text such as `"3d"`. Or the time to wake at, as a
            `datetime` with a time zone.
    """
    run(steps.sleep(span))


def wait_for(name: str, timeout: Moment | float | None = None) -> Any:
    """Park the job until it gets a signal of this name, and return the signal's data.

    A signal with no data gives `{}`. Only the timeout gives `None`.

    Args:
        timeout: How long to wait, in the forms that `sleep` takes. By default there is no limit.
    """
    return run(steps.wait_for(name, timeout))


def start(
    agent: str,
    prompt: str | None = None,
    *,
    input: dict[str, Any] | None = None,
    context: dict[str, Any] | None = None,
) -> Child:
    """Submit a child job for this job's user, and return its handle at once.

    The child is submitted once, however often the node runs. The arguments are as in
    `Client.submit`.
    """
    return run(steps.start(agent, prompt, input, context))


def join(children: Iterable[Child | str]) -> list[Operation]:
    """Park the job until all these children have finished, and return them in the same order.

    A child that failed raises nothing here, so check each child's `status`.
    """
    return run(steps.join(children))
