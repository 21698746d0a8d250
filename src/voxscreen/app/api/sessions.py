"""Signing in to the pages. The cookie then stands in for a key on every route."""

from typing import Annotated, Any
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from voxscreen.app.context import COOKIE, SIGNED_OUT, AsAnyone, Service, csrf_token, session_token
from voxscreen.choices import Role
from voxscreen.store import accounts, sessions, tables, users

open_router = APIRouter(prefix="/v1/session", tags=["session"])
router = APIRouter(prefix="/v1/session", tags=["session"])

Text = Annotated[str, Field(max_length=users.MAX_PASSWORD)]


class Credentials(BaseModel):
    """From `voxscreen users create`."""

    name: Text
    password: Text


class PasswordChange(BaseModel):
    """The password as it is, and as it is to be."""

    password: Text
    new_password: Annotated[Text, Field(min_length=users.MIN_PASSWORD)]


class ClinicChoice(BaseModel):
    """One of the caller's `clinics`."""

    clinic_id: UUID


class Caller(BaseModel):
    """Whom the key or the cookie stands for."""

    actor: str = Field(description="As in the audit trail.")
    clinic: str
    clinic_id: UUID | None
    clinics: dict[UUID, str] = Field(description="The names of all that a user belongs to, by id.")
    has_password: bool
    role: Role
    csrf_token: str | None = Field(description="With a cookie, send it as `X-CSRF-Token` in every call but a GET.")


@open_router.post("", status_code=204)
async def sign_in(credentials: Credentials, request: Request, response: Response, service: Service) -> None:
    """Set the session cookie. It is for voxscreen's own pages: a portal uses a key."""
    if not service.store.settings.local_accounts:
        raise HTTPException(403, "Passwords are turned off. Use single sign-on.")
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise HTTPException(403, "Sign in on voxscreen's own page.")
    token = await to_thread.run_sync(
        sessions.sign_in, service.store, credentials.name, credentials.password, limiter=service.hashing
    )
    set_cookie(request, response, COOKIE, token)


def set_cookie(request: Request, response: Response, name: str, value: str, **options: Any) -> None:
    # Behind a proxy, only the browser and the operator know that the connection has TLS.
    addresses = (request.headers.get("Origin"), request.url, request.app.state.parts.store.settings.public_url)
    secure = any(str(address).startswith("https:") for address in addresses)
    response.set_cookie(name, value, secure=secure, httponly=True, samesite="lax", **options)


@router.get("")
def get_caller(request: Request, service: Service, actor: AsAnyone) -> Caller:
    """Also a quick way to test a key."""
    token = session_token(request)
    with service.store.read() as tx:
        user = sessions.user_of(tx, token) if token else None
        clinic = accounts.clinic_of(tx, actor)
        ids = users.roles_of(tx, user) if user else [clinic.id]
        return Caller(
            actor=actor.name,
            clinic=clinic.name,
            clinic_id=clinic.id,
            clinics={each: tx.get_one(tables.Clinic, each).name for each in ids},
            has_password=bool(user and user.password_hash),
            role=actor.role,
            csrf_token=token and csrf_token(token, actor),
        )


@router.put("/clinic", status_code=204)
def choose_clinic(choice: ClinicChoice, request: Request, service: Service) -> None:
    """Work in another of the user's clinics. The session's `csrf_token` changes."""
    with service.store.write() as tx:
        sessions.enter(tx, _required_token(request), choice.clinic_id)


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, service: Service) -> None:
    """End the cookie's session."""
    service.store.remove(lambda tx: sessions.sign_out(tx, _required_token(request)))
    response.delete_cookie(COOKIE)
    if service.store.settings.oidc_issuer:
        set_cookie(request, response, SIGNED_OUT, "true", max_age=365 * 24 * 3600)


@router.put("/password", status_code=204)
async def change_password(change: PasswordChange, request: Request, service: Service, actor: AsAnyone) -> None:
    """Replace the signed-in user's password. All their sessions end, this one too."""
    _required_token(request)
    await to_thread.run_sync(
        sessions.change_password, service.store, actor, change.password, change.new_password, limiter=service.hashing
    )


def _required_token(request: Request) -> str:
    if token := session_token(request):
        return token
    raise HTTPException(403, "This is for a signed-in browser. A key has no session and no password.")
