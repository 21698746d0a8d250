"""Reviews, confirmed diagnoses and consent to research use."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from voxscreen.app.editing import Edit
from voxscreen.store import followup
from voxscreen.store.followup import FollowUp, NewConfirmation, NewReview

router = APIRouter(prefix="/v1/screenings/{screening_id}", tags=["follow-up"])


class Nothing(BaseModel, extra="forbid"):
    """Consent takes no fields, so none is ignored: DELETE withdraws it, and `whole_patient` belongs in the query."""


@router.put("/review")
def review_screening(review: NewReview, edit: Edit) -> FollowUp:
    """Agree with a result or override it. This replaces an earlier review, and never alters the result."""
    with edit.writing() as tx:
        return followup.review(tx, edit.actor, edit.screening_id, review)


@router.put("/confirmation")
def confirm_screening(confirmation: NewConfirmation, edit: Edit) -> FollowUp:
    """Record a confirmed diagnosis, a PHQ-9 score or both. This replaces an earlier confirmation."""
    with edit.writing() as tx:
        return followup.confirm(tx, edit.actor, edit.screening_id, confirmation)


@router.delete("/confirmation", status_code=204)
def remove_confirmation(edit: Edit) -> None:
    """Take back a confirmation that was recorded by mistake. It stays in `replaced_confirmations`."""
    with edit.writing() as tx:
        followup.confirm(tx, edit.actor, edit.screening_id, None)


@router.put("/consent")
def give_consent(edit: Edit, body: Nothing | None = None) -> FollowUp:
    """Record the patient's consent to research use. The recording is then kept past its retention period."""
    with edit.writing() as tx:
        return followup.give_consent(tx, edit.actor, edit.screening_id)


@router.delete("/consent", status_code=204)
def withdraw_consent(
    edit: Edit,
    whole_patient: Annotated[bool, Query(description="Also for the patient's other screenings.")] = False,
    body: Nothing | None = None,
) -> None:
    """A recording that is past its retention period is deleted within seconds."""
    edit.remove(lambda tx: followup.withdraw_consent(tx, edit.actor, edit.screening_id, whole_patient=whole_patient))
