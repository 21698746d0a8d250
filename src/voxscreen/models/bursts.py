"""Finds where a noise that comes and goes, such as a drill, a siren or a vacuum cleaner, drowns the speech."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxscreen.models.frames import FRAME_S, Mask, to_spans
from voxscreen.models.quality import LEAST_SNR_DB
from voxscreen.result import Span

_FRAMES = round(4 / FRAME_S)  # in an echoing room, fluent speech can hold its level for less
_LEAST_SNR = 10 ** (LEAST_SNR_DB / 10)
_SURE_SNR = 4  # such speech can measure under the least ratio, but not under this one
_RISE = 10  # over the recording's usual noise
_EDGE_FRAMES = 3


def find_bursts(levels: NDArray[np.float32], voiced: Mask) -> list[Span]:
    """`levels` are those of `frame_levels`, and `voiced` frames hold the patient's speech.

    The noise must rise. Speech that only sinks toward the usual noise stays, since depressed patients speak softly.
    """
    if not voiced.any():
        return []
    power = 10 ** (levels.astype(float) / 10)
    noise = ndimage.minimum_filter1d(ndimage.convolve1d(power, np.ones(3) / 3), _FRAMES)
    snr = ndimage.uniform_filter1d(power, _FRAMES) / noise - 1
    speech = np.median(ndimage.uniform_filter1d(power[voiced], _FRAMES))
    loud = noise > max(_RISE * np.percentile(noise[voiced], 10), speech / _LEAST_SNR)
    middles = ndimage.binary_propagation(loud & (snr < _SURE_SNR), mask=loud & (snr < _LEAST_SNR))
    return to_spans(ndimage.maximum_filter1d(middles, _FRAMES + 2 * _EDGE_FRAMES))
