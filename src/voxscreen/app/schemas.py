"""How a screening looks in the API."""

import logging
from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated, Self
from uuid import UUID

from fastapi import Query
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from voxscreen.app.editing import etag_of
from voxscreen.result import Caution, Outcome, Result, Voice
from voxscreen.store import followup, screenings, tables
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.followup import Assessment, FollowUp
from voxscreen.store.tables import Record, Status
from voxscreen.visit import VisitFacts

log = logging.getLogger(__name__)

Limit = Annotated[int, Query(ge=1, le=200, description="The most items on a page.")]
Cursor = Annotated[UUID | None, Query(description="The `next` of the page before.")]


def next_cursor(rows: Sequence[Record], limit: int) -> UUID | None:
    """`rows` were fetched with a limit one higher, to learn whether there is another page."""
    return rows[limit - 1].id if len(rows) > limit else None


class Progress(BaseModel):
    """How far the job has come."""

    stage: str | None = Field(description="While running: `decoding`, `finding_speech` or `scoring`.")
    fraction: float = Field(description="Of the whole job, from 0 to 1.")


class ScreeningSummary(VisitFacts):
    """A screening without what was said in it."""

    id: UUID
    status: Status
    progress: Progress
    outcome: Outcome | None = Field(description="The result's outcome, once `done`.")
    forced: bool = Field(description="The outcome is from a model that was not shown to do better than chance.")
    reviewed: bool | None = Field(description="Null until there is a result to review.")
    assessment: Assessment | None = Field(description="The reviewer's own, if they overrode the outcome.")
    error: str | None = Field(description="Why it `failed`.")
    damaged: bool = Field(default=False, description="What was stored cannot be read. The status is then `failed`.")
    language: str | None = Field(default=None, description="The upload's, or the clinic's at that time.")
    model_id: str | None = Field(default=None, description="Of the bundle that made the result.")
    audio_files: int = Field(description="How many files can be played; 0 once the recording has been deleted.")
    created_at: datetime
    finished_at: datetime | None

    @property
    def recorded(self) -> date:
        """The upload's time stands in where that of the recording was not given."""
        return self.recorded_at or self.created_at

    @classmethod
    def shown(cls, tx: Transaction, row: tables.Screening) -> Self:
        """A damaged row must not hide the others. It shows no outcome, since a reviewer may have overridden that."""
        try:
            return cls.of(tx, row)
        except Damaged as error:
            log.error("Stored data is damaged", extra={"error": str(error)})
            return cls(
                id=row.id,
                status="failed",
                progress=Progress(stage=None, fraction=1),
                outcome=None,
                forced=False,
                reviewed=None,
                assessment=None,
                error=str(error),
                damaged=True,
                audio_files=0,
                created_at=row.created_at,
                finished_at=row.finished_at,
            )

    @classmethod
    def of(cls, tx: Transaction, row: tables.Screening) -> Self:
        submission = screenings.submission_of(tx, row)
        review = followup.of(tx, row).review
        return cls(
            id=row.id,
            status=row.status,
            progress=Progress(stage=row.stage, fraction=row.fraction),
            outcome=row.outcome,
            forced=row.forced,
            reviewed=row.reviewed,
            assessment=review.assessment if review else None,
            error=row.error,
            **{name: getattr(submission, name) for name in VisitFacts.model_fields},
            language=row.language,
            model_id=row.bundle,
            audio_files=len(submission.layout.named("audio")) if row.has_audio else 0,
            created_at=row.created_at,
            finished_at=row.finished_at,
        )


class Screening(ScreeningSummary):
    """One upload, and what has become of it."""

    result: Result | None = Field(default=None, description="Present once `done`.")
    voices: list[Voice] = Field(default=[], description="While it `needs_input`: the voices to choose from.")
    warnings: list[Caution] = Field(default=[], description="While it `needs_input`: the flaws found so far.")
    file_starts_s: list[float] = Field(default=[], description="Where each file starts on the recording's clock.")
    has_transcript: bool = Field(default=True, description="False once its words are past their retention period.")
    followup: FollowUp = FollowUp()
    corrected: SkipJsonSchema[bool] = Field(default=False, exclude=True)
    etag: SkipJsonSchema[str] = Field(default="", exclude=True)

    @classmethod
    def of(cls, tx: Transaction, row: tables.Screening) -> Self:
        screening = super().of(tx, row)
        screening.followup, screening.etag = followup.of(tx, row), etag_of(row)
        screening.has_transcript, screening.corrected = row.has_transcript, screenings.submission_of(tx, row).corrected
        if row.status in ("done", "needs_input"):
            answer = screenings.answer_of(tx, row)
            screening.file_starts_s = answer.result.file_starts_s
            if row.status == "done":
                screening.result = answer.result
            else:
                screening.voices, screening.warnings = answer.voices, answer.result.warnings
        return screening


class ScreeningPage(BaseModel):
    """Newest first."""

    items: list[ScreeningSummary]
    next: UUID | None = Field(description="Pass it as `cursor` for the next page; null on the last.")

    @classmethod
    def of(cls, tx: Transaction, rows: Sequence[tables.Screening], limit: int) -> Self:
        return cls(items=[ScreeningSummary.shown(tx, row) for row in rows[:limit]], next=next_cursor(rows, limit))


class PatientChoice(BaseModel):
    """The answer to `needs_input`, or a correction of whose voice a result rests on."""

    voice: str | Annotated[list[str], Field(min_length=1)] = Field(
        description="The id of the patient's voice, a list if it was split in several, or `all` if every voice is."
    )


class Erased(BaseModel):
    """How many screenings were erased."""

    erased: int
