"""Speakers with small made-up features, for testing training without any pretrained model."""

import numpy as np
import torch
from rich.progress import Progress

from voxscreen.bundle import Thresholds
from voxscreen.models.features.extractor import POOLED, SegmentFeatures
from voxscreen.models.features.ngrams import describe_ngrams
from voxscreen.stats.metrics import Prediction
from voxscreen.training.config import configure
from voxscreen.training.corpus.visits import Corpus, Visit
from voxscreen.training.domains import Design
from voxscreen.training.features.stored import read_features, write_features
from voxscreen.training.fitting.crossval import CrossValidation

WIDTH = 6
QUIET = Progress(disable=True)
SMALL = {f"{layer}_hidden": "8" for layer in ("audio", "text", "attention", "cross", "head")}
QUICK = SMALL | {"max_epochs": "2", "warmup_epochs": "1", "learning_rate": "0.01"}


def segment(seed, shift=0.0, frames=12, width=WIDTH):
    """Noise around `shift`, with a number of tokens and of unpadded frames that depends on the seed."""
    rng = np.random.default_rng(seed)

    def noise(*shape):
        return torch.tensor(rng.normal(size=(*shape, width)) + shift, dtype=torch.float32)

    pooled = {name: noise() for name in ("whisper", "prosody", "text", "wording")}
    pooled["ngrams"] = torch.from_numpy(describe_ngrams(["some words"])[0])
    return SegmentFeatures(noise(frames), int(rng.integers(1, frames + 1)), noise(rng.integers(2, 9)), pooled)


def visits(folder, count=20, signal=1.0, seed=0):
    """Odd speakers have label 1, and features that are higher by `signal`. Every voice has an offset of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    made = []
    for number in range(count):
        visit = Visit(f"s{number}", number % 2, fold=str(number // 2 % 5))
        shift = signal * visit.label + rng.normal(0, 0.3, WIDTH)
        features = [segment([seed, number, index], shift) for index in range(2 + number % 3)]
        files = {modality: folder / f"{modality}-{seed}-{signal}-{number}" for modality in POOLED}
        write_features(files, features, ["some words"] * len(features))
        made.append(read_features(visit, files))
    return made


def cross_validation(stored, folder, seed=0, device="cpu", **settings):
    config = configure(Corpus("manifest", ""), "tiny", QUICK | settings)
    return CrossValidation(stored, config, seed=seed, folder=folder, device=torch.device(device))


def all_folds(run):
    return [run.fold(split, QUIET) for split in run.splits]


def predictions(pairs, band=0):
    """Of one speaker for each (label, logit)."""
    decide = Thresholds(negative=-band, positive=band).decide
    return [Prediction(Visit(str(n), label), "1", logit, decide(logit)) for n, (label, logit) in enumerate(pairs)]


def design(labels, sites=None):
    sites = [None] * len(labels) if sites is None else map(str, sites)
    return Design.of(
        [Visit(str(n), int(label), site=site) for n, (label, site) in enumerate(zip(labels, sites, strict=True))]
    )
