"""Tests of whether two models differ on the same visits. One speaker's visits are never taken to be independent."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

from voxscreen.estimates import Estimate
from voxscreen.stats.metrics import Prediction, logits_of, speakers_of

_Z = stats.norm.ppf(0.975)


def auc_lead(predictions: Sequence[Prediction], rival: Sequence[float]) -> tuple[Estimate, float]:
    """By how much the predictions' AUC exceeds that of the `rival` scores, and the p-value of DeLong's test."""
    labels = np.array([each.label for each in predictions])
    lead = _placements(np.array(logits_of(predictions)), labels) - _placements(np.array(rival), labels)
    owners = np.unique(speakers_of(predictions), return_inverse=True)[1]
    influence = np.zeros(owners.max() + 1)
    for own in (labels == 0, labels == 1):
        count = len(set(owners[own]))
        scaled = (lead[own] - lead[own].mean()) / own.sum() * np.sqrt(count / max(count - 1, 1))
        influence += np.bincount(owners[own], scaled, len(influence))
    value, error = float(lead[labels == 1].mean()), float(np.linalg.norm(influence))
    p = 2 * stats.norm.sf(abs(value) / error) if error > 1e-12 else abs(value) < 1e-12
    return Estimate(value, max(value - _Z * error, -1), min(value + _Z * error, 1)), float(p)


def mcnemar(first: Sequence[Prediction], second: Sequence[Prediction]) -> float:
    """The p-value, with continuity correction as in the paper, over the visits that both models scored."""
    correct = {each.visit.name: each.correct for each in first}
    gains: dict[str, int] = defaultdict(int)
    for each in second:
        gains[each.visit.speaker] += each.correct - correct.get(each.visit.name, each.correct)
    squares = sum(gain**2 for gain in gains.values())
    return float(stats.chi2.sf(max(abs(sum(gains.values())) - 1, 0) ** 2 / squares, df=1)) if squares else 1.0


def _placements(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each visit, the share of the other class against which it is ranked rightly."""
    beaten = stats.rankdata(scores)
    for own in (labels == 0, labels == 1):
        beaten[own] = (beaten[own] - stats.rankdata(scores[own])) / (~own).sum()
    return np.where(labels == 1, beaten, 1 - beaten)
