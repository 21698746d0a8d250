"""What is known of a model: its evaluation, its card, and how it has done in this clinic."""

from typing import Annotated, get_args

from fastapi import APIRouter, Path
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from voxscreen.app.context import AsReader, Parts, Service
from voxscreen.bundle import MODEL_CARD, Thresholds
from voxscreen.estimates import Figures, predictive_values
from voxscreen.result import Outcome
from voxscreen.store import accounts, bundles, followup
from voxscreen.store.database import Transaction
from voxscreen.store.followup import Diagnosis
from voxscreen.store.tables import StoredBundle

router = APIRouter(prefix="/v1/models/{model_id}", tags=["models"])

ACTIVE = "active"
ModelId = Annotated[str, Path(pattern=r"^[0-9a-z]{1,64}$", description=f"A result's `model.id`, or `{ACTIVE}`.")]


class Model(BaseModel):
    """A bundle, as this clinic should read it. Each figure is a value and the ends of its 95% interval."""

    id: str
    active: bool = Field(description="Whether it scores new uploads.")
    demo: bool
    forced: bool = Field(description="Its evaluation does not show that it beats chance.")
    language: str
    thresholds: Thresholds = Field(description="Mean logits: up to `negative`, and above `positive`.")
    speakers: int = Field(description="How many people the evaluation rests on.")
    evaluation: Figures
    prevalence: float | None = Field(description="As the clinic has stated it.")
    predictive_values: Figures | None = Field(
        description="How often a positive (`ppv`) and a negative (`npv`) outcome would be right at that prevalence. "
        "Null without one, and for a demo."
    )


@router.get("")
def get_model(model_id: ModelId, service: Service, actor: AsReader) -> Model:
    """The bundle's evaluation, and the predictive values that follow from it at the clinic's prevalence."""
    with service.store.read() as tx:
        row = _stored(tx, service, model_id)
        description = bundles.description_of(row) if row else service.fallback.contents
        active, prevalence = row is _stored(tx, service, ACTIVE), accounts.clinic_of(tx, actor).prevalence
    rates = description.evaluation.estimates
    return Model(
        id=row.name if row else service.fallback.id,
        active=active,
        demo=description.demo,
        forced=description.forced,
        language=description.spec.language,
        thresholds=description.thresholds,
        speakers=description.evaluation.speakers,
        evaluation=dict(rates),
        prevalence=prevalence,
        predictive_values=predictive_values(rates, prevalence) if prevalence and not description.demo else None,
    )


@router.get("/card", response_class=PlainTextResponse)
def get_model_card(model_id: ModelId, service: Service) -> str:
    """The card that training wrote, in Markdown."""
    with service.store.read() as tx:
        row = _stored(tx, service, model_id)
        file = bundles.file_of(tx, row) if row else None
    if file is None:
        return (service.fallback.folder / MODEL_CARD).read_text(encoding="utf-8")
    with file.open(service.store.blobs) as reader:
        return b"".join(reader.part(part).read() for part in file.layout.named(MODEL_CARD)).decode(errors="replace")


@router.get("/record")
def get_local_record(model_id: ModelId, service: Service, actor: AsReader) -> dict[Outcome, dict[Diagnosis, int]]:
    """For each of the bundle's outcomes, how many of the clinic's screenings have each confirmed diagnosis."""
    with service.store.read() as tx:
        row = _stored(tx, service, model_id)
        counts = followup.local_record(tx, actor, row.name if row else service.fallback.id)
    return {outcome: {each: counts[outcome, each] for each in get_args(Diagnosis)} for outcome in get_args(Outcome)}


def _stored(tx: Transaction, service: Parts, model_id: str) -> StoredBundle | None:
    """None stands for the demo bundle, which comes with the package."""
    if model_id == service.fallback.id:
        return None
    row = bundles.active(tx) if model_id == ACTIVE else bundles.find(tx, model_id)
    return row if row and row.name != service.fallback.id else None
