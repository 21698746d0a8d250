"""Times decoding and speaker finding at two lengths, and measures memory: `python -m benchmarks.recordings`.

With --hours, it also scores one stereo recording of that length, and refuses a longer one. Needs ffmpeg.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from voxscreen import demo
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import find_speech
from voxscreen.settings import ScoringSettings

FORMATS = {
    "wav": "-ar 44100 -ac 2",
    "flac": "-ar 44100",
    "mp3": "-ar 44100 -compression_level 9",
    "m4a": "-ar 44100 -aac_coder fast",
    "webm": "-c:a libopus -compression_level 0 -live 1",
}
MINUTES = (4, 40)


def looped(path, seconds, options, source=demo.SAMPLE):
    command = ["ffmpeg", "-v", "error", "-y", "-stream_loop", "-1", "-i", source, "-t", str(seconds), *options.split()]
    subprocess.run([*command, path], check=True)
    return path


def timed(function, *arguments, **options):
    start = time.perf_counter()
    value = function(*arguments, **options)
    return value, time.perf_counter() - start


def score(path):
    """Print how `voxscreen score` ends, with its time and its peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "voxscreen", "score", path, "--model", demo.BUNDLE])
    usage = os.wait4(process.pid, 0)[2]
    print(f"  {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def time_stages(folder):
    settings = ScoringSettings()
    for suffix, options in FORMATS.items():
        for minutes in MINUTES:
            with looped(folder / f"a.{suffix}", minutes * 60, options).open("rb") as file:
                audio, seconds = timed(decode, [file], max_s=settings.max_audio_s)
            print(f"decode {suffix}, {minutes} min: {seconds:.2f} s", flush=True)
            if suffix == "wav":
                with demo.SAMPLE.open("rb") as file:  # loads the models
                    find_speech(decode([file], max_s=60), Selection(), settings)
                for mode in ("all", "auto"):
                    seconds = timed(find_speech, audio, Selection(mode), settings)[1]
                    print(f"find speech ({mode}), {minutes} min: {seconds:.2f} s", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--hours", type=float)
hours = parser.parse_args().hours
with tempfile.TemporaryDirectory() as name:
    if hours:
        clip = looped(Path(name, "clip.wav"), 41, "-ar 16000 -ac 2")
        score(clip)
        score(looped(Path(name, "long.wav"), hours * 3600, "-af asetpts=N/SR/TB", clip))
        score(looped(Path(name, "longer.webm"), 5 * 3600, "-c copy -live 1"))
    else:
        time_stages(Path(name))
