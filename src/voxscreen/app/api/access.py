"""A clinic's users and keys, for its administrator."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel, Field

from voxscreen.app.context import AsAdmin, Service
from voxscreen.choices import Role
from voxscreen.store import accounts, tables, users
from voxscreen.store.audit import USER_PREFIX, Actor
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Conflict, NotFound
from voxscreen.visit import MAX_TEXT

router = APIRouter(prefix="/v1", tags=["access"])


class NewRole(BaseModel, extra="forbid"):
    """In the caller's clinic."""

    role: Role


class NewUser(NewRole):
    """An account with a password."""

    name: str = Field(max_length=MAX_TEXT, description="One word or an e-mail address.")


class NewKey(NewRole):
    """For a portal."""

    label: str = Field(default="", max_length=MAX_TEXT, pattern=r"^[^\x00-\x1f]*$", description="Who or what holds it.")


class Secret(BaseModel):
    """It is shown only once."""

    secret: str


class User(BaseModel):
    """A member of the clinic."""

    id: UUID
    name: str
    role: Role
    disabled: bool = Field(description="By the operator.")
    single_sign_on: bool = Field(description="The provider then decides their role.")
    other_clinics: bool = Field(description="Only the operator can then give them a new password.")


class Key(BaseModel, from_attributes=True):
    """A key, without its secret part."""

    handle: str = Field(description="Its first characters, as in the audit trail.")
    label: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


@router.get("/users")
def list_users(service: Service, actor: AsAdmin) -> list[User]:
    """By name."""
    with service.store.read() as tx:
        return [
            User(
                id=row.id,
                name=row.name,
                role=role,
                disabled=row.disabled,
                single_sign_on=row.subject is not None,
                other_clinics=len(users.roles_of(tx, row)) > 1,
            )
            for row, _, role in users.everyone(tx, actor.clinic_id)
        ]


@router.post("/users", status_code=201)
def create_user(new: NewUser, service: Service, actor: AsAdmin) -> Secret:
    """The answer is their first password."""
    _require_passwords(service)
    password = users.new_password()
    with service.store.write() as tx:
        users.create(tx, actor, accounts.clinic_of(tx, actor), new.name, password, role=new.role)
    return Secret(secret=password)


@router.put("/users/{user_id}", status_code=204)
def set_role(user_id: UUID, new: NewRole, service: Service, actor: AsAdmin) -> None:
    """It holds at once."""
    with service.store.write() as tx:
        users.set_role(tx, actor, _managed(tx, actor, user_id), new.role)


@router.post("/users/{user_id}/password")
def reset_password(user_id: UUID, service: Service, actor: AsAdmin) -> Secret:
    """Give a new password, and end the user's sessions."""
    _require_passwords(service)
    password = users.new_password()
    with service.store.write() as tx:
        row = _managed(tx, actor, user_id)
        if row.disabled or len(users.roles_of(tx, row)) > 1:  # the password would open another clinic
            raise Conflict("This user is disabled, or belongs to another clinic too. Ask the operator.")
        users.set_password(tx, actor, row.name, password)
    return Secret(secret=password)


@router.delete("/users/{user_id}", status_code=204)
def remove_user(user_id: UUID, service: Service, actor: AsAdmin) -> None:
    """Take the user out of the clinic, at once."""
    service.store.remove(lambda tx: users.set_role(tx, actor, _managed(tx, actor, user_id), None))


@router.get("/keys")
def list_keys(service: Service, actor: AsAdmin) -> list[Key]:
    """Oldest first."""
    with service.store.read() as tx:
        return [Key.model_validate(row) for row, _ in accounts.list_keys(tx, actor.clinic_id)]


@router.post("/keys", status_code=201)
def create_key(new: NewKey, service: Service, actor: AsAdmin) -> Secret:
    """The answer is the whole key."""
    with service.store.write() as tx:
        return Secret(secret=accounts.create_key(tx, actor, accounts.clinic_of(tx, actor), **dict(new)))


@router.delete("/keys/{handle}", status_code=204)
def revoke_key(handle: Annotated[str, Path(pattern=r"^vox_[0-9a-f]{8}$")], service: Service, actor: AsAdmin) -> None:
    """It stops working at once."""
    service.store.remove(lambda tx: accounts.revoke_key(tx, actor, handle))


def _require_passwords(service: Service) -> None:
    if not service.store.settings.local_accounts:
        raise HTTPException(403, "Passwords are turned off. People get their roles from single sign-on.")


def _managed(tx: Transaction, actor: Actor, user_id: UUID) -> tables.User:
    row = tx.get(tables.User, user_id, with_for_update=True)
    if row is None or actor.clinic_id not in users.roles_of(tx, row):
        raise NotFound("There is no such user.")
    if row.subject:
        raise Conflict("The provider of single sign-on decides this user's role. The operator can disable them.")
    if actor.name == USER_PREFIX + row.name:
        raise Conflict("You cannot change your own account here, so that the clinic keeps an administrator.")
    return row
