"""Copies rows from one database to another of either kind, and files from one vault to another."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from sqlalchemy import func, insert, inspect, select, text

from voxscreen.migrations import upgrade
from voxscreen.settings import Settings
from voxscreen.store.blobs import Blobs, writing_to
from voxscreen.store.crypto import Keyring
from voxscreen.store.database import Transaction, connect, for_migrating, transaction
from voxscreen.store.errors import Conflict
from voxscreen.store.store import Store
from voxscreen.store.tables import Base

# They hold only while the service that wrote them runs. An unfinished upload has not been accepted.
_LEFT_OUT = {"sessions", "password_attempts", "heartbeats", "loose_files", "uploads", "chunks"}
_ROWS = 100
_BLOCK = 2**22


def settings_for(folder: Path, settings: Settings) -> Settings:
    return settings.model_copy(update={"data_dir": folder, "database_url": None, "s3_bucket": None})


@contextmanager
def opened(settings: Settings) -> Iterator[Store]:
    store = Store(settings)
    try:
        yield store
    finally:
        store.engine.dispose()


@contextmanager
def empty_database(settings: Settings) -> Iterator[Transaction]:
    """All that is written to it is committed at once, or not at all."""
    engine = connect(settings)
    try:
        with transaction(for_migrating(engine), Keyring(settings.key_dir)) as tx:
            if inspect(tx.connection()).get_table_names():
                raise Conflict(
                    f"{engine.url.set(query={})} is not empty, and a restore overwrites nothing. Name a new data "
                    "folder or a new database, before any other voxscreen command has opened it."
                )
            yield tx
    finally:
        engine.dispose()


def copy_rows(source: Transaction, target: Transaction) -> None:
    upgrade(target.connection(), Base.metadata)
    for table in Base.metadata.sorted_tables:
        if table.name not in _LEFT_OUT:
            for rows in source.execute(select(table).execution_options(yield_per=_ROWS)).mappings().partitions():
                target.execute(insert(table), list(map(dict, rows)))
    if target.get_bind().dialect.name == "postgresql":
        last = select(func.max(Base.metadata.tables["assignments"].c.number)).scalar_subquery()
        target.execute(select(func.setval(text("pg_get_serial_sequence('assignments', 'number')"), last)))


def copy_file(name: str, source: Blobs, target: Blobs, scratch: Path) -> None:
    """Raises `Damaged` if it is missing. S3 needs a file that it can read again, so it goes through one."""
    with closing(source.open(name)) as blob, writing_to(scratch), TemporaryFile(dir=scratch) as file:
        while block := blob.read(file.tell(), _BLOCK):
            file.write(block)
        file.seek(0)
        target.put(name, file)
