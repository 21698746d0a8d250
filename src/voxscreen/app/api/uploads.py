"""Accepting an upload. Whatever can refuse it without its body does so before a byte is read."""

import logging
from functools import partial
from typing import Annotated, get_args
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, Field

from voxscreen.app.api.screenings import Wait, show
from voxscreen.app.context import AsClinician, Service
from voxscreen.app.forms import Form, FormField, describe, read_form
from voxscreen.app.schemas import Screening
from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.store import clinicians, followup, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.followup import Diagnosis, NewConfirmation
from voxscreen.store.screenings import Submission
from voxscreen.store.store import Store
from voxscreen.store.vault import Spool
from voxscreen.turns import check_selection, read_turns
from voxscreen.visit import Language, NewFacts, checked

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/screenings", tags=["screenings"])

FIELDS = {
    "audio": FormField("recording", "Send the recording: one file, or several in the order spoken.", True, many=True),
    "patient_ref": FormField("text", "Your own reference for the patient. Prefer a pseudonym."),
    "patient_speech": FormField(
        "text", "Which speech is the patient's; `auto` by default.", choices=get_args(PatientSpeech)
    ),
    "turns": FormField("table", "Who speaks when: CSV (`start,end,speaker`), RTTM, WebVTT or TextGrid."),
    "patient_label": FormField("text", "The patient's name in `turns`, if it is not `patient` or `participant`."),
    "clinician_voice": FormField("recording", "The clinician speaking alone, so that their speech can be removed."),
    "clinician": FormField("text", "The id or name of the enrolled voice of whoever held the interview."),
    "language": FormField("text", "The patient's language, such as `it`, if it is not the clinic's."),
    "recorded_at": FormField(
        "text", "When it was recorded, if not just now: a date, or a time with its zone (ISO 8601)."
    ),
    "sex": FormField("text", "`female`, `male` or `other`."),
    "age": FormField("text", "In years, at the recording."),
    "encounter": FormField("text", "Your own id for the visit."),
    "diagnosis": FormField("text", "If it is already confirmed.", choices=get_args(Diagnosis)),
    "phq9": FormField("text", "The total at the time of the recording, from 0 to 27."),
    "consent": FormField("text", "`true` if the patient has consented to research use.", choices=("true", "false")),
}


class _More(BaseModel):
    language: Language = None
    diagnosis: Diagnosis | None = None
    phq9: int | None = Field(default=None, ge=0, le=27)
    consent: bool = False


@router.post("", status_code=202, openapi_extra=describe(FIELDS))
async def create_screening(
    request: Request,
    response: Response,
    service: Service,
    actor: AsClinician,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Repeat it with the same upload to get the same screening.")
    ] = None,
    wait: Wait = 0,
) -> Screening:
    """Upload a recording. Once this answers 202, the upload is safely stored and will be screened."""
    store, key = service.store, idempotency_key or None
    await to_thread.run_sync(_admit, store, actor, key)
    with Spool(store.settings.data_dir) as spool:
        form = await read_form(request, service, FIELDS, spool)
        screening_id = await to_thread.run_sync(_accept, store, actor, form, spool, key, limiter=service.storing)
    service.wake()
    log.info("Accepted", extra={"screening": screening_id})
    response.headers["Location"] = f"{request.url.path}/{screening_id}"
    return await show(service, actor, screening_id, response, wait)


def _admit(store: Store, actor: Actor, idempotency_key: str | None) -> None:
    with store.read() as tx:
        screenings.admit(tx, actor, idempotency_key, store.settings.max_queued)


def _accept(store: Store, actor: Actor, form: Form, spool: Spool, idempotency_key: str | None) -> UUID:
    label = form.texts.get("patient_label")
    submission = Submission(
        layout=spool.layout,
        fingerprint=form.fingerprint,
        **dict(checked(NewFacts, form.texts)),
        patient_speech=form.texts.get("patient_speech", "auto"),
        turns=read_turns(form.tables["turns"], patient_label=label) if "turns" in form.tables else None,
    )
    named, attached = form.texts.get("clinician"), bool(spool.layout.named("clinician_voice"))
    if named:
        with store.read() as tx:
            submission.clinician_id = clinicians.choose(tx, actor, named)
    if attached and submission.clinician_id:
        raise BadInput("Send `clinician` or `clinician_voice`, not both.")
    has_voice = attached or submission.clinician_id is not None
    check_selection(
        submission.patient_speech,
        turns=submission.turns is not None,
        clinician_voice=has_voice,
        patient_label=bool(label),
    )
    more = checked(_More, form.texts)
    known = (
        NewConfirmation(diagnosis=more.diagnosis, phq9=more.phq9) if more.diagnosis or more.phq9 is not None else None
    )
    begin = partial(followup.begin, actor=actor, new=known, consent=more.consent)
    return screenings.create(store, actor, submission, spool, idempotency_key, language=more.language, follow_up=begin)
