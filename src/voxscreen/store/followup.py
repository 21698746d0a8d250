"""What people add to a screening: a review, a confirmed diagnosis, and consent. None of it touches the result."""

from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Self, get_args
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, Field, model_validator
from sqlalchemy import select, update

from voxscreen.errors import BadInput
from voxscreen.labels import LabelRule
from voxscreen.result import Outcome
from voxscreen.store import audit, screenings, webhooks
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, Damaged
from voxscreen.store.tables import Score, Screening

Assessment = Literal["positive", "negative", "indeterminate"]
Diagnosis = Literal["depression", "no_depression"]
MAX_NOTE = 1000
DIAGNOSIS = "diagnosis"
USUAL_RULE = LabelRule("phq9", ">=", 10)


class Signed(BaseModel):
    """Who recorded something, and when."""

    by: str = Field(description="The actor, as in the audit trail.")
    on_behalf_of: str | None = Field(default=None, description="The clinician for whom a portal said that it acted.")
    at: datetime

    @property
    def author(self) -> str:
        return self.on_behalf_of or self.by


class NewReview(BaseModel, extra="forbid"):
    """A clinician's view of a result."""

    decision: Literal["agree", "override"]
    assessment: Assessment | None = Field(default=None, description="The clinician's own; only with `override`.")
    note: str = Field(default="", max_length=MAX_NOTE)
    finished_at: AwareDatetime | None = Field(
        default=None, description="The screening's, as the reviewer saw it. If it has been scored again since, 409."
    )

    @model_validator(mode="after")
    def _check_assessment(self) -> Self:
        if (self.decision == "override") != (self.assessment is not None):
            raise ValueError("`assessment` goes with `override`, and only with it")
        return self


class NewConfirmation(BaseModel, extra="forbid"):
    """What was established about the patient at the time of the recording, without the model."""

    diagnosis: Diagnosis | None = None
    phq9: int | None = Field(default=None, ge=0, le=27, strict=True, description="Never taken for a diagnosis.")

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if self.diagnosis is None and self.phq9 is None:
            raise ValueError("give `diagnosis`, `phq9` or both")
        return self


class Review(Signed, NewReview):
    """A review, and who wrote it."""


class EarlierReview(Review):
    """A review of a result that another choice of voice replaced."""

    outcome: Outcome | None = Field(description="Of that result.")


class Confirmation(Signed, NewConfirmation):
    """A confirmation, and who recorded it."""


class FollowUp(BaseModel):
    """Stored sealed; a new field needs a default, for the rows that lack it."""

    review: Review | None = None
    earlier_reviews: list[EarlierReview] = []
    replaced_reviews: list[Review] = Field(default=[], description="Those that a later one replaced, oldest first.")
    confirmation: Confirmation | None = None
    replaced_confirmations: list[Confirmation] = Field(default=[], description="Or removed. Oldest first.")
    consent: Signed | None = Field(default=None, description="The patient's, to research use of the recording.")
    consent_withdrawn: Signed | None = Field(default=None, description="Until consent is given again.")

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.confirmation.diagnosis if self.confirmation else None

    @property
    def phq9(self) -> int | None:
        return self.confirmation.phq9 if self.confirmation else None

    def label(self, rule: LabelRule | None) -> int | None:
        """By the diagnosis, or with a `rule` by the PHQ-9 alone."""
        if rule:
            return None if self.phq9 is None else rule.label(self.phq9)
        return None if self.diagnosis is None else int(self.diagnosis == "depression")


def label_rule(text: str) -> LabelRule | None:
    """Read `diagnosis`, or a rule on the PHQ-9."""
    if text.strip().lower() == DIAGNOSIS:
        return None
    if (rule := LabelRule.parse(text)).key != "phq9":
        raise BadInput(f'The service records only a diagnosis and the PHQ-9. Use `{DIAGNOSIS}` or "{USUAL_RULE}".')
    return replace(rule, column="phq9")


def of(tx: Transaction, row: Screening) -> FollowUp:
    return tx.unseal(row, "followup", FollowUp) if row.followup else FollowUp()


def review(tx: Transaction, actor: Actor, screening_id: UUID, new: NewReview) -> FollowUp:
    row = screenings.get_done(tx, actor, screening_id, lock=True)
    if row.outcome == "collected":
        raise Conflict("No model has scored this recording, so there is no result to review.")
    if new.finished_at not in (None, row.finished_at):
        raise Conflict("The recording has been scored again since this result was shown. Read the new result first.")
    if new.assessment == row.outcome:
        raise BadInput(f"The model's outcome is {row.outcome} too. Send the decision `agree`.", "same_assessment")
    row.reviewed = True
    tx.execute(update(Score).where(Score.screening_id == row.id, Score.shown).values(overridden=overrides(new, row)))
    webhooks.announce(tx, row, "reviewed")
    return _change(tx, actor, row, "reviewed", review=Review(**dict(new), **_signature(tx, actor)))


def overrides(review: NewReview | None, row: Screening) -> bool | None:
    """None unless a finding was reviewed."""
    return review.decision == "override" if review and row.outcome in get_args(Assessment) else None


def begin(tx: Transaction, row: Screening, *, actor: Actor, new: NewConfirmation | None, consent: bool) -> None:
    """Record what is known with the upload already, as it is for an old recording."""
    if new:
        row.labelled = True
        _change(tx, actor, row, "confirmed", confirmation=Confirmation(**dict(new), **_signature(tx, actor)))
    if consent:
        row.consented = True
        _change(tx, actor, row, "consent_given", consent=Signed(**_signature(tx, actor)))


def confirm(tx: Transaction, actor: Actor, screening_id: UUID, new: NewConfirmation | None) -> FollowUp:
    """Record a confirmation, or with None take one back."""
    row = screenings.get_done(tx, actor, screening_id, lock=True)
    row.labelled = new is not None
    confirmation = Confirmation(**dict(new), **_signature(tx, actor)) if new else None
    return _change(tx, actor, row, "confirmed" if new else "confirmation_removed", confirmation=confirmation)


def detach(tx: Transaction, row: Screening) -> None:
    """The result is about to be replaced. Its review must not pass for one of the next, but its note is kept."""
    added = of(tx, row)
    if added.review:
        added.earlier_reviews.append(EarlierReview(**dict(added.review), outcome=row.outcome))
        added.review = None
        tx.seal(row, "followup", added)


def give_consent(tx: Transaction, actor: Actor, screening_id: UUID) -> FollowUp:
    row = screenings.get(tx, actor, screening_id, lock=True)
    if not row.has_audio:
        raise Conflict("The recording has been deleted, so there is nothing left to consent to.", "recording_deleted")
    row.consented = True
    return _change(tx, actor, row, "consent_given", consent=Signed(**_signature(tx, actor)), consent_withdrawn=None)


def withdraw_consent(tx: Transaction, actor: Actor, screening_id: UUID, *, whole_patient: bool) -> None:
    """A recording that is past its retention period goes at the next sweep."""
    first = screenings.get(tx, actor, screening_id)
    which = screenings.same_patient(first) if whole_patient else Screening.id == first.id
    query = select(Screening).where(which, Screening.consented).order_by(Screening.id).with_for_update()
    for row in tx.scalars(query.execution_options(populate_existing=True)).all():
        row.consented = False
        webhooks.announce(tx, row, "consent_withdrawn")
        try:
            _change(
                tx, actor, row, "consent_withdrawn", consent=None, consent_withdrawn=Signed(**_signature(tx, actor))
            )
        except Damaged:  # the flag alone decides what is kept and exported
            audit.record(tx, actor, "consent_withdrawn", row.id)


def _change(tx: Transaction, actor: Actor, row: Screening, action: audit.Action, **fields: Signed | None) -> FollowUp:
    before = of(tx, row)
    changed = before.model_copy(update=fields)
    if before.review and _entry(before.review) != _entry(changed.review):
        changed.replaced_reviews.append(before.review)
    if before.confirmation and _entry(before.confirmation) != _entry(changed.confirmation):
        changed.replaced_confirmations.append(before.confirmation)
    tx.seal(row, "followup", changed)
    audit.record(tx, actor, action, row.id)
    return changed


def _signature(tx: Transaction, actor: Actor) -> dict[str, Any]:
    return {"by": actor.name, "on_behalf_of": actor.on_behalf_of, "at": tx.now()}


def _entry(signed: Signed | None) -> dict[str, object] | None:
    """Without its time, so that a call that is repeated adds no version."""
    return signed.model_dump(exclude={"at"}) if signed else None
