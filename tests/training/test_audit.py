from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import signal

from tests.support.features import QUIET, cross_validation, visits
from tests.support.speech import speak
from voxscreen.models.audio.quality import Quality
from voxscreen.spec import SAMPLE_RATE
from voxscreen.stats.metrics import Prediction
from voxscreen.training.audit.probe import probe_speakers
from voxscreen.training.audit.robustness import lossy_coding, noise, telephone
from voxscreen.training.audit.shortcuts import audit_shortcuts
from voxscreen.training.folds import make_splits

PLANTED = {
    "duration": lambda each: replace(each, measures=each.measures | {"speech_s": 60 + 200 * each.label}),
    "quality": lambda one: replace(one, measures=one.measures | asdict(Quality(40, 0, 8000, 40 - 20 * one.label, 0))),
    "demographics": lambda each: replace(each, visit=replace(each.visit, site=f"clinic {each.label}")),
    "words": lambda each: replace(each, transcripts=[("at home", "at the hospital")[each.label]]),
}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    made = visits(tmp_path_factory.mktemp("features"), count=60)
    return [replace(each, measures={"speech_s": 60 + n // 2, "snr_db": 40}) for n, each in enumerate(made)]


def verdicts(people):
    splits = make_splits([each.visit for each in people], seed=0)
    tested = [people[index] for split in splits for index in split.test]
    perfect = [Prediction(each.visit, "1", each.label - 0.5, "indeterminate") for each in tested]
    return {name: each.verdict for name, each in audit_shortcuts(people, splits, perfect).items()}


@pytest.mark.parametrize("shortcut", PLANTED)
def test_a_planted_shortcut_is_named_and_no_other(people, shortcut):
    found = verdicts([PLANTED[shortcut](each) for each in people])
    assert {name: verdict for name, verdict in found.items() if verdict != "none"} == {shortcut: "as_good"}


def test_a_weaker_shortcut_is_not_said_to_match_the_model(people):
    partly = [PLANTED["demographics"](each) if number < 24 else each for number, each in enumerate(people)]
    assert verdicts(partly)["demographics"] == "some_signal"


def test_the_probe_names_speakers_above_chance_and_compares_two_networks(tmp_path):
    run = cross_validation(visits(tmp_path, signal=3), tmp_path / "folds", recipe="paper")
    probe = probe_speakers(run, run.fold(run.splits[0], QUIET), QUIET)
    assert probe.without_adversary.value > 1.5 / probe.speakers
    assert len({path.read_bytes() for path in (tmp_path / "folds").glob("*.safetensors")}) == 2


def test_each_degradation_does_what_it_says_and_keeps_the_clock():
    clean = speak(8)
    assert all(len(degrade(clean)) == len(clean) for degrade in (lossy_coding, telephone, noise))
    assert 0.8 < np.corrcoef(clean, lossy_coding(clean))[0, 1] < 0.999
    assert 20 * np.log10(clean.std() / (noise(clean) - clean).std()) == pytest.approx(15, abs=0.1)
    hz, before = signal.welch(clean, SAMPLE_RATE)
    gain = signal.welch(telephone(clean), SAMPLE_RATE)[1] / before
    assert gain[hz > 5000].max() < 1e-3 < 0.8 < gain[(hz > 600) & (hz < 2800)].min()
