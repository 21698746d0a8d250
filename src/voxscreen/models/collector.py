"""The steps of a screening that need no bundle: the recording is decoded and checked, and the patient is found."""

from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import BinaryIO

import numpy as np

from voxscreen import marks, timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.decode import Audio, decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, Speech, find_speech
from voxscreen.result import ModelRef, NeedsInput, Reason, Result, Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, WIDE_BAND_HZ
from voxscreen.workings import Workings

Progress = Callable[[str, float], None]
"""Takes the stage, and the share of the whole job that is done."""

_RELEASE = version("voxscreen")
_SEVERAL_SPEAKERS = Reason(
    code="several_speakers",
    message="It is not clear that only the patient speaks. Say which speech is the patient's, with a turns file or a "
    "recording of the clinician's voice; if only the patient speaks, set patient_speech to all.",
)


class Collector:
    """Answers where no model does. `Screener` goes on from here."""

    def __init__(self, settings: ScoringSettings) -> None:
        self._settings = settings
        self._model: ModelRef | None = None
        self._min_bandwidth_hz = WIDE_BAND_HZ if settings.min_bandwidth_hz is None else settings.min_bandwidth_hz

    def warm_up(self) -> None:
        """Load every model, and run each once."""
        from voxscreen.models.speakers.diarization import diarize
        from voxscreen.models.speakers.embedding import load_encoder

        noise = np.random.default_rng(0).normal(0, 0.01, 2 * SAMPLE_RATE).astype(np.float32)
        everywhere = np.ones_like(detect_activity(noise).voiced)
        diarize(noise, everywhere, load_encoder(self._settings.speaker_model))

    def screen(
        self,
        recordings: Iterable[BinaryIO],
        selection: Selection,
        progress: Progress = lambda stage, done: None,
        workings: Workings | None = None,
    ) -> Result:
        """Return the result, which may be `unscorable`. Raises `NeedsInput` if a person must pick the voice."""
        known = Result(outcome="unscorable", model=self._model, release=_RELEASE)  # filled in step by step
        workings = workings or Workings()
        try:
            progress("decoding", 0)
            try:
                # The decoded audio gets no name here, so that its memory is freed once it has been cleaned.
                speech = find_speech(
                    self._decode(list(recordings), selection, known, workings, progress),
                    selection,
                    self._settings,
                    self._min_bandwidth_hz,
                )
            except SeveralVoices as several:
                self._ask(known, several)
                known.reasons, known.warnings = [_SEVERAL_SPEAKERS], several.warnings
                raise NeedsInput(known) from None
            known.speech_seconds, known.warnings = round(speech.speech_s, 2), speech.warnings
            known.voices, workings.turns, workings.drowned = speech.voices, speech.turns, speech.quality.drowned
            turns = [timeline.rounded(turn) for turn in speech.turns]
            return self._conclude(known, speech, workings, progress).model_copy(update={"patient_turns": turns})
        except Unscorable as refusal:
            known.speech_seconds = known.speech_seconds or round(refusal.speech_s, 2)
            known.reasons, known.voices = [refusal.reason], known.voices or refusal.voices
            return known

    def _decode(
        self, files: list[BinaryIO], selection: Selection, known: Result, workings: Workings, progress: Progress
    ) -> Audio:
        audio = decode(files, max_s=self._settings.max_audio_s, channel=selection.channel)
        known.audio_seconds = round(audio.seconds, 2)
        known.file_starts_s = [round(start_s, 3) for start_s in audio.starts_s]
        if not workings.marks:  # a corpus marks the mix of the channels
            mixed = decode(files, max_s=self._settings.max_audio_s) if selection.channel else audio
            workings.marks = [digest[: marks.LENGTH] for digest in mixed.digests()]
        progress("finding_speech", 0.05)
        return audio

    def _ask(self, known: Result, several: SeveralVoices) -> None:
        """Give `known` the voices to choose from."""
        known.voices = several.voices

    def _conclude(self, known: Result, speech: Speech, workings: Workings, progress: Progress) -> Result:
        return known.model_copy(update={"outcome": "collected"})
