"""Two people on two stereo channels. Each microphone also hears the other person, and their gains may differ."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxscreen.models.audio.frames import FRAME_S, Mask, to_spans
from voxscreen.models.audio.quality import drowned
from voxscreen.result import Span

Levels = NDArray[np.float32]

_LOUDER_DB = 6
_MIN_TURN_FRAMES = round(0.6 / FRAME_S)
_MIN_SHARE = 0.02
_ECHO_FRAMES = round(1.2 / FRAME_S)
_ECHO_CORRELATION = 0.7


def other_turns(own: Levels, other: Levels, voiced: Mask) -> list[Span] | None:
    """Return the turns of whoever is on the other channel, or None if nobody is, so that the channels say nothing.

    `voiced` is the speech on our own channel. A loud noise hides whose turn it is, so that time is not ours.
    """
    if not voiced.any():
        return []
    clear = ~drowned(10 ** (np.maximum(own, other) / 10), voiced)
    voiced = voiced & clear
    theirs = np.zeros(len(own), bool)
    theirs[clear] = _dominates(own[clear], other[clear], voiced[clear])
    if ndimage.binary_opening(theirs, np.ones(_MIN_TURN_FRAMES, bool)).sum() < _MIN_SHARE * voiced.sum():
        return None
    # Our own voice stays ours under a louder one, unless it is only that one's echo.
    theirs &= ~voiced | (_correlation(own, other) > _ECHO_CORRELATION)
    return to_spans(ndimage.binary_opening(theirs, np.ones(_MIN_TURN_FRAMES, bool)) | ~clear)


def _dominates(own: Levels, other: Levels, voiced: Mask) -> Mask:
    """Return where the other channel is the louder, both as recorded and after allowing for its gain."""
    own, other = (ndimage.maximum_filter1d(levels, round(0.3 / FRAME_S)) for levels in (own, other))
    lead_db = other - own
    balanced_db = lead_db - (np.percentile(other, 98) - np.percentile(own, 98))
    loud = voiced & (own >= np.percentile(own[voiced], 25))
    balanced = (balanced_db > _LOUDER_DB) & (lead_db > np.percentile(lead_db[loud], 10) + _LOUDER_DB)
    is_sound = other > np.percentile(other, 5) + 2 * _LOUDER_DB  # that channel's noise is nobody's turn
    return (balanced & is_sound) | ((lead_db > _LOUDER_DB) & (balanced_db > -_LOUDER_DB))


def _correlation(first: Levels, second: Levels) -> NDArray[np.float64]:
    """Return how closely the two levels rise and fall together, around each frame."""

    def covariance(a: Levels, b: Levels) -> NDArray[np.float64]:
        means = [ndimage.uniform_filter1d(each, _ECHO_FRAMES) for each in (a.astype(float), b.astype(float))]
        return ndimage.uniform_filter1d(a.astype(float) * b, _ECHO_FRAMES) - means[0] * means[1]

    return covariance(first, second) / np.sqrt((covariance(first, first) * covariance(second, second)).clip(1e-6))
