"""The clinic's audit trail."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel

from voxscreen.app.api.worklist import Patient
from voxscreen.app.context import AsAuditor, Service
from voxscreen.app.schemas import Cursor, Limit
from voxscreen.errors import BadInput
from voxscreen.store import trail
from voxscreen.store.trail import Entry, Wanted

router = APIRouter(prefix="/v1/audit", tags=["audit"])


class AuditPage(BaseModel):
    """Newest first."""

    items: list[Entry]
    next: UUID | None


@router.get("")
def list_audit_entries(
    service: Service,
    caller: AsAuditor,
    subject: Annotated[UUID | None, Query(description="Only the entries about this id.")] = None,
    patient_ref: Annotated[str | None, Query(description="Only those about this patient's present screenings.")] = None,
    actor: Annotated[str | None, Query(description="A user's name, a key's start, or for whom a portal acted.")] = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> AuditPage:
    """Entries cannot be changed, and outlive what they are about."""
    if actor and not actor.isprintable():
        raise BadInput("`actor` must be one line of text.")
    wanted = Wanted([caller.clinic_id], subject, patient_ref, actor, since, until)
    with service.store.read() as tx:
        entries = trail.page(tx, wanted, before=cursor, limit=limit + 1)
    return AuditPage(items=entries[:limit], next=entries[limit - 1].id if entries[limit:] else None)


@router.post("/search")
def find_audit_entries(
    patient: Patient, service: Service, caller: AsAuditor, cursor: Cursor = None, limit: Limit = 50
) -> AuditPage:
    """The same as the `patient_ref` filter, but the reference stays out of the address."""
    return list_audit_entries(service, caller, patient_ref=patient.patient_ref, cursor=cursor, limit=limit)
