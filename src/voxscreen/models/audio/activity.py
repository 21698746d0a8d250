"""Voice activity: in which frames somebody speaks, however softly."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxscreen.models.audio.frames import Mask, Samples, map_blocks

_SURE, _MAYBE = 0.5, 0.25  # a stretch must reach the first, and lasts while it stays above the second
_TARGET_DB = -20
_MAX_BOOST_DB = 30
_GAIN_FRAMES = 63  # two seconds
_MIN_FRAMES = 4


def find_voice(samples: Samples, levels: NDArray[np.float32]) -> Mask:
    """Return which frames hold voice, by the Silero detector. `levels` are those of `frame_levels`."""
    from faster_whisper.vad import get_vad_model  # loads torch, which a refused recording never needs

    if not len(levels):
        return np.zeros(0, bool)
    # The detector hears every passage at one level, so a soft patient counts as much as a loud clinician.
    peaks = ndimage.uniform_filter1d(ndimage.maximum_filter1d(levels, _GAIN_FRAMES), _GAIN_FRAMES // 4)
    gains = 10 ** ((_TARGET_DB - np.maximum(peaks, np.percentile(levels, 99.9) - _MAX_BOOST_DB)) / 20)
    detector = get_vad_model()

    def detect(block: NDArray[np.float32], place: slice) -> NDArray[np.float32]:
        return (
            detector((block * gains[place, None]).ravel()).ravel() if block.any() else np.zeros(len(block), np.float32)
        )

    probabilities = np.concatenate(list(map_blocks(detect, samples)))
    voiced = ndimage.binary_propagation(probabilities > _SURE, mask=probabilities > _MAYBE)
    voiced = ndimage.binary_opening(voiced, np.ones(_MIN_FRAMES, bool))
    if not voiced.any():
        return voiced
    # The detector loses a voice that breaks or rises, as in crying. Sound as loud as speech continues it for a while.
    loud = ndimage.maximum_filter1d(levels, 5) > max(np.median(levels[voiced]) - 5, np.percentile(levels, 10) + 20)
    return ndimage.binary_dilation(voiced, iterations=_GAIN_FRAMES, mask=loud)
