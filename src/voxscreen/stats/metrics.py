"""Figures for a set of predictions, each with a 95% interval that stays honest on a few speakers.

A figure counts visits. Its interval counts speakers, as if all of one speaker's visits had to agree.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from voxscreen.estimates import Estimate, Figures
from voxscreen.result import Outcome

_Z = stats.norm.ppf(0.975)
_AGE_BANDS = ((0, "under 35"), (35, "35 to 54"), (55, "55 and over"))


@dataclass(frozen=True)
class Prediction:
    """A visit's score from a model that had not seen its speaker."""

    visit: Any
    """In a corpus or in a clinic. The figures read its `speaker`, `name`, `label`, `sex` and `age`."""
    fold: str
    mean_logit: float
    outcome: Outcome
    familiar: bool = True
    segment_logits: Sequence[float] = ()

    @property
    def label(self) -> int:
        return self.visit.label

    @property
    def probability(self) -> float:
        return float(expit(self.mean_logit))

    @property
    def correct(self) -> bool:
        """By the one-half rule (Eq. 14)."""
        return (self.mean_logit > 0) == self.label


def independent(speakers: Iterable[str]) -> float:
    """How many independent observations some visits are worth (Kish's effective size), from their speakers."""
    counts = np.array(list(Counter(speakers).values()))
    return float(counts.sum() ** 2 / (counts @ counts))


def proportion(predictions: Sequence[Prediction], counts: Callable[[Prediction], bool]) -> Estimate | None:
    if not predictions:
        return None
    return bounded_mean(sum(map(counts, predictions)) / len(predictions), independent(speakers_of(predictions)))


def speakers_of(predictions: Iterable[Prediction]) -> list[str]:
    return [each.visit.speaker for each in predictions]


def bounded_mean(mean: float, speakers: float) -> Estimate:
    """Of a value from 0 to 1 for each speaker, with the exact (Clopper-Pearson) interval of a proportion.

    Values between the ends vary less than those at the ends, so for them the interval errs on the wide side.
    """
    ones, zeros = mean * speakers, (1 - mean) * speakers
    low = stats.beta.ppf(0.025, ones, zeros + 1) if ones > 0 else 0
    high = stats.beta.ppf(0.975, ones + 1, zeros) if zeros > 0 else 1
    return Estimate(float(mean), float(low), float(high))


def auc(predictions: Sequence[Prediction], scores: Sequence[float] | None = None) -> Estimate | None:
    """With Newcombe's score interval, which unlike a bootstrap does not shrink to a point at a perfect score.

    `scores` stand in for the predictions' own.
    """
    if not all(classes := by_class(predictions)):
        return None
    negatives, positives = (independent(speakers_of(members)) for members in classes)
    value = float(
        roc_auc_score([each.label for each in predictions], logits_of(predictions) if scores is None else scores)
    )
    return auc_interval(value, positives, negatives)


def auc_interval(value: float, positives: float, negatives: float) -> Estimate:
    def excess(true: float) -> float:
        crowding = 1 + ((positives + negatives) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return (value - true) ** 2 - _Z**2 * true * (1 - true) * crowding / (positives * negatives)

    inner = min(max(value, 1e-9), 1 - 1e-9)
    low = optimize.brentq(excess, 0, inner) if value > 0 else 0
    high = optimize.brentq(excess, inner, 1) if value < 1 else 1
    return Estimate(value, float(low), float(high))


def by_class(predictions: Sequence[Prediction]) -> tuple[list[Prediction], list[Prediction]]:
    """The controls, and the patients."""
    return [each for each in predictions if not each.label], [each for each in predictions if each.label]


def logits_of(predictions: Iterable[Prediction]) -> list[float]:
    return [each.mean_logit for each in predictions]


def confusion(predictions: Sequence[Prediction]) -> dict[str, int]:
    counts = Counter((each.label, each.mean_logit > 0) for each in predictions)
    return {"tp": counts[1, True], "fn": counts[1, False], "fp": counts[0, True], "tn": counts[0, False]}


def figures(predictions: Sequence[Prediction]) -> Figures:
    """Everybody counts, by the one-half rule."""
    controls, patients = by_class(predictions)

    def correct(members: Iterable[Prediction]) -> Estimate | None:
        return proportion(list(members), lambda each: each.correct)

    recall, specificity = correct(patients), correct(controls)
    precision = correct(each for each in predictions if each.mean_logit > 0)
    # F1 rises with this proportion, so their intervals correspond.
    overlap = correct(each for each in predictions if each.label or each.mean_logit > 0)
    return {
        "auc": auc(predictions),
        "balanced_accuracy": recall and specificity and _halfway(recall, specificity),
        "accuracy": correct(predictions),
        "precision": precision or (Estimate(0, 0, 1) if patients else None),  # 0 if it found no patient
        "recall": recall,
        "specificity": specificity,
        "f1": overlap and Estimate(*(2 * share / (1 + share) for share in overlap)),
    }


def _halfway(first: Estimate, second: Estimate) -> Estimate:
    """The mean of two independent figures, whose margins add as errors do."""
    value = (first.value + second.value) / 2
    below = math.hypot(first.value - first.low, second.value - second.low) / 2
    above = math.hypot(first.high - first.value, second.high - second.value) / 2
    return Estimate(value, value - below, value + above)


def outcome_figures(predictions: Sequence[Prediction]) -> Figures:
    """What the thresholds do. An indeterminate outcome is neither found nor missed."""
    controls, patients = by_class(predictions)
    decided = [each for each in predictions if each.outcome != "indeterminate"]

    def called(members: Sequence[Prediction], outcome: Outcome) -> Estimate | None:
        return proportion(members, lambda each: each.outcome == outcome)

    def unfamiliar(members: Sequence[Prediction]) -> Estimate | None:
        return proportion(members, lambda each: not each.familiar)

    return {
        "abstained": called(predictions, "indeterminate"),
        "decided_accuracy": proportion(decided, lambda each: (each.outcome == "positive") == each.label),
        "unfamiliar": unfamiliar(predictions),
        "unfamiliar_patients": unfamiliar(patients),
        "unfamiliar_controls": unfamiliar(controls),
        "patients_found": called(patients, "positive"),
        "patients_missed": called(patients, "negative"),
        "controls_cleared": called(controls, "negative"),
        "false_alarms": called(controls, "positive"),
    }


def brier(predictions: Sequence[Prediction]) -> Estimate:
    """The mean squared error of the probability, with classes weighed alike. Always answering one half scores 0.25."""
    weights = compute_sample_weight("balanced", [each.label for each in predictions])
    errors = [(each.probability - each.label) ** 2 for each in predictions]
    # A good model's score comes from rare large errors, which the spread of a small sample does not show.
    totals = np.bincount(np.unique(speakers_of(predictions), return_inverse=True)[1], weights)
    return bounded_mean(np.average(errors, weights=weights), totals.sum() ** 2 / (totals @ totals))


def subgroups(predictions: Sequence[Prediction]) -> dict[str, dict[str, list[Prediction]]]:
    """The predictions by sex, age, site and interviewer, as far as the corpus gives them."""
    groups: dict[str, dict[str, list[Prediction]]] = {"sex": {}, "age": {}, "site": {}, "interviewer": {}}
    for each in sorted(predictions, key=lambda each: math.inf if each.visit.age is None else each.visit.age):
        age = each.visit.age
        band = None if age is None else [name for least, name in _AGE_BANDS if age >= least][-1]
        for trait, members in groups.items():
            members.setdefault(
                (band if trait == "age" else getattr(each.visit, trait, None)) or "not given", []
            ).append(each)
    return {
        trait: members if trait == "age" else dict(sorted(members.items()))
        for trait, members in groups.items()
        if set(members) != {"not given"}
    }
