"""`voxscreen evaluate`: test a finished bundle on another corpus."""

from dataclasses import replace

from voxscreen.bundle import Bundle
from voxscreen.errors import BadInput
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.self_check import check_bundle
from voxscreen.training.audit.robustness import audit_robustness
from voxscreen.training.audit.shortcuts import audit_shortcuts
from voxscreen.training.corpus.speakers import Corpus
from voxscreen.training.fitting.crossval import mean_logit
from voxscreen.training.folds import class_problems, make_splits
from voxscreen.training.metrics import Prediction
from voxscreen.training.report.findings import Findings
from voxscreen.training.report.render import write_results
from voxscreen.training.workspace import Workspace

_FOLD = "all"


def evaluate(bundle: Bundle, corpus: Corpus, workspace: Workspace, *, robustness_speakers: int) -> Findings:
    """Every speaker is a test speaker, whatever folds the corpus has."""
    spec, thresholds, progress = bundle.spec, bundle.contents.thresholds, workspace.progress
    workspace.protect_training()
    if corpus.text_only and spec.modality != "text":
        raise BadInput("This bundle listens to audio, and the corpus has only text.")
    if corpus.language not in (None, spec.language):
        raise BadInput(f"This bundle knows the language {spec.language!r}, and the corpus is in {corpus.language!r}.")
    ensemble = Ensemble(bundle, workspace.settings)
    models = ensemble.models
    features = workspace.extract(corpus, spec, class_problems, bundle)
    check_bundle(bundle, models, features.cache.extractor, features.cache.listen)
    logits = [mean_logit(models, speaker) for speaker in progress.track(features.speakers, description="Scoring")]
    speakers = [each.speaker for each in features.speakers]
    known = [ensemble.knows(list(map(each.pooled_of, range(len(each)))), each.drowned) for each in features.speakers]
    predictions = [
        Prediction(speaker, _FOLD, logit, thresholds.decide(logit, familiar=familiar), familiar)
        for speaker, logit, familiar in zip(speakers, logits, known, strict=True)
    ]
    splits = make_splits([replace(speaker, fold=None) for speaker in speakers], seed=0)
    seen = set(bundle.contents.seen)
    findings = Findings(
        corpus=corpus,
        spec=spec,
        demo=bundle.demo,
        thresholds=thresholds,
        predictions=predictions,
        left_out=features.left_out,
        too_brief=features.too_brief,
        shortcuts=audit_shortcuts(features.speakers, splits, [logits[i] for split in splits for i in split.test]),
        robustness=audit_robustness(
            predictions, {_FOLD: models}, count=robustness_speakers, cache=features.cache, progress=progress
        ),
        settings={"terms of the bundle's corpus": bundle.contents.training.get("terms"), **spec.model_dump()},
        seen_in_training=sum(bool(speaker.marks & seen) for speaker in speakers),
    )
    write_results(workspace.out, findings, bundle.id)
    return findings
