import pytest
import torch
from transformers import WhisperFeatureExtractor

from voxscreen.models.whisper.mel import LogMel
from voxscreen.spec import SAMPLE_RATE


@pytest.mark.parametrize("n_mels", [80, 128])
def test_a_quiet_window_beside_a_loud_one_gets_the_features_of_transformers(n_mels, windows):
    quiet = windows[1] / 1000
    expected = WhisperFeatureExtractor(n_mels)(quiet, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    torch.testing.assert_close(LogMel(n_mels)([windows[0], quiet])[1:], expected, atol=1e-3, rtol=0)
