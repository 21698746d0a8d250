import numpy as np
import pytest
from scipy.signal import fftconvolve

from tests.support.finding import assert_is_patient, codes, find, noise, refusal
from tests.support.speech import interview, speak, whine
from voxscreen import timeline
from voxscreen.models.audio.frames import FRAME, to_mask
from voxscreen.spec import SAMPLE_RATE

NOISES = {
    "hiss": lambda seconds: noise(seconds, 1),
    "motor": lambda seconds: whine(round(seconds * SAMPLE_RATE), 190, 1, waver=0.01),
    "siren": lambda seconds: whine(round(seconds * SAMPLE_RATE), 800, 1, waver=0.3),
}


def with_burst(samples, start_s, end_s, kind="hiss", loudness=1):
    burst = NOISES[kind](end_s - start_s) * samples.std() * loudness
    mixed = samples.copy()
    mixed[round(start_s * SAMPLE_RATE) :][: len(burst)] += burst
    return mixed / np.abs(mixed).max()


@pytest.mark.parametrize("loudness", [1, 4])
@pytest.mark.parametrize("kind", NOISES)
def test_speech_under_a_burst_of_noise_is_left_out_and_the_rest_is_scored(kind, loudness):
    samples = with_burst(speak(30), 10, 15, kind, loudness)
    speech = find(samples)
    assert codes(speech) == ["noise_left_out"]
    assert np.allclose(speech.turns, [(0, 10), (15, len(samples) / SAMPLE_RATE)], atol=0.5)
    assert not timeline.intersect(speech.turns, [(10, 15)])
    assert speech.speech_s < timeline.total(speech.turns) + 0.01


def test_bursts_that_cover_over_a_quarter_of_the_speech_are_refused():
    samples = np.tile(speak(30), 2)
    for start_s in (5, 20, 35, 50):
        samples = with_burst(samples, start_s, start_s + 5, loudness=0.6)
    assert refusal(samples, "all") == "poor_quality"


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_a_burst_so_loud_that_no_voice_is_found_under_it_counts_too(mode):
    assert refusal(with_burst(np.tile(speak(30), 2), 15, 40, loudness=30), mode) == "poor_quality"


@pytest.mark.parametrize("after", [False, True])
def test_a_noise_before_or_after_the_conversation_is_only_left_out(after):
    parts = [noise(20, speak(30).std()), speak(30)]
    speech = find(np.concatenate(parts[::-1] if after else parts))
    assert codes(speech) == ["noise_left_out"]
    assert timeline.total(speech.turns) == pytest.approx(len(speak(30)) / SAMPLE_RATE, abs=1)


def test_a_turn_that_is_drowned_whole_is_warned_of_whoever_says_whose_it_was():
    samples, truth, sample = interview()
    drowned = with_burst(samples, *truth[1], loudness=30)
    for speech in (find(drowned, clinician=sample), find(drowned, turns=truth)):
        assert codes(speech) == ["noise_left_out"]
        assert_is_patient(speech.turns, [truth[0], *truth[2:]])


def test_a_burst_on_the_clinicians_channel_does_not_make_their_speech_the_patients():
    samples, truth, _ = interview()
    own = np.repeat(to_mask(truth, len(samples) // FRAME + 1), FRAME)[: len(samples)]
    left, right = samples * np.where(own, 1, 0.15), samples * np.where(own, 0.15, 1)
    burst = (truth[0][1] - 2, truth[1][0] + 2)
    right[round(burst[0] * SAMPLE_RATE) :][: round(timeline.total([burst]) * SAMPLE_RATE)] += noise(
        timeline.total([burst]), 3 * samples.std()
    )
    speech = find(np.stack([left, right], axis=1) / 2, "left")
    assert codes(speech) == ["noise_left_out"]
    assert_is_patient(speech.turns, timeline.subtract(truth, [burst]))


def test_a_burst_that_leaves_too_little_speech_is_named_as_the_cause():
    whole_s = find(speak(30), "all").speech_s
    assert refusal(with_burst(speak(30), 10, 15, loudness=0.6), "all", min_speech_s=whole_s - 2) == "poor_quality"


def test_a_burst_outside_the_patients_turns_changes_nothing():
    samples, truth, _ = interview()
    speech = find(with_burst(samples, truth[1][0], truth[1][0] + 5), turns=[truth[0], *truth[2:]])
    assert codes(speech) == []
    assert np.allclose(speech.turns, [truth[0], *truth[2:]], atol=0.01)


def test_a_soft_passage_stays():
    samples = np.tile(speak(30), 2)
    samples[10 * SAMPLE_RATE : 18 * SAMPLE_RATE] /= 20
    speech = find(samples + noise(len(samples) / SAMPLE_RATE, samples.std() / 30), "all")
    assert speech.turns == [(0, len(samples) / SAMPLE_RATE)]


@pytest.mark.parametrize("voice", range(3))
def test_a_raised_voice_in_an_echoing_room_stays(voice):
    samples = speak(30, voice).copy()
    samples[10 * SAMPLE_RATE : 20 * SAMPLE_RATE] *= 3
    tail = noise(0.6, 1) * np.logspace(0, -3, round(0.6 * SAMPLE_RATE))
    heard = fftconvolve(samples, np.r_[1, 1.5 * tail / np.linalg.norm(tail)])[: len(samples)]
    assert find(heard / np.abs(heard).max(), "all").turns == [(0, len(samples) / SAMPLE_RATE)]
