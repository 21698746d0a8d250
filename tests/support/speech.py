"""Synthetic speech for tests, from the same voices as the demo."""

import csv
import functools
import io
import wave

import numpy as np
from scipy.signal import istft, resample_poly, stft

from scripts import synthetic
from voxscreen.spec import SAMPLE_RATE


@functools.cache
def speak(seconds, voice=0, style="lively", seed=0):
    """Return about `seconds` of whole sentences with pauses, as read-only float32 samples."""
    samples = synthetic.speak(seconds, voice, style, seed)
    samples.flags.writeable = False
    return samples


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def mains(length, hertz, level, harmonics=3):
    """Return hum whose deviation is `level`, and whose frequency wanders as the grid's does."""
    phase = 2 * np.pi * np.cumsum(hertz + 0.02 * np.sin(np.arange(length) / SAMPLE_RATE / 7)) / SAMPLE_RATE
    hum = sum(np.sin(k * phase + k**2) / k for k in range(1, harmonics + 1))
    return level * hum / hum.std()


def whine(length, hertz, level, waver=0.0):
    """Return a tone and its octave, whose deviation is `level` and whose frequency varies by the share `waver`."""
    phase = 2 * np.pi * hertz * np.cumsum(1 + waver * np.sin(np.arange(length) / SAMPLE_RATE)) / SAMPLE_RATE
    tone = np.sin(phase) + 0.4 * np.sin(2 * phase)
    return level * tone / tone.std()


def telephone(samples):
    return resample_poly(resample_poly(samples, 1, 2), 2, 1)


def with_burst(samples, start_s, end_s, loudness):
    """Add a hiss whose deviation is `loudness` times that of the samples."""
    part = slice(round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE))
    mixed = samples.copy()
    mixed[part] += np.random.default_rng(0).normal(0, loudness * samples.std(), len(mixed[part]))
    return mixed / max(1, np.abs(mixed).max())


def talked_over(samples, other, start_s, end_s):
    part = slice(round(start_s * SAMPLE_RATE), round(end_s * SAMPLE_RATE))
    mixed = samples.copy()
    mixed[part] += other[: len(mixed[part])]
    return mixed


def whispered(samples):
    """Return the same words without pitch: noise, shaped as the speech is at each moment."""
    spectra = stft(samples, nperseg=512)[2]
    cepstra = np.fft.irfft(np.log(np.abs(spectra) + 1e-7), axis=0)
    cepstra[24:-23] = 0
    noise = stft(np.random.default_rng(0).normal(size=len(samples)), nperseg=512)[2]
    made = istft(noise * np.exp(np.fft.rfft(cepstra, axis=0).real))[1][: len(samples)]
    return made * samples.std() / made.std()


def at_once(*talkers):
    length = min(map(len, talkers))
    return sum(each[:length] / each.std() for each in talkers) / (15 * len(talkers) ** 0.5)


def wav(samples):
    """Return a 16-bit WAV file of (samples,) or (samples, channels)."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).round().astype("<i2").tobytes())
    return buffer.getvalue()


def write_corpus(folder, speakers=10, through=lambda samples: samples):
    """Write a corpus in which label 1 is slow and flat, and return its manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("speaker", "audio", "label")]
    for number in range(speakers):
        label = number % 2
        samples = speak(30, voice=number // 2 % 3, style=("lively", "flat")[label], seed=number)
        (folder / f"s{number}.wav").write_bytes(wav(through(samples)))
        rows.append((f"s{number}", f"s{number}.wav", label))
    with (folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "manifest.csv"


def interview(patient=0, clinician=1):
    """Return a two-person interview, the patient's turns in it, and other speech of the clinician."""
    parts, turns = [], []
    for number in range(4):
        parts += [speak(3, clinician, seed=100 + number), silence(0.4)]
        start = sum(map(len, parts)) / SAMPLE_RATE
        parts.append(speak(8, patient, seed=200 + number))
        turns.append((round(start, 2), round(sum(map(len, parts)) / SAMPLE_RATE, 2)))
        parts.append(silence(0.4))
    return np.concatenate(parts), turns, speak(10, clinician, seed=300)
