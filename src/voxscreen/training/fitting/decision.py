"""The last two choices of a fold: how much the network counts beside the heads, and where the outcomes part."""

import numpy as np
from scipy import stats
from scipy.special import logit, softmax
from sklearn.utils.class_weight import compute_sample_weight

from voxscreen.bundle import Thresholds
from voxscreen.training.config import Recipe

_SHARES = np.linspace(0.01, 0.99, 50)
_PRIOR_STRENGTH = 6
_SPEAKERS_FOR_A_QUARTER = 30
_LEAST_DOUBT = float(logit(0.6))  # no plain answer between 40% and 60%, if the band has room


def network_share(network: np.ndarray, heads: np.ndarray, labels: np.ndarray, *, fitted: int) -> float:
    """The posterior mean of the share, given the validation speakers' logits. A few speakers move it only a little.

    The network needs more speakers than the heads do, so the prior rises toward one half with the number `fitted`.
    """
    expected = fitted / (fitted + _SPEAKERS_FOR_A_QUARTER) / 2
    prior = stats.beta(_PRIOR_STRENGTH * expected, _PRIOR_STRENGTH * (1 - expected))
    blends = np.outer(_SHARES, network) + np.outer(1 - _SHARES, heads)
    losses = (np.logaddexp(0, blends) - labels * blends) @ compute_sample_weight("balanced", labels)
    return float(softmax(prior.logpdf(_SHARES) - losses) @ _SHARES)


def choose_thresholds(logits: np.ndarray, labels: np.ndarray, recipe: Recipe) -> Thresholds:
    """From held-out logits. Sensitivity comes first, then the bound on the band, then specificity.

    A small corpus has too few speakers in the tails for a percentile, so each class is taken to be normal.
    """
    if recipe.target_sensitivity is None:
        return Thresholds()
    patients, controls = logits[labels == 1], logits[labels == 0]
    sensitive = patients.mean() - patients.std() * stats.norm.ppf(recipe.target_sensitivity)
    specific = controls.mean() + controls.std() * stats.norm.ppf(recipe.target_specificity)
    room = int(recipe.max_indeterminate * len(logits))
    for doubt in np.linspace(_LEAST_DOUBT, 0, 5):
        negative = min(sensitive, -doubt)
        if np.sum((logits > negative) & (logits <= doubt)) <= room:
            break
    above = np.sort(logits[logits > negative])
    widest = np.inf if len(above) <= room else above[room - 1] if room else negative
    return Thresholds(negative=negative, positive=min(max(specific, doubt), widest))
