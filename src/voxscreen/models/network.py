"""The multimodal network. Equation numbers are the paper's."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from voxscreen.models.features.extractor import SegmentFeatures
from voxscreen.spec import Architecture

CUDA_ROWS = 8
"""cuDNN runs all the steps of an LSTM in one kernel only for one direction, in float16, on a multiple of these."""

Sequences = dict[str, Tensor]
"""What the network reads of one segment: (steps, width) under "audio", "text" or both."""


class Padded(NamedTuple):
    """A batch of sequences of different lengths."""

    values: Tensor  # (batch, steps, width)
    real: Tensor  # (batch, steps), false on padding


def sequences(segment: SegmentFeatures, architecture: Architecture) -> Sequences:
    """Pick the network's input from a segment's features."""
    found = {}
    if segment.audio is not None:
        audio = segment.audio[: segment.audio_frames] if architecture.skip_padding else segment.audio
        if architecture.frame_pool > 1:
            audio = nn.functional.avg_pool2d(audio[None], (architecture.frame_pool, 1), ceil_mode=True)[0]
        found["audio"] = audio
    if segment.text is not None:
        found["text"] = segment.text
    return found


def collate(segments: Sequence[Sequences], device: torch.device) -> dict[str, Padded]:
    """Pad each modality to its longest sequence."""
    batch = {}
    for modality in segments[0]:
        lengths = torch.tensor([len(segment[modality]) for segment in segments])
        values = pad_sequence([segment[modality] for segment in segments], batch_first=True)
        real = torch.arange(values.shape[1]) < lengths[:, None]
        batch[modality] = Padded(values.to(device), real.to(device, non_blocking=True))
    return batch


class Encoder(nn.Module):
    """Eq. 2: a BiLSTM and LayerNorm, over input that training may have chosen to standardise.

    The directions are two LSTMs, and the second reads each sequence reversed within its own length. That hides
    padding as packing would, but keeps the fused kernels that packed input rules out.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, hidden: int, architecture: Architecture) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.onward = nn.LSTM(width, hidden, batch_first=True)
        self.backward = nn.LSTM(width, hidden, batch_first=True)
        self.norm = _norm(2 * hidden, architecture)

    def forward(self, batch: Padded) -> Padded:
        values = (batch.values - self.mean) / self.deviation
        steps = torch.arange(values.shape[1], device=values.device)
        mirror = ((batch.real.sum(dim=1, keepdim=True) - 1 - steps) % len(steps))[..., None]
        onward = _recur(self.onward, values)
        backward = _recur(self.backward, values.gather(1, mirror.expand_as(values)))
        return Padded(self.norm(torch.cat([onward, backward.gather(1, mirror.expand_as(backward))], -1)), batch.real)


class CrossAttention(nn.Module):
    """Eq. 3: the text asks and the audio answers. Both are projected first, so that the sum has one width."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.cross_hidden
        self.text = nn.Linear(2 * architecture.text_hidden, width)
        self.audio = nn.Linear(2 * architecture.audio_hidden, width)
        self.attention = nn.MultiheadAttention(width, architecture.cross_heads, batch_first=True)
        self.dropout = nn.Dropout(architecture.dropout)
        self.norm = _norm(width, architecture)

    def forward(self, text: Padded, audio: Padded) -> Padded:
        query, context = self.text(text.values), self.audio(audio.values)
        answer, _ = self.attention(query, context, context, key_padding_mask=~audio.real, need_weights=False)
        return Padded(self.norm(query + self.dropout(answer)), text.real)


class AttentionPool(nn.Module):
    """Eq. 4: intra-modal attention. Without it, every step weighs the same."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()
        hidden = architecture.attention_hidden
        self.score = None
        if architecture.intra_attention:
            self.score = nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, 1))
        self.dropout = nn.Dropout(architecture.dropout)

    def forward(self, batch: Padded) -> Tensor:
        if self.score is None:
            weights = batch.real / batch.real.sum(dim=1, keepdim=True)
        else:
            scores = self.score(batch.values)[..., 0].float().masked_fill(~batch.real, -torch.inf)
            weights = self.dropout(scores.softmax(dim=1))
        return (weights[:, None].to(batch.values.dtype) @ batch.values)[:, 0]


class Featurizer(nn.Module):
    """Eq. 5: a segment's latent features, from the modalities in `widths`."""

    def __init__(self, architecture: Architecture, widths: Mapping[str, int]) -> None:
        super().__init__()
        hidden = {"audio": architecture.audio_hidden, "text": architecture.text_hidden}
        hidden = {name: size for name, size in hidden.items() if name in widths}
        self.encoders = nn.ModuleDict({name: Encoder(widths[name], hidden[name], architecture) for name in hidden})
        encoded = {name: 2 * size for name, size in hidden.items()}
        self.cross = None
        if architecture.cross_attention and len(hidden) == 2:
            self.cross = CrossAttention(architecture)
            encoded["cross"] = architecture.cross_hidden
        self.pools = nn.ModuleDict({name: AttentionPool(width, architecture) for name, width in encoded.items()})
        self.width = sum(encoded.values())

    def forward(self, batch: Mapping[str, Padded]) -> Tensor:
        encoded = {name: encoder(batch[name]) for name, encoder in self.encoders.items()}
        if self.cross is not None:
            encoded["cross"] = self.cross(encoded["text"], encoded["audio"])
        return torch.cat([pool(encoded[name]) for name, pool in self.pools.items()], dim=-1)


class Network(nn.Module):
    """The featurizer and the depression detector: what is left of training once the adversary has gone."""

    def __init__(self, architecture: Architecture, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.architecture = architecture
        self.featurizer = Featurizer(architecture, widths)
        self.detector = head(self.featurizer.width, architecture.head_hidden, 1)

    def forward(self, batch: Mapping[str, Padded]) -> tuple[Tensor, Tensor]:
        """Return the depression logits (batch,) and the latent features (batch, width)."""
        latent = self.featurizer(batch)
        return self.detector(latent)[:, 0].float(), latent

    @torch.no_grad()
    def score(self, batch: Mapping[str, Padded]) -> Tensor:
        """The logits alone, for inference: in float16 on a GPU, and in float32 on a CPU."""
        device = next(self.parameters()).device.type
        with torch.autocast(device, enabled=device == "cuda"):
            return self(batch)[0]


def head(width: int, hidden: int, outputs: int) -> nn.Sequential:
    """The shape of both the detector and the discriminator (section IV-D)."""
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _recur(lstm: nn.LSTM, values: Tensor) -> Tensor:
    rows = len(values)
    if values.is_cuda and rows % CUDA_ROWS:
        values = nn.functional.pad(values, (0, 0, 0, 0, 0, -rows % CUDA_ROWS))
    return lstm(values)[0][:rows]


def _norm(width: int, architecture: Architecture) -> nn.Module:
    return nn.LayerNorm(width) if architecture.layer_norm else nn.Identity()
