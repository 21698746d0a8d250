"""How much each head and the network count, and the slope that makes their sum a logit.

Each is a mean over all that the data leave plausible, and never the best fit, so a few patients move it little.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import softmax

from voxscreen.training.domains import Design

_DRAWS = 4096
_LEAST_TRUST = 0.2
TRUST = 0.5  # held-out scores share their training data, so they say less than as many new speakers would
_SLOPES = np.geomspace(0.02, 12, 200)
_SLOPE_PRIOR = stats.halfnorm(scale=3)
_PRIOR_SPEAKERS = 3  # whose logits have a deviation of 1
_NETWORK_SPEAKERS = 30  # with so few, it counts half as much as a head
_TINY = 1e-9


@dataclass(frozen=True)
class Blend:
    """The logit is `gains @ (the heads' scores, the network's logit) + bias`."""

    shares: np.ndarray
    gains: np.ndarray
    bias: float
    held_out: np.ndarray
    """The logit of each visit, as that of an unseen speaker would be."""


def fit_blend(heads: np.ndarray, network: np.ndarray, design: Design) -> Blend:
    """`heads` are held-out scores, (visits, heads). `network` has logits for the first visits: those that validate."""
    watched, others = slice(len(network)), slice(len(network), None)
    middle = np.average(network, weights=design[watched].weights)
    squares = np.average((network - middle) ** 2, weights=design[watched].weights) * len(network)
    deviation = np.sqrt((squares + _PRIOR_SPEAKERS) / (len(network) - 1 + _PRIOR_SPEAKERS))
    parts = np.column_stack([heads[watched], (network - middle) / deviation])

    # Before the data, the shares are equal on average. Only in a very small corpus does the network start lower.
    ripeness = 1 / (1 + (_NETWORK_SPEAKERS / len(set(design.speakers))) ** 2)
    draws = np.random.default_rng(0).exponential(size=(_DRAWS, parts.shape[1])) * np.append(heads.any(axis=0), ripeness)
    draws /= draws.sum(axis=1, keepdims=True)
    evidence = _evidence(parts, draws, design[watched]) + _evidence(heads[others], draws[:, :-1], design[others])
    shares = softmax(evidence) @ draws

    # The network was fitted on the other visits. In its place stands what the heads predict of it, and its scatter.
    scores = heads @ shares[:-1]
    likeness = scores[watched] @ parts[:, -1] / (scores[watched] @ scores[watched] + _PRIOR_SPEAKERS)
    scatter = np.resize(parts[:, -1] - likeness * scores[watched], len(scores))
    scatter[others] = np.random.default_rng(0).permutation(scatter[others])
    scores = scores + shares[-1] * (likeness * scores + scatter)

    slope = fit_slope(scores, design)
    gains = slope * shares / [*np.ones(heads.shape[1]), deviation]
    return Blend(shares, gains, float(-gains[-1] * middle), slope * scores)


def _evidence(parts: np.ndarray, draws: np.ndarray, design: Design) -> np.ndarray:
    """The log-likelihood of each draw of shares, from how well its sum correlates with the label.

    Cross-validation often finds a weak correlation in noise, and never a strong one, so a weak one is discounted.
    """
    covariance = np.cov(parts, design.labels, rowvar=False, aweights=design.weights, bias=True)
    spread = np.einsum("di,ij,dj->d", draws, covariance[:-1, :-1], draws) * covariance[-1, -1]
    correlations = draws @ covariance[:-1, -1] / np.sqrt(spread + _TINY)
    explained = correlations.clip(0, 0.999) ** 2
    return -(_LEAST_TRUST + explained) * max(design.worth - 2, 0) / 2 * np.log1p(-explained)


def fit_slope(scores: np.ndarray, design: Design) -> float:
    """It is never zero or less: where nothing was found, the logits are merely small."""
    deviation = np.sqrt(np.average(scores**2, weights=design.weights)) + _TINY
    margins = np.outer(_SLOPES, scores / deviation * (2 * design.labels - 1))
    losses = design.worth * np.average(np.logaddexp(0, -margins), axis=1, weights=design.weights)
    return float(softmax(_SLOPE_PRIOR.logpdf(_SLOPES) + np.log(_SLOPES) - TRUST * losses) @ _SLOPES / deviation)
