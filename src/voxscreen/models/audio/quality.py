"""Whether speech is clean enough to judge: its noise, its clipping and its bandwidth."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from voxscreen.models.audio.frames import FRAME, FRAME_S, Mask, Samples, map_blocks
from voxscreen.result import Caution, Unscorable
from voxscreen.spec import SAMPLE_RATE

_NOISY_SHARE = 0.25

# The first of each pair refuses a recording, and the second warns.
_SNR_DB = (10, 15)  # the babble of a crowd, with no patient in it, measures up to about 9
_CLIPPED = (0.15, 0.03)
_FULL_BANDWIDTH_HZ = 6500

_BIN_HZ = SAMPLE_RATE / FRAME
_SPEECH_BAND = slice(round(150 / _BIN_HZ), round(4000 / _BIN_HZ))
_NOISE_FRAMES = round(6 / FRAME_S)
_BURST_FRAMES = round(3 / FRAME_S)
_DYNAMIC_RANGE_DB = 55
_BAND_BINS = 16
_CLEAR_SNR_DB = 22  # under more noise, even wide-band speech may not show in the high bands
_STRETCH_FRAMES = 128  # four seconds; a block holds a whole number of them
_NARROW_SHARE = 0.4
_INFINITY_BITS = 0x7C00
_TINY = 1e-20


@dataclass(frozen=True)
class Quality:
    """Measures of the patient's speech that do not depend on its level."""

    snr_db: float
    """The ratio of speech to noise that three quarters of the speech reach."""
    clipped: float
    """The share of samples near the peak. Speech that is not clipped has about 0.003."""
    bandwidth_hz: float
    """What three fifths of the speech reach."""
    full_snr_db: float
    """The same as `snr_db`, with the rumble below the speech band counted as noise."""
    drowned: float
    """The share of the time that a steady sound, louder than the speech, fills."""


def measure(samples: Samples, voiced: Mask, probes: Iterable[Samples]) -> Quality:
    """Measure `samples`, whose `voiced` frames (at least one) hold speech. `probes` are of that speech as recorded."""
    window = np.hanning(FRAME).astype(np.float32)
    bands = np.zeros((len(voiced), FRAME // 2 // _BAND_BINS))
    speech_power = np.zeros(len(voiced))

    def analyse(block: NDArray[np.float32], place: slice) -> list[NDArray[np.float32]]:
        power = np.abs(fft.rfft(block * window)) ** 2
        speech_power[place] = power[:, _SPEECH_BAND].sum(axis=1)
        bands[place] = power[:, 1:].reshape(len(block), -1, _BAND_BINS).sum(axis=2)
        spoken = _lasting(power) * voiced[place, None]
        return [spoken[at : at + _STRETCH_FRAMES].sum(axis=0) for at in range(0, len(block), _STRETCH_FRAMES)]

    spectra = list(chain.from_iterable(map_blocks(analyse, samples)))
    snr_db = _snr_db(speech_power, voiced)
    bandwidth_hz = _usual_bandwidth_hz(spectra, _lasting(bands), voiced, is_clear=snr_db > _CLEAR_SNR_DB)
    low_power = bands[:, : _SPEECH_BAND.stop // _BAND_BINS].sum(axis=1)
    covered = float(drowned(bands.sum(axis=1), voiced).mean())
    return Quality(snr_db, _clipped_share(probes), bandwidth_hz, _snr_db(low_power, voiced), covered)


def drowned(power: NDArray[np.floating], voiced: Mask) -> Mask:
    """Return the frames in which the sound stays at twice the speech's power for seconds on end, as no speech does."""
    speech = np.median(ndimage.uniform_filter1d(power[voiced], _BURST_FRAMES))
    loud = ndimage.uniform_filter1d(power, 3) > 2 * speech
    return ndimage.binary_opening(loud, np.ones(_BURST_FRAMES, bool))


def judge(quality: Quality, min_bandwidth_hz: float) -> list[Caution]:
    """Raise `Unscorable` for a flaw that the model cannot see past, and return the lesser ones."""
    clipped = f"The speech is distorted: {quality.clipped:.0%} of it is at the recorder's limit."
    snr_db = min(quality.snr_db, quality.full_snr_db)
    noisy = f"The speech is only {max(snr_db, 0):.0f} dB above the noise."
    percent, decibels = round(100 * quality.clipped), round(max(snr_db, 0))
    if quality.clipped > _CLIPPED[0]:
        advice = "Turn the recording level down or move the microphone further away, and record again."
        raise Unscorable("poor_quality", f"{clipped} {advice}", "distorted", percent=percent)
    if snr_db < _SNR_DB[0]:
        advice = "Record again in a quieter room, with the microphone closer to the patient."
        raise Unscorable("poor_quality", f"{noisy} {advice}", "noisy", decibels=decibels)
    require_bandwidth(quality.bandwidth_hz, min_bandwidth_hz)
    width_hz = quality.bandwidth_hz
    flaws = (
        ("some_clipping", clipped, {"percent": percent}, quality.clipped > _CLIPPED[1]),
        ("some_noise", noisy, {"decibels": decibels}, snr_db < _SNR_DB[1]),
        ("reduced_bandwidth", _narrow(width_hz), {"khz": round(width_hz / 1000, 1)}, width_hz < _FULL_BANDWIDTH_HZ),
    )
    return [Caution(code=code, message=message, values=values) for code, message, values, found in flaws if found]


def require_bandwidth(bandwidth_hz: float, least_hz: float) -> None:
    """Raise `Unscorable` for speech that is narrower than the model knows."""
    if bandwidth_hz < least_hz:
        advice = "That is typical of a telephone call. Record in the room, at the recorder's high-quality setting."
        raise Unscorable(
            "narrow_band", f"{_narrow(bandwidth_hz)} {advice}", "narrow", khz=round(bandwidth_hz / 1000, 1)
        )


def _narrow(bandwidth_hz: float) -> str:
    return f"The recording has no sound above {bandwidth_hz / 1000:.1f} kHz."


def _lasting(power: np.ndarray) -> np.ndarray:
    """Keep of (frames, bins) what lasts three frames. A click fills every band, but more briefly than any consonant."""
    padded = np.pad(power, ((1, 1), (0, 0)), mode="edge")
    return np.minimum(np.minimum(padded[:-2], padded[2:]), power)


def _snr_db(power: NDArray[np.float64], voiced: Mask) -> float:
    """Compare the speech around each frame with the quietest moment near it, so that noise may come and go."""
    noise = ndimage.minimum_filter1d(np.convolve(power, np.ones(3) / 3, "same"), _NOISE_FRAMES)[voiced] + _TINY
    speech = ndimage.uniform_filter1d(power[voiced], _NOISE_FRAMES)
    return float(min(np.quantile(10 * np.log10(np.maximum(speech / noise - 1, 0.01)), _NOISY_SHARE), 99))


def _clipped_share(probes: Iterable[Samples]) -> float:
    # A positive float sorts like its bits, so those of a float16 serve as the bins of a histogram.
    magnitudes = np.arange(_INFINITY_BITS, dtype=np.uint16).view(np.float16).astype(np.float32)
    counts = np.zeros(len(magnitudes), np.int64)
    for part in probes:
        counts += np.bincount(np.abs(part).view(np.uint16), minlength=len(counts))

    def share_above(quantile: float, fraction: float) -> float:
        level = magnitudes[np.searchsorted(counts.cumsum(), quantile * counts.sum())]
        return float(counts[magnitudes >= fraction * level].sum() / counts.sum())

    # A lossy codec blurs the flat peaks and overshoots them. The second measure is wider, and discounts what noise has.
    return max(share_above(0.999, 0.85), share_above(0.95, 0.75) - 0.14)


def _usual_bandwidth_hz(
    spectra: list[NDArray[np.float32]], bands: NDArray[np.float64], voiced: Mask, *, is_clear: bool
) -> float:
    """Judge each stretch by itself, so that a few seconds from the room cannot vouch for a telephone call."""
    found, weights = [], []
    for number, spectrum in enumerate(spectra):
        place = slice(number * _STRETCH_FRAMES, (number + 1) * _STRETCH_FRAMES)
        if len(spoken := bands[place][voiced[place]]):
            found.append(min(_bandwidth_hz(spectrum), _highest_moving_hz(spoken) if is_clear else np.inf))
            weights.append(len(spoken))
    return float(np.quantile(found, _NARROW_SHARE, weights=weights, method="inverted_cdf"))


def _highest_moving_hz(bands: NDArray[np.float64]) -> float:
    """Return the top of the highest band that rises and falls with the speech. Hiss fills a band, but steadily."""
    low, high = np.percentile(bands, (20, 99), axis=0)
    return float((np.flatnonzero(high > 3 * low).max(initial=0) + 1) * _BAND_BINS * _BIN_HZ)


def _bandwidth_hz(spectrum: NDArray[np.float32]) -> float:
    level_db = ndimage.median_filter(10 * np.log10(spectrum + _TINY), 9)  # a whine is not bandwidth
    return float(np.flatnonzero(level_db > level_db[_SPEECH_BAND].max() - _DYNAMIC_RANGE_DB)[-1] * _BIN_HZ)
