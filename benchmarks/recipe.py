"""Cross-validates a recipe over several seeds, on a corpus's own labels or on shuffled ones.

    python -m benchmarks.recipe manifest.csv --out DIR [--seeds 3] [--shuffle] [--set KEY=VALUE]...

It uses the tiny preset, in English unless you set the language.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from voxscreen.settings import ScoringSettings
from voxscreen.stats import metrics
from voxscreen.training.config import Config, configure, parse_assignments, pin_models
from voxscreen.training.corpus.read import read_corpus
from voxscreen.training.corpus.visits import raise_problems
from voxscreen.training.folds import split_problems
from voxscreen.training.workspace import Features, Workspace


def prepare(path: Path, out: Path, assignments: list[str]) -> tuple[Workspace, Config, Features]:
    workspace = Workspace(out, None, ScoringSettings(), Progress(disable=True))
    corpus = read_corpus(path, workspace.settings, split_problems)
    raise_problems(corpus.problems)
    config = pin_models(configure(corpus, "tiny", parse_assignments(assignments)), corpus)
    return workspace, config, workspace.extract(corpus, config.spec, split_problems)


def shuffled(features: Features, seed: int) -> Features:
    labels = np.random.default_rng([seed, 9]).permutation([each.label for each in features.visits]).tolist()
    pairs = zip(features.visits, labels, strict=True)
    return replace(features, visits=[replace(one, visit=replace(one.visit, label=label)) for one, label in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--set", action="append", default=["language=en"])
    options = parser.parse_args()

    workspace, config, features = prepare(options.corpus, options.out, options.set)
    print("seed", "accuracy", "AUC", "Brier", "abstained", "network's AUC", "beats chance", sep="\t")
    rows = []
    for seed in range(options.seeds):
        run = workspace.cross_validation(shuffled(features, seed) if options.shuffle else features, config, seed)
        folds = [run.fold(split, workspace.progress) for split in run.splits]
        predictions = run.predictions(folds)
        found = metrics.figures(predictions) | metrics.outcome_figures(predictions)
        logits = [logit for fold in folds for logit in fold.record.network_logits]
        network = metrics.auc(predictions, logits)
        estimates = (found["accuracy"], found["auc"], metrics.brier(predictions), found["abstained"], network)
        rows.append([*(each.value for each in estimates), found["auc"].low > 0.5])
        print(seed, *(f"{value:.3f}" for value in rows[-1]), sep="\t", flush=True)
    print("mean", *(f"{value:.3f}" for value in np.mean(rows, axis=0)), sep="\t")


if __name__ == "__main__":
    main()
