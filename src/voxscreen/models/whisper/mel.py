"""Whisper's input: the log-mel spectrogram of 30 s."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.transforms import MelSpectrogram

from voxscreen.spec import SAMPLE_RATE

WINDOW_SAMPLES = 30 * SAMPLE_RATE
_N_FFT = 400
_HOP = 160
SAMPLES_PER_STATE = 2 * _HOP


class LogMel(nn.Module):
    """Runs on the engine's device. A window's floor, 80 dB below its peak, is its own."""

    def __init__(self, n_mels: int) -> None:
        super().__init__()
        self.power = MelSpectrogram(
            SAMPLE_RATE, _N_FFT, hop_length=_HOP, n_mels=n_mels, norm="slaney", mel_scale="slaney"
        )

    def forward(self, windows: Sequence[np.ndarray]) -> Tensor:
        """Zero-pad each window, and return (batch, n_mels, 3000)."""
        samples = torch.zeros(len(windows), WINDOW_SAMPLES, device=self.power.mel_scale.fb.device)
        for row, window in zip(samples, windows, strict=True):
            row[: len(window)].copy_(torch.from_numpy(np.require(window, np.float32, ["C", "W"])))
        bels = self.power(samples)[..., :-1].clamp(min=1e-10).log10()
        return ((bels.maximum(bels.amax((1, 2), keepdim=True) - 8) + 4) / 4).contiguous()
