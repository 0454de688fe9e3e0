"""The worker's log: one JSON object per line, with names and counts but never a contract's text."""

import logging
import sys
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

import orjson
from aiokafka.errors import KafkaError

_LOGGER = logging.getLogger("micropatch")


def log(level: Literal["info", "warning", "error"], event: str, **fields: object) -> None:
    getattr(_LOGGER, level)(event, extra={"fields": fields})


def safe_description(error: BaseException) -> str:
    """Describe an error for the log: the message of a Kafka error, and only the class of any other,
    since its message may quote a contract.
    """
    while type(error) is KafkaError and error.__cause__:
        error = error.__cause__
    return str(error) if isinstance(error, KafkaError) else type(error).__name__


def log_to_stderr(escape: Callable[[str], str]) -> None:
    """Send the worker's log and Python's warnings to stderr, passing each line through `escape`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(escape))
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False
    warnings.showwarning = _on_warning
    logging.getLogger("opentelemetry").addHandler(_TracingTrouble(logging.WARNING))


class _TracingTrouble(logging.Handler):
    """Logs that OpenTelemetry complained, without its message, which may quote an API key."""

    def emit(self, record: logging.LogRecord) -> None:
        log("warning", "tracing_trouble", source=record.name)


def _on_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
    log("warning", "python_warning", category=category.__name__)


def log_stray(error: BaseException | None) -> None:
    """Log an exception that no task awaited."""
    # A broken connection fails all its futures at once, and its lane has already logged the cause.
    if error is not None and not isinstance(error, OSError):
        log("warning", "stray_error", error=safe_description(error))


class _JsonLines(logging.Formatter):
    def __init__(self, escape: Callable[[str], str]) -> None:
        super().__init__()
        self._escape = escape

    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.msg,
        }
        return self._escape(orjson.dumps({**head, **getattr(record, "fields", {})}).decode())
