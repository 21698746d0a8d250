"""Resumable uploads. Each is a run of chunks in the vault, until it is copied into a screening or expires."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from uuid import UUID

from pydantic import BaseModel
from sqlalchemy import ColumnElement, delete, func, insert, select

from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store import digests, files
from voxscreen.store.accounts import lock_clinic
from voxscreen.store.audit import Actor
from voxscreen.store.crypto import Key
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound, QueueFull, TooLarge
from voxscreen.store.store import Store
from voxscreen.store.tables import Chunk, LooseFile, Upload, new_id
from voxscreen.store.vault import Layout, Part, Spool, VaultFile

CHUNK_BYTES = 8 * 2**20

# What a row counts for in the clinic's allowance, which thereby bounds the number of rows and files too.
_UPLOAD_WEIGHT, _CHUNK_WEIGHT = 2**22, 2**16
_READERS = 4


class Details(BaseModel):
    """The sealed part of an upload's row."""

    metadata: dict[str, str]
    header: str
    """The metadata as the client sent it."""


def create(tx: Transaction, actor: Actor, details: Details, length: int | None, settings: Settings) -> Upload:
    row = Upload(id=new_id(tx.now()), clinic_id=actor.clinic_id, actor=actor.name, received=0, written_at=tx.now())
    if length is not None:
        declare(row, length, settings)
    _make_room(tx, actor, _UPLOAD_WEIGHT + (length or 0), settings)
    tx.give_key(row, Key.generate())
    describe(tx, actor, row, details)
    tx.add(row)
    return row


def describe(tx: Transaction, actor: Actor, row: Upload, details: Details) -> None:
    row.patient_digest = digests.patient(tx, actor, details.metadata.get("patient_ref") or None)
    tx.seal(row, "details", details)


def get(tx: Transaction, actor: Actor, upload_id: UUID, settings: Settings, *, lock: bool = False) -> Upload:
    row = tx.get(Upload, upload_id, with_for_update=lock or None)
    if row is None or row.clinic_id != actor.clinic_id or expiry(row, settings) < tx.now():
        raise NotFound("There is no such upload. It may have expired, or have become a screening.", "upload_gone")
    return row


def own(tx: Transaction, actor: Actor, settings: Settings) -> Sequence[Upload]:
    """Those that the actor began, oldest first."""
    mine = (Upload.clinic_id == actor.clinic_id, Upload.actor == actor.name, ~_expired(tx, settings))
    return tx.scalars(select(Upload).where(*mine).order_by(Upload.id)).all()


def details_of(tx: Transaction, row: Upload) -> Details:
    return tx.unseal(row, "details", Details)


def expiry(row: Upload, settings: Settings) -> datetime:
    return row.written_at + timedelta(days=settings.upload_lifetime_days)


def declare(row: Upload, length: int, settings: Settings) -> None:
    if length > settings.max_upload_bytes:
        raise TooLarge(f"The upload is larger than the limit of {settings.max_upload_bytes:,} bytes.")
    if row.length not in (None, length) or length < row.received:
        raise BadInput("Upload-Length cannot be changed, or be less than what has arrived.")
    row.length = length


def check_offset(row: Upload, offset: int) -> None:
    if offset != row.received:
        raise Conflict(f"The upload is at offset {row.received}, not {offset}. Send what follows that.")


def append(store: Store, actor: Actor, upload_id: UUID, offset: int, spool: Spool) -> Upload:
    """Store the one part of `spool` at `offset`, which must be the upload's end."""
    chunk = Chunk(id=new_id(), upload_id=upload_id, start=offset, size=spool.layout.parts[0].size)
    with files.keeping(store, chunk, spool) as tx:
        _make_room(tx, actor, chunk.size + _CHUNK_WEIGHT, store.settings)
        row = get(tx, actor, upload_id, store.settings, lock=True)
        check_offset(row, offset)
        row.received, row.chunks, row.written_at = offset + chunk.size, row.chunks + 1, tx.now()
        if row.length is not None and row.received > row.length:
            raise TooLarge(f"The upload was declared to have {row.length:,} bytes.")
        tx.add(chunk)
    return row


def chunks_of(tx: Transaction, row: Upload) -> list[VaultFile]:
    """In order, and as far as `row` says."""
    query = select(Chunk).where(Chunk.upload_id == row.id, Chunk.start < row.received).order_by(Chunk.start)
    chunks = tx.scalars(query).all()
    if sum(chunk.size for chunk in chunks) != row.received:
        raise NotFound("The upload has just been removed.", "upload_gone")
    return [
        VaultFile(chunk.file_name, tx.key_of(chunk), Layout(parts=[Part(name="chunk", start=0, size=chunk.size)]))
        for chunk in chunks
    ]


def read(store: Store, chunks: list[VaultFile]) -> Iterator[bytes]:
    """A recorder leaves a chunk every few seconds, so several are fetched at once."""

    def whole(chunk: VaultFile) -> bytes:
        with chunk.open(store.blobs) as reader, reader.part(chunk.layout.parts[0]) as file:
            return file.read(chunk.layout.parts[0].size)

    with ThreadPoolExecutor(_READERS) as pool:
        for at in range(0, len(chunks), _READERS):
            yield from pool.map(whole, chunks[at : at + _READERS])


def remove(tx: Transaction, actor: Actor, ids: Collection[UUID]) -> int:
    """Return how many were there. Their files go at the next `files.purge`."""
    return _remove(tx, (Upload.clinic_id == actor.clinic_id) & Upload.id.in_(ids))


def of_patient(tx: Transaction, actor: Actor, patient_ref: str) -> list[UUID]:
    theirs = (Upload.clinic_id == actor.clinic_id, Upload.patient_digest == digests.patient(tx, actor, patient_ref))
    return list(tx.scalars(select(Upload.id).where(*theirs)))


def expire(tx: Transaction, settings: Settings) -> None:
    _remove(tx, _expired(tx, settings))


def _remove(tx: Transaction, which: ColumnElement[bool]) -> int:
    ids = tx.scalars(select(Upload.id).where(which).order_by(Upload.id).with_for_update()).all()
    for upload_id in ids:
        if chunk_ids := tx.scalars(delete(Chunk).where(Chunk.upload_id == upload_id).returning(Chunk.id)).all():
            tx.execute(insert(LooseFile), [{"name": Chunk(id=each).file_name} for each in chunk_ids])
        tx.execute(delete(Upload).where(Upload.id == upload_id))
    return len(ids)


def _expired(tx: Transaction, settings: Settings) -> ColumnElement[bool]:
    return Upload.written_at < tx.now() - timedelta(days=settings.upload_lifetime_days)


def _make_room(tx: Transaction, actor: Actor, size: int, settings: Settings) -> None:
    lock_clinic(tx, actor)
    weight = Upload.received + Upload.chunks.cast(Upload.received.type) * _CHUNK_WEIGHT + _UPLOAD_WEIGHT
    used = tx.scalar(select(func.sum(weight)).where(Upload.clinic_id == actor.clinic_id)) or 0
    if used + size > settings.max_pending_bytes:
        raise QueueFull(
            f"Your clinic's unfinished uploads fill its allowance of {settings.max_pending_bytes:,} bytes. "
            "Submit or delete some, or wait until they expire.",
            "uploads_full",
        )
