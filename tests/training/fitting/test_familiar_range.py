from types import SimpleNamespace

import numpy as np
import pytest
import torch

from voxscreen.training.corpus.visits import Visit
from voxscreen.training.fitting.familiar_range import fit_familiarity

WIDTHS = {"whisper": 60, "prosody": 20, "text": 40}


def person(rng, label):
    """Patients lie elsewhere and vary more. Some people are odder than others in every feature."""
    spread = rng.lognormal(0.2 * label, 0.15)
    count = rng.integers(1, 4)
    drawn = {name: rng.normal(size=width) + rng.normal(size=(count, width)) for name, width in WIDTHS.items()}
    pooled = {name: torch.tensor(0.5 * label + spread * rows) for name, rows in drawn.items()}
    return SimpleNamespace(visit=Visit(str(rng.random()), label), pooled=pooled)


@pytest.mark.parametrize(("patients", "controls"), [(5, 5), (12, 12), (12, 70)])
def test_at_most_one_in_twenty_of_a_corpuss_unseen_speakers_is_unfamiliar_in_either_class(patients, controls):
    rng, strangers = np.random.default_rng(0), []
    for _ in range(30):
        familiarity = fit_familiarity([person(rng, label) for label in [1] * patients + [0] * controls])
        strangers += [[not familiarity.covers(person(rng, label).pooled) for label in (0, 1)] for _ in range(20)]
    assert np.mean(strangers, axis=0).max() <= 0.05


@pytest.mark.parametrize("name", WIDTHS)
def test_a_change_in_any_one_kind_of_feature_is_unfamiliar(name):
    rng = np.random.default_rng(1)
    familiarity = fit_familiarity([person(rng, number % 2) for number in range(24)])
    pooled = person(rng, 0).pooled
    assert familiarity.covers(pooled)
    assert not familiarity.covers(pooled | {name: pooled[name] + 5})


def test_features_that_never_vary_still_give_finite_limits_that_cover_them():
    same = [
        SimpleNamespace(visit=Visit(str(number), number % 2), pooled={"text": torch.ones(2, 5)}) for number in range(10)
    ]
    familiarity = fit_familiarity(same)
    assert np.isfinite(familiarity.limits["text"])
    assert familiarity.covers({"text": torch.ones(1, 5) + 1e-5})


def test_more_visits_of_the_same_speakers_do_not_narrow_the_range():
    rng = np.random.default_rng(2)
    people = [person(rng, number % 2) for number in range(12)]
    assert fit_familiarity(3 * people).limits == pytest.approx(fit_familiarity(people).limits, rel=0.15)
