"""The project's own `Auth`: who a request is from, and what its handlers let them do."""

import contextlib
import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, cast

from cachetools import TTLCache
from langgraph_sdk import Auth
from pydantic import BaseModel
from starlette.authentication import AuthenticationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request

from holdover.agent_server.access import Handlers
from holdover.config import Config
from holdover.config.imports import import_named
from holdover.config.langgraph.http import Auth as AuthSettings
from holdover.errors import ConfigError, Forbidden
from holdover.input_checks import check_name
from holdover.tasks.agents.auth_user import AuthUser
from holdover.tasks.concurrency.loops import call_function
from holdover.tasks.internals.langgraph_sdk import authenticator_of, handlers_of
from holdover.telemetry.log import log

_CACHE_SECONDS, _CACHE_SIZE = 60, 1000
_BASE_FIELDS = ("identity", "display_name", "is_authenticated", "permissions")

# What `authenticate` can ask for by name, besides `body`.
_PARAMETERS: dict[str, Callable[[HTTPConnection], Any]] = {
    "request": lambda request: request,
    "scope": lambda request: request.scope,
    "scopes": lambda _: [],
    "path": lambda request: request.scope["path"],
    "method": lambda request: request.scope.get("method", "GET"),
    "path_params": lambda request: request.path_params,
    "query_params": lambda request: request.query_params,
    "headers": lambda request: dict(request.scope["headers"]),
    "authorization": lambda request: request.headers.get("authorization"),
}


class ProjectAuth:
    def __init__(
        self,
        config: Config,
        settings: AuthSettings,
        as_project: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        """The project's functions run inside `as_project`. Raises ConfigError."""
        auth = import_named(config, settings.path)
        if not isinstance(auth, Auth) or (authenticate := authenticator_of(auth)) is None:
            raise ConfigError(
                f"{settings.path!r} must be a langgraph_sdk.Auth with an @auth.authenticate "
                "function. Fix it, or take `auth` out of langgraph.json."
            )
        self._authenticate, self._handlers = authenticate, handlers_of(auth)
        self._as_project = as_project
        self.parameters = _parameters_of(authenticate, settings.path)
        cache = settings.cache
        self._cache_keys = cache.cache_keys if cache else []
        self._cache = TTLCache[tuple[tuple[str, ...], ...], AuthUser](
            (cache and cache.max_size) or _CACHE_SIZE,
            (cache and cache.ttl_seconds) or _CACHE_SECONDS,
        )

    async def authenticate(self, request: HTTPConnection) -> AuthUser:
        """Raises HTTPException."""
        key = tuple(tuple(request.headers.getlist(name)) for name in self._cache_keys)
        if user := self._cache.get(key):
            return user
        given = {name: get(request) for name, get in _PARAMETERS.items() if name in self.parameters}
        if "body" in self.parameters:
            given["body"] = await _body_of(request)
        with self._as_project(), _refusing(401):
            user = _as_user(await call_function(partial(self._authenticate, **given)))
        if any(key):
            self._cache[key] = user
        return user

    def handlers_for(self, user: AuthUser) -> Handlers:
        return partial(self._authorize, user)

    async def _authorize(
        self, user: AuthUser, resource: str, action: str, value: dict[str, Any]
    ) -> Mapping[str, Any]:
        most_specific_first = (resource, action), (resource, "*"), ("*", action), ("*", "*")
        handler = next(filter(None, map(self._handlers.get, most_specific_first)), None)
        if handler is None:
            return {}
        context = Auth.types.AuthContext(
            user.permissions, user, cast("Any", resource), cast("Any", action)
        )
        with self._as_project(), _refusing(403):
            verdict = await handler(ctx=context, value=value)
            if not (verdict is None or isinstance(verdict, bool | Mapping)):
                raise TypeError(f"A handler returns None, a bool or a filter, not {type(verdict)}")
        if verdict is False:
            raise Forbidden(f"The project's Auth does not let you do that ({resource}.{action}).")
        return verdict if isinstance(verdict, Mapping) else {}


def _parameters_of(authenticate: Callable[..., Any], path: str) -> set[str]:
    names = set()
    for name, parameter in inspect.signature(authenticate).parameters.items():
        is_starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name in (*_PARAMETERS, "body"):
            names.add(name)
        elif parameter.default is parameter.empty and not is_starred:
            raise ConfigError(
                f"The authenticate function of {path!r} takes {name!r}, which it cannot be given. "
                f"Choose from: {', '.join(_PARAMETERS)}, body."
            )
    return names


async def _body_of(request: HTTPConnection) -> Any:
    """Return the JSON body, or `{}` for any other, which is left to the route to refuse."""
    try:
        return json.loads(await request.body()) if isinstance(request, Request) else {}
    except (ValueError, RecursionError):
        return {}


@contextlib.contextmanager
def _refusing(status: int) -> Iterator[None]:
    """Refuse the request if the project's code raises anything."""
    try:
        yield
    except (HTTPException, ClientDisconnect):
        raise
    except Auth.exceptions.HTTPException as refusal:
        raise HTTPException(refusal.status_code, refusal.detail, refusal.headers) from None
    except (AssertionError, AuthenticationError) as refusal:
        raise HTTPException(status, str(refusal) or None) from None
    except Exception:
        log.exception("the project's Auth raised an error, so a request was refused")
        raise HTTPException(status, "The project's Auth failed. The log says why.") from None


def _as_user(given: Any) -> AuthUser:
    permissions = None
    if isinstance(given, tuple):
        permissions, given = given
    fields = {"identity": given} if isinstance(given, str) else _fields_of(given)
    if not isinstance(fields.get("identity"), str):
        raise TypeError("authenticate must return a name, or a user whose `identity` is text")
    check_name("user's identity", fields["identity"])
    permissions = getattr(permissions, "scopes", permissions) or fields.get("permissions")
    return AuthUser(fields | {"permissions": list(permissions or ())}, given)


def _fields_of(user: Any) -> dict[str, Any]:
    if isinstance(user, Mapping | BaseModel):
        fields = dict(user)
    elif dataclasses.is_dataclass(user):
        fields = {each.name: getattr(user, each.name) for each in dataclasses.fields(user)}
    else:
        fields = {k: v for k, v in getattr(user, "__dict__", {}).items() if not k.startswith("_")}
    for name in _BASE_FIELDS:
        # Starlette's BaseUser raises for a property that its subclass leaves out.
        with contextlib.suppress(AttributeError, NotImplementedError):
            fields[name] = getattr(user, name)
    return fields
