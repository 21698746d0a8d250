"""Regularised linear heads on pooled features, blended and calibrated on scores of speakers that they did not see.

A head is linear, so its mean logit over a speaker's segments is its logit for their mean. It is fitted on those
means: one row for each speaker, which is also the unit that is judged.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from voxscreen.training.folds import stratified_folds

_PENALTIES = np.logspace(-1.5, 1.5, 7)  # for each feature
_INNER_FOLDS = 10
_REPEATS = 3
_BLEND_PENALTY = 1.0


@dataclass(frozen=True)
class Heads:
    """A speaker's logit is the sum of `weights[name] @ pooled[name]`, plus `bias`."""

    weights: dict[str, np.ndarray]
    bias: float
    shares: dict[str, float]
    """How much each head counts. They add up to 1, or to 0 if none found anything."""
    held_out: np.ndarray
    """The logit of each speaker that was given, from inner folds that left that speaker out."""


def fit_heads(pooled: Mapping[str, np.ndarray], labels: np.ndarray, seed: int) -> Heads:
    """`pooled` holds a (speakers, width) array for each head."""
    weights, biases, scores = zip(*(_fit_head(rows, labels, seed) for rows in pooled.values()), strict=True)
    held_out = np.column_stack(scores)
    gains = blend_gains(held_out, labels)
    sizes = gains * held_out.std(axis=0)
    return Heads(
        weights={name: gain * weight for name, gain, weight in zip(pooled, gains, weights, strict=True)},
        bias=float(gains @ biases),
        shares=dict(zip(pooled, (sizes / (sizes.sum() or 1)).tolist(), strict=True)),
        held_out=held_out @ gains,
    )


def blend_gains(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Logistic regression of the labels on (speakers, heads) scores, with classes weighed alike.

    No gain may be negative: a head that does worse than chance on a few speakers has found nothing.
    """
    spread = scores.std(axis=0) + 1e-9
    scaled = scores / spread
    weights = compute_sample_weight("balanced", labels)

    def loss(gains: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scaled @ gains
        value = weights @ (np.logaddexp(0, logits) - labels * logits) + _BLEND_PENALTY * gains @ gains / 2
        return value, (weights * (expit(logits) - labels)) @ scaled + _BLEND_PENALTY * gains

    return minimize(loss, np.zeros(len(spread)), jac=True, bounds=[(0, None)] * len(spread)).x / spread


def _fit_head(rows: np.ndarray, labels: np.ndarray, seed: int) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the weights, the bias and the held-out scores at the penalty whose scores follow the labels best.

    The head is the mean of the inner folds' models, so it has the scale on which it is then calibrated.
    """
    count = min(_INNER_FOLDS, *np.bincount(labels))
    scores = np.zeros((len(labels), len(_PENALTIES)))
    models = []
    for repeat in range(_REPEATS):
        folds = np.array(stratified_folds(labels.tolist(), seed + repeat, count))
        for fold in range(count):
            weights, biases = _ridge(rows[folds != fold], labels[folds != fold])
            scores[folds == fold] += (rows[folds == fold] @ weights.T + biases) / _REPEATS
            models.append((weights, biases))
    best = np.argmax((labels - labels.mean()) @ scores / (scores.std(axis=0) + 1e-9))
    weight = np.mean([weights[best] for weights, _ in models], axis=0)
    return weight, float(np.mean([biases[best] for _, biases in models])), scores[:, best]


def _ridge(rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (penalties, width) weights and (penalties,) biases, for features as they are."""
    scaler = StandardScaler().fit(rows)
    targets = np.tile(2.0 * labels[:, None] - 1, len(_PENALTIES))
    ridge = Ridge(_PENALTIES * rows.shape[1])
    ridge.fit(scaler.transform(rows), targets, sample_weight=compute_sample_weight("balanced", labels))
    weights = ridge.coef_ / scaler.scale_
    return weights, ridge.intercept_ - weights @ scaler.mean_
