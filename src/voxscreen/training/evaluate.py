"""`voxscreen evaluate`: test a finished bundle on another corpus."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from voxscreen.bundle import Bundle, OutsideEvaluation
from voxscreen.errors import BadInput
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.self_check import check_bundle
from voxscreen.stats.metrics import Prediction
from voxscreen.training.audit.effects import measure_effects
from voxscreen.training.audit.robustness import audit_robustness
from voxscreen.training.audit.shortcuts import audit_shortcuts
from voxscreen.training.corpus.visits import Corpus, raise_problems
from voxscreen.training.features.stored import fingerprint
from voxscreen.training.fitting.crossval import visit_logits
from voxscreen.training.folds import class_problems, make_splits
from voxscreen.training.report.findings import Findings
from voxscreen.training.report.render import write_results
from voxscreen.training.workspace import MOST_LEFT_OUT, Workspace

_FOLD = "all"


def evaluate(bundle: Bundle, corpus: Corpus, workspace: Workspace, *, robustness_speakers: int) -> Findings:
    """Every speaker whom the bundle has not learnt from is a test speaker, whatever folds the corpus has."""
    spec, thresholds, progress = bundle.spec, bundle.contents.thresholds, workspace.progress
    workspace.protect_training()
    if corpus.text_only and spec.modality != "text":
        raise BadInput("This bundle listens to audio, and the corpus has only text.")
    if corpus.language not in (None, spec.language):
        raise BadInput(f"This bundle knows the language {spec.language!r}, and the corpus is in {corpus.language!r}.")
    corpus, seen, flattered = _without_seen(corpus, bundle)
    ensemble = Ensemble(bundle, workspace.settings)
    models = ensemble.models
    features = workspace.extract(corpus, spec, class_problems, bundle)
    check_bundle(bundle, models, features.cache.extractor, features.cache.listen)
    logits = [visit_logits(models, visit) for visit in progress.track(features.visits, description="Scoring")]
    visits = [each.visit for each in features.visits]
    known = [ensemble.knows(list(map(each.pooled_of, range(len(each)))), each.drowned) for each in features.visits]
    predictions = [
        Prediction(visit, _FOLD, fmean(own), thresholds.decide(fmean(own), familiar=familiar), familiar, own)
        for visit, own, familiar in zip(visits, logits, known, strict=True)
    ]
    splits = make_splits([replace(visit, fold=None) for visit in visits], seed=0)
    learnt = bundle.contents.training.get("label")
    findings = Findings(
        corpus=corpus,
        spec=spec,
        demo=bundle.demo,
        thresholds=thresholds,
        predictions=predictions,
        features=features,
        shortcuts=audit_shortcuts(features.visits, splits, [predictions[i] for split in splits for i in split.test]),
        robustness=audit_robustness(
            predictions, {_FOLD: models}, count=robustness_speakers, features=features, progress=progress
        ),
        settings={"terms of the bundle's corpus": bundle.contents.training.get("terms"), **spec.model_dump()},
        seen_in_training=seen,
        learnt_label=None if learnt == "diagnosis" else learnt,
        flattered=flattered,
        effects=measure_effects(features.visits, models),
    )
    write_results(workspace.out, findings, bundle.id)
    if not (flattered or bundle.demo):
        _leave_with(bundle, findings, workspace.out)
    return findings


def _leave_with(bundle: Bundle, findings: Findings, out: Path) -> None:
    """`models add` reads it from the bundle's folder, so that a poor result cannot be overlooked."""
    corpus = fingerprint(sorted((each.visit.digest, each.label) for each in findings.predictions))[:12]
    record = OutsideEvaluation(**dict(findings.evaluation), bundle=bundle.id, corpus=corpus)
    (out / record.file_name).write_text(record.model_dump_json(indent=1), encoding="utf-8")
    with suppress(OSError):  # a bundle may be read-only, and then `models attach` takes the other copy
        (bundle.folder / record.file_name).write_text(record.model_dump_json(indent=1), encoding="utf-8")


def _without_seen(corpus: Corpus, bundle: Bundle) -> tuple[Corpus, int, bool]:
    """Also return how many speakers were seen, and whether they are scored anyway.

    They are if this is the training corpus itself, in which only those whom training left out are new.
    """
    marks = set(bundle.contents.seen)
    seen = {visit.speaker for visit in corpus.visits if visit.marks & marks}
    unseen = [visit for visit in corpus.visits if visit.speaker not in seen]
    if seen and (problems := class_problems(unseen)):
        if len(unseen) <= MOST_LEFT_OUT * len(corpus.visits):
            return corpus, len(seen), True
        raise_problems([f"{len(seen)} speakers were in the bundle's training corpus, and are left out.", *problems])
    undecodable = {visit.name: corpus.undecodable[visit.name] for visit in unseen if visit.name in corpus.undecodable}
    return replace(corpus, visits=unseen, undecodable=undecodable), len(seen), False
