"""Every bundle's score of a screening. At most one of them is the result that clinicians see."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from uuid import UUID

from pydantic import BaseModel, Field
from sqlalchemy import delete, select, update
from sqlalchemy.orm import undefer

from voxscreen.result import Result
from voxscreen.store.crypto import Key
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.tables import NO_MODEL, Score, Screening, ShadowJob, new_id
from voxscreen.workings import Workings

BANDS = 10


class Finding(BaseModel):
    """Stored sealed; a new field needs a default, for the rows that lack it."""

    mean_logit: float | None
    marks: list[str] | None = Field(description="Of the recording's files. Null in results from before 0.5.0.")


def week_of(moment: datetime) -> date:
    return moment.date() - timedelta(days=moment.weekday())


def add_shown(tx: Transaction, screening: Screening, result: Result, workings: Workings | None) -> Score:
    screening.bundle = result.model.id if result.model else None
    return add(tx, screening, result, workings, shown=True)


def add(tx: Transaction, screening: Screening, result: Result, workings: Workings | None, *, shown: bool) -> Score:
    judged = result.probability is not None and not result.unfamiliar
    row = Score(
        id=new_id(),
        screening_id=screening.id,
        clinic_id=screening.clinic_id,
        bundle=result.model.id if result.model else NO_MODEL,
        shown=shown,
        week=week_of(screening.created_at),
        outcome=result.outcome,
        reason=result.reasons[0].code if result.reasons else None,
        unfamiliar=result.unfamiliar,
        band=min(int(BANDS * (result.probability or 0)), BANDS - 1) if judged else None,
    )
    tx.give_key(row, Key.generate())
    tx.seal(row, "finding", Finding(mean_logit=result.mean_logit, marks=workings.marks if workings else None))
    if workings and screening.has_audio:
        tx.seal(row, "workings", workings if screening.has_transcript else _without_transcripts(workings))
    tx.add(row)
    return row


def finding_of(tx: Transaction, row: Score) -> Finding:
    return tx.unseal(row, "finding", Finding)


def workings_of(tx: Transaction, row: Score) -> Workings:
    """Empty if they are gone or damaged, since they can be worked out again."""
    with suppress(Damaged):
        if row.workings:
            return tx.unseal(row, "workings", Workings)
    return Workings()


def moments_of(tx: Transaction, score_id: UUID) -> Workings:
    """Without the transcripts, which are the bulk."""
    row = tx.get(Score, score_id)
    return _without_transcripts(workings_of(tx, row)) if row else Workings()


def all_workings(tx: Transaction, screening: Screening) -> Workings:
    """The turns of the result, and every transcript that any bundle has made."""
    query = select(Score).where(Score.screening_id == screening.id).order_by(Score.shown.desc(), Score.id)
    first, *others = [workings_of(tx, row) for row in tx.scalars(query.options(undefer(Score.workings)))] or [
        Workings()
    ]
    heard = {key: each for workings in (*others, first) for key, each in workings.heard.items()}
    return Workings(marks=first.marks, turns=first.turns, heard=heard)


def drop_workings(tx: Transaction, screening: Screening) -> None:
    """The recording is being deleted."""
    tx.execute(update(Score).where(Score.screening_id == screening.id).values(workings=None))
    tx.execute(delete(ShadowJob).where(ShadowJob.screening_id == screening.id))


def drop_transcripts(tx: Transaction, screening: Screening) -> None:
    for row in tx.scalars(select(Score).where(Score.screening_id == screening.id, Score.workings.is_not(None))):
        with suppress(Damaged):
            tx.seal(row, "workings", _without_transcripts(workings_of(tx, row)))


def _without_transcripts(workings: Workings) -> Workings:
    return workings.model_copy(update={"heard": {}})


def forget(tx: Transaction, screening: Screening) -> None:
    """Another voice is to be scored, so no score holds any more."""
    screening.bundle = None
    for table in (Score, ShadowJob):
        tx.execute(delete(table).where(table.screening_id == screening.id))
