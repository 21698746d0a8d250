"""Measures what worse recordings do to held-out speakers' scores, with the recipe's rerecordings and without.

python -m benchmarks.conditions manifest.csv --out DIR [--seeds 3]
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import signal

from benchmarks.recipe import prepare
from voxscreen.models.ensemble import FoldModel
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE
from voxscreen.training.audit.robustness import lossy_coding, noise
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.features.cache import Degrade, FeatureCache
from voxscreen.training.fitting.crossval import mean_logit


def draws(samples: np.ndarray) -> np.random.Generator:
    return np.random.default_rng(len(samples))


def mixed(samples: np.ndarray, other: np.ndarray, below_db: float) -> np.ndarray:
    return samples + other * samples.std() / other.std() * 10 ** (-below_db / 20)


def rumble(samples: np.ndarray) -> np.ndarray:
    return mixed(samples, signal.lfilter([1], [1, -0.992], draws(samples).normal(size=len(samples))), 15)


def reverberation(samples: np.ndarray) -> np.ndarray:
    tail = draws(samples).normal(size=6400) * np.logspace(0, -3, 6400)
    return signal.fftconvolve(samples, np.r_[1, 0.7 * tail / np.linalg.norm(tail)])[: len(samples)]


def babble(samples: np.ndarray) -> np.ndarray:
    """Eight copies of the speech, backwards and at other speeds."""
    places = np.arange(len(samples))
    voices = (np.interp(-speed * places, places, samples, period=len(samples)) for speed in np.linspace(0.8, 1.3, 8))
    return mixed(samples, sum(voices), 20)


def typing(samples: np.ndarray) -> np.ndarray:
    rng = draws(samples)
    strokes = rng.normal(size=len(samples)) * (rng.random(len(samples)) < 4 / SAMPLE_RATE)
    click = rng.normal(size=300) * np.logspace(0, -2, 300)
    return mixed(samples, signal.fftconvolve(strokes, click, "same"), 18)


def logit_of(model: FoldModel, cache: FeatureCache, visit: Visit, degrade: Degrade | None) -> float:
    """Not a number if the degraded recording is refused."""
    try:
        return mean_logit([model], cache.extract(visit, degrade))
    except Unscorable:
        return np.nan


def main(corpus: Path, out: Annotated[Path, typer.Option()], seeds: int = 3) -> None:
    for setting in ("rerecordings=0", "recipe=default"):
        workspace, config, features = prepare(corpus, out, ["language=en", setting])
        runs = [workspace.cross_validation(features, config, seed) for seed in range(seeds)]
        folds = [(run.load(run.fold(split, workspace.progress)), split.test) for run in runs for split in run.splits]
        tested = [(model, features.visits[index].visit) for model, test in folds for index in test]
        labels = np.array([visit.label for _, visit in tested])
        print(f"{setting}: refused and wrong of {len(tested)}, and the shift of the mean logit: median, largest")
        for degrade in (None, noise, rumble, reverberation, babble, typing, lossy_coding):
            logits = np.array([logit_of(model, features.cache, each, degrade) for model, each in tested])
            if degrade is None:
                clean = logits
            shifts, name = np.abs(logits - clean), degrade.__name__ if degrade else "clean"
            refused = np.isnan(logits)
            counts = f"{refused.sum():>3}{np.sum(((logits > 0) != labels) & ~refused):>3}"
            print(f"  {name:<15}{counts}{np.nanmedian(shifts):6.2f}{np.nanmax(shifts):6.2f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
