"""Who makes a request, and what they may reach."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request

from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.requests.backlog import BacklogLimit


@dataclass(frozen=True)
class Access:
    # Whom the request is made for. None means the operator.
    user: str | None
    # How history names the caller.
    by: str
    # A key that acts for one user. It reaches only that user's own, and obeys `user_context`.
    is_confined: bool = False
    # What the project's `Auth` gave for the user, as JSON.
    auth_user: dict[str, Any] | None = None
    limit: BacklogLimit | None = None
    # The request's headers that `http.configurable_headers` passes to a run's `configurable`.
    headers: dict[str, str] = field(default_factory=dict)

    async def authorize(self, resource: str, action: str, value: dict[str, Any]) -> Scope:
        """Raises Forbidden, or says what the caller reaches. A handler may change `value`."""
        return Scope(self.user if self.is_confined else None)


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


TheAccess = Annotated[Access, Depends(_access)]
