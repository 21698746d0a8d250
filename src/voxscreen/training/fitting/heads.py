"""A regularised linear head on pooled features, and its scores for speakers whom it did not see.

A head is linear, so its mean logit over a visit's segments is its logit for their mean. It is fitted on those means:
one row for each visit, which is also the unit that is judged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import randomized_svd

from voxscreen.training.domains import Design
from voxscreen.training.folds import stratified_folds

_PENALTY = 2.0  # as a multiple of the features' total variance
_DOMAIN_PRIOR = 0.3  # in speakers without an effect. It settles a domain that has only one class
_INNER_FOLDS, _REPEATS = 10, 3
_MANY_VISITS = 400  # with more, one deal of half as many folds is as steady
_WHITENING_FLOOR = 4  # directions that vary less than this many times the average are left almost as they are
_MOST_DIRECTIONS = 256  # finding them all would cost the square of the corpus
_USUAL_PERCENTILES = (5, 95)
_MARGIN = 0.5  # of the usual range, on each side: a normal feature is held at 3.3 deviations
_LEAST_SPEAKERS = 3  # for an n-gram's bucket: a weight on a rarer one could show that somebody said a name
_TINY = 1e-9


@dataclass(frozen=True)
class Head:
    """A segment's score is `weights @ features.clip(*bounds) + bias`. Unseen visits' means have a deviation of 1."""

    weights: np.ndarray
    bias: float
    bounds: np.ndarray
    held_out: np.ndarray
    """The score of each visit that was given, from inner folds without its speaker. All 0 if nothing varies."""


def fit_head(plain: Sequence[np.ndarray], copies: Sequence[np.ndarray], design: Design, seed: int) -> Head:
    """For each visit, `plain` has (segments, width) as recorded, and `copies` any under other conditions.

    A linear model is unreliable outside its training range, so each feature is clipped to that range.
    """
    visits = [np.concatenate(pair) for pair in zip(plain, copies, strict=True)]
    low, high = np.percentile(np.concatenate(visits), _USUAL_PERCENTILES, axis=0)
    # A feature that nearly all segments share gets no room at all, so its rare exceptions cannot pass for a sign.
    bounds = np.stack([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])
    visits = [rows.clip(*bounds) for rows in visits]
    scale = StandardScaler().fit(np.concatenate(visits)).scale_
    learnt = np.stack([rows.mean(axis=0) for rows in visits])
    whiten = _whitener([rows / scale for rows in visits])
    tested = np.stack([rows.clip(*bounds).mean(axis=0) for rows in plain])
    centre = tested.mean(axis=0)
    weights, scores = _cross_fit(whiten((learnt - centre) / scale), whiten((tested - centre) / scale), design, seed)
    return _standardised(whiten(weights) / scale, centre, scores, bounds, design)


def fit_ngram_head(means: np.ndarray, design: Design, seed: int) -> Head:
    """`means` is (visits, buckets). A bucket counts for more the fewer speakers use it, as in TF-IDF."""
    owners = np.unique(design.speakers)
    users = sum(means[design.speakers == speaker].any(axis=0).astype(np.float32) for speaker in owners)
    rarity = (users >= _LEAST_SPEAKERS) * (1 + np.log((1 + len(owners)) / (1 + users)))
    centre = means.mean(axis=0)
    rows = (means - centre) * rarity
    weights, scores = _cross_fit(rows, rows, design, seed)
    return _standardised(weights * rarity, centre, scores, np.outer([0, 1], np.ones_like(centre)), design)


def _standardised(
    weights: np.ndarray, centre: np.ndarray, scores: np.ndarray, bounds: np.ndarray, design: Design
) -> Head:
    """Zero lies midway between the classes, however uneven they are."""
    middle = np.average(scores, weights=design.weights)
    deviation = np.sqrt(np.average((scores - middle) ** 2, weights=design.weights))
    gain = 1 / deviation if deviation > _TINY else 0
    return Head(gain * weights, float(-gain * (weights @ centre + middle)), bounds, gain * (scores - middle))


def _cross_fit(learnt: np.ndarray, tested: np.ndarray, design: Design, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the inner folds' weights, and each row of `tested` under the folds that left it out.

    The penalty is fixed. A few patients cannot choose it, and choosing would flatter the held-out scores.
    """
    gram, cross = (learnt @ learnt.T).astype(float), tested @ learnt.T
    variance = float(learnt.var(axis=0).sum())
    duals, scores = np.zeros(len(learnt)), np.zeros(len(learnt))
    most, repeats = (_INNER_FOLDS, _REPEATS) if len(learnt) < _MANY_VISITS else (_INNER_FOLDS // 2, 1)
    count = min(most, *(len(set(design.speakers[design.labels == label])) for label in (0, 1)))
    for repeat in range(repeats if variance > _TINY else 0):  # what varies less is rounding error
        folds = stratified_folds(design.speakers, design.labels, seed + repeat, count)
        for inside in (folds != fold for fold in range(count)):
            dual = _ridge(gram[np.ix_(inside, inside)], design[inside], _PENALTY * variance)
            duals[inside] += dual / (count * repeats)
            scores[~inside] += cross[np.ix_(~inside, inside)] @ dual / repeats
    return duals.astype(learnt.dtype) @ learnt, scores


def _ridge(gram: np.ndarray, design: Design, penalty: float) -> np.ndarray:
    """Weighted ridge regression, as a coefficient for each row.

    It is fitted on the rows less their mean and their domains' effects. An effect is estimated within each class,
    where depression cannot explain it.
    """
    weights = design.weights * len(set(design.speakers)) / len(design.weights)
    classes, domains = np.eye(2)[design.labels], design.membership
    terms = np.column_stack([classes, domains])
    prior = np.diag([0, 0, *[_DOMAIN_PRIOR] * domains.shape[1]])
    effects = np.linalg.solve(terms.T * weights @ terms + prior, terms.T * weights)
    removed = np.column_stack([np.full_like(classes, 0.5), domains])

    def adjusted(matrix: np.ndarray) -> np.ndarray:
        return matrix - removed @ (effects @ matrix)

    dual = np.linalg.solve(adjusted(adjusted(gram).T) + np.diag(penalty / weights), 2.0 * design.labels - 1)
    return dual - effects.T @ (removed.T @ dual)


def _whitener(visits: Sequence[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """A symmetric map that damps the directions in which one visit's segments differ, such as what they are about."""
    within = np.concatenate([segments - segments.mean(axis=0) for segments in visits])
    rank = max(1, min(within.shape[1], len(within) - len(visits)))
    floor = _WHITENING_FLOOR * np.sum(within**2) / rank + _TINY
    _, lengths, directions = randomized_svd(within, _MOST_DIRECTIONS, n_iter=2, random_state=0)
    damping = 1 - (1 + lengths**2 / floor) ** -0.5
    return lambda rows: rows - (rows @ directions.T * damping) @ directions
