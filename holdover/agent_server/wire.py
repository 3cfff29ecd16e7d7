"""The JSON of requests and responses."""

import json
import re
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict

from holdover.tasks.endings.results import plain

# In JSON: a backslash or a pair of surrogates, which stay, or else a lone surrogate.
_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


class Body(BaseModel):
    """The body of a request. A field that Holdover does not honour is refused by name."""

    model_config = ConfigDict(extra="forbid")


def respond(value: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(
        readable(json.dumps(plain(value))), headers=headers, media_type="application/json"
    )


def readable(text: str) -> str:
    """Replace the lone surrogates in JSON text, as the Python SDK would refuse the whole text."""
    return _ESCAPES.sub(lambda found: found[1] or "\ufffd", text) if "\\ud" in text else text
