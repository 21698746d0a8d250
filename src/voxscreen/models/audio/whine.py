"""Takes the whine of a fan, a screen or a USB microphone out of a recording. A model takes it for a voice's pitch."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from voxscreen.models.audio.frames import FRAME, Samples, map_blocks
from voxscreen.spec import SAMPLE_RATE

Floats = NDArray[np.float32]

_SIZE = 2 * FRAME
_OVERLAP = 4
_HOP = _SIZE // _OVERLAP
_WINDOW = np.hanning(_SIZE + 1)[:-1].astype(np.float32)
_LOWEST_BIN = round(100 * _SIZE / SAMPLE_RATE)  # below it, rumble has peaks too
_STRETCH = 64 * _SIZE  # four seconds; a block holds a whole number of them
_QUIET = 8  # the windows of a stretch in which tones are sought
_STEADY = 2  # a tone's power varies less than this among them, and a voice's more
_BAND_BINS = 31
_PROMINENCE = 10  # of a tone over the band around it
_FAINTEST = 10 ** (-45 / 10)  # as a share of the power of speech
_LOUDEST = 0.1  # as a share of its peaks. A louder tone would take speech with it, so it stays and counts as noise
_WAVER_BINS = 3
_SKIRT_BINS = 3
_MARGIN = 4  # a bin is silenced up to this many times the tone's power


def remove_whine(samples: Samples) -> None:
    """Work in place. Where there is no whine, no sample changes."""
    found = list(map_blocks(lambda block, _: _tones(block), samples))
    if not any(tones.any() for tones in found):
        return
    # A distant voice can hold a note in one stretch, but not in two. One in which a tone starts or ends misses it.
    lasting = ndimage.grey_opening(np.concatenate(found), (2, 1), mode="constant")
    tones = ndimage.maximum_filter(lasting, (3, _SKIRT_BINS))

    def clean(block: Floats, place: slice) -> None:
        start = place.start * FRAME
        if (own := tones[start // _STRETCH : (start + block.size - 1) // _STRETCH + 1]).any():
            whine = _whine(block.ravel(), own).reshape(block.shape)
            samples[start:][: block.size] = (block - whine * block.any(axis=1, keepdims=True)).ravel()

    list(map_blocks(clean, samples))


def _tones(block: Floats) -> Floats:
    """Return the power of the tones that go on through each stretch's quietest moments, as (stretches, bins)."""
    padded = np.pad(block.ravel(), (0, -block.size % _STRETCH))
    windows = padded.reshape(-1, _STRETCH // _SIZE, _SIZE)
    energies = np.einsum("ijk,ijk->ij", windows, windows)
    quiet = np.argsort(np.where(energies > 0, energies, np.inf), kind="stable")[:, :_QUIET]
    spectra = np.abs(fft.rfft(windows[np.arange(len(windows))[:, None], quiet] * _WINDOW)) ** 2
    low, high = np.sort(ndimage.maximum_filter1d(spectra, _WAVER_BINS), axis=1)[:, (1, -3)].swapaxes(0, 1)
    around = np.stack([ndimage.median_filter(row, _BAND_BINS) for row in low])
    faintest = _FAINTEST * energies.mean() * _SIZE / 8  # the height of its bin
    peaks = (low > np.maximum(_PROMINENCE * around, faintest)) & (high < _STEADY * low)
    peaks &= (np.count_nonzero(energies, axis=1) > 2 * _QUIET)[:, None]
    peaks &= np.take_along_axis(energies, quiet[:, :1], axis=1) < _LOUDEST * np.percentile(energies, 95)
    peaks[:, :_LOWEST_BIN] = False
    return high * peaks


def _whine(samples: Floats, tones: Floats) -> Floats:
    """Return what the tones' bins hold wherever no speech covers them. This follows a fan that wavers, too."""
    padded = np.pad(samples, _SIZE)
    spectra = fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, _SIZE)[::_HOP] * _WINDOW)
    ceilings = _MARGIN * tones.take(np.arange(len(spectra)) * _HOP // _STRETCH, axis=0, mode="clip")
    spectra *= ceilings / np.maximum(np.abs(spectra) ** 2, ceilings + np.finfo(np.float32).tiny)
    hops = (fft.irfft(spectra) * _WINDOW).reshape(len(spectra), _OVERLAP, _HOP)
    whine = np.zeros((len(padded) // _HOP, _HOP), np.float32)
    for lag in range(_OVERLAP):
        whine[lag : lag + len(hops)] += hops[:, lag]
    return whine.ravel()[_SIZE:-_SIZE] * _HOP / (_WINDOW @ _WINDOW)
