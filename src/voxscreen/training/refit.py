"""Fits a bundle's calibration, thresholds and familiar range again, on a clinic's own patients."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from voxscreen.bundle import FORMAT, MODEL_CARD, Bundle, Evaluation, FamiliarRange, Thresholds, seal_bundle
from voxscreen.errors import BadInput
from voxscreen.estimates import Figures
from voxscreen.models.familiarity import MOST_DROWNED, Familiarity
from voxscreen.models.workings import rows_like
from voxscreen.stats import metrics
from voxscreen.stats.metrics import Prediction
from voxscreen.training.config import Recipe
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.domains import Design
from voxscreen.training.fitting.blend import fit_slope
from voxscreen.training.fitting.decision import choose_thresholds
from voxscreen.training.fitting.familiar_range import fit_familiarity
from voxscreen.training.folds import FOLDS, stratified_folds
from voxscreen.training.report.findings import intervals
from voxscreen.training.report.render import render
from voxscreen.training.train import MOMENTS
from voxscreen.workings import Workings

LEAST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Patient:
    """One whom the bundle has scored and never learnt from."""

    visit: Visit
    mean_logit: float
    familiar: bool
    workings: Workings
    """Empty once the recording has been deleted."""

    @property
    def pooled(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(rows_like(moments)) for name, moments in self.workings.moments.items()}


@dataclass(frozen=True)
class _Fit:
    slope: float
    offset: float
    thresholds: Thresholds
    familiarity: Familiarity | None
    """None where the bundle's own range stays."""

    def predict(self, patient: Patient, fold: int) -> Prediction:
        logit, familiar = self.slope * patient.mean_logit + self.offset, patient.familiar
        if self.familiarity and patient.workings.moments:
            familiar = self.familiarity.covers(patient.pooled) and patient.workings.drowned <= MOST_DROWNED
        return Prediction(patient.visit, str(fold), logit, self.thresholds.decide(logit, familiar=familiar), familiar)


def refit(bundle: Bundle, patients: Sequence[Patient], out: Path, *, label: str) -> Bundle:
    """Write the new bundle to `out`. Its figures are from folds in which each patient had no say."""
    labels = np.array([each.visit.label for each in patients], int)
    if (counts := np.bincount(labels, minlength=2)).min() < LEAST_OF_A_CLASS:
        raise BadInput(
            f"Refitting needs {LEAST_OF_A_CLASS} scored patients of each class whom the bundle did not learn from. "
            f"There are {counts[1]} with label 1 and {counts[0]} with label 0."
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is not empty. Choose another --out.")
    chosen = {
        name: value for name, value in bundle.contents.training.get("recipe", {}).items() if name.startswith("target_")
    }
    recipe = Recipe(**{"target_sensitivity": 0.9} | {name: value for name, value in chosen.items() if value})
    kept = np.bincount([each.visit.label for each in patients if each.workings.moments], minlength=2)
    with_range = bool(kept.min() >= LEAST_OF_A_CLASS)
    folds, predictions = stratified_folds(np.arange(len(labels)), labels, seed=0), []
    for fold in range(FOLDS):
        fit = _fit([each for each, own in zip(patients, folds, strict=True) if own != fold], recipe, with_range)
        predictions += [fit.predict(each, fold) for each, own in zip(patients, folds, strict=True) if own == fold]
    # A refit changes no patient's rank. Pooling the folds, each with its own offset, would understate the AUC.
    logits = {each.visit.speaker: each.mean_logit for each in patients}
    figures = metrics.figures(predictions) | metrics.outcome_figures(predictions)
    figures["auc"] = metrics.auc(predictions, [logits[each.visit.speaker] for each in predictions])
    figures["brier"] = metrics.brier(predictions)
    return _write(bundle, _fit(patients, recipe, with_range), predictions, figures, out, label)


def _fit(patients: Sequence[Patient], recipe: Recipe, with_range: bool) -> _Fit:
    design, logits = Design.of([each.visit for each in patients]), np.array([each.mean_logit for each in patients])
    middle = float(np.average(logits, weights=design.weights))
    slope = fit_slope(logits - middle, design)
    familiarity = fit_familiarity([each for each in patients if each.workings.moments]) if with_range else None
    return _Fit(slope, -slope * middle, choose_thresholds(slope * (logits - middle), design, recipe), familiarity)


def _write(bundle: Bundle, fit: _Fit, predictions: list[Prediction], figures: Figures, out: Path, label: str) -> Bundle:
    old = bundle.contents
    out.mkdir(parents=True, exist_ok=True)
    for name in set(old.files[1:]) - set(old.weights):
        shutil.copyfile(bundle.folder / name, out / name)
    for name in old.weights:
        weights = load_file(bundle.folder / name)
        linear = {
            key: fit.slope * value
            for key, value in weights.items()
            if key.partition(".")[0] in ("network_share", "heads", "bias")
        }
        (out / name).write_bytes(save(weights | linear | {"bias": linear["bias"] + fit.offset}))
    pooled = {name: each.value for name, each in figures.items() if each}
    positives = sum(each.label for each in predictions)
    changes: dict[str, object] = {
        "format": FORMAT,
        "thresholds": fit.thresholds,
        "evaluation": Evaluation(
            speakers=len(predictions), positives=positives, pooled=pooled, intervals=intervals(figures)
        ),
        "seen": sorted({*old.seen, *(mark for each in predictions for mark in each.visit.marks)}),
        "training": old.training | {"refitted_from": bundle.id, "label": label},
    }
    if old.self_check:
        logits = [fit.slope * logit + fit.offset for logit in old.self_check.logits]
        changes["self_check"] = old.self_check.model_copy(
            update={"logits": logits, "scale": fit.slope * old.self_check.scale}
        )
    if fit.familiarity:
        (out / MOMENTS).write_bytes(save(fit.familiarity.moments))
        changes["familiar_range"] = FamiliarRange(limits=fit.familiarity.limits, moments=MOMENTS)
    contents = old.model_copy(update=changes)
    earlier = (bundle.folder / MODEL_CARD).read_text(encoding="utf-8").partition("\n")[2]
    render(
        "refit-card.md",
        out / MODEL_CARD,
        contents=contents,
        figures=figures,
        with_range=bool(fit.familiarity),
        earlier=earlier,
    )
    return seal_bundle(out, contents)
