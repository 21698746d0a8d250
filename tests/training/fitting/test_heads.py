import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.features import design
from voxscreen.models.features.ngrams import describe_ngrams
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.domains import Design
from voxscreen.training.fitting.heads import fit_head, fit_ngram_head


def pooled(shifts, width, seed):
    rng = np.random.default_rng(seed)
    return [100 + 5 * (rng.normal(size=(3, width)) + shift) for shift in shifts]


def fitted(visits, known):
    return fit_head(visits, [rows[:0] for rows in visits], known, seed=0)


def scores(head, visits):
    return np.array([rows.clip(*head.bounds).mean(axis=0) for rows in visits]) @ head.weights + head.bias


def test_three_speakers_of_each_class_with_one_segment_each_are_enough():
    labels = np.arange(6) % 2
    visits = [rows[:1] for rows in pooled(3 * labels, 10, 0)]
    assert ((scores(fitted(visits, design(labels)), visits) > 0) == labels).all()


def test_a_feature_that_only_a_stray_segment_moves_gets_no_say():
    labels = np.arange(24) % 2
    visits = [np.c_[rows, np.full(3, 1 / 6)] for rows in pooled(labels, 5, 0)]
    visits[1][0, -1] = 0.17
    head = fitted(visits, design(labels))
    assert scores(head, [rows * [1, 1, 1, 1, 1, 0] for rows in visits]) == pytest.approx(scores(head, visits))


def test_features_that_never_vary_give_a_head_that_says_nothing():
    head = fitted([np.full((3, 4), 0.1)] * 12, design(np.arange(12) % 2))
    assert not (head.held_out.any() or head.weights.any() or head.bias)


def test_held_out_scores_do_not_know_a_speaker_by_their_other_visits():
    rng = np.random.default_rng(0)
    voices = np.repeat(rng.normal(size=(60, 200)), 3, axis=0)
    known = Design.of([Visit(str(number // 3), number // 3 % 2) for number in range(180)])
    assert roc_auc_score(known.labels, fitted(pooled(voices, 200, 1), known).held_out) < 0.7


@pytest.mark.parametrize("kind", ["site", "interviewer"])
@pytest.mark.parametrize("width", [20, 400])
def test_a_blind_head_loses_under_half_as_much_when_the_tie_to_a_domain_is_reversed(kind, width):
    labels, losses = np.arange(60) % 2, []
    usual = labels ^ (np.arange(60) < 12)
    for seed in range(5):
        signal, room = np.random.default_rng(seed).normal(size=(2, width)) / np.sqrt(width)

        def heard(domains, seed, signal=signal, room=room):
            return pooled(np.outer(labels, 1.5 * signal) + np.outer(domains, 5 * room), width, seed)

        visits = [Visit(str(n), labels[n], **{kind: f"room {usual[n]}"}) for n in range(60)]
        heads = [fitted(heard(usual, 0), Design.of(visits, blind=blind)) for blind in (False, True)]
        aucs = [[roc_auc_score(labels, scores(head, heard(tie, 1))) for tie in (usual, 1 - usual)] for head in heads]
        losses.append([aucs[0][0] - reversed_ for _, reversed_ in aucs])
    plain, blind = np.mean(losses, axis=0)
    assert plain > 0.2
    assert blind < plain / 2


def test_a_domain_that_has_only_one_class_changes_nothing():
    labels = np.arange(30) % 2
    visits = pooled(labels, 10, 0)
    assert fitted(visits, design(labels, labels)).weights == pytest.approx(fitted(visits, design(labels)).weights)


def test_the_ngram_head_learns_spellings_and_gives_no_weight_to_a_rare_name():
    labels = np.arange(20) % 2
    texts = [("Sto benissimo oggi", "Sono stanchissima oggi")[label] for label in labels]
    texts[1] += " Wyzquk"
    head = fit_ngram_head(describe_ngrams(texts), design(labels), seed=0)
    rested, tired, name = describe_ngrams(["tutto bene", "così stanca", "Wyzquk"]) @ head.weights
    assert rested < name == 0 < tired
