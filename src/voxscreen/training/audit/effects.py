"""What the named features of prosody and wording do: in the corpus, and in the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import stats

from voxscreen.estimates import Estimate
from voxscreen.models.ensemble import FoldModel
from voxscreen.models.features.descriptors import NAMES
from voxscreen.stats.metrics import independent
from voxscreen.training.features.stored import VisitFeatures


@dataclass(frozen=True)
class Effect:
    difference: Estimate
    """The patients' mean less the controls', in deviations within a class (Cohen's d)."""
    logit: float | None
    """What one such deviation adds to the logit, with all else held still. None if the model has no heads."""


def named_values(visit: VisitFeatures) -> dict[str, np.ndarray]:
    """For each segment."""
    kinds = {kind: visit.pooled[kind].numpy().T for kind in NAMES if kind in visit.pooled}
    return {
        f"{kind}_{name}": values for kind, rows in kinds.items() for name, values in zip(NAMES[kind], rows, strict=True)
    }


def measure_effects(visits: Sequence[VisitFeatures], models: Sequence[FoldModel]) -> dict[str, Effect]:
    """The largest difference comes first. Features that do not vary are left out."""
    classes = [[each for each in visits if each.label == label] for label in (0, 1)]
    counts = np.array([independent(each.visit.speaker for each in members) for members in classes])
    found = {}
    for kind in (kind for kind in NAMES if kind in visits[0].pooled):
        means = [np.stack([each.pooled[kind].double().mean(dim=0) for each in members]) for members in classes]
        deviations = np.sqrt(np.average([each.var(axis=0, ddof=1) for each in means], axis=0, weights=counts))
        heads = [model.heads[kind].detach().cpu() for model in models if kind in model.heads]
        for index in np.flatnonzero(deviations > 1e-6):
            value = float((means[1][:, index].mean() - means[0][:, index].mean()) / deviations[index])
            margin = stats.t.ppf(0.975, counts.sum() - 2) * np.sqrt((1 / counts).sum() + value**2 / (2 * counts.sum()))
            logit = float(torch.stack(heads)[:, index].mean() * deviations[index]) if heads else None
            found[f"{kind}_{NAMES[kind][index]}"] = Effect(Estimate(value, value - margin, value + margin), logit)
    return dict(sorted(found.items(), key=lambda item: -abs(item[1].difference.value)))
