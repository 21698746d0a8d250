"""The blend and its thresholds, on simulated corpora. The seeds are not those on which the recipe was chosen."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from scripts.hard_cases import CASES, Trial, trial
from tests.support.features import design
from voxscreen.training.config import Recipe
from voxscreen.training.fitting.blend import fit_blend
from voxscreen.training.fitting.decision import choose_thresholds

HARD = ["no signal", "weak in all", "weak, two noise", "40 speakers"]


@functools.cache
def average(name):
    return Trial(*np.mean([trial(CASES[name], seed) for seed in range(1000, 1020)], axis=0))


@pytest.mark.parametrize("name", HARD)
def test_the_blend_is_no_worse_than_equal_weights(name):
    assert average(name).auc >= average(name).equal_auc - 0.01


@pytest.mark.parametrize("name", HARD)
def test_the_thresholds_keep_their_aims_on_new_speakers_and_probabilities_centre_on_one_half(name):
    assert average(name).missed <= 0.1
    assert average(name).false_alarms <= 0.2
    assert average(name).probability == pytest.approx(0.5, abs=0.05)


def parts(labels, signals, seed):
    return np.outer(labels - 0.5, signals) + np.random.default_rng(seed).normal(size=(len(labels), len(signals)))


def test_many_speakers_move_the_shares_to_the_signal_and_give_true_probabilities():
    labels, new_labels = np.arange(600) % 3 // 2, np.arange(4000) % 2
    known = parts(labels, [2, 0, 0, 0], 0) * [1, 1, 0, 1]
    blend = fit_blend(known[:, :-1], known[:120, -1], design(labels))
    assert blend.shares[0] > 0.7
    assert blend.shares[2] == 0
    probabilities = expit(parts(new_labels, [2, 0, 0, 0], 1) @ blend.gains + blend.bias)
    for low, high in ((0, 0.25), (0.25, 0.75), (0.75, 1)):
        band = (low <= probabilities) & (probabilities < high)
        assert new_labels[band].mean() == pytest.approx(probabilities[band].mean(), abs=0.1)


@given(st.integers(3, 60), st.floats(0, 8), st.floats(0, 3), st.floats(0, 0.5), st.integers(0, 99))
def test_the_indeterminate_band_is_bounded_if_asked(size, gap, spread, bound, seed):
    labels = np.arange(2 * size) % 2
    scores = np.random.default_rng(seed).normal(gap * (labels - 0.5), spread)
    thresholds = choose_thresholds(scores, design(labels), Recipe(target_sensitivity=0.9, max_indeterminate=bound))
    assert thresholds.negative <= min(thresholds.positive, 0)
    assert np.mean([thresholds.decide(score) == "indeterminate" for score in scores]) <= bound


@pytest.mark.parametrize("target", [0.85, 0.95])
def test_with_many_patients_the_target_sensitivity_is_met_without_waste(target):
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2
    thresholds = choose_thresholds(rng.normal(labels - 0.5), design(labels), Recipe(target_sensitivity=target))
    assert np.mean(rng.normal(0.5, 1, 5000) > thresholds.negative) == pytest.approx(target, abs=0.025)
