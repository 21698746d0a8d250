"""Speaker-disjoint splits: the corpus's own if it has them, and five stratified folds if not."""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import numpy as np

from voxscreen.training.corpus.speakers import Speaker, natural_order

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

Check = Callable[[Sequence[Speaker], Container[str]], list[str]]
"""Takes a corpus's speakers and the ids of those who are left out, and names what is wrong with the rest."""


@dataclass(frozen=True)
class Split:
    """Speakers' positions in the corpus. The network is fitted on `fit`, and watched on `validation`."""

    fold: str
    fit: list[int]
    validation: list[int]
    test: list[int]


def stratified_folds(labels: Sequence[int], seed: int, count: int = FOLDS) -> list[int]:
    """Return each speaker's fold. Each class needs at least `count` speakers."""
    from sklearn.model_selection import StratifiedKFold  # takes a second, which a corpus with its own folds can save

    splitter = StratifiedKFold(count, shuffle=True, random_state=seed % 2**32)
    folds = np.zeros(len(labels), int)
    for fold, (_, members) in enumerate(splitter.split(folds, labels)):
        folds[members] = fold
    return folds.tolist()


def fold_sizes(speakers: Sequence[Speaker]) -> dict[str, int]:
    sizes = Counter(_folds(speakers, seed=0))
    order = _FIXED if sizes.keys() <= set(_FIXED) else sorted(sizes, key=natural_order)
    return {fold: sizes[fold] for fold in order if fold in sizes}


def make_splits(speakers: Sequence[Speaker], seed: int) -> list[Split]:
    folds = _folds(speakers, seed)
    rng = np.random.default_rng([seed, 1])
    splits = []
    for fold in _test_folds(speakers):
        rest = [index for index, name in enumerate(folds) if name != fold]
        if fold == "test" and "dev" in folds:
            validation = [index for index in rest if folds[index] == "dev"]
        else:
            validation = []
            for label in (0, 1):
                members = [index for index in rest if speakers[index].label == label]
                validation += rng.permutation(members)[: max(1, round(_VALIDATION_SHARE * len(members)))].tolist()
        test = [index for index, name in enumerate(folds) if name == fold]
        splits.append(Split(fold, sorted(set(rest) - set(validation)), sorted(validation), test))
    return splits


def class_problems(speakers: Sequence[Speaker], left_out: Container[str] = ()) -> list[str]:
    counts = Counter(speaker.label for speaker in speakers if speaker.id not in left_out)
    return [
        f"Too few speakers have label {label}: {counts[label]}. Each class needs at least {FOLDS}."
        for label in (1, 0)
        if counts[label] < FOLDS
    ]


def split_problems(everybody: Sequence[Speaker], left_out: Container[str] = ()) -> list[str]:
    """What would keep a model from being fitted or tested on the speakers who are not left out."""
    speakers = [speaker for speaker in everybody if speaker.id not in left_out]
    problems = class_problems(speakers)
    unplaced = [speaker.id for speaker in speakers if speaker.fold is None]
    if 0 < len(unplaced) < len(speakers):
        return [*problems, f"Other speakers have a fold, but these have none: {', '.join(unplaced)}."]
    names = set(fold_sizes(speakers))
    if "train" in names and (unknown := sorted(names - set(_FIXED))):
        problems.append(
            f"A fixed split has the folds train, dev and test, but this one also has: {', '.join(unknown)}."
        )
    problems += [
        f"Every speaker of the {part} set is left out. Mend their recordings, or remove their rows."
        for part in fold_sizes(everybody)
        if part in _FIXED and part not in names
    ]
    if problems:
        return problems
    splits = make_splits(speakers, seed=0)
    for split in splits:
        fitted = Counter(speakers[index].label for index in split.fit)
        problems += [
            f"Too few speakers with label {label} are left to learn from when fold {split.fold} is the test set. "
            f"At least {_LEAST_TO_LEARN_FROM} are needed."
            for label in (1, 0)
            if fitted[label] < _LEAST_TO_LEARN_FROM - 1
        ]
    if len({speakers[index].label for split in splits for index in split.test}) < 2:
        problems.append("The test set needs speakers of both classes.")
    if names == set(_FIXED) and len({speakers[index].label for index in splits[0].validation}) < 2:
        problems.append("The dev set needs speakers of both classes.")
    return problems


def _folds(speakers: Sequence[Speaker], seed: int) -> list[str]:
    if any(speaker.fold for speaker in speakers):
        return [_usual_name(speaker.fold or "none") for speaker in speakers]
    if class_problems(speakers):
        return []
    return [str(fold + 1) for fold in stratified_folds([speaker.label for speaker in speakers], seed)]


def _usual_name(fold: str) -> str:
    """`training set` is `train`: taken for a fold like any other, it would be tested by a model of the test set."""
    part = re.sub(r"[ _-]?(set|split|data)$", "", fold)
    return _SYNONYMS.get(part, part if part in _FIXED else fold)


def _test_folds(speakers: Sequence[Speaker]) -> list[str]:
    """Every fold takes its turn, except in a fixed split, where only the last part is ever tested."""
    names = list(fold_sizes(speakers))
    return names[-1:] if set(names) <= set(_FIXED) else names
