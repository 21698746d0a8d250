"""Whether speech is like that of a bundle's corpus. A model's answer to other speech means nothing.

The distance is the mean square of each feature's z-score, over a recording's segments. Each kind of feature has its own
limit, since a whisper shows only in the prosody and another kind of interview mostly in the words.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from safetensors.torch import load_file
from torch import Tensor

from voxscreen.bundle import Bundle

Pooled = Mapping[str, Tensor]
"""(segments, width) under the name of each kind of pooled feature."""

JUDGED = ("whisper", "prosody", "text")
"""Not `wording`: its six values are far from normal, and slow speech is what the model is there to score."""

_LARGEST_Z = 10  # one feature that hardly varies in the corpus must not decide alone
_MOST_OUTSIDE_BOUNDS = 0.125
MOST_DROWNED = 0.05
"""Of the speech. A loud hiss over a part of it moves the score well before it moves the features out of range."""


@dataclass(frozen=True)
class Familiarity:
    """Where a corpus lies. It holds averages over all its speakers, and nobody's own vector."""

    moments: dict[str, Tensor]
    """Each feature's mean and deviation, (2, width)."""
    limits: dict[str, float]

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        """None for a bundle from before format 3."""
        stored = bundle.contents.familiar_range
        return None if stored is None else cls(load_file(bundle.folder / stored.moments), stored.limits)

    def covers(self, pooled: Pooled) -> bool:
        return all(distance(pooled[name], self.moments[name]) <= limit for name, limit in self.limits.items())


def distance(rows: Tensor, moments: Tensor) -> float:
    """About 1 for the corpus's own speakers."""
    mean, deviation = moments
    return float(((rows - mean) / deviation).clamp(-_LARGEST_Z, _LARGEST_Z).square().mean())


def within_bounds(pooled: Pooled, folds: Sequence[Pooled]) -> bool:
    """The test for older bundles, from the bounds of each fold's heads. Those of format 1 are infinite."""
    for name in set(JUDGED) & set(folds[0]):
        low, high = torch.stack([bounds[name].detach().cpu() for bounds in folds], dim=1)[:, :, None]
        if ((pooled[name] < low) | (pooled[name] > high)).float().mean() > _MOST_OUTSIDE_BOUNDS:
            return False
    return True
