from collections import Counter

import numpy as np
import pytest

from voxscreen.stats.shifts import shifted


def counts(rng, size, move=0.0, unfamiliar=0.03):
    bands = np.clip(rng.normal(4.5 + move, 2, size), 0, 9).astype(int)
    drawn = {"scores": bands, "outcomes": bands // 4, "unfamiliar": rng.random(size) < unfamiliar}
    return {name: Counter(map(str, values)) for name, values in drawn.items()}


@pytest.mark.parametrize("size", [3, 30, 300])
def test_a_steady_clinic_is_flagged_in_under_one_week_in_a_hundred(size):
    rng = np.random.default_rng(size)
    assert np.mean([bool(shifted(counts(rng, size), counts(rng, 12 * size))) for _ in range(400)]) < 0.01


@pytest.mark.parametrize(("measure", "change"), [("scores", {"move": 2}), ("unfamiliar", {"unfamiliar": 0.35})])
def test_a_real_change_is_flagged_in_its_first_week(measure, change):
    rng = np.random.default_rng(0)
    assert np.mean([measure in shifted(counts(rng, 30, **change), counts(rng, 360)) for _ in range(100)]) > 0.85
