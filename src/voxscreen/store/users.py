"""The people who sign in to the pages, and their sessions."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import ColumnElement, Row, delete, func, select, update

from voxscreen.choices import Role
from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.settings import Settings
from voxscreen.store import audit
from voxscreen.store.accounts import digest
from voxscreen.store.audit import Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.store.store import Store
from voxscreen.store.tables import BrowserSession, Clinic, Installation, PasswordAttempt, User, new_id, now

ACTOR_PREFIX = "user:"
MIN_PASSWORD, MAX_PASSWORD = 12, 200
MAX_ATTEMPTS, ATTEMPT_WINDOW = 5, timedelta(minutes=15)
_NAME = re.compile(r"\w[\w.@+'-]{0,99}")
_hasher = PasswordHasher()


class Throttled(VoxscreenError):
    """A name has had too many wrong passwords lately."""


class WrongPassword(VoxscreenError):
    """Or an unknown name: the caller is not told which."""

    def __init__(self) -> None:
        super().__init__("The name or the password is wrong.")


def new_password() -> str:
    """95 random bits, in characters that are easy to tell apart and to type on a tablet."""
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz2346") for _ in range(5)) for _ in range(4))


def create(tx: Transaction, actor: Actor, clinic: Clinic, name: str, password: str, *, role: Role) -> None:
    if not _NAME.fullmatch(_plain(name)):
        raise BadInput("A user's name is one word or an e-mail address, of at most 100 characters.")
    if _locked(tx, name):
        raise Conflict(f"There is already a user named {name!r}. `voxscreen users reset` gives them a new password.")
    row = User(id=new_id(), clinic_id=clinic.id, name=_plain(name), role=role, password_hash=_hash(password))
    tx.add(row)
    audit.record(tx, replace(actor, clinic_id=clinic.id), "user_created", row.id)


def everyone(tx: Transaction) -> Sequence[Row[User, str]]:
    """Every user, with the name of their clinic."""
    return tx.execute(select(User, Clinic.name).join(Clinic).order_by(Clinic.name, User.name)).all()


def set_password(tx: Transaction, actor: Actor, name: str, password: str | None) -> None:
    """End the user's sessions and lift any throttling. Without a password, they can no longer sign in."""
    if (row := _locked(tx, name)) is None:
        raise NotFound(f"There is no user named {name!r}. `voxscreen users list` shows them.")
    row.password_hash = None if password is None else _hash(password)
    tx.execute(delete(BrowserSession).where(BrowserSession.user_id == row.id))
    tx.execute(delete(PasswordAttempt).where(PasswordAttempt.name_digest == _name_digest(tx, name)))
    audit.record(tx, replace(actor, clinic_id=row.clinic_id), "password_set" if password else "user_disabled", row.id)


def _check_password(store: Store, name: str, password: str) -> User:
    """Raises `Throttled` or `WrongPassword`. An unknown name gets the same answers, in the same time."""
    with store.write() as tx:
        row = _locked(tx, name)
        attempt = PasswordAttempt(name_digest=_name_digest(tx, name))
        same_name = PasswordAttempt.name_digest == attempt.name_digest
        recent = select(func.count()).where(same_name, PasswordAttempt.created_at > now() - ATTEMPT_WINDOW)
        if tx.scalars(recent).one() >= MAX_ATTEMPTS:
            raise Throttled("There were too many attempts. Wait 15 minutes, or ask the operator for a new password.")
        tx.add(attempt)  # before the slow check, so that attempts in parallel count too
    right = _verify(row.password_hash if row else None, password)
    if row:
        with store.write() as tx:
            if right:
                tx.execute(delete(PasswordAttempt).where(same_name))
                return row
            audit.record(tx, _actor(row), "password_refused", row.id)
    raise WrongPassword


def sign_in(store: Store, name: str, password: str) -> str:
    """Return the token of a new session. Only its hash is stored."""
    token = secrets.token_urlsafe(32)
    with _proven(store, name, password) as (tx, row):
        tx.add(BrowserSession(user_id=row.id, digest=digest(token)))
        audit.record(tx, _actor(row), "signed_in", row.id)
    return token


def change_password(store: Store, actor: Actor, password: str, new_password: str) -> None:
    """Replace the password of `actor`, who must know the present one."""
    if new_password == password:
        raise BadInput("The new password is the same as the present one.", "same_password")
    with _proven(store, actor.name.removeprefix(ACTOR_PREFIX), password) as (tx, row):
        set_password(tx, actor, row.name, new_password)


@contextmanager
def _proven(store: Store, name: str, password: str) -> Iterator[tuple[Transaction, User]]:
    """A transaction in which `password` is the user's. The check is slow, and they may be disabled meanwhile."""
    row = _check_password(store, name, password)
    with store.write() as tx:
        if tx.get_one(User, row.id, with_for_update=True).password_hash != row.password_hash:
            raise WrongPassword
        yield tx, row


def holder_of(store: Store, token: str) -> Actor | None:
    """The user of a living session, which this counts as in use."""
    ours = BrowserSession.digest == digest(token)
    with store.read() as tx:
        found = tx.execute(select(User, BrowserSession.used_at).join(User).where(ours, _alive(store.settings))).first()
    if found is None:
        return None
    row, used_at = found
    if (now() - used_at).total_seconds() > store.settings.session_idle_s / 60:  # most requests need not write
        with store.write() as tx:
            tx.execute(update(BrowserSession).where(ours).values(used_at=now()))
    return _actor(row)


def sign_out(tx: Transaction, token: str) -> None:
    tx.execute(delete(BrowserSession).where(BrowserSession.digest == digest(token)))


def forget_expired(tx: Transaction, settings: Settings) -> None:
    tx.execute(delete(BrowserSession).where(~_alive(settings)))
    tx.execute(delete(PasswordAttempt).where(PasswordAttempt.created_at <= now() - ATTEMPT_WINDOW))


def _alive(settings: Settings) -> ColumnElement[bool]:
    young = BrowserSession.created_at > now() - timedelta(seconds=settings.session_max_s)
    return young & (BrowserSession.used_at > now() - timedelta(seconds=settings.session_idle_s))


def _actor(row: User) -> Actor:
    return Actor(ACTOR_PREFIX + row.name, row.clinic_id, row.role)


def _plain(name: str) -> str:
    return name.strip().casefold()


def _locked(tx: Transaction, name: str) -> User | None:
    if not _NAME.fullmatch(_plain(name)):
        return None
    return tx.scalar(select(User).where(User.name == _plain(name)).with_for_update())


def _name_digest(tx: Transaction, name: str) -> bytes:
    """Keyed, since people sometimes type their password as their name."""
    return tx.keyring.get(tx.scalars(select(Installation.master_key_id)).one()).digest(f"user {_plain(name)}")


def _hash(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise BadInput(f"A password needs {MIN_PASSWORD} to {MAX_PASSWORD} characters.", "invalid_new_password")
    return _hasher.hash(password)


def _verify(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        _hasher.hash(password)  # takes as long as a check
        return False
    try:
        return _hasher.verify(password_hash, password)
    except VerificationError:
        return False
