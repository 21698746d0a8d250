"""What happens around every request: limits on its body, its id, its guarding headers, its log line and its metrics."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from time import perf_counter

from fastapi import HTTPException, Request, Response
from prometheus_client import Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from voxscreen.app.problems import problem
from voxscreen.errors import BadInput
from voxscreen.logs import request_id

log = logging.getLogger(__name__)

TUS_PATH, TUS_VERSION = "/v1/uploads", "1.0.0"

_SMALL_BODY = 2**16
_LIMIT = "voxscreen.body_limit"
_PROBES = ("/healthz", "/readyz", "/metrics")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_GUARDS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "media-src 'self' blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def allow_body(request: Request, limit: int) -> None:
    """Raise this request's limit, and refuse it unread if it says that it is larger."""
    request.scope[_LIMIT] = limit
    _check_size(request.scope, int(request.headers.get("content-length", 0)))


async def refuse_unknown_parameters(request: Request) -> None:
    """Ignoring a misspelt or repeated filter would list, or erase, other rows. A leading `_` marks a cache-buster."""
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known and not name.startswith("_"):
            raise BadInput(
                f"The query parameter {name[:40]!r} is unknown. This call takes: {', '.join(known) or 'none'}."
            )
        if name in known and len(request.query_params.getlist(name)) > 1:
            raise BadInput(f"`{name}` was sent twice. Make a call for each value.")


def _check_size(scope: Scope, size: int) -> None:
    if size > (limit := scope.get(_LIMIT, _SMALL_BODY)):
        raise HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")


class BodyLimits:
    """Refuses a body that stalls, or that is larger than its route allows."""

    def __init__(self, app: ASGIApp, timeout_s: float) -> None:
        self._app = app
        self._timeout_s = timeout_s

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size, more = 0, scope["type"] == "http"

        async def receive_limited() -> Message:
            nonlocal size, more
            try:
                async with asyncio.timeout(self._timeout_s if more else None):
                    message = await receive()
            except TimeoutError:
                detail = f"Nothing arrived for {self._timeout_s:g} s. Send the request again."
                raise HTTPException(408, detail, {"Connection": "close"}) from None
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            _check_size(scope, size)
            return message

        await self._app(scope, receive_limited, send)


class Observed:
    """Gives each request an id, logs and times it, and keeps an unforeseen error's text from the answer and the log."""

    def __init__(self, app: ASGIApp, seconds: Histogram, as_page: Callable[[Request, int], Response | None]) -> None:
        self._app = app
        self._seconds = seconds
        self._as_page = as_page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        this_id, started, status = secrets.token_hex(8), perf_counter(), 0
        request_id.set(this_id)
        if scope["path"].startswith("/v1/"):
            scope["path"] = scope["path"].removesuffix("/")
        marks = _GUARDS | {"X-Request-ID": this_id}
        if scope["path"].startswith(TUS_PATH):  # tus asks for both, of refusals too
            marks["Tus-Resumable"] = TUS_VERSION
            if scope["method"] == "POST":
                scope["method"] = Request(scope).headers.get("X-HTTP-Method-Override", "POST").upper()

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers.update(marks)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            status = 499  # nginx's code for a client that has gone
        except Exception:
            log.exception("Request failed")
            if not status:
                answer = problem(500, "There was an internal error. Give the request id to the operator.")
                await (self._as_page(Request(scope), 500) or answer)(scope, receive, send_marked)
        return self._record(scope, status, perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's template stands in for the address, whose path and query are the caller's text.
        route = getattr(scope.get("route"), "path", "unknown")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._seconds.labels(method, route, status).observe(seconds)
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        log.log(logging.DEBUG if route in _PROBES else logging.INFO, "Request", extra=fields)
