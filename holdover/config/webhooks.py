"""`[webhooks.NAME]`: who is told of questions, waits and endings."""

import base64
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from holdover.config.addresses import WebAddress
from holdover.config.tables import Seconds, Table, invalid
from holdover.errors import suggest
from holdover.records import EventKind

# The kinds of event in the ledger that each name stands for. Whoever waits for a job to complete
# or fail would wait for ever on one that has expired.
_KINDS = {
    "asked": [EventKind.ASKED],
    "completed": [EventKind.COMPLETED],
    "failed": [EventKind.FAILED, EventKind.EXPIRED],
    "waiting": [EventKind.SUSPENDED],
}
# "waiting" is left out, because a job may wait many times and no person has to act.
_USUAL_EVENTS = ["asked", "completed", "failed"]
_SHORTEST_KEY_BYTES = 24


def _known(events: list[str]) -> list[str]:
    for event in events:
        if event not in _KINDS:
            raise invalid(f"there is no event {event!r}. {suggest(event, _KINDS)}")
    return events


def _key(secret: str) -> bytes:
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def _usable(secret: str) -> str:
    try:
        if "${" in secret or len(_key(secret)) >= _SHORTEST_KEY_BYTES:
            return secret
    except ValueError:
        pass
    raise invalid(
        f"write whsec_ and at least {_SHORTEST_KEY_BYTES} random bytes in base64. "
        'Make one: echo "whsec_$(openssl rand -base64 32)"'
    )


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


class WebhookConfig(Table):
    url: WebAddress = Field(repr=False)
    secret: Annotated[list[Annotated[str, AfterValidator(_usable)]], BeforeValidator(_listed)] = (
        Field(min_length=1, repr=False)
    )
    events: Annotated[list[str], Field(min_length=1), AfterValidator(_known)] = _USUAL_EVENTS
    include_text: bool = False
    timeout_seconds: Annotated[Seconds, Field(le=300)] = 15

    @property
    def kinds(self) -> set[str]:
        return {kind for event in self.events for kind in _KINDS[event]}

    @property
    def signing_keys(self) -> list[bytes]:
        return [_key(secret) for secret in self.secret]
