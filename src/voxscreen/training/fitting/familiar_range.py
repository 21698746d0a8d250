"""Learns where a corpus lies, and how far from there a speaker whom it has not seen may be."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from voxscreen.models.familiarity import JUDGED, Familiarity, distance
from voxscreen.training.corpus.visits import Visit

_FALSE_ALARMS = 0.01  # for each kind of feature, in the class that lies further out
_LEAST_LIMIT = 2  # a very uniform corpus must still leave room for another codec or engine
_LEAST_DEVIATION = 1e-3  # as a share of the features' usual size


class Pooled(Protocol):
    """A visit's pooled features, (segments, width) under each name."""

    @property
    def visit(self) -> Visit: ...

    @property
    def pooled(self) -> dict[str, Tensor]: ...


def fit_familiarity(visits: Sequence[Pooled]) -> Familiarity:
    """The classes count alike, so that the smaller one is no stranger. Each needs at least two speakers."""
    members = defaultdict(list)
    for each in visits:
        members[each.visit.speaker, each.visit.label].append(each)
    labels = np.array([label for _, label in members])
    moments, limits = {}, {}
    for name in (name for name in JUDGED if name in visits[0].pooled):
        rows = [[each.pooled[name].double() for each in own] for own in members.values()]
        powers = torch.stack([torch.stack([*map(_powers, own)]).mean(dim=0) for own in rows])
        means, counts = [powers[labels == label].mean(dim=0) for label in (0, 1)], np.bincount(labels)
        both = (means[0] + means[1]) / 2
        held_out: tuple[list[float], list[float]] = ([], [])
        for own, power, label in zip(rows, powers, labels, strict=True):
            without = _moments(both - (power - means[label]) / (counts[label] - 1) / 2)
            held_out[label].extend(distance(each, without) for each in own)
        moments[name] = _moments(both).float()
        limits[name] = max(_LEAST_LIMIT, *map(_limit, held_out, counts))
    return Familiarity(moments, limits)


def _powers(rows: Tensor) -> Tensor:
    return torch.stack([rows.mean(dim=0), rows.square().mean(dim=0)])


def _moments(powers: Tensor) -> Tensor:
    """From each feature's mean and mean square to its mean and deviation."""
    mean, square = powers
    least = _LEAST_DEVIATION**2 * float(square.mean()) + 1e-12
    return torch.stack([mean, (square - mean**2).clamp(min=least).sqrt()])


def _limit(distances: list[float], count: int) -> float:
    """A log-normal prediction interval for one more speaker, since `count` speakers are too few for a percentile."""
    logs = np.log(np.add(distances, 1e-6))
    reach = stats.t.isf(_FALSE_ALARMS, count - 1) * logs.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(np.exp(min(logs.mean() + reach, 10)))
