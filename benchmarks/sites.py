"""Ties the site to the label 80:20 in training, and tests unseen speakers with that tie kept and reversed.

    python -m benchmarks.sites manifest.csv --out DIR [--seed 100]

Each speaker is recorded at each simulated site. Every ordered pair of sites is tried, by five-fold cross-validation
with its own seed. A test speaker is scored at both sites, and the two scores are weighted 80:20 or 20:80.
"""

import csv
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.io import wavfile
from sklearn.metrics import roc_auc_score

from benchmarks.recipe import prepare
from scripts.sites import SITES
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE
from voxscreen.training.corpus.read import read_usable
from voxscreen.training.fitting.crossval import mean_logit
from voxscreen.training.folds import make_splits, split_problems
from voxscreen.training.voices.hearing import decode_visit


def record_everywhere(corpus: Path, out: Path) -> Path:
    rows = [("speaker", "visit", "site", "audio", "label", "patient_speech")]
    for number, visit in enumerate(read_usable(corpus, split_problems, None).visits):
        samples = decode_visit(visit, ScoringSettings()).samples
        for name, site in SITES.items():
            wavfile.write(out / f"{number}-{name}.wav", SAMPLE_RATE, site.record(samples, number))
            rows.append((visit.speaker, name, name, f"{number}-{name}.wav", visit.label, "all"))
    with (out / "sites.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return out / "sites.csv"


def cross_validate(workspace, config, features, sites: tuple[str, str], seed: int) -> list[float]:
    """`sites` are the usual one of controls and that of patients. Returns the AUC and accuracy, kept and reversed."""
    versions = [[each for each in features.visits if each.visit.site == site] for site in sites]
    people, rng, scored = [each.visit for each in versions[0]], np.random.default_rng(seed), []
    for split in make_splits(people, seed):
        places = np.array([each.label for each in people])
        for label in (0, 1):
            members = [index for index in split.fit + split.validation if people[index].label == label]
            places[rng.permutation(members)[: round(len(members) / 5)]] = 1 - label
        visits = [versions[place][index] for index, place in enumerate(places)]
        run = workspace.cross_validation(replace(features, visits=visits), config, seed)
        model = run.load(run.fold(split, workspace.progress))
        tested = [(place, versions[place][index]) for index in split.test for place in (0, 1)]
        scored += [(each.label, mean_logit([model], each), place == each.label) for place, each in tested]
    labels, logits, usual = np.transpose(scored)
    ties = (0.2 + 0.6 * usual, 0.8 - 0.6 * usual)
    aucs = [roc_auc_score(labels, logits, sample_weight=weights) for weights in ties]
    return aucs + [np.average((logits > 0) == labels, weights=weights) for weights in ties]


def main(corpus: Path, out: Annotated[Path, typer.Option()], seed: int = 100) -> None:
    out.mkdir(parents=True, exist_ok=True)
    manifest = record_everywhere(corpus, out)
    print(f"{'':40}AUC kept, reversed; accuracy kept, reversed")
    for setting in ("domain_blind=true", "domain_blind=false"):
        prepared, rows = prepare(manifest, out, ["language=en", setting]), []
        for number, sites in enumerate(permutations(SITES, 2)):
            rows.append(cross_validate(*prepared, sites, seed + number))
            print(f"{setting:20}{' '.join(sites):20}", *(f"{value:.3f}" for value in rows[-1]), flush=True)
        print(f"{setting:20}{'mean':20}", *(f"{value:.3f}" for value in np.mean(rows, axis=0)), flush=True)


if __name__ == "__main__":
    typer.run(main)
