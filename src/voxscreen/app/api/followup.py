"""Reviews, confirmed diagnoses and consent to research use."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query
from pydantic import BaseModel

from voxscreen.app.context import AsClinician, Service
from voxscreen.store import followup
from voxscreen.store.followup import FollowUp, NewConfirmation, NewReview

router = APIRouter(prefix="/v1/screenings/{screening_id}", tags=["follow-up"])


class Nothing(BaseModel, extra="forbid"):
    """Consent takes no fields, so none is ignored: DELETE withdraws it, and `whole_patient` belongs in the query."""


@router.put("/review")
def review_screening(screening_id: UUID, review: NewReview, service: Service, actor: AsClinician) -> FollowUp:
    """Agree with a result or override it. This replaces an earlier review, and never alters the result."""
    with service.store.write() as tx:
        return followup.review(tx, actor, screening_id, review)


@router.put("/confirmation")
def confirm_screening(
    screening_id: UUID, confirmation: NewConfirmation, service: Service, actor: AsClinician
) -> FollowUp:
    """Record a confirmed diagnosis, a PHQ-9 score or both. This replaces an earlier confirmation."""
    with service.store.write() as tx:
        return followup.confirm(tx, actor, screening_id, confirmation)


@router.delete("/confirmation", status_code=204)
def remove_confirmation(screening_id: UUID, service: Service, actor: AsClinician) -> None:
    """Take back a confirmation that was recorded by mistake."""
    with service.store.write() as tx:
        followup.confirm(tx, actor, screening_id, None)


@router.put("/consent")
def give_consent(screening_id: UUID, service: Service, actor: AsClinician, body: Nothing | None = None) -> FollowUp:
    """Record the patient's consent to research use. The recording is then kept past its retention period."""
    with service.store.write() as tx:
        return followup.give_consent(tx, actor, screening_id)


@router.delete("/consent", status_code=204)
def withdraw_consent(
    screening_id: UUID,
    service: Service,
    actor: AsClinician,
    whole_patient: Annotated[bool, Query(description="Also for the patient's other screenings.")] = False,
    body: Nothing | None = None,
) -> None:
    """A recording that is past its retention period is deleted within seconds."""
    with service.store.write() as tx:
        followup.withdraw_consent(tx, actor, screening_id, whole_patient=whole_patient)
