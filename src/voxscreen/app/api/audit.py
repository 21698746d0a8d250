"""The clinic's audit trail."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from voxscreen.app.context import AsAdmin, Service
from voxscreen.app.schemas import Cursor, Limit, next_cursor
from voxscreen.store import audit

router = APIRouter(prefix="/v1/audit", tags=["audit"])


class AuditEntry(BaseModel, from_attributes=True):
    """Who did what, and when."""

    id: UUID
    created_at: datetime
    actor: str = Field(
        description="A key's first 12 characters, `user:` and a name, `cli:` and a system user, or `retention`."
    )
    action: str
    subject: UUID | None = Field(description="The id of the screening, clinician, key, user or webhook.")


class AuditPage(BaseModel):
    """Newest first."""

    items: list[AuditEntry]
    next: UUID | None


@router.get("")
def list_audit_entries(
    service: Service,
    actor: AsAdmin,
    subject: Annotated[UUID | None, Query(description="Only the entries about this id.")] = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> AuditPage:
    """Entries cannot be changed, and outlive what they are about."""
    with service.store.read() as tx:
        rows = audit.trail(tx, actor.clinic_id, subject=subject, before=cursor, limit=limit + 1)
    return AuditPage(items=[AuditEntry.model_validate(row) for row in rows[:limit]], next=next_cursor(rows, limit))
