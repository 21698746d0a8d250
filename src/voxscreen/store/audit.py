"""Who did what to which record. Entries hold ids only, so they can outlive an erasure."""

from dataclasses import dataclass
from typing import Literal
from uuid import UUID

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
    "expired",
    "audio_expired",
    "transcript_expired",
    "patient_exported",
    "voice_enrolled",
    "voice_erased",
    "key_created",
    "key_revoked",
    "user_created",
    "user_disabled",
    "user_enabled",
    "user_added",
    "user_removed",
    "role_changed",
    "password_set",
    "password_refused",
    "signed_in",
    "prevalence_set",
    "language_set",
    "systems_set",
    "clinic_renamed",
    "clinic_removed",
    "webhook_added",
    "webhook_removed",
    "bundle_activated",
    "bundle_deactivated",
    "bundle_rolled_back",
    "bundle_shadowed",
    "bundle_removed",
    "bundle_refitted",
    "master_key_rotated",
    "backed_up",
    "restored",
]

USER_PREFIX = "user:"


@dataclass(frozen=True)
class Actor:
    """Whoever acts. The store shows an actor the rows of their own clinic only."""

    name: str
    clinic_id: UUID | None = None
    role: Role = "admin"
    on_behalf_of: str | None = None


def record(tx: Transaction, actor: Actor, action: Action, subject: UUID | None = None) -> None:
    who = {"clinic_id": actor.clinic_id, "actor": actor.name, "on_behalf_of": actor.on_behalf_of}
    tx.add(AuditEntry(**who, action=action, subject=subject))
