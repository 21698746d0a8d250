"""What a clinic's administrator sets: its language, its prevalence and its webhooks."""

from datetime import datetime
from typing import Self
from uuid import UUID

from fastapi import APIRouter
from pydantic import BaseModel, Field, HttpUrl

from voxscreen.app.context import AsAdmin, AsReader, Service
from voxscreen.errors import BadInput
from voxscreen.store import accounts, tables, webhooks
from voxscreen.store.database import Transaction
from voxscreen.visit import Language

router = APIRouter(prefix="/v1", tags=["clinic"])


class Clinic(BaseModel, from_attributes=True, extra="forbid"):
    """What the clinic states about itself."""

    prevalence: float | None = Field(
        default=None,
        ge=0.001,
        le=0.999,
        description="The share of its screened patients who have depression, as a fraction.",
    )
    language: Language = Field(default=None, description="Of its uploads, unless one names another.")
    patient_system: str | None = Field(default=None, description="In FHIR, the system of its patient references.")
    encounter_system: str | None = Field(default=None, description="And that of its encounters.")


class NewWebhook(BaseModel, extra="forbid"):
    """Where events are to go."""

    url: HttpUrl = Field(description="Its origin must be one that the operator has allowed.")


class Webhook(BaseModel):
    """An endpoint that gets all of the clinic's events."""

    id: UUID
    url: str
    created_at: datetime
    tried_at: datetime | None = Field(description="The time of the last attempt.")
    error: str | None = Field(description="Why the last attempt failed, if it did.")
    secret: str | None = Field(default=None, description="Verifies signatures. It is shown only once.")

    @classmethod
    def of(cls, tx: Transaction, row: tables.Webhook) -> Self:
        url = webhooks.endpoint_of(tx, row).url
        return cls(id=row.id, url=url, created_at=row.created_at, tried_at=row.tried_at, error=row.error)


class WebhookList(BaseModel):
    """Oldest first."""

    items: list[Webhook]


@router.get("/clinic")
def get_clinic(service: Service, actor: AsReader) -> Clinic:
    """Each field is null until an administrator states it."""
    with service.store.read() as tx:
        return Clinic.model_validate(accounts.clinic_of(tx, actor))


@router.put("/clinic")
def set_clinic(clinic: Clinic, service: Service, actor: AsAdmin) -> Clinic:
    """A field that is left out stays as it is. None changes a result that has been given."""
    if not clinic.model_fields_set:
        raise BadInput(f"Send at least one of: {', '.join(Clinic.model_fields)}.")
    with service.store.write() as tx:
        if "prevalence" in clinic.model_fields_set:
            accounts.set_prevalence(tx, actor, clinic.prevalence)
        if "language" in clinic.model_fields_set:
            accounts.set_language(tx, actor, clinic.language)
        if systems := clinic.model_dump(include={"patient_system", "encounter_system"}, exclude_unset=True):
            accounts.set_systems(tx, actor, **systems)
        return Clinic.model_validate(accounts.clinic_of(tx, actor))


@router.post("/webhooks", status_code=201)
def add_webhook(new: NewWebhook, service: Service, actor: AsAdmin) -> Webhook:
    """Events are signed as Standard Webhooks specifies, and hold only a screening's id."""
    with service.store.write() as tx:
        row = webhooks.register(tx, actor, new.url, service.store.settings)
        tx.flush()
        return Webhook.of(tx, row).model_copy(update={"secret": webhooks.endpoint_of(tx, row).secret})


@router.get("/webhooks")
def list_webhooks(service: Service, actor: AsAdmin) -> WebhookList:
    """Each with the end of its last attempt."""
    with service.store.read() as tx:
        return WebhookList(items=[Webhook.of(tx, row) for row in webhooks.registered(tx, actor)])


@router.delete("/webhooks/{webhook_id}", status_code=204)
def remove_webhook(webhook_id: UUID, service: Service, actor: AsAdmin) -> None:
    """Events that it has not yet taken are dropped."""
    with service.store.write() as tx:
        webhooks.remove(tx, actor, webhook_id)
