import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from tests.support.features import predictions
from voxscreen.estimates import predictive_values
from voxscreen.stats import metrics


def from_counts(tp, fn, fp, tn):
    return predictions([(1, 1)] * tp + [(1, -1)] * fn + [(0, 1)] * fp + [(0, -1)] * tn)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(-2, 2)), max_size=20))
def test_figures_equal_scikit_learns_and_lie_inside_intervals_of_some_width(pairs):
    pairs = [(0, 0), (1, 0), *pairs]
    found = metrics.figures(predictions(pairs))
    labels, called = zip(*((label, logit > 0) for label, logit in pairs), strict=True)
    expected = precision_recall_fscore_support(labels, called, average="binary", zero_division=0)[:3]
    assert [found[name].value for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert found["accuracy"].value == accuracy_score(labels, called)
    assert all(0 <= low <= value <= high <= 1 and low < high for value, low, high in found.values())


def test_the_papers_confusion_matrix_gives_the_known_intervals_and_predictive_value():
    published = from_counts(61, 3, 5, 47)
    found = metrics.figures(published)
    assert found["recall"][1:] == pytest.approx((0.869, 0.990), abs=0.001)
    assert found["specificity"][1:] == pytest.approx((0.790, 0.968), abs=0.001)
    assert predictive_values(metrics.outcome_figures(published), 0.1)["ppv"].value == pytest.approx(0.524, abs=0.001)


def test_a_perfect_auc_on_ten_speakers_is_not_certain():
    assert metrics.figures(from_counts(5, 0, 0, 5))["auc"].low < 0.7


def test_the_auc_interval_seldom_excludes_chance_when_there_is_no_signal():
    rng, labels = np.random.default_rng(0), np.arange(24) % 2
    assert (
        np.mean([metrics.auc(predictions(zip(labels, rng.normal(size=24), strict=True))).low > 0.5 for _ in range(300)])
        < 0.05
    )


@pytest.mark.parametrize(("patients", "controls"), [(12, 12), (10, 50)])
def test_the_brier_interval_covers_a_good_models_true_score(patients, controls):
    rng, labels = np.random.default_rng(0), np.repeat([1, 0], [patients, controls])
    true = np.mean(expit(-rng.normal(8, 4, 100_000)) ** 2)
    samples = (zip(labels, (2 * labels - 1) * rng.normal(8, 4, len(labels)), strict=True) for _ in range(200))
    found = [metrics.brier(predictions(pairs)) for pairs in samples]
    assert np.mean([low <= true <= high for _, low, high in found]) >= 0.95


def test_a_fold_with_nobody_to_find_and_nobody_found_has_no_precision():
    assert metrics.figures(from_counts(0, 0, 0, 3))["precision"] is None


def test_a_fold_without_patients_has_no_auc_or_recall():
    found = metrics.figures(from_counts(0, 0, 1, 3))
    assert (found["auc"], found["recall"], found["accuracy"].value) == (None, None, 0.75)


def test_an_abstention_counts_in_accuracy_and_is_no_patient_found():
    some = predictions([(1, 2), (1, -0.5), (0, -2), (0, -2)], band=1)
    outcomes = {name: each.value for name, each in metrics.outcome_figures(some).items()}
    assert metrics.figures(some)["accuracy"].value == 0.75
    assert (outcomes["abstained"], outcomes["decided_accuracy"], outcomes["patients_found"]) == (0.25, 1, 0.5)


def test_uneven_classes_flatter_accuracy_and_not_balanced_accuracy():
    found = metrics.figures(from_counts(0, 15, 0, 85))
    assert (found["accuracy"].value, found["balanced_accuracy"].value) == (0.85, 0.5)


def test_more_visits_of_the_same_speakers_narrow_no_interval():
    once = from_counts(8, 3, 4, 10)
    for figures in (metrics.figures, metrics.outcome_figures, lambda some: {"brier": metrics.brier(some)}):
        for single, repeated in zip(figures(once).values(), figures(4 * once).values(), strict=True):
            assert repeated == pytest.approx(single)


def test_subgroups_cover_everybody_and_skip_what_the_corpus_lacks():
    some = from_counts(2, 0, 0, 1)
    some[0].visit.age, some[1].visit.age = 55, 34.9
    groups = metrics.subgroups(some)
    assert groups == {"age": {"under 35": [some[1]], "55 and over": [some[0]], "not given": [some[2]]}}
