"""Decides which speech in a recording is the patient's, or that a person must."""

from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxscreen import timeline
from voxscreen.choices import PatientSpeech
from voxscreen.models.audio.activity import Activity, detect_activity
from voxscreen.models.audio.bursts import find_bursts
from voxscreen.models.audio.cleaning import CleanAudio, clean
from voxscreen.models.audio.decode import Channel, decode
from voxscreen.models.audio.frames import Samples, to_mask
from voxscreen.models.speakers.channels import other_turns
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


@dataclass(frozen=True)
class Patient:
    """Which speech is the patient's."""

    turns: list[Span]
    warnings: list[Caution] = field(default_factory=list)
    voices: list[list[Span]] = field(default_factory=list)
    """If a person must choose, the turns of each voice. `turns` are then everybody's."""


@dataclass
class SeveralVoices(Exception):
    """The recording may hold more than one voice, and nothing says which is the patient's."""

    turns: list[list[Span]]
    samples: Samples
    activity: list[Span]
    warnings: list[Caution]


def find_patient(
    audio: CleanAudio, activity: Activity, bursts: list[Span], selection: Selection, settings: ScoringSettings
) -> Patient:
    """Raises `Unscorable` for turns that do not fit the recording."""
    if selection.turns is not None:
        return Patient(_checked(selection.turns, audio, activity.spans, settings))
    # A burst would pass for a second voice. On the other channel, it hides whose turn it is.
    voice = timeline.subtract(activity.spans, bursts)
    if audio.other_levels is not None:
        clear = ~to_mask(bursts, len(activity.levels))
        if (others := other_turns(activity.levels, audio.other_levels, activity.voiced, clear)) is not None:
            return Patient(timeline.turns_of(timeline.subtract(voice, others), others, audio.seconds))
    if selection.patient_speech == "all" or timeline.total(voice) < settings.min_speech_s / 2:
        return Patient([(0, audio.seconds)])
    return _by_voice(audio, voice, selection.clinician_voice)


def _checked(turns: list[Span], audio: CleanAudio, voice: list[Span], settings: ScoringSettings) -> list[Span]:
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


def _by_voice(audio: CleanAudio, voice: list[Span], clinician_voice: BinaryIO | None) -> Patient:
    from voxscreen.models.speakers import diarization  # loads torch

    windows = diarization.Windows.of(audio.samples, voice)
    theirs, warnings = None, []
    if clinician_voice is not None:
        try:
            theirs = diarization.find_clinician(windows, _enrol(clinician_voice))
            warning = Caution(
                code="clinician_not_heard", message="The clinician's voice was not found in the recording."
            )
        except Unscorable as flaw:
            warning = Caution(code="clinician_voice_unusable", message=f"The clinician's voice was not used. {flaw}")
        if theirs is None:
            warnings.append(warning)
    if theirs is not None and not theirs.all():
        rest = windows.where(~theirs)
        if len(diarization.group_voices(rest, diarization.SURELY_TWO)) == 1:
            return Patient(rest.turns(windows, audio.seconds))
    groups = diarization.group_voices(windows, diarization.MAYBE_TWO)
    asking = len(groups) > 1 or theirs is not None
    return Patient([(0, audio.seconds)], warnings, [group.turns(windows, audio.seconds) for group in groups if asking])


def _enrol(file: BinaryIO) -> NDArray[np.float32]:
    from voxscreen.models.speakers import diarization

    samples = clean(decode([file], max_s=_MAX_CLINICIAN_S)).samples
    activity = detect_activity(samples)
    bursts = find_bursts(activity.levels, activity.voiced)
    windows = diarization.Windows.of(samples, timeline.subtract(activity.spans, bursts))
    if timeline.total(windows.times) < _MIN_CLINICIAN_S:
        raise Unscorable(
            "too_little_speech", "Its recording has too little speech. Record 20 s of the clinician alone."
        )
    if len(diarization.group_voices(windows, diarization.LIKELY_TWO)) > 1:
        raise Unscorable("several_speakers", "Its recording seems to hold two people. Record the clinician alone.")
    return windows.prints
