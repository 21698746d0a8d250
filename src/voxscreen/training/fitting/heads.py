"""Regularised linear heads on pooled features, blended and calibrated on scores of speakers that they did not see.

A head is linear, so its mean logit over a speaker's segments is its logit for their mean. It is fitted on those
means: one row for each speaker, which is also the unit that is judged. A line says nothing far from its data, so each
feature of a segment is first held within the range that the corpus covers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.extmath import randomized_svd

from voxscreen.training.folds import stratified_folds

_PENALTIES = np.logspace(-1, 2, 7)  # as multiples of the features' total variance
_INNER_FOLDS = 10
_REPEATS = 3
_WHITENING_FLOOR = 4  # directions that vary less than this many times the average are left almost as they are
_MOST_DIRECTIONS = 256  # finding them all would cost the square of the corpus
_BLEND_PENALTY = 0.5
_USUAL_PERCENTILES = (5, 95)
_MARGIN = 0.5  # of the usual range, on each side: a normal feature is held at 3.3 deviations
_TINY = 1e-9


@dataclass(frozen=True)
class Heads:
    """A segment's logit is the sum of `weights[name] @ pooled[name].clip(*bounds[name])`, plus `bias`."""

    weights: dict[str, np.ndarray]
    bounds: dict[str, tuple[np.ndarray, np.ndarray]]
    bias: float
    shares: dict[str, float]
    """How much each head counts. They add up to 1, or to 0 if none found anything."""
    held_out: np.ndarray
    """The logit of each speaker that was given, from inner folds that left that speaker out."""


def fit_heads(pooled: Mapping[str, Sequence[np.ndarray]], labels: np.ndarray, seed: int) -> Heads:
    """`pooled` holds, for each head, a (segments, width) array for each speaker."""
    bounds = {name: _bounds(np.concatenate(speakers)) for name, speakers in pooled.items()}
    fitted = (_fit_head([rows.clip(*bounds[name]) for rows in pooled[name]], labels, seed) for name in pooled)
    weights, biases, scores = zip(*fitted, strict=True)
    held_out = np.column_stack(scores)
    gains = _blend_gains(held_out, labels)
    return Heads(
        weights={name: gain * weight for name, gain, weight in zip(pooled, gains, weights, strict=True)},
        bounds=bounds,
        bias=float(gains @ biases),
        shares=dict(zip(pooled, (gains / (gains.sum() or 1)).tolist(), strict=True)),
        held_out=held_out @ gains,
    )


def _bounds(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A feature that nearly all segments share gets no room at all, so its rare exceptions cannot pass for a sign."""
    low, high = np.percentile(segments, _USUAL_PERCENTILES, axis=0)
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def _blend_gains(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Logistic regression of the labels on (speakers, heads) scores, with classes weighed alike.

    No gain may be negative: a head that does worse than chance on a few speakers has found nothing.
    """
    weights = compute_sample_weight("balanced", labels)

    def loss(gains: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scores @ gains
        value = weights @ (np.logaddexp(0, logits) - labels * logits) + _BLEND_PENALTY * gains @ gains / 2
        return value, (weights * (expit(logits) - labels)) @ scores + _BLEND_PENALTY * gains

    count = scores.shape[1]
    return minimize(loss, np.zeros(count), jac=True, bounds=[(0, None)] * count).x


def _fit_head(speakers: Sequence[np.ndarray], labels: np.ndarray, seed: int) -> tuple[np.ndarray, float, np.ndarray]:
    """Return the weights, the bias and the held-out scores, whose deviation is about 1.

    The head is the mean of the inner folds' models, so it has the scale on which it is then calibrated. A few
    speakers cannot pick the best penalty, so each counts by the likelihood of its held-out scores.
    """
    whiten = _Whitener(speakers)
    rows = whiten(np.stack([segments.mean(axis=0) for segments in speakers]) / whiten.scale)
    count = min(_INNER_FOLDS, *np.bincount(labels))
    scores = np.zeros((len(labels), len(_PENALTIES)))
    models = []
    for repeat in range(_REPEATS):
        folds = np.array(stratified_folds(labels.tolist(), seed + repeat, count))
        for fold in range(count):
            models.append(_ridge(rows[folds != fold], labels[folds != fold]))
            scores[folds == fold] += models[-1].predict(rows[folds == fold]) / _REPEATS
    deviations = scores.std(axis=0) + _TINY
    correlations = (labels - labels.mean()) @ scores / (len(labels) * labels.std() * deviations)
    mix = softmax(-len(labels) / 2 * np.log1p(-(correlations.clip(0, 1 - _TINY) ** 2))) / deviations
    mix *= correlations.max() > _TINY  # a constant feature's scores are rounding error, which must not be scaled up
    weights = np.mean([mix @ model.coef_ for model in models], axis=0)
    return whiten(weights) / whiten.scale, float(np.mean([mix @ model.intercept_ for model in models])), scores @ mix


class _Whitener:
    """A symmetric map that damps the directions in which one speaker's segments differ, such as what they are about."""

    def __init__(self, speakers: Sequence[np.ndarray]) -> None:
        self.scale = StandardScaler().fit(np.concatenate(speakers)).scale_
        within = np.concatenate([segments - segments.mean(axis=0) for segments in speakers]) / self.scale
        rank = max(1, min(within.shape[1], len(within) - len(speakers)))
        floor = _WHITENING_FLOOR * np.sum(within**2) / rank + _TINY
        _, lengths, self._directions = randomized_svd(within, _MOST_DIRECTIONS, n_iter=2, random_state=0)
        self._damping = 1 - (1 + lengths**2 / floor) ** -0.5

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ self._directions.T * self._damping) @ self._directions


def _ridge(rows: np.ndarray, labels: np.ndarray) -> Ridge:
    """One output for each penalty. These are so strong that a few conjugate gradients beat a factorisation."""
    targets = np.tile(2.0 * labels[:, None] - 1, len(_PENALTIES))
    ridge = Ridge(_PENALTIES * (rows.var(axis=0).sum() + 1), solver="sparse_cg")
    return ridge.fit(rows, targets, sample_weight=compute_sample_weight("balanced", labels))
