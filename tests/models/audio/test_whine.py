import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.speech import silence, speak, wav, whine
from voxscreen.models.audio.cleaning import clean as clean_audio
from voxscreen.models.audio.decode import decode
from voxscreen.models.audio.frames import FRAME
from voxscreen.models.audio.whine import remove_whine
from voxscreen.spec import SAMPLE_RATE


def cleaned(samples):
    samples = samples.astype(np.float16)
    remove_whine(samples)
    return samples.astype(np.float32)


def speech(seconds):
    """Return speech with a pause of one second in every five, and where the middles of those pauses are."""
    places = np.arange(round(seconds * SAMPLE_RATE) // FRAME * FRAME)
    from_pause_s = np.abs(places / SAMPLE_RATE % 5 - 4.5)
    samples = np.resize(speak(30), len(places)) * (from_pause_s > 0.5)
    return samples + np.random.default_rng(0).normal(0, 1e-4, len(places)), from_pause_s < 0.3


@settings(max_examples=12, deadline=None)
@given(st.floats(120, 3500), st.floats(0, 0.003), st.floats(10, 30), st.integers(13, 45))
def test_a_whine_leaves_the_pauses_and_the_speech_stays(hertz, waver, below_db, seconds):
    clean, pauses = speech(seconds)
    added = whine(len(clean), hertz, clean.std() * 10 ** (-below_db / 20), waver)
    result = cleaned(clean + added)
    assert result[pauses].var() < 0.05 * added.var()
    assert np.corrcoef(result, clean)[0, 1] > 0.9


@pytest.mark.parametrize("voice", range(3))
@pytest.mark.parametrize("style", ["lively", "flat"])
@pytest.mark.parametrize("hiss", [0, 0.01])
def test_speech_without_a_whine_is_left_exactly_as_it_is(voice, style, hiss):
    samples = speak(30, voice, style)
    samples = samples + np.random.default_rng(0).normal(0, hiss, len(samples))
    assert np.array_equal(cleaned(samples), samples.astype(np.float16))


def test_clips_too_short_to_show_a_whine_lose_it_together_and_to_the_very_end():
    clean, pauses = speech(35.5)
    added = whine(len(clean), 1000, 0.1 * clean.std())
    clips = [io.BytesIO(wav(clip)) for clip in np.array_split(clean + added, 12)]
    result = clean_audio(decode(clips, max_s=60)).samples.astype(np.float32)
    assert np.abs(result[pauses]).max() < 0.2 * added.max()


def test_a_fan_that_starts_partway_and_changes_its_speed_goes_too():
    clean, pauses = speech(50)
    speeds = [(10, 0), (18, 190), (22, 260)]
    parts = [
        whine(seconds * SAMPLE_RATE, hertz or 1, 0.1 * clean.std() * bool(hertz), 0.01) for seconds, hertz in speeds
    ]
    added = np.concatenate(parts)[: len(clean)]
    assert cleaned(clean + added)[pauses].var() < 0.02 * added.var()


def test_muted_stretches_stay_silent():
    clean, _ = speech(40)
    live = np.arange(len(clean)) // FRAME % 250 > 30
    noisy = (clean + whine(len(clean), 800, 0.1 * clean.std())) * live
    result = cleaned(noisy)
    assert not result[~live].any()
    assert not np.array_equal(result, noisy.astype(np.float16))


@pytest.mark.parametrize("seconds", [0, 0.04, 40])
def test_silence_stays_silence(seconds):
    assert not cleaned(silence(seconds)).any()
