"""Ends the open streams of a key, a session or a token that is no longer valid."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Iterator
from typing import TypeVar

import anyio
import jwt
from starlette.requests import Request

from holdover.errors import HoldoverError
from holdover.ledger.auth import identities
from holdover.producers.web.auth.middleware import identify
from holdover.producers.web.site import Caller, Site
from holdover.telemetry.log import log

T = TypeVar("T")

_PAUSE_SECONDS = 2
# Until it expires, a provider's token becomes invalid only if its signing key is withdrawn.
_VERIFY_AGAIN_SECONDS = 60


class Access:
    """The right of one open stream to continue."""

    def __init__(self, request: Request, caller: Caller) -> None:
        self.is_revoked = False
        self.session = caller.session
        self.key_id = None if caller.session else caller.principal.key_id
        self._request, self._site = request, caller.site
        self._scope: anyio.CancelScope | None = None
        self.verify_at = math.inf if self.session or self.key_id else self._next_verification()

    async def while_valid(self, work: Awaitable[T]) -> T | None:
        with anyio.CancelScope() as self._scope:
            if self.is_revoked:
                self._scope.cancel()
            return await work
        return None

    def revoke(self) -> None:
        self.is_revoked = True
        if self._scope:
            self._scope.cancel()

    async def verify_token(self) -> None:
        if await identify(self._site, self._request) is None:
            self.revoke()
        self.verify_at = self._next_verification()

    def _next_verification(self) -> float:
        token = self._request.headers["authorization"].partition(" ")[2].strip()
        expires_at = float(jwt.decode(token, options={"verify_signature": False})["exp"])
        return min(expires_at, time.time() + _VERIFY_AGAIN_SECONDS)


class Revocations:
    """Checks the credentials of all open streams, with one query to the ledger for each pass."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._open: set[Access] = set()
        self._task: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def watching(self, request: Request, caller: Caller) -> Iterator[Access]:
        self._open.add(access := Access(request, caller))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        try:
            yield access
        finally:
            self._open.discard(access)

    async def _run(self) -> None:
        while self._open:
            await asyncio.sleep(_PAUSE_SECONDS)
            for check in (self._check_ledger, self._check_tokens):
                try:
                    await check(list(self._open))
                except HoldoverError:
                    # During an outage the streams stay open, and the next pass asks again.
                    pass
                except Exception:
                    log.exception(
                        "checking the keys of open streams failed, and will be tried again"
                    )

    async def _check_ledger(self, accesses: list[Access]) -> None:
        key_ids = {each.key_id for each in accesses if each.key_id}
        sessions = {each.session for each in accesses if each.session}
        if key_ids or sessions:
            read = self._site.database.read
            ended = await asyncio.to_thread(read, identities.ended_among, key_ids, sessions)
            for access in accesses:
                if (access.session or access.key_id) in ended:
                    access.revoke()

    async def _check_tokens(self, accesses: list[Access]) -> None:
        now = time.time()
        for access in accesses:
            if access.verify_at <= now:
                await access.verify_token()
