"""Finds the patient's speech in samples, as a screening would."""

import io

import numpy as np
import pytest

from tests.support.speech import wav
from voxscreen import timeline
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import find_speech
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, WIDE_BAND_HZ


def find(samples, mode="auto", turns=None, clinician=None, min_bandwidth_hz=WIDE_BAND_HZ, **settings):
    if clinician is not None:
        clinician = io.BytesIO(clinician if isinstance(clinician, bytes) else wav(clinician))
    selection = Selection(mode, turns, clinician)
    audio = decode([io.BytesIO(wav(samples))], max_s=600, channel=selection.channel)
    return find_speech(audio, selection, ScoringSettings(**settings), min_bandwidth_hz)


def refusal(*arguments, **options):
    with pytest.raises(Unscorable) as raised:
        find(*arguments, **options)
    return raised.value.reason.code


def codes(speech):
    return [warning.code for warning in speech.warnings]


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * SAMPLE_RATE))


def assert_is_patient(turns, truth):
    right = timeline.total(timeline.intersect(turns, truth))
    assert right > 0.95 * timeline.total(turns)
    assert right > 0.9 * timeline.total(truth)
