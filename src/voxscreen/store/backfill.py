"""The part of an upgrade that must open sealed columns, which a migration cannot."""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from sqlalchemy import Select, exists, select
from sqlalchemy.orm import undefer

from voxscreen.store import followup, scores, screenings
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.tables import Score, Screening


def backfill(tx: Transaction) -> None:
    """A damaged row stays as it is."""
    unscored = select(Screening).where(~exists().where(Score.screening_id == Screening.id))
    _each(tx, unscored.options(undefer(Screening.answer)), _add_score)
    unfolded = select(Screening).where(Screening.patient_digest.is_not(None), Screening.folded_digest.is_(None))
    _each(tx, unfolded, _fold_reference)


def _add_score(tx: Transaction, row: Screening) -> None:
    """Revision 0002 added the table of scores."""
    added = followup.of(tx, row)
    row.labelled = added.confirmation is not None
    if row.status == "done":
        score = scores.add_shown(tx, row, screenings.answer_of(tx, row).result, None)
        score.overridden = followup.overrides(added.review, row)


def _fold_reference(tx: Transaction, row: Screening) -> None:
    """Revision 0003 added the second digest."""
    screenings.index_patient(tx, row, screenings.submission_of(tx, row).patient_ref)


def _each(tx: Transaction, query: Select[Screening], fill: Callable[[Transaction, Screening], None]) -> None:
    batch = query.order_by(Screening.id).limit(500)
    last = UUID(int=0)
    while rows := tx.scalars(batch.where(Screening.id > last)).all():
        with tx.no_autoflush:
            for row in rows:
                with suppress(Damaged):
                    fill(tx, row)
        last = rows[-1].id
        tx.flush()
