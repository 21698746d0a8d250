"""Figures with 95% intervals, and the predictive values that follow from them. Reports and pages share these."""

from collections.abc import Mapping
from typing import NamedTuple


class Estimate(NamedTuple):
    """A figure, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


Figures = dict[str, Estimate | None]
"""A figure is None where nobody counts toward it, as recall is without patients."""


def show(estimate: Estimate | None, name: str = "") -> str:
    """A figure and its interval: as percentages, unless `name` is that of a figure that is no share of people."""
    if estimate is None:
        return "n/a"
    value, low, high = (
        format(each, "z.2f" if name.startswith(("auc", "brier", "calibration")) else ".0%") for each in estimate
    )
    return f"{value} ({low} to {high})"


def beats_chance(auc_low: float) -> bool:
    """Whether the whole 95% interval of an AUC, which starts at `auc_low`, lies above 0.5."""
    return auc_low > 0.5


def shown_useless(auc_high: float) -> bool:
    """Whether the whole interval of an AUC, which ends at `auc_high`, lies near chance or below it."""
    return auc_high < 0.6


def predictive_values(rates: Mapping[str, Estimate | None], prevalence: float) -> Figures:
    """How often a positive and a negative outcome would be right. The intervals join the ends of the rates' own."""

    def right(true: Estimate | None, false: Estimate | None, share: float) -> Estimate | None:
        if true is None or false is None or not true.value + false.value:
            return None
        pairs = ((true.value, false.value), (true.low, false.high), (true.high, false.low))
        return Estimate(*(hit * share / (hit * share + miss * (1 - share)) for hit, miss in pairs))

    return {
        "ppv": right(rates.get("patients_found"), rates.get("false_alarms"), prevalence),
        "npv": right(rates.get("controls_cleared"), rates.get("patients_missed"), 1 - prevalence),
    }
