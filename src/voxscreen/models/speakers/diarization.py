"""Tells voices apart: how many there are, and which is the clinician's.

Voices are compared by the mean cosine between their windows. Unlike the cosine of two centroids, it does not grow with
the length of the recording, so one threshold serves them all.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voxscreen import timeline
from voxscreen.models.audio.frames import Mask, Samples
from voxscreen.models.speakers.embedding import embed
from voxscreen.result import Span

Prints = NDArray[np.float32]

MAYBE_TWO = 0.63
"""Groups that are less alike than this may be two people. One person in two moods can be, too."""
LIKELY_TWO = 0.57
SURELY_TWO = 0.52

_MAX_VOICES = 4
_WINDOW_S = (0.7, 3)  # shorter speech says little about its speaker; longer may hold a change of speaker
_MIN_COUNTED_S = 1
_MIN_SHARE = 0.04
_SAME_VOICE = 0.62
_SWITCH_COST = 0.01
_UNSURE = 0.02


@dataclass(frozen=True)
class Windows:
    """Short stretches of speech, in order, with a voiceprint each."""

    times: list[Span]
    prints: Prints

    @classmethod
    def of(cls, samples: Samples, voice: list[Span]) -> Self:
        """Cut the `voice` in `samples` into windows, at its pauses where it has them."""
        times: list[Span] = []
        for start, end in timeline.merge(voice, 0.1):
            if end - start >= _WINDOW_S[0]:
                edges = np.linspace(start, end, math.ceil((end - start) / _WINDOW_S[1]) + 1).tolist()
                times += pairwise(edges)
        return cls(times, embed(samples, times))

    def where(self, mask: Mask) -> Self:
        """Return the windows that `mask` picks."""
        return type(self)([time for time, keep in zip(self.times, mask, strict=True) if keep], self.prints[mask])

    def turns(self, everybody: Self, length_s: float) -> list[Span]:
        """Return this voice's turns. Speech too short for a window is part of one only in the midst of it."""
        return timeline.turns_of(self.times, timeline.subtract(everybody.times, self.times), length_s)


def group_voices(windows: Windows, threshold: float) -> list[Windows]:
    """Return the windows of each voice, in the order in which they first speak."""
    groups = [windows]
    settled: list[Windows] = []
    while groups:
        group = groups.pop()
        second = _second_voice(group, threshold) if len(groups) + len(settled) + 1 < _MAX_VOICES else None
        if second is None or second.all() or not second.any():
            settled.append(group)
        else:
            groups += [group.where(second), group.where(~second)]
        threshold = SURELY_TWO  # a third voice on weak evidence would only split the patient in two
    return sorted(settled, key=lambda group: group.times[:1])


def find_clinician(windows: Windows, enrolled: Prints) -> Mask | None:
    """Return the windows that are or may be the clinician's, or None if the clinician is not heard."""
    likeness = windows.prints @ enrolled.mean(axis=0)
    if likeness.max(initial=0) < _SAME_VOICE:
        return None
    theirs = likeness >= (np.percentile(likeness, 10) + np.percentile(likeness, 95)) / 2
    lead = likeness
    for _ in range(8):
        if theirs.all():
            break
        # The enrolled speech anchors one side, and the recording's own adapts it to today's room and microphone.
        members = np.concatenate([theirs, np.ones(len(enrolled), bool)])
        adapted = _closeness(np.concatenate([windows.prints, enrolled]), members)[: len(theirs)]
        anchored = likeness / np.linalg.norm(enrolled.mean(axis=0))
        lead = (adapted + anchored) / 2 - _closeness(windows.prints, ~theirs)
        theirs = _smooth(lead)
    if not theirs.any() or likeness[theirs].mean() < _SAME_VOICE:
        return None
    theirs |= lead > -_UNSURE
    # Any speech has a part that is least like the clinician. That part is somebody else's only if it is unlike them.
    return theirs | (theirs.all() or likeness[~theirs].mean() > _SAME_VOICE + _UNSURE)


def _closeness(prints: Prints, members: Mask) -> NDArray[np.float32]:
    """Return each print's cosine to the centroid of the `members` other than itself."""
    centroids = prints[members].sum(axis=0) - prints * members[:, None]
    return (prints * centroids).sum(axis=1) / np.linalg.norm(centroids, axis=1).clip(1e-6)


def _smooth(lead: NDArray[np.float32]) -> Mask:
    """Return the labels that best follow the sign of `lead` when each change of speaker has a cost (Viterbi)."""
    forward = np.zeros(len(lead))
    carried = 0.0
    for index, value in enumerate(lead.tolist()):
        forward[index] = total = value + carried
        carried = max(-_SWITCH_COST, min(_SWITCH_COST, total))
    labels = np.zeros(len(lead), bool)
    bias = 0.0
    for index in reversed(range(len(lead))):
        labels[index] = forward[index] + bias > 0
        bias = _SWITCH_COST if labels[index] else -_SWITCH_COST
    return labels


def _second_voice(windows: Windows, threshold: float) -> Mask | None:
    """Return the windows on one side of the best division into two people, if there is such a division."""
    prints = windows.prints[[end - start > _MIN_COUNTED_S for start, end in windows.times]]
    if len(prints) < 4:
        return None
    sides = [_two_means(prints, seed) for seed in _seeds(prints)]
    sides = [side for side in sides if min(side.sum(), (~side).sum()) >= max(2, _MIN_SHARE * len(prints))]
    sides.sort(key=lambda side: -sum(np.linalg.norm(prints[mask].sum(axis=0)) for mask in (side, ~side)))
    for rank, side in enumerate(sides):
        # Some division always looks like two people, if one tries several: any but the best must do better.
        if _likeness(prints[side], prints[~side]) + 0.05 * bool(rank) < threshold:
            return _smooth(windows.prints @ (_centroid(prints[side]) - _centroid(prints[~side])))
    return None


def _likeness(first: Prints, second: Prints) -> float:
    """Return the mean cosine between two groups, corrected for what moves it apart from who speaks."""
    between = float(first.mean(axis=0) @ second.mean(axis=0))
    room = 0.15 * (math.sqrt(_self_likeness(first) * _self_likeness(second)) - 0.75)  # it makes all voices more alike
    # Any voice has a few odd windows, such as a laugh: the smaller the group, the more it must differ.
    chance = float(np.interp(min(len(first), len(second)), (2, 4, 8), (0.14, 0.06, 0)))
    return between - room + chance


def _centroid(prints: Prints) -> Prints:
    total = prints.sum(axis=0)
    return total / np.linalg.norm(total)


def _seeds(prints: Prints) -> list[Mask]:
    """Start from the main axes of variation, and from the oddest window, which finds somebody who says little."""
    centred = prints - prints.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][:3]
    oddest = prints[np.argmin(prints @ prints.mean(axis=0))]
    near = prints @ oddest
    return [*(centred @ axis > 0 for axis in axes), near >= np.sort(near)[-2]]


def _two_means(prints: Prints, side: Mask) -> Mask:
    for _ in range(10):
        if side.any() and not side.all():
            side = prints @ _centroid(prints[side]) > prints @ _centroid(prints[~side])
    return side


def _self_likeness(prints: Prints) -> float:
    """Return the mean cosine between two different windows."""
    total = prints.sum(axis=0)
    return max(float(total @ total - len(prints)) / (len(prints) * (len(prints) - 1)), 0)
