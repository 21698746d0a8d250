import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, save_model

from tests.support.finding import assert_is_patient, codes, find, refusal
from tests.support.speech import interview, silence, speak, talked_over, wav
from voxscreen import timeline
from voxscreen.errors import VoxscreenError
from voxscreen.models.speakers.clustering import Windows
from voxscreen.models.speakers.embedding import load_encoder
from voxscreen.models.speakers.enrolment import enrol
from voxscreen.models.speech import SeveralVoices
from voxscreen.result import Unscorable
from voxscreen.spec import SAMPLE_RATE


def question(*arguments, **options):
    with pytest.raises(SeveralVoices) as raised:
        find(*arguments, **options)
    return raised.value


@pytest.mark.parametrize(("patient", "clinician"), [(0, 1), (2, 0)], ids=["a woman and a man", "two women"])
def test_two_voices_are_never_scored_as_one(patient, clinician):
    samples, truth, sample = interview(patient, clinician)
    _, second_to_speak = question(samples).voices
    assert_is_patient(second_to_speak.turns, truth)
    speech = find(samples, clinician=sample)
    assert_is_patient(speech.turns, truth)
    assert [voice.role for voice in speech.voices] == ["clinician", "patient"]
    assert find(samples, "all").turns == [(0, len(samples) / SAMPLE_RATE)]


@pytest.mark.parametrize("how", ["sample", "pick", "turns", "channel"])
def test_overlapped_speech_is_in_no_selection(how):
    samples, truth, sample = interview()
    overlap = (truth[1][0] + 2, truth[1][0] + 5)
    samples = talked_over(samples, speak(10, 1, seed=7), *overlap)
    if how == "channel":
        own = np.zeros(len(samples), bool)
        for start, end in truth:
            own[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] = True
        turns = find(np.stack([samples * own, samples * ~own], axis=1), "left").turns
    elif how == "pick":
        turns = question(samples).voices[1].turns
    else:
        turns = find(samples, **{"sample": {"clinician": sample}, "turns": {"turns": truth}}[how]).turns
    assert timeline.total(timeline.intersect(turns, [overlap])) < 0.01 * timeline.total(turns) + 0.5
    assert_is_patient(turns, timeline.subtract(truth, [overlap]))


def test_a_second_person_who_only_ever_talks_over_the_first_leads_to_a_question():
    assert question(talked_over(speak(40), speak(10, 1), 12, 15)).voices


@pytest.mark.parametrize("stranger", [2, 3, 4])
def test_somebody_elses_sample_leads_to_a_question(stranger):
    asked = question(interview()[0], clinician=speak(10, stranger))
    assert (codes(asked), len(asked.voices)) == (["clinician_not_heard"], 2)


def test_a_clinician_who_does_not_speak_removes_nothing():
    speech = find(speak(30), clinician=interview()[2])
    assert speech.turns == [(0, speech.audio_s)]
    assert codes(speech) == ["clinician_not_heard"]


def test_a_clinician_who_speaks_alone_is_not_taken_for_the_patient():
    assert {voice.role for voice in question(speak(60, 1, "flat"), clinician=interview()[2]).voices} == {None}


def test_a_useless_sample_of_the_clinician_leads_to_a_question():
    assert codes(question(interview()[0], clinician=b"notes")) == ["clinician_voice_unusable"]


def test_a_third_person_is_not_scored_with_the_patient():
    samples, _, sample = interview(patient=1, clinician=2)
    assert len(question(np.concatenate([samples, silence(0.5), speak(30)]), clinician=sample).voices) == 3


def test_nobody_is_asked_when_no_voice_would_give_a_result():
    assert refusal(np.concatenate([speak(12), silence(0.5), speak(12, 1)])) == "too_little_speech"
    assert refusal(np.clip(interview()[0] * 50, -1, 1)) == "poor_quality"


@pytest.mark.parametrize(
    ("recording", "code"),
    [
        (lambda: wav(silence(20)), "too_little_speech"),
        (lambda: b"%PDF-1.7" + bytes(5000), "unreadable_audio"),
        (lambda: wav(speak(10)[:SAMPLE_RATE]), "too_little_speech"),
        (lambda: wav(interview()[0]), "several_speakers"),
    ],
    ids=["silence", "a PDF", "one second", "two people"],
)
def test_a_voice_must_be_one_person_speaking(recording, code):
    with pytest.raises(Unscorable) as raised:
        enrol(io.BytesIO(recording()), load_encoder(None))
    assert raised.value.reason.code == code


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=12))
def test_a_window_is_compared_with_exactly_those_that_share_no_audio_with_it(steps):
    starts = np.cumsum([step for step, _ in steps])
    times = np.column_stack([starts, np.maximum.accumulate(starts + [length for _, length in steps])]).astype(float)
    apart = (times[:, None, 0] >= times[:, 1]) | (times[:, None, 1] <= times[:, 0])
    rows = np.eye(len(times))
    assert np.array_equal(Windows(times, rows).sum_of_others(rows), apart)


def spectral_model(path, bands=80):
    """An ONNX model with CAM++'s interface, whose embedding is how much each filterbank varies."""
    nodes = [helper.make_node("ReduceL2", ["x"], ["embedding"], axes=[1], keepdims=0)]
    ends = [("x", ["N", "T", bands]), ("embedding", ["N", bands])]
    values = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ends]
    graph = helper.make_graph(nodes, "spectral", *values)
    save_model(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def test_the_setting_names_an_onnx_model_by_its_file_or_its_folder(tmp_path):
    path = spectral_model(tmp_path / "model.onnx")
    windows = [(0, 1.5), (2, 2.6)]
    embeddings = load_encoder(str(path)).embed(speak(10), windows)
    assert embeddings.shape == (2, 80)
    assert np.allclose(embeddings, load_encoder(str(tmp_path)).embed(speak(10) / 20, windows), atol=1e-4)
    # To this model all voices are alike, which shows that it is the one in use.
    assert find(interview()[0], speaker_model=str(tmp_path)).voices == []


def test_a_speaker_model_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "notes.onnx").write_text("notes")
    causes = {
        tmp_path / "missing.onnx": "no ONNX file",
        tmp_path / "notes.onnx": "not an ONNX model",
        spectral_model(tmp_path / "narrow.onnx", bands=40): "filterbanks",
        tmp_path: "several ONNX files",
        "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx": "filterbanks",
    }
    for name, cause in causes.items():
        with pytest.raises(VoxscreenError, match=cause):
            load_encoder(str(name))
