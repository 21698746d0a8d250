"""Connections to PostgreSQL that outlast no frozen server, and that work through PgBouncer's transaction pooling."""

from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event

_PATIENCE_S = 20


class _Impatient(psycopg.Connection[Any]):
    """A frozen server's kernel still acknowledges what is sent, so no TCP timeout would end the wait."""

    patience_s: float | None = _PATIENCE_S

    def wait(self, *arguments: Any, **options: Any) -> Any:
        options.setdefault("timeout", self.patience_s)
        try:
            return super().wait(*arguments, **options)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"the server did not answer in {self.patience_s} s") from None


def connect(url: URL, **options: Any) -> Engine:
    """The execution option `unhurried` lifts the limit on a statement's time."""
    limits = {"connect_timeout": "5", "tcp_user_timeout": "15000"}
    engine = create_engine(url.set(query=limits | dict(url.query)), pool_pre_ping=True, **options)
    event.listen(engine, "do_connect", _open)
    event.listen(engine, "begin", _begin)
    return engine


def _open(dialect: object, record: object, arguments: Any, options: Any) -> _Impatient:
    # Behind a pooler, the next transaction runs in another session, which lacks what this one prepared or set.
    return _Impatient.connect(*arguments, **options, prepare_threshold=None)


def _begin(connection: Connection) -> None:
    options, driver = connection.get_execution_options(), connection.connection.driver_connection
    assert isinstance(driver, _Impatient)
    driver.patience_s = None if options.get("unhurried") else _PATIENCE_S
    if options.get("writes") and not options.get("unhurried"):  # frees the locks of a frozen process
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
