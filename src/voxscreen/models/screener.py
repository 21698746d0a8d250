"""Screens one patient's recording with one bundle."""

from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import expit

from voxscreen import timeline
from voxscreen.bundle import Bundle
from voxscreen.models.audio.frames import to_slice
from voxscreen.models.collector import Collector, Progress
from voxscreen.models.segments import spoken_pieces
from voxscreen.models.shared import SharedModels
from voxscreen.models.speech import SeveralVoices, Speech
from voxscreen.models.workings import moments_of, remembering
from voxscreen.result import (
    Caution,
    ModelRef,
    Result,
    ScoredSegment,
    Unscorable,
    Voice,
)
from voxscreen.settings import ScoringSettings
from voxscreen.workings import Workings

if TYPE_CHECKING:
    from voxscreen.models.loaded import LoadedModels
    from voxscreen.models.whisper.transcriber import Transcription

_SCORING_STARTS = 0.15
_QUOTE_S = 8
_QUOTE_WORDS = 20
FORCED = Caution(
    code="forced_model",
    message="Do not rely on this model: its evaluation does not show that it does better than chance.",
)
_UNFAMILIAR = Caution(
    code="unfamiliar_speech",
    message="The speech is unlike that on which this model was tested, so its score cannot be judged. The cause may be "
    "the microphone, the room, a loud noise, the accent or the kind of interview.",
)


class _Scores(NamedTuple):
    segments: list[ScoredSegment]
    warnings: list[Caution]
    familiar: bool


class Screener(Collector):
    """Loads torch and the models when it first needs them, so that refusing a file costs neither time nor memory."""

    def __init__(self, bundle: Bundle, settings: ScoringSettings, shared: SharedModels | None = None) -> None:
        super().__init__(settings)
        self.bundle = bundle
        self._shared = shared or SharedModels()
        self._model = ModelRef(id=bundle.id, language=bundle.spec.language)
        self._min_bandwidth_hz = bundle.min_bandwidth_hz(settings)

    def warm_up(self) -> None:
        """Load every model, check the bundle, and run each model once."""
        super().warm_up()
        self.models.warm_up()

    @cached_property
    def models(self) -> "LoadedModels":
        from voxscreen.models.loaded import LoadedModels

        return LoadedModels(self.bundle, self._settings, self._shared)

    def _score(self, speech: Speech, workings: Workings, progress: Progress) -> _Scores:
        """Score, with ever smaller batches if the GPU runs out of memory."""
        import torch

        batch_size = self._settings.batch_size
        while True:
            try:
                return self._score_in_batches(speech, batch_size, workings, progress)
            except torch.OutOfMemoryError:
                if batch_size == 1:
                    raise
            batch_size //= 2
            torch.cuda.empty_cache()

    def _score_in_batches(self, speech: Speech, batch_size: int, workings: Workings, progress: Progress) -> _Scores:
        count = len(spoken_pieces(speech, self.bundle.spec.segment_s))
        scored: list[ScoredSegment] = []
        pooled: list[dict[str, Any]] = []
        foreign = 0
        progress("scoring", _SCORING_STARTS)
        transcribe = remembering(self.models.preprocessor.transcribe, self.bundle.spec, workings)
        for batch in self.models.preprocessor.batches(speech, batch_size, transcribe):
            logits = self.models.ensemble.logits([segment.features for segment in batch])
            for segment, logit in zip(batch, logits, strict=True):
                start_s, end_s = timeline.rounded((segment.start_s, segment.end_s))
                scored.append(ScoredSegment(start_s=start_s, end_s=end_s, logit=logit, transcript=segment.transcript))
                pooled.append(segment.features.pooled)
                foreign += segment.is_foreign
            progress("scoring", _SCORING_STARTS + (1 - _SCORING_STARTS) * len(scored) / count)
        mixed = Caution(
            code="mixed_language",
            message=f"{foreign} of {count} segments may be in another language.",
            values={"segments": foreign, "total": count},
        )
        missing = Caution(
            code="words_missing",
            message=f"{count - len(scored)} of {count} segments could not be transcribed in full, and were not scored.",
            values={"segments": count - len(scored), "total": count},
        )
        familiar = self.models.ensemble.knows(pooled, speech.quality.drowned)
        workings.moments = moments_of(pooled)
        found = ((_UNFAMILIAR, not familiar), (mixed, foreign > 0), (missing, len(scored) < count))
        return _Scores(scored, [warning for warning, applies in found if applies], familiar)

    def _conclude(self, known: Result, speech: Speech, workings: Workings, progress: Progress) -> Result:
        known.engine = self.models.engine
        scores = self._score(speech, workings, progress)
        mean_logit = fmean(segment.logit for segment in scores.segments)
        if not np.isfinite(mean_logit):  # no threshold can judge it
            raise ArithmeticError("the model's output is not a number")
        unproven = [FORCED] if self.bundle.forced else []
        return known.model_copy(
            update={
                "outcome": self.bundle.decide(mean_logit, familiar=scores.familiar),
                "probability": float(expit(mean_logit)),
                "mean_logit": mean_logit,
                "segments": scores.segments,
                "warnings": known.warnings + scores.warnings + unproven,
            }
        )

    def _ask(self, known: Result, several: SeveralVoices) -> None:
        """Each voice gets a few of its words. Raises `Unscorable` if none is in the model's language."""
        known.engine = self.models.engine
        quotes = [self._quote(several, voice) for voice in several.voices]
        if all(map(self.models.preprocessor.is_foreign, quotes)):  # so few words are only a reason to look further
            self._require_one_in_language(several.scorable)
        written = self.models.preprocessor.extractor.written
        words = (" ".join(written(quote.text).split()[:_QUOTE_WORDS]) for quote in quotes)
        known.voices = [
            voice.model_copy(update={"words": said}) for voice, said in zip(several.voices, words, strict=True)
        ]

    def _require_one_in_language(self, speeches: list[Speech]) -> None:
        for speech in speeches:
            try:
                self._score(speech, Workings(), lambda stage, done: None)
                return
            except Unscorable:
                if speech is speeches[-1]:
                    raise

    def _quote(self, several: SeveralVoices, voice: Voice) -> "Transcription":
        """Transcribe the start of the turn in which the voice says most."""
        inside = (timeline.intersect([turn], several.activity) for turn in voice.turns)
        spoken = max(inside, key=timeline.total) or voice.turns
        start_s = max(spoken[0][0] - 0.1, 0)
        end_s = min(spoken[-1][1], start_s + _QUOTE_S)
        samples = several.samples[to_slice((start_s, end_s))].astype(np.float32)
        samples *= 0.5 / np.abs(samples).max(initial=1e-6)
        return self.models.transcriber.transcribe([samples], [end_s - start_s])[0]
