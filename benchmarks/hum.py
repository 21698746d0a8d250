"""Measures how far hum and whine move the mean logit, with and without their removal.

python -m benchmarks.hum BUNDLE AUDIO...
"""

import io
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import DEFAULT, patch

import numpy as np
import typer
from faster_whisper import decode_audio
from scipy.io import wavfile

from tests.support.speech import mains, whine
from voxscreen.bundle import read_bundle
from voxscreen.models.audio import cleaning
from voxscreen.models.screener import Screener
from voxscreen.models.speakers.patient import Selection
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE

HUM, BUZZ = partial(mains, hertz=60, level=1), partial(mains, hertz=50, level=1, harmonics=40)
WHINE, FAN = partial(whine, hertz=1000, level=1), partial(whine, hertz=190, level=1, waver=0.01)
CASES = [("hum", HUM, 15), ("hum", HUM, 0), ("buzz", BUZZ, 15), ("whine", WHINE, 20), ("fan", FAN, 20)]
CASES += [("fan", FAN, 8)]
CASES += [("late fan", lambda length: FAN(length) * (np.arange(length) > length / 4), 20)]


def main(bundle: Path, audio: list[Path]) -> None:
    screener = Screener(read_bundle(bundle), ScoringSettings())
    recordings = [decode_audio(str(path)) for path in audio]

    def logit(samples: np.ndarray) -> float:
        wavfile.write(file := io.BytesIO(), SAMPLE_RATE, samples.astype(np.float32))
        found = screener.screen([file], Selection("all")).mean_logit
        return np.nan if found is None else found

    clean = np.array([logit(samples) for samples in recordings])
    for name, make, below_db in CASES:
        noisy = [samples + make(len(samples)) * samples.std() * 10 ** (-below_db / 20) for samples in recordings]
        for removal in (False, True):
            with nullcontext() if removal else patch.multiple(cleaning, remove_hum=DEFAULT, remove_whine=DEFAULT):
                shifts = np.abs([logit(samples) for samples in noisy] - clean)
            scored = shifts[np.isfinite(shifts)]
            figures = f", median {np.median(scored):.2f}, largest {scored.max():.2f}" if len(scored) else ""
            print(f"{name} {below_db} dB down, {removal=}: {len(scored)} scored{figures}", flush=True)


if __name__ == "__main__":
    typer.run(main)
