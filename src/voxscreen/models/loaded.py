"""The models of one bundle, loaded and checked."""

import hashlib
import zlib
from functools import cached_property
from importlib.metadata import version

import numpy as np
import torch
from torch import Tensor

from voxscreen.bundle import Bundle
from voxscreen.models.device import choose_device
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.features.extractor import FeatureExtractor
from voxscreen.models.preprocess import Preprocessor
from voxscreen.models.self_check import check_bundle
from voxscreen.models.shared import SharedModels
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.engines import engine_name
from voxscreen.models.whisper.kept import kept
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE

_LIBRARIES = ("voxscreen", "torch", "torchaudio", "ctranslate2", "transformers")


class LoadedModels:
    """Making one raises `BadBundle` if this machine does not reproduce the bundle's own answers."""

    def __init__(self, bundle: Bundle, settings: ScoringSettings, shared: SharedModels | None = None) -> None:
        self.transcriber = Transcriber(bundle.spec, settings, shared)
        extractor = FeatureExtractor(bundle.spec, settings, shared)
        self.preprocessor = Preprocessor(bundle.spec, settings, self.transcriber.transcribe, extractor)
        self.ensemble = Ensemble(bundle, settings)
        self._checkpoint, self._settings = read_checkpoint(bundle.spec.whisper_model), settings
        self.engine = engine_name(self._checkpoint, settings)
        check_bundle(bundle, self.ensemble.models, self.preprocessor.extractor, self._listen_once)

    def warm_up(self) -> None:
        """Run every model once: a missing GPU library shows only then."""
        self.transcriber.warm_up()
        noise = np.random.default_rng(0).normal(0, 0.01, 2 * SAMPLE_RATE).astype(np.float32)
        states = torch.zeros(2 * self._checkpoint.width)
        self.ensemble.logits(self.preprocessor.extractor.extract([noise], ["warm"], [states]))

    def _listen_once(self, clip: np.ndarray) -> Tensor:
        """Whisper takes seconds for a clip on a CPU, and answers alike until its files, a library or the CPU change."""
        if choose_device(self._settings).type == "cuda":
            return self.transcriber.listen(clip)
        digest = hashlib.sha256(self._machine + clip.tobytes()).hexdigest()[:16]
        path = self._settings.cache_dir / "self-check" / f"{self._checkpoint.fingerprint}-{digest}.safetensors"
        return kept(path, lambda: {"states": self.transcriber.listen(clip)})["states"]

    @cached_property
    def _machine(self) -> bytes:
        """The engine's copy of Whisper is read whole, since damage changes neither its size nor its date."""
        ending = ".safetensors" if self.engine.startswith("pytorch") else "/model.bin"
        copies = sorted(self._settings.cache_dir.glob(f"whisper/{self._checkpoint.fingerprint}-*{ending}"))
        sums = [zlib.crc32(np.memmap(path, mode="r").data) for path in copies]
        cpu = sorted(torch.cpu.get_capabilities().items())
        return repr((self.engine, sums, cpu, *map(version, _LIBRARIES))).encode()
