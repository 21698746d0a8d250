"""Measures what a loud noise over a sixth of a recording does to held-out speakers' scores, left in and left out.

python -m benchmarks.bursts manifest.csv --out DIR [--seeds 3]
"""

import io
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer
from faster_whisper import decode_audio
from scipy import signal
from scipy.io import wavfile

from benchmarks.recipe import prepare
from tests.support.speech import whine
from voxscreen.models.audio import bursts
from voxscreen.models.audio.decode import decode
from voxscreen.models.ensemble import segment_logits
from voxscreen.models.preprocess import Preprocessor
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import find_speech
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE


def hiss(length: int) -> np.ndarray:
    return np.random.default_rng(length).normal(size=length)


NOISES = {
    "hiss": hiss,
    "rumble": lambda length: signal.lfilter([1], [1, -0.95], hiss(length)),
    "motor": partial(whine, hertz=190, level=1, waver=0.01),
    "siren": partial(whine, hertz=800, level=1, waver=0.3),
}


def with_burst(samples: np.ndarray, noise: np.ndarray, above_db: float) -> np.ndarray:
    sixths = 6 * np.arange(len(samples)) // len(samples)
    return samples + (sixths == 2) * noise * samples.std() / noise.std() * 10 ** (above_db / 20)


def main(corpus: Path, out: Annotated[Path, typer.Option()], seeds: int = 3) -> None:
    workspace, config, features = prepare(corpus, out, ["language=en"])
    runs = [workspace.cross_validation(features, config, seed) for seed in range(seeds)]
    folds = [(run.load(run.fold(split, workspace.progress)), split.test) for run in runs for split in run.splits]
    speakers = [each.speaker for each in features.speakers]
    recordings = [decode_audio(str(speaker.recordings[0].file)) for speaker in speakers]
    labels = np.array([[speaker.label] for speaker in speakers])
    preprocessor = Preprocessor(config.spec, workspace.settings, features.cache.transcriber.transcribe)

    def logits(index: int, samples: np.ndarray) -> list[float]:
        wavfile.write(file := io.BytesIO(), SAMPLE_RATE, samples.astype(np.float32))
        try:
            found = find_speech(decode([file], max_s=3600), Selection("all"), workspace.settings)
            segments = [segment.features for batch in preprocessor.batches(found) for segment in batch]
        except Unscorable:
            return [np.nan] * seeds
        return [np.mean(segment_logits([model], segments)) for model, test in folds if index in test]

    def score(versions: list[np.ndarray]) -> np.ndarray:
        return np.array([logits(*each) for each in enumerate(versions)])

    def show(name: str, found: np.ndarray) -> None:
        shifts, scored = found - clean, np.isfinite(found)
        print(
            f"{name:<28}wrong {np.sum(scored & ((found > 0) != labels))} of {scored.sum()}, "
            f"mean shift {np.nanmean(shifts):+.2f}, median size {np.nanmedian(np.abs(shifts)):.2f}, "
            f"largest {np.nanmax(np.abs(shifts)):.2f}",
            flush=True,
        )

    clean = score(recordings)
    show("clean", clean)
    for above_db in (0, 10):
        for name, make in NOISES.items():
            noisy = [with_burst(samples, make(len(samples)), above_db) for samples in recordings]
            for left in ("in", "out"):
                with patch.object(bursts, "find_bursts", return_value=[]) if left == "in" else nullcontext():
                    show(f"{name}, {above_db} dB up, left {left}", score(noisy))


if __name__ == "__main__":
    typer.run(main)
