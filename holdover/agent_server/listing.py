"""What the searches of assistants, threads and crons have in common."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field

from holdover.agent_server.wire import Body, respond
from holdover.ledger.agent_server.searching import Page

Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=10**9)]


class PageBody(Body):
    limit: Limit = 10
    offset: Offset = 0
    sort_order: Literal["asc", "desc"] | None = None

    def page(self, sort_by: str) -> Page:
        """Return the page with one extra row, which shows whether another page follows."""
        return Page(sort_by, self.sort_order != "asc", self.offset, self.limit + 1)

    def respond(self, shown: Sequence[Any], found: int) -> Response:
        """As on the Agent Server, the total is exact only on the last page."""
        headers = {"X-Pagination-Total": str(self.offset + found)}
        if found > self.limit:
            headers["X-Pagination-Next"] = str(self.offset + self.limit)
        return respond(shown[: self.limit], headers)


def selected(whole: Mapping[str, Any], names: Collection[str] | None) -> dict[str, Any]:
    return {name: whole[name] for name in names or whole}
