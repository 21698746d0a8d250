"""Gathers what a run has found, and the plain statements that its reader must not miss."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from voxscreen.bundle import Thresholds
from voxscreen.estimates import Estimate, Figures, beats_chance, predictive_values
from voxscreen.spec import Spec
from voxscreen.tables import write_table
from voxscreen.training import metrics
from voxscreen.training.audit.probe import Probe
from voxscreen.training.audit.robustness import Robustness
from voxscreen.training.audit.shortcuts import Shortcut
from voxscreen.training.corpus.speakers import Corpus
from voxscreen.training.fitting.crossval import Fold
from voxscreen.training.metrics import Prediction

SHORTCUTS = {
    "duration": "Duration alone",
    "quality": "Recording quality alone",
    "demographics": "Sex, age and site alone",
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
    left_out: dict[str, str]
    shortcuts: dict[str, Shortcut]
    robustness: dict[str, Robustness]
    settings: dict[str, Any]
    folds: list[Fold] = field(default_factory=list)
    """Empty when a finished bundle was evaluated."""
    probe: Probe | None = None
    seen_in_training: int = 0
    too_brief: frozenset[str] = frozenset()
    """The ids of speakers who say enough to learn from, but less than a screening needs."""

    @cached_property
    def pooled(self) -> Figures:
        outcomes = metrics.outcome_figures(self.predictions)
        return metrics.figures(self.predictions) | {"brier": metrics.brier(self.predictions)} | outcomes

    @property
    def positives(self) -> int:
        return sum(each.label for each in self.predictions)

    @property
    def predictive_values(self) -> dict[float, Figures]:
        """By prevalence. A demo has none, since it predicts nothing about anybody."""
        return {} if self.demo else {share: predictive_values(self.pooled, share) for share in _PREVALENCES}

    @property
    def network_auc(self) -> Estimate | None:
        """Of the network without the heads."""
        logits = [logit for fold in self.folds for logit in fold.record.network_logits]
        return metrics.auc([each.label for each in self.predictions], logits) if logits else None

    @property
    def named_folds(self) -> list[tuple[str, list[Prediction]]]:
        """A fold of one speaker shows their label, so it loses its name, which may be their id, and its place."""
        folds = by_folds(self.predictions)
        alone = sorted((group for group in folds.values() if len(group) == 1), key=lambda group: group[0].mean_logit)
        return [(name, group) for name, group in folds.items() if len(group) > 1] + [("one speaker", x) for x in alone]

    @property
    def warnings(self) -> list[str]:
        """The gravest first. They name no speaker, because they also go into the bundle."""
        auc = self.pooled["auc"]
        smaller_class = min(self.positives, len(self.predictions) - self.positives)
        brief = sum(each.speaker.id in self.too_brief for each in self.predictions)
        strangers = sum(not each.familiar for each in self.predictions)
        statements = {
            "This is a demo model. Its figures say nothing about depression.": self.demo,
            f"At least {self.seen_in_training} of these speakers were in the bundle's training corpus, "
            "so these figures flatter it. Evaluate it on other people.": self.seen_in_training,
            "The model is not shown to beat chance: the 95% interval of its AUC reaches 0.5. "
            "Do not screen with it.": auc is None or not beats_chance(auc.low),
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
            f"The speech of {strangers} speakers is unfamiliar to the model, so their outcome is indeterminate. Their "
            "scores still count toward the AUC.": strangers > _OFTEN_UNFAMILIAR * len(self.predictions),
            f"Speakers who could not be scored are in none of the figures: {len(self.left_out)}.": self.left_out,
            f"Test speakers who say too little for a screening: {brief}. They count in these figures, but the service "
            "would answer `unscorable`.": brief,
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
            "speakers": len(self.predictions),
            "positives": self.positives,
            "pooled": values(self.pooled),
            "intervals": intervals(self.pooled),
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
            "notes": self.corpus.notes,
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
    return {"speakers": len(predictions), **values(found), "intervals": intervals(found)}


def values(figures: Figures) -> dict[str, float | None]:
    return {name: None if each is None else each.value for name, each in figures.items()}


def intervals(figures: Figures) -> dict[str, tuple[float, float]]:
    return {name: (each.low, each.high) for name, each in figures.items() if each}


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def write_predictions(path: Path, runs: Sequence[tuple[Mapping[str, object], Sequence[Prediction]]]) -> None:
    """Each run's predictions, followed by the columns that name the run."""
    header = ["speaker", "fold", "label", "mean_logit", "probability", "outcome", *runs[0][0]]
    rows = (
        (each.speaker.id, each.fold, each.label, each.mean_logit, each.probability, each.outcome, *run.values())
        for run, predictions in runs
        for each in predictions
    )
    write_table(path, header, rows, encoding="utf-8")
