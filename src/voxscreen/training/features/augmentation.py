"""The same speech in another room, through another microphone and over noise, so that training can tell these apart."""

import numpy as np
from scipy import fft, signal

from voxscreen.spec import SAMPLE_RATE

_OCTAVES_HZ = 8000 / 2.0 ** np.arange(9, -1, -1)
_REVERBERATION_S = (0.2, 0.6)  # until it has fallen by 60 dB
_REVERBERATION_LEVEL = (0.2, 0.8)  # beside the direct sound
_MICROPHONE_DB = 2  # the deviation of the step from one octave to the next
_NOISE_FALL_DB = (0, 6)  # for each octave: from hiss to rumble
_NOISE_STEP_DB = 3
_NOISE_BELOW_SPEECH_DB = (10, 30)


def rerecord(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `samples` as random conditions would have recorded them, with the speech at the same level."""
    heard = _in_a_room(samples, rng) if rng.random() < 0.5 else samples
    heard = _coloured(heard, rng.normal(0, _MICROPHONE_DB, len(_OCTAVES_HZ)))
    steps_db = rng.normal(-rng.uniform(*_NOISE_FALL_DB), _NOISE_STEP_DB, len(_OCTAVES_HZ))
    noise = _coloured(rng.normal(size=len(samples)), steps_db)
    noise *= 10 ** (-rng.uniform(*_NOISE_BELOW_SPEECH_DB) / 20) / noise.std()
    return ((heard / heard.std() + noise) * samples.std()).astype(np.float32)


def _in_a_room(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    length = round(rng.uniform(*_REVERBERATION_S) * SAMPLE_RATE)
    tail = rng.normal(size=length) * np.logspace(0, -3, length)
    tail *= rng.uniform(*_REVERBERATION_LEVEL) / np.linalg.norm(tail)
    return signal.fftconvolve(samples, np.r_[1, tail])[: len(samples)]


def _coloured(samples: np.ndarray, steps_db: np.ndarray) -> np.ndarray:
    """Filter with a gain that changes by `steps_db` from each octave to the next."""
    size = fft.next_fast_len(len(samples), real=True)
    octaves = np.log2(fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(_OCTAVES_HZ[0]))
    gains = 10 ** (np.interp(octaves, np.log2(_OCTAVES_HZ), steps_db.cumsum()) / 20)
    return fft.irfft(fft.rfft(samples, size) * gains, size)[: len(samples)]
