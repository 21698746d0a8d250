"""Learns where a corpus lies, and how far from there a speaker whom it has not seen may be."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from voxscreen.models.familiarity import JUDGED, Familiarity, distance
from voxscreen.training.features.stored import SpeakerFeatures

_FALSE_ALARMS = 0.01  # for each kind of feature, in the class that lies further out
_LEAST_LIMIT = 2  # a very uniform corpus must still leave room for another codec or engine
_LEAST_DEVIATION = 1e-3  # as a share of the features' usual size


def fit_familiarity(speakers: Sequence[SpeakerFeatures]) -> Familiarity:
    """The classes count alike, so that the smaller one is no stranger. Each needs at least two speakers."""
    labels = np.array([speaker.label for speaker in speakers])
    moments, limits = {}, {}
    for name in (name for name in JUDGED if name in speakers[0].pooled):
        rows = [speaker.pooled[name].double() for speaker in speakers]
        powers = torch.stack([torch.stack([each.mean(dim=0), each.square().mean(dim=0)]) for each in rows])
        means, counts = [powers[labels == label].mean(dim=0) for label in (0, 1)], np.bincount(labels)
        both = (means[0] + means[1]) / 2
        held_out = np.array(
            [
                distance(each, _moments(both - (own - means[label]) / (counts[label] - 1) / 2))
                for each, own, label in zip(rows, powers, labels, strict=True)
            ]
        )
        moments[name] = _moments(both).float()
        limits[name] = max(_LEAST_LIMIT, *(_limit(held_out[labels == label]) for label in (0, 1)))
    return Familiarity(moments, limits)


def _moments(powers: Tensor) -> Tensor:
    """From each feature's mean and mean square to its mean and deviation."""
    mean, square = powers
    least = _LEAST_DEVIATION**2 * float(square.mean()) + 1e-12
    return torch.stack([mean, (square - mean**2).clamp(min=least).sqrt()])


def _limit(distances: np.ndarray) -> float:
    """A log-normal prediction interval for one more speaker, since there are too few for a percentile."""
    logs, count = np.log(distances + 1e-6), len(distances)
    reach = stats.t.isf(_FALSE_ALARMS, count - 1) * logs.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(np.exp(min(logs.mean() + reach, 10)))
