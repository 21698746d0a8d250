"""Reading, answering and erasing screenings."""

from contextlib import suppress
from typing import Annotated
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from pydantic import AwareDatetime

from voxscreen.app.context import AsClinician, AsReader, Parts, Service, confirm
from voxscreen.app.editing import Edit
from voxscreen.app.schemas import Cursor, Erased, Limit, PatientChoice, Screening, ScreeningPage
from voxscreen.result import Outcome
from voxscreen.store import audit, files, followup, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import UNFINISHED, Status
from voxscreen.visit import NewFacts

router = APIRouter(prefix="/v1/screenings", tags=["screenings"])

Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to hold the answer while it is queued or running.")]


async def show(request: Request, actor: Actor, screening_id: UUID, response: Response, wait: float = 0) -> Screening:
    """The screening as it is now, or once it has settled if that takes under `wait` seconds."""
    service: Parts = request.app.state.parts
    screening = await to_thread.run_sync(read, service.store, actor, screening_id)
    if wait and screening.status in UNFINISHED:
        await service.waiters.wait(screening_id, wait)
        await confirm(request, actor)
        screening = await to_thread.run_sync(read, service.store, actor, screening_id)
    if screening.status in UNFINISHED:
        response.headers["Retry-After"] = "2"
    if screening.etag:
        response.headers["ETag"] = screening.etag
    return screening


def read(store: Store, actor: Actor, screening_id: UUID) -> Screening:
    with store.read() as tx:
        screening = Screening.shown(tx, screenings.get(tx, actor, screening_id))
    if screening.status not in UNFINISHED:
        with store.write() as tx:
            audit.record(tx, actor, "read", screening_id)
    return screening


@router.get("/{screening_id}")
async def get_screening(
    screening_id: UUID, request: Request, actor: AsReader, response: Response, wait: Wait = 0
) -> Screening:
    """The screening, with its result once it is done."""
    return await show(request, actor, screening_id, response, wait)


@router.get("")
def list_screenings(
    service: Service,
    actor: AsReader,
    status: Status | None = None,
    outcome: Outcome | None = None,
    reviewed: bool | None = None,
    patient_ref: str | None = None,
    model: Annotated[str | None, Query(description="The id of the bundle that made the result.")] = None,
    since: Annotated[AwareDatetime | None, Query(description="Uploaded at this time or later.")] = None,
    until: Annotated[AwareDatetime | None, Query(description="Uploaded before this time.")] = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> ScreeningPage:
    """The clinic's screenings that pass every filter given."""
    with service.store.read() as tx:
        rows = screenings.search(
            tx,
            actor,
            status=status,
            outcome=outcome,
            reviewed=reviewed,
            patient_ref=patient_ref,
            model=model,
            since=since,
            until=until,
            before=cursor,
            limit=limit + 1,
        )
        page = ScreeningPage.of(tx, rows, limit)
    with service.store.write() as tx:
        audit.record(tx, actor, "listed")
    return page


@router.patch("/{screening_id}")
def correct_screening(facts: NewFacts, edit: Edit) -> Screening:
    """Correct the patient's reference or the facts about the visit. The result stays as it is."""
    with edit.writing() as tx:
        return Screening.of(tx, screenings.correct(tx, edit.actor, edit.screening_id, facts))


@router.post("/{screening_id}/patient", status_code=202)
def name_patient(screening_id: UUID, choice: PatientChoice, service: Service, actor: AsClinician) -> Screening:
    """Answer `needs_input`, or choose another of a result's `voices`. The screening goes back in the queue."""
    voice_ids = [choice.voice] if isinstance(choice.voice, str) else choice.voice
    with service.store.write() as tx:
        followup.detach(tx, screenings.get(tx, actor, screening_id, lock=True))
        screening = Screening.of(tx, screenings.name_patient(tx, actor, screening_id, voice_ids))
    service.wake()
    return screening


@router.post("/{screening_id}/retry", status_code=202)
def retry_screening(screening_id: UUID, service: Service, actor: AsClinician) -> Screening:
    """Put a `failed` screening back in the queue."""
    with service.store.write() as tx:
        screening = Screening.of(tx, screenings.retry(tx, actor, screening_id))
    service.wake()
    return screening


@router.delete("/{screening_id}", status_code=204)
def erase_screening(edit: Edit, service: Service) -> None:
    """Erase the recording, the transcript and the result. Only the audit entries remain."""
    edit.remove(lambda tx: screenings.erase(tx, edit.actor, edit.screening_id))
    purge_now(service.store)


@router.delete("")
def erase_patient(patient_ref: Annotated[str, Query(min_length=1)], service: Service, actor: AsClinician) -> Erased:
    """Erase every screening that was uploaded with this `patient_ref`."""
    erased = service.store.remove(lambda tx: screenings.erase_patient(tx, actor, patient_ref))
    purge_now(service.store)
    return Erased(erased=erased)


def purge_now(store: Store) -> None:
    """If the vault is away, the sweeper deletes the files later. Their keys are gone already."""
    with suppress(Unavailable):
        files.purge(store)
