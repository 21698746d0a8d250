import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.speech import mains, silence, speak
from voxscreen.models.audio.frames import FRAME
from voxscreen.models.audio.hum import remove_hum
from voxscreen.spec import SAMPLE_RATE


def cleaned(samples):
    samples = samples.astype(np.float16)
    remove_hum(samples)
    return samples


def speech(seconds):
    length = round(seconds * SAMPLE_RATE) // FRAME * FRAME
    return np.resize(speak(30), length) + np.random.default_rng(0).normal(0, 1e-4, length)


@settings(max_examples=12, deadline=None)
@given(st.sampled_from([50, 60]), st.floats(-0.2, 0.2), st.integers(1, 8), st.floats(0.1, 2), st.integers(10, 32))
def test_hum_loses_nineteen_twentieths_of_its_power(hertz, off_hz, harmonics, loudness, seconds):
    clean = speech(seconds)
    hum = mains(len(clean), hertz + off_hz, loudness * clean.std(), harmonics)
    assert (cleaned(clean + hum) - clean).var() < 0.05 * hum.var()


@pytest.mark.parametrize("voice", range(3))
@pytest.mark.parametrize("style", ["lively", "flat"])
def test_speech_without_hum_is_left_exactly_as_it_is(voice, style):
    samples = speak(30, voice, style)
    assert np.array_equal(cleaned(samples), samples.astype(np.float16))


def test_muted_stretches_stay_silent_and_the_hum_between_them_goes():
    clean = speech(70)
    live = np.arange(len(clean)) // FRAME % 250 > 30
    hum = mains(len(clean), 50, clean.std())
    result = cleaned((clean + hum) * live)
    assert not result[~live].any()
    assert (result - clean * live).std() < 0.1 * hum.std()


@pytest.mark.parametrize("seconds", [0, 0.01, 1.1, 40])
def test_silence_stays_silence(seconds):
    assert not cleaned(silence(seconds)).any()
