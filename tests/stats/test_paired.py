import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.corpora import table
from tests.support.features import predictions
from voxscreen.errors import BadInput
from voxscreen.stats.paired import auc_lead, mcnemar
from voxscreen.training.compare import compare

LABELS = np.arange(60) % 3 // 2


def scored(scores):
    return predictions(zip(LABELS, scores, strict=True))


def run(path, scores, labels=LABELS):
    rows = [(f"s{number}", *pair) for number, pair in enumerate(zip(labels, scores, strict=False))]
    return table(path / "predictions.csv", [("speaker", "label", "mean_logit"), *rows]).parent


def test_mcnemar_has_the_continuity_correction():
    first = predictions([(1, 1)] * 10 + [(1, -1)] * 2)
    second = predictions([(1, -1)] * 10 + [(1, 1)] * 2)
    assert mcnemar(first, second) == pytest.approx(0.0433, abs=1e-4)
    assert mcnemar(first, first) == 1


def test_delongs_test_rejects_one_true_hypothesis_in_twenty():
    rng = np.random.default_rng(0)
    pairs = (LABELS + rng.normal(size=60) + rng.normal(size=(2, 60)) for _ in range(600))
    assert 0.03 < np.mean([auc_lead(scored(first), second)[1] < 0.05 for first, second in pairs]) < 0.08


def test_the_lead_is_the_difference_of_the_aucs_and_repeated_visits_make_it_no_surer():
    first, second = (LABELS + np.random.default_rng(0).normal(size=(2, 60))).round(1)
    lead, _ = auc_lead(scored(first), second)
    assert lead.value == pytest.approx(roc_auc_score(LABELS, first) - roc_auc_score(LABELS, second))
    assert auc_lead(3 * scored(first), np.tile(second, 3))[0] == pytest.approx(lead)


def test_runs_are_paired_by_speaker_on_those_whom_both_have(tmp_path):
    noise = np.random.default_rng(0).normal(size=60)
    runs = [run(tmp_path / name, scores) for name, scores in (("a", noise), ("b", noise[:50]), ("c", 9 * LABELS - 4))]
    same, better = compare(runs)
    assert (same.speakers, same.unpaired, same.auc_difference.value, same.delong_p, same.mcnemar_p) == (50, 10, 0, 1, 1)
    assert better.auc_difference.low > 0
    assert max(better.delong_p, better.mcnemar_p) < 0.001


def test_runs_with_other_labels_or_other_speakers_are_not_compared(tmp_path):
    first = run(tmp_path / "a", LABELS)
    with pytest.raises(BadInput, match="different labels"):
        compare([first, run(tmp_path / "b", LABELS, 1 - LABELS)])
    with pytest.raises(BadInput, match="no speakers of both classes"):
        compare([first, run(tmp_path / "c", [0, 0])])
