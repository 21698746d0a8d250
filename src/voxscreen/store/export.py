"""Writes the screenings that have consent and a label as a manifest corpus: a speaker is a patient."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from uuid import UUID

import filetype
from sqlalchemy import select

from voxscreen.errors import BadInput
from voxscreen.store import audit
from voxscreen.store.audit import Actor
from voxscreen.store.blobs import writing_to
from voxscreen.store.errors import Damaged
from voxscreen.store.exportable import Visit, Wanted, choose, same_people
from voxscreen.store.store import Store
from voxscreen.store.tables import Screening
from voxscreen.store.vault import BLOCK
from voxscreen.tables import write_table
from voxscreen.timeline import in_files

MANIFEST, LEFT_OUT = "manifest.csv", "left-out.csv"
_write_table = partial(write_table, encoding="utf-8-sig")  # without the mark, Excel garbles a clinic's accents


@dataclass
class Summary:
    """What an export holds, and the reason for each screening with consent that it does not."""

    speakers: int = 0
    screenings: int = 0
    linked: int = 0
    """Speakers who share a reference with another."""
    left_out: dict[UUID, str] = field(default_factory=dict)


def export(store: Store, actor: Actor, folder: Path, wanted: Wanted) -> Summary:
    """The manifest is written last, so an interrupted export is no corpus."""
    summary, rows = Summary(), []
    with store.read() as tx:
        patients = choose(tx, wanted, summary.left_out)
    if len(languages := sorted({visit.language for own in patients.values() for visit in own if visit.language})) > 1:
        raise BadInput(f"A corpus has one language, and these are in {', '.join(languages)}. Choose with --language.")
    people = same_people(patients)
    with writing_to(folder):
        new_folder(folder, "so that no withdrawn recording stays in it")
        for speaker, visits in patients.items():
            sexes = {visit.submission.sex for visit in visits} - {None}
            person = {"person": people.get(speaker), "sex": sexes.pop() if len(sexes) == 1 else None}
            written = [
                files
                for visit in _released(store, actor, visits)
                if (files := _copy(store, visit, folder, speaker, summary))
            ]
            summary.speakers += bool(written)
            summary.linked += bool(written) and speaker in people
            summary.screenings += len(written)
            rows += [row | person for files in written for row in files]
        if rows:
            _write_table(folder / LEFT_OUT, ("screening", "reason"), summary.left_out.items())
            _write_table(folder / MANIFEST, list(rows[0]), (list(row.values()) for row in rows))
    return summary


def new_folder(folder: Path, why: str) -> None:
    """Make it if need be, and close it to other accounts."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty. Take a new folder, {why}.")
    folder.chmod(0o700)


def write_recording(blocks: Iterator[bytes], stem: Path) -> Path:
    """Its content gives it an extension."""
    head = next(blocks, b"")
    path = stem.with_name(f"{stem.name}.{(head and filetype.guess_extension(head)) or 'audio'}")
    with path.open("wb") as copy:
        copy.write(head)
        copy.writelines(blocks)
    return path


def _released(store: Store, actor: Actor, visits: list[Visit]) -> list[Visit]:
    """Audit those that still have consent, which may have been withdrawn while earlier patients were copied."""
    with store.write() as tx:
        query = select(Screening.id).where(Screening.id.in_([visit.id for visit in visits]), Screening.consented)
        consented = set(tx.scalars(query))
        released = [visit for visit in visits if visit.id in consented]
        for visit in released:
            audit.record(tx, replace(actor, clinic_id=visit.clinic_id), "exported", visit.id)
    return released


def _copy(store: Store, visit: Visit, folder: Path, speaker: str, summary: Summary) -> list[dict[str, object]]:
    """Write each file in which the patient speaks, with its turns, and return their rows of the manifest."""
    turns = defaultdict(list)
    for index, start_s, end_s in in_files(visit.turns or [], visit.file_starts_s):
        turns[index].append((start_s, end_s, "patient"))
    rows = []
    try:
        with visit.recording.open(store.blobs) as reader:
            (folder / speaker).mkdir(exist_ok=True)
            for index, part in enumerate(visit.recording.layout.named("audio")):
                if index in turns or not turns:
                    stem = f"{speaker}/{visit.id}-{index + 1}"
                    written = write_recording(iter(partial(reader.part(part).read, BLOCK), b""), folder / stem)
                    name = f"{speaker}/{written.name}"
                    if turns:
                        _write_table(folder / f"{stem}.csv", ("start", "end", "speaker"), turns[index])
                    rows.append(_row(visit, speaker, name, f"{stem}.csv" if turns else None))
    except Damaged:
        for path in list(folder.glob(f"{speaker}/{visit.id}-*")):
            path.unlink()
        summary.left_out[visit.id] = "the recording is missing from the vault, or damaged"
        return []
    return rows


def _row(visit: Visit, speaker: str, audio: str, turns: str | None) -> dict[str, object]:
    submission = visit.submission
    return {
        "speaker": speaker,
        "audio": audio,
        "label": visit.label,
        "turns": turns,
        "site": visit.site,
        "phq9": visit.followup.phq9,
        "screening": visit.id,
        "visit": visit.id,
        "recorded_at": visit.day,
        "language": visit.language,
        "patient_speech": None if submission.patient_speech == "auto" else submission.patient_speech,
        "interviewer": submission.clinician_id,
        "age": None if submission.age is None else f"{submission.age:g}",
    }
