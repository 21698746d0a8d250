"""The queue, in SQL. A worker claims a screening, renews its lease, and may write only while its attempt stands."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from uuid import UUID

from sqlalchemy import select

from voxscreen.store import monitoring, scores, screenings, shadows, webhooks
from voxscreen.store.database import Transaction
from voxscreen.store.jobs import COLLECTOR, MAX_ATTEMPTS, Job, job_of
from voxscreen.store.rollout import Rollout
from voxscreen.store.screenings import Answer
from voxscreen.store.tables import Clinic, Screening


@dataclass(frozen=True)
class Claim:
    """One attempt at one screening."""

    id: UUID
    attempt: int


def claim(tx: Transaction, lease_s: float) -> Claim | None:
    """Take the oldest screening of the clinic that was served longest ago, so that clinics take turns."""
    query = (
        select(Screening, Clinic)
        .join(Clinic)
        .where(Screening.status == "queued", Screening.due_at <= tx.now())
        .order_by(Clinic.served_at, Screening.id)
        .limit(1)
        .with_for_update(skip_locked=True, of=Screening)
    )
    if (found := tx.execute(query).first()) is None:
        return None
    row, clinic = found
    clinic.served_at = tx.now()
    row.status, row.attempt, row.due_at = "running", row.attempt + 1, tx.now() + timedelta(seconds=lease_s)
    return Claim(row.id, row.attempt)


def job_for(tx: Transaction, claim: Claim) -> Job | None:
    """None if the screening has been erased."""
    if (row := tx.get(Screening, claim.id)) is None:
        return None
    language = row.language or tx.get_one(Clinic, row.clinic_id).language
    if post := Rollout(tx).answering(row.clinic_id, language):
        return replace(job_of(tx, row, post.bundle), forced=post.forced)
    return replace(job_of(tx, row, None), source=COLLECTOR if language else None)


def renew(tx: Transaction, claim: Claim, lease_s: float, *, stage: str | None, fraction: float) -> bool:
    """Extend the lease and show progress. False if the claim no longer stands."""
    if row := _held(tx, claim):
        row.stage, row.fraction, row.due_at = stage, fraction, tx.now() + timedelta(seconds=lease_s)
    return row is not None


def finish(tx: Transaction, claim: Claim, answer: Answer, stage_seconds: Mapping[str, float]) -> bool:
    """Store the answer. False if the claim no longer stands."""
    tx.hold_installation()
    if (row := _held(tx, claim)) is None:
        return False
    tx.seal(row, "answer", answer)
    row.forced = answer.forced
    if answer.voices:
        row.status, row.stage = "needs_input", None
        webhooks.announce(tx, row, "needs_input")
    else:
        scores.add_shown(tx, row, answer.result, answer.workings)
        shadows.enqueue(tx, row)
        screenings.conclude(tx, row, answer.result.outcome)
    for stage, seconds in sorted(stage_seconds.items()):  # one order for all workers, or they could deadlock
        monitoring.add(tx, "stage_runs", stage)
        monitoring.add(tx, "stage_seconds", stage, seconds)
    return True


def fail(tx: Transaction, claim: Claim, reason: str) -> None:
    """Count the attempt as failed: queue the screening again, or after the last attempt end it with `reason`."""
    if (row := _held(tx, claim)) is None:
        return
    row.failures += 1
    monitoring.add(tx, "failed_attempts", "")
    if row.failures < MAX_ATTEMPTS:
        _put_back(tx, row, 0)
    else:
        row.error = f"All {MAX_ATTEMPTS} attempts failed. {reason}"
        screenings.conclude(tx, row, None)


def release(tx: Transaction, claim: Claim, *, delay_s: float) -> None:
    """Queue the screening again without counting the attempt, when it was not the job that went wrong."""
    if row := _held(tx, claim):
        _put_back(tx, row, delay_s)


def recover(tx: Transaction) -> Claim | None:
    """Fail one attempt whose lease has run out, and return it."""
    expired = select(Screening).where(Screening.status == "running", Screening.due_at < tx.now())
    if (row := tx.scalar(expired.limit(1).with_for_update(skip_locked=True))) is None:
        return None
    lost = Claim(row.id, row.attempt)
    fail(tx, lost, "The worker stopped answering.")
    return lost


def _held(tx: Transaction, claim: Claim) -> Screening | None:
    ours = (Screening.id == claim.id, Screening.attempt == claim.attempt, Screening.status == "running")
    return tx.scalar(select(Screening).where(*ours).with_for_update())


def _put_back(tx: Transaction, row: Screening, delay_s: float) -> None:
    row.status, row.stage, row.fraction, row.due_at = "queued", None, 0, tx.now() + timedelta(seconds=delay_s)
