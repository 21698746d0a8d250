"""Single sign-on: OpenID Connect's code flow with PKCE, through Authlib."""

import base64
import json
import logging
import ssl
from contextlib import suppress
from typing import Any

from anyio import to_thread
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from httpx2 import HTTPError
from joserfc.errors import JoseError

from voxscreen.app.api.sessions import set_cookie
from voxscreen.app.claims import roles_in, values_of
from voxscreen.app.context import COOKIE, SIGNED_OUT
from voxscreen.app.pages.public import our_path
from voxscreen.store import accounts, sessions, users
from voxscreen.store.crypto import Key
from voxscreen.store.errors import Damaged
from voxscreen.store.store import Store, check_key

log = logging.getLogger(__name__)

_FLOW_COOKIE, _FLOW_S = "voxscreen_sso", 900
_FAILURES = (AuthlibBaseError, JoseError, HTTPError, ValueError, KeyError)


def router(store: Store) -> APIRouter:
    flow, routes = _Flow(store), APIRouter(prefix="/sso", include_in_schema=False)
    routes.get("")(flow.begin)
    routes.get("/callback")(flow.finish)
    return routes


class _Flow:
    """Its state, nonce and verifier travel in a sealed cookie, so any api can finish what another began."""

    def __init__(self, store: Store) -> None:
        self._store, settings = store, store.settings
        self._issuer = str(settings.oidc_issuer)
        self._provider = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
            server_metadata_url=f"{self._issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "verify": ssl.create_default_context(),  # the system's, so that a hospital's own authority counts
                "timeout": 10,
            },
        )

    async def begin(self, request: Request, then: str = "/") -> Response:
        again = SIGNED_OUT in request.cookies
        state = request.scope["session"] = {"then": our_path(then)}
        callback = f"{str(self._store.settings.public_url).rstrip('/')}/sso/callback"
        try:
            response = await self._provider.authorize_redirect(
                request, callback, **({"prompt": "login"} if again else {})
            )
        except _FAILURES as error:
            return _failed(error)
        sealed = (await to_thread.run_sync(self._key)).seal(json.dumps(state).encode(), _FLOW_COOKIE)
        set_cookie(request, response, _FLOW_COOKIE, base64.b32encode(sealed).decode(), max_age=_FLOW_S, path="/sso")
        return response

    async def finish(self, request: Request) -> Response:
        state, key = dict[str, Any](), await to_thread.run_sync(self._key)
        with suppress(Damaged, ValueError):
            state = json.loads(key.open(base64.b32decode(request.cookies.get(_FLOW_COOKIE, "")), _FLOW_COOKIE))
        request.scope["session"] = state
        try:
            claims = await self._claims(request)
        except _FAILURES as error:
            return _failed(error)
        if (token := await to_thread.run_sync(self._admit, claims)) is None:
            log.warning("Single sign-on gave no role", extra={"claims": sorted(claims)})
            refusal = RedirectResponse("/sign-in?failed=no_role", 303)
            set_cookie(request, refusal, SIGNED_OUT, "true")
            return refusal
        response = RedirectResponse(state["then"], 303)
        set_cookie(request, response, COOKIE, token)
        response.delete_cookie(_FLOW_COOKIE, path="/sso")
        response.delete_cookie(SIGNED_OUT)
        return response

    async def _claims(self, request: Request) -> dict[str, Any]:
        """Some providers put claims in the ID token, and others give them only at the userinfo endpoint."""
        metadata, settings = await self._provider.load_server_metadata(), self._store.settings
        if metadata["issuer"].rstrip("/") != self._issuer.rstrip("/"):
            raise AuthlibBaseError("issuer_mismatch", f"The provider calls itself {metadata['issuer']}")
        token = await self._provider.authorize_access_token(request)
        claims = dict(token["userinfo"])  # those of the ID token, once it has been verified
        wanted = (settings.oidc_name_claim, settings.oidc_clinic_claim, settings.oidc_role_claim)
        if "userinfo_endpoint" in metadata and not all(values_of(claims, name) for name in wanted):
            more = await self._provider.userinfo(token=token)
            return dict(more) | claims if more["sub"] == claims["sub"] else claims
        return claims

    def _admit(self, claims: dict[str, Any]) -> str | None:
        settings = self._store.settings
        name = next(each for claim in (settings.oidc_name_claim, "email", "sub") for each in values_of(claims, claim))
        with self._store.write() as tx:
            roles = roles_in(claims, accounts.list_clinics(tx), settings)
            row = users.from_provider(tx, f"{claims['iss']} {claims['sub']}", name, roles)
            return sessions.begin(tx, row) if row else None

    def _key(self) -> Key:
        with self._store.read() as tx:
            return tx.keyring.get(check_key(tx).master_key_id)


def _failed(error: Exception) -> Response:
    log.warning("Single sign-on failed", extra={"reason": f"{type(error).__name__}: {str(error)[:300]}"})
    return RedirectResponse("/sign-in?failed=provider", 303)
