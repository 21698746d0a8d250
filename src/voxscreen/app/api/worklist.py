"""The lists that a clinician works from: what needs attention, and one patient's screenings."""

from itertools import dropwhile
from typing import Any, Self
from uuid import UUID

from fastapi import APIRouter
from pydantic import BaseModel, Field

from voxscreen.app.api.screenings import list_screenings
from voxscreen.app.context import AsReader, Service
from voxscreen.app.schemas import Cursor, Limit, ScreeningPage, ScreeningSummary, next_cursor
from voxscreen.result import Caution, ModelRef
from voxscreen.store import audit, digests, followup, screenings, tables
from voxscreen.store.database import Transaction
from voxscreen.store.followup import FollowUp
from voxscreen.store.progress import Progress, progress
from voxscreen.visit import MAX_TEXT

router = APIRouter(prefix="/v1", tags=["screenings"])

GROUPS: dict[str, dict[str, Any]] = {
    "needs_input": {"status": "needs_input"},
    "failed": {"status": "failed"},
    "to_review": {"reviewed": False},
    "running": {"status": "running"},
    "queued": {"status": "queued"},
    "reviewed": {"reviewed": True},
    "collected": {"outcome": "collected"},
}


class Patient(BaseModel):
    """In a body, where no proxy logs it."""

    patient_ref: str = Field(max_length=MAX_TEXT)


class Spelling(BaseModel):
    """A reference that the clinic has used."""

    patient_ref: str | None
    exact: bool
    screenings: int
    latest: UUID = Field(description="The screening that was uploaded last.")


class Visit(ScreeningSummary):
    """A screening with its score and its follow-up, but not what was said in it."""

    mean_logit: float | None = Field(default=None, description="Null too if the speech was unfamiliar to the model.")
    model: ModelRef | None = Field(default=None, description="Scores of different models cannot be compared.")
    warnings: list[Caution] = Field(default=[])
    followup: FollowUp = FollowUp()

    @classmethod
    def of(cls, tx: Transaction, row: tables.Screening) -> Self:
        visit = super().of(tx, row)
        visit.followup = followup.of(tx, row)
        if row.status == "done":
            result = screenings.answer_of(tx, row).result
            visit.mean_logit = None if result.unfamiliar else result.mean_logit
            visit.model, visit.warnings = result.model, result.warnings
        return visit


class History(BaseModel):
    """The latest recorded first."""

    items: list[Visit]
    next: UUID | None


@router.get("/worklist")
def get_worklist(service: Service, actor: AsReader, limit: Limit = 10) -> dict[str, ScreeningPage]:
    """The first page of `needs_input`, `failed`, `to_review`, `running`, `queued`, `reviewed` and `collected`."""
    with service.store.read() as tx:
        pages = {
            name: ScreeningPage.of(tx, screenings.search(tx, actor, limit=limit + 1, **filters), limit)
            for name, filters in GROUPS.items()
        }
    with service.store.write() as tx:
        audit.record(tx, actor, "listed")
    return pages


@router.post("/screenings/search")
def find_patient(
    patient: Patient, service: Service, actor: AsReader, cursor: Cursor = None, limit: Limit = 50
) -> ScreeningPage:
    """The same as the list's `patient_ref` filter, but the reference stays out of the address."""
    return list_screenings(service, actor, patient_ref=patient.patient_ref, cursor=cursor, limit=limit)


@router.post("/patients/search")
def find_spellings(patient: Patient, service: Service, actor: AsReader) -> list[Spelling]:
    """The references in use that differ from this one in letter case or spacing, if at all. Each is its own patient."""
    with service.store.read() as tx:
        digest = digests.patient(tx, actor, patient.patient_ref)
        found = [
            Spelling(
                patient_ref=ScreeningSummary.shown(tx, row).patient_ref,
                exact=row.patient_digest == digest,
                screenings=count,
                latest=row.id,
            )
            for row, count in screenings.spellings(tx, actor, patient.patient_ref)
        ]
    with service.store.write() as tx:
        audit.record(tx, actor, "listed")
    return found


@router.get("/screenings/{screening_id}/history")
def get_history(
    screening_id: UUID, service: Service, actor: AsReader, cursor: Cursor = None, limit: Limit = 50
) -> History:
    """Every screening with the same `patient_ref` as this one, which is among them."""
    with service.store.read() as tx:
        rows = screenings.history(tx, actor, screening_id)
        if cursor:
            rows = list(dropwhile(lambda row: row.id != cursor, rows))[1:]
        visits = [Visit.shown(tx, row) for row in rows[:limit]]
    with service.store.write() as tx:
        for visit in visits:
            audit.record(tx, actor, "read", visit.id)
    return History(items=visits, next=next_cursor(rows, limit))


@router.get("/corpus")
def get_corpus_progress(service: Service, actor: AsReader) -> list[Progress]:
    """For each language: the patients who could be exported, by class, and the recordings that await a label."""
    with service.store.read() as tx:
        found = progress(tx, actor)
    with service.store.write() as tx:
        audit.record(tx, actor, "listed")
    return found
