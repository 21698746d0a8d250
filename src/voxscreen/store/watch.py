"""Counts each clinic's and bundle's results by week. Shadow scores are left out: a small week would show them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from uuid import UUID

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, func, select

from voxscreen.store.database import Transaction
from voxscreen.store.scores import BANDS, week_of
from voxscreen.store.tables import Score

MEASURES = ("outcomes", "reasons", "unfamiliar", "scores", "overrides")
_BASELINE_WEEKS = 12
_Counts = dict[str, Counter[str]]


class Week(BaseModel):
    """From a Monday, in UTC."""

    start: date
    screenings: int
    outcomes: dict[str, int]
    reasons: dict[str, int] = Field(description="Of those that were unscorable.")
    scored: int
    unfamiliar: int = Field(description="Of those that were scored.")
    scores: list[int] = Field(description="How many probabilities lie in each tenth, without unfamiliar speech.")
    reviewed: int = Field(description="Findings that a clinician has reviewed.")
    overridden: int
    shifts: list[str] = Field(description="What differs from the 12 weeks before by more than chance explains.")


def weeks_of(tx: Transaction, clinic_id: UUID, bundle_id: str, count: int) -> list[Week]:
    """Those of the last `count` weeks in which it gave a result, oldest first."""
    ours = [Score.clinic_id == clinic_id, Score.bundle == bundle_id, Score.shown.is_(True)]
    return [week for _, _, week in _weeks(tx, count, ours)]


def recent_weeks(tx: Transaction) -> list[tuple[UUID, str, Week]]:
    """This week and the last, of the results of every clinic and bundle."""
    return list(_weeks(tx, 2, [Score.shown.is_(True)]))


def _weeks(tx: Transaction, count: int, filters: list[ColumnElement[bool]]) -> Iterator[tuple[UUID, str, Week]]:
    first = week_of(tx.now()) - timedelta(weeks=count - 1)
    series = _counted(tx, [*filters, Score.week >= first - timedelta(weeks=_BASELINE_WEEKS)])
    for (clinic_id, bundle_id), weeks in series.items():
        for start in sorted(start for start in weeks if start >= first):
            earlier = [weeks[each] for each in weeks if start - timedelta(weeks=_BASELINE_WEEKS) <= each < start]
            yield clinic_id, bundle_id, _week(start, weeks[start], earlier)


def _counted(tx: Transaction, filters: list[ColumnElement[bool]]) -> dict[tuple[UUID, str], dict[date, _Counts]]:
    columns = (
        Score.clinic_id,
        Score.bundle,
        Score.week,
        Score.outcome,
        Score.reason,
        Score.unfamiliar,
        Score.band,
        Score.overridden,
    )
    series: dict[tuple[UUID, str], dict[date, _Counts]] = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    for row in tx.execute(select(*columns, func.count().label("number")).where(*filters).group_by(*columns)):
        unfamiliar = row.unfamiliar if row.unfamiliar or row.band is not None else None
        for measure, category in zip(
            MEASURES, (row.outcome, row.reason or "", unfamiliar, row.band, row.overridden), strict=True
        ):
            if category is not None:
                series[row.clinic_id, row.bundle][row.week][measure][str(category)] += row.number
    return series


def _week(start: date, counts: _Counts, earlier: list[_Counts]) -> Week:
    shifts = []
    if earlier:
        from voxscreen.stats.shifts import shifted  # SciPy takes a second to load

        shifts = shifted(counts, {name: sum((each[name] for each in earlier), Counter()) for name in list(counts)})
    return Week(
        start=start,
        screenings=counts["outcomes"].total(),
        outcomes=counts["outcomes"],
        reasons={reason: number for reason, number in counts["reasons"].items() if reason},
        scored=counts["unfamiliar"].total(),
        unfamiliar=counts["unfamiliar"]["True"],
        scores=[counts["scores"][str(band)] for band in range(BANDS)],
        reviewed=counts["overrides"].total(),
        overridden=counts["overrides"]["True"],
        shifts=shifts,
    )
