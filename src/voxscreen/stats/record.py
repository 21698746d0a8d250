"""A model's record on a clinic's labelled patients, each of whom counts once."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from voxscreen.estimates import Estimate, Figures, beats_chance, shown_useless
from voxscreen.stats import metrics
from voxscreen.stats.metrics import Prediction
from voxscreen.stats.paired import auc_lead
from voxscreen.validation import Group, Needed, Pairing

_ASSUMED_AUC, _ASSUMED_SHARE, _ASSUMED_SENSITIVITY = 0.7, 0.2, 0.8
_LEAST = 5  # of each class, for a figure to stand in for an assumption
_MARGIN = 0.1
_MOST_PATIENTS = 10**5


def describe(predictions: Sequence[Prediction]) -> Group:
    """Sensitivity and specificity are those of the outcomes, so an abstention counts against both."""
    outcomes = metrics.outcome_figures(predictions)
    both = all(metrics.by_class(predictions))
    figures = {
        "auc": metrics.auc(predictions),
        "sensitivity": outcomes["patients_found"],
        "specificity": outcomes["controls_cleared"],
        **{name: outcomes[name] for name in ("patients_missed", "false_alarms", "abstained", "unfamiliar")},
        "brier": metrics.brier(predictions) if both else None,
        **_calibration(predictions),
    }
    return Group(patients=len(predictions), positives=sum(each.label for each in predictions), figures=figures)


def pair(predictions: Sequence[Prediction], rival: Sequence[float], model: str) -> Pairing | None:
    """None until each class has two patients."""
    if min(map(len, metrics.by_class(predictions))) < 2 or (auc := metrics.auc(predictions, rival)) is None:
        return None
    lead, p = auc_lead(predictions, rival)
    return Pairing(model=model, patients=len(predictions), auc=auc, lead=lead, p=p)


def needed(group: Group) -> Needed:
    auc, sensitivity = group.figures["auc"], group.figures["sensitivity"]
    enough = min(group.positives, group.patients - group.positives) >= _LEAST
    share = group.positives / group.patients if enough else _ASSUMED_SHARE
    value = auc.value if auc and enough else _ASSUMED_AUC
    # The interval's middle, because a few patients who were all found do not promise 100%.
    found = (sensitivity.low + sensitivity.high) / 2 if sensitivity and enough else _ASSUMED_SENSITIVITY

    def settled(count: int) -> bool:
        _, low, high = metrics.auc_interval(value, share * count, (1 - share) * count)
        return beats_chance(low) or shown_useless(high)

    def precise(count: int) -> bool:
        _, low, high = metrics.bounded_mean(found, share * count)
        return max(found - low, high - found) <= _MARGIN

    def more(is_enough: Callable[[int], bool]) -> int:
        start = max(group.patients, 2 * _LEAST)
        return start + bisect_left(range(start, _MOST_PATIENTS), True, key=is_enough) - group.patients

    return Needed(to_settle=more(settled), for_sensitivity=more(precise))


def _calibration(predictions: Sequence[Prediction]) -> Figures:
    """The line that would make the logits true, with classes weighed alike. Ideally its slope is 1 and its offset 0."""
    controls, patients = map(metrics.logits_of, metrics.by_class(predictions))
    overlap = controls and patients and min(patients) < max(controls) and min(controls) < max(patients)
    if not overlap or min(len(controls), len(patients)) < _LEAST:
        return {"calibration_offset": None, "calibration_slope": None}
    labels, rows = (
        np.repeat([0, 1], [len(controls), len(patients)]),
        np.c_[np.ones(len(predictions)), controls + patients],
    )
    weights = compute_sample_weight("balanced", labels)
    line = LogisticRegression(C=1e6, fit_intercept=False).fit(rows, labels, weights).coef_[0]
    fitted = expit(rows @ line)
    bread = np.linalg.pinv(rows.T * (weights * fitted * (1 - fitted)) @ rows)
    margins = 1.96 * np.sqrt(np.diag(bread @ (rows.T * (weights * (labels - fitted)) ** 2 @ rows) @ bread))
    offset, slope = (Estimate(*map(float, (at, at - by, at + by))) for at, by in zip(line, margins, strict=True))
    return {"calibration_offset": offset, "calibration_slope": slope}
