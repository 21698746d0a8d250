"""What routes depend on: the service's parts, and who is calling."""

import asyncio
import hmac
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, get_args
from uuid import UUID

from anyio import CapacityLimiter
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from voxscreen.app.local_rates import LocalRates
from voxscreen.app.playable import PlayableCopies
from voxscreen.app.waiting import Waiters
from voxscreen.bundle import Bundle
from voxscreen.choices import Role
from voxscreen.store import accounts, users
from voxscreen.store.audit import Actor
from voxscreen.store.store import Store
from voxscreen.store.vault import VaultFile

COOKIE = "voxscreen_session"


@dataclass(frozen=True)
class Parts:
    """Made once for each app."""

    store: Store
    wake: Callable[[], None]  # tells a worker that there is a job
    check_voice: Callable[[VaultFile], None]  # refuses a clinician's recording that is of no use
    fallback: Bundle  # the demo bundle, which serves while no other is active
    waiters: Waiters
    local_rates: LocalRates
    playable: PlayableCopies
    parsing: CapacityLimiter  # uploads have threads of their own, so that they cannot hold up other calls
    storing: CapacityLimiter
    hashing: CapacityLimiter  # each check of a password takes 64 MiB
    enrolling: CapacityLimiter  # each check of a voice starts a process that loads models
    appending: dict[tuple[UUID | None, UUID], asyncio.Event] = field(default_factory=dict)  # by clinic and upload


async def _parts(request: Request) -> Parts:
    return request.app.state.parts


Service = Annotated[Parts, Depends(_parts)]

_bearer = HTTPBearer(auto_error=False, scheme_name="key", description="From `voxscreen keys create`.")


def session_token(request: Request) -> str | None:
    """A request that names a key is judged by that alone."""
    return None if "Authorization" in request.headers else request.cookies.get(COOKIE)


def csrf_token(session: str) -> str:
    return hmac.digest(session.encode(), b"csrf", "sha256").hex()


def authenticate(
    request: Request, service: Service, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Actor:
    if credentials:
        with service.store.read() as tx:
            if actor := accounts.holder_of(tx, credentials.credentials):
                return actor
    elif (token := session_token(request)) and (actor := users.holder_of(service.store, token)):
        sent = request.headers.get("X-CSRF-Token", "")
        if request.method not in ("GET", "HEAD") and not hmac.compare_digest(sent.encode(), csrf_token(token).encode()):
            raise HTTPException(403, "Send the `csrf_token` of GET /v1/session as `X-CSRF-Token`.")
        return actor
    raise HTTPException(401, "Send a valid key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})


def _at_least(role: Role) -> Any:
    allowed = get_args(Role)[get_args(Role).index(role) :]

    async def check(actor: Annotated[Actor, Depends(authenticate)]) -> Actor:
        if actor.role not in allowed:
            raise HTTPException(403, f"This needs the role {' or '.join(allowed)}; yours is {actor.role}.")
        return actor

    return Depends(check)


AsReader = Annotated[Actor, _at_least("reader")]
AsClinician = Annotated[Actor, _at_least("clinician")]
AsAdmin = Annotated[Actor, _at_least("admin")]
