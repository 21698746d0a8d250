"""Health, readiness and Prometheus metrics. They need no key, and tell nothing of any one clinic or patient."""

from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel

from voxscreen.app.context import Service
from voxscreen.store import monitoring
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store, check_key
from voxscreen.store.tables import now

router = APIRouter(tags=["monitoring"])


class Health(BaseModel):
    """All is well."""

    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
def readiness(service: Service) -> Health:
    """An upload would be scored: the database answers, and a worker with loaded models is alive."""
    with service.store.read() as tx:
        check_key(tx)
        if any(worker.bundle for worker in monitoring.living_workers(tx)):
            return Health()
    detail = "No worker has its models loaded. If this lasts, run `voxscreen doctor`."
    raise HTTPException(503, detail, {"Retry-After": "5"})


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """Prometheus text."""
    return PlainTextResponse(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class StoreCollector(Collector):
    """Reads the workers' figures from SQL, so that they need no port and any api reports them all."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> list[Metric]:
        try:
            with self._store.read() as tx:
                found = [*_queue(tx), *_totals(tx)]
        except Unavailable:
            found = []
        return [GaugeMetricFamily("voxscreen_database_up", "Whether the database answers.", bool(found)), *found]


def _queue(tx: Transaction) -> Iterator[Metric]:
    backlog = {status: (count, oldest) for status, count, oldest in monitoring.backlog(tx)}
    counts = GaugeMetricFamily("voxscreen_screenings", "Screenings that have not ended.", labels=["status"])
    for status in monitoring.OPEN:
        counts.add_metric([status], backlog[status][0] if status in backlog else 0)
    yield counts
    age_s = (now() - backlog["queued"][1]).total_seconds() if "queued" in backlog else 0
    yield GaugeMetricFamily("voxscreen_queue_age_seconds", "How long the oldest queued screening has waited.", age_s)
    ready = sum(worker.bundle is not None for worker in monitoring.living_workers(tx))
    yield GaugeMetricFamily("voxscreen_workers_ready", "Living workers with loaded models.", ready)


def _totals(tx: Transaction) -> Iterator[Metric]:
    outcomes = CounterMetricFamily("voxscreen_outcomes", "Screenings that have ended.", labels=["outcome"])
    for outcome, count in monitoring.totals(tx, "outcomes").items():
        outcomes.add_metric([outcome], count)
    yield outcomes
    failed = sum(monitoring.totals(tx, "failed_attempts").values())
    yield CounterMetricFamily("voxscreen_failed_attempts", "Attempts that crashed, hung or lost their worker.", failed)
    stages = SummaryMetricFamily("voxscreen_stage_seconds", "Time in each stage of a job.", labels=["stage"])
    runs, seconds = monitoring.totals(tx, "stage_runs"), monitoring.totals(tx, "stage_seconds")
    for stage, count in runs.items():
        stages.add_metric([stage], int(count), seconds[stage])
    yield stages
