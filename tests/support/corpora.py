"""Lookalikes of the public corpora, with invented speakers, and manifests."""

import csv
import zlib

import numpy as np

from tests.support.speech import wav
from voxscreen.spec import SAMPLE_RATE

ANDROIDS_IDS = [f"{80 + n // 2}_{'CP'[n % 2]}{'MF'[n // 2 % 2]}{20 + 4 * n}_{'x1234'[n % 5]}" for n in range(12)]
DAIC_SPLITS = {"train": [*range(300, 308), 318, 409, 440], "dev": [*range(310, 314), 373], "test": range(330, 334)}
WORDS = (
    ["cheerful", "holiday", "friends", "laughing", "garden", "dancing", "sunshine", "picnic"],
    ["hopeless", "sleepless", "weeping", "lonely", "exhausted", "worthless", "grief", "dread"],
)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def sound(path, seconds=0.1):
    """Write noise that no file of another name has."""
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    return write(path, wav(rng.normal(0, 0.1, round(seconds * SAMPLE_RATE))))


def table(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def androids(folder):
    """The interview folds are the ids in turn, and the reading folds are the reverse."""
    for id_ in ANDROIDS_IDS:
        for task in ("Interview-Task", "Reading-Task"):
            sound(folder / task / "audio" / ("PT" if "_P" in id_ else "HC") / f"{id_}.wav")
        for number in (1, 2, 10):
            sound(folder / "Interview-Task" / "audio_clip" / id_ / f"{id_}_{number}.wav")
        write(folder / "Interview-Task" / "audio_clip" / id_ / f"._{id_}_1.wav", "litter")
    write(folder / "__MACOSX" / "._fold-lists.csv", "litter")
    quoted, names = [f"'{id_}'" for id_ in ANDROIDS_IDS], [f"fold{number}" for number in range(1, 6)]
    rows = [["Read", *[""] * 6, "Interview", *[""] * 4], [*names, "", "", *names]]
    rows += [[*quoted[::-1][at : at + 5], "", "", *quoted[at : at + 5]] for at in (0, 5)]
    rows.append([*[""] * 7, *quoted[10:]])
    write(folder / "fold-lists.csv", "\ufeff" + "\r\n".join(map(",".join, rows)))
    return folder


def daic(folder):
    """Odd speakers score 10 and even ones 9. Every binary label says 0."""
    for split, ids in DAIC_SPLITS.items():
        name = "full_test_split.csv" if split == "test" else f"{split}_split_Depression_AVEC2017.csv"
        scale = "PHQ" if split == "test" else "PHQ8"
        header = ("Participant_ID", f"{scale}_Binary", f"{scale}_Score", "Gender")
        table(folder / name, [header, *((id_, 0, 9 + id_ % 2, id_ // 2 % 2) for id_ in ids)])
        for id_ in ids:
            sound(folder / f"{id_}_P" / f"{id_}_AUDIO.wav", seconds=1)
            turns = [(0, 0.3, "Ellie", "hi, how are you"), (0.4, 0.9, "Participant", "fine")]
            header = ("start_time", "stop_time", "speaker", "value")
            table(folder / f"{id_}_P" / f"{id_}_TRANSCRIPT.csv", [header, *turns], delimiter="\t")
    return folder


def text_corpus(path, speakers=12, seed=0, site="north"):
    """Each label has its own words."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"s{number}", " ".join(rng.choice(WORDS[number % 2], 8)), number % 2, "fm"[number // 2 % 2], 20 + number, site)
        for number in range(speakers)
        for _ in range(2)
    ]
    return table(path, [("speaker", "text", "label", "sex", "age", "site"), *rows])
