"""Hand-made summaries of how a segment is spoken and worded. Each feeds a linear head."""

import itertools
import re

import numpy as np
import regex
from scipy import fft

from voxscreen.models.features.words import split_words
from voxscreen.spec import SAMPLE_RATE

_WINDOW = SAMPLE_RATE * 40 // 1000
_HOP = SAMPLE_RATE * 10 // 1000
_FFT = 1024  # holds a window and the longest pitch period, so that the autocorrelation does not wrap
_LAGS = np.arange(SAMPLE_RATE // 500, SAMPLE_RATE // 65)  # pitch periods, from 500 Hz down to 65 Hz
_OCTAVE_COST = 0.03  # breaks the tie between a period and its multiples
_VOICED_CORRELATION = 0.6
_PAUSE_BELOW_PEAK_DB = 30
_BAND_EDGES_HZ = (60, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 5000, 7000)
_STRETCH = 20  # words, within which variety is counted so that it does not fall with length
_LONGEST_WORD = 12
_TINY = 1e-10
_SENTENCE_END = regex.compile(r"\w[\p{Sentence_Terminal}…]")
_CLAUSE_END = regex.compile(r"\w[\p{Terminal_Punctuation}--\p{Sentence_Terminal}]", regex.VERSION1)
_IN_ANY_SCRIPT = (split_words, _SENTENCE_END.findall, _CLAUSE_END.findall)
_IN_SPACED_SCRIPTS = tuple(re.compile(pattern).findall for pattern in (r"\w+", r"\w[.?!…]", r"\w[,;:]"))

_STATISTICS = ("mean", "deviation", "median", "low_spread", "high_spread")
_SPREADS = ("pitch_st", "pitch_step_st", "periodicity", "level_db", "level_step_db", "log_voiced_run", "log_pause")
_BANDS = [f"band_{low}_{high}_hz_db" for low, high in itertools.pairwise(_BAND_EDGES_HZ)]
NAMES = {
    "prosody": [
        *(f"{name}_{statistic}" for name in _SPREADS for statistic in _STATISTICS),
        *("sounding_share", "voiced_share", "voiced_runs_per_frame"),
        *(f"{name}_{statistic}" for statistic in _STATISTICS[:2] for name in _BANDS),
    ],
    "wording": ["log_word_rate", "word_variety", "word_length", "repeats", "sentences_per_word", "clauses_per_word"],
}
"""Of each function's values, in order."""


def describe_prosody(samples: np.ndarray) -> np.ndarray:
    """Pitch, loudness, pauses and timbre. They depend neither on the gain nor, in expectation, on the duration."""
    samples = np.pad(samples, (0, max(0, _WINDOW + _HOP - len(samples))))
    frames = np.lib.stride_tricks.sliding_window_view(samples, _WINDOW)[::_HOP]
    power = _power(frames)
    edges = np.array(_BAND_EDGES_HZ) * _FFT // SAMPLE_RATE
    bands = np.add.reduceat(power, edges, axis=1)[:, :-1] + _TINY
    level_db = 10 * np.log10(bands.sum(axis=1))
    timbre_db = 10 * np.log10(bands) - level_db[:, None]
    level_db -= np.percentile(level_db, 95)

    semitones, periodicity = _pitch(power)
    sounding = level_db > -_PAUSE_BELOW_PEAK_DB
    voiced = sounding & (periodicity > _VOICED_CORRELATION)
    glides = np.abs(np.diff(semitones))[voiced[1:] & voiced[:-1]]
    return np.concatenate(
        [
            _spread(semitones[voiced]),
            _spread(glides[glides < 3]),  # larger steps are the tracker's octave errors
            _spread(periodicity[voiced]),
            _spread(level_db[sounding]),
            _spread(np.abs(np.diff(level_db))[sounding[1:]]),
            _spread(np.log(_run_lengths(voiced))),
            _spread(np.log(_run_lengths(~sounding))),
            [sounding.mean(), voiced.sum() / sounding.sum(), len(_run_lengths(voiced)) / sounding.sum()],
            timbre_db[sounding].mean(axis=0),
            timbre_db[sounding].std(axis=0),
        ],
        dtype=np.float32,
    )


def describe_wording(text: str, filled: float, *, any_script: bool) -> np.ndarray:
    """The rate of speech, and the variety and length of words and sentences. `filled` is the unpadded share."""
    words, sentences, clauses = (
        find(text.casefold()) for find in (_IN_ANY_SCRIPT if any_script else _IN_SPACED_SCRIPTS)
    )
    count = max(len(words), 1)
    stretches = [words[at : at + _STRETCH] for at in range(max(1, len(words) - _STRETCH + 1))]
    return np.array(
        [
            np.log1p(len(words) / filled),
            np.mean([len(set(stretch)) for stretch in stretches]) / min(count, _STRETCH),
            min(sum(map(len, words)) / count, _LONGEST_WORD),
            sum(first == second for first, second in itertools.pairwise(words)) / count,
            len(sentences) / count,
            len(clauses) / count,
        ],
        dtype=np.float32,
    )


def _power(frames: np.ndarray) -> np.ndarray:
    return np.abs(fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32), _FFT)) ** 2


def _pitch(power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's pitch in semitones and the height of its autocorrelation peak, corrected for the window's."""
    correlation = fft.irfft(power)
    window = fft.irfft(_power(np.ones(_WINDOW, np.float32)))
    heights = correlation[:, _LAGS[0] : _LAGS[-1] + 1] / (correlation[:, :1] + _TINY) / (window[_LAGS] / window[0])
    best = (heights - _OCTAVE_COST * np.log2(_LAGS, dtype=np.float32)).argmax(axis=1)
    return 12 * np.log2(SAMPLE_RATE / _LAGS[best]), heights[np.arange(len(best)), best]


def _run_lengths(flags: np.ndarray) -> np.ndarray:
    changes = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return changes[1::2] - changes[::2]


def _spread(values: np.ndarray) -> np.ndarray:
    """The mean, the deviation, the median and the distance from it down to the 20th and up to the 80th percentile."""
    if not len(values):
        return np.zeros(5)
    low, median, high = np.percentile(values, [20, 50, 80])
    return np.array([values.mean(), values.std(), median, median - low, high - median])
