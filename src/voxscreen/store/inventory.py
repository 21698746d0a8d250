"""The files that the database's rows own, and whether the vault has them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from sqlalchemy import select

from voxscreen.store import bundles, clinicians, screenings
from voxscreen.store.blobs import Blobs
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged
from voxscreen.store.tables import Clinician, Screening, StoredBundle
from voxscreen.store.vault import VaultFile

_READERS = 4


def owned_files(tx: Transaction) -> Iterator[VaultFile]:
    """Of recordings, voices and bundles. That of a damaged row cannot be read, and is left out."""
    for row in tx.scalars(select(Screening).where(Screening.has_audio).execution_options(yield_per=200)):
        with suppress(Damaged):
            yield screenings.recording_of(tx, row)
    for clinician_id in tx.scalars(select(Clinician.id)).all():
        with suppress(Damaged):
            if voice := clinicians.voice_of(tx, clinician_id):
                yield voice.file
    for bundle in tx.scalars(select(StoredBundle)).all():
        with suppress(Damaged):
            yield bundles.file_of(tx, bundle)


def unsound(files: Iterable[VaultFile], blobs: Blobs, *, whole: bool) -> list[str]:
    """The names of those that are missing or cut short. With `whole`, also of those that were changed anywhere."""
    found, rest = [], iter(files)
    with ThreadPoolExecutor(_READERS) as pool:
        while batch := list(islice(rest, 50 * _READERS)):
            verdicts = pool.map(lambda file: file.is_sound(blobs, whole=whole), batch)
            found += [file.name for file, is_sound in zip(batch, verdicts, strict=True) if not is_sound]
    return found


def damage(tx: Transaction, blobs: Blobs) -> list[str]:
    """Decrypt every row and every byte, and name what fails."""
    return [*tx.damaged_rows(), *unsound(owned_files(tx), blobs, whole=True)]
