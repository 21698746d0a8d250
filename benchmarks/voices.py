"""Measures speaker finding on real voices: `python benchmarks/voices.py FOLDER`.

FOLDER holds `actors/*.opus`, one voice each, and `interviews/N.opus` with `N.turns.csv` and `N.clinician.opus`.
Further interviews are spliced from pairs of actors; with --room, everything is heard in a reverberant room.
"""

import argparse
import io
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import fftconvolve

from voxscreen import timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, find_speech
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE
from voxscreen.turns import read_turns

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--pairs", type=int, default=48)
parser.add_argument("--room", action="store_true")
options = parser.parse_args()
rng = np.random.default_rng(7)


def load(path):
    with path.open("rb") as file:
        samples = decode([file], max_s=3600).samples.astype(np.float32)
    if not options.room:
        return samples
    # 0.4 s of reverberation, 3 dB below the direct sound.
    echo = np.random.default_rng(0).normal(size=6400) * 10 ** (-3 * np.arange(6400) / 6400)
    return fftconvolve(samples, np.r_[1, 0.7 * echo / np.linalg.norm(echo)])[: len(samples)].astype(np.float32)


def scored_turns(samples, clinician=None):
    """Return the turns that would be scored, or None if nothing would be."""
    voice = None
    if clinician is not None:
        wavfile.write(voice := io.BytesIO(), SAMPLE_RATE, clinician)
    try:
        wavfile.write(file := io.BytesIO(), SAMPLE_RATE, samples)
        audio = decode([file], max_s=3600)
        return find_speech(audio, Selection(clinician_voice=voice), ScoringSettings()).turns
    except (SeveralVoices, Unscorable):
        return None


def purity_and_kept(turns, truth):
    right = timeline.total(timeline.intersect(turns, truth))
    return right / timeline.total(turns), right / timeline.total(truth)


def sentences(samples):
    voice = timeline.merge(detect_activity(samples).spans, 0.15)
    cuts = [round((end + start) / 2 * SAMPLE_RATE) for (_, end), (start, _) in pairwise(voice)]
    return np.split(samples, cuts)


def splice(patient, clinician):
    """Return an interview of short questions and longer answers, the patient's turns, and the clinician's sample."""
    patient, clinician = list(patient), [clinician[n] for n in rng.permutation(len(clinician))]
    sample, clinician = np.concatenate(clinician[:6]), clinician[6:15]
    parts, truth = [], []
    while patient:
        parts += [clinician.pop() for _ in range(rng.integers(1, 3)) if clinician]
        start = sum(map(len, parts))
        parts += [patient.pop(0) for _ in range(rng.integers(2, 6)) if patient]
        truth.append((start / SAMPLE_RATE, sum(map(len, parts)) / SAMPLE_RATE))
    return np.concatenate(parts), timeline.merge(truth), sample


for path in sorted(options.folder.glob("interviews/?.opus")):
    samples = load(path)
    turns = scored_turns(samples, load(path.with_suffix(".clinician.opus")))
    truth = read_turns(path.with_suffix(".turns.csv").read_bytes())
    figures = "purity {:.1%}, kept {:.1%}".format(*purity_and_kept(turns, truth)) if turns else "not scored"
    print(f"{path.name}: unaided {'SCORED AS A MIX' if scored_turns(samples) else 'queried'}; aided {figures}")

actors = [load(path) for path in sorted(options.folder.glob("actors/*.opus"))]
print(f"lone voices queried: {sum(scored_turns(samples) is None for samples in actors)} of {len(actors)}")

clips = [sentences(samples) for samples in actors] if options.pairs else []
counts = {"same sex": Counter(), "opposite sex": Counter()}
for _ in range(options.pairs):
    patient, clinician = rng.choice(len(actors), 2, replace=False)
    samples, truth, sample = splice(clips[patient], clips[clinician])
    turns = scored_turns(samples, sample)
    purity, kept = purity_and_kept(turns, truth) if turns else (1, 1)
    counts["opposite sex" if (patient - clinician) % 2 else "same sex"].update(  # the actors alternate by sex
        {
            "interviews": 1,
            "unaided, scored as a mix": scored_turns(samples) is not None,
            "aided, not scored": turns is None,
            "aided, under 95% pure": purity < 0.95,
            "aided, under 85% pure": purity < 0.85,
            "aided, under 75% kept": kept < 0.75,
        }
    )
for kind, count in counts.items():
    print(kind, {name: int(value) for name, value in count.items()})
