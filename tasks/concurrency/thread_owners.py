"""Tracks which node has handed work to a plain thread or to a thread pool.

Only the owner is carried to the thread, and not the node's other context variables. Libraries keep
connections and transactions in those, and would then share them between threads.
"""

import functools
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from types import MethodType
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.errors import GraphInterrupt

T = TypeVar("T")

# An attribute of a queue: the one node that has put items in it, or `_SEVERAL_NODES`.
_FED_BY = "_holdover_fed_by"
_SEVERAL_NODES = "several"
# An attribute of a queue: its `_Takers`.
_TAKERS = "_holdover_takers"


class _Takers(threading.local):
    """Tells whether the running thread takes items from a queue."""

    has_this_thread = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Takers, ()  # A subclass of Queue may pickle or copy its attributes.


class Owner(Generic[T]):
    """The node that one thread, or one task of a pool, works for."""

    def __init__(self, node: Hashable, position: T) -> None:
        self.node = node
        # This is None once the node has ended, so a lasting thread keeps no attempt in memory.
        self.position: T | None = position
        # The node ended unfinished. When it runs again, it hands out the same work again.
        self.is_abandoned = False

    def end(self, *, has_finished: bool) -> None:
        if self.position is not None:
            self.is_abandoned = not has_finished
            self.position = None

    def disown(self) -> None:
        """The thread serves other nodes too, so nothing tells whose work it is doing."""
        self.node, self.position, self.is_abandoned = _SEVERAL_NODES, None, False


current_owner: ContextVar[Owner[Any] | None] = ContextVar("holdover_owner", default=None)
_is_submitting: ContextVar[bool] = ContextVar("holdover_is_submitting", default=False)


class Owners:
    """The owners of one attempt, by the ID of the node's task. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A finalizer may start a thread while this is held.
        self._by_task = defaultdict[str, WeakSet[Owner[Any]]](WeakSet)
        self._has_finished: bool | None = None

    def add(self, task_id: str, owner: Owner[Any]) -> None:
        with self._lock:
            if self._has_finished is None:
                self._by_task[task_id].add(owner)
            else:
                owner.end(has_finished=self._has_finished)

    def end_task(self, task_id: str, *, has_finished: bool) -> None:
        with self._lock:
            for owner in self._by_task.pop(task_id, ()):
                owner.end(has_finished=has_finished)

    def end_all(self, *, has_finished: bool) -> None:
        with self._lock:
            self._has_finished = has_finished
        for task_id in list(self._by_task):
            self.end_task(task_id, has_finished=has_finished)


class Nodes(Protocol):
    """What this module needs to know about the node whose code is running."""

    def current(self) -> Hashable | None:
        """A key for the node, which holds no reference to its attempt. None outside a node."""

    def new_owner(self) -> Owner[Any] | None:
        """The owner of work that the running code hands to a thread."""

    def on_thread_halted(self, owner: Owner[Any]) -> None:
        """Called when a halt has ended a thread before that thread could report to its node."""


def install(nodes: Nodes) -> None:
    """Patches the standard library's threads, thread pools and queues."""
    _follow_pools(nodes)
    _follow_threads(nodes)
    _watch(queue.Queue, nodes)
    # The stock class is written in C, and takes neither attributes nor other methods.
    simple = type("SimpleQueue", (queue.SimpleQueue,), {"__module__": "queue"})
    _watch(simple, nodes)
    vars(queue).update(SimpleQueue=simple)


def _run_for(owner: Owner[Any], work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    token = current_owner.set(owner)
    try:
        return work(*args, **kwargs)
    finally:
        current_owner.reset(token)


def _follow_pools(nodes: Nodes) -> None:
    """Each task of a pool has its own owner, as jobs may share the pool and its threads."""
    stock: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(stock)
    def submit(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        # LangChain's pool carries the whole context by itself.
        if not isinstance(pool, ContextThreadPoolExecutor) and (owner := nodes.new_owner()):
            work = functools.partial(_run_for, owner, work)
        token = _is_submitting.set(True)
        try:
            return stock(pool, work, *args, **kwargs)
        finally:
            _is_submitting.reset(token)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]


def _follow_threads(nodes: Nodes) -> None:
    stock = threading.Thread.start

    @functools.wraps(stock)
    def start(thread: threading.Thread) -> None:
        if thread.ident is None and not _is_submitting.get() and (owner := nodes.new_owner()):
            _give_owner(thread, owner, nodes)
        stock(thread)

    threading.Thread.start = start  # type: ignore[method-assign,assignment]


def _give_owner(thread: threading.Thread, owner: Owner[Any], nodes: Nodes) -> None:
    stock = thread.run

    def run(_: threading.Thread) -> None:
        try:
            _run_for(owner, stock)
        except GraphInterrupt:
            nodes.on_thread_halted(owner)
        finally:
            vars(thread).pop("run", None)  # The thread and this function refer to each other.

    # It must be a method. Sentry also patches `start`, and calls `run` with the thread as `self`.
    vars(thread)["run"] = MethodType(run, thread)


def _watch(kind: type[Any], nodes: Nodes) -> None:
    """A thread loses its owner when it takes work from a queue that another node feeds."""
    stock_put, stock_get = kind.put, kind.get

    def put(self: Any, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if _is_handing_out_work(self):
            # A thread that serves several nodes may pass their work on to further threads.
            node = nodes.current() or ((owner := current_owner.get()) and owner.node)
            if node and vars(self).setdefault(_FED_BY, node) != node:
                vars(self)[_FED_BY] = _SEVERAL_NODES
        stock_put(self, item, block, timeout)

    def get(self: Any, block: bool = True, timeout: float | None = None) -> Any:
        takers = vars(self).get(_TAKERS) or vars(self).setdefault(_TAKERS, _Takers())
        takers.has_this_thread = True
        item = stock_get(self, block, timeout)
        if (owner := current_owner.get()) and vars(self).get(_FED_BY, owner.node) != owner.node:
            owner.disown()
        return item

    kind.put, kind.get = put, get
    kind.put_nowait, kind.get_nowait = queue.Queue.put_nowait, queue.Queue.get_nowait


def _is_handing_out_work(into: Any) -> bool:
    """Whether a `put` may give another thread work that no owner comes with.

    Many queues hold connections or the like. urllib3 and redis-py use a LifoQueue for that. In any
    other, the sign is that the thread which puts an item also takes them.
    """
    is_taker = (takers := vars(into).get(_TAKERS)) and takers.has_this_thread
    return not (is_taker or isinstance(into, queue.LifoQueue) or _is_submitting.get())
