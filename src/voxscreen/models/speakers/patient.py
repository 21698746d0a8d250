"""Decides which speech in a recording is the patient's, or that a person must."""

from dataclasses import dataclass, field, replace
from typing import BinaryIO, Self

from voxscreen import timeline
from voxscreen.choices import PatientSpeech
from voxscreen.models.audio.activity import Activity
from voxscreen.models.audio.cleaning import CleanAudio
from voxscreen.models.audio.decode import Channel
from voxscreen.models.audio.frames import to_mask, to_spans
from voxscreen.models.joining import spoken_in
from voxscreen.models.speakers.channels import other_turns
from voxscreen.result import Caution, Span, Unscorable, Voice
from voxscreen.settings import ScoringSettings
from voxscreen.turns import overrun

_NOT_USED = "The sample of the clinician's voice was not used, because of this flaw in the sample:"
_NOT_HEARD = Caution(code="clinician_not_heard", message="The clinician's voice was not recognised in the recording.")


@dataclass(frozen=True)
class Selection:
    """What an upload says about whose speech to score. Turns stand above a channel, and a channel above a voice."""

    patient_speech: PatientSpeech = "auto"
    turns: list[Span] | None = None
    clinician_voice: BinaryIO | None = None
    chosen: bool = False
    """Whether `turns` are those of voices that we found, and so need no check."""

    @property
    def channel(self) -> Channel | None:
        """The stereo channel that holds the patient, if one was named."""
        return None if self.patient_speech in ("auto", "all") else self.patient_speech

    def choosing(self, voices: list[Voice]) -> Self:
        """Return the selection of those `voices` that a person has named as the patient's, if they have."""
        chosen = [voice for voice in voices if voice.role == "patient"]
        if not chosen:
            return self
        if len(chosen) == len(voices) > 1 and self.channel is None:  # a channel that was named must still hold
            return replace(self, patient_speech="all")
        return replace(self, turns=timeline.merge(turn for voice in chosen for turn in voice.turns), chosen=True)


@dataclass(frozen=True)
class Patient:
    """Which speech is the patient's."""

    turns: list[Span] | None
    """None if a person must choose among the `voices`."""
    voices: list[Voice] = field(default_factory=list)
    warnings: list[Caution] = field(default_factory=list)
    overlapping: bool = False
    """Whether the `voices` among which a person must choose are heard to talk at once."""


def find_patient(audio: CleanAudio, activity: Activity, selection: Selection, settings: ScoringSettings) -> Patient:
    """Overlapped speech is nobody's, unless all speech is said to be the patient's. Raises `Unscorable`."""
    if selection.chosen:
        return Patient(selection.turns)
    if selection.turns is not None:
        return Patient(_without_overlap(_checked(selection.turns, audio, activity.spans, settings), audio, activity))
    if audio.other_levels is not None:
        others = other_turns(activity.levels, audio.other_levels, activity.voiced)
        if others is not None:
            turns = timeline.turns_of(timeline.subtract(activity.spans, others), others, audio.seconds)
            return Patient(_without_overlap(turns, audio, activity))
    if selection.patient_speech == "all" or timeline.total(activity.spans) < settings.min_speech_s / 2:
        return Patient([(0, audio.seconds)])
    return _by_voice(audio, activity, selection.clinician_voice, settings)


def _checked(turns: list[Span], audio: CleanAudio, speech: list[Span], settings: ScoringSettings) -> list[Span]:
    if overrun(turns, audio.seconds):
        raise Unscorable(
            "turns_mismatch",
            f"The patient's turns run to {turns[-1][1]:.0f} s, but the recording is {audio.seconds:.0f} s long. "
            "Check that the turns belong to this recording and are in seconds, and that all of the recording was sent.",
            "turns_overrun",
            turns_s=round(turns[-1][1]),
            seconds=round(audio.seconds),
        )
    if (length_s := timeline.total(turns)) < settings.min_speech_s:
        raise Unscorable(
            "too_little_speech",
            f"The patient's turns last only {int(length_s)} s, and a result needs {settings.min_speech_s:g} s. "
            "If the patient spoke for longer, check whose turns these are, and that each has its start and end in "
            "seconds. If not, record a longer conversation.",
            "short_turns",
            speech_s=timeline.total(timeline.intersect(turns, speech)),
            seconds=int(length_s),
            needed=settings.min_speech_s,
        )
    return timeline.intersect(turns, [(0, audio.seconds)])


def _without_overlap(turns: list[Span], audio: CleanAudio, activity: Activity) -> list[Span]:
    from voxscreen.models.speakers.segmentation import segment  # a refused recording never needs its libraries

    found = segment(audio.samples, activity.voiced & to_mask(turns, len(activity.voiced)))
    return timeline.subtract(turns, to_spans(found.overlapped(in_conversation=False)))


def _by_voice(audio: CleanAudio, activity: Activity, clinician: BinaryIO | None, settings: ScoringSettings) -> Patient:
    from voxscreen.models.speakers.diarization import diarize  # these load torch
    from voxscreen.models.speakers.embedding import load_encoder
    from voxscreen.models.speakers.enrolment import enrol

    encoder, sample, warnings = load_encoder(settings.speaker_model), None, []
    try:
        sample = None if clinician is None else enrol(clinician, encoder)
    except Unscorable as flaw:
        warnings.append(Caution(code="clinician_voice_unusable", message=f"{_NOT_USED} {flaw}", cause=flaw.cause))
    found = diarize(audio.samples, activity.voiced, encoder, sample)
    if sample is not None and found.sampled is None:
        warnings.append(_NOT_HEARD)
    if found.alone and found.sampled is None:
        return Patient(found.turns[0], warnings=warnings)
    voices = [
        Voice(
            id=str(number),
            turns=list(map(timeline.rounded, turns)),
            speech_seconds=round(timeline.total(spoken_in(turns, activity.spans)), 2),
        )
        for number, turns in enumerate(found.turns, start=1)
    ]
    if found.sampled is None or len(voices) != 2:
        return Patient(None, voices, warnings, found.overlapping)
    patient = voices[1 - found.sampled]
    patient.role, voices[found.sampled].role = "patient", "clinician"
    return Patient(patient.turns, voices)
