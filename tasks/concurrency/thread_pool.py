"""A pool with a thread for each piece of work that is under way, however many there are."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class ElasticPool(ThreadPoolExecutor):
    """It never has more threads than were once busy together.

    The stock pool cannot go without a limit. Since Python 3.12 it loses count of its idle threads
    under load, and starts new ones until the system has none left. An event loop accepts only
    that class, which is why this one derives from it.
    """

    def __init__(self, name: str) -> None:
        super().__init__(1)
        self._name = name
        self._idle: list[ThreadPoolExecutor] = []

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            thread = self._idle.pop()
        except IndexError:
            thread = ThreadPoolExecutor(1, self._name)
        future = thread.submit(work, *args, **kwargs)
        future.add_done_callback(lambda _: self._idle.append(thread))
        return future
