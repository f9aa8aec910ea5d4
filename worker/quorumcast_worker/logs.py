"""Logs as one JSON object a line, on standard error."""

import json
import logging
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

# Set while a request or a chunk is handled, so that every line about it carries its id.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)

_logger = logging.getLogger("quorumcast")


def log(message: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Write `message`, with `fields` as keys of their own.

    Every request logs a line, and going through a `LogRecord` would cost a tenth of a forecast.
    """
    if _logger.isEnabledFor(level):
        with suppress(OSError):  # A full disk or a closed pipe must not fail the work.
            sys.stderr.write(_line(message, level, fields) + "\n")


def log_exception(message: str, error: Exception | None = None) -> None:
    """Write `message` with the traceback of `error`, or of the exception being handled."""
    _logger.error(message, exc_info=error or True)


def _line(message: str, level: int, fields: dict[str, object]) -> str:
    line = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "level": logging.getLevelName(level).lower(),
        "message": message,
        "pid": os.getpid(),
        "request_id": request_id.get(),
        "job_id": job_id.get(),
        **fields,
    }
    return json.dumps({key: value for key, value in line.items() if value is not None})


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        exception = record.exc_info and self.formatException(record.exc_info)
        return _line(record.getMessage(), record.levelno, {"exception": exception or None})


def configure_logging(level: str) -> None:
    """Send this process's logs, and its libraries' warnings, through the JSON formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())
