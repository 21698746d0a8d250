"""Cuts a window into parts that Whisper writes in full: it stops early at long pauses, and in long speech."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.frames import FRAME, FRAME_S

_MAX_PART_S = 10
_MARGIN_FRAMES = 8  # around the voice, so a pause keeps at most half a second
_GAP_FRAMES = 7  # longer than the silence within a word
_VOICE_PENALTY_DB = 20  # a cut falls in a pause if there is one


@dataclass(frozen=True)
class Part:
    """Some of a window's speech, and its share of the window's voice."""

    samples: np.ndarray
    share: float


def short_parts(window: np.ndarray) -> list[Part]:
    """Shorten the pauses, and cut what remains at quiet moments into two or more parts, in order."""
    activity = detect_activity(window)
    voiced = activity.voiced if activity.voiced.any() else np.ones_like(activity.voiced)
    frames = window[: len(voiced) * FRAME].reshape(-1, FRAME)
    kept = np.flatnonzero(ndimage.binary_dilation(voiced, iterations=_MARGIN_FRAMES))
    loudness = ndimage.uniform_filter1d(activity.levels, _GAP_FRAMES) + _VOICE_PENALTY_DB * voiced
    return [Part(frames[part].ravel(), float(voiced[part].sum() / voiced.sum())) for part in _cut(kept, loudness)]


def _cut(indices: np.ndarray, loudness: np.ndarray) -> list[np.ndarray]:
    """Cut at the quietest frame of the middle third, and again while a part is too long."""
    third = len(indices) // 3
    halves = np.split(indices, [third + loudness[indices[third:-third]].argmin()])
    return [part for half in halves for part in (_cut(half, loudness) if len(half) * FRAME_S > _MAX_PART_S else [half])]
