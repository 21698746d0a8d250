"""The people who use the pages, and their roles in each clinic. `sessions` signs them in."""

import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from argon2 import PasswordHasher
from sqlalchemy import Row, delete, select

from voxscreen.choices import Role
from voxscreen.errors import BadInput
from voxscreen.store import audit
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.store.tables import BrowserSession, Clinic, Installation, Membership, PasswordAttempt, User, new_id

MIN_PASSWORD, MAX_PASSWORD = 12, 200
HASHER = PasswordHasher()
_NAME = re.compile(r"\w[\w.@+'-]{0,99}")


def new_password() -> str:
    """95 random bits, in characters that are easy to tell apart and to type on a tablet."""
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz2346") for _ in range(5)) for _ in range(4))


def create(tx: Transaction, actor: Actor, clinic: Clinic, name: str, password: str, *, role: Role) -> None:
    """The name of somebody who is no longer in any clinic can be used again."""
    if not _NAME.fullmatch(_plain(name)):
        raise BadInput("A user's name is one word or an e-mail address, of at most 100 characters.", "invalid_name")
    if (row := named(tx, name)) and (row.disabled or row.subject or roles_of(tx, row)):
        raise Conflict(
            f"There is already a user named {name!r}. The operator can give them a role here with "
            "`voxscreen users add`, or a new password with `voxscreen users reset`.",
            "name_taken",
        )
    row = row or User(id=new_id(), name=_plain(name))
    row.password_hash = _hash(password)
    tx.add(row)
    _sign_out(tx, row)
    tx.add(Membership(user_id=row.id, clinic_id=clinic.id, role=role))
    audit.record(tx, replace(actor, clinic_id=clinic.id), "user_created", row.id)


def from_provider(tx: Transaction, subject: str, name: str, roles: Mapping[UUID, Role]) -> User | None:
    """The account that single sign-on vouches for, now with just these roles. None if it is new and would have none.

    It is never one that has a password: whoever can choose their name at the provider could take that over.
    """
    tx.execute(select(Installation).with_for_update())  # so that two first sign-ins make one account
    if (row := tx.scalar(select(User).where(User.subject == subject))) is None:
        if not roles:
            return None
        name = re.sub(r"^\W|[^\w.@+'-]", "_", _plain(name))[:90] or "user"
        if (namesake := named(tx, name)) and namesake.subject != _barred(name):
            name += f"-{hashlib.sha256(subject.encode()).hexdigest()[:8]}"
        row = tx.scalar(select(User).where(User.subject == _barred(name))) or User(id=new_id(), name=name)
        row.subject = subject
        tx.add(row)
    for clinic_id in sorted({*roles, *roles_of(tx, row)}):
        set_role(tx, Actor("provider", clinic_id), row, roles.get(clinic_id))
    return row


def bar(tx: Transaction, user_id: UUID, name: str) -> None:
    """Keep out somebody whom a restored database does not know, and whom single sign-on would otherwise admit anew."""
    if not named(tx, name):
        tx.add(User(id=user_id, name=name, subject=_barred(name), disabled=True))


def _barred(name: str) -> str:
    return f"barred {name}"


def named(tx: Transaction, name: str) -> User | None:
    """Locks the row."""
    if not _NAME.fullmatch(_plain(name)):
        return None
    return tx.scalar(select(User).where(User.name == _plain(name)).with_for_update())


def find(tx: Transaction, name: str) -> User:
    if row := named(tx, name):
        return row
    raise NotFound(f"There is no user named {name!r}. `voxscreen users list` shows them.")


def everyone(tx: Transaction, clinic_id: UUID | None = None) -> Sequence[Row[User, str, Role]]:
    """Each user once for each of their clinics, with its name and their role. Both are None for one without any."""
    query = select(User, Clinic.name, Membership.role).select_from(User).outerjoin(Membership).outerjoin(Clinic)
    return tx.execute(
        query.where(*([Clinic.id == clinic_id] if clinic_id else [])).order_by(Clinic.name, User.name)
    ).all()


def roles_of(tx: Transaction, row: User) -> dict[UUID, Role]:
    """By clinic, in the order of their names."""
    query = select(Membership).join(Clinic).where(Membership.user_id == row.id).order_by(Clinic.name)
    return {each.clinic_id: each.role for each in tx.scalars(query)}


def set_role(tx: Transaction, actor: Actor, row: User, role: Role | None) -> None:
    """In the actor's clinic. None takes the user out of it. Either holds at once, for open sessions too."""
    member = tx.get(Membership, (row.id, actor.clinic_id))
    if role == (member and member.role):
        return
    if role is None:
        tx.delete(member)
    else:
        tx.merge(Membership(user_id=row.id, clinic_id=actor.clinic_id, role=role))
    audit.record(tx, actor, "user_removed" if role is None else "role_changed" if member else "user_added", row.id)


def set_password(tx: Transaction, actor: Actor, name: str, password: str | None) -> None:
    """End the user's sessions and lift any throttling. Without a password, they are disabled.

    An account of single sign-on takes no password, and is only enabled again.
    """
    row = find(tx, name)
    row.disabled = password is None
    row.password_hash = None if password is None or row.subject else _hash(password)
    _sign_out(tx, row)
    action: audit.Action = "user_disabled" if row.disabled else "user_enabled" if row.subject else "password_set"
    clinic_ids: list[UUID | None] = [*roles_of(tx, row)]
    for clinic_id in clinic_ids or [None]:
        audit.record(tx, replace(actor, clinic_id=clinic_id), action, row.id)


def name_digest(tx: Transaction, name: str) -> bytes:
    """Keyed, since people sometimes type their password as their name."""
    return tx.keyring.get(tx.scalars(select(Installation.master_key_id)).one()).digest(f"user {_plain(name)}")


def _sign_out(tx: Transaction, row: User) -> None:
    tx.execute(delete(BrowserSession).where(BrowserSession.user_id == row.id))
    tx.execute(delete(PasswordAttempt).where(PasswordAttempt.name_digest == name_digest(tx, row.name)))


def _plain(name: str) -> str:
    return name.strip().casefold()


def _hash(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise BadInput(f"A password needs {MIN_PASSWORD} to {MAX_PASSWORD} characters.", "invalid_new_password")
    return HASHER.hash(password)
