"""What routes depend on: the service's parts, and who is calling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from anyio import CapacityLimiter
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from voxscreen.app.waiting import Waiters
from voxscreen.store import accounts
from voxscreen.store.audit import Actor
from voxscreen.store.store import Store
from voxscreen.store.tables import Role


@dataclass(frozen=True)
class Parts:
    """Made once for each app."""

    store: Store
    wake: Callable[[], None]  # tells a worker that there is a job
    waiters: Waiters
    parsing: CapacityLimiter  # uploads have threads of their own, so that they cannot hold up other calls
    storing: CapacityLimiter


async def _parts(request: Request) -> Parts:
    return request.app.state.parts


Service = Annotated[Parts, Depends(_parts)]

_bearer = HTTPBearer(auto_error=False, scheme_name="key", description="From `voxscreen keys create`.")


def authenticate(
    service: Service, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Actor:
    if credentials:
        with service.store.read() as tx:
            if actor := accounts.holder_of(tx, credentials.credentials):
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
