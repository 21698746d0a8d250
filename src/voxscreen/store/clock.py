"""The database's clock. No process goes by its own, so one that is wrong can neither expire nor delete anything."""

from datetime import UTC, datetime, timedelta
from threading import Lock
from time import monotonic

from sqlalchemy import Connection

_READING = "voxscreen.clock"
_QUERIES = {"sqlite": "SELECT strftime('%Y-%m-%dT%H:%M:%fZ', 'now')", "postgresql": "SELECT clock_timestamp()"}
_TICK, _ROUNDING = timedelta(microseconds=1), timedelta(milliseconds=50)

_latest = datetime.min.replace(tzinfo=UTC)
_lock = Lock()


def forget(connection: Connection) -> None:
    """A transaction begins, and is to read the clock anew."""
    connection.info.pop(_READING, None)


def now(connection: Connection) -> datetime:
    """SQLite gives only milliseconds, but ids are sorted by time. So a process never gets the same time twice."""
    global _latest
    if _READING not in connection.info:
        read = connection.exec_driver_sql(_QUERIES[connection.dialect.name]).scalar_one()
        connection.info[_READING] = (datetime.fromisoformat(read) if isinstance(read, str) else read), monotonic()
    read, then = connection.info[_READING]
    moment = read.astimezone(UTC) + timedelta(seconds=monotonic() - then)
    with _lock:
        _latest = _latest + _TICK if timedelta() <= _latest - moment < _ROUNDING else moment
        return _latest
