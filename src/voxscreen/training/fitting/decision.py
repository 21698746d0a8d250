"""Where the outcomes part."""

import numpy as np
from scipy import stats
from scipy.special import logit

from voxscreen.bundle import Thresholds
from voxscreen.training.config import Recipe
from voxscreen.training.domains import Design
from voxscreen.training.fitting.blend import TRUST

_LEAST_DOUBT = float(logit(0.6))  # no plain answer between 40% and 60%, if the band has room


def choose_thresholds(logits: np.ndarray, design: Design, recipe: Recipe) -> Thresholds:
    """From held-out logits. Sensitivity comes first, then the bound on the band, then specificity."""
    if recipe.target_sensitivity is None:
        return Thresholds()
    sensitive = _lower_bound(logits, design, 1, recipe.target_sensitivity)
    specific = -_lower_bound(-logits, design, 0, recipe.target_specificity)
    room = int(recipe.max_indeterminate * len(logits))
    for doubt in np.linspace(_LEAST_DOUBT, 0, 5):
        negative = min(sensitive, -doubt)
        if np.sum((logits > negative) & (logits <= doubt)) <= room:
            break
    above = np.sort(logits[logits > negative])
    widest = np.inf if len(above) <= room else above[room - 1] if room else negative
    return Thresholds(negative=negative, positive=min(max(specific, doubt), widest))


def _lower_bound(logits: np.ndarray, design: Design, label: int, share: float) -> float:
    """A new speaker of this class lies above it with a probability of at least `share`.

    It is the lower of two prediction bounds. Student's takes the class to be normal, and reaches beyond a few speakers.
    The other is a rank, which holds for any shape once there are enough of them.
    """
    own, weights = logits[design.labels == label], design.weights[design.labels == label]
    count = max(design.effective(label), 2)
    mean = np.average(own, weights=weights)
    deviation = np.sqrt(np.average((own - mean) ** 2, weights=weights) * count / (count - 1))
    worth = max(TRUST * (count - 2), 2)
    normal = mean - stats.t.ppf(share, worth - 1) * deviation * np.sqrt(1 + 1 / worth)
    normal = max(normal, logit(1 - share))  # calibrated logits keep the aim there, however few the speakers
    rank = max((1 - share) * (count + 1) - 1, 0) / count
    return float(min(normal, np.quantile(own, rank, weights=weights, method="inverted_cdf")))
