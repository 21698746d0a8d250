"""The queue of shadow bundles. It is apart from that of screenings, and nothing here tells anybody of a score."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from uuid import UUID

from sqlalchemy import ColumnElement, delete, exists, func, insert, select

from voxscreen.store import scores, screenings
from voxscreen.store.database import Transaction
from voxscreen.store.jobs import MAX_ATTEMPTS, Job, job_of
from voxscreen.store.rollout import Rollout
from voxscreen.store.screenings import Answer
from voxscreen.store.tables import Clinic, Score, Screening, ShadowJob, StoredBundle, new_id

_PATIENCE_S = 1  # in which an idle worker would have taken the screening
_LANGUAGE = func.coalesce(Screening.language, Clinic.language)


@dataclass(frozen=True)
class ShadowClaim:
    """One attempt at one shadow job."""

    id: UUID
    attempt: int


def enqueue_stored(tx: Transaction, bundle: StoredBundle, clinic_id: UUID | None) -> int:
    """Queue every kept recording in the bundle's language that it has not scored, the labelled ones first."""
    ours: list[ColumnElement[bool]] = [Screening.clinic_id == clinic_id] if clinic_id else []
    owed = ShadowJob.screening_id.in_(select(Screening.id).where(*ours))
    tx.execute(delete(ShadowJob).where(ShadowJob.bundle_id == bundle.id, owed))
    scored = exists().where(Score.screening_id == Screening.id, Score.bundle == bundle.name)
    query = (
        select(Screening.id, Screening.labelled)
        .join(Clinic)
        .where(*ours, Screening.status == "done", Screening.has_audio, ~scored)
    )
    found = tx.execute(
        query.where(func.coalesce(_LANGUAGE, bundle.language) == bundle.language).with_for_update(
            read=True, key_share=True, of=Screening
        )
    ).all()
    if rows := [
        {"id": new_id(), "screening_id": id_, "bundle_id": bundle.id, "due_at": tx.now() - timedelta(days=labelled)}
        for id_, labelled in found
    ]:
        tx.execute(insert(ShadowJob), rows)
    return len(rows)


def enqueue(tx: Transaction, screening: Screening) -> None:
    """It has just got its result."""
    language = screening.language or tx.get_one(Clinic, screening.clinic_id).language
    bundles = (each for each in Rollout(tx).shadowing(screening.clinic_id, language) if each.name != screening.bundle)
    tx.add_all(ShadowJob(screening_id=screening.id, bundle_id=each.id, due_at=tx.now()) for each in bundles)


def backlog(tx: Transaction, bundle: StoredBundle | None = None, clinic_id: UUID | None = None) -> tuple[int, int]:
    """How many jobs wait, and how many were given up."""
    query = select(func.count(ShadowJob.due_at), func.count()).where(
        *([ShadowJob.bundle_id == bundle.id] if bundle else [])
    )
    waiting, total = tx.execute(
        query.select_from(ShadowJob).join(Screening).where(Screening.clinic_id == clinic_id) if clinic_id else query
    ).one()
    return waiting, total - waiting


def claim(tx: Transaction, lease_s: float, avoiding: Collection[str] = ()) -> ShadowClaim | None:
    """A job whose worker died is due again when its lease ends. `avoiding` are bundles that do not load."""
    due = select(ShadowJob).join(StoredBundle).where(ShadowJob.due_at <= tx.now(), StoredBundle.name.not_in(avoiding))
    while row := tx.scalar(due.order_by(ShadowJob.due_at).limit(1).with_for_update(skip_locked=True, of=ShadowJob)):
        if row.failures < MAX_ATTEMPTS:
            row.attempt, row.failures, row.due_at = (
                row.attempt + 1,
                row.failures + 1,
                tx.now() + timedelta(seconds=lease_s),
            )
            return ShadowClaim(row.id, row.attempt)
        row.due_at = None
    return None


def job_for(tx: Transaction, claim: ShadowClaim) -> Job | None:
    """It scores the turns of the screening's result, so that both bundles judge the same speech."""
    if (row := tx.get(ShadowJob, claim.id)) is None:
        return None
    screening = tx.get_one(Screening, row.screening_id)
    workings = scores.all_workings(tx, screening)
    workings.turns = workings.turns or screenings.answer_of(tx, screening).result.patient_turns or None
    return replace(job_of(tx, screening, tx.get_one(StoredBundle, row.bundle_id)), workings=workings)


def renew(tx: Transaction, claim: ShadowClaim, lease_s: float) -> bool:
    """False if the claim no longer stands, or if a screening has been waiting for a worker."""
    waiting = exists().where(
        Screening.status == "queued", Screening.due_at <= tx.now() - timedelta(seconds=_PATIENCE_S)
    )
    if row := _held(tx, claim):
        row.due_at = tx.now() + timedelta(seconds=lease_s)
    return row is not None and not tx.scalar(select(waiting))


def finish(tx: Transaction, claim: ShadowClaim, answer: Answer) -> bool:
    """False if the claim no longer stands. Locks are taken in the order of an erasure: the screening first."""
    tx.hold_installation()
    owner = select(ShadowJob.screening_id).where(ShadowJob.id == claim.id).scalar_subquery()
    screening = tx.scalar(select(Screening).where(Screening.id == owner).with_for_update())
    if screening is None or (row := _held(tx, claim)) is None:
        return False
    scores.add(tx, screening, answer.result, answer.workings, shown=False)
    tx.delete(row)
    return True


def release(tx: Transaction, claim: ShadowClaim, *, delay_s: float, failed: bool = False) -> None:
    if row := _held(tx, claim):
        row.attempt, row.failures = row.attempt + 1, row.failures - (not failed)
        row.due_at = tx.now() + timedelta(seconds=delay_s)


def _held(tx: Transaction, claim: ShadowClaim) -> ShadowJob | None:
    return tx.scalar(
        select(ShadowJob).where(ShadowJob.id == claim.id, ShadowJob.attempt == claim.attempt).with_for_update()
    )
