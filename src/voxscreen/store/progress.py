"""How far a clinic has come toward a corpus."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from pydantic import BaseModel, Field
from sqlalchemy import select

from voxscreen.store import accounts, followup, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.tables import Screening

MOST_LISTED = 200


class Classes(BaseModel):
    """Patients who have that label at some visit."""

    positive: int
    negative: int


class Awaiting(BaseModel):
    """A recording with consent that has neither a diagnosis nor a PHQ-9."""

    id: UUID
    patient_ref: str | None
    created_at: datetime


class Progress(BaseModel):
    """Of one language. Only patients with a reference, consent and a usable recording count."""

    language: str | None
    diagnosis: Classes
    phq9: Classes = Field(description="Positive from a total of 10.")
    without_reference: int = Field(description="Recordings with consent that an export leaves out.")
    awaiting: int
    oldest_awaiting: list[Awaiting]


def progress(tx: Transaction, actor: Actor) -> list[Progress]:
    usable = (Screening.consented, Screening.has_audio, Screening.status == "done", Screening.outcome != "unscorable")
    query = select(Screening).where(Screening.clinic_id == actor.clinic_id, *usable).order_by(Screening.id)
    usual = accounts.clinic_of(tx, actor).language
    rows: dict[str | None, list[Screening]] = defaultdict(list, {usual: []})
    for row in tx.scalars(query):
        rows[row.language or usual].append(row)
    return [_progress(tx, language, own) for language, own in rows.items() if own or language or len(rows) == 1]


def _progress(tx: Transaction, language: str | None, rows: list[Screening]) -> Progress:
    patients: dict[tuple[bool, int | None], set[bytes | None]] = defaultdict(set)
    for row in (row for row in rows if row.labelled and row.patient_digest):
        with suppress(Damaged):
            added = followup.of(tx, row)
            for rule in (None, followup.USUAL_RULE):
                patients[rule is None, added.label(rule)].add(row.patient_digest)
    awaiting, listed = [row for row in rows if not row.labelled], []
    for row in awaiting[:MOST_LISTED]:
        with suppress(Damaged):
            listed.append(
                Awaiting(
                    id=row.id, patient_ref=screenings.submission_of(tx, row).patient_ref, created_at=row.created_at
                )
            )
    diagnosis, phq9 = (
        Classes(positive=len(patients[kind, 1]), negative=len(patients[kind, 0])) for kind in (True, False)
    )
    unlinked = sum(row.patient_digest is None for row in rows)
    return Progress(
        language=language,
        diagnosis=diagnosis,
        phq9=phq9,
        without_reference=unlinked,
        awaiting=len(awaiting),
        oldest_awaiting=listed,
    )
