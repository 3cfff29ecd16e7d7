"""Which kind of broker the config's `broker` names."""

import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import parse_qs, urlsplit

from holdover.config import Config
from holdover.errors import ConfigError


class Kind(StrEnum):
    EMBEDDED = "Embedded"
    REDIS = "Redis"
    SENTINEL = "Redis with Sentinel"
    RABBITMQ = "RabbitMQ"


_SCHEMES = {
    **dict.fromkeys(["redis", "rediss", "redis+socket"], Kind.REDIS),
    "sentinel": Kind.SENTINEL,
    **dict.fromkeys(["amqp", "amqps"], Kind.RABBITMQ),
}


@dataclass(frozen=True, repr=False)  # It may hold a password.
class Address:
    kind: Kind
    scheme: str
    urls: list[str]


def broker_address(config: Config) -> Address:
    if config.broker is None:
        return Address(Kind.EMBEDDED, "embedded", ["embedded://localhost"])
    config.environment.require("broker")
    urls = [url.strip() for url in config.broker.rstrip("; ").split(";")]
    scheme = urls[0].partition("://")[0]
    if scheme not in _SCHEMES or not all(_is_valid(url, scheme) for url in urls):
        raise ConfigError(
            f"{config.path}, broker: write redis://HOST:PORT/NUMBER, "
            "amqp://USER:PASSWORD@HOST/VHOST or sentinel://HOST:PORT;sentinel://HOST:PORT, with "
            "any of / ? # ; in a password percent-encoded. Or leave it out for the embedded broker."
        )
    # kombu would let these replace all the TLS settings, the checks included.
    if any(key.startswith("ssl") for url in urls for key in parse_qs(urlsplit(url).query)):
        raise ConfigError(
            f"{config.path}, broker: move the TLS options from the address to the table "
            "[celery.broker_use_ssl]."
        )
    if _SCHEMES[scheme] is Kind.REDIS and len(urls) > 1:
        raise ConfigError(
            f"{config.path}, broker: name one Redis. For failover, name its Sentinels: "
            "sentinel://HOST:PORT;sentinel://HOST:PORT."
        )
    return Address(_SCHEMES[scheme], scheme, urls)


def _is_valid(url: str, scheme: str) -> bool:
    try:
        parts = urlsplit(url)
        if parts.port == 0 or not url.startswith(f"{scheme}://"):
            return False
    except ValueError:
        return False
    if scheme == "redis+socket":
        return bool(parts.path)
    # An @ after the host ends a password that was cut short, and that messages would show.
    if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        return False
    return _SCHEMES[scheme] is Kind.RABBITMQ or bool(re.fullmatch(r"/?\d*", parts.path))
