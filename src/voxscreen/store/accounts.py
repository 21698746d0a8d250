"""Clinics and their API keys."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from sqlalchemy import ColumnElement, Row, delete, func, select

from voxscreen.choices import Role
from voxscreen.errors import BadInput
from voxscreen.store import audit
from voxscreen.store.audit import Actor
from voxscreen.store.crypto import Key
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.store.tables import (
    ApiKey,
    Assignment,
    Clinic,
    Clinician,
    Installation,
    Membership,
    Screening,
    Upload,
    Webhook,
    new_id,
)

_HANDLE_LENGTH = 12
_URI = re.compile(r"(https?://|urn:)[!-~]{1,200}")


def find_clinic(tx: Transaction, name: str) -> Clinic:
    """By its name or its id."""
    if clinic := next((each for each in list_clinics(tx) if name.strip() in (each.name, str(each.id))), None):
        return clinic
    raise NotFound(f"There is no clinic named {name!r}. `voxscreen clinics list` shows them.")


def ensure_clinic(tx: Transaction, name: str) -> Clinic:
    """Return the clinic, making it if it is new."""
    tx.execute(select(Installation).with_for_update())  # so that two commands do not both make it
    try:
        return find_clinic(tx, name)
    except NotFound:
        clinic = Clinic(id=new_id(), name=_free_name(tx, name))
        tx.give_key(clinic, Key.generate())
        tx.add(clinic)
        tx.flush()
        return clinic


def rename_clinic(tx: Transaction, actor: Actor, clinic: Clinic, name: str) -> None:
    tx.execute(select(Installation).with_for_update())
    clinic.name = _free_name(tx, name, clinic)
    audit.record(tx, replace(actor, clinic_id=clinic.id), "clinic_renamed", clinic.id)


def remove_clinic(tx: Transaction, actor: Actor, clinic: Clinic) -> None:
    """Its keys, members and webhooks go with it. Its row stays for the audit trail, and frees its name."""
    actor = replace(actor, clinic_id=clinic.id)
    lock_clinic(tx, actor)
    kinds = {"screenings": Screening, "unfinished uploads": Upload, "enrolled voices": Clinician}
    for what, table in kinds.items():
        if count := tx.scalar(select(func.count()).where(table.__table__.c.clinic_id == clinic.id)):
            raise Conflict(f"{clinic.name!r} is not empty, so it stays. Its {what}: {count}.")
    for key, _ in list_keys(tx, clinic.id):
        revoke_key(tx, actor, key.handle)
    for owned in (Membership, Webhook, Assignment):
        tx.execute(delete(owned).where(owned.clinic_id == clinic.id))
    clinic.name, clinic.removed = f"{clinic.name} (removed, {clinic.id})", True
    audit.record(tx, actor, "clinic_removed", clinic.id)


def _free_name(tx: Transaction, name: str, owner: Clinic | None = None) -> str:
    if not (name.strip() and name.isprintable()):
        raise BadInput("A clinic's name must be one line of text.")
    for other in tx.scalars(select(Clinic)):
        if other is not owner and other.name.casefold().split() == name.casefold().split():
            advice = "Take another name." if owner else "Spell it so, or give a new one another name."
            raise BadInput(f"There is a clinic {other.name!r}. {advice}")
    return name.strip()


def clinic_of(tx: Transaction, actor: Actor) -> Clinic:
    return tx.get_one(Clinic, actor.clinic_id)


def lock_clinic(tx: Transaction, actor: Actor) -> None:
    """Make the clinic's other additions wait for this transaction."""
    if tx.scalar(select(Clinic.removed).where(Clinic.id == actor.clinic_id).with_for_update(key_share=True)):
        raise NotFound("The clinic has been removed.")


def set_prevalence(tx: Transaction, actor: Actor, prevalence: float | None) -> None:
    clinic_of(tx, actor).prevalence = prevalence
    audit.record(tx, actor, "prevalence_set")


def set_language(tx: Transaction, actor: Actor, language: str | None) -> None:
    clinic_of(tx, actor).language = language
    audit.record(tx, actor, "language_set")


def set_systems(tx: Transaction, actor: Actor, **systems: str | None) -> None:
    """`patient_system`, `encounter_system` or both."""
    for name, system in systems.items():
        if system is not None and not _URI.fullmatch(system):
            raise BadInput(f"`{name}` must be a URI, such as https://hospital.example/mrn or urn:oid:2.16.840.1.")
        setattr(clinic_of(tx, actor), name, system)
    audit.record(tx, actor, "systems_set")


def list_clinics(tx: Transaction) -> Sequence[Clinic]:
    return tx.scalars(select(Clinic).where(~Clinic.removed).order_by(Clinic.name)).all()


def create_key(tx: Transaction, actor: Actor, clinic: Clinic, *, role: Role, label: str = "") -> str:
    """Return the new key. Only its hash is stored."""
    key = f"vox_{secrets.token_hex(28)}"
    row = ApiKey(
        id=new_id(), clinic_id=clinic.id, handle=key[:_HANDLE_LENGTH], digest=digest(key), label=label, role=role
    )
    tx.add(row)
    audit.record(tx, replace(actor, clinic_id=clinic.id), "key_created", row.id)
    return key


def list_keys(tx: Transaction, clinic_id: UUID | None = None) -> Sequence[Row[ApiKey, str]]:
    """One clinic's keys or all, each with the name of its clinic."""
    query = select(ApiKey, Clinic.name).join(Clinic).where(~Clinic.removed, *_keys_of(clinic_id))
    return tx.execute(query.order_by(Clinic.name, ApiKey.id)).all()


def _keys_of(clinic_id: UUID | None) -> list[ColumnElement[bool]]:
    return [ApiKey.clinic_id == clinic_id] if clinic_id else []


def revoke_key(tx: Transaction, actor: Actor, handle: str) -> None:
    """`handle` may also be the whole key. An actor of a clinic reaches only its keys."""
    row = tx.scalar(select(ApiKey).where(ApiKey.handle == handle[:_HANDLE_LENGTH], *_keys_of(actor.clinic_id)))
    if row is None:
        raise NotFound("There is no such key. `voxscreen keys list` shows them.")
    if row.revoked_at is None:
        row.revoked_at = tx.now()
        audit.record(tx, replace(actor, clinic_id=row.clinic_id), "key_revoked", row.id)


def holder_of(tx: Transaction, key: str) -> Actor | None:
    row = tx.scalar(select(ApiKey).where(ApiKey.digest == digest(key), ApiKey.revoked_at.is_(None)))
    return Actor(row.handle, row.clinic_id, row.role) if row else None


def digest(token: str) -> bytes:
    """Keys and sessions' tokens are random, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).digest()
