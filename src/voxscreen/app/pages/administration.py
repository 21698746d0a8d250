"""The pages of administrators and auditors."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response

from voxscreen.app.api import access, audit
from voxscreen.app.context import AsAdmin, AsAuditor, Service
from voxscreen.app.pages.frame import Page
from voxscreen.app.pages.worklist import Days
from voxscreen.store import screenings

router = APIRouter(include_in_schema=False)


class TrailFilters(Days):
    """`patient_of` is a screening, which stands for its patient in the address."""

    actor: str = ""
    patient_of: UUID | None = None


@router.get("/access")
def access_page(page: Page, service: Service, actor: AsAdmin) -> Response:
    members, keys = access.list_users(service, actor), access.list_keys(service, actor)
    return page("access", members=members, keys=keys, local=service.store.settings.local_accounts)


@router.get("/audit")
def audit_page(page: Page, service: Service, actor: AsAuditor, chosen: Annotated[TrailFilters, Query()]) -> Response:
    reference = None
    if chosen.patient_of:
        with service.store.read() as tx:
            reference = screenings.submission_of(tx, screenings.get(tx, actor, chosen.patient_of)).patient_ref
    subject = chosen.patient_of if reference is None else None
    entries = audit.list_audit_entries(
        service, actor, subject, reference, chosen.actor, chosen.since, chosen.until, chosen.cursor
    )
    return page("audit", entries=entries, chosen=chosen)
