"""Deletes what is past its retention period. Research consent keeps all of a screening.

Each `expire_` deals with one screening, as a full disk may have room for no more, and says whether one was due.
"""

from contextlib import suppress
from datetime import timedelta

from sqlalchemy import false, select, true
from sqlalchemy.orm import InstrumentedAttribute

from voxscreen.settings import Settings
from voxscreen.store import audit, files, scores, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged, KeyUnavailable
from voxscreen.store.tables import UNFINISHED, Screening


def expire_audio(tx: Transaction, settings: Settings) -> bool:
    if row := _due(tx, settings.audio_retention_days, Screening.has_audio):
        drop_audio(tx, _actor(row), row)
    return row is not None


def drop_audio(tx: Transaction, actor: Actor, row: Screening) -> None:
    if row.status == "needs_input":
        screenings.conclude(tx, row, "unscorable")
        with suppress(Damaged, KeyUnavailable):  # one such row must not keep every recording
            scores.add_shown(tx, row, screenings.answer_of(tx, row).result, None)
    row.has_audio = False
    scores.drop_workings(tx, row)
    files.discard(tx, row)
    audit.record(tx, actor, "audio_expired", row.id)


def expire_transcript(tx: Transaction, settings: Settings) -> bool:
    if row := _due(tx, settings.transcript_retention_days, Screening.has_transcript):
        drop_transcript(tx, _actor(row), row)
    return row is not None


def drop_transcript(tx: Transaction, actor: Actor, row: Screening) -> None:
    row.has_transcript = False
    with suppress(Damaged):
        if row.answer:
            answer = screenings.answer_of(tx, row)
            for segment in answer.result.segments:
                segment.transcript = ""
            for voice in (*answer.voices, *answer.result.voices):
                voice.words = ""
            tx.seal(row, "answer", answer)
    with suppress(Damaged):
        submission = screenings.submission_of(tx, row)
        submission.voices = [voice.model_copy(update={"words": ""}) for voice in submission.voices]
        tx.seal(row, "submission", submission)
    scores.drop_transcripts(tx, row)
    audit.record(tx, actor, "transcript_expired", row.id)


def expire_result(tx: Transaction, settings: Settings) -> bool:
    if row := _due(tx, settings.result_retention_days):
        screenings.erase_row(tx, _actor(row), row, "expired")
    return row is not None


def _due(tx: Transaction, days: float | None, *kept: InstrumentedAttribute[bool]) -> Screening | None:
    """A worker may still need one that is unfinished."""
    if days is None:
        return None
    old = Screening.created_at < tx.now() - timedelta(days=days)
    query = select(Screening).where(*(each == true() for each in kept), Screening.consented == false(), old)
    return tx.scalar(query.where(Screening.status.not_in(UNFINISHED)).limit(1).with_for_update(skip_locked=True))


def _actor(row: Screening) -> Actor:
    return Actor("retention", row.clinic_id)
