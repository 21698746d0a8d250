"""Voice activity: in which frames somebody speaks, however softly."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxscreen.models.audio.frames import Mask, Samples, frame_levels, map_blocks, to_spans
from voxscreen.result import Span

_SURE, _MAYBE = 0.5, 0.25  # a stretch must reach the first, and lasts while it stays above the second
_TARGET_DB = -20
_MAX_BOOST_DB = 30
_GAIN_FRAMES = 63  # two seconds
_MIN_FRAMES = 4


@dataclass(frozen=True)
class Activity:
    """For each frame, its level in dB and whether anybody speaks in it."""

    levels: NDArray[np.float32]
    voiced: Mask

    @property
    def spans(self) -> list[Span]:
        """When anybody speaks."""
        return to_spans(self.voiced)


def detect_activity(samples: Samples) -> Activity:
    """Find the speech with the Silero detector."""
    levels = frame_levels(samples)
    return Activity(levels, _voiced(samples, levels))


def _voiced(samples: Samples, levels: NDArray[np.float32]) -> Mask:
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
