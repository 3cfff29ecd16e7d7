"""What a tool can ask for: its call, with its drafts, and the transaction that records it."""

import inspect
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from fastmcp.dependencies import Dependency
from fastmcp.tools import FunctionTool, Tool
from sqlalchemy import Connection

from holdover.servers import records
from holdover.servers.database import Database
from holdover.servers.requests import CallRequest

T = TypeVar("T")


class Call:
    """The call that a tool is running. Get it with a parameter `call: Call = CurrentCall`.

    Attributes:
        id (str): The call's ID. It is the same in every round and repeat, so you can pass it on as
            an idempotency key.
        operation_id (str | None): The ID of the job that makes the call.
    """

    def __init__(
        self, request: CallRequest, drafts: dict[str, Any], database: Database | None = None
    ) -> None:
        self.id = request.call_id
        self.operation_id = request.operation_id
        self._drafts = drafts
        # A tool with a `Transaction` gets no database, as its drafts commit with its own rows.
        self._database = database

    def draft(self, name: str, make: Callable[[], T]) -> T:
        """Run `make` once for this call, and return its first value in every later round.

        The value is stored as JSON under `name`, so a tuple comes back as a list.
        """
        if name not in self._drafts:
            value = _through_json(make())
            if self._database:
                value = self._database.transact(records.keep_draft, self.id, name, value)
            self._drafts[name] = value
        return cast(T, _through_json(self._drafts[name]))

    async def adraft(self, name: str, make: Callable[[], Awaitable[T]]) -> T:
        """As `draft`, for async tools."""
        if name not in self._drafts:
            value = _through_json(await make())
            if self._database:
                value = await self._database.briefly(records.keep_draft, self.id, name, value)
            self._drafts[name] = value
        return cast(T, _through_json(self._drafts[name]))


running_call: ContextVar[Call | None] = ContextVar("holdover_call", default=None)
running_transaction: ContextVar[Connection | None] = ContextVar("holdover_db", default=None)


class _Running(Dependency[T]):
    def __init__(self, name: str, variable: ContextVar[T | None]) -> None:
        self._name = name
        self._variable = variable

    async def __aenter__(self) -> T:
        if (value := self._variable.get()) is None:
            raise RuntimeError(
                f"{self._name} must be the default of a parameter of a DurableServer's own tool."
            )
        return value


CurrentCall = cast(Call, _Running("CurrentCall", running_call))
"""As the default of a tool's parameter, gives the tool its `Call`."""
Transaction = cast(Connection, _Running("Transaction", running_transaction))
"""As the default of a tool's parameter, gives the tool a SQLAlchemy `Connection`.

What the tool writes there is committed together with the record of its result.
"""


def takes(tool: Tool, default: object) -> bool:
    if not isinstance(tool, FunctionTool):
        return False
    return any(each.default is default for each in inspect.signature(tool.fn).parameters.values())


def _through_json(value: Any) -> Any:
    return json.loads(json.dumps(value))
