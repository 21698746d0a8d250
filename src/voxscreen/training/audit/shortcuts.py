"""How well the label is predicted by things that are not depression, on the model's own folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from voxscreen.estimates import Estimate, beats_chance
from voxscreen.models.features.words import split_words
from voxscreen.stats.metrics import Prediction, auc
from voxscreen.stats.paired import auc_lead
from voxscreen.training.corpus.visits import DOMAINS
from voxscreen.training.features.stored import VisitFeatures
from voxscreen.training.folds import Split

_DURATIONS = ("audio_s", "speech_s")  # every other measure is of quality


@dataclass(frozen=True)
class Shortcut:
    auc: Estimate
    verdict: Literal["as_good", "some_signal", "none"]
    """`as_good`: its AUC is at least the model's, or it beats chance and the model is not clearly better."""


def audit_shortcuts(
    visits: Sequence[VisitFeatures], splits: Sequence[Split], predictions: Sequence[Prediction]
) -> dict[str, Shortcut]:
    """`predictions` are the model's, in the order of the splits' test visits. Shortcuts with no data are left out."""
    labels = np.array([visit.label for visit in visits])
    found = {}
    for name, (pipeline, rows) in _candidates(visits).items():
        scores = []
        for split in splits:
            known = split.fit + split.validation
            fitted = clone(pipeline).fit([rows[index] for index in known], labels[known])
            scores += fitted.decision_function([rows[index] for index in split.test]).tolist()
        found[name] = _judge(predictions, scores)
    return found


def _candidates(visits: Sequence[VisitFeatures]) -> dict[str, tuple[Pipeline, list[Any]]]:
    texts = [" ".join(visit.transcripts) for visit in visits]
    ages = [each.visit.age for each in visits if each.visit.age is not None]
    tables: dict[str, list[dict[str, Any]]] = {"duration": [], "quality": [], "demographics": []}
    for each, text in zip(visits, texts, strict=True):
        lengths = {name: value for name, value in each.measures.items() if name in _DURATIONS}
        lengths = lengths or {"rows": len(each), "words": len(split_words(text))}
        tables["duration"].append({name: np.log1p(value) for name, value in lengths.items()})
        tables["quality"].append({name: value for name, value in each.measures.items() if name not in _DURATIONS})
        age = np.mean(ages or 0) if each.visit.age is None else each.visit.age
        tables["demographics"].append(
            {name: getattr(each.visit, name) or "" for name in ("sex", *DOMAINS)} | {"age": age}
        )
    classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
    tabular = make_pipeline(DictVectorizer(sparse=False), StandardScaler(), classifier)
    candidates: dict[str, tuple[Pipeline, list[Any]]] = {
        name: (tabular, rows) for name, rows in tables.items() if any(row != rows[0] for row in rows)
    }
    words = TfidfVectorizer(tokenizer=partial(split_words, punctuation=True), token_pattern=None, sublinear_tf=True)
    return candidates | {"words": (make_pipeline(words, classifier), texts)}


def _judge(predictions: Sequence[Prediction], scores: list[float]) -> Shortcut:
    estimate = auc(predictions, scores)
    assert estimate is not None
    lead, _ = auc_lead(predictions, scores)
    if beats_chance(estimate.low):
        return Shortcut(estimate, "as_good" if lead.low <= 0 else "some_signal")
    return Shortcut(estimate, "as_good" if lead.value <= 0 else "none")
