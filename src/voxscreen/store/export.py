"""Writes the screenings that have consent and a confirmed diagnosis as a manifest corpus: a speaker is a patient."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import Literal
from uuid import UUID

import filetype
from sqlalchemy import select

from voxscreen.errors import BadInput
from voxscreen.result import Result
from voxscreen.store import accounts, audit, followup, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.blobs import writing_to
from voxscreen.store.errors import Damaged
from voxscreen.store.followup import FollowUp
from voxscreen.store.store import Store
from voxscreen.store.tables import Clinic, Screening
from voxscreen.store.vault import BLOCK, VaultFile
from voxscreen.tables import write_table
from voxscreen.timeline import in_files

Conflicts = Literal["skip", "latest"]
MANIFEST, LEFT_OUT = "manifest.csv", "left-out.csv"
_COLUMNS = ("speaker", "audio", "label", "turns", "site", "phq9", "screening")
_write_table = partial(write_table, encoding="utf-8-sig")  # without the mark, Excel garbles a clinic's accents


@dataclass
class Summary:
    """What an export holds, and the reason for each screening with consent that it does not."""

    speakers: int = 0
    screenings: int = 0
    left_out: dict[UUID, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Visit:
    id: UUID
    clinic_id: UUID
    site: str
    followup: FollowUp
    result: Result
    recording: VaultFile


def export(
    store: Store, actor: Actor, folder: Path, *, clinic: str | None, conflicts: Conflicts, unlinked: bool
) -> Summary:
    """The manifest is written last, so an interrupted export is no corpus."""
    patients = _patients(store, clinic)
    summary, rows = Summary(), []
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise BadInput(
                f"{folder} is not empty. Export to a new folder, so that no withdrawn recording stays in it."
            )
        folder.chmod(0o700)
        for speaker, ids in patients.items():
            try:
                visits = _agreeing(list(_usable(store, ids, unlinked, summary.left_out)), conflicts, summary)
            except Damaged as error:  # it may hold another diagnosis than the patient's other screenings
                summary.left_out |= dict.fromkeys(ids, f"a record of the patient cannot be read. {error}".rstrip("."))
                continue
            with store.write() as tx:
                for visit in visits:
                    audit.record(tx, replace(actor, clinic_id=visit.clinic_id), "exported", visit.id)
            written = [cells for visit in visits if (cells := _copy(store, visit, folder, speaker, summary))]
            summary.speakers += bool(written)
            summary.screenings += len(written)
            rows += [row for cells in written for row in cells]
        if rows:
            _write_table(folder / LEFT_OUT, ("screening", "reason"), summary.left_out.items())
            _write_table(folder / MANIFEST, _COLUMNS, rows)
    return summary


def _patients(store: Store, clinic: str | None) -> dict[str, list[UUID]]:
    """The screenings with consent, oldest first, by a pseudonym that stays the same from one export to the next."""
    query = select(Screening.id, Screening.patient_digest).where(Screening.has_audio, Screening.consented)
    patients = defaultdict(list)
    with store.read() as tx:
        if clinic is not None:
            query = query.where(Screening.clinic_id == accounts.find_clinic(tx, clinic).id)
        for screening_id, digest in tx.execute(query.order_by(Screening.id)):
            patients[f"p{(digest or screening_id.bytes)[-7:].hex()}"].append(screening_id)
    return patients


def _usable(store: Store, ids: list[UUID], unlinked: bool, left_out: dict[UUID, str]) -> Iterator[_Visit]:
    """Reads each row again, since consent may have been withdrawn while earlier patients were copied."""
    with store.read() as tx:
        query = select(Screening, Clinic.name).join(Clinic).where(Screening.id.in_(ids), Screening.consented)
        for row, site in tx.execute(query.order_by(Screening.id)).all():
            added = followup.of(tx, row)
            if added.diagnosis is None:
                left_out[row.id] = "no confirmed diagnosis"
            elif row.patient_digest is None and not unlinked:
                left_out[row.id] = "no patient reference, so it may be another speaker again (see --unlinked)"
            elif row.status != "done":
                left_out[row.id] = "it is being scored again, or that failed"
            elif not (result := screenings.answer_of(tx, row).result).segments:
                left_out[row.id] = "the recording could not be scored"
            else:
                yield _Visit(row.id, row.clinic_id, site, added, result, screenings.recording_of(tx, row))


def _agreeing(visits: list[_Visit], conflicts: Conflicts, summary: Summary) -> list[_Visit]:
    """A speaker has one label, and a patient may have had both."""
    kept = [visit for visit in visits if visit.followup.diagnosis == visits[-1].followup.diagnosis]
    if len(kept) < len(visits) and conflicts == "skip":
        kept = []
    for visit in visits:
        if visit not in kept:
            summary.left_out[visit.id] = "the patient's diagnoses differ between screenings (see --conflicts)"
    return kept


def _copy(store: Store, visit: _Visit, folder: Path, speaker: str, summary: Summary) -> list[Sequence[object]]:
    """Write each file in which the patient speaks, with its turns, and return their rows of the manifest."""
    turns = defaultdict(list)
    for index, start_s, end_s in in_files(visit.result.patient_turns, visit.result.file_starts_s):
        turns[index].append((start_s, end_s, "patient"))
    label, phq9 = int(visit.followup.diagnosis == "depression"), visit.followup.phq9
    rows: list[Sequence[object]] = []
    try:
        with visit.recording.open(store.blobs) as reader:
            (folder / speaker).mkdir(exist_ok=True)
            for index, part in enumerate(visit.recording.layout.named("audio")):
                if index in turns:
                    stem, source = f"{speaker}/{visit.id}-{index + 1}", reader.part(part)
                    head = source.read(BLOCK)
                    name = f"{stem}.{filetype.guess_extension(head) or 'audio'}"
                    with (folder / name).open("wb") as copy:
                        copy.write(head)
                        copyfileobj(source, copy)
                    _write_table(folder / f"{stem}.csv", ("start", "end", "speaker"), turns[index])
                    rows.append((speaker, name, label, f"{stem}.csv", visit.site, phq9, visit.id))
    except Damaged:
        for path in list(folder.glob(f"{speaker}/{visit.id}-*")):
            path.unlink()
        summary.left_out[visit.id] = "the recording is missing from the vault, or damaged"
        return []
    return rows
