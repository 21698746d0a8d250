"""Accepting an upload. Whatever can refuse it without its body does so before a byte is read."""

import logging
from functools import partial
from threading import Lock
from typing import Annotated, get_args
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, Field

from voxscreen.app.api.screenings import Wait, show
from voxscreen.app.context import AsClinician, Service, confirm
from voxscreen.app.forms import Form, FormField, describe, read_form
from voxscreen.app.schemas import Screening
from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.result import Span
from voxscreen.store import clinicians, followup, screenings, tables, uploads
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, Damaged, NotFound, TooLarge
from voxscreen.store.followup import Diagnosis, NewConfirmation
from voxscreen.store.screenings import Submission
from voxscreen.store.store import Store
from voxscreen.store.vault import Spool
from voxscreen.turns import check_selection, read_turns
from voxscreen.visit import Language, NewFacts, checked

log = logging.getLogger(__name__)
router = APIRouter(prefix="/v1/screenings", tags=["screenings"])

_ONE_TURNS_FILE = Lock()  # threads would not make parsing faster, and each takes tens of megabytes

FIELDS = {
    "audio": FormField("recording", "The recording: one file, or several in the order spoken.", many=True),
    "upload": FormField("text", "In place of `audio`: the id or address of a finished resumable upload.", many=True),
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
        await confirm(request, actor)
        screening_id = await to_thread.run_sync(_accept, store, actor, form, spool, key, limiter=service.storing)
    service.wake()
    log.info("Accepted", extra={"screening": screening_id})
    response.headers["Location"] = f"{request.url.path}/{screening_id}"
    return await show(request, actor, screening_id, response, wait)


def _admit(store: Store, actor: Actor, idempotency_key: str | None) -> None:
    with store.read() as tx:
        screenings.admit(tx, actor, idempotency_key, store.settings.max_queued)


def _accept(store: Store, actor: Actor, form: Form, spool: Spool, idempotency_key: str | None) -> UUID:
    if not ("upload" in form.lists or spool.layout.named("audio")):
        raise BadInput("`audio` is missing. Send the recording, or name a finished resumable upload as `upload`.")
    if "upload" in form.lists and spool.layout.named("audio"):
        raise BadInput("Send `audio` or `upload`, not both.")
    label = form.texts.get("patient_label")
    submission = Submission(
        layout=spool.layout,
        fingerprint=form.fingerprint,
        **dict(checked(NewFacts, form.texts)),
        patient_speech=form.texts.get("patient_speech", "auto"),
        turns=_read_turns(form.tables["turns"], label) if "turns" in form.tables else None,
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
    create = partial(screenings.create, store, actor, submission, spool, idempotency_key, language=more.language)
    if "upload" not in form.lists:
        return create(follow_up=begin)
    ids = list(map(_upload_id, form.lists["upload"]))

    def use_up(tx: Transaction, row: tables.Screening) -> None:
        if uploads.remove(tx, actor, ids) < len(set(ids)):
            raise NotFound("The upload has just been used or deleted.")
        begin(tx, row)

    submission.uploads_fingerprint = form.fingerprint
    try:
        _copy(store, actor, ids, form, spool)
        submission.fingerprint = form.fingerprint
        screening_id = create(follow_up=use_up)
    except (NotFound, Damaged):
        return _made_before(store, actor, submission, idempotency_key)
    with store.write() as tx:
        uploads.remove(tx, actor, ids)  # they are still there if the key was known
    return screening_id


def _read_turns(data: bytes, label: str | None) -> list[Span]:
    with _ONE_TURNS_FILE:
        return read_turns(data, patient_label=label)


def _upload_id(text: str) -> UUID:
    try:
        return UUID(text.rstrip("/").rpartition("/")[2])
    except ValueError:
        raise BadInput("`upload` must be the `Location` that POST /v1/uploads gave, or the id in it.") from None


def _copy(store: Store, actor: Actor, ids: list[UUID], form: Form, spool: Spool) -> None:
    """The uploads become the form's `audio`. Every screening's recording is one file in the vault."""
    with store.read() as tx:
        rows = [uploads.get(tx, actor, each, store.settings) for each in ids]
        if any(row.received != row.length for row in rows):
            raise Conflict("The upload is not finished. Send the rest of it, and its length if that was deferred.")
        if sum(row.received for row in rows) > (limit := store.settings.max_upload_bytes):
            raise TooLarge(f"Together, the uploads are larger than the limit of {limit:,} bytes.")
        chunks = [uploads.chunks_of(tx, row) for row in rows]
    del form.hashes["upload"]
    for own in chunks:
        form.add_recording("audio", uploads.read(store, own), spool)


def _made_before(store: Store, actor: Actor, submission: Submission, key: str | None) -> UUID:
    """An upload could not be read. That is as it should be if this request is the repeat of one that used it up."""
    with store.read() as tx:
        first = screenings.admit(tx, actor, key, store.settings.max_queued)
        if first and screenings.submission_of(tx, first).uploads_fingerprint == submission.uploads_fingerprint:
            return first.id
    raise BadInput(
        "`upload` names no upload of your clinic that can be read. It may have expired, or have become a screening.",
        "upload_gone",
    )
