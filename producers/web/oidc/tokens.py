"""Checks the provider's tokens, and gives their claims."""

import contextlib
from collections.abc import Sequence
from typing import Any

import jwt

from holdover.producers.web.oidc.provider import NotProved, Provider, Published

Claims = dict[str, Any]

# With HMAC, anyone could sign with the provider's public key.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ALGORITHMS.append("EdDSA")
_CLOCK_SKEW_SECONDS = 30


async def of_id_token(provider: Provider, token: str, nonce: str) -> Claims:
    client_id = provider.settings.client_id
    claims = await _verified(provider, token, [client_id])
    if claims.get("nonce") != nonce:
        raise NotProved("the ID token is from another login")
    if claims.get("azp", client_id) != client_id:
        raise NotProved("the ID token was issued to another client")
    return claims


async def of_bearer_token(provider: Provider, token: str) -> Claims:
    settings = provider.settings
    audiences = [settings.audience] if settings.audience else []
    if settings.accept_id_tokens:
        audiences.append(settings.client_id)
    if not audiences:
        raise NotProved("the config has no oidc.audience")
    claims = await _verified(provider, token, audiences)
    if "events" in claims:
        raise NotProved("it is a logout token, or another notice")
    if not settings.accept_id_tokens and _may_be_an_id_token(token, claims, settings.client_id):
        raise NotProved("it is an ID token")
    return claims


def _may_be_an_id_token(token: str, claims: Claims, client_id: str) -> bool:
    """Few providers mark access tokens as RFC 9068 says, so the signs of an ID token count too."""
    if str(jwt.get_unverified_header(token).get("typ")).lower() in ("at+jwt", "application/at+jwt"):
        return False
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    return (
        client_id in audiences
        or "at_hash" in claims
        or claims.get("token_use") == "id"  # Cognito
        or claims.get("typ") == "ID"  # Keycloak
    )


async def _verified(provider: Provider, token: str, audiences: Sequence[str]) -> Claims:
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS:
            raise NotProved("the token is not signed with a private key")
        # If no key fits, the provider may have a new one, even under an old name.
        for look in (provider.published, provider.published_anew):
            for key in _keys_for(header, await look()):
                with contextlib.suppress(jwt.InvalidSignatureError):
                    return jwt.decode(
                        token,
                        key,
                        _ALGORITHMS,
                        options={"require": ["iss", "aud", "exp", "sub"]},
                        audience=audiences,
                        issuer=[provider.settings.issuer],
                        leeway=_CLOCK_SKEW_SECONDS,
                    )
    except (jwt.PyJWTError, ValueError, RecursionError) as error:
        raise NotProved(f"the token is not valid: {error}") from None
    raise NotProved("none of the provider's keys has signed the token")


def _keys_for(header: dict[str, Any], published: Published) -> list[jwt.PyJWK]:
    keys, algorithm = [], header["alg"]
    for key in published.keys:
        if header.get("kid") in (None, key.get("kid")) and key.get("alg", algorithm) == algorithm:
            with contextlib.suppress(jwt.PyJWTError):  # It is of another type, or malformed.
                keys.append(jwt.PyJWK(key, algorithm))
    return keys
