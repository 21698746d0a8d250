"""Chooses the screenings that an export holds, and says why each other one with consent is left out."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal
from uuid import UUID

from sqlalchemy import select

from voxscreen import marks, timeline
from voxscreen.labels import LabelRule
from voxscreen.result import Result, Span
from voxscreen.store import accounts, followup, screenings
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.followup import FollowUp
from voxscreen.store.screenings import Submission
from voxscreen.store.tables import Clinic, Screening
from voxscreen.store.vault import VaultFile

Conflicts = Literal["keep", "skip", "latest"]
_AGE_SLACK = 2  # years, for rounding and for a birthday between two visits


@dataclass(frozen=True)
class Wanted:
    """The options of an export."""

    clinic: str | None = None
    language: str | None = None
    since: date | None = None
    until: date | None = None
    rule: LabelRule | None = None
    conflicts: Conflicts = "keep"
    unlinked: bool = False


@dataclass(frozen=True)
class Visit:
    id: UUID
    clinic_id: UUID
    site: str
    language: str | None
    day: date
    label: int
    followup: FollowUp
    submission: Submission
    turns: list[Span] | None
    """None if they were never found, and training must find them."""
    file_starts_s: list[float]
    recording: VaultFile


def choose(tx: Transaction, wanted: Wanted, left_out: dict[UUID, str]) -> dict[str, list[Visit]]:
    """Each patient's visits in the order recorded, under a pseudonym that is the same in every export."""
    query = (
        select(Screening, Clinic).join(Clinic).where(Screening.has_audio, Screening.consented).order_by(Screening.id)
    )
    if wanted.clinic is not None:
        query = query.where(Screening.clinic_id == accounts.find_clinic(tx, wanted.clinic).id)
    rows = defaultdict(list)
    for row, clinic in tx.execute(query):
        rows[marks.pseudonym(row.patient_digest or row.id.bytes)].append((row, clinic))
    patients = {}
    for speaker, own in rows.items():
        try:
            own.sort(key=lambda pair: screenings.recorded(pair[0], screenings.submission_of(tx, pair[0])))
            found = [(row.id, _visit(tx, row, clinic, wanted)) for row, clinic in own]
        except Damaged as error:  # it may hold another diagnosis than the patient's other screenings
            left_out |= {row.id: f"a record of the patient cannot be read. {error}".rstrip(".") for row, _ in own}
            continue
        left_out |= {id_: reason for id_, reason in found if isinstance(reason, str)}
        if visits := _agreeing([visit for _, visit in found if isinstance(visit, Visit)], wanted.conflicts, left_out):
            patients[speaker] = visits
    return patients


def same_people(patients: dict[str, list[Visit]]) -> dict[str, str]:
    """Link the speakers who have one reference in several clinics, unless their sex or age shows two people.

    References are each clinic's own, so that can be chance. Keeping two people in one fold does no harm.
    """
    groups: dict[str, list[list[str]]] = defaultdict(list)
    for speaker, visits in patients.items():
        if reference := visits[0].submission.patient_ref:
            alike = groups["".join(unicodedata.normalize("NFKC", reference).casefold().split())]
            group = next(
                (each for each in alike if _may_be_one([*visits, *(v for id_ in each for v in patients[id_])])), None
            )
            if group is None:
                alike.append([speaker])
            else:
                group.append(speaker)
    return {id_: min(group) for alike in groups.values() for group in alike if len(group) > 1 for id_ in group}


def _may_be_one(visits: list[Visit]) -> bool:
    births = [each.day.toordinal() / 365.25 - each.submission.age for each in visits if each.submission.age is not None]
    return (
        len({each.submission.sex for each in visits} - {None}) < 2
        and max(births, default=0) - min(births, default=0) <= _AGE_SLACK
    )


def _visit(tx: Transaction, row: Screening, clinic: Clinic, wanted: Wanted) -> Visit | str | None:
    """Or the reason why it is left out, or None if it was not asked for."""
    added, submission = followup.of(tx, row), screenings.submission_of(tx, row)
    result = screenings.answer_of(tx, row).result if row.status == "done" else None
    scored_in = result.model.language if result and result.model and result.segments else None
    language, day = row.language or scored_in or clinic.language, _day(submission.recorded_at or row.created_at)
    if not (wanted.since or day) <= day <= (wanted.until or day) or (
        language and wanted.language not in (None, language)
    ):
        return None
    if (label := added.label(wanted.rule)) is None:
        return "no PHQ-9 score" if wanted.rule else "no confirmed diagnosis"
    if row.patient_digest is None and not wanted.unlinked:
        return "no patient reference, so it may be another speaker again (see --unlinked)"
    if result is None:
        return "it needs input or is being scored, or that failed"
    if not (result.patient_turns or _met_the_wrong_model(result, language or wanted.language)):
        foreign = result.reasons and result.reasons[0].code == "wrong_language"
        return (
            "it is in another language than the model's (see --language)"
            if foreign
            else "the recording could not be scored"
        )
    turns, recording = result.patient_turns or submission.turns or _chosen(result), screenings.recording_of(tx, row)
    return Visit(
        row.id,
        row.clinic_id,
        clinic.name,
        language or wanted.language,
        day,
        label,
        added,
        submission,
        turns,
        result.file_starts_s,
        recording,
    )


def _met_the_wrong_model(result: Result, language: str | None) -> bool:
    codes = [reason.code for reason in result.reasons]
    return codes == ["wrong_language"] and result.model is not None and language not in (None, result.model.language)


def _chosen(result: Result) -> list[Span] | None:
    return timeline.merge(turn for voice in result.voices if voice.role == "patient" for turn in voice.turns) or None


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def _agreeing(visits: list[Visit], conflicts: Conflicts, left_out: dict[UUID, str]) -> list[Visit]:
    if conflicts == "keep" or len({visit.label for visit in visits}) < 2:
        return visits
    kept = [visit for visit in visits if visit.label == visits[-1].label and conflicts == "latest"]
    left_out |= {
        visit.id: "the patient's labels differ between screenings (see --conflicts)"
        for visit in visits
        if visit not in kept
    }
    return kept
