"""Fits the adversarial network: Algorithm 1, and the options that steady it."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from voxscreen.errors import BadInput
from voxscreen.models.network import Network, collate
from voxscreen.training.config import Recipe
from voxscreen.training.domains import Design
from voxscreen.training.features.stored import VisitFeatures
from voxscreen.training.fitting.batches import Loader, augment, mixed_steps, speaker_steps
from voxscreen.training.fitting.step import Trainer

_SCORING_BATCH = 32


class Epoch(NamedTuple):
    """Mean losses. The first two are from the training steps, and `speaker` is that of all the adversaries."""

    depression: float
    speaker: float
    validation: float


def fit_network(
    network: Network,
    fit: Sequence[VisitFeatures],
    validation: Sequence[VisitFeatures],
    *,
    design: Design,
    recipe: Recipe,
    loader: Loader,
    rng: np.random.Generator,
    on_epoch: Callable[[], None],
) -> list[Epoch]:
    """Train `network` in place, and return its learning curve. `design` is of `validation` and then `fit`."""
    watched, fitted = design[: len(validation)], design[len(validation) :]
    if recipe.standardise:
        _standardise(network, fit, loader)
    trainer = Trainer(network, fitted, recipe, loader.device)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
        trainer.optimiser, factor=recipe.plateau_factor, patience=recipe.plateau_patience
    )
    means = {name: encoder.get_buffer("mean") for name, encoder in network.featurizer.encoders.items()}
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(recipe.averaging))
    candidate = cast(Network, average.module)
    history: list[Epoch] = []
    while len(history) < recipe.max_epochs and not should_stop(history, recipe, speakers=len(fit)):
        reversal = recipe.reversal * min(1, (len(history) + 1) / (recipe.warmup_epochs + 1))
        losses = []
        size = recipe.batch_segments
        for picks in mixed_steps(fit, fitted, size, rng) if size else speaker_steps(fit, rng):
            segments = [loader.load(fit[index], number) for index, number in picks]
            if recipe.augment:
                segments = augment(segments, means, rng)
            losses.append(trainer.step(segments, [index for index, _ in picks], reversal))
        depression, speaker = torch.stack(losses).mean(dim=0).tolist()
        average.update_parameters(network)
        history.append(
            Epoch(
                depression, speaker, _validation_loss(candidate, validation, watched.weights if size else None, loader)
            )
        )
        if not math.isfinite(sum(history[-1])):
            raise BadInput("Training diverged. Try a lower learning_rate, or --set precision=float32.")
        if recipe.stopping == "paper" or _best_epoch(history, recipe) == len(history):
            kept = copy.deepcopy(candidate.state_dict())
        plateau.step(history[-1].validation)
        on_epoch()
    network.load_state_dict(kept)
    return history


def _best_epoch(history: Sequence[Epoch], recipe: Recipe) -> int:
    """A few validation speakers often favour a network that has learnt nothing yet, so the warm-up cannot win."""
    skipped = min(recipe.warmup_epochs, len(history) - 1)
    return 1 + skipped + int(np.argmin([epoch.validation for epoch in history[skipped:]]))


def should_stop(history: Sequence[Epoch], recipe: Recipe, *, speakers: int) -> bool:
    """The paper's rule (section V-C) watches the sum of both losses over all speakers; ours only validation."""
    if len(history) <= recipe.stop_patience:
        return False
    if recipe.stopping == "best_epoch":
        return len(history) - _best_epoch(history, recipe) >= recipe.stop_patience
    recent = history[-recipe.stop_patience - 1 :]
    training = np.diff([speakers * (epoch.depression + epoch.speaker) for epoch in recent])
    validation = np.diff([epoch.validation for epoch in recent])
    return bool(all(abs(training) < recipe.stop_epsilon) or all(training > 0) or all(validation > 0))


def network_logits(network: Network, visits: Sequence[VisitFeatures], loader: Loader) -> list[Tensor]:
    """Each visit's segment logits."""
    network.eval()
    segments = (loader.load(visit, number) for visit in visits for number in range(len(visit)))
    logits = []
    while batch := list(itertools.islice(segments, _SCORING_BATCH)):
        logits.append(network.score(collate(batch, loader.device)))
    return list(torch.cat(logits).cpu().split([len(visit) for visit in visits]))


def _validation_loss(
    network: Network, visits: Sequence[VisitFeatures], weights: np.ndarray | None, loader: Loader
) -> float:
    """Lines 20 to 27 of Algorithm 1. Mixed batches weigh the visits, and so must their validation."""
    labels = np.array([visit.label for visit in visits])
    losses = [
        nn.functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label)).item()
        for logits, label in zip(network_logits(network, visits, loader), labels, strict=True)
    ]
    return float(np.average(losses, weights=weights))


def _standardise(network: Network, visits: Sequence[VisitFeatures], loader: Loader) -> None:
    for modality, encoder in network.featurizer.encoders.items():
        frames = (torch.cat([each[modality] for each in loader.load_all(visit)]).double() for visit in visits)
        mean, square = torch.stack([torch.stack([each.mean(0), each.square().mean(0)]) for each in frames]).mean(0)
        encoder.get_buffer("mean").copy_(mean)
        encoder.get_buffer("deviation").copy_((square - mean**2).clamp(min=1e-6).sqrt())
