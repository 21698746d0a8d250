"""A clinic's webhooks, and their outbox. A delivery is written in the transaction of the event that it announces."""

import base64
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, HttpUrl
from sqlalchemy import delete, select, update

from voxscreen.errors import BadInput
from voxscreen.settings import Settings
from voxscreen.store import audit
from voxscreen.store.accounts import lock_clinic
from voxscreen.store.audit import Actor
from voxscreen.store.crypto import Key
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.store.tables import Delivery, Screening, Webhook, new_id

Event = Literal["done", "failed", "needs_input", "reviewed", "consent_withdrawn", "erased", "expired"]

MAX_WEBHOOKS = 10
RETRY_DELAYS_S = (5, 30, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))


class Endpoint(BaseModel):
    """The sealed part of a webhook's row. An address can hold a secret too."""

    url: str
    secret: str


def is_allowed(url: str, settings: Settings) -> bool:
    """`url` is in normal form, so the slash that ends an origin also ends its host and port."""
    return url.startswith(tuple(f"{origin}/" for origin in settings.webhook_origins))


def register(tx: Transaction, actor: Actor, url: HttpUrl, settings: Settings) -> Webhook:
    if not is_allowed(str(url), settings):
        raise BadInput(
            "The service may not contact this origin. Ask its operator to add it to VOXSCREEN_WEBHOOK_ORIGINS."
        )
    lock_clinic(tx, actor)
    if len(registered(tx, actor)) >= MAX_WEBHOOKS:
        raise Conflict(f"A clinic may have {MAX_WEBHOOKS} webhooks. Delete one first.")
    row = Webhook(id=new_id(), clinic_id=actor.clinic_id)
    tx.give_key(row, Key.generate())
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    tx.seal(row, "endpoint", Endpoint(url=str(url), secret=secret))
    tx.add(row)
    audit.record(tx, actor, "webhook_added", row.id)
    return row


def registered(tx: Transaction, actor: Actor) -> Sequence[Webhook]:
    return tx.scalars(select(Webhook).where(Webhook.clinic_id == actor.clinic_id).order_by(Webhook.id)).all()


def endpoint_of(tx: Transaction, row: Webhook) -> Endpoint:
    return tx.unseal(row, "endpoint", Endpoint)


def remove(tx: Transaction, actor: Actor, webhook_id: UUID) -> None:
    ours = delete(Webhook).where(Webhook.id == webhook_id, Webhook.clinic_id == actor.clinic_id)
    if not tx.scalar(ours.returning(Webhook.id)):
        raise NotFound("There is no such webhook.")
    audit.record(tx, actor, "webhook_removed", webhook_id)


def announce(tx: Transaction, screening: Screening, event: Event) -> None:
    # The lock keeps each webhook from being deleted before its delivery is in.
    ids = select(Webhook.id).where(Webhook.clinic_id == screening.clinic_id).with_for_update(read=True, key_share=True)
    tx.add_all([Delivery(webhook_id=each, screening_id=screening.id, event=event) for each in tx.scalars(ids)])


def withdraw(tx: Transaction, screening: Screening) -> None:
    """It is being erased, so there is nothing to fetch. Only a withdrawal of consent still matters."""
    tx.execute(delete(Delivery).where(Delivery.screening_id == screening.id, Delivery.event != "consent_withdrawn"))


def with_due_deliveries(tx: Transaction) -> set[UUID]:
    return set(tx.scalars(select(Delivery.webhook_id).where(Delivery.due_at <= tx.now()).distinct()))


def claim(tx: Transaction, webhook_id: UUID, lease_s: float) -> tuple[Delivery, Endpoint, datetime] | None:
    """Take the delivery that has been due longest, and the time. If never settled, it is due again after `lease_s`."""
    due = select(Delivery).where(Delivery.webhook_id == webhook_id, Delivery.due_at <= tx.now())
    if (row := tx.scalar(due.order_by(Delivery.due_at).limit(1).with_for_update(skip_locked=True))) is None:
        return None
    row.due_at = tx.now() + timedelta(seconds=lease_s)
    return row, endpoint_of(tx, tx.get_one(Webhook, webhook_id)), tx.now()


def settle(tx: Transaction, delivery: Delivery, error: str | None) -> None:
    """Forget a delivery that arrived or has had its last attempt, and otherwise set the time of the next."""
    tx.execute(update(Webhook).where(Webhook.id == delivery.webhook_id).values(tried_at=tx.now(), error=error))
    if error and delivery.failures < len(RETRY_DELAYS_S):
        due_at = tx.now() + timedelta(seconds=RETRY_DELAYS_S[delivery.failures])
        tx.execute(
            update(Delivery).where(Delivery.id == delivery.id).values(failures=delivery.failures + 1, due_at=due_at)
        )
    else:
        tx.execute(delete(Delivery).where(Delivery.id == delivery.id))
