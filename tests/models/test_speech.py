import io

import numpy as np
import pytest
from scipy.signal import butter, fftconvolve, sosfilt

from tests.support.finding import assert_is_patient, codes, find, noise, refusal
from tests.support.formats import encode
from tests.support.speech import interview, mains, silence, speak, wav, whine, with_burst
from tests.support.speech import telephone as over_the_telephone
from voxscreen import timeline
from voxscreen.models.audio.decode import decode
from voxscreen.models.audio.frames import to_mask
from voxscreen.models.segments import spoken_pieces
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, find_speech
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE


def noisy(samples, snr_db):
    return 0.5 * (samples + noise(len(samples) / SAMPLE_RATE, samples.std() * 10 ** (-snr_db / 20)))


def test_one_clean_voice_is_taken_whole():
    speech = find(speak(30))
    assert speech.turns == [(0, speech.audio_s)]
    assert 25 < speech.speech_s <= speech.audio_s
    assert speech.warnings == []


def test_the_level_of_a_recording_does_not_matter():
    loud, soft = find(speak(30)), find(speak(30) / 30)
    assert soft.speech_s == pytest.approx(loud.speech_s, abs=0.5)
    assert np.allclose(soft.samples, loud.samples, atol=0.01)


def test_soft_slow_speech_keeps_its_long_pauses():
    phrases = np.array_split(speak(30, voice=1, style="flat") / 50, 6)
    samples = np.concatenate([part for phrase in phrases for part in (silence(6), phrase)][1:])
    speech = find(samples + noise(len(samples) / SAMPLE_RATE, 3e-5))
    assert speech.turns == [(0, speech.audio_s)]


def test_long_silences_are_cut_out_and_times_stay_on_the_recordings_clock():
    length_s = len(speak(30)) / SAMPLE_RATE
    speech = find(np.concatenate([silence(45), speak(30), silence(70), speak(30), silence(120)]), "all")
    assert np.allclose(speech.turns, [(45, 45 + length_s), (115 + length_s, 115 + 2 * length_s)], atol=0.6)
    times = [speech.on_recording_clock(piece.start, piece.end) for piece in spoken_pieces(speech, 30)]
    assert times[0] == pytest.approx((speech.turns[0][0], speech.turns[0][0] + 30))
    assert times[1][1] - times[1][0] == pytest.approx(30 + speech.turns[1][0] - speech.turns[0][1], abs=0.001)


def test_a_segment_without_speech_is_left_out():
    speech = find(np.concatenate([speak(30)[: 20 * SAMPLE_RATE], silence(9), speak(30)]), "all")
    starts = [piece.start / SAMPLE_RATE for piece in spoken_pieces(speech, 4)]
    assert starts[:7] == [0, 4, 8, 12, 16, 28, 32]


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_silence_noise_and_a_few_words_are_too_little_speech(mode):
    few_words = np.concatenate([speak(30)[: 12 * SAMPLE_RATE], noise(60, 0.05)])
    for samples in (silence(0), silence(0.01), silence(40), noise(40, 0.1), few_words):
        assert refusal(samples, mode) == "too_little_speech"


@pytest.mark.parametrize("mode", ["auto", "all"])
def test_copies_of_a_file_do_not_add_up_to_enough_speech(mode):
    def joined(*parts):
        audio = decode([io.BytesIO(wav(part)) for part in parts], max_s=600)
        return find_speech(audio, Selection(mode), ScoringSettings())

    first, second = np.array_split(speak(30), 2)
    assert codes(joined(first, second, first)) == ["repeated_audio"]
    with pytest.raises(Unscorable, match=r"Only 1\d s"):
        joined(first, first, first)


def test_noise_warns_and_then_refuses():
    assert codes(find(noisy(speak(30), 8), "all")) == ["some_noise"]
    assert refusal(noisy(speak(30), -1)) == "poor_quality"


def test_the_babble_of_a_crowd_is_not_scored():
    talkers = [np.roll(speak(30, number % 3), number * 37_000)[: 30 * SAMPLE_RATE] for number in range(6)]
    assert refusal(np.mean(talkers, axis=0)) == "poor_quality"


def test_clipping_warns_and_then_refuses_at_any_level():
    assert codes(find(speak(30) * 7, "all")) == ["some_clipping"]
    assert refusal(np.clip(speak(30) * 50, -1, 1) / 10) == "poor_quality"
    lossy = encode(np.clip(speak(30) * 50, -1, 1) / 2, format="webm", codec="libopus")
    assert refusal(decode([io.BytesIO(lossy)], max_s=60).samples.astype(float)) == "poor_quality"


def test_removing_hum_does_not_hide_clipping():
    humming = speak(30) + mains(len(speak(30)), 50, level=speak(30).std() / 8)
    assert codes(find(humming * 7, "all")) == ["some_clipping"]
    assert refusal(humming * 50, "all") == "poor_quality"


def test_a_narrow_band_is_found_whatever_the_files_sample_rate():
    telephone = over_the_telephone(speak(30))
    assert refusal(telephone) == refusal(noisy(telephone, 28)) == "narrow_band"
    assert refusal(np.concatenate([telephone, speak(30)[: 5 * SAMPLE_RATE]]), "all") == "narrow_band"
    assert codes(find(noisy(speak(30), 28))) == []
    assert codes(find(telephone, "all", min_bandwidth_hz=3000)) == ["reduced_bandwidth"]


@pytest.mark.parametrize("loudness", [1, 3])
def test_a_whine_that_drowns_the_speech_is_refused_and_not_removed(loudness):
    clean = speak(30)
    assert refusal((clean + whine(len(clean), 190, loudness * clean.std(), 0.01)) / 4, "all") == "poor_quality"


def test_clicks_and_beeps_in_the_room_do_not_vouch_for_a_telephone_call():
    telephone = over_the_telephone(speak(30))
    places = np.arange(len(telephone))
    clicks = np.random.default_rng(0).normal(size=len(places)) * (places % 8000 < 160)
    beeps = np.sin(2 * np.pi * 6000 / SAMPLE_RATE * places) * (places % SAMPLE_RATE < 2400)
    for added in (clicks, beeps):
        assert refusal(telephone + 0.05 * telephone.std() * added / added.std(), "all") == "narrow_band"


def test_turns_select_the_patient_and_must_fit_the_recording():
    samples, truth, _ = interview()
    assert np.allclose(find(samples, turns=truth).turns, truth, atol=0.01)
    assert refusal(samples, turns=[(start * 1000, end * 1000) for start, end in truth]) == "turns_mismatch"
    assert refusal(samples, turns=truth[:1]) == "too_little_speech"
    with pytest.raises(Unscorable, match=r"turns last only 0 s.* in seconds"):
        find(samples, turns=[(start / 100, end / 100) for start, end in truth])


@pytest.mark.parametrize(("bleed", "gain"), [(0, 1), (0.2, 1), (0.1, 0.2), (0.1, 5)])
def test_a_channel_selects_the_patient_even_if_it_also_hears_the_clinician(bleed, gain):
    samples, truth, _ = interview()
    patients = np.resize(to_mask(truth, len(samples)).repeat(512)[: len(samples)], len(samples))
    near_patient, near_clinician = (samples * np.where(own, 1, bleed) for own in (patients, ~patients))
    assert_is_patient(find(np.stack([near_clinician, gain * near_patient], axis=1) / 4, "right").turns, truth)


@pytest.mark.parametrize("gain", [0, 0.3, 0.8, 1])
def test_a_channel_that_holds_both_people_does_not_pass_for_the_patients(gain):
    samples, _, _ = interview()
    with pytest.raises(SeveralVoices):
        find(np.stack([samples, gain * samples], axis=1), "left")


def test_a_channel_is_kept_whole_while_somebody_talks_on_the_other():
    own = speak(30)
    speech = find(np.stack([own, np.resize(speak(30, 1, "flat"), len(own))], axis=1), "left")
    assert timeline.total(speech.turns) > 0.98 * speech.audio_s


@pytest.mark.parametrize("seconds", [0, 0.01, 40])
def test_a_silent_channel_is_too_little_speech(seconds):
    assert refusal(np.stack([silence(seconds)] * 2, axis=1), "left") in ("too_little_speech", "no_audio_track")


def test_a_constant_offset_changes_nothing():
    assert np.allclose(find(speak(30) + 0.3).samples, find(speak(30)).samples, atol=0.01)


@pytest.mark.parametrize(("level", "warnings"), [(0.02, []), (0.05, ["some_clipping"])], ids=["loud", "above speech"])
def test_hum_neither_reaches_the_model_nor_hides_a_channels_turns(level, warnings):
    samples, truth, _ = interview()
    patients = to_mask(truth, len(samples)).repeat(512)[: len(samples)]
    clean = (
        np.stack([samples * patients, samples * ~patients], axis=1) / 2
        + noise(len(samples) / SAMPLE_RATE, 1e-4)[:, None]
    )
    speech = find(clean + mains(len(samples), 50, level)[:, None], "left")
    assert codes(speech) == warnings
    assert speech.quality.full_snr_db > 25
    assert_is_patient(speech.turns, truth)


def test_loud_rumble_is_refused():
    rumble = sosfilt(butter(8, 90, fs=SAMPLE_RATE, output="sos"), noise(len(speak(30)) / SAMPLE_RATE, 1))
    assert refusal((speak(30) + rumble * speak(30).std() / rumble.std()) / 2, "all") == "poor_quality"


def test_a_burst_on_the_clinicians_channel_does_not_make_their_speech_the_patients():
    samples, truth, _ = interview()
    own = np.repeat(to_mask(truth, len(samples) // 512 + 1), 512)[: len(samples)]
    burst = (truth[0][1] - 2, truth[1][0] + 2)
    left, right = samples * np.where(own, 1, 0.15), with_burst(samples * np.where(own, 0.15, 1), *burst, loudness=6)
    speech = find(np.stack([left, right], axis=1) / 2, "left")
    assert_is_patient(speech.turns, timeline.subtract(truth, [burst]))


def test_a_loud_sound_is_measured_and_never_cut_out_since_it_may_be_the_patient_crying():
    speech = find(with_burst(speak(30), 10, 15, loudness=3), "all")
    assert speech.turns == [(0, speech.audio_s)]
    assert speech.quality.drowned == pytest.approx(5 / speech.audio_s, rel=0.1)


@pytest.mark.parametrize("voice", range(3))
def test_a_raised_voice_in_an_echoing_room_drowns_nothing(voice):
    samples = speak(30, voice).copy()
    samples[10 * SAMPLE_RATE : 20 * SAMPLE_RATE] *= 3
    tail = noise(0.6, 1) * np.logspace(0, -3, round(0.6 * SAMPLE_RATE))
    heard = fftconvolve(samples, np.r_[1, 1.5 * tail / np.linalg.norm(tail)])[: len(samples)]
    assert find(heard / np.abs(heard).max(), "all").quality.drowned == 0
