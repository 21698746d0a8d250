"""A result for a health record."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from voxscreen.app.context import AsReader, Service
from voxscreen.app.fhir_bundle import Json, bundle_of
from voxscreen.app.schemas import Screening
from voxscreen.store import accounts, audit, screenings

router = APIRouter(prefix="/v1/screenings", tags=["screenings"])


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


@router.get("/{screening_id}/fhir", response_class=FhirResponse)
def get_fhir_bundle(
    screening_id: UUID,
    service: Service,
    actor: AsReader,
    kind: Annotated[
        Literal["collection", "transaction"], Query(alias="type", description="A FHIR server takes a `transaction`.")
    ] = "collection",
) -> Json:
    """`preliminary` until it is reviewed. A demo, collected or unscorable result has no value and no interpretation."""
    with service.store.write() as tx:
        screening = Screening.of(tx, screenings.get_done(tx, actor, screening_id))
        audit.record(tx, actor, "read", screening_id)
        return bundle_of(screening, accounts.clinic_of(tx, actor), as_transaction=kind == "transaction")
