"""Measures how many words Whisper keeps, with one decoding and with a second where the text seems short.

python -m benchmarks.words REFERENCES.json AUDIO... [--whisper NAME] [--seed 1] [--kind plain]

The words to keep are those that large-v3-turbo hears in each excerpt of AUDIO, before pauses are put in or it is
slowed. REFERENCES.json remembers them between runs.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from faster_whisper import decode_audio

from tests.models.whisper.support import slowed
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.frames import FRAME, FRAME_S, frame_levels
from voxscreen.models.whisper import transcriber
from voxscreen.models.whisper.mel import WINDOW_SAMPLES
from voxscreen.models.whisper.omissions import seems_short
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Pretrained, Spec

REFERENCE = "openai/whisper-large-v3-turbo"
KINDS = ["plain", "pauses", "slow"]


def excerpts(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Whole segments, then shorter excerpts that leave room for pauses."""
    samples = decode_audio(str(path))
    seconds = len(samples) // SAMPLE_RATE
    whole = [(start, 30) for start in range(0, seconds - 29, 15)]
    for start, length in [*whole, *zip(range(4, seconds - 19, 17), cycle((20, 12, 16)))]:
        yield f"{path.stem} {start}-{start + length}", samples[start * SAMPLE_RATE :][: length * SAMPLE_RATE]


def segments(excerpt: np.ndarray, rng: np.random.Generator) -> list[tuple[str, np.ndarray]]:
    if len(excerpt) == WINDOW_SAMPLES:
        return [("plain", excerpt)]
    slow = slowed(excerpt, max(0.6, len(excerpt) / WINDOW_SAMPLES))[:WINDOW_SAMPLES]
    return [*(("pauses", with_pauses(excerpt, rng)) for _ in range(3)), ("slow", slow)]


def with_pauses(excerpt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fill the segment with pauses of 2 to 9 s at quiet moments: of zeros, or of noise as loud as the room's."""
    room, lengths = WINDOW_SAMPLES - len(excerpt), []
    while room >= 2 * SAMPLE_RATE:
        lengths.append(min(room, int(rng.uniform(2, 9) * SAMPLE_RATE)))
        room -= lengths[-1]
    levels = frame_levels(excerpt)
    places = np.sort(rng.choice(np.flatnonzero(levels <= np.percentile(levels, 15)), len(lengths))) * FRAME
    noise = rng.integers(2) * 10 ** (np.percentile(levels, 3) / 20) * rng.standard_normal(sum(lengths))
    return np.insert(excerpt, places.repeat(lengths), noise)


@cache
def load(whisper: str) -> transcriber.Transcriber:
    spec = Spec(language="en", whisper_model=Pretrained(name=whisper), text_model=Pretrained(name="unused"))
    return transcriber.Transcriber(spec, ScoringSettings())


def hear(whisper: str, segment: np.ndarray) -> tuple[str, bool, transcriber.Transcription]:
    """Return the text of the first decoding, whether there was a second, and the answer."""
    speech_s = detect_activity(segment).voiced.sum() * FRAME_S
    with patch.object(transcriber, "seems_short", wraps=seems_short) as check:
        (found,) = load(whisper).transcribe([segment], [speech_s])
    return check.call_args.args[0], seems_short(*check.call_args.args), found


def count(text: str) -> int:
    return len(re.findall(r"[\w']+", text))


def main(
    references: Path, audio: list[Path], whisper: str = "openai/whisper-tiny", seed: int = 1, kind: list[str] = KINDS
) -> None:
    known = json.loads(references.read_bytes()) if references.exists() else {}
    rng, rows = np.random.default_rng(seed), defaultdict(list)
    for name, excerpt in (each for path in audio for each in excerpts(path)):
        for case, segment in (each for each in segments(excerpt, rng) if each[0] in kind):
            if name not in known:
                known[name] = hear(REFERENCE, excerpt)[2].text
                references.write_text(json.dumps(known, indent=0))
            first, twice, found = hear(whisper, segment)
            shares = [count(text) / max(count(known[name]), 1) for text in (first, found.text)]
            rows[case].append([*shares, twice, found.text != first, not found.complete])
    for case, found in rows.items():
        before, after, twice, replaced, incomplete = np.array(found).T
        print(
            f"{case}, {len(found)} segments: under half of the words {sum(before < 0.5)} -> {sum(after < 0.5)}, "
            f"least {before.min():.0%} -> {after.min():.0%}, most {before.max():.0%} -> {after.max():.0%}; "
            f"decoded twice {twice.sum():.0f}, replaced {replaced.sum():.0f}, incomplete {incomplete.sum():.0f}"
        )


if __name__ == "__main__":
    typer.run(main)
