"""Logs as one JSON object a line. They carry ids, never anything about a patient."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from voxscreen.errors import VoxscreenError

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "color_message", "data"}


class JsonFormatter(logging.Formatter):
    """Writes a record with its `extra` fields and the id of the request in hand."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "thread": record.threadName,
            "message": record.getMessage(),
            "request_id": request_id.get(),
            **{name: value for name, value in vars(record).items() if name not in _BUILT_IN},
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Only our own errors are quoted: a library's message may hold the text that it choked on.
            entry["error"] = str(error) if isinstance(error, VoxscreenError) else type(error).__name__
            entry["stack"] = [f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(error.__traceback__)]
        return json.dumps({name: value for name, value in entry.items() if value is not None}, default=str)


def configure_logging(level: str) -> None:
    """Send our records from `level` up, and the libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("voxscreen").setLevel(level)
    logging.captureWarnings(True)
