"""Arithmetic on lists of time spans, and the clocks of the files that are joined into one recording."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from voxscreen.result import Span

_MARGIN_S = 0.15
_SHORTEST_S = 0.01  # times are rounded, so a turn that ends with its file can reach this far into the next


def total(spans: Iterable[Span]) -> float:
    """Return the seconds that `spans` add up to."""
    return sum(end - start for start, end in spans)


def rounded(span: Span) -> Span:
    """Return `span` to the millisecond, as results give it."""
    return round(span[0], 3), round(span[1], 3)


def merge(spans: Iterable[Span], gap_s: float = 0) -> list[Span]:
    """Sort `spans`, and join those that overlap or lie at most `gap_s` apart."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start - merged[-1][1] <= gap_s:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif end > start:
            merged.append((start, end))
    return merged


def intersect(first: Sequence[Span], second: Sequence[Span]) -> list[Span]:
    """Return the times that lie in both lists, each of which is sorted and free of overlaps."""
    common = []
    i = j = 0
    while i < len(first) and j < len(second):
        start, end = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if end > start:
            common.append((start, end))
        if first[i][1] < second[j][1]:
            i += 1
        else:
            j += 1
    return common


def subtract(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    """Return the times that lie in `spans` and not in `holes`."""
    edges = [-float("inf"), *(edge for hole in merge(holes) for edge in hole), float("inf")]
    return intersect(merge(spans), list(zip(edges[::2], edges[1::2], strict=True)))


def turns_of(own: Sequence[Span], others: Sequence[Span], length_s: float) -> list[Span]:
    """Return a speaker's turns: their `own` speech and the pauses in it that `others` do not interrupt.

    The silence between two speakers is left out, but for a margin.
    """
    turns = []
    free = subtract([(0, length_s)], others)
    spoken = intersect(own, free)
    at = 0
    for start, end in free:
        first = at
        while at < len(spoken) and spoken[at][1] <= end:
            at += 1
        if at > first:
            lead_s, tail_s = spoken[first][0] - start, end - spoken[at - 1][1]
            turns.append(
                (spoken[first][0] - min(lead_s / 2, _MARGIN_S), spoken[at - 1][1] + min(tail_s / 2, _MARGIN_S))
            )
    return turns


class FileSpan(NamedTuple):
    """A stretch of one file, in seconds from that file's start."""

    file: int
    start_s: float
    end_s: float


def in_files(turns: Sequence[Span], file_starts_s: Sequence[float]) -> list[FileSpan]:
    """Cut `turns`, which are sorted and free of overlaps, wherever a file ends."""
    return [
        FileSpan(index, round(start_s - file[0], 3), round(end_s - file[0], 3))
        for index, file in enumerate(pairwise([0, *file_starts_s[1:], math.inf]))
        for start_s, end_s in intersect(turns, [file])
        if end_s - start_s > _SHORTEST_S
    ]
