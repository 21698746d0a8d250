"""Groups short windows of speech into voices, by their embeddings."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from voxscreen import timeline
from voxscreen.models.audio.frames import Mask, Samples
from voxscreen.models.speakers.embedding import Embeddings, Encoder, unit
from voxscreen.result import Span

Labels = NDArray[np.intp]

_WINDOW_S, _STEP_S = 1.5, 0.75
_SHORTEST_S = 0.5  # less says nothing of its speaker
_BREATH_S = 0.1
_MAX_VOICES = 4
_ROUNDS = 5
_SAMPLE_WEIGHT = 3  # its speaker is certain, and that of a window is not


@dataclass(frozen=True)
class Windows:
    """Overlapping stretches of speech, in order."""

    times: NDArray[np.float64]  # (windows, 2)
    embeddings: Embeddings

    @classmethod
    def of(cls, samples: Samples, speech: list[Span], encoder: Encoder) -> Self:
        """No window reaches across a pause, where the speaker is most likely to change."""
        times: list[Span] = []
        for start, end in timeline.merge(speech, _BREATH_S):
            if end - start >= _SHORTEST_S:
                last = max(start, end - _WINDOW_S)
                starts = np.linspace(start, last, math.ceil((last - start) / _STEP_S) + 1).tolist()
                times += [(at, min(at + _WINDOW_S, end)) for at in starts]
        return cls(np.array(times), encoder.embed(samples, times) if times else np.zeros((0, 1), np.float32))

    def __len__(self) -> int:
        return len(self.times)

    def sum_of_others(self, rows: np.ndarray) -> np.ndarray:
        """For each window, add up the `rows` of those windows that share no audio with it."""
        starts, ends = self.times.T
        first, last = np.searchsorted(ends, starts + 0.01), np.searchsorted(starts, ends - 0.01)
        running = np.cumsum(np.insert(rows, 0, 0, axis=0), axis=0, dtype=float)
        return running[-1] - (running[last] - running[first])


def cluster(windows: Windows, encoder: Encoder, *, expect_two: bool = False) -> Labels:
    """Return each window's voice. With `expect_two`, there are two or more unless the windows are too few.

    K-means can pass over somebody who says little, so it is also asked for more groups, and alike ones are merged.
    """
    labels = np.zeros(len(windows), np.intp)
    for count in range(2, min(_MAX_VOICES, len(np.unique(windows.embeddings, axis=0)) // 2) + 1):
        found = KMeans(count, n_init=10, random_state=0).fit_predict(windows.embeddings)
        threshold = encoder.distinct if count > 2 else np.inf if expect_two else encoder.one_voice
        groups = _merged(windows, [found == group for group in range(count)], threshold)
        if len(groups) > labels.max() + 1:
            labels = np.argmax(groups, axis=0)
    return labels


def _merged(windows: Windows, groups: list[Mask], threshold: float) -> list[Mask]:
    while len(groups) > 1:
        pairs = combinations(range(len(groups)), 2)
        alike, first, second = max((likeness(windows, groups[a], groups[b]), a, b) for a, b in pairs)
        if alike < threshold:
            break
        groups[first] = groups[first] | groups.pop(second)
    return groups


def likeness(windows: Windows, first: Mask, second: Mask) -> float:
    """Return the mean of two cosines: that from one group to the other, and that between any two of their windows.

    One person in two moods also makes two unlike groups, but together those are more uniform than two people.
    """
    both = Windows(windows.times[first | second], windows.embeddings[first | second])
    pairs = both.sum_of_others(np.ones(len(both))).sum()
    overall = np.vdot(both.embeddings, both.sum_of_others(both.embeddings)) / max(pairs, 1)
    return float(windows.embeddings[first].mean(axis=0) @ windows.embeddings[second].mean(axis=0) + overall) / 2


def similarities(windows: Windows, labels: Labels, sample: Embeddings | None = None) -> NDArray[np.float64]:
    """Return each window's cosine to each voice, (windows, voices). A `sample` anchors the voice that is most like it.

    A window is compared with the rest of a voice, or one that was put in the wrong group would vouch for itself.
    """
    embeddings, voices = windows.embeddings, range(labels.max() + 1)
    anchors = np.stack([embeddings[labels == voice].mean(axis=0) for voice in voices]) / 100  # if it has no other
    if sample is not None:
        anchors[np.argmax(anchors @ sample.mean(axis=0))] = _SAMPLE_WEIGHT * sample.sum(axis=0)
    for _ in range(_ROUNDS):
        sums = (windows.sum_of_others(embeddings * (labels == voice)[:, None]) + anchors[voice] for voice in voices)
        cosines = np.column_stack([np.einsum("ij,ij->i", embeddings, unit(each)) for each in sums])
        labels = cosines.argmax(axis=1)
    return cosines
