"""What is known of a model: its evaluation, its card, and how it has done in this clinic."""

from typing import Annotated, get_args

from fastapi import APIRouter, Depends, HTTPException, Path, Query
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from voxscreen.app.context import AsReader, Parts, Service
from voxscreen.bundle import MODEL_CARD, Thresholds
from voxscreen.estimates import Figures, predictive_values
from voxscreen.result import Caution, Outcome
from voxscreen.store import accounts, bundles, watch
from voxscreen.store.audit import Actor
from voxscreen.store.cohort import Cohort, cohort_of
from voxscreen.store.database import Transaction
from voxscreen.store.errors import NotFound
from voxscreen.store.followup import Diagnosis
from voxscreen.store.rollout import Rollout
from voxscreen.store.tables import NO_MODEL, Clinic, StoredBundle
from voxscreen.store.watch import Week
from voxscreen.validation import Validation

router = APIRouter(prefix="/v1/models", tags=["models"])

ACTIVE = "active"
ModelId = Annotated[str, Path(pattern=r"^[0-9a-z]{1,64}$", description=f"A result's `model.id`, or `{ACTIVE}`.")]


class Model(BaseModel):
    """A bundle, as this clinic should read it. Each figure is a value and the ends of its 95% interval."""

    id: str
    name: str | None = Field(description="The operator's, if it has one.")
    active: bool = Field(description="Whether it gives this clinic's results in its language.")
    shadow: bool = Field(description="Whether it scores this clinic's recordings unseen.")
    demo: bool
    forced: bool = Field(description="It was activated against its evaluation or its record.")
    language: str
    thresholds: Thresholds = Field(description="Mean logits: up to `negative`, and above `positive`.")
    speakers: int = Field(description="How many people the evaluation rests on.")
    evaluation: Figures
    warnings: list[Caution] = Field(description="What its training run said that a reader must not miss.")
    prevalence: float | None = Field(description="As the clinic has stated it.")
    predictive_values: Figures | None = Field(
        description="How often a positive (`ppv`) and a negative (`npv`) outcome would be right at that prevalence. "
        "Null without one, for a demo, and in a list."
    )
    local_patients: int | None = Field(
        default=None, description="If they rest on the clinic's own record: on how many."
    )


@router.get("")
def list_models(service: Service, actor: AsReader) -> list[Model]:
    """The bundles at work for the clinic. The first is the active one for its own language, if there is one."""
    with service.store.read() as tx:
        clinic, rollout = accounts.clinic_of(tx, actor), Rollout(tx)
        own = rollout.answering(clinic.id, clinic.language)
        rows: list[StoredBundle | None] = [own.bundle] if own else [] if clinic.language else [None]
        rows += [post.bundle for post in rollout.answering_for(clinic.id)] + rollout.shadowing(clinic.id)
        return [_described(service, row, clinic, rollout) for row in dict.fromkeys(rows)]


@router.get("/{model_id}")
def get_model(model_id: ModelId, service: Service, actor: AsReader) -> Model:
    """The bundle's evaluation, and the predictive values at the clinic's prevalence."""
    with service.store.read() as tx:
        model = _described(service, _stored(tx, service, actor, model_id), accounts.clinic_of(tx, actor), Rollout(tx))
    if model.prevalence and not model.demo:
        local = service.local_rates.of(model.id, actor.clinic_id) if may_see_record(model, actor) else None
        model.local_patients, rates = local or (None, model.evaluation)
        model.predictive_values = predictive_values(rates, model.prevalence)
    return model


@router.get("/{model_id}/card", response_class=PlainTextResponse)
def get_model_card(model_id: ModelId, service: Service, actor: AsReader) -> str:
    """The card that training wrote, in Markdown."""
    with service.store.read() as tx:
        row = _stored(tx, service, actor, model_id)
        file = bundles.file_of(tx, row) if row else None
    if file is None:
        return (service.fallback.folder / MODEL_CARD).read_text(encoding="utf-8")
    return bundles.read_part(service.store, file, MODEL_CARD).decode(errors="replace")


def read_cohort(model_id: ModelId, service: Service, actor: AsReader) -> Cohort:
    """It decrypts every labelled screening, so a page reads it once."""
    return cohort_of(service.store, _id_of(service, actor, model_id), actor.clinic_id)


@router.get("/{model_id}/record")
def get_local_record(cohort: Annotated[Cohort, Depends(read_cohort)]) -> dict[Outcome, dict[Diagnosis, int]]:
    """The bundle's results by outcome and confirmed diagnosis, without the patients that it learnt from."""
    counts = cohort.by_outcome()
    outcomes = (outcome for outcome in get_args(Outcome) if outcome != "collected")
    return {outcome: {each: counts[outcome, each] for each in get_args(Diagnosis)} for outcome in outcomes}


@router.get("/{model_id}/validation")
def get_validation(
    model_id: ModelId,
    service: Service,
    actor: AsReader,
    cohort: Annotated[Cohort, Depends(read_cohort)],
    label: Annotated[str | None, Query(max_length=40, description="`diagnosis`, or a rule such as `phq9>=10`.")] = None,
) -> Validation:
    """Its record on the clinic's labelled patients. Unless the bundle is active here, this needs the role admin."""
    from voxscreen.store.validation import validate  # SciPy takes a second to load

    with service.store.read() as tx:
        model = _described(service, _stored(tx, service, actor, model_id), accounts.clinic_of(tx, actor), Rollout(tx))
    if model.demo:
        raise NotFound("A demo model gives no outcome to compare with a label.")
    if not may_see_record(model, actor):
        raise HTTPException(403, "The record of a bundle that is not in service needs the role admin.")
    return validate(service.store, model.id, actor.clinic_id, label, cohort)


@router.get("/{model_id}/weeks")
def get_weeks(
    model_id: ModelId, service: Service, actor: AsReader, weeks: Annotated[int, Query(ge=1, le=520)] = 26
) -> list[Week]:
    """The results that it gave the clinic, by week. The id `none` counts the recordings that no model scored."""
    bundle_id = model_id if model_id == NO_MODEL else _id_of(service, actor, model_id)
    with service.store.read() as tx:
        return watch.weeks_of(tx, accounts.clinic_of(tx, actor).id, bundle_id, weeks)


def may_see_record(model: Model, actor: Actor) -> bool:
    """Figures on a few patients give their scores away, which must not reach those who diagnose them."""
    return model.active or actor.role == "admin"


def _described(service: Parts, row: StoredBundle | None, clinic: Clinic, rollout: Rollout) -> Model:
    description = bundles.description_of(row) if row else service.fallback.contents
    post = next((post for post in rollout.answering_for(clinic.id) if post.bundle is row), None)
    return Model(
        id=row.name if row else service.fallback.id,
        name=row.alias if row else None,
        active=post is not None if row else not (clinic.language or rollout.answering(clinic.id, None)),
        shadow=post is None and row in rollout.shadowing(clinic.id),
        demo=description.demo,
        forced=description.forced or bool(post and post.forced),
        language=description.spec.language,
        thresholds=description.thresholds,
        speakers=description.evaluation.speakers,
        evaluation=dict(description.evaluation.estimates),
        warnings=description.warnings,
        prevalence=clinic.prevalence,
        predictive_values=None,
    )


def _id_of(service: Parts, actor: Actor, model_id: str) -> str:
    with service.store.read() as tx:
        row = _stored(tx, service, actor, model_id)
    return row.name if row else service.fallback.id


def _stored(tx: Transaction, service: Parts, actor: Actor, model_id: str) -> StoredBundle | None:
    """None stands for the demo bundle that comes with the package."""
    if model_id == ACTIVE:
        clinic = accounts.clinic_of(tx, actor)
        if (post := Rollout(tx).answering(clinic.id, clinic.language)) is None and clinic.language:
            raise NotFound("No bundle is active for the clinic's language, so its recordings are collected.")
        return post.bundle if post else None
    try:
        return bundles.find(tx, model_id)
    except NotFound:
        if model_id != service.fallback.id:
            raise
        return None
