"""Figures for a set of predictions, each with a 95% interval that stays honest on a few speakers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from voxscreen.estimates import Estimate, Figures
from voxscreen.result import Outcome
from voxscreen.training.corpus.speakers import Speaker

_Z = stats.norm.ppf(0.975)
_AGE_BANDS = ((0, "under 35"), (35, "35 to 54"), (55, "55 and over"))


@dataclass(frozen=True)
class Prediction:
    """A speaker's score from a model that had not seen that speaker."""

    speaker: Speaker
    fold: str
    mean_logit: float
    outcome: Outcome
    familiar: bool = True

    @property
    def label(self) -> int:
        return self.speaker.label

    @property
    def probability(self) -> float:
        return float(expit(self.mean_logit))

    @property
    def correct(self) -> bool:
        """By the one-half rule (Eq. 14)."""
        return (self.mean_logit > 0) == self.label


def proportion(count: int, total: int) -> Estimate | None:
    return bounded_mean(count / total, total) if total else None


def bounded_mean(mean: float, speakers: float) -> Estimate:
    """Of a value from 0 to 1 for each speaker, with the exact (Clopper-Pearson) interval of a proportion.

    Values between the ends vary less than those at the ends, so for them the interval errs on the wide side.
    """
    ones, zeros = mean * speakers, (1 - mean) * speakers
    low = stats.beta.ppf(0.025, ones, zeros + 1) if ones > 0 else 0
    high = stats.beta.ppf(0.975, ones + 1, zeros) if zeros > 0 else 1
    return Estimate(float(mean), float(low), float(high))


def auc(labels: Sequence[int] | np.ndarray, scores: Sequence[float] | np.ndarray) -> Estimate | None:
    """With Newcombe's score interval, which unlike a bootstrap does not shrink to a point at a perfect score."""
    positives = int(np.sum(labels))
    negatives = len(labels) - positives
    if not positives or not negatives:
        return None
    value = float(roc_auc_score(labels, scores))

    def excess(true: float) -> float:
        crowding = 1 + (len(labels) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return (value - true) ** 2 - _Z**2 * true * (1 - true) * crowding / (positives * negatives)

    inner = min(max(value, 1e-9), 1 - 1e-9)
    low = optimize.brentq(excess, 0, inner) if value > 0 else 0
    high = optimize.brentq(excess, inner, 1) if value < 1 else 1
    return Estimate(value, float(low), float(high))


def confusion(predictions: Sequence[Prediction]) -> dict[str, int]:
    counts = Counter((each.label, each.mean_logit > 0) for each in predictions)
    return {"tp": counts[1, True], "fn": counts[1, False], "fp": counts[0, True], "tn": counts[0, False]}


def figures(predictions: Sequence[Prediction]) -> Figures:
    """Everybody counts, by the one-half rule."""
    tp, fn, fp, tn = confusion(predictions).values()
    overlap = proportion(tp, tp + fp + fn)  # F1 rises with this proportion, so their intervals correspond
    return {
        "accuracy": proportion(tp + tn, len(predictions)),
        "precision": proportion(tp, tp + fp) or (Estimate(0, 0, 1) if fn else None),  # 0 if it found no patient
        "recall": proportion(tp, tp + fn),
        "specificity": proportion(tn, tn + fp),
        "f1": overlap and Estimate(*(2 * share / (1 + share) for share in overlap)),
        "auc": auc([each.label for each in predictions], [each.mean_logit for each in predictions]),
    }


def outcome_figures(predictions: Sequence[Prediction]) -> Figures:
    """What the thresholds do. An indeterminate outcome is neither found nor missed."""
    counts = Counter((each.label, each.outcome) for each in predictions)
    patients = sum(each.label for each in predictions)
    controls = len(predictions) - patients
    strangers = [each.label for each in predictions if not each.familiar]
    abstained = counts[0, "indeterminate"] + counts[1, "indeterminate"]
    return {
        "abstained": proportion(abstained, len(predictions)),
        "decided_accuracy": proportion(counts[1, "positive"] + counts[0, "negative"], len(predictions) - abstained),
        "unfamiliar": proportion(len(strangers), len(predictions)),
        "unfamiliar_patients": proportion(sum(strangers), patients),
        "unfamiliar_controls": proportion(strangers.count(0), controls),
        "patients_found": proportion(counts[1, "positive"], patients),
        "patients_missed": proportion(counts[1, "negative"], patients),
        "controls_cleared": proportion(counts[0, "negative"], controls),
        "false_alarms": proportion(counts[0, "positive"], controls),
    }


def brier(predictions: Sequence[Prediction]) -> Estimate:
    """The mean squared error of the probability, with classes weighed alike. Always answering one half scores 0.25."""
    weights = compute_sample_weight("balanced", [each.label for each in predictions])
    errors = [(each.probability - each.label) ** 2 for each in predictions]
    # A good model's score comes from rare large errors, which the spread of a small sample does not show.
    return bounded_mean(np.average(errors, weights=weights), weights.sum() ** 2 / (weights @ weights))


def subgroups(predictions: Sequence[Prediction]) -> dict[str, dict[str, list[Prediction]]]:
    """The predictions by sex, age and site, as far as the corpus gives them."""
    groups: dict[str, dict[str, list[Prediction]]] = {"sex": {}, "age": {}, "site": {}}
    for each in sorted(predictions, key=lambda each: math.inf if each.speaker.age is None else each.speaker.age):
        age = each.speaker.age
        band = None if age is None else [name for least, name in _AGE_BANDS if age >= least][-1]
        for trait, value in (("sex", each.speaker.sex), ("age", band), ("site", each.speaker.site)):
            groups[trait].setdefault(value or "not given", []).append(each)
    return {
        trait: members if trait == "age" else dict(sorted(members.items()))
        for trait, members in groups.items()
        if set(members) != {"not given"}
    }


def mcnemar(first: Sequence[Prediction], second: Sequence[Prediction]) -> float:
    """The p-value, with continuity correction as in the paper, over the speakers whom both models scored."""
    correct = {each.speaker.id: each.correct for each in first}
    pairs = Counter((correct.get(each.speaker.id), each.correct) for each in second)
    lost, won = pairs[True, False], pairs[False, True]
    return float(stats.chi2.sf(max(abs(lost - won) - 1, 0) ** 2 / (lost + won), df=1)) if lost + won else 1.0
