"""Decides which segments make up each step, and brings them from the cache."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from voxscreen.models.network import Sequences, sequences
from voxscreen.spec import Architecture
from voxscreen.training.domains import Design
from voxscreen.training.features.stored import VisitFeatures

Pick = tuple[int, int]
"""A visit's position in a list, and the number of one of its segments."""

_MEMORY_BYTES = 2**30
_DRAWS = 4  # segments of each visit in an epoch of mixed batches, on average
_LEAST_STEPS = 6  # so that patience means something on a tiny corpus too
_CROP = (0.25, 0.75)  # the share of a sequence that is kept
_DROPPED_CHANNELS = 0.15


class Loader:
    """Keeps the network's input on the device while it fits in a budget, and reads the rest from disk each time."""

    def __init__(self, architecture: Architecture, device: torch.device, budget: int = _MEMORY_BYTES) -> None:
        self.architecture = architecture
        self.device = device
        self._room = budget
        self._kept: dict[tuple[VisitFeatures, int], Sequences] = {}

    def load(self, visit: VisitFeatures, number: int) -> Sequences:
        if kept := self._kept.get((visit, number)):
            return kept
        found = sequences(visit.segment(number), self.architecture)
        found = {modality: values.to(self.device) for modality, values in found.items()}
        size = sum(values.nbytes for values in found.values())
        if size <= self._room:
            self._room -= size
            self._kept[visit, number] = found
        return found

    def load_all(self, visit: VisitFeatures) -> list[Sequences]:
        return [self.load(visit, number) for number in range(len(visit))]


def speaker_steps(visits: Sequence[VisitFeatures], rng: np.random.Generator) -> Iterator[list[Pick]]:
    """An epoch of Algorithm 1: each step is all the segments of one speaker."""
    for index in rng.permutation(len(visits)).tolist():
        yield [(index, number) for number in range(len(visits[index]))]


def mixed_steps(
    visits: Sequence[VisitFeatures], design: Design, size: int, rng: np.random.Generator
) -> Iterator[list[Pick]]:
    """An epoch in which the two classes alternate, and a visit comes up by its weight, however long it is."""
    chances = [design.weights * (design.labels == label) / (len(visits) / 2) for label in rng.permutation(2)]
    steps = max(_LEAST_STEPS, math.ceil(_DRAWS * len(visits) / size))
    for step in range(steps):
        drawn = [int(rng.choice(len(visits), p=chances[slot % 2])) for slot in range(step * size, (step + 1) * size)]
        yield [(index, int(rng.integers(len(visits[index])))) for index in drawn]


def augment(segments: Sequence[Sequences], means: Sequences, rng: np.random.Generator) -> list[Sequences]:
    """Crop each sequence at random, and set some of its channels to their `means`.

    The average spectrum says more about the voice and the microphone than about how they are used, so the audio
    also moves toward the average of another segment in the batch.
    """
    changed = []
    for segment in segments:
        own = {modality: _crop(values, rng) for modality, values in segment.items()}
        if "audio" in own:
            other = segments[int(rng.integers(len(segments)))]["audio"]
            own["audio"] = own["audio"] + rng.random() * (other.mean(dim=0) - segment["audio"].mean(dim=0))
        dropped = {modality: torch.rand_like(mean) < _DROPPED_CHANNELS for modality, mean in means.items()}
        changed.append({modality: torch.where(dropped[modality], means[modality], own[modality]) for modality in own})
    return changed


def _crop(values: Tensor, rng: np.random.Generator) -> Tensor:
    length = math.ceil(len(values) * rng.uniform(*_CROP))
    start = rng.integers(len(values) - length + 1)
    return values[start : start + length]
