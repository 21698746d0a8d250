"""Takes steady tones out of a recording."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxscreen.models.audio.decode import Audio
from voxscreen.models.audio.frames import Samples, frame_levels, to_slice
from voxscreen.models.audio.hum import remove_hum
from voxscreen.models.audio.whine import remove_whine
from voxscreen.result import Caution, Span
from voxscreen.spec import SAMPLE_RATE

_PROBE_STEP = 8


@dataclass(frozen=True)
class CleanAudio:
    """A recording without hum or whine, and the little that later steps need of it as it was."""

    samples: Samples
    probes: Samples
    """Every `_PROBE_STEP`th sample as it was recorded. Taking out hum bends the flat peaks that show clipping."""
    other_levels: NDArray[np.float32] | None
    """If one channel was chosen, the level of the other one in each frame."""
    repeated: list[Span]
    gaps: list[Span]
    warnings: list[Caution]

    @property
    def seconds(self) -> float:
        """The length of the recording."""
        return len(self.samples) / SAMPLE_RATE

    def probes_of(self, span: Span) -> Samples:
        """Return the probes within `span`."""
        part = to_slice(span)
        return self.probes[part.start // _PROBE_STEP : part.stop // _PROBE_STEP + 1]


def clean(audio: Audio) -> CleanAudio:
    """Where there is neither hum nor whine, no sample changes."""
    other_levels = None if audio.other is None else frame_levels(_without_tones(audio.other, audio.starts_s))
    samples = _without_tones(audio.samples, audio.starts_s)
    probes = audio.samples[::_PROBE_STEP].copy()
    return CleanAudio(samples, probes, other_levels, audio.repeated, audio.gaps, audio.warnings)


def _without_tones(recorded: Samples, starts_s: list[float]) -> Samples:
    """A file's hum is not in step with its neighbour's, but its whine is at the same pitch."""
    samples = recorded.copy()
    for file in np.split(samples, [round(start_s * SAMPLE_RATE) for start_s in starts_s[1:]]):
        remove_hum(file)
    remove_whine(samples)
    samples.flags.writeable = False
    return samples
