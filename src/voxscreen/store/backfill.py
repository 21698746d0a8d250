"""The part of an upgrade that must open sealed columns, which a migration cannot."""

from contextlib import suppress
from uuid import UUID

from sqlalchemy import exists, select
from sqlalchemy.orm import undefer

from voxscreen.store import followup, scores, screenings
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.tables import Score, Screening


def backfill(tx: Transaction) -> None:
    """Give each result from before revision 0002 its score. A damaged row stays as it is."""
    unscored = select(Screening).where(~exists().where(Score.screening_id == Screening.id))
    batch = unscored.options(undefer(Screening.answer)).order_by(Screening.id).limit(500)
    last = UUID(int=0)
    while rows := tx.scalars(batch.where(Screening.id > last)).all():
        with tx.no_autoflush:
            for row in rows:
                with suppress(Damaged):
                    added = followup.of(tx, row)
                    row.labelled = added.confirmation is not None
                    if row.status == "done":
                        score = scores.add_shown(tx, row, screenings.answer_of(tx, row).result, None)
                        score.overridden = followup.overrides(added.review, row)
        last = rows[-1].id
        tx.flush()
