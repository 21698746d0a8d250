import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.features import QUIET, cross_validation, design, visits
from voxscreen.training.config import Recipe
from voxscreen.training.fitting.adversary import Adversary, reverse_gradient
from voxscreen.training.fitting.batches import Loader, mixed_steps, speaker_steps
from voxscreen.training.fitting.fit import Epoch, network_logits, should_stop


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return visits(tmp_path_factory.mktemp("features"))


@given(st.floats(0, 2))
def test_reversal_is_the_identity_forward_and_minus_lambda_backward(strength):
    values = torch.tensor([1.5, -2.0, 1e-3], requires_grad=True)
    output = reverse_gradient(values, strength)
    output.backward(torch.tensor([1.0, 2.0, -3.0]))
    assert torch.equal(output, values)
    torch.testing.assert_close(values.grad, -strength * torch.tensor([1.0, 2.0, -3.0]))


def test_the_discriminator_descends_its_loss_while_the_features_climb_it():
    adversary = Adversary(4, 16, np.arange(3), np.zeros(3, int))
    latent, who = torch.randn(3, 4, requires_grad=True), torch.arange(3)
    inputs = (latent, adversary.discriminator[0].weight)
    plain = torch.autograd.grad(torch.nn.functional.cross_entropy(adversary.discriminator(latent), who), inputs)
    torch.testing.assert_close(torch.autograd.grad(adversary(latent, who, 0.3), inputs), (-0.3 * plain[0], plain[1]))


def test_the_adversary_within_a_class_gains_nothing_from_the_label():
    adversary = Adversary(4, 8, np.arange(3), np.array([0, 1, 1]))
    assert adversary(torch.randn(1, 4), torch.tensor([0]), 1).item() == 0
    assert adversary(torch.randn(1, 4), torch.tensor([1]), 1).item() > 0


@pytest.mark.parametrize(
    ("training", "validation", "stops"),
    [
        ([5, 4, 3, 2], [5, 4, 3, 2], False),
        ([5, 4.995, 4.99, 4.995], [5, 4, 3, 2], True),  # the sum over ten speakers changes by less than 0.1
        ([5, 4.98, 4.96, 4.94], [5, 4, 3, 2], False),  # only the mean does
        ([2, 3, 4, 5], [5, 4, 3, 2], True),
        ([5, 4, 3, 2], [2, 3, 4, 5], True),
        ([5, 4, 3, 2], [3, 2, 4, 5], False),
        ([3, 4, 5], [3, 4, 5], False),
    ],
)
def test_the_papers_stopping_rule(training, validation, stops):
    history = [Epoch(1, loss - 1, watched) for loss, watched in zip(training, validation, strict=True)]
    assert should_stop(history, Recipe(), speakers=10) == stops


def test_our_stopping_rule_waits_for_the_best_epoch_after_the_warm_up():
    recipe = Recipe(stopping="best_epoch", warmup_epochs=2, stop_patience=2)
    history = [Epoch(0, 0, loss) for loss in (0.1, 0.2, 0.9, 0.5, 0.6, 0.7)]
    assert [should_stop(history[:epochs], recipe, speakers=10) for epochs in range(7)] == [False] * 6 + [True]


def test_the_weights_kept_are_those_of_the_best_epoch(tmp_path):
    noise = visits(tmp_path, signal=0)
    run = cross_validation(noise, tmp_path, max_epochs="12", stop_patience="2")
    fold = run.fold(run.splits[0], QUIET)
    validation = [noise[index] for index in fold.split.validation]
    logits = network_logits(run.load(fold).network, validation, run.loader)
    losses = [
        np.logaddexp(0, each.numpy() * (1 - 2 * who.label)).mean() for each, who in zip(logits, validation, strict=True)
    ]
    curve = [epoch.validation for epoch in fold.record.history]
    assert np.mean(losses) == pytest.approx(min(curve[1:]), abs=1e-3)
    assert min(curve[1:]) < curve[-1]


def test_an_epoch_of_algorithm_1_takes_each_speaker_whole_and_once(people):
    steps = sorted(speaker_steps(people, np.random.default_rng(0)))
    assert steps == [[(index, number) for number in range(len(each))] for index, each in enumerate(people)]


def test_mixed_steps_balance_the_classes(people):
    lopsided = [each for each in people if each.label] + people[:1]
    for step in mixed_steps(lopsided, design([each.label for each in lopsided]), 8, np.random.default_rng(0)):
        assert sum(lopsided[index].label for index, _ in step) == 4


def test_features_past_the_memory_budget_are_read_from_disk_each_time(people, tmp_path):
    run = cross_validation(people, tmp_path / "held")
    streamed = cross_validation(people, tmp_path / "streamed")
    streamed.loader = Loader(run.loader.architecture, run.loader.device, budget=0)
    assert run.loader.load(people[0], 0) is run.loader.load(people[0], 0)
    assert streamed.loader.load(people[0], 0) is not streamed.loader.load(people[0], 0)
    assert streamed.fold(run.splits[0], QUIET).record == run.fold(run.splits[0], QUIET).record


def test_a_visit_whose_site_is_not_given_costs_the_adversary_nothing():
    adversary = Adversary(4, 8, np.array([0, 1, -1]), np.zeros(3, int))
    assert adversary(torch.randn(2, 4), torch.tensor([2, 2]), 1).item() == 0


def test_mixed_steps_balance_the_classes_within_each_site(people):
    sites = np.array([each.label ^ (number < 4) for number, each in enumerate(people)])
    tied, rng = design([each.label for each in people], sites), np.random.default_rng(0)
    drawn = np.array([index for _ in range(20) for step in mixed_steps(people, tied, 16, rng) for index, _ in step])
    assert np.mean(sites[drawn] == tied.labels[drawn]) == pytest.approx(0.5, abs=0.1)
