"""Builds the app."""

from collections.abc import Callable
from importlib.metadata import version
from threading import Event
from typing import Any

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector

from voxscreen.app import problems
from voxscreen.app.api import (
    access,
    audit,
    bundles,
    clinic,
    clinicians,
    fhir,
    followup,
    monitoring,
    playback,
    screenings,
    sessions,
    tus,
    uploads,
    worklist,
)
from voxscreen.app.context import ON_BEHALF_OF, Parts, authenticate
from voxscreen.app.local_rates import LocalRates
from voxscreen.app.middleware import BodyLimits, Observed, refuse_unknown_parameters
from voxscreen.app.pages import administration, public, views
from voxscreen.app.playable import Decode, PlayableCopies
from voxscreen.app.waiting import Waiters
from voxscreen.app.webhook_delivery import delivering
from voxscreen.bundle import Bundle
from voxscreen.store.store import Store
from voxscreen.store.vault import VaultFile


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        # FastAPI would list a response's model under application/json, so the routes only refer to this one.
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        return document


def create_app(
    store: Store,
    wake: Callable[[], None],
    check_voice: Callable[[VaultFile], None],
    decode: Decode,
    stopping: Event,
    fallback: Bundle,
) -> FastAPI:
    """`wake` tells a worker of a new job. Setting `stopping` ends the long-polls."""
    app = _App(
        title="voxscreen",
        summary="Screens clinical interviews for signs of depression. A screening aid, not a diagnosis.",
        version=version("voxscreen"),
        docs_url=None,  # both pages load scripts from a CDN; `public` has one that does not
        redoc_url=None,
        redirect_slashes=False,  # behind a proxy, a client would be sent to http:// and repeat its upload there
        lifespan=lambda _: delivering(store),
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.parts = Parts(
        store,
        wake,
        check_voice,
        fallback,
        Waiters(store, stopping),
        LocalRates(store),
        PlayableCopies(store, decode),
        parsing=CapacityLimiter(2),
        storing=CapacityLimiter(8),
        hashing=CapacityLimiter(2),
        enrolling=CapacityLimiter(1),
    )
    app.state.metrics = registry = CollectorRegistry()
    registry.register(monitoring.StoreCollector(store))
    ProcessCollector(registry=registry)
    Gauge("voxscreen_long_polls", "Calls that wait.", registry=registry).set_function(app.state.parts.waiters.__len__)
    seconds = Histogram("voxscreen_http_seconds", "Time to answer.", ["method", "route", "status"], registry=registry)

    problems.install(app, public.error_page)
    app.add_middleware(BodyLimits, timeout_s=store.settings.upload_timeout_s)
    app.add_middleware(Observed, seconds=seconds, as_page=public.error_page)
    app.add_middleware(
        CORSMiddleware,  # without credentials: another origin needs a key, and cannot use a clinician's session
        allow_origins=store.settings.cors_origins,
        allow_methods=("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"),
        allow_headers=("Authorization", "Idempotency-Key", "If-Match", ON_BEHALF_OF, "Range", *tus.REQUEST_HEADERS),
        expose_headers=("Location", "Retry-After", "Content-Range", "ETag", "X-Request-ID", *tus.RESPONSE_HEADERS),
    )
    app.mount("/static", public.FILES)
    for router in (monitoring.router, sessions.open_router, tus.open_router, public.router):
        app.include_router(router)
    closed = [Depends(authenticate)]  # on the routers, so that a new route starts out closed
    for module in (
        uploads,
        tus,
        screenings,
        worklist,
        playback,
        fhir,
        followup,
        clinicians,
        bundles,
        clinic,
        access,
        audit,
        sessions,
    ):
        app.include_router(module.router, dependencies=[*closed, Depends(refuse_unknown_parameters)])
    for pages in (views, administration):
        app.include_router(pages.router, dependencies=closed)
    if store.settings.oidc_issuer:
        from voxscreen.app.pages import sso

        app.include_router(sso.router(store))
    return app
