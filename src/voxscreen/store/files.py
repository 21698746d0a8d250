"""Keeps the vault in step with the database: at every moment a file belongs to a row or is listed as loose."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete, select, update

from voxscreen.store.database import Transaction
from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import Keyed, LooseFile, now
from voxscreen.store.vault import Spool, VaultFile

_BATCH = 100


@contextmanager
def keeping(
    store: Store, row: Keyed, spool: Spool, check: Callable[[VaultFile], None] | None = None
) -> Iterator[Transaction]:
    """Put `spool` in the vault as the file of `row`, and yield the transaction in which to add that row.

    `check` may read the file first, outside any transaction. If it raises, the file is deleted.
    """
    name = row.file_name
    loose = LooseFile.name == name
    with store.write() as tx:
        tx.add(LooseFile(name=name, keep_until=now() + timedelta(seconds=store.settings.orphan_s)))
    try:
        store.blobs.put(name, spool.finish())
        if check:
            check(VaultFile(name, spool.key, spool.layout))
        with store.write() as tx:
            if not tx.scalar(
                delete(LooseFile).where(loose, LooseFile.keep_until.is_not(None)).returning(LooseFile.name)
            ):
                store.blobs.delete(name)
                raise Unavailable("The vault took longer than VOXSCREEN_ORPHAN_S to store the file.")
            tx.give_key(row, spool.key)
            yield tx
    except Exception:
        # A commit that reported an error may still have happened. Then the file is no longer loose, and stays.
        with suppress(Unavailable):
            with store.write() as tx:
                tx.execute(update(LooseFile).where(loose).values(keep_until=None))
            purge(store)
        raise


def discard(tx: Transaction, row: Keyed) -> None:
    """Give up the file of `row`. It goes at the first `purge` after the commit."""
    tx.merge(LooseFile(name=row.file_name, keep_until=None))


def purge(store: Store) -> None:
    """Delete the files that were given up, and those that an interrupted upload left."""
    with store.write() as tx:
        tx.execute(update(LooseFile).where(LooseFile.keep_until < now()).values(keep_until=None))
        names = tx.scalars(select(LooseFile.name).where(LooseFile.keep_until.is_(None))).all()
    for at in range(0, len(names), _BATCH):
        for name in (batch := names[at : at + _BATCH]):
            store.blobs.delete(name)
        with store.write() as tx:
            tx.execute(delete(LooseFile).where(LooseFile.name.in_(batch)))
    if names:
        store.scrub()
