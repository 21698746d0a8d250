"""How many decisions change when the same speech is recorded worse."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np
from rich.progress import Progress
from scipy import signal

from voxscreen.estimates import Estimate
from voxscreen.models.audio.decode import decode
from voxscreen.models.ensemble import FoldModel
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE
from voxscreen.stats.metrics import Prediction, bounded_mean
from voxscreen.training.fitting.crossval import mean_logit
from voxscreen.training.workspace import Features

_BIT_RATE = 16_000
_TELEPHONE_HZ = (300, 3400)
_NOISE_BELOW_SPEECH_DB = 15


@dataclass(frozen=True)
class Robustness:
    speakers: int
    refused: int
    """By the checks that the service makes of an upload."""
    flipped: Estimate | None
    """Of those who were scored, the share that crossed one half."""


def lossy_coding(samples: np.ndarray) -> np.ndarray:
    """Opus at the bit rate of a voice message."""
    scale = max(1, np.abs(samples).max())
    coded = io.BytesIO()
    with av.open(coded, "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=SAMPLE_RATE, layout="mono", bit_rate=_BIT_RATE)
        assert isinstance(stream, av.AudioStream)
        frame = av.AudioFrame.from_ndarray(samples[None] / scale, format="flt", layout="mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    decoded = decode([coded], max_s=len(samples) / SAMPLE_RATE + 1).samples[: len(samples)]
    return np.pad(decoded, (0, len(samples) - len(decoded))) * scale


def telephone(samples: np.ndarray) -> np.ndarray:
    return signal.sosfilt(signal.butter(8, _TELEPHONE_HZ, "bandpass", fs=SAMPLE_RATE, output="sos"), samples)


def noise(samples: np.ndarray) -> np.ndarray:
    level = samples.std() * 10 ** (-_NOISE_BELOW_SPEECH_DB / 20)
    return samples + np.random.default_rng(0).normal(0, level, len(samples))


def audit_robustness(
    predictions: Sequence[Prediction],
    models: Mapping[str, Sequence[FoldModel]],
    *,
    count: int,
    features: Features,
    progress: Progress,
) -> dict[str, Robustness]:
    """Score a visit of up to `count` speakers again, each with the `models` of the fold that was tested on them."""
    heard = (each for each in predictions if each.visit.recordings and each.visit.name not in features.too_brief)
    in_order = sorted(heard, key=lambda each: each.visit.digest)  # digests are as good as random
    chosen = list({each.visit.speaker: each for each in in_order}.values())[:count]
    found = {}
    for degrade in (lossy_coding, telephone, noise) if chosen else ():
        flips = []
        for each in progress.track(chosen, description=f"Robustness: {degrade.__name__.replace('_', ' ')}"):
            with suppress(Unscorable):
                degraded = features.cache.extract(each.visit, degrade, features.min_bandwidth_hz)
                flips.append((mean_logit(models[each.fold], degraded) > 0) != (each.mean_logit > 0))
        flipped = bounded_mean(sum(flips) / len(flips), len(flips)) if flips else None
        found[degrade.__name__] = Robustness(len(chosen), len(chosen) - len(flips), flipped)
    return found
