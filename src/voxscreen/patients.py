"""Gives a patient all that is stored about them, or erases it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from sqlalchemy import select

from voxscreen.app.schemas import Screening
from voxscreen.store import accounts, audit, files, scores, screenings, tables, trail, uploads
from voxscreen.store.audit import Actor
from voxscreen.store.blobs import writing_to
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged, NotFound
from voxscreen.store.export import new_folder, write_recording
from voxscreen.store.store import Store
from voxscreen.store.vault import BLOCK, VaultFile
from voxscreen.tables import write_table

_README = """This folder holds what a voxscreen service stores under one patient reference. None of it is encrypted.

screenings.csv  One line for each screening, with its clinic and its folder.
access.csv      Who uploaded, read, played, changed or exported each screening, and when (UTC).

Each screening's folder has its recordings as they were uploaded, unless they have been deleted, and screening.json:
the result with its automatic transcript, what clinicians added (followup), and the scores of any models that were on
trial (other_scores). A folder whose name begins with "upload" has a recording that was never screened.

A result comes from a screening aid. It is not a diagnosis, and it does not assess suicide risk.
"""


@dataclass
class Holding:
    """What one clinic has under the reference."""

    clinic: str
    actor: Actor
    screenings: list[UUID]
    uploads: list[UUID]
    alike: list[str] = field(default_factory=list)
    """References that differ only in case or spacing. They count as other patients."""


def holdings(store: Store, actor: Actor, patient_ref: str, clinic: str | None) -> list[Holding]:
    with store.read() as tx:
        clinics = accounts.list_clinics(tx) if clinic is None else [accounts.find_clinic(tx, clinic)]
        found = [_holding(tx, each.name, replace(actor, clinic_id=each.id), patient_ref) for each in clinics]
    return [each for each in found if each.screenings or each.uploads or each.alike]


def _holding(tx: Transaction, clinic: str, actor: Actor, patient_ref: str) -> Holding:
    ids = [row.id for row in tx.scalars(screenings.of_patient(tx, actor, patient_ref))]
    others = (row for row, _ in screenings.spellings(tx, actor, patient_ref) if row.id not in ids)
    alike = [reference for row in others if (reference := Screening.shown(tx, row).patient_ref)]
    return Holding(clinic, actor, ids, uploads.of_patient(tx, actor, patient_ref), alike)


def erase(store: Store, patient_ref: str, found: list[Holding]) -> int:
    """In all of these clinics or in none. Return how many screenings there were."""
    count = store.remove(lambda tx: sum(screenings.erase_patient(tx, each.actor, patient_ref) for each in found))
    files.purge(store)
    return count


def export(store: Store, patient_ref: str, found: list[Holding], folder: Path) -> list[str]:
    """Return what is damaged, and so is not in the export."""
    listed, damaged = [], []
    with writing_to(folder):
        new_folder(folder, "so that it holds nobody else's data")
        for holding in found:
            for screening_id in holding.screenings:
                with suppress(NotFound):  # erased meanwhile
                    shown, flaw = _write_screening(store, holding, screening_id, folder / str(screening_id))
                    listed.append(
                        (screening_id, holding.clinic, shown.recorded.isoformat(), shown.status, shown.outcome)
                    )
                    damaged += flaw
            for upload_id in holding.uploads:
                with suppress(NotFound):
                    _write_upload(store, holding.actor, upload_id, folder / f"upload-{upload_id}")
        header = ("folder", "clinic", "recorded", "status", "outcome")
        write_table(folder / "screenings.csv", header, listed, encoding="utf-8-sig")
        header = ("time", "screening", "who", "on_behalf_of", "action")
        write_table(folder / "access.csv", header, _accesses(store, patient_ref, found), encoding="utf-8-sig")
        (folder / "README.txt").write_text(_README, encoding="utf-8")
    return damaged


def _write_screening(store: Store, holding: Holding, screening_id: UUID, folder: Path) -> tuple[Screening, list[str]]:
    with store.write() as tx:
        row = screenings.get(tx, holding.actor, screening_id)
        shown, others = Screening.shown(tx, row), list(_other_scores(tx, row))
        recording = screenings.recording_of(tx, row) if shown.audio_files else None
        audit.record(tx, holding.actor, "patient_exported", row.id)
    folder.mkdir()
    content = {"clinic": holding.clinic, **shown.model_dump(mode="json"), "other_scores": others}
    (folder / "screening.json").write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")
    try:
        if recording:
            _write_audio(store, recording, folder)
    except Damaged:
        return shown, [f"the recording of {screening_id}"]
    return shown, [f"the screening {screening_id}"] if shown.damaged else []


def _write_audio(store: Store, recording: VaultFile, folder: Path) -> None:
    with recording.open(store.blobs) as reader:
        for number, part in enumerate(recording.layout.named("audio"), start=1):
            write_recording(iter(partial(reader.part(part).read, BLOCK), b""), folder / f"recording-{number}")


def _write_upload(store: Store, actor: Actor, upload_id: UUID, folder: Path) -> None:
    with store.write() as tx:
        chunks = uploads.chunks_of(tx, uploads.get(tx, actor, upload_id, store.settings))
        audit.record(tx, actor, "patient_exported", upload_id)
    folder.mkdir()
    write_recording(uploads.read(store, chunks), folder / "recording")


def _other_scores(tx: Transaction, row: tables.Screening) -> Iterator[dict[str, Any]]:
    for score in tx.scalars(select(tables.Score).where(tables.Score.screening_id == row.id, ~tables.Score.shown)):
        with suppress(Damaged):
            yield {
                "model": score.bundle,
                "outcome": score.outcome,
                "mean_logit": scores.finding_of(tx, score).mean_logit,
            }


def _accesses(store: Store, patient_ref: str, found: list[Holding]) -> list[tuple[object, ...]]:
    with store.read() as tx:
        wanted = trail.Wanted([each.actor.clinic_id for each in found], patient_ref=patient_ref)
        labels = {key.handle: f"{key.handle} ({key.label})" for key, _ in accounts.list_keys(tx) if key.label}
        return [
            (
                each.created_at.isoformat(),
                each.subject,
                labels.get(each.actor, each.actor),
                each.on_behalf_of,
                each.action,
            )
            for each in reversed(list(trail.whole(tx, wanted)))
        ]
