"""Bundles that have been added, which reach the workers through the vault. `rollout` puts them to work."""

import re
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select, update

from voxscreen.bundle import Bundle, Description, OutsideEvaluation, read_evaluations
from voxscreen.errors import BadInput
from voxscreen.store import files
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, Damaged, NotFound
from voxscreen.store.store import Store
from voxscreen.store.tables import Assignment, StoredBundle, new_id
from voxscreen.store.vault import BLOCK, Layout, Spool, VaultFile

_MAX_ALIAS = 60
_RESERVED = re.compile("[0-9a-f]{16}|active|none")


def add(store: Store, bundle: Bundle, alias: str | None = None) -> None:
    """Copy the bundle's files into the vault, unless they are there and sound. Evaluations beside it are attached."""
    with store.read() as tx:
        _check_alias(tx, alias, bundle.id)
        known = tx.scalar(select(StoredBundle).where(StoredBundle.name == bundle.id))
        file = None
        with suppress(Damaged):
            file = known and file_of(tx, known)
    outside = read_evaluations(bundle.folder, bundle.id)
    if not (file and file.is_sound(store.blobs)):
        _copy(store, bundle, known)
    with store.write() as tx:
        row = find(tx, bundle.id)
        row.alias = alias or row.alias
        attach(tx, row, outside)


def attach(tx: Transaction, row: StoredBundle, evaluations: Sequence[OutsideEvaluation]) -> None:
    """If one shows the bundle to be useless, each further result of it carries a warning."""
    row.outside = row.outside | {each.corpus: each.model_dump(mode="json") for each in evaluations}
    if any(each.shown_useless for each in evaluations):
        mark_forced(tx, row)


def mark_forced(tx: Transaction, row: StoredBundle) -> None:
    tx.execute(update(Assignment).where(Assignment.bundle_id == row.id).values(forced=True))


def outside_of(row: StoredBundle) -> list[OutsideEvaluation]:
    return [OutsideEvaluation.model_validate(each) for each in row.outside.values()]


def rename(tx: Transaction, row: StoredBundle, alias: str) -> None:
    _check_alias(tx, alias, row.name)
    row.alias = alias


def _check_alias(tx: Transaction, alias: str | None, bundle_id: str) -> None:
    if alias is None:
        return
    if not (alias.isprintable() and alias == alias.strip() and 0 < len(alias) <= _MAX_ALIAS) or _RESERVED.fullmatch(
        alias
    ):
        raise BadInput(
            f"A bundle's name is one line of up to {_MAX_ALIAS} characters, and not an id, `active` or `none`."
        )
    if tx.scalar(select(StoredBundle.id).where(StoredBundle.alias == alias, StoredBundle.name != bundle_id)):
        raise Conflict(f"Another bundle is named {alias!r}.")


def _copy(store: Store, bundle: Bundle, known: StoredBundle | None) -> None:
    row = known or StoredBundle(
        id=new_id(),
        name=bundle.id,
        demo=bundle.demo,
        language=bundle.spec.language,
        outside={},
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


def find(tx: Transaction, name: str) -> StoredBundle:
    """By its id, or by the name that it was given."""
    if row := tx.scalar(select(StoredBundle).where((StoredBundle.name == name) | (StoredBundle.alias == name))):
        return row
    raise NotFound(f"No bundle {name!r} has been added. `voxscreen models list` shows those that have.")


def description_of(row: StoredBundle) -> Description:
    return Description.model_validate(row.description)


def added(tx: Transaction) -> Sequence[StoredBundle]:
    return tx.scalars(select(StoredBundle).order_by(StoredBundle.id)).all()


def file_of(tx: Transaction, row: StoredBundle) -> VaultFile:
    return VaultFile(row.file_name, tx.key_of(row), tx.unseal(row, "layout", Layout))


def read_part(store: Store, file: VaultFile, name: str) -> bytes:
    with file.open(store.blobs) as reader:
        return b"".join(reader.part(part).read() for part in file.layout.named(name))
