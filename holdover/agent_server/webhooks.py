"""Where a run's `webhook` may point, and the headers that go with it."""

import os
import re
from fnmatch import fnmatchcase
from urllib.parse import unquote

from httpx2 import URL, InvalidURL

from holdover.config import Config
from holdover.config.addresses import is_web_address
from holdover.config.langgraph.http import Webhooks, WebhookUrlPolicy
from holdover.errors import ConfigError, InvalidInput

_LONGEST_ADDRESS = 4096
_VARIABLE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}")
# Some receivers would read each of these as a step out of the allowed path.
_WAY_OUT = re.compile(r"/\.\.(?:[/;]|$)|\\|%")


def check_address(config: Config, address: str) -> None:
    """Raises InvalidInput unless `run_webhooks` allows it, and so does langgraph.json."""
    if fault := _fault_of(config, address):
        raise InvalidInput(f"The run's `webhook` {fault}.", {"webhook": fault})


def _fault_of(config: Config, address: str) -> str | None:
    assert config.langgraph
    if config.langgraph.http.disable_webhooks:
        return "is refused, as langgraph.json sets http.disable_webhooks"
    if (url := _parsed(address)) is None:
        return "must be a whole address, such as https://HOST/PATH"
    if not any(_is_under(url, base) for base in filter(None, map(_parsed, config.run_webhooks))):
        return "is not allowed. Add its address to run_webhooks in holdover.toml"
    if not _keeps_to(config.langgraph.webhooks.url, url):
        return "is not allowed by webhooks.url in langgraph.json"
    return None


def _parsed(address: str) -> URL | None:
    """Parse an address with the parser of the client that will send to it."""
    try:
        return (
            URL(address) if len(address) <= _LONGEST_ADDRESS and is_web_address(address) else None
        )
    except (InvalidURL, ValueError):
        return None


def _is_under(url: URL, base: URL) -> bool:
    def origin(each: URL) -> tuple[object, ...]:
        return each.scheme, each.userinfo, each.raw_host, each.port

    path, top = (each.raw_path.partition(b"?")[0].decode() for each in (url, base))
    top = top.rstrip("/")
    return (
        origin(url) == origin(base)
        and f"{path}/".startswith(f"{top}/")
        and not (top and _WAY_OUT.search(unquote(path.removeprefix(top))))
        and base.query in (b"", url.query)
    )


def _keeps_to(policy: WebhookUrlPolicy, url: URL) -> bool:
    port = url.port or (443 if url.scheme == "https" else 80)
    return (
        (url.scheme == "https" or not policy.require_https)
        and any(fnmatchcase(url.host, each.lower()) for each in policy.allowed_domains or ["*"])
        and port in (policy.allowed_ports or [port])
        and len(str(url)) <= (policy.max_url_length or _LONGEST_ADDRESS)
    )


def headers_of(settings: Webhooks) -> dict[str, str]:
    """Return the headers with `${{ env.NAME }}` filled in. Raises ConfigError."""

    def value_of(found: re.Match[str]) -> str:
        if not found[1].startswith(settings.env_prefix) or found[1] not in os.environ:
            raise ConfigError(
                f"webhooks.headers in langgraph.json needs the variable {found[1]}. It must be "
                f"set, and its name must begin with {settings.env_prefix}."
            )
        return os.environ[found[1]]

    return {name: _VARIABLE.sub(value_of, value) for name, value in settings.headers.items()}
