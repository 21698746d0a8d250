"""Enrolling clinicians' voices, so that an upload need not carry one."""

from datetime import datetime
from functools import partial
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Request
from pydantic import BaseModel

from voxscreen.app.api.screenings import purge_now
from voxscreen.app.context import AsClinician, AsReader, Service
from voxscreen.app.forms import FormField, describe, read_form
from voxscreen.errors import BadInput
from voxscreen.store import clinicians
from voxscreen.store.vault import Spool

router = APIRouter(prefix="/v1/clinicians", tags=["clinicians"])

FIELDS = {
    "name": FormField("text", "Give the name by which uploads will refer to this clinician.", required=True),
    "audio": FormField("recording", "Send about half a minute of the clinician speaking alone.", required=True),
}


class Clinician(BaseModel):
    """An enrolled voice."""

    id: UUID
    name: str
    created_at: datetime


class ClinicianList(BaseModel):
    """Oldest first."""

    items: list[Clinician]


@router.post("", status_code=201, openapi_extra=describe(FIELDS))
async def enrol_clinician(request: Request, service: Service, actor: AsClinician) -> Clinician:
    """Keep a clinician's voice, encrypted, until it is deleted. Checking that it is one person takes some seconds."""
    with Spool(service.store.settings.data_dir) as spool:
        name = (await read_form(request, service, FIELDS, spool)).texts["name"]
        if not spool.layout.parts[0].size:
            raise BadInput("The `audio` file is empty.", "sample_unreadable")
        enrol = partial(clinicians.enrol, service.store, actor, name, spool, service.check_voice)
        row = await to_thread.run_sync(enrol, limiter=service.enrolling)
    return Clinician(id=row.id, name=name, created_at=row.created_at)


@router.get("")
def list_clinicians(service: Service, actor: AsReader) -> ClinicianList:
    """The clinic's enrolled voices."""
    with service.store.read() as tx:
        names = clinicians.enrolled(tx, actor)
    return ClinicianList(items=[Clinician(id=c.id, name=name, created_at=c.created_at) for c, name in names.items()])


@router.delete("/{clinician_id}", status_code=204)
def erase_clinician(clinician_id: UUID, service: Service, actor: AsClinician) -> None:
    """Erase the voice. Screenings that were waiting to use it go on without it, and warn of that."""
    service.store.remove(lambda tx: clinicians.erase(tx, actor, clinician_id))
    purge_now(service.store)
