"""Log-mel spectrograms and their derivatives, with librosa's conventions."""

import torch
from scipy.signal import savgol_coeffs
from torch import Tensor, nn
from torchaudio.transforms import MelSpectrogram

from voxscreen.spec import SAMPLE_RATE, Spec

_LEAST_POWER = 1e-10
_RANGE_DB = 80
_DELTA_WIDTH = 9


class LogMel(nn.Module):
    """`melspectrogram`, `power_to_db(ref=max)` and `delta` of orders 1 and 2, for one segment."""

    slopes: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spectrogram = MelSpectrogram(
            SAMPLE_RATE,
            n_fft=spec.n_fft,
            hop_length=spec.hop_length,
            n_mels=spec.n_mels,
            pad_mode="constant",
            norm="slaney",
            mel_scale="slaney",
        )
        slopes = [savgol_coeffs(_DELTA_WIDTH, order, deriv=order, use="dot").tolist() for order in (1, 2)]
        self.register_buffer("slopes", torch.tensor(slopes))

    def forward(self, samples: Tensor) -> Tensor:
        """(samples,) -> (frames, 3 * n_mels)"""
        level = 10 * self.spectrogram(samples).clamp(min=_LEAST_POWER).log10()
        level = (level - level.max()).clamp(min=-_RANGE_DB)
        deltas = (level.unfold(1, _DELTA_WIDTH, 1) @ self.slopes.T).permute(2, 0, 1)
        # librosa fits one polynomial to each edge, and its highest derivative is constant there.
        deltas = nn.functional.pad(deltas, (_DELTA_WIDTH // 2, _DELTA_WIDTH // 2), mode="replicate")
        return torch.cat([level, *deltas]).T
