"""Measures speaker finding on real voices: `python -m benchmarks.voices FOLDER...`.

In a folder of conversations, each N.* has its truth in N.turns.csv and other speech of its clinician in N.clinician.*.
In any other folder, each file is one person. With `--pairs COUNT --seed N`, same-sex pairs of the people in the first
folder's manifest.csv are spliced into interviews too. VOXSCREEN_SPEAKER_MODEL chooses the model.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from faster_whisper import decode_audio

from tests.support.speech import wav
from voxscreen import timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, Speech, find_speech
from voxscreen.result import Span, Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE
from voxscreen.turns import read_turns


class Conversation(NamedTuple):
    audio: bytes
    sample: bytes
    patient: list[Span]
    clinician: list[Span]

    def purity_and_kept(self, turns: list[Span]) -> tuple[float, float]:
        """The share of `turns` in which the clinician is silent, and of the patient's own speech that they hold."""
        foreign, own = (timeline.total(timeline.intersect(turns, each)) for each in (self.clinician, self.patient))
        return 1 - foreign / timeline.total(turns), own / timeline.total(self.patient)


def find(audio: bytes, sample: bytes | None = None) -> Speech | SeveralVoices | Unscorable:
    selection = Selection(clinician_voice=sample and io.BytesIO(sample))
    try:
        return find_speech(decode([io.BytesIO(audio)], max_s=3600), selection, ScoringSettings())
    except (SeveralVoices, Unscorable) as stop:
        return stop


def recorded(folder: Path) -> Iterator[Conversation]:
    for truth in sorted(folder.glob("*.turns.csv")):
        (sample,) = folder.glob(truth.name.replace("turns.csv", "clinician.*"))
        rows = csv.DictReader(truth.read_text().splitlines())
        others = timeline.merge((float(row["start"]), float(row["end"])) for row in rows if row["speaker"] != "patient")
        audio = sample.with_name(sample.name.replace(".clinician", ""))
        yield Conversation(audio.read_bytes(), sample.read_bytes(), read_turns(truth.read_bytes()), others)


def sentences(path: Path) -> list[np.ndarray]:
    samples = decode_audio(str(path))
    speech = timeline.merge(detect_activity(samples).spans, 0.15)
    return np.split(samples, [round((end + start) / 2 * SAMPLE_RATE) for (_, end), (start, _) in pairwise(speech)])


def spliced(folder: Path, count: int, rng: np.random.Generator) -> Iterator[Conversation]:
    """Short questions and longer answers. Six other sentences are the clinician's sample."""
    people = list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))
    pairs = [(one["audio"], two["audio"]) for one, two in combinations(people, 2) if one["sex"] == two["sex"]]
    for pair in rng.permutation(pairs)[:count]:
        answers, questions = (sentences(folder / name) for name in rng.permutation(pair))
        questions = [questions[number] for number in rng.permutation(len(questions))]
        sample, questions = np.concatenate(questions[:6]), questions[6:15]
        parts, turns = [], ([], [])
        while answers:
            for source, own, counts in ((questions, turns[1], (1, 3)), (answers, turns[0], (2, 6))):
                start = sum(map(len, parts))
                parts += [source.pop(0) for _ in range(rng.integers(*counts)) if source]
                own.append((start / SAMPLE_RATE, sum(map(len, parts)) / SAMPLE_RATE))
                parts.append(np.zeros(round(rng.uniform(0.05, 0.6) * SAMPLE_RATE)))
        yield Conversation(wav(np.concatenate(parts)), wav(sample), *map(timeline.merge, turns))


def summary(figures: list[tuple[float, float]]) -> str:
    purity, kept = np.reshape(figures, (-1, 2)).T
    return (
        f"{len(purity)}, purity median {np.median(purity):.1%}, worst {purity.min(initial=1):.1%}, "
        f"{np.sum(purity < 0.93)} under 93%; kept median {np.median(kept):.0%}"
    )


def report(name: str, conversations: list[Conversation], stranger: bytes | None) -> None:
    unaided, picked, aided, misled = Counter(), [], [], Counter()
    for each in conversations:
        found = find(each.audio)
        unaided[type(found).__name__] += 1
        if found.voices:
            picked.append(max((each.purity_and_kept(voice.turns) for voice in found.voices), key=np.prod))
        if isinstance(found := find(each.audio, each.sample), Speech):
            aided.append(each.purity_and_kept(found.turns))
        if stranger:
            misled[type(find(each.audio, stranger)).__name__] += 1
    print(f"{name}: {len(conversations)} conversations; unaided {dict(unaided)}; a stranger's sample {dict(misled)}")
    print(f"  picked: {summary(picked)}\n  scored with the clinician's voice: {summary(aided)}", flush=True)


def main(folders: list[Path], pairs: int = 0, seed: int = 0, stranger: Path | None = None) -> None:
    """`Speech` in the output means that it was scored. STRANGER is a sample of somebody who is in no recording."""
    other = stranger and stranger.read_bytes()
    for folder in folders:
        if conversations := list(recorded(folder)):
            report(folder.name, conversations, other)
        else:
            found = Counter(type(find(path.read_bytes())).__name__ for path in folder.glob("*.opus"))
            print(f"{folder.name}: {dict(found)}", flush=True)
    if pairs:
        report("same-sex pairs", list(spliced(folders[0], pairs, np.random.default_rng(seed))), other)


if __name__ == "__main__":
    typer.run(main)
