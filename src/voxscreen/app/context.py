"""What routes depend on: the service's parts, and who is calling."""

import asyncio
import hmac
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes
from uuid import UUID

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param

from voxscreen.app.local_rates import LocalRates
from voxscreen.app.playable import PlayableCopies
from voxscreen.app.waiting import Waiters
from voxscreen.bundle import Bundle
from voxscreen.choices import Role
from voxscreen.errors import BadInput
from voxscreen.store import accounts, sessions
from voxscreen.store.audit import Actor
from voxscreen.store.store import Store
from voxscreen.store.vault import VaultFile
from voxscreen.visit import MAX_TEXT

COOKIE = "voxscreen_session"
SIGNED_OUT = "voxscreen_signed_out"  # while it is set, the provider of single sign-on must ask who is there
ON_BEHALF_OF = "X-On-Behalf-Of"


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


def csrf_token(session: str, actor: Actor) -> str:
    """It holds in one clinic, so that a page that was opened in another cannot save."""
    return hmac.digest(session.encode(), f"csrf {actor.clinic_id}".encode(), "sha256").hex()


def _identify(request: Request, store: Store) -> Actor:
    scheme, key = get_authorization_scheme_param(request.headers.get("Authorization"))
    if scheme.lower() == "bearer" and key:
        with store.read() as tx:
            if actor := accounts.holder_of(tx, key):
                return replace(actor, on_behalf_of=_clinician(request))
    elif (token := session_token(request)) and (actor := sessions.holder_of(store, token)):
        return actor
    raise HTTPException(401, "Send a valid key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})


def _clinician(request: Request) -> str | None:
    """Headers are read as Latin-1. Clients send other letters as UTF-8, bare or percent-encoded."""
    sent = unquote_to_bytes(request.headers.get(ON_BEHALF_OF, "").encode("latin-1"))
    try:
        name = sent.decode().strip()
    except UnicodeDecodeError:
        name = sent.decode("latin-1").strip()  # as a browser's fetch sends it
    if len(name) > MAX_TEXT or not name.isprintable():
        raise BadInput(f"`{ON_BEHALF_OF}` must be one line of at most {MAX_TEXT} characters.")
    return name or None


def authenticate(request: Request, service: Service, _: Annotated[object, Depends(_bearer)]) -> Actor:
    actor = _identify(request, service.store)
    if (token := session_token(request)) and request.method not in ("GET", "HEAD"):
        sent = request.headers.get("X-CSRF-Token", "")
        if not hmac.compare_digest(sent.encode(), csrf_token(token, actor).encode()):
            raise HTTPException(403, "Send the `csrf_token` of GET /v1/session as `X-CSRF-Token`.")
    return actor


async def confirm(request: Request, actor: Actor) -> None:
    """A request that has taken a while may have outlived its key, its session or its role."""
    if await to_thread.run_sync(_identify, request, request.app.state.parts.store) != actor:
        raise HTTPException(403, "Your role or your clinic has changed meanwhile. Send the request again.")


def _one_of(*allowed: Role) -> Any:
    async def check(actor: Annotated[Actor, Depends(authenticate)]) -> Actor:
        if actor.role not in allowed:
            raise HTTPException(403, f"This needs the role {' or '.join(allowed)}; yours is {actor.role}.")
        return actor

    return Depends(check)


AsAnyone = Annotated[Actor, Depends(authenticate)]
AsAuditor = Annotated[Actor, _one_of("auditor", "admin")]
AsReader = Annotated[Actor, _one_of("reader", "clinician", "admin")]
AsClinician = Annotated[Actor, _one_of("clinician", "admin")]
AsAdmin = Annotated[Actor, _one_of("admin")]
