"""`voxscreen study`: cross-validate every variant of a table several times, and compare them."""

import itertools
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from voxscreen.errors import BadInput
from voxscreen.stats import metrics
from voxscreen.stats.metrics import Prediction
from voxscreen.stats.paired import mcnemar
from voxscreen.tables import read_text
from voxscreen.training.config import configure, parse_assignments, pin_models
from voxscreen.training.corpus import androids
from voxscreen.training.corpus.files import read_file
from voxscreen.training.corpus.visits import Corpus, count_speakers
from voxscreen.training.published import STUDIES, Study, Variant
from voxscreen.training.report.findings import by_folds, values
from voxscreen.training.report.render import render
from voxscreen.training.report.tables import prediction_record, write_json, write_records
from voxscreen.training.workspace import Workspace

_MOST_VARIANTS = 1000


def read_study(name: str) -> Study:
    """A study of the paper, or a TOML file that gives a list of values for each setting to vary."""
    if name in STUDIES:
        return STUDIES[name]
    path = Path(name)
    if not path.is_file():
        raise BadInput(f"There is no study {name!r}. Choose from {', '.join(STUDIES)}, or name a TOML file.")
    try:
        table = tomllib.loads(read_text(read_file(path), name=path.name))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path.name} is not TOML: {error}. A line looks like `reversal = [0.3, 1]`.") from error
    axes = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    grid = list(itertools.islice(itertools.product(*axes.values()), _MOST_VARIANTS + 1))
    if not axes or not 0 < len(grid) <= _MOST_VARIANTS:
        raise BadInput(f"{path.name} must give from 1 to {_MOST_VARIANTS} combinations of settings.")
    assignments = ([f"{key}={value}" for key, value in zip(axes, row, strict=True)] for row in grid)
    return Study(path.stem, {}, [Variant(parse_assignments(each)) for each in assignments])


def run_study(
    study: Study,
    corpus: Corpus,
    workspace: Workspace,
    *,
    preset: str,
    overrides: Mapping[str, str],
    seeds: Sequence[int],
) -> Path:
    """Return the path of the tables."""
    workspace.protect_training()
    variants = study.narrowed(overrides)
    configs = [configure(corpus, preset, {**study.base, **overrides, **variant.settings}) for variant in variants]
    configs = [pin_models(config, corpus) for config in configs]  # a model that cannot be had stops it now, not later
    progress = workspace.progress
    task = progress.add_task("Runs", total=len(variants) * len(seeds))
    results = []
    left_out: dict[str, str] = {}
    for config in configs:
        features = workspace.extract(corpus, config.spec, config.check)
        left_out |= features.left_out
        runs = []
        for seed in seeds:
            run = workspace.cross_validation(features, config, seed)
            runs.append(run.predictions([run.fold(split, progress) for split in run.splits]))
            progress.advance(task)
        results.append(runs)

    rows = [
        {"variant": variant.name, "published": variant.published if corpus.layout == androids.LAYOUT else None}
        | _compare(runs, results[0])
        | {"settings": config.flat()}
        for variant, config, runs in zip(variants, configs, results, strict=True)
    ]
    summary = {
        "study": study.title,
        "seeds": list(seeds),
        "rows": rows,
        "left_out": left_out,
        "notes": corpus.notes + features.voices.notes,
    }
    write_json(workspace.out / "study.json", summary)
    records = [
        prediction_record(each, run=seed, variant=variant.name)
        for variant, runs in zip(variants, results, strict=True)
        for seed, predictions in zip(seeds, runs, strict=True)
        for each in predictions
    ]
    write_records(workspace.out / "predictions.csv", records)
    tables = workspace.out / "study.md"
    corpus = replace(corpus, terms=configs[0].reporting.terms or corpus.terms)
    render(
        tables.name,
        tables,
        **summary,
        corpus=corpus,
        speakers=count_speakers(corpus.visits),
        preset=preset,
        common={**study.base, **overrides},
    )
    return tables


def _compare(runs: Sequence[list[Prediction]], reference: Sequence[list[Prediction]]) -> dict[str, Any]:
    """As in the paper, a run's figure is the mean of its folds'."""
    figures = [[values(metrics.figures(fold)) for fold in by_folds(run).values()] for run in runs]
    spread = {}
    for name in ("accuracy", "precision", "recall", "f1", "auc"):
        by_run = [[value for fold in folds if (value := fold[name]) is not None] for folds in figures]
        means = [fmean(folds) for folds in by_run if folds]
        spread[name] = {
            "mean": fmean(means) if means else None,
            "sd_runs": _deviation(means),
            "sd_folds": _deviation([value for folds in by_run for value in folds]),
        }
    return {
        "figures": spread,
        "confusion": metrics.confusion([each for run in runs for each in run]),
        "mcnemar_p": [mcnemar(first, second) for first, second in zip(reference, runs, strict=True)],
    }


def _deviation(sample: Sequence[float]) -> float | None:
    return stdev(sample) if len(sample) > 1 else None
