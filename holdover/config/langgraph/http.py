"""`http`, `auth` and `webhooks` in `langgraph.json`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from holdover.config.langgraph.sections import Reference, Section
from holdover.config.tables import Count, invalid


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise invalid(f"this is not a regular expression: {error}") from None
    return pattern


def _prefix(prefix: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", prefix):
        raise invalid('write a path such as "/api"')
    return prefix.rstrip("/")


class Cors(Section):
    """None stands for a key that the file leaves out."""

    allow_origins: list[str] = []
    allow_origin_regex: Annotated[str, AfterValidator(_pattern)] | None = None
    allow_methods: list[str] | None = None
    allow_headers: list[str] | None = None
    allow_credentials: bool = False
    expose_headers: list[str] = []
    max_age: Annotated[int, Field(ge=0)] = 600


class HeaderPatterns(Section):
    includes: list[str] = []
    excludes: list[str] = []


class Http(Section):
    # Holdover has none of these routes, and logs no headers.
    ignored = ("disable_a2a", "disable_mcp", "disable_ui", "logging_headers")

    app: Reference | None = None
    cors: Cors | None = None
    disable_assistants: bool = False
    disable_threads: bool = False
    disable_runs: bool = False
    disable_store: bool = False
    disable_meta: bool = False
    disable_webhooks: bool = False
    configurable_headers: HeaderPatterns | None = None
    enable_custom_route_auth: bool = False
    middleware_order: Literal["auth_first", "middleware_first"] = "middleware_first"
    # Empty, or a path with no slash at its end.
    mount_prefix: Annotated[str, AfterValidator(_prefix)] = ""


class AuthCache(Section):
    cache_keys: list[str] = []
    ttl_seconds: Count | None = None
    max_size: Count | None = None


class Auth(Section):
    path: Reference
    disable_studio_auth: bool = False
    openapi: dict[str, object] | None = None
    cache: AuthCache | None = None


class WebhookUrlPolicy(Section):
    require_https: bool = False
    allowed_domains: list[str] = []
    allowed_ports: list[int] = []
    max_url_length: Count | None = None
    # It forbids relative addresses, which Holdover always refuses.
    disable_loopback: bool = False


class Webhooks(Section):
    env_prefix: str = "LG_WEBHOOK_"
    url: WebhookUrlPolicy = WebhookUrlPolicy()
    # As the file has them, with `${{ env.NAME }}` not filled in.
    headers: dict[str, str] = Field(default={}, repr=False)
