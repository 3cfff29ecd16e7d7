"""TLS to the broker. By itself, kombu checks no Redis certificate and no RabbitMQ host name."""

import ssl
from typing import Any, Literal

from holdover.broker.addresses import Address, Kind
from holdover.broker.celery_table import checked, refusal
from holdover.config import Config
from holdover.config.tables import Text

_KEY = "broker_use_ssl"
_FILES = ("ca_certs", "certfile", "keyfile")
_OPTIONS: dict[str, Any] = {
    **dict.fromkeys([*_FILES, "ciphers"], Text),
    "cert_reqs": Literal["required", "none", "CERT_REQUIRED", "CERT_NONE"],
    "check_hostname": bool,
}


def tls_options(
    config: Config, address: Address, given: bool | dict[str, Any] | None
) -> dict[str, Any]:
    """`broker_use_ssl` as the broker's client library wants it. Empty without TLS."""
    by_scheme = address.scheme in ("rediss", "amqps")
    if given is False and by_scheme:
        raise refusal(config, _KEY, f"{address.scheme}:// in `broker` means TLS. Leave it out.")
    if given is False or (given is None and not by_scheme):
        return {}
    if address.scheme in ("embedded", "redis+socket"):
        raise refusal(config, _KEY, "this broker is not on a network. Leave it out.")
    options = _read(config, address, given if isinstance(given, dict) else {})
    verify = options.get("cert_reqs") not in ("none", "CERT_NONE")
    options["cert_reqs"] = int(ssl.CERT_REQUIRED if verify else ssl.CERT_NONE)
    check_hostname = options.pop("check_hostname", True) and verify
    if address.kind is not Kind.RABBITMQ:
        named = {f"ssl_{name}": value for name, value in options.items()}
        return named | {"ssl_check_hostname": check_hostname}
    # py-amqp checks the name if it is given one. None stands for that of each address.
    name = options.pop("server_hostname", None)
    return options | ({"server_hostname": name} if check_hostname else {})


def _read(config: Config, address: Address, table: dict[str, Any]) -> dict[str, Any]:
    # Celery spells these with ssl_ for Redis and without for RabbitMQ. Here either will do.
    types = _OPTIONS | {f"ssl_{name}": kind for name, kind in _OPTIONS.items()}
    if address.kind is Kind.RABBITMQ:
        types["server_hostname"] = Text
    options = {}
    for key, value in checked(config, f"{_KEY}.", table, types).items():
        name = key.removeprefix("ssl_")
        if name in _FILES:
            value = str(config.folder / value)
            try:
                open(value, "rb").close()
            except OSError as error:
                message = f"cannot read that file: {error.strerror}. Give the path of a PEM file."
                raise refusal(config, f"{_KEY}.{key}", message) from None
        options[name] = value
    if "keyfile" in options and "certfile" not in options:
        raise refusal(config, _KEY, "a keyfile needs its certfile.")
    return options
