"""What `train`, `study` and `evaluate` share: an output folder, and the way from a corpus to its features."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from rich.progress import Progress

from voxscreen.bundle import Bundle
from voxscreen.errors import BadInput
from voxscreen.models.audio.quality import require_bandwidth
from voxscreen.models.device import choose_device
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import TELEPHONE_HZ, WIDE_BAND_HZ, Spec
from voxscreen.training.config import Config
from voxscreen.training.corpus.speakers import Corpus, raise_problems
from voxscreen.training.features.cache import FeatureCache
from voxscreen.training.features.stored import SpeakerFeatures
from voxscreen.training.fitting.crossval import CrossValidation
from voxscreen.training.folds import Check

_MOST_LEFT_OUT = 1 / 3


@dataclass(frozen=True)
class Features:
    """A corpus's speakers that can be scored, and why each of the others cannot."""

    speakers: list[SpeakerFeatures]
    left_out: dict[str, str]
    too_brief: frozenset[str]
    cache: FeatureCache
    min_bandwidth_hz: float
    """The narrowest speech that a model of these speakers may score."""


@dataclass(frozen=True)
class Workspace:
    out: Path
    features: Path | None
    """A feature cache to share between runs. None puts it in `out`."""
    settings: ScoringSettings
    progress: Progress

    @property
    def bundle(self) -> Path:
        return self.out / "bundle"

    def protect_training(self) -> None:
        """Refuse to write over the figures that belong to a bundle."""
        if self.bundle.exists():
            raise BadInput(f"{self.out} holds the results of training, which would be lost. Choose another --out.")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Make the folder, and keep a second run out of it."""
        try:
            self.out.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.out / ".lock", timeout=0):
                yield
        except Timeout as error:
            raise BadInput(f"Another run is writing to {self.out}. Wait for it, or choose another --out.") from error
        except OSError as error:
            raise BadInput(f"{error}. Mend that and run the command again: finished work is kept.") from error
        except torch.OutOfMemoryError as error:
            raise BadInput(
                "The GPU ran out of memory. Lower VOXSCREEN_BATCH_SIZE if that was while computing features, "
                "and --set batch_segments=8 if while fitting. Finished work is kept."
            ) from error

    def extract(self, corpus: Corpus, spec: Spec, check: Check, bundle: Bundle | None = None) -> Features:
        """Leave out the speakers whom a screening would refuse. `check` names the problems of those who remain.

        With a `bundle`, its limits hold. Without one, the corpus is for training.
        """
        cache = FeatureCache(self.features or self.out / "features", spec, self.settings)
        speakers, left_out = [], corpus.left_out
        most_left_out = _MOST_LEFT_OUT * len(corpus.speakers)
        task = self.progress.add_task("Features", total=len(corpus.speakers))
        for speaker in corpus.speakers:
            if speaker.id not in left_out and len(left_out) <= most_left_out:
                with _noting_refusal(speaker.id, left_out):
                    speakers.append(cache.extract(speaker))
            self.progress.advance(task)
        self.progress.remove_task(task)

        least_hz = bundle.min_bandwidth_hz(self.settings) if bundle else _least_bandwidth_hz(speakers, self.settings)
        for each in speakers:
            with _noting_refusal(each.speaker.id, left_out):
                require_bandwidth(each.bandwidth_hz, least_hz)
        speakers = [each for each in speakers if each.speaker.id not in left_out]
        if all(each.bandwidth_hz >= WIDE_BAND_HZ for each in speakers):
            least_hz = max(least_hz, WIDE_BAND_HZ)  # whatever was allowed, no telephone call was heard

        too_many = (
            f"Over a third of the speakers cannot be scored. The language is taken to be {spec.language}; "
            "in training, --language names another."
        )
        problems = [too_many] if len(left_out) > most_left_out else check(corpus.speakers, left_out)
        raise_problems(problems and problems + [f"Speaker {id_}: {why}" for id_, why in left_out.items()])
        brief = (each for each in speakers if each.measures.get("speech_s", math.inf) < self.settings.min_speech_s)
        return Features(speakers, left_out, frozenset(each.speaker.id for each in brief), cache, least_hz)

    def cross_validation(self, features: Features, config: Config, seed: int) -> CrossValidation:
        speakers, device = features.speakers, choose_device(self.settings)
        if config.rerecordings:
            task = self.progress.add_task("Other recording conditions", total=len(speakers))
            tracked = self.progress.track(speakers, task_id=task)
            speakers = [features.cache.rerecorded(each, config.rerecordings) for each in tracked]
            self.progress.remove_task(task)
        return CrossValidation(speakers, config, seed=seed, folder=self.out / "folds", device=device)


@contextmanager
def _noting_refusal(speaker_id: str, left_out: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except Unscorable as error:
        left_out[speaker_id] = str(error)


def _least_bandwidth_hz(speakers: list[SpeakerFeatures], settings: ScoringSettings) -> float:
    """Telephone calls must be common in both classes, or the model would learn the line in place of the label."""
    if settings.min_bandwidth_hz is not None:
        return settings.min_bandwidth_hz
    classes = ([each.bandwidth_hz < WIDE_BAND_HZ for each in speakers if each.label == label] for label in (0, 1))
    return TELEPHONE_HZ if all(sum(narrow) > _MOST_LEFT_OUT * len(narrow) for narrow in classes) else WIDE_BAND_HZ
