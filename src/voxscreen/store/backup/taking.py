"""Takes a backup while the service runs."""

import io
import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from uuid import UUID

from sqlalchemy import func, select

from voxscreen.errors import BadInput
from voxscreen.store import audit, files, inventory, trail
from voxscreen.store.audit import Actor
from voxscreen.store.backup import copying
from voxscreen.store.backup.manifest import DATABASE, NAME, Manifest, digest_of
from voxscreen.store.backup.newer_trail import OVERLAP, address_of
from voxscreen.store.backup.replay import replay
from voxscreen.store.blobs import Folder, writing_to
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.export import new_folder
from voxscreen.store.rotation import check_keys_in_use
from voxscreen.store.store import Store, check_key
from voxscreen.store.tables import AuditEntry, Clinic, Screening


def back_up(store: Store, actor: Actor, folder: Path) -> Manifest:
    """The rows are those of one moment. What is erased while their files are copied is erased in the backup too."""
    if store.settings.key_dir.resolve().is_relative_to(folder.resolve()):
        raise BadInput(f"{folder} would hold the master key, which must be kept apart from a backup.")
    store.check_vault(superseded_too=True)
    settings = copying.settings_for(folder, store.settings)
    with writing_to(folder):
        new_folder(folder, "so that no earlier backup is mixed into this one")
    store.remove(lambda tx: audit.record(tx, actor, "backed_up"))
    with store.snapshot() as source, copying.empty_database(settings) as target:
        taken_at, last_entries = source.now(), _last_entries(source)
        copying.copy_rows(source, target)
    with copying.opened(settings) as copy:
        with copy.snapshot() as tx:
            names = [store.marker, *(file.name for file in inventory.owned_files(tx))]
        for name in names:
            with suppress(Damaged):  # it has been erased since, or the check below finds it missing
                copying.copy_file(name, store.blobs, copy.blobs, folder)
        with store.snapshot() as source, copy.write() as tx:
            replay(tx, filter(_removes_a_file, trail.whole(source, trail.Wanted(since=taken_at - OVERLAP))))
        files.purge(copy)
        with copy.snapshot() as tx:
            damaged = inventory.damage(tx, copy.blobs)
            facts = {
                "master_keys": sorted({check_key(tx).master_key_id, *check_keys_in_use(tx)}),
                "screenings": tx.scalar(select(func.count(Screening.id))),
                "files": sum(1 for _ in inventory.owned_files(tx)),
            }
    with writing_to(folder), closing(sqlite3.connect(folder / DATABASE)) as database:
        database.execute("PRAGMA journal_mode=DELETE")  # so that reading it needs no other file
        (folder / "set-up.lock").unlink(missing_ok=True)
    manifest = Manifest.model_validate(
        facts
        | {
            "release": version("voxscreen"),
            "installation": store.id,
            "taken_at": taken_at,
            "source": address_of(store.engine.url),
            "last_entries": last_entries,
            "database_sha256": digest_of(folder / DATABASE),
            "damaged": damaged,
        }
    )
    Folder(folder).put(NAME, io.BytesIO(manifest.model_dump_json(indent=1).encode()))
    return manifest


def _removes_a_file(entry: trail.Entry) -> bool:
    """The rest is left to a restore, which repeats only the entries that the backup lacks."""
    return entry.action in ("erased", "expired", "audio_expired", "voice_erased")


def _last_entries(tx: Transaction) -> list[UUID]:
    latest = select(AuditEntry.id).order_by(AuditEntry.id.desc()).limit(1)
    clinics = [None, *tx.scalars(select(Clinic.id)).all()]
    return [last for each in clinics if (last := tx.scalar(latest.where(AuditEntry.clinic_id == each)))]
