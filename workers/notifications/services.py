"""Wraps Apprise, whose URLs hold secrets that its logs and errors may quote."""

import contextlib
import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from holdover.errors import ConfigError
from holdover.workers.notifications.messages import TITLE, Message

_LOGGERS = (
    "apprise",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.poolmanager",
    "urllib3.util.retry",
)
_withheld: ContextVar[list[logging.LogRecord] | None] = ContextVar("withheld", default=None)


def require_apprise() -> None:
    try:
        import apprise  # noqa: F401
    except ImportError:
        raise ConfigError(
            "The config has a [notifications] table, which needs Apprise. "
            "Install it: pip install 'holdover[notifications]'"
        ) from None


def service_name(url: str) -> str | None:
    """The name of the URL's service, or None if Apprise cannot use the URL."""
    with _logs_withheld():
        service = _service(url)
    return None if service is None else str(service.service_name)


def send(url: str, message: Message, timeout_seconds: float) -> str | None:
    """Sends a message, blocking. Returns None, or why it failed in words that are safe to log."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    with _logs_withheld() as records:
        if (service := _service(url)) is None:
            return "Apprise cannot use the URL"
        # With Apprise's 4 seconds, a slow server would get the same message on every try.
        service.socket_connect_timeout = service.socket_read_timeout = timeout_seconds
        text = message.text(may_be_rendered=service.protocol != "mailto")
        link, body_format = message.link, NotifyFormat.TEXT
        if service.resolve_format(body_format) == NotifyFormat.MARKDOWN:
            # Escaped along with the text, the link would no longer be one.
            text = convert_between(body_format, NotifyFormat.MARKDOWN, text)
            link, body_format = f"[Open the question]({link})", NotifyFormat.MARKDOWN
        # The link comes first, as a service for short messages cuts the end.
        if service.notify(body=f"{link}\n\n{text}", title=TITLE, body_format=body_format):
            return None
    return f"{service.service_name}: {_cause(records)}"


def _service(url: str) -> Any:
    from apprise import Apprise

    try:
        return Apprise.instantiate(url.strip())
    except Exception:
        return None


def _cause(records: list[logging.LogRecord]) -> str:
    """Derives a failure's cause from Apprise's log records, its only report of one."""
    said = " ".join(each.getMessage() for each in records if each.levelno >= logging.WARNING)
    if status := re.search(r"\berror=([1-5]\d\d)\b", said):
        return f"HTTP {status[1]}"
    return "cannot connect or log in" if "connection error" in said.lower() else "not accepted"


@contextlib.contextmanager
def _logs_withheld() -> Iterator[list[logging.LogRecord]]:
    """Captures Apprise's logs in this context only, as a tool may use the same libraries."""
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_may_be_logged)
    records: list[logging.LogRecord] = []
    token = _withheld.set(records)
    try:
        yield records
    finally:
        _withheld.reset(token)


def _may_be_logged(record: logging.LogRecord) -> bool:
    if (records := _withheld.get()) is not None:
        records.append(record)
    return records is None
