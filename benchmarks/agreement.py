"""Measures how far each engine's answers lie from those of Whisper in float32.

python -m benchmarks.agreement words AUDIO TEXT [--whisper NAME] [--language it]
python -m benchmarks.agreement logits BUNDLE AUDIO... [--devices]
python -m benchmarks.agreement check BUNDLE [--whisper NAME]
"""

import io
import tempfile
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from statistics import median
from unittest.mock import patch

import jiwer
import numpy as np
import torch
import typer
from faster_whisper import decode_audio
from transformers.models.whisper.english_normalizer import BasicTextNormalizer

from voxscreen.bundle import read_bundle
from voxscreen.models.device import choose_device
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.features.extractor import FeatureExtractor
from voxscreen.models.screener import Screener
from voxscreen.models.self_check import clip_features, distances, summarise
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.whisper import engines
from voxscreen.models.whisper.arithmetic import Arithmetic
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.result import Result
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Pretrained, Spec

app = typer.Typer()


def each_engine() -> Iterator[tuple[str, ScoringSettings]]:
    """The reference is the PyTorch engine in float32, which the tests hold to transformers token for token."""
    settings = ScoringSettings(whisper_engine="auto")
    exact = patch.object(engines, "_fast_arithmetic", return_value=Arithmetic(choose_device(settings), torch.float32))
    with exact, tempfile.TemporaryDirectory() as apart:  # from the answers that the int8 engine keeps
        yield "float32", settings.model_copy(update={"cache_dir": Path(apart)})
    yield "auto", settings
    yield "portable", ScoringSettings(whisper_engine="portable")


@app.command()
def words(audio: Path, text: Path, whisper: str = "openai/whisper-large-v3-turbo", language: str = "en") -> None:
    """The word error rate on AUDIO, in which TEXT is read aloud."""
    spec = Spec(language=language, whisper_model=Pretrained(name=whisper), text_model=Pretrained(name="unused"))
    samples, normalise = decode_audio(str(audio)), BasicTextNormalizer()
    for engine, settings in each_engine():
        (heard,) = Transcriber(spec, settings).transcribe([samples], [len(samples) / SAMPLE_RATE])
        print(f"{engine:<10}{jiwer.wer(normalise(text.read_text('utf-8')), normalise(heard.text)):.1%}", flush=True)


@app.command()
def logits(bundle: Path, audio: list[Path], devices: bool = False) -> None:
    """How far the mean logit of each AUDIO, one patient's speech, moves, and how many outcomes change.

    With --devices, the CPU is compared with the GPU.
    """
    reference: list[Result] = []
    each_device = ((device, ScoringSettings(device=device)) for device in ("cuda", "cpu"))
    for engine, settings in each_device if devices else each_engine():
        screener = Screener(read_bundle(bundle), settings)
        results = [screener.screen([io.BytesIO(path.read_bytes())], Selection("all")) for path in audio]
        reference = reference or results
        pairs = list(zip(results, reference, strict=True))
        shifts = {"all": [], "same words": []}
        for path, (result, expected) in zip(audio, pairs, strict=True):
            if result.mean_logit is not None and expected.mean_logit is not None:
                shift = result.mean_logit - expected.mean_logit
                print(f"  {path.name} {result.mean_logit:+.3f} ({shift:+.3f}) {result.outcome}")
                shifts["all"].append(abs(shift))
                if all(a.transcript == b.transcript for a, b in zip(result.segments, expected.segments, strict=True)):
                    shifts["same words"].append(abs(shift))
        print(f"{engine}: {sum(a.outcome != b.outcome for a, b in pairs)} of {len(pairs)} outcomes changed")
        for kind, found in shifts.items():
            if found:
                print(
                    f"{engine}, {kind} ({len(found)}): median {median(found):.3f}, largest {max(found):.3f}", flush=True
                )


@app.command()
def check(bundle: Path, whisper: str | None = None) -> None:
    """How far the engines lie apart on the self-check's clips. With --whisper, only that model's features."""
    model = read_bundle(bundle)
    spec = model.spec.model_copy(update={"whisper_model": Pretrained(name=whisper)} if whisper else {})
    found = {}
    for engine, settings in each_engine():
        clips = clip_features(spec, FeatureExtractor(spec, settings), Transcriber(spec, settings).listen)
        found[engine] = summarise(clips), [0] if whisper else Ensemble(model, settings).logits(clips)
    for (first, (ours, our_logits)), (second, (theirs, their_logits)) in combinations(found.items(), 2):
        shares = ", ".join(f"{name} {distance:.2%}" for name, distance in distances(theirs, ours).items())
        print(f"{first} and {second}: {shares}; logits {np.abs(np.subtract(our_logits, their_logits)).max():.3f}")


if __name__ == "__main__":
    app()
