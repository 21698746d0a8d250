"""What `train`, `study` and `evaluate` share: an output folder, and the way from a corpus to its features."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import torch
from filelock import FileLock, Timeout
from rich.progress import Progress

from voxscreen.bundle import Bundle
from voxscreen.errors import BadInput
from voxscreen.models.audio.quality import require_bandwidth
from voxscreen.models.device import choose_device
from voxscreen.models.speakers.embedding import load_encoder
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import TELEPHONE_HZ, WIDE_BAND_HZ, Spec
from voxscreen.training.config import Config
from voxscreen.training.corpus.visits import Corpus, raise_problems
from voxscreen.training.features.cache import FeatureCache
from voxscreen.training.features.stored import VisitFeatures
from voxscreen.training.features.voices import VoiceCache
from voxscreen.training.fitting.crossval import CrossValidation
from voxscreen.training.folds import Check
from voxscreen.training.voices.check import VoiceCheck, check_voices, vouched

MOST_LEFT_OUT = 1 / 3
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Features:
    """A corpus's visits that can be scored, and why each of the others cannot."""

    visits: list[VisitFeatures]
    left_out: dict[str, str]
    too_brief: frozenset[str]
    cache: FeatureCache
    min_bandwidth_hz: float
    """The narrowest speech that a model of these speakers may score."""
    voices: VoiceCheck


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

    @property
    def cache_folder(self) -> Path:
        return self.features or self.out / "features"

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
        """Leave out the visits that a screening would refuse. `check` names the problems of those that remain.

        With a `bundle`, its limits hold. Without one, the corpus is for training.
        """
        raise_problems(check(corpus.visits, corpus.undecodable))
        cache = FeatureCache(self.cache_folder, spec, self.settings)
        visits, left_out = [], corpus.left_out
        voices = self.check_voices(corpus, left_out)
        raise_problems(voices.problems)
        most_left_out = MOST_LEFT_OUT * len(corpus.visits)
        for visit in self.track(corpus.visits, "Features"):
            if visit.name not in left_out and len(left_out) <= most_left_out:
                with _noting_refusal(visit.name, left_out):
                    visits.append(cache.extract(vouched(visit) if visit in voices.doubtful else visit))

        least_hz = bundle.min_bandwidth_hz(self.settings) if bundle else _least_bandwidth_hz(visits, self.settings)
        for each in visits:
            with _noting_refusal(each.visit.name, left_out):
                require_bandwidth(each.bandwidth_hz, least_hz)
        visits = [each for each in visits if each.visit.name not in left_out]
        if all(each.bandwidth_hz >= WIDE_BAND_HZ for each in visits):
            least_hz = max(least_hz, WIDE_BAND_HZ)  # whatever was allowed, no telephone call was heard

        too_many = (
            f"Over a third of the corpus cannot be scored. The language is taken to be {spec.language}; "
            "in training, --language names another."
        )
        problems = [too_many] if len(left_out) > most_left_out else check(corpus.visits, left_out)
        raise_problems(problems and problems + [f"Speaker {id_}: {why}" for id_, why in left_out.items()])
        brief = (each for each in visits if each.measures.get("speech_s", math.inf) < self.settings.min_speech_s)
        return Features(visits, left_out, frozenset(each.visit.name for each in brief), cache, least_hz, voices)

    def check_voices(self, corpus: Corpus, left_out: dict[str, str]) -> VoiceCheck:
        """It comes before any transcription, which takes far longer. Adds to `left_out`."""
        if corpus.text_only:
            return VoiceCheck([], [], [])
        cache, visits, heard = VoiceCache(self.cache_folder, self.settings), [], []
        for visit in self.track([visit for visit in corpus.visits if visit.name not in left_out], "Voices"):
            with _noting_refusal(visit.name, left_out):
                heard.append(cache.hear(visit))
                visits.append(visit)
        return check_voices(visits, heard, load_encoder(self.settings.speaker_model))

    def track(self, items: Sequence[_Item], description: str) -> Iterator[_Item]:
        task = self.progress.add_task(description, total=len(items))
        yield from self.progress.track(items, task_id=task)
        self.progress.remove_task(task)

    def cross_validation(self, features: Features, config: Config, seed: int) -> CrossValidation:
        visits, device = features.visits, choose_device(self.settings)
        if config.rerecordings:
            tracked = self.track(visits, "Other recording conditions")
            visits = [features.cache.rerecorded(each, config.rerecordings) for each in tracked]
        return CrossValidation(visits, config, seed=seed, folder=self.out / "folds", device=device)


@contextmanager
def open_workspace(out: Path | None, features: Path | None, progress: Progress) -> Iterator[Workspace]:
    """Without `out`, nothing is kept."""
    with nullcontext(out) if out else TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder), features, ScoringSettings(), progress)
        with workspace.held(), progress:
            yield workspace


@contextmanager
def _noting_refusal(name: str, left_out: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except Unscorable as error:
        left_out[name] = str(error)


def _least_bandwidth_hz(visits: list[VisitFeatures], settings: ScoringSettings) -> float:
    """Telephone calls must be common in both classes, or the model would learn the line in place of the label."""
    if settings.min_bandwidth_hz is not None:
        return settings.min_bandwidth_hz
    classes = ([each.bandwidth_hz < WIDE_BAND_HZ for each in visits if each.label == label] for label in (0, 1))
    return TELEPHONE_HZ if all(sum(narrow) > MOST_LEFT_OUT * len(narrow) for narrow in classes) else WIDE_BAND_HZ
