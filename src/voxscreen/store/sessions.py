"""Signs people in to the pages, and says whom a session stands for."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import UUID

from argon2.exceptions import VerificationError
from sqlalchemy import ColumnElement, delete, func, select, update

from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.settings import Settings
from voxscreen.store import audit, users
from voxscreen.store.accounts import digest
from voxscreen.store.audit import USER_PREFIX, Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import NotFound, Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import BrowserSession, Membership, PasswordAttempt, User

MAX_ATTEMPTS, ATTEMPT_WINDOW = 5, timedelta(minutes=15)


class Throttled(VoxscreenError):
    """A name has had too many wrong passwords lately."""


class WrongPassword(VoxscreenError):
    """Or an unknown name: the caller is not told which."""

    def __init__(self) -> None:
        super().__init__("The name or the password is wrong.")


def sign_in(store: Store, name: str, password: str) -> str:
    """Return the token of a new session."""
    with _proven(store, name, password) as (tx, row):
        if (token := begin(tx, row)) is None:
            raise WrongPassword
        return token


def begin(tx: Transaction, row: User) -> str | None:
    """Return a new session's token, of which only the hash is stored. None if the user may enter no clinic."""
    if row.disabled or not (actors := _actors(tx, row)):
        return None
    token = secrets.token_urlsafe(32)
    tx.add(BrowserSession(user_id=row.id, clinic_id=actors[0].clinic_id, digest=digest(token)))
    audit.record(tx, actors[0], "signed_in", row.id)
    return token


def change_password(store: Store, actor: Actor, password: str, new_password: str) -> None:
    """Replace the password of `actor`, who must know the present one."""
    if new_password == password:
        raise BadInput("The new password is the same as the present one.", "same_password")
    with _proven(store, actor.name.removeprefix(USER_PREFIX), password) as (tx, row):
        users.set_password(tx, actor, row.name, new_password)


def holder_of(store: Store, token: str) -> Actor | None:
    """The user of a living session, in its clinic. This counts as using it."""
    settings, ours = store.settings, BrowserSession.digest == digest(token)
    member = (Membership.user_id == User.id) & (Membership.clinic_id == BrowserSession.clinic_id)
    query = (
        select(User, Membership, BrowserSession.used_at).select_from(BrowserSession).join(User).join(Membership, member)
    )
    with store.read() as tx:
        found, now = tx.execute(query.where(ours, _alive(tx, settings))).first(), tx.now()
    if found is None or not (found[0].subject or settings.local_accounts):
        return None
    row, membership, used_at = found
    if (now - used_at).total_seconds() > settings.session_idle_s / 60:  # most requests need not write
        with suppress(Unavailable), store.write() as tx:
            tx.execute(update(BrowserSession).where(ours).values(used_at=now))
    return Actor(USER_PREFIX + row.name, membership.clinic_id, membership.role)


def user_of(tx: Transaction, token: str) -> User:
    return tx.scalars(select(User).join(BrowserSession).where(BrowserSession.digest == digest(token))).one()


def enter(tx: Transaction, token: str, clinic_id: UUID) -> None:
    """Move the session to another of its user's clinics."""
    row = user_of(tx, token)
    if (actor := next((each for each in _actors(tx, row) if each.clinic_id == clinic_id), None)) is None:
        raise NotFound("You belong to no such clinic.")
    tx.execute(update(BrowserSession).where(BrowserSession.digest == digest(token)).values(clinic_id=clinic_id))
    audit.record(tx, actor, "signed_in", row.id)


def sign_out(tx: Transaction, token: str) -> None:
    tx.execute(delete(BrowserSession).where(BrowserSession.digest == digest(token)))


def forget_expired(tx: Transaction, settings: Settings) -> None:
    tx.execute(delete(BrowserSession).where(~_alive(tx, settings)))
    tx.execute(delete(PasswordAttempt).where(PasswordAttempt.created_at <= tx.now() - ATTEMPT_WINDOW))


def _alive(tx: Transaction, settings: Settings) -> ColumnElement[bool]:
    young = BrowserSession.created_at > tx.now() - timedelta(seconds=settings.session_max_s)
    return young & (BrowserSession.used_at > tx.now() - timedelta(seconds=settings.session_idle_s))


def _actors(tx: Transaction, row: User) -> list[Actor]:
    return [Actor(USER_PREFIX + row.name, clinic_id, role) for clinic_id, role in users.roles_of(tx, row).items()]


@contextmanager
def _proven(store: Store, name: str, password: str) -> Iterator[tuple[Transaction, User]]:
    """A transaction in which `password` is the user's. The check is slow, and they may be disabled meanwhile."""
    row = _check_password(store, name, password)
    with store.write() as tx:
        if tx.get_one(User, row.id, with_for_update=True).password_hash != row.password_hash:
            raise WrongPassword
        yield tx, row


def _check_password(store: Store, name: str, password: str) -> User:
    """Raises `Throttled` or `WrongPassword`. An unknown name gets the same answers, in the same time."""
    with store.write() as tx:
        row = users.named(tx, name)
        attempt = PasswordAttempt(name_digest=users.name_digest(tx, name))
        same_name = PasswordAttempt.name_digest == attempt.name_digest
        recent = select(func.count()).where(same_name, PasswordAttempt.created_at > tx.now() - ATTEMPT_WINDOW)
        if tx.scalars(recent).one() >= MAX_ATTEMPTS:
            raise Throttled("There were too many attempts. Wait 15 minutes, or ask the operator for a new password.")
        tx.add(attempt)  # before the slow check, so that attempts in parallel count too
    right = _verify(row.password_hash if row else None, password)
    if row:
        with store.write() as tx:
            if right:
                tx.execute(delete(PasswordAttempt).where(same_name))
                return row
            for actor in _actors(tx, row):
                audit.record(tx, actor, "password_refused", row.id)
    raise WrongPassword


def _verify(password_hash: str | None, password: str) -> bool:
    if password_hash is None:
        users.HASHER.hash(password)  # takes as long as a check
        return False
    try:
        return users.HASHER.verify(password_hash, password)
    except VerificationError:
        return False
