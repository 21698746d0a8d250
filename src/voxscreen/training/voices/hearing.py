"""Takes recordings through the service's speaker step, and keeps an embedding of each voice."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import pairwise

from pydantic import BaseModel

from voxscreen import timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.cleaning import clean
from voxscreen.models.audio.decode import Audio, decode
from voxscreen.models.audio.frames import Samples
from voxscreen.models.speakers.clustering import Windows
from voxscreen.models.speakers.embedding import Encoder, load_encoder, unit
from voxscreen.models.speakers.patient import Selection, find_patient
from voxscreen.result import Span, Voice
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.files import open_file
from voxscreen.training.corpus.visits import Visit

_SAMPLE_S = 60  # of a voice's speech; more does not change its embedding


class Heard(BaseModel):
    """Times are on the clock of the joined recordings."""

    turns: list[Span] | None
    """The patient's, or None where the service would ask."""
    voices: list[Voice]
    overlapping: bool
    embeddings: list[list[float]]
    """Of the patient if they were found, and otherwise of each voice. Empty for one that says too little."""


def hear(audio: Audio, selection: Selection, settings: ScoringSettings) -> Heard:
    """Raises `Unscorable`."""
    cleaned = clean(audio)
    activity = detect_activity(cleaned.samples)
    patient = find_patient(cleaned, activity, selection, settings)
    speakers = [voice.turns for voice in patient.voices] if patient.turns is None else [patient.turns]
    encoder = load_encoder(settings.speaker_model)
    embeddings = [_embed(cleaned.samples, timeline.intersect(turns, activity.spans), encoder) for turns in speakers]
    return Heard(turns=patient.turns, voices=patient.voices, overlapping=patient.overlapping, embeddings=embeddings)


def hear_visit(visit: Visit, settings: ScoringSettings) -> Heard:
    """Where only some recordings have turns or are vouched for, the others are listened to by themselves."""
    unknown = [each.is_open for each in visit.recordings]
    if all(unknown):
        with open_file(visit.clinician_voice) if visit.clinician_voice else nullcontext() as voice:
            selection = Selection(visit.recordings[0].patient_speech, clinician_voice=voice)
            return hear(decode_visit(visit, settings), selection, settings)
    recordings = list(visit.recordings)
    if places := [place for place, is_unknown in enumerate(unknown) if is_unknown]:
        rest = replace(visit, recordings=[recordings[place] for place in places])
        heard = hear_visit(rest, settings)
        if heard.turns is None:
            return heard
        spans = timeline.in_files(heard.turns, decode_visit(rest, settings).starts_s)
        for number, place in enumerate(places):
            recordings[place] = replace(recordings[place], turns=[span[1:] for span in spans if span.file == number])
    audio = decode_visit(visit, settings)
    if all(each.turns is None for each in recordings):
        return hear(audio, Selection("all"), settings)
    turns = []
    for each, (start_s, end_s) in zip(recordings, pairwise([*audio.starts_s, audio.seconds]), strict=True):
        own = [(0, end_s - start_s)] if each.turns is None else each.turns
        turns += timeline.intersect([(start_s + start, start_s + end) for start, end in own], [(start_s, end_s)])
    return hear(audio, Selection(turns=turns), settings)


def decode_visit(visit: Visit, settings: ScoringSettings) -> Audio:
    with ExitStack() as stack:
        files = [stack.enter_context(open_file(recording.file)) for recording in visit.recordings]
        return decode(files, max_s=settings.max_audio_s, channel=Selection(visit.recordings[0].patient_speech).channel)


def _embed(samples: Samples, speech: list[Span], encoder: Encoder) -> list[float]:
    """From stretches that are spread over all of the `speech`."""
    step = max(1, round(timeline.total(speech) / _SAMPLE_S))
    windows = Windows.of(samples, speech[::step], encoder)
    return unit(windows.embeddings.sum(axis=0)).tolist() if len(windows) else []
