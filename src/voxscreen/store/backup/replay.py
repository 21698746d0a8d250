"""Repeats in a copy what has since been erased or revoked in its source, as the source's audit trail lists it."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID

from sqlalchemy import insert, select

from voxscreen.store import accounts, clinicians, followup, retention, rollout, screenings, users, webhooks
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, Damaged, NotFound
from voxscreen.store.tables import UNFINISHED, ApiKey, AuditEntry, Clinic, Record, Screening, StoredBundle, User
from voxscreen.store.trail import Entry

Row = TypeVar("Row", bound=Record)

ACTOR = "restore"


@dataclass
class Replayed:
    """By action."""

    repeated: Counter[str] = field(default_factory=Counter)
    others: Counter[str] = field(default_factory=Counter)
    locked_out: set[str] = field(default_factory=set)
    """Users whose new password or role the trail does not hold."""


def replay(tx: Transaction, entries: Iterable[Entry]) -> Replayed:
    """`entries` may overlap with the copy's own. The others join its trail."""
    done, clinics = Replayed(), {None, *tx.scalars(select(Clinic.id))}
    for entry in sorted(entries, key=lambda each: each.id):
        if tx.scalar(select(AuditEntry.id).where(AuditEntry.id == entry.id)):
            continue
        row = entry.model_dump(exclude={"subject_kind", "subject_name"})
        is_known = entry.clinic_id in clinics
        tx.execute(insert(AuditEntry), row if is_known else row | {"clinic_id": None})
        is_repeated = False
        if entry.action == "user_disabled" and entry.subject and entry.subject_name:
            users.bar(tx, entry.subject, entry.subject_name)
        if entry.subject and (repeat := REPEATS.get(entry.action)) and (is_known or entry.action == "user_disabled"):
            with suppress(NotFound, Conflict, Damaged):  # the copy never had it
                repeat(tx, Actor(ACTOR, entry.clinic_id), entry.subject)
                is_repeated = True
        if is_repeated and entry.action in ("password_set", "role_changed"):
            done.locked_out.add(tx.get_one(User, entry.subject).name)
        (done.repeated if is_repeated else done.others)[entry.action] += 1
        tx.flush()
    return done


def _get(tx: Transaction, table: type[Row], row_id: UUID) -> Row:
    if (row := tx.get(table, row_id)) is None:
        raise NotFound("The copy does not have it.")
    return row


def _drop_audio(tx: Transaction, actor: Actor, screening_id: UUID) -> None:
    row = _get(tx, Screening, screening_id)
    if row.status in UNFINISHED:
        row.error = "It was restored from before its result, and its recording has been deleted since."
        screenings.conclude(tx, row, None)
    retention.drop_audio(tx, actor, row)


def _lock_out(tx: Transaction, actor: Actor, user_id: UUID) -> None:
    users.set_password(tx, actor, _get(tx, User, user_id).name, None)


def _take_out(tx: Transaction, actor: Actor, user_id: UUID) -> None:
    users.set_role(tx, actor, _get(tx, User, user_id), None)


def _deactivate(tx: Transaction, actor: Actor, bundle_id: UUID) -> None:
    rollout.deactivate(tx, actor, _get(tx, StoredBundle, bundle_id), actor.clinic_id)


REPEATS: dict[str, Callable[[Transaction, Actor, UUID], object]] = {
    "erased": screenings.erase,
    "expired": lambda tx, actor, id_: screenings.erase_row(tx, actor, _get(tx, Screening, id_), "expired"),
    "audio_expired": _drop_audio,
    "transcript_expired": lambda tx, actor, id_: retention.drop_transcript(tx, actor, _get(tx, Screening, id_)),
    "consent_withdrawn": lambda tx, actor, id_: followup.withdraw_consent(tx, actor, id_, whole_patient=False),
    "consent_given": followup.give_consent,  # or the recording would be deleted as one without it
    "confirmation_removed": lambda tx, actor, id_: followup.confirm(tx, actor, id_, None),
    "voice_erased": clinicians.erase,
    "webhook_removed": webhooks.remove,
    "key_revoked": lambda tx, actor, id_: accounts.revoke_key(tx, actor, _get(tx, ApiKey, id_).handle),
    "user_disabled": _lock_out,
    "password_set": _lock_out,
    "user_removed": _take_out,
    "role_changed": _take_out,
    "clinic_removed": lambda tx, actor, id_: accounts.remove_clinic(tx, actor, _get(tx, Clinic, id_)),
    "bundle_deactivated": _deactivate,
    "bundle_rolled_back": _deactivate,
    "bundle_removed": _deactivate,
}
