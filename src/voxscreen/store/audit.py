"""Who did what to which record. Entries hold ids only, so they can outlive an erasure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from sqlalchemy import select

from voxscreen.choices import Role
from voxscreen.store.database import Transaction
from voxscreen.store.tables import AuditEntry

Action = Literal[
    "uploaded",
    "upload_deleted",
    "listed",
    "read",
    "played",
    "answered",
    "corrected",
    "retried",
    "reviewed",
    "confirmed",
    "confirmation_removed",
    "consent_given",
    "consent_withdrawn",
    "exported",
    "erased",
    "audio_expired",
    "voice_enrolled",
    "voice_erased",
    "key_created",
    "key_revoked",
    "user_created",
    "user_disabled",
    "password_set",
    "password_refused",
    "signed_in",
    "prevalence_set",
    "language_set",
    "webhook_added",
    "webhook_removed",
    "bundle_activated",
    "bundle_deactivated",
    "bundle_rolled_back",
    "bundle_shadowed",
    "bundle_removed",
    "bundle_refitted",
    "master_key_rotated",
]


@dataclass(frozen=True)
class Actor:
    """Whoever acts. The store shows an actor the rows of their own clinic only."""

    name: str
    clinic_id: UUID | None = None
    role: Role = "admin"


def record(tx: Transaction, actor: Actor, action: Action, subject: UUID | None = None) -> None:
    tx.add(AuditEntry(clinic_id=actor.clinic_id, actor=actor.name, action=action, subject=subject))


def trail(
    tx: Transaction, clinic_id: UUID | None, *, subject: UUID | None = None, before: UUID | None = None, limit: int
) -> Sequence[AuditEntry]:
    """A clinic's entries, or without a clinic those about the installation; newest first."""
    query = select(AuditEntry).where(AuditEntry.clinic_id == clinic_id).order_by(AuditEntry.id.desc()).limit(limit)
    if subject:
        query = query.where(AuditEntry.subject == subject)
    if before:
        query = query.where(AuditEntry.id < before)
    return tx.scalars(query).all()
