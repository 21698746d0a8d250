"""From decoded audio to the patient's speech: cleaning, voice activity, speakers, joining and quality, in order."""

from dataclasses import dataclass

from voxscreen import timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.bursts import drowned, over_speech, relevant_bursts
from voxscreen.models.audio.cleaning import PROBE_STEP, clean
from voxscreen.models.audio.decode import Audio
from voxscreen.models.audio.frames import to_slice
from voxscreen.models.audio.quality import Quality, judge, measure
from voxscreen.models.joining import Joined, join_turns
from voxscreen.models.speakers.patient import Selection, SeveralVoices, find_patient
from voxscreen.result import Caution, Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import WIDE_BAND_HZ


@dataclass(frozen=True)
class Speech(Joined):
    """The patient's speech, with enough in it to judge."""

    audio_s: float
    quality: Quality
    warnings: list[Caution]


def find_speech(
    audio: Audio, selection: Selection, settings: ScoringSettings, min_bandwidth_hz: float = WIDE_BAND_HZ
) -> Speech:
    """Raises `Unscorable`, or `SeveralVoices` if a person must say who the patient is."""
    cleaned = clean(audio)
    del audio
    activity = detect_activity(cleaned.samples)
    bursts, warnings = relevant_bursts(activity, cleaned.other_levels, selection.turns)
    patient = find_patient(cleaned, activity, bursts, selection, settings)
    joined = join_turns(cleaned.samples, timeline.subtract(patient.turns, bursts), activity.spans)
    if (distinct_s := timeline.total(timeline.subtract(joined.spoken, cleaned.repeated))) < settings.min_speech_s:
        noise_is_the_cause = distinct_s + timeline.total(over_speech(bursts, activity.spans)) >= settings.min_speech_s
        raise drowned(bursts) if noise_is_the_cause else too_little_speech(distinct_s, settings)
    spoken = map(to_slice, joined.spoken)
    probes = (cleaned.probes[part.start // PROBE_STEP : part.stop // PROBE_STEP + 1] for part in spoken)
    quality = measure(joined.samples, joined.voiced, probes)
    warnings = [*cleaned.warnings, *warnings, *patient.warnings]
    flaws = judge(quality, min_bandwidth_hz)
    if patient.voices:  # only now, so that nobody is asked about a recording that cannot be scored anyway
        raise SeveralVoices(patient.voices, cleaned.samples, activity.spans, warnings)
    return Speech(**vars(joined), audio_s=cleaned.seconds, quality=quality, warnings=warnings + flaws)


def too_little_speech(speech_s: float, settings: ScoringSettings) -> Unscorable:
    """Return the refusal of a recording in which the patient speaks for only `speech_s`."""
    return Unscorable(
        "too_little_speech",
        f"Only {int(speech_s)} s of the patient's speech were found, and a result needs {settings.min_speech_s:g} s. "
        "Check that the microphone is on and near the patient, and record a longer conversation.",
        speech_s=speech_s,
    )
