import numpy as np
import pytest

from tests.support.speech import silence
from voxscreen.models.whisper.parts import short_parts
from voxscreen.spec import SAMPLE_RATE


def test_parts_are_short_and_hold_all_of_the_speech(windows):
    parts = short_parts(windows[0])
    assert max(len(part.samples) for part in parts) <= 10 * SAMPLE_RATE
    assert sum(part.share for part in parts) == pytest.approx(1)
    assert sum(np.sum(part.samples**2) for part in parts) == pytest.approx(np.sum(windows[0] ** 2), rel=0.01)


def test_a_long_pause_is_where_the_cut_falls_and_is_left_out(windows):
    first, second = short_parts(np.concatenate([windows[1], silence(9), windows[1]]))
    assert first.share == pytest.approx(second.share, abs=0.05)
    assert len(first.samples) + len(second.samples) < 9 * SAMPLE_RATE


def test_a_window_in_which_no_voice_is_found_is_kept_whole():
    assert sum(len(part.samples) for part in short_parts(silence(16))) == 16 * SAMPLE_RATE
