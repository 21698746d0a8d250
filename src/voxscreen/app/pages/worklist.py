"""The lists on the worklist page."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field

from voxscreen.app.api.worklist import GROUPS
from voxscreen.app.schemas import Cursor, ScreeningPage
from voxscreen.result import Outcome
from voxscreen.store import audit, screenings
from voxscreen.store.audit import Actor
from voxscreen.store.store import Store

_ROWS_OF_EACH, _ROWS_OF_ONE = 10, 50

Day = Annotated[date, Field(ge=date(1971, 1, 1), le=date(9998, 1, 1))] | Literal[""]


class Days(BaseModel):
    """A range of days in the reader's zone, as a form sends it."""

    first_day: Day = ""
    last_day: Day = ""
    zone: ZoneInfo = ZoneInfo("UTC")
    cursor: Cursor = None

    @property
    def since(self) -> datetime | None:
        return datetime.combine(self.first_day, time(), self.zone) if self.first_day else None

    @property
    def until(self) -> datetime | None:
        return datetime.combine(self.last_day + timedelta(days=1), time(), self.zone) if self.last_day else None


class Chosen(Days):
    """The page's filters."""

    show: str = ""
    outcome: Outcome | Literal[""] = ""
    model: str = ""
    days: int = Field(default=0, ge=0, le=36_500)

    @property
    def filtered(self) -> bool:
        return bool(self.show or self.outcome or self.model or self.days or self.first_day or self.last_day)

    def filters(self, now: datetime) -> dict[str, Any]:
        starts = [now - timedelta(days=self.days)] if self.days else []
        starts += [self.since] if self.since else []
        given = {"outcome": self.outcome, "model": self.model, "since": max(starts, default=None), "until": self.until}
        return {name: value for name, value in given.items() if value}


@dataclass(frozen=True)
class Group:
    page: ScreeningPage
    total: int


def groups_of(store: Store, actor: Actor, chosen: Chosen) -> dict[str, Group]:
    """Among those to review, the positives come first, so that newer negatives cannot hide one."""
    names = [chosen.show if chosen.show in GROUPS else "all"] if chosen.show else list(GROUPS)
    limit, groups = _ROWS_OF_ONE if chosen.show else _ROWS_OF_EACH, {}
    with store.read() as tx:
        for name in names:
            own, chosen_filters = GROUPS.get(name, {}), chosen.filters(tx.now())
            if any(chosen_filters.get(key, value) != value for key, value in own.items()):
                continue
            filters = own | chosen_filters
            rows = screenings.search(
                tx, actor, before=chosen.cursor, limit=limit + 1, positives_first=name == "to_review", **filters
            )
            groups[name] = Group(ScreeningPage.of(tx, rows, limit), screenings.count(tx, actor, **filters))
    with store.write() as tx:
        audit.record(tx, actor, "listed")
    return groups
