"""Who someone is to Holdover, given what the provider says of them."""

from collections.abc import Mapping
from typing import Any

from holdover.config.oidc import OidcConfig
from holdover.errors import Forbidden, InvalidInput
from holdover.input_checks import check_name
from holdover.ledger.auth.identities import Principal


def claims_needed(settings: OidcConfig) -> list[list[str]]:
    """In sets that must come from one source: `email_verified` speaks of the email beside it."""
    name = ["email", "email_verified"] if settings.user_claim == "email" else [settings.user_claim]
    uses_groups = settings.user_groups or settings.operator_groups
    return [name, [settings.groups_claim]] if uses_groups else [name]


def admit(settings: OidcConfig, claims: Mapping[str, Any]) -> Principal:
    """Raises Forbidden for someone who may not enter."""
    user = _user(settings, claims)
    given = claims.get(settings.groups_claim)
    groups = given if isinstance(given, list) else [given]
    if user in settings.operators or any(group in groups for group in settings.operator_groups):
        return Principal("operator", user, user)
    _, at, domain = user.rpartition("@")
    names = {user, "*", f"*@{domain.lower()}" if at else user}
    if names & set(settings.users) or any(group in groups for group in settings.user_groups):
        return Principal("user", user, user)
    raise Forbidden(f"{user!r} has no access here. Ask an operator for it.")


def _user(settings: OidcConfig, claims: Mapping[str, Any]) -> str:
    user: str = claims.get(settings.user_claim, "")
    try:
        check_name("user", user)
    except InvalidInput:
        raise Forbidden(
            f"The provider gave no usable {settings.user_claim!r} for you. Tell an operator."
        ) from None
    # Cognito writes it as text.
    if settings.user_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise Forbidden(f"The provider has not verified {user!r}. Verify it there, then try again.")
    return user
