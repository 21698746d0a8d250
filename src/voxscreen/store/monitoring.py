"""What readiness and metrics are read from: workers' heartbeats, running totals and the state of the queue."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Row, delete, func, select
from sqlalchemy.dialects import postgresql, sqlite

from voxscreen.store.database import Transaction
from voxscreen.store.tables import UNFINISHED, Heartbeat, Screening, Status, Tally

OPEN: tuple[Status, ...] = (*UNFINISHED, "needs_input")


def living_workers(tx: Transaction) -> Sequence[Heartbeat]:
    return tx.scalars(select(Heartbeat).where(Heartbeat.alive_until > tx.now())).all()


def forget_dead_workers(tx: Transaction) -> None:
    tx.execute(delete(Heartbeat).where(Heartbeat.alive_until <= tx.now()))


def touch(tx: Transaction) -> datetime:
    """Write something, as a worker must to renew its lease, and return the time."""
    add(tx, "lease_checks", "")
    return tx.now()


def add(tx: Transaction, name: str, label: str, amount: float = 1) -> None:
    insert = sqlite.insert(Tally) if tx.get_bind().dialect.name == "sqlite" else postgresql.insert(Tally)
    tx.execute(
        insert.values(name=name, label=label, value=amount).on_conflict_do_update(
            index_elements=[Tally.name, Tally.label], set_={"value": Tally.value + amount}
        )
    )


def totals(tx: Transaction, name: str) -> dict[str, float]:
    return {row.label: row.value for row in tx.scalars(select(Tally).where(Tally.name == name))}


def backlog(tx: Transaction) -> Sequence[Row[Status, int, datetime]]:
    """For each status short of the end: how many screenings have it, and when the oldest was uploaded."""
    query = select(Screening.status, func.count(), func.min(Screening.created_at))
    return tx.execute(query.where(Screening.status.in_(OPEN)).group_by(Screening.status)).all()
