"""The JSON of requests and responses."""

import json
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict

from holdover.tasks.endings.results import plain


class Body(BaseModel):
    """A field that Holdover does not honour is refused by name."""

    model_config = ConfigDict(extra="forbid")


def respond(value: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(plain(value)), headers=headers, media_type="application/json")
