"""How much of a speaker's identity is left in the latent features, with the adversary and without."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from rich.progress import Progress
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from voxscreen.estimates import Estimate
from voxscreen.models.network import collate
from voxscreen.stats.metrics import bounded_mean
from voxscreen.training.corpus.visits import count_speakers
from voxscreen.training.fitting.crossval import CrossValidation, Fold

_MOST_SEGMENTS = 4  # of each speaker


@dataclass(frozen=True)
class Probe:
    """The share of excerpts whose speaker a fresh linear classifier names, among one fold's fitting speakers."""

    speakers: int
    with_adversary: Estimate
    without_adversary: Estimate


def probe_speakers(run: CrossValidation, fold: Fold, progress: Progress) -> Probe:
    """Fits `fold` once more, from the same seed, with the adversary switched the other way."""
    recipe = run.config.recipe
    twin = run.fold(fold.split, progress, recipe.model_copy(update={"adversary": not recipe.adversary}))
    with_, without = (fold, twin) if recipe.adversary else (twin, fold)
    return Probe(
        count_speakers(run.visits[index].visit for index in fold.split.fit),
        _identify(run, with_),
        _identify(run, without),
    )


@torch.no_grad()
def _identify(run: CrossValidation, fold: Fold) -> Estimate:
    """Segments are halved, so that a speaker with only one has an excerpt to learn from and one to be named by."""
    featurizer = run.load(fold).network.featurizer
    earlier, later, owners = [], [], []
    for index in fold.split.fit:
        visit = run.visits[index]
        segments = [run.loader.load(visit, number) for number in range(min(len(visit), _MOST_SEGMENTS))]
        halves = [{name: each[name].chunk(2)[half] for name in each} for each in segments for half in (0, -1)]
        first, second = featurizer(collate(halves, run.loader.device)).cpu().chunk(2)
        earlier.append(first)
        later.append(second)
        owners += [visit.visit.speaker] * len(segments)
    classifier = make_pipeline(StandardScaler(), RidgeClassifier(alpha=featurizer.width / 10))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that there are many classes for the rows
        named = classifier.fit(np.concatenate(earlier), owners).predict(np.concatenate(later))
    return bounded_mean(
        np.mean(named == np.array(owners)), len(set(owners))
    )  # one speaker's excerpts are not independent
