"""Notices what somebody said and Whisper did not write. `benchmarks/words.py` measures the thresholds.

Text is measured in letters, since some languages have no spaces and tokens vary tenfold between languages.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, signal

from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.frames import FRAME
from voxscreen.spec import SAMPLE_RATE

_MIN_VOICE_S = 3  # a sigh or a long "well" can fill less
_MIN_LETTERS_PER_SYLLABLE = 2.5  # English has 2.6 to 4.1, however slowly it is read
_MIN_SYLLABLES_PER_S, _MAX_SYLLABLES_PER_S = 2, 4  # of voice; noise hides some peaks and adds others
_LONGER_BY, _STRAY_LETTERS = 1.2, 8  # two decodings of the same words differ by less
_LOST_LETTERS_PER_S = 2.5  # half of what the slowest speech has
_MAX_LOST_SHARE = 1 / 3

_VOWELS = signal.butter(2, (300, 2500), "bandpass", fs=SAMPLE_RATE, output="sos")
_HOP = SAMPLE_RATE // 100
_PROMINENCE_DB = 3


def seems_short(text: str, window: np.ndarray, speech_s: float) -> bool:
    """Whether `text` is so little for the syllables in `window` that a second decoding is worth its cost.

    By time alone, a fast speaker who lost half of the words would look like a slow one who lost none.
    """
    if min(speech_s, len(window) / SAMPLE_RATE) < _MIN_VOICE_S:
        return False
    written = _letters(text) / _MIN_LETTERS_PER_SYLLABLE
    if written >= _MAX_SYLLABLES_PER_S * speech_s:
        return False
    return written < _MIN_SYLLABLES_PER_S * speech_s or written < _syllables(window)


def says_more(second: str, first: str) -> bool:
    """Whether `second` has words that `first` lacks, rather than other spellings of the same."""
    return _letters(second) > _LONGER_BY * _letters(first) + _STRAY_LETTERS


def is_complete(texts: Sequence[str], speech_s: Sequence[float]) -> bool:
    """Whether most of the voice lies in parts that have a plausible amount of text, even for slow speech."""
    parts = zip(texts, speech_s, strict=True)
    lost_s = sum(seconds for text, seconds in parts if _letters(text) < _LOST_LETTERS_PER_S * seconds)
    return lost_s <= max(_MIN_VOICE_S, _MAX_LOST_SHARE * sum(speech_s))


def _letters(text: str) -> int:
    """Digits count too, and so do marks, which are the vowels of Thai and Hindi."""
    return sum(_length(character) for character in text if unicodedata.category(character)[0] in "LMN")


def _length(character: str) -> int:
    """About how many Latin letters spell it: a kana is a mora, and a Chinese or Korean character a syllable."""
    if "\u3040" <= character <= "\u30ff":
        return 2
    return 3 if unicodedata.east_asian_width(character) == "W" else 1


def _syllables(window: np.ndarray) -> int:
    """Count the peaks of loudness within the voice."""
    voiced = detect_activity(window).voiced.repeat(FRAME)
    vowels = signal.sosfilt(_VOWELS, window[: len(voiced) // _HOP * _HOP])
    power = ndimage.gaussian_filter1d(vowels.reshape(-1, _HOP).var(axis=1), sigma=2)
    peaks, _ = signal.find_peaks(10 * np.log10(power + 1e-12), prominence=_PROMINENCE_DB)
    return int(voiced[peaks * _HOP].sum())
