"""The models of one bundle, loaded and checked."""

import numpy as np

from voxscreen.bundle import Bundle
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.features.extractor import FeatureExtractor
from voxscreen.models.preprocess import Preprocessor
from voxscreen.models.self_check import check_bundle
from voxscreen.models.shared import SharedModels
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.engines import engine_name
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE


class LoadedModels:
    """Making one raises `BadBundle` if this machine does not reproduce the bundle's own answers."""

    def __init__(self, bundle: Bundle, settings: ScoringSettings, shared: SharedModels | None = None) -> None:
        self.transcriber = Transcriber(bundle.spec, settings, shared)
        extractor = FeatureExtractor(bundle.spec, settings, shared)
        self.preprocessor = Preprocessor(bundle.spec, settings, self.transcriber.transcribe, extractor)
        self.ensemble = Ensemble(bundle, settings)
        self.engine = engine_name(read_checkpoint(bundle.spec.whisper_model), settings)
        check_bundle(bundle, self.ensemble.models, self.preprocessor.extractor, self.transcriber.listen)

    def warm_up(self) -> None:
        """Run every model once: a missing GPU library shows only then."""
        noise = np.random.default_rng(0).normal(0, 0.01, 2 * SAMPLE_RATE).astype(np.float32)
        (heard,) = self.transcriber.transcribe([noise], [1])
        self.ensemble.logits(self.preprocessor.extractor.extract([noise], ["warm"], [heard.states]))
