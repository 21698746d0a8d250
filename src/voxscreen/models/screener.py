"""Screens one patient's recording with one bundle."""

from collections.abc import Callable, Iterable
from functools import cached_property
from importlib.metadata import version
from statistics import fmean
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from scipy.special import expit

from voxscreen import timeline
from voxscreen.bundle import Bundle
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.decode import Audio, decode
from voxscreen.models.audio.frames import to_slice
from voxscreen.models.segments import spoken_pieces
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, Speech, find_speech
from voxscreen.result import (
    Caution,
    ModelRef,
    NeedsInput,
    Reason,
    Result,
    ScoredSegment,
    Unscorable,
    Voice,
)
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE

if TYPE_CHECKING:
    from voxscreen.models.loaded import LoadedModels
    from voxscreen.models.whisper.transcriber import Transcription

Progress = Callable[[str, float], None]
"""Takes the stage, and the share of the whole job that is done."""

_RELEASE = version("voxscreen")
_SCORING_STARTS = 0.15
_QUOTE_S = 8
_QUOTE_WORDS = 20
_FORCED = Caution(
    code="forced_model",
    message="Do not rely on this model: its evaluation does not show that it does better than chance.",
)
_UNFAMILIAR = Caution(
    code="unfamiliar_speech",
    message="The speech is unlike that on which this model was tested, so its score cannot be judged. The cause may be "
    "the microphone, the room, a loud noise, the accent or the kind of interview.",
)
_SEVERAL_SPEAKERS = Reason(
    code="several_speakers",
    message="It is not clear that only the patient speaks. Say which speech is the patient's, with a turns file or a "
    "recording of the clinician's voice; if only the patient speaks, set patient_speech to all.",
)


class _Scores(NamedTuple):
    segments: list[ScoredSegment]
    warnings: list[Caution]
    familiar: bool


class Screener:
    """Loads torch and the models when it first needs them, so that refusing a file costs neither time nor memory."""

    def __init__(self, bundle: Bundle, settings: ScoringSettings) -> None:
        self.bundle = bundle
        self._settings = settings
        self._model = ModelRef(id=bundle.id, language=bundle.spec.language)
        self._min_bandwidth_hz = bundle.min_bandwidth_hz(settings)

    def warm_up(self) -> None:
        """Load every model, check the bundle, and run each model once."""
        from voxscreen.models.speakers.diarization import diarize
        from voxscreen.models.speakers.embedding import load_encoder

        noise = np.random.default_rng(0).normal(0, 0.01, 2 * SAMPLE_RATE).astype(np.float32)
        everywhere = np.ones_like(detect_activity(noise).voiced)
        diarize(noise, everywhere, load_encoder(self._settings.speaker_model))
        self.models.warm_up()

    def screen(
        self, recordings: Iterable[BinaryIO], selection: Selection, progress: Progress = lambda stage, done: None
    ) -> Result:
        """Return the result, which may be `unscorable`. Raises `NeedsInput` if a person must pick the voice."""
        known = Result(outcome="unscorable", model=self._model, release=_RELEASE)  # filled in step by step
        try:
            progress("decoding", 0)
            try:
                # The decoded audio gets no name here, so that its memory is freed once it has been cleaned.
                speech = find_speech(
                    self._decode(recordings, selection, known, progress),
                    selection,
                    self._settings,
                    self._min_bandwidth_hz,
                )
            except SeveralVoices as several:
                known.engine = self.models.engine
                known.voices = self._question(several)
                known.reasons, known.warnings = [_SEVERAL_SPEAKERS], several.warnings
                raise NeedsInput(known) from None
            known.speech_seconds, known.warnings = round(speech.speech_s, 2), speech.warnings
            known.voices = speech.voices
            known.engine = self.models.engine
            return self._conclude(known, speech, self._score(speech, progress))
        except Unscorable as refusal:
            known.speech_seconds = known.speech_seconds or round(refusal.speech_s, 2)
            known.reasons, known.voices = [refusal.reason], known.voices or refusal.voices
            return known

    def _decode(self, recordings: Iterable[BinaryIO], selection: Selection, known: Result, progress: Progress) -> Audio:
        audio = decode(recordings, max_s=self._settings.max_audio_s, channel=selection.channel)
        known.audio_seconds = round(audio.seconds, 2)
        known.file_starts_s = [round(start_s, 3) for start_s in audio.starts_s]
        progress("finding_speech", 0.05)
        return audio

    @cached_property
    def models(self) -> "LoadedModels":
        from voxscreen.models.loaded import LoadedModels

        return LoadedModels(self.bundle, self._settings)

    def _score(self, speech: Speech, progress: Progress) -> _Scores:
        """Score, with ever smaller batches if the GPU runs out of memory."""
        import torch

        batch_size = self._settings.batch_size
        while True:
            try:
                return self._score_in_batches(speech, batch_size, progress)
            except torch.OutOfMemoryError:
                if batch_size == 1:
                    raise
            batch_size //= 2
            torch.cuda.empty_cache()

    def _score_in_batches(self, speech: Speech, batch_size: int, progress: Progress) -> _Scores:
        count = len(spoken_pieces(speech, self.bundle.spec.segment_s))
        scored: list[ScoredSegment] = []
        pooled: list[dict[str, Any]] = []
        foreign = 0
        progress("scoring", _SCORING_STARTS)
        for batch in self.models.preprocessor.batches(speech, batch_size):
            logits = self.models.ensemble.logits([segment.features for segment in batch])
            for segment, logit in zip(batch, logits, strict=True):
                start_s, end_s = timeline.rounded((segment.start_s, segment.end_s))
                scored.append(ScoredSegment(start_s=start_s, end_s=end_s, logit=logit, transcript=segment.transcript))
                pooled.append(segment.features.pooled)
                foreign += segment.is_foreign
            progress("scoring", _SCORING_STARTS + (1 - _SCORING_STARTS) * len(scored) / count)
        mixed = Caution(code="mixed_language", message=f"{foreign} of {count} segments may be in another language.")
        missing = Caution(
            code="words_missing",
            message=f"{count - len(scored)} of {count} segments could not be transcribed in full, and were not scored.",
        )
        familiar = self.models.ensemble.knows(pooled, speech.quality.drowned)
        found = ((_UNFAMILIAR, not familiar), (mixed, foreign > 0), (missing, len(scored) < count))
        return _Scores(scored, [warning for warning, applies in found if applies], familiar)

    def _conclude(self, known: Result, speech: Speech, scores: _Scores) -> Result:
        mean_logit = fmean(segment.logit for segment in scores.segments)
        if not np.isfinite(mean_logit):  # no threshold can judge it
            raise ArithmeticError("the model's output is not a number")
        unproven = [_FORCED] if self.bundle.forced else []
        return known.model_copy(
            update={
                "outcome": self.bundle.decide(mean_logit, familiar=scores.familiar),
                "probability": float(expit(mean_logit)),
                "mean_logit": mean_logit,
                "patient_turns": [timeline.rounded(turn) for turn in speech.turns],
                "segments": scores.segments,
                "warnings": known.warnings + scores.warnings + unproven,
            }
        )

    def _question(self, several: SeveralVoices) -> list[Voice]:
        """Return the voices, each with a few of its words. Raises `Unscorable` if none is in the model's language."""
        quotes = [self._quote(several, voice) for voice in several.voices]
        if all(map(self.models.preprocessor.is_foreign, quotes)):  # so few words are only a reason to look further
            self._require_one_in_language(several.scorable)
        words = (" ".join(quote.text.split()[:_QUOTE_WORDS]) for quote in quotes)
        return [voice.model_copy(update={"words": said}) for voice, said in zip(several.voices, words, strict=True)]

    def _require_one_in_language(self, speeches: list[Speech]) -> None:
        for speech in speeches:
            try:
                self._score(speech, lambda stage, done: None)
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
