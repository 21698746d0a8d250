"""A turn as every format gives it, and the times that it may have."""

import re
from typing import NamedTuple

from voxscreen.result import Span
from voxscreen.tables import Row

LATEST_S = 7 * 24 * 3600

_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,3}):([0-5]\d(?:[.,]\d+)?)")


class Turn(NamedTuple):
    """The speaker is empty if the file names none."""

    span: Span
    speaker: str


def is_time(text: str) -> bool:
    """Say whether `text` is written like a time, even one that `seconds` refuses."""
    try:
        float(text.replace(",", "."))
    except ValueError:
        return _CLOCK.fullmatch(text) is not None
    return True


def seconds(row: Row, column: str) -> float:
    """Read seconds, or a clock time such as 1:02.5 or 0:01:02."""
    if clock := _CLOCK.fullmatch(row.get(column)):
        value = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    else:
        value = row.number(column)
    if not 0 <= value <= LATEST_S:
        problem = "negative" if value < 0 else f"{value:g} s, which is over a week"
        raise row.error(f"{column} is {problem}. Times are seconds from the start of the recording.", "not_a_time")
    return value


def span(row: Row, start_s: float, end_s: float) -> Span:
    """Return the two times, which must be in order."""
    if end_s < start_s:
        raise row.error(f"the turn ends at {end_s:g} s, before it starts at {start_s:g} s.", "ends_before_start")
    return start_s, end_s
