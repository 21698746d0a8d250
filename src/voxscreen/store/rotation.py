"""Replaces the master key while the service runs. Only the rows' own keys are sealed anew; no file is rewritten."""

from sqlalchemy import select

from voxscreen.store import audit
from voxscreen.store.audit import Actor
from voxscreen.store.store import Store
from voxscreen.store.tables import Base, Installation, Keyed


def rotate(store: Store, actor: Actor) -> str:
    """Return the id of the new master key. If this is interrupted, all stays readable and it can be run again."""
    key_id = store.keyring.create().id
    with store.write() as tx:
        tx.scalars(select(Installation)).one().master_key_id = key_id
        audit.record(tx, actor, "master_key_rotated")
    for mapper in Base.registry.mappers:
        if issubclass(mapper.class_, Keyed):
            _reseal(store, mapper.class_)
    store.scrub()
    return key_id


def _reseal(store: Store, table: type[Keyed]) -> None:
    stale = select(table).where(table.master_key_id != select(Installation.master_key_id).scalar_subquery())
    batch = first = stale.order_by(table.id).limit(200).with_for_update(key_share=True)
    while True:
        with store.write() as tx:
            rows = tx.scalars(batch).all()
            for row in rows:
                key = tx.key_of(row)
                with tx.no_autoflush:
                    tx.give_key(row, key)
        if not rows:
            return
        batch = first.where(table.id > rows[-1].id)
