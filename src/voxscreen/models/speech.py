"""From decoded audio to the patient's speech: cleaning, voice activity, speakers, joining and quality, in order."""

from collections.abc import Callable
from dataclasses import dataclass

from voxscreen import timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.cleaning import clean
from voxscreen.models.audio.decode import Audio
from voxscreen.models.audio.frames import Samples
from voxscreen.models.audio.quality import Quality, judge, measure
from voxscreen.models.joining import Joined, join_turns
from voxscreen.models.speakers.patient import Selection, find_patient
from voxscreen.result import Caution, Span, Unscorable, Voice
from voxscreen.settings import ScoringSettings
from voxscreen.spec import WIDE_BAND_HZ

_SILENT_DB = -60  # speech that is this faint is still scored, so it counts only where none is found


@dataclass(frozen=True)
class Speech(Joined):
    """The patient's speech, with enough in it to judge."""

    audio_s: float
    quality: Quality
    warnings: list[Caution]
    voices: list[Voice]


@dataclass
class SeveralVoices(Exception):
    """The recording may hold more than one voice, and nothing says which is the patient's."""

    voices: list[Voice]
    scorable: list[Speech]
    """The speech of each voice that would give a result."""
    samples: Samples
    activity: list[Span]
    warnings: list[Caution]


def find_speech(
    audio: Audio, selection: Selection, settings: ScoringSettings, min_bandwidth_hz: float = WIDE_BAND_HZ
) -> Speech:
    """Raises `Unscorable`, or `SeveralVoices` if a person must say who the patient is."""
    cleaned = clean(audio)
    del audio
    activity = detect_activity(cleaned.samples)
    if not activity.voiced.any() and activity.levels.size and activity.levels.max() < _SILENT_DB:
        raise _silent(selection)
    patient = find_patient(cleaned, activity, selection, settings)
    warnings = [*cleaned.warnings, *patient.warnings]

    def judged(turns: list[Span]) -> Speech:
        joined = join_turns(cleaned.samples, timeline.subtract(turns, cleaned.gaps), activity.spans)
        if (distinct_s := timeline.total(timeline.subtract(joined.spoken, cleaned.repeated))) < settings.min_speech_s:
            raise too_little_speech(distinct_s, settings)
        quality = measure(joined.samples, joined.voiced, map(cleaned.probes_of, joined.spoken))
        flaws = judge(quality, min_bandwidth_hz)
        return Speech(
            **vars(joined), audio_s=cleaned.seconds, quality=quality, warnings=warnings + flaws, voices=patient.voices
        )

    try:
        if patient.turns is not None:
            return judged(patient.turns)
        scorable = _scorable(patient.voices, judged, everything=[(0, cleaned.seconds)])
    except Unscorable as refusal:
        refusal.voices = patient.voices
        raise
    raise SeveralVoices(patient.voices, scorable, cleaned.samples, activity.spans, warnings)


def _scorable(voices: list[Voice], judged: Callable[[list[Span]], Speech], everything: list[Span]) -> list[Speech]:
    """Return the speech of each choice that would give a result. If none would, nobody is asked: raise `Unscorable`."""
    choices = [voice.turns for voice in sorted(voices, key=lambda voice: -voice.speech_seconds)]
    if len(choices) > 2:  # one person can be split in two, and the answer may name both
        choices.append(timeline.merge([*choices[0], *choices[1]]))
    scorable, refusals = [], []
    for turns in choices:
        try:
            scorable.append(judged(turns))
        except Unscorable as refusal:
            refusals.append(refusal)
    if scorable:
        return scorable
    judged(everything)  # a flaw of the whole recording is the better explanation
    if refusals and refusals[0].reason.code != "too_little_speech":
        raise refusals[0]
    raise Unscorable(
        "too_little_speech",
        "More than one voice was heard, and none speaks alone for long enough to give a result. Record a longer "
        "conversation. If only the patient speaks, say so with patient_speech=all.",
        "no_voice_long_enough",
        speech_s=max((voice.speech_seconds for voice in voices), default=0),
    )


def _silent(selection: Selection) -> Unscorable:
    if selection.channel:
        message = f"The {selection.channel} channel is silent. Check which channel the patient is on."
        return Unscorable("too_little_speech", message, "silent_channel")
    message = "The recording is silent. Check that the right microphone was chosen and not muted, and record again."
    return Unscorable("too_little_speech", message, "silent")


def too_little_speech(speech_s: float, settings: ScoringSettings) -> Unscorable:
    """Return the refusal of a recording in which the patient speaks for only `speech_s`."""
    return Unscorable(
        "too_little_speech",
        f"Only {int(speech_s)} s of the patient's speech were found, and a result needs {settings.min_speech_s:g} s. "
        "Check that the right voice was scored and that the microphone is near the patient, "
        "or record a longer conversation.",
        "short_speech",
        speech_s=speech_s,
        seconds=int(speech_s),
        needed=settings.min_speech_s,
    )
