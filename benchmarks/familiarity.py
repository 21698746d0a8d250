"""Measures which speech is found unfamiliar, and what noise that is not found does to the outcomes.

python -m benchmarks.familiarity manifest.csv --out DIR [--strangers FOLDER] [--only NAME]... [--every N]

Each speaker's first recording is changed, and judged by the fold that did not see them. FOLDER holds other people.
"""

import io
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated
from unittest.mock import DEFAULT, patch

import numpy as np
import torch
import typer
from faster_whisper import decode_audio
from scipy import signal
from scipy.io import wavfile

from benchmarks.recipe import prepare
from tests.support.formats import encode
from tests.support.speech import at_once, mains, whine, whispered
from voxscreen.models.audio import cleaning
from voxscreen.models.audio.decode import decode
from voxscreen.models.ensemble import segment_logits
from voxscreen.models.familiarity import MOST_DROWNED
from voxscreen.models.preprocess import Preprocessor
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import find_speech
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE
from voxscreen.training.audit.robustness import lossy_coding
from voxscreen.training.fitting.familiar_range import fit_familiarity

NOISES = {
    "hum": lambda length: mains(length, 60, 1),
    "fan": lambda length: whine(length, 190, 1, waver=0.01),
    "siren": lambda length: whine(length, 800, 1, waver=0.3),
    "hiss": lambda length: np.random.default_rng(length).normal(size=length),
    "rumble": lambda length: signal.lfilter([1], [1, -0.95], NOISES["hiss"](length)),
}


def added(kind: str, level_db: float, *, burst: bool = False):
    """A burst covers a sixth of the recording."""

    def change(samples: np.ndarray) -> np.ndarray:
        noise = NOISES[kind](len(samples))
        when = 6 * np.arange(len(samples)) // len(samples) == 2 if burst else 1
        return samples + when * noise * samples.std() / noise.std() * 10 ** (level_db / 20)

    return change


STEADY = {f"{kind} {level} dB": added(kind, level) for kind in ("hum", "fan") for level in (-20, -35)}
CHANGES = {
    "none": lambda samples: samples,
    "Opus": lossy_coding,
    "MP3": lambda samples: encode(samples, format="mp3", codec="libmp3lame"),
    "AAC": lambda samples: encode(samples, format="adts", codec="aac"),
    "reversed": lambda samples: samples[::-1],
    "whispered": whispered,
    "at once": lambda samples: at_once(*(np.roll(samples, shift * 41_000) for shift in range(3))),
    **STEADY,
    **{f"{name}, not removed": change for name, change in STEADY.items()},
    **{f"{kind} burst {db:+} dB": added(kind, db, burst=True) for db in (0, 10) for kind in list(NOISES)[1:]},
}


def main(
    corpus: Path,
    out: Annotated[Path, typer.Option()],
    strangers: Path | None = None,
    only: list[str] | None = None,
    every: int = 1,
) -> None:
    workspace, config, features = prepare(corpus, out, ["language=en"])
    run = workspace.cross_validation(features, config, seed=0)
    preprocessor = Preprocessor(config.spec, workspace.settings, features.cache.transcriber.transcribe)
    judges = {}
    for split in run.splits:
        fold = run.fold(split, workspace.progress)
        familiarity = fit_familiarity([run.visits[index] for index in split.fit + split.validation])
        for index, logits in zip(split.test, fold.record.segment_logits, strict=True):
            judges[index] = run.load(fold), familiarity, fold.record.thresholds, np.mean(logits)

    def screen(recording: np.ndarray | bytes, index: int) -> tuple[str, float | None]:
        model, familiarity, thresholds, clean_logit = judges[index]
        if not isinstance(recording, bytes):
            wavfile.write(file := io.BytesIO(), SAMPLE_RATE, recording.astype(np.float32))
            recording = file.getvalue()
        try:
            speech = find_speech(decode([io.BytesIO(recording)], max_s=3600), Selection("all"), workspace.settings)
            segments = [segment.features for batch in preprocessor.batches(speech) for segment in batch]
        except Unscorable:
            return "refused", None
        pooled = {name: torch.stack([each.pooled[name] for each in segments]) for name in model.heads}
        if not familiarity.covers(pooled) or speech.quality.drowned > MOST_DROWNED:
            return "unfamiliar", None
        logit = np.mean(segment_logits([model], segments))
        right = ("negative", "positive")[run.visits[index].label]
        verdict = {right: "right", "indeterminate": "indeterminate"}.get(thresholds.decide(logit), "WRONG")
        return verdict, abs(logit - clean_logit)

    if strangers:
        found = (screen(path.read_bytes(), 0)[0] for path in sorted(strangers.iterdir()))
        print("strangers", dict(Counter(each if each in ("refused", "unfamiliar") else "scored" for each in found)))
    chosen = range(0, len(run.visits), every)
    recordings = {index: decode_audio(str(run.visits[index].visit.recordings[0].file)) for index in chosen}
    for name in only or CHANGES:
        unremoved = patch.multiple(cleaning, remove_hum=DEFAULT, remove_whine=DEFAULT)
        with unremoved if name.endswith("not removed") else nullcontext():
            verdicts, shifts = zip(*(screen(CHANGES[name](recordings[index]), index) for index in chosen), strict=True)
        shifts = [shift for shift in shifts if shift is not None]
        moved = f"; scored logits move {np.median(shifts):.2f}, at most {max(shifts):.2f}" if shifts else ""
        print(f"{name}: {dict(Counter(verdicts))}{moved}", flush=True)


if __name__ == "__main__":
    typer.run(main)
