"""Replaces the master key while the service runs. Only the rows' own keys are sealed anew; no file is rewritten."""

from typing import NamedTuple

from sqlalchemy import select

from voxscreen.store import audit
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.store import Store
from voxscreen.store.tables import KEYED_TABLES, Installation, Keyed


class Rotation(NamedTuple):
    key_id: str
    damaged: list[str]
    """The rows whose own key does not open. They stay under their earlier master key."""


def rotate(store: Store, actor: Actor) -> Rotation:
    """If this is interrupted, all stays readable and it can be run again."""
    with store.read() as tx:
        check_keys_in_use(tx)
    key_id = store.keyring.create().id
    with store.write() as tx:
        tx.scalars(select(Installation)).one().master_key_id = key_id
        audit.record(tx, actor, "master_key_rotated")
    damaged = [name for table in KEYED_TABLES for name in _reseal(store, table)]
    store.scrub()
    return Rotation(key_id, damaged)


def check_keys_in_use(tx: Transaction) -> set[str]:
    """Return the ids of the master keys that rows are under, having made sure that this machine has them all."""
    key_ids = {key_id for table in KEYED_TABLES for key_id in tx.scalars(select(table.master_key_id).distinct())}
    return {tx.keyring.get(key_id).id for key_id in key_ids}


def _reseal(store: Store, table: type[Keyed]) -> list[str]:
    """Return the names of the rows that are damaged."""
    damaged = []
    stale = select(table).where(table.master_key_id != select(Installation.master_key_id).scalar_subquery())
    batch = first = stale.order_by(table.id).limit(200).with_for_update(key_share=True)
    while True:
        with store.write() as tx:
            rows = tx.scalars(batch).all()
            for row in rows:
                try:
                    with tx.no_autoflush:
                        tx.give_key(row, tx.key_of(row))
                except Damaged:
                    damaged.append(f"{row.__tablename__} {row.id}")
        if not rows:
            return damaged
        batch = first.where(table.id > rows[-1].id)
