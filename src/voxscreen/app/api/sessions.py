"""Signing in to the pages. The cookie then stands in for a key on every route."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from voxscreen.app.context import COOKIE, AsReader, Service, csrf_token, session_token
from voxscreen.choices import Role
from voxscreen.store import accounts, users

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


class Caller(BaseModel):
    """Whom the key or the cookie stands for."""

    actor: str = Field(description="As in the audit trail.")
    clinic: str
    role: Role
    csrf_token: str | None = Field(description="With a cookie, send it as `X-CSRF-Token` in every call but a GET.")


@open_router.post("", status_code=204)
async def sign_in(credentials: Credentials, request: Request, response: Response, service: Service) -> None:
    """Set the session cookie. It is for voxscreen's own pages: a portal uses a key."""
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise HTTPException(403, "Sign in on voxscreen's own page.")
    token = await to_thread.run_sync(
        users.sign_in, service.store, credentials.name, credentials.password, limiter=service.hashing
    )
    # Behind a proxy, only the browser knows that the connection has TLS.
    secure = request.headers.get("Origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, token, secure=secure, httponly=True, samesite="lax")


@router.get("")
def get_caller(request: Request, service: Service, actor: AsReader) -> Caller:
    """Also a quick way to test a key."""
    with service.store.read() as tx:
        clinic = accounts.clinic_of(tx, actor).name
    token = session_token(request)
    return Caller(actor=actor.name, clinic=clinic, role=actor.role, csrf_token=token and csrf_token(token))


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, service: Service) -> None:
    """End the cookie's session."""
    with service.store.write() as tx:
        users.sign_out(tx, _required_token(request))
    response.delete_cookie(COOKIE)


@router.put("/password", status_code=204)
async def change_password(change: PasswordChange, request: Request, service: Service, actor: AsReader) -> None:
    """Replace the signed-in user's password. All their sessions end, this one too."""
    _required_token(request)
    await to_thread.run_sync(
        users.change_password, service.store, actor, change.password, change.new_password, limiter=service.hashing
    )


def _required_token(request: Request) -> str:
    if token := session_token(request):
        return token
    raise HTTPException(403, "This is for a signed-in browser. A key has no session and no password.")
