"""Finds one voice in several recordings. docs/evidence.md has the cosines from which the margin follows."""

from collections.abc import Sequence

import numpy as np

from voxscreen.models.speakers.embedding import Encoder
from voxscreen.training.voices.hearing import Heard

_IN_CONVERSATION = 0.025  # below the cosine at which a sample is recognised, since such a voice is less pure


class Voices:
    """The voices of some recordings, each under the position of its recording."""

    def __init__(self, heard: Sequence[Heard], encoder: Encoder) -> None:
        width = max((len(vector) for each in heard for vector in each.embeddings), default=1)
        self._own = [
            np.array([vector or [0] * width for vector in each.embeddings]).reshape(-1, width) for each in heard
        ]
        self._all = np.concatenate([np.zeros((0, width)), *self._own])
        self._owners = np.repeat(np.arange(len(heard)), [len(own) for own in self._own])
        self._same = encoder.recognised

    def twins(self, recording: int) -> list[int]:
        """The other recordings that have this one's first voice."""
        alike = (self._own[recording][:1] @ self._all.T > self._same).any(axis=0)
        return sorted(set(self._owners[alike].tolist()) - {recording})

    def elsewhere(self, recording: int) -> list[set[int]]:
        """For each voice, the other recordings that have it in other company.

        Where all the voices recur together, that is one patient's next visit, or one person's same moods.
        """
        alike = self._own[recording] @ self._all.T > self._same - _IN_CONVERSATION
        found = [set(self._owners[row].tolist()) - {recording} for row in alike]
        together = set.intersection(*found) if len(found) > 1 else set()
        return [places - together for places in found]
