import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from voxscreen.training.config import Recipe
from voxscreen.training.fitting.decision import choose_thresholds, network_share
from voxscreen.training.fitting.heads import fit_heads


def pooled(labels, signal, width, seed):
    rng = np.random.default_rng(seed)
    return [100 + 5 * (rng.normal(size=(3, width)) + signal * label) for label in labels]


def logits(heads, features):
    means = {name: np.stack(speakers).clip(*heads.bounds[name]).mean(axis=1) for name, speakers in features.items()}
    return sum(means[name] @ weights for name, weights in heads.weights.items()) + heads.bias


def test_only_a_head_with_signal_earns_a_place_and_new_speakers_get_true_probabilities():
    def features(labels, seed):
        constant = [np.full((3, 4), 0.1)] * len(labels)
        return {"good": pooled(labels, 0.25, 20, seed), "noise": pooled(labels, 0, 200, seed + 1), "constant": constant}

    labels, new_labels = np.arange(120) % 3 // 2, np.arange(4000) % 2
    heads = fit_heads(features(labels, 0), labels, seed=0)
    assert heads.shares["good"] > 0.8
    assert heads.shares["constant"] == 0
    probabilities = expit(logits(heads, features(new_labels, 2)))
    for low, high in ((0, 0.25), (0.25, 0.75), (0.75, 1)):
        band = (low <= probabilities) & (probabilities < high)
        assert new_labels[band].mean() == pytest.approx(probabilities[band].mean(), abs=0.1)


def test_three_speakers_of_each_class_with_one_segment_each_are_enough():
    labels = np.arange(6) % 2
    features = {"good": [rows[:1] for rows in pooled(labels, 3, 10, 0)]}
    assert ((logits(fit_heads(features, labels, seed=0), features) > 0) == labels).all()


def test_a_feature_that_only_a_stray_segment_moves_gets_no_say():
    labels = np.arange(24) % 2
    speakers = [np.c_[rows, np.full(3, 1 / 6)] for rows in pooled(labels, 1, 5, 0)]
    speakers[1][0, -1] = 0.17
    heads = fit_heads({"wording": speakers}, labels, seed=0)
    unpunctuated = [rows * [1, 1, 1, 1, 1, 0] for rows in speakers]
    assert logits(heads, {"wording": unpunctuated}) == pytest.approx(logits(heads, {"wording": speakers}))


def test_a_few_validation_speakers_move_the_networks_share_little_and_many_move_it_far():
    def share(count, network):
        labels = np.arange(count) % 2
        return network_share(network * (2.0 * labels - 1), 2.0 * labels - 1, labels, fitted=60)

    assert share(200, -1) < 0.05 < 0.2 < share(4, -1) < share(4, 3) < 0.45 < 0.6 < share(200, 3)


@given(st.integers(3, 60), st.floats(0, 8), st.floats(0, 3), st.floats(0, 0.5), st.integers(0, 99))
def test_the_indeterminate_band_is_bounded(size, gap, spread, bound, seed):
    labels = np.arange(2 * size) % 2
    scores = np.random.default_rng(seed).normal(gap * (labels - 0.5), spread)
    thresholds = choose_thresholds(scores, labels, Recipe(target_sensitivity=0.9, max_indeterminate=bound))
    assert thresholds.negative <= min(thresholds.positive, 0)
    assert np.mean([thresholds.decide(score) == "indeterminate" for score in scores]) <= bound


@pytest.mark.parametrize("target", [0.85, 0.95])
def test_the_target_sensitivity_holds_on_new_patients(target):
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2
    thresholds = choose_thresholds(rng.normal(labels - 0.5), labels, Recipe(target_sensitivity=target))
    assert np.mean(rng.normal(0.5, 1, 5000) > thresholds.negative) == pytest.approx(target, abs=0.02)
