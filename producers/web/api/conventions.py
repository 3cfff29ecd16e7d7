"""What all the API's routes share: their router, common parameters, bodies and responses."""

import json
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response, Security
from fastapi.security import HTTPBearer
from pydantic import (
    BaseModel,
    ConfigDict,
    model_validator,
)

from holdover.errors import MOST_FIELDS_NAMED
from holdover.producers.web import (
    path_names,  # noqa: F401 - it registers `{id:name}`.
)
from holdover.producers.web.problems import MEDIA_TYPE
from holdover.records import to_json


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    fields: dict[str, str] = {}
    index: int | None = None
    operation_id: str | None = None
    limit: str | None = None
    retry_after_seconds: float | None = None


def api_router() -> APIRouter:
    """Makes a router under /api.

    Its security entry is only for OpenAPI: AuthMiddleware checks keys.
    """
    problem = {"content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    return APIRouter(
        prefix="/api",
        dependencies=[Security(HTTPBearer(auto_error=False, description="An API key or a token"))],
        responses={
            "4XX": {"description": "Refused", **problem},
            503: {"description": "Try again", **problem},
        },
        generate_unique_id_function=lambda route: route.name,
    )


User = Annotated[str | None, Query(description="The user that a service or an operator acts for")]
Label = Annotated[list[str] | None, Query(description="NAME=VALUE. It may be repeated")]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _with_few_unknown_fields(cls, given: Any) -> Any:
        """Drops all but the first unknown fields, because Pydantic reports an error for each."""
        if not isinstance(given, dict) or len(given) <= MOST_FIELDS_NAMED:
            return given
        known = {name: given[name] for name in cls.model_fields if name in given}
        return known | dict(islice(given.items(), MOST_FIELDS_NAMED))


def as_json(value: Any, status: int = 200) -> Response:
    """Responds with the JSON that `--json` prints. Pydantic's writer refuses lone surrogates."""
    return Response(json.dumps(to_json(value)), status, media_type="application/json")
