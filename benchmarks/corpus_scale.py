"""Times the corpus check, one fold's linear heads and the report, on a corpus of the usual size and ten times it.

    python -m benchmarks.corpus_scale

Speakers are random: 30 s of noise each for the check, and eight segments each for the rest.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from voxscreen.bundle import Thresholds
from voxscreen.models.features.extractor import POOLED
from voxscreen.models.features.ngrams import BUCKETS
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE
from voxscreen.stats.metrics import Prediction
from voxscreen.training.audit.shortcuts import audit_shortcuts
from voxscreen.training.config import configure
from voxscreen.training.corpus.read import read_corpus
from voxscreen.training.domains import Design
from voxscreen.training.features.stored import VisitFeatures
from voxscreen.training.fitting.heads import fit_head, fit_ngram_head
from voxscreen.training.folds import make_splits, split_problems
from voxscreen.training.report.findings import Findings
from voxscreen.training.report.render import write_results
from voxscreen.training.voices.check import VoiceCheck
from voxscreen.training.workspace import Features

SEGMENTS = 8
POOLED_WIDTHS = {"whisper": 2560, "prosody": 58, "text": 768, "wording": 6}
RNG = np.random.default_rng(0)


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"  {name:28}{time.perf_counter() - start:6.1f} s", flush=True)


def measure(folder: Path, count: int) -> None:
    print(f"{count} speakers")
    for number in range(count):
        wavfile.write(folder / f"{number}.wav", SAMPLE_RATE, RNG.integers(-999, 999, 30 * SAMPLE_RATE, np.int16))
    rows = [f"s{number},{number}.wav,{number % 2},{20 + number % 60}" for number in range(count)]
    (folder / "manifest.csv").write_text("\n".join(["speaker,audio,label,age", *rows]))
    with timed("corpus check"):
        corpus = read_corpus(folder, ScoringSettings(), split_problems)

    design = Design.of(corpus.visits[: count * 4 // 5])
    with timed("one fold's heads"):
        for name, width in POOLED_WIDTHS.items():
            plain, copies = RNG.normal(size=(2, len(design.labels), SEGMENTS, width))
            fit_head(plain, copies if name in POOLED["audio"] else copies[:, :0], design, seed=0)
        fit_ngram_head(RNG.random((len(design.labels), BUCKETS), np.float32), design, seed=0)

    texts = [" ".join(map(str, RNG.zipf(1.3, 70 * SEGMENTS))) for _ in corpus.visits]
    visits = [VisitFeatures(each, {}, [text], [0], {}) for each, text in zip(corpus.visits, texts, strict=True)]
    splits = make_splits(corpus.visits, seed=0)
    order = [(corpus.visits[index], each.fold) for each in splits for index in each.test]
    tested = [Prediction(*pair, RNG.normal(), "negative", True, [0.0] * SEGMENTS) for pair in order]
    features = Features(visits, {}, frozenset(), None, 0, VoiceCheck([], [], []))
    with timed("shortcut audit and report"):
        shortcuts = audit_shortcuts(visits, splits, tested)
        spec = configure(corpus, "tiny", {}).spec
        write_results(
            folder, Findings(corpus, spec, False, Thresholds(), tested, features, shortcuts, {}, {}), "benchmark"
        )


if __name__ == "__main__":
    for size in (116, 1160):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), size)
