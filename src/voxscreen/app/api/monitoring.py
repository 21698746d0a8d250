"""Health, readiness and Prometheus metrics. They need no key, and name no clinic or patient."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from anyio import move_on_after, to_thread
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel

from voxscreen.app.context import Service
from voxscreen.store import monitoring, shadows, watch
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Unavailable
from voxscreen.store.scores import week_of
from voxscreen.store.store import Store, check_key

router = APIRouter(tags=["monitoring"])

_READY_S = 3
_WEEKLY = {
    "outcomes": ("outcome", "Results."),
    "refusals": ("reason", "Unscorable recordings."),
    "speech": ("kind", "Scored recordings, by whether the model knew their kind of speech."),
    "scores": ("up_to", "Probabilities in each tenth."),
    "reviews": ("decision", "Reviews of a finding."),
    "shift": ("measure", "1 if it differs from the 12 weeks before by more than chance explains."),
}


class Health(BaseModel):
    """All is well."""

    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz")
async def readiness(service: Service) -> Health:
    """An upload would be scored: the database answers, and a worker with loaded models is alive."""

    def is_ready() -> bool:
        with service.store.read() as tx:
            check_key(tx)
            return any(worker.bundle for worker in monitoring.living_workers(tx))

    with move_on_after(_READY_S) as waited:
        if await to_thread.run_sync(is_ready, abandon_on_cancel=True):
            return Health()
    if waited.cancelled_caught:
        raise Unavailable(f"The database did not answer in {_READY_S} s.")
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
                found = [*_queue(tx), *_totals(tx), *_weeks(tx)]
        except Unavailable:
            found = []
        return [GaugeMetricFamily("voxscreen_database_up", "Whether the database answers.", bool(found)), *found]


def _queue(tx: Transaction) -> Iterator[Metric]:
    backlog = {status: (count, oldest) for status, count, oldest in monitoring.backlog(tx)}
    counts = GaugeMetricFamily("voxscreen_screenings", "Screenings that have not ended.", labels=["status"])
    for status in monitoring.OPEN:
        counts.add_metric([status], backlog[status][0] if status in backlog else 0)
    yield counts
    age_s = (tx.now() - backlog["queued"][1]).total_seconds() if "queued" in backlog else 0
    yield GaugeMetricFamily("voxscreen_queue_age_seconds", "How long the oldest queued screening has waited.", age_s)
    ready = sum(worker.bundle is not None for worker in monitoring.living_workers(tx))
    yield GaugeMetricFamily("voxscreen_workers_ready", "Living workers with loaded models.", ready)
    waiting, failed = shadows.backlog(tx)
    jobs = GaugeMetricFamily("voxscreen_shadow_jobs", "Scores that shadow bundles owe.", labels=["status"])
    jobs.add_metric(["waiting"], waiting)
    jobs.add_metric(["failed"], failed)
    yield jobs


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


def _weeks(tx: Transaction) -> Iterable[Metric]:
    """Of this week and the last, under the clinic's id."""
    series = ["clinic", "model", "week"]
    gauges = {
        name: GaugeMetricFamily(f"voxscreen_week_{name}", about, labels=[*series, label])
        for name, (label, about) in _WEEKLY.items()
    }
    for clinic_id, bundle_id, week in watch.recent_weeks(tx):
        counts: dict[str, Mapping[str, int]] = {
            "outcomes": week.outcomes,
            "refusals": week.reasons,
            "speech": {"unfamiliar": week.unfamiliar, "familiar": week.scored - week.unfamiliar},
            "scores": {f"{(band + 1) / len(week.scores):g}": count for band, count in enumerate(week.scores)},
            "reviews": {"override": week.overridden, "agree": week.reviewed - week.overridden},
            "shift": {measure: measure in week.shifts for measure in watch.MEASURES},
        }
        place = [str(clinic_id), bundle_id, "current" if week.start == week_of(tx.now()) else "previous"]
        for name, values in counts.items():
            for label, value in values.items():
                gauges[name].add_metric([*place, label], int(value))
    return gauges.values()
