"""The pages behind the sign-in. No address holds anything but ids."""

from contextlib import suppress
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, RedirectResponse

from voxscreen import demo
from voxscreen.app.api import bundles, clinicians, screenings, tus, worklist
from voxscreen.app.context import AsAnyone, AsClinician, AsReader, Service
from voxscreen.app.pages.charts import Chart, segment_pieces
from voxscreen.app.pages.frame import Page
from voxscreen.app.pages.worklist import Chosen, groups_of
from voxscreen.app.schemas import Cursor
from voxscreen.store import digests
from voxscreen.store.errors import NotFound
from voxscreen.store.tables import NO_MODEL
from voxscreen.visit import instant

router = APIRouter(include_in_schema=False)


@router.get("/")
def worklist_page(page: Page, service: Service, actor: AsAnyone, chosen: Annotated[Chosen, Query()]) -> Response:
    if actor.role == "auditor":
        return RedirectResponse("/audit", 303)
    groups = groups_of(service.store, actor, chosen)
    has_lost_take = any(each.offset and "take" in each.metadata for each in tus.list_uploads(service, actor))
    return page("worklist", groups=groups, filtered=chosen.filtered, chosen=chosen, has_lost_take=has_lost_take)


@router.get("/new")
def new_screening_page(page: Page, service: Service, actor: AsClinician, after: UUID | None = None) -> Response:
    """`after` is an earlier screening of the same patient."""
    patient_ref = screenings.read(service.store, actor, after).patient_ref if after else None
    voices = clinicians.list_clinicians(service, actor).items
    with service.store.read() as tx:
        key = digests.exact(tx, actor, "outbox", actor.name) or b""
    return page("new", patient_ref=patient_ref, voices=voices, settings=service.store.settings, outbox_key=key.hex())


@router.get("/sample")
def sample_recording(actor: AsReader) -> Response:
    return FileResponse(demo.SAMPLE, media_type="audio/ogg")


@router.get("/screenings/{screening_id}")
def screening_page(screening_id: UUID, page: Page, service: Service, actor: AsReader) -> Response:
    screening = screenings.read(service.store, actor, screening_id)
    if screening.voices:
        chart = Chart.of(max(end_s for voice in screening.voices for _, end_s in voice.turns))
        return page("voices", chart=chart, screening=screening)
    if (result := screening.result) is None:
        return page("waiting", screening=screening)
    model = None
    with suppress(NotFound):  # it has been removed, or is the demo bundle of an earlier release
        model = bundles.get_model(result.model.id, service, actor) if result.model else None
    chart = Chart.of(result.audio_seconds, (segment.logit for segment in result.segments))
    return page("result", result=result, model=model, chart=chart, pieces=segment_pieces(result), screening=screening)


@router.get("/screenings/{screening_id}/history")
def history_page(screening_id: UUID, page: Page, service: Service, actor: AsReader, cursor: Cursor = None) -> Response:
    history = worklist.get_history(screening_id, service, actor, cursor)
    if not history.items:
        raise NotFound("There are no earlier screenings.")
    scored = [(visit, visit.mean_logit) for visit in reversed(history.items) if visit.mean_logit is not None]
    drawn = [(visit, logit) for visit, logit in scored if visit.model == scored[-1][0].model]  # one model, one scale
    places_s = [(instant(visit.recorded) - instant(drawn[0][0].recorded)).total_seconds() for visit, _ in drawn]
    chart = Chart.of(max(places_s, default=0), (logit for _, logit in drawn))
    return page("history", history=history, drawn=[visit for visit, _ in drawn], places_s=places_s, chart=chart)


@router.get("/models/{model_id}")
def model_page(
    model_id: bundles.ModelId, page: Page, service: Service, actor: AsReader, label: str | None = None
) -> Response:
    if model_id == bundles.ACTIVE and page.active_model is None:
        return page("no-model", weeks=bundles.get_weeks(NO_MODEL, service, actor))
    model = bundles.get_model(model_id, service, actor)
    judged = bundles.may_see_record(model, actor) and not model.demo
    cohort = bundles.read_cohort(model.id, service, actor)
    return page(
        "model",
        model=model,
        record=bundles.get_local_record(cohort),
        validation=bundles.get_validation(model.id, service, actor, cohort, label) if judged else None,
        weeks=bundles.get_weeks(model.id, service, actor),
        card=bundles.get_model_card(model.id, service, actor),
    )


@router.get("/corpus")
def corpus_page(page: Page, service: Service, actor: AsReader) -> Response:
    return page("corpus", languages_so_far=worklist.get_corpus_progress(service, actor))


@router.get("/settings")
def settings_page(page: Page, service: Service, actor: AsAnyone) -> Response:
    return page("settings", voices=[] if actor.role == "auditor" else clinicians.list_clinicians(service, actor).items)
