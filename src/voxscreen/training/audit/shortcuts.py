"""How well the label is predicted by things that are not depression, on the model's own folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from voxscreen.estimates import Estimate, beats_chance
from voxscreen.training.features.stored import SpeakerFeatures
from voxscreen.training.folds import Split
from voxscreen.training.metrics import auc

_DURATIONS = ("audio_s", "speech_s")  # every other measure is of quality


@dataclass(frozen=True)
class Shortcut:
    auc: Estimate
    verdict: Literal["as_good", "some_signal", "none"]
    """`as_good`: its AUC is at least the model's, or it beats chance and the model is not clearly better."""


def audit_shortcuts(
    speakers: Sequence[SpeakerFeatures], splits: Sequence[Split], logits: Sequence[float]
) -> dict[str, Shortcut]:
    """`logits` are the model's, in the order of the splits' test speakers. Shortcuts with no data are left out."""
    labels = np.array([speaker.label for speaker in speakers])
    tested = labels[[index for split in splits for index in split.test]]
    found = {}
    for name, (pipeline, rows) in _candidates(speakers).items():
        scores = []
        for split in splits:
            known = split.fit + split.validation
            fitted = clone(pipeline).fit([rows[index] for index in known], labels[known])
            scores += fitted.decision_function([rows[index] for index in split.test]).tolist()
        found[name] = _judge(tested, np.array(scores), np.array(logits))
    return found


def _candidates(speakers: Sequence[SpeakerFeatures]) -> dict[str, tuple[Pipeline, list[Any]]]:
    texts = [" ".join(speaker.transcripts) for speaker in speakers]
    ages = [each.speaker.age for each in speakers if each.speaker.age is not None]
    tables: dict[str, list[dict[str, Any]]] = {"duration": [], "quality": [], "demographics": []}
    for each, text in zip(speakers, texts, strict=True):
        lengths = {name: value for name, value in each.measures.items() if name in _DURATIONS}
        lengths = lengths or {"rows": len(each), "words": len(text.split())}
        tables["duration"].append({name: np.log1p(value) for name, value in lengths.items()})
        tables["quality"].append({name: value for name, value in each.measures.items() if name not in _DURATIONS})
        age = np.mean(ages or 0) if each.speaker.age is None else each.speaker.age
        tables["demographics"].append({"sex": each.speaker.sex or "", "site": each.speaker.site or "", "age": age})
    classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
    tabular = make_pipeline(DictVectorizer(sparse=False), StandardScaler(), classifier)
    candidates: dict[str, tuple[Pipeline, list[Any]]] = {
        name: (tabular, rows) for name, rows in tables.items() if any(row != rows[0] for row in rows)
    }
    words = TfidfVectorizer(token_pattern=r"\w+|\S", sublinear_tf=True)
    return candidates | {"words": (make_pipeline(words, classifier), texts)}


def _judge(labels: np.ndarray, scores: np.ndarray, logits: np.ndarray) -> Shortcut:
    estimate = auc(labels, scores)
    assert estimate is not None
    lead, error = _auc_lead(labels, logits, scores)
    if beats_chance(estimate.low):
        return Shortcut(estimate, "as_good" if lead <= stats.norm.ppf(0.975) * error else "some_signal")
    return Shortcut(estimate, "as_good" if lead <= 0 else "none")


def _auc_lead(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The difference between two AUCs on the same speakers, and DeLong's standard error of it."""
    wins = [np.sign(scores[labels == 1, None] - scores[labels == 0]) / 2 for scores in (first, second)]
    lead = wins[0] - wins[1]
    variance = sum(each.var() / max(len(each) - 1, 1) for each in (lead.mean(axis=0), lead.mean(axis=1)))
    return float(lead.mean()), float(np.sqrt(variance))
