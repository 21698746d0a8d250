"""Simulated corpora that are hard as clinical ones are: a weak signal, few patients, few segments and useless heads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from voxscreen.training.config import Recipe
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.domains import Design
from voxscreen.training.fitting.blend import fit_blend
from voxscreen.training.fitting.decision import choose_thresholds
from voxscreen.training.fitting.heads import fit_head

WIDTHS = (200, 58, 200, 6, 300)
NEW_SPEAKERS = 1000


@dataclass(frozen=True)
class Case:
    signals: tuple[float, ...]
    """For each head, how many deviations lie between the classes along one of its main directions."""
    network: float
    """The same for the network's logit, which also leans toward the larger class."""
    speakers: int = 120
    prevalence: float = 0.15
    silent: float = 0
    """The share of patients who sound like controls."""


CASES = {
    "no signal": Case((0, 0, 0, 0, 0), 0),
    "weak in all": Case((0.7, 0.7, 0.7, 0.5, 0.7), 0.4),
    "weak, two noise": Case((0.8, 0.8, 0, 0, 0.9), 0.4),
    "one head only": Case((0, 1.3, 0, 0, 0), 0),
    "useless network": Case((0.9, 0.9, 0.9, 0, 0), 0),
    "only the network": Case((0, 0, 0, 0, 0), 1),
    "40 speakers": Case((1, 1, 1, 0, 0), 0.4, speakers=40),
    "400 speakers": Case((0.7, 0.7, 0, 0, 0.7), 0.5, speakers=400),
    "a third sound well": Case((2.5, 2.5, 2.5, 0, 0), 1.5, silent=1 / 3),
    "strong, even classes": Case((2.2, 1.5, 0, 0.7, 1.5), 1.5, speakers=90, prevalence=0.5),
}


class Trial(NamedTuple):
    """On new speakers, half of whom are patients."""

    auc: float
    equal_auc: float
    """Of the same parts, standardised and with equal weights."""
    missed: float
    false_alarms: float
    abstained: float
    probability: float


def trial(case: Case, seed: int) -> Trial:
    rng = np.random.default_rng(seed)
    known = np.diff(np.floor(case.prevalence * np.arange(case.speakers + 1))).astype(int)  # evenly spread
    labels = np.r_[known, np.arange(NEW_SPEAKERS) % 2]
    audible = labels * (rng.random(len(labels)) >= case.silent)
    shared = rng.normal(size=len(labels))  # what makes a speaker sound ill to every part

    def trait(signal: float) -> np.ndarray:
        return signal * audible + 0.5 * shared + 0.87 * rng.normal(size=len(labels))

    design = Design.of([Visit(str(number), label) for number, label in enumerate(known.tolist())])
    counts, held_out, scores = rng.integers(1, 3, len(labels)), [], []
    for width, signal in zip(WIDTHS, case.signals, strict=True):
        visits = _features(trait(signal), counts, width, rng)
        head = fit_head(visits[: len(known)], [rows[:0] for rows in visits[: len(known)]], design, seed)
        held_out.append(head.held_out)
        scores.append(
            [rows.clip(*head.bounds).mean(axis=0) @ head.weights + head.bias for rows in visits[len(known) :]]
        )
    network = 0.7 * trait(case.network) + np.log(case.prevalence / (1 - case.prevalence))
    blend = fit_blend(np.column_stack(held_out), network[: len(known) // 5], design)
    thresholds = choose_thresholds(blend.held_out, design, Recipe(target_sensitivity=0.9))

    parts, truth = np.column_stack([*scores, network[len(known) :]]), labels[len(known) :]
    logits = parts @ blend.gains + blend.bias
    negative, positive = logits <= thresholds.negative, logits > thresholds.positive
    return Trial(
        auc=roc_auc_score(truth, logits),
        equal_auc=roc_auc_score(truth, (parts / parts.std(axis=0)).sum(axis=1)),
        missed=negative[truth == 1].mean(),
        false_alarms=positive[truth == 0].mean(),
        abstained=np.mean(~negative & ~positive),
        probability=expit(logits).mean(),
    )


def _features(trait: np.ndarray, counts: np.ndarray, width: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The directions' variances fall off as those of embeddings do. The third of them carries the `trait`."""
    mixing = rng.normal(size=(width, width)) * np.arange(1, width + 1)[:, None] ** -0.5
    voices = rng.normal(size=(len(trait), width))
    voices[:, 2] = trait
    segments = np.repeat(voices, counts, axis=0) + 0.6 * rng.normal(size=(counts.sum(), width))
    return np.split(segments @ mixing, counts.cumsum()[:-1])
