"""Bundles that have been added, which reach the workers through the vault, and which of them is active."""

from collections.abc import Sequence

from sqlalchemy import select

from voxscreen.bundle import Bundle, Description
from voxscreen.store import audit, files
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.store.store import Store
from voxscreen.store.tables import Installation, StoredBundle, new_id
from voxscreen.store.vault import BLOCK, Layout, Spool, VaultFile


def add(store: Store, bundle: Bundle) -> None:
    """Copy the bundle's files into the vault, unless it is there already."""
    with store.read() as tx:
        if tx.scalar(select(StoredBundle).where(StoredBundle.name == bundle.id)):
            return
    row = StoredBundle(
        id=new_id(),
        name=bundle.id,
        demo=bundle.demo,
        beats_chance=bundle.contents.evaluation.beats_chance,
        description=bundle.contents.model_dump(mode="json", include=set(Description.model_fields)),
    )
    with Spool(store.settings.data_dir) as spool:
        for name in bundle.files:
            spool.begin(name)
            with (bundle.folder / name).open("rb") as file:
                while block := file.read(BLOCK):
                    spool.write(block)
        with files.keeping(store, row, spool) as tx:
            tx.seal(row, "layout", spool.layout)
            tx.add(row)


def activate(tx: Transaction, actor: Actor, name: str, *, force: bool) -> None:
    row = find(tx, name)
    if description_of(row).forced and not force:
        raise Conflict(
            f"The bundle {name} was not activated: its evaluation does not show that it beats chance (the interval of "
            "its AUC reaches 0.5). With --force it is activated anyway, and each of its results carries a warning."
        )
    tx.scalars(select(Installation)).one().active_bundle_id = row.id
    audit.record(tx, actor, "bundle_activated", row.id)


def find(tx: Transaction, name: str) -> StoredBundle:
    if row := tx.scalar(select(StoredBundle).where(StoredBundle.name == name)):
        return row
    raise NotFound(f"No bundle {name!r} has been added. `voxscreen models list` shows those that have.")


def description_of(row: StoredBundle) -> Description:
    return Description.model_validate(row.description)


def active(tx: Transaction) -> StoredBundle | None:
    return tx.scalar(select(StoredBundle).join(Installation))


def added(tx: Transaction) -> Sequence[StoredBundle]:
    return tx.scalars(select(StoredBundle).order_by(StoredBundle.id)).all()


def file_of(tx: Transaction, row: StoredBundle) -> VaultFile:
    return VaultFile(row.file_name, tx.key_of(row), tx.unseal(row, "layout", Layout))
