"""Gathers what a run has found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from voxscreen.bundle import Evaluation, Thresholds
from voxscreen.estimates import Estimate, Figures, predictive_values
from voxscreen.result import Caution
from voxscreen.spec import Spec
from voxscreen.stats import metrics
from voxscreen.stats.metrics import Prediction
from voxscreen.stats.paired import auc_lead
from voxscreen.training.audit.effects import Effect
from voxscreen.training.audit.probe import Probe
from voxscreen.training.audit.robustness import Robustness
from voxscreen.training.audit.shortcuts import Shortcut
from voxscreen.training.corpus.visits import Corpus, count_speakers, describe_classes
from voxscreen.training.features.stored import VisitFeatures
from voxscreen.training.fitting.crossval import Fold
from voxscreen.training.report.cautions import cautions_of
from voxscreen.training.workspace import Features

_PREVALENCES = (0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Findings:
    corpus: Corpus
    spec: Spec
    demo: bool
    thresholds: Thresholds
    predictions: list[Prediction]
    features: Features
    shortcuts: dict[str, Shortcut]
    robustness: dict[str, Robustness]
    settings: dict[str, Any]
    folds: list[Fold] = field(default_factory=list)
    """Empty when a finished bundle was evaluated."""
    probe: Probe | None = None
    seen_in_training: int = 0
    """Speakers of an evaluated corpus. They are left out, unless it is the training corpus itself."""
    learnt_label: str | None = None
    """The rule of an evaluated bundle."""
    flattered: bool = False
    """Whether those speakers were scored anyway."""
    effects: dict[str, Effect] = field(default_factory=dict)

    @cached_property
    def pooled(self) -> Figures:
        outcomes = metrics.outcome_figures(self.predictions)
        return metrics.figures(self.predictions) | {"brier": metrics.brier(self.predictions)} | outcomes

    @property
    def speakers(self) -> int:
        return count_speakers(each.visit for each in self.predictions)

    @property
    def positives(self) -> int:
        """Speakers with label 1 at some visit."""
        return count_speakers((each.visit for each in self.predictions), 1)

    @property
    def classes(self) -> str:
        return describe_classes([each.visit for each in self.predictions])

    @property
    def evaluation(self) -> Evaluation:
        pooled = {name: each.value for name, each in self.pooled.items() if each}
        return Evaluation(
            speakers=self.speakers, positives=self.positives, pooled=pooled, intervals=intervals(self.pooled)
        )

    @property
    def larger_class(self) -> float:
        """Its share, which is the accuracy of always giving one answer."""
        return max(map(len, metrics.by_class(self.predictions))) / len(self.predictions)

    @property
    def left_out(self) -> dict[str, str]:
        return self.features.left_out

    @property
    def notes(self) -> list[str]:
        return self.corpus.notes + self.features.voices.notes

    @cached_property
    def tested(self) -> list[VisitFeatures]:
        """In the order of the predictions."""
        named = {each.visit.name: each for each in self.features.visits}
        return [named[each.visit.name] for each in self.predictions]

    @property
    def severity(self) -> float | None:
        """Spearman's correlation between the logit and the questionnaire's total."""
        pairs = [(each.mean_logit, each.visit.score) for each in self.predictions if each.visit.score is not None]
        return float(stats.spearmanr(pairs).statistic) if pairs and np.ptp(pairs, axis=0).all() else None

    @cached_property
    def clinical_encoder(self) -> Figures | None:
        """The AUC of its own score on the same visits, and the model's lead over that."""
        if self.spec.clinical_encoder is None:
            return None
        scores = [each.clinical_score or 0 for each in self.tested]
        return {"auc": metrics.auc(self.predictions, scores), "lead": auc_lead(self.predictions, scores)[0]}

    @property
    def predictive_values(self) -> dict[float, Figures]:
        """By prevalence. A demo has none, since it predicts nothing about anybody."""
        return {} if self.demo else {share: predictive_values(self.pooled, share) for share in _PREVALENCES}

    @property
    def network_auc(self) -> Estimate | None:
        """Of the network without the heads."""
        logits = [logit for fold in self.folds for logit in fold.record.network_logits]
        return metrics.auc(self.predictions, logits) if logits else None

    @property
    def named_folds(self) -> list[tuple[str, list[Prediction]]]:
        """A fold of one speaker shows their label, so it loses its name, which may be their id, and its place."""
        folds = by_folds(self.predictions)
        alone = sorted(
            (group for group in folds.values() if len({*metrics.speakers_of(group)}) == 1),
            key=lambda group: group[0].mean_logit,
        )
        return [(name, group) for name, group in folds.items() if group not in alone] + [
            ("one speaker", x) for x in alone
        ]

    @cached_property
    def cautions(self) -> list[Caution]:
        return list(cautions_of(self))

    @property
    def warnings(self) -> list[str]:
        return [each.message for each in self.cautions]

    def summary(self) -> dict[str, Any]:
        """The content of metrics.json."""
        fitted = {
            fold.split.fold: fold.record.model_dump(include={"shares", "thresholds"})
            | {"epochs": len(fold.record.history)}
            for fold in self.folds
        }
        folds = [{"fold": name, **describe(group), **fitted.get(group[0].fold, {})} for name, group in self.named_folds]
        return {
            "speakers": self.speakers,
            "visits": len(self.predictions),
            "positives": self.positives,
            "pooled": values(self.pooled),
            "intervals": intervals(self.pooled),
            "label": self.corpus.label_rule and str(self.corpus.label_rule),
            "severity_correlation": self.severity,
            "clinical_encoder": self.clinical_encoder,
            "effects": {name: asdict(each) for name, each in self.effects.items()},
            "confusion": metrics.confusion(self.predictions),
            "folds": folds,
            "network_auc": self.network_auc,
            "thresholds": self.thresholds.model_dump(),
            "predictive_values": self.predictive_values,
            "subgroups": {
                trait: {name: describe(members) for name, members in groups.items()}
                for trait, groups in metrics.subgroups(self.predictions).items()
            },
            "shortcuts": {name: asdict(each) for name, each in self.shortcuts.items()},
            "robustness": {name: asdict(each) for name, each in self.robustness.items()},
            "probe": self.probe and asdict(self.probe),
            "left_out": self.left_out,
            "seen_in_training": self.seen_in_training,
            "notes": self.notes,
            "warnings": self.warnings,
            "settings": self.settings,
        }


def by_folds(predictions: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    folds = defaultdict(list)
    for each in predictions:
        folds[each.fold].append(each)
    return folds


def describe(predictions: Sequence[Prediction]) -> dict[str, Any]:
    found = metrics.figures(predictions)
    return {"speakers": len({*metrics.speakers_of(predictions)}), **values(found), "intervals": intervals(found)}


def values(figures: Figures) -> dict[str, float | None]:
    return {name: None if each is None else each.value for name, each in figures.items()}


def intervals(figures: Figures) -> dict[str, tuple[float, float]]:
    return {name: (each.low, each.high) for name, each in figures.items() if each}
