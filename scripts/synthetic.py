"""Synthetic speech for the demo model and the tests. The Piper voices used here come from public-domain recordings."""

import functools
import hashlib
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly

from voxscreen.spec import SAMPLE_RATE

REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
VOICES = ("ljspeech", "john", "kristin", "norman", "bryce")
# How the voice speaks, and the range of its pauses in seconds.
STYLES = {
    "lively": (SynthesisConfig(length_scale=0.95, noise_scale=0.7, noise_w_scale=0.8), (0.15, 0.35)),
    "flat": (SynthesisConfig(length_scale=1.3, noise_scale=0.3, noise_w_scale=0.3), (0.5, 0.9)),
}
SENTENCES = (
    "On Saturday I repaired the fence behind the house.",
    "My neighbour lent me a ladder and a box of nails.",
    "We usually have soup and bread in the evening.",
    "The bus to work takes about forty minutes.",
    "I have been reading a long book about the ocean.",
    "My brother telephones every Sunday after lunch.",
    "There is a small bakery at the end of our street.",
    "In spring we planted beans and a few tomatoes.",
    "The dog wakes me before the alarm goes off.",
    "I spent the morning answering letters at my desk.",
    "Our daughter is learning to play the piano.",
    "Last month the kitchen window had to be replaced.",
    "I walk through the park when the weather is dry.",
    "We watched the match together at a friend's place.",
    "The shop was closed, so I went back the next day.",
    "Most nights I go to bed at around eleven.",
    "A colleague of mine has just moved to the city.",
    "I keep the old photographs in a drawer upstairs.",
    "We took the early train to visit my parents.",
    "After dinner I wash the dishes and listen to the radio.",
)


def fingerprint() -> str:
    """Return a name that changes whenever this file does."""
    return hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]


def speak(seconds: float, voice: int, style: str, seed: int) -> np.ndarray:
    """Return at least `seconds` of whole sentences at 16 kHz, over the faint noise of a room."""
    rng = np.random.default_rng(seed)
    config, pause_s = STYLES[style]
    piper = _load(VOICES[voice])
    parts: list[np.ndarray] = []
    sentences: list[str] = []
    while sum(map(len, parts)) < seconds * SAMPLE_RATE:
        sentences = sentences or rng.permutation(SENTENCES).tolist()
        if parts:
            parts.append(np.zeros(round(rng.uniform(*pause_s) * SAMPLE_RATE)))
        for chunk in piper.synthesize(sentences.pop(), config):
            parts.append(0.5 * resample_poly(chunk.audio_float_array, SAMPLE_RATE, chunk.sample_rate))
    samples = np.concatenate(parts)
    return (samples + rng.normal(0, 2e-4, len(samples))).astype(np.float32)


@functools.cache
def _load(name: str) -> PiperVoice:
    model, config = (
        hf_hub_download(
            "rhasspy/piper-voices", f"en/en_US/{name}/medium/en_US-{name}-medium{suffix}", revision=REVISION
        )
        for suffix in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model, config)
