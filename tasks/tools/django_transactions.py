"""Keeps a recorded tool from writing in a Django transaction that was opened outside it.

A call is recorded on the ledger's connection. If that transaction then rolled back, a replay would
give the call's result without its writes.
"""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from holdover.errors import HoldoverError
from holdover.tasks.attempt.running_tool import RunningTool, running_tool
from holdover.tasks.concurrency import django_connections

_COMMENTS_AND_QUOTES = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`""", re.DOTALL)
_READS = {"SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "DESCRIBE", "PRAGMA", "SET"}
_CONTROLS = {"SAVEPOINT", "RELEASE", "ROLLBACK", "LOCK", "DECLARE", "FETCH", "CLOSE"}


class OuterTransactions:
    """Watches the transactions that are open as a tool begins."""

    def __init__(self, tool: RunningTool, name: str) -> None:
        # Set once the tool has tried to write, even if it then caught the error.
        self.refusal: str | None = None
        self._tool, self._name = tool, name
        # Each connection, with the number of `on_commit` callbacks that it had at first.
        self._watched: list[tuple[Any, int]] = []
        self._is_over = False
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def refusing_writes(self, *, is_async: bool) -> Iterator[None]:
        if django_connections.is_in_use():
            if is_async:
                django_connections.run_before_async_queries(self._watch)
            else:
                self._watch()
        try:
            yield
        finally:
            with self._lock:
                self._is_over = True
            for connection, callbacks in self._watched:
                connection.execute_wrappers.remove(self._check)
                if len(connection.run_on_commit) > callbacks:  # A rollback would drop these too.
                    self._refuse("use on_commit()")

    def _watch(self) -> None:
        with self._lock:
            for connection in django_connections.of_this_thread():
                if _is_in_transaction(connection) and not self._is_over:
                    # It goes first, as Django's `execute_wrapper` removes whichever is last.
                    connection.execute_wrappers.insert(0, self._check)
                    self._watched.append((connection, len(connection.run_on_commit)))

    def _check(
        self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any
    ) -> Any:
        if running_tool.get() is self._tool and is_write(_text_of(sql, context["connection"])):
            self._refuse("write")
            raise HoldoverError(self.refusal)
        return execute(sql, params, many, context)

    def _refuse(self, action: str) -> None:
        self.refusal = self.refusal or (
            f"{self._name} tried to {action} in a Django transaction that was opened outside it. "
            "A rollback would undo that while the call counted as done, so it was refused. "
            "Move transaction.atomic() into the tool."
        )


def is_write(sql: str) -> bool:
    """Whether the SQL may write. A function that writes when it is selected goes unnoticed."""
    for statement in _COMMENTS_AND_QUOTES.sub(" ", sql).upper().split(";"):
        words = re.findall(r"\w+", statement)
        if words and words[0] not in _READS | _CONTROLS:
            return True
        # WITH and EXPLAIN can hold a write, but SELECT FOR UPDATE is none.
        if {"INTO", "DELETE"} & set(words) or {"UPDATE", "SET"} <= set(words):
            return True
    return False


def _is_in_transaction(connection: Any) -> bool:
    if blocks := connection.atomic_blocks:
        # TestCase marks its own blocks, which Django overlooks for `durable=True` too.
        return not all(getattr(block, "_from_testcase", False) for block in blocks)
    # Without AUTOCOMMIT there is always a transaction, and the tool has to commit it itself.
    is_open = connection.connection is not None
    return is_open and connection.settings_dict["AUTOCOMMIT"] and not connection.autocommit


def _text_of(sql: Any, connection: Any) -> str:
    if hasattr(sql, "as_string"):  # psycopg composes statements from objects.
        return str(sql.as_string(connection.connection))
    return sql.decode(errors="replace") if isinstance(sql, bytes) else str(sql)
