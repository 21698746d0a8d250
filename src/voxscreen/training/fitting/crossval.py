"""Fits and tests one model for each fold. A finished fold is kept on disk, so an interrupted run resumes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from rich.progress import Progress

from voxscreen.bundle import Thresholds, Widths
from voxscreen.errors import BadBundle, BadInput
from voxscreen.models.ensemble import FoldModel, load_fold, segment_logits
from voxscreen.models.familiarity import MOST_DROWNED
from voxscreen.training.config import Config, Recipe
from voxscreen.training.features.stored import SpeakerFeatures, fingerprint, write_tensors, write_whole
from voxscreen.training.fitting.batches import Loader
from voxscreen.training.fitting.decision import choose_thresholds, network_share
from voxscreen.training.fitting.familiar_range import fit_familiarity
from voxscreen.training.fitting.fit import Epoch, fit_network, network_logits
from voxscreen.training.fitting.heads import fit_heads
from voxscreen.training.folds import Split, make_splits
from voxscreen.training.metrics import Prediction

FITTING_VERSION = 4
"""Part of a finished fold's key. Raise it when the same settings would give another model than before."""

_BATCH = 8


class FoldRecord(BaseModel):
    """What a fold chose without its test speakers, and then how it scored them."""

    history: list[Epoch]
    shares: dict[str, float]
    thresholds: Thresholds
    logits: list[float]
    network_logits: list[float]


@dataclass(frozen=True)
class Fold:
    split: Split
    record: FoldRecord
    weights: Path


class CrossValidation:
    """The folds of one run."""

    def __init__(
        self, speakers: Sequence[SpeakerFeatures], config: Config, *, seed: int, folder: Path, device: torch.device
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.speakers = speakers
        self.config = config
        self.seed = seed
        self.splits = make_splits([each.speaker for each in speakers], seed)
        self.loader = Loader(config.architecture, device)
        self._folder = folder
        self.widths = Widths(
            sequences={name: values.shape[1] for name, values in self.loader.load(speakers[0], 0).items()},
            pooled={name: rows.shape[1] for name, rows in speakers[0].pooled.items() if config.recipe.heads},
        )

    def fold(self, split: Split, progress: Progress, recipe: Recipe | None = None) -> Fold:
        """Fit and test a fold, unless that has been done. `recipe` stands in for the run's."""
        recipe = recipe or self.config.recipe
        inputs = [(each.label, each.sources) for each in self.speakers]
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
            familiarity = fit_familiarity([self.speakers[index] for index in fold.split.fit + fold.split.validation])
            for index, logit in zip(fold.split.test, fold.record.logits, strict=True):
                tested = self.speakers[index]
                familiar = familiarity.covers(tested.pooled) and tested.drowned <= MOST_DROWNED
                outcome = fold.record.thresholds.decide(logit, familiar=familiar)
                found.append(Prediction(tested.speaker, fold.split.fold, logit, outcome, familiar))
        return found

    def _fit(self, split: Split, recipe: Recipe, progress: Progress) -> tuple[FoldModel, FoldRecord]:
        fit, validation = ([self.speakers[index] for index in part] for part in (split.fit, split.validation))
        rng = np.random.default_rng([self.seed, 2, self.splits.index(split)])
        torch.manual_seed(rng.integers(2**32))
        model = FoldModel(self.config.architecture, self.widths).to(self.loader.device)
        task = progress.add_task(f"Epochs of fold {split.fold}", total=recipe.max_epochs)
        history = fit_network(
            model.network,
            fit,
            validation,
            recipe=recipe,
            loader=self.loader,
            rng=rng,
            on_epoch=lambda: progress.advance(task),
        )
        progress.remove_task(task)
        shares, thresholds = self._blend(model.eval(), fit, validation, recipe)

        test = [self.speakers[index] for index in split.test]
        record = FoldRecord(
            history=history,
            shares=shares,
            thresholds=thresholds,
            logits=[mean_logit([model], speaker) for speaker in test],
            network_logits=self._network_means(model, test).tolist(),
        )
        return model, record

    @torch.no_grad()
    def _blend(
        self, model: FoldModel, fit: list[SpeakerFeatures], validation: list[SpeakerFeatures], recipe: Recipe
    ) -> tuple[dict[str, float], Thresholds]:
        """Give `model` its heads, and return each part's share and the thresholds."""
        network = self._network_means(model, validation)
        known = [*validation, *fit]
        labels = np.array([speaker.label for speaker in known])
        watched = slice(len(validation))
        if not recipe.heads:
            return {"network": 1}, choose_thresholds(network, labels[watched], recipe)
        pooled = {name: [each.head_rows(name) for each in known] for name in model.heads}
        heads = fit_heads(pooled, labels, self.seed)
        share = network_share(network, heads.held_out[watched], labels[watched], fitted=len(fit))
        model.network_share.fill_(share)
        model.bias.fill_((1 - share) * heads.bias)
        for name, weights in heads.weights.items():
            model.heads[name].copy_(torch.from_numpy((1 - share) * weights))
            model.bounds[name].copy_(torch.from_numpy(np.stack(heads.bounds[name])))
        # The network has seen the fitting speakers, so for them the heads alone stand in for the blend.
        held_out = heads.held_out.copy()
        held_out[watched] = share * network + (1 - share) * held_out[watched]
        shares = {"network": share} | {name: (1 - share) * part for name, part in heads.shares.items()}
        return shares, choose_thresholds(held_out, labels, recipe)

    def _network_means(self, model: FoldModel, speakers: Sequence[SpeakerFeatures]) -> np.ndarray:
        return np.array([logits.mean().item() for logits in network_logits(model.network, speakers, self.loader)])


def mean_logit(models: Sequence[FoldModel], speaker: SpeakerFeatures) -> float:
    """Eq. 13, by the function that serving uses."""
    batches = (range(len(speaker))[at : at + _BATCH] for at in range(0, len(speaker), _BATCH))
    return float(np.concatenate([segment_logits(models, [*map(speaker.segment, batch)]) for batch in batches]).mean())
