"""Gathers what a run has found, and the plain statements that its reader must not miss."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from voxscreen.bundle import Evaluation, Thresholds
from voxscreen.estimates import Estimate, Figures, beats_chance, predictive_values
from voxscreen.labels import LabelRule
from voxscreen.spec import Spec
from voxscreen.stats import metrics
from voxscreen.stats.metrics import Prediction
from voxscreen.stats.paired import auc_lead
from voxscreen.training.audit.effects import Effect
from voxscreen.training.audit.probe import Probe
from voxscreen.training.audit.robustness import Robustness
from voxscreen.training.audit.shortcuts import Shortcut
from voxscreen.training.corpus.visits import Corpus, count_speakers, describe_classes
from voxscreen.training.domains import confounded
from voxscreen.training.features.stored import VisitFeatures
from voxscreen.training.fitting.crossval import Fold
from voxscreen.training.workspace import Features

SHORTCUTS = {
    "duration": "Duration alone",
    "quality": "Recording quality alone",
    "demographics": "Who and where alone (sex, age, site, interviewer)",
    "words": "Word counts alone (TF-IDF)",
}
DEGRADATIONS = {
    "lossy_coding": "Opus at 16 kbit/s",
    "telephone": "Telephone bandwidth",
    "noise": "White noise 15 dB below the speech",
}
_PREVALENCES = (0.05, 0.1, 0.2)
_SMALL_CLASS = 30
_FRAGILE = 0.2
_OFTEN_UNFAMILIAR = 0.1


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

    @property
    def warnings(self) -> list[str]:
        """The gravest first. They name no speaker, because they also go into the bundle."""
        auc = self.pooled["auc"]
        smaller_class = min(len({*metrics.speakers_of(members)}) for members in metrics.by_class(self.predictions))
        brief = sum(each.visit.name in self.features.too_brief for each in self.predictions)
        strangers = sum(not each.familiar for each in self.predictions)
        voices, rule = self.features.voices, self.corpus.label_rule
        other_label = rule and self.learnt_label and not rule.is_like(LabelRule.parse(self.learnt_label))
        statements = {
            "This is a demo model. Its figures say nothing about depression.": self.demo,
            f"At least {self.seen_in_training} of these speakers were in the bundle's training corpus, "
            "so these figures flatter it. Evaluate it on other people.": self.flattered,
            f"Speakers whom the bundle learnt from are left out: {self.seen_in_training}.": self.seen_in_training
            and not self.flattered,
            "The model is not shown to beat chance: the 95% interval of its AUC reaches 0.5. "
            "Do not screen with it.": auc is None or not beats_chance(auc.low),
            f"The bundle learnt the label {self.learnt_label}, and this corpus is labelled {rule}.": other_label,
            **dict.fromkeys(confounded([each.visit for each in self.predictions]), True),
            f"Ids that seem to share one voice with another: {sum(map(len, voices.twins))}. If they do, these figures "
            "flatter the model. The report's notes name them.": voices.twins,
            f"Recordings that may hold a second voice, and were taken for one person's: {len(voices.doubtful)}. "
            "The report's notes name them.": voices.doubtful,
            **{
                f"{SHORTCUTS[name]} reaches an AUC of {shortcut.auc.value:.2f}, and this corpus cannot show that the "
                "model is better. It may have learnt no more than that.": True
                for name, shortcut in self.shortcuts.items()
                if shortcut.verdict == "as_good"
            },
            **{
                f"{DEGRADATIONS[name]} changes {each.flipped.value:.0%} of the decisions. "
                "Record patients as the corpus was recorded.": True
                for name, each in self.robustness.items()
                if each.flipped and each.flipped.value >= _FRAGILE
            },
            f"The speech of {strangers} visits is unfamiliar to the model, so their outcome is indeterminate. Their "
            "scores still count toward the AUC.": strangers > _OFTEN_UNFAMILIAR * len(self.predictions),
            f"Visits that could not be scored are in none of the figures: {len(self.left_out)}.": self.left_out,
            f"Test visits that say too little for a screening: {brief}. They count in these figures, but the "
            "service would answer `unscorable`.": brief,
            f"The smaller class has only {smaller_class} test speakers. "
            "Read the intervals, not the single figures.": smaller_class < _SMALL_CLASS,
        }
        return [statement for statement, applies in statements.items() if applies]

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
