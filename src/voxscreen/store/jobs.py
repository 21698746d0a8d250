"""What a worker is handed, for a screening or for a shadow bundle."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from uuid import UUID

from voxscreen.store import accounts, bundles, clinicians, screenings
from voxscreen.store.clinicians import EnrolledVoice
from voxscreen.store.database import Transaction
from voxscreen.store.rollout import Rollout
from voxscreen.store.screenings import Submission
from voxscreen.store.tables import NO_MODEL, Screening, StoredBundle
from voxscreen.store.vault import VaultFile
from voxscreen.workings import Workings

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class BundleSource:
    """A bundle to load: a folder on this machine, or a file in the vault. Without either, recordings are collected."""

    key: str
    place: Path | VaultFile | None = field(default=None, compare=False)

    @classmethod
    def stored(cls, tx: Transaction, row: StoredBundle) -> Self:
        return cls(row.name, bundles.file_of(tx, row))

    @classmethod
    def folder(cls, path: Path) -> Self:
        return cls(str(path), path)


COLLECTOR = BundleSource(NO_MODEL)


@dataclass(frozen=True)
class Job:
    """All that scoring needs, so that it can run without the database."""

    submission: Submission
    recording: VaultFile
    enrolled_voice: EnrolledVoice | None
    source: BundleSource | None
    """None stands for the demo bundle."""
    forced: bool = False
    workings: Workings = field(default_factory=Workings)


def job_of(tx: Transaction, row: Screening, bundle: StoredBundle | None) -> Job:
    submission = screenings.submission_of(tx, row)
    voice = clinicians.voice_of(tx, submission.clinician_id) if submission.clinician_id else None
    return Job(submission, screenings.recording_of(tx, row), voice, BundleSource.stored(tx, bundle) if bundle else None)


def serving(tx: Transaction, demo: Path) -> list[BundleSource]:
    """What new uploads need, the latest activation first. The demo answers only where there is no language."""
    rollout = Rollout(tx)
    sources = list(dict.fromkeys(BundleSource.stored(tx, post.bundle) for post in rollout.active))
    clinics: list[tuple[UUID | None, str | None]] = [(each.id, each.language) for each in accounts.list_clinics(tx)]
    unserved = {
        language for clinic_id, language in clinics or [(None, None)] if rollout.answering(clinic_id, language) is None
    }
    return sources + [BundleSource.folder(demo)] * (None in unserved) + [COLLECTOR] * bool(unserved - {None})


def at_work(tx: Transaction, demo: Path) -> list[BundleSource]:
    """Those that serve, and the shadows."""
    return list(
        dict.fromkeys([*serving(tx, demo), *(BundleSource.stored(tx, post.bundle) for post in Rollout(tx).shadows)])
    )
