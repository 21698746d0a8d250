"""The voices that a clinic has enrolled, so that they can be removed from its interviews."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from pydantic import BaseModel
from sqlalchemy import select

from voxscreen.errors import BadInput
from voxscreen.store import audit, files
from voxscreen.store.accounts import lock_clinic
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.store.store import Store
from voxscreen.store.tables import Clinician, new_id
from voxscreen.store.vault import Layout, Spool, VaultFile

NOBODY = "none"


class Enrolment(BaseModel):
    """The sealed part of a clinician's row."""

    name: str
    layout: Layout


@dataclass(frozen=True)
class EnrolledVoice:
    name: str
    file: VaultFile


def enrol(store: Store, actor: Actor, name: str, spool: Spool, check: Callable[[VaultFile], None]) -> Clinician:
    """`check` raises `BadInput` for a recording that is of no use."""
    if name.casefold() == NOBODY:
        raise BadInput(f"The name {NOBODY!r} is kept for uploads that name no clinician.", "reserved_name")
    row = Clinician(id=new_id(), clinic_id=actor.clinic_id)
    with files.keeping(store, row, spool, check) as tx:
        lock_clinic(tx, actor)
        if name.casefold() in (other.casefold() for other in enrolled(tx, actor).values()):
            raise Conflict("A voice is already enrolled under this name. Delete it first, or take another name.")
        tx.seal(row, "enrolment", Enrolment(name=name, layout=spool.layout))
        tx.add(row)
        audit.record(tx, actor, "voice_enrolled", row.id)
    return row


def enrolled(tx: Transaction, actor: Actor) -> dict[Clinician, str]:
    """The clinic's clinicians and their names, oldest first."""
    rows = tx.scalars(select(Clinician).where(Clinician.clinic_id == actor.clinic_id).order_by(Clinician.id))
    return {row: tx.unseal(row, "enrolment", Enrolment).name for row in rows}


def choose(tx: Transaction, actor: Actor, wanted: str) -> UUID | None:
    """The clinician with this id or name. There is no default: a wrong voice can match the patient's."""
    for row, name in enrolled(tx, actor).items():
        if wanted.casefold() in (str(row.id), name.casefold()):
            return row.id
    if wanted.casefold() == NOBODY:
        return None
    raise BadInput(
        "`clinician` is not the id or name of an enrolled voice. GET /v1/clinicians lists them.", "unknown_clinician"
    )


def voice_of(tx: Transaction, clinician_id: UUID) -> EnrolledVoice | None:
    """None if the voice has been erased."""
    if (row := tx.get(Clinician, clinician_id)) is None:
        return None
    enrolment = tx.unseal(row, "enrolment", Enrolment)
    return EnrolledVoice(enrolment.name, VaultFile(row.file_name, tx.key_of(row), enrolment.layout))


def erase(tx: Transaction, actor: Actor, clinician_id: UUID) -> None:
    row = tx.get(Clinician, clinician_id, with_for_update=True)
    if row is None or row.clinic_id != actor.clinic_id:
        raise NotFound("There is no such clinician.")
    files.discard(tx, row)
    tx.delete(row)
    audit.record(tx, actor, "voice_erased", row.id)
