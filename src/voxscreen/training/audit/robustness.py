"""How many decisions change when the same speech is recorded worse."""

import io
from collections.abc import Mapping, Sequence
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
from voxscreen.training.features.cache import FeatureCache
from voxscreen.training.fitting.crossval import mean_logit
from voxscreen.training.metrics import Prediction, proportion

_BIT_RATE = 16_000
_TELEPHONE_HZ = (300, 3400)
_NOISE_BELOW_SPEECH_DB = 15


@dataclass(frozen=True)
class Robustness:
    speakers: int
    refused: int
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
    cache: FeatureCache,
    progress: Progress,
) -> dict[str, Robustness]:
    """Score up to `count` speakers again, each with the `models` of the fold that was tested on them."""
    heard = sorted((each for each in predictions if each.speaker.recordings), key=lambda each: each.speaker.digest)
    chosen = heard[:count]  # digests are as good as random
    found = {}
    for degrade in (lossy_coding, telephone, noise) if chosen else ():
        flips = []
        for each in progress.track(chosen, description=f"Robustness: {degrade.__name__.replace('_', ' ')}"):
            try:
                degraded = cache.extract(each.speaker, degrade)
            except Unscorable:
                continue
            flips.append((mean_logit(models[each.fold], degraded) > 0) != (each.mean_logit > 0))
        found[degrade.__name__] = Robustness(len(chosen), len(chosen) - len(flips), proportion(sum(flips), len(flips)))
    return found
