import numpy as np
import pytest

from tests.support.features import predictions
from voxscreen.stats.record import describe, needed

LABELS = np.arange(300) % 3 // 2


def test_the_calibration_intervals_cover_the_true_line():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        true = rng.normal(1.5 * (LABELS - 0.5), 1.5**0.5)  # logits that are right for even classes
        found = describe(predictions(zip(LABELS.tolist(), 2 * true - 1, strict=True))).figures
        covered.append(
            [found[name].low < 0.5 < found[name].high for name in ("calibration_slope", "calibration_offset")]
        )
    assert np.mean(covered, axis=0).min() >= 0.9


@pytest.mark.parametrize("gap", [0.1, 0.5])
def test_as_many_more_patients_as_it_asks_for_settle_the_question(gap):
    pairs = [(label, logit + gap * label) for label in (0, 1) for logit in np.linspace(-2, 2, 12)]
    more = needed(describe(predictions(pairs))).to_settle
    fewer, enough = (describe(predictions(pairs * times)) for times in (more // 24, more // 24 + 2))
    assert (needed(fewer).to_settle > 0, needed(enough).to_settle) == (True, 0)


def test_a_record_without_patients_has_no_figures():
    assert set(describe([]).figures.values()) == {None}
