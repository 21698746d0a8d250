import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.speech import speak
from voxscreen.models.audio.frames import frame_levels
from voxscreen.training.features.augmentation import rerecord


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 2**32), st.floats(0.25, 8))
def test_a_rerecording_is_other_samples_of_the_same_length_and_level(seed, seconds):
    clean = speak(8)[8000:][: round(seconds * 16_000)]
    heard = rerecord(clean, np.random.default_rng(seed))
    assert (heard.shape, heard.dtype) == (clean.shape, np.float32)
    assert 0.9 < heard.std() / clean.std() < 1.15
    assert (heard - clean).std() > 0.02 * clean.std()


def test_a_rerecording_still_rises_and_falls_with_the_speech():
    clean = speak(8)
    copies = (rerecord(clean, np.random.default_rng(seed)) for seed in range(10))
    assert min(np.corrcoef(frame_levels(clean).clip(-45), frame_levels(copy))[0, 1] for copy in copies) > 0.6
