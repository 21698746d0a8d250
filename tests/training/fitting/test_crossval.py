from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.features import QUIET, WIDTH, all_folds, cross_validation, segment, visits
from voxscreen.bundle import Thresholds, Widths
from voxscreen.models.ensemble import FoldModel, segment_logits
from voxscreen.spec import Architecture
from voxscreen.stats import metrics
from voxscreen.training.features.stored import write_tensors
from voxscreen.training.fitting.crossval import mean_logit


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return visits(tmp_path_factory.mktemp("features"))


def first_fold(stored, folder, **settings):
    run = cross_validation(stored, folder, **settings)
    return run.fold(run.splits[0], QUIET)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_network_and_the_blend_both_learn_a_plain_signal(people, tmp_path, recipe, device):
    run = cross_validation(people, tmp_path, recipe=recipe, device=device, max_epochs="3")
    folds = all_folds(run)
    predictions = run.predictions(folds)
    assert sorted(each.visit.speaker for each in predictions) == sorted(each.visit.speaker for each in people)
    assert metrics.figures(predictions)["accuracy"].value >= 0.85
    network = [logit for fold in folds for logit in fold.record.network_logits]
    assert metrics.auc(predictions, network).value >= 0.9


def test_labels_that_mean_nothing_give_chance_and_timid_probabilities(tmp_path):
    predictions = []
    for seed in range(4):
        run = cross_validation(visits(tmp_path, count=40, signal=0, seed=seed), tmp_path, max_epochs="1")
        predictions += run.predictions(all_folds(run))
    assert metrics.auc(predictions).value == pytest.approx(0.5, abs=0.12)
    assert metrics.brier(predictions).value < 0.29


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_nothing_about_the_test_fold_reaches_a_weight_or_a_threshold(people, tmp_path, recipe):
    fold = first_fold(people, tmp_path / "a", recipe=recipe)
    strangers = visits(tmp_path, signal=-3, seed=1)
    changed = list(people)
    for index in fold.split.test:
        changed[index] = replace(strangers[index], visit=replace(people[index].visit, label=1))
    other = first_fold(changed, tmp_path / "b", recipe=recipe)
    scores = {"segment_logits", "network_logits"}
    assert other.weights.read_bytes() == fold.weights.read_bytes()
    assert other.record.model_dump(exclude=scores) == fold.record.model_dump(exclude=scores)
    assert other.record.segment_logits != fold.record.segment_logits


def test_the_same_seed_gives_the_same_weights_and_another_does_not(people, tmp_path):
    weights = [
        first_fold(people, tmp_path / str(n), seed=seed).weights.read_bytes() for n, seed in enumerate((1, 1, 2))
    ]
    assert weights[0] == weights[1] != weights[2]


def test_an_interrupted_run_keeps_its_finished_folds_and_ends_as_an_unbroken_one(people, tmp_path):
    finished = first_fold(people, tmp_path / "broken").weights
    written = finished.stat().st_mtime_ns
    resumed, whole = (cross_validation(people, tmp_path / name) for name in ("broken", "whole"))
    whole.fold(whole.splits[0], QUIET)
    assert resumed.fold(resumed.splits[0], QUIET).weights.stat().st_mtime_ns == written
    torch.rand(5)
    assert resumed.fold(resumed.splits[1], QUIET).record == whole.fold(whole.splits[1], QUIET).record


def test_a_changed_setting_or_label_is_never_answered_from_an_old_fold(people, tmp_path):
    relabelled = [*people[:-1], replace(people[-1], visit=replace(people[-1].visit, label=0))]
    folds = [first_fold(people, tmp_path), first_fold(people, tmp_path, reversal="1"), first_fold(relabelled, tmp_path)]
    assert len({str(fold.record.segment_logits) for fold in folds}) == 3


def test_the_papers_recipe_is_the_bare_network_with_the_one_half_rule(people, tmp_path):
    record = first_fold(people, tmp_path, recipe="paper").record
    assert record.thresholds == Thresholds(negative=0, positive=0)
    assert [*map(np.mean, record.segment_logits)] == pytest.approx(record.network_logits, abs=0.01)


def test_a_segment_far_outside_the_corpus_counts_as_one_at_its_edge(people, tmp_path):
    run = cross_validation(people, tmp_path)
    model, usual = run.load(run.fold(run.splits[0], QUIET)), segment(0)
    far, farther = (
        replace(usual, pooled={name: x + by * (name != "ngrams") for name, x in usual.pooled.items()})
        for by in (20, 2000)
    )
    logits = segment_logits([model], [usual, far, farther])
    assert logits[0] < logits[1] == pytest.approx(logits[2])


def test_the_heads_lean_less_on_what_recording_conditions_move(people, tmp_path):
    def rerecorded(stored):
        path, rng = tmp_path / stored.visit.speaker, np.random.default_rng(list(stored.visit.speaker.encode()))
        shifts = {name: torch.tensor(rng.normal(0, 8, (2, 1)) * np.eye(WIDTH)[0]) for name in ("whisper", "prosody")}
        write_tensors(path, shifts)
        return replace(stored, shifts=path)

    def reliance(stored):
        run = cross_validation(stored, tmp_path)
        weights = run.load(run.fold(run.splits[0], QUIET)).heads["whisper"].abs()
        return weights[0] / weights.mean()

    assert reliance([*map(rerecorded, people)]) < 0.3 * reliance(people)


def test_the_ensemble_is_the_mean_of_its_folds(people, tmp_path):
    run = cross_validation(people, tmp_path)
    models = [run.load(run.fold(split, QUIET)) for split in run.splits[:2]]
    singly = [mean_logit([model], people[0]) for model in models]
    assert mean_logit(models, people[0]) == pytest.approx(np.mean(singly), abs=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(("trained_on", "served_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_fold_trained_on_one_device_scores_the_same_on_the_other(people, tmp_path, trained_on, served_on):
    fold = first_fold(people, tmp_path, device=trained_on)
    model = cross_validation(people, tmp_path, device=served_on).load(fold)
    logits = [mean_logit([model], people[index]) for index in fold.split.test]
    assert logits == pytest.approx([*map(np.mean, fold.record.segment_logits)], abs=0.01)


@pytest.mark.gpu
def test_a_network_of_the_papers_size_scores_the_same_on_a_gpu_alone_or_in_a_batch():
    model = FoldModel(Architecture(), Widths(sequences={"audio": 384, "text": 384}, pooled={})).eval()
    segments = [segment(seed, frames=938, width=384) for seed in range(5)]
    expected = segment_logits([model], segments)
    model.cuda()
    assert segment_logits([model], segments) == pytest.approx(expected, abs=0.002)
    assert segment_logits([model], segments[:1]) == pytest.approx(expected[:1], abs=0.002)
