from contextlib import ExitStack
from dataclasses import asdict

import numpy as np
import pytest
import torch

from tests.support.speech import interview, speak, wav
from voxscreen.bundle import read_bundle
from voxscreen.demo import BUNDLE
from voxscreen.models.audio.decode import decode
from voxscreen.models.preprocess import Preprocessor
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import find_speech
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Pretrained
from voxscreen.training.corpus.visits import Recording, Visit
from voxscreen.training.features.cache import FeatureCache

SPEC = read_bundle(BUNDLE).spec
SETTINGS = ScoringSettings(device="cpu")


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """A monologue, and then an interview with its turns."""
    folder = tmp_path_factory.mktemp("speaker")
    samples, turns, _ = interview()
    (folder / "1.wav").write_bytes(wav(speak(8)))
    (folder / "2.wav").write_bytes(wav(samples))
    return Visit(
        "a", 1, [Recording(folder / "1.wav", patient_speech="all"), Recording(folder / "2.wav", turns)], digest="a"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, visit):
    folder = tmp_path_factory.mktemp("cache")
    FeatureCache(folder, SPEC, SETTINGS).extract(visit)
    return folder


def written(folder, kind=""):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob(f"{kind}*")}


def test_training_and_serving_make_identical_tensors(visit, folder):
    with ExitStack() as stack:
        audio = decode([stack.enter_context(each.file.open("rb")) for each in visit.recordings], max_s=600)
    first_s = len(speak(8)) / SAMPLE_RATE
    turns = [(0, first_s), *((first_s + start, first_s + end) for start, end in visit.recordings[1].turns)]
    speech = find_speech(audio, Selection(turns=turns), SETTINGS)
    preprocessor = Preprocessor(SPEC, SETTINGS, Transcriber(SPEC, SETTINGS).transcribe)
    served = [segment for batch in preprocessor.batches(speech) for segment in batch]
    cached = FeatureCache(folder, SPEC, SETTINGS).extract(visit)
    assert cached.transcripts == [segment.transcript for segment in served]
    assert len(served) == 2
    for number, segment in enumerate(served):
        torch.testing.assert_close(asdict(cached.segment(number)), asdict(segment.features), rtol=0, atol=0)


@pytest.mark.parametrize("modality", ["both", "audio", "text"])
def test_an_ablation_computes_nothing(visit, folder, modality):
    before = written(folder)
    segment = FeatureCache(folder, SPEC.model_copy(update={"modality": modality}), SETTINGS).extract(visit).segment(0)
    assert (segment.audio is None, segment.text is None) == (modality == "text", modality == "audio")
    assert written(folder) == before


@pytest.mark.parametrize(
    ("change", "kind"), [({"text_model": Pretrained(name=SPEC.text_model.name)}, "text"), ({"n_mels": 64}, "audio")]
)
def test_another_extractor_adds_its_own_features_and_transcribes_nothing(visit, folder, change, kind):
    before = written(folder)
    FeatureCache(folder, SPEC.model_copy(update=change), SETTINGS).extract(visit)
    assert [name.split("-")[0] for name, _ in written(folder).items() - before.items()] == [kind]


def test_rerecordings_move_only_the_audio_heads_rows_and_are_the_same_each_time(visit, folder):
    cache = FeatureCache(folder, SPEC, SETTINGS)
    plain = cache.extract(visit)
    rerecorded = cache.rerecorded(plain, 3)
    rows = {name: rerecorded.copies(name) for name in plain.pooled}
    assert {name: len(each) for name, each in rows.items()} == {"whisper": 3, "prosody": 3, "text": 0, "wording": 0}
    assert len(np.unique(rows["whisper"], axis=0)) == 3
    assert rerecorded.sources != plain.sources
    rerecorded.shifts.unlink()
    assert np.array_equal(cache.rerecorded(plain, 3).copies("prosody"), rows["prosody"])


def test_a_file_that_was_cut_short_is_computed_again(visit, folder):
    cache = FeatureCache(folder, SPEC, SETTINGS)
    path, expected = cache.extract(visit).files["audio"], cache.extract(visit).segment(1).audio
    path.write_bytes(path.read_bytes()[:-100])
    assert torch.equal(cache.extract(visit).segment(1).audio, expected)
