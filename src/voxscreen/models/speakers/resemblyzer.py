"""The default speaker embeddings, from Resemblyzer's voice encoder (see NOTICE)."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torchaudio.transforms import MelSpectrogram

from voxscreen.models.audio.frames import Samples, to_slice
from voxscreen.result import Span
from voxscreen.spec import SAMPLE_RATE

WEIGHTS = Path(__file__).with_name("voice_encoder.safetensors")

_WIDTH = 256
_HOP = 160
_LEVEL = 10 ** (-24 / 20)  # the encoder reads power, not its logarithm, so the level matters
_BATCH = 64


class _Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(40, _WIDTH, num_layers=3, batch_first=True)
        self.linear = nn.Linear(_WIDTH, _WIDTH)
        self.load_state_dict(load_file(WEIGHTS))
        self.mel = MelSpectrogram(
            SAMPLE_RATE, 400, hop_length=_HOP, n_mels=40, norm="slaney", mel_scale="slaney", pad_mode="constant"
        )

    def forward(self, clips: list[Tensor]) -> Tensor:
        """Map clips of any length to unit vectors, (clips, 256)."""
        states, _ = self.lstm(self.mel(nn.utils.rnn.pad_sequence(clips, batch_first=True)).transpose(1, 2))
        last = states[range(len(clips)), [len(clip) // _HOP for clip in clips]]
        return nn.functional.normalize(self.linear(last).relu(), dim=1)


_encoder = cache(_Encoder)


@torch.inference_mode()
def embed(samples: Samples, windows: Sequence[Span]) -> NDArray[np.float32]:
    """Return a unit vector for each window. Always on the CPU, so that every worker picks the same turns."""
    embeddings = np.zeros((len(windows), _WIDTH), np.float32)
    order = np.argsort([end - start for start, end in windows], kind="stable")
    for at in range(0, len(order), _BATCH):
        batch = order[at : at + _BATCH]
        embeddings[batch] = _encoder()([_clip(samples, windows[index]) for index in batch]).numpy()
    return embeddings


def _clip(samples: Samples, window: Span) -> Tensor:
    clip = torch.from_numpy(samples[to_slice(window)].astype(np.float32))
    return (clip - clip.mean()) * (_LEVEL / clip.std().clamp(min=1e-9))
