"""A worker's log: one line for each thing that happened, with what it happened to."""

import logging
from typing import Any

import structlog

from holdover.config import Config

_CELERY_CHATTER = ("celery.app.trace", "celery.worker.strategy")


def configure_logs(config: Config, *, debug: bool = False, file: str | None = None) -> None:
    handler = logging.FileHandler(file) if file else logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S"),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                lambda _logger, _level, entry: config.environment.redact(_line(entry)),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("holdover").setLevel(logging.DEBUG if debug else logging.INFO)
    for name in _CELERY_CHATTER:
        logging.getLogger(name).setLevel(logging.ERROR)
    # It reports each dropped call as an error. Holdover reports those that really are.
    logging.getLogger("mcp.client.streamable_http").disabled = not debug


def _line(entry: Any) -> str:
    head = f"{entry.pop('timestamp')} {entry.pop('level'):7} {entry.pop('event')}"
    trace = entry.pop("exception", None)
    fields = " ".join(f"{key}={_value(value)}" for key, value in entry.items())
    return f"{head}  {fields}".rstrip() + (f"\n{trace}" if trace else "")


def _value(value: object) -> str:
    """Quoted unless it is one plain word, so that no text can pose as a field or a line."""
    text = str(value)
    return text if text.isprintable() and not set(text) & set(" ='\"") else repr(text)
