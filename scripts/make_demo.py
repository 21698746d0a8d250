"""Rebuilds the demo bundle and the sample recording: `make demo-model`.

Label 1 is a synthetic voice that speaks slowly, with long pauses. That has nothing to do with anybody's health.
"""

import csv
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import synthetic
from scripts.synthetic import write_opus
from voxscreen.demo import BUNDLE, SAMPLE

SPEAKERS = 20
# Small enough to ship in the package, and to download its text model in seconds.
SETTINGS = (
    "demo=true",
    "text_model=sentence-transformers/all-MiniLM-L6-v2",
    *(f"{layer}_hidden=8" for layer in ("audio", "text", "attention", "cross", "head")),
    "terms=Synthetic speech from Piper voices, made by scripts/make_demo.py. It holds no clinical information.",
    "robustness_speakers=0",
    "probe=false",
)


def write_corpus(folder: Path) -> Path:
    with (folder / "manifest.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(("speaker", "audio", "label"))
        for number in range(SPEAKERS):
            label = number % 2
            voice = number // 2 % len(synthetic.VOICES)
            write_opus(folder / f"{number}.opus", synthetic.speak(32, voice, ("lively", "flat")[label], seed=number))
            table.writerow((f"synthetic-{number}", f"{number}.opus", label))
    return folder / "manifest.csv"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", "voxscreen", "train", str(write_corpus(folder)), "--out", str(folder / "run")]
        options = [option for setting in SETTINGS for option in ("--set", setting)]
        subprocess.run([*command, "--preset", "tiny", "--language", "en", *options], check=True)
        shutil.rmtree(BUNDLE, ignore_errors=True)
        shutil.copytree(folder / "run" / "bundle", BUNDLE)
    write_opus(SAMPLE, synthetic.speak(40, voice=0, style="lively", seed=SPEAKERS))


if __name__ == "__main__":
    main()
