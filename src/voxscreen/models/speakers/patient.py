"""Decides which speech in a recording is the patient's, or that a person must."""

from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxscreen import timeline
from voxscreen.choices import PatientSpeech
from voxscreen.models.audio.activity import find_voice
from voxscreen.models.audio.bursts import find_bursts, judge_bursts
from voxscreen.models.audio.decode import Audio, Channel, decode
from voxscreen.models.audio.frames import frame_levels, to_mask, to_spans
from voxscreen.models.speakers.channels import other_turns
from voxscreen.models.speech import Speech, join_turns
from voxscreen.result import Caution, Span, Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.turns import overrun

_MAX_CLINICIAN_S = 600
_MIN_CLINICIAN_S = 3


@dataclass(frozen=True)
class Selection:
    """What an upload says about whose speech to score. Turns stand above a channel, and a channel above a voice."""

    patient_speech: PatientSpeech = "auto"
    turns: list[Span] | None = None
    clinician_voice: BinaryIO | None = None

    @property
    def channel(self) -> Channel | None:
        """The stereo channel that holds the patient, if one was named."""
        return None if self.patient_speech in ("auto", "all") else self.patient_speech


class SeveralVoices(Exception):
    """The recording may hold more than one voice, and nothing says which is the patient's."""

    def __init__(self, turns: list[list[Span]], voice: list[Span], warnings: list[Caution]) -> None:
        """`turns` has a list for each voice, and `voice` is when anybody speaks."""
        super().__init__("several voices")
        self.turns = turns
        self.voice = voice
        self.warnings = warnings


def find_speech(audio: Audio, selection: Selection, settings: ScoringSettings) -> Speech:
    """Return the patient's speech. Raises `Unscorable`, or `SeveralVoices`."""
    levels = frame_levels(audio.samples)
    voiced = find_voice(audio.samples, levels)
    voice = to_spans(voiced)
    if selection.turns is not None:
        turns = _checked(selection.turns, audio, voice, settings)
        own = timeline.intersect(voice, turns)
        bursts = timeline.intersect(find_bursts(levels, to_mask(own, len(levels))), turns)
        return join_turns(_marked(audio, bursts, own), turns, voice, settings)

    # A burst would pass for a second voice. On the other channel, it hides whose turn it is.
    channels = [levels] if audio.other_levels is None else [levels, audio.other_levels]
    audio = _marked(audio, timeline.merge(burst for each in channels for burst in find_bursts(each, voiced)), voice)
    voice = timeline.subtract(voice, audio.bursts)
    if audio.other_levels is not None:
        clear = ~to_mask(audio.bursts, len(levels))
        if (others := other_turns(levels, audio.other_levels, voiced, clear)) is not None:
            turns = timeline.turns_of(timeline.subtract(voice, others), others, audio.seconds)
            return join_turns(audio, turns, voice, settings)
    if selection.patient_speech == "all" or timeline.total(voice) < settings.min_speech_s / 2:
        return join_turns(audio, [(0, audio.seconds)], voice, settings)
    return _by_voice(audio, voice, selection.clinician_voice, settings)


def _marked(audio: Audio, bursts: list[Span], voice: list[Span]) -> Audio:
    return replace(audio, bursts=bursts, warnings=[*audio.warnings, *judge_bursts(bursts, voice)])


def _checked(turns: list[Span], audio: Audio, voice: list[Span], settings: ScoringSettings) -> list[Span]:
    if overrun(turns, audio.seconds):
        raise Unscorable(
            "turns_mismatch",
            f"The patient's turns run to {turns[-1][1]:.0f} s, but the recording is {audio.seconds:.0f} s long. "
            "Check that the turns belong to this recording and are in seconds, and that all of the recording was sent.",
        )
    if (length_s := timeline.total(turns)) < settings.min_speech_s:
        raise Unscorable(
            "too_little_speech",
            f"The patient's turns last only {int(length_s)} s, and a result needs {settings.min_speech_s:g} s. "
            "If the patient spoke for longer, check whose turns these are, and that each has its start and end in "
            "seconds. If not, record a longer conversation.",
            speech_s=timeline.total(timeline.intersect(turns, voice)),
        )
    return timeline.intersect(turns, [(0, audio.seconds)])


def _by_voice(audio: Audio, voice: list[Span], clinician_voice: BinaryIO | None, settings: ScoringSettings) -> Speech:
    from voxscreen.models.speakers import diarization  # loads torch

    windows = diarization.Windows.of(audio.samples, voice)
    theirs = None
    if clinician_voice is not None:
        try:
            theirs = diarization.find_clinician(windows, _enrol(clinician_voice))
            warning = Caution(
                code="clinician_not_heard", message="The clinician's voice was not found in the recording."
            )
        except Unscorable as flaw:
            warning = Caution(code="clinician_voice_unusable", message=f"The clinician's voice was not used. {flaw}")
        if theirs is None:
            audio = replace(audio, warnings=[*audio.warnings, warning])
    if theirs is not None and not theirs.all():
        rest = windows.where(~theirs)
        if len(diarization.group_voices(rest, diarization.SURELY_TWO)) == 1:
            return join_turns(audio, rest.turns(windows, audio.seconds), voice, settings)

    # This comes first, so that nobody is asked about a recording that cannot be scored anyway.
    speech = join_turns(audio, [(0, audio.seconds)], voice, settings)
    groups = diarization.group_voices(windows, diarization.MAYBE_TWO)
    if len(groups) > 1 or theirs is not None:
        raise SeveralVoices([group.turns(windows, audio.seconds) for group in groups], voice, audio.warnings)
    return speech


def _enrol(file: BinaryIO) -> NDArray[np.float32]:
    from voxscreen.models.speakers import diarization

    samples = decode([file], max_s=_MAX_CLINICIAN_S).samples
    levels = frame_levels(samples)
    voiced = find_voice(samples, levels)
    windows = diarization.Windows.of(samples, timeline.subtract(to_spans(voiced), find_bursts(levels, voiced)))
    if timeline.total(windows.times) < _MIN_CLINICIAN_S:
        raise Unscorable(
            "too_little_speech", "Its recording has too little speech. Record 20 s of the clinician alone."
        )
    if len(diarization.group_voices(windows, diarization.LIKELY_TWO)) > 1:
        raise Unscorable("several_speakers", "Its recording seems to hold two people. Record the clinician alone.")
    return windows.prints
