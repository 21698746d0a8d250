"""Clinics and their API keys."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Row, select

from voxscreen.choices import Role
from voxscreen.errors import BadInput
from voxscreen.store import audit
from voxscreen.store.audit import Actor
from voxscreen.store.crypto import Key
from voxscreen.store.database import Transaction
from voxscreen.store.errors import NotFound
from voxscreen.store.tables import ApiKey, Clinic, Installation, new_id, now

_HANDLE_LENGTH = 12


def find_clinic(tx: Transaction, name: str) -> Clinic:
    if clinic := tx.scalar(select(Clinic).where(Clinic.name == name.strip())):
        return clinic
    raise NotFound(f"There is no clinic named {name!r}. `voxscreen clinics list` shows them.")


def ensure_clinic(tx: Transaction, name: str) -> Clinic:
    """Return the clinic, making it if it is new."""
    if not (name.strip() and name.isprintable()):
        raise BadInput("A clinic's name must be one line of text.")
    tx.execute(select(Installation).with_for_update())  # so that two commands do not both make it
    try:
        return find_clinic(tx, name)
    except NotFound:
        for other in tx.scalars(select(Clinic.name)):
            if other.casefold().split() == name.casefold().split():
                raise BadInput(f"There is a clinic {other!r}. Spell it so, or give a new one another name.") from None
        clinic = Clinic(id=new_id(), name=name.strip())
        tx.give_key(clinic, Key.generate())
        tx.add(clinic)
        tx.flush()
        return clinic


def clinic_of(tx: Transaction, actor: Actor) -> Clinic:
    return tx.get_one(Clinic, actor.clinic_id)


def lock_clinic(tx: Transaction, actor: Actor) -> None:
    """Make the clinic's other additions wait for this transaction."""
    tx.execute(select(Clinic.id).where(Clinic.id == actor.clinic_id).with_for_update(key_share=True))


def set_prevalence(tx: Transaction, actor: Actor, prevalence: float | None) -> None:
    clinic_of(tx, actor).prevalence = prevalence
    audit.record(tx, actor, "prevalence_set")


def set_language(tx: Transaction, actor: Actor, language: str | None) -> None:
    clinic_of(tx, actor).language = language
    audit.record(tx, actor, "language_set")


def list_clinics(tx: Transaction) -> Sequence[Clinic]:
    return tx.scalars(select(Clinic).order_by(Clinic.name)).all()


def create_key(tx: Transaction, actor: Actor, clinic: Clinic, *, role: Role, label: str = "") -> str:
    """Return the new key. Only its hash is stored."""
    key = f"vox_{secrets.token_hex(28)}"
    row = ApiKey(
        id=new_id(), clinic_id=clinic.id, handle=key[:_HANDLE_LENGTH], digest=digest(key), label=label, role=role
    )
    tx.add(row)
    audit.record(tx, replace(actor, clinic_id=clinic.id), "key_created", row.id)
    return key


def list_keys(tx: Transaction) -> Sequence[Row[ApiKey, str]]:
    """Every key, with the name of its clinic."""
    return tx.execute(select(ApiKey, Clinic.name).join(Clinic).order_by(Clinic.name, ApiKey.id)).all()


def revoke_key(tx: Transaction, actor: Actor, handle: str) -> None:
    """`handle` may also be the whole key."""
    row = tx.scalar(select(ApiKey).where(ApiKey.handle == handle[:_HANDLE_LENGTH]))
    if row is None:
        raise NotFound("There is no such key. `voxscreen keys list` shows them.")
    if row.revoked_at is None:
        row.revoked_at = now()
        audit.record(tx, replace(actor, clinic_id=row.clinic_id), "key_revoked", row.id)


def holder_of(tx: Transaction, key: str) -> Actor | None:
    row = tx.scalar(select(ApiKey).where(ApiKey.digest == digest(key), ApiKey.revoked_at.is_(None)))
    return Actor(row.handle, row.clinic_id, row.role) if row else None


def digest(token: str) -> bytes:
    """Keys and sessions' tokens are random, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).digest()
