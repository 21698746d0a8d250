"""`voxscreen train`: cross-validate, audit, and write the bundle and the report."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from safetensors.torch import save

from voxscreen.bundle import (
    CONTENTS,
    MODEL_CARD,
    Bundle,
    Contents,
    FamiliarRange,
    Thresholds,
    read_bundle,
    seal_bundle,
)
from voxscreen.errors import BadInput
from voxscreen.models.self_check import record_check
from voxscreen.training.audit.effects import measure_effects
from voxscreen.training.audit.probe import probe_speakers
from voxscreen.training.audit.robustness import audit_robustness
from voxscreen.training.audit.shortcuts import audit_shortcuts
from voxscreen.training.config import configure, pin_models
from voxscreen.training.corpus.visits import Corpus
from voxscreen.training.fitting.crossval import CrossValidation
from voxscreen.training.fitting.familiar_range import fit_familiarity
from voxscreen.training.report.findings import Findings
from voxscreen.training.report.render import render, write_results
from voxscreen.training.workspace import Features, Workspace

MOMENTS = "familiar-range.safetensors"


def train(corpus: Corpus, workspace: Workspace, *, preset: str, overrides: Mapping[str, str], seed: int) -> Findings:
    if workspace.bundle.exists() and not (workspace.bundle / CONTENTS).is_file():
        raise BadInput(f"{workspace.bundle} is not a bundle, and would be replaced by one. Choose another --out.")
    config = pin_models(configure(corpus, preset, overrides), corpus)
    reporting, progress = config.reporting, workspace.progress
    features = workspace.extract(corpus, config.spec, config.check)
    run = workspace.cross_validation(features, config, seed)
    folds = [run.fold(split, progress) for split in progress.track(run.splits, description="Folds")]
    predictions = run.predictions(folds)
    models = {fold.split.fold: [run.load(fold)] for fold in folds}
    findings = Findings(
        corpus=replace(corpus, terms=reporting.terms or corpus.terms),
        spec=config.spec,
        demo=reporting.demo,
        thresholds=Thresholds(
            negative=fmean(fold.record.thresholds.negative for fold in folds),
            positive=fmean(fold.record.thresholds.positive for fold in folds),
        ),
        predictions=predictions,
        features=features,
        shortcuts=audit_shortcuts(run.visits, run.splits, predictions),
        robustness=audit_robustness(
            predictions, models, count=reporting.robustness_speakers, features=features, progress=progress
        ),
        settings={"seed": seed, **config.flat()},
        folds=folds,
        effects=measure_effects(run.visits, [model for (model,) in models.values()]),
        probe=probe_speakers(run, folds[0], progress) if reporting.probe else None,
    )
    bundle = _write_bundle(workspace.bundle, run, findings, features)
    write_results(workspace.out, findings, bundle.id, run=seed)
    return findings


def _write_bundle(folder: Path, run: CrossValidation, findings: Findings, features: Features) -> Bundle:
    """Build it beside `folder`, so that an interruption never leaves half of one run and half of another."""
    part = folder.with_suffix(".part")
    shutil.rmtree(part, ignore_errors=True)
    part.mkdir()
    names = [f"fold-{number + 1}.safetensors" for number in range(len(findings.folds))]
    for name, fold in zip(names, findings.folds, strict=True):
        shutil.copyfile(fold.weights, part / name)
    render(MODEL_CARD, part / MODEL_CARD, found=findings)
    models = [run.load(fold) for fold in findings.folds]
    familiarity = fit_familiarity(run.visits)
    (part / MOMENTS).write_bytes(save(familiarity.moments))
    contents = Contents(
        demo=findings.demo,
        spec=findings.spec,
        architecture=run.config.architecture,
        widths=run.widths,
        weights=names,
        thresholds=findings.thresholds,
        evaluation=findings.evaluation,
        min_bandwidth_hz=features.min_bandwidth_hz,
        self_check=record_check(part, findings.spec, models, features.cache.extractor, features.cache.listen),
        familiar_range=FamiliarRange(limits=familiarity.limits, moments=MOMENTS),
        seen=sorted({mark for each in run.visits for mark in each.visit.marks}),
        training={
            "recipe": {"name": run.config.recipe_name, "seed": run.seed, **run.config.recipe.model_dump()},
            "corpus": findings.corpus.layout,
            "label": findings.corpus.label_rule and str(findings.corpus.label_rule),
            "folds": run.config.testing.folds,
            "terms": findings.corpus.terms,
            "warnings": findings.warnings,
            "cautions": [each.model_dump(exclude_defaults=True) for each in findings.cautions],
        },
    )
    seal_bundle(part, contents)
    shutil.rmtree(folder, ignore_errors=True)
    return read_bundle(part.rename(folder))
