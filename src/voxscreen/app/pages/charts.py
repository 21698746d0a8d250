"""Where things go in the charts. Across, positions are percentages, so that a chart fits any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from voxscreen import timeline
from voxscreen.result import Result, Span

_TICKS_S = (5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_TICKS = 8
_MIDDLE, _HALF = 80, 56  # pixels


@dataclass(frozen=True)
class Chart:
    """From 0 to `length` across, and from minus to plus `reach` in logits."""

    length: float
    reach: int

    @classmethod
    def of(cls, length: float, logits: Iterable[float] = ()) -> Self:
        return cls(length or 1, math.ceil(max([2, *map(abs, logits)])))

    def x(self, position: float) -> str:
        return f"{100 * position / self.length:.3f}%"

    def y(self, logit: float) -> float:
        return round(_MIDDLE - _HALF * max(-1, min(logit / self.reach, 1)), 1)

    @staticmethod
    def scored_turns(result: Result) -> list[Span]:
        """The patient's turns, without the silent segments and the short last one, which are not scored."""
        return timeline.intersect(
            result.patient_turns, timeline.merge((each.start_s, each.end_s) for each in result.segments)
        )

    @property
    def ticks(self) -> range:
        step = next((step for step in _TICKS_S if self.length / step <= _MOST_TICKS), _TICKS_S[-1])
        return range(0, math.floor(self.length) + 1, step)


def segment_pieces(result: Result) -> list[list[Span]]:
    """For each segment, the stretches that were scored: what others say in between is not played."""
    return [timeline.intersect(result.patient_turns, [(each.start_s, each.end_s)]) for each in result.segments]
