"""Restores a backup into an empty database of either kind."""

import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from voxscreen.settings import Settings
from voxscreen.store import audit, inventory, queue
from voxscreen.store.audit import Actor
from voxscreen.store.backup import copying
from voxscreen.store.backup.manifest import DATABASE, Manifest
from voxscreen.store.backup.newer_trail import note_restore
from voxscreen.store.backup.replay import Replayed, replay
from voxscreen.store.blobs import Blobs, Folder, open_blobs, writing_to
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.store import Store, mark_of
from voxscreen.store.tables import Screening
from voxscreen.store.trail import Entry


def restore(
    folder: Path, manifest: Manifest, settings: Settings, actor: Actor, newer: Sequence[Entry], *, allow_damage: bool
) -> tuple[Replayed, list[str]]:
    """Return what was repeated of the `newer` entries, and what is damaged.

    What has been erased since never reaches the new place. If this is interrupted, it can be run again.
    """
    with writing_to(settings.data_dir):
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with copying.empty_database(settings) as target, _staged(folder, settings, settings.data_dir) as staged:
        with staged.write() as tx:
            replayed = replay(tx, newer)
            for row in tx.scalars(select(Screening).where(Screening.status == "running")).all():
                queue.release(tx, queue.Claim(row.id, row.attempt), delay_s=0)
            audit.record(tx, actor, "restored")
        with staged.snapshot() as tx:
            vault = open_blobs(settings)
            damaged = _copy_vault(tx, Folder(folder / "vault"), vault, settings.data_dir)
            copying.copy_rows(tx, target)
        damaged += target.damaged_rows()
        if not allow_damage:
            _require_sound(damaged, manifest)
        vault.put(staged.marker, io.BytesIO(mark_of(target)))
    note_restore(manifest, settings)
    return replayed, damaged


def verify(folder: Path, manifest: Manifest, settings: Settings) -> None:
    """Decrypt all of it, as a restore would."""
    with _staged(folder, settings, scratch=None) as staged, staged.snapshot() as tx:
        _require_sound(inventory.damage(tx, Folder(folder / "vault")), manifest)


@contextmanager
def _staged(folder: Path, settings: Settings, scratch: Path | None) -> Iterator[Store]:
    """A copy of the backup's database, brought up to this release. The backup itself is never written to."""
    with TemporaryDirectory(prefix="restoring-", dir=scratch) as name:
        with writing_to(Path(name)):
            shutil.copyfile(folder / DATABASE, Path(name, DATABASE))
        with copying.opened(copying.settings_for(Path(name), settings)) as store:
            yield store


def _copy_vault(tx: Transaction, source: Blobs, target: Blobs, scratch: Path) -> list[str]:
    """Return the files that are not sound there afterwards. One that is already, as in a move, is left alone."""
    absent = set(inventory.unsound(inventory.owned_files(tx), target, whole=True))
    for name in absent:
        with suppress(Damaged):
            copying.copy_file(name, source, target, scratch)
    copied = (file for file in inventory.owned_files(tx) if file.name in absent)
    return inventory.unsound(copied, target, whole=True)


def _require_sound(damaged: list[str], manifest: Manifest) -> None:
    if new := sorted(set(damaged) - set(manifest.damaged)):
        raise Damaged(
            f"The backup has been damaged since it was taken: {', '.join(new[:20])} ({len(new)} in all). "
            "Take those from another copy, or restore without them with --allow-damage."
        )
