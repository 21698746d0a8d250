"""The database, the vault and the master keys of one installation."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from functools import cached_property
from pathlib import Path
from stat import S_IRWXO
from typing import TypeVar

from filelock import FileLock
from sqlalchemy import Engine, func, inspect, select, text

from voxscreen.migrations import SchemaMismatch, is_current, upgrade
from voxscreen.settings import Settings
from voxscreen.store.blobs import Blobs, open_blobs, writing_to
from voxscreen.store.crypto import Keyring
from voxscreen.store.database import BUSY_TIMEOUT_S, Transaction, connect, for_migrating, transaction
from voxscreen.store.errors import Damaged, DiskFull, Unavailable
from voxscreen.store.reserve import Reserve
from voxscreen.store.tables import AuditEntry, Base, Installation, new_id

Answer = TypeVar("Answer")

_SCRUB_MS = 100
_SET_UP_LOCK = 0x766F78  # any number: it names a PostgreSQL advisory lock


class Store:
    """Opening one brings the schema up to date, makes the master key if the database is new, and checks the key.

    With `migrate=False`, for health checks, a missing or out-of-date database raises `SchemaMismatch` instead.
    """

    def __init__(self, settings: Settings, *, migrate: bool = True) -> None:
        self.settings = settings
        self.keyring = Keyring(settings.key_dir)
        self.engine = connect(settings)
        # On a busy SQLite file, a transaction that reads and then writes fails at once unless it locks first.
        self._writer = self.engine.execution_options(sqlite_begin=["BEGIN IMMEDIATE"], writes=True)
        is_sqlite = self.engine.dialect.name == "sqlite"
        self.reserve = Reserve(Path(str(self.engine.url.database)).parent if is_sqlite else None)
        if not migrate:
            self._check_schema()
        with writing_to(settings.data_dir):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Two processes that both switch a new SQLite file to WAL do not wait for each other: one fails.
            with FileLock(settings.data_dir / "set-up.lock"):
                self.with_room(self._set_up)
        self._hide_from_others()
        with self.read() as tx:
            self.id = check_key(tx).id
        self.marker = f"installation-{self.id}"  # the file by which the vault is known

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction(self.engine)

    def write(self) -> AbstractContextManager[Transaction]:
        """Commits on leaving, unless there is an exception."""
        return self._transaction(self._writer)

    def snapshot(self) -> AbstractContextManager[Transaction]:
        """A read that may take long, and that sees all tables at one moment."""
        level = {"isolation_level": "REPEATABLE READ"} if self.engine.dialect.name == "postgresql" else {}
        return self._transaction(self.engine.execution_options(unhurried=True, **level))

    def remove(self, change: Callable[[Transaction], Answer]) -> Answer:
        """Commit a change that deletes or revokes, even on a full disk. It may be called twice."""

        def commit() -> Answer:
            with self.write() as tx:
                return change(tx)

        return self.with_room(commit)

    def with_room(self, act: Callable[[], Answer]) -> Answer:
        """If it fails for lack of space, lend it the reserve."""
        try:
            return act()
        except DiskFull:
            if not self.reserve.release():
                raise
        try:
            return act()
        finally:
            with suppress(Unavailable):
                self.scrub()
            self.reserve.fill()

    @cached_property
    def blobs(self) -> Blobs:
        return open_blobs(self.settings)

    def check_vault(self, *, superseded_too: bool = False) -> None:
        """Refuse a vault other than the one that this database was first used with, or one that a restore has taken."""
        with self.write() as tx:
            installation = tx.scalars(select(Installation).with_for_update()).one()
            if not installation.vault_marked:
                self.blobs.put(self.marker, io.BytesIO(mark_of(tx)))
                installation.vault_marked = True
            mark = mark_of(tx)
        try:
            with closing(self.blobs.open(self.marker)) as blob:
                found = blob.read(0, 100)
        except Damaged:
            raise Unavailable(
                "This is not the vault that the database belongs to. The api and every worker need the same "
                "VOXSCREEN_DATA_DIR, or the same VOXSCREEN_S3_BUCKET. After a restore, restore the vault too."
            ) from None
        if found > mark and not superseded_too:
            raise Unavailable(
                "A backup has been restored into another database, which uses this vault now. Set "
                "VOXSCREEN_DATABASE_URL to that one. To go on with this one instead, back it up and restore that."
            )

    def scrub(self) -> None:
        """Empty SQLite's write-ahead log, which holds copies of deleted rows. PostgreSQL's autovacuum does its own.

        Every writer waits meanwhile. So it gives up if somebody is in a long read, and each sweep tries again.
        """
        self._pragmas(f"busy_timeout={_SCRUB_MS}", "wal_checkpoint(TRUNCATE)")

    def _pragmas(self, *pragmas: str) -> None:
        """Run them outside any transaction, and only on SQLite."""
        if self.engine.dialect.name == "sqlite":
            with self._transaction(self.engine.execution_options(sqlite_begin=[])) as tx:
                try:
                    for pragma in pragmas:
                        tx.execute(text(f"PRAGMA {pragma}"))
                finally:
                    tx.execute(text(f"PRAGMA busy_timeout={1000 * BUSY_TIMEOUT_S}"))

    def _check_schema(self) -> None:
        url = self.engine.url.set(query={})  # a query may hold a password
        missing = SchemaMismatch(
            f"There is no installation in {url}. Run `voxscreen migrate` to make one. If you have one elsewhere, "
            "correct VOXSCREEN_DATA_DIR or VOXSCREEN_DATABASE_URL."
        )
        if self.engine.dialect.name == "sqlite":
            with suppress(OSError):  # connecting reports a file that is out of reach
                if not Path(str(url.database)).exists():  # but would create one that is absent
                    raise missing
        with self.read() as tx:
            if not inspect(tx.connection()).has_table(Installation.__tablename__):
                raise missing
            if not is_current(tx.connection()):
                raise SchemaMismatch(
                    "The database is that of an earlier release. Take a backup, stop the api and the workers, "
                    "and run `voxscreen migrate`."
                )

    def _set_up(self) -> None:
        self._pragmas("journal_mode=WAL")  # stored in the file, so it holds for every connection
        with self.read() as tx:
            if is_current(tx.connection()):
                return
        from voxscreen.store.backfill import backfill  # it needs all that is built on this module

        try:
            with self._transaction(for_migrating(self.engine)) as tx:
                if self.engine.dialect.name == "postgresql":
                    tx.execute(select(func.pg_advisory_xact_lock(_SET_UP_LOCK)))
                upgrade(tx.connection(), Base.metadata)
                if tx.scalar(select(Installation)) is None:
                    tx.add(Installation(id=new_id(), master_key_id=self.keyring.create().id))
                backfill(tx)
        finally:
            self.engine.dispose()  # or the pool would lend that connection out with its foreign keys off

    def _hide_from_others(self) -> None:
        """A data folder that was made beforehand, or restored, may be open to every account on the machine."""
        paths = [self.settings.data_dir / "unpacked"]
        if self.engine.dialect.name == "sqlite":
            paths += [Path(f"{self.engine.url.database}{suffix}") for suffix in ("", "-wal", "-shm")]
        for path in paths:
            with suppress(OSError):  # it is not there, or not ours
                path.chmod(path.stat().st_mode & ~S_IRWXO)

    def _transaction(self, engine: Engine) -> AbstractContextManager[Transaction]:
        return transaction(engine, self.keyring)


def mark_of(tx: Transaction) -> bytes:
    """What the vault's marker holds. That of a later restore sorts after it."""
    restores = select(AuditEntry.id).where(AuditEntry.clinic_id.is_(None), AuditEntry.action == "restored")
    latest = tx.scalar(restores.order_by(AuditEntry.id.desc()).limit(1))
    return f"voxscreen\n{latest or ''}".encode()


def check_key(tx: Transaction) -> Installation:
    """Return the installation's row, having made sure that this machine has its current master key."""
    installation = tx.scalars(select(Installation)).one()
    tx.keyring.get(installation.master_key_id)
    return installation
