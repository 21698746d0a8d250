"""Connects to SQLite or PostgreSQL, so that both behave alike."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, select
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, undefer

from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store import clock
from voxscreen.store.crypto import Key, Keyring
from voxscreen.store.errors import Damaged, DiskFull, Unavailable
from voxscreen.store.tables import KEYED_TABLES, Installation, Keyed

Value = TypeVar("Value", bound=BaseModel)

BUSY_TIMEOUT_S = 30


class Transaction(Session):
    """A session that can seal and open the columns of `Keyed` rows."""

    def __init__(self, engine: Engine, keyring: Keyring) -> None:
        super().__init__(engine, expire_on_commit=False)
        self.keyring = keyring

    def now(self) -> datetime:
        return clock.now(self.connection())

    def give_key(self, row: Keyed, key: Key) -> None:
        """Store `key` in `row` under the current master key. The lock makes a rotation wait for this transaction."""
        row.master_key_id = self.scalars(select(Installation.master_key_id).with_for_update(read=True)).one()
        row.sealed_key = self.keyring.get(row.master_key_id).seal(key.secret, row.file_name)

    def hold_installation(self) -> None:
        """Wait for any change of the bundles at work, and keep it off. Take this before the lock of any screening."""
        self.execute(select(Installation.id).with_for_update(read=True))

    def key_of(self, row: Keyed) -> Key:
        return Key(_open(row, self.keyring.get(row.master_key_id), row.sealed_key, row.file_name))

    def seal(self, row: Keyed, column: str, value: BaseModel) -> None:
        setattr(row, column, self.key_of(row).seal(value.model_dump_json().encode(), column))

    def unseal(self, row: Keyed, column: str, kind: type[Value]) -> Value:
        return kind.model_validate_json(_open(row, self.key_of(row), getattr(row, column), column))

    def damaged_rows(self) -> Iterator[str]:
        """Open every row's key and sealed columns, and yield the table and id of each row in which one fails."""
        for table in KEYED_TABLES:
            columns = table.sealed_columns()
            for row in self.scalars(select(table).options(undefer("*")).execution_options(yield_per=200)):
                try:
                    key = self.key_of(row)
                    for column in columns:
                        if (sealed := getattr(row, column)) is not None:
                            _open(row, key, sealed, column)
                except Damaged:
                    yield f"{row.__tablename__} {row.id}"


@contextmanager
def transaction(engine: Engine, keyring: Keyring) -> Iterator[Transaction]:
    """Commits on leaving, unless there is an exception."""
    try:
        with Transaction(engine, keyring) as tx, tx.begin():
            yield tx
    except exc.TimeoutError as error:
        raise Unavailable("The database is too busy to answer.") from error
    except (exc.IntegrityError, exc.DataError):
        raise  # a bug of ours, and its message may quote a value
    except exc.DBAPIError as error:
        is_full = getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
        kind = DiskFull if is_full else Unavailable
        raise kind(f"The database cannot be used: {str(error.orig).splitlines()[0]}") from error


def for_migrating(engine: Engine) -> Engine:
    """Dispose of the engine afterwards. SQLite ignores this pragma inside a transaction."""
    return engine.execution_options(sqlite_begin=["PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE"], unhurried=True)


def _open(row: Keyed, key: Key, sealed: object, context: str) -> bytes:
    if isinstance(sealed, bytes):  # SQLite lets a column hold any type
        with suppress(Damaged):
            return key.open(sealed, context)
    raise Damaged(f"The row {row.id} of {row.__tablename__} is damaged. Restore it from a backup, or erase it.")


def connect(settings: Settings) -> Engine:
    """The engine's execution option `sqlite_begin` holds the statements, if any, that open a transaction on SQLite."""
    url = _url(settings)
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "max_overflow": 10}
    if url.get_backend_name() == "postgresql":
        from voxscreen.store import postgresql

        engine = postgresql.connect(url, **options)
    else:
        engine = create_engine(url, connect_args={"timeout": BUSY_TIMEOUT_S, "isolation_level": None}, **options)
        event.listen(engine, "connect", _prepare_sqlite)
        event.listen(engine, "begin", _begin_sqlite)
    event.listen(engine, "begin", clock.forget)
    return engine


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "voxscreen.db"))
    refusal = BadInput("VOXSCREEN_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///file.")
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        raise refusal from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise refusal


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.text_factory = lambda text: text.decode(errors="replace")  # or a damaged row could not even be erased
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    for statement in connection.get_execution_options().get("sqlite_begin", ["BEGIN"]):
        connection.exec_driver_sql(statement)
