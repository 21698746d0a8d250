"""From a recording's clock to the clocks of the files that were joined to make it."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from voxscreen import spans
from voxscreen.result import Span

_SHORTEST_S = 0.01  # times are rounded, so a turn that ends with its file can reach this far into the next


class Piece(NamedTuple):
    """A stretch of one file, in seconds from that file's start."""

    file: int
    start_s: float
    end_s: float


def in_files(turns: Sequence[Span], file_starts_s: Sequence[float]) -> list[Piece]:
    """Cut `turns`, which are sorted and free of overlaps, wherever a file ends."""
    return [
        Piece(index, round(start_s - file[0], 3), round(end_s - file[0], 3))
        for index, file in enumerate(pairwise([0, *file_starts_s[1:], math.inf]))
        for start_s, end_s in spans.intersect(turns, [file])
        if end_s - start_s > _SHORTEST_S
    ]
