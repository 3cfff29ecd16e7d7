"""What every request shares, and who is making this one."""

import hmac
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from holdover.config import Config
from holdover.digest import digest
from holdover.errors import Forbidden, InvalidInput
from holdover.ledger import statistics
from holdover.ledger.auth.identities import Principal
from holdover.ledger.requests.backlog import BacklogLimit
from holdover.producers.client import Client
from holdover.producers.client.ledger_backend import LedgerBackend
from holdover.producers.web.cached_query import CachedQuery
from holdover.producers.web.key_holders import KeyHolders
from holdover.producers.web.oidc.provider import Provider


class Site:
    def __init__(self, config: Config) -> None:
        self.config = config
        # The path of the inbox's first page.
        self.home = "/"
        self.backend = LedgerBackend(config)
        self.database = self.backend.open_for_writing()
        self.key_holders = KeyHolders(self.database)
        self.is_https = config.public_address.startswith("https:")
        # Cookies ignore ports, so two projects on one laptop must not share a name.
        prefix = "__Host-" if self.is_https else ""
        self.cookie = f"{prefix}holdover-{digest(config.public_address)[:8]}"
        self.reaches_ledger = CachedQuery(lambda: self.database.read(statistics.is_there), 1, 1)

    @cached_property
    def provider(self) -> Provider | None:
        return Provider(self.config.oidc) if self.config.oidc else None

    def why_not_ready(self) -> str | None:
        return None if self.reaches_ledger.get() else "the ledger cannot be reached"


@dataclass(frozen=True)
class Caller:
    principal: Principal
    site: Site
    # The session's secret, if a cookie proved who this is.
    session: str | None

    @property
    def client(self) -> Client:
        """A client with an operator's rights, so every call must pass `user=acting_for(...)`."""
        user, most = self.limited_user, self.site.config.user_limits.max_unfinished_jobs
        limit = None if user is None else BacklogLimit(user, most)
        return Client(self.site.backend.in_the_name_of(self.principal.name, limit))

    @property
    def limited_user(self) -> str | None:
        """Whose share of `[user_limits]` this caller uses. Services and operators use none."""
        return self.principal.user if self.principal.role == "user" else None

    @property
    def csrf_token(self) -> str:
        return hmac.new((self.session or "").encode(), b"csrf", "sha256").hexdigest()

    def acting_for(self, user: str | None = None) -> str | None:
        """The user that a request may be made for. None means the operator."""
        principal = self.principal
        if principal.role == "user":
            if user not in (None, principal.user):
                raise Forbidden(f"You are {principal.user!r}, and cannot act for anyone else.")
            return principal.user
        if principal.role == "service" and user is None:
            raise InvalidInput(
                "A service must say which `user` it acts for.", {"user": "is required"}
            )
        return user

    def require_operator(self) -> None:
        if not self.principal.is_operator:
            raise Forbidden("Only an operator may see that.")


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _caller(request: Request) -> Caller:
    """The caller that AuthMiddleware has identified, as it does on every path that is not open."""
    caller: Caller = request.state.caller
    return caller


TheSite = Annotated[Site, Depends(_site)]
TheCaller = Annotated[Caller, Depends(_caller)]
