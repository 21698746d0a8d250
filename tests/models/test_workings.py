"""What bundles in one process share: pretrained models, and the transcripts of one recording."""

import gc
import io
import weakref
from unittest.mock import patch

import numpy as np
import pytest

from tests.support.bundles import clinical_copy
from tests.support.corpora import table, write
from tests.support.speech import interview, silence, speak, wav
from voxscreen.bundle import read_bundle
from voxscreen.models.collector import Collector
from voxscreen.models.screener import Screener
from voxscreen.models.shared import SharedModels
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import NeedsInput
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.read import read_corpus
from voxscreen.workings import Workings

SETTINGS = ScoringSettings()


def test_a_second_bundle_gives_its_own_scores_from_the_first_ones_turns_and_transcripts(screener):
    samples, turns, _ = interview()
    first, recording = Workings(), wav(samples)
    expected = screener.screen([io.BytesIO(recording)], Selection(turns=turns), workings=first)
    stored = Workings.model_validate_json(first.model_dump_json())
    with patch.object(screener.models.preprocessor, "transcribe", side_effect=AssertionError):
        again = screener.screen([io.BytesIO(recording)], Selection(turns=stored.turns, chosen=True), workings=stored)
    assert again.segments == expected.segments


def test_bundles_of_two_languages_share_their_models_but_no_transcript(screener, tmp_path):
    shared, italian = SharedModels(), screener.bundle.spec.model_copy(update={"language": "it", "max_tokens": 4})
    both = [
        Screener(each, SETTINGS, shared)
        for each in (screener.bundle, read_bundle(clinical_copy(tmp_path / "it", spec=italian)))
    ]
    workings = Workings()
    results = [each.screen([io.BytesIO(wav(speak(25)))], Selection("all"), workings=workings) for each in both]
    assert ([each.outcome for each in results], len(workings.heard)) == (["demo_only", "unscorable"], 2)
    for each in both:
        each.warm_up()
    held = {
        weakref.ref(model)
        for each in both
        for model in (each.models.transcriber._engine, each.models.preprocessor.extractor._text_model.model)
    }
    assert len(held) == 2
    del both, each
    gc.collect()
    assert [reference() for reference in held] == [None, None]


@pytest.mark.parametrize("mode", ["all", "left"])
def test_a_screening_marks_each_file_as_a_corpus_does(tmp_path, mode):
    parts = [wav(np.column_stack([speak(12, seed=seed), speak(12, seed=seed) / 9])) for seed in (1, 2)]
    rows = [("a", write(tmp_path / f"{number}.wav", part), 1) for number, part in enumerate(parts)]
    (visit,) = read_corpus(
        table(tmp_path / "m.csv", [("speaker", "audio", "label"), *rows]), SETTINGS, lambda *_: []
    ).visits
    Collector(SETTINGS).screen(map(io.BytesIO, parts), Selection(mode), workings=(workings := Workings()))
    assert len(visit.marks & set(workings.marks)) == 2


def test_collecting_finds_the_patient_refuses_a_bad_recording_and_asks_about_two_voices():
    samples, turns, _ = interview()
    kept = Collector(SETTINGS).screen([io.BytesIO(wav(samples))], Selection(turns=turns))
    assert (kept.outcome, kept.model, kept.segments, len(kept.patient_turns) >= 4) == ("collected", None, [], True)
    assert (
        Collector(SETTINGS).screen([io.BytesIO(wav(silence(30)))], Selection()).reasons[0].code == "too_little_speech"
    )
    with pytest.raises(NeedsInput):
        Collector(SETTINGS).screen([io.BytesIO(wav(samples))], Selection())
