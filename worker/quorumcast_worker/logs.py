"""Logs as one JSON object a line, on standard error."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

# Set while a request or a chunk is handled, so that every line about it carries its id.
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
job_id: ContextVar[str | None] = ContextVar("job_id", default=None)

_logger = logging.getLogger("quorumcast")


def log(message: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Write `message`, with `fields` as keys of their own."""
    if _logger.isEnabledFor(level):
        record = _logger.makeRecord(_logger.name, level, "", 0, message, (), None)
        record.fields = fields
        _logger.handle(record)


def log_exception(message: str) -> None:
    """Write `message` with the traceback of the exception being handled."""
    _logger.exception(message)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
            "request_id": request_id.get(),
            "job_id": job_id.get(),
            "exception": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "fields", {}),
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})


def configure_logging(level: str) -> None:
    """Send this process's logs, and its libraries' warnings, through the JSON formatter."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())
