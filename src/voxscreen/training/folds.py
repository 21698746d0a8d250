"""Speaker-disjoint splits: the corpus's own if it has them, five stratified folds, or one for each site."""

import re
import warnings
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from voxscreen.training.corpus.visits import Visit, count_speakers, natural_order
from voxscreen.training.domains import rare_values

Folding = Literal["speaker", "site"]

FOLDS = 5
_VALIDATION_SHARE = 0.2
_LEAST_TO_LEARN_FROM = 3  # of each class: one validates and two are fitted
_FIXED = ("train", "dev", "test")
_SYNONYMS = {
    "training": "train",
    "testing": "test",
    "development": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
}

Check = Callable[[Sequence[Visit], Container[str]], list[str]]
"""Takes a corpus's visits and the names of those that are left out, and says what is wrong with the rest."""


@dataclass(frozen=True)
class Split:
    """Visits' positions in the corpus. The network is fitted on `fit`, and watched on `validation`."""

    fold: str
    fit: list[int]
    validation: list[int]
    test: list[int]


def stratified_folds(speakers: np.ndarray, labels: np.ndarray, seed: int, count: int = FOLDS) -> np.ndarray:
    """Return each visit's fold, which all of a speaker's visits share. Each class needs at least `count` speakers."""
    from sklearn.model_selection import StratifiedKFold  # takes a second, which a corpus with its own folds can save

    owners, strata = _strata(speakers, labels)
    splitter = StratifiedKFold(count, shuffle=True, random_state=seed % 2**32)
    folds = np.zeros(len(strata), int)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that few speakers have both labels
        for fold, (_, members) in enumerate(splitter.split(folds, strata * (np.bincount(strata).max() >= count))):
            folds[members] = fold
    return folds[owners]


def fold_sizes(visits: Sequence[Visit]) -> dict[str, int]:
    """In speakers."""
    folds = _folds(visits, seed=0)
    order = _FIXED if set(folds) <= set(_FIXED) else sorted(set(folds), key=natural_order)
    members = {fold: [visit for visit, own in zip(visits, folds, strict=False) if own == fold] for fold in order}
    return {fold: count_speakers(own) for fold, own in members.items() if own}


def make_splits(visits: Sequence[Visit], seed: int, folding: Folding = "speaker") -> list[Split]:
    """No speaker is in two parts of a split. One who was seen at two sites is learnt from when neither is tested."""
    folds = [visit.site or "" for visit in visits] if folding == "site" else _folds(visits, seed)
    rng = np.random.default_rng([seed, 1])
    splits = []
    for fold in sorted(set(folds), key=natural_order) if folding == "site" else _test_folds(visits):
        test = [index for index, name in enumerate(folds) if name == fold]
        tested = {visits[index].speaker for index in test}
        rest = [index for index, visit in enumerate(visits) if visit.speaker not in tested]
        if (folding, fold) == ("speaker", "test") and "dev" in folds:
            validation = [index for index in rest if folds[index] == "dev"]
        else:
            validation = _validation(visits, rest, rng)
        splits.append(Split(fold, sorted(set(rest) - set(validation)), validation, test))
    return splits


def class_problems(visits: Sequence[Visit], left_out: Container[str] = ()) -> list[str]:
    counts = {label: count_speakers((each for each in visits if each.name not in left_out), label) for label in (1, 0)}
    return [
        f"Too few speakers have label {label}: {count}. Each class needs at least {FOLDS}."
        for label, count in counts.items()
        if count < FOLDS
    ]


def split_problems(
    everybody: Sequence[Visit], left_out: Container[str] = (), folding: Folding = "speaker"
) -> list[str]:
    """What would keep a model from being fitted or tested on the visits that are not left out."""
    visits = [visit for visit in everybody if visit.name not in left_out]
    problems = class_problems(visits) + (
        _site_problems(visits) if folding == "site" else _fold_problems(visits, everybody)
    )
    if problems:
        return problems
    splits = make_splits(visits, 0, folding)
    problems += [
        f"Too few speakers with label {label} are left to learn from when fold {split.fold} is the test set. "
        f"At least {_LEAST_TO_LEARN_FROM} are needed."
        for split in splits
        for label in (1, 0)
        if count_speakers((visits[index] for index in split.fit), label) < _LEAST_TO_LEARN_FROM - 1
    ]
    if len({visits[index].label for split in splits for index in split.test}) < 2:
        problems.append("The test set needs speakers of both classes.")
    if not problems and len({visits[index].label for index in splits[0].validation}) < 2:
        problems.append("The dev set needs speakers of both classes.")
    return problems


def _fold_problems(visits: Sequence[Visit], everybody: Sequence[Visit]) -> list[str]:
    unplaced = [visit.name for visit in visits if visit.fold is None]
    if 0 < len(unplaced) < len(visits):
        return [f"Other speakers have a fold, but these have none: {', '.join(unplaced)}."]
    names = set(fold_sizes(visits))
    if "train" in names and (unknown := sorted(names - set(_FIXED))):
        return [f"A fixed split has the folds train, dev and test, but this one also has: {', '.join(unknown)}."]
    return [
        f"Every speaker of the {part} set is left out. Mend their recordings, or remove their rows."
        for part in fold_sizes(everybody)
        if part in _FIXED and part not in names
    ]


def _site_problems(visits: Sequence[Visit]) -> list[str]:
    if len({visit.site for visit in visits} - {None}) < 2:
        return ["folds=site needs a column `site` that names at least two sites."]
    if rare := rare_values(visits, "site"):
        return [f"folds=site needs at least three speakers at each site. Correct, merge or remove these: {rare}."]
    unplaced = ", ".join(visit.name for visit in visits if visit.site is None)
    return [f"folds=site needs everybody's site, but these have none: {unplaced}."] if unplaced else []


def _strata(speakers: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the visits' speakers in order, and return with that each speaker's label, or 2 if they have both."""
    numbers: dict[object, int] = {}
    owners = np.array([numbers.setdefault(speaker, len(numbers)) for speaker in speakers.tolist()], int)
    share = np.bincount(owners, labels) / np.bincount(owners)
    return owners, np.where(share % 1, 2, share).astype(int)


def _columns(visits: Sequence[Visit]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([visit.speaker for visit in visits]), np.array([visit.label for visit in visits])


def _validation(visits: Sequence[Visit], rest: list[int], rng: np.random.Generator) -> list[int]:
    """The visits of a fifth of the speakers in `rest`, with both classes among them."""
    owners, strata = _strata(*_columns([visits[index] for index in rest]))
    chosen: list[int] = []
    for stratum in (0, 1, 2):
        members = np.flatnonzero(strata == stratum)
        least = stratum == 2 or 2 not in strata  # a speaker with both labels stands for both classes
        chosen += rng.permutation(members)[: max(least, round(_VALIDATION_SHARE * len(members)))].tolist()
    return [index for index, owner in zip(rest, owners, strict=True) if owner in chosen]


def _folds(visits: Sequence[Visit], seed: int) -> list[str]:
    if any(visit.fold for visit in visits):
        return [_usual_name(visit.fold or "none") for visit in visits]
    return [] if class_problems(visits) else [str(fold + 1) for fold in stratified_folds(*_columns(visits), seed)]


def _usual_name(fold: str) -> str:
    """`training set` is `train`: taken for a fold like any other, it would be tested by a model of the test set."""
    part = re.sub(r"[ _-]?(set|split|data)$", "", fold)
    return _SYNONYMS.get(part, part if part in _FIXED else fold)


def _test_folds(visits: Sequence[Visit]) -> list[str]:
    """Every fold takes its turn, except in a fixed split, where only the last part is ever tested."""
    names = list(fold_sizes(visits))
    return names[-1:] if set(names) <= set(_FIXED) else names
