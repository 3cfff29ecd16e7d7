"""Maps the provider's claims about a person to a Holdover user and role."""

from collections.abc import Mapping
from typing import Any

from holdover.config.oidc import OidcConfig
from holdover.errors import Forbidden, InvalidInput
from holdover.input_checks import check_name
from holdover.ledger.auth.identities import Principal

# Entra ID sends no `email_verified`. Its `xms_edov` says that the domain's owner vouches.
_PROOFS_OF_EMAIL = ("email_verified", "xms_edov")


def claims_missing(settings: OidcConfig, claims: Mapping[str, Any]) -> list[str]:
    """The needed claims that a token lacks.

    An email and its proof must come from one source, so both count as missing if either is.
    """
    missing = [] if settings.user_claim in claims else [settings.user_claim]
    if settings.user_claim == "email" and (missing or not claims.keys() & _PROOFS_OF_EMAIL):
        missing = ["email", *_PROOFS_OF_EMAIL]
    if (settings.user_groups or settings.operator_groups) and settings.groups_claim not in claims:
        missing.append(settings.groups_claim)
    return missing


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
    if (
        isinstance(elsewhere := claims.get("_claim_names"), dict)
        and settings.groups_claim in elsewhere
    ):
        raise Forbidden(
            f"{user!r} is in more groups than the provider puts in a token. Ask an operator to "
            'admit people by app role, with groups_claim = "roles".'
        )
    raise Forbidden(f"{user!r} has no access here. Ask an operator for it.")


def _user(settings: OidcConfig, claims: Mapping[str, Any]) -> str:
    user: str = claims.get(settings.user_claim, "")
    try:
        check_name("user", user)
    except InvalidInput:
        raise Forbidden(
            f"The provider gave no usable {settings.user_claim!r} for you. Tell an operator."
        ) from None
    if settings.user_claim == "email":
        _require_verified(user, claims)
    return user


def _require_verified(email: str, claims: Mapping[str, Any]) -> None:
    proofs = [claims[name] for name in _PROOFS_OF_EMAIL if claims.get(name) is not None]
    if not proofs:
        raise Forbidden(
            f"The provider has not verified {email!r}, or does not say so. Ask an operator to have "
            "it send email_verified, or on Entra ID xms_edov, or to choose another user_claim."
        )
    # Cognito writes it as text.
    if any(proof not in (True, "true") for proof in proofs):
        raise Forbidden(
            f"The provider has not verified {email!r}. Verify it there, then try again."
        )
