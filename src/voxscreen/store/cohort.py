"""The patients by whom a bundle can be judged: labelled, scored by it, and not among those that it learnt from."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from sqlalchemy import ColumnElement, func, select, tuple_

from voxscreen import marks
from voxscreen.bundle import CONTENTS
from voxscreen.labels import LabelRule
from voxscreen.store import bundles, followup, scores, screenings
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.followup import FollowUp
from voxscreen.store.store import Store
from voxscreen.store.tables import AuditEntry, Score, Screening, StoredBundle


@dataclass
class Visit:
    """A labelled screening that the bundle has scored or refused."""

    speaker: str
    followup: FollowUp
    recorded: datetime
    sex: str | None
    age: float | None
    score: Score
    mean_logit: float | None
    label: int = 0
    marks: set[str] = field(default_factory=set)
    """Of the patient, and of all their recordings."""
    unchecked: bool = False
    """Whether the result is too old to have marks."""

    @property
    def name(self) -> str:
        return self.speaker


@dataclass(frozen=True)
class Cohort:
    visits: list[Visit]
    """Of the patients whom the bundle did not learn from."""
    seen: list[Visit]

    def counted(self, rule: LabelRule | None) -> list[Visit]:
        """For each patient, the earliest visit that has this kind of label and a score.

        Two references with one recording are one patient.
        """
        chosen, taken = [], set[str]()
        for visit in sorted(self.visits, key=lambda visit: (visit.recorded, visit.score.screening_id)):
            if (
                (label := visit.followup.label(rule)) is not None
                and visit.mean_logit is not None
                and not visit.marks & taken
            ):
                chosen.append(replace(visit, label=label))
                taken |= visit.marks
        return chosen

    def by_outcome(self) -> Counter[tuple[str, str | None]]:
        """Screenings whose result it was, by outcome and diagnosis."""
        return Counter((each.score.outcome, each.followup.diagnosis) for each in self.visits if each.score.shown)


def count_labelled(tx: Transaction, bundle_id: str, clinic_id: UUID | None) -> int:
    query = select(func.count()).select_from(Score).join(Screening)
    return tx.scalars(query.where(Score.bundle == bundle_id, *_labelled(clinic_id))).one()


def cohort_of(store: Store, bundle_id: str, clinic_id: UUID | None) -> Cohort:
    """Without a clinic, of them all. Damaged rows count nowhere."""
    with store.read() as tx:
        visits = list(_visits(tx, bundle_id, clinic_id))
        bundle = tx.scalar(select(StoredBundle).where(StoredBundle.name == bundle_id))
        if bundle is None or not visits:  # the demo bundle learnt from no patient
            return Cohort(visits, [])
        file = bundles.file_of(tx, bundle)
        # An old result has no marks. If it was exported before the bundle was added, the bundle may have learnt it.
        exported = select(AuditEntry.subject).where(
            AuditEntry.action == "exported", AuditEntry.created_at < bundle.created_at
        )
        doubtful = set(tx.scalars(exported)) if any(each.unchecked for each in visits) else set()
    learnt = set(json.loads(bundles.read_part(store, file, CONTENTS))["seen"])
    seen = {
        each.speaker
        for each in visits
        if each.marks & learnt or (each.unchecked and each.score.screening_id in doubtful)
    }
    return Cohort(*([each for each in visits if (each.speaker in seen) == wanted] for wanted in (False, True)))


def _labelled(clinic_id: UUID | None) -> list[ColumnElement[bool]]:
    return [Screening.labelled.is_(True), *([Screening.clinic_id == clinic_id] if clinic_id else [])]


def _visits(tx: Transaction, bundle_id: str, clinic_id: UUID | None) -> Iterator[Visit]:
    query = select(Screening, Score).join(Score).where(Score.bundle == bundle_id, *_labelled(clinic_id))
    others = _marks_of_patients(tx, bundle_id, clinic_id)
    for row, score in tx.execute(query.execution_options(yield_per=500)):
        with suppress(Damaged):
            facts, finding = screenings.submission_of(tx, row), scores.finding_of(tx, score)
            speaker = marks.pseudonym(row.patient_digest or row.id.bytes)
            known = {*marks.speaker_marks(speaker), *(finding.marks or ()), *others[row.patient_digest]}
            recorded = screenings.recorded(row, facts)
            yield Visit(
                speaker,
                followup.of(tx, row),
                recorded,
                facts.sex,
                facts.age,
                score,
                finding.mean_logit,
                0,
                known,
                finding.marks is None,
            )


def _marks_of_patients(tx: Transaction, bundle_id: str, clinic_id: UUID | None) -> dict[bytes | None, set[str]]:
    """Of all of the labelled patients' screenings, whichever bundle scored them."""
    patients = (
        select(Screening.clinic_id, Screening.patient_digest)
        .join(Score)
        .where(Score.bundle == bundle_id, *_labelled(clinic_id))
    )
    query = (
        select(Screening.patient_digest, Score)
        .join(Score)
        .where(tuple_(Screening.clinic_id, Screening.patient_digest).in_(patients))
    )
    found: dict[bytes | None, set[str]] = defaultdict(set)
    for digest, score in tx.execute(query.execution_options(yield_per=500)):
        with suppress(Damaged):
            found[digest].update(scores.finding_of(tx, score).marks or ())
    return found
