"""What a clinic does with its screenings. What workers do with them is in `queue`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal, TypedDict, Unpack
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import undefer

from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.result import Outcome, Result, Span, Voice
from voxscreen.store import audit, digests, files, monitoring, scores, uploads, webhooks
from voxscreen.store.accounts import clinic_of, lock_clinic
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, Damaged, NotFound, QueueFull
from voxscreen.store.store import Store
from voxscreen.store.tables import UNFINISHED, Screening, SpentKey, Status, first_id, new_id
from voxscreen.store.vault import Layout, Spool, VaultFile
from voxscreen.turns.turn import LATEST_S
from voxscreen.visit import NewFacts, VisitFacts, instant
from voxscreen.workings import Workings

ALL_VOICES = "all"
ONCE = "once:"
"""Begins an idempotency key that names one recording for good, whatever is sent with it."""

# Older rows can hold an infinite time, which JSON stores as null. Such a turn is read as one that fits no recording.
_StoredTurn = Annotated[Span, BeforeValidator(lambda turn: (LATEST_S, LATEST_S) if None in turn else turn)]


class Submission(VisitFacts):
    """What was uploaded. Stored sealed; a new field needs a default, for the rows that lack it."""

    layout: Layout
    fingerprint: str
    uploads_fingerprint: str | None = Field(default=None, description="With resumable uploads' ids for their bytes.")
    once: bool = Field(default=False, description="Whether its idempotency key outlives an erasure.")
    corrected: bool = Field(default=False, description="Whether what FHIR states was changed once it was final.")
    patient_speech: PatientSpeech = "auto"
    turns: list[_StoredTurn] | None = None
    clinician_id: UUID | None = None
    voices: list[Voice] = Field(default=[], description="Once a person has chosen: each voice, with its role.")


class Answer(BaseModel):
    """What a worker found. With `voices`, the result is the one that stands if nobody names the patient's."""

    result: Result
    voices: list[Voice] = []
    forced: bool = Field(default=False, exclude=True)  # the row keeps it, where lists can read it
    workings: Workings = Field(default_factory=Workings, exclude=True)  # its score keeps them


class _Repeated(Exception):
    """Rolls back an upload whose idempotency key is known. Its argument is the first screening's id."""


def create(
    store: Store,
    actor: Actor,
    submission: Submission,
    spool: Spool,
    idempotency_key: str | None,
    *,
    language: str | None = None,
    follow_up: Callable[[Transaction, Screening], None] = lambda tx, row: None,
) -> UUID:
    """Queue a screening, or return the one that `idempotency_key` made before. `follow_up` adds to a new one."""
    submission.once = (idempotency_key or "").startswith(ONCE)
    with store.read() as tx:
        uploaded = tx.now()
    row = Screening(id=new_id(uploaded), created_at=uploaded, clinic_id=actor.clinic_id)
    try:
        with files.keeping(store, row, spool) as tx:
            lock_clinic(tx, actor)
            if first := admit(tx, actor, idempotency_key, store.settings.max_queued):
                if not submission.once and submission_of(tx, first).fingerprint != submission.fingerprint:
                    raise BadInput("This Idempotency-Key was used for a different upload. Send a new key.")
                raise _Repeated(first.id)
            index_patient(tx, row, submission.patient_ref)
            row.idempotency_digest = digests.exact(tx, actor, "idempotency", idempotency_key)
            row.language = language or clinic_of(tx, actor).language
            tx.seal(row, "submission", submission)
            tx.add(row)
            audit.record(tx, actor, "uploaded", row.id)
            follow_up(tx, row)
    except _Repeated as repeated:
        return repeated.args[0]
    return row.id


def index_patient(tx: Transaction, row: Screening, patient_ref: str | None) -> None:
    clinic = Actor("", row.clinic_id)
    row.patient_digest = digests.patient(tx, clinic, patient_ref)
    row.folded_digest = digests.folded(tx, clinic, patient_ref)


def admit(tx: Transaction, actor: Actor, idempotency_key: str | None, max_queued: int) -> Screening | None:
    """Return the screening that `idempotency_key` made. If there is none, insist that the queue has room."""
    ours = Screening.clinic_id == actor.clinic_id
    digest = digests.exact(tx, actor, "idempotency", idempotency_key)
    if digest and (first := tx.scalar(select(Screening).where(ours, Screening.idempotency_digest == digest))):
        return first
    if digest and tx.get(SpentKey, digest):
        raise Conflict("This recording was sent before and has been erased, so it is not stored again.")
    if tx.scalars(select(func.count()).where(ours, Screening.status == "queued")).one() >= max_queued:
        raise QueueFull(f"Your clinic already has {max_queued} screenings waiting. Send this one again later.")
    return None


def get(tx: Transaction, actor: Actor, screening_id: UUID, *, lock: bool = False) -> Screening:
    row = tx.get(Screening, screening_id, options=[undefer(Screening.answer)], with_for_update=lock or None)
    if row is None or row.clinic_id != actor.clinic_id:
        raise NotFound("There is no such screening.")
    return row


def get_done(tx: Transaction, actor: Actor, screening_id: UUID, *, lock: bool = False) -> Screening:
    row = get(tx, actor, screening_id, lock=lock)
    if row.status != "done":
        raise Conflict(f"The screening has no result: its status is {row.status}.")
    return row


def same_patient(row: Screening) -> ColumnElement[bool]:
    """A screening without a patient reference stands alone."""
    if row.patient_digest is None:
        return Screening.id == row.id
    return (Screening.clinic_id == row.clinic_id) & (Screening.patient_digest == row.patient_digest)


class Filters(TypedDict, total=False):
    """One that is None lets every screening pass."""

    status: Status | None
    outcome: Outcome | None
    reviewed: bool | None
    patient_ref: str | None
    model: str | None
    since: datetime | None
    until: datetime | None


def search(
    tx: Transaction,
    actor: Actor,
    *,
    before: UUID | None = None,
    limit: int,
    positives_first: bool = False,
    **filters: Unpack[Filters],
) -> Sequence[Screening]:
    """The clinic's screenings that pass every filter given, newest first. `before` is the last of the page before."""
    query = select(Screening).where(*_passing(tx, actor, filters)).order_by(Screening.id.desc())
    later = [Screening.id < before] if before else []
    if not positives_first:
        return tx.scalars(query.where(*later).limit(limit)).all()
    others = query.where(Screening.outcome.is_distinct_from("positive"))
    if before and tx.scalar(others.where(Screening.id == before)):
        return tx.scalars(others.where(*later).limit(limit)).all()
    positives = tx.scalars(query.where(Screening.outcome == "positive", *later).limit(limit)).all()
    return [*positives, *tx.scalars(others.limit(limit - len(positives)))]


def count(tx: Transaction, actor: Actor, **filters: Unpack[Filters]) -> int:
    return tx.scalars(select(func.count()).where(*_passing(tx, actor, filters))).one()


def history(tx: Transaction, actor: Actor, screening_id: UUID) -> list[Screening]:
    """The screenings of this one's patient, the latest recorded first. Those times are sealed, so SQL cannot sort."""

    def place(row: Screening) -> tuple[datetime, UUID]:
        with suppress(Damaged):
            return recorded(row, submission_of(tx, row)), row.id
        return row.created_at, row.id

    return sorted(
        tx.scalars(select(Screening).where(same_patient(get(tx, actor, screening_id)))), key=place, reverse=True
    )


def spellings(tx: Transaction, actor: Actor, patient_ref: str) -> list[tuple[Screening, int]]:
    """For each reference that is this one but for case or spacing: its last screening, and their number."""
    alike = (Screening.clinic_id == actor.clinic_id, Screening.folded_digest == digests.folded(tx, actor, patient_ref))
    groups = defaultdict(list)
    for row in tx.scalars(select(Screening).where(*alike).order_by(Screening.id)):
        groups[row.patient_digest].append(row)
    return [(rows[-1], len(rows)) for rows in groups.values()]


def recorded(row: Screening, submission: Submission) -> datetime:
    """The upload's time stands in where that of the recording was not given."""
    return instant(submission.recorded_at or row.created_at)


def correct(tx: Transaction, actor: Actor, screening_id: UUID, facts: NewFacts) -> Screening:
    row = get(tx, actor, screening_id, lock=True)
    before = submission_of(tx, row)
    submission = before.model_copy(update=facts.model_dump(exclude_unset=True))
    stated = ("patient_ref", "recorded_at", "encounter")
    is_changed = any(getattr(submission, name) != getattr(before, name) for name in stated)
    submission.corrected |= is_changed and bool(row.reviewed or row.labelled)
    index_patient(tx, row, submission.patient_ref)
    tx.seal(row, "submission", submission)
    audit.record(tx, actor, "corrected", row.id)
    return row


def unfinished(tx: Transaction, ids: Collection[UUID]) -> set[UUID]:
    return set(tx.scalars(select(Screening.id).where(Screening.id.in_(ids), Screening.status.in_(UNFINISHED))))


def submission_of(tx: Transaction, row: Screening) -> Submission:
    return tx.unseal(row, "submission", Submission)


def answer_of(tx: Transaction, row: Screening) -> Answer:
    return tx.unseal(row, "answer", Answer)


def recording_of(tx: Transaction, row: Screening) -> VaultFile:
    if not row.has_audio:
        raise NotFound("The recording was deleted at the end of its retention period.")
    return VaultFile(row.file_name, tx.key_of(row), submission_of(tx, row).layout)


def name_patient(tx: Transaction, actor: Actor, screening_id: UUID, voice_ids: Collection[str]) -> Screening:
    """Say which voices are the patient's, to answer `needs_input` or to correct a result. It is scored anew."""
    row = get(tx, actor, screening_id, lock=True)
    if row.status not in ("needs_input", "done"):
        raise Conflict(f"The screening is {row.status}, and needs no input.")
    answer = answer_of(tx, row)
    if not (voices := answer.voices or answer.result.voices):
        raise Conflict("No voices were told apart in this screening. Upload the recording again, with turns.")
    if not row.has_audio:
        raise Conflict(
            "The recording was deleted at the end of its retention period, so it cannot be scored again.",
            "recording_deleted",
        )
    known = [voice.id for voice in voices]
    if not set(voice_ids) <= {*known, ALL_VOICES}:
        raise BadInput(f"`voice` must be one of: {', '.join(known)}, {ALL_VOICES}.")
    for voice in voices:
        is_patient = voice.id in voice_ids or ALL_VOICES in voice_ids
        if is_patient or voice.role != "clinician":
            voice.role, voice.name = "patient" if is_patient else "other", None
    tx.seal(row, "submission", submission_of(tx, row).model_copy(update={"voices": voices}))
    scores.forget(tx, row)
    _requeue(tx, row)
    audit.record(tx, actor, "answered", row.id)
    return row


def retry(tx: Transaction, actor: Actor, screening_id: UUID) -> Screening:
    row = get(tx, actor, screening_id, lock=True)
    if row.status != "failed" or not row.has_audio:
        raise Conflict("Only a failed screening whose recording is still kept can be tried again.")
    _requeue(tx, row)
    audit.record(tx, actor, "retried", row.id)
    return row


def erase(tx: Transaction, actor: Actor, screening_id: UUID) -> None:
    erase_row(tx, actor, get(tx, actor, screening_id, lock=True))


def of_patient(tx: Transaction, actor: Actor, patient_ref: str) -> Select[Screening]:
    ours = (Screening.clinic_id == actor.clinic_id, _of_patient(tx, actor, patient_ref))
    return select(Screening).where(*ours).order_by(Screening.id)


def erase_patient(tx: Transaction, actor: Actor, patient_ref: str) -> int:
    """Return how many screenings there were."""
    rows = tx.scalars(of_patient(tx, actor, patient_ref).with_for_update()).all()
    for row in rows:
        erase_row(tx, actor, row)
    uploads.remove(tx, actor, uploads.of_patient(tx, actor, patient_ref))
    return len(rows)


def conclude(tx: Transaction, row: Screening, outcome: Outcome | None) -> None:
    """End a screening: done if it has an outcome, and failed if not."""
    row.status = "done" if outcome else "failed"
    row.outcome, row.stage, row.fraction, row.finished_at = outcome, None, 1, tx.now()
    row.reviewed = None if outcome in (None, "collected") else False
    webhooks.announce(tx, row, "done" if outcome else "failed")
    monitoring.add(tx, "outcomes", outcome or "failed")


def _requeue(tx: Transaction, row: Screening) -> None:
    row.status, row.due_at, row.failures, row.fraction = "queued", tx.now(), 0, 0
    row.answer = row.error = row.finished_at = row.outcome = row.reviewed = None
    row.forced, row.has_transcript = False, True


def erase_row(tx: Transaction, actor: Actor, row: Screening, action: Literal["erased", "expired"] = "erased") -> None:
    with suppress(Damaged):
        if row.idempotency_digest and submission_of(tx, row).once:
            tx.add(SpentKey(digest=row.idempotency_digest))
    files.discard(tx, row)
    tx.delete(row)
    webhooks.withdraw(tx, row)
    webhooks.announce(tx, row, action)
    audit.record(tx, actor, action, row.id)


def _passing(tx: Transaction, actor: Actor, filters: Filters) -> Iterator[ColumnElement[bool]]:
    yield Screening.clinic_id == actor.clinic_id
    if status := filters.get("status"):
        yield Screening.status == status
    if outcome := filters.get("outcome"):
        yield Screening.outcome == outcome
    if (reviewed := filters.get("reviewed")) is not None:
        yield Screening.reviewed == reviewed
    if model := filters.get("model"):
        yield Screening.bundle == model
    if (patient_ref := filters.get("patient_ref")) is not None:
        yield _of_patient(tx, actor, patient_ref)
    if since := filters.get("since"):
        yield Screening.id >= first_id(since)
    if until := filters.get("until"):
        yield Screening.id < first_id(until)


def _of_patient(tx: Transaction, actor: Actor, patient_ref: str) -> ColumnElement[bool]:
    return Screening.patient_digest == digests.patient(tx, actor, patient_ref)
