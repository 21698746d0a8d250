"""Takes mains hum out of a recording. It hides no word, but a model takes it for part of the voice."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from voxscreen.models.audio.frames import FRAME, FRAME_S, Samples, map_blocks
from voxscreen.spec import SAMPLE_RATE

Frames = NDArray[np.float32]

_MAINS_HZ = np.add.outer((50, 60), np.linspace(-0.5, 0.5, 401)).ravel()
_SOUGHT = np.arange(1, 9)  # the harmonics by which hum is found
_REMOVED = np.arange(1, 61)
_THINNING = 8  # they lie so low that the mean of this many samples holds them
_BAND_HZ = 16
_PROMINENCE = 100  # of a harmonic over the band around it
_FAINTEST = 10 ** (-45 / 10)  # as a share of the power of speech
_STEADY_S = 0.7
_ROUNDS = 4
_MIN_FRAMES = round(1 / FRAME_S)
_TINY = 1e-20


def remove_hum(samples: Samples) -> None:
    """Work in place, half a minute at a time. Where there is no hum, no sample changes."""

    def clean(block: Frames, place: slice) -> None:
        if len(block) >= _MIN_FRAMES and (mains_hz := _mains_hz(block)):
            samples[place.start * FRAME :][: block.size] = _without_harmonics(block, mains_hz).ravel()

    list(map_blocks(clean, samples))


def _mains_hz(block: Frames) -> float | None:
    """Return the frequency of the mains, if a harmonic of it stands out as no voice would."""
    slow = np.einsum("ij->i", block.reshape(-1, _THINNING)) / _THINNING
    size = fft.next_fast_len(len(slow), real=True)
    hertz = fft.rfftfreq(size, _THINNING / SAMPLE_RATE)
    tapered = slow.reshape(len(block), -1) * np.hanning(len(block)).astype(np.float32)[:, None]
    power = 8 * np.abs(fft.rfft(tapered.ravel(), size) / len(slow)) ** 2  # of a sine at each frequency
    width = round(_BAND_HZ / hertz[1])
    medians = np.median(power[: len(power) // width * width].reshape(-1, width), axis=1)
    floor = _FAINTEST / _PROMINENCE * slow.var() + _TINY
    sought = np.outer(_MAINS_HZ, _SOUGHT)
    around = np.interp(sought, hertz[width // 2 :: width][: len(medians)], medians) + floor
    prominence = np.interp(sought, hertz, power) / around
    best = prominence.sum(axis=1).argmax()
    return _MAINS_HZ[best] if prominence[best].max() > _PROMINENCE else None


def _without_harmonics(block: Frames, mains_hz: float) -> Frames:
    """Subtract each harmonic as the quiet frames show it. A notch filter would smear speech into the pauses.

    Each round shows better which frames are quiet, and takes what the harmonics leaked into each other.
    """
    radians = 2 * np.pi * mains_hz * _REMOVED / SAMPLE_RATE
    within = np.exp(1j * np.outer(radians, np.arange(FRAME))).astype(np.complex64)
    starts = np.exp(1j * np.outer(FRAME * np.arange(len(block)), radians)).astype(np.complex64)
    live = block.any(axis=1, keepdims=True)  # where the recorder was muted, there is no hum to see or to subtract
    whole = ndimage.minimum_filter1d(live, 3, axis=0)
    for _ in range(_ROUNDS):
        trust = whole / (ndimage.maximum_filter1d(block.var(axis=1), 3)[:, None] + _TINY)
        heard = block @ within.conj().T / starts * (2 / FRAME)
        amplitudes = _steadied(trust * heard) / (_steadied(trust) + _TINY) * live
        block = block - ((amplitudes * starts) @ within).real
    return block


def _steadied(values: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter1d(values, _STEADY_S / FRAME_S, axis=0, mode="constant")
