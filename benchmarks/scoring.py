"""Times the paper's plain recipe, faster-whisper at its best and voxscreen on the same recording, stage by stage.

python -m benchmarks.scoring [--whisper openai/whisper-large-v3 --random] [--seconds 240] [--route voxscreen]
"""

import gc
import io
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import transformers
import typer
from faster_whisper import decode_audio
from scipy.io import wavfile

from benchmarks import random_models
from benchmarks.routes import ROUTES, Job, Stopwatch
from voxscreen import demo
from voxscreen.models.device import choose_device
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Pretrained, Spec

RANDOM_TOKENS = 110  # random weights never end a transcript; this is about what 30 s of speech takes
LIBRARIES = ("torch", "transformers", "faster-whisper", "ctranslate2")


def main(
    whisper: str = "openai/whisper-large-v3-turbo",
    text_model: str = "FacebookAI/xlm-roberta-large",
    random: Annotated[bool, typer.Option(help="Random weights in the models' shapes: nothing big to fetch.")] = False,
    audio: Annotated[Path, typer.Option(help="It is repeated to fill the time.")] = demo.SAMPLE,
    clinician_voice: Annotated[Path | None, typer.Option(help="Needed if the audio is a conversation.")] = None,
    language: str = "en",
    seconds: int = 120,
    route: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(ROUTES)}. Default: all.")] = None,
    runs: Annotated[int, typer.Option(help="The fastest run is reported, so the first warms up.")] = 3,
) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    settings = ScoringSettings()
    device = choose_device(settings)
    recording = io.BytesIO()
    wavfile.write(recording, SAMPLE_RATE, np.resize(decode_audio(str(audio)), seconds * SAMPLE_RATE))
    hardware = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    print(f"{hardware}, {torch.get_num_threads()} threads;", ", ".join(f"{name} {version(name)}" for name in LIBRARIES))
    print(f"{whisper}, {'random' if random else 'real'} weights, {seconds} s, batches of {settings.batch_size}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        spec = Spec(language=language, whisper_model=Pretrained(name=whisper), text_model=Pretrained(name=text_model))
        if random:
            spec = random_models.like(spec, folder, device).model_copy(update={"max_tokens": RANDOM_TOKENS})
            settings = settings.model_copy(update={"cache_dir": folder})
        job = Job(
            recording.getvalue(), clinician_voice and clinician_voice.read_bytes(), spec, settings, device, folder
        )
        for chosen in route or ROUTES:
            measure(chosen, job, runs)
            gc.collect()
            torch.cuda.empty_cache()


def measure(route: str, job: Job, runs: int) -> None:
    loading = Stopwatch()
    with loading("load"):
        run = ROUTES[route](job)
    watches = [Stopwatch() for _ in range(runs)]
    for watch in watches:
        with watch("whole job"):
            texts = run(watch)
    totals = ", ".join(f"{watch.ms['whole job']:,.0f}" for watch in watches)
    words = sum(len(text.split()) for text in texts)
    print(f"\n{route}: {len(texts)} segments, {words} words; {loading.ms['load']:,.0f} ms to load; runs of {totals} ms")
    for stage, ms in min(watches, key=lambda watch: watch.ms["whole job"]).ms.items():
        print(f"  {stage:<24}{ms:>10,.0f} ms", flush=True)


if __name__ == "__main__":
    typer.run(main)
