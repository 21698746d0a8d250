"""Builds the app."""

from collections.abc import Callable
from importlib.metadata import version
from threading import Event
from typing import Any

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector

from voxscreen.app import audit, clinicians, monitoring, playback, problems, screenings, uploads
from voxscreen.app.context import Parts, authenticate
from voxscreen.app.middleware import BodyLimits, Observed
from voxscreen.app.waiting import Waiters
from voxscreen.store.store import Store


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        # FastAPI would list a response's model under application/json, so the routes only refer to this one.
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        return document


def create_app(store: Store, wake: Callable[[], None], stopping: Event) -> FastAPI:
    """`wake` tells a worker of a new job. Setting `stopping` ends the long-polls."""
    app = _App(
        title="voxscreen",
        summary="Screens clinical interviews for signs of depression. A screening aid, not a diagnosis.",
        version=version("voxscreen"),
        docs_url=None,  # both pages load scripts from a CDN
        redoc_url=None,
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.parts = Parts(store, wake, Waiters(store, stopping), CapacityLimiter(2), CapacityLimiter(8))
    app.state.metrics = registry = CollectorRegistry()
    registry.register(monitoring.StoreCollector(store))
    ProcessCollector(registry=registry)
    Gauge("voxscreen_long_polls", "Calls that wait.", registry=registry).set_function(app.state.parts.waiters.__len__)
    seconds = Histogram("voxscreen_http_seconds", "Time to answer.", ["method", "route", "status"], registry=registry)

    problems.install(app)
    app.add_middleware(BodyLimits, timeout_s=store.settings.upload_timeout_s)
    app.add_middleware(Observed, seconds=seconds)
    app.include_router(monitoring.router)
    for module in (uploads, screenings, playback, clinicians, audit):
        app.include_router(module.router, dependencies=[Depends(authenticate)])  # so a new route starts out closed
    return app
