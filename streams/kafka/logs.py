"""The worker's log: one JSON object a line, with names and counts but never a contract's text."""

import asyncio
import logging
import sys
import warnings
from datetime import UTC, datetime
from typing import Any, Literal

import orjson
from aiokafka.errors import KafkaError

_LOGGER = logging.getLogger("micropatch")


def log(level: Literal["info", "warning", "error"], event: str, **fields: object) -> None:
    getattr(_LOGGER, level)(event, extra={"fields": fields})


def name_of(error: BaseException) -> str:
    """Any error but Kafka's own may quote a contract, so only its class is told."""
    while type(error) is KafkaError and error.__cause__:
        error = error.__cause__
    return str(error) if isinstance(error, KafkaError) else type(error).__name__


def log_to_stderr() -> None:
    """For the command line. Call it inside the running loop."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False
    # These log each retry of what we report once, and at some levels whole records.
    for library in ("aiokafka", "faust", "mode", "aiohttp"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    warnings.showwarning = _on_warning
    asyncio.get_running_loop().set_exception_handler(_on_stray_error)


def _on_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
    log("warning", "python_warning", category=category.__name__)


def _on_stray_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    # A dropped client fails all its futures at once; its lane has already said why.
    if error is not None and not isinstance(error, KafkaError | OSError):
        log("warning", "stray_error", error=name_of(error))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.msg,
        }
        return orjson.dumps({**head, **getattr(record, "fields", {})}).decode()
