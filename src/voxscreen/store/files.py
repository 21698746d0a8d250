"""Keeps the vault in step with the database: at every moment a file belongs to a row or is listed as loose."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import delete, select, update

from voxscreen.store.database import Transaction
from voxscreen.store.errors import DiskFull, Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import Keyed, LooseFile
from voxscreen.store.vault import Spool, VaultFile

_BATCH = 100


@contextmanager
def keeping(
    store: Store, row: Keyed, spool: Spool, check: Callable[[VaultFile], None] | None = None
) -> Iterator[Transaction]:
    """Put `spool` in the vault as the file of `row`, and yield the transaction in which to add that row.

    `check` may read the file first, outside any transaction. If it raises, the file is deleted.
    """
    name, is_committing = row.file_name, False
    loose = LooseFile.name == name
    store.reserve.require()
    with store.write() as tx:
        tx.add(LooseFile(name=name, keep_until=tx.now() + timedelta(seconds=store.settings.orphan_s)))
    try:
        store.blobs.put(name, spool.finish())
        if check:
            check(VaultFile(name, spool.key, spool.layout))
        with store.write() as tx:
            if not tx.scalar(
                delete(LooseFile).where(loose, LooseFile.keep_until.is_not(None)).returning(LooseFile.name)
            ):
                raise Unavailable("The vault took longer than VOXSCREEN_ORPHAN_S to store the file.")
            tx.give_key(row, spool.key)
            yield tx
            is_committing = True
    except Exception:
        # A commit that reported an error may still have happened. Then the file is no longer loose, and stays.
        with suppress(Unavailable):
            if not is_committing:
                store.blobs.delete(name)
            store.remove(lambda tx: tx.execute(update(LooseFile).where(loose).values(keep_until=None)))
            purge(store)
        raise


def discard(tx: Transaction, row: Keyed) -> None:
    """Give up the file of `row`. It goes at the first `purge` after the commit."""
    tx.merge(LooseFile(name=row.file_name, keep_until=None))


def purge(store: Store) -> None:
    """Delete the files that were given up, and those that an interrupted upload left."""
    with suppress(DiskFull):  # the files that were given up can go without it
        store.remove(_give_up_abandoned)
    with store.read() as tx:
        names = tx.scalars(select(LooseFile.name).where(LooseFile.keep_until.is_(None))).all()
    for at in range(0, len(names), _BATCH):
        _delete(store, names[at : at + _BATCH])
    store.scrub()


def _give_up_abandoned(tx: Transaction) -> None:
    tx.execute(update(LooseFile).where(LooseFile.keep_until < tx.now()).values(keep_until=None))


def _delete(store: Store, names: Sequence[str]) -> None:
    for name in names:
        store.blobs.delete(name)
    store.remove(lambda tx: tx.execute(delete(LooseFile).where(LooseFile.name.in_(names))))
