"""Fits and tests one model for each fold. A finished fold is kept on disk, so an interrupted run resumes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from pydantic import BaseModel
from rich.progress import Progress

from voxscreen.bundle import Thresholds, Widths
from voxscreen.errors import BadBundle, BadInput
from voxscreen.models.ensemble import FoldModel, load_fold, segment_logits
from voxscreen.models.familiarity import MOST_DROWNED
from voxscreen.stats.metrics import Prediction
from voxscreen.training.config import Config, Recipe
from voxscreen.training.domains import Design
from voxscreen.training.features.stored import VisitFeatures, fingerprint, write_tensors, write_whole
from voxscreen.training.fitting.batches import Loader
from voxscreen.training.fitting.blend import fit_blend
from voxscreen.training.fitting.decision import choose_thresholds
from voxscreen.training.fitting.familiar_range import fit_familiarity
from voxscreen.training.fitting.fit import Epoch, fit_network, network_logits
from voxscreen.training.fitting.heads import Head, fit_head, fit_ngram_head
from voxscreen.training.folds import Split, make_splits

FITTING_VERSION = 5
"""Part of a finished fold's key. Raise it when the same settings would give another model than before."""

_BATCH = 8


class FoldRecord(BaseModel):
    """What a fold chose without its test speakers, and then how it scored them."""

    history: list[Epoch]
    shares: dict[str, float]
    thresholds: Thresholds
    segment_logits: list[list[float]]
    network_logits: list[float]


@dataclass(frozen=True)
class Fold:
    split: Split
    record: FoldRecord
    weights: Path


class CrossValidation:
    """The folds of one run."""

    def __init__(
        self, visits: Sequence[VisitFeatures], config: Config, *, seed: int, folder: Path, device: torch.device
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.visits = visits
        self.config = config
        self.seed = seed
        self.splits = make_splits([each.visit for each in visits], seed, config.testing.folds)
        self.loader = Loader(config.architecture, device)
        self._folder = folder
        self.widths = Widths(
            sequences={name: values.shape[1] for name, values in self.loader.load(visits[0], 0).items()},
            pooled={name: len(vector) for name, vector in visits[0].pooled_of(0).items() if config.recipe.heads},
        )

    def fold(self, split: Split, progress: Progress, recipe: Recipe | None = None) -> Fold:
        """Fit and test a fold, unless that has been done. `recipe` stands in for the run's."""
        recipe = recipe or self.config.recipe
        inputs = [
            (each.visit.speaker, each.label, each.visit.site, each.visit.interviewer, each.sources)
            for each in self.visits
        ]
        settings = (self.config.architecture.model_dump(), recipe.model_dump(), self.seed)
        weights = self._folder / f"{fingerprint(FITTING_VERSION, inputs, settings, asdict(split))}.safetensors"
        marker = weights.with_suffix(".json")
        if not (marker.exists() and weights.exists()):
            model, record = self._fit(split, recipe, progress)
            write_tensors(weights, model.state_dict())
            write_whole(marker, record.model_dump_json().encode())
        return Fold(split, FoldRecord.model_validate_json(marker.read_bytes()), weights)

    def load(self, fold: Fold) -> FoldModel:
        try:
            return load_fold(fold.weights, self.config.architecture, self.widths, self.loader.device)
        except BadBundle as error:
            raise BadInput(
                f"{fold.weights} is damaged. Delete it and run again, and the fold is fitted anew."
            ) from error

    def predictions(self, folds: Sequence[Fold]) -> list[Prediction]:
        found = []
        for fold in folds:
            familiarity = fit_familiarity([self.visits[index] for index in fold.split.fit + fold.split.validation])
            for index, logits in zip(fold.split.test, fold.record.segment_logits, strict=True):
                tested = self.visits[index]
                familiar = familiarity.covers(tested.pooled) and tested.drowned <= MOST_DROWNED
                outcome = fold.record.thresholds.decide(fmean(logits), familiar=familiar)
                found.append(Prediction(tested.visit, fold.split.fold, fmean(logits), outcome, familiar, logits))
        return found

    def _fit(self, split: Split, recipe: Recipe, progress: Progress) -> tuple[FoldModel, FoldRecord]:
        fit, validation = ([self.visits[index] for index in part] for part in (split.fit, split.validation))
        known = [*validation, *fit]
        design = Design.of([each.visit for each in known], blind=recipe.domain_blind)
        rng = np.random.default_rng([self.seed, 2, self.splits.index(split)])
        torch.manual_seed(rng.integers(2**32))
        model = FoldModel(self.config.architecture, self.widths).to(self.loader.device)
        task = progress.add_task(f"Epochs of fold {split.fold}", total=recipe.max_epochs)
        history = fit_network(
            model.network,
            fit,
            validation,
            design=design,
            recipe=recipe,
            loader=self.loader,
            rng=rng,
            on_epoch=lambda: progress.advance(task),
        )
        progress.remove_task(task)
        network = self._network_means(model.eval(), validation)
        if recipe.heads:
            shares, held_out = _blend(model, self._heads(known, design), network, design)
            thresholds = choose_thresholds(held_out, design, recipe)
        else:
            shares, thresholds = {"network": 1}, choose_thresholds(network, design[: len(validation)], recipe)

        test = [self.visits[index] for index in split.test]
        record = FoldRecord(
            history=history,
            shares=shares,
            thresholds=thresholds,
            segment_logits=[visit_logits([model], visit) for visit in test],
            network_logits=self._network_means(model, test).tolist(),
        )
        return model, record

    def _heads(self, known: list[VisitFeatures], design: Design) -> dict[str, Head]:
        heads = {}
        for name in self.widths.pooled:
            if name == "ngrams":
                heads[name] = fit_ngram_head(np.stack([each.mean_ngrams for each in known]), design, self.seed)
            else:
                plain = [each.pooled[name].double().numpy() for each in known]
                heads[name] = fit_head(plain, [each.copies(name) for each in known], design, self.seed)
        return heads

    def _network_means(self, model: FoldModel, visits: Sequence[VisitFeatures]) -> np.ndarray:
        return np.array([logits.mean().item() for logits in network_logits(model.network, visits, self.loader)])


@torch.no_grad()
def _blend(
    model: FoldModel, heads: dict[str, Head], network: np.ndarray, design: Design
) -> tuple[dict[str, float], np.ndarray]:
    """Give `model` its heads, and return each part's share and the held-out logits."""
    blend = fit_blend(np.column_stack([head.held_out for head in heads.values()]), network, design)
    model.network_share.fill_(blend.gains[-1])
    model.bias.fill_(blend.bias + blend.gains[:-1] @ [head.bias for head in heads.values()])
    for (name, head), gain in zip(heads.items(), blend.gains, strict=False):
        model.heads[name].copy_(torch.from_numpy(gain * head.weights))
        model.bounds[name].copy_(torch.from_numpy(head.bounds))
    return dict(zip([*heads, "network"], blend.shares.tolist(), strict=True)), blend.held_out


def visit_logits(models: Sequence[FoldModel], visit: VisitFeatures) -> list[float]:
    """Each segment's, by the function that serving uses."""
    batches = (range(len(visit))[at : at + _BATCH] for at in range(0, len(visit), _BATCH))
    return [logit for batch in batches for logit in segment_logits(models, [*map(visit.segment, batch)])]


def mean_logit(models: Sequence[FoldModel], visit: VisitFeatures) -> float:
    """Eq. 13."""
    return fmean(visit_logits(models, visit))
