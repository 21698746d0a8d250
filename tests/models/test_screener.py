import io
import statistics
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from tests.support.bundles import clinical_copy
from tests.support.servers import program
from tests.support.service import skip_if_missing
from tests.support.speech import interview, silence, speak, wav
from voxscreen import demo, timeline
from voxscreen.bundle import read_bundle
from voxscreen.models.ensemble import Ensemble
from voxscreen.models.screener import Screener
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import NeedsInput
from voxscreen.settings import ScoringSettings


def screen(screener, samples, **selection):
    return screener.screen([io.BytesIO(wav(samples))], Selection(**selection))


def two_segments():
    return np.concatenate([silence(20), speak(30), speak(30)[:200_000]])


def test_a_result_is_the_sigmoid_of_the_mean_of_its_segments(screener):
    stages = []
    result = screener.screen([io.BytesIO(wav(two_segments()))], Selection(), lambda *stage: stages.append(stage))
    assert result.outcome == "demo_only"
    assert [segment.start_s for segment in result.segments] == pytest.approx([20, 50], abs=0.5)
    assert all(len(segment.transcript.split()) > 20 for segment in result.segments)
    assert result.mean_logit == pytest.approx(statistics.mean(segment.logit for segment in result.segments))
    assert result.probability == pytest.approx(expit(result.mean_logit))
    assert result.model.id == screener.bundle.id
    assert [done for _, done in stages] == sorted(done for _, done in stages)
    assert stages[-1] == ("scoring", 1)


def test_a_bundle_that_is_no_demo_gives_an_outcome(tmp_path):
    screener = Screener(read_bundle(clinical_copy(tmp_path / "bundle")), ScoringSettings())
    assert screen(screener, speak(30)).outcome == "negative"
    assert screen(screener, speak(30, voice=1, style="flat")).outcome == "positive"


def test_a_bundle_that_may_be_no_better_than_chance_says_so(tmp_path):
    screener = Screener(read_bundle(clinical_copy(tmp_path / "bundle", beats_chance=False)), ScoringSettings())
    assert [warning.code for warning in screen(screener, speak(30)).warnings] == ["forced_model"]


def test_what_cannot_be_judged_has_a_reason_and_no_number(screener):
    result = screen(screener, speak(30)[:160_000])
    assert (result.outcome, result.probability, result.mean_logit, result.segments) == ("unscorable", None, None, [])
    assert [reason.code for reason in result.reasons] == ["too_little_speech"]
    assert (result.audio_seconds, result.speech_seconds) == pytest.approx((10, 10), abs=1)


def test_another_language_is_not_scored(tmp_path):
    spec = read_bundle(demo.BUNDLE).spec.model_copy(update={"language": "it"})
    screener = Screener(read_bundle(clinical_copy(tmp_path / "bundle", spec=spec)), ScoringSettings())
    (reason,) = screen(screener, speak(30)).reasons
    assert reason.code == "wrong_language"
    assert "'en'" in reason.message


def test_each_voice_comes_with_words_and_turns_that_answer_the_question(screener):
    samples, _, _ = interview()
    with pytest.raises(NeedsInput) as raised:
        screen(screener, samples)
    assert [reason.code for reason in raised.value.result.reasons] == ["several_speakers"]
    clinician, patient = raised.value.result.voices
    assert min(len(voice.words.split()) for voice in (clinician, patient)) >= 4
    assert np.allclose(screen(screener, samples, turns=patient.turns).patient_turns, patient.turns, atol=0.01)


def test_running_out_of_gpu_memory_retries_with_smaller_batches(screener, monkeypatch):
    expected = screen(screener, two_segments())
    logits = Ensemble.logits

    def room_for_one(self, features):
        if len(features) > 1:
            raise torch.OutOfMemoryError
        return logits(self, features)

    monkeypatch.setattr(Ensemble, "logits", room_for_one)
    assert screen(screener, two_segments()).mean_logit == pytest.approx(expected.mean_logit, abs=1e-4)


def test_a_logit_that_is_not_a_number_is_no_outcome(screener, monkeypatch):
    monkeypatch.setattr(Ensemble, "logits", lambda _, features: [float("nan")] * len(features))
    with pytest.raises(ArithmeticError):
        screen(screener, speak(30))


def test_nobody_is_asked_about_voices_in_another_language(tmp_path):
    spec = read_bundle(demo.BUNDLE).spec.model_copy(update={"language": "it", "max_tokens": 8})
    screener = Screener(read_bundle(clinical_copy(tmp_path / "bundle", spec=spec)), ScoringSettings())
    assert [reason.code for reason in screen(screener, interview()[0]).reasons] == ["wrong_language"]


@pytest.mark.parametrize(("lost", "segments"), [({1}, [0]), ({0}, [])], ids=["the short one", "the long one"])
def test_a_segment_whose_words_are_missing_is_left_out(screener, monkeypatch, lost, segments):
    whole, transcribe = screen(screener, two_segments()), screener.models.preprocessor.transcribe

    def losing(*arguments):
        return [replace(each, complete=number not in lost) for number, each in enumerate(transcribe(*arguments))]

    monkeypatch.setattr(screener.models.preprocessor, "transcribe", losing)
    result = screen(screener, two_segments())
    expected = [whole.segments[number].logit for number in segments]
    assert [each.logit for each in result.segments] == pytest.approx(expected, abs=1e-3)
    codes = [each.code for each in (*result.warnings, *result.reasons)]
    assert codes == ["words_missing" if segments else "too_little_speech"]


@pytest.mark.parametrize("gap_s", [4, 600])
def test_a_recorder_that_slept_is_scored_on_what_it_caught(screener, gap_s, tmp_path):
    (tmp_path / "whole.wav").write_bytes(wav(speak(30)))
    jump = f"asetpts='PTS+if(gte(T,15),{gap_s}/TB,0)'"
    with skip_if_missing():
        command = [program("ffmpeg"), "-v", "error", "-i", "whole.wav", "-af", jump, "-live", "1", "slept.webm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    result = screener.screen([io.BytesIO((tmp_path / "slept.webm").read_bytes())], Selection())
    assert [warning.code for warning in result.warnings] == ["recording_gap"]
    assert timeline.total(result.patient_turns) == pytest.approx(len(speak(30)) / 16_000, abs=0.5)
    assert result.patient_turns[-1][0] == pytest.approx(15 + gap_s, abs=0.5)
