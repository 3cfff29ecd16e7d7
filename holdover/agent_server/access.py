"""Who makes a request, and what they may reach."""

import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request

from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.requests.backlog import BacklogLimit

# The key of the `Access` in a request's scope. `request.state` is not used, as the project's
# middleware shares it.
ACCESS = "holdover.access"

# Given a resource, an action and a value, it refuses, or returns a filter on metadata.
Handlers = Callable[[str, str, dict[str, Any]], Awaitable[Mapping[str, Any]]]


@dataclass(frozen=True)
class Access:
    # Whom the request is made for. None means the operator.
    user: str | None
    # How history names the caller.
    by: str
    # True for a key that acts for one user. It reaches only that user's rows, and obeys
    # `user_context`.
    is_confined: bool = False
    # What the project's `Auth` gave for the user, as JSON.
    auth_user: dict[str, Any] | None = field(default=None, repr=False)
    limit: BacklogLimit | None = None
    # The request's headers that `http.configurable_headers` passes to a run's `configurable`.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # The handlers of the project's `Auth`, bound to this user.
    handlers: Handlers | None = None
    # Gives the ID of a new run or thread. A graph's request gets the same ones in a replay.
    new_id: Callable[[], str] = field(default=lambda: str(uuid.uuid4()))
    # True if the request comes from a graph, so what it creates under such an ID may exist already.
    may_be_replay: bool = False
    # Whether a user may give a context this key and value, beyond `user_context`.
    may_set: Callable[[str, Any], bool] = field(default=lambda key, value: False)

    async def authorize(self, resource: str, action: str, value: dict[str, Any]) -> Scope:
        """Raises Forbidden, or says what the caller reaches. A handler may change `value`."""
        filters = await self.handlers(resource, action, value) if self.handlers else {}
        return Scope(self.user if self.is_confined else None, filters, self.auth_user is not None)


# The project's own code, where it acts for no caller: its `Auth`, its lifespan, its open routes.
PROJECT = Access(None, "the project's code")


async def _access(request: Request) -> Access:
    access: Access = request.scope[ACCESS]
    return access


TheAccess = Annotated[Access, Depends(_access)]
