"""Turns a recording of the clinician into the embeddings by which their voice is recognised."""

from dataclasses import replace
from typing import BinaryIO

from voxscreen import timeline
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.cleaning import clean
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.diarization import diarize
from voxscreen.models.speakers.embedding import Embeddings, Encoder
from voxscreen.result import Unscorable

_LONGEST_S = 600
_LEAST_SPEECH_S = 3
_MOST_OTHER_S = 4.5  # in so short a recording, one odd sentence can pass for a second voice


def enrol(file: BinaryIO, encoder: Encoder) -> Embeddings:
    """Raises `Unscorable` for a recording that is not one person speaking."""
    try:
        samples = clean(decode([file], max_s=_LONGEST_S)).samples
    except Unscorable as flaw:
        flaw.cause = "sample_too_long" if flaw.code == "too_long" else "sample_unreadable"
        raise
    activity = detect_activity(samples)
    lenient = replace(encoder, one_voice=encoder.distinct)  # whoever sends it has said that it is one person
    found = diarize(samples, activity.voiced, lenient) if timeline.total(activity.spans) >= _LEAST_SPEECH_S else None
    if found is None or not len(found.embeddings):
        raise Unscorable(
            "too_little_speech",
            "The recording has too little speech. Record 20 s of the clinician alone.",
            "sample_too_short",
        )
    lengths_s = sorted(timeline.total(timeline.intersect(turns, activity.spans)) for turns in found.turns)
    if sum(lengths_s[:-1]) > _MOST_OTHER_S:
        raise Unscorable(
            "several_speakers", "The recording seems to hold two people. Record the clinician alone.", "sample_of_two"
        )
    return found.embeddings
