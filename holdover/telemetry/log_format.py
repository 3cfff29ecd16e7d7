"""The log of a worker or of `serve`: one line for each thing that happened."""

import json
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import structlog

from holdover.config import Config
from holdover.telemetry.log import Entry, log, server_output

_CELERY_CHATTER = ("celery.app.trace", "celery.worker.strategy")


def configure_logs(config: Config, *, debug: bool = False, file: str | None = None) -> None:
    is_json = config.monitoring.log_format == "json"
    render, redact = _json_line if is_json else _text_line, config.environment.redact
    handler = logging.FileHandler(file) if file else logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                _unpack_fields,
                structlog.stdlib.add_log_level,
                *([structlog.stdlib.add_logger_name] if is_json else []),
                structlog.processors.TimeStamper(fmt="iso" if is_json else "%Y-%m-%d %H:%M:%S"),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,
                lambda _logger, _level, entry: render(entry, redact),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    for name in _CELERY_CHATTER:
        logging.getLogger(name).setLevel(logging.ERROR)
    # This logger reports every dropped call as an error. Holdover reports the real errors itself.
    logging.getLogger("mcp.client.streamable_http").disabled = not debug
    if is_json:
        _capture_what_bypasses_logging()


def _unpack_fields(_logger: Any, _level: str, entry: Any) -> Any:
    record = entry["_record"]
    if isinstance(record.msg, Entry):
        entry |= record.msg
    return entry


def _capture_what_bypasses_logging() -> None:
    def uncaught(*exc_info: Any) -> None:
        if exc_info[0] is not SystemExit:
            log.error("uncaught exception", exc_info=exc_info[:3])

    logging.captureWarnings(True)
    sys.excepthook = uncaught
    threading.excepthook = lambda caught: uncaught(*caught)
    sys.unraisablehook = lambda it: uncaught(it.exc_type, it.exc_value, it.exc_traceback)
    server_output.disabled = False
    # FastMCP gives itself a handler when it is imported, which may be before this or after.
    os.environ["FASTMCP_LOG_ENABLED"] = "false"
    logging.getLogger("fastmcp").handlers.clear()
    logging.getLogger("fastmcp").propagate = True


def _json_line(entry: Any, redact: Callable[[str], str]) -> str:
    # Redacted first: once escaped, a secret would no longer be found.
    fields = {
        key: value if isinstance(value, int | None) else redact(str(value))
        for key, value in entry.items()
    }
    return json.dumps({key: fields[key] for key in ("timestamp", "level", "event")} | fields)


def _text_line(entry: Any, redact: Callable[[str], str]) -> str:
    head = f"{entry.pop('timestamp')} {entry.pop('level'):7} {entry.pop('event')}"
    trace = entry.pop("exception", None)
    fields = " ".join(f"{key}={_value(value)}" for key, value in entry.items())
    return redact(f"{head}  {fields}".rstrip() + (f"\n{trace}" if trace else ""))


def _value(value: object) -> str:
    """Quoted unless it is one plain word, so that no text can pose as a field or a line."""
    text = str(value)
    return text if text.isprintable() and not set(text) & set(" ='\"") else repr(text)
