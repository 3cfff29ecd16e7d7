"""Lets a page on another origin call the API. The inbox and /api never pass through here."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from holdover.config.langgraph.http import Cors

# The SDKs read these.
_EXPOSED = [
    "content-location",
    "location",
    "retry-after",
    "x-pagination-next",
    "x-pagination-total",
]
# A page must bring its own key or token, so any origin may try. No cookie is sent.
_DEFAULT = Cors(allow_origins=["*"])


def with_cors(app: ASGIApp, settings: Cors | None) -> ASGIApp:
    cors = settings or _DEFAULT
    return CORSMiddleware(
        app,
        allow_origins=cors.allow_origins,
        allow_origin_regex=cors.allow_origin_regex,
        allow_methods=["*"] if cors.allow_methods is None else cors.allow_methods,
        allow_headers=["*"] if cors.allow_headers is None else cors.allow_headers,
        allow_credentials=cors.allow_credentials,
        allow_private_network=True,
        expose_headers=[*cors.expose_headers, *_EXPOSED],
        max_age=cors.max_age,
    )
