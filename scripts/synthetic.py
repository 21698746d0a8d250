"""Synthetic speech for the demo model and the tests, put together from stored sentences and the same everywhere."""

import functools
import json
from pathlib import Path

import av
import numpy as np
from scipy.signal import resample_poly

from voxscreen.spec import SAMPLE_RATE

FOLDER = Path(__file__).with_name("sentences")
"""For each voice and style, the sentences as Opus, and the sample at which each ends as JSON."""
VOICES = ("ljspeech", "john", "kristin", "norman", "bryce")
PAUSES_S = {"lively": (0.15, 0.35), "flat": (0.5, 0.9)}


def speak(seconds: float, voice: int, style: str, seed: int) -> np.ndarray:
    """Return at least `seconds` of whole sentences at 16 kHz, over the faint noise of a room."""
    rng = np.random.default_rng(seed)
    sentences = _sentences(VOICES[voice], style)
    parts: list[np.ndarray] = []
    order: list[int] = []
    while sum(map(len, parts)) < seconds * SAMPLE_RATE:
        order = order or rng.permutation(len(sentences)).tolist()
        if parts:
            parts.append(np.zeros(round(rng.uniform(*PAUSES_S[style]) * SAMPLE_RATE)))
        parts.append(sentences[order.pop()])
    samples = np.concatenate(parts)
    return (samples + rng.normal(0, 2e-4, len(samples))).astype(np.float32)


def write_opus(path: Path, samples: np.ndarray) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libopus", rate=SAMPLE_RATE, layout="mono", bit_rate=32_000)
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


@functools.cache
def _sentences(voice: str, style: str) -> list[np.ndarray]:
    path = FOLDER / f"{voice}-{style}.opus"
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    samples = resample_poly(decoded, SAMPLE_RATE, frames[0].sample_rate)
    return np.split(samples, json.loads(path.with_suffix(".json").read_bytes()))[:-1]
