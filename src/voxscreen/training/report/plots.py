"""The report's plots, as SVG images that the page can carry inside itself."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import expit
from sklearn.metrics import roc_curve
from sklearn.utils.class_weight import compute_sample_weight

from voxscreen.bundle import Thresholds
from voxscreen.labels import LabelRule
from voxscreen.stats.metrics import Prediction, by_class
from voxscreen.training.fitting.crossval import Fold

_BLUE, _ORANGE, _GREY = "#1b5e9b", "#c2571a", "#8a8f98"
_UNIT = (-0.03, 1.03)
_SPEAKERS_IN_A_BIN = 15


def roc(predictions: Sequence[Prediction]) -> str:
    axes = _axes("False-positive rate", "Sensitivity", xlim=_UNIT, ylim=_UNIT)
    axes.plot((0, 1), (0, 1), "--", color=_GREY, label="Chance")
    false, true, _ = roc_curve([each.label for each in predictions], [each.mean_logit for each in predictions])
    axes.plot(false, true, color=_BLUE, label="Model")
    return _image(axes)


def calibration(predictions: Sequence[Prediction]) -> str:
    axes = _axes("Probability given", "Share who are patients", xlim=_UNIT, ylim=_UNIT)
    axes.plot((0, 1), (0, 1), "--", color=_GREY, label="Perfect")
    table = np.array(sorted((each.probability, each.label) for each in predictions))
    weights = compute_sample_weight("balanced", table[:, 1])
    bins = np.array_split(np.arange(len(table)), np.clip(len(table) // _SPEAKERS_IN_A_BIN, min(3, len(table)), 10))
    points = np.array([np.average(table[rows], axis=0, weights=weights[rows]) for rows in bins])
    axes.plot(*points.T, "o-", color=_BLUE, label="Model")
    return _image(axes)


def scores(predictions: Sequence[Prediction], thresholds: Thresholds) -> str:
    axes = _axes("Probability given", "Visits", xlim=_UNIT)
    if thresholds.positive > thresholds.negative:
        band = expit([thresholds.negative, thresholds.positive])
        axes.axvspan(*band, color=_GREY, alpha=0.25, linewidth=0, label="Indeterminate")
    groups = [[each.probability for each in predictions if each.label == label] for label in (0, 1)]
    axes.hist(groups, bins=10, range=(0, 1), color=[_BLUE, _ORANGE], label=["Controls", "Patients"])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _image(axes)


def severity(predictions: Sequence[Prediction], rule: LabelRule) -> str:
    axes = _axes(rule.column.replace("$", r"\$"), "Probability given", ylim=_UNIT)
    axes.axvline(rule.cutoff, linestyle="--", color=_GREY, label="Cutoff")
    for members, colour, name in zip(by_class(predictions), (_BLUE, _ORANGE), ("Controls", "Patients"), strict=True):
        points = np.array([(each.visit.score, each.probability) for each in members], float)
        axes.plot(*points.T, ".", color=colour, alpha=0.6, label=name)
    return _image(axes)


def learning(folds: Sequence[Fold], losses: dict[str, str]) -> str:
    """A line for each fold and each of `losses`, which maps fields of an epoch to their names in the legend."""
    axes = _axes("Epoch", "Loss")
    for (loss, name), colour in zip(losses.items(), (_BLUE, _ORANGE), strict=False):
        for fold in folds:
            curve = [getattr(epoch, loss) for epoch in fold.record.history]
            label = name if fold is folds[0] else None
            axes.plot(range(1, len(curve) + 1), curve, ".-", color=colour, alpha=0.7, linewidth=1, label=label)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _image(axes)


def _axes(xlabel: str, ylabel: str, **limits: tuple[float, float]) -> Axes:
    axes = Figure(figsize=(3.7, 3.4), layout="constrained").add_subplot(xlabel=xlabel, ylabel=ylabel, **limits)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _image(axes: Axes) -> str:
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small", columnspacing=1)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
