"""Takes the whine of a fan, a screen or a USB microphone out of a recording. A model takes it for a voice's pitch."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from voxscreen.models.frames import FRAME, Samples, map_blocks
from voxscreen.spec import SAMPLE_RATE

Floats = NDArray[np.float32]

_SIZE = 2 * FRAME
_OVERLAP = 4
_HOP = _SIZE // _OVERLAP
_WINDOW = np.hanning(_SIZE + 1)[:-1].astype(np.float32)
_LOWEST_BIN = round(100 * _SIZE / SAMPLE_RATE)  # below it, rumble has peaks too
_QUIET_SHARE = 0.1
_MIN_QUIET = 8  # windows: in fewer, noise has peaks by chance
_BAND_BINS = 31
_PROMINENCE = 10  # of a tone over the band around it
_FAINTEST = 10 ** (-45 / 10)  # as a share of the power of speech
_SKIRT_BINS = 5
_MARGIN = 4  # a bin is silenced up to this many times the tone's power


def remove_whine(samples: Samples) -> None:
    """Work in place, half a minute at a time. Where there is no whine, no sample changes."""
    tones_at: dict[int, Floats] = {}
    tones = None
    for start, found in map_blocks(lambda block, place: (place.start, _tones(block)), samples):
        tones = tones if found is None else found
        if tones is not None and tones.any():
            tones_at[start] = tones

    def clean(block: Floats, place: slice) -> None:
        if place.start in tones_at:
            whine = _whine(block.ravel(), tones_at[place.start]).reshape(block.shape)
            samples[place.start * FRAME :][: block.size] = (block - whine * block.any(axis=1, keepdims=True)).ravel()

    if tones_at:
        list(map_blocks(clean, samples))


def _tones(block: Floats) -> Floats | None:
    """Return each bin's power in the tones that go on through the pauses, or None if `block` is too short to tell."""
    windows = block[: len(block) // 2 * 2].reshape(-1, _SIZE)
    energies = np.einsum("ij,ij->i", windows, windows)
    live = np.flatnonzero(energies)
    quiet = live[np.argsort(energies[live], kind="stable")[: int(_QUIET_SHARE * len(live))]]
    if len(quiet) < _MIN_QUIET:
        return None
    usual = np.median(np.abs(fft.rfft(windows[quiet] * _WINDOW)) ** 2, axis=0)
    faintest = _FAINTEST * energies.mean() * _SIZE / 8  # the height of its bin
    peaks = usual > np.maximum(_PROMINENCE * ndimage.median_filter(usual, _BAND_BINS), faintest)
    peaks[:_LOWEST_BIN] = False
    return ndimage.maximum_filter1d(usual * peaks, _SKIRT_BINS)


def _whine(samples: Floats, tones: Floats) -> Floats:
    """Return what the tones' bins hold wherever no speech covers them. This follows a fan that wavers, too."""
    padded = np.pad(samples, _SIZE)
    spectra = fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, _SIZE)[::_HOP] * _WINDOW)
    ceilings = _MARGIN * tones
    spectra *= ceilings / np.maximum(np.abs(spectra) ** 2, ceilings + np.finfo(np.float32).tiny)
    hops = (fft.irfft(spectra) * _WINDOW).reshape(len(spectra), _OVERLAP, _HOP)
    whine = np.zeros((len(padded) // _HOP, _HOP), np.float32)
    for lag in range(_OVERLAP):
        whine[lag : lag + len(hops)] += hops[:, lag]
    return whine.ravel()[_SIZE:-_SIZE] * _HOP / (_WINDOW @ _WINDOW)
